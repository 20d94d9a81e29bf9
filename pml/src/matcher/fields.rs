//! How an embedder with match keys of its own has packed a tag and a context into them.

use super::pattern::{Pattern, key};
use weftline_mtl::Envelope;

/// The widths of a key's two lowest fields. Only descriptions of waits use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyFields {
    /// The tag is the lowest.
    pub tag_bits: u32,
    /// The context is right above it.
    pub context_bits: u32,
}

fn low_bits(value: u64, count: u32) -> u32 {
    (value & ((1 << count.min(32)) - 1)) as u32
}

impl KeyFields {
    fn context(self, key: u64) -> u32 {
        low_bits(key.checked_shr(self.tag_bits).unwrap_or(0), self.context_bits)
    }

    fn tag(self, key: u64) -> i32 {
        low_bits(key, self.tag_bits.min(31)).cast_signed()
    }

    /// The context and the tag, or its wildcard, that a receive with this pattern has meant.
    pub(crate) fn read(self, pattern: Pattern) -> (u32, Option<i32>) {
        let (key, ignore) = pattern.key_and_mask();
        (self.context(key), (self.tag(ignore) == 0).then(|| self.tag(key)))
    }
}

/// The context and the tag that the sender of this envelope has meant.
pub(crate) fn context_and_tag(fields: Option<KeyFields>, envelope: Envelope) -> (u32, i32) {
    let key = key(envelope.context, envelope.tag);
    fields.map_or((envelope.context, envelope.tag), |fields| (fields.context(key), fields.tag(key)))
}
