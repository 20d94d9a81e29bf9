//! Whose failure each one is, and the counts.

use super::job::{Case, Runner};
use super::known::Cause;
use super::mpi::Network;
use anyhow::{Result, ensure};
use std::path::Path;

#[derive(Default)]
pub struct Tally {
    passed: usize,
    skipped: usize,
    /// The stock MPI passes these.
    ours: usize,
    /// The stock MPI fails these too, but nobody has read whether for the same reason.
    unread: usize,
    elsewhere: usize,
    not_carried: usize,
}

impl Tally {
    /// Runs a job over Weftline, and over the stock MPI if it has a failure. Prints each failure.
    pub fn judge(runner: &Runner<'_>, case: &Case, network: Network) -> Result<Self> {
        let outcome = runner.over_weftline(case, network)?;
        let mut tally = Self { passed: outcome.passed, skipped: outcome.skipped, ..Self::default() };
        for test in &outcome.failed {
            let cause = runner.cause_of(test);
            let (count, verdict) = if cause == Some(Cause::NotCarried) {
                (&mut tally.not_carried, "not carried")
            } else if cause == Some(Cause::SharedOnly) && network != Network::Sm {
                (&mut tally.elsewhere, "needs shared memory on stock too")
            } else if !runner.over_stock(case)?.failed.contains(test) {
                (&mut tally.ours, "FAILS ONLY OVER WEFTLINE")
            } else if cause.is_none() {
                (&mut tally.unread, "FAILS ON STOCK TOO, UNREAD")
            } else {
                (&mut tally.elsewhere, "fails on stock too")
            };
            *count += 1;
            println!("{verdict}: {test}");
        }
        Ok(tally)
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            passed: self.passed + other.passed,
            skipped: self.skipped + other.skipped,
            ours: self.ours + other.ours,
            unread: self.unread + other.unread,
            elsewhere: self.elsewhere + other.elsewhere,
            not_carried: self.not_carried + other.not_carried,
        }
    }
}

/// Prints the counts as a table for the manual, and fails unless every failure has a known cause.
pub fn conclude(tallies: &[(String, Tally)], logs: &Path) -> Result<()> {
    println!(
        "\n| suite | pass | skip themselves | fail only over Weftline | fail on stock too | not carried |"
    );
    println!("|---|---|---|---|---|---|");
    for (title, Tally { passed, skipped, ours, unread, elsewhere, not_carried }) in tallies {
        println!("| {title} | {passed} | {skipped} | {ours} | {} | {not_carried} |", unread + elsewhere);
    }
    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(|(_, tally)| count(tally)).sum::<usize>();
    let (ours, unread, logs) = (sum(|tally| tally.ours), sum(|tally| tally.unread), logs.display());
    ensure!(ours == 0, "{ours} failed only over Weftline; their output is in {logs}");
    ensure!(
        unread == 0,
        "{unread} failed on the stock MPI too, which can hide a fault of Weftline's; \
         compare their output in {logs}, and put the cause in xtask/src/suites/known.txt"
    );
    ensure!(sum(|tally| tally.passed) > 0, "no test passed; are the names right?");
    Ok(())
}
