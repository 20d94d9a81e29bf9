//! The `btl` framework: its components, and the parameters that each of them gets.

use crate::{Card, Environment, Module, ParamError, Registry, Unavailable};
use std::time::Duration;
use weftline_mca_params::{ComponentList, Declaration, Kind, Typed};
use weftline_opal::{Absent, Entry, Framework, Runtime};

const HELP: &str =
    "The byte transports to use (a,b) or to avoid (^a,b). Their order means nothing, and self is implied.";

/// A transport, as it is given to [`inventory::submit!`].
pub struct Component(weftline_opal::Component<Box<dyn Module>>);

inventory::collect!(Component);

/// Probes the host, and gives one worker a module for each rail.
type Open = fn(&Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable>;

impl Component {
    /// A component whose parameters begin with `btl_NAME_`. `declare` must touch no hardware; `open` gives
    /// one worker a module for each rail.
    pub const fn new(
        name: &'static str,
        declare: fn(&mut Registry) -> Result<(), ParamError>,
        open: Open,
    ) -> Self {
        Self(weftline_opal::Component {
            name,
            version: env!("CARGO_PKG_VERSION"),
            origin: "built in",
            declare,
            open,
        })
    }

    /// States the crate that the component comes from and its version, for `weftline info`.
    pub const fn from_crate(mut self, origin: &'static str, version: &'static str) -> Self {
        (self.0.origin, self.0.version) = (origin, version);
        self
    }
}

impl AsRef<weftline_opal::Component<Box<dyn Module>>> for Component {
    fn as_ref(&self) -> &weftline_opal::Component<Box<dyn Module>> {
        &self.0
    }
}

/// An open module, and its card as peers will see it.
#[allow(missing_docs)]
pub struct Rail {
    pub card: Card,
    pub module: Box<dyn Module>,
}

/// What one worker has to send with.
#[allow(missing_docs)]
pub struct Rails {
    pub open: Vec<Rail>,
    pub absent: Vec<Absent>,
}

/// The registered transports of one context.
pub struct Transports(pub Framework<Box<dyn Module>>);

impl Transports {
    /// Registers every component and declares its parameters.
    pub fn register(params: &mut Registry, runtime: &Runtime) -> Result<Self, ParamError> {
        let entries =
            Entry::built_in::<Component>().into_iter().chain(crate::loadable::find(params, runtime)?);
        let entries = entries.map(with_card_parameters).collect();
        weftline_opal::memory::Params::declare(params)?;
        Framework::register("btl", HELP, entries, params, runtime).map(Self)
    }

    /// Opens the modules of one worker. Overrides go on the cards here, so that both ends see the same figures.
    pub fn open(&self, params: &Registry, runtime: &Runtime) -> Result<Rails, String> {
        let opened = self.0.open(params, runtime)?;
        let rail = |(component, module): (String, Box<dyn Module>)| {
            let mut card = module.card();
            card.component = component;
            apply_overrides(&mut card, params);
            Rail { card, module }
        };
        Ok(Rails { open: opened.modules.into_iter().map(rail).collect(), absent: opened.absent })
    }
}

fn with_card_parameters(entry: Entry<Box<dyn Module>>) -> Entry<Box<dyn Module>> {
    let (name, declare) = (entry.name.clone(), entry.declare);
    Entry {
        declare: Box::new(move |params| declare(params).and_then(|()| declare_overrides(&name, params))),
        ..entry
    }
}

pub(crate) fn declare_overrides(component: &str, params: &mut Registry) -> Result<(), ParamError> {
    let owner = format!("btl_{component}");
    let overrides = [
        ("latency", Kind::Duration { bare: Duration::from_micros(1) }, "latency"),
        ("bandwidth", u32::kind(), "bandwidth in Mbit/s"),
        ("exclusivity", u32::kind(), "exclusivity"),
    ];
    overrides.into_iter().try_for_each(|(name, kind, what)| {
        let help =
            format!("Replaces the {what} that the modules state. Append _RAIL to set it for one rail.");
        params.declare(Declaration::new(&owner, &format!("{owner}_{name}"), kind, "", &help).per_instance())
    })
}

fn apply_overrides(card: &mut Card, params: &Registry) {
    fn read<T: Typed>(card: &Card, what: &str, params: &Registry) -> Option<T> {
        let general = format!("btl_{}_{what}", card.component);
        let for_rail = format!("{general}_{}", card.rail.to_ascii_lowercase().replace(':', "_"));
        params.get(&for_rail).or_else(|_| params.get(&general)).ok()
    }
    if let Some(latency) = read::<Duration>(card, "latency", params) {
        card.latency_ns = latency.as_nanos().try_into().unwrap_or(u32::MAX);
    }
    // In Open MPI's files, a bandwidth of 0 asks for the link's own.
    card.bandwidth_mbps =
        read(card, "bandwidth", params).filter(|&mbps| mbps > 0).unwrap_or(card.bandwidth_mbps);
    card.exclusivity = read(card, "exclusivity", params).unwrap_or(card.exclusivity);
}

/// Keeps a network component closed in a job on one host, unless the parameters call for it.
pub(crate) fn require_network(env: &Environment<'_>, component: &str) -> Result<(), Unavailable> {
    let list: ComponentList = env.params.get("btl")?;
    let reranked = env
        .params
        .parameters()
        .iter()
        .any(|p| p.setting.is_some() && p.declaration.name.contains("_exclusivity"));
    if env.runtime.job.one_host && list.allows("sm") && !reranked && !is_requested(env, component) {
        return Err(Unavailable::Unusable(format!(
            "it stays closed in a job on one host; name {component} in the parameter btl to open it"
        )));
    }
    Ok(())
}

/// Whether the user has named the component, and so is told by the framework if it gives no module.
pub(crate) fn is_requested(env: &Environment<'_>, component: &str) -> bool {
    env.params
        .get::<ComponentList>("btl")
        .is_ok_and(|list| list.requested().iter().any(|name| name == component))
}
