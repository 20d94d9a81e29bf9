//! The collectives that only move data.

use super::super::choice::{Algorithm, Level};
use super::super::collective::{Block, Blocks, Kind};
use super::super::flat::Ends;
use super::super::layout::Among;
use super::super::round::Place;
use super::super::stage::Work;
use super::Planner;

const WHOLE: Ends = Ends { from: Place::INPUT, into: Place::OUTPUT };
const NOTHING: Blocks = Blocks::Even(0);

/// How a gather, a scatter or an alltoall goes.
enum MoveAlgorithm {
    Segment,
    Direct,
    /// With the bytes of a block.
    Leaders(usize),
}

impl Planner<'_> {
    /// The blocks of this host's members, where they lie among those of all ranks.
    pub(super) fn of_host(&self, blocks: &Blocks) -> Blocks {
        let block = |&rank: &u32| Block {
            offset: blocks.place(Place::INPUT, rank as usize).offset,
            length: blocks.length(rank as usize),
        };
        Blocks::Table(self.layout.ranks_on(self.host).iter().map(block).collect())
    }

    /// One block for each host, of those that lie by position.
    fn by_host(&self, by_position: &Blocks) -> Blocks {
        let length = |host| self.layout.positions_on(host).map(|position| by_position.length(position)).sum();
        Blocks::packed((0..self.layout.hosts()).map(length))
    }

    /// This host's among the blocks that lie by position from `base` on, and where they begin.
    fn own_part(&self, base: Place, by_position: &Blocks) -> (Place, Blocks) {
        let positions = self.layout.positions_on(self.host);
        let blocks = match by_position {
            Blocks::Even(_) => by_position.clone(),
            Blocks::Table(_) => {
                Blocks::packed(positions.clone().map(|position| by_position.length(position)))
            }
        };
        (by_position.place(base, positions.start), blocks)
    }

    #[inline(always)]
    pub(super) fn barrier(&mut self) {
        let disseminate = || Work::Disseminate { has_all: None, base: Place::OUTPUT, blocks: NOTHING };
        if !self.has_one_host() {
            if self.neighbours > 1 {
                self.add_on_host(1, Work::Collect { to: Some(0), ends: WHOLE, blocks: NOTHING });
            }
            self.add_for_leaders(0, |_| disseminate());
            self.spread(0, Place::OUTPUT, 0);
        } else if self.member.has_segment {
            self.add_on_host(1, Work::Collect { to: None, ends: WHOLE, blocks: NOTHING });
        } else if self.neighbours > 1 {
            self.add(Among::All, disseminate());
        }
    }

    #[inline(always)]
    pub(super) fn broadcast(&mut self, root: usize, length: usize) {
        if !self.has_one_host() && self.is_leader(root) {
            self.broadcast_among_leaders(root, length);
        }
        self.spread(root, Place::OUTPUT, length);
    }

    fn broadcast_among_leaders(&mut self, root: usize, length: usize) {
        let (among, root, hosts, base) =
            (Among::Leaders(root), self.layout.host_of(root), self.layout.hosts(), Place::OUTPUT);
        if self.choose(Kind::Broadcast, Level::Network, length) == Algorithm::Tree {
            return self.add(among, Work::Broadcast { root, place: base, length });
        }
        let blocks =
            Blocks::packed((0..hosts).map(|host| length / hosts + usize::from(host < length % hosts)));
        self.add(among, Work::MoveBlocks { root, is_down: true, base, blocks: blocks.clone() });
        self.add(among, Work::Disseminate { has_all: Some(root), base, blocks });
    }

    #[inline(always)]
    pub(super) fn allgather(&mut self, blocks: &Blocks) {
        if self.has_one_host() && self.member.has_segment {
            self.add_on_host(1, Work::Collect { to: None, ends: WHOLE, blocks: blocks.clone() });
        } else {
            self.allgather_by_messages(blocks);
        }
    }

    fn allgather_by_messages(&mut self, blocks: &Blocks) {
        let (size, is_even) = (self.layout.size(), matches!(blocks, Blocks::Even(_)));
        let by_position = match is_even {
            true => blocks.clone(),
            false => Blocks::packed((0..size).map(|position| blocks.length(self.layout.rank_at(position)))),
        };
        let (first, total) = (blocks.place(Place::OUTPUT, 0), blocks.total(size));
        let is_packed = is_even
            || (0..size).all(|rank| blocks.place(Place::OUTPUT, rank) == by_position.place(first, rank));
        let is_in_order = is_packed && self.layout.is_blocked();
        let base = if is_in_order { first } else { self.reserve(total) };
        if self.has_one_host() || self.layout.hosts() == size {
            let into = by_position.place(base, self.member.rank);
            self.add(Among::All, Work::Copy(Ends { into, ..WHOLE }, blocks.length(self.member.rank)));
            if size > 1 {
                self.add(Among::All, Work::Disseminate { has_all: None, base, blocks: by_position.clone() });
            }
        } else {
            let (into, own) = self.own_part(base, &by_position);
            self.add_on_host(1, Work::Collect { to: Some(0), ends: Ends { into, ..WHOLE }, blocks: own });
            self.add_for_leaders(0, |this| Work::Disseminate {
                has_all: None,
                base,
                blocks: this.by_host(&by_position),
            });
            self.spread(0, base, total);
        }
        if !is_in_order {
            let ends = Ends { from: base, ..WHOLE };
            self.add(
                Among::All,
                Work::Permute { ends, by_rank: blocks.clone(), by_position, is_to_ranks: true },
            );
        }
    }

    /// With a table, only the two ends of a block know its length, so nobody else can carry it.
    #[inline(always)]
    fn way(&self, kind: Kind, blocks: &Blocks) -> MoveAlgorithm {
        let &Blocks::Even(block) = blocks else { return MoveAlgorithm::Direct };
        match self.choose(kind, if self.has_one_host() { Level::Host } else { Level::Network }, block) {
            Algorithm::Segment => MoveAlgorithm::Segment,
            Algorithm::Leaders => MoveAlgorithm::Leaders(block),
            _ => MoveAlgorithm::Direct,
        }
    }

    /// A leader's room for the blocks of all ranks, by position.
    fn reserve_if_leader(&mut self, root: usize, bytes: usize) -> Place {
        self.reserve(if self.is_leader(root) { bytes } else { 0 })
    }

    fn permute_at_root(&mut self, root: usize, ends: Ends, blocks: &Blocks, is_to_ranks: bool) {
        if self.member.rank == root {
            self.add(
                Among::All,
                Work::Permute { ends, by_rank: blocks.clone(), by_position: blocks.clone(), is_to_ranks },
            );
        }
    }

    fn move_among_leaders(&mut self, root: usize, is_down: bool, base: Place, blocks: &Blocks) {
        let top = self.layout.host_of(root);
        self.add_for_leaders(root, |this| Work::MoveBlocks {
            root: top,
            is_down,
            base,
            blocks: this.by_host(blocks),
        });
    }

    pub(super) fn gather(&mut self, root: usize, blocks: &Blocks) {
        let straight = Work::Collect { to: Some(root), ends: WHOLE, blocks: blocks.clone() };
        match self.way(Kind::Gather, blocks) {
            MoveAlgorithm::Segment => self.add_on_host(1, straight),
            MoveAlgorithm::Direct => self.add(Among::All, straight),
            MoveAlgorithm::Leaders(block) => {
                let base = self.reserve_if_leader(root, self.layout.size() * block);
                let (into, own) = self.own_part(base, blocks);
                self.add_on_host(
                    1,
                    Work::Collect { to: Some(self.leader(root)), ends: Ends { into, ..WHOLE }, blocks: own },
                );
                self.move_among_leaders(root, false, base, blocks);
                self.permute_at_root(root, Ends { from: base, ..WHOLE }, blocks, true);
            }
        }
    }

    pub(super) fn scatter(&mut self, root: usize, blocks: &Blocks) {
        let straight = Work::Deal { root, ends: WHOLE, blocks: blocks.clone() };
        match self.way(Kind::Scatter, blocks) {
            MoveAlgorithm::Segment | MoveAlgorithm::Direct => self.add(Among::All, straight),
            MoveAlgorithm::Leaders(block) => {
                let base = self.reserve_if_leader(root, self.layout.size() * block);
                self.permute_at_root(root, Ends { into: base, ..WHOLE }, blocks, false);
                self.move_among_leaders(root, true, base, blocks);
                self.deal_on_host(root, self.own_part(base, blocks).0, block);
            }
        }
    }

    /// The root takes its own block from its input, which in place is its output and must not be written.
    fn deal_on_host(&mut self, root: usize, from: Place, block: usize) {
        let (leader, is_root) = (self.leader(root), self.member.rank == root);
        let length = |member| if is_root && member == leader { 0 } else { block };
        let table = (0..self.neighbours)
            .map(|member| Block { offset: (member * block) as isize, length: length(member) });
        self.add_on_host(
            self.neighbours,
            Work::Deal { root: leader, ends: Ends { from, ..WHOLE }, blocks: Blocks::Table(table.collect()) },
        );
        if is_root {
            self.add(Among::All, Work::Copy(Ends { from: Place::INPUT.plus(root * block), ..WHOLE }, block));
        }
    }

    #[inline(always)]
    pub(super) fn alltoall(&mut self, sent: &Blocks, received: &Blocks) {
        let straight = Work::Transpose { ends: WHOLE, sent: sent.clone(), received: received.clone() };
        match self.way(Kind::Alltoall, sent) {
            MoveAlgorithm::Segment => self.add_on_host(self.neighbours, straight),
            MoveAlgorithm::Direct => self.add(Among::All, straight),
            MoveAlgorithm::Leaders(block) => self.alltoall_by_leaders(block),
        }
    }

    fn alltoall_by_leaders(&mut self, block: usize) {
        let row = Blocks::Even(self.layout.size() * block);
        let [first, second] = [(); 2].map(|()| self.reserve_if_leader(0, row.total(self.neighbours)));
        self.add_on_host(
            1,
            Work::Collect { to: Some(0), ends: Ends { into: first, ..WHOLE }, blocks: row.clone() },
        );
        if self.is_leader(0) {
            let (out, back) = (Ends { from: first, into: second }, Ends { from: second, into: first });
            let matrices = self.by_host(&Blocks::Even(self.neighbours * block));
            self.add(Among::Host, Work::Regroup { ends: out, block, is_outward: true });
            self.add(
                Among::Leaders(0),
                Work::Transpose { ends: back, sent: matrices.clone(), received: matrices },
            );
            self.add(Among::Host, Work::Regroup { ends: out, block, is_outward: false });
        }
        self.add_on_host(
            self.neighbours,
            Work::Deal { root: 0, ends: Ends { from: second, ..WHOLE }, blocks: row },
        );
    }
}
