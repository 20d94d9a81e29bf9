//! What a receive asks for: a source or any, and a 64-bit key of which some bits may be ignored.
//!
//! A key is an envelope's tag above its context. The envelope's rank takes no part, so a caller with keys of its own
//! has those 32 bits for completion data.

use weftline_btl::PeerId;
use weftline_mtl::Envelope;

const ANY_SOURCE: u32 = u32::MAX;
/// All of the tag but its sign, since MPI's wildcard skips negative tags.
const ANY_TAG: u64 = (i32::MAX as u64) << 32;

/// The match key of a context and a tag.
#[inline(always)]
pub fn key(context: u32, tag: i32) -> u64 {
    u64::from(context) | u64::from(tag.cast_unsigned()) << 32
}

/// The envelope that has this match key and this completion data.
pub fn envelope(key: u64, data: u32) -> Envelope {
    Envelope { context: key as u32, tag: (key >> 32) as i32, rank: data }
}

/// What a pattern leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    ignore: u64,
    is_any_source: bool,
}

/// What a receive asks for, or with nothing left open, what a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// What is ignored is zero.
    key: u64,
    ignore: u64,
    source: u32,
}

impl Pattern {
    /// `None` is a wildcard. The one for tags skips negative tags.
    #[inline(always)]
    pub fn new(context: u32, source: Option<PeerId>, tag: Option<i32>) -> Self {
        Self::masked(key(context, tag.unwrap_or(0)), if tag.is_none() { ANY_TAG } else { 0 }, source)
    }

    /// Matches the keys that differ from `key` only in the bits of `ignore`.
    #[inline(always)]
    pub fn masked(key: u64, ignore: u64, source: Option<PeerId>) -> Self {
        Self { key: key & !ignore, ignore, source: source.map_or(ANY_SOURCE, |peer| peer.0) }
    }

    /// What a message is.
    #[inline(always)]
    pub fn of(peer: PeerId, envelope: Envelope) -> Self {
        Self::new(envelope.context, Some(peer), Some(envelope.tag))
    }

    /// The context, with any bits that are ignored at zero.
    pub fn context(self) -> u32 {
        self.key as u32
    }

    pub(crate) fn has_one_context(self) -> bool {
        self.ignore as u32 == 0
    }

    /// The tag or its wildcard, unless the mask is none of MPI's.
    pub(crate) fn tag(self) -> Option<Option<i32>> {
        let tag = envelope(self.key, 0).tag;
        match self.ignore {
            0 => Some(Some(tag)),
            ANY_TAG if tag == 0 => Some(None),
            _ => None,
        }
    }

    /// The key, and the bits of it that are ignored.
    pub(super) fn key_and_mask(self) -> (u64, u64) {
        (self.key, self.ignore)
    }

    /// The peer, unless any will do.
    #[inline(always)]
    pub fn source(self) -> Option<PeerId> {
        (self.source != ANY_SOURCE).then_some(PeerId(self.source))
    }

    #[inline(always)]
    pub(crate) fn matches(self, message: Self) -> bool {
        message.key & !self.ignore == self.key && (self.source == message.source || self.source == ANY_SOURCE)
    }

    /// `None` if nothing is left open.
    #[inline(always)]
    pub(super) fn shape(self) -> Option<Shape> {
        let is_any_source = self.source == ANY_SOURCE;
        (self.ignore != 0 || is_any_source).then_some(Shape { ignore: self.ignore, is_any_source })
    }

    /// The one pattern of this shape that matches a message.
    #[inline(always)]
    pub(super) fn widened(self, shape: Shape) -> Self {
        Self::masked(self.key, shape.ignore, self.source().filter(|_| !shape.is_any_source))
    }
}
