//! The operations on one rank's array, while its lock is held.

use super::RawWindow;
use crate::{Number, Op, Pod, Rank, Result, Worker};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use weftline_osc::{Action, LockMode, Operation, Piece, Transfer};

/// A larger element is atomic only byte by byte.
const LARGEST_ELEMENT: usize = 64;

/// How a rank's array is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lock {
    /// Beside other ranks that hold it so. Every operation is then atomic for each element of up to 64 bytes.
    Shared,
    /// Alone. Puts and gets are then plain copies, which are faster.
    Exclusive,
}

/// One rank's array, locked. Its operations take effect in order, and all of them by the time that it is unlocked.
///
/// Dropping it unlocks it too, but loses the error. It borrows the worker, so one rank holds one lock at a time:
///
/// ```compile_fail,E0499
/// # use weftline::{Lock, Rank, World};
/// # let mut world = World::init().unwrap();
/// # let window = world.window::<u8>(1).unwrap();
/// let mut first = window.lock(&mut world, Rank(0), Lock::Shared).unwrap();
/// let second = window.lock(&mut world, Rank(0), Lock::Exclusive);
/// first.put(0, &[1]);
/// ```
pub struct Locked<'a, T> {
    raw: &'a RawWindow,
    worker: &'a mut Worker,
    rank: usize,
    lock: Lock,
    /// What has been started since the last flush, and may not have taken effect.
    pending: Pending,
    is_held: bool,
    _elements: PhantomData<T>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Pending {
    Nothing,
    Puts,
    Atomics,
}

impl<'a, T: Pod> Locked<'a, T> {
    pub(super) fn new(raw: &'a RawWindow, worker: &'a mut Worker, rank: Rank, lock: Lock) -> Result<Self> {
        let (rank, mode) =
            (rank.0 as usize, if lock == Lock::Shared { LockMode::Shared } else { LockMode::Exclusive });
        // SAFETY: the engine is left to the window.
        unsafe { raw.call(worker, |window, driver| window.lock(driver, rank, mode, true)) }?;
        Ok(Self { raw, worker, rank, lock, pending: Pending::Nothing, is_held: true, _elements: PhantomData })
    }

    /// Writes `data` from the element at `index` on.
    pub fn put(&mut self, index: usize, data: &[T]) -> Result<()> {
        // SAFETY: a write has a source of its length, and no result.
        unsafe { self.access(Action::Write, index, (data.as_ptr(), null_mut()), data.len()) }
    }

    /// Fills `buffer` from the element at `index` on.
    pub fn get(&mut self, index: usize, buffer: &mut [T]) -> Result<()> {
        // SAFETY: a read has a result of its length, and no source.
        unsafe { self.access(Action::Read, index, (null(), buffer.as_mut_ptr()), buffer.len()) }
    }

    /// Combines `data` into the elements from `index` on.
    pub fn accumulate(&mut self, index: usize, op: Op, data: &[T]) -> Result<()>
    where
        T: Number,
    {
        // SAFETY: as for a write.
        unsafe { self.access(Action::Reduce(op.on::<T>()), index, (data.as_ptr(), null_mut()), data.len()) }
    }

    /// Combines `value` into one element, and gives what that was before.
    pub fn fetch_and_op(&mut self, index: usize, op: Op, value: T) -> Result<T>
    where
        T: Number,
    {
        let mut before = value;
        // SAFETY: both are one element.
        unsafe {
            self.access(Action::FetchReduce(op.on::<T>()), index, (&raw const value, &raw mut before), 1)
        }?;
        Ok(before)
    }

    /// Makes one element `new` if it has the bits of `expected`, and gives what it was before.
    pub fn compare_and_swap(&mut self, index: usize, expected: T, new: T) -> Result<T>
    where
        T: Number,
    {
        let (both, mut before) = ([new, expected], new);
        // SAFETY: the source is twice the one element, and the result once.
        unsafe { self.access(Action::CompareSwap, index, (both.as_ptr(), &raw mut before), 1) }?;
        Ok(before)
    }

    /// Returns once the operations so far have taken effect.
    pub fn flush(&mut self) -> Result<()> {
        self.pending = Pending::Nothing;
        // SAFETY: the engine is left to the window.
        unsafe { self.raw.call(self.worker, |window, driver| window.flush(driver, self.rank)) }
    }

    /// The same, and others may then take the lock.
    pub fn unlock(mut self) -> Result<()> {
        self.let_go()
    }

    /// # Safety
    /// The source and the result must be what the action needs for `count` elements.
    unsafe fn access(
        &mut self,
        action: Action,
        index: usize,
        (source, result): (*const T, *mut T),
        count: usize,
    ) -> Result<()> {
        let is_plain = self.lock == Lock::Exclusive && matches!(action, Action::Write | Action::Read);
        // A plain copy may be a load, or an adapter's read, and so overtake what travels in messages.
        let may_follow = if action == Action::Write { Pending::Puts } else { Pending::Nothing };
        if is_plain && self.pending > may_follow {
            self.flush()?;
        }
        let element =
            (!is_plain).then_some(if size_of::<T>() <= LARGEST_ELEMENT { size_of::<T>() } else { 1 });
        let displacement = isize::try_from(index).unwrap_or(isize::MAX);
        let operation = Operation { action, element, rank: self.rank, displacement };
        let piece =
            Piece { offset: 0, source: source.cast(), result: result.cast(), length: count * size_of::<T>() };
        if result.is_null() {
            self.pending = if is_plain { Pending::Puts } else { Pending::Atomics };
        }
        // SAFETY: the buffers are free again before the borrows end. After a failure their peer has been closed.
        unsafe {
            self.raw.call(self.worker, |window, driver| {
                window.access(driver, operation, Transfer::contiguous(piece))?;
                window.free_buffers(driver, self.rank)
            })
        }
    }
}

impl<T> Locked<'_, T> {
    fn let_go(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_held) {
            return Ok(());
        }
        // SAFETY: the engine is left to the window.
        unsafe { self.raw.call(self.worker, |window, driver| window.unlock(driver, self.rank)) }
    }
}

impl<T> Drop for Locked<'_, T> {
    fn drop(&mut self) {
        let _ = self.let_go();
    }
}
