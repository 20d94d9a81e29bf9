//! A window, as the calls of one of its members see it.
//!
//! All of it but the epochs is fixed once it is made, so threads can share it, and loads and stores need no lock.

mod access;
mod active;
mod flush;
mod neighbours;
mod passive;
mod setup;
mod single_copy;

pub use access::Operation;
pub use setup::{Flavor, Setup};

use crate::control::{Control, LockMode};
use crate::error::Error;
use crate::origin::{Ends, Origin, TargetQueue};
use crate::service::Exposures;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};
use weftline_btl::SharedMemory;
use weftline_coll::{Communicator, Driver, Expected, ForeignLoop, Group};
use weftline_pml::WaitingCall;
use weftline_pml::{Engine, Failure};

/// A batch has the size of the path's frames, within these bounds.
const BATCH_BYTES: [usize; 2] = [4 << 10, 64 << 10];

/// One rank's memory in a window.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Part {
    /// Where this process has it, or null if it is not mapped here.
    pub base: *mut u8,
    /// Its bytes.
    pub length: usize,
    /// The bytes in one step of a displacement.
    pub unit: usize,
}

/// The states of [`Target::lock`].
const UNLOCKED: u8 = 0;
const LOCKED: u8 = 1;
/// The program has said that nobody contends for it, so it was not taken.
const UNCHECKED: u8 = 2;
/// It is taken, shared, with the first operation.
const DEFERRED: u8 = 3;

struct Target {
    part: Part,
    /// Where its own process has the part.
    address: u64,
    /// Its lock is taken through its service unless this is mapped here.
    control: Option<Control>,
    is_neighbour: bool,
    lock: AtomicU8,
    /// The key of its link, or 0 before the first operation that needs one.
    link: AtomicU64,
}

/// The groups of the open active epochs.
#[derive(Default)]
struct Epochs {
    access: Option<Vec<usize>>,
    exposure: Option<Vec<Expected>>,
}

/// See the [crate]. If it is dropped without [`Window::free`], its memory stays exposed for as long as the engine lives.
pub struct Window {
    id: u64,
    group: Group,
    /// It is there once the window is made.
    collectives: Mutex<Option<Communicator>>,
    targets: Vec<Target>,
    is_dynamic: bool,
    /// Whether every member maps every part. Only then are atomic operations loads and stores.
    is_direct: bool,
    has_hooks: bool,
    foreign: Option<ForeignLoop>,
    exposures: Arc<Exposures>,
    _mappings: Vec<Arc<SharedMemory>>,
    has_locked_all: AtomicBool,
    epochs: Mutex<Epochs>,
    /// The calls that have ended without making progress.
    calls_without_progress: AtomicU32,
}

// SAFETY: the parts are lent to the window, not to a thread, and it never makes a reference to them.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// Its members.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// A rank's memory.
    pub fn part(&self, rank: usize) -> Result<Part, Error> {
        self.target(rank).map(|target| target.part)
    }

    /// Exposes more memory in a dynamic window, at displacements that are its addresses.
    ///
    /// # Safety
    /// It must stay valid for reads and writes, on any thread, until it is detached or the window is freed.
    pub unsafe fn attach(&self, memory: *mut [u8]) -> Result<(), Error> {
        let start = memory.expose_provenance();
        match self
            .exposures
            .with_attached(self.id, |attached| attached.add(start..start.saturating_add(memory.len())))
        {
            Some(true) => Ok(()),
            Some(false) => Err(Error::Attachment("it overlaps memory that is attached already")),
            None => Err(Error::Attachment("the window is not dynamic")),
        }
    }

    /// Takes it back.
    pub fn detach(&self, start: *const u8) -> Result<(), Error> {
        let is_removed = self.exposures.with_attached(self.id, |attached| attached.remove(start.addr()));
        (is_removed == Some(true))
            .then_some(())
            .ok_or(Error::Attachment("no attached memory begins at that address"))
    }

    #[inline(always)]
    fn target(&self, rank: usize) -> Result<&Target, Error> {
        self.targets.get(rank).ok_or(Error::Rank(rank))
    }

    #[inline(always)]
    fn key(&self, rank: usize) -> u64 {
        self.targets[rank].link.load(Relaxed)
    }

    /// Lends the link to a rank for adding steps, and makes it on first use.
    #[inline(always)]
    fn with_link<T>(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        mut action: impl FnMut(&mut TargetQueue) -> T,
    ) -> Result<T, Error> {
        let (peer, lock) = (self.group.peers()[rank], &self.targets[rank].lock);
        let mut attempt = |engine: &mut Engine| {
            let (origin, bml) = engine.layer::<Origin>()?;
            bml.endpoint(peer)?;
            origin.with_link(self.key(rank), bml, |link| {
                if lock.load(Relaxed) == DEFERRED {
                    lock.store(LOCKED, Relaxed);
                    link.lock(LockMode::Shared);
                }
                action(link)
            })
        };
        let result = driver.with(|engine| {
            attempt(engine).or_else(|| self.add_link(engine, rank).and_then(|()| attempt(engine)))
        })?;
        result.ok_or(Failure::Lost(peer).into())
    }

    #[cold]
    fn add_link(&self, engine: &mut Engine, rank: usize) -> Option<()> {
        let (target, peer, own_rank) = (&self.targets[rank], self.group.peers()[rank], self.group.rank());
        let capacity = engine.endpoint(peer)?.limits().frame.clamp(BATCH_BYTES[0], BATCH_BYTES[1]);
        let ends = Ends { window: self.id, rank, peer, own_rank, capacity, can_summon: target.is_neighbour };
        target.link.store(engine.layer::<Origin>()?.0.links.insert(TargetQueue::new(ends)), Relaxed);
        Some(())
    }

    /// Waits until `ready` gives a value for the link to a rank. `None` if there is no such link.
    #[inline(always)]
    fn wait_on_link<T>(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        mut ready: impl FnMut(&mut TargetQueue) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        Ok(driver.wait(|engine| {
            if let Some(inquiry) = engine.inquiry() {
                inquiry.call = WaitingCall::Window;
                inquiry.add_step(self.group.peers()[rank]);
            }
            match engine.layer::<Origin>().and_then(|(origin, _)| origin.links.get(self.key(rank))) {
                Some(link) => ready(link).map(Some),
                None => Some(None),
            }
        })?)
    }

    /// Ends a call that had nothing to wait for. A program may be repeating it until another rank does something, and
    /// that may need this one's progress.
    #[inline(always)]
    fn progress_if_due(&self, driver: &mut impl Driver) {
        const DIRECT_CALLS_PER_POLL: u32 = 64;
        let calls = self.calls_without_progress.load(Relaxed).wrapping_add(1);
        self.calls_without_progress.store(calls, Relaxed);
        if !self.is_direct || calls.is_multiple_of(DIRECT_CALLS_PER_POLL) {
            driver.poll();
        }
    }

    /// Repeats an attempt on a rank's control words, which gives the rank that is in its way.
    #[inline(never)]
    fn contend(
        &self,
        driver: &mut impl Driver,
        (rank, control): (usize, Control),
        attempt: impl Fn() -> Result<(), usize>,
    ) -> Result<(), Error> {
        const SPINS: u32 = 32;
        let mut failures = 0_u32;
        while let Err(holder) = attempt() {
            failures = failures.saturating_add(1);
            if failures <= SPINS {
                std::hint::spin_loop();
            } else {
                self.wait_for_holder(driver, (rank, control), holder)?;
            }
        }
        Ok(())
    }

    /// Only the target can tell that a holder on another host is gone for it too.
    #[cold]
    fn wait_for_holder(
        &self,
        driver: &mut impl Driver,
        (rank, control): (usize, Control),
        holder: usize,
    ) -> Result<(), Error> {
        driver.poll();
        let peers = self.group.peers();
        let mut is_lost = |rank: usize| driver.with(|engine| engine.loss(peers[rank]).is_some());
        if self.targets.get(holder).is_some_and(|holder| holder.is_neighbour) && is_lost(holder)? {
            control.evict(holder);
        } else if self.targets[rank].is_neighbour && is_lost(rank)? {
            return Err(Failure::Lost(peers[rank]).into());
        }
        std::thread::yield_now();
        Ok(())
    }
}
