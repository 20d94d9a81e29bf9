//! The failures of windows, in the words of the API.

use crate::{Error, Rank, Worker};
use weftline_osc as osc;

impl Worker {
    #[doc(hidden)]
    #[cold]
    pub fn window_error(&self, error: osc::Error) -> Error {
        match error {
            osc::Error::Group(error) => self.group_error(error),
            osc::Error::Rank(rank) => Error::BadRank(Rank(rank as u32)),
            osc::Error::Outside { peer, bytes, length } => {
                Error::OutsideWindow { rank: self.name(peer).0, start: bytes.start, end: bytes.end, length }
            }
            osc::Error::Refused(peer) => Error::Window(format!(
                "rank {} has refused an access, which touched nothing; that memory is not in its window, or the operation is not defined on that type",
                self.name(peer).0
            )),
            osc::Error::Epoch(cause) => {
                Error::Window(format!("the call does not fit the window's epoch: {cause}"))
            }
            osc::Error::Attachment(cause) => {
                Error::Window(format!("cannot attach or detach that memory: {cause}"))
            }
            osc::Error::Memory(cause) => Error::Window(format!("cannot get the window's memory: {cause}")),
        }
    }
}
