//! An array on each rank, which any rank can reach under a lock.

use super::{Lock, Locked, RawWindow};
use crate::{Error, Pod, Rank, Result, Worker, World};
use std::marker::PhantomData;
use weftline_osc::Flavor;

/// An array of `T` on each rank of the job, which the others read and change without that rank's help.
///
/// ```
/// use weftline::{Lock, Op, Rank, World};
///
/// let mut world = World::init()?;
/// let counter = world.window::<u64>(1)?;
/// let mut locked = counter.lock(&mut world, Rank(0), Lock::Shared)?;
/// let ticket = locked.fetch_and_op(0, Op::Sum, 1)?;
/// locked.unlock()?;
/// assert!(ticket < world.size().into());
/// counter.free(&mut world)?;
/// # Ok::<(), weftline::Error>(())
/// ```
///
/// Even its own rank reaches an array only by copies, under a lock, so safe code cannot race on it. A window that is
/// dropped without [`Window::free`] goes on serving the other ranks until its worker closes.
pub struct Window<T> {
    raw: RawWindow,
    _elements: PhantomData<T>,
}

impl World {
    /// Makes a window, together with every other rank. This rank's array has `count` zeroed elements, and the others'
    /// may have more or fewer.
    pub fn window<T: Pod>(&mut self, count: usize) -> Result<Window<T>> {
        // A length that overflows fails as any other that is too large does, on every rank.
        let flavor = Flavor::Allocate(count.saturating_mul(size_of::<T>()));
        // SAFETY: the memory is Weftline's own.
        let raw = unsafe { RawWindow::new(self, flavor, size_of::<T>()) }?;
        Ok(Window { raw, _elements: PhantomData })
    }
}

impl<T: Pod> Window<T> {
    /// The number of elements that a rank has.
    pub fn count(&self, rank: Rank) -> Result<usize> {
        let part = self.raw.part(rank)?;
        if part.unit != size_of::<T>() {
            return Err(Error::Window(format!(
                "rank {rank} has made the window with elements of another size"
            )));
        }
        Ok(part.length.checked_div(part.unit).unwrap_or(0))
    }

    /// Locks one rank's array. Across hosts the lock travels with the first operation, so this may return before it is
    /// held.
    pub fn lock<'a>(&'a self, worker: &'a mut Worker, rank: Rank, lock: Lock) -> Result<Locked<'a, T>> {
        self.count(rank)?;
        Locked::new(&self.raw, worker, rank, lock)
    }

    /// Frees it once every rank has called this.
    pub fn free(self, worker: &mut Worker) -> Result<()> {
        self.raw.free(worker)
    }
}
