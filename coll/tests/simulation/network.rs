//! Runs every member's schedule in one thread, with queues for a network and a table for each host's segment.

use std::collections::{HashMap, VecDeque};
use weftline_coll::schedule::{
    Buffer, Collective, Forced, Layout, Member, Place, Round, Schedule, Source, Use,
};

/// An element is the map `x * a + b` as two 16-bit numbers. Composing those is associative, and does not commute.
pub const ELEMENT: usize = 4;

pub fn compose(left: &[u8], right: &[u8], commutes: bool) -> Vec<u8> {
    let numbers = |bytes: &[u8]| [0, 2].map(|at| u16::from_le_bytes([bytes[at], bytes[at + 1]]));
    let element = |(left, right)| {
        let ([a, b], [c, d]) = (numbers(left), numbers(right));
        let pair = if commutes {
            [a.wrapping_add(c), b ^ d]
        } else {
            [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
        };
        pair.into_iter().flat_map(u16::to_le_bytes)
    };
    left.chunks(ELEMENT).zip(right.chunks(ELEMENT)).flat_map(element).collect()
}

/// Bytes, with the hops across the network that they have depended on.
type Data = (Vec<u8>, usize);

#[derive(Default)]
pub struct Rank {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    /// If so, the input is the output from this offset on.
    pub in_place: Option<usize>,
    scratch: Vec<u8>,
    partial: Vec<u8>,
    schedule: Schedule,
    round: Round,
    has_sent: bool,
    shared_rounds: usize,
    pub hops: usize,
    pub has_crossed: bool,
}

impl Rank {
    fn bytes(&mut self, Place { buffer, offset }: Place, length: usize) -> &mut [u8] {
        let (memory, shift) = match (buffer, self.in_place) {
            _ if length == 0 => return &mut [],
            (Buffer::Input, None) => (&mut self.input, 0),
            (Buffer::Input, Some(shift)) => (&mut self.output, shift),
            (Buffer::Output, _) => (&mut self.output, 0),
            (Buffer::Scratch, _) => (&mut self.scratch, 0),
            (Buffer::Partial, _) => {
                self.partial.resize(length, 0);
                (&mut self.partial, 0)
            }
        };
        &mut memory[shift + offset as usize..][..length]
    }
}

pub struct Job {
    pub layout: Layout,
    pub ranks: Vec<Rank>,
    pub commutes: bool,
    queues: HashMap<(usize, usize), VecDeque<Data>>,
    /// By rank and by its host's round.
    slots: HashMap<(usize, usize), Data>,
    slot_bytes: usize,
    /// What each host has sent to others.
    pub crossed_bytes: Vec<usize>,
}

impl Job {
    pub fn new(layout: Layout, commutes: bool) -> Self {
        let (ranks, crossed_bytes) =
            ((0..layout.size()).map(|_| Rank::default()).collect(), vec![0; layout.hosts()]);
        Self {
            layout,
            ranks,
            commutes,
            queues: HashMap::new(),
            slots: HashMap::new(),
            slot_bytes: 0,
            crossed_bytes,
        }
    }

    /// The hosts for which `has_segment` is true have slots of `slot_bytes`.
    pub fn run(
        &mut self,
        collective: &Collective,
        forced: Forced,
        slot_bytes: usize,
        has_segment: impl Fn(usize) -> bool,
    ) {
        use Collective::{Allreduce, Reduce, ReduceScatter};
        let element = if matches!(collective, Allreduce { .. } | Reduce { .. } | ReduceScatter { .. }) {
            ELEMENT
        } else {
            1
        };
        self.slot_bytes = slot_bytes;
        for (rank, state) in self.ranks.iter_mut().enumerate() {
            let (layout, host) = (&self.layout, self.layout.host_of(rank));
            let has_segment = layout.ranks_on(host).len() > 1 && has_segment(host);
            state.schedule.plan(
                Member {
                    layout,
                    rank,
                    slot: slot_bytes,
                    has_segment,
                    is_crowded: false,
                    forced,
                    element,
                    is_commutative: self.commutes,
                },
                collective,
            );
            state.scratch = vec![0xEE; state.schedule.scratch];
        }
        let mut running: Vec<_> = (0..self.ranks.len()).collect();
        while !running.is_empty() {
            let mut has_moved = false;
            running.retain(|&rank| self.advance(rank, &mut has_moved));
            assert!(has_moved, "ranks {running:?} wait for ever");
        }
        assert!(self.queues.values().all(VecDeque::is_empty), "a message was never received");
        let rounds = |rank: usize| self.ranks[rank].shared_rounds;
        let first_of = |rank| self.layout.ranks_on(self.layout.host_of(rank))[0] as usize;
        assert!(
            (0..self.ranks.len()).all(|rank| rounds(rank) == rounds(first_of(rank))),
            "a host's members count other rounds"
        );
    }

    /// False once the rank has finished.
    fn advance(&mut self, rank: usize, has_moved: &mut bool) -> bool {
        loop {
            let Rank { schedule, round, has_sent, .. } = &mut self.ranks[rank];
            if !std::mem::replace(has_sent, true) {
                *has_moved = true;
                if !schedule.next_round(round, &self.layout, rank) {
                    return false;
                }
                self.send(rank);
            }
            if !self.has_all(rank) {
                return true;
            }
            for used in self.ranks[rank].round.uses.clone() {
                self.apply(rank, used);
            }
            self.ranks[rank].has_sent = false;
        }
    }

    fn send(&mut self, rank: usize) {
        let (state, host) = (&mut self.ranks[rank], self.layout.host_of(rank));
        state.shared_rounds += usize::from(state.round.is_shared);
        for send in state.round.sends.clone() {
            let bytes = state.bytes(send.from, send.length).to_vec();
            if state.round.is_shared {
                assert!(
                    send.at + send.length <= self.slot_bytes
                        && send.to.is_none_or(|to| self.layout.host_of(to) == host)
                );
                let (slot, _) =
                    self.slots.entry((rank, state.shared_rounds)).or_insert((Vec::new(), state.hops));
                slot.resize(slot.len().max(send.at + send.length), 0xDD);
                slot[send.at..][..send.length].copy_from_slice(&bytes);
                continue;
            }
            let neighbours =
                self.layout.ranks_on(host).iter().map(|&to| to as usize).filter(|&to| to != rank);
            for to in send.to.map_or_else(|| neighbours.collect(), |to| vec![to]) {
                let crosses = self.layout.host_of(to) != host;
                state.has_crossed |= crosses;
                self.crossed_bytes[host] += if crosses { bytes.len() } else { 0 };
                self.queues
                    .entry((rank, to))
                    .or_default()
                    .push_back((bytes.clone(), state.hops + usize::from(crosses)));
            }
        }
    }

    fn has_all(&self, rank: usize) -> bool {
        let (state, mut needed) = (&self.ranks[rank], HashMap::<usize, usize>::new());
        let sources = state.round.uses.iter().flat_map(|used| used.left.into_iter().chain([used.right]));
        sources.filter_map(|source| if let Source::Peer(from, _) = source { Some(from) } else { None }).all(
            |from| {
                let count = *needed.entry(from).and_modify(|count| *count += 1).or_insert(1);
                if state.round.is_shared {
                    assert_eq!(count, 1, "a slot is used twice");
                    return self.slots.contains_key(&(from, state.shared_rounds));
                }
                self.queues.get(&(from, rank)).is_some_and(|queue| queue.len() >= count)
            },
        )
    }

    fn operand(&mut self, rank: usize, source: Source, length: usize) -> Vec<u8> {
        let state = &mut self.ranks[rank];
        let (bytes, hops) = match source {
            Source::Own(place) => return state.bytes(place, length).to_vec(),
            Source::Peer(from, at) if state.round.is_shared => {
                let (slot, hops) = &self.slots[&(from, state.shared_rounds)];
                (slot[at..][..length].to_vec(), *hops)
            }
            Source::Peer(from, _) => self.queues.get_mut(&(from, rank)).unwrap().pop_front().unwrap(),
        };
        assert_eq!(bytes.len(), length, "a message has the wrong length");
        state.hops = state.hops.max(hops);
        bytes
    }

    fn apply(&mut self, rank: usize, Use { left, right, into, length }: Use) {
        assert!(into.buffer != Buffer::Input, "the input is written");
        let left = left.map(|left| self.operand(rank, left, length));
        let right = self.operand(rank, right, length);
        let result = left.map_or_else(|| right.clone(), |left| compose(&left, &right, self.commutes));
        self.ranks[rank].bytes(into, length).copy_from_slice(&result);
    }
}
