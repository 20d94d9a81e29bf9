//! How a sender, a context and a tag share the bits of a provider's tag.

use crate::Envelope;

/// The ranks' bits in a message's completion data. Above them, 8 bits tell synchronous sends apart.
pub const RANK_BITS: u32 = 24;

/// From the lowest bit: the tag with its sign, whether the send is synchronous, the context, and the sender
/// by the receiver's own index for it. With 64 bits these have 27, 1, 16 and 20.
#[derive(Clone, Copy)]
pub struct Layout {
    tag_bits: u32,
    context_bits: u32,
    source_bits: u32,
}

fn ones(bits: u32) -> u64 {
    (1 << bits) - 1
}

impl Layout {
    pub fn new(bits: u32) -> Self {
        let (source_bits, context_bits) = (bits * 5 / 16, bits / 4);
        Self { tag_bits: bits - source_bits - context_bits - 1, context_bits, source_bits }
    }

    pub fn highest_tag(self) -> i32 {
        ones(self.tag_bits - 1) as i32
    }

    pub fn highest_context(self) -> u32 {
        ones(self.context_bits) as u32
    }

    pub fn highest_source(self) -> u64 {
        ones(self.source_bits)
    }

    #[inline]
    pub fn label(self, source: u64, context: u32, tag: i32, synchronous: bool) -> u64 {
        ((source << self.context_bits | u64::from(context)) << 1 | u64::from(synchronous)) << self.tag_bits
            | u64::from(tag.cast_unsigned()) & ones(self.tag_bits)
    }

    /// The bits that a receive ignores.
    #[inline]
    pub fn for_receive(self, any_tag: bool) -> u64 {
        self.label(0, 0, if any_tag { self.highest_tag() } else { 0 }, true)
    }

    /// The bits that a claim ignores.
    pub fn for_claim(self, any_source: bool, any_context: bool) -> u64 {
        self.label(
            self.highest_source() * u64::from(any_source),
            self.highest_context() * u32::from(any_context),
            -1,
            true,
        )
    }

    pub fn source(self, label: u64) -> usize {
        (label >> (self.tag_bits + 1 + self.context_bits) & self.highest_source()) as usize
    }

    #[inline]
    pub fn is_synchronous(self, label: u64) -> bool {
        label >> self.tag_bits & 1 == 1
    }

    #[inline]
    pub fn envelope(self, label: u64, data: u64) -> Envelope {
        let spare = 32 - self.tag_bits;
        Envelope {
            context: (label >> (self.tag_bits + 1)) as u32 & self.highest_context(),
            tag: (label as i32) << spare >> spare,
            rank: (data & ones(RANK_BITS)) as u32,
        }
    }
}

#[test]
fn the_extremes_read_back_and_stay_within_the_providers_bits() {
    for bits in 40..=64 {
        let layout = Layout::new(bits);
        assert!(layout.highest_tag() >= 32767);
        for tag in [0, -1, layout.highest_tag(), !layout.highest_tag()] {
            let (source, context) = (layout.highest_source(), layout.highest_context());
            let label = layout.label(source, context, tag, false);
            assert_eq!(
                (layout.source(label) as u64, layout.envelope(label, 7 | 1 << RANK_BITS)),
                (source, Envelope { context, tag, rank: 7 })
            );
            assert!(!layout.is_synchronous(label) && label.ilog2() == bits - 1);
            assert_eq!(
                label & !layout.for_receive(true) == layout.label(source, context, 0, false),
                tag >= 0
            );
        }
    }
}
