//! The libraries, and the ownership of what they hand out.

pub mod manager;
pub mod umad;
pub mod verbs;

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
pub use weftline_opal::foreign::Owned;
use weftline_opal::library;

library!(load_verbs: verbs::Verbs = "libibverbs.so.1", "rdma-core (Debian: libibverbs1 and ibverbs-providers)");
library!(load_manager: manager::Manager = "librdmacm.so.1", "rdma-core (Debian: librdmacm1)");
library!(load_umad: umad::Umad = "libibumad.so.3", "rdma-core (Debian: libibumad3)");

/// Some calls return an `errno`, and others -1 with it set.
pub fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(status)),
        _ => Err(io::Error::last_os_error()),
    }
}

/// # Safety
/// The descriptor must stay open for as long as the result is used.
pub unsafe fn without_blocking(descriptor: RawFd) -> io::Result<BorrowedFd<'static>> {
    // SAFETY: the caller vouches for it.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::ioctl_fionbio(descriptor, true)?;
    Ok(descriptor)
}
