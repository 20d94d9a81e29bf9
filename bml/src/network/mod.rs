//! The rails that can fail, shared between a worker and the helper thread.
//!
//! While the caller is away, the helper finishes handshakes, writes what a burst has left, fails over, and serves
//! one-sided operations. The lock that this takes is never touched by a lossless module's traffic.

mod shared;
mod state;

use crate::directory::Numbers;
use crate::peers::Dispatch;
use crate::rma::Rma;
use crate::{Handler, Reliable};
use rustix::event::epoll::{self, EventData, EventFlags};
use shared::Shared;
use state::State;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};
use weftline_btl::{Module, PeerId};
use weftline_opal::fork::{OwnerProcess, Private};
use weftline_opal::{Helper, Quiet, Watch, any_of};

/// How long the close frames are given to leave.
const LINGER: Duration = Duration::from_millis(500);

pub struct Network {
    // Dropped first, so that the modules go with this and not later on the helper thread.
    watches: Vec<Watch>,
    shared: Arc<Shared>,
    /// Holds the modules' descriptors only during a sleep, since being watched slows each packet.
    epoll: Private<OwnedFd>,
    can_sleep: bool,
    quiet: Quiet,
    birth: OwnerProcess,
}

impl Network {
    pub fn new(reliable: Reliable, numbers: Numbers, helper: Option<&Helper>) -> io::Result<Self> {
        let can_sleep = reliable.modules().iter().all(|module| module.descriptor().is_some());
        let shared = Shared::new(State::new(reliable, numbers))?;
        let epoll = any_of([shared.waker.as_fd()])?;
        let watches = helper.map(|helper| shared.watch(helper)).transpose()?.unwrap_or_default();
        Ok(Self { watches, shared, epoll, can_sleep, quiet: Quiet::default(), birth: OwnerProcess::here() })
    }

    #[inline(never)]
    pub fn with<T>(&mut self, action: impl FnOnce(&mut dyn Module, &mut Rma) -> T) -> T {
        // An answer is likely.
        self.quiet.end();
        let mut locked = self.shared.lock();
        let State { reliable, rma, .. } = &mut locked.state;
        let result = action(reliable, rma);
        locked.call_helper();
        result
    }

    #[inline(never)]
    pub fn poll(&mut self, dispatch: Dispatch<'_, impl Handler>) -> bool {
        if !self.watches.is_empty() && self.quiet.skips() && !self.shared.has_news.load(Relaxed) {
            return false;
        }
        let mut locked = self.shared.lock();
        self.shared.has_news.store(false, Relaxed);
        let happened = locked.state.poll(dispatch);
        locked.call_helper();
        drop(locked);
        if happened {
            self.quiet.end();
        }
        happened
    }

    pub fn is_cut_off(&self, peer: PeerId) -> bool {
        self.shared.lock().state.reliable.is_cut_off(peer)
    }

    pub fn cut(&mut self, peer: PeerId) {
        let mut locked = self.shared.lock();
        locked.state.reliable.cut(peer);
        locked.call_helper();
    }

    /// It reads no real clock, so a simulation repeats exactly.
    pub fn do_helpers_work(&mut self) {
        let state = &mut self.shared.lock().state;
        state.reliable.tick();
        state.progress_for_caller(false);
    }

    pub fn arm(&mut self) -> bool {
        self.shared.is_armed.store(true, SeqCst);
        let state = &mut self.shared.lock().state;
        for descriptor in state.reliable.modules().iter().filter_map(|module| module.descriptor()) {
            let _ = epoll::add(&self.epoll, descriptor, EventData::new_u64(0), EventFlags::IN);
        }
        state.arm() && !self.shared.has_news.load(SeqCst)
    }

    pub fn disarm(&mut self) {
        self.shared.is_armed.store(false, SeqCst);
        let _ = rustix::io::read(&self.shared.waker, &mut [0; 8]);
        self.quiet.end();
        let reliable = &mut self.shared.lock().state.reliable;
        for descriptor in reliable.modules().iter().filter_map(|module| module.descriptor()) {
            let _ = epoll::delete(&self.epoll, descriptor);
        }
        reliable.disarm();
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.can_sleep.then(|| self.epoll.as_fd())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if self.birth.is_inherited() {
            // Closing an adapter's queues here would close the parent's.
            std::mem::forget(self.shared.clone());
        } else if !std::thread::panicking() {
            self.watches.clear();
            let reliable = &mut self.shared.lock().state.reliable;
            let began = Instant::now();
            reliable.send_close();
            while !reliable.drain() && began.elapsed() < LINGER {
                std::thread::yield_now();
            }
        }
    }
}
