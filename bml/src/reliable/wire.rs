//! The third word of a header, which numbers and acknowledges frames.
//!
//! Its upper half holds the frame's own number. Its lower half holds the number that the sender expects next.

use weftline_btl::Header;

const NUMBER_MASK: u32 = (1 << 30) - 1;

/// The frame has no number and no content.
pub const CONTROL: u64 = 1 << 30;
/// The sender waits for an acknowledgement.
pub const ACK_REQUEST: u64 = 1 << 31;
/// The sender has closed.
pub const CLOSE: u64 = 1 << 62;

/// The first word of a control frame: the sender would like to close this rail's connection, or agrees to that.
pub const RELEASE_REQUEST: u64 = 1;
pub const RELEASE_GRANT: u64 = 2;

/// A frame's number. Numbers wrap round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(u32);

impl Sequence {
    #[inline]
    pub fn of(header: Header) -> Self {
        Self::from_token(header.0[2] >> 32)
    }

    /// The first number that the header's sender has not received.
    #[inline]
    pub fn acknowledged_by(header: Header) -> Self {
        Self::from_token(header.0[2])
    }

    #[inline]
    pub fn from_token(token: u64) -> Self {
        Self(token as u32 & NUMBER_MASK)
    }

    #[inline]
    pub fn as_token(self) -> u64 {
        self.0.into()
    }

    #[inline]
    pub fn plus(self, frames: usize) -> Self {
        Self(self.0.wrapping_add(frames as u32) & NUMBER_MASK)
    }

    /// How many frames lie between. It is huge if `earlier` is really later.
    #[inline]
    pub fn since(self, earlier: Self) -> usize {
        (self.0.wrapping_sub(earlier.0) & NUMBER_MASK) as usize
    }
}

#[inline]
pub fn has(header: Header, flag: u64) -> bool {
    header.0[2] & flag != 0
}

#[inline]
pub fn numbered(Header([first, second, _]): Header, number: Sequence, flags: u64) -> Header {
    Header([first, second, number.as_token() << 32 | flags])
}

pub fn control(number: Sequence, flags: u64) -> Header {
    numbered(Header::default(), number, CONTROL | flags)
}

pub fn release(step: u64) -> Header {
    numbered(Header([step, 0, 0]), Sequence::default(), CONTROL)
}

#[inline]
pub fn with_ack(Header([first, second, third]): Header, expected: Sequence) -> Header {
    Header([first, second, third | expected.as_token()])
}
