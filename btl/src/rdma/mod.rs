//! What `verbs` and `ofi` share: frames over an adapter that sends small messages and reads registered memory.
//!
//! A small frame is one message. A large one is offered: the receiver reads it from the sender's buffer into
//! its own, and says when it is done. If either end cannot register, the receiver asks for it in pieces.
//! The layer above can also expose a whole message and have it read, which needs no frame at all.

mod reads;
#[cfg(test)]
mod tests;

pub use reads::expose;

use crate::{Address, Header, Limits, Payload, PeerId, Placement, Sent, Sink};
use reads::Reads;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use weftline_opal::memory::{Access, SLOT};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// What fits a slot beside [`Wire`] and an adapter's own prefix.
const FRAME: usize = SLOT - 64;
const BULK: usize = 1 << 20;
/// The large frames that may be under way in one direction.
const MOST_OFFERS: usize = 16;

/// The helper looks at a link that waits for its adapter after the first of these, and ever later up to the second.
pub const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(8)];

const WHOLE: u16 = 1;
const OFFER: u16 = 2;
const COPY: u16 = 3;
const PIECE: u16 = 4;
const DONE: u16 = 5;
const HELLO: u16 = 6;

pub fn limits(eager: usize) -> Limits {
    Limits::new(FRAME, eager).with_bulk(BULK)
}

/// How each message begins. The default says nothing but its credits.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Wire {
    /// The frame's header, or the offset of a piece.
    header: [u64; 3],
    /// The offer that it is about, or the length of the address that it is part of.
    id: u32,
    kind: u16,
    /// For an adapter that counts receive buffers.
    pub credits: u16,
}

impl Wire {
    pub fn is_empty(&self) -> bool {
        self.kind == 0
    }
}

/// Where a peer's adapter finds a buffer.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    remote: Remote,
    length: u32,
    is_registered: u32,
}

/// One connection's way to its adapter. False means that there is no room now.
pub trait Channel {
    type Region;

    fn emit(&mut self, wire: Wire, payload: &[u8]) -> bool;

    fn register(&mut self, memory: *const [u8], access: Access) -> io::Result<(Arc<Self::Region>, Remote)>;

    /// Hears that even one frame cannot be registered, so that it is copied.
    fn note_copying(&self, _cause: &io::Error) {}

    /// Begins a read, whose end the module reports to [`Exchange::read_finished`].
    ///
    /// # Safety
    /// `into` must lie in `region`, and both must stay until then or until the connection has been closed.
    unsafe fn read(&mut self, id: u32, into: *mut [u8], region: &Self::Region, from: Remote) -> bool;
}

fn register_frame<C: Channel>(
    channel: &mut C,
    memory: *const [u8],
    access: Access,
) -> Option<(Arc<C::Region>, Remote)> {
    channel.register(memory, access).inspect_err(|cause| channel.note_copying(cause)).ok()
}

struct Loan<R> {
    id: u32,
    token: u64,
    payload: *const [u8],
    _region: Option<Arc<R>>,
    /// The bytes that have left, once pieces have been asked for.
    copied: Option<usize>,
}

// SAFETY: the payload is lent to the module, not to a thread.
unsafe impl<R: Send + Sync> Send for Loan<R> {}

#[derive(Clone, Copy)]
enum Stage {
    ToRead(Remote),
    Reading,
    ToAsk,
    Copying(usize),
    Whole,
}

struct Fetch<R> {
    id: u32,
    header: Header,
    length: usize,
    stage: Stage,
    region: Option<Arc<R>>,
    /// Where the sink wants it, or else `own`.
    place: Option<Placement>,
    own: Vec<u8>,
}

impl<R> Fetch<R> {
    fn room(&mut self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(
            self.place.map_or(self.own.as_mut_ptr(), Placement::as_ptr),
            self.length,
        )
    }
}

/// The peer has sent what no module would.
#[derive(Debug)]
pub struct Violation;

impl From<Violation> for crate::Fault {
    fn from(_: Violation) -> Self {
        Self::Rail("it sent a message that breaks the protocol".into())
    }
}

/// The state of one connection. The adapter must have let go of it before it is dropped.
pub struct Exchange<R> {
    pub reads: Reads<R>,
    loans: VecDeque<Loan<R>>,
    fetches: VecDeque<Fetch<R>>,
    /// The offers for which `DONE` is owed.
    owed: VecDeque<u32>,
    last_id: u32,
    /// Our address while it has not all left, with how much has.
    hello: Option<(Address, usize)>,
    heard_address: Vec<u8>,
}

impl<R> Exchange<R> {
    /// The caller's end begins by saying who it is.
    pub fn new(hello: Option<&Address>) -> Self {
        let hello = hello.map(|address| (address.clone(), 0));
        Self {
            reads: Reads::default(),
            loans: VecDeque::new(),
            fetches: VecDeque::new(),
            owed: VecDeque::new(),
            last_id: 0,
            hello,
            heard_address: Vec::new(),
        }
    }

    /// Whether [`Exchange::pump`] has something to send.
    pub fn has_output(&self) -> bool {
        self.hello.is_some()
            || !self.owed.is_empty()
            || self.fetches.iter().any(|fetch| matches!(fetch.stage, Stage::ToRead(_) | Stage::ToAsk))
            || self.loans.iter().any(|loan| loan.copied.is_some_and(|copied| copied < loan.payload.len()))
    }

    /// Whether the peer needs nothing more of this end.
    pub fn is_settled(&self) -> bool {
        self.loans.is_empty() && !self.has_output()
    }

    #[inline]
    pub fn send(&mut self, header: &Header, payload: &[u8], channel: &mut impl Channel) -> Sent {
        let wire = Wire { header: header.0, kind: WHOLE, ..Wire::default() };
        if self.hello.is_none() && channel.emit(wire, payload) { Sent::Done } else { Sent::Retry }
    }

    /// # Safety
    /// As for [`Module::post`](crate::Module::post).
    pub unsafe fn post(
        &mut self,
        header: &Header,
        payload: &[u8],
        token: u64,
        channel: &mut impl Channel<Region = R>,
    ) -> Sent {
        if payload.len() <= FRAME {
            return self.send(header, payload, channel);
        }
        if self.hello.is_some() || self.loans.len() == MOST_OFFERS {
            return Sent::Retry;
        }
        let id = self.last_id.wrapping_add(1) & !reads::DIRECT;
        let (region, remote) = register_frame(channel, payload, Access::Lend).unzip();
        let offer = Offer {
            remote: remote.unwrap_or_default(),
            length: payload.len() as u32,
            is_registered: remote.is_some().into(),
        };
        if !channel.emit(Wire { header: header.0, id, kind: OFFER, credits: 0 }, offer.as_bytes()) {
            return Sent::Retry;
        }
        self.last_id = id;
        self.loans.push_back(Loan { id, token, payload, _region: region, copied: None });
        Sent::Posted
    }

    /// Takes a message in. An unknown peer's first ones give it its number.
    #[inline]
    pub fn receive(
        &mut self,
        message: &[u8],
        peer: &mut Option<PeerId>,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let (wire, payload) = Wire::read_from_prefix(message).map_err(|_| Violation)?;
        match (wire.kind, *peer) {
            (WHOLE, Some(peer)) => _ = sink.frame(peer, Header(wire.header), payload.into()),
            (HELLO, _) => self.on_address(wire.id as usize, payload, peer, sink)?,
            (_, Some(peer)) => self.receive_other(&wire, payload, peer, sink)?,
            (_, None) => return Err(Violation),
        }
        Ok(())
    }

    fn on_address(
        &mut self,
        length: usize,
        part: &[u8],
        peer: &mut Option<PeerId>,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        self.heard_address.extend(part);
        if self.heard_address.len() > length.min(Address::LARGEST) {
            return Err(Violation);
        }
        if self.heard_address.len() == length {
            let address = std::mem::take(&mut self.heard_address);
            *peer = Some(peer.or_else(|| sink.introduced(&address)).ok_or(Violation)?);
        }
        Ok(())
    }

    fn receive_other(
        &mut self,
        wire: &Wire,
        payload: &[u8],
        peer: PeerId,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let (id, header) = (wire.id, Header(wire.header));
        let loan = self.loans.iter().position(|loan| loan.id == id).ok_or(Violation);
        match wire.kind {
            OFFER => {
                let offer = Offer::read_from_bytes(payload).map_err(|_| Violation)?;
                let length = offer.length as usize;
                let has_too_many = self.fetches.len() + self.owed.len() >= 2 * MOST_OFFERS;
                if !(1..=BULK).contains(&length) || has_too_many || id & reads::DIRECT != 0 {
                    return Err(Violation);
                }
                let place = sink.place(peer, header, length).filter(|place| place.holds(length));
                let stage = if offer.is_registered == 0 { Stage::ToAsk } else { Stage::ToRead(offer.remote) };
                let own = vec![0; if place.is_some() { 0 } else { length }];
                self.fetches.push_back(Fetch { id, header, length, stage, region: None, place, own });
            }
            PIECE => {
                let fetch = self.fetches.iter_mut().find(|fetch| fetch.id == id).ok_or(Violation)?;
                let (Stage::Copying(filled), offset) = (fetch.stage, header.0[0] as usize) else {
                    return Err(Violation);
                };
                offset.checked_add(payload.len()).filter(|&end| end <= fetch.length).ok_or(Violation)?;
                // SAFETY: the piece lies within the room, which is ours until the frame is delivered.
                unsafe { Payload::from(payload).copy_to(fetch.room().cast::<u8>().add(offset)) };
                fetch.stage = Stage::Copying(filled + payload.len());
                if filled + payload.len() >= fetch.length {
                    fetch.stage = Stage::Whole;
                    self.owed.push_back(id);
                }
            }
            COPY => self.loans[loan?].copied = Some(0),
            DONE => self.loans.remove(loan?).iter().for_each(|loan| sink.finished(peer, loan.token)),
            _ => return Err(Violation),
        }
        Ok(())
    }

    pub fn read_finished(&mut self, id: u32) {
        self.reads.finish(id);
        if let Some(fetch) =
            self.fetches.iter_mut().find(|fetch| fetch.id == id && matches!(fetch.stage, Stage::Reading))
        {
            fetch.stage = Stage::Whole;
            self.owed.push_back(id);
        }
    }

    /// Whether [`Exchange::deliver`] has something.
    pub fn has_arrivals(&self) -> bool {
        self.has_whole_frame() || self.reads.has_ended()
    }

    fn has_whole_frame(&self) -> bool {
        self.fetches.front().is_some_and(|fetch| matches!(fetch.stage, Stage::Whole))
    }

    pub fn deliver(&mut self, peer: PeerId, sink: &mut dyn Sink) {
        self.reads.report(peer, sink);
        while let Some(fetch) = self.has_whole_frame().then(|| self.fetches.pop_front()).flatten() {
            match fetch.place {
                Some(_) => sink.placed(peer, fetch.header, fetch.length),
                None => _ = sink.frame(peer, fetch.header, fetch.own[..].into()),
            }
        }
    }

    /// Sends what is owed, as far as there is room.
    pub fn pump(&mut self, channel: &mut impl Channel<Region = R>) {
        let plain = |kind, id| Wire { id, kind, ..Wire::default() };
        while let Some((address, sent)) = &mut self.hello {
            let (all, rest) = (address.as_bytes().len(), &address.as_bytes()[*sent..]);
            if !channel.emit(plain(HELLO, all as u32), &rest[..rest.len().min(FRAME)]) {
                return;
            }
            *sent += FRAME;
            self.hello.take_if(|(_, sent)| *sent >= all);
        }
        while self.owed.front().is_some_and(|&id| channel.emit(plain(DONE, id), &[])) {
            self.owed.pop_front();
        }
        for fetch in &mut self.fetches {
            if let (Stage::ToRead(from), room) = (fetch.stage, fetch.room()) {
                fetch.region =
                    fetch.region.take().or_else(|| Some(register_frame(channel, room, Access::Fill)?.0));
                fetch.stage = match &fetch.region {
                    None => Stage::ToAsk,
                    // SAFETY: the fetch keeps both until the read has finished.
                    Some(region) if unsafe { channel.read(fetch.id, room, region, from) } => Stage::Reading,
                    Some(_) => break,
                };
            }
            if matches!(fetch.stage, Stage::ToAsk) && channel.emit(plain(COPY, fetch.id), &[]) {
                fetch.stage = Stage::Copying(0);
            }
        }
        for loan in &mut self.loans {
            while let Some(offset) = loan.copied.filter(|&copied| copied < loan.payload.len()) {
                // SAFETY: the caller of `post` keeps the payload until it is finished.
                let rest = unsafe { &(&*loan.payload)[offset..] };
                if !channel.emit(
                    Wire { header: [offset as u64, 0, 0], ..plain(PIECE, loan.id) },
                    &rest[..rest.len().min(FRAME)],
                ) {
                    return;
                }
                loan.copied = Some(offset + FRAME);
            }
        }
    }
}
