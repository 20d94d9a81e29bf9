//! A receive, and a message that has come before its own.

use crate::buffer::Buffer;
use crate::credit;
use crate::matcher::Pattern;
use crate::types::{Failure, Outcome};
use crate::wire::Source;
use weftline_bml::store::Stored;
use weftline_btl::{Payload, PeerId};
use weftline_mtl::Envelope;

#[derive(Clone, Copy)]
pub enum Stage {
    Posted(Pattern),
    /// Its data is coming from this peer.
    Matched(PeerId),
    /// This peer's module has it, to match.
    Offloaded(PeerId, Pattern),
    /// This peer's module has it, for a message that was claimed.
    Claimed(PeerId),
    Ended,
}

/// Its record has the outcome from the moment that it matches.
pub struct Receive {
    pub buffer: Buffer,
    pub stage: Stage,
}

impl Receive {
    /// Stores the first piece of a message of `length` bytes, and gives the outcome so far.
    #[inline(always)]
    pub fn fill(&self, envelope: Envelope, length: usize, payload: Payload<'_>) -> Outcome {
        let mut outcome = Outcome::received(envelope, length, self.buffer.len());
        if !self.buffer.write(0, payload) {
            outcome.failure = Some(Failure::Packing);
        }
        outcome
    }
}

pub struct Unexpected {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub length: usize,
    /// The sender's key, if it waits to hear of the match.
    pub send: Option<u64>,
    pub body: Body,
}

pub enum Body {
    /// The payload, of which this many bytes are here.
    Kept(Stored, usize),
    /// The sender has it.
    Offered(Source),
    /// The peer's module has it under this handle.
    Claimed(u64),
}

impl Unexpected {
    /// What it takes of the budget.
    pub fn cost(&self) -> i64 {
        credit::cost(if matches!(self.body, Body::Kept(..)) { self.length } else { 0 })
    }
}

/// An offered message that has met its receive, and whose data is yet to be fetched.
pub struct MatchedOffer {
    pub peer: PeerId,
    pub receive: u64,
    pub send: u64,
    pub source: Source,
    /// Whether its receive was posted before the offer came.
    pub was_awaited: bool,
}
