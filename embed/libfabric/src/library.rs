//! The libfabric that has loaded the provider, and the provider's entry in it.

use crate::sys::{self, Fabric, fi_provider};
use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

static LIBRARY: OnceLock<Option<Fabric>> = OnceLock::new();
pub static PROVIDER: AtomicPtr<fi_provider> = AtomicPtr::new(std::ptr::null_mut());

/// It is looked up at run time, so that one build serves every release.
pub fn library() -> Option<&'static Fabric> {
    // SAFETY: it is loaded already, and the bindings are from its headers.
    LIBRARY.get_or_init(|| unsafe { Fabric::new("libfabric.so.1") }.ok()).as_ref()
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Shown with `FI_LOG_LEVEL=info`.
pub fn log(text: &str) {
    let (Some(library), provider) = (library(), PROVIDER.load(Relaxed)) else { return };
    let (level, part, text) = (sys::FI_LOG_INFO, sys::FI_LOG_CORE, c_string(text));
    // SAFETY: the format takes one string.
    unsafe {
        if library.fi_log_enabled(provider, level, part) != 0 {
            (library.fi_log)(
                provider,
                level,
                part,
                c"fi_getinfo".as_ptr(),
                0,
                c"%s\n".as_ptr(),
                text.as_ptr(),
            );
        }
    }
}

/// Has `fi_info -e` list a parameter.
pub fn define(name: &str, help: &str) {
    let (Some(library), [name, help]) = (library(), [name, help].map(c_string)) else { return };
    // SAFETY: the format takes one string, and the library copies both.
    unsafe {
        (library.fi_param_define)(
            PROVIDER.load(Relaxed),
            name.as_ptr(),
            sys::FI_PARAM_STRING,
            c"%s".as_ptr(),
            help.as_ptr(),
        )
    };
}
