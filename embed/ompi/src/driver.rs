//! The plug-in's worker, as the blocking calls of groups and windows reach it.

use crate::state::{engine, with};
use crate::waiting::wait_until;
use weftline::raw::coll::Driver;
use weftline::raw::{Engine, Failure, SavedErrno};

/// Each call leaves `errno` as it was.
pub struct Core;

impl Driver for Core {
    #[inline(always)]
    fn with<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Result<T, Failure> {
        let _errno = SavedErrno::now();
        with(|plugin| action(plugin.engine())).ok_or(Failure::Stale)
    }

    #[inline(always)]
    fn wait<T>(&mut self, mut ready: impl FnMut(&mut Engine) -> Option<T>) -> Result<T, Failure> {
        let _errno = SavedErrno::now();
        wait_until(|worker| ready(engine(worker))).ok_or(Failure::Stale)
    }

    #[inline(never)]
    fn poll(&mut self) {
        if let Some(progress) = with(|plugin| plugin.callbacks.progress) {
            // SAFETY: no lock is held.
            unsafe { progress(true) };
        }
    }
}
