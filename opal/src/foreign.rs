//! C libraries that are loaded at run time, and the ownership of what they hand out.
#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

/// Defines a function that loads a library once, and never unloads it.
#[macro_export]
macro_rules! library {
    ($name:ident: $type:ty = $file:literal, $package:literal) => {
        pub(crate) fn $name() -> Result<&'static $type, String> {
            static LIBRARY: std::sync::LazyLock<Result<$type, String>> = std::sync::LazyLock::new(|| {
                // SAFETY: loading runs only the library's own constructors, and the bindings are from its headers.
                $crate::process::preserving_process_state(|| unsafe { <$type>::new($file) })
                    .map_err(|error| format!("{error}; install {}", $package))
            });
            LIBRARY.as_ref().map_err(Clone::clone)
        }
    };
}

/// Something that a library made. It is destroyed before what it was made from.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    _parents: Box<dyn Any + Send + Sync>,
}

// SAFETY: the objects belong to no thread, and only unsafe code can reach them through the pointer.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes an object over.
    ///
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

    /// The object.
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

/// A C string as text, which is empty for a null pointer.
///
/// # Safety
/// `pointer` must be null or a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}
