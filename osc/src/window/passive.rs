//! Locks: the epochs in which the target takes no part.
//!
//! A lock whose words are mapped here is taken at once. Any other travels with the first batch, so that a lock, a put
//! and an unlock are one round trip.

use super::{DEFERRED, LOCKED, UNCHECKED, UNLOCKED, Window};
use crate::control::LockMode;
use crate::error::Error;
use crate::origin::Origin;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weftline_coll::Driver;
use weftline_pml::Engine;

static HAS_ANY_ASKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The link over which this thread has last asked for a lock, and the ticket at which that is held.
    static LAST_ASKED: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// Programs avoid deadlocks by taking their locks in one order, so no lock may overtake one that is on its way.
#[inline(never)]
fn await_last_lock(driver: &mut impl Driver) -> Result<(), Error> {
    let Some((key, ticket)) = LAST_ASKED.take() else { return Ok(()) };
    let is_held = |engine: &mut Engine| {
        let link = engine.layer::<Origin>().and_then(|(origin, _)| origin.links.get(key));
        link.is_none_or(|link| link.has_reached(ticket.min(link.ticket()))).then_some(())
    };
    if driver.with(is_held)?.is_none() {
        driver.wait(is_held)?;
    }
    Ok(())
}

impl Window {
    /// Opens an epoch on one rank. Without `is_checked`, the caller says that no other lock conflicts.
    #[inline(always)]
    pub fn lock(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        mode: LockMode,
        is_checked: bool,
    ) -> Result<(), Error> {
        let target = self.target(rank)?;
        if target.lock.load(Relaxed) != UNLOCKED {
            return Err(Error::Epoch("that rank is locked already; unlock it first"));
        }
        if is_checked && HAS_ANY_ASKED.load(Relaxed) {
            await_last_lock(driver)?;
        }
        match target.control {
            _ if !is_checked => {}
            Some(control) if control.try_lock(self.group.rank(), mode).is_ok() => {}
            Some(control) => {
                self.contend(driver, (rank, control), move || control.try_lock(self.group.rank(), mode))?;
            }
            None => self.ask_to_lock(driver, rank, mode)?,
        }
        target.lock.store(if is_checked { LOCKED } else { UNCHECKED }, Relaxed);
        Ok(())
    }

    /// Closes it once its operations have taken effect. After a failure it is closed too.
    #[inline(always)]
    pub fn unlock(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        let target = self.target(rank)?;
        if target.lock.load(Relaxed) == UNLOCKED || self.has_locked_all.load(Relaxed) {
            return Err(Error::Epoch(
                "that rank is not locked, or was locked by lock_all, which only unlock_all ends",
            ));
        }
        if !self.is_direct {
            return self.flush_and_unlock(driver, rank);
        }
        self.let_go(rank);
        self.progress_if_due(driver);
        Ok(())
    }

    #[inline(never)]
    fn flush_and_unlock(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        let asked = self.ask_to_unlock(driver, rank);
        let flushed = self.flush(driver, rank);
        self.let_go(rank);
        // Whoever waits for the lock can be served only now.
        self.progress_if_due(driver);
        asked.and(flushed)
    }

    /// Opens a shared epoch on every rank.
    pub fn lock_all(&self, driver: &mut impl Driver, is_checked: bool) -> Result<(), Error> {
        if self.targets.iter().any(|target| target.lock.load(Relaxed) != UNLOCKED) {
            return Err(Error::Epoch("a rank is locked already; unlock it first"));
        }
        for (rank, target) in self.targets.iter().enumerate() {
            if is_checked && target.control.is_none() {
                target.lock.store(DEFERRED, Relaxed);
            } else if let Err(error) = self.lock(driver, rank, LockMode::Shared, is_checked) {
                (0..rank).for_each(|rank| self.let_go(rank));
                return Err(error);
            }
        }
        self.has_locked_all.store(true, Relaxed);
        Ok(())
    }

    /// Closes that in the same way.
    pub fn unlock_all(&self, driver: &mut impl Driver) -> Result<(), Error> {
        if !self.has_locked_all.swap(false, Relaxed) {
            return Err(Error::Epoch("unlock_all needs an earlier lock_all"));
        }
        let ranks = 0..self.targets.len();
        let asked = ranks.clone().map(|rank| self.ask_to_unlock(driver, rank)).fold(Ok(()), Result::and);
        let flushed = self.flush_all(driver);
        ranks.for_each(|rank| self.let_go(rank));
        self.progress_if_due(driver);
        asked.and(flushed)
    }

    #[inline(never)]
    fn ask_to_lock(&self, driver: &mut impl Driver, rank: usize, mode: LockMode) -> Result<(), Error> {
        let ticket = self.with_link(driver, rank, |link| link.lock(mode))?;
        HAS_ANY_ASKED.store(true, Relaxed);
        LAST_ASKED.set(Some((self.key(rank), ticket)));
        Ok(())
    }

    /// Has a lock that the target's service holds for us released after the operations.
    #[inline(always)]
    fn ask_to_unlock(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        let target = &self.targets[rank];
        if target.control.is_some() || target.lock.load(Relaxed) != LOCKED {
            return Ok(());
        }
        self.with_link(driver, rank, |link| link.unlock())
    }

    /// The state changes first, since another thread of this rank may take the lock as soon as it is free.
    #[inline(always)]
    fn let_go(&self, rank: usize) {
        let target = &self.targets[rank];
        let was_locked = target.lock.load(Relaxed) == LOCKED;
        target.lock.store(UNLOCKED, Relaxed);
        if was_locked && let Some(control) = target.control {
            control.unlock(self.group.rank());
        }
    }
}
