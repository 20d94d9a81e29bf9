//! `ofi`: libfabric's tagged messages, one module for each domain.

mod matcher;
mod tags;
mod window;

use crate::{
    Activity, Address, Bounds, Card, Claimed, Component, Envelope, Environment, Event, Fault, Module, PeerId,
    Unavailable,
};
use matcher::Matcher;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use weftline_common_ofi::Need;
use weftline_mca_params::ComponentList;
use weftline_opal::fork::{OwnerProcess, Private};
use weftline_opal::{Alarm, Quiet, Service, Watch};

inventory::submit! {
    // SAFETY: each request ends with its completion, or when the hub has settled its link.
    unsafe { Component::new("ofi", weftline_common_ofi::declare, open).trusted() }
}

/// How long the helper stays away when it finds the caller at work.
const PAUSE: Duration = Duration::from_millis(8);

fn open(env: &Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    if !env.is_asked_for
        && env.params.get::<ComponentList>("btl").is_ok_and(|list| !list.requested().is_empty())
    {
        return Err(Unavailable::Unusable(
            "btl lists the transports to use, and mtl does not name it".into(),
        ));
    }
    let module = |hub| {
        let (matcher, mut alarm) = (Matcher::new(hub), Alarm::new()?);
        alarm.set(Instant::now() + PAUSE);
        let (bounds, due) = (matcher.bounds(), Private::new(alarm.as_fd().try_clone_to_owned()?));
        let shared = Arc::new(Shared { matcher: matcher.into(), alarm: alarm.into(), due });
        let _watch = env.runtime.helper.watch(shared.clone())?;
        Ok(Box::new(Ofi { _watch, shared, bounds, quiet: Quiet::default(), birth: OwnerProcess::here() })
            as _)
    };
    weftline_common_ofi::open(env, Need::Tags)?.into_iter().map(module).collect()
}

/// Most providers move only while they are polled, so the helper does that when the caller is away.
struct Shared {
    matcher: Mutex<Matcher>,
    alarm: Mutex<Alarm>,
    due: Private<OwnedFd>,
}

impl AsFd for Shared {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.due.as_fd()
    }
}

impl Service for Shared {
    fn serve(&self) {
        let mut alarm = self.alarm.lock().unwrap_or_else(PoisonError::into_inner);
        alarm.take();
        alarm.set(
            self.matcher.try_lock().map_or_else(|_| Instant::now() + PAUSE, |mut matcher| matcher.visit()),
        );
    }
}

struct Ofi {
    // Dropped first, so that the matcher goes with this and not later on the helper thread.
    _watch: Watch,
    shared: Arc<Shared>,
    bounds: Bounds,
    quiet: Quiet,
    birth: OwnerProcess,
}

impl Ofi {
    #[inline]
    fn matcher(&self) -> MutexGuard<'_, Matcher> {
        self.shared.matcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The matcher, for a call after which an answer is likely.
    #[inline]
    fn active(&mut self) -> MutexGuard<'_, Matcher> {
        self.quiet.end();
        self.matcher()
    }
}

impl Module for Ofi {
    fn card(&self) -> Card {
        self.matcher().hub.card()
    }

    fn bounds(&self) -> Bounds {
        self.bounds
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.matcher().hub.present(own)
    }

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.active().connect(peer, address, card);
    }

    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        unsafe { self.active().send(peer, envelope, bytes, synchronous, token) }
    }

    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        unsafe { self.active().receive(peer, context, tag, into, token) }
    }

    fn cancel(&mut self, token: u64) {
        self.active().cancel(token);
    }

    fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed> {
        self.matcher().claim(peer, context)
    }

    unsafe fn receive_claimed(&mut self, handle: u64, into: *mut [u8], token: u64) -> bool {
        // SAFETY: the promise is the same.
        unsafe { self.active().receive_claimed(handle as usize, into, token) }
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        if self.quiet.skips() {
            return Activity::Resting;
        }
        if !self.matcher().poll(events) {
            return Activity::Idle;
        }
        self.quiet.end();
        Activity::Busy
    }

    fn wake(&mut self) {
        self.quiet.end();
    }

    fn flush(&mut self) -> bool {
        self.active().flush()
    }

    fn quiesce(&mut self, peer: PeerId, events: &mut Vec<Event>) {
        self.matcher().quiesce(peer, events);
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        if self.birth.is_inherited() {
            // Closing the endpoint here would close the parent's.
            std::mem::forget(self.shared.clone());
        }
    }
}
