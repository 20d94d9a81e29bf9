//! What the command knows of the user's Open MPI.

pub mod plugin;
pub mod settings;

use std::path::PathBuf;
use std::process::Command;

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

/// One of its folders, such as `sysconfdir`.
fn folder(name: &str) -> Option<PathBuf> {
    let answer = output_of("ompi_info", &["--parsable", "--path", name])?;
    Some(answer.trim().strip_prefix(&format!("path:{name}:"))?.into())
}

/// The name of its `mpirun`. Where Debian has MPICH too, plain `mpirun` may be that one's.
pub fn launcher() -> Option<&'static str> {
    ["mpirun", "mpirun.openmpi"].into_iter().find(|launcher| {
        output_of(launcher, &["--version"])
            .is_some_and(|says| says.contains("Open MPI") || says.contains("OpenRTE"))
    })
}
