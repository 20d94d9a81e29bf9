//! One step of a schedule.

/// The memory that a schedule names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The caller's, which is only read.
    Input,
    /// The caller's. It may be the input too.
    Output,
    /// It has [`Schedule::scratch`](super::Schedule::scratch) bytes.
    Scratch,
    /// It holds a partial result within one round, and has as many bytes as the longest use.
    Partial,
}

/// A byte in one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Place {
    pub buffer: Buffer,
    pub offset: isize,
}

impl Place {
    pub(super) const INPUT: Self = Self { buffer: Buffer::Input, offset: 0 };
    pub(super) const OUTPUT: Self = Self { buffer: Buffer::Output, offset: 0 };
    pub(super) const SCRATCH: Self = Self { buffer: Buffer::Scratch, offset: 0 };
    pub(super) const PARTIAL: Self = Self { buffer: Buffer::Partial, offset: 0 };

    #[inline(always)]
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add_unsigned(bytes), ..self }
    }
}

/// Bytes that leave.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Send {
    /// A rank, or else every other member of this host.
    pub to: Option<usize>,
    pub from: Place,
    pub length: usize,
    /// Where they lie in the sender's slot, if the round is shared.
    pub at: usize,
}

/// Where an operand comes from.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// This member's memory.
    Own(Place),
    /// The next send to this member from a rank, and its `at`.
    Peer(usize, usize),
}

/// A copy of `right`, or with `left`, the reduction of the two in that order.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Use {
    pub left: Option<Source>,
    pub right: Source,
    pub into: Place,
    pub length: usize,
}

/// The sends come first. No copy writes what its round sends or reads, so copies may be done at any time. Reductions are
/// done in order, once all that was sent has been read.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Round {
    /// Whether the members of this host all have this round, and meet in their segment for it. They then send at most
    /// one slot, and each uses another's once at most.
    pub is_shared: bool,
    pub sends: Vec<Send>,
    pub uses: Vec<Use>,
}

/// `Vec::push` would be a call, and `extend` is not.
impl Round {
    #[inline(always)]
    pub(super) fn send(&mut self, to: Option<usize>, from: Place, length: usize, at: usize) {
        self.sends.extend([Send { to, from, length, at }]);
    }

    #[inline(always)]
    pub(super) fn copy(&mut self, from: Source, into: Place, length: usize) {
        self.uses.extend([Use { left: None, right: from, into, length }]);
    }

    #[inline(always)]
    pub(super) fn reduce(&mut self, left: Source, right: Source, into: Place, length: usize) {
        self.uses.extend([Use { left: Some(left), right, into, length }]);
    }
}
