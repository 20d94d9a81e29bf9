//! Peers whose matching is left to their transport.
//!
//! A receive that names such a peer goes to its module. One from any source, or with a mask that MPI has not, stays in
//! the software matcher, and so do those posted after it on its context. While a context has such receives, its messages
//! are claimed from the modules and matched here, like those of any other peer.

mod tunnel;

pub use tunnel::message_bounds;

use crate::buffer::Buffer;
use crate::matcher::Pattern;
use crate::parts::{Parts, Task};
use crate::receiver::{Body, Receive, Receiver, Stage, Unexpected};
use crate::records::Room;
use crate::types::{Failure, Handle, Outcome, Started};
use hashbrown::HashMap;
use std::collections::VecDeque;
use tunnel::Tunnel;
use weftline_bml::store::{Store, Stored};
use weftline_bml::{Bml, Handler, Opened, Path, PeerMap};
use weftline_btl::{Card, Fault, PeerId};
use weftline_mtl::{Activity, Bounds, Claimed, Envelope, Event, Module};

/// The token of a receive that only gets rid of a message. No key is 0.
const DISCARD: u64 = 0;

#[derive(Default)]
pub struct Offload {
    // Dropped first: they may be filling the staged buffers.
    modules: Vec<Box<dyn Module>>,
    /// The index of each peer's module. It stays when the peer is lost, for the messages that it has left.
    module_of_peer: PeerMap<usize>,
    /// For each peer that its module has reported down, whether it had finished.
    has_finished: PeerMap<bool>,
    tunnel: Option<Tunnel>,
    /// Where the receives that must be unpacked get their bytes.
    staged: HashMap<u64, Stored>,
    store: Store,
    /// By context, the receives that are held in software, in the order posted. Ended ones stay until reached.
    held: HashMap<u32, VecDeque<u64>>,
    /// Kept for their capacity.
    events: Vec<Event>,
    contexts: Vec<u32>,
}

impl Offload {
    pub fn new(modules: Vec<Box<dyn Module>>) -> Self {
        Self { modules, ..Self::default() }
    }

    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        self.modules.is_empty()
    }

    pub fn module_of(&mut self, peer: PeerId) -> Option<&mut Box<dyn Module>> {
        self.modules.get_mut(*self.module_of_peer.get(peer)?)
    }

    pub fn connect(&mut self, peer: PeerId, module: usize, card: &Card, bml: &Bml) {
        if self.module_of_peer.get(peer).is_none()
            && let Some(address) = bml.address(peer)
        {
            self.module_of_peer.insert(peer, module);
            self.modules[module].connect(peer, address, card);
        }
    }

    /// Gives a peer that is behind a module an endpoint through it, unless a rail reaches the peer.
    pub fn open_tunnel(&mut self, peer: PeerId, bml: &mut Bml) {
        if self.module_of_peer.get(peer).is_some() {
            bml.add_last_resort(peer, || Box::new(self.tunnel.get_or_insert_default().sender.clone()));
        }
    }

    /// What a peer's end is to count as, unless that is still to be seen. Only its module can say that it has
    /// finished, since that may hold messages which can then still be received.
    pub fn judge(&self, peer: PeerId, fault: Fault) -> Option<Fault> {
        match (self.module_of_peer.get(peer), self.has_finished.get(peer), fault) {
            (Some(_), Some(true), _) => Some(Fault::Closed),
            (Some(_), None, Fault::Closed | Fault::Missed(_)) | (Some(_), Some(false), Fault::Closed) => None,
            (.., fault) => Some(fault),
        }
    }

    /// The most that every module can express, if there is any.
    pub fn bounds(&self) -> Option<Bounds> {
        let each = self.modules.iter().map(|module| message_bounds(&**module));
        each.reduce(|a, b| Bounds::new(a.context.min(b.context), a.tag.min(b.tag), a.length.min(b.length)))
    }

    pub fn wake(&mut self) {
        self.modules.iter_mut().for_each(|module| module.wake());
    }

    pub fn flush(&mut self) -> bool {
        self.modules.iter_mut().all(|module| module.flush())
    }

    /// Begins a receive that has found no message in the software matcher.
    #[inline(never)]
    pub fn receive(
        &mut self,
        pattern: Pattern,
        buffer: Buffer,
        room: Option<Room>,
        receiver: &mut Receiver,
    ) -> Started {
        if !pattern.has_one_context() {
            return Started::Done(Outcome::failed(Failure::Bounds));
        }
        if let Some(peer) = pattern.source() {
            let Some(module) = self.module_of(peer) else {
                return Started::Pending(Handle(receiver.post(pattern, buffer, room)));
            };
            if !message_bounds(&**module).allow(pattern.context(), pattern.tag().flatten().unwrap_or(0), 0) {
                return Started::Done(Outcome::failed(Failure::Bounds));
            }
        }
        let key = receiver.receives.insert(Receive { buffer, stage: Stage::Posted(pattern) }, room);
        if self.held.contains_key(&pattern.context()) || !self.hand_over(key, pattern, receiver) {
            self.hold(key, pattern, receiver);
        }
        Started::Pending(Handle(key))
    }

    fn hold(&mut self, key: u64, pattern: Pattern, receiver: &mut Receiver) {
        receiver.post_existing(key, pattern);
        let held = self.held.entry(pattern.context()).or_default();
        if held.len() == held.capacity() {
            held.retain(|&key| receiver.posted_pattern(key).is_some());
            held.reserve(held.len());
        }
        held.push_back(key);
    }

    /// The memory that a module is to fill for a receive, of which at most `length` bytes are needed.
    fn destination(&mut self, key: u64, buffer: Buffer, length: usize) -> *mut [u8] {
        let length = length.min(buffer.len());
        buffer.region(0..length).unwrap_or_else(|| {
            let staged = self.staged.entry(key).or_insert_with(|| self.store.take_fixed(length));
            &raw mut staged.bytes()[..length]
        })
    }

    /// Posts a receive with its source's module, if that has room.
    fn hand_over(&mut self, key: u64, pattern: Pattern, receiver: &mut Receiver) -> bool {
        let (Some(peer), Some(tag), Some(receive)) =
            (pattern.source(), pattern.tag(), receiver.receives.get(key))
        else {
            return false;
        };
        let into = self.destination(key, receive.buffer, usize::MAX);
        // SAFETY: the receive ends only when the module says so, or has quiesced the peer.
        let is_posted = self
            .module_of(peer)
            .is_some_and(|module| unsafe { module.receive(peer, pattern.context(), tag, into, key) });
        if is_posted {
            receive.stage = Stage::Offloaded(peer, pattern);
        } else {
            self.unstage(key);
        }
        is_posted
    }

    pub fn unstage(&mut self, key: u64) {
        if let Some(stored) = self.staged.remove(&key) {
            self.store.give_back(stored);
        }
    }

    /// Gives a claimed message to the receive that it has matched. False if it was lost with its sender.
    pub fn receive_claimed(&mut self, key: u64, claimed: Claimed, receiver: &mut Receiver) -> bool {
        let Some(receive) = receiver.receives.get(key) else { return false };
        receive.stage = Stage::Claimed(claimed.peer);
        let into = self.destination(key, receive.buffer, claimed.length);
        // SAFETY: as for `hand_over`.
        let has_begun = self
            .module_of(claimed.peer)
            .is_some_and(|module| unsafe { module.receive_claimed(claimed.handle, into, key) });
        if !has_begun {
            self.unstage(key);
        }
        has_begun
    }

    pub fn discard(&mut self, claimed: Claimed) {
        if let Some(module) = self.module_of(claimed.peer) {
            let nowhere = std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0);
            // SAFETY: the buffer is empty.
            unsafe { module.receive_claimed(claimed.handle, nowhere, DISCARD) };
        }
    }

    /// Brings the messages that wait in the modules into the software matcher, and says whether there were any.
    pub fn claim_all(&mut self, peer: Option<PeerId>, context: Option<u32>, parts: &mut Parts) -> bool {
        let mut any = false;
        for index in 0..self.modules.len() {
            let serves_peer = peer.is_none_or(|peer| self.module_of_peer.get(peer) == Some(&index));
            if !serves_peer || !message_bounds(&*self.modules[index]).allow(context.unwrap_or(0), 0, 0) {
                continue;
            }
            while let Some(claimed) = self.modules[index].claim(peer, context) {
                self.match_claimed(claimed, parts);
                any = true;
            }
        }
        any
    }

    fn match_claimed(&mut self, claimed: Claimed, Parts { receiver, outbox, hooks, .. }: &mut Parts) {
        let Claimed { peer, envelope, length, handle } = claimed;
        let Some((key, _)) = receiver.take_posted(Pattern::of(peer, envelope)) else {
            let message = Unexpected { peer, envelope, length, send: None, body: Body::Claimed(handle) };
            receiver.queue_unexpected(message, hooks, outbox);
            return;
        };
        if !self.receive_claimed(key, claimed, receiver) {
            receiver.finish(key, Outcome::failed(Failure::Lost(peer)), outbox);
        }
    }

    /// Claims all of a context's messages, even if callers have to be introduced first.
    pub fn claim_context(&mut self, context: u32, bml: &mut Bml, parts: &mut Parts) {
        while !self.is_unused() {
            self.claim_all(None, Some(context), parts);
            self.wake();
            self.poll_modules();
            let has_callers = self.events.iter().any(|event| matches!(event, Event::Introduced(_)));
            self.on_events(bml, parts);
            if !has_callers {
                break;
            }
        }
    }

    /// Hands over the held receives that no earlier one from any source stands before. Says whether some are left.
    fn release_held(&mut self, context: u32, receiver: &mut Receiver) -> bool {
        let Some(mut held) = self.held.remove(&context) else { return false };
        while let Some(&key) = held.front() {
            if let Some(pattern) = receiver.posted_pattern(key) {
                if !self.hand_over(key, pattern, receiver) {
                    self.held.insert(context, held);
                    return true;
                }
                receiver.unpost(key, pattern);
            }
            held.pop_front();
        }
        false
    }

    fn poll_modules(&mut self) -> Option<Activity> {
        self.modules.iter_mut().map(|module| module.poll(&mut self.events)).max()
    }

    #[inline(never)]
    pub fn progress(&mut self, bml: &mut Bml, parts: &mut Parts) -> bool {
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.pump(&mut self.modules, &self.module_of_peer);
        }
        let activity = self.poll_modules();
        let mut happened = self.on_events(bml, parts) || activity == Some(Activity::Busy);
        if activity <= Some(Activity::Resting) {
            return happened;
        }
        let mut contexts = std::mem::take(&mut self.contexts);
        contexts.extend(self.held.keys());
        for context in contexts.drain(..) {
            if self.release_held(context, &mut parts.receiver) {
                happened |= self.claim_all(None, Some(context), parts);
            }
        }
        self.contexts = contexts;
        if parts.receiver.is_closing() {
            happened |= self.claim_all(None, None, parts);
        }
        happened
    }

    fn on_events(&mut self, bml: &mut Bml, parts: &mut Parts) -> bool {
        let mut events = std::mem::take(&mut self.events);
        let any = !events.is_empty();
        for event in events.drain(..) {
            match event {
                Event::Sent(token) if token & tunnel::TOKEN != 0 => {
                    self.tunnel.get_or_insert_default().finish_send(token)
                }
                Event::Received(token, _, length) if token & tunnel::TOKEN != 0 => {
                    self.tunnel.get_or_insert_default().finish_receive(token, length)
                }
                Event::Sent(key) => parts.sender.sends.finish(key, None, &mut parts.outbox),
                Event::Received(key, envelope, length) => self.finish_receive(key, envelope, length, parts),
                Event::Cancelled(key) => self.fail_receive(key, Failure::Cancelled, parts),
                Event::Lost(key) => {
                    if let Some(Stage::Claimed(peer)) =
                        parts.receiver.receives.get(key).map(|receive| receive.stage)
                    {
                        self.fail_receive(key, Failure::Lost(peer), parts);
                    }
                }
                Event::Introduced(address) => {
                    let peer = bml.add_peer(address);
                    let Some(opened) = bml.open(peer) else { continue };
                    // The module's next events may be about this peer.
                    if let Opened { path: Path::Matching { module, card, .. }, .. } = &opened {
                        self.connect(peer, *module, card, bml);
                    }
                    parts.opened(peer, opened);
                }
                Event::Down(peer, fault) => {
                    if self.has_finished.get(peer).is_none() {
                        self.has_finished.insert(peer, fault == Fault::Closed);
                    }
                    parts.defer(Task::Fail(peer, fault));
                }
                _ => {}
            }
        }
        self.events = events;
        any
    }

    fn finish_receive(&mut self, key: u64, envelope: Envelope, length: usize, parts: &mut Parts) {
        let Some(&Receive { buffer, stage }) = parts.receiver.receives.get(key).map(|record| &**record)
        else {
            return;
        };
        let (Stage::Offloaded(peer, _) | Stage::Claimed(peer)) = stage else { return };
        let mut outcome = Outcome::received(envelope, length, buffer.len());
        buffer.mark_written(outcome.length);
        if !buffer.is_contiguous() {
            let staged = self.staged.get_mut(&key).and_then(|staged| staged.bytes().get(..outcome.length));
            if !staged.is_some_and(|bytes| buffer.write(0, bytes.into())) {
                outcome.failure = Some(Failure::Packing);
            }
            self.unstage(key);
        }
        parts.hooks.matched(peer, envelope, length);
        parts.receiver.finish(key, outcome, &mut parts.outbox);
    }

    /// No module may be using the receive's buffer any more.
    pub fn fail_receive(&mut self, key: u64, failure: Failure, parts: &mut Parts) {
        self.unstage(key);
        parts.receiver.fail(key, failure, &mut parts.outbox);
    }

    /// Ends the module's part in a peer. What one that has finished left behind can still be received.
    pub fn quiesce(&mut self, peer: PeerId, fault: &Fault, bml: &mut Bml, parts: &mut Parts) {
        let Some(&index) = self.module_of_peer.get(peer) else { return };
        self.modules[index].quiesce(peer, &mut self.events);
        self.on_events(bml, parts);
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.forget(peer);
        }
        if *fault == Fault::Closed {
            self.claim_all(Some(peer), None, parts);
        }
    }
}
