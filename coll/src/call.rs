//! One member's call of a collective, with its memory.

use crate::reduction::Reduction;
use crate::schedule::Collective;
use std::ffi::c_void;
use weftline_pml::Mover;

/// Makes `length` bytes at `into` the reduction of those at `left` and `right`, in that order. `into` may be either of the
/// two. It runs on the caller's thread, with no lock of the engine's held.
pub type Callback =
    unsafe extern "C" fn(state: *mut c_void, left: *const u8, right: *const u8, into: *mut u8, length: usize);

#[derive(Clone, Copy)]
enum Arithmetic {
    Own(Reduction),
    Callers(Callback, *mut c_void),
}

/// How a collective reduces.
#[derive(Clone, Copy)]
pub struct Reducer {
    arithmetic: Arithmetic,
    pub(crate) element: usize,
    pub(crate) is_commutative: bool,
}

impl Reducer {
    /// By Weftline's own loops. `None` if they lack that operator or that type.
    #[inline]
    pub fn own(reduction: Reduction) -> Option<Self> {
        Some(Self {
            arithmetic: Arithmetic::Own(reduction),
            element: reduction.element_bytes()?,
            is_commutative: true,
        })
    }

    /// By the caller's, on elements of this many bytes.
    pub fn callers(callback: Callback, state: *mut c_void, element: usize, is_commutative: bool) -> Self {
        Self { arithmetic: Arithmetic::Callers(callback, state), element: element.max(1), is_commutative }
    }

    /// # Safety
    /// As for a [`Callback`].
    #[inline]
    pub(crate) unsafe fn reduce(&self, left: *const u8, right: *const u8, into: *mut u8, length: usize) {
        // SAFETY: the promise is the same, and the call's maker has vouched for the state.
        unsafe {
            match self.arithmetic {
                Arithmetic::Own(reduction) => _ = reduction.combine(left, right, into, length),
                Arithmetic::Callers(callback, state) => callback(state, left, right, into, length),
            }
        }
    }
}

/// A buffer with gaps. Its mover must move exactly the bytes that it is asked for.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Packer {
    pub mover: Mover,
    pub state: *mut c_void,
}

impl Packer {
    /// Packs into `slot` or unpacks from it, whichever the mover does.
    ///
    /// # Safety
    /// `slot` must be valid for `length` bytes, and the buffer have that many from `offset` on.
    #[inline]
    pub(crate) unsafe fn run(self, offset: isize, slot: *mut u8, length: usize) {
        if length > 0 {
            // SAFETY: the promise is the same, and the call's maker has vouched for the state.
            unsafe { (self.mover)(self.state, offset as usize, slot, length) };
        }
    }
}

/// For a call in place, the input is the output, or this member's block in it, or the other way about at the root of a
/// scatter. An alltoall and a reduce-scatter are never in place.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Call {
    pub collective: Collective,
    pub input: *const u8,
    pub output: *mut u8,
    pub reducer: Option<Reducer>,
}

// SAFETY: the memory and the reducer's state are lent to the call, not to a thread.
unsafe impl Send for Call {}

impl Call {
    /// A barrier.
    pub const BARRIER: Self = Self {
        collective: Collective::Barrier,
        input: std::ptr::null(),
        output: std::ptr::null_mut(),
        reducer: None,
    };
}
