//! What can go wrong, and the words for it.

use crate::{BadAddress, Candidate, Rank, Tag};
use std::fmt;
use std::time::Duration;

/// The result of a call into Weftline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    /// A parameter or a parameter file is wrong. The text names it, its source, and what would be right.
    #[error("{0}")]
    Parameter(String),
    /// The operating system refused something that a context or a worker needs.
    #[error("cannot start: {0}")]
    System(String),
    #[error("cannot work with the launcher: {0}")]
    Launcher(String),
    /// A hook could not start or close. The text names it and the cause.
    #[error("{0}")]
    Hook(String),
    #[error(transparent)]
    BadAddress(#[from] BadAddress),
    #[error(
        "there is no rank {0} here; ranks count from 0, and a worker knows only the peers that were added"
    )]
    BadRank(Rank),
    #[error("rank {0} already belongs to another worker; give each worker a rank of its own")]
    RankTaken(Rank),
    #[error("the tag {} is above the highest, {}", .0.0, Tag::MAX.0)]
    BadTag(Tag),
    #[error(
        "a message of {length} bytes from rank {from} was truncated to the {capacity} bytes that the receive buffer holds"
    )]
    #[non_exhaustive]
    Truncated { from: Rank, length: u64, capacity: usize },
    #[error(
        "a message of {length} bytes from rank {from} is not a whole number of {element}-byte elements; receive it with the type that was sent"
    )]
    #[non_exhaustive]
    PartialElement { from: Rank, length: usize, element: usize },
    #[error(
        "the peer's transport matches tags itself, and takes only tags up to {tag}, contexts up to {context} and messages up to {length} bytes; stay within those, or use --mca mtl ^ofi (under mpirun: pml_weftline_mtl)"
    )]
    #[non_exhaustive]
    OutOfBounds { tag: u32, context: u32, length: usize },
    #[error("the request was cancelled")]
    Cancelled,
    #[error("no message has come within {timeout:?}")]
    #[non_exhaustive]
    TimedOut { timeout: Duration },
    /// A value cannot be turned into a message, or a message is no value of that type. The text says why.
    #[error("{0}")]
    Value(String),
    #[error("rank {rank} on {host} is lost: {cause}")]
    #[non_exhaustive]
    PeerLost { rank: Rank, host: String, cause: String },
    #[error("no transport reaches rank {rank} on {host}{}", reasons(candidates))]
    #[non_exhaustive]
    Unreachable { rank: Rank, host: String, candidates: Vec<Candidate> },
    /// The cause names a resource limit of this process, and a value that would do.
    #[error("cannot connect to rank {rank} on {host}: {cause}")]
    #[non_exhaustive]
    Limit { rank: Rank, host: String, cause: String },
    #[error(
        "an access to bytes {start} to {end} lies outside the {length} bytes that rank {rank} has in the window; nothing was touched"
    )]
    #[non_exhaustive]
    OutsideWindow { rank: Rank, start: i128, end: i128, length: usize },
    /// A call on a window does not fit its epoch or its memory. The text says how.
    #[error("{0}")]
    Window(String),
    /// The arguments of a collective do not fit its group, or each other. The text says how.
    #[error("{0}")]
    Group(String),
    #[error("the callback that packs or unpacks the message failed")]
    Packing,
    #[error("the request or message has ended already, or belongs to another worker")]
    Stale,
    #[error("this worker belongs to the parent process; a child made by fork cannot use it")]
    Forked,
}

/// A close that failed, with what is still open. `?` turns it into its [`Error`].
#[non_exhaustive]
pub struct StillOpen<T> {
    /// Why it failed.
    pub error: Error,
    /// The worker or world, which works as before and can be closed again.
    pub open: Box<T>,
}

impl<T> From<StillOpen<T>> for Error {
    fn from(failure: StillOpen<T>) -> Self {
        failure.error
    }
}

impl<T> fmt::Debug for StillOpen<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

fn reasons(candidates: &[Candidate]) -> String {
    candidates.iter().map(|candidate| format!("\n  {}: {}", candidate.label(), candidate.reason)).collect()
}

/// The message, since that is what `main` and `unwrap` show to a user.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "weftline: {self}")
    }
}

impl Error {
    pub(crate) fn parameter(error: impl fmt::Display) -> Self {
        Self::Parameter(error.to_string())
    }

    pub(crate) fn system(error: impl fmt::Display) -> Self {
        Self::System(error.to_string())
    }

    pub(crate) fn io(error: std::io::Error) -> Self {
        Self::system(weftline_opal::limits::name(error))
    }
}
