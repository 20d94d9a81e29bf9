//! A worker: its peers, the start of its requests, and its end.

use crate::handlers::Handlers;
use crate::orphans::{Orphan, Orphans};
use crate::rosters::Rosters;
use crate::{Address, Context, Error, Rank, Result, Status, StillOpen, Tag};
use weftline_btl::PeerId;
use weftline_inspect::Inspector;
use weftline_opal::fork::OwnerProcess;
use weftline_opal::process::abort_on_panic;
use weftline_pml::{Buffer, Engine, Envelope, Handle, Mode, Outcome, Pattern, Started};

/// The context of the safe API's messages.
pub(crate) const USER: u32 = 0;
/// That of collectives, windows and active messages, which no receive of the user's can see.
pub(crate) const INTERNAL: u32 = 1;
/// Its tag for the calls of the whole [`World`](crate::World).
pub(crate) const WORLD_TAG: i32 = 0;
/// This and the two after it. Every window has the same, since the ranks make their collective calls in one order.
pub(crate) const WINDOWS_TAG: i32 = 1;
const FIRST_GROUP: u32 = WINDOWS_TAG.cast_unsigned() + 3;

/// Fetches the address of a rank that was not added.
pub(crate) type Directory = Box<dyn FnMut(Rank) -> Result<Address> + Send>;

/// One end of the job: a matcher, and a module for each rail.
///
/// A worker takes no lock. Give each thread its own where threads should scale.
/// Dropping it waits until each of its unfinished sends has been received, or its receiver has ended.
pub struct Worker {
    // Dropped first: it may be using the orphans' buffers, and the context's helper thread.
    pub(crate) engine: Engine,
    pub(crate) orphans: Orphans,
    pub(crate) adopted: Vec<Orphan>,
    pub(crate) handlers: Handlers,
    /// Kept between scopes for its capacity.
    pub(crate) scoped: Vec<Option<Result<Started>>>,
    /// No group of this worker has this number, or a higher one.
    pub(crate) next_group: u32,
    pub(crate) rosters: Rosters,
    pub(crate) inspector: Option<Inspector>,
    /// The caller's own polls since one found anything, or since that was posted.
    pub(crate) idle_polls: u32,
    pub(crate) directory: Option<Directory>,
    peers: Vec<Option<PeerId>>,
    address: Address,
    rank: Rank,
    birth: OwnerProcess,
    context: Context,
}

#[inline]
fn checked(tag: Tag) -> Result<i32> {
    i32::try_from(tag.0).map_err(|_| Error::BadTag(tag))
}

impl Context {
    /// Opens the transports for a new worker, which its peers will know as `rank`.
    pub fn worker(&self, rank: Rank) -> Result<Worker> {
        let (engine, address, inspector) = self.open_engine(rank, None)?;
        Worker::new(self.clone(), engine, address, inspector)
    }

    /// The same with only the rail of this card.
    #[doc(hidden)]
    pub fn worker_on(&self, rank: Rank, card: &weftline_opal::Card) -> Result<Worker> {
        let (engine, address, inspector) = self.open_engine(rank, Some(card))?;
        Worker::new(self.clone(), engine, address, inspector)
    }
}

impl Worker {
    fn new(context: Context, engine: Engine, address: Address, inspector: Option<Inspector>) -> Result<Self> {
        let (rank, birth) = (Rank(address.profile().rank), OwnerProcess::here());
        let orphans = Orphans::default();
        let mut worker = Self {
            engine,
            orphans,
            adopted: Vec::new(),
            handlers: Handlers::default(),
            scoped: Vec::new(),
            next_group: FIRST_GROUP,
            rosters: Rosters::default(),
            inspector,
            idle_polls: 0,
            directory: None,
            peers: Vec::new(),
            address,
            rank,
            birth,
            context,
        };
        worker.add_peer(worker.address.clone())?;
        Ok(worker)
    }

    /// This worker's rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// What peers need in order to reach this worker.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Makes a peer known, and gives its rank. It is connected on first use.
    ///
    /// A peer that was never added can still send to this worker, and be received from with [`Rank::ANY`].
    pub fn add_peer(&mut self, address: Address) -> Result<Rank> {
        let rank = Some(Rank(address.rank()))
            .filter(|&rank| rank <= Rank::MAX)
            .ok_or(Error::BadRank(Rank(address.rank())))?;
        self.link(&address);
        if self.peers.len() <= rank.0 as usize {
            self.peers.resize(rank.0 as usize + 1, None);
        }
        match &mut self.peers[rank.0 as usize] {
            Some(known) if self.engine.address(*known) != Some(&address) => {
                return Err(Error::RankTaken(rank));
            }
            place => *place = Some(self.engine.add_peer(address)),
        }
        Ok(rank)
    }

    /// Numbers this worker and one other as ranks 0 and 1. Their addresses, and so errors, keep their own ranks.
    pub(crate) fn pair_with(&mut self, other: Address) -> Result<()> {
        let (own, other) = (self.rank, self.add_peer(other)?);
        self.peers = vec![Some(self.peer(own.min(other))?), Some(self.peer(own.max(other))?)];
        self.rank = Rank((own > other).into());
        Ok(())
    }

    /// Opens the network components that a job on one host has kept closed. The worker's address then has more
    /// rails; peers that have the old one still reach it as before.
    #[doc(hidden)]
    pub fn open_network(&mut self) -> Result<()> {
        self.address = abort_on_panic(|| self.context.open_network(&mut self.engine, &self.address))?;
        Ok(())
    }

    /// A peer's address.
    pub fn peer_address(&mut self, rank: Rank) -> Result<Address> {
        let peer = self.peer(rank)?;
        self.engine.address(peer).cloned().ok_or(Error::BadRank(rank))
    }

    /// Moves messages on without waiting, and says whether anything happened.
    pub fn progress(&mut self) -> bool {
        self.adopt_orphans();
        !self.is_inherited()
            && abort_on_panic(|| {
                let happened = self.turn();
                self.count_poll(happened, Some(INTERNAL));
                happened
            })
    }

    /// One turn of progress, handlers included.
    #[inline(always)]
    pub(crate) fn turn(&mut self) -> bool {
        self.engine.progress() | (!self.handlers.all.is_empty() && self.run_handler())
    }

    /// Closes the worker as dropping it would, except that a hook's failure is returned instead of printed.
    pub fn close(mut self) -> Result<(), StillOpen<Self>> {
        self.close_hooks().map_err(|error| StillOpen { error, open: Box::new(self) })
    }

    #[doc(hidden)]
    pub fn close_hooks(&mut self) -> Result<()> {
        if self.is_inherited() { Ok(()) } else { self.engine.close_hooks().map_err(Error::Hook) }
    }

    #[inline(always)]
    #[doc(hidden)]
    pub fn peer(&mut self, rank: Rank) -> Result<PeerId> {
        match self.peers.get(rank.0 as usize) {
            _ if self.is_inherited() => Err(Error::Forked),
            Some(&Some(peer)) => Ok(peer),
            _ => self.look_up(rank),
        }
    }

    #[cold]
    fn look_up(&mut self, rank: Rank) -> Result<PeerId> {
        let address = self.directory.as_mut().ok_or(Error::BadRank(rank))?(rank)?;
        self.add_peer(address)?;
        self.peers.get(rank.0 as usize).copied().flatten().ok_or(Error::BadRank(rank))
    }

    #[inline(always)]
    pub(crate) fn envelope(&self, context: u32, tag: Tag) -> Result<Envelope> {
        Ok(Envelope { context, tag: checked(tag)?, rank: self.rank.0 })
    }

    #[inline(always)]
    pub(crate) fn pattern(
        &mut self,
        context: u32,
        source: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Pattern> {
        if self.is_inherited() {
            return Err(Error::Forked);
        }
        self.adopt_orphans();
        Ok(Pattern::new(
            context,
            source.map(|rank| self.peer(rank)).transpose()?,
            tag.map(checked).transpose()?,
        ))
    }

    /// # Safety
    /// `bytes` must stay valid and unchanged until the request has ended.
    #[inline(always)]
    pub(crate) unsafe fn start_send(
        &mut self,
        context: u32,
        bytes: &[u8],
        to: Rank,
        tag: Tag,
        mode: Mode,
    ) -> Result<Started> {
        let (peer, envelope) = (self.peer(to)?, self.envelope(context, tag)?);
        // SAFETY: the promise is the same.
        Ok(unsafe { self.send_envelope(peer, envelope, bytes, mode) })
    }

    /// # Safety
    /// As for [`Worker::start_send`].
    #[inline(always)]
    pub(crate) unsafe fn send_envelope(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: &[u8],
        mode: Mode,
    ) -> Started {
        self.drive(|engine| {
            if mode != Mode::Synchronous && engine.try_send(peer, envelope, bytes) {
                return Started::Done(Outcome::of(envelope, bytes.len()));
            }
            // SAFETY: the caller vouches for the bytes.
            let buffer = unsafe { Buffer::contiguous(bytes.as_ptr(), bytes.len()) };
            engine.send(peer, envelope, buffer, mode, None)
        })
    }

    /// # Safety
    /// `bytes` must stay valid and otherwise untouched until the request has ended.
    #[inline(always)]
    pub(crate) unsafe fn start_receive(
        &mut self,
        context: u32,
        bytes: &mut [u8],
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Started> {
        let pattern = self.pattern(context, from, tag)?;
        // SAFETY: the caller vouches for the bytes.
        let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()) };
        Ok(self.drive(|engine| engine.receive(pattern, buffer, None)))
    }

    /// Every call that can run a component's code goes through here. A panic that unwound would free borrowed
    /// buffers to which requests still point.
    #[inline(always)]
    pub(crate) fn drive<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> T {
        abort_on_panic(|| action(&mut self.engine))
    }

    /// Waits for a request to end. After that, nothing in this process touches its buffer.
    #[inline(always)]
    pub(crate) fn finish(&mut self, started: Started) -> Result<Status> {
        let outcome = match started {
            Started::Done(outcome) => outcome,
            Started::Pending(_) if self.is_inherited() => return Err(Error::Forked),
            // SAFETY: whoever had the request has given it up.
            Started::Pending(handle) => unsafe { self.wait_for_request(handle) },
        };
        self.status(outcome)
    }

    pub(crate) fn cancel_request(&mut self, handle: Handle) {
        if !self.is_inherited() {
            self.drive(|engine| engine.cancel(handle));
        }
    }

    /// # Safety
    /// The engine must not be replaced, and the safe API's requests must be left to it.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.birth.is_inherited()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if !self.is_inherited() && !std::thread::panicking() {
            self.close_hooks().unwrap_or_else(|error| self.context.diagnostics().error(error));
            self.handlers.all.clear();
            self.drive(Engine::begin_closing);
            self.wait_until(|engine| engine.is_settled().then_some(()));
        }
    }
}
