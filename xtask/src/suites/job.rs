//! Running one test as a job, over Weftline or over the stock MPI.

use super::known::{self, Cause};
use super::mpi::{Flavour, Mpi, Network};
use anyhow::Result;
use std::collections::{BTreeSet, HashMap};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError, RwLock};

/// How often the stock MPI must pass a test that has a race before that counts.
const RACY_TRIES: usize = 10;
/// A test that is known to fail gets this many times less time.
const KNOWN_HASTE: u32 = 4;

/// One job of a suite, which may hold many tests.
pub struct Case {
    /// The suite, the program's path in it, and its arguments.
    pub name: String,
    pub folder: PathBuf,
    pub ranks: u32,
    pub command: Vec<String>,
    pub seconds: u32,
    /// Reads the result from whether the job exited with 0, and from its output.
    pub read: fn(&Case, bool, &str) -> Outcome,
}

#[derive(Clone, Default)]
pub struct Outcome {
    pub passed: usize,
    pub skipped: usize,
    /// The names of the tests that failed.
    pub failed: BTreeSet<String>,
}

impl Outcome {
    /// That of a job which is one test.
    pub fn of_one(case: &Case, has_passed: bool) -> Self {
        let failed = (!has_passed).then(|| case.name.clone());
        Self { passed: has_passed.into(), skipped: 0, failed: failed.into_iter().collect() }
    }
}

pub struct Runner<'a> {
    mpi: &'a Mpi,
    weftline: PathBuf,
    logs: PathBuf,
    /// Stock's result is the same whatever Weftline would have used.
    stock_outcomes: Mutex<HashMap<String, Outcome>>,
    machine: RwLock<()>,
}

impl<'a> Runner<'a> {
    pub fn new(mpi: &'a Mpi, prefix: &Path, logs: &Path) -> Self {
        let (weftline, logs) = (prefix.join("bin/weftline"), logs.join(mpi.flavour.name()));
        Self { mpi, weftline, logs, stock_outcomes: Mutex::default(), machine: RwLock::default() }
    }

    /// The known failures are all Open MPI's.
    pub fn cause_of(&self, test: &str) -> Option<Cause> {
        known::cause_of(test).filter(|_| self.mpi.flavour != Flavour::Mpich)
    }

    pub fn over_weftline(&self, case: &Case, network: Network) -> Result<Outcome> {
        let options = format!("mpirun {}", self.mpi.flavour.options(Some(network)));
        self.run(case, &self.weftline, &options, network.name())
    }

    pub fn over_stock(&self, case: &Case) -> Result<Outcome> {
        let known = || self.stock_outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = known().get(&case.name) {
            return Ok(outcome.clone());
        }
        let tries = if self.cause_of(&case.name) == Some(Cause::Racy) { RACY_TRIES } else { 1 };
        let mut outcome = Outcome::default();
        for _ in 0..tries {
            outcome = self.run(case, &self.mpi.mpirun, &self.mpi.flavour.options(None), "stock")?;
            if !outcome.failed.is_empty() {
                break;
            }
        }
        known().insert(case.name.clone(), outcome.clone());
        Ok(outcome)
    }

    /// A job that runs out of time beside others gets the machine to itself, unless it is known to fail.
    fn run(&self, case: &Case, launcher: &Path, options: &str, label: &str) -> Result<Outcome> {
        let shared = self.machine.read();
        let (outcome, timed_out) = self.run_once(case, launcher, options, label)?;
        drop(shared);
        if !timed_out || self.cause_of(&case.name).is_some() {
            return Ok(outcome);
        }
        println!("out of time over {label}, so running alone: {}", case.name);
        let _alone = self.machine.write();
        Ok(self.run_once(case, launcher, options, label)?.0)
    }

    /// Keeps the output of a job that has a failure, and says whether its time ran out.
    fn run_once(&self, case: &Case, launcher: &Path, options: &str, label: &str) -> Result<(Outcome, bool)> {
        let log = self.logs.join(label).join(case.name.replace(['/', ' '], "_"));
        std::fs::create_dir_all(self.logs.join(label))?;
        let file = std::fs::File::create(&log)?;
        let is_known = matches!(self.cause_of(&case.name), Some(Cause::Elsewhere | Cause::Racy));
        let seconds = match self.mpi.flavour {
            _ if is_known => case.seconds / KNOWN_HASTE,
            // MPICH's own loops over datatypes take most of a minute in some tests.
            Flavour::Mpich => 3 * case.seconds,
            _ => case.seconds,
        };
        let status = Command::new("timeout")
            .args(["-s", "KILL", &seconds.to_string()])
            .arg(crate::root().join("tests/lab/offline"))
            .arg(launcher)
            .args(options.split_whitespace())
            .args(["-np", &case.ranks.to_string()])
            .args(&case.command)
            .current_dir(&case.folder)
            .envs(self.mpi.variables.clone())
            // Open MPI ignores the path that a spawn names.
            .env("PATH", format!("{}:{}", self.mpi.path, case.folder.display()))
            // Jobs run side by side, and Open MPI's own waits would otherwise spin through each other's turns.
            .env("OMPI_MCA_mpi_yield_when_idle", "1")
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .status()?;
        let outcome = (case.read)(case, status.success(), &String::from_utf8_lossy(&std::fs::read(&log)?));
        if outcome.failed.is_empty() {
            std::fs::remove_file(log)?;
        }
        Ok((outcome, status.signal().is_some()))
    }
}
