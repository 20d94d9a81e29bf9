//! Middling messages without their handshake.
//!
//! Just above the eager limit, an offer and its answer take a fifth of a message's time. A receiver that was
//! waiting for such a message, and has it streamed anyway, therefore invites the next few of that size to come
//! unasked. They need credit like any eager message.

/// From here on, the handshake no longer shows.
pub const TOO_LONG: usize = 256 << 10;
/// So that an eager limit that was lowered keeps its meaning.
const MOST_EAGER_LIMITS: usize = 8;
const MESSAGES: u8 = 32;

/// Whether an invitation would change anything for a message of `length` bytes.
pub fn applies(length: usize, eager_limit: usize) -> bool {
    eager_limit < length && length < TOO_LONG.min(MOST_EAGER_LIMITS * eager_limit)
}

/// For each power of two of size, how many messages a peer has invited.
#[derive(Default)]
pub struct Invitations([u8; TOO_LONG.ilog2() as usize]);

impl Invitations {
    fn left(&mut self, length: usize) -> Option<&mut u8> {
        self.0.get_mut(length.checked_ilog2()? as usize)
    }

    pub fn renew(&mut self, length: usize) {
        if let Some(left) = self.left(length) {
            *left = MESSAGES;
        }
    }

    /// Uses one up, if there is one.
    pub fn take(&mut self, length: usize) -> bool {
        let Some(left @ 1..) = self.left(length) else { return false };
        *left -= 1;
        true
    }
}
