//! Waiting for operations to complete.

use super::{DEFERRED, Window};
use crate::error::Error;
use crate::origin::{Origin, TargetQueue};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use weftline_coll::Driver;
use weftline_pml::Engine;

/// Each gives the ticket to wait for, and lets what it needs leave.
#[inline(always)]
fn until_effect(link: &mut TargetQueue) -> u64 {
    link.confirm()
}

#[inline(always)]
fn until_buffers_are_free(link: &mut TargetQueue) -> u64 {
    link.close_batch();
    link.loans_end
}

impl Window {
    /// Returns once the operations on a rank have taken effect there.
    #[inline(always)]
    pub fn flush(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        if self.target(rank)?.lock.load(Relaxed) == DEFERRED {
            self.with_link(driver, rank, |_| ())?;
        }
        fence(SeqCst);
        self.settle(driver, rank, until_effect)
    }

    /// Returns once their buffers are free.
    #[inline(always)]
    pub fn flush_local(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        self.target(rank)?;
        self.settle(driver, rank, until_buffers_are_free)
    }

    /// The same, but operations that were copied may stay here, to share a batch with later ones.
    pub fn free_buffers(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        let has_loans = |link: &mut TargetQueue| !link.has_reached(link.loans_end);
        if self.target(rank).map(|_| self.key(rank))? == 0
            || driver.with(|engine| self.if_linked(engine, rank, has_loans))? != Some(true)
        {
            return Ok(());
        }
        self.flush_local(driver, rank)
    }

    /// [`Window::flush`] for every rank.
    pub fn flush_all(&self, driver: &mut impl Driver) -> Result<(), Error> {
        fence(SeqCst);
        self.settle_all(driver, until_effect)
    }

    /// [`Window::flush_local`] for every rank.
    pub fn flush_local_all(&self, driver: &mut impl Driver) -> Result<(), Error> {
        self.settle_all(driver, until_buffers_are_free)
    }

    /// Orders this process's own loads and stores with the operations of others.
    pub fn sync(&self, driver: &mut impl Driver) {
        self.progress_if_due(driver);
        fence(SeqCst);
    }

    /// False if the buffers of the operations on a rank are free. Otherwise [`next_finished`](crate::next_finished)
    /// gives `request` once they are.
    pub fn watch(&self, driver: &mut impl Driver, rank: usize, request: usize) -> Result<bool, Error> {
        self.target(rank)?;
        let watch = |link: &mut TargetQueue| {
            let ticket = until_buffers_are_free(link);
            if link.has_reached(ticket) {
                return link.failure().map_or(Ok(false), Err);
            }
            link.requests.push_back((ticket, request));
            Ok(true)
        };
        let watched = if self.key(rank) == 0 {
            None
        } else {
            driver.with(|engine| self.if_linked(engine, rank, watch))?
        };
        let is_pending = watched.unwrap_or(Ok(false))?;
        if !is_pending {
            self.progress_if_due(driver);
        }
        Ok(is_pending)
    }

    #[inline(always)]
    fn if_linked<T>(
        &self,
        engine: &mut Engine,
        rank: usize,
        action: impl FnOnce(&mut TargetQueue) -> T,
    ) -> Option<T> {
        let (origin, bml) = engine.layer::<Origin>()?;
        origin.with_link(self.key(rank), bml, action)
    }

    #[inline(always)]
    fn settle(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        until: fn(&mut TargetQueue) -> u64,
    ) -> Result<(), Error> {
        if self.key(rank) == 0 {
            self.progress_if_due(driver);
            return Ok(());
        }
        match driver.with(|engine| self.if_linked(engine, rank, until))? {
            Some(ticket) => self.reach(driver, rank, ticket),
            None => {
                self.progress_if_due(driver);
                Ok(())
            }
        }
    }

    #[inline(never)]
    pub(super) fn reach(&self, driver: &mut impl Driver, rank: usize, ticket: u64) -> Result<(), Error> {
        self.wait_on_link(driver, rank, |link| link.has_reached(ticket).then(|| link.report()))?
            .unwrap_or(Ok(()))
    }

    /// It waits for every rank even after a failure, and gives the first.
    fn settle_all(&self, driver: &mut impl Driver, until: fn(&mut TargetQueue) -> u64) -> Result<(), Error> {
        let begin = |engine: &mut Engine| -> Vec<_> {
            let ranks =
                engine.layer::<Origin>().map(|(origin, _)| origin.unsettled(self.id)).unwrap_or_default();
            ranks.into_iter().filter_map(|rank| Some((rank, self.if_linked(engine, rank, until)?))).collect()
        };
        let tickets = if self.is_direct { Vec::new() } else { driver.with(begin)? };
        if tickets.is_empty() {
            self.progress_if_due(driver);
        }
        tickets.into_iter().map(|(rank, ticket)| self.reach(driver, rank, ticket)).fold(Ok(()), Result::and)
    }
}
