//! What callers hand to the one-sided operations, and get back.

/// Lets one peer reach one registered region, over any rail, until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(pub u64);

/// A place in a peer's registered region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// The region.
    pub key: RemoteKey,
    /// The bytes from its start.
    pub offset: usize,
}

/// What the peer may do with a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any number of gets.
    Read,
    /// One get, after which the region releases itself. An adapter does that get where it can, and no flush
    /// waits for it.
    ReadOnce,
    /// Gets, puts and atomics.
    ReadWrite,
}

/// The size of the word that an atomic works on. The word must be aligned to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Width {
    U32,
    U64,
}

/// An indivisible change of one word, which gives the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Atomic {
    Add(u64),
    And(u64),
    Or(u64),
    Xor(u64),
    Swap(u64),
    CompareSwap { expected: u64, new: u64 },
}

/// The peer has no such region, or the operation reaches beyond it or beyond its access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

/// The end of something that was begun with a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// A put's buffer is free again, a get's is filled, or an atomic or a flush has taken effect. The value is
    /// an atomic's old word, and otherwise 0. A put that is refused makes the next flush fail.
    Operation(u64, Result<u64, Refused>),
    /// Nothing touches the region that was registered with this token any more.
    Released(u64),
}

/// The peer has sent what no endpoint would.
pub struct Violation;

/// Memory that is lent to an operation or a region.
#[derive(Clone, Copy)]
pub struct Memory(pub *mut [u8]);

// SAFETY: it is lent to the endpoint, not to a thread.
unsafe impl Send for Memory {}

impl Memory {
    pub fn len(self) -> usize {
        self.0.len()
    }

    /// `None` unless all of the part lies inside.
    pub fn part(self, offset: usize, length: usize) -> Option<Self> {
        let is_inside = offset.checked_add(length)? <= self.len();
        is_inside.then(|| Self(std::ptr::slice_from_raw_parts_mut(self.start().wrapping_add(offset), length)))
    }

    /// At most the first `length` bytes, and the rest.
    pub fn split(self, length: usize) -> (Self, Self) {
        let length = length.min(self.len());
        let front = std::ptr::slice_from_raw_parts_mut(self.start(), length);
        let rest = std::ptr::slice_from_raw_parts_mut(self.start().wrapping_add(length), self.len() - length);
        (Self(front), Self(rest))
    }

    pub fn start(self) -> *mut u8 {
        self.0.cast()
    }
}
