//! Writing a hook's file now and then while the job runs, so that one which is killed still leaves it.

use crate::files::{Destination, Origin};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use weftline_opal::fork::OwnerProcess;
use weftline_opal::process;

/// The pauses double from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(4)];
/// All ranks together write no more files than this, since they may share a file system.
const MOST_FILES_A_SECOND: u32 = 250;
/// A pause lasts this many times as long as the last writing did.
const REST: u32 = 20;

/// What a hook has recorded. Another thread may write it at any time.
pub trait Record: Send + Sync + 'static {
    fn write(&self, origin: Origin, destination: &Destination) -> Result<(), String>;
}

struct Shared<R> {
    record: Arc<R>,
    destination: Destination,
    /// Held while the file is written, so that no snapshot replaces the last word.
    is_closed: Mutex<bool>,
}

/// It has a thread of its own, since a file system can block for long.
pub struct Snapshots<R> {
    shared: Arc<Shared<R>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    birth: OwnerProcess,
}

impl<R: Record> Shared<R> {
    fn write(&self, is_snapshot: bool) -> Result<(), String> {
        let mut is_closed = self.is_closed.lock();
        if !(is_snapshot && *is_closed) {
            self.record.write(Origin { is_snapshot, ..self.destination.origin() }, &self.destination)?;
            *is_closed = !is_snapshot;
        }
        Ok(())
    }
}

impl<R: Record> Snapshots<R> {
    pub fn start(record: Arc<R>, destination: Destination) -> Result<Self, String> {
        let shortest = Duration::from_secs(1) * destination.origin().ranks.unwrap_or(0) / MOST_FILES_A_SECOND;
        let (shared, (stop, stopped)) =
            (Arc::new(Shared { record, destination, is_closed: Mutex::new(false) }), channel());
        let writer = shared.clone();
        let write_now_and_then = move || {
            let (mut pause, mut cost) = (PAUSES[0], Duration::ZERO);
            while stopped.recv_timeout(pause.max(shortest).max(cost * REST)) == Err(RecvTimeoutError::Timeout)
            {
                let began = Instant::now();
                // Closing reports a failure that lasts.
                let _ = writer.write(true);
                (pause, cost) = (PAUSES[1].min(2 * pause), began.elapsed());
            }
        };
        let thread = process::spawn("weftline", write_now_and_then).map_err(|error| error.to_string())?;
        Ok(Self { shared, thread: Some((stop, thread)), birth: OwnerProcess::here() })
    }

    /// Writes the file as final.
    pub fn close(&self) -> Result<(), String> {
        self.shared.write(false)
    }
}

impl<R> Drop for Snapshots<R> {
    fn drop(&mut self) {
        match self.thread.take() {
            Some((stop, thread)) if !self.birth.is_inherited() => {
                drop(stop);
                let _ = thread.join();
            }
            inherited => std::mem::forget(inherited),
        }
    }
}
