//! The state machine that connects a module's links: when to dial, and which of two calls to keep.
//!
//! It does no I/O and is handed the time. A transport dials when [`Connector::next_step`] says so, asks
//! [`Connector::judge`] about each call that comes in, and reports each close. Links are known by their index.
//!
//! Each call carries an **epoch**, which counts the link's earlier connections. That tells a call that has crossed
//! ours from one that replaces a connection which the peer has lost.

#[cfg(test)]
mod tests;

use crate::dispatcher::{Answer, Dispatcher, End, Limits, Ticket};
use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::VecDeque;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// A peer that declines this many calls in a row has not merely been calling us.
const MOST_DEFERRALS: u8 = 8;
/// Where links are limited, a peer also declines until it has closed an idle one. It is called every 160 ms, for 20 s.
const DEFERRALS_FOR_A_PLACE: u8 = 128;
const FIRST_DEFERRAL: Duration = Duration::from_millis(20);

/// Numbers a link's connections. It wraps.
pub type Epoch = u16;

/// How a transport connects.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The calls under way in all, or 0 for any number.
    pub window: usize,
    /// The same toward one target.
    pub target_window: usize,
    /// How long a call may go unanswered.
    pub timeout: Duration,
    /// How often it is placed within that time, where it can be lost.
    pub attempts: u32,
    /// Whether only the epoch tells one connection's datagrams from another's. Then no epoch may be used twice, and
    /// two calls that cross make one connection.
    pub is_connectionless: bool,
}

/// What the transport is to do for a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Place a call, or repeat the one that is out.
    Dial(usize),
    /// The call has timed out. Close the link, unless the peer is known to be alive: then the call stays out.
    Unanswered(usize),
}

/// What to do with a call that comes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Give up any call of ours, and take this one.
    Accept,
    /// The peer has lost the connection. Report that, and take this one.
    Replace,
    /// Ours is the one to keep.
    Decline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    /// It waits for room in the windows, or its call has yet to name an epoch.
    Dialling,
    /// The peer may accept our call at any moment.
    Offered,
    /// The peer has declined, and its own call is expected.
    Deferred,
    Connected,
}

struct LinkRecord<T> {
    state: State,
    epoch: Epoch,
    target: Option<T>,
    ticket: Option<Ticket>,
    deferrals: u8,
    /// Whether it counts toward the limit on links.
    has_place: bool,
}

/// The states of one module's links. `T` is what the windows count calls by, such as a host.
pub struct Connector<T> {
    links: Vec<LinkRecord<T>>,
    dials: Dispatcher<T, usize>,
    /// The links that are deferred, and until when.
    redials: Vec<(Instant, usize)>,
    /// The links that dial once there is a place for them. Some may have moved on.
    without_place: VecDeque<usize>,
    places_taken: usize,
    places: usize,
    is_connectionless: bool,
    born: Instant,
}

impl<T: Clone + Eq + Hash> Connector<T> {
    /// Every link is idle.
    pub fn new(policy: Policy, now: Instant) -> Self {
        let Policy { window, target_window, timeout, attempts, is_connectionless } = policy;
        let attempts = attempts.max(1);
        let limits = Limits {
            window,
            target_window,
            timeout: Some(timeout / attempts),
            retries: attempts - 1,
            budget: None,
        };
        Self {
            links: Vec::new(),
            dials: Dispatcher::new(limits),
            redials: Vec::new(),
            without_place: VecDeque::new(),
            places_taken: 0,
            places: usize::MAX,
            is_connectionless,
            born: now,
        }
    }

    /// No more than `most` links, at least 2, have a connection or a call at once. Others wait, and their peers are declined.
    pub fn limit_links(&mut self, most: usize) {
        self.places = most;
    }

    /// Some places are kept for callers, or two ends that each have only calls out would decline each other for ever.
    fn may_dial(&self) -> bool {
        self.places_taken < self.places - self.places.div_ceil(16)
    }

    fn set_place(&mut self, index: usize, has_place: bool) {
        let had_place = std::mem::replace(&mut self.links[index].has_place, has_place);
        self.places_taken = self.places_taken + usize::from(has_place) - usize::from(had_place);
    }

    fn link(&mut self, index: usize) -> &mut LinkRecord<T> {
        if self.links.len() <= index {
            let idle = || LinkRecord {
                state: State::Idle,
                epoch: 0,
                target: None,
                ticket: None,
                deferrals: 0,
                has_place: false,
            };
            self.links.resize_with(index + 1, idle);
        }
        &mut self.links[index]
    }

    /// The epoch of the link's connection, or of the next one if it has none.
    #[inline]
    pub fn epoch(&self, index: usize) -> Epoch {
        self.links.get(index).map_or(0, |link| link.epoch)
    }

    /// Asks for a connection, unless the link has one or is getting one.
    pub fn request(&mut self, index: usize, target: T, now: Instant) {
        let link = self.link(index);
        if link.state == State::Idle {
            link.target = Some(target);
            link.deferrals = 0;
            self.queue_dial(index, now);
        }
    }

    fn queue_dial(&mut self, index: usize, now: Instant) {
        self.links[index].state = State::Dialling;
        self.without_place.push_back(index);
        self.give_places(now);
    }

    fn give_places(&mut self, now: Instant) {
        while self.may_dial()
            && let Some(index) = self.without_place.pop_front()
        {
            let link = &mut self.links[index];
            if link.state == State::Dialling && !link.has_place {
                let submit = |target| self.dials.submit(target, index, now - self.born).ok();
                link.ticket = link.target.clone().and_then(submit);
                self.set_place(index, true);
            }
        }
    }

    /// Ends whatever dialling is under way.
    fn enter(&mut self, index: usize, state: State, now: Instant) {
        let link = self.link(index);
        let before = std::mem::replace(&mut link.state, state);
        if let Some(ticket) = link.ticket.take() {
            self.dials.answer(ticket, Answer::Done, now - self.born);
        }
        self.set_place(index, state == State::Connected);
        if before == State::Deferred {
            self.redials.retain(|&(_, deferred)| deferred != index);
        }
    }

    /// The next thing that is due. Ask until there is none, and again at [`Connector::deadline`].
    pub fn next_step(&mut self, now: Instant) -> Option<Step> {
        while let Some(position) = self.redials.iter().position(|&(due, _)| due <= now) {
            let (_, index) = self.redials.swap_remove(position);
            self.queue_dial(index, now);
        }
        self.give_places(now);
        let time = now - self.born;
        self.dials.expire(time);
        while let Some((ticket, index, end)) = self.dials.take_ended() {
            let is_current = self.links[index].ticket.take_if(|own| *own == ticket).is_some();
            if is_current && end == End::Answered(Answer::Lost) {
                return Some(Step::Unanswered(index));
            }
        }
        while let Some((ticket, &index)) = self.dials.admit(time) {
            if self.links[index].ticket == Some(ticket) {
                return Some(Step::Dial(index));
            }
            self.dials.answer(ticket, Answer::Done, time);
        }
        None
    }

    /// When the next step will be due.
    pub fn deadline(&mut self, now: Instant) -> Option<Instant> {
        let timeout = self.dials.expire(now - self.born).and_then(|time| self.born.checked_add(time));
        self.redials.iter().map(|&(due, _)| due).chain(timeout).min()
    }

    /// Our call has named its epoch to the peer.
    pub fn offer(&mut self, index: usize) {
        let link = self.link(index);
        if link.state == State::Dialling {
            link.state = State::Offered;
        }
    }

    /// The peer has declined our call, which is placed again later. False if it has done that too often.
    pub fn defer(&mut self, index: usize, now: Instant) -> bool {
        let (most, doublings) = if self.places == usize::MAX {
            (MOST_DEFERRALS, MOST_DEFERRALS)
        } else {
            (DEFERRALS_FOR_A_PLACE, 3)
        };
        let link = self.link(index);
        if link.deferrals >= most {
            return false;
        }
        let due = now + FIRST_DEFERRAL * (1 << link.deferrals.min(doublings));
        link.deferrals += 1;
        self.enter(index, State::Deferred, now);
        self.redials.push((due, index));
        true
    }

    /// Of two calls that cross, both ends keep the one with the later epoch, and else that of the lower worker id.
    pub fn judge(&mut self, index: usize, epoch: Epoch, has_lower_id: bool) -> Verdict {
        let is_connectionless = self.is_connectionless;
        let is_full = self.places_taken >= self.places;
        let link = self.link(index);
        match (link.state, epoch.wrapping_sub(link.epoch).cast_signed().cmp(&0)) {
            _ if is_full && !link.has_place => Verdict::Decline,
            (_, Less) if is_connectionless => Verdict::Decline,
            (_, Equal) if is_connectionless => Verdict::Accept,
            // The peer may have answered ours, and sent data.
            (State::Offered, Greater) if is_connectionless => Verdict::Replace,
            (State::Connected, Greater) => Verdict::Replace,
            (State::Connected, _) | (State::Offered, Less) => Verdict::Decline,
            (State::Offered, Equal) if has_lower_id => Verdict::Decline,
            _ => Verdict::Accept,
        }
    }

    /// The peer has accepted our call.
    pub fn establish(&mut self, index: usize, now: Instant) {
        self.enter(index, State::Connected, now);
    }

    /// We have accepted the peer's.
    pub fn accept(&mut self, index: usize, epoch: Epoch, now: Instant) {
        self.establish(index, now);
        self.links[index].epoch = epoch;
    }

    /// The peer has moved on, so the link's next connection is to have this epoch.
    pub fn skip_to(&mut self, index: usize, epoch: Epoch) {
        let link = self.link(index);
        link.epoch = epoch.wrapping_sub(link.has_used_epoch().into());
    }

    /// The link has no connection and no call any more.
    pub fn close(&mut self, index: usize, now: Instant) {
        let link = self.link(index);
        link.epoch = link.epoch.wrapping_add(link.has_used_epoch().into());
        self.enter(index, State::Idle, now);
    }
}

impl<T> LinkRecord<T> {
    fn has_used_epoch(&self) -> bool {
        matches!(self.state, State::Offered | State::Connected)
    }
}
