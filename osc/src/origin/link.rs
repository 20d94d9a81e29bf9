//! The operations on one target's part of one window, from their start until they have taken effect.
//!
//! They are numbered steps, which leave in order. A ticket is a number of steps, and is reached when all of those have
//! ended.

use super::batch::{Batch, LEAST_PART};
use super::pace::Pace;
use crate::action::Action;
use crate::control::LockMode;
use crate::error::Error;
use crate::layout::Piece;
use crate::wire::Verdict;
use std::collections::VecDeque;
use weftline_bml::{Endpoint, Remote, RemoteKey};
use weftline_btl::{Payload, PeerId};
use weftline_pml::Failure;

/// A longer put or get is worth a step of its own, which copies nothing here.
const LARGEST_BATCHED: usize = 8 << 10;
/// The steps that may be under way, and those that may wait behind them before the caller has to.
const MOST_SENT: usize = 32;
const MOST_STEPS: usize = 4 * MOST_SENT;
/// The batches that an idle link keeps for their buffers.
const SPARE_BATCHES: usize = 2;

/// What a link knows of its two ends.
#[derive(Clone, Copy)]
pub struct Ends {
    pub window: u64,
    pub rank: usize,
    pub peer: PeerId,
    pub own_rank: usize,
    /// The bytes that a batch may send, and fetch.
    pub capacity: usize,
    pub can_summon: bool,
}

/// The buffer of a large put or get, which is lent until that completes.
struct Loan(*mut [u8]);

// SAFETY: it is lent to the operation, not to a thread.
unsafe impl Send for Loan {}

enum Step {
    Batch(Box<Batch>),
    Put(Loan, usize),
    Get(Loan, usize),
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Unknown,
    Asked,
    Known(RemoteKey),
}

/// Nothing may pass a batch that takes a lock.
#[derive(Clone, Copy, PartialEq)]
enum Gate {
    Open,
    AwaitsLock,
    AwaitsRetry,
}

pub struct TargetQueue {
    pub ends: Ends,
    /// From the oldest that has not ended.
    steps: VecDeque<Step>,
    /// The number of steps before those.
    ended: u64,
    /// How many of `steps` have left.
    sent: usize,
    /// Whether the last step is a batch that takes more.
    is_collecting: bool,
    gate: Gate,
    region: Region,
    gets_under_way: usize,
    /// The ticket after which no buffer of the caller's is in use.
    pub loans_end: u64,
    /// Whether a large put has no batch after it, whose answer would show that it has been written.
    has_unconfirmed_put: bool,
    /// Whether operations were under way when the peer was lost.
    is_broken: bool,
    /// How often the target has refused something, and how many of those the caller has heard of.
    pub refusals: u64,
    reported_refusals: u64,
    /// The caller's requests, with the tickets that they wait for.
    pub requests: VecDeque<(u64, usize)>,
    pub pace: Pace,
    pub is_listed: bool,
    #[allow(clippy::vec_box, reason = "they move in and out of steps")]
    spare: Vec<Box<Batch>>,
}

impl TargetQueue {
    /// [`TargetQueue::add`] takes all or none of a piece up to this length.
    pub const LARGEST_UNCUT: usize = LEAST_PART / 2;

    pub fn new(ends: Ends) -> Self {
        Self {
            ends,
            steps: VecDeque::new(),
            ended: 0,
            sent: 0,
            is_collecting: false,
            gate: Gate::Open,
            region: Region::Unknown,
            gets_under_way: 0,
            loans_end: 0,
            has_unconfirmed_put: false,
            is_broken: false,
            refusals: 0,
            reported_refusals: 0,
            requests: VecDeque::new(),
            pace: Pace::default(),
            is_listed: false,
            spare: Vec::new(),
        }
    }

    /// The ticket for all the steps so far.
    #[inline]
    pub fn ticket(&self) -> u64 {
        self.ended + self.steps.len() as u64
    }

    #[inline]
    pub fn has_reached(&self, ticket: u64) -> bool {
        self.ended >= ticket
    }

    /// Whether every operation has taken effect.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty() && !self.has_unconfirmed_put
    }

    #[inline]
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.steps.len() < MOST_STEPS
    }

    /// The batch that is collecting, or a new one.
    #[inline(always)]
    fn batch(&mut self) -> &mut Batch {
        if !std::mem::replace(&mut self.is_collecting, true) {
            self.has_unconfirmed_put = false;
            self.steps.push_back(Step::Batch(self.spare.pop().unwrap_or_default()));
        }
        match self.steps.back_mut() {
            Some(Step::Batch(batch)) => batch,
            _ => unreachable!("a batch is collecting"),
        }
    }

    /// Has the lock taken before the operations that follow, and gives the ticket at which it has been.
    pub fn lock(&mut self, mode: LockMode) -> u64 {
        self.is_collecting = false;
        self.batch().ask.lock = Some(mode);
        self.ticket()
    }

    /// Has it let go after those that came before.
    pub fn unlock(&mut self) {
        self.batch().ask.unlocks = true;
        self.is_collecting = false;
    }

    /// Asks whether the target has these bytes, and gives the ticket of the answer.
    pub fn check(&mut self, offset: u64, length: u32) -> u64 {
        self.batch().push_check(offset, length);
        self.confirm()
    }

    /// Lets the batch that is collecting leave.
    #[inline]
    pub fn close_batch(&mut self) {
        self.is_collecting = false;
    }

    /// Gives the ticket after which the operations so far have taken effect.
    #[inline]
    pub fn confirm(&mut self) -> u64 {
        if self.has_unconfirmed_put {
            self.batch();
        }
        self.close_batch();
        self.ticket()
    }

    /// Adds as much of a piece as one step takes, and says how much that was. It lies at `offset` at the target.
    /// Without an `element` that must stay whole, it may be a large put or get.
    ///
    /// # Safety
    /// The piece's buffers must stay valid until [`TargetQueue::loans_end`] is reached.
    #[inline(always)]
    pub unsafe fn add(&mut self, action: Action, offset: u64, piece: Piece, element: Option<usize>) -> usize {
        if element.is_none() && piece.length > LARGEST_BATCHED {
            self.add_large(action, offset as usize, piece);
            return piece.length;
        }
        let capacity = self.ends.capacity;
        let batch = self.batch();
        let length = batch.room_for(action, piece.length, element.unwrap_or(1), capacity);
        if length > 0 {
            // SAFETY: the promise is the same.
            unsafe { batch.push(action, offset, Piece { length, ..piece }) };
        }
        if length < piece.length {
            self.close_batch();
        }
        if action.fetches() {
            self.loans_end = self.ticket();
        }
        length
    }

    fn add_large(&mut self, action: Action, offset: usize, piece: Piece) {
        if self.region == Region::Unknown {
            self.region = Region::Asked;
            self.batch().ask.wants_region = true;
        }
        self.close_batch();
        let loan = |start| Loan(std::ptr::slice_from_raw_parts_mut(start, piece.length));
        if action == Action::Write {
            self.steps.push_back(Step::Put(loan(piece.source.cast_mut()), offset));
            self.has_unconfirmed_put = true;
        } else {
            self.steps.push_back(Step::Get(loan(piece.result), offset));
        }
        self.loans_end = self.ticket();
    }

    /// Whether [`TargetQueue::transmit`] may have something to send.
    #[inline]
    pub fn has_output(&self) -> bool {
        self.sent + usize::from(self.is_collecting) < self.steps.len()
            && self.sent < MOST_SENT
            && self.gate == Gate::Open
    }

    /// Sends the steps that may leave, and says whether any did. The answers name the link by `index`, and
    /// `token` names a step to the endpoint.
    #[inline(never)]
    pub fn transmit(
        &mut self,
        index: u32,
        endpoint: &mut Endpoint<'_>,
        mut token: impl FnMut(u64) -> u64,
    ) -> bool {
        let (Ends { window, own_rank, .. }, before) = (self.ends, self.sent);
        while self.has_output() {
            let number = self.ended + self.sent as u64;
            match (&self.steps[self.sent], self.region) {
                // A get reads the target's memory until it completes.
                (Step::Batch(batch), _) if batch.ask.unlocks && self.gets_under_way > 0 => break,
                (Step::Batch(batch), _) => {
                    endpoint.call(batch.ask.encode(window, own_rank, index), &batch.bytes);
                    if batch.ask.lock.is_some() {
                        self.gate = Gate::AwaitsLock;
                    }
                }
                // SAFETY: the step, and with it the loan, ends only when the put has completed or its peer is closed.
                (&Step::Put(Loan(from), offset), Region::Known(key)) => unsafe {
                    endpoint.put(from, Remote { key, offset }, token(number));
                },
                (&Step::Get(Loan(into), offset), Region::Known(key)) => {
                    self.gets_under_way += 1;
                    // SAFETY: as for a put.
                    unsafe { endpoint.get(Remote { key, offset }, into, token(number)) };
                }
                (Step::Ended, _) => {}
                // The target has given no region, and so no longer has the window.
                (_, Region::Unknown) => self.steps[self.sent] = Step::Ended,
                (_, Region::Asked) => break,
            }
            self.sent += 1;
        }
        let has_moved = self.sent > before;
        self.retire();
        has_moved
    }

    /// Acts if the target has been silent, or its lock busy, for long enough.
    #[inline]
    pub fn check_timeouts(&mut self, now: impl FnOnce() -> u64) -> bool {
        if self.gate == Gate::AwaitsRetry {
            if self.pace.is_retry_due(now()) {
                self.gate = Gate::Open;
            }
            return false;
        }
        let bytes = || self.steps.iter().take(self.sent).map(Step::bytes).sum();
        self.ends.can_summon && self.sent > 0 && self.pace.is_wakeup_due(bytes, now)
    }

    /// Takes the answer to the oldest batch that has left.
    #[inline]
    pub fn on_answer(&mut self, verdict: Verdict, is_away: bool, mut bytes: Payload<'_>) {
        let is_batch = |step: &Step| matches!(step, Step::Batch(_));
        let Some(index) = self.steps.iter().take(self.sent).position(is_batch) else { return };
        let is_busy = verdict == Verdict::Busy && self.gate == Gate::AwaitsLock && index + 1 == self.sent;
        self.pace.on_answer(is_away, is_busy);
        if is_busy {
            (self.sent, self.gate) = (index, Gate::AwaitsRetry);
            return;
        }
        let Step::Batch(mut batch) = std::mem::replace(&mut self.steps[index], Step::Ended) else { return };
        if batch.ask.lock.is_some() {
            self.gate = Gate::Open;
        }
        if batch.ask.wants_region {
            let mut key = [0; 8];
            bytes.copy_to_slice(&mut key);
            self.region = if bytes.len() < 8 {
                Region::Unknown
            } else {
                Region::Known(RemoteKey(u64::from_ne_bytes(key)))
            };
            bytes = bytes.skip(8);
        }
        if !batch.deliver(bytes) || verdict != Verdict::Done {
            self.refusals += 1;
        }
        if self.spare.len() < SPARE_BATCHES + self.steps.len() {
            batch.clear();
            self.spare.push(batch);
        }
        self.retire();
    }

    /// The large put or get with this number has completed.
    pub fn complete(&mut self, number: u64, is_done: bool) {
        let Some(step) = self.steps.get_mut(number.wrapping_sub(self.ended) as usize) else { return };
        self.gets_under_way -= usize::from(matches!(step, Step::Get(..)));
        *step = Step::Ended;
        if !is_done {
            self.refusals += 1;
        }
        self.pace.on_news();
        self.retire();
    }

    /// What has gone wrong with the operations, unless it was a refusal that has been reported.
    #[inline]
    pub fn failure(&self) -> Option<Error> {
        if self.is_broken {
            return Some(Failure::Lost(self.ends.peer).into());
        }
        (self.refusals > self.reported_refusals).then_some(Error::Refused(self.ends.peer))
    }

    /// The same, and it counts as reported.
    #[inline]
    pub fn report(&mut self) -> Result<(), Error> {
        let failure = self.failure();
        self.reported_refusals = self.refusals;
        failure.map_or(Ok(()), Err)
    }

    #[inline]
    fn retire(&mut self) {
        while self.sent > 0 && matches!(self.steps.front(), Some(Step::Ended)) {
            self.steps.pop_front();
            self.sent -= 1;
            self.ended += 1;
        }
        if self.steps.is_empty() {
            self.spare.truncate(SPARE_BATCHES);
        }
    }

    /// Ends every step, for a peer that has been closed.
    pub fn fail(&mut self) {
        self.is_broken |= !self.is_idle();
        self.ended = self.ticket();
        self.steps.clear();
        (self.sent, self.is_collecting, self.has_unconfirmed_put) = (0, false, false);
    }
}

impl Step {
    fn bytes(&self) -> usize {
        match self {
            Self::Batch(batch) => batch.bytes.len() + batch.fetched,
            Self::Put(loan, _) | Self::Get(loan, _) => loan.0.len(),
            Self::Ended => 0,
        }
    }
}
