//! Windows.

use crate::codes::{Result, WEFT_OK, check_array, given, guard, wrong};
use crate::operators::reduction;
use crate::worker::weft_worker;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use weftline::raw::osc::{self, Action, Flavor, LockMode, Operation, Piece, Transfer};
use weftline::raw::{EngineDriver, RawWindow};

/// A lock that other ranks may hold in the same way.
pub const WEFT_LOCK_SHARED: c_int = 300;
/// A lock that no other rank holds meanwhile.
pub const WEFT_LOCK_EXCLUSIVE: c_int = 301;

/// Memory on each rank of a joined job, which the others read and change without that rank's help.
///
/// An operation only starts in its call. Its buffers are in use, and its order among puts and gets is open, until the
/// next weft_window_flush or weft_window_unlock for its rank, or weft_window_fence. Offsets count bytes.
pub struct weft_window(RawWindow);

#[inline(always)]
fn call(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    call: impl FnOnce(&osc::Window, &mut EngineDriver<'_>) -> std::result::Result<(), osc::Error>,
) -> Result {
    // SAFETY: the engine is left to the window.
    unsafe { given(window, "window")?.0.call(given(worker, "worker")?.inner()?, call) }?;
    Ok(WEFT_OK)
}

/// Makes a window, together with every other rank. `*base` is memory of the caller's, which must last until the
/// window is freed. If it is null, it becomes zeroed memory of Weftline's, which the ranks of one host reach faster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_window_new(
    worker: Option<&mut weft_worker>,
    base: Option<&mut *mut c_void>,
    length: usize,
    window: Option<&mut MaybeUninit<Box<weft_window>>>,
) -> c_int {
    guard(|| {
        let (world, base, place) =
            (given(worker, "worker")?.world()?, given(base, "base")?, given(window, "window")?);
        let memory = std::ptr::slice_from_raw_parts_mut(base.cast(), length);
        let flavor = if base.is_null() { Flavor::Allocate(length) } else { Flavor::Create(memory) };
        // SAFETY: the caller leaves the memory to the window.
        let made = unsafe { RawWindow::new(world, flavor, 1) }?;
        *base = made.part(world.rank())?.base.cast();
        place.write(Box::new(weft_window(made)));
        Ok(WEFT_OK)
    })
}

/// Frees it once every rank has called this. After WEFT_ERR_PEER it is freed too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_window_free(
    worker: Option<&mut weft_worker>,
    window: *mut weft_window,
) -> c_int {
    guard(|| {
        let worker = given(worker, "worker")?;
        // SAFETY: it came from a box, and the caller gives it up once it is known to be this worker's.
        unsafe {
            call(Some(worker), window.as_ref(), |_, _| Ok(()))?;
            Box::from_raw(window).0.free(worker.inner()?)?;
        }
        Ok(WEFT_OK)
    })
}

/// Locks one rank's memory. Across hosts the lock travels with the first operation, so this may return before it is held.
#[unsafe(no_mangle)]
pub extern "C" fn weft_window_lock(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
    mode: c_int,
) -> c_int {
    guard(|| {
        let mode = match mode {
            WEFT_LOCK_SHARED => LockMode::Shared,
            WEFT_LOCK_EXCLUSIVE => LockMode::Exclusive,
            _ => return Err(wrong("the lock type must be WEFT_LOCK_SHARED or WEFT_LOCK_EXCLUSIVE")),
        };
        call(worker, window, |window, driver| window.lock(driver, rank as usize, mode, true))
    })
}

/// Unlocks it once the operations on it have taken effect.
#[unsafe(no_mangle)]
pub extern "C" fn weft_window_unlock(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
) -> c_int {
    guard(|| call(worker, window, |window, driver| window.unlock(driver, rank as usize)))
}

/// Returns once the operations on a rank have taken effect.
#[unsafe(no_mangle)]
pub extern "C" fn weft_window_flush(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
) -> c_int {
    guard(|| call(worker, window, |window, driver| window.flush(driver, rank as usize)))
}

/// Returns once every rank has called it, and all their operations have taken effect.
#[unsafe(no_mangle)]
pub extern "C" fn weft_window_fence(worker: Option<&mut weft_worker>, window: Option<&weft_window>) -> c_int {
    guard(|| call(worker, window, |window, driver| window.fence(driver)))
}

#[inline(always)]
unsafe fn access(
    (worker, window): (Option<&mut weft_worker>, Option<&weft_window>),
    (rank, offset): (u32, usize),
    (action, element): (Action, Option<usize>),
    (source, result, length): (*const c_void, *mut c_void, usize),
) -> Result {
    let displacement = isize::try_from(offset).unwrap_or(isize::MAX);
    let operation = Operation { action, element, rank: rank as usize, displacement };
    let transfer =
        Transfer::contiguous(Piece { offset: 0, source: source.cast(), result: result.cast(), length });
    // SAFETY: the caller leaves the buffers to the operation.
    call(worker, window, |window, driver| unsafe { window.access(driver, operation, transfer) })
}

/// Starts to write to a rank's memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_put(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
    offset: usize,
    source: *const c_void,
    length: usize,
) -> c_int {
    guard(|| {
        check_array(source.cast::<u8>(), length)?;
        // SAFETY: the promise is the same.
        unsafe {
            access((worker, window), (rank, offset), (Action::Write, None), (source, null_mut(), length))
        }
    })
}

/// Starts to read from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_get(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
    offset: usize,
    result: *mut c_void,
    length: usize,
) -> c_int {
    guard(|| {
        check_array(result.cast::<u8>(), length)?;
        // SAFETY: the promise is the same.
        unsafe { access((worker, window), (rank, offset), (Action::Read, None), (null(), result, length)) }
    })
}

/// Starts to combine `count` elements into a rank's, each atomically and in the order of the calls. `result` gets what
/// they were before. It may be null, or else `source` may, which makes this an atomic read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_accumulate(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
    offset: usize,
    operation: c_int,
    datatype: c_int,
    source: *const c_void,
    result: *mut c_void,
    count: usize,
) -> c_int {
    guard(|| {
        let (reduction, bytes) = reduction(operation, datatype)?;
        let length = count.saturating_mul(bytes);
        let (action, buffer) = match (source.is_null(), result.is_null()) {
            (false, true) => (Action::Reduce(reduction), source),
            (false, false) => (Action::FetchReduce(reduction), source),
            (true, _) => (Action::Read, result.cast_const()),
        };
        check_array(buffer.cast::<u8>(), length)?;
        // SAFETY: the promise is the same.
        unsafe { access((worker, window), (rank, offset), (action, Some(bytes)), (source, result, length)) }
    })
}

/// Starts to make a word `desired` if it is `expected`, in the same way. `result` gets what it was before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_compare_and_swap(
    worker: Option<&mut weft_worker>,
    window: Option<&weft_window>,
    rank: u32,
    offset: usize,
    expected: u64,
    desired: u64,
    result: *mut u64,
) -> c_int {
    guard(|| {
        check_array(result, 1)?;
        let both = [desired, expected];
        // SAFETY: the source of an atomic operation is copied within the call, and the caller leaves it the result.
        unsafe {
            access(
                (worker, window),
                (rank, offset),
                (Action::CompareSwap, Some(8)),
                (both.as_ptr().cast(), result.cast(), 8),
            )
        }
    })
}
