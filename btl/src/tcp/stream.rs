//! Frames over one connected socket.

use super::socket::Socket;
use crate::{Header, Payload, PeerId, Placement, Sink};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use std::io::{self, IoSlice, IoSliceMut};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The largest payload.
pub const BULK: usize = 1 << 20;
/// How much is read at once behind a large payload, where another is likely to begin.
const LOOKAHEAD: usize = 2 << 10;
/// How much is read at once otherwise. Whatever comes of a large payload in that read is copied a second time.
const SCRATCH: usize = 96 << 10;
/// A buffer that has grown past this shrinks as it empties, so that an idle peer costs little.
const KEPT_BUFFER: usize = 64 << 10;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Prefix {
    header: [u64; 3],
    /// The payload's bytes, below those of the padding that comes before it.
    lengths: u32,
}

const LENGTH_BITS: u32 = 24;
const LINE: usize = 64;

const PREFIX: usize = size_of::<Prefix>();

fn prefix(header: &Header, padding: usize, payload: &[u8]) -> Prefix {
    Prefix { header: header.0, lengths: (padding << LENGTH_BITS | payload.len()) as u32 }
}

/// The rest of a payload that is still in its owner's buffer.
struct Posted {
    rest: *const [u8],
    token: u64,
}

// SAFETY: the buffer is lent to the module, not to a thread.
unsafe impl Send for Posted {}

enum Room {
    Placed(Placement),
    Own(Vec<u8>),
}

/// A frame whose payload has not all come.
struct Partial {
    header: Header,
    length: usize,
    filled: usize,
    room: Room,
}

/// The buffers that a module's streams share.
pub struct Scratch {
    bytes: Box<[u8]>,
    spare: Vec<u8>,
}

impl Scratch {
    pub fn new() -> Self {
        Self { bytes: vec![0; SCRATCH].into(), spare: Vec::new() }
    }
}

pub struct Stream {
    pub socket: Socket,
    /// What is to be written, from `written` on. A posted payload follows it.
    out: Vec<u8>,
    written: usize,
    posted: Option<Posted>,
    /// The tokens of the posted frames that have left.
    pub finished: Vec<u64>,
    /// Set when a write fails. It is reported once what had arrived has been read.
    pub broken: Option<Errno>,
    pub watch: super::silence::Watch,
    /// The start of a prefix, or of its padding.
    carry: Vec<u8>,
    partial: Option<Partial>,
    /// Whether the last frame was large enough to be placed.
    streaming: bool,
    /// Whether a frame longer than `SCRATCH` has been placed, with only short reads since, such as those of a handshake.
    expects_bulk: bool,
}

impl Stream {
    pub fn new(socket: Socket) -> Self {
        let _ = net::sockopt::set_tcp_nodelay(&socket, true);
        Self {
            socket,
            out: Vec::new(),
            written: 0,
            posted: None,
            finished: Vec::new(),
            broken: None,
            watch: Default::default(),
            carry: Vec::with_capacity(PREFIX),
            partial: None,
            streaming: false,
            expects_bulk: false,
        }
    }

    /// The bytes that have been taken and not yet written.
    pub fn backlog(&self) -> usize {
        self.out.len() - self.written + self.posted.as_ref().map_or(0, |posted| posted.rest.len())
    }

    pub fn has_posted(&self) -> bool {
        self.posted.is_some()
    }

    /// Takes a frame without writing it. Nothing may be posted.
    pub fn hold(&mut self, header: &Header, payload: &[u8]) {
        self.out.extend_from_slice(prefix(header, 0, payload).as_bytes());
        self.out.extend_from_slice(payload);
    }

    /// Holds the prefix of a payload that the kernel will copy from its owner's buffer. It mostly copies to the start of
    /// a page, and some processors are ten times slower unless both sides lie alike within a cache line.
    fn hold_aligned_prefix(&mut self, header: &Header, payload: &[u8]) {
        let padding = payload.as_ptr().addr().wrapping_sub(self.backlog() + PREFIX) % LINE;
        self.out.extend_from_slice(prefix(header, padding, payload).as_bytes());
        self.out.resize(self.out.len() + padding, 0);
    }

    /// Writes what is held and then this frame, and gives what the socket did not take of the payload.
    pub fn write_through<'a>(&mut self, header: &Header, payload: &'a [u8]) -> &'a [u8] {
        self.hold_aligned_prefix(header, payload);
        &payload[self.write(payload, SendFlags::empty())..]
    }

    /// The same within a burst, and it keeps what is left. The kernel may wait for the next frame to fill its last
    /// segment, so one byte stays here: whoever writes that pushes the segment out.
    pub fn write_in_burst(&mut self, header: &Header, payload: &[u8]) {
        self.hold_aligned_prefix(header, payload);
        let taken = self.write(&payload[..payload.len() - 1], SendFlags::MORE);
        self.keep(&payload[taken..]);
    }

    /// Keeps a copy of what [`Stream::write_through`] left.
    pub fn keep(&mut self, rest: &[u8]) {
        self.out.extend_from_slice(rest);
    }

    /// Keeps it where it is.
    ///
    /// # Safety
    /// `rest` must stay valid until `token` is among the finished, or the stream is dropped.
    pub unsafe fn post(&mut self, rest: &[u8], token: u64) {
        self.posted = Some(Posted { rest, token });
    }

    /// Writes as much as the socket takes, and says whether it took any.
    pub fn flush(&mut self) -> bool {
        let before = self.backlog();
        // SAFETY: the caller of `post` keeps it valid.
        let rest = self.posted.as_ref().map_or(&[][..], |posted| unsafe { &*posted.rest });
        let taken = if before > 0 { self.write(rest, SendFlags::empty()) } else { 0 };
        if let Some(posted) = &mut self.posted {
            posted.rest = &rest[taken..];
        }
        self.finished.extend(self.posted.take_if(|posted| posted.rest.is_empty()).map(|posted| posted.token));
        self.backlog() < before
    }

    /// Says how much of `extra` went behind what was held.
    fn write(&mut self, extra: &[u8], flags: SendFlags) -> usize {
        let held = &self.out[self.written..];
        let result = if extra.is_empty() {
            net::send(&self.socket, held, SendFlags::NOSIGNAL)
        } else {
            net::sendmsg(
                &self.socket,
                &[IoSlice::new(held), IoSlice::new(extra)],
                &mut Default::default(),
                flags | SendFlags::NOSIGNAL,
            )
        };
        let taken = result.unwrap_or_else(|error| {
            self.broken =
                self.broken.or(Some(error).filter(|&error| error != Errno::AGAIN && error != Errno::INTR));
            0
        });
        let beyond = taken.saturating_sub(held.len());
        self.written += taken - beyond;
        if self.written * 2 >= self.out.len() {
            self.out.drain(..std::mem::take(&mut self.written));
            self.out.shrink_to(KEPT_BUFFER);
        }
        beyond
    }

    /// Reads once, delivers what is then whole, and says whether there was anything.
    pub fn read(&mut self, peer: PeerId, scratch: &mut Scratch, sink: &mut dyn Sink) -> io::Result<bool> {
        let carried = self.carry.len();
        let reach = if self.streaming || self.expects_bulk { LOOKAHEAD } else { SCRATCH };
        let ahead = &mut scratch.bytes[carried..reach];
        let result = match &mut self.partial {
            None => net::recv(&self.socket, ahead, RecvFlags::empty()).map(|(length, _)| length),
            Some(partial) => partial.read(&self.socket, ahead),
        };
        let mut length = match result {
            Ok(0) => {
                let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
                return Err(self.broken.map_or_else(closed, Into::into));
            }
            Ok(length) => length,
            Err(Errno::AGAIN | Errno::INTR) => {
                return self.broken.map_or(Ok(false), |error| Err(error.into()));
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(partial) = &mut self.partial {
            let filled = length.min(partial.length - partial.filled);
            (partial.filled, length) = (partial.filled + filled, length - filled);
        }
        match self.partial.take_if(|partial| partial.filled == partial.length) {
            Some(Partial { header, length, room: Room::Placed(_), .. }) => sink.placed(peer, header, length),
            Some(Partial { header, length, room: Room::Own(bytes), .. }) => {
                sink.frame(peer, header, bytes[..length].into());
                scratch.spare = bytes;
            }
            None => {}
        }
        self.expects_bulk &= carried + length < LOOKAHEAD;
        scratch.bytes[..carried].copy_from_slice(&self.carry);
        self.parse(peer, &scratch.bytes[..carried + length], &mut scratch.spare, sink).map(|()| true)
    }

    fn parse(
        &mut self,
        peer: PeerId,
        mut bytes: &[u8],
        spare: &mut Vec<u8>,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        while let Ok((Prefix { header, lengths }, rest)) = Prefix::read_from_prefix(bytes) {
            let (header, length) = (Header(header), lengths as usize % (1 << LENGTH_BITS));
            let Some(rest) = rest.get((lengths >> LENGTH_BITS) as usize..) else { break };
            if length > BULK {
                return Err(io::Error::other("it sent a frame longer than the protocol allows"));
            }
            let (here, after) = rest.split_at(length.min(rest.len()));
            bytes = after;
            if here.len() == length {
                self.streaming = false;
                sink.frame(peer, header, here.into());
                continue;
            }
            let placement = sink.place(peer, header, length).filter(|placement| placement.holds(length));
            let room = placement.map(Room::Placed).unwrap_or_else(|| {
                let mut own = std::mem::take(spare);
                own.resize(length.max(own.len()), 0);
                Room::Own(own)
            });
            self.streaming = matches!(room, Room::Placed(_));
            self.expects_bulk = self.streaming && length > SCRATCH;
            let partial = self.partial.insert(Partial { header, length, filled: here.len(), room });
            // SAFETY: the room has `length` bytes, which is more than `here`.
            unsafe { Payload::from(here).copy_to(partial.start()) };
        }
        self.carry.clear();
        self.carry.extend_from_slice(bytes);
        Ok(())
    }
}

impl Partial {
    fn start(&mut self) -> *mut u8 {
        match &mut self.room {
            Room::Placed(placement) => placement.as_ptr(),
            Room::Own(bytes) => bytes.as_mut_ptr(),
        }
    }

    /// Reads the rest of the payload, and what follows it into `ahead`.
    fn read(&mut self, socket: &Socket, ahead: &mut [u8]) -> rustix::io::Result<usize> {
        // SAFETY: the room has `length` bytes and is ours until the frame is delivered. Only the kernel touches them.
        let rest = unsafe {
            std::slice::from_raw_parts_mut(self.start().add(self.filled), self.length - self.filled)
        };
        net::recvmsg(
            socket,
            &mut [IoSliceMut::new(rest), IoSliceMut::new(ahead)],
            &mut Default::default(),
            RecvFlags::empty(),
        )
        .map(|message| message.bytes)
    }
}
