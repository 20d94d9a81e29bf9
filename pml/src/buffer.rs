//! The caller's memory. Every access to it is in this file.

use std::ffi::c_void;
use std::ops::Range;
use weftline_bml::Endpoint;
use weftline_btl::{Header, Packed, Payload, Placement};

/// Packs up to `length` bytes of a message into `bytes`, or unpacks exactly that many out of it, and returns
/// how many. 0 means failure. Each call begins at the `offset` where the last one ended.
pub type Mover =
    unsafe extern "C" fn(state: *mut c_void, offset: usize, bytes: *mut u8, length: usize) -> usize;

/// What a message is sent from or received into. It is plain data, so a persistent request is one that is
/// kept and started again.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    base: *mut u8,
    length: usize,
    mover: Option<Mover>,
}

// SAFETY: the constructors' callers give the memory over to the request, on whichever thread it runs.
unsafe impl Send for Buffer {}

impl Buffer {
    /// Contiguous memory.
    ///
    /// # Safety
    /// Until each request that is given this buffer has ended, `length` bytes at `start` must stay valid:
    /// unchanged for a send, and writable and otherwise untouched for a receive.
    #[inline]
    pub unsafe fn contiguous(start: *const u8, length: usize) -> Self {
        Self { base: start.cast_mut(), length, mover: None }
    }

    /// A message of `length` bytes that `mover` packs or unpacks piece by piece.
    ///
    /// # Safety
    /// Until each request that is given this buffer has ended, `mover` must be safe to call with `state`.
    /// It must not call back into the worker.
    pub unsafe fn packed(state: *mut c_void, length: usize, mover: Mover) -> Self {
        Self { base: state.cast(), length, mover: Some(mover) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.mover.is_none()
    }

    /// A part of contiguous memory.
    #[inline]
    pub(crate) fn region(&self, range: Range<usize>) -> Option<*mut [u8]> {
        let inside = self.mover.is_none() && range.start <= range.end && range.end <= self.length;
        inside.then(|| std::ptr::slice_from_raw_parts_mut(self.base.wrapping_add(range.start), range.len()))
    }

    /// The same, to send from.
    #[inline]
    pub(crate) fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        // SAFETY: the region is inside memory that stays unchanged while it is sent. An empty one may be null.
        self.region(range).map(|region| if region.is_empty() { &[][..] } else { unsafe { &*region } })
    }

    /// The same, for a module to fill. The request must not end before the module has.
    pub(crate) fn placement(&self, range: Range<usize>) -> Option<Placement> {
        // SAFETY: the region is inside memory that belongs to the receive.
        self.region(range).map(|region| unsafe { Placement::of(region) })
    }

    /// Notes that the first `length` bytes were written from outside this process.
    pub(crate) fn mark_written(&self, length: usize) {
        if let Some(written) = self.region(0..length) {
            weftline_opal::memcheck::mark_defined(written);
        }
    }

    /// Copies or packs from `offset`, and says how many bytes came. 0 is a failure unless none were asked for.
    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) -> usize {
        // SAFETY: it is borrowed exclusively.
        unsafe { self.read_raw(offset, into) }
    }

    /// The same, as an active message that is written straight into the endpoint's buffer.
    pub(crate) fn send_packed(
        &self,
        range: Range<usize>,
        header: &Header,
        endpoint: &mut Endpoint<'_>,
    ) -> Packed {
        // SAFETY: the endpoint lends the room for the call.
        endpoint.send_packed(header, range.len(), &mut |room| unsafe { self.read_raw(range.start, room) })
    }

    /// # Safety
    /// `into` must be valid for writes.
    unsafe fn read_raw(&self, offset: usize, into: *mut [u8]) -> usize {
        let length = into.len().min(self.length.saturating_sub(offset));
        // SAFETY: both sides have `length` bytes, and the constructor's caller vouched for the mover.
        unsafe {
            match self.mover {
                _ if length == 0 => {}
                Some(pack) => return pack(self.base.cast(), offset, into.cast(), length).min(length),
                None => Payload::shared(self.base.add(offset), length).copy_to(into.cast()),
            }
        }
        length
    }

    /// Stores as much of `payload` at `offset` as fits. False if unpacking failed.
    #[inline(always)]
    pub(crate) fn write(&self, offset: usize, payload: Payload<'_>) -> bool {
        let payload = payload.take(self.length.saturating_sub(offset));
        match self.mover {
            // SAFETY: the payload was cut to what lies inside the receive's memory.
            None => unsafe { payload.copy_to(self.base.wrapping_add(offset)) },
            Some(_) if payload.is_empty() => {}
            Some(unpack) => {
                // SAFETY: the constructor's caller vouched for the mover, which only reads the payload.
                return unsafe {
                    unpack(self.base.cast(), offset, payload.as_ptr().cast_mut(), payload.len())
                } != 0;
            }
        }
        true
    }
}
