//! Two ends on a simulated network, which loses and reorders what they say while a storm lasts.

use super::*;
use fastrand::Rng;

const TIMEOUT: Duration = Duration::from_secs(4);
const STORM: u32 = 300;
const CALM: u32 = 600;

fn connector(is_connectionless: bool, now: Instant) -> Connector<u8> {
    Connector::new(
        Policy { window: 3, target_window: 2, timeout: TIMEOUT, attempts: 8, is_connectionless },
        now,
    )
}

/// Each names a call, as a socket or a queue pair would. A connectionless transport has only the epoch.
#[derive(Clone, Copy, Debug)]
enum Packet {
    Call(u32, Epoch),
    Accepted(u32, Epoch),
    Declined(u32),
    /// What an end that has a connection sends now and then.
    Data(u32, Epoch),
    Reset(u32, Epoch),
}

struct Side {
    connector: Connector<u8>,
    is_lower: bool,
    call: Option<u32>,
    connection: Option<u32>,
    /// The epochs of the connections that it has had.
    epochs: Vec<Epoch>,
    sent: Vec<Packet>,
}

impl Side {
    fn close(&mut self, now: Instant) {
        self.connector.close(0, now);
        self.call = None;
        self.connection = None;
    }

    fn connect(&mut self, call: u32, epoch: Epoch, now: Instant) {
        self.connector.accept(0, epoch, now);
        self.call = None;
        if self.connection.replace(call).is_none() {
            self.epochs.push(epoch);
        }
    }

    fn work(&mut self, fresh_call: u32, now: Instant) {
        while let Some(step) = self.connector.next_step(now) {
            assert_eq!(self.connection, None, "a link that is connected is not dialled");
            if step == Step::Unanswered(0) {
                return self.close(now);
            }
            self.connector.offer(0);
            self.sent.push(Packet::Call(*self.call.get_or_insert(fresh_call), self.connector.epoch(0)));
        }
        self.sent.extend(self.connection.map(|call| Packet::Data(call, self.connector.epoch(0))));
    }

    fn on_by_connection(&mut self, packet: Packet, now: Instant) {
        match packet {
            Packet::Call(call, epoch) if self.connection == Some(call) => {
                self.sent.push(Packet::Accepted(call, epoch))
            }
            Packet::Call(call, epoch) => match self.connector.judge(0, epoch, self.is_lower) {
                Verdict::Decline => self.sent.push(Packet::Declined(call)),
                verdict => {
                    assert_eq!(verdict == Verdict::Replace, self.connection.is_some());
                    self.close(now);
                    self.connect(call, epoch, now);
                    self.sent.push(Packet::Accepted(call, epoch));
                }
            },
            Packet::Accepted(call, epoch) if self.call == Some(call) => self.connect(call, epoch, now),
            Packet::Declined(call) if self.call == Some(call) => {
                self.call = None;
                if !self.connector.defer(0, now) {
                    self.close(now);
                }
            }
            Packet::Data(call, epoch) if ![self.call, self.connection].contains(&Some(call)) => {
                self.sent.push(Packet::Reset(call, epoch));
            }
            Packet::Reset(call, _) if self.connection == Some(call) => self.close(now),
            _ => {}
        }
    }

    fn on_by_epoch(&mut self, packet: Packet, now: Instant) {
        let (Packet::Call(_, epoch)
        | Packet::Accepted(_, epoch)
        | Packet::Data(_, epoch)
        | Packet::Reset(_, epoch)) = packet
        else {
            return;
        };
        match (self.connector.judge(0, epoch, self.is_lower), packet) {
            (Verdict::Decline, Packet::Reset(..)) => {}
            (Verdict::Decline, _) => self.sent.push(Packet::Reset(0, self.connector.epoch(0))),
            (Verdict::Replace, _) => {
                self.connector.skip_to(0, epoch);
                self.close(now);
            }
            (Verdict::Accept, Packet::Call(..)) => {
                self.connect(0, epoch, now);
                self.sent.push(Packet::Accepted(0, epoch));
            }
            (Verdict::Accept, Packet::Accepted(..)) if self.call.is_some() => self.connect(0, epoch, now),
            (Verdict::Accept, _) if self.call.or(self.connection).is_none() => {
                self.connector.skip_to(0, epoch)
            }
            (Verdict::Accept, _) => {}
        }
    }
}

/// Gives the two ends after `storm` steps of faults, and a calm in which both ask for a connection.
fn simulate(seed: u64, is_connectionless: bool, storm: u32) -> [Side; 2] {
    let (mut rng, mut now) = (Rng::with_seed(seed), Instant::now());
    let mut sides = [true, false].map(|is_lower| {
        let mut connector = connector(is_connectionless, now);
        connector.skip_to(0, rng.u16(..4).wrapping_sub(2));
        Side { connector, is_lower, call: None, connection: None, epochs: Vec::new(), sent: Vec::new() }
    });
    for step in 0..storm + CALM {
        let is_stormy = step < storm;
        now += Duration::from_millis(rng.u64(..if is_stormy { 400 } else { 30 }));
        let own = rng.usize(..2);
        let [side, other] = sides.get_disjoint_mut([own, 1 - own]).unwrap();
        if is_stormy && rng.u8(..12) == 0 {
            side.close(now);
        }
        if rng.bool() {
            side.connector.request(0, 0, now);
        }
        side.work(step + 1, now);
        if is_stormy {
            rng.shuffle(&mut other.sent);
            other.sent.retain(|_| rng.u8(..4) > 0);
        }
        let count = if rng.bool() { other.sent.len() } else { rng.usize(..=other.sent.len()) };
        for packet in other.sent.drain(..count) {
            if is_connectionless {
                side.on_by_epoch(packet, now);
            } else {
                side.on_by_connection(packet, now);
            }
        }
    }
    sides
}

fn assert_agree([a, b]: &[Side; 2], seed: u64) {
    assert!(a.connection.is_some(), "seed {seed}: no connection");
    assert_eq!((a.connection, a.connector.epoch(0)), (b.connection, b.connector.epoch(0)), "seed {seed}");
}

#[test]
fn ends_that_dial_each_other_make_one_connection_and_keep_it() {
    for seed in 0..2000 {
        let sides = simulate(seed, false, 0);
        assert_agree(&sides, seed);
        assert_eq!(sides.map(|side| side.epochs.len()), [1, 1], "seed {seed}");
    }
}

#[test]
fn both_ends_settle_on_one_connection_after_any_faults() {
    for seed in 0..2000 {
        assert_agree(&simulate(seed, false, STORM), seed);
    }
}

#[test]
fn a_connectionless_link_settles_too_and_never_uses_an_epoch_twice() {
    for seed in 0..2000 {
        let sides = simulate(seed, true, STORM);
        assert_agree(&sides, seed);
        for side in sides {
            assert!(side.epochs.is_sorted_by(|a, b| b.wrapping_sub(*a).cast_signed() > 0), "seed {seed}");
        }
    }
}

#[test]
fn calls_wait_for_the_windows_and_time_out_after_their_attempts() {
    let began = Instant::now();
    let mut connector = connector(false, began);
    for (link, host) in [0, 0, 0, 1, 1].into_iter().enumerate() {
        connector.request(link, host, began);
    }
    let first: Vec<_> = std::iter::from_fn(|| connector.next_step(began)).collect();
    assert_eq!(first, [0, 3, 1].map(Step::Dial));
    for link in 1..5 {
        connector.close(link, began);
    }
    let (mut now, mut steps) = (began, Vec::new());
    while let Some(due) = connector.deadline(now) {
        now = due;
        steps.extend(std::iter::from_fn(|| connector.next_step(now)));
    }
    assert_eq!((steps, now - began), ([&[Step::Dial(0); 7][..], &[Step::Unanswered(0)]].concat(), TIMEOUT));
}
