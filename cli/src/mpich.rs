//! What the command knows of MPICH and Intel MPI, which reach Weftline as a provider of libfabric's.

use crate::installation::{self, output_of};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const SEARCH_PATH: &str = "FI_PROVIDER_PATH";
/// Whoever sets one of these for a job means it for all of the job's traffic.
const CLAIMS_ALL: [&str; 3] = ["WEFTLINE_MCA_btl", "WEFTLINE_MCA_hook", "WEFTLINE_MCA_stall_timeout"];

#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    Mpich,
    Intel,
}

impl Flavour {
    /// That of the first `mpirun` on `PATH`.
    pub fn find() -> Option<Self> {
        let says = output_of("mpirun", &["--version"])?;
        let known = [("HYDRA", Self::Mpich), ("Intel(R) MPI", Self::Intel)];
        known.into_iter().find(|(mark, _)| says.contains(mark)).map(|(_, flavour)| flavour)
    }

    /// Fails if this MPI cannot load a provider.
    pub fn check(self) -> Result<()> {
        if self == Self::Intel {
            return Ok(());
        }
        let says = output_of("mpichversion", &["--device"]).unwrap_or_default();
        let device = says.split_once(':').map_or("", |(_, device)| device.trim());
        ensure!(
            device.is_empty() || device.contains("ofi"),
            "this MPICH cannot use Weftline, because its device is {device}; use one that was configured \
             --with-device=ch4:ofi"
        );
        Ok(())
    }

    /// The variables that make it use libfabric. It keeps its own shared memory unless the user has asked for more:
    /// without that, its windows and small collectives within a host are several times slower.
    fn variables(self) -> &'static [(&'static str, &'static str)] {
        let is_all_wanted = CLAIMS_ALL.iter().any(|name| std::env::var_os(name).is_some());
        match (self, is_all_wanted) {
            (Self::Mpich, false) => &[("MPIR_CVAR_CH4_NETMOD", "ofi")],
            (Self::Mpich, true) => &[("MPIR_CVAR_CH4_NETMOD", "ofi"), ("MPIR_CVAR_NOLOCAL", "1")],
            (Self::Intel, false) => &[("I_MPI_FABRICS", "shm:ofi")],
            (Self::Intel, true) => &[("I_MPI_FABRICS", "ofi")],
        }
    }

    /// Has its `mpirun` use the provider. The user's own variables outrank these.
    pub fn offer_to(self, command: &mut Command) -> Result<()> {
        let others = std::env::var_os(SEARCH_PATH);
        let folders = [folder()?].into_iter().chain(others.iter().flat_map(std::env::split_paths));
        let path = std::env::join_paths(folders)
            .context("libfabric cannot search a folder with a colon in its name")?;
        command.env(SEARCH_PATH, path);
        // The ranks of all hosts need one name for their reports, and Hydra gives them none.
        let job = format!("hydra-{}", std::process::id());
        let ours = [("FI_PROVIDER", "weftline"), ("WEFTLINE_JOB", &job)];
        command.envs(
            ours.iter().chain(self.variables()).copied().filter(|(name, _)| std::env::var_os(name).is_none()),
        );
        if let Some(chosen) = std::env::var("FI_PROVIDER").ok().filter(|chosen| chosen != "weftline") {
            eprintln!("weftline: warning: this job may not use Weftline, because FI_PROVIDER is {chosen:?}");
        }
        Ok(())
    }
}

pub fn folder() -> Result<PathBuf> {
    installation::folder_of("the libfabric provider", "lib/libfabric", "libweftline-fi.so")
}

/// Whether one of these words names a program that is linked with either of the two.
pub fn links_a_program(words: &[OsString]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = Vec::from_iter([PathBuf::from(".")].into_iter().chain(std::env::split_paths(&path)));
    let programs = words
        .iter()
        .filter_map(|word| folders.iter().map(|folder| folder.join(word)).find(|file| file.is_file()));
    programs
        .filter_map(|program| output_of("ldd", &[program.to_str()?]))
        .any(|libraries| ["libmpi.so.12", "libmpich.so.12"].iter().any(|name| libraries.contains(name)))
}
