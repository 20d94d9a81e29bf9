//! Which members of a group share a host.

use std::collections::HashMap;
use std::ops::Range;

/// Hosts are numbered in the order of their first ranks. A position counts the members host by host.
#[derive(Debug)]
pub struct Layout {
    /// The rank at each position.
    order: Vec<u32>,
    /// The host and the position of each rank.
    places: Vec<(u32, u32)>,
    /// The first position of each host, and then the group's size.
    starts: Vec<u32>,
    is_blocked: bool,
}

impl Layout {
    /// Takes any name for each rank's host. One that has none shares memory with nobody.
    pub fn new(hosts: impl IntoIterator<Item = Option<u32>>) -> Self {
        let (mut members, mut numbers) = (Vec::<Vec<u32>>::new(), HashMap::new());
        for (rank, name) in (0..).zip(hosts) {
            let host = name.map_or(members.len(), |name| *numbers.entry(name).or_insert(members.len()));
            members.resize(members.len().max(host + 1), Vec::new());
            members[host].push(rank);
        }
        let order = members.concat();
        let (mut places, mut starts) = (vec![(0, 0); order.len()], vec![0]);
        for (host, ranks) in members.iter().enumerate() {
            for (position, &rank) in (starts[host]..).zip(ranks) {
                places[rank as usize] = (host as u32, position);
            }
            starts.push(starts[host] + ranks.len() as u32);
        }
        Self { is_blocked: order.is_sorted(), order, places, starts }
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.order.len()
    }

    /// The number of hosts.
    #[inline]
    pub fn hosts(&self) -> usize {
        self.starts.len() - 1
    }

    /// The host of a rank.
    #[inline]
    pub fn host_of(&self, rank: usize) -> usize {
        self.places[rank].0 as usize
    }

    /// The ranks on a host, in order.
    #[inline]
    pub fn ranks_on(&self, host: usize) -> &[u32] {
        &self.order[self.positions_on(host)]
    }

    /// A rank's place among those of its host.
    #[inline]
    pub fn index_on_host(&self, rank: usize) -> usize {
        self.position(rank) - self.starts[self.host_of(rank)] as usize
    }

    #[inline]
    pub(super) fn positions_on(&self, host: usize) -> Range<usize> {
        self.starts[host] as usize..self.starts[host + 1] as usize
    }

    #[inline]
    pub(super) fn position(&self, rank: usize) -> usize {
        self.places[rank].1 as usize
    }

    #[inline]
    pub(super) fn rank_at(&self, position: usize) -> usize {
        self.order[position] as usize
    }

    /// Whether each rank is at the position of its own number.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_blocked
    }
}

/// The members that take part in a stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Among {
    /// Those of this member's host.
    Host,
    /// One for each host: this rank on its own, and the first on any other.
    Leaders(usize),
    All,
}

/// Those members as one of them sees them. They are numbered from 0.
#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub layout: &'a Layout,
    among: Among,
    host: usize,
    pub size: usize,
    pub me: usize,
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub fn new(layout: &'a Layout, among: Among, rank: usize) -> Self {
        let host = layout.host_of(rank);
        let (size, me) = match among {
            Among::Host => (layout.positions_on(host).len(), layout.index_on_host(rank)),
            Among::Leaders(_) => (layout.hosts(), host),
            Among::All => (layout.size(), rank),
        };
        Self { layout, among, host, size, me }
    }

    #[inline(always)]
    pub fn rank(&self, member: usize) -> usize {
        match self.among {
            Among::Host => self.layout.ranks_on(self.host)[member] as usize,
            Among::Leaders(root) if self.layout.host_of(root) == member => root,
            Among::Leaders(_) => self.layout.ranks_on(member)[0] as usize,
            Among::All => member,
        }
    }

    /// The other members, from the next one on, so that they do not all turn to one at once.
    #[inline(always)]
    pub fn others(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (self.me + 1..self.size).chain(0..self.me)
    }
}
