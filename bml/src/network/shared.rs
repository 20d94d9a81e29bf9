//! The lock on the network's state, and the helper thread's side of it.

use super::state::State;
use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use weftline_opal::fork::Private;
use weftline_opal::{Alarm, Helper, Service, Watch};

pub struct Locked {
    pub state: State,
    /// Calls the helper for the reliable module's tick, and for a visit.
    alarm: Alarm,
    /// When the next visit is due, if one is.
    visit: Option<Instant>,
}

impl Locked {
    /// Has the helper come when the state needs it. It follows whatever may have changed that.
    #[inline]
    pub fn call_helper(&mut self) {
        if self.state.reliable.is_tick_due() {
            self.alarm.set(Instant::now());
        }
        if self.visit.is_none()
            && let Some(pause) = self.state.next_visit()
        {
            let due = Instant::now() + pause;
            self.visit = Some(due);
            self.alarm.set(due);
        }
    }
}

pub struct Shared {
    locked: Mutex<Locked>,
    /// A caller that polls without pause would otherwise win the lock every time.
    is_helper_waiting: AtomicBool,
    /// Whether the helper has been here since the last poll, and so may have left news.
    pub has_news: AtomicBool,
    /// Whether the caller is asleep, or about to be.
    pub is_armed: AtomicBool,
    pub waker: Private<OwnedFd>,
}

impl Shared {
    pub fn new(state: State) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            locked: Mutex::new(Locked { state, alarm: Alarm::new()?, visit: None }),
            is_helper_waiting: AtomicBool::new(false),
            has_news: AtomicBool::new(false),
            is_armed: AtomicBool::new(false),
            waker: Private::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?),
        }))
    }

    /// For the caller's thread.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Locked> {
        while self.is_helper_waiting.load(Relaxed) {
            std::thread::yield_now();
        }
        self.locked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_for_helper(&self) -> MutexGuard<'_, Locked> {
        self.is_helper_waiting.store(true, Relaxed);
        let locked = self.locked.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_helper_waiting.store(false, Relaxed);
        locked
    }

    /// Has the helper thread serve the alarm and each module, for as long as the results are kept.
    pub fn watch(self: &Arc<Self>, helper: &Helper) -> io::Result<Vec<Watch>> {
        let locked = self.lock();
        let mut descriptors = vec![(None, locked.alarm.as_fd().try_clone_to_owned()?)];
        for (index, module) in locked.state.reliable.modules().iter().enumerate() {
            if let Some(descriptor) = module.service_descriptor() {
                descriptors.push((Some(index), descriptor.try_clone_to_owned()?));
            }
        }
        drop(locked);
        let watch = |(module, descriptor)| {
            helper.watch(Arc::new(Source {
                shared: self.clone(),
                module,
                descriptor: Private::new(descriptor),
            }))
        };
        descriptors.into_iter().map(watch).collect()
    }

    /// Does what one module cannot leave until the next poll.
    pub fn serve_module(&self, module: usize) {
        let mut locked = self.lock_for_helper();
        locked.state.reliable.service_module(module);
        locked.call_helper();
        self.wake_caller();
    }

    /// Ticks, and stands in for the caller if a visit is due by `now`.
    pub fn serve_alarm(&self, now: Instant) {
        let mut locked = self.lock_for_helper();
        locked.alarm.take();
        let next_tick = locked.state.reliable.tick();
        let mut has_news = locked.state.reliable.has_pending();
        if locked.visit.take_if(|due| *due <= now).is_some() {
            has_news |= locked.state.progress_for_caller(self.is_armed.load(SeqCst));
        }
        let after = |delay: Duration| Instant::now() + delay;
        for due in next_tick.map(after).into_iter().chain(locked.visit) {
            locked.alarm.set(due);
        }
        locked.call_helper();
        if has_news {
            self.wake_caller();
        }
    }

    fn wake_caller(&self) {
        self.has_news.store(true, SeqCst);
        if self.is_armed.load(SeqCst) {
            let _ = rustix::io::write(&self.waker, &1_u64.to_ne_bytes());
        }
    }
}

/// What the helper thread waits on: one module, or else the alarm.
struct Source {
    shared: Arc<Shared>,
    module: Option<usize>,
    descriptor: Private<OwnedFd>,
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Service for Source {
    fn serve(&self) {
        match self.module {
            Some(module) => self.shared.serve_module(module),
            None => self.shared.serve_alarm(Instant::now()),
        }
    }
}
