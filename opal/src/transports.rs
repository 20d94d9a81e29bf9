//! A framework whose modules are rails, each with a card that parameters can override.

use crate::{Absent, Address, Card, Entry, Framework, Host, Job, Profile, Runtime, WorkerId, random};
use std::time::Duration;
use weftline_mca_params::{Declaration, Error, Kind, Level, Origin, Registry, Sources, Typed, Vocabulary};

/// An open module, and its card as peers will see it.
#[allow(missing_docs)]
pub struct Rail<M> {
    pub card: Card,
    pub module: M,
    pub is_trusted: bool,
}

/// What one framework gives a worker to send with.
#[allow(missing_docs)]
pub struct Rails<M> {
    pub open: Vec<Rail<M>>,
    pub absent: Vec<Absent>,
}

/// The registered transports of one kind.
pub struct Transports<M> {
    /// The components.
    pub framework: Framework<M>,
    /// Asks a module for its card.
    pub card: fn(&M) -> Card,
}

impl<M: 'static> Transports<M> {
    /// Registers components and declares their parameters.
    pub fn register(
        (name, help): (&'static str, &str),
        entries: Vec<Entry<M>>,
        card: fn(&M) -> Card,
        params: &mut Registry,
        runtime: &Runtime,
    ) -> Result<Self, Error> {
        let with_overrides = |entry: Entry<M>| {
            let (component, declare) = (entry.name.clone(), entry.declare);
            let declare = move |params: &mut Registry| {
                declare(params).and_then(|()| declare_overrides(name, &component, params))
            };
            Entry { declare: Box::new(declare), ..entry }
        };
        let entries = entries.into_iter().map(with_overrides).collect();
        Ok(Self { framework: Framework::register(name, help, entries, params, runtime)?, card })
    }

    /// Opens the modules of one worker. Overrides go on the cards here, so that both ends see the same figures.
    pub fn open(&self, params: &Registry, runtime: &Runtime) -> Result<Rails<M>, String> {
        self.open_some(&|_| true, params, runtime)
    }

    /// The same for the components that `wanted` accepts.
    pub fn open_some(
        &self,
        wanted: &dyn Fn(&str) -> bool,
        params: &Registry,
        runtime: &Runtime,
    ) -> Result<Rails<M>, String> {
        let opened = self.framework.open(wanted, params, runtime)?;
        let rail = |(component, module): (String, M)| {
            let mut card = Card { component, ..(self.card)(&module) };
            apply_overrides(&mut card, params);
            Rail { is_trusted: self.framework.trusts(&card.component), card, module }
        };
        let open: Vec<_> = opened.modules.into_iter().map(rail).collect();
        for of_component in open.chunk_by(|a, b| a.card.component == b.card.component) {
            let cards: Vec<_> = of_component.iter().map(|rail| &rail.card).collect();
            warn_of_missing_rails(&cards, params, runtime);
        }
        Ok(Rails { open, absent: opened.absent })
    }
}

fn override_name(card: &Card, what: &str) -> String {
    format!("{}_{}_{what}", card.framework(), card.component)
}

/// The rail's name as it ends a parameter's.
fn suffix(card: &Card) -> String {
    card.rail.to_ascii_lowercase().replace([':', ';'], "_")
}

/// `cards` are all that one component has, and at least one.
fn warn_of_missing_rails(cards: &[&Card], params: &Registry, runtime: &Runtime) {
    let rails: Vec<_> = cards.iter().map(|card| suffix(card)).collect();
    let why = format!("since the rails on {} are {}", runtime.host.name, rails.join(", "));
    let stems = ["latency", "bandwidth", "exclusivity"].map(|what| override_name(cards[0], what) + "_");
    for name in params.parameters().iter().map(|parameter| &parameter.declaration.name) {
        if let Some(rail) = stems.iter().find_map(|stem| name.strip_prefix(stem))
            && rails.iter().all(|known| known != rail)
            && let Some(warning) = params.without_effect(name, &why)
        {
            runtime.diagnostics.warn(warning);
        }
    }
}

/// Declares the parameters that replace the figures on a component's cards.
pub fn declare_overrides(framework: &str, component: &str, params: &mut Registry) -> Result<(), Error> {
    let owner = format!("{framework}_{component}");
    let overrides = [
        ("latency", Kind::Duration { bare: Duration::from_micros(1) }, "latency"),
        ("bandwidth", u32::kind(), "bandwidth in Mbit/s"),
        ("exclusivity", u32::kind(), "exclusivity"),
    ];
    overrides.into_iter().try_for_each(|(name, kind, what)| {
        let help =
            format!("Overrides the {what} that path selection assumes for this transport. To set it for one rail, append _ and the rail's name.");
        params.declare(Declaration::new(&owner, &format!("{owner}_{name}"), kind, "", &help).per_instance())
    })
}

fn apply_overrides(card: &mut Card, params: &Registry) {
    fn read<T: Typed>(card: &Card, what: &str, params: &Registry) -> Option<T> {
        let general = override_name(card, what);
        let for_rail = format!("{general}_{}", suffix(card));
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

/// One component with some parameters, for a conformance suite. Whatever goes wrong is a panic.
#[allow(missing_docs)]
pub struct Bench<M> {
    pub params: Registry,
    pub runtime: Runtime,
    component: String,
    transports: Transports<M>,
}

type Register<M> = fn(&mut Registry, &Runtime) -> Result<Transports<M>, Error>;

impl<M: 'static> Bench<M> {
    /// Reads no file and no environment variable.
    pub fn new(framework: &str, component: &str, parameters: &[(&str, &str)], register: Register<M>) -> Self {
        let mut sources = Sources::default();
        for (name, value) in [(framework, component)].iter().chain(parameters) {
            sources.set(name, value, Origin::new(Level::Explicit, "the conformance suite"));
        }
        let mut params = Registry::new(sources, Vocabulary::default());
        let runtime = Runtime::new(Job::default()).expect("a runtime");
        let transports = register(&mut params, &runtime).unwrap_or_else(|error| panic!("{error}"));
        params.check_names().unwrap_or_else(|error| panic!("{error}"));
        Self { component: component.into(), transports, params, runtime }
    }

    /// A new one of the component's first module.
    pub fn rail(&self) -> Rail<M> {
        self.transports
            .open(&self.params, &self.runtime)
            .unwrap_or_else(|error| panic!("{error}"))
            .first_of(&self.component)
    }
}

impl<M> Rails<M> {
    /// For a conformance suite: it panics if the component has no rail.
    pub fn first_of(self, component: &str) -> Rail<M> {
        let first = self.open.into_iter().find(|rail| rail.card.component == component);
        first.unwrap_or_else(|| panic!("{component} gave no module: {:?}", self.absent))
    }
}

impl Card {
    /// For a conformance suite: the address of a new worker on this host that has only this card.
    #[doc(hidden)]
    pub fn into_address(self) -> Address {
        let (worker, host) =
            (WorkerId(random().expect("random bytes").to_ne_bytes()), Host::here().expect("a host"));
        Address::new(&Profile { worker, host, cards: vec![self], ..Profile::default() })
            .expect("the card fits an address")
    }
}
