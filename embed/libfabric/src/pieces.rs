//! A caller's buffer, which may come in a few pieces. Every access to it is in this file.

use crate::flags::{Error, Result, require};
use crate::sys::iovec;
use std::ffi::c_void;
use weftline::raw::{Buffer, Payload};

pub const MOST_PIECES: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Pieces {
    all: [iovec; MOST_PIECES],
    count: usize,
    pub length: usize,
}

// SAFETY: the memory is lent to an operation, not to a thread.
unsafe impl Send for Pieces {}

impl Pieces {
    /// # Safety
    /// The memory must stay valid for the operation that is given the result, until that has ended.
    #[inline(always)]
    pub unsafe fn one(start: *const c_void, length: usize) -> Self {
        let mut pieces = Self { count: 1, length, ..Self::default() };
        pieces.all[0] = iovec { iov_base: start.cast_mut(), iov_len: length };
        pieces
    }

    /// `unit` is the bytes of what each piece counts.
    ///
    /// # Safety
    /// There must be `count` pieces, each as for [`Pieces::one`].
    #[inline]
    pub unsafe fn many(first: *const iovec, count: usize, unit: usize) -> Result<Self> {
        require(count <= MOST_PIECES, Error::INVALID)?;
        let mut pieces = Self { count, ..Self::default() };
        for (index, piece) in pieces.all[..count].iter_mut().enumerate() {
            // SAFETY: the caller vouches for it.
            *piece = unsafe { *first.add(index) };
            piece.iov_len = piece.iov_len.checked_mul(unit).ok_or(Error::TOO_LONG)?;
            pieces.length = pieces.length.checked_add(piece.iov_len).ok_or(Error::TOO_LONG)?;
        }
        Ok(pieces)
    }

    #[inline(always)]
    pub fn start(&self) -> *mut c_void {
        self.all[0].iov_base
    }

    /// The bytes to send, unless they are in several pieces.
    #[inline(always)]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self.count {
            _ if self.length == 0 => Some(&[]),
            // SAFETY: the constructor's caller vouched for it.
            1 => Some(unsafe { std::slice::from_raw_parts(self.start().cast(), self.length) }),
            _ => None,
        }
    }

    /// Calls `copy` with each part of a range: its address, the bytes of the range before it, and its length.
    fn walk(&self, mut offset: usize, length: usize, mut copy: impl FnMut(*mut u8, usize, usize)) {
        let mut done = 0;
        for piece in &self.all[..self.count] {
            let skipped = offset.min(piece.iov_len);
            let part = (piece.iov_len - skipped).min(length - done);
            if part > 0 {
                copy(piece.iov_base.cast::<u8>().wrapping_add(skipped), done, part);
            }
            offset -= skipped;
            done += part;
        }
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>, offset: usize, length: usize) {
        self.walk(offset, length, |start, _, part| {
            // SAFETY: each part lies in a piece.
            bytes.extend(unsafe { std::slice::from_raw_parts(start, part) })
        });
    }

    /// # Safety
    /// `from` must be valid for `length` bytes, and the pieces must be the caller's to write.
    pub unsafe fn write(&self, offset: usize, from: *const u8, length: usize) {
        // SAFETY: each part lies in a piece, and in what the caller vouches for.
        self.walk(offset, length, |start, done, part| unsafe {
            Payload::shared(from.add(done), part).copy_to(start)
        });
    }

    /// # Safety
    /// This must stay where it is until the request that is given the result has ended.
    #[inline(always)]
    pub unsafe fn as_buffer(&self, is_sending: bool) -> Buffer {
        let state = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the constructor's caller vouched for the memory, and the movers take this as their state.
        unsafe {
            match self.count {
                0 | 1 => Buffer::contiguous(self.start().cast(), self.length),
                _ => Buffer::packed(state, self.length, if is_sending { pack } else { unpack }),
            }
        }
    }
}

unsafe extern "C" fn pack(state: *mut c_void, offset: usize, bytes: *mut u8, length: usize) -> usize {
    // SAFETY: the state is the pieces, and the engine has room for `length` bytes.
    unsafe {
        (*state.cast::<Pieces>())
            .walk(offset, length, |start, done, part| Payload::shared(start, part).copy_to(bytes.add(done)))
    };
    length
}

unsafe extern "C" fn unpack(state: *mut c_void, offset: usize, bytes: *mut u8, length: usize) -> usize {
    // SAFETY: the state is the pieces of a receive, and the engine has `length` bytes.
    unsafe { (*state.cast::<Pieces>()).write(offset, bytes, length) };
    length
}
