//! The engine, which composes the parts over the endpoints, and the progress that drives them.

mod any_source;
mod failure;
mod inquiry;
mod receive;
mod send;

pub use any_source::Membership;
pub use inquiry::Inquiry;

use crate::credit::Budget;
use crate::layer::{Layer, Other};
use crate::offload::{Offload, message_bounds};
use crate::outbox::Outbox;
use crate::params::Params;
use crate::parts::{Parts, Task};
use crate::receiver::Receiver;
use crate::records::Room;
use crate::rendezvous::Rendezvous;
use crate::sender::Sender;
use crate::types::{Handle, Outcome, SEND};
use any_source::Losses;
use std::collections::VecDeque;
use weftline_bml::{Bml, Endpoint, Handler, Loss, Path, PeerMap};
use weftline_btl::{Address, PeerId};
use weftline_hook::Stack;
use weftline_mtl::Bounds;

/// What an engine is made from.
pub struct Setup<'a> {
    /// Its parameters.
    pub params: &'a Params,
    /// The number of peers that the address's credit was worked out for.
    pub peers: Option<u32>,
    /// The endpoints.
    pub bml: Bml,
    /// The modules that match tags themselves, started.
    pub matchers: Vec<Box<dyn weftline_mtl::Module>>,
    /// The hooks, which have wrapped every module.
    pub hooks: Stack,
}

/// One worker's tag matching, with the endpoints below it.
pub struct Engine {
    // These two are dropped first: a module may be reading or filling buffers that the parts own.
    bml: Bml,
    offload: Offload,
    parts: Parts,
    /// The index of our card for each peer's best rail.
    rails: PeerMap<usize>,
    losses: Losses,
    inquiry: Option<Box<Inquiry>>,
    key_fields: Option<crate::matcher::KeyFields>,
}

impl Engine {
    /// An engine with no requests yet.
    pub fn new(Setup { params, peers, bml, matchers, hooks }: Setup<'_>) -> Self {
        let parts = Parts {
            sender: Sender::default(),
            receiver: Receiver::new(Budget::new(params.unexpected_limit.0, peers)),
            rendezvous: Rendezvous::new(params.large_protocol, bml.progress_env().clock.clone()),
            outbox: Outbox::default(),
            hooks,
            tasks: VecDeque::new(),
            other: None,
        };
        Self {
            bml,
            offload: Offload::new(matchers),
            parts,
            rails: PeerMap::default(),
            losses: Losses::default(),
            inquiry: None,
            key_fields: None,
        }
    }

    /// The hooks, to put around modules that open later.
    pub fn hooks(&mut self) -> &mut Stack {
        &mut self.parts.hooks
    }

    /// The endpoints, to sleep on or to add modules to.
    pub fn bml(&mut self) -> &mut Bml {
        &mut self.bml
    }

    /// Lets another layer use the endpoints.
    pub fn set_layer(&mut self, layer: impl Layer) {
        self.parts.other = Some(Other::new(layer));
        for peer in Vec::from_iter(self.bml.live_peers()) {
            self.offload.open_tunnel(peer, &mut self.bml);
        }
    }

    /// That layer, if it has this type, and the endpoints.
    #[inline(always)]
    pub fn layer<T: Layer>(&mut self) -> Option<(&mut T, &mut Bml)> {
        Some((self.parts.other.as_mut()?.downcast()?, &mut self.bml))
    }

    /// A peer's endpoint, which is connected on first use. `None` if the peer is lost or unknown.
    pub fn endpoint(&mut self, peer: PeerId) -> Option<Endpoint<'_>> {
        self.open(peer);
        self.offload.open_tunnel(peer, &mut self.bml);
        self.bml.connect(peer)
    }

    /// Ends a peer's sleep. With no room for that, the peer has frames to wake for already.
    pub fn wake_peer(&mut self, peer: PeerId) {
        if let Some(mut endpoint) = self.endpoint(peer) {
            let _ = endpoint.send(&crate::wire::wake(), &[]);
        }
    }

    /// Makes a peer known, without connecting. A worker that is known already keeps its number.
    pub fn add_peer(&mut self, address: Address) -> PeerId {
        self.bml.add_peer(address)
    }

    /// A peer's address.
    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.bml.address(peer)
    }

    /// Why a peer cannot be reached, if it cannot.
    pub fn loss(&self, peer: PeerId) -> Option<&Loss> {
        self.bml.loss(peer)
    }

    /// The most that every transport that matches can express, if there is any.
    pub fn bounds(&self) -> Option<Bounds> {
        self.offload.bounds()
    }

    /// The same for the one that matches for this peer, if one does. It connects to the peer.
    pub fn bounds_for(&mut self, peer: PeerId) -> Option<Bounds> {
        self.open(peer);
        self.offload.module_of(peer).map(|module| message_bounds(&**module))
    }

    /// Whether progress is due soon even if no module has news, so that a sleep must be short.
    pub fn has_deadlines(&self) -> bool {
        !(self.parts.rendezvous.is_idle() && self.offload.is_unused())
            || self.parts.other.as_ref().is_some_and(|other| other.has_deadlines())
    }

    /// The worker has slept.
    pub fn wake(&mut self) {
        self.offload.wake();
    }

    /// Moves everything on as far as it goes without waiting, and says whether anything happened.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let mut happened = self.bml.progress(&mut self.parts);
        if !self.offload.is_unused() {
            happened |= self.offload.progress(&mut self.bml, &mut self.parts);
        }
        happened |= self.work_if_due();
        if !self.parts.rendezvous.is_idle() {
            happened |= self.parts.rendezvous.progress(&mut self.bml, &mut self.parts.outbox);
            self.work_if_due();
        }
        if let Some(other) = &mut self.parts.other {
            happened |= other.progress(&mut self.bml);
        }
        happened
    }

    /// With true, [`Engine::progress`] has nothing to do until one of these words changes or the engine is used.
    pub fn watch_for_work(&mut self, words: &mut weftline_btl::Watched) -> bool {
        let Parts { outbox, rendezvous, other, .. } = &self.parts;
        let is_idle =
            !outbox.is_work_due && rendezvous.is_idle() && other.is_none() && self.offload.is_unused();
        words.clear();
        is_idle && !self.has_completions() && self.bml.watch(words)
    }

    /// Lets what a call has just queued leave with that call.
    #[inline(always)]
    fn work_if_due(&mut self) -> bool {
        self.parts.outbox.is_work_due && self.work()
    }

    /// Does what the parts have left for when the endpoints are free, and sends what is queued.
    #[inline(never)]
    fn work(&mut self) -> bool {
        let mut happened = self.do_tasks();
        let Parts { sender, outbox, .. } = &mut self.parts;
        if outbox.has_control() {
            happened |= outbox.send_pending_control(&mut self.bml);
        }
        if sender.has_output() {
            happened |= sender.transmit(&mut self.bml, outbox);
            while let Some(peer) = self.parts.sender.broken.pop() {
                self.parts.abandon(peer, "a message to it could not be packed");
            }
            happened |= self.do_tasks();
        }
        let Parts { sender, outbox, .. } = &mut self.parts;
        outbox.is_work_due = outbox.has_control() || sender.has_output();
        happened
    }

    /// A transfer that is complete ends before its peer's loss is acted on.
    fn do_tasks(&mut self) -> bool {
        let mut any = self.finish_transfers();
        while let Some(task) = self.parts.tasks.pop_front() {
            match task {
                Task::Connect(peer, path) => self.connect(peer, path),
                Task::ReadLimits(peer) => self.connect_endpoint(peer),
                Task::Fail(peer, fault) => {
                    if let Some(fault) = self.offload.judge(peer, fault) {
                        self.fail(peer, &fault);
                    }
                }
            }
            any = true;
        }
        let Parts { sender, receiver, rendezvous, outbox, .. } = &mut self.parts;
        while let Some(offer) = receiver.matched_offers.pop_front() {
            if let Some(mut endpoint) = self.bml.endpoint(offer.peer) {
                rendezvous.start(&offer, &mut endpoint, receiver, outbox);
            }
            any = true;
        }
        while let Some(claimed) = receiver.discarded.pop() {
            self.offload.discard(claimed);
        }
        if sender.sends.has_keys_to_release() {
            sender.sends.release_keys(&mut self.bml, outbox);
            any = true;
        }
        any | self.finish_transfers()
    }

    fn finish_transfers(&mut self) -> bool {
        let Parts { receiver, rendezvous, outbox, .. } = &mut self.parts;
        rendezvous.finish_complete(&mut self.bml, receiver, outbox)
    }

    fn connect(&mut self, peer: PeerId, path: Path) {
        match path {
            Path::Endpoint { rail } => {
                self.rails.insert(peer, rail);
                self.connect_endpoint(peer);
            }
            Path::Matching { rail, module, card } => {
                self.rails.insert(peer, rail);
                self.offload.connect(peer, module, &card, &self.bml);
                // The peer may be calling for the other layer's sake.
                if self.parts.other.is_some() {
                    self.offload.open_tunnel(peer, &mut self.bml);
                }
            }
            Path::None => {}
        }
    }

    fn connect_endpoint(&mut self, peer: PeerId) {
        if let Some(mut endpoint) = self.bml.connect(peer) {
            self.parts.sender.set_limits(peer, endpoint.limits());
        }
    }

    /// Connects on first use. False if there is no such peer.
    #[inline(always)]
    fn open(&mut self, peer: PeerId) -> bool {
        self.parts.receiver.hears(peer) || self.open_new(peer)
    }

    #[cold]
    fn open_new(&mut self, peer: PeerId) -> bool {
        if let Some(opened) = self.bml.open(peer) {
            self.parts.opened(peer, opened);
            self.do_tasks();
        }
        self.address(peer).is_some()
    }

    /// Ends a request that has no room, if it is complete.
    #[inline]
    pub fn take(&mut self, Handle(handle): Handle) -> Option<Outcome> {
        if self.inquiry.is_some() {
            self.note_request(Some(Handle(handle)));
        }
        if handle & SEND == 0 {
            self.parts.receiver.take(handle)
        } else {
            self.parts.sender.sends.take(handle & !SEND)
        }
    }

    /// Asks that a request end early. It still ends in the usual way, as cancelled if it had not matched.
    pub fn cancel(&mut self, Handle(handle): Handle) {
        if handle & SEND == 0 {
            self.cancel_receive(handle);
        } else {
            self.parts.sender.sends.cancel(handle & !SEND, &mut self.parts.outbox);
        }
        self.work_if_due();
    }

    /// The oldest ended request that has a room, which is then free.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<(Room, Outcome)> {
        self.parts.outbox.take_completion()
    }

    /// The handle of the request in a room, unless that has ended.
    ///
    /// # Safety
    /// The room must be valid, and as a request of this engine that was pending has left it.
    pub unsafe fn handle_of(&mut self, room: Room) -> Option<Handle> {
        self.parts.receiver.hash_latest();
        // SAFETY: the caller vouches for the room, and the engine is borrowed here.
        let handle = unsafe { room.head() }.handle;
        (handle != 0).then_some(Handle(handle))
    }

    /// Whether [`Engine::next_completion`] has one.
    #[inline]
    pub fn has_completions(&self) -> bool {
        !self.parts.outbox.completions.is_empty()
    }
}
