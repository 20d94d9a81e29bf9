//! Calling libfabric's objects, and owning them.

use crate::Error;
use crate::sys::fid;
use std::ffi::c_int;
use std::io;
use std::ptr::null_mut;
use std::sync::Arc;
use weftline_opal::foreign::Owned;

/// Calls through an object's table of operations, as the headers' inline functions do.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),*)) => {{
        let object = $object;
        let function = (*(*object).$($table).+).$function;
        Error::check(function.map_or(-libc::ENOSYS as isize, |function| function(object.cast(), $($argument),*) as isize))
    }};
}
pub(crate) use call;

unsafe extern "C" fn close<T>(object: *mut T) -> c_int {
    // SAFETY: every object begins with a `fid`.
    unsafe { call!(object.cast::<fid>(), ops => close()) }.map_or(-1, |_| 0)
}

/// # Safety
/// If `open` succeeds, it must have stored a new object of libfabric's.
pub unsafe fn own<T>(
    parents: impl Send + Sync + 'static,
    open: impl FnOnce(*mut *mut T) -> Result<usize, Error>,
) -> io::Result<Arc<Owned<T>>> {
    let mut object = null_mut();
    open(&raw mut object)?;
    // SAFETY: the caller vouches for it.
    unsafe { Owned::new(object, close, parents) }
}
