//! The life of one rail's connection to one peer: when to dial, how long to back off, and what to report.
//!
//! It does no I/O and is handed the time, and it is the same for every transport.

use super::wire::Sequence;
use weftline_btl::Fault;

pub const MILLISECOND: u64 = 1_000_000;
/// The longest wait between attempts on a rail that has worked, or while no rail reaches the peer.
pub const SHORT_BACKOFF: u64 = 1000 * MILLISECOND;
/// The same for a spare rail that never has.
const LONG_BACKOFF: u64 = 60_000 * MILLISECOND;
/// A failure is reported this late, since it is no news if the peer turns out to have ended.
const REPORT_DELAY: u64 = 50 * MILLISECOND;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unused,
    /// To be dialled as soon as its module is free.
    DialDue,
    /// Its module has been asked to connect.
    Dialled,
    /// It has failed, and waits until this time.
    Backoff(u64),
}

/// What the user is to be told.
#[derive(Debug, PartialEq)]
pub enum Report {
    Down(String),
    Up,
}

/// How far the closing of an idle connection has come. Both ends may ask at once.
#[derive(Default)]
pub struct Release {
    pub has_asked: bool,
    /// The peer has agreed to our request, when this was the frame expected of it.
    pub granted_at: Option<Sequence>,
    pub owes_grant: bool,
    /// The peer may close the connection at any moment, which is then no failure.
    pub has_granted: bool,
}

#[derive(Default)]
pub struct Connection {
    state: State,
    pub release: Release,
    /// Why it failed, until it is back.
    fault: Option<Fault>,
    /// Whether the present connection has carried a frame.
    is_established: bool,
    has_worked: bool,
    /// Whether the peer has closed a connection since the last that worked. No firewall does that.
    has_hung_up: bool,
    /// The attempts to connect that have failed in a row.
    failed_dials: u32,
    /// The failure that has yet to be reported, and when that is due.
    pending_report: Option<(String, u64)>,
    is_reported_down: bool,
}

impl Connection {
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn is_unused(&self) -> bool {
        self.state == State::Unused
    }

    #[inline]
    pub fn is_dialled(&self) -> bool {
        self.state == State::Dialled
    }

    #[inline]
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// Whether it has failed, and is being connected again.
    #[inline]
    pub fn is_reconnecting(&self) -> bool {
        self.is_dialled() && self.fault.is_some()
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked
    }

    pub fn has_hung_up(&self) -> bool {
        self.has_hung_up
    }

    pub fn has_failed_to_dial(&self) -> bool {
        self.failed_dials > 0
    }

    /// Whether the last attempt was answered with "nobody listens here".
    pub fn is_refused(&self) -> bool {
        matches!(self.fault, Some(Fault::Missed(_)))
    }

    /// Whether [`Connection::tick`] has anything to wait for.
    pub fn needs_timer(&self) -> bool {
        self.fault.is_some() || self.pending_report.is_some() || self.is_reported_down
    }

    /// A frame is to take this rail.
    #[inline]
    pub fn request(&mut self) {
        if self.state == State::Unused {
            self.state = State::DialDue;
        }
    }

    /// The peer has dialled in, so any backoff is over.
    pub fn accept(&mut self) {
        if self.state != State::Dialled {
            self.state = State::DialDue;
        }
    }

    /// Whether the module is to be asked to connect now.
    #[inline]
    pub fn take_dial(&mut self) -> bool {
        let is_due = self.state == State::DialDue;
        if is_due {
            self.state = State::Dialled;
        }
        is_due
    }

    /// The module has taken or delivered a frame, which it does only over a connection.
    pub fn establish(&mut self) {
        self.is_established = true;
        self.has_worked = true;
        self.has_hung_up = false;
        self.failed_dials = 0;
        self.fault = None;
    }

    /// Both ends have agreed to close it. A refusal of the next call means that the peer has ended meanwhile.
    pub fn retire(&mut self) {
        *self = Self { has_hung_up: true, is_reported_down: self.is_reported_down, ..Self::default() };
    }

    pub fn fail(&mut self, fault: Fault, now: u64) {
        self.release = Release::default();
        // A peer that has finished refuses calls, and its close frame may be lying unread on another rail.
        let is_news = self.has_worked || !matches!(fault, Fault::Missed(_));
        if is_news && self.fault.is_none() && self.pending_report.is_none() {
            self.pending_report = Some((fault.to_string(), now + REPORT_DELAY));
        }
        self.failed_dials = if self.is_established { 0 } else { self.failed_dials.saturating_add(1) };
        self.is_established = false;
        self.has_hung_up |= matches!(fault, Fault::Hangup(_));
        self.fault = Some(fault);

        let longest = if self.has_worked { SHORT_BACKOFF } else { LONG_BACKOFF };
        let backoff = MILLISECOND << (2 * self.failed_dials.min(10));
        self.state = State::Backoff(now + backoff.min(longest));
    }

    /// No rail reaches the peer, so this one is not left alone for long.
    pub fn retry_soon(&mut self, now: u64) {
        if let State::Backoff(until) = &mut self.state {
            *until = (now + SHORT_BACKOFF).min(*until);
        }
    }

    /// Ends a backoff that is over, and says when more will be due.
    pub fn tick(&mut self, now: u64) -> Option<u64> {
        if matches!(self.state, State::Backoff(until) if until <= now) {
            self.state = State::DialDue;
        }
        let retry = if let State::Backoff(until) = self.state { Some(until) } else { None };
        let report = self.pending_report.as_ref().map(|&(_, due)| due);
        retry.into_iter().chain(report).min()
    }

    pub fn take_report(&mut self, now: u64) -> Option<Report> {
        if let Some((cause, _)) = self.pending_report.take_if(|(_, due)| *due <= now) {
            self.is_reported_down = true;
            return Some(Report::Down(cause));
        }
        let is_back = self.fault.is_none() && std::mem::take(&mut self.is_reported_down);
        is_back.then_some(Report::Up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of the attempts in the first `seconds`, each of which fails at once.
    fn attempts(mut connection: Connection, seconds: u64) -> Vec<u64> {
        let mut times = Vec::new();
        let mut now = 0;
        while now < seconds * 1000 * MILLISECOND {
            connection.fail(Fault::Rail("no answer".into()), now);
            while !connection.take_dial() {
                now += MILLISECOND;
                connection.tick(now);
            }
            times.push(now / MILLISECOND);
        }
        times
    }

    #[test]
    fn a_rail_that_has_worked_is_tried_again_at_once_and_then_every_second() {
        let mut connection = Connection::default();
        connection.establish();
        assert_eq!(attempts(connection, 3), [1, 5, 21, 85, 341, 1341, 2341, 3341]);
    }

    #[test]
    fn a_rail_that_never_worked_backs_off_to_a_minute() {
        assert!(attempts(Connection::default(), 100).ends_with(&[21_844, 81_844, 141_844]));
    }

    #[test]
    fn an_outage_is_reported_once_and_so_is_its_end() {
        let mut connection = Connection::default();
        connection.establish();
        connection.fail(Fault::Rail("reset".into()), 0);
        assert_eq!(connection.take_report(0), None);
        connection.fail(Fault::Rail("no answer".into()), REPORT_DELAY);
        assert_eq!(connection.take_report(REPORT_DELAY), Some(Report::Down("reset".into())));
        assert_eq!(connection.take_report(SHORT_BACKOFF), None);
        connection.establish();
        assert_eq!(connection.take_report(SHORT_BACKOFF), Some(Report::Up));
        assert!(!connection.needs_timer());
    }
}
