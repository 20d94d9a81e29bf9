//! A lossless module that the helper thread polls when a peer wakes it, because the caller is away.
//!
//! Only a worker whose service has callers on its host has one. The caller owns the lock between summonses, and so
//! pays no atomic instruction for it.

use crate::Handler;
use crate::backlog::Backlog;
use crate::directory::Numbers;
use crate::peers::Dispatch;
use crate::rma::Rma;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use weftline_btl::Module;
use weftline_opal::biased::Biased;
use weftline_opal::fork::Private;
use weftline_opal::{Helper, Service, Watch};

/// The helper waits this long for a peer's next call, which would otherwise cost another wake-up.
const LINGER: Duration = Duration::from_micros(30);
/// Then it gives the core back, and its other work a turn.
const LONGEST_VISIT: Duration = Duration::from_millis(1);

struct State {
    // Dropped first: it may be using the memory of operations.
    module: Box<dyn Module>,
    rma: Box<Rma>,
    backlog: Backlog,
    /// Whether the caller has polled since the helper last did.
    has_caller_polled: bool,
    /// Whether the caller sleeps on the module, and so wakes for whatever comes.
    is_armed: bool,
}

impl State {
    /// Polls in the caller's place, and says whether anything moved. `None` if the helper should leave.
    fn progress_for_caller(&mut self, is_first_turn: bool) -> Option<bool> {
        let is_caller_back = std::mem::take(&mut self.has_caller_polled) && !is_first_turn;
        if is_caller_back || self.is_armed || self.backlog.is_full() {
            return None;
        }
        self.rma.is_caller_away = true;
        let has_received = self.module.poll(&mut self.rma.before(&mut self.backlog));
        self.rma.is_caller_away = false;
        Some(self.rma.transmit(&mut *self.module) || has_received)
    }
}

struct Shared {
    state: Biased<Option<State>>,
    wakeups: Private<OwnedFd>,
}

impl AsFd for Shared {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }
}

impl Service for Shared {
    fn serve(&self) {
        let _ = rustix::io::read(&self.wakeups, &mut [0; 1]);
        let began = Instant::now();
        let (mut last_moved, mut is_first_turn) = (began, true);
        while let Some(moved) =
            // SAFETY: neither a module nor a service can reach this lock.
            unsafe { self.state.with(|state| state.as_mut()?.progress_for_caller(is_first_turn)) }
        {
            let now = Instant::now();
            if moved {
                last_moved = now;
            }
            if now - last_moved > LINGER || now - began > LONGEST_VISIT {
                break;
            }
            is_first_turn = false;
        }
    }
}

/// The helper's side, before it has a module. Making it is all that can fail.
pub struct HelperSide {
    // Dropped first, so that the module goes with this and not later on the helper thread.
    _watch: Watch,
    shared: Arc<Shared>,
    descriptor: Option<Private<OwnedFd>>,
}

impl HelperSide {
    /// `None` for a module whose peers cannot wake the helper.
    pub fn new(module: &mut dyn Module, helper: &Helper) -> io::Result<Option<Self>> {
        let Some(wakeups) = module.listen_for_wakeups()? else { return Ok(None) };
        let descriptor = module.descriptor().map(|descriptor| descriptor.try_clone_to_owned()).transpose()?;
        let shared = Arc::new(Shared { state: Biased::new(None), wakeups: Private::new(wakeups) });
        Ok(Some(Self {
            _watch: helper.watch(shared.clone())?,
            shared,
            descriptor: descriptor.map(Private::new),
        }))
    }
}

pub struct HelperPolled(HelperSide);

impl HelperPolled {
    pub fn new(post: HelperSide, module: Box<dyn Module>, rma: Box<Rma>, numbers: Numbers) -> Self {
        let backlog = Backlog::new(numbers);
        let state = State { module, rma, backlog, has_caller_polled: false, is_armed: false };
        // SAFETY: nothing else runs meanwhile.
        unsafe { post.shared.state.with(|place| *place = Some(state)) };
        Self(post)
    }

    #[inline(always)]
    fn lock<T>(&mut self, action: impl FnOnce(&mut State) -> T) -> T {
        // SAFETY: on this thread only `self` leads to the lock, and that is borrowed.
        unsafe { self.0.shared.state.with(|state| action(state.as_mut().expect("it was given a module"))) }
    }

    #[inline(never)]
    pub fn with<T>(&mut self, action: impl FnOnce(&mut dyn Module, &mut Rma) -> T) -> T {
        self.lock(|state| action(&mut *state.module, &mut state.rma))
    }

    #[inline(never)]
    pub fn poll(&mut self, mut dispatch: Dispatch<'_, impl Handler>) -> bool {
        self.lock(|State { module, rma, backlog, has_caller_polled, .. }| {
            *has_caller_polled = true;
            let has_backlog = !backlog.is_empty();
            if has_backlog {
                backlog.replay(dispatch.reborrow());
            }
            dispatch.poll(&mut **module, rma) || has_backlog
        })
    }

    pub fn arm(&mut self) -> bool {
        self.lock(|state| {
            state.is_armed = true;
            state.module.arm() && state.backlog.is_empty() && !state.rma.has_completions()
        })
    }

    pub fn disarm(&mut self) {
        self.lock(|state| {
            state.is_armed = false;
            state.module.disarm();
        });
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.descriptor.as_ref().map(|descriptor| descriptor.as_fd())
    }
}
