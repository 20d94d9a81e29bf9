//! Carrying out one schedule, a round at a time and without blocking.
//!
//! A member that meets a loss still sends in each round, and names the lost rank in what it sends. So the call ends on every
//! member that lives, and fails on each whose result depends on the lost one.

mod memory;
mod messages;
mod shared;

use crate::call::{Call, Packer, Reducer};
use crate::driver::Driver;
use crate::group::{Error, Group};
use crate::schedule::{Collective, Forced, Layout, Member, Round, Schedule};
use crate::segment::{SLOT, Segment};
use memory::Memory;
use weftline_pml::{Engine, Failure};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    BetweenRounds,
    AwaitsRoom,
    /// For the use with this index.
    AwaitsSlot(usize),
    /// For the request with this index.
    AwaitsMessage(usize),
}

pub struct Execution {
    pub group: Group,
    pub layout: Layout,
    pub segment: Option<Segment>,
    /// The rounds that have begun.
    pub rounds: u64,
    forced: Forced,
    schedule: Schedule,
    round: Round,
    stage: Stage,
    memory: Memory,
    reducer: Option<Reducer>,
    is_broadcast: bool,
    /// If there is one, rounds in the segment use it in place of the call's buffer.
    pub packer: Option<Packer>,
    /// If so, [`Execution::advance`] waits a moment for a slot before it gives up.
    pub is_blocking: bool,
    requests: messages::Requests,
    watch: shared::Watch,
    trouble: CallFailure,
}

// SAFETY: a call's memory is lent to it, not to a thread.
unsafe impl Send for Execution {}

/// The first failure of a call.
#[derive(Default)]
struct CallFailure {
    error: Option<Error>,
    /// One more than the rank that is lost, or than the group's size if lengths differ. 0 if all is well.
    news: u32,
}

impl CallFailure {
    #[cold]
    fn meet(&mut self, error: Error, rank: usize) {
        if self.error.is_none() {
            (self.error, self.news) = (Some(error), rank as u32 + 1);
        }
    }

    #[cold]
    fn mismatch(&mut self, group: &Group) {
        self.meet(Error::Lengths, group.peers().len());
    }

    #[inline(always)]
    fn hear(&mut self, news: u32, group: &Group) {
        let Some(rank) = (news as usize).checked_sub(1) else { return };
        match group.peers().get(rank) {
            Some(&peer) => self.meet(Error::Reported(peer), rank),
            None => self.mismatch(group),
        }
    }
}

impl Execution {
    pub fn new(group: Group, layout: Layout, forced: Forced) -> Self {
        Self {
            group,
            layout,
            segment: None,
            rounds: 0,
            forced,
            schedule: Schedule::default(),
            round: Round::default(),
            stage: Stage::BetweenRounds,
            memory: Memory::default(),
            reducer: None,
            is_broadcast: false,
            packer: None,
            is_blocking: false,
            requests: messages::Requests::default(),
            watch: shared::Watch::default(),
            trouble: CallFailure::default(),
        }
    }

    /// # Safety
    /// As for [`Communicator::start`](crate::Communicator::start).
    #[inline(always)]
    pub unsafe fn start(&mut self, call: &Call) {
        let (element, is_commutative) =
            call.reducer.map_or((1, true), |reducer| (reducer.element, reducer.is_commutative));
        let (layout, rank, has_segment) = (&self.layout, self.group.rank(), self.segment.is_some());
        let is_crowded = self.segment.as_ref().is_some_and(Segment::is_crowded);
        self.schedule.plan(
            Member {
                layout,
                rank,
                slot: SLOT,
                has_segment,
                is_crowded,
                forced: self.forced,
                element,
                is_commutative,
            },
            &call.collective,
        );
        self.memory.scratch.reserve(self.schedule.scratch);
        (self.memory.input, self.memory.output, self.reducer) = (call.input, call.output, call.reducer);
        self.is_broadcast = matches!(call.collective, Collective::Broadcast { .. });
    }

    /// Goes on until it would have to wait, and says whether the call has ended.
    #[inline(always)]
    pub fn advance(&mut self, driver: &mut impl Driver) -> Result<bool, Failure> {
        loop {
            let has_moved = match self.stage {
                Stage::BetweenRounds => {
                    if !self.schedule.next_round(&mut self.round, &self.layout, self.group.rank()) {
                        self.memory.trim();
                        return Ok(true);
                    }
                    self.begin_round(driver)?;
                    true
                }
                Stage::AwaitsRoom => self.publish(driver)?,
                Stage::AwaitsSlot(index) => self.use_slots(index, driver)?,
                Stage::AwaitsMessage(index) => index == self.requests.len() && self.use_messages(),
            };
            if !has_moved {
                return Ok(false);
            }
        }
    }

    /// That of the call that has ended. It must be taken before the next begins.
    #[inline(always)]
    pub fn take_result(&mut self) -> Result<(), Error> {
        let Some(error) = self.trouble.error else { return Ok(()) };
        self.trouble = CallFailure::default();
        Err(error)
    }

    #[inline(always)]
    fn begin_round(&mut self, driver: &mut impl Driver) -> Result<(), Failure> {
        self.rounds += 1;
        match &mut self.segment {
            Some(segment) if self.round.is_shared => {
                segment.begin_round();
                self.stage = Stage::AwaitsRoom;
                Ok(())
            }
            _ => self.post_messages(driver),
        }
    }

    /// Whether [`Execution::advance`] can go on. It calls nothing of the caller's, so any thread may ask.
    #[inline(always)]
    pub fn is_ready(&mut self, engine: &mut Engine) -> bool {
        match self.stage {
            Stage::AwaitsMessage(index) => self.take_messages(index, engine),
            _ => self.awaited_member().is_none_or(|member| self.check_member(member, engine)),
        }
    }
}
