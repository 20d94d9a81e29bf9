//! Codes and their texts, and what every function does at the border with C.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use weftline::Error;

/// Success.
pub const WEFT_OK: c_int = 0;
/// No error: there is nothing yet.
pub const WEFT_NOT_YET: c_int = 1;
/// A null pointer, a structure's size, a rank or a tag is wrong.
pub const WEFT_ERR_ARGUMENT: c_int = -1;
/// A parameter or a parameter file is wrong.
pub const WEFT_ERR_PARAMETER: c_int = -2;
/// The operating system or the launcher refused something.
pub const WEFT_ERR_SYSTEM: c_int = -3;
/// The bytes are no address.
pub const WEFT_ERR_ADDRESS: c_int = -4;
/// The message was longer than its buffer, which holds its start.
pub const WEFT_ERR_TRUNCATED: c_int = -5;
/// The request was cancelled.
pub const WEFT_ERR_CANCELLED: c_int = -6;
/// The peer has finished, has died, or cannot be reached.
pub const WEFT_ERR_PEER: c_int = -7;
/// A callback that packs or unpacks has failed.
pub const WEFT_ERR_PACKING: c_int = -8;
/// The request or message is null, has ended, or is another worker's.
pub const WEFT_ERR_STALE: c_int = -9;
/// A hook could not start or close.
pub const WEFT_ERR_HOOK: c_int = -10;
/// The event queue is full, or has an error that must be read first.
pub const WEFT_ERR_EVENTS: c_int = -11;
/// A defect in Weftline.
pub const WEFT_ERR_INTERNAL: c_int = -12;
/// An access lies outside its window, or a call does not fit the window's epoch or its memory.
pub const WEFT_ERR_WINDOW: c_int = -13;

/// A code, and its cause in words.
pub(crate) struct Failure(pub c_int, pub String);

pub(crate) type Result<T = c_int> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Parameter(_) => WEFT_ERR_PARAMETER,
            Error::System(_) | Error::Limit { .. } | Error::Launcher(_) | Error::Forked => WEFT_ERR_SYSTEM,
            Error::BadAddress(_) => WEFT_ERR_ADDRESS,
            Error::Truncated { .. } => WEFT_ERR_TRUNCATED,
            Error::Cancelled => WEFT_ERR_CANCELLED,
            Error::PeerLost { .. } | Error::Unreachable { .. } => WEFT_ERR_PEER,
            Error::Packing => WEFT_ERR_PACKING,
            Error::Stale => WEFT_ERR_STALE,
            Error::Hook(_) => WEFT_ERR_HOOK,
            Error::OutsideWindow { .. } | Error::Window(_) => WEFT_ERR_WINDOW,
            _ => WEFT_ERR_ARGUMENT,
        };
        Self(code, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LENT: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

/// Runs a function's body, so that neither an error nor a panic leaves it as anything but a code, and
/// `errno` stays as it was.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> c_int {
    #[cold]
    fn remember(Failure(code, text): Failure) -> c_int {
        let _ = LAST_ERROR
            .try_with(|last| last.replace(CString::new(text.replace('\0', " ")).unwrap_or_default()));
        code
    }
    let _errno = weftline::raw::SavedErrno::now();
    let panicked = |_| {
        Err(Failure(
            WEFT_ERR_INTERNAL,
            "internal error in Weftline (a panic); its message is on standard error".into(),
        ))
    };
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked).unwrap_or_else(remember)
}

#[cold]
pub(crate) fn wrong(problem: &str) -> Failure {
    Failure(WEFT_ERR_ARGUMENT, problem.into())
}

#[inline(always)]
pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| wrong(&format!("the {name} is null")))
}

/// A later release's structure is longer, and we use only its start.
#[inline(always)]
pub(crate) fn check_size<T>(size: usize) -> Result<()> {
    if size >= size_of::<T>() {
        Ok(())
    } else {
        Err(wrong("a structure's size is too small; set it to the structure's sizeof"))
    }
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    given((!pointer.is_null()).then_some(()), name)?;
    // SAFETY: it is a C string.
    unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|_| wrong(&format!("the {name} is not UTF-8")))
}

#[inline(always)]
pub(crate) fn check_array<T>(start: *const T, count: usize) -> Result<()> {
    let is_possible = count == 0 || (!start.is_null() && count <= isize::MAX as usize / size_of::<T>());
    if is_possible { Ok(()) } else { Err(wrong("a buffer is null, or its length is too large")) }
}

#[inline(always)]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    check_array(start, count)?;
    // SAFETY: it has that many.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } })
}

/// Hands out texts, each with a zero after it, in place of those that the thread was handed before.
pub(crate) fn lend<const N: usize>(texts: [&[u8]; N]) -> [*const c_char; N] {
    LENT.with_borrow_mut(|lent| {
        *lent = texts.map(|text| [text, &[0]].concat()).into();
        std::array::from_fn(|index| lent[index].as_ptr().cast())
    })
}

/// The release, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn weft_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// What a code means. The text lasts for ever.
#[unsafe(no_mangle)]
pub extern "C" fn weft_code_text(code: c_int) -> *const c_char {
    match code {
        WEFT_OK => c"success",
        WEFT_NOT_YET => c"nothing yet",
        WEFT_ERR_ARGUMENT => c"wrong argument",
        WEFT_ERR_PARAMETER => c"wrong parameter",
        WEFT_ERR_SYSTEM => c"refused by the system",
        WEFT_ERR_ADDRESS => c"bad address",
        WEFT_ERR_TRUNCATED => c"message truncated",
        WEFT_ERR_CANCELLED => c"cancelled",
        WEFT_ERR_PEER => c"peer lost",
        WEFT_ERR_PACKING => c"packing failed",
        WEFT_ERR_STALE => c"stale handle",
        WEFT_ERR_HOOK => c"hook failed",
        WEFT_ERR_EVENTS => c"event queue blocked",
        WEFT_ERR_INTERNAL => c"internal error",
        WEFT_ERR_WINDOW => c"wrong use of a window",
        _ => c"unknown code",
    }
    .as_ptr()
}

/// The cause of this thread's latest error, and the way out. The text lasts until its next error.
#[unsafe(no_mangle)]
pub extern "C" fn weft_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
