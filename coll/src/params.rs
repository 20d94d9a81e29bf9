//! The parameter of collectives.

use crate::schedule::{Algorithm, Forced};
use weftline_mca_params::{Declaration, Error, Kind, Registry};

const NAME: &str = "coll_algorithm";

/// Declares it.
pub fn declare(params: &mut Registry) -> Result<(), Error> {
    let help = "The collective algorithms to force wherever they apply, as `weftline explain --collective` names them. Give every rank the same list.";
    params.declare(Declaration::new(
        "coll",
        NAME,
        Kind::List { check: |name| Algorithm::named(name).map(drop) },
        "",
        help,
    ))
}

/// Its value.
pub fn read_forced(params: &Registry) -> Result<Forced, Error> {
    Ok(params.get::<Vec<String>>(NAME)?.iter().flat_map(|name| Algorithm::named(name)).collect())
}
