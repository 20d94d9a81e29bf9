//! Bytes that a module lends to its sink, and the other way about.

use crate::copier::library;
use std::marker::PhantomData;

/// A frame's payload, lent for one call.
///
/// It is not a slice, because it may lie in memory that the peer can still write: copy first, then check.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    start: *const u8,
    length: usize,
    loan: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len(), loan: PhantomData }
    }
}

impl Payload<'_> {
    /// Lends memory that others may write.
    ///
    /// # Safety
    /// `length` bytes at `start` must stay readable for the lifetime.
    #[inline]
    pub unsafe fn shared(start: *const u8, length: usize) -> Self {
        Self { start, length, loan: PhantomData }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The first byte's address.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.start
    }

    /// At most the first `length` bytes.
    #[inline]
    pub fn take(self, length: usize) -> Self {
        Self { length: self.length.min(length), ..self }
    }

    /// What follows the first `length` bytes.
    #[inline]
    pub fn skip(self, length: usize) -> Self {
        let length = self.length.min(length);
        Self { start: self.start.wrapping_add(length), length: self.length - length, ..self }
    }

    /// Copies as much as fits.
    #[inline]
    pub fn copy_to_slice(self, to: &mut [u8]) {
        // SAFETY: no more than `to.len()` bytes are written, and `to` is borrowed exclusively.
        unsafe { self.take(to.len()).copy_to(to.as_mut_ptr()) }
    }

    /// A copy of the bytes.
    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.length];
        self.copy_to_slice(&mut bytes);
        bytes
    }

    /// Copies every byte.
    ///
    /// # Safety
    /// `to` must be valid for that many bytes, and not overlap them. It may be null if there are none.
    #[inline(always)]
    pub unsafe fn copy_to(self, to: *mut u8) {
        let (from, length) = (self.start, self.length);
        // SAFETY: every access lies within the first `length` bytes of each side.
        unsafe {
            // One or two numbers are the commonest payload, and not worth a call.
            if (8..=16).contains(&length) {
                from.copy_to_nonoverlapping(to, 8);
                from.add(length - 8).copy_to_nonoverlapping(to.add(length - 8), 8);
            } else if length != 0 {
                library::copy(from, to, length);
            }
        }
    }
}

/// Where a frame's payload belongs.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    start: *mut u8,
    length: Option<usize>,
}

// SAFETY: the buffer belongs to the transfer, not to a thread, and moves with the module that fills it.
unsafe impl Send for Placement {}

impl Placement {
    /// Lends a buffer to a module.
    ///
    /// # Safety
    /// It must have the length that was asked for, and stay valid and otherwise untouched until the module
    /// reports it placed, quiesces the peer or is dropped.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self { start, length: None }
    }

    /// The same, and a module can check its length.
    ///
    /// # Safety
    /// As for [`Placement::new`].
    #[doc(hidden)]
    #[inline]
    pub unsafe fn of(memory: *mut [u8]) -> Self {
        Self { start: memory.cast(), length: Some(memory.len()) }
    }

    /// Its length, unless it was made by [`Placement::new`].
    #[doc(hidden)]
    pub fn length(self) -> Option<usize> {
        self.length
    }

    /// Whether `length` bytes may be written to it.
    #[doc(hidden)]
    #[inline]
    pub fn holds(self, length: usize) -> bool {
        self.length.is_none_or(|own| length <= own)
    }

    /// The first byte's address.
    pub fn as_ptr(self) -> *mut u8 {
        self.start
    }
}
