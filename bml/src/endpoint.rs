//! All that the layers above see of a peer.

use crate::carrier::Carrier;
use crate::rma::Rma;
use crate::{Access, Atomic, Label, Remote, RemoteKey, Width};
use std::io;
use std::os::fd::BorrowedFd;
use weftline_btl::{Header, Key, Limits, Module, Packed, Packer, PeerId, Process, Put, Sent, SharedMemory};

/// The indices of a peer's carriers. They differ only after a fallback.
#[derive(Clone, Copy)]
pub struct Route {
    pub messages: u16,
    pub one_sided: u16,
    /// Whether the first has taken an active message.
    pub has_sent: bool,
}

impl Route {
    pub const NONE: Self = Self { messages: u16::MAX, one_sided: u16::MAX, has_sent: false };
}

/// Lets one peer attach one shared segment, once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentKey(pub u64);

/// One reliable, ordered way to one peer.
///
/// An active message is a header and a payload. The header's lowest byte is its kind, and must be below
/// [`KINDS`](crate::KINDS). Its third word belongs to this layer. Puts and gets are ordered only by a flush.
/// If the peer is lost, its operations and regions end without a completion.
pub struct Endpoint<'a> {
    carriers: &'a mut [Carrier],
    route: &'a mut Route,
    peer: PeerId,
}

impl<'a> Endpoint<'a> {
    #[inline(always)]
    pub(crate) fn new(carriers: &'a mut [Carrier], route: &'a mut Route, peer: PeerId) -> Option<Self> {
        (usize::from(route.messages) < carriers.len()).then_some(Self { carriers, route, peer })
    }

    #[inline(always)]
    fn with_module<T>(&mut self, action: impl FnOnce(&mut dyn Module, PeerId) -> T) -> T {
        let peer = self.peer;
        self.carriers[usize::from(self.route.messages)].with(move |module, _| action(module, peer))
    }

    /// Whatever the action begins leaves at once, if there is room.
    fn with_rma<T>(&mut self, action: impl FnOnce(&mut Rma, &mut dyn Module, PeerId) -> T) -> T {
        self.carriers[usize::from(self.route.one_sided)].with(|module, rma| {
            let result = action(rma, module, self.peer);
            rma.transmit(module);
            result
        })
    }

    /// The sizes that suit the path.
    pub fn limits(&mut self) -> Limits {
        self.with_module(|module, peer| module.limits(peer))
    }

    /// The index of our card for the rail that small messages take now, where several could.
    pub fn rail_in_use(&mut self) -> Option<usize> {
        self.with_module(|module, peer| module.rail_in_use(peer))
    }

    /// The payload for the next active message of a transfer of `length` bytes.
    #[inline]
    pub fn piece(&mut self, length: usize) -> usize {
        self.with_module(|module, peer| module.piece(peer, length))
    }

    /// Whether every piece of `length` bytes would be taken now, without the peer's help.
    pub fn has_room(&mut self, length: usize) -> bool {
        self.with_module(|module, peer| module.has_room(peer, length))
    }

    /// Sends a copy of an active message. False if there is no room now.
    #[inline(always)]
    #[must_use]
    pub fn send(&mut self, header: &Header, payload: &[u8]) -> bool {
        let is_sent = self.with_module(move |module, peer| module.send(peer, header, payload)) == Sent::Done;
        self.route.has_sent |= is_sent;
        is_sent
    }

    /// Reserves up to `most` bytes in the ring or the send window, has `pack` write them, and commits the message.
    pub fn send_packed(&mut self, header: &Header, most: usize, pack: Packer<'_>) -> Packed {
        let packed = self.with_module(|module, peer| module.send_packed(peer, header, most, pack));
        self.route.has_sent |= matches!(packed, Packed::Sent(_));
        packed
    }

    /// Sends one straight from the caller's buffer, where that is cheaper. The token's top bit must be clear.
    ///
    /// # Safety
    /// After [`Sent::Posted`], `payload` must stay valid until the token is finished or the peer is closed.
    pub unsafe fn post(&mut self, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        self.with_module(|module, peer| unsafe { module.post(peer, header, payload, token) })
    }

    /// Lets the peer reach `memory`.
    ///
    /// # Safety
    /// It must stay valid for that access until it has been released or the peer is closed. The helper
    /// thread reads and writes it while the caller is away.
    pub unsafe fn register(&mut self, memory: *mut [u8], access: Access, token: u64) -> RemoteKey {
        // SAFETY: the promise is the same.
        self.with_rma(|rma, module, peer| unsafe { rma.register(module, peer, memory, access, token) })
    }

    /// Takes a key back. After false the region is still in use, until its completion.
    ///
    /// An adapter's get cannot be seen from here. Release a `ReadOnce` region only once the peer has said that it will
    /// not read, or is closed: a get under way would bring whatever the memory holds next.
    #[must_use]
    pub fn release(&mut self, key: RemoteKey) -> bool {
        self.with_rma(|rma, _, peer| rma.release(peer, key))
    }

    /// Begins to write into the peer's region.
    ///
    /// # Safety
    /// `from` must stay valid and unchanged until the put completes or the peer is closed.
    pub unsafe fn put(&mut self, from: *const [u8], to: Remote, token: u64) {
        // SAFETY: the promise is the same.
        self.with_rma(|rma, _, peer| unsafe { rma.put(peer, from, to, token) });
    }

    /// Begins to read from the peer's region.
    ///
    /// # Safety
    /// `into` must stay valid and otherwise untouched until the get completes or the peer is closed.
    pub unsafe fn get(&mut self, from: Remote, into: *mut [u8], token: u64) {
        // SAFETY: the promise is the same.
        self.with_rma(|rma, module, peer| unsafe { rma.get(module, peer, from, into, token) });
    }

    /// Begins to change one word of the peer's region.
    pub fn atomic(&mut self, at: Remote, width: Width, atomic: Atomic, token: u64) {
        self.with_rma(|rma, _, peer| rma.atomic(peer, at, width, atomic, token));
    }

    /// Completes when the earlier operations have taken effect at the peer.
    pub fn flush(&mut self, token: u64) {
        self.with_rma(|rma, _, peer| rma.flush(peer, token));
    }

    /// Has the peer's [`Service`](crate::Service) serve up to [`LARGEST_CALL`](crate::LARGEST_CALL) bytes, after the
    /// earlier puts and calls. The handler gets the answers in order, as active messages: see [`Label::of_answer`].
    ///
    /// Calls do not follow a peer to its fallback, so exchange a message with it first.
    #[inline]
    pub fn call(&mut self, label: Label, bytes: &[u8]) {
        self.route.has_sent = true;
        let peer = self.peer;
        self.carriers[usize::from(self.route.one_sided)]
            .with(|module, rma| rma.call(module, peer, label, bytes));
    }

    /// Wakes the helper thread of a peer on this host, which then serves calls, puts and gets for a while. Over a
    /// network the helper looks for them by itself.
    pub fn wake_helper(&mut self) {
        let peer = self.peer;
        self.carriers[usize::from(self.route.one_sided)].with(|module, _| module.wake_helper(peer));
    }

    /// The peer's process, if the kernel lets this one read and write its memory.
    pub fn process(&mut self) -> Option<Process> {
        self.with_module(|module, peer| module.peer_process(peer))
    }

    /// Offers the peer the memory whose `file` came from [`SharedMemory::create`], under a key that is not in use.
    ///
    /// `Unsupported` means that the rail shares no memory, and `WouldBlock` that it has no room now.
    pub fn share(&mut self, file: BorrowedFd<'_>, key: SegmentKey) -> io::Result<()> {
        self.with_module(|module, peer| module.share(peer, file, key.0))
    }

    /// Maps the memory that the peer has offered. It does not wait for the peer.
    pub fn attach(&mut self, key: SegmentKey) -> io::Result<SharedMemory> {
        self.with_module(|module, _| module.attach(key.0))
    }

    /// The blocking copies of a lossless rail. Over any other, one-sided operations move in the background instead.
    #[inline]
    pub fn single_copy(&mut self) -> Option<SingleCopy<'_>> {
        match &mut self.carriers[usize::from(self.route.messages)] {
            Carrier::Network(_) => None,
            carrier => Some(SingleCopy { carrier, peer: self.peer }),
        }
    }
}

/// Copies straight between two processes' buffers, where the rail can. They need no help from the other end.
pub struct SingleCopy<'a> {
    carrier: &'a mut Carrier,
    peer: PeerId,
}

#[allow(missing_docs, clippy::missing_safety_doc, reason = "each is the call of `Module` that has its name")]
impl SingleCopy<'_> {
    pub unsafe fn register(&mut self, buffer: *mut [u8]) -> Option<Key> {
        // SAFETY: the promise is the same.
        self.carrier.with(|module, _| unsafe { module.register(self.peer, buffer) })
    }

    pub unsafe fn allow_put(&mut self, key: &Key) {
        // SAFETY: the promise is the same.
        self.carrier.with(|module, _| unsafe { module.allow_put(key) })
    }

    pub fn revoke(&mut self, key: &Key) -> bool {
        self.carrier.with(|module, _| module.revoke(key))
    }

    pub fn can_get(&mut self) -> bool {
        self.carrier.with(|module, _| module.can_get(self.peer))
    }

    pub unsafe fn get(&mut self, key: &Key, offset: usize, into: *mut [u8]) -> bool {
        // SAFETY: the promise is the same.
        self.carrier.with(|module, _| unsafe { module.get(self.peer, key, offset, into) })
    }

    pub fn put(&mut self, key: &Key, from: &[u8]) -> Put {
        self.carrier.with(|module, _| module.put(self.peer, key, from))
    }
}
