//! Hooks whose safe code breaks the rules about lent buffers.

use crate::lab::{ABORTED, as_program};
use weftline::{Config, Context, Rank, Tag, Worker};
use weftline_hook::btl::{self, Fault, Flow, Header, Key, Payload, Placement, Sink};
use weftline_hook::mtl::{self, Activity, Event};
use weftline_hook::{Card, Component, Frames, Hook, Matcher, PeerId, inner, inventory};

#[derive(Clone, Copy, PartialEq)]
enum Misdeed {
    KeepsKeys,
    PlacesEarly,
    ReusesPlacement,
    CancelsByItself,
}

inventory::submit! { Component::new("keeps", |_| Ok(()), |_| Ok(Box::new(Misdeed::KeepsKeys))) }
inventory::submit! { Component::new("hurries", |_| Ok(()), |_| Ok(Box::new(Misdeed::PlacesEarly))) }
inventory::submit! { Component::new("reuses", |_| Ok(()), |_| Ok(Box::new(Misdeed::ReusesPlacement))) }
inventory::submit! { Component::new("cancels", |_| Ok(()), |_| Ok(Box::new(Misdeed::CancelsByItself))) }

/// A placement, and the frame that it was given for.
type Placed = (Placement, PeerId, Header, usize);

struct Rogue<M> {
    inner: M,
    misdeed: Misdeed,
    last: Option<Placed>,
    cancelled: Vec<u64>,
}

impl Hook for Misdeed {
    fn wrap_frames(&mut self, _: &mut Card, inner: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        Frames::into_module(Rogue { inner, misdeed: *self, last: None, cancelled: Vec::new() })
    }

    fn wrap_matcher(&mut self, _: &mut Card, inner: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        Matcher::into_module(Rogue { inner, misdeed: *self, last: None, cancelled: Vec::new() })
    }
}

impl Frames for Rogue<Box<dyn btl::Module>> {
    inner!(btl::Module);

    fn deregister(&mut self, key: &Key) {
        if self.misdeed != Misdeed::KeepsKeys {
            self.inner.deregister(key);
        }
    }

    fn poll(&mut self, above: &mut dyn Sink) -> bool {
        let happened = self.inner.poll(&mut RogueSink { above, misdeed: self.misdeed, last: &mut self.last });
        if let Some((_, peer, header, length)) = self.last.filter(|_| self.misdeed == Misdeed::PlacesEarly) {
            above.placed(peer, header, length);
        }
        happened
    }
}

struct RogueSink<'a> {
    above: &'a mut dyn Sink,
    misdeed: Misdeed,
    last: &'a mut Option<Placed>,
}

impl Sink for RogueSink<'_> {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.above.frame(peer, header, payload)
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        if self.misdeed == Misdeed::ReusesPlacement && self.last.is_some() {
            return self.last.map(|(placement, ..)| placement);
        }
        let placement = self.above.place(peer, header, length)?;
        *self.last = Some((placement, peer, header, length));
        Some(placement)
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        self.above.placed(peer, header, length);
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        self.above.finished(peer, token);
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        self.above.introduced(address)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.above.down(peer, fault);
    }
}

impl Matcher for Rogue<Box<dyn mtl::Module>> {
    inner!(mtl::Module);

    fn cancel(&mut self, token: u64) {
        self.cancelled.push(token);
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        events.extend(self.cancelled.drain(..).map(Event::Cancelled));
        self.inner.poll(events)
    }
}

const VERDICT: &str = "a hook has given back a buffer that its transport is still using";

fn pair(config: Config) -> [Worker; 2] {
    let context = Context::new(config.set("btl_tcp_if_include", "lo")).unwrap();
    let mut workers = [0, 1].map(|rank| context.worker(Rank(rank)).unwrap());
    for index in 0..2 {
        let address = workers[1 - index].address().clone();
        workers[index].add_peer(address).unwrap();
    }
    workers
}

/// Sends two large messages, and checks that the second leaves the buffer of the first alone.
fn exchange(btl: &str, hook: &str) {
    let [mut sender, mut receiver] = pair(Config::new().set("btl", btl).set("hook", hook));
    let messages = [1_u8, 2].map(|byte| vec![byte; 4 << 20]);
    std::thread::scope(|scope| {
        scope.spawn(|| messages.iter().for_each(|message| sender.send(message, Rank(1), Tag(0)).unwrap()));
        let received = [(); 2].map(|()| receiver.recv_vec::<u8>(Rank(0), Tag(0)).unwrap().0);
        assert!(received == messages);
    });
}

#[test]
fn a_hook_that_keeps_a_key_alive_ends_the_process() {
    as_program(|| exchange("sm", "keeps"));
    lab!().ranks("@RANK").exits(ABORTED).says(VERDICT);
}

#[test]
fn a_hook_that_reports_a_frame_before_it_is_placed_ends_the_process() {
    as_program(|| exchange("tcp", "hurries"));
    lab!().ranks("@RANK").exits(ABORTED).says(VERDICT);
}

#[test]
fn a_placement_that_a_hook_has_kept_is_not_used_again() {
    as_program(|| exchange("tcp", "reuses"));
    lab!().ranks("@RANK").quiet();
}

#[test]
fn a_hook_that_cancels_what_the_provider_still_has_ends_the_process() {
    as_program(|| {
        let config = Config::new().set("btl", "self").set("mtl", "ofi").set("hook", "cancels");
        let [mut worker, _peer] = pair(config.set("common_ofi_provider_include", "tcp"));
        let receiving = worker.irecv(vec![0_u8; 8], Rank(1), Tag(0));
        worker.cancel(&receiving);
        let _ = worker.wait(receiving);
    });
    lab!().ranks("@RANK").exits(ABORTED).says(VERDICT);
}
