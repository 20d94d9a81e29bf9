//! The stages that make up each collective: on the host, then among the leaders, then on the host again.

mod moves;
mod reductions;

use super::choice::{Algorithm, Forced, Level, Shape, choose};
use super::collective::{Collective, Kind};
use super::layout::{Among, Layout};
use super::round::{Place, Round};
use super::stage::{Stage, Work};

/// The member that a schedule is for, and what it knows.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Member<'a> {
    pub layout: &'a Layout,
    pub rank: usize,
    /// The bytes of a slot, and whether its host has a segment of them.
    pub slot: usize,
    pub has_segment: bool,
    /// Whether the members of its host have agreed that they share cores.
    pub is_crowded: bool,
    pub forced: Forced,
    /// For a reduction: the bytes of an element, and whether the operands can change places.
    pub element: usize,
    pub is_commutative: bool,
}

/// One member's part in one collective.
#[derive(Default)]
pub struct Schedule {
    stages: Vec<Stage>,
    /// The stage of the next round, and its index there.
    next: (usize, usize),
    /// The bytes that the scratch buffer needs.
    pub scratch: usize,
}

impl Schedule {
    /// Makes this the schedule of another collective.
    #[inline(always)]
    pub fn plan(&mut self, member: Member<'_>, collective: &Collective) {
        self.stages.clear();
        (self.next, self.scratch) = ((0, 0), 0);
        let mut planner = Planner::new(self, member);
        match *collective {
            _ if collective.is_empty() => {}
            Collective::Barrier => planner.barrier(),
            Collective::Broadcast { root, length } => planner.broadcast(root, length),
            Collective::Reduce { root, length } => planner.reduce(root, length),
            Collective::Allreduce { length } => planner.allreduce(length),
            Collective::ReduceScatter { ref blocks } => planner.reduce_scatter(blocks),
            Collective::Gather { root, ref blocks } => planner.gather(root, blocks),
            Collective::Scatter { root, ref blocks } => planner.scatter(root, blocks),
            Collective::Allgather { ref blocks } => planner.allgather(blocks),
            Collective::Alltoall { ref sent, ref received } => planner.alltoall(sent, received),
        }
    }

    /// Whether it has no further round.
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.next.0 >= self.stages.len()
    }

    /// Leaves out the rounds that are still to come.
    pub fn abandon(&mut self) {
        self.stages.clear();
    }

    /// Makes `round` the next one. False if there is none.
    #[inline(always)]
    pub fn next_round(&mut self, round: &mut Round, layout: &Layout, rank: usize) -> bool {
        let (stage, index) = self.next;
        let Some(current) = self.stages.get(stage) else { return false };
        round.sends.clear();
        round.uses.clear();
        self.next =
            if current.fill(round, index, layout, rank) { (stage, index + 1) } else { (stage + 1, 0) };
        true
    }
}

struct Planner<'a> {
    schedule: &'a mut Schedule,
    member: Member<'a>,
    layout: &'a Layout,
    host: usize,
    /// The members on this host.
    neighbours: usize,
}

impl<'a> Planner<'a> {
    #[inline(always)]
    fn new(schedule: &'a mut Schedule, member: Member<'a>) -> Self {
        let (layout, host) = (member.layout, member.layout.host_of(member.rank));
        Self { schedule, member, layout, host, neighbours: layout.ranks_on(host).len() }
    }

    #[inline(always)]
    fn has_one_host(&self) -> bool {
        self.layout.hosts() == 1
    }

    /// The member of this host that stands for it in a collective with this root.
    #[inline(always)]
    fn leader(&self, root: usize) -> usize {
        if self.layout.host_of(root) == self.host { self.layout.index_on_host(root) } else { 0 }
    }

    #[inline(always)]
    fn is_leader(&self, root: usize) -> bool {
        self.layout.index_on_host(self.member.rank) == self.leader(root)
    }

    #[inline(always)]
    fn choose(&self, kind: Kind, level: Level, bytes: usize) -> Algorithm {
        let ranks = if level == Level::Host { self.neighbours } else { self.layout.size() };
        let shape = Shape { ranks, hosts: self.layout.hosts(), is_crowded: self.member.is_crowded };
        choose(kind, level, shape, bytes, self.member.forced)
    }

    fn reserve(&mut self, bytes: usize) -> Place {
        let place = Place::SCRATCH.plus(self.schedule.scratch);
        self.schedule.scratch += bytes;
        place
    }

    /// A stage of messages.
    #[inline(always)]
    fn add(&mut self, among: Among, work: Work) {
        self.schedule.stages.push(Stage { among, chunk: None, work });
    }

    /// The same, if this member is one of several leaders.
    #[inline(always)]
    fn add_for_leaders(&mut self, root: usize, work: impl FnOnce(&Self) -> Work) {
        if !self.has_one_host() && self.is_leader(root) {
            self.add(Among::Leaders(root), work(self));
        }
    }

    /// What a round in the segment takes of each of `blocks` that share a slot. `None` if it holds no element of each.
    #[inline(always)]
    fn chunk(&self, blocks: usize) -> Option<usize> {
        let (slot, element) = (self.member.slot, self.member.element);
        let room = if blocks == 1 { slot } else { slot / blocks };
        let whole = if element.is_power_of_two() { room & !(element - 1) } else { room - room % element };
        (self.member.has_segment && whole > 0).then_some(whole)
    }

    /// A stage on this host: in its segment where that is possible, and otherwise of messages.
    #[inline(always)]
    fn add_on_host(&mut self, blocks_in_slot: usize, work: Work) {
        let chunk = self.chunk(blocks_in_slot);
        self.schedule.stages.push(Stage { among: Among::Host, chunk, work });
    }

    /// The leader's bytes go to the rest of its host.
    #[inline(always)]
    fn spread(&mut self, root: usize, place: Place, length: usize) {
        let root = self.leader(root);
        match self.chunk(1) {
            _ if self.neighbours == 1 => {}
            Some(_) => self.add_on_host(1, Work::Spread { root, place, length }),
            None => self.add(Among::Host, Work::Broadcast { root, place, length }),
        }
    }
}
