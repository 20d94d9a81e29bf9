//! The frames that carry one-sided operations over a rail that lacks them.

use super::service::Label;
use super::types::{Atomic, Refused, Remote, RemoteKey, Width};
use weftline_btl::{AdapterKey, Header, Limits, Module, Payload, PeerId, Sent};
use zerocopy::IntoBytes;

/// A header's lowest byte is its kind. Those below this one belong to the layers above.
pub const FIRST_KIND: u8 = 0xF0;

const PUT: u8 = FIRST_KIND;
const GET: u8 = FIRST_KIND + 1;
const ATOMIC: u8 = FIRST_KIND + 2;
const FLUSH: u8 = FIRST_KIND + 3;
const DATA: u8 = FIRST_KIND + 4;
const RESULT: u8 = FIRST_KIND + 5;
const EXPOSED: u8 = FIRST_KIND + 6;
const WITHDRAWN: u8 = FIRST_KIND + 7;
const CONSUMED: u8 = FIRST_KIND + 8;
const EXPOSED_FOR_GOOD: u8 = FIRST_KIND + 9;
const CALL: u8 = FIRST_KIND + 10;
const CALL_PART: u8 = FIRST_KIND + 11;
const ANSWER: u8 = FIRST_KIND + 12;
const ANSWER_PART: u8 = FIRST_KIND + 13;

/// The peer cannot read what we send it over its first carrier.
pub const REFUSAL: Header = Header([0xFF, 0, 0]);

/// Set in the tokens of the frames that this layer posts.
pub const OWN_TOKEN: u64 = 1 << 63;
/// Set too if the frame is read from a region, and not from a put's buffer.
pub const REGION_TOKEN: u64 = 1 << 62;

/// The requests that an origin may have unanswered, which bounds the replies that a target queues for it.
pub const MOST_UNANSWERED: usize = 256;

/// A module's key has to fit one frame.
pub const LONGEST_KEY: usize = Limits::LEAST_FRAME;

/// A frame whose payload is the user's data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bulk {
    Put(Remote),
    /// The answer to a get, from this offset in its buffer.
    Data {
        operation: u64,
        offset: usize,
    },
}

/// What an origin asks for, and waits to hear of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Get(Remote, usize),
    Atomic(Remote, Width, Atomic),
    Flush,
}

/// Any other frame. Each begins with the origin's key for the operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Request(u64, Request),
    Result(u64, Result<u64, Refused>),
}

/// What the adapter needs to read a peer's region.
#[derive(Clone, Debug, PartialEq)]
pub struct Readable {
    pub length: usize,
    pub key: AdapterKey,
    /// Whether the key serves any number of gets.
    pub is_lasting: bool,
}

/// The two things that are cut into frames of any size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallPart {
    Call,
    Answer,
}

/// A frame about a region that an adapter can read. Nothing answers it.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// From the region's owner.
    Exposed(RemoteKey, Readable),
    /// From its owner: it has ended without such a read.
    Withdrawn(RemoteKey),
    /// From the peer: it has been read.
    Consumed(RemoteKey),
}

#[inline(always)]
pub fn is_rma(header: Header) -> bool {
    header.0[0] as u8 >= FIRST_KIND
}

fn header(kind: u8, detail: u64, key: u64) -> Header {
    Header([u64::from(kind) | detail << 8, key, 0])
}

impl CallPart {
    /// The header of its last frame.
    pub fn last(self, Label { key, detail }: Label) -> Header {
        header(if self == Self::Call { CALL } else { ANSWER }, detail, key)
    }

    /// The header of each frame before that.
    pub fn part(self) -> Header {
        header(if self == Self::Call { CALL_PART } else { ANSWER_PART }, 0, 0)
    }

    /// Only the last frame has a label.
    #[inline]
    pub fn decode(Header([first, key, _]): Header) -> Option<(Self, Option<Label>)> {
        let label = Some(Label { key, detail: first >> 8 });
        match first as u8 {
            CALL => Some((Self::Call, label)),
            ANSWER => Some((Self::Answer, label)),
            CALL_PART => Some((Self::Call, None)),
            ANSWER_PART => Some((Self::Answer, None)),
            _ => None,
        }
    }
}

impl Label {
    /// The label of an active message that answers a call.
    #[inline]
    pub fn of_answer(header: Header) -> Option<Self> {
        CallPart::decode(header).filter(|(speech, _)| *speech == CallPart::Answer)?.1
    }
}

impl Bulk {
    pub fn encode(self) -> Header {
        match self {
            Self::Put(Remote { key, offset }) => header(PUT, offset as u64, key.0),
            Self::Data { operation, offset } => header(DATA, offset as u64, operation),
        }
    }

    pub fn decode(Header([first, key, _]): Header) -> Option<Self> {
        let offset = (first >> 8) as usize;
        match first as u8 {
            PUT => Some(Self::Put(Remote { key: RemoteKey(key), offset })),
            DATA => Some(Self::Data { operation: key, offset }),
            _ => None,
        }
    }
}

fn encode_atomic(atomic: Atomic) -> [u64; 3] {
    match atomic {
        Atomic::Add(operand) => [0, operand, 0],
        Atomic::And(operand) => [1, operand, 0],
        Atomic::Or(operand) => [2, operand, 0],
        Atomic::Xor(operand) => [3, operand, 0],
        Atomic::Swap(operand) => [4, operand, 0],
        Atomic::CompareSwap { expected, new } => [5, new, expected],
    }
}

fn decode_atomic(code: u64, operand: u64, expected: u64) -> Option<Atomic> {
    Some(match code {
        0 => Atomic::Add(operand),
        1 => Atomic::And(operand),
        2 => Atomic::Or(operand),
        3 => Atomic::Xor(operand),
        4 => Atomic::Swap(operand),
        5 => Atomic::CompareSwap { expected, new: operand },
        _ => return None,
    })
}

impl Control {
    fn encode(self) -> (Header, [u64; 4]) {
        match self {
            Self::Request(operation, Request::Get(from, length)) => {
                (header(GET, 0, operation), [from.key.0, from.offset as u64, length as u64, 0])
            }
            Self::Request(operation, Request::Atomic(at, width, atomic)) => {
                let [code, operand, expected] = encode_atomic(atomic);
                let detail = code << 1 | u64::from(width == Width::U64);
                (header(ATOMIC, detail, operation), [at.key.0, at.offset as u64, operand, expected])
            }
            Self::Request(operation, Request::Flush) => (header(FLUSH, 0, operation), [0; 4]),
            Self::Result(operation, result) => {
                (header(RESULT, result.is_ok().into(), operation), [result.unwrap_or(0), 0, 0, 0])
            }
        }
    }

    /// False if there is no room now.
    pub fn send(self, module: &mut dyn Module, peer: PeerId) -> bool {
        let (header, body) = self.encode();
        module.send(peer, &header, body.as_bytes()) == Sent::Done
    }

    pub fn decode(Header([first, operation, _]): Header, payload: Payload<'_>) -> Option<Self> {
        let mut body = [0_u64; 4];
        if payload.len() != size_of_val(&body) {
            return None;
        }
        payload.copy_to_slice(body.as_mut_bytes());
        let remote = Remote { key: RemoteKey(body[0]), offset: body[1] as usize };
        let detail = first >> 8;
        let request = match first as u8 {
            GET => Request::Get(remote, body[2] as usize),
            ATOMIC => {
                let width = if detail & 1 == 1 { Width::U64 } else { Width::U32 };
                Request::Atomic(remote, width, decode_atomic(detail >> 1, body[2], body[3])?)
            }
            FLUSH => Request::Flush,
            RESULT if detail == 0 => return Some(Self::Result(operation, Err(Refused))),
            RESULT => return Some(Self::Result(operation, Ok(body[0]))),
            _ => return None,
        };
        Some(Self::Request(operation, request))
    }
}

impl Notice {
    /// False if there is no room now.
    pub fn send(&self, module: &mut dyn Module, peer: PeerId) -> bool {
        let (header, payload) = match self {
            Self::Exposed(region, Readable { length, key, is_lasting }) => {
                let kind = if *is_lasting { EXPOSED_FOR_GOOD } else { EXPOSED };
                (header(kind, *length as u64, region.0), &key[..])
            }
            Self::Withdrawn(region) => (header(WITHDRAWN, 0, region.0), &[][..]),
            Self::Consumed(region) => (header(CONSUMED, 0, region.0), &[][..]),
        };
        module.send(peer, &header, payload) == Sent::Done
    }

    pub fn decode(Header([first, region, _]): Header, payload: Payload<'_>) -> Option<Self> {
        let region = RemoteKey(region);
        match first as u8 {
            kind @ (EXPOSED | EXPOSED_FOR_GOOD) if payload.len() <= LONGEST_KEY => {
                let mut key = AdapterKey::from_elem(0, payload.len());
                payload.copy_to_slice(&mut key);
                let (length, is_lasting) = ((first >> 8) as usize, kind == EXPOSED_FOR_GOOD);
                Some(Self::Exposed(region, Readable { length, key, is_lasting }))
            }
            WITHDRAWN => Some(Self::Withdrawn(region)),
            CONSUMED => Some(Self::Consumed(region)),
            _ => None,
        }
    }
}
