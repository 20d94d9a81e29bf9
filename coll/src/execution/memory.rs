//! The buffers that a schedule names.

use crate::schedule::{Buffer, Place};
use std::mem::MaybeUninit;

/// A buffer of Weftline's is kept for the next call up to this size.
const KEPT: usize = 64 << 10;

/// Aligned for any element.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Unit(#[allow(dead_code, reason = "it is reached through pointers")] [u8; 16]);

#[derive(Default)]
pub struct Space(Vec<MaybeUninit<Unit>>);

impl Space {
    /// The bytes from one operand's start to the next's.
    pub fn stride(length: usize) -> usize {
        length.next_multiple_of(size_of::<Unit>())
    }

    /// What it held is lost.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize) {
        let units = bytes.div_ceil(size_of::<Unit>());
        if units > self.0.capacity() {
            self.0 = Vec::with_capacity(units);
        }
    }

    #[inline(always)]
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    #[inline(always)]
    fn trim(&mut self) {
        if self.0.capacity() * size_of::<Unit>() > KEPT {
            self.0 = Vec::new();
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
