//! `weftline mpirun`: the user's `mpirun`, told where the plug-in is.

use crate::open_mpi::{self, plugin};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// Arguments for mpirun
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let launcher = open_mpi::launcher().context(
        "there is no mpirun of Open MPI on PATH; install it (Debian: openmpi-bin) or load its module",
    )?;
    let error =
        plugin::offer_to(Command::new(launcher).args(args.arguments))?.env("OMPI_MCA_pml", "weftline").exec();
    Err(error).with_context(|| format!("cannot run {launcher}"))
}
