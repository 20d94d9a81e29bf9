//! Synchronisation.

use super::codes::{Code, code};
use crate::driver::Core;
use weftline::raw::osc::{LockMode, Window};

/// Exports methods that take nothing but the driver, or a rank too.
macro_rules! export {
    ($($name:ident => $method:ident($($rank:ident)?);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(window: &Window $(, $rank: u32)?) -> Code {
            code(window.$method(&mut Core $(, $rank as usize)?))
        }
    )*};
}

export! {
    core_fence => fence();
    core_complete => complete();
    core_wait_for_origins => wait();
    core_unlock_rank => unlock(rank);
    core_unlock_all => unlock_all();
    core_flush => flush(rank);
    core_flush_all => flush_all();
    core_flush_local => flush_local(rank);
    core_flush_local_all => flush_local_all();
}

#[unsafe(no_mangle)]
extern "C" fn core_lock_rank(window: &Window, rank: u32, is_exclusive: bool, is_checked: bool) -> Code {
    let mode = if is_exclusive { LockMode::Exclusive } else { LockMode::Shared };
    code(window.lock(&mut Core, rank as usize, mode, is_checked))
}

#[unsafe(no_mangle)]
extern "C" fn core_lock_all(window: &Window, is_checked: bool) -> Code {
    code(window.lock_all(&mut Core, is_checked))
}

#[unsafe(no_mangle)]
extern "C" fn core_sync(window: &Window) {
    window.sync(&mut Core);
}

unsafe fn ranks(start: *const i32, count: usize) -> Vec<usize> {
    // SAFETY: the shim passes that many.
    (0..count).map(|index| unsafe { *start.add(index) }.cast_unsigned() as usize).collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_post(window: &Window, origins: *const i32, count: usize) -> Code {
    // SAFETY: the promise is the same.
    code(window.post(&mut Core, &unsafe { ranks(origins, count) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_start(window: &Window, targets: *const i32, count: usize) -> Code {
    // SAFETY: the promise is the same.
    code(window.start(&mut Core, &unsafe { ranks(targets, count) }))
}

#[unsafe(no_mangle)]
extern "C" fn core_test_origins(window: &Window, is_over: &mut bool) -> Code {
    code(window.test(&mut Core).map(|over| *is_over = over))
}
