//! The frames that engines exchange.
//!
//! A frame uses the first two words of its header; the third belongs to whatever numbers frames below.
//! Every host of a job has one byte order.

use std::ops::Range;
use weftline_bml::RemoteKey;
use weftline_btl::{Header, Key, Payload};
use weftline_mtl::Envelope;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// The longest message that an eager frame can announce.
pub const LONGEST_EAGER: usize = (1 << 24) - 1;

const EAGER: u8 = 1;
const MORE: u8 = 2;
const DATA: u8 = 3;
const OFFER: u8 = 4;
const ACCEPT: u8 = 5;
const SYNC: u8 = 6;
const PLACED: u8 = 7;
const DONE: u8 = 8;
const RETRACT: u8 = 9;
const RETRACTED: u8 = 10;
const CREDIT: u8 = 11;
const INVITE: u8 = 12;
const WAKE: u8 = 13;

/// The peer has sent something that no engine would.
pub struct Violation;

/// How a receiver can get the data of an offered message. It may always ask for a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Stream,
    /// Straight from the sender's memory, with this key.
    SingleCopy(Key),
    /// With one get, which also tells the sender that the message is received.
    Region(RemoteKey),
}

/// Asks for a range of an offered message.
#[derive(Clone, Debug, PartialEq)]
pub struct Accept {
    pub send: u64,
    pub transfer: u64,
    pub range: Range<usize>,
    /// With a key the range is put, and otherwise it comes in data frames.
    pub key: Option<Key>,
    /// If so, no `Done` follows.
    pub is_last: bool,
}

/// A frame that carries no part of a message. `send` and `transfer` are keys at their own end.
#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// A message whose data waits at the sender.
    Offer {
        envelope: Envelope,
        length: usize,
        send: u64,
        source: Source,
    },
    Accept(Accept),
    /// The next eager message wants a `Done` when it matches.
    Sync {
        send: u64,
    },
    /// The put is complete.
    Placed {
        transfer: u64,
    },
    /// The receiver needs nothing more.
    Done {
        send: u64,
    },
    /// Asks that a message be dropped unless it has matched.
    Retract {
        envelope: Envelope,
        send: u64,
    },
    /// The message was dropped.
    Retracted {
        send: u64,
    },
    /// More credit, and the largest cost for which it is worth waiting for more still.
    Credit {
        amount: u64,
        refill_threshold: u32,
    },
    /// The next few messages of about this length need not be offered.
    Invite {
        length: usize,
    },
}

#[derive(Debug, PartialEq)]
pub enum Frame {
    /// The first piece of a message of `length` bytes.
    Eager {
        envelope: Envelope,
        length: usize,
    },
    /// The next piece of that message.
    More,
    /// A piece of an accepted range.
    Data {
        transfer: u64,
        offset: usize,
    },
    Control(Control),
    /// It only ends a sleep.
    Wake,
}

/// The payload of the control frames that don't fit their header.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Body {
    handle: u64,
    length: u64,
    key: [u64; 3],
}

const KEYED: u64 = 1 << 8;
const LAST: u64 = 1 << 9;
/// In an offer: the key is that of a region.
const REGION: u64 = 1 << 10;

#[inline(always)]
fn enveloped(kind: u8, bits: u64, envelope: Envelope) -> Header {
    let Envelope { context, tag, rank } = envelope;
    Header([
        u64::from(kind) | bits | u64::from(rank) << 32,
        u64::from(context) | u64::from(tag.cast_unsigned()) << 32,
        0,
    ])
}

#[inline(always)]
fn envelope(Header([first, second, _]): Header) -> Envelope {
    Envelope { context: second as u32, tag: (second >> 32) as i32, rank: (first >> 32) as u32 }
}

#[inline(always)]
pub fn eager(key: u64, data: u32, length: usize) -> Header {
    Header([u64::from(EAGER) | (length as u64) << 8 | u64::from(data) << 32, key, 0])
}

#[inline(always)]
pub fn as_eager(header: Header) -> Option<(Envelope, usize)> {
    (header.0[0] as u8 == EAGER).then(|| (envelope(header), (header.0[0] as u32 >> 8) as usize))
}

pub fn wake() -> Header {
    Header([WAKE.into(), 0, 0])
}

pub fn more() -> Header {
    Header([MORE.into(), 0, 0])
}

pub fn data(transfer: u64, offset: usize) -> Header {
    Header([u64::from(DATA) | (offset as u64) << 10, transfer, 0])
}

/// The transfer and the offset of a data frame.
pub fn as_data(Header([first, transfer, _]): Header) -> Option<(u64, usize)> {
    (first as u8 == DATA).then_some((transfer, (first >> 10) as usize))
}

impl Control {
    pub fn encode(&self) -> (Header, Option<Body>) {
        let plain = |kind: u8, word| (Header([kind.into(), word, 0]), None);
        let body = |handle, length: usize, key: &Option<Key>| {
            Some(Body { handle, length: length as u64, key: key.unwrap_or_default().0 })
        };
        match self {
            Self::Offer { envelope, length, send, source } => {
                let (flags, key) = match *source {
                    Source::Stream => (0, None),
                    Source::SingleCopy(key) => (KEYED, Some(key)),
                    Source::Region(RemoteKey(region)) => (KEYED | REGION, Some(Key([region, 0, 0]))),
                };
                (enveloped(OFFER, flags, *envelope), body(*send, *length, &key))
            }
            Self::Accept(Accept { send, transfer, range, key, is_last }) => {
                let flags = if key.is_some() { KEYED } else { 0 } | if *is_last { LAST } else { 0 };
                let first = u64::from(ACCEPT) | flags | (range.start as u64) << 10;
                (Header([first, *send, 0]), body(*transfer, range.end, key))
            }
            Self::Retract { envelope, send } => (enveloped(RETRACT, 0, *envelope), body(*send, 0, &None)),
            Self::Sync { send } => plain(SYNC, *send),
            Self::Placed { transfer } => plain(PLACED, *transfer),
            Self::Done { send } => plain(DONE, *send),
            Self::Retracted { send } => plain(RETRACTED, *send),
            Self::Invite { length } => plain(INVITE, *length as u64),
            Self::Credit { amount, refill_threshold } => {
                (Header([u64::from(CREDIT) | u64::from(*refill_threshold) << 32, *amount, 0]), None)
            }
        }
    }
}

/// `None` for a frame that no engine would send.
pub fn decode(header: Header, payload: Payload<'_>) -> Option<Frame> {
    let Header([first, word, _]) = header;
    let offset = (first >> 10) as usize;
    let body = || {
        let mut body = Body::new_zeroed();
        payload.copy_to_slice(body.as_mut_bytes());
        let key = (first & KEYED != 0).then_some(Key(body.key));
        (payload.len() == size_of::<Body>()).then_some((body.handle, body.length as usize, key))
    };
    Some(Frame::Control(match first as u8 {
        EAGER => return as_eager(header).map(|(envelope, length)| Frame::Eager { envelope, length }),
        WAKE => return Some(Frame::Wake),
        MORE => return Some(Frame::More),
        DATA => return Some(Frame::Data { transfer: word, offset }),
        OFFER => {
            let (send, length, key) = body()?;
            let source = match key {
                None => Source::Stream,
                Some(Key([region, ..])) if first & REGION != 0 => Source::Region(RemoteKey(region)),
                Some(key) => Source::SingleCopy(key),
            };
            Control::Offer { envelope: envelope(header), length, send, source }
        }
        ACCEPT => {
            let (transfer, end, key) = body()?;
            Control::Accept(Accept {
                send: word,
                transfer,
                range: offset..end,
                key,
                is_last: first & LAST != 0,
            })
        }
        RETRACT => Control::Retract { envelope: envelope(header), send: body()?.0 },
        SYNC => Control::Sync { send: word },
        PLACED => Control::Placed { transfer: word },
        DONE => Control::Done { send: word },
        RETRACTED => Control::Retracted { send: word },
        CREDIT => Control::Credit { amount: word, refill_threshold: (first >> 32) as u32 },
        INVITE => Control::Invite { length: word as usize },
        _ => return None,
    }))
}
