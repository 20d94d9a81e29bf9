//! Peers whose matching is left to their transport.
//!
//! A receive that names such a peer goes to its module. One from any source stays in the software matcher, and
//! so do those posted after it on its context. While a context has such receives, its messages are claimed from
//! the modules and matched here, like those of any other peer.

use crate::engine::{Chore, Core};
use crate::receive::{Body, Receive, Stage, Unexpected};
use crate::{Buffer, Engine, Failure, Handle, Outcome, Pattern, Started, Token, slots};
use hashbrown::HashMap;
use std::collections::VecDeque;
use weftline_bml::store::Stored;
use weftline_btl::{Card, Fault, PeerId};
use weftline_mtl::{Activity, Bounds, Claimed, Event, Module};

/// The token of a receive that only gets rid of a message. No key is 0.
const DISCARD: u64 = 0;

#[derive(Default)]
pub(crate) struct Offload {
    // Dropped first: they may be filling the staged buffers.
    pub matchers: Vec<Box<dyn Module>>,
    /// Where the receives that must be unpacked get their bytes.
    staged: HashMap<u64, Stored>,
    /// By context, the receives that are held in software, in the order posted. Ended ones stay until reached.
    held: HashMap<u32, VecDeque<u64>>,
    events: Vec<Event>,
    contexts: Vec<u32>,
}

impl Engine {
    /// The most that every module can express, if any has bounds.
    pub fn bounds(&self) -> Option<Bounds> {
        let all = self.core.offload.matchers.iter().map(|matcher| matcher.bounds());
        all.reduce(|a, b| Bounds::new(a.context.min(b.context), a.tag.min(b.tag), a.length.min(b.length)))
    }

    /// The same for the module that matches for this peer, if one does. It connects to the peer.
    pub fn bounds_for(&mut self, peer: PeerId) -> Option<Bounds> {
        self.touch(peer);
        self.core.matcher_of(peer).map(|matcher| matcher.bounds())
    }

    /// The worker has slept.
    pub fn wake(&mut self) {
        self.core.offload.matchers.iter_mut().for_each(|matcher| matcher.wake());
    }
}

impl Core {
    fn matcher_of(&mut self, peer: PeerId) -> Option<&mut Box<dyn Module>> {
        self.offload.matchers.get_mut(self.peers.link(peer)?.matcher?)
    }

    pub fn connect_matcher(&mut self, peer: PeerId, card: &Card) {
        if let (Some(address), Some(matcher)) = (self.peers.address(peer).cloned(), self.matcher_of(peer)) {
            matcher.connect(peer, &address, card);
        }
    }

    /// Begins a receive that has found no message in the software matcher.
    #[inline(never)]
    pub fn receive_beside_matchers(&mut self, pattern: Pattern, buffer: Buffer, token: Token) -> Started {
        let matcher = pattern.source().map(|peer| self.matcher_of(peer).map(|matcher| matcher.bounds()));
        if matcher
            .flatten()
            .is_some_and(|bounds| !bounds.allow(pattern.context(), pattern.tag().unwrap_or(0), 0))
        {
            return Started::Done(Outcome::failed(Failure::Bounds));
        }
        let key = self.receives.insert(Receive::new(buffer, Stage::Posted(pattern), token));
        let is_held = matcher != Some(None)
            && (self.offload.held.contains_key(&pattern.context()) || !self.hand_over(key, pattern));
        if is_held || matcher == Some(None) {
            self.posted.post(slots::index(key), pattern);
        }
        if is_held {
            let held = self.offload.held.entry(pattern.context()).or_default();
            if held.len() == held.capacity() {
                held.retain(|&key| {
                    self.receives.get(key).is_some_and(|receive| matches!(receive.stage, Stage::Posted(_)))
                });
                held.reserve(held.len());
            }
            held.push_back(key);
        }
        Started::Pending(Handle(key))
    }

    /// The memory that a module is to fill for a receive, of which at most `length` bytes are needed.
    fn room(&mut self, key: u64, length: usize) -> Option<*mut [u8]> {
        let buffer = self.receives.get(key)?.buffer;
        let length = length.min(buffer.len());
        buffer.region(0..length).or_else(|| {
            let staged = self.offload.staged.entry(key).or_insert_with(|| self.store.take_fixed(length));
            Some(&raw mut staged.bytes()[..length])
        })
    }

    /// Posts a receive with its source's module, if that has room.
    fn hand_over(&mut self, key: u64, pattern: Pattern) -> bool {
        let Some((peer, into)) = pattern.source().and_then(|peer| Some((peer, self.room(key, usize::MAX)?)))
        else {
            return false;
        };
        // SAFETY: the receive ends only when the module says so, or has quiesced the peer.
        let is_posted = self.matcher_of(peer).is_some_and(|matcher| unsafe {
            matcher.receive(peer, pattern.context(), pattern.tag(), into, key)
        });
        match self.receives.get(key).filter(|_| is_posted) {
            Some(receive) => receive.stage = Stage::Offloaded(peer),
            None => self.unstage(key),
        }
        is_posted
    }

    pub fn unstage(&mut self, key: u64) {
        self.offload.staged.remove(&key).into_iter().for_each(|stored| self.store.give_back(stored));
    }

    pub fn cancel_offloaded(&mut self, peer: PeerId, key: u64) {
        self.matcher_of(peer).into_iter().for_each(|matcher| matcher.cancel(key));
    }

    /// Gives a claimed message to the receive that it has matched. False if it was lost with its sender.
    pub fn receive_claimed(&mut self, key: u64, Claimed { peer, length, handle, .. }: Claimed) -> bool {
        self.receives.get(key).into_iter().for_each(|receive| receive.stage = Stage::Claimed(peer));
        let into =
            self.room(key, length).unwrap_or(std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0));
        // SAFETY: as for `hand_over`.
        let has_begun = self
            .matcher_of(peer)
            .is_some_and(|matcher| unsafe { matcher.receive_claimed(handle, into, key) });
        if !has_begun {
            self.unstage(key);
        }
        has_begun
    }

    pub fn discard(&mut self, claimed: Claimed) {
        self.receive_claimed(DISCARD, claimed);
    }

    /// Brings the messages that wait in the modules into the software matcher, and says whether there were any.
    pub fn drain(&mut self, peer: Option<PeerId>, context: Option<u32>) -> bool {
        let mut any = false;
        for index in 0..self.offload.matchers.len() {
            let is_concerned = peer
                .is_none_or(|peer| self.peers.link(peer).is_some_and(|link| link.matcher == Some(index)))
                && self.offload.matchers[index].bounds().allow(context.unwrap_or(0), 0, 0);
            while is_concerned && let Some(claimed) = self.offload.matchers[index].claim(peer, context) {
                let Claimed { peer, envelope, length, handle } = claimed;
                any = true;
                let receive =
                    self.posted.take(Pattern::of(peer, envelope)).and_then(|slot| self.receives.at(slot));
                match receive.map(|(key, _)| key) {
                    None => {
                        _ = self.wait(Unexpected {
                            peer,
                            envelope,
                            length,
                            send: None,
                            body: Body::Claimed(handle),
                        })
                    }
                    Some(key) if self.receive_claimed(key, claimed) => {}
                    Some(key) => _ = self.finish_receive(key, Outcome::failed(Failure::Lost(peer))),
                }
            }
        }
        any
    }

    /// The same for all of a context's messages, even if callers have to be introduced first.
    pub fn drain_wholly(&mut self, context: u32) {
        while !self.offload.matchers.is_empty() {
            self.drain(None, Some(context));
            self.offload.matchers.iter_mut().for_each(|matcher| matcher.wake());
            let Offload { matchers, events, .. } = &mut self.offload;
            matchers.iter_mut().for_each(|matcher| _ = matcher.poll(events));
            let has_callers = events.iter().any(|event| matches!(event, Event::Introduced(_)));
            if !(self.hear_matchers() && has_callers) {
                break;
            }
        }
    }

    /// Hands over the held receives that no earlier one from any source stands before. Says whether some are left.
    fn release_held(&mut self, context: u32) -> bool {
        let Some(mut held) = self.offload.held.remove(&context) else { return false };
        while let Some(&key) = held.front() {
            if let Some(Stage::Posted(pattern)) = self.receives.get(key).map(|receive| receive.stage) {
                if !self.hand_over(key, pattern) {
                    self.offload.held.insert(context, held);
                    return true;
                }
                self.posted.remove(slots::index(key), pattern);
            }
            held.pop_front();
        }
        false
    }

    #[inline(never)]
    pub fn poll_matchers(&mut self) -> bool {
        let Offload { matchers, events, .. } = &mut self.offload;
        let activity = matchers.iter_mut().map(|matcher| matcher.poll(events)).max();
        let mut happened = self.hear_matchers() || activity == Some(Activity::Busy);
        if activity > Some(Activity::Resting) && (self.closing || !self.offload.held.is_empty()) {
            let mut contexts = std::mem::take(&mut self.offload.contexts);
            contexts.extend(self.offload.held.keys());
            for context in contexts.drain(..) {
                happened |= self.release_held(context) && self.drain(None, Some(context));
            }
            self.offload.contexts = contexts;
            happened |= self.closing && self.drain(None, None);
        }
        happened
    }

    fn hear_matchers(&mut self) -> bool {
        let mut events = std::mem::take(&mut self.offload.events);
        let any = !events.is_empty();
        for event in events.drain(..) {
            match event {
                Event::Sent(key) => self.finish_send(key, None),
                Event::Received(key, envelope, length) => {
                    let Some(&mut Receive {
                        buffer,
                        stage: Stage::Offloaded(peer) | Stage::Claimed(peer),
                        ..
                    }) = self.receives.get(key)
                    else {
                        continue;
                    };
                    let mut outcome = Outcome::received(envelope, length, buffer.len());
                    buffer.mark_written(outcome.length);
                    if buffer.region(0..0).is_none() {
                        let staged = self
                            .offload
                            .staged
                            .get_mut(&key)
                            .and_then(|staged| staged.bytes().get(..outcome.length));
                        outcome.failure = if staged.is_some_and(|bytes| buffer.write(0, bytes.into())) {
                            outcome.failure
                        } else {
                            Some(Failure::Packing)
                        };
                        self.unstage(key);
                    }
                    self.hooks.matched(peer, envelope, length);
                    self.finish_receive(key, outcome);
                }
                Event::Cancelled(key) => {
                    self.unstage(key);
                    self.finish_receive(key, Outcome::failed(Failure::Cancelled));
                }
                Event::Lost(key) => {
                    if let Some(Stage::Claimed(peer)) = self.receives.get(key).map(|receive| receive.stage) {
                        self.unstage(key);
                        self.finish_receive(key, Outcome::failed(Failure::Lost(peer)));
                    }
                }
                Event::Introduced(address) => {
                    let peer = self.peers.add(address);
                    if self.peers.link(peer).is_none() {
                        self.open_link(peer);
                    }
                }
                Event::Down(peer, fault) => self.chores.push_back(Chore::Fail(peer, fault)),
                _ => {}
            }
        }
        self.offload.events = events;
        any
    }

    /// Ends the module's part in a peer. What one that has finished left behind can still be received.
    pub fn quiesce_matcher(&mut self, index: usize, peer: PeerId, fault: &Fault) {
        self.offload.matchers[index].quiesce(peer, &mut self.offload.events);
        self.hear_matchers();
        if *fault == Fault::Closed {
            self.drain(Some(peer), None);
        }
    }
}
