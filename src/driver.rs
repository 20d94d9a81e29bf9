//! A worker, as the blocking calls of groups and windows reach it.

use crate::{Error, Worker};
use weftline_coll::{self as coll, Driver};
use weftline_pml::{Engine, Failure, Outcome};

/// Lends a worker's engine.
pub struct EngineDriver<'a>(pub(crate) &'a mut Worker);

impl Driver for EngineDriver<'_> {
    #[inline(always)]
    fn with<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Result<T, Failure> {
        Ok(self.0.drive(action))
    }

    #[inline(always)]
    fn wait<T>(&mut self, ready: impl FnMut(&mut Engine) -> Option<T>) -> Result<T, Failure> {
        Ok(self.0.wait_until(ready))
    }

    fn poll(&mut self) {
        self.0.progress();
    }
}

impl Worker {
    #[doc(hidden)]
    #[cold]
    pub fn group_error(&self, error: coll::Error) -> Error {
        match error {
            coll::Error::Lengths => Error::Group(
                "the members called a collective with different lengths; pass the same length on every member".into(),
            ),
            coll::Error::Own(failure) => self.error(failure, &Outcome::default()),
            coll::Error::Reported(peer) if self.engine.loss(peer).is_some() => {
                self.error(Failure::Lost(peer), &Outcome::default())
            }
            coll::Error::Reported(peer) => {
                let (rank, host) = self.name(peer);
                Error::PeerLost { rank, host, cause: "another member of the group cannot reach it".into() }
            }
        }
    }
}
