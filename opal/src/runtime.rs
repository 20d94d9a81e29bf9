//! What all the components of one context share.

use crate::{Diagnostics, Events, Helper, Host, WorkerId};
use parking_lot::Mutex;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// What the embedder knows about the job that this process belongs to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Job {
    /// A name that the job's ranks share and other jobs don't. With it, each host prints a warning once.
    pub name: String,
    /// This process's rank, for log lines.
    pub rank: u32,
    /// The number of workers, over which the first credits of `pml_unexpected_limit` are spread.
    pub size: Option<u32>,
    /// Whether every peer is on this host. Network components then stay closed unless parameters call for them.
    pub one_host: bool,
    /// Whether another job has started this one. Its hooks then write in a folder of their own.
    #[doc(hidden)]
    pub is_spawned: bool,
}

/// The services of one context.
#[non_exhaustive]
pub struct Runtime {
    /// The job.
    pub job: Job,
    /// This host.
    pub host: Host,
    /// Warnings and the log.
    pub diagnostics: Diagnostics,
    /// The event queue.
    pub events: Events,
    /// The helper thread.
    pub helper: Helper,
    /// The worker of rank 0, once it is known. It tells apart two jobs that have one name.
    #[doc(hidden)]
    pub first_worker: Arc<OnceLock<WorkerId>>,
    /// The first few hundred, for reports.
    #[doc(hidden)]
    pub path_changes: Arc<Mutex<Vec<PathChange>>>,
    needs_network: AtomicBool,
}

/// A rail to a peer has failed, or is back.
#[doc(hidden)]
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct PathChange {
    pub when: Instant,
    pub rank: u32,
    pub peer: u32,
    pub path: String,
    /// `None` if it is back.
    pub cause: Option<String>,
}

impl Runtime {
    /// Starts no thread and touches no hardware.
    pub fn new(job: Job) -> io::Result<Self> {
        crate::limits::note_job_size(job.size.unwrap_or(0));
        let host = Host::here()?;
        let diagnostics = Diagnostics::new(&job.name, &host.name, job.rank);
        let needs_network = AtomicBool::new(!job.one_host);
        let (events, helper) = (Events::new()?, Helper::new()?);
        Ok(Self {
            job,
            host,
            diagnostics,
            events,
            helper,
            first_worker: Arc::default(),
            path_changes: Arc::default(),
            needs_network,
        })
    }

    pub(crate) fn needs_network(&self) -> bool {
        self.needs_network.load(Relaxed)
    }

    /// A peer has turned up that shared memory does not reach.
    #[doc(hidden)]
    pub fn call_for_network(&self) {
        self.needs_network.store(true, Relaxed);
    }
}
