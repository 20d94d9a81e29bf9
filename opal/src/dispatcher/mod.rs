//! Admits requests under two windows, one overall and one for each target.
//!
//! It does no I/O and is handed the time. Its user submits requests, sends each that [`Dispatcher::admit`]
//! gives, reports what came back, and collects the ends. Every step costs the same however many wait.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

/// The limits. The default has none, and passes everything straight through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The requests in flight in all, or 0 for any number.
    pub window: usize,
    /// The same for one target.
    pub target_window: usize,
    /// How long an attempt may go unanswered.
    pub timeout: Option<Duration>,
    /// The further attempts after a timeout.
    pub retries: u32,
    /// The total time that may be lost to timeouts, past which whatever is queued is abandoned.
    pub budget: Option<Duration>,
}

/// Names a request through all of its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// What came of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The target did what was asked.
    Done,
    /// The target answered with this error status.
    Status(u32),
    /// The request could not be sent, or the way to the target failed.
    Transport,
    /// The transport says that no answer will come. It counts as a timeout.
    Lost,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// With its last attempt's answer, which is [`Answer::Lost`] if all of them timed out.
    Answered(Answer),
    /// It was in flight when a new pass began, and its answer is to be disregarded.
    Stale,
    /// It was still queued when a new pass began.
    Superseded,
    /// It was queued when the budget ran out.
    Abandoned,
    /// It was queued when the queue was cleared.
    Cleared,
}

/// What a caller that waits until idle should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Stop: every request has ended.
    Idle,
    /// Wait for answers until this time, and ask again.
    Busy(Duration),
    /// Give up: nothing has moved for too long.
    Stalled {
        /// The requests that are stuck in the queue.
        queued: usize,
        /// Those that are stuck in flight.
        in_flight: usize,
    },
}

struct Request<T, R> {
    target: T,
    body: R,
    pass: u32,
    attempts: u32,
    /// When the attempt in flight was sent.
    sent: Option<Duration>,
}

#[derive(Default)]
struct Target {
    /// Those that timed out go first, since they were submitted first.
    retries: VecDeque<Ticket>,
    fresh: VecDeque<Ticket>,
    in_flight: usize,
    is_ready: bool,
}

/// Requests of type `R` for targets of type `T`. Times are measured from any fixed moment.
pub struct Dispatcher<T, R> {
    limits: Limits,
    requests: HashMap<Ticket, Request<T, R>>,
    targets: HashMap<T, Target>,
    /// The targets that have a request waiting and room for it, in turn.
    ready: VecDeque<T>,
    /// Attempts in the order sent, which is the order of their deadlines. Answered ones are skipped.
    attempts: VecDeque<(Ticket, u32)>,
    ended: VecDeque<(Ticket, R, End)>,
    in_flight: usize,
    last_ticket: u64,
    pass: u32,
    wants_new_pass: bool,
    lost: Duration,
    last_movement: Duration,
}

fn has_room(in_flight: usize, window: usize) -> bool {
    window == 0 || in_flight < window
}

impl<T: Clone + Eq + Hash, R> Dispatcher<T, R> {
    /// An idle dispatcher.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            requests: HashMap::new(),
            targets: HashMap::new(),
            ready: VecDeque::new(),
            attempts: VecDeque::new(),
            ended: VecDeque::new(),
            in_flight: 0,
            last_ticket: 0,
            pass: 0,
            wants_new_pass: false,
            lost: Duration::ZERO,
            last_movement: Duration::ZERO,
        }
    }

    /// Queues a request, which will end exactly once. It is given back if the budget has run out.
    pub fn submit(&mut self, target: T, body: R, now: Duration) -> Result<Ticket, R> {
        if self.is_exhausted() {
            return Err(body);
        }
        if self.requests.is_empty() {
            self.last_movement = now;
        }
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        self.targets.entry(target.clone()).or_default().fresh.push_back(ticket);
        self.review(&target);
        self.requests.insert(ticket, Request { target, body, pass: self.pass, attempts: 0, sent: None });
        Ok(ticket)
    }

    /// Puts a target in turn if it can send, and forgets it if it has nothing left.
    fn review(&mut self, name: &T) {
        let Some(target) = self.targets.get_mut(name).filter(|target| !target.is_ready) else { return };
        let waiting = !(target.retries.is_empty() && target.fresh.is_empty());
        if waiting && has_room(target.in_flight, self.limits.target_window) {
            target.is_ready = true;
            self.ready.push_back(name.clone());
        } else if !waiting && target.in_flight == 0 {
            self.targets.remove(name);
        }
    }

    /// The next request to send, if the windows have room.
    pub fn admit(&mut self, now: Duration) -> Option<(Ticket, &R)> {
        let name = has_room(self.in_flight, self.limits.window).then(|| self.ready.pop_front())??;
        let target = self.targets.get_mut(&name)?;
        let ticket = target.retries.pop_front().or_else(|| target.fresh.pop_front())?;
        (target.in_flight, target.is_ready) = (target.in_flight + 1, false);
        (self.in_flight, self.last_movement) = (self.in_flight + 1, now);
        self.review(&name);
        let request = self.requests.get_mut(&ticket)?;
        (request.attempts, request.sent) = (request.attempts + 1, Some(now));
        self.attempts.extend(self.limits.timeout.map(|_| (ticket, request.attempts)));
        Some((ticket, &request.body))
    }

    /// Reports what came of a request in flight, which frees its slots. False if it is not in flight.
    pub fn answer(&mut self, ticket: Ticket, answer: Answer, now: Duration) -> bool {
        let Some(request) = self.requests.get_mut(&ticket) else { return false };
        let Some(sent) = request.sent.take() else { return false };
        let (name, stale) = (request.target.clone(), request.pass != self.pass);
        let may_retry = answer == Answer::Lost && !stale && request.attempts <= self.limits.retries;
        (self.in_flight, self.last_movement) = (self.in_flight - 1, now);
        if answer == Answer::Lost {
            self.lost += now.saturating_sub(sent);
        }
        let target = self.targets.entry(name.clone()).or_default();
        target.in_flight -= 1;
        if may_retry {
            target.retries.push_back(ticket);
        } else {
            self.end(ticket, if stale { End::Stale } else { End::Answered(answer) });
        }
        self.review(&name);
        if self.is_exhausted() {
            self.end_queued(End::Abandoned);
        }
        true
    }

    /// The same, for a failure that casts doubt on the whole pass. A stale answer casts none.
    pub fn answer_and_ask_for_new_pass(&mut self, ticket: Ticket, answer: Answer, now: Duration) -> bool {
        let current = self.requests.get(&ticket).is_some_and(|request| request.pass == self.pass);
        let answered = self.answer(ticket, answer, now);
        self.wants_new_pass |= answered && current;
        answered
    }

    /// Whether an answer has asked for a new pass since this one began.
    pub fn wants_new_pass(&self) -> bool {
        self.wants_new_pass
    }

    /// Begins a new pass. Older requests are not sent, and those in flight keep their slots until they end.
    pub fn new_pass(&mut self) {
        (self.pass, self.wants_new_pass) = (self.pass + 1, false);
        self.end_queued(End::Superseded);
    }

    /// Ends every request that is not in flight.
    pub fn clear(&mut self) {
        self.end_queued(End::Cleared);
    }

    fn end(&mut self, ticket: Ticket, end: End) {
        self.ended.extend(self.requests.remove(&ticket).map(|request| (ticket, request.body, end)));
    }

    fn end_queued(&mut self, end: End) {
        if self.requests.len() == self.in_flight {
            return;
        }
        let mut queued = Vec::new();
        self.ready.clear();
        self.targets.retain(|_, target| {
            queued.extend(target.retries.drain(..).chain(target.fresh.drain(..)));
            target.is_ready = false;
            target.in_flight > 0
        });
        queued.sort_unstable();
        for ticket in queued {
            self.end(ticket, end);
        }
    }

    /// Whether the time lost to timeouts has passed the budget.
    pub fn is_exhausted(&self) -> bool {
        self.limits.budget.is_some_and(|budget| self.lost > budget)
    }

    /// Times out the attempts that are due, and says when the next will be.
    pub fn expire(&mut self, now: Duration) -> Option<Duration> {
        while let Some(&(ticket, attempt)) = self.attempts.front() {
            if let Some(sent) = self
                .requests
                .get(&ticket)
                .filter(|request| request.attempts == attempt)
                .and_then(|request| request.sent)
            {
                let deadline = sent.saturating_add(self.limits.timeout?);
                if deadline > now {
                    return Some(deadline);
                }
                self.answer(ticket, Answer::Lost, now);
            }
            self.attempts.pop_front();
        }
        None
    }

    /// A request that has ended, and how.
    pub fn take_ended(&mut self) -> Option<(Ticket, R, End)> {
        self.ended.pop_front()
    }

    /// One step of waiting until idle. It is a stall when nothing was sent or answered for `stall_timeout`.
    pub fn activity(&mut self, now: Duration, stall_timeout: Duration) -> Activity {
        let next_timeout = self.expire(now);
        let give_up = self.last_movement.saturating_add(stall_timeout);
        if self.requests.is_empty() {
            Activity::Idle
        } else if now >= give_up {
            Activity::Stalled { queued: self.requests.len() - self.in_flight, in_flight: self.in_flight }
        } else if !self.ready.is_empty() && has_room(self.in_flight, self.limits.window) {
            Activity::Busy(now)
        } else {
            Activity::Busy(next_timeout.map_or(give_up, |timeout| timeout.min(give_up)))
        }
    }
}
