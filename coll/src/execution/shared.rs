//! A round in the host's segment.

use super::memory::copy;
use super::{Execution, Stage};
use crate::driver::Driver;
use crate::schedule::{Source, Use};
use std::time::{Duration, Instant};
use weftline_pml::{Engine, Failure, Inquiry};

/// After this, a waiter asks to be woken and watches for its member's death. No waiter sleeps before twice this, so the
/// request needs no fence at the other end.
const LONG_WAIT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Watch {
    since: Option<Instant>,
    /// The slots that have been read in this round.
    seen: usize,
    /// The members of the host that are lost.
    given_up: Vec<usize>,
}

/// An operand, and how many of its bytes there are.
type Operand = (*const u8, usize);

impl Execution {
    fn rank_of_neighbour(&self, member: usize) -> usize {
        self.layout.ranks_on(self.layout.host_of(self.group.rank()))[member] as usize
    }

    /// The member of the host that this one is waiting for, if any.
    #[inline(always)]
    pub(super) fn awaited_member(&mut self) -> Option<usize> {
        let segment = self.segment.as_mut()?;
        match self.stage {
            Stage::AwaitsRoom => segment.slowest_reader(&self.watch.given_up),
            Stage::AwaitsSlot(index) => {
                let used = &self.round.uses[index];
                let awaited = |source| {
                    let Source::Peer(rank, _) = source else { return None };
                    let member = self.layout.index_on_host(rank);
                    (segment.slot(member).is_none() && !self.watch.given_up.contains(&member))
                        .then_some(member)
                };
                awaited(used.right).or_else(|| awaited(used.left?))
            }
            _ => None,
        }
    }

    /// That member, and those whose slots the round will need after its own.
    #[cold]
    fn name_awaited(&self, member: usize, inquiry: &mut Inquiry) {
        let first = self.rank_of_neighbour(member);
        inquiry.add_step(self.group.peers()[first]);
        let (Stage::AwaitsSlot(index), Some(segment)) = (self.stage, &self.segment) else { return };
        for source in
            self.round.uses[index..].iter().flat_map(|used| used.left.into_iter().chain([used.right]))
        {
            if let Source::Peer(rank, _) = source
                && rank != first
                && segment.slot(self.layout.index_on_host(rank)).is_none()
            {
                inquiry.add_step(self.group.peers()[rank]);
            }
        }
    }

    /// Says whether a wait for a member is over after all, or since that is lost.
    #[inline(never)]
    pub(super) fn check_member(&mut self, member: usize, engine: &mut Engine) -> bool {
        if engine.inquiry().is_some() {
            // The hooks hear of a peer when it is first used.
            engine.endpoint(self.group.peers()[self.rank_of_neighbour(member)]);
        }
        if let Some(inquiry) = engine.inquiry() {
            self.name_awaited(member, inquiry);
        }
        let now = Instant::now();
        let is_long = now - *self.watch.since.get_or_insert(now) >= LONG_WAIT;
        let Some(segment) = self.segment.as_ref().filter(|_| is_long) else { return false };
        segment.ask_for_waking();
        let is_lost = !engine.watch(self.group.peers()[self.rank_of_neighbour(member)]);
        // It may have published just before the request, or before it ended.
        if self.awaited_member() != Some(member) {
            return true;
        }
        if is_lost {
            self.watch.given_up.push(member);
        }
        is_lost
    }

    #[inline(always)]
    fn wake_sleepers(&self, driver: &mut impl Driver) -> Result<(), Failure> {
        #[cold]
        fn wake(this: &Execution, driver: &mut impl Driver) -> Result<(), Failure> {
            let ranks = this
                .segment
                .iter()
                .flat_map(|segment| segment.take_sleepers())
                .map(|member| this.rank_of_neighbour(member));
            let others = ranks.filter(|&rank| rank != this.group.rank());
            driver.with(|engine| others.for_each(|rank| engine.wake_peer(this.group.peers()[rank])))
        }
        if self.segment.as_ref().is_some_and(|segment| segment.has_sleepers()) {
            wake(self, driver)
        } else {
            Ok(())
        }
    }

    /// Puts the round's sends in this member's slot. False if that is still being read.
    #[inline(always)]
    pub(super) fn publish(&mut self, driver: &mut impl Driver) -> Result<bool, Failure> {
        let Some(segment) = &mut self.segment else { return Ok(false) };
        if let Some(length) = self.round.sends.iter().map(|send| send.at + send.length).max() {
            if segment.slowest_reader(&self.watch.given_up).is_some() {
                return Ok(false);
            }
            for send in &self.round.sends {
                // SAFETY: the schedule stays within the call's buffers.
                unsafe {
                    match self.packer {
                        None => segment.write((self.memory.at(send.from), send.length), send.at, length),
                        Some(packer) => packer.run(
                            send.from.offset,
                            segment.room(send.length, send.at, length),
                            send.length,
                        ),
                    }
                }
            }
            segment.publish(length, self.schedule.is_over(), self.trouble.news);
            self.wake_sleepers(driver)?;
        }
        self.stage = Stage::AwaitsSlot(0);
        Ok(true)
    }

    /// `None` if it is yet to be published. A lost member's has no bytes.
    #[inline(always)]
    fn operand(&mut self, source: Source, length: usize) -> Option<Operand> {
        let (rank, at) = match source {
            Source::Own(place) => return Some((self.memory.at(place), length)),
            Source::Peer(rank, at) => (rank, at),
        };
        let member = self.layout.index_on_host(rank);
        let segment = self.segment.as_ref()?;
        let Some(slot) =
            (if self.is_blocking { segment.slot_soon(member, at + length) } else { segment.slot(member) })
        else {
            self.watch.given_up.contains(&member).then_some(())?;
            self.trouble.meet(Failure::Lost(self.group.peers()[rank]).into(), rank);
            return Some((std::ptr::null(), 0));
        };
        self.trouble.hear(slot.news, &self.group);
        if self.is_broadcast && (slot.length, slot.is_last) != (length, self.schedule.is_over()) {
            self.end_at_roots_length(slot.length > length || !slot.is_last);
        }
        Some((slot.start.wrapping_add(at), slot.length.saturating_sub(at).min(length)))
    }

    /// A broadcast into a longer buffer is erroneous, but works with messages, so programs do it.
    #[cold]
    fn end_at_roots_length(&mut self, is_cut: bool) {
        self.schedule.abandon();
        if is_cut {
            self.trouble.mismatch(&self.group);
        }
    }

    /// Does the round's uses from `first` on, and says whether that was all of them.
    #[inline(always)]
    pub(super) fn use_slots(&mut self, first: usize, driver: &mut impl Driver) -> Result<bool, Failure> {
        for index in first..self.round.uses.len() {
            if self.use_slot(self.round.uses[index]).is_none() {
                self.stage = Stage::AwaitsSlot(index);
                return Ok(false);
            }
        }
        if let Some(segment) = &mut self.segment {
            segment.end_round(std::mem::take(&mut self.watch.seen));
        }
        (self.stage, self.watch.since) = (Stage::BetweenRounds, None);
        self.wake_sleepers(driver).map(|()| true)
    }

    #[inline(always)]
    fn use_slot(&mut self, Use { left, right, into, length }: Use) -> Option<()> {
        let is_peer = |source| usize::from(matches!(source, Source::Peer(..)));
        let (from, present) = self.operand(right, length)?;
        let Some(left) = left else {
            self.watch.seen += is_peer(right);
            // SAFETY: the schedule stays within the call's buffers, and that many bytes are in the slot.
            unsafe {
                match self.packer {
                    None => copy(from, self.memory.at(into), present),
                    Some(packer) => packer.run(into.offset, from.cast_mut(), present),
                }
            }
            return Some(());
        };
        let (first, first_present) = self.operand(left, length)?;
        self.watch.seen += is_peer(left) + is_peer(right);
        if present.min(first_present) < length {
            self.trouble.mismatch(&self.group);
        }
        if let Some(reducer) = self.reducer.as_ref().filter(|_| self.trouble.error.is_none()) {
            // SAFETY: as for a copy.
            unsafe { reducer.reduce(first, from, self.memory.result(into, length), length) };
        }
        Some(())
    }
}
