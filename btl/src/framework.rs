//! The `btl` framework.

use crate::{Module, ParamError, Registry};
use weftline_opal::{Entry, Runtime, Transports};

const HELP: &str =
    "The byte transports to use (a,b) or to avoid (^a,b). Their order does not matter, and self is implied.";

weftline_opal::component! {
    /// A transport, as it is given to [`inventory::submit!`]. Its parameters begin with `btl_NAME_`.
    Box<dyn Module>
}

/// Registers every component and declares its parameters.
pub fn register(params: &mut Registry, runtime: &Runtime) -> Result<Transports<Box<dyn Module>>, ParamError> {
    let mut entries = Entry::built_in::<Component>();
    entries.extend(crate::loadable::find(params, runtime)?);
    Transports::register(("btl", HELP), entries, |module| module.card(), params, runtime)
}
