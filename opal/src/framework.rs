//! The lifecycle that every component follows: register, open, use, close.

use crate::{Absent, Runtime, limits};
use slog::{Logger, info};
use weftline_mca_params::{ComponentList, Declaration, Error, Kind, Registry};

/// What a component is given when it opens.
#[non_exhaustive]
pub struct Environment<'a> {
    /// Every parameter, settled.
    pub params: &'a Registry,
    /// The context's services.
    pub runtime: &'a Runtime,
    /// The framework's log.
    pub log: &'a Logger,
    /// Whether the user has named the component, and so is told if it gives no module.
    pub is_asked_for: bool,
}

impl<'a> Environment<'a> {
    #[doc(hidden)]
    pub fn new(params: &'a Registry, runtime: &'a Runtime, log: &'a Logger) -> Self {
        Self { params, runtime, log, is_asked_for: false }
    }

    /// Keeps a network component closed in a job on one host, unless the parameters call for it.
    pub fn require_network(&self) -> Result<(), Unavailable> {
        let has_memory = self.params.get::<ComponentList>("btl").is_ok_and(|list| list.allows("sm"));
        let reranked = self
            .params
            .parameters()
            .iter()
            .any(|p| p.setting.is_some() && p.declaration.name.contains("_exclusivity"));
        if !self.runtime.needs_network() && has_memory && !reranked && !self.is_asked_for {
            return Err(Unavailable::Unusable(Absent::DEFERRED.into()));
        }
        limits::leave_descriptors(limits::WORKER_DESCRIPTORS);
        Ok(())
    }
}

/// Why a component has no module to give.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// It cannot work here. The job goes on without it.
    #[error("{0}")]
    Unusable(String),
    /// Its parameters ask for something impossible. The job stops.
    #[error("{0}")]
    Misconfigured(String),
}

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        Self::Misconfigured(error.to_string())
    }
}

impl From<std::io::Error> for Unavailable {
    fn from(error: std::io::Error) -> Self {
        Self::Unusable(limits::name(error).to_string())
    }
}

/// A component built into the program, whose modules have the type `M`.
pub struct Component<M> {
    /// The name in lists and parameters.
    pub name: &'static str,
    /// Its own version.
    pub version: &'static str,
    /// The crate that it comes from.
    pub origin: &'static str,
    /// Declares its parameters, and touches no hardware.
    pub declare: fn(&mut Registry) -> Result<(), Error>,
    /// Probes, and gives one worker its modules.
    pub open: fn(&Environment<'_>) -> Result<Vec<M>, Unavailable>,
    /// Whether memory safety may rest on its modules.
    #[doc(hidden)]
    pub is_trusted: bool,
}

/// Defines the type that a framework's components give to `inventory::submit!`.
#[macro_export]
macro_rules! component {
    ($(#[$doc:meta])* $module:ty) => {
        $(#[$doc])*
        pub struct Component($crate::Component<$module>);

        inventory::collect!(Component);

        type Open = fn(&$crate::Environment<'_>) -> Result<Vec<$module>, $crate::Unavailable>;

        impl Component {
            /// `declare` must touch no hardware. `open` probes the host, and gives one worker a module for each rail.
            pub const fn new(
                name: &'static str,
                declare: fn(&mut Registry) -> Result<(), ParamError>,
                open: Open,
            ) -> Self {
                let (version, origin) = (env!("CARGO_PKG_VERSION"), "built in");
                Self($crate::Component { name, version, origin, declare, open, is_trusted: false })
            }

            /// Spares its modules the guard that checks what they report about buffers.
            ///
            /// # Safety
            /// They must give back only the buffers that they were lent, once each, and touch none afterwards.
            #[doc(hidden)]
            pub const unsafe fn trusted(mut self) -> Self {
                self.0.is_trusted = true;
                self
            }

            /// States the crate that the component comes from and its version, for `weftline info`.
            pub const fn from_crate(mut self, origin: &'static str, version: &'static str) -> Self {
                (self.0.origin, self.0.version) = (origin, version);
                self
            }
        }

        impl AsRef<$crate::Component<$module>> for Component {
            fn as_ref(&self) -> &$crate::Component<$module> {
                &self.0
            }
        }
    };
}

type Declare = dyn Fn(&mut Registry) -> Result<(), Error> + Send + Sync;
type Open<M> = dyn Fn(&Environment<'_>) -> Result<Vec<M>, Unavailable> + Send + Sync;

/// A component as its framework holds it, wherever it came from.
#[allow(missing_docs, reason = "the fields are those of `Component`")]
pub struct Entry<M> {
    pub name: String,
    pub version: String,
    pub origin: String,
    pub declare: Box<Declare>,
    pub open: Box<Open<M>>,
    pub is_trusted: bool,
}

impl<M: 'static> Entry<M> {
    /// The components that were submitted to `inventory` as a `T`, in order of name.
    pub fn built_in<T: inventory::Collect + AsRef<Component<M>>>() -> Vec<Self> {
        let entry = |c: &Component<M>| Self {
            name: c.name.into(),
            version: c.version.into(),
            origin: c.origin.into(),
            declare: Box::new(c.declare),
            open: Box::new(c.open),
            is_trusted: c.is_trusted,
        };
        let mut entries: Vec<_> =
            inventory::iter::<T>.into_iter().map(|submitted| entry(submitted.as_ref())).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    }
}

/// What opening a framework gave one worker.
pub struct Opened<M> {
    /// The modules, each with its component's name.
    pub modules: Vec<(String, M)>,
    /// The components that gave none.
    pub absent: Vec<Absent>,
}

/// Declares `NAME_base_verbose`, and gives the log that it controls.
pub fn declare_log(name: &'static str, params: &mut Registry, runtime: &Runtime) -> Result<Logger, Error> {
    /// Open MPI's words, which its files hold.
    const LEVELS: &[(&str, i64)] = &[
        ("none", -1),
        ("error", 0),
        ("component", 10),
        ("warn", 20),
        ("info", 40),
        ("trace", 60),
        ("debug", 80),
        ("max", 100),
    ];
    let parameter = format!("{name}_base_verbose");
    let help = format!("Above 0, logs what the {name} framework registers, reads, examines and rejects.");
    params.declare(Declaration::new(name, &parameter, Kind::NamedInteger(LEVELS), "0", &help))?;
    Ok(runtime.diagnostics.log(name, params.get::<i64>(&parameter)? > 0))
}

/// Logs the parameters of a framework that have been set.
pub fn log_settings(name: &str, params: &Registry, log: &Logger) {
    for parameter in
        params.parameters().iter().filter(|p| p.declaration.owner.split('_').next() == Some(name))
    {
        if let Some(setting) = &parameter.setting {
            info!(log, "read {} = {}", parameter.declaration.name, setting.text; "source" => %setting.origin);
        }
    }
}

/// The registered components of one kind.
pub struct Framework<M> {
    name: &'static str,
    entries: Vec<Entry<M>>,
    list: ComponentList,
    log: Logger,
}

impl<M> Framework<M> {
    /// Declares the framework's list and each component's parameters. Of two with one name, the first stays.
    pub fn register(
        name: &'static str,
        help: &str,
        offered: Vec<Entry<M>>,
        params: &mut Registry,
        runtime: &Runtime,
    ) -> Result<Self, Error> {
        let log = declare_log(name, params, runtime)?;
        let mut entries: Vec<Entry<M>> = Vec::new();
        for entry in offered {
            if let Some(first) = entries.iter().find(|first| first.name == entry.name) {
                runtime.diagnostics.warn(format_args!(
                    "the {name} component {} from {} is skipped: {} has a component of the same name; rename or remove one of them",
                    entry.name, entry.origin, first.origin
                ));
                continue;
            }
            (entry.declare)(params)?;
            info!(log, "registered {}", entry.name; "origin" => &entry.origin, "version" => &entry.version);
            entries.push(entry);
        }
        let known = entries.iter().map(|entry| entry.name.clone()).collect();
        params.declare(Declaration::new(name, name, Kind::Components { known }, "", help))?;
        log_settings(name, params, &log);
        Ok(Self { name, entries, list: params.get(name)?, log })
    }

    /// The framework's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The registered components.
    pub fn entries(&self) -> &[Entry<M>] {
        &self.entries
    }

    /// Whether memory safety may rest on a component's modules.
    pub fn trusts(&self, component: &str) -> bool {
        self.entries.iter().any(|entry| entry.name == component && entry.is_trusted)
    }

    /// Opens one component, if the list allows it.
    pub fn open_one(
        &self,
        entry: &Entry<M>,
        is_asked_for: bool,
        params: &Registry,
        runtime: &Runtime,
    ) -> Result<Vec<M>, Unavailable> {
        if !self.list.allows(&entry.name) {
            return Err(Unavailable::Unusable(format!("the parameter {} leaves it out", self.name)));
        }
        match (entry.open)(&Environment { params, runtime, log: &self.log, is_asked_for })? {
            modules if modules.is_empty() => {
                Err(Unavailable::Unusable("it found no usable interface or port".into()))
            }
            modules => Ok(modules),
        }
    }

    /// Opens the components that `wanted` accepts, for one worker. The error is that of a misconfigured one.
    pub fn open(
        &self,
        wanted: &dyn Fn(&str) -> bool,
        params: &Registry,
        runtime: &Runtime,
    ) -> Result<Opened<M>, String> {
        let mut opened = Opened { modules: Vec::new(), absent: Vec::new() };
        for entry in self.entries.iter().filter(|entry| wanted(&entry.name)) {
            let component = &entry.name;
            let is_asked_for = self.list.requested().contains(component);
            match self.open_one(entry, is_asked_for, params, runtime) {
                Ok(modules) => {
                    info!(self.log, "opened {component}"; "modules" => modules.len());
                    opened.modules.extend(modules.into_iter().map(|module| (component.clone(), module)));
                }
                Err(Unavailable::Misconfigured(problem)) => return Err(problem),
                Err(Unavailable::Unusable(reason)) => {
                    info!(self.log, "rejected {component}: {reason}");
                    if is_asked_for {
                        let (framework, host) = (self.name, &runtime.host.name);
                        runtime.diagnostics.warn(format_args!(
                            "{framework} asks for {component}, which is unusable on {host}: {reason}"
                        ));
                    }
                    opened.absent.push(Absent {
                        framework: self.name.into(),
                        component: component.clone(),
                        reason,
                    });
                }
            }
        }
        let is_unknown = |name: &str| self.entries.iter().all(|entry| entry.name != name);
        for component in self.list.requested().iter().filter(|name| wanted(name) && is_unknown(name)) {
            info!(self.log, "rejected {component}: Weftline has no such component");
            opened.absent.push(Absent {
                framework: self.name.into(),
                component: component.clone(),
                reason: "Weftline has no such component".into(),
            });
        }
        Ok(opened)
    }

    /// Closes every component, which removes its parameters.
    pub fn close(&mut self, params: &mut Registry) {
        for entry in self.entries.drain(..) {
            params.remove(&format!("{}_{}", self.name, entry.name));
            info!(self.log, "closed {}", entry.name);
        }
    }
}
