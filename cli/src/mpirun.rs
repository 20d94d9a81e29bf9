//! `weftline mpirun`: the user's `mpirun`, told where the plug-in is.

use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const PLUGIN: &str = "mca_pml_weftline.so";
/// The long spelling, because Open MPI 5 also hands the short one to PMIx, which then complains of every file.
const SEARCH_PATH: &str = "OMPI_MCA_opal_mca_base_component_path";
const SHORT_SEARCH_PATH: &str = "OMPI_MCA_mca_base_component_path";

#[derive(clap::Args)]
pub struct Args {
    /// Arguments for mpirun
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

pub fn plugin_folder() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let folder =
        program.ancestors().nth(2).context("this program is not inside an installation")?.join("lib/openmpi");
    if !folder.join(PLUGIN).is_file() {
        bail!(
            "the Open MPI plug-in is not at {}\n  install it with `cargo xtask install --prefix DIR`, and run DIR/bin/weftline",
            folder.join(PLUGIN).display()
        );
    }
    Ok(folder)
}

/// Setting the search path replaces Open MPI's own, and a missing folder on it hides those after it.
fn search_path() -> Result<OsString> {
    let mut folders = vec![plugin_folder()?];
    if let Some(chosen) = std::env::var_os(SEARCH_PATH).or_else(|| std::env::var_os(SHORT_SEARCH_PATH)) {
        folders.extend(std::env::split_paths(&chosen));
    } else {
        let answer = output_of("ompi_info", &["--parsable", "--path", "pkglibdir"]).unwrap_or_default();
        let own = answer
            .trim()
            .strip_prefix("path:pkglibdir:")
            .context("cannot ask ompi_info where Open MPI's components are; put it on PATH")?;
        folders.push(own.into());
        folders.extend(std::env::home_dir().map(|home| home.join(".openmpi/components")));
    }
    std::env::join_paths(folders.into_iter().filter(|folder| folder.is_dir()))
        .context("Open MPI cannot search a folder with a colon in its name")
}

/// Has the user's Open MPI load the plug-in.
pub fn check_plugin() -> Result<()> {
    let output = Command::new("ompi_info")
        .args(["--parsable", "--param", "pml", "weftline", "--level", "9"])
        .env_remove(SHORT_SEARCH_PATH)
        .env(SEARCH_PATH, search_path()?)
        .output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    anyhow::ensure!(out.contains("pml_weftline_btl"), "ompi_info does not load it: {}", errors.trim());
    Ok(())
}

pub fn main(args: Args) -> Result<ExitCode> {
    let search_path = search_path()?;
    // Where Debian has MPICH too, `mpirun` may be that one's.
    let launcher = ["mpirun", "mpirun.openmpi"]
        .into_iter()
        .find(|launcher| {
            output_of(launcher, &["--version"])
                .is_some_and(|says| says.contains("Open MPI") || says.contains("OpenRTE"))
        })
        .context(
            "there is no mpirun of Open MPI on PATH; install it (Debian: openmpi-bin) or load its module",
        )?;
    let error = Command::new(launcher)
        .args(args.arguments)
        .env_remove(SHORT_SEARCH_PATH)
        .env(SEARCH_PATH, search_path)
        .env("OMPI_MCA_pml", "weftline")
        .exec();
    Err(error).with_context(|| format!("cannot run {launcher}"))
}
