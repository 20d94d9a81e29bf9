//! Turning the engine's outcomes into the API's statuses and errors.

use crate::Worker;
use crate::{Address, Candidate, Error, Rank, Result, Status, Tag};
use weftline_btl::{Fault, PeerId};
use weftline_pml::{Failure, Loss, Outcome};

impl Worker {
    #[inline(always)]
    pub(crate) fn status(&self, outcome: Outcome) -> Result<Status> {
        match outcome.failure {
            None => Ok(Status {
                source: Rank(outcome.rank),
                tag: Tag(outcome.tag.cast_unsigned()),
                bytes: outcome.length,
            }),
            Some(failure) => Err(self.error(failure, &outcome)),
        }
    }

    pub(crate) fn name(&self, peer: PeerId) -> (Rank, String) {
        let profile = self.engine.address(peer).map(Address::profile).unwrap_or_default();
        (Rank(profile.rank), profile.host.name.escape_debug().to_string())
    }

    #[doc(hidden)]
    #[cold]
    pub fn error(&self, failure: Failure, outcome: &Outcome) -> Error {
        let peer = match failure {
            Failure::Truncated(length) => {
                return Error::Truncated { from: Rank(outcome.rank), length, capacity: outcome.length };
            }
            Failure::Cancelled => return Error::Cancelled,
            Failure::Packing => return Error::Packing,
            Failure::Stale => return Error::Stale,
            Failure::Bounds => {
                let bounds = self.engine.bounds().map(|most| Error::OutOfBounds {
                    tag: most.tag.cast_unsigned(),
                    context: most.context,
                    length: most.length,
                });
                return bounds.unwrap_or(Error::Stale);
            }
            Failure::Declined(peer) | Failure::Lost(peer) | Failure::Deserted(peer) => peer,
        };
        let (rank, host) = self.name(peer);
        match self.engine.loss(peer).filter(|_| failure != Failure::Declined(peer)) {
            None => Error::PeerLost { rank, host, cause: "it finished without receiving the message".into() },
            Some(Loss::Failed(Fault::Limit(cause))) => Error::Limit { rank, host, cause: cause.clone() },
            Some(Loss::Failed(fault)) if failure == Failure::Deserted(peer) => {
                let cause = format!(
                    "{fault}\n  no other rank is left that could send to this receive from any source"
                );
                Error::PeerLost { rank, host, cause }
            }
            Some(Loss::Failed(fault)) => Error::PeerLost { rank, host, cause: fault.to_string() },
            Some(Loss::Unreachable(all)) => Error::Unreachable {
                rank,
                host,
                candidates: all.iter().map(|one| Candidate::new(one.clone(), &[])).collect(),
            },
        }
    }
}
