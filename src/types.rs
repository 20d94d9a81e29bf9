//! The words of the API.

use std::fmt;

/// A worker's number in its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Rank(pub u32);

impl Rank {
    /// As the source of a receive or a probe: whoever sends.
    pub const ANY: Option<Self> = None;
    /// The highest rank.
    pub const MAX: Self = Self((1 << 24) - 1);
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The label by which a receive picks its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u32);

impl Tag {
    /// As the tag of a receive or a probe: whatever it is.
    pub const ANY: Option<Self> = None;
    /// The highest tag.
    pub const MAX: Self = Self(i32::MAX as u32);
}

/// What was received or sent, or what a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender.
    pub source: Rank,
    /// The message's tag.
    pub tag: Tag,
    /// Its length.
    pub bytes: usize,
}

impl Status {
    /// The number of whole `T`s in the message.
    pub fn count<T>(&self) -> usize {
        self.bytes.checked_div(size_of::<T>()).unwrap_or(0)
    }
}
