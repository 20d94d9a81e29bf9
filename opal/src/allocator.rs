//! The allocator of the libraries that C programs load.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

/// The system's allocator. When memory runs out it names the limit and exits, where Rust would raise a signal.
pub struct NamingLimits;

#[inline(always)]
fn checked(memory: *mut u8, size: usize) -> *mut u8 {
    if memory.is_null() {
        exit_at_limit(size);
    }
    memory
}

/// It returns if there is no limit to name. It allocates nothing.
#[cold]
fn exit_at_limit(size: usize) {
    /// The default of `pml_unexpected_limit`, which is what usually grows.
    const WAITING_MESSAGES: u64 = 256 << 20;
    let Some(limit) = crate::limits::MemoryLimit::reached(WAITING_MESSAGES.saturating_add(size as u64))
    else {
        return;
    };
    let _ = writeln!(std::io::stderr(), "weftline: {limit}, or lower pml_unexpected_limit");
    // SAFETY: it ends the process, and runs none of the handlers that could come back here.
    unsafe { libc::_exit(1) }
}

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for NamingLimits {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.realloc(memory, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
