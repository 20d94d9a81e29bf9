//! What the environment says of the job and of the parameters.

use crate::library;
use weftline::raw::{Level, Origin, Parameter, Sources};
use weftline::{Config, Context, Job};

/// libfabric gives each provider's parameters this spelling.
const PREFIX: &str = "FI_WEFTLINE_";

fn first_of<T: std::str::FromStr>(names: &[&str]) -> Option<T> {
    names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn job() -> Job {
    let mut job = Job::default();
    job.rank = first_of(&["PMI_RANK", "PMIX_RANK", "PMI_ID", "PALS_RANKID", "SLURM_PROCID"]).unwrap_or(0);
    job.size = first_of(&["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"]);
    job.is_spawned = first_of(&["PMI_SPAWNED"]) == Some(1);
    // Hydra names its job in no variable, but the ranks of a host have one parent.
    let of_parent = || job.size.map(|_| format!("pmi-{}", std::os::unix::process::parent_id()));
    job.name = first_of(&["WEFTLINE_JOB", "PMIX_NAMESPACE"])
        .filter(|_| !job.is_spawned)
        .or_else(of_parent)
        .unwrap_or_default();
    job
}

/// Whether MPICH or Intel MPI has been told to leave out its own shared memory.
pub fn carries_everything() -> bool {
    first_of(&["MPIR_CVAR_NOLOCAL"]) == Some(1) || first_of(&["I_MPI_FABRICS"]) == Some("ofi".to_owned())
}

pub fn config() -> Config {
    let mut variables = Sources::default();
    variables.add_variables(
        &Vec::from_iter(std::env::vars_os()),
        PREFIX,
        &Origin::new(Level::Environment, "environment"),
    );
    // A transport that matches tags has no room for libfabric's 64 bits with a mask.
    let config = Config::new().job(job()).set("mtl", "^ofi");
    variables
        .iter()
        .fold(config, |config, (name, setting)| config.set_from(name, &setting.text, setting.origin.clone()))
}

/// Whatever makes this fail is reported when an endpoint opens.
pub fn define_parameters() {
    for Parameter { declaration, .. } in Context::declarations(config()).unwrap_or_default().parameters() {
        let (name, help, default) = (&declaration.name, &declaration.help, &declaration.default);
        library::define(name, &format!("{help} Also WEFTLINE_MCA_{name}. (default: {default:?})"));
    }
}
