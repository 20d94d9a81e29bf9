//! The launchers through which ranks learn of each other.

mod pmi;
mod pmix;

use crate::{Job, Rank};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Errors are sentences for the user.
pub trait Launcher: Send {
    /// Publishes this rank's address, and waits until every rank has.
    fn exchange(&mut self, address: &[u8]) -> Result<(), String>;
    fn fetch(&mut self, rank: u32) -> Result<Vec<u8>, String>;
    fn leave(&mut self);
}

/// Whether a launcher started this process.
pub fn is_launched() -> bool {
    [pmi::DESCRIPTOR, pmix::RANK].iter().any(|variable| std::env::var_os(variable).is_some())
}

pub fn join() -> Result<(Job, Option<Box<dyn Launcher>>), String> {
    static JOINED: AtomicBool = AtomicBool::new(false);
    let mut job = Job::default();
    if !is_launched() {
        if std::env::var_os("SLURM_PROCID").is_some()
            && std::env::var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1")
        {
            return Err("srun started this task without PMI or PMIx, so the ranks cannot find each other; use srun --mpi=pmix or --mpi=pmi2, or unset SLURM_PROCID to run alone".into());
        }
        (job.size, job.one_host) = (Some(1), true);
        return Ok((job, None));
    }
    if JOINED.swap(true, Relaxed) {
        return Err("this process has joined its job already; keep the first World".into());
    }
    // PMI-1 first: `weftline run` inside another launcher's job leaves that one's variables in place.
    let launcher: Box<dyn Launcher> = if std::env::var_os(pmi::DESCRIPTOR).is_some() {
        Box::new(pmi::Client::join(&mut job)?)
    } else {
        Box::new(pmix::Client::join(&mut job)?)
    };
    match job.size {
        Some(size) if job.rank < size && size - 1 <= Rank::MAX.0 => Ok((job, Some(launcher))),
        size => Err(format!(
            "it says that this is rank {} of {}, which is out of range",
            job.rank,
            size.unwrap_or(0)
        )),
    }
}
