//! The thread that sends on what a caller has injected and then left behind.
//!
//! The caller counts such a message as sent, so it may compute for a long time without another call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{JoinHandle, Thread};
use std::time::Duration;

/// The courier takes over once the caller has not polled for this long.
const TAKE_OVER_AFTER: Duration = Duration::from_millis(1);

/// What a domain tells its courier. The counts change only under the domain's lock.
#[derive(Default)]
pub struct Backlog {
    /// The injected messages that have not left.
    messages: AtomicUsize,
    polls: AtomicUsize,
    is_over: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Backlog {
    pub fn messages(&self) -> usize {
        self.messages.load(Relaxed)
    }

    pub fn add(&self) {
        self.messages.store(self.messages() + 1, Relaxed);
        if self.messages() == 1 {
            self.wake();
        }
    }

    pub fn remove(&self, messages: usize) {
        self.messages.store(self.messages() - messages, Relaxed);
    }

    #[inline(always)]
    pub fn count_poll(&self) {
        self.polls.store(self.polls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn watch(&self, mut poll: impl FnMut() -> bool) {
        while !self.is_over.load(Relaxed) {
            if self.messages() == 0 {
                std::thread::park();
                continue;
            }
            let polls = self.polls.load(Relaxed);
            std::thread::sleep(TAKE_OVER_AFTER);
            while self.messages() > 0 && self.polls.load(Relaxed) == polls && poll() {}
        }
    }
}

/// It ends when this is dropped.
pub struct Courier {
    backlog: Arc<Backlog>,
    thread: Option<JoinHandle<()>>,
}

impl Courier {
    /// `poll` says whether anything has happened.
    pub fn start(
        backlog: Arc<Backlog>,
        poll: impl FnMut() -> bool + Send + 'static,
    ) -> std::io::Result<Self> {
        let watched = backlog.clone();
        let thread = weftline::raw::spawn("weftline-fi", move || watched.watch(poll))?;
        backlog.thread.get_or_init(|| thread.thread().clone());
        Ok(Self { backlog, thread: Some(thread) })
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.backlog.is_over.store(true, Relaxed);
        self.backlog.wake();
        self.thread.take().map(JoinHandle::join);
    }
}
