//! What a library must leave alone in the process that it runs in.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

/// Room for a `fenv_t`, which has at most 32 bytes on Linux's 64-bit targets.
#[derive(Default)]
#[repr(C)]
struct FloatState([u64; 8]);

#[link(name = "m")]
unsafe extern "C" {
    fn feholdexcept(saved: &mut FloatState) -> c_int;
    fn fesetenv(saved: &FloatState) -> c_int;
}

/// Puts this thread's `errno` back when it is dropped.
pub struct SavedErrno {
    place: *mut c_int,
    value: c_int,
}

impl SavedErrno {
    /// Saves the present value.
    #[inline(always)]
    pub fn now() -> Self {
        // SAFETY: every thread has an `errno`.
        unsafe {
            let place = libc::__errno_location();
            Self { place, value: *place }
        }
    }
}

impl Drop for SavedErrno {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the pointer keeps this value from being sent, so this is the same thread.
        unsafe { *self.place = self.value };
    }
}

/// Runs other people's code with floating-point traps off, and then puts back the floating-point state and the
/// signal handlers. Some of libfabric's providers take signals over merely by being loaded.
pub fn preserving_process_state<T>(action: impl FnOnce() -> T) -> T {
    let handlers: Vec<_> = (1..=libc::SIGSYS).map(|signal| (signal, handler_of(signal))).collect();
    let result = without_float_traps(action);
    for (signal, before) in handlers {
        if handler_of(signal).sa_sigaction != before.sa_sigaction {
            // SAFETY: this was the process's own handler a moment ago.
            unsafe { libc::sigaction(signal, &before, std::ptr::null_mut()) };
        }
    }
    result
}

fn handler_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeroes are a valid `sigaction`, and the call only reads the handler.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

fn without_float_traps<T>(action: impl FnOnce() -> T) -> T {
    let mut saved = FloatState::default();
    // SAFETY: there is room for the state. With traps off, it is the one that Rust's code assumes.
    unsafe { feholdexcept(&mut saved) };
    let result = action();
    // SAFETY: the state is the one that the caller came with.
    unsafe { fesetenv(&saved) };
    result
}

/// How often the kernel has run another thread in place of this one, which could have gone on.
pub fn preemptions() -> u64 {
    // SAFETY: zeroes are a valid `rusage`, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw.cast_unsigned()
    }
}

/// Runs `action`, and ends the process if it panics. The panic's message has been printed by then.
#[inline(always)]
pub fn abort_on_panic<T>(action: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|_| std::process::abort())
}

/// Starts a thread that gets none of the program's signals and none of its floating-point traps.
/// If it panics, the process ends: peers would wait for ever for what the thread does.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let builder = std::thread::Builder::new().name(name.into());
    with_signals_blocked(|| without_float_traps(|| builder.spawn(|| abort_on_panic(body))))
        .map_err(crate::limits::name_for_thread)
}

fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are a valid `sigset_t`, and each call is given pointers to live locals.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
