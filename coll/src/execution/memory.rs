//! The buffers that a schedule names.

use crate::schedule::{Buffer, Place};
use std::cell::Cell;

/// A group keeps a buffer for its next call up to this size.
const KEPT: usize = 64 << 10;
/// A thread keeps one larger buffer for all groups, up to this size.
const LARGEST_SPARE: usize = 16 << 20;

thread_local! {
    static SPARE: Cell<Vec<Unit>> = const { Cell::new(Vec::new()) };
}

/// Aligned for any element.
type Unit = u128;

/// Its bytes are never uninitialised, since a call that fails or is erroneous may pass them on.
#[derive(Default)]
pub struct Space(Vec<Unit>);

impl Space {
    /// The bytes from one operand's start to the next's.
    pub fn stride(length: usize) -> usize {
        length.next_multiple_of(size_of::<Unit>())
    }

    /// What it held is lost.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize) {
        let units = bytes.div_ceil(size_of::<Unit>());
        if units > self.0.len() {
            self.grow(units);
        }
    }

    #[cold]
    fn grow(&mut self, units: usize) {
        let spare = (units * size_of::<Unit>() > KEPT).then(|| SPARE.try_with(Cell::take).ok()).flatten();
        self.0 = spare.filter(|spare| spare.len() >= units).unwrap_or_else(|| vec![0; units]);
    }

    #[inline(always)]
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    #[inline(always)]
    fn trim(&mut self) {
        if size_of_val(&self.0[..]) > KEPT {
            self.give_up();
        }
    }

    #[cold]
    fn give_up(&mut self) {
        let units = std::mem::take(&mut self.0);
        if size_of_val(&units[..]) <= LARGEST_SPARE {
            let _ = SPARE.try_with(|spare| spare.set(units));
        }
    }
}

pub struct Memory {
    pub input: *const u8,
    pub output: *mut u8,
    pub scratch: Space,
    pub partial: Space,
    /// The operands that have come as messages.
    pub staging: Space,
}

impl Default for Memory {
    fn default() -> Self {
        let (input, output) = (std::ptr::null(), std::ptr::null_mut());
        Self {
            input,
            output,
            scratch: Space::default(),
            partial: Space::default(),
            staging: Space::default(),
        }
    }
}

impl Memory {
    #[inline(always)]
    pub fn at(&mut self, place: Place) -> *mut u8 {
        let start = match place.buffer {
            Buffer::Input => self.input.cast_mut(),
            Buffer::Output => self.output,
            Buffer::Scratch => self.scratch.start(),
            Buffer::Partial => self.partial.start(),
        };
        start.wrapping_offset(place.offset)
    }

    /// Where a use puts its `length` bytes.
    #[inline(always)]
    pub fn result(&mut self, place: Place, length: usize) -> *mut u8 {
        if place.buffer == Buffer::Partial {
            self.partial.reserve(length);
        }
        self.at(place)
    }

    #[inline(always)]
    pub fn trim(&mut self) {
        self.scratch.trim();
        self.partial.trim();
        self.staging.trim();
    }
}

/// # Safety
/// Both must be valid for `length` bytes, and be the same or not overlap.
#[inline(always)]
pub unsafe fn copy(from: *const u8, into: *mut u8, length: usize) {
    if from != into {
        // SAFETY: the promise is the same.
        unsafe { weftline_btl::Payload::shared(from, length).copy_to(into) };
    }
}
