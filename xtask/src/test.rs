//! Running the tests over a fresh installation.

use crate::plugin::Choice;
use crate::{install, packages, target};
use anyhow::Result;
use std::path::Path;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Args {
    /// Leave out the long tests, and use the debug build, which is quick to make again
    #[arg(long)]
    quick: bool,
    /// Arguments for `cargo test`, in place of --workspace
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// Parts of the names of the tests that the quick tier leaves out.
const LONG: &str = include_str!("long-tests.txt");

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    packages::ensure(shell)?;
    let built = if args.quick {
        // With these targets the crates get the same features as for the tests, and so are compiled only once.
        cmd!(shell, "cargo build --workspace --lib --bins --tests").run()?;
        shell.set_var("WEFTLINE_TEST_SECONDS", "40");
        target().join("debug")
    } else {
        install::build(shell)?
    };
    stage(shell, &built)?;

    let mut arguments = args.arguments.clone();
    if arguments.is_empty() {
        arguments.push("--workspace".into());
    }
    if !arguments.iter().any(|argument| argument == "--") {
        arguments.push("--".into());
    }
    let long = LONG.lines().filter(|line| args.quick && !line.is_empty() && !line.starts_with('#'));
    let skips = long.flat_map(|name| ["--skip", name]);
    // Many tests only wait, for a timeout or for a launcher.
    let threads = shell
        .var("RUST_TEST_THREADS")
        .unwrap_or((2 * std::thread::available_parallelism()?.get()).to_string());
    let test = cmd!(shell, "cargo test --no-fail-fast {arguments...} {skips...}").quiet();
    Ok(test.env("RUST_TEST_THREADS", threads).run()?)
}

/// Installs Weftline in the target folder for each series of Open MPI, and tells the tests where.
fn stage(shell: &Shell, built: &Path) -> Result<()> {
    let prefix = target().join("stage");
    install::lay_out(shell, built, &prefix, &Choice::default())?;
    shell.set_var("WEFTLINE_TEST_PREFIX", prefix);
    match packages::mpich(shell) {
        Ok(mpich) => shell.set_var("WEFTLINE_TEST_MPICH", mpich),
        Err(_) => eprintln!("The tests under MPICH 5 will be skipped. They need micromamba."),
    }
    let Ok(second) = packages::second_release(shell) else {
        eprintln!(
            "The tests of Open MPI 5 and libfabric 2 will be skipped. They need micromamba and Debian."
        );
        return Ok(());
    };
    install::lay_out(shell, built, &target().join("stage-5"), &Choice::of_second(&second))?;
    shell.set_var("WEFTLINE_TEST_SECOND", second);
    Ok(())
}
