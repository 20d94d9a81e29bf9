//! The `weftline` command.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

mod bench;
mod compare;
mod doctor;
mod explain;
mod fabric;
mod info;
mod inspect;
mod installation;
mod manuals;
mod mpich;
mod mpirun;
mod open_mpi;
mod pair;
mod params;
mod plot;
mod ports;
mod report;
mod run;
mod selftest;
mod settings;
mod statistics;
mod tune;

use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::process::ExitCode;

/// A transport framework for MPI.
#[derive(Parser)]
#[command(name = "weftline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the ranks of a program on this host
    Run(run::Args),
    /// Run the mpirun of Open MPI, MPICH or Intel MPI with Weftline carrying the messages
    #[command(after_help = mpirun::HELP)]
    Mpirun(mpirun::Args),
    /// Time an Open MPI job with Weftline and without
    #[command(after_help = compare::HELP)]
    Compare(compare::Args),
    /// Measure latency, message rate and bandwidth between two ranks
    Bench(bench::Args),
    /// Show the paths between the ranks of a job, and why they were chosen
    Explain(explain::Args),
    /// Show what the ranks of your running jobs are doing, and why one hangs
    Inspect(inspect::Args),
    /// List the components, and whether each is usable here
    Info(info::Args),
    /// List the parameters, with their values and where those come from
    Params(params::Args),
    /// List the RDMA ports, and whether each is usable
    Ports(ports::Args),
    /// Discover the nodes and links of the InfiniBand fabric
    Fabric(fabric::Args),
    /// Check this host, and say how to fix what would stop or slow a job
    Doctor(doctor::Args),
    /// Check every transport between the ranks of a job, and name a failing or slow host, port or pair
    Selftest(selftest::Args),
    /// Measure each transport's latency, bandwidth and best eager limit, and write them as a parameter file
    Tune(tune::Args),
    /// Show who kept whom waiting and who sent how much, from the files of the perf hook
    Report(report::Args),
    /// Write the manual pages and shell completions
    #[command(hide = true)]
    Manuals { share: std::path::PathBuf },
}

fn main() -> ExitCode {
    let result = match Cli::parse_from(settings::with_long_mca(std::env::args_os())).command {
        Command::Run(args) => run::main(args),
        Command::Mpirun(args) => mpirun::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Bench(args) => bench::main(args),
        Command::Explain(args) => explain::main(args),
        Command::Inspect(args) => inspect::main(args),
        Command::Ports(args) => ports::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::Selftest(args) => selftest::main(args),
        Command::Report(args) => report::main(args),
        Command::Fabric(args) => fabric::main(args),
        Command::Manuals { share } => manuals::write(Cli::command(), &share),
        Command::Tune(args) => tune::main(args),
        Command::Info(args) => info::main(args),
        Command::Params(args) => params::main(args),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` that has seen enough is no failure of ours.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
        {
            eprintln!("weftline: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<ExitCode> {
    writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?;
    Ok(ExitCode::SUCCESS)
}
