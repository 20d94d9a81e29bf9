//! `weftline mpirun`: the user's `mpirun`, told where the plug-in is and what the user's settings are.

mod choice;
mod hints;
mod options;
mod tune;

pub use options::Options;

use crate::mpich::{self, Flavour};
use crate::open_mpi::{self, Launcher, plugin};
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use weftline::raw::{FORWARDED_VARIABLE, Forwarded};

/// Linux allows a variable twice as much.
const MOST_FORWARDED: usize = 64 << 10;

pub const HELP: &str = "\
Every argument goes to mpirun, and `mpirun --help` describes them. These also concern Weftline:
  --mca pml_weftline_NAME VALUE  Set one of the parameters that `weftline params` lists
  --tune FILE                    Read parameters from a file, such as one that `weftline tune` wrote
  --mca pml ob1                  Run without Weftline, as does OMPI_MCA_pml=ob1

WEFTLINE_MCA_NAME variables and --tune files reach the ranks on every host.

Those options are Open MPI's. Under MPICH and Intel MPI, set parameters with WEFTLINE_MCA_NAME variables.
Those two keep their own shared memory, unless you set WEFTLINE_MCA_btl, _hook or _stall_timeout.

Example:
  weftline mpirun -np 4 --mca pml_weftline_hook perf ./app";

#[derive(clap::Args)]
pub struct Args {
    /// Arguments for mpirun
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let launcher = open_mpi::launcher();
    // Where both are on PATH, the job is Open MPI's unless its program says otherwise.
    let is_open_mpis_first = launcher.as_ref().is_some_and(|launcher| launcher.name == "mpirun");
    let flavour = if is_open_mpis_first { None } else { Flavour::find() };
    match flavour.filter(|_| launcher.is_none() || mpich::links_a_program(&args.arguments)) {
        Some(flavour) => run_under_mpich(flavour, args),
        None => run_under_open_mpi(launcher.context(open_mpi::NO_LAUNCHER)?, args),
    }
}

fn run_under_mpich(flavour: Flavour, args: Args) -> Result<ExitCode> {
    flavour.check()?;
    let mut command = Command::new("mpirun");
    flavour.offer_to(&mut command)?;
    Err(command.args(args.arguments).exec()).context("cannot run mpirun")
}

fn run_under_open_mpi(launcher: Launcher, mut args: Args) -> Result<ExitCode> {
    let options = Options::find(&args.arguments);
    let tuned = tune::read(&options.tune);
    let forwarded = Forwarded::encode(&tuned)?;
    ensure!(
        forwarded.len() <= MOST_FORWARDED,
        "the --tune files and WEFTLINE_MCA_ variables are too long to send along, at over {} KiB; \
         put them in ~/.weftline/mca-params.conf on each host",
        MOST_FORWARDED >> 10
    );
    let mut command = Command::new(launcher.name);
    plugin::offer_to(&mut command)?.env(FORWARDED_VARIABLE, forwarded);
    if choice::choose(&options, &tuned, &mut args.arguments, &mut command) {
        hints::print(&options);
    }
    if !launcher.is_series_4 {
        tune::respell(&options, &mut args.arguments)?;
    }
    Err(command.args(args.arguments).exec()).with_context(|| format!("cannot run {}", launcher.name))
}
