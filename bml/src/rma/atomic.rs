//! Carrying out an atomic on this process's memory.

use super::types::{Atomic, Memory, Refused, Width};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

macro_rules! apply_to {
    ($word:expr, $atomic:expr) => {
        match $atomic {
            Atomic::Add(operand) => $word.fetch_add(operand as _, SeqCst),
            Atomic::And(operand) => $word.fetch_and(operand as _, SeqCst),
            Atomic::Or(operand) => $word.fetch_or(operand as _, SeqCst),
            Atomic::Xor(operand) => $word.fetch_xor(operand as _, SeqCst),
            Atomic::Swap(operand) => $word.swap(operand as _, SeqCst),
            Atomic::CompareSwap { expected, new } => {
                $word.compare_exchange(expected as _, new as _, SeqCst, SeqCst).unwrap_or_else(|old| old)
            }
        }
    };
}

/// Gives the old value of the word at `offset`.
///
/// # Safety
/// `region` must be valid for reads and writes.
pub unsafe fn apply(region: Memory, offset: usize, width: Width, atomic: Atomic) -> Result<u64, Refused> {
    let bytes = if width == Width::U32 { 4 } else { 8 };
    let start = region.part(offset, bytes).ok_or(Refused)?.start();
    if !start.addr().is_multiple_of(bytes) {
        return Err(Refused);
    }
    // SAFETY: the word is aligned, and lies in the region.
    Ok(unsafe {
        match width {
            Width::U32 => apply_to!(AtomicU32::from_ptr(start.cast()), atomic).into(),
            Width::U64 => apply_to!(AtomicU64::from_ptr(start.cast()), atomic),
        }
    })
}
