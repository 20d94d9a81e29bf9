//! What the workers of one process share.

use crate::{Address, Config, Error, Rank, Result, Worker, network, vocabulary};
use slog::Logger;
use std::sync::Arc;
use std::time::Instant;
use weftline_btl::{Abilities, Transports};
use weftline_mca_params::{Declaration, Kind, Registry, Sources};
use weftline_opal::{Diagnostics, Entry, Profile, Runtime, WorkerId, declare_log, log_settings, random};
use weftline_pml::{Engine, Setup, first_credit};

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
}

/// What declares parameters.
struct Parts {
    transports: Transports,
    pml: weftline_pml::Params,
    pml_log: Logger,
}

impl Parts {
    fn register(params: &mut Registry, runtime: &Runtime) -> Result<Self, weftline_mca_params::Error> {
        let transports = Transports::register(params, runtime)?;
        let pml_log = declare_log("pml", params, runtime)?;
        weftline_pml::Params::declare(params)?;
        let help =
            "Has rank 0 print the paths between all ranks when the job starts, as `weftline explain` does.";
        params.declare(Declaration::new("pml", "explain", Kind::Boolean, "false", help))?;
        log_settings("pml", params, &pml_log);
        Ok(Self { transports, pml: weftline_pml::Params::read(params)?, pml_log })
    }
}

/// A registered component, and what it finds on this host.
#[derive(serde::Serialize)]
pub struct ComponentInfo {
    /// Its framework.
    pub framework: &'static str,
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The crate or file that it comes from.
    pub origin: String,
    /// Whether it gives any module.
    pub usable: bool,
    /// If not, why not.
    pub reason: Option<String>,
    /// The rails of its modules.
    pub rails: Vec<String>,
}

impl Context {
    /// Reads and checks every parameter, and prints any warnings. It touches no hardware.
    pub fn new(config: Config) -> Result<Self> {
        let runtime = Runtime::new(config.job.clone()).map_err(Error::system)?;
        let mut params = Registry::new(config.gather()?, vocabulary::OPEN_MPI);
        let parts =
            Parts::register(&mut params, &runtime).and_then(|parts| params.check_names().map(|()| parts));
        params.take_warnings().into_iter().for_each(|warning| runtime.diagnostics.warn(warning));
        Ok(Self(Arc::new(Shared { parts: parts.map_err(Error::parameter)?, params, runtime })))
    }

    /// Every parameter's declaration, even if some settings are wrong. It prints nothing about those.
    #[doc(hidden)]
    pub fn declarations(config: Config) -> Result<Vec<Declaration>> {
        let runtime = Runtime::new(config.job.clone()).map_err(Error::system)?;
        let mut sources = Sources::default();
        for (name, setting) in config.gather().unwrap_or_default().iter() {
            if name.to_ascii_lowercase().ends_with("mca_component_path") {
                sources.set(name, &setting.text, setting.origin.clone());
            }
        }
        let mut params = Registry::new(sources, vocabulary::OPEN_MPI);
        Parts::register(&mut params, &runtime).map_err(Error::parameter)?;
        Ok(params.parameters().iter().map(|parameter| parameter.declaration.clone()).collect())
    }

    /// Opens the transports for a new worker, which its peers will know as `rank`.
    pub fn worker(&self, rank: Rank) -> Result<Worker> {
        let Shared { params, parts: Parts { transports, pml, pml_log }, runtime } = &*self.0;
        let rails = transports.open(params, runtime).map_err(Error::Parameter)?;
        let (cards, modules): (Vec<_>, Vec<_>) =
            rails.open.into_iter().map(|rail| (rail.card, rail.module)).unzip();

        let mut profile = Profile::default();
        profile.worker = WorkerId(random().map_err(Error::system)?.to_ne_bytes());
        profile.credit = first_credit(pml.unexpected_limit.0, runtime.job.size);
        (profile.rank, profile.host, profile.cards, profile.absent) =
            (rank.0, runtime.host.clone(), cards, rails.absent);
        let address = Address::new(&profile)?;
        let lossless: Vec<_> =
            profile.cards.iter().map(|card| card.abilities.contains(Abilities::LOSSLESS)).collect();
        let (modules, carrier_of_card) = network::assemble(modules, &lossless, &address, runtime, pml_log)?;

        let began = Instant::now();
        let clock = Box::new(move || began.elapsed().as_nanos() as u64);
        let setup = Setup {
            params: pml,
            peers: runtime.job.size,
            address: &address,
            modules,
            carrier_of_card,
            clock,
            log: pml_log.clone(),
        };
        Worker::new(self.clone(), Engine::new(setup), address)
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
        let framework = &self.0.parts.transports.0;
        let describe = |entry: &Entry<_>| {
            let (rails, reason) = match framework.open_one(entry, &self.0.params, &self.0.runtime) {
                Ok(modules) => (modules.iter().map(|module| module.card().rail).collect(), None),
                Err(why) => (Vec::new(), Some(why.to_string())),
            };
            let (name, version, origin) = (entry.name.clone(), entry.version.clone(), entry.origin.clone());
            ComponentInfo {
                framework: framework.name(),
                name,
                version,
                origin,
                usable: reason.is_none(),
                reason,
                rails,
            }
        };
        framework.entries().iter().map(describe).collect()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.parts.transports.0.close(&mut self.params);
    }
}
