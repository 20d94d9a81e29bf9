//! The commands that travel to a target in one call.

use crate::action::Action;
use crate::layout::Piece;
use crate::wire::{Ask, Command};
use weftline_btl::Payload;
use zerocopy::IntoBytes;

/// A piece is cut only if this much of it fits, so that small ones keep their pattern.
pub const LEAST_PART: usize = 256;

#[derive(Default)]
pub struct Batch {
    pub ask: Ask,
    pub bytes: Vec<u8>,
    /// Where the bytes of its answer belong, in order.
    results: Vec<*mut [u8]>,
    pub fetched: usize,
    /// The last command, and where in `bytes` it is.
    last: Option<(usize, Command)>,
}

// SAFETY: the results' memory is lent to the operations, not to a thread.
unsafe impl Send for Batch {}

impl Batch {
    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.results.clear();
        (self.ask, self.fetched, self.last) = (Ask::default(), 0, None);
    }

    /// How much of a piece it can take without passing `capacity` either way. That is a multiple of `element`.
    #[inline]
    pub fn room_for(&self, action: Action, length: usize, element: usize, capacity: usize) -> usize {
        let free = capacity.saturating_sub(self.fetched.max(self.bytes.len() + Command::BYTES));
        let room = if action == Action::CompareSwap { free / 2 } else { free };
        match room {
            _ if length <= room => length,
            ..LEAST_PART => 0,
            _ => room - room % element,
        }
    }

    /// Copies the piece's source. `offset` is where it lies at the target.
    ///
    /// # Safety
    /// The source must be valid now, and the result until [`Batch::deliver`].
    #[inline(always)]
    pub unsafe fn push(&mut self, action: Action, offset: u64, piece: Piece) {
        let command = Command::new(action, offset, piece.length);
        if let Some((place, last)) = &mut self.last
            && last.absorb(&command)
        {
            self.bytes[*place..][..Command::BYTES].copy_from_slice(last.as_bytes());
        } else {
            self.last = Some((self.bytes.len(), command));
            self.bytes.extend_from_slice(command.as_bytes());
        }
        let sent = piece.length * action.source_factor();
        self.bytes.reserve(sent);
        // SAFETY: the caller vouches for the source, and the room was just reserved.
        unsafe {
            Payload::shared(piece.source, sent).copy_to(self.bytes.as_mut_ptr().add(self.bytes.len()));
            self.bytes.set_len(self.bytes.len() + sent);
        }
        if action.fetches() {
            self.expect(piece.result, piece.length);
        }
    }

    pub fn push_check(&mut self, offset: u64, length: u32) {
        self.last = None;
        self.bytes.extend_from_slice(Command::check(offset, length).as_bytes());
    }

    #[inline]
    fn expect(&mut self, start: *mut u8, length: usize) {
        self.fetched += length;
        match self.results.last_mut() {
            Some(last) if last.cast::<u8>().wrapping_add(last.len()) == start => {
                *last = std::ptr::slice_from_raw_parts_mut(last.cast(), last.len() + length);
            }
            _ => self.results.push(std::ptr::slice_from_raw_parts_mut(start, length)),
        }
    }

    /// Copies what the target has fetched to where it belongs. False if it has the wrong length.
    #[inline]
    pub fn deliver(&self, mut fetched: Payload<'_>) -> bool {
        if fetched.len() != self.fetched {
            return false;
        }
        for result in &self.results {
            // SAFETY: whoever pushed the piece has lent its result until now.
            unsafe { fetched.take(result.len()).copy_to(result.cast()) };
            fetched = fetched.skip(result.len());
        }
        true
    }
}
