//! The collectives that reduce.

use super::super::choice::{Algorithm, Level};
use super::super::collective::{Blocks, Kind};
use super::super::flat::Ends;
use super::super::layout::Among;
use super::super::round::Place;
use super::super::stage::Work;
use super::Planner;

const WHOLE: Ends = Ends { from: Place::INPUT, into: Place::OUTPUT };
/// Without a segment, a smaller share is not worth a message between each pair of members.
const SMALLEST_SHARE: usize = 2 << 10;

impl Planner<'_> {
    /// Whether reducing each host first would change the order of operands that must keep it.
    #[inline(always)]
    fn must_ignore_hosts(&self) -> bool {
        !self.member.is_commutative && !self.layout.is_blocked()
    }

    /// Leaves the host's result at one of its members, or at all. Any of them may write to `into`.
    #[inline(always)]
    fn fold_host(&mut self, to: Option<usize>, into: Place, length: usize) {
        let (ends, element) = (Ends { into, ..WHOLE }, self.member.element);
        let has_fair_shares =
            self.member.has_segment || length / self.neighbours >= SMALLEST_SHARE.min(self.member.slot);
        if element > self.member.slot && self.neighbours > 1 {
            self.fold_by_tree(to, ends, length);
        } else if has_fair_shares && self.choose(Kind::Allreduce, Level::Host, length) == Algorithm::Shares {
            self.add_on_host(1, Work::FoldShares { to, ends, length, element });
        } else if to.is_none() && self.chunk(1).is_none() && self.neighbours > 2 {
            // Each would otherwise send a message to each.
            self.add(Among::Host, Work::Fold { to: Some(0), ends, length });
            self.add(Among::Host, Work::Broadcast { root: 0, place: into, length });
        } else {
            self.add_on_host(1, Work::Fold { to, ends, length });
        }
    }

    /// For elements that no slot holds. Its order is not a fold's, but these never take that.
    #[cold]
    fn fold_by_tree(&mut self, to: Option<usize>, ends: Ends, length: usize) {
        let work = match to {
            Some(root) => Work::Reduce { top: 0, root, ends, length },
            None => Work::Allreduce { ends, length, element: None },
        };
        self.add(Among::Host, work);
    }

    /// Reduces on the host, and gives the team that goes on and its ends, if this member is in that.
    fn reduce_to_leader(&mut self, root: usize, into: Place, length: usize) -> Option<(Among, Ends)> {
        if self.must_ignore_hosts() {
            return Some((Among::All, Ends { into, ..WHOLE }));
        }
        if self.neighbours == 1 {
            return Some((Among::Leaders(root), Ends { into, ..WHOLE }));
        }
        self.fold_host(Some(self.leader(root)), into, length);
        self.is_leader(root).then_some((Among::Leaders(root), Ends { from: into, into }))
    }

    /// Leaves the result on every leader of several hosts.
    fn allreduce_among_leaders(&mut self, into: Place, length: usize) {
        if let Some((among, ends)) = self.reduce_to_leader(0, into, length) {
            let halves = self.choose(Kind::Allreduce, Level::Network, length) == Algorithm::Halving;
            self.add(among, Work::Allreduce { ends, length, element: halves.then_some(self.member.element) });
        }
    }

    #[inline(always)]
    pub(super) fn allreduce(&mut self, length: usize) {
        if self.has_one_host() {
            return self.fold_host(None, Place::OUTPUT, length);
        }
        self.allreduce_among_leaders(Place::OUTPUT, length);
        if !self.must_ignore_hosts() {
            self.spread(0, Place::OUTPUT, length);
        }
    }

    #[inline(always)]
    pub(super) fn reduce(&mut self, root: usize, length: usize) {
        let only_sends = self.has_one_host()
            && self.member.element <= self.member.slot
            && self.choose(Kind::Reduce, Level::Host, length) == Algorithm::Whole;
        let into = if self.member.rank == root || only_sends { Place::OUTPUT } else { self.reserve(length) };
        if self.has_one_host() {
            return self.fold_host(Some(root), into, length);
        }
        let Some((among, ends)) = self.reduce_to_leader(root, into, length) else { return };
        if self.choose(Kind::Reduce, Level::Network, length) == Algorithm::Halving {
            return self.add(among, Work::Allreduce { ends, length, element: Some(self.member.element) });
        }
        let root = if among == Among::All { root } else { self.layout.host_of(root) };
        let top = if self.member.is_commutative { root } else { 0 };
        self.add(among, Work::Reduce { top, root, ends, length });
    }

    pub(super) fn reduce_scatter(&mut self, blocks: &Blocks) {
        let (size, length) = (self.layout.size(), blocks.total(self.layout.size()));
        let fold = Work::FoldBlocks { ends: WHOLE, blocks: blocks.clone() };
        if self.has_one_host() {
            return self.add_on_host(size, fold);
        } else if self.must_ignore_hosts()
            || self.choose(Kind::ReduceScatter, Level::Network, length / size) == Algorithm::Direct
        {
            return self.add(Among::All, fold);
        }
        let result = self.reserve(length);
        self.allreduce_among_leaders(result, length);
        let blocks = self.of_host(blocks);
        self.add_on_host(
            self.neighbours,
            Work::Deal { root: 0, ends: Ends { from: result, ..WHOLE }, blocks },
        );
    }
}
