//! Why a peer or a path was lost.

use crate::limits;

/// Why a rail no longer reaches a peer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The peer closed its worker in good order.
    #[error("it has finished")]
    Closed,
    /// Nobody listens at the peer's address, and nothing tells whether it finished or died.
    #[error("{0}")]
    Missed(String),
    /// The peer is gone, or cannot be trusted. No other rail will do better.
    #[error("{0}")]
    Peer(String),
    /// This way to the peer failed.
    #[error("{0}")]
    Rail(String),
    /// The peer's end closed the connection, as it does when its process ends. Otherwise it is like `Rail`.
    #[doc(hidden)]
    #[error("{0}")]
    Hangup(String),
    /// A lossless rail cannot be set up toward the peer, which has read nothing from it. The other direction goes on.
    #[doc(hidden)]
    #[error("{0}")]
    CannotSend(Box<Fault>),
    /// The same from the peer.
    #[doc(hidden)]
    #[error("{0}")]
    CannotReceive(Box<Fault>),
    /// This process has reached a resource limit, which the text names. Nothing is wrong with the peer.
    #[error("{0}")]
    Limit(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        let error = limits::name(error);
        if limits::is_limit(&error) { Self::Limit(error.to_string()) } else { Self::Rail(error.to_string()) }
    }
}
