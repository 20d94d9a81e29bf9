//! A round of tagged messages.

use super::memory::{Space, copy};
use super::{CallFailure, Execution, Stage};
use crate::driver::Driver;
use crate::group::Group;
use crate::schedule::{Source, Use};
use std::ptr::{slice_from_raw_parts, slice_from_raw_parts_mut};
use weftline_pml::{Engine, Failure, Handle, Outcome, Started};

/// The other end of a message, and what a receive expects from it.
#[derive(Clone, Copy)]
pub struct Partner {
    rank: usize,
    /// The fewest bytes that may come, or `None` for a send. Only a reduction needs all of its operand.
    least: Option<usize>,
}

impl CallFailure {
    #[inline(always)]
    fn check(&mut self, outcome: &Outcome, partner: Partner, group: &Group) {
        match (outcome.failure, partner.least) {
            (Some(Failure::Truncated(_)), _) => self.mismatch(group),
            (Some(failure), _) => self.meet(failure.into(), partner.rank),
            (None, Some(least)) if outcome.length < least => self.mismatch(group),
            (None, Some(_)) => self.hear(outcome.rank, group),
            (None, None) => {}
        }
    }
}

/// A round's requests that had not ended when they began.
#[derive(Default)]
pub struct Requests(Vec<(Handle, Partner)>);

impl Requests {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn add(&mut self, started: Started, partner: Partner, trouble: &mut CallFailure, group: &Group) {
        match started {
            Started::Done(outcome) => trouble.check(&outcome, partner, group),
            Started::Pending(handle) => self.0.push((handle, partner)),
        }
    }
}

/// The ranks whose messages are operands of a reduction, which wait in the staging buffer.
fn staged(used: &Use) -> impl Iterator<Item = usize> + use<> {
    let operands = used.left.map(|left| [left, used.right]).into_iter().flatten();
    operands.filter_map(|source| if let Source::Peer(rank, _) = source { Some(rank) } else { None })
}

impl Execution {
    /// The copies within this member are made while the messages travel.
    #[inline(never)]
    pub(super) fn post_messages(&mut self, driver: &mut impl Driver) -> Result<(), Failure> {
        self.requests.0.clear();
        self.memory.staging.reserve(
            self.round.uses.iter().map(|used| staged(used).count() * Space::stride(used.length)).sum(),
        );
        driver.with(|engine| {
            // Nothing is polled in between, so no answer can come before its receive.
            self.post_sends(engine);
            self.post_receives(engine);
        })?;
        self.stage = Stage::AwaitsMessage(0);
        for used in &self.round.uses {
            if let Use { left: None, right: Source::Own(from), into, length } = *used {
                // SAFETY: the schedule stays within the call's buffers.
                unsafe { copy(self.memory.at(from), self.memory.at(into), length) };
            }
        }
        Ok(())
    }

    fn post_receives(&mut self, engine: &mut Engine) {
        let mut staging = self.memory.staging.start();
        let mut receive = |rank, into, length| {
            // SAFETY: the schedule stays within the call's buffers, and its round ends only after its requests.
            let request =
                unsafe { self.group.receive(engine, rank, 0, slice_from_raw_parts_mut(into, length)) };
            let least = Some(if self.reducer.is_some() { length } else { 0 });
            self.requests.add(request, Partner { rank, least }, &mut self.trouble, &self.group);
        };
        for used in &self.round.uses {
            if let (None, Source::Peer(rank, _)) = (used.left, used.right) {
                receive(rank, self.memory.at(used.into), used.length);
            }
            for rank in staged(used) {
                receive(rank, staging, used.length);
                staging = staging.wrapping_add(Space::stride(used.length));
            }
        }
    }

    fn post_sends(&mut self, engine: &mut Engine) {
        // A send that fails must not change what the round's other sends report.
        let (own, news) = (self.group.rank(), self.trouble.news);
        let neighbours = self.layout.ranks_on(self.layout.host_of(own));
        for send in &self.round.sends {
            let data = slice_from_raw_parts(self.memory.at(send.from), send.length);
            let all = if send.to.is_none() { neighbours } else { &[] };
            for rank in all.iter().map(|&rank| rank as usize).filter(|&rank| rank != own).chain(send.to) {
                // SAFETY: as for a receive.
                let request = unsafe { self.group.send(engine, rank, news, data) };
                self.requests.add(request, Partner { rank, least: None }, &mut self.trouble, &self.group);
            }
        }
    }

    /// Takes the requests that have ended, from `index` on, and says whether that was all of them.
    #[inline]
    pub(super) fn take_messages(&mut self, mut index: usize, engine: &mut Engine) -> bool {
        while let Some(&(handle, partner)) = self.requests.0.get(index)
            && let Some(outcome) = engine.take(handle)
        {
            self.trouble.check(&outcome, partner, &self.group);
            index += 1;
        }
        self.stage = Stage::AwaitsMessage(index);
        index == self.requests.len()
    }

    /// Ends the round. It is always true.
    #[inline(never)]
    pub(super) fn use_messages(&mut self) -> bool {
        self.stage = Stage::BetweenRounds;
        let Some(reducer) = self.reducer.filter(|_| self.trouble.error.is_none()) else { return true };
        let mut staging = self.memory.staging.start();
        for &Use { left, right, into, length } in &self.round.uses {
            let Some(left) = left else { continue };
            let into = self.memory.result(into, length);
            let [left, right] = [left, right].map(|source| match source {
                Source::Own(place) => self.memory.at(place),
                Source::Peer(..) => {
                    let next = staging.wrapping_add(Space::stride(length));
                    std::mem::replace(&mut staging, next)
                }
            });
            // SAFETY: the schedule stays within the call's buffers, and each operand was staged with this length.
            unsafe { reducer.reduce(left, right, into, length) };
        }
        true
    }
}
