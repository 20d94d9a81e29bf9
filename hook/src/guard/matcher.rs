//! The guard around a transport that matches tags.

use super::{Guard, Name};
use crate::mtl::{self, Activity, Claimed, Envelope, Event, Fault};
use crate::{Matcher, PeerId, inner};

impl Guard<Box<dyn mtl::Module>> {
    /// Passes on the events that a call gives, but for those that end a request which the module does not have.
    fn pass_on<T>(
        &mut self,
        events: &mut Vec<Event>,
        call: impl FnOnce(&mut dyn mtl::Module, &mut Vec<Event>) -> T,
    ) -> T {
        let mut new = Vec::new();
        let result = call(&mut *self.inner, &mut new);
        events.extend(new.into_iter().filter(|event| self.hear(event)));
        result
    }

    fn hear(&mut self, event: &Event) -> bool {
        match *event {
            Event::Sent(token) => self.loans.end(Name::Send(token)),
            Event::Received(token, ..) | Event::Cancelled(token) | Event::Lost(token) => {
                self.loans.end(Name::Receive(token)) || self.loans.end(Name::ReceiveClaimed(token))
            }
            Event::Down(peer, ref fault) => {
                self.has_finished.entry(peer).or_insert(*fault == Fault::Closed);
                true
            }
            _ => true,
        }
    }
}

impl Matcher for Guard<Box<dyn mtl::Module>> {
    inner!(mtl::Module);

    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        let send = || unsafe { self.inner.send(peer, envelope, bytes, synchronous, token) };
        let (has_ended, loan) = self.side.lend(bytes, send);
        if !has_ended {
            self.loans.add(Name::Send(token), peer, loan);
        }
        has_ended
    }

    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        let receive = || unsafe { self.inner.receive(peer, context, tag, into, token) };
        let (is_posted, loan) = self.side.lend(into, receive);
        if is_posted {
            self.loans.add(Name::Receive(token), peer, loan);
        }
        is_posted
    }

    fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed> {
        let claimed = self.inner.claim(peer, context)?;
        self.claims.insert(claimed.handle, claimed.peer);
        Some(claimed)
    }

    unsafe fn receive_claimed(&mut self, handle: u64, into: *mut [u8], token: u64) -> bool {
        let Some(peer) = self.claims.remove(&handle) else { return false };
        // SAFETY: the promise is the same.
        let receive = || unsafe { self.inner.receive_claimed(handle, into, token) };
        let (has_begun, loan) = self.side.lend(into, receive);
        if has_begun {
            self.loans.add(Name::ReceiveClaimed(token), peer, loan);
        }
        has_begun
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        self.pass_on(events, |module, events| module.poll(events))
    }

    fn quiesce(&mut self, peer: PeerId, events: &mut Vec<Event>) {
        self.pass_on(events, |module, events| module.quiesce(peer, events));
        // What a peer sent before it finished can still be received.
        let has_finished = self.has_finished.get(&peer) == Some(&true);
        self.loans.end_all(peer, |name| !(has_finished && matches!(name, Name::ReceiveClaimed(_))));
    }
}
