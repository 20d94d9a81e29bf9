//! The libraries, and the ownership of what they hand out.

pub mod manager;
pub mod verbs;

use std::any::Any;
use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;
use std::sync::{Arc, LazyLock};

/// Defines a function that loads a library once, and never unloads it.
macro_rules! library {
    ($name:ident: $type:ty = $file:literal, $package:literal) => {
        pub fn $name() -> Result<&'static $type, String> {
            static LIBRARY: LazyLock<Result<$type, String>> = LazyLock::new(|| {
                // SAFETY: loading runs only the library's own constructors, and the bindings are from its headers.
                unsafe { <$type>::new($file) }
                    .map_err(|error| format!("{error}; install rdma-core (Debian: {})", $package))
            });
            LIBRARY.as_ref().map_err(Clone::clone)
        }
    };
}

library!(load_verbs: verbs::Verbs = "libibverbs.so.1", "libibverbs1 and ibverbs-providers");
library!(load_manager: manager::Manager = "librdmacm.so.1", "librdmacm1");

/// Something that a library made. It is destroyed before what it was made from.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    _parents: Box<dyn Any + Send + Sync>,
}

// SAFETY: rdma-core's objects take their own locks, and belong to no thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` must be null with `errno` set, or a new object that `destroy` releases.
    pub unsafe fn new(
        pointer: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
        parents: impl Any + Send + Sync,
    ) -> io::Result<Arc<Self>> {
        let pointer = NonNull::new(pointer).ok_or_else(io::Error::last_os_error)?;
        Ok(Arc::new(Self { pointer, destroy, _parents: Box::new(parents) }))
    }

    pub fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it is ours, and whatever was made from it held a reference to it.
        unsafe { (self.destroy)(self.get()) };
    }
}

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
