//! Other people's test suites over an installed Weftline, with the stock MPI as the judge of what can pass.
//!
//! Their sources, builds and logs stay in the user's cache folder.

mod coarrays;
mod job;
mod known;
mod mpi;
mod mpi4py;
mod mpich;
mod tally;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use job::{Case, Runner};
use mpi::{Flavour, Mpi, Network};
use rayon::prelude::*;
use regex::Regex;
use std::path::{Path, PathBuf};
use tally::Tally;
use xshell::Shell;

#[derive(clap::Args)]
pub struct Args {
    /// mpich, mpi4py, coarrays, or a part of one such as mpich/pt2pt or mpi4py/test_p2p_buf [default: all]
    names: Vec<String>,
    /// The MPI to run under [default: all]
    #[arg(long, value_delimiter = ',')]
    mpi: Vec<Flavour>,
    /// What carries the messages [default: all]
    #[arg(long, value_delimiter = ',')]
    net: Vec<Network>,
    /// Run only the tests whose names match this
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    /// Test the installations DIR/4, DIR/5 and DIR/mpich instead of this checkout
    #[arg(long, value_name = "DIR", value_parser = |path: &str| std::path::absolute(path))]
    installed: Option<PathBuf>,
    /// The jobs to run at once
    #[arg(long, default_value_t = 3)]
    jobs: usize,
}

/// Builds the parts of a suite that the filter accepts, and lists their tests.
type Prepare = fn(&Shell, &Path, &Mpi, &dyn Fn(&str) -> bool) -> Result<Vec<Case>>;

const SUITES: [(&str, Prepare); 3] =
    [("mpich", mpich::prepare), ("mpi4py", mpi4py::prepare), ("coarrays", coarrays::prepare)];

impl Args {
    /// Whether a suite, a folder or a test was named, lies in something that was, or holds something that was.
    fn wants(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.names.is_empty()
            || self.names.iter().any(|name| path.starts_with(name) || Path::new(name).starts_with(path))
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn cache_folder() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache =
        named.or_else(|| Some(std::env::home_dir()?.join(".cache"))).context("set HOME or XDG_CACHE_HOME")?;
    Ok(cache.join("weftline-suites"))
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "the suites need root, to give each job namespaces of its own"
    );
    crate::packages::ensure(shell)?;
    let cache = shell.create_dir(cache_folder()?)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.jobs).build()?;
    let mut tallies = Vec::new();
    for &flavour in or_all(&args.mpi) {
        let mpi = Mpi::find(shell, flavour)?;
        let prefix = args.installed.clone().unwrap_or(cache.join("installed")).join(flavour.name());
        if args.installed.is_none() {
            crate::install::into(shell, &prefix, &mpi.choice)?;
        }
        let runner = Runner::new(&mpi, &prefix, &cache.join("logs"));
        for (suite, prepare) in
            SUITES.into_iter().filter(|(suite, _)| args.wants(suite) && flavour.runs(suite))
        {
            let mut cases = prepare(shell, &cache, &mpi, &|path| args.wants(path))?;
            cases.retain(|case| args.only.as_ref().is_none_or(|only| only.is_match(&case.name)));
            for &network in or_all(&args.net).iter().filter(|&&network| flavour.has(network)) {
                let title = format!("{suite}, {}, {}", flavour.title(), network.name());
                eprintln!("{title}: {} jobs", cases.len());
                let judged = cases.iter().par_bridge().map(|case| Tally::judge(&runner, case, network));
                let tally = pool.install(|| judged.try_reduce(Tally::default, |a, b| Ok(a.merge(b))))?;
                tallies.push((title, tally));
            }
        }
    }
    tally::conclude(&tallies, &cache.join("logs"))
}
