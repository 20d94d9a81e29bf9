//! Hints at settings that go to Open MPI, but look meant for Weftline.

use super::options::Options;
use crate::open_mpi::settings::{INHERITED, PREFIX, VARIABLE_PREFIX};
use weftline::{Config, Context};

/// Open MPI has parameters of these names that still matter, for its own components.
const OPEN_MPIS_OWN: [&str; 3] = ["btl", "mtl", "mca_component_path"];

pub fn print(options: &Options) {
    let typed = options.mca.iter().map(|pair| (pair.name.clone(), pair.value.clone(), "--mca "));
    let exported = std::env::vars_os().filter_map(|(variable, value)| {
        let name = variable.to_str()?.strip_prefix(VARIABLE_PREFIX)?;
        Some((name.to_owned(), value.into_string().ok()?, VARIABLE_PREFIX))
    });
    // The ranks report whatever makes this fail, and check the names that have the prefix.
    let Ok(registry) = Context::declarations(Config::new()) else { return };
    for (name, value, form) in typed.chain(exported) {
        if name.starts_with(PREFIX) || INHERITED.contains(&&*name) || OPEN_MPIS_OWN.contains(&&*name) {
            continue;
        }
        if let Some(meant) = registry.likely_meaning(&name, &value) {
            let prefix = if INHERITED.contains(&&*meant) { "" } else { PREFIX };
            eprintln!(
                "weftline: warning: {form}{name} does not reach Weftline; did you mean {form}{prefix}{meant}?"
            );
        }
    }
}
