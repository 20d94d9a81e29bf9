//! The contract between a transport and the layer above it.

use crate::{Address, Card, Fault, Payload, PeerId, Placement, Process, SharedMemory};
use smallvec::SmallVec;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

/// The fixed part of every frame. A module carries it unchanged and never reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Header(pub [u64; 3]);

/// Lets one peer reach one registered buffer. Only the component reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Key(pub [u64; 3]);

/// What became of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    /// The module has its own copy, and will deliver it without a further call.
    Done,
    /// The module reads the payload until it reports [`Sink::finished`]. Only [`Module::post`] answers this.
    Posted,
    /// There is no room now, and nothing was taken. Poll, and offer the frame again.
    Retry,
}

/// What became of a [`Module::send_packed`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Packed {
    /// This many bytes were written. Unless that is 0, they were sent.
    Sent(usize),
    /// There is no room now, and nothing was written.
    Retry,
    /// The module takes only finished payloads.
    Unsupported,
}

/// Writes a payload into the room that it is lent for the call, and says how many bytes it wrote.
#[doc(hidden)]
pub type Packer<'a> = &'a mut dyn FnMut(*mut [u8]) -> usize;

/// What became of a [`Module::read`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Read {
    /// [`Sink::read_ended`] follows.
    Begun,
    /// There is no room now.
    Retry,
    /// The bytes have to travel in frames.
    Refused,
}

/// What a peer passes to [`Module::read`]. Only the component reads it.
#[doc(hidden)]
pub type AdapterKey = SmallVec<[u8; 96]>;

/// Memory that a peer's adapter can read. With a few rails, it allocates nothing.
#[doc(hidden)]
#[derive(Default)]
pub struct Exposed {
    /// The key to it.
    pub key: AdapterKey,
    /// That works for at least as long as these are kept.
    pub registrations: SmallVec<[Arc<dyn Send + Sync>; 4]>,
}

/// What became of a [`Module::put`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Put {
    /// The bytes are in the peer's buffer.
    Done,
    /// The peer took its key back first, and nothing was written.
    Revoked,
    /// The bytes have to travel in frames.
    Refused,
}

/// Whether a module should go on delivering in this poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Deliver what else has arrived.
    Continue,
    /// The caller has what it waited for. A module may ignore this.
    Pause,
}

/// The sizes that suit a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest payload that a frame may always have: at least [`Limits::LEAST_FRAME`].
    pub frame: usize,
    /// The largest message worth sending before its receive is known to be posted.
    pub eager: usize,
    /// The largest payload that [`Module::post`] always takes.
    pub bulk: usize,
    /// The connections that the module can have at once, if they are limited. The layer above then closes idle ones.
    #[doc(hidden)]
    pub connections: Option<usize>,
}

impl Limits {
    /// Every module carries frames of this size.
    pub const LEAST_FRAME: usize = 256;

    /// Limits with these sizes.
    pub fn new(frame: usize, eager: usize) -> Self {
        Self { frame, eager, bulk: frame, connections: None }
    }

    /// Allows larger payloads in posted frames.
    #[must_use]
    pub fn with_bulk(self, bulk: usize) -> Self {
        Self { bulk, ..self }
    }
}

/// Where a module delivers, during the call that it is given to.
pub trait Sink {
    /// A frame has arrived. Each peer's frames arrive once, whole, and in the order sent, except that on a
    /// module that is not lossless a posted frame may be overtaken.
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow;

    /// Asks where a large frame's payload belongs, to spare a copy. With an answer, the module writes the
    /// payload there and calls [`Sink::placed`] instead of [`Sink::frame`].
    fn place(&mut self, _peer: PeerId, _header: Header, _length: usize) -> Option<Placement> {
        None
    }

    /// The payload is where [`Sink::place`] said.
    fn placed(&mut self, _peer: PeerId, _header: Header, _length: usize) {}

    /// The module no longer reads the payload that was posted with `token`.
    fn finished(&mut self, _peer: PeerId, _token: u64) {}

    /// The module no longer writes the buffer of a [`Module::read`], which is whole or else must come in frames.
    #[doc(hidden)]
    fn read_ended(&mut self, _peer: PeerId, _token: u64, _is_whole: bool) {}

    /// A worker with this address has dialled in, whether or not it was known. Gives its number, unless the
    /// address is bad. [`Module::connect`] follows after this poll, unless it came before.
    fn introduced(&mut self, address: &[u8]) -> Option<PeerId>;

    /// The rail no longer reaches `peer`, and the module has quiesced it. A lossless one has first delivered
    /// everything that the peer sent. Any other may later be asked to connect again, or introduce it again.
    fn down(&mut self, peer: PeerId, fault: Fault);
}

/// One rail of one worker: a port, an interface, or the host's memory.
///
/// No call blocks. One thread uses a module at a time, though not always the same one. Nothing that a peer
/// sends may cause a panic. Dropping the module closes it.
pub trait Module: Send {
    /// What peers should know about this rail.
    fn card(&self) -> Card;

    /// Gives the worker's finished address, which the module presents when it dials. It comes first.
    fn start(&mut self, own: &Address) -> Result<(), Fault>;

    /// Begins to connect to `peer`, whose end of this rail is `card`. From now on the module takes frames for
    /// it or answers [`Sent::Retry`], and reports through [`Sink::down`] if it cannot be reached or goes away.
    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card);

    /// Whether the peer's kernel has taken a call that its process has yet to answer. Such a peer is alive.
    fn is_answering(&self, _peer: PeerId) -> bool {
        false
    }

    /// For a module that stands for several of the worker's cards: the index of the one that leads to `peer`.
    #[doc(hidden)]
    fn rail_in_use(&self, _peer: PeerId) -> Option<usize> {
        None
    }

    /// The sizes for frames to a peer, connected or not.
    fn limits(&self, peer: PeerId) -> Limits;

    /// The payload for the next frame of a message of `length` bytes. It may exceed [`Limits::frame`], and
    /// holds for the next send only. Only a lossless module is asked.
    fn piece(&mut self, peer: PeerId, _length: usize) -> usize {
        self.limits(peer).frame
    }

    /// Whether every piece of a message of `length` bytes would be taken now, without the peer's help. Where it
    /// would, some messages above [`Limits::eager`] are spared their handshake. Only a lossless module is asked.
    fn has_room(&mut self, _peer: PeerId, _length: usize) -> bool {
        false
    }

    /// Sends a copy of a frame.
    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent;

    /// Reserves up to `most` bytes of the module's own buffer, has `pack` write them, and commits the frame.
    /// Wrappers do not pass it on, so that a hook sees every frame, and only a trusted module names the room.
    #[doc(hidden)]
    fn send_packed(&mut self, _peer: PeerId, _header: &Header, _most: usize, _pack: Packer<'_>) -> Packed {
        Packed::Unsupported
    }

    /// Sends a frame straight from the caller's buffer, where that is cheaper than a copy.
    ///
    /// # Safety
    /// After [`Sent::Posted`], `payload` must stay valid until [`Sink::finished`] or [`Module::quiesce`].
    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], _token: u64) -> Sent {
        self.send(peer, header, payload)
    }

    /// Delivers what has happened, and says whether anything did. While the caller is away, the helper thread may
    /// poll a module that is not lossless, or one that wraps `sm`.
    fn poll(&mut self, sink: &mut dyn Sink) -> bool;

    /// Pushes out what is held back. True once every frame taken would arrive even if the module closed now.
    fn flush(&mut self) -> bool {
        true
    }

    /// Prepares for sleep on [`Module::descriptor`]. False means that a poll has work to do already.
    /// A module without a descriptor is polled at least once a millisecond.
    fn arm(&mut self) -> bool {
        true
    }

    /// Ends what [`Module::arm`] began.
    fn disarm(&mut self) {}

    /// While the module is armed, this becomes readable when a poll has work or a refused frame has room.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Readable when [`Module::service`] has work. Only a module that is not lossless is served.
    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Does what cannot wait for the next poll, such as a handshake or a write that was held back. The helper
    /// thread calls it, so of the sink it may use only [`Sink::down`].
    fn service(&mut self, _sink: &mut dyn Sink) {}

    /// Offers a buffer to `peer`'s [`Module::get`] or, once, to its [`Module::put`].
    ///
    /// These calls are for memory that the processor can copy directly. A module that moves data with an
    /// adapter does so behind [`Module::post`] and [`Sink::place`].
    ///
    /// # Safety
    /// The buffer must stay valid until [`Module::deregister`] or a successful [`Module::revoke`].
    unsafe fn register(&mut self, _peer: PeerId, _buffer: *mut [u8]) -> Option<Key> {
        None
    }

    /// Says that a buffer is offered for a put. A module may refuse a put to any other.
    ///
    /// # Safety
    /// The buffer must be valid for writes.
    #[doc(hidden)]
    unsafe fn allow_put(&mut self, _key: &Key) {}

    /// Takes a key back, unless a put has begun to use it.
    fn revoke(&mut self, _key: &Key) -> bool {
        true
    }

    /// Takes a key back once its put has been reported, or its peer quiesced.
    fn deregister(&mut self, _key: &Key) {}

    /// Whether [`Module::get`] can be expected to work with `peer`.
    fn can_get(&mut self, _peer: PeerId) -> bool {
        false
    }

    /// Copies from `offset` in the peer's registered buffer. After false, `into` holds arbitrary bytes.
    ///
    /// # Safety
    /// `into` must be valid for writes.
    unsafe fn get(&mut self, _peer: PeerId, _key: &Key, _offset: usize, _into: *mut [u8]) -> bool {
        false
    }

    /// Copies to the start of the peer's registered buffer.
    fn put(&mut self, _peer: PeerId, _key: &Key, _from: &[u8]) -> Put {
        Put::Refused
    }

    /// Lets `peer`'s adapter read `memory`, where that is cheaper than frames. Wrappers do not pass this or
    /// [`Module::read`] on, so that a hook sees all data.
    ///
    /// # Safety
    /// The memory must stay valid until the result is dropped.
    #[doc(hidden)]
    unsafe fn expose(&mut self, _peer: PeerId, _memory: *const [u8]) -> Option<Exposed> {
        None
    }

    /// Has the adapter read up to [`Limits::bulk`] bytes from `offset` in what the peer has exposed.
    ///
    /// # Safety
    /// After [`Read::Begun`], `into` must stay valid until [`Sink::read_ended`] or [`Module::quiesce`].
    #[doc(hidden)]
    unsafe fn read(
        &mut self,
        _peer: PeerId,
        _key: &[u8],
        _offset: usize,
        _into: *mut [u8],
        _token: u64,
    ) -> Read {
        Read::Refused
    }

    /// Hands `peer` the file of some [`SharedMemory`], which it can attach under `key` from now on.
    /// `WouldBlock` means that there is no room now.
    #[doc(hidden)]
    fn share(&mut self, _peer: PeerId, _file: BorrowedFd<'_>, _key: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Maps, once, the memory that a peer has shared under `key`.
    #[doc(hidden)]
    fn attach(&mut self, _key: u64) -> io::Result<SharedMemory> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Adds the words that will change when a poll has work. False if it has work now, or has no such words. Wrappers do
    /// not pass this on, so that a hook sees every poll.
    #[doc(hidden)]
    fn watch(&mut self, _words: &mut crate::Watched) -> bool {
        false
    }

    /// Gives a datagram socket that each [`Module::wake_helper`] of a peer writes to. It is called once.
    #[doc(hidden)]
    fn listen_for_wakeups(&mut self) -> io::Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Wakes the peer's helper thread, if that listens.
    #[doc(hidden)]
    fn wake_helper(&mut self, _peer: PeerId) {}

    /// The peer's process, if this one may read and write its memory. Wrappers do not pass this on, so that a hook sees
    /// all data.
    #[doc(hidden)]
    fn peer_process(&mut self, _peer: PeerId) -> Option<Process> {
        None
    }

    /// Ends the direction toward a peer that cannot read it, and gives the frames that were taken for it.
    #[doc(hidden)]
    fn take_back(&mut self, _peer: PeerId) -> Vec<(Header, Vec<u8>)> {
        Vec::new()
    }

    /// Drops the connection to `peer`. On return the module touches no buffer on its behalf, and reports
    /// nothing more about that connection.
    fn quiesce(&mut self, peer: PeerId);
}
