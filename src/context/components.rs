//! What each component finds on this host, for the command's reports.

use weftline_mca_params::Registry;
use weftline_opal::{Runtime, Transports};

/// A registered component, and what it finds on this host.
#[derive(serde::Serialize)]
#[allow(missing_docs)]
pub struct ComponentInfo {
    pub framework: &'static str,
    pub name: String,
    pub version: String,
    /// The crate or file that it comes from.
    pub origin: String,
    pub usable: bool,
    pub reason: Option<String>,
    pub rails: Vec<String>,
}

impl ComponentInfo {
    pub(crate) fn of<'a, M>(
        transports: &'a Transports<M>,
        params: &'a Registry,
        runtime: &'a Runtime,
    ) -> impl Iterator<Item = Self> + 'a {
        transports.framework.entries().iter().map(|entry| {
            let modules =
                transports.framework.open_one(entry, true, params, runtime).map_err(|why| why.to_string());
            let rails = modules.map(|all| all.iter().map(|module| (transports.card)(module).rail).collect());
            Self::new(transports.framework.name(), [&entry.name, &entry.version, &entry.origin], rails)
        })
    }

    pub(crate) fn new(framework: &'static str, about: [&str; 3], rails: Result<Vec<String>, String>) -> Self {
        let [name, version, origin] = about.map(String::from);
        Self {
            framework,
            name,
            version,
            origin,
            usable: rails.is_ok(),
            reason: rails.clone().err(),
            rails: rails.unwrap_or_default(),
        }
    }
}
