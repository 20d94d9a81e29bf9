//! Build chores: `cargo xtask --help`.

mod bindings;
mod dist;
mod install;
mod packages;
mod plugin;
mod suites;
mod test;

use anyhow::Result;
use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use xshell::{Shell, cmd};

#[derive(Parser)]
enum Task {
    /// Generate the bindings to libibverbs, librdmacm, libibumad and libfabric again
    Bindings,
    /// Run one job under random faults, and check that nothing is damaged and nothing grows (needs root)
    Soak {
        /// How long
        #[arg(long, default_value_t = 600)]
        seconds: u32,
        /// The seed of the traffic and the faults
        #[arg(long, default_value_t = 1)]
        seed: u32,
    },
    /// Install what the tests need, build everything, and run every test
    Test(test::Args),
    /// Run MPICH's, mpi4py's and OpenCoarrays' own tests over Weftline (needs root, and takes hours in all)
    Suites(suites::Args),
    /// Make a tarball and a Debian package in target/dist
    Dist(plugin::Choice),
    /// Build the command, the C library and the Open MPI plug-in, and install them
    Install {
        /// The folder to install into
        #[arg(long)]
        prefix: PathBuf,
        #[command(flatten)]
        choice: plugin::Choice,
    },
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn compiler() -> String {
    std::env::var("CC").unwrap_or("cc".into())
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

fn main() -> ExitCode {
    run(Task::parse()).map_or_else(
        |error| {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Installs what the tests need, and Weftline itself in the target folder.
fn stage(shell: &Shell) -> Result<PathBuf> {
    packages::ensure(shell)?;
    let prefix = target().join("stage");
    install::into(shell, &prefix, &Default::default()).map(|()| prefix)
}

fn run(task: Task) -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    match task {
        Task::Bindings => bindings::generate(&shell),
        Task::Dist(choice) => dist::make(&shell, &choice),
        Task::Install { prefix, choice } => install::into(&shell, &std::path::absolute(prefix)?, &choice),
        Task::Soak { seconds, seed } => {
            let (prefix, mixture) = (stage(&shell)?, target().join("mixture"));
            let [limit, seconds, seed] =
                [seconds.saturating_add(120), seconds, seed].map(|number| number.to_string());
            cmd!(shell, "mpicc.openmpi -O2 tests/mpi/mixture.c -o {mixture}").run()?;
            let path = format!("{}/bin:{}", prefix.display(), std::env::var("PATH")?);
            let soak = cmd!(
                shell,
                "timeout -s KILL {limit} tests/lab/two-hosts tests/lab/soak {mixture} {seconds} {seed}"
            );
            Ok(soak
                .env("PATH", path)
                .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
                .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
                .run()?)
        }
        Task::Suites(args) => suites::run(&shell, &args),
        Task::Test(args) => test::run(&shell, &args),
    }
}
