//! The rails that can fail, joined into one module that does not.
//!
//! Each frame is numbered and kept until it is acknowledged. So a peer's frames may take several rails and
//! still be delivered in order, and when a rail fails, those that it held go again by the next.

mod health;
mod inbound;
mod outbound;
mod strand;

use crate::Surroundings;
use crate::store::Store;
use slog::info;
use std::time::Duration;
use strand::{State, Strand};
use weftline_btl::{
    Address, Card, Fault, Flow, Header, Limits, Module, Payload, PeerId, Placement, Reach, Sent, Sink,
};
use weftline_opal::Profile;

/// What the bond writes in the third word of a header: a frame's number above the number that the sender
/// expects next, and between them these.
const NUMBER_BITS: u32 = 30;
const NUMBERS: u32 = (1 << NUMBER_BITS) - 1;
/// The frame has no number and no content.
const BARE: u64 = 1 << 30;
/// The sender waits for an acknowledgement.
const URGENT: u64 = 1 << 31;
/// The sender has closed.
const FAREWELL: u64 = 1 << 62;

/// The modules that are not lossless, and the state of each peer that they carry.
pub struct Bond {
    // Dropped first: they may be reading the copies that the strands keep.
    members: Vec<Box<dyn Module>>,
    book: Book,
}

/// Everything but the members, so that it can be their sink.
struct Book {
    strands: Vec<Option<Box<Strand>>>,
    /// The peers with something to send or to deliver.
    busy: Vec<PeerId>,
    store: Store,
    /// The bytes of copies kept for all peers.
    kept: usize,
    profile: Profile,
    member_of_card: Vec<Option<usize>>,
    world: Surroundings,
    peer_timeout: u64,
    /// The peers that have a failed rail, and whether one has failed since the time was last kept.
    ailing: Vec<PeerId>,
    wants_time: bool,
}

impl Bond {
    /// `member_of_card` gives, for each card in `address`, its index among `members` if it is one.
    pub fn new(
        address: &Address,
        members: Vec<Box<dyn Module>>,
        member_of_card: Vec<Option<usize>>,
        peer_timeout: Duration,
        world: Surroundings,
    ) -> Self {
        let profile = address.profile();
        Self {
            members,
            book: Book {
                strands: Vec::new(),
                busy: Vec::new(),
                store: Store::default(),
                kept: 0,
                profile,
                member_of_card,
                world,
                peer_timeout: peer_timeout.as_nanos().try_into().unwrap_or(u64::MAX),
                ailing: Vec::new(),
                wants_time: false,
            },
        }
    }

    /// The members, for watching their descriptors.
    pub fn members(&self) -> &[Box<dyn Module>] {
        &self.members
    }

    /// Does what one member cannot leave until the next poll, and sends whatever that makes possible.
    pub fn service_member(&mut self, member: usize) {
        self.members[member].service(&mut Listener { book: &mut self.book, member, above: None });
        self.attend(None);
    }

    /// Whether [`Bond::keep_time`] is due earlier than it said.
    #[inline]
    pub fn wants_time(&self) -> bool {
        self.book.wants_time
    }

    /// Connects failed rails again, tells of changes and gives up on peers. Says how soon it is next due.
    pub fn keep_time(&mut self) -> Option<Duration> {
        let (mut ailing, now, mut next) =
            (std::mem::take(&mut self.book.ailing), (self.book.world.clock)(), None::<u64>);
        let (timeout, observer) = (self.book.peer_timeout, self.book.world.observer.clone());
        ailing.sort_unstable();
        ailing.dedup();
        ailing.retain(|&peer| {
            let Some((strand, _)) = self.book.rouse(peer).filter(|(strand, _)| strand.is_ailing()) else {
                return false;
            };
            let due = strand.keep_time(now, timeout, &mut self.members, &observer);
            next = Some(next.map_or(due, |next| next.min(due)));
            true
        });
        (self.book.ailing, self.book.wants_time) = (ailing, false);
        self.attend(None);
        next.map(|next| Duration::from_nanos(next.saturating_sub(now)))
    }

    /// Tells every peer that the silence to come is no death. It comes after [`Module::flush`] has succeeded.
    pub fn say_farewell(&mut self) {
        self.book.strands.iter_mut().flatten().for_each(|strand| strand.say_farewell(&mut self.members));
    }

    /// After that, moves the members on with nobody above them, and says whether all that they took has left.
    pub fn drain(&mut self) -> bool {
        let mut is_done = true;
        for (member, module) in self.members.iter_mut().enumerate() {
            is_done &= module.flush() || {
                module.poll(&mut Listener { book: &mut self.book, member, above: None });
                false
            };
        }
        is_done
    }

    /// Moves each busy strand on. What only the layer above may hear of waits for a poll.
    fn attend(&mut self, mut above: Option<&mut dyn Sink>) -> bool {
        let (Book { strands, busy, store, kept, world, ailing, wants_time, .. }, members) =
            (&mut self.book, &mut self.members);
        let mut happened = false;
        busy.retain(|&peer| {
            let Some(strand) = &mut strands[peer.index()] else { return false };
            while let Some(&member) = strand.inbound.laggards.last() {
                members[member].quiesce(peer);
                strand.lose(member, Fault::Rail("the peer gave it up".into()), (world.clock)());
                ailing.push(peer);
                *wants_time = true;
            }
            strand.connect_wanted(members);
            if let Some(above) = above.as_deref_mut() {
                happened |= strand.inbound.deliver(peer, above, store)
                    | strand.outbound.retire(peer, above, store, kept);
                if let Some(fault) = strand.ending.take() {
                    above.down(peer, fault);
                    (strand.is_over, happened) = (true, true);
                }
            }
            happened |= strand.transmit(members);
            strand.is_busy = above.is_none() || strand.has_work();
            strand.is_busy
        });
        happened
    }

    fn take(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: Option<u64>) -> Sent {
        let Book { strands, busy, store, kept, .. } = &mut self.book;
        let Some(Some(strand)) = strands.get_mut(peer.index()) else { return Sent::Retry };
        let sent = strand.take(header, payload, token, &mut self.members, store, kept);
        if strand.has_work() && !std::mem::replace(&mut strand.is_busy, true) {
            busy.push(peer);
        }
        sent
    }
}

impl Book {
    fn open(&mut self, peer: PeerId, address: &Address) {
        if self.strands.len() <= peer.index() {
            self.strands.resize_with(peer.index() + 1, || None);
        }
        self.strands[peer.index()].get_or_insert_with(|| {
            Box::new(Strand::new(peer, address, &self.profile, &self.member_of_card, &self.world.map))
        });
    }

    /// The strand, which will be attended to after this poll.
    #[inline]
    fn rouse(&mut self, peer: PeerId) -> Option<(&mut Strand, &mut Store)> {
        let strand = self.strands.get_mut(peer.index())?.as_deref_mut().filter(|strand| !strand.is_over)?;
        if !std::mem::replace(&mut strand.is_busy, true) {
            self.busy.push(peer);
        }
        Some((strand, &mut self.store))
    }
}

/// The sink of one member. Without the layer above, the helper thread is asking.
struct Listener<'a> {
    book: &'a mut Book,
    member: usize,
    above: Option<&'a mut dyn Sink>,
}

impl Sink for Listener<'_> {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let (Some((strand, store)), Some(above)) = (self.book.rouse(peer), self.above.as_deref_mut()) else {
            return Flow::Continue;
        };
        if strand.hear(self.member, header)
            && !strand.inbound.frame(peer, self.member, header, payload, above, store)
        {
            strand.violate();
        }
        Flow::Continue
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        let (strand, _) = self.book.rouse(peer).filter(|_| header.0[2] & BARE == 0)?;
        strand.inbound.place(peer, self.member, header, length, self.above.as_deref_mut()?)
    }

    fn placed(&mut self, peer: PeerId, header: Header, _: usize) {
        if let Some((strand, _)) = self.book.rouse(peer) {
            strand.hear(self.member, header);
            strand.inbound.placed(self.member, header);
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        self.book.rouse(peer).into_iter().for_each(|(strand, _)| strand.outbound.finished(token as u32));
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let peer = self.above.as_deref_mut()?.introduced(address)?;
        self.book.open(peer, &Address::from_bytes(address).ok()?);
        let rail = self.book.rouse(peer)?.0.rails.iter_mut().find(|rail| rail.member == self.member)?;
        if rail.state != State::InUse {
            rail.state = State::Wanted;
        }
        Some(peer)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        let Surroundings { clock, log, .. } = self.book.world.clone();
        if let Some((strand, _)) = self.book.rouse(peer) {
            info!(log, "lost a rail to rank {}: {fault}", strand.address.rank());
            strand.lose(self.member, fault, clock());
            self.book.ailing.push(peer);
            self.book.wants_time = true;
        }
    }
}

impl Module for Bond {
    /// Peers see the members' cards, and never this one.
    fn card(&self) -> Card {
        Card::new("bond", Reach::Worker)
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.members.iter_mut().try_for_each(|member| member.start(own))
    }

    fn connect(&mut self, peer: PeerId, address: &Address, _: &Card) {
        self.book.open(peer, address);
        self.book.rouse(peer).into_iter().for_each(|(strand, _)| strand.begin(&mut self.members));
    }

    fn limits(&self, peer: PeerId) -> Limits {
        self.book
            .strands
            .get(peer.index())
            .and_then(Option::as_ref)
            .map_or(Limits::new(Limits::LEAST_FRAME, 0), |strand| strand.limits)
    }

    fn rail_in_use(&self, peer: PeerId) -> Option<usize> {
        self.book.strands.get(peer.index())?.as_ref()?.card_in_use()
    }

    fn piece(&mut self, peer: PeerId, length: usize) -> usize {
        self.book
            .strands
            .get_mut(peer.index())
            .and_then(Option::as_mut)
            .map_or(Limits::LEAST_FRAME, |strand| strand.piece(length))
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.take(peer, header, payload, None)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        self.take(peer, header, payload, Some(token))
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let mut happened = false;
        for (member, module) in self.members.iter_mut().enumerate() {
            happened |= module.poll(&mut Listener { book: &mut self.book, member, above: Some(sink) });
        }
        happened | (!self.book.busy.is_empty() && self.attend(Some(sink)))
    }

    fn flush(&mut self) -> bool {
        let mut settled = true;
        for peer in (0..self.book.strands.len() as u32).map(PeerId) {
            if self.book.strands[peer.index()].as_ref().is_some_and(|strand| !strand.outbound.is_empty()) {
                settled &= self
                    .book
                    .rouse(peer)
                    .map(|(strand, _)| strand.outbound.ask_for_acknowledgement())
                    .is_none();
            }
        }
        settled
    }

    fn arm(&mut self) -> bool {
        let strands = || self.book.busy.iter().filter_map(|peer| self.book.strands[peer.index()].as_ref());
        let quiet = strands().all(|strand| strand.ending.is_none());
        self.members.iter_mut().fold(quiet, |quiet, member| member.arm() && quiet)
    }

    fn disarm(&mut self) {
        self.members.iter_mut().for_each(|member| member.disarm());
    }

    fn quiesce(&mut self, peer: PeerId) {
        if let Some(strand) = self.book.strands.get_mut(peer.index()).and_then(Option::take) {
            strand.rails.iter().for_each(|rail| self.members[rail.member].quiesce(peer));
            self.book.kept -= strand.outbound.kept();
        }
    }
}
