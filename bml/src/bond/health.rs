//! A strand's rails failing and coming back, and the verdict that its peer is lost.
//!
//! Only what a member reports counts against a rail. A late acknowledgement means a busy peer.

use super::strand::{Members, Rail, State, Strand};
use crate::{Change, Observer};
use weftline_btl::Fault;

const MILLISECOND: u64 = 1_000_000;
/// The longest waits between attempts to connect a rail that has worked, and one that never has.
const LONGEST_WAITS: [u64; 2] = [1000 * MILLISECOND, 60_000 * MILLISECOND];
/// A failure is told this late, since it is no news if the peer turns out to have ended.
const GRACE: u64 = 50 * MILLISECOND;
/// What a member may take to notice silence. It comes out of the peer's timeout.
const NOTICE: u64 = 5000 * MILLISECOND;

/// The record of one rail.
#[derive(Default)]
pub struct Health {
    /// Why it failed, until it is back.
    pub fault: Option<Fault>,
    /// Whether its present connection has worked, and whether any has.
    pub is_proved: bool,
    has_worked: bool,
    /// The attempts to connect that have failed in a row.
    refusals: u32,
    retry_at: u64,
    /// The failure that the observer has yet to hear of, with its time; and whether it has heard of one.
    untold: Option<(String, u64)>,
    is_told: bool,
}

impl Health {
    /// A member has taken a frame on a rail that has not failed.
    #[inline]
    pub fn note_use(&mut self) {
        (self.is_proved, self.has_worked) = (true, true);
    }
}

impl Rail {
    /// Whether it has failed, and is being connected again.
    pub fn is_on_trial(&self) -> bool {
        self.state == State::InUse && self.health.fault.is_some()
    }

    fn is_refused(&self) -> bool {
        matches!(self.health.fault, Some(Fault::Missed(_)))
    }
}

impl Strand {
    pub fn lose(&mut self, member: usize, fault: Fault, now: u64) {
        self.inbound.forget_writer(member);
        self.outbound.take_back(member);
        self.inbound.is_urgent |= self.has_spoken;
        if !matches!(fault, Fault::Rail(_) | Fault::Missed(_) | Fault::Limit(_)) {
            self.ending.get_or_insert(fault.clone());
        }
        if let Some(Rail { state, health, .. }) = self.rails.iter_mut().find(|rail| rail.member == member) {
            // A peer that has finished refuses calls, and its farewell may be lying unread on another rail.
            let is_news = health.has_worked || !matches!(fault, Fault::Missed(_));
            if health.fault.is_none() && health.untold.is_none() && is_news {
                health.untold = Some((fault.to_string(), now + GRACE));
            }
            health.refusals = if std::mem::take(&mut health.is_proved) { 0 } else { health.refusals + 1 };
            let wait = (MILLISECOND << (2 * health.refusals).min(20))
                .min(LONGEST_WAITS[usize::from(!health.has_worked)]);
            (*state, health.fault, health.retry_at) = (State::Down, Some(fault), now + wait);
        }
        self.plan();
        if self.rails.iter().all(|rail| rail.health.fault.is_some()) {
            self.cut_off_since.get_or_insert(now);
            let mut faults = self.rails.iter().filter_map(|rail| rail.health.fault.as_ref());
            if let Some(limit) = faults.find(|fault| matches!(fault, Fault::Limit(_))) {
                self.ending.get_or_insert(limit.clone());
            }
        }
        // Where a kernel says that nobody listens any more, there is no point in waiting. A firewall may say the
        // same, so that counts only once every other rail has been tried too.
        let is_gone = self.rails.iter().all(Rail::is_refused)
            || self.rails.iter().any(|rail| rail.is_refused() && rail.health.has_worked);
        if is_gone && self.rails.iter().all(|rail| rail.health.refusals > 0) {
            self.give_up();
        }
    }

    fn give_up(&mut self) {
        let cause =
            |rail: &Rail| rail.health.fault.as_ref().map(|fault| format!("\n  {}: {fault}", rail.label));
        let text =
            format!("every path to it has failed{}", self.rails.iter().filter_map(cause).collect::<String>());
        self.ending.get_or_insert(if self.has_spoken { Fault::Peer(text) } else { Fault::Missed(text) });
    }

    /// A member has taken or delivered a frame, which it does only over a connection.
    #[cold]
    pub fn prove(&mut self, index: usize) {
        let health = &mut self.rails[index].health;
        health.note_use();
        (health.refusals, self.cut_off_since) = (0, None);
        if health.fault.take().is_some() {
            self.plan();
        }
    }

    /// Whether [`Strand::keep_time`] has anything to wait for.
    pub fn is_ailing(&self) -> bool {
        let is_ailing =
            |Rail { health, .. }: &Rail| health.fault.is_some() || health.untold.is_some() || health.is_told;
        self.ending.is_none() && !self.is_over && self.rails.iter().any(is_ailing)
    }

    /// Does what is due, and says when more will be.
    pub fn keep_time(&mut self, now: u64, timeout: u64, members: &mut Members, observer: &Observer) -> u64 {
        let mut next = now + LONGEST_WAITS[0];
        for Rail { member, state, health, label, .. } in &mut self.rails {
            if let Some((cause, _)) = health.untold.take_if(|(_, due)| *due <= now) {
                observer(&self.address, Change::PathDown { path: label, cause: &cause });
                health.is_told = true;
            }
            if health.fault.is_none() && std::mem::take(&mut health.is_told) {
                observer(&self.address, Change::PathUp { path: label });
            }
            if self.cut_off_since.is_some() {
                health.retry_at = health.retry_at.min(now + LONGEST_WAITS[0]);
            }
            match state {
                State::Down if health.retry_at <= now => *state = State::Wanted,
                State::Down => next = next.min(health.retry_at),
                // The peer's kernel has picked up, so it is alive, if stopped.
                State::InUse if members[*member].is_answering(self.peer) => {
                    self.cut_off_since = self.cut_off_since.map(|_| now)
                }
                _ => {}
            }
            next = next.min(health.untold.as_ref().map_or(next, |(_, due)| *due));
        }
        match self.cut_off_since.map(|since| since.saturating_add(timeout - NOTICE.min(timeout / 2))) {
            Some(deadline) if deadline <= now => self.give_up(),
            deadline => next = next.min(deadline.unwrap_or(next)),
        }
        next
    }
}
