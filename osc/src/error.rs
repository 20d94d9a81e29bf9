//! Why a call on a window fails.

use std::ops::Range;
use weftline_btl::PeerId;
use weftline_pml::Failure;

/// A target is named by its peer, since the error may outlive the window.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// A member could not be reached.
    Group(weftline_coll::Error),
    /// The group has no such rank.
    Rank(usize),
    /// The access lies outside the target's part of the window, and nothing was touched.
    Outside {
        /// The target.
        peer: PeerId,
        /// The bytes that it would reach.
        bytes: Range<i128>,
        /// The bytes that the part has.
        length: usize,
    },
    /// This target has no such memory or no such window, or does not know the reduction. That access touched nothing.
    Refused(PeerId),
    /// The call does not fit the epoch, for this reason.
    Epoch(&'static str),
    /// Memory cannot be attached or detached, for this reason.
    Attachment(&'static str),
    /// The window's memory could not be had, for this reason.
    Memory(String),
}

impl From<weftline_coll::Error> for Error {
    fn from(error: weftline_coll::Error) -> Self {
        Self::Group(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Group(failure.into())
    }
}
