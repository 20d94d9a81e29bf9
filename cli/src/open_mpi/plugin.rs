//! Telling Open MPI where the plug-in is.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const PLUGIN: &str = "mca_pml_weftline.so";
/// The long spelling, because Open MPI 5 also hands the short one to PMIx, which then complains of every file.
const SEARCH_PATH: &str = "OMPI_MCA_opal_mca_base_component_path";
const SHORT_SEARCH_PATH: &str = "OMPI_MCA_mca_base_component_path";

pub fn folder() -> Result<PathBuf> {
    crate::installation::folder_of("the Open MPI plug-in", "lib/openmpi", PLUGIN)
}

/// Setting the search path replaces Open MPI's own, and a missing folder on it hides those after it.
fn search_path() -> Result<OsString> {
    let mut folders = vec![folder()?];
    if let Some(chosen) = std::env::var_os(SEARCH_PATH).or_else(|| std::env::var_os(SHORT_SEARCH_PATH)) {
        folders.extend(std::env::split_paths(&chosen));
    } else {
        let own = super::folder("pkglibdir");
        folders.push(own.context("cannot ask ompi_info where Open MPI's components are; put it on PATH")?);
        folders.extend(std::env::home_dir().map(|home| home.join(".openmpi/components")));
    }
    std::env::join_paths(folders.into_iter().filter(|folder| folder.is_dir()))
        .context("Open MPI cannot search a folder with a colon in its name")
}

/// Puts the plug-in where one of Open MPI's commands will find it.
pub fn offer_to(command: &mut Command) -> Result<&mut Command> {
    Ok(command.env_remove(SHORT_SEARCH_PATH).env(SEARCH_PATH, search_path()?))
}

/// Has the user's Open MPI load the plug-in.
pub fn check() -> Result<()> {
    let arguments = ["--parsable", "--param", "pml", "weftline", "--level", "9"];
    let output = offer_to(Command::new("ompi_info").args(arguments))?.output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(out.contains("pml_weftline_btl"), "ompi_info does not load it: {}", errors.trim());
    Ok(())
}
