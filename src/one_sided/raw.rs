//! A window of all the job's ranks, with the worker that it belongs to.

use crate::driver::EngineDriver;
use crate::worker::{INTERNAL, WINDOWS_TAG};
use crate::{Error, Rank, Result, Worker, World};
use weftline_coll::Group;
use weftline_opal::WorkerId;
use weftline_osc::{self as osc, Flavor, Setup};

/// What the Rust and C APIs share of a window.
pub struct RawWindow {
    inner: osc::Window,
    owner: WorkerId,
}

impl RawWindow {
    /// Makes one, together with every other rank.
    ///
    /// # Safety
    /// As for [`osc::Window::new`].
    pub unsafe fn new(world: &mut World, flavor: Flavor, unit: usize) -> Result<Self> {
        let peers = (0..world.size()).map(|rank| world.peer(Rank(rank))).collect::<Result<_>>()?;
        let (group, context) =
            (Group::new(peers, world.rank().0 as usize, INTERNAL, WINDOWS_TAG), world.context().clone());
        let setup = Setup { group, flavor, unit, foreign: None, helper: context.helper() };
        // SAFETY: the promise is the same.
        let made = unsafe { osc::Window::new(&mut EngineDriver(world), setup) };
        Ok(Self { inner: made.map_err(|error| world.window_error(error))?, owner: world.address().worker() })
    }

    /// A rank's memory, if there is such a rank.
    pub fn part(&self, rank: Rank) -> Result<osc::Part> {
        self.inner.part(rank.0 as usize).map_err(|_| Error::BadRank(rank))
    }

    #[inline(always)]
    fn check(&self, worker: &Worker) -> Result<()> {
        match worker.address().worker() == self.owner {
            _ if worker.is_inherited() => Err(Error::Forked),
            true => Ok(()),
            false => Err(Error::Window("the window belongs to another worker".into())),
        }
    }

    /// Makes a call on it.
    ///
    /// # Safety
    /// As for [`Worker::engine`].
    #[inline(always)]
    pub unsafe fn call<T>(
        &self,
        worker: &mut Worker,
        call: impl FnOnce(&osc::Window, &mut EngineDriver<'_>) -> Result<T, osc::Error>,
    ) -> Result<T> {
        self.check(worker)?;
        call(&self.inner, &mut EngineDriver(worker)).map_err(|error| worker.window_error(error))
    }

    /// Frees it, together with every other rank.
    pub fn free(self, worker: &mut Worker) -> Result<()> {
        self.check(worker)?;
        self.inner.free(&mut EngineDriver(worker)).map_err(|error| worker.window_error(error))
    }
}
