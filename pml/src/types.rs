//! What callers hand to the engine, and get back.

use weftline_btl::PeerId;
use weftline_mtl::Envelope;

/// When a send completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once the buffer is free again.
    Standard,
    /// The same, for a caller that does not rely on small messages being sent eagerly, such as a collective.
    Unbuffered,
    /// Once its receive has begun, too.
    Synchronous,
    /// At once, from a copy if need be.
    Buffered,
}

/// Names a pending request. A stale one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub u64);

/// Set in the handles of sends.
pub const SEND: u64 = 1 << 63;

/// A message that a matched probe has taken out of matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Message(pub u64);

/// Why a request did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The message had this many bytes, and the buffer holds the first of them.
    Truncated(u64),
    /// It was cancelled before it matched.
    Cancelled,
    /// This peer closed without receiving it.
    Declined(PeerId),
    /// This peer cannot be reached; [`Engine::loss`](crate::Engine::loss) says why.
    Lost(PeerId),
    /// Every peer that could have sent to this receive from any source is lost. This is one of them.
    Deserted(PeerId),
    /// The callback that packs or unpacks it failed.
    Packing,
    /// Its tag, context or length is beyond what its transport can express.
    Bounds,
    /// It named a peer or a message that doesn't exist.
    Stale,
}

/// How a request ended, or what a probe found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The envelope's context.
    pub context: u32,
    /// The envelope's rank, which is its completion data.
    pub rank: u32,
    /// The envelope's tag.
    pub tag: i32,
    /// The bytes moved, or for a probe the message's length.
    pub length: usize,
    /// What went wrong, if anything.
    pub failure: Option<Failure>,
}

impl Outcome {
    /// The outcome of a message of `length` bytes that has moved whole.
    #[inline]
    pub fn of(envelope: Envelope, length: usize) -> Self {
        let Envelope { context, tag, rank } = envelope;
        Self { context, rank, tag, length, failure: None }
    }

    /// The outcome of receiving `length` bytes into room for `capacity`.
    #[inline]
    pub(crate) fn received(envelope: Envelope, length: usize, capacity: usize) -> Self {
        let failure = (length > capacity).then_some(Failure::Truncated(length as u64));
        Self { failure, ..Self::of(envelope, length.min(capacity)) }
    }

    /// The outcome of a request that has moved nothing.
    pub fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

/// The state of a request when the call that began it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Started {
    /// It has ended, and its room is free.
    Done(Outcome),
    /// It goes on.
    Pending(Handle),
}

/// What one peer's unexpected messages take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SenderLoad {
    /// The sender.
    pub peer: PeerId,
    /// How many wait.
    pub messages: u64,
    /// What they take of the budget, envelopes included.
    pub bytes: u64,
}
