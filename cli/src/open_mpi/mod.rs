//! What the command knows of the user's Open MPI.

pub mod plugin;
pub mod settings;

use crate::installation::output_of;
use std::path::PathBuf;
use std::process::Command;

pub const NO_LAUNCHER: &str =
    "there is no mpirun of Open MPI on PATH; install it (Debian: openmpi-bin) or load its module";

/// One of its folders, such as `sysconfdir`.
fn folder(name: &str) -> Option<PathBuf> {
    let mut command = Command::new("ompi_info");
    // Loading Open MPI's components, and UCX's hooks, can each take longer than a whole small job.
    command.env("OMPI_MCA_mca_base_component_disable_dlopen", "1").env("UCX_MEM_EVENTS", "no");
    let answer = command.args(["--parsable", "--path", name]).output().ok()?.stdout;
    Some(String::from_utf8_lossy(&answer).trim().strip_prefix(&format!("path:{name}:"))?.into())
}

/// Its `mpirun`.
pub struct Launcher {
    pub name: &'static str,
    pub is_series_4: bool,
}

/// Where Debian has MPICH too, plain `mpirun` may be that one's.
pub fn launcher() -> Option<Launcher> {
    ["mpirun", "mpirun.openmpi"].into_iter().find_map(|name| {
        let says = output_of(name, &["--version"])?;
        let is_open_mpis = says.contains("Open MPI") || says.contains("OpenRTE");
        is_open_mpis.then(|| Launcher { name, is_series_4: says.contains(") 4.") })
    })
}
