//! Making and freeing windows, and their memory.

use super::codes::{Code, code, report};
use crate::driver::Core;
use crate::state::with;
use std::sync::Arc;
use weftline::raw::coll::{ForeignLoop, Group};
use weftline::raw::osc::{Flavor, Part, Setup, Window, heap};
use weftline::raw::{PeerId, SavedErrno};

/// Negative, as are the two after it, so that no diagnosis takes them for the program's.
const TAG: i32 = -6;

const CREATE: u32 = 0;
const ALLOCATE: u32 = 1;
const SHARED: u32 = 2;

#[repr(C)]
struct WindowArgs {
    peers: *const u32,
    size: u32,
    rank: u32,
    context: u32,
    flavor: u32,
    base: *mut u8,
    length: usize,
    unit: usize,
    is_apart: bool,
    reduce: ForeignLoop,
}

#[unsafe(no_mangle)]
extern "C" fn core_is_open() -> bool {
    with(|_| ()).is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_window_new(wanted: &WindowArgs, window: &mut *mut Window) -> Code {
    let _errno = SavedErrno::now();
    let Some(context) = with(|plugin| plugin.worker.context().clone()) else { return Code::Failed };
    // SAFETY: the shim passes that many.
    let peers = unsafe { std::slice::from_raw_parts(wanted.peers, wanted.size as usize) };
    let peers: Arc<[PeerId]> = peers.iter().copied().map(PeerId).collect();
    let &WindowArgs { base, length, unit, is_apart, .. } = wanted;
    let flavor = match wanted.flavor {
        CREATE => Flavor::Create(std::ptr::slice_from_raw_parts_mut(base, length)),
        ALLOCATE => Flavor::Allocate(length),
        SHARED => Flavor::Shared { length, is_apart },
        _ => Flavor::Dynamic,
    };
    let group = Group::new(peers, wanted.rank as usize, wanted.context, TAG);
    let setup = Setup { group, flavor, unit, foreign: Some(wanted.reduce), helper: context.helper() };
    // SAFETY: MPI's rules give the memory to the window.
    match unsafe { Window::new(&mut Core, setup) } {
        Ok(made) => {
            *window = Box::into_raw(Box::new(made));
            Code::Ok
        }
        Err(error) => report(error),
    }
}

#[unsafe(no_mangle)]
extern "C" fn core_window_free(window: Box<Window>) -> Code {
    let _errno = SavedErrno::now();
    code(window.free(&mut Core))
}

#[unsafe(no_mangle)]
extern "C" fn core_window_part(window: &Window, rank: u32, part: &mut Part) -> Code {
    code(window.part(rank as usize).map(|found| *part = found))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_window_attach(window: &Window, base: *mut u8, length: usize) -> Code {
    // SAFETY: MPI's rules give the memory to the window.
    code(unsafe { window.attach(std::ptr::slice_from_raw_parts_mut(base, length)) })
}

#[unsafe(no_mangle)]
extern "C" fn core_window_detach(window: &Window, base: *const u8) -> Code {
    code(window.detach(base))
}

#[unsafe(no_mangle)]
extern "C" fn core_allocate(length: usize, alignment: usize) -> *mut u8 {
    let _errno = SavedErrno::now();
    heap::allocate(length, alignment).unwrap_or(std::ptr::null_mut())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_free(start: *mut u8) -> bool {
    let _errno = SavedErrno::now();
    // SAFETY: the program has given it up.
    unsafe { heap::free(start) }
}
