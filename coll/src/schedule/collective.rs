//! What a member asks for. All lengths count bytes.

use super::round::Place;
use std::sync::Arc;

/// One member's share of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Block {
    pub offset: isize,
    pub length: usize,
}

/// The shares of all members. Every member of a call passes the same variant.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// Each has this length, and follows the one before it.
    Even(usize),
    /// One for each member.
    Table(Arc<[Block]>),
}

impl Blocks {
    /// Blocks of these lengths, each after the one before it.
    pub fn packed(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut end = 0;
        let block = |length| {
            end += length;
            Block { offset: (end - length) as isize, length }
        };
        Self::Table(lengths.into_iter().map(block).collect())
    }

    #[inline(always)]
    pub(super) fn length(&self, member: usize) -> usize {
        match self {
            Self::Even(length) => *length,
            Self::Table(table) => table[member].length,
        }
    }

    /// Where a member's begins, in blocks that begin at `base`.
    #[inline(always)]
    pub(super) fn place(&self, base: Place, member: usize) -> Place {
        match self {
            Self::Even(length) => base.plus(member * length),
            Self::Table(table) => Place { offset: base.offset.wrapping_add(table[member].offset), ..base },
        }
    }

    #[inline]
    pub(super) fn longest(&self) -> usize {
        match self {
            Self::Even(length) => *length,
            Self::Table(table) => table.iter().map(|block| block.length).max().unwrap_or(0),
        }
    }

    #[inline]
    pub(super) fn total(&self, members: usize) -> usize {
        match self {
            Self::Even(length) => members * length,
            Self::Table(table) => table.iter().map(|block| block.length).sum(),
        }
    }

    /// Whether a member's is empty and known to be so at both ends, so that nothing is sent for it.
    #[inline(always)]
    pub(super) fn skips(&self, member: usize) -> bool {
        matches!(self, Self::Table(table) if table[member].length == 0)
    }
}

/// Only the root's output or input is used where that has one block for each member. With a table, any other member of
/// a gather or a scatter needs only its own entry.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Collective {
    Barrier,
    /// Of the output.
    Broadcast {
        root: usize,
        length: usize,
    },
    Reduce {
        root: usize,
        length: usize,
    },
    Allreduce {
        length: usize,
    },
    /// The blocks are those of the input, and follow each other.
    ReduceScatter {
        blocks: Blocks,
    },
    Gather {
        root: usize,
        blocks: Blocks,
    },
    Scatter {
        root: usize,
        blocks: Blocks,
    },
    Allgather {
        blocks: Blocks,
    },
    Alltoall {
        sent: Blocks,
        received: Blocks,
    },
}

impl Collective {
    /// Which it is.
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Barrier => Kind::Barrier,
            Self::Broadcast { .. } => Kind::Broadcast,
            Self::Reduce { .. } => Kind::Reduce,
            Self::Allreduce { .. } => Kind::Allreduce,
            Self::ReduceScatter { .. } => Kind::ReduceScatter,
            Self::Gather { .. } => Kind::Gather,
            Self::Scatter { .. } => Kind::Scatter,
            Self::Allgather { .. } => Kind::Allgather,
            Self::Alltoall { .. } => Kind::Alltoall,
        }
    }

    /// The bytes of a member's vector, or of its own block, or in an alltoall of all that it sends.
    pub fn bytes(&self, member: usize, members: usize) -> usize {
        match self {
            Self::Barrier => 0,
            Self::Broadcast { length, .. } | Self::Reduce { length, .. } | Self::Allreduce { length } => {
                *length
            }
            Self::Gather { blocks, .. } | Self::Scatter { blocks, .. } | Self::Allgather { blocks } => {
                blocks.length(member)
            }
            Self::ReduceScatter { blocks } | Self::Alltoall { sent: blocks, .. } => blocks.total(members),
        }
    }

    /// Whether every member can tell that it moves nothing, so that some may leave the call out.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Barrier => false,
            Self::Broadcast { length, .. } | Self::Reduce { length, .. } | Self::Allreduce { length } => {
                *length == 0
            }
            Self::ReduceScatter { blocks } | Self::Allgather { blocks } => blocks.longest() == 0,
            Self::Gather { blocks, .. }
            | Self::Scatter { blocks, .. }
            | Self::Alltoall { sent: blocks, .. } => {
                matches!(blocks, Blocks::Even(0))
            }
        }
    }

    /// Whether only the two ends of each block know its length, so that nobody else can carry it.
    pub fn is_pairwise(&self) -> bool {
        use Blocks::Table;
        matches!(
            self,
            Self::Gather { blocks: Table(_), .. }
                | Self::Scatter { blocks: Table(_), .. }
                | Self::Alltoall { sent: Table(_), .. }
        )
    }
}

/// The same, without the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Kind {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
}

impl Kind {
    /// Its name for users.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// Each with its name for users.
    pub const NAMED: [(&str, Self); 9] = [
        ("barrier", Self::Barrier),
        ("broadcast", Self::Broadcast),
        ("reduce", Self::Reduce),
        ("allreduce", Self::Allreduce),
        ("reduce_scatter", Self::ReduceScatter),
        ("gather", Self::Gather),
        ("scatter", Self::Scatter),
        ("allgather", Self::Allgather),
        ("alltoall", Self::Alltoall),
    ];
}
