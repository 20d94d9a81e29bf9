//! What the workers of one process share.

mod components;
mod opening;

pub use components::ComponentInfo;

use crate::{Address, Config, Error, Job, Result, vocabulary};
use slog::Logger;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use weftline_coll::schedule::Forced;
use weftline_hook::Hooks;
use weftline_mca_params::{Declaration, Error as ParamError, Kind, Registry, Sources};
use weftline_opal::{
    Diagnostics, Environment, Events, Runtime, Transports, declare_log, limits, log_settings,
};
use weftline_selection::FabricMap;

/// The settled parameters and the registered components. Clones share them.
///
/// ```
/// use weftline::{Config, Context, Rank, Tag};
///
/// let context = Context::new(Config::new())?;
/// let (mut a, mut b) = (context.worker(Rank(0))?, context.worker(Rank(1))?);
/// a.add_peer(b.address().clone())?;
/// let receiver = std::thread::spawn(move || b.recv_vec::<u8>(Rank::ANY, Tag::ANY));
/// a.send(b"hello", Rank(1), Tag(0))?;
/// assert_eq!(receiver.join().unwrap()?.0, b"hello");
/// # Ok::<(), weftline::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    params: Registry,
    parts: Parts,
    runtime: Runtime,
    warnings: Vec<String>,
    workers_made: AtomicUsize,
}

/// What a context and a worker need without the network, with a few for the moment of a handshake.
const LOCAL_DESCRIPTORS: u64 = 16;
const MAP: &str = "selection_fabric_map";

fn read_map(params: &Registry) -> Result<FabricMap, ParamError> {
    const LARGEST: u64 = 256 << 20;
    let path: PathBuf = params.get(MAP)?;
    if path.as_os_str().is_empty() {
        return Ok(FabricMap::default());
    }
    let bad = |problem: String| ParamError::NamedFile { name: MAP.into(), path: path.clone(), problem };
    let text = weftline_mca_params::read_text(&path, LARGEST).map_err(|error| bad(error.to_string()))?;
    FabricMap::parse(&text).map_err(|error| bad(error.to_string()))
}

type Carrier = Box<dyn weftline_btl::Module>;
type Matcher = Box<dyn weftline_mtl::Module>;

/// What declares parameters.
struct Parts {
    transports: Transports<Carrier>,
    matchers: Transports<Matcher>,
    hooks: Hooks,
    pml: weftline_pml::Params,
    pml_log: Logger,
    forced: Forced,
    inspection: weftline_inspect::Params,
    map: Arc<FabricMap>,
}

impl Parts {
    fn register(params: &mut Registry, runtime: &Runtime) -> Result<Self, ParamError> {
        let (transports, matchers) =
            (weftline_btl::register(params, runtime)?, weftline_mtl::register(params, runtime)?);
        let hooks = Hooks::register(params, runtime)?;
        let pml_log = declare_log("pml", params, runtime)?;
        weftline_pml::Params::declare(params)?;
        let inspection = weftline_inspect::Params::register(params)?;
        let help = "Whether rank 0 prints the paths between all ranks when the job starts, as `weftline explain` does.";
        params.declare(Declaration::new("pml", "explain", Kind::Boolean, "false", help))?;
        log_settings("pml", params, &pml_log);
        let help = "The most unread events that a context keeps. Its error queue has the same size.";
        params.declare(Declaration::new(
            "event",
            "event_queue_size",
            Kind::Integer { min: 1, max: 1 << 24 },
            "1024",
            help,
        ))?;
        runtime.events.set_capacity(params.get::<u32>("event_queue_size")? as usize);
        let help = "A topology file from `weftline fabric` or ibnetdiscover, used to estimate the latency and bandwidth of InfiniBand paths. Give every rank the same file.";
        params.declare(Declaration::new("selection", MAP, Kind::Path, "", help))?;
        weftline_common_verbs::fabric::Params::declare(params)?;
        weftline_coll::declare(params)?;
        Ok(Self {
            transports,
            matchers,
            hooks,
            pml: weftline_pml::Params::read(params)?,
            pml_log,
            inspection,
            forced: weftline_coll::read_forced(params)?,
            map: Arc::new(read_map(params)?),
        })
    }
}

impl Context {
    /// Reads and checks every parameter, and prints any warnings. It touches no hardware.
    pub fn new(config: Config) -> Result<Self> {
        limits::leave_descriptors(LOCAL_DESCRIPTORS);
        let runtime = Runtime::new(config.job.clone()).map_err(Error::io)?;
        if config.opens_network {
            runtime.call_for_network();
        }
        let prints_warnings = !config.withholds_warnings;
        let mut params = Registry::new(config.gather()?, vocabulary::OPEN_MPI);
        let parts =
            Parts::register(&mut params, &runtime).and_then(|parts| params.check_names().map(|()| parts));
        let warnings: Vec<_> = params.take_warnings().iter().map(ToString::to_string).collect();
        if prints_warnings {
            warnings.iter().for_each(|warning| runtime.diagnostics.warn(warning));
        }
        Ok(Self(Arc::new(Shared {
            parts: parts.map_err(Error::parameter)?,
            params,
            runtime,
            warnings,
            workers_made: AtomicUsize::new(0),
        })))
    }

    /// Every parameter at its default, even if some settings are wrong. It prints nothing about those.
    #[doc(hidden)]
    pub fn declarations(config: Config) -> Result<Registry> {
        let runtime = Runtime::new(config.job.clone()).map_err(Error::system)?;
        let mut sources = Sources::default();
        for (name, setting) in config.gather().unwrap_or_default().iter() {
            if name.to_ascii_lowercase().ends_with("mca_component_path") {
                sources.set(name, &setting.text, setting.origin.clone());
            }
        }
        let mut params = Registry::new(sources, vocabulary::OPEN_MPI);
        Parts::register(&mut params, &runtime).map_err(Error::parameter)?;
        Ok(params)
    }

    /// Runs a conformance suite on a component inside the hooks, and gives a line for each rule that it skips.
    /// A broken rule is a panic.
    #[doc(hidden)]
    pub fn conform(&self, framework: &str, component: &str) -> Vec<String> {
        let open = || self.open_rails(None).unwrap_or_else(|problem| panic!("{problem}"));
        if framework == "mtl" {
            weftline_mtl::conformance::run_on(component, &|| open().2.first_of(component));
            return Vec::new();
        }
        let source = || open().1.first_of(component);
        let mut skipped = weftline_btl::conformance::run_on(component, [&source, &source]);
        skipped.extend(weftline_bml::conformance::run_on(component, &source));
        skipped
    }

    /// What has happened to the peers, paths and ports of this context's workers.
    pub fn events(&self) -> &Events {
        &self.0.runtime.events
    }

    /// Whether the files of a hook need [`Context::meet_rank_0`].
    #[doc(hidden)]
    pub fn has_hooks(&self) -> bool {
        self.0.params.get::<Vec<String>>("hook").is_ok_and(|names| !names.is_empty())
    }

    /// Rank 0's address marks the files of this job, whatever its name.
    #[doc(hidden)]
    pub fn meet_rank_0(&self, address: &Address) {
        self.0.runtime.first_worker.get_or_init(|| address.worker());
    }

    pub(crate) fn job(&self) -> &Job {
        &self.0.runtime.job
    }

    /// If so, the job's ranks are not the only workers that may send.
    pub(crate) fn has_several_workers(&self) -> bool {
        self.0.workers_made.load(Relaxed) > 1
    }

    #[doc(hidden)]
    pub fn peer_timeout(&self) -> Duration {
        self.0.parts.pml.peer_timeout
    }

    /// The algorithms of collectives that `coll_algorithm` names.
    #[doc(hidden)]
    pub fn forced(&self) -> Forced {
        self.0.parts.forced
    }

    pub(crate) fn map(&self) -> &FabricMap {
        &self.0.parts.map
    }

    #[doc(hidden)]
    pub fn with_environment<T>(&self, action: impl FnOnce(&Environment<'_>) -> T) -> T {
        let log = self
            .diagnostics()
            .log("btl", self.0.params.get("btl_base_verbose").is_ok_and(|level: i64| level > 0));
        action(&Environment::new(&self.0.params, &self.0.runtime, &log))
    }

    #[doc(hidden)]
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    #[doc(hidden)]
    pub fn helper(&self) -> &weftline_opal::Helper {
        &self.0.runtime.helper
    }

    #[doc(hidden)]
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.0.runtime.diagnostics
    }

    #[doc(hidden)]
    pub fn registry(&self) -> &Registry {
        &self.0.params
    }

    #[doc(hidden)]
    pub fn explains(&self) -> bool {
        self.0.params.get("explain") == Ok(true)
    }

    /// Opens each component to see whether it is usable.
    #[doc(hidden)]
    pub fn components(&self) -> Vec<ComponentInfo> {
        let Shared { params, parts, runtime, .. } = &*self.0;
        let hooks =
            parts.hooks.list().into_iter().map(|about| ComponentInfo::new("hook", about, Ok(Vec::new())));
        ComponentInfo::of(&parts.transports, params, runtime)
            .chain(ComponentInfo::of(&parts.matchers, params, runtime))
            .chain(hooks)
            .collect()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.parts.matchers.framework.close(&mut self.params);
        self.parts.transports.framework.close(&mut self.params);
    }
}
