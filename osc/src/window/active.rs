//! Fences and post-start-complete-wait: the epochs in which the target takes part.

use super::Window;
use crate::error::Error;
use weftline_coll::{Driver, Expected, Signal};
use weftline_pml::Engine;
use weftline_pml::WaitingCall;

const POSTED: Signal = Signal::First;
const COMPLETED: Signal = Signal::Second;

/// The first failure among the signals, once all of them have ended. Those that came are dropped.
fn all_ended(signals: &mut Vec<Expected>, engine: &mut Engine) -> Option<Result<(), Error>> {
    signals.retain_mut(|signal| signal.test(engine) != Some(Ok(())));
    if let Some(inquiry) = engine.inquiry() {
        // Each is about to be tested again.
        inquiry.restart(WaitingCall::Window);
    }
    let results: Option<Vec<_>> = signals.iter_mut().map(|signal| signal.test(engine)).collect();
    Some(results?.first().map_or(Ok(()), |&failed| Ok(failed?)))
}

impl Window {
    /// Returns once every member has called it, and their operations have taken effect.
    pub fn fence(&self, driver: &mut impl Driver) -> Result<(), Error> {
        let flushed = if self.is_direct { Ok(()) } else { self.flush_all(driver) };
        let met = self.collectives.lock().as_mut().map_or(Ok(()), |collectives| collectives.barrier(driver));
        flushed.and(met.map_err(Error::from))
    }

    fn check_ranks(&self, ranks: &[usize]) -> Result<(), Error> {
        ranks.iter().try_for_each(|&rank| self.target(rank).map(drop))
    }

    /// It tells every rank even after a failure, and gives the first.
    fn tell(&self, engine: &mut Engine, ranks: &[usize], signal: Signal) -> Result<(), Error> {
        Ok(ranks.iter().map(|&rank| self.group.signal(engine, rank, signal)).fold(Ok(()), Result::and)?)
    }

    fn expect(&self, engine: &mut Engine, ranks: &[usize], signal: Signal) -> Vec<Expected> {
        ranks.iter().map(|&rank| self.group.expect(engine, rank, signal)).collect()
    }

    /// Exposes this rank's part to these origins.
    pub fn post(&self, driver: &mut impl Driver, origins: &[usize]) -> Result<(), Error> {
        self.check_ranks(origins)?;
        if self.epochs.lock().exposure.is_some() {
            return Err(Error::Epoch(
                "an exposure epoch is open already; end it first, as with MPI_Win_wait",
            ));
        }
        let (completions, told) = driver
            .with(|engine| (self.expect(engine, origins, COMPLETED), self.tell(engine, origins, POSTED)))?;
        self.epochs.lock().exposure = Some(completions);
        told
    }

    /// Returns once these targets have posted.
    pub fn start(&self, driver: &mut impl Driver, targets: &[usize]) -> Result<(), Error> {
        self.check_ranks(targets)?;
        if self.epochs.lock().access.is_some() {
            return Err(Error::Epoch(
                "an access epoch is open already; end it first, as with MPI_Win_complete",
            ));
        }
        self.epochs.lock().access = Some(targets.into());
        let mut posts = driver.with(|engine| self.expect(engine, targets, POSTED))?;
        driver.wait(|engine| all_ended(&mut posts, engine))?
    }

    /// Tells them once the operations have taken effect.
    pub fn complete(&self, driver: &mut impl Driver) -> Result<(), Error> {
        let targets = self
            .epochs
            .lock()
            .access
            .take()
            .ok_or(Error::Epoch("no access epoch is open; open one first, as with MPI_Win_start"))?;
        let flushed = self.flush_all(driver);
        flushed.and(driver.with(|engine| self.tell(engine, &targets, COMPLETED))?)
    }

    fn take_exposure(&self) -> Result<Vec<Expected>, Error> {
        self.epochs
            .lock()
            .exposure
            .take()
            .ok_or(Error::Epoch("no exposure epoch is open; open one first, as with MPI_Win_post"))
    }

    /// Returns once the origins have completed.
    pub fn wait(&self, driver: &mut impl Driver) -> Result<(), Error> {
        let mut completions = self.take_exposure()?;
        driver.wait(|engine| all_ended(&mut completions, engine))?
    }

    /// The same if that would return at once, and otherwise false.
    pub fn test(&self, driver: &mut impl Driver) -> Result<bool, Error> {
        let mut completions = self.take_exposure()?;
        driver.poll();
        let ended = driver.with(|engine| all_ended(&mut completions, engine))?;
        if ended.is_none() {
            self.epochs.lock().exposure = Some(completions);
        }
        Ok(ended.transpose()?.is_some())
    }
}
