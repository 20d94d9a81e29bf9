//! Transports that match tags themselves: the contract that each one keeps, and the one that comes with Weftline.
//!
//! A component registers itself with [`inventory::submit!`] and a [`Component`], gives each worker one
//! [`Module`] for each rail, and proves itself against [`conformance`].

pub mod conformance;
mod contract;
mod ofi;

pub use contract::{Activity, Bounds, Claimed, Envelope, Event, Module};
pub use inventory;
pub use weftline_mca_params::{Error as ParamError, Registry, params};
pub use weftline_opal::{Address, Card, Environment, Fault, PeerId, Reach, Unavailable};

use weftline_opal::{Abilities, Entry, Runtime, Transports};

weftline_opal::component! {
    /// A transport, as it is given to [`inventory::submit!`]. Its parameters begin with `mtl_NAME_`.
    Box<dyn Module>
}

/// Registers every component and declares its parameters.
#[doc(hidden)]
pub fn register(params: &mut Registry, runtime: &Runtime) -> Result<Transports<Box<dyn Module>>, ParamError> {
    let help = "The tag-matching transports (MTLs) to use (a,b) or to avoid (^a,b). If btl lists the transports to use, an MTL is used only if it is named here.";
    Transports::register(
        ("mtl", help),
        Entry::built_in::<Component>(),
        |module| {
            let mut card = module.card();
            card.abilities |= Abilities::MATCHING;
            card
        },
        params,
        runtime,
    )
}
