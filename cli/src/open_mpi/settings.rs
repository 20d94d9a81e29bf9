//! The settings that a job under Open MPI gets from Open MPI's variables and files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use weftline::Config;
use weftline::raw::{Level, Origin, Sources};

pub const VARIABLE_PREFIX: &str = "OMPI_MCA_";
/// What Open MPI puts before the name of each of Weftline's parameters.
pub const PREFIX: &str = "pml_weftline_";
/// The parameters of Open MPI's own transports that the plug-in takes over.
pub const INHERITED: [&str; 6] = [
    "btl_tcp_if_include",
    "btl_tcp_if_exclude",
    "btl_tcp_port_min_v4",
    "btl_tcp_port_range_v4",
    "btl_openib_if_include",
    "btl_openib_if_exclude",
];

/// The strongest first, as Open MPI lists them.
fn parameter_files(system: Option<&PathBuf>) -> Vec<PathBuf> {
    if let Ok(listed) = std::env::var("OMPI_MCA_mca_base_param_files") {
        return listed.split([',', ':']).map(PathBuf::from).collect();
    }
    let user = std::env::home_dir().map(|home| home.join(".openmpi/mca-params.conf"));
    user.into_iter().chain(system.map(|folder| folder.join("openmpi-mca-params.conf"))).collect()
}

/// All of Open MPI's settings, the weakest first. A file that only Open MPI can parse is left to it.
fn gather() -> Sources {
    let (mut sources, system) = (Sources::default(), super::folder("sysconfdir"));
    for file in parameter_files(system.as_ref()).iter().rev() {
        let _ = sources.add_file(file, Level::EmbedderFile);
    }
    let variables: Vec<_> = std::env::vars_os().collect();
    sources.add_variables(
        &variables,
        VARIABLE_PREFIX,
        &Origin::new(Level::Launcher, "Open MPI's environment"),
    );
    if let Some(folder) = system {
        let _ = sources.add_file(&folder.join("openmpi-mca-params-override.conf"), Level::Launcher);
    }
    sources
}

/// The list of PMLs that a job would get from them.
pub fn pml() -> Option<String> {
    gather().iter().filter(|(name, _)| name == "pml").last().map(|(_, setting)| setting.text.clone())
}

/// Adds those that reach Weftline, each as strong as it is in a job.
pub fn add_to(mut config: Config) -> Config {
    let (sources, mut inherited) = (gather(), BTreeMap::new());
    for (name, setting) in sources.iter() {
        if let Some(name) = name.strip_prefix(PREFIX) {
            config = config.set_from(name, &setting.text, setting.origin.clone());
        } else if INHERITED.contains(&name.as_str()) {
            inherited.insert(name, setting);
        }
    }
    for (name, setting) in inherited {
        let place = format!("Open MPI's own {name}, from {}", setting.origin);
        config = config.set_from(name, &setting.text, Origin::new(Level::Inherited, &place));
    }
    config
}
