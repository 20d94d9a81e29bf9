//! Choosing an algorithm by its cost line.
//!
//! The costs are those of a common cluster, and never timings, since every member must choose alike.

use super::collective::Kind;

/// A round in the segment, and each other member's slot that is read in it.
const MEETING_NS: u64 = 150;
const SLOT_NS: u64 = 20;
/// A message within a host that is worth its handshake.
const LOCAL_MESSAGE_NS: u64 = 1500;
/// A round across the network, and each further message in it.
const HOP_NS: u64 = 5000;
const MESSAGE_NS: u64 = 1000;
/// For each byte.
const COPY_PS: u64 = 50;
const NETWORK_PS: u64 = 200;
const REDUCE_PS: u64 = 50;

/// A way to do a collective, or its part on one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Algorithm::describe` says")]
pub enum Algorithm {
    Whole,
    Shares,
    Segment,
    Messages,
    Dissemination,
    Tree,
    Scatter,
    Doubling,
    Halving,
    Leaders,
    Direct,
}

impl Algorithm {
    const ALL: [(Self, &str, &str); 11] = [
        (Self::Whole, "whole", "whoever needs the result reduces all of it"),
        (Self::Shares, "shares", "each rank reduces a share, and the shares are collected"),
        (Self::Segment, "segment", "the data passes through the host's shared segment"),
        (Self::Messages, "messages", "the data moves as messages, which the kernel can copy once"),
        (
            Self::Dissemination,
            "dissemination",
            "host leaders forward all that they have, at a distance that doubles each round",
        ),
        (Self::Tree, "tree", "leaders pass all of the data along a binomial tree"),
        (Self::Scatter, "scatter", "the root scatters pieces to the leaders, which then gather them all"),
        (Self::Doubling, "doubling", "recursive doubling: pairs of host leaders exchange all of the data"),
        (
            Self::Halving,
            "halving",
            "recursive halving (Rabenseifner): each host leader reduces one piece, and the pieces are gathered",
        ),
        (
            Self::Leaders,
            "leaders",
            "each host's leader collects its blocks, and only leaders cross the network",
        ),
        (Self::Direct, "direct", "each block goes straight to its rank"),
    ];

    /// Its name in the parameter `coll_algorithm`.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// What it does.
    pub fn describe(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    /// The one with this name, or else a sentence that lists them.
    pub fn named(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|(_, own, _)| own.eq_ignore_ascii_case(name));
        let names = || Self::ALL.map(|(_, name, _)| name).join(", ");
        found
            .map(|&(algorithm, ..)| algorithm)
            .ok_or_else(|| format!("there is no algorithm {name:?} among {}", names()))
    }
}

/// The algorithms that are taken wherever they are candidates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forced(u16);

impl Forced {
    /// Whether this is one of them.
    #[inline]
    pub fn has(self, algorithm: Algorithm) -> bool {
        self.0 >> algorithm as u16 & 1 == 1
    }
}

impl FromIterator<Algorithm> for Forced {
    fn from_iter<I: IntoIterator<Item = Algorithm>>(algorithms: I) -> Self {
        Self(algorithms.into_iter().fold(0, |bits, algorithm| bits | 1 << algorithm as u16))
    }
}

/// Where a part of a collective happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Host,
    Network,
}

/// What the costs depend on.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The ranks of the host, or of the whole group on the network's level.
    pub ranks: usize,
    /// The group's hosts.
    pub hosts: usize,
    /// Whether the ranks of the host share cores.
    pub is_crowded: bool,
}

/// An algorithm and its cost line.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Candidate {
    pub algorithm: Algorithm,
    pub fixed_ns: u64,
    pub ps_per_byte: u64,
}

impl Candidate {
    /// `bytes` are those of the vector, or of one block where each member has one.
    #[inline]
    pub fn cost_ns(&self, bytes: usize) -> u64 {
        self.fixed_ns + self.ps_per_byte.saturating_mul(bytes as u64) / 1000
    }
}

/// One or two, the better for few bytes first.
#[inline(always)]
pub fn candidates(kind: Kind, level: Level, shape: Shape) -> (Candidate, Option<Candidate>) {
    let line = |algorithm, fixed_ns, ps_per_byte| Candidate { algorithm, fixed_ns, ps_per_byte };
    let (ranks, hosts) = (shape.ranks as u64, shape.hosts as u64);
    let meeting = MEETING_NS + ranks * SLOT_NS;
    let rounds = || u64::from(hosts.next_power_of_two().ilog2());
    // A leader's part of the data, when all of it is cut into a piece for each.
    let rest = |ps: u64| ps - ps / hosts;
    let halving = || line(Algorithm::Halving, 2 * rounds() * HOP_NS, rest(2 * NETWORK_PS + REDUCE_PS));
    let whole_each_round = |algorithm, ps| line(algorithm, rounds() * HOP_NS, rounds() * ps);
    let (first, second) = match (level, kind) {
        (Level::Host, Kind::Barrier | Kind::Broadcast) => {
            return (line(Algorithm::Segment, meeting, COPY_PS), None);
        }
        (Level::Host, Kind::ReduceScatter) => {
            return (line(Algorithm::Shares, meeting, ranks * (COPY_PS + REDUCE_PS)), None);
        }
        (Level::Host, Kind::Reduce | Kind::Allreduce) => (
            line(Algorithm::Whole, meeting, COPY_PS + (ranks - 1) * REDUCE_PS),
            line(Algorithm::Shares, 2 * meeting, 2 * COPY_PS + REDUCE_PS),
        ),
        (Level::Host, Kind::Allgather) => {
            return (line(Algorithm::Segment, meeting, (ranks + 1) * COPY_PS), None);
        }
        // In a slot, a rank that receives into too much room would take another's block.
        (Level::Host, Kind::Scatter) => {
            return (line(Algorithm::Messages, ranks * LOCAL_MESSAGE_NS, ranks * COPY_PS), None);
        }
        (Level::Host, Kind::Gather | Kind::Alltoall) => {
            // In a crowd, each slot's worth waits for every rank's time slice, which costs about another copy.
            let copies = if shape.is_crowded { 3 } else { 2 };
            (
                line(Algorithm::Segment, meeting, copies * ranks * COPY_PS),
                line(Algorithm::Messages, ranks * LOCAL_MESSAGE_NS, ranks * COPY_PS),
            )
        }
        (Level::Network, Kind::Barrier) => return (whole_each_round(Algorithm::Dissemination, 0), None),
        (Level::Network, Kind::Allgather) => {
            return (line(Algorithm::Dissemination, rounds() * HOP_NS, rest(ranks * NETWORK_PS)), None);
        }
        (Level::Network, Kind::Broadcast) => (
            whole_each_round(Algorithm::Tree, NETWORK_PS),
            line(Algorithm::Scatter, 2 * rounds() * HOP_NS, rest(2 * NETWORK_PS)),
        ),
        (Level::Network, Kind::Reduce) => {
            (whole_each_round(Algorithm::Tree, NETWORK_PS + REDUCE_PS), halving())
        }
        (Level::Network, Kind::Allreduce) => {
            (whole_each_round(Algorithm::Doubling, NETWORK_PS + REDUCE_PS), halving())
        }
        (Level::Network, Kind::ReduceScatter) => (
            line(Algorithm::Leaders, rounds() * HOP_NS + 2 * MEETING_NS, 2 * ranks * NETWORK_PS),
            line(
                Algorithm::Direct,
                HOP_NS + (ranks - 2) * MESSAGE_NS,
                rest(ranks * ranks / hosts * NETWORK_PS),
            ),
        ),
        (Level::Network, Kind::Gather | Kind::Scatter) => (
            line(Algorithm::Leaders, rounds() * HOP_NS + 2 * MEETING_NS, ranks * (NETWORK_PS + 2 * COPY_PS)),
            line(Algorithm::Direct, HOP_NS + (ranks - 2) * MESSAGE_NS, ranks * NETWORK_PS),
        ),
        (Level::Network, Kind::Alltoall) => {
            let blocks = ranks * ranks / hosts;
            (
                line(
                    Algorithm::Leaders,
                    HOP_NS + (hosts - 2) * MESSAGE_NS + 2 * MEETING_NS,
                    blocks * (NETWORK_PS + 6 * COPY_PS),
                ),
                line(Algorithm::Direct, HOP_NS + (ranks - 2) * MESSAGE_NS, blocks * NETWORK_PS),
            )
        }
    };
    (first, Some(second))
}

/// The one that is forced, or else the cheaper. The network's level needs two hosts.
#[inline(always)]
pub fn choose(kind: Kind, level: Level, shape: Shape, bytes: usize, forced: Forced) -> Algorithm {
    match candidates(kind, level, shape) {
        (first, _) if forced.has(first.algorithm) => first.algorithm,
        (first, Some(second))
            if forced.has(second.algorithm) || second.cost_ns(bytes) < first.cost_ns(bytes) =>
        {
            second.algorithm
        }
        (first, _) => first.algorithm,
    }
}

#[test]
fn a_crowded_host_leaves_its_segment_at_half_the_size() {
    let way = |is_crowded, bytes| {
        choose(
            Kind::Alltoall,
            Level::Host,
            Shape { ranks: 8, hosts: 1, is_crowded },
            bytes,
            Forced::default(),
        )
    };
    assert_eq!([8 << 10, 16 << 10].map(|bytes| way(true, bytes)), [Algorithm::Segment, Algorithm::Messages]);
    assert_eq!(
        [16 << 10, 32 << 10].map(|bytes| way(false, bytes)),
        [Algorithm::Segment, Algorithm::Messages]
    );
}
