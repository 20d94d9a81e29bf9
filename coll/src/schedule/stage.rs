//! One algorithm among some of the members, with its arguments.

use super::collective::Blocks;
use super::flat::{self, Chunk, Ends};
use super::layout::{Among, Layout, Team};
use super::round::{Place, Round, Source};
use super::{reorder, trees};

/// Each is the function of `flat`, `trees` or `reorder` that has its name. Members are numbered within the team.
#[derive(Clone, Debug)]
pub enum Work {
    Copy(Ends, usize),
    Spread { root: usize, place: Place, length: usize },
    Collect { to: Option<usize>, ends: Ends, blocks: Blocks },
    Deal { root: usize, ends: Ends, blocks: Blocks },
    Transpose { ends: Ends, sent: Blocks, received: Blocks },
    Fold { to: Option<usize>, ends: Ends, length: usize },
    FoldShares { to: Option<usize>, ends: Ends, length: usize, element: usize },
    FoldBlocks { ends: Ends, blocks: Blocks },
    Broadcast { root: usize, place: Place, length: usize },
    MoveBlocks { root: usize, is_down: bool, base: Place, blocks: Blocks },
    Reduce { top: usize, root: usize, ends: Ends, length: usize },
    Disseminate { has_all: Option<usize>, base: Place, blocks: Blocks },
    Allreduce { ends: Ends, length: usize, element: Option<usize> },
    Permute { ends: Ends, by_rank: Blocks, by_position: Blocks, is_to_ranks: bool },
    Regroup { ends: Ends, block: usize, is_outward: bool },
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub among: Among,
    /// What a round in the segment takes of each block. `None` for messages.
    pub chunk: Option<usize>,
    pub work: Work,
}

impl Stage {
    /// Adds the steps of the round with this `index`, and says whether another follows.
    #[inline(always)]
    pub fn fill(&self, round: &mut Round, index: usize, layout: &Layout, rank: usize) -> bool {
        let (team, most) = (&Team::new(layout, self.among, rank), self.chunk.unwrap_or(usize::MAX));
        let chunk = Chunk::new(index, most);
        round.is_shared = self.chunk.is_some();
        match self.work {
            Work::Copy(Ends { from, into }, length) => {
                round.copy(Source::Own(from), into, length);
                false
            }
            Work::Spread { root, place, length } => flat::spread(round, team, chunk, root, (place, length)),
            Work::Collect { to, ends, ref blocks } => flat::collect(round, team, chunk, to, ends, blocks),
            Work::Deal { root, ends, ref blocks } => flat::deal(round, team, chunk, root, ends, blocks),
            Work::Transpose { ends, ref sent, ref received } => {
                flat::transpose(round, team, chunk, ends, [sent, received])
            }
            Work::Fold { to, ends, length } => flat::fold(round, team, chunk, to, ends, length),
            Work::FoldShares { to, ends, length, element } => flat::fold_shares(
                round,
                team,
                (Chunk::new(index / 2, most), index % 2 == 1),
                to,
                ends,
                (length, element),
            ),
            Work::FoldBlocks { ends, ref blocks } => flat::fold_blocks(round, team, chunk, ends, blocks),
            Work::Broadcast { root, place, length } => {
                trees::broadcast(round, team, index, root, (place, length))
            }
            Work::MoveBlocks { root, is_down, base, ref blocks } => {
                trees::move_blocks(round, team, index, (root, is_down), (base, blocks))
            }
            Work::Reduce { top, root, ends, length } => {
                trees::reduce(round, team, index, (top, root), ends, length)
            }
            Work::Disseminate { has_all, base, ref blocks } => {
                trees::disseminate(round, team, index, has_all, (base, blocks))
            }
            Work::Allreduce { ends, length, element } => {
                trees::allreduce(round, team, index, ends, (length, element))
            }
            Work::Permute { ends, ref by_rank, ref by_position, is_to_ranks } => {
                reorder::permute(round, team, ends, [by_rank, by_position], is_to_ranks)
            }
            Work::Regroup { ends, block, is_outward } => {
                reorder::regroup(round, team, index, ends, block, is_outward)
            }
        }
    }
}
