//! The stages of messages that take a logarithmic number of rounds, for any number of members from 2 on.
//!
//! Each function fills in the round with this `index`, and says whether another follows. Reductions keep the members'
//! order, unless a tree is turned to its root.

use super::collective::Blocks;
use super::flat::Ends;
use super::layout::Team;
use super::round::{Place, Round, Source};
use std::ops::Range;

fn levels(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

fn send(round: &mut Round, team: &Team<'_>, to: usize, from: Place, length: usize) {
    round.send(Some(team.rank(to)), from, length, 0);
}

fn peer(team: &Team<'_>, member: usize) -> Source {
    Source::Peer(team.rank(member), 0)
}

/// One edge of a binomial tree, as one of its ends sees it.
struct Edge {
    other: usize,
    is_parent: bool,
    /// The child's subtree: its first member, and how many.
    subtree: (usize, usize),
}

/// This member's edge at a level of the tree, if it has one.
fn edge(team: &Team<'_>, root: usize, level: usize) -> Option<Edge> {
    let (size, distance) = (team.size, 1 << level);
    let own = (team.me + size - root) % size;
    let child = own | distance;
    let other = (root + (own ^ distance)) % size;
    let subtree = || ((root + child) % size, distance.min(size - child));
    (own.is_multiple_of(distance) && child < size).then(|| Edge {
        other,
        is_parent: own != child,
        subtree: subtree(),
    })
}

/// The bytes of `count` blocks from `first` on, which follow each other. They are two spans if they wrap round.
fn spans(
    base: Place,
    blocks: &Blocks,
    size: usize,
    (first, count): (usize, usize),
) -> impl Iterator<Item = (Place, usize)> {
    let span = move |members: Range<usize>| {
        let (start, last) = (blocks.place(base, members.start), members.end - 1);
        (start, (blocks.place(base, last).offset - start.offset) as usize + blocks.length(last))
    };
    let end = first + count;
    [first..end.min(size), 0..end.saturating_sub(size)]
        .into_iter()
        .filter(|members| !members.is_empty())
        .map(span)
}

/// The root's bytes go down a binomial tree.
pub fn broadcast(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    root: usize,
    (place, length): (Place, usize),
) -> bool {
    let level = levels(team.size) - 1 - index;
    match edge(team, root, level) {
        Some(Edge { other, is_parent: true, .. }) => send(round, team, other, place, length),
        Some(Edge { other, .. }) => round.copy(peer(team, other), place, length),
        None => {}
    }
    level > 0
}

/// The blocks of each subtree go down the tree, or up it.
pub fn move_blocks(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    (root, is_down): (usize, bool),
    (base, blocks): (Place, &Blocks),
) -> bool {
    let levels = levels(team.size);
    if let Some(edge) = edge(team, root, if is_down { levels - 1 - index } else { index }) {
        for (place, length) in spans(base, blocks, team.size, edge.subtree) {
            if edge.is_parent == is_down {
                send(round, team, edge.other, place, length);
            } else {
                round.copy(peer(team, edge.other), place, length);
            }
        }
    }
    index + 1 < levels
}

/// Partial results go up a tree whose top is `top`, and from there to `root`.
pub fn reduce(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    (top, root): (usize, usize),
    ends: Ends,
    length: usize,
) -> bool {
    let levels = levels(team.size);
    let has_reduced = index > 0 && edge(team, top, 0).is_some_and(|edge| edge.is_parent);
    let own = if has_reduced { ends.into } else { ends.from };
    match edge(team, top, index) {
        Some(Edge { other, is_parent: true, .. }) => {
            round.reduce(Source::Own(own), peer(team, other), ends.into, length)
        }
        Some(Edge { other, .. }) => send(round, team, other, own, length),
        None if index == levels && team.me == top => send(round, team, root, own, length),
        None if index == levels && team.me == root => round.copy(peer(team, top), ends.into, length),
        None => {}
    }
    index + 1 < levels + usize::from(top != root)
}

/// Bruck's allgather, in place: each member begins with its own block, and passes on all that it has. With empty blocks it
/// is the dissemination barrier. A member that `has_all` from the start is sent nothing.
pub fn disseminate(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    has_all: Option<usize>,
    (base, blocks): (Place, &Blocks),
) -> bool {
    let (size, distance) = (team.size, 1 << index);
    let (to, from, count) =
        ((team.me + size - distance) % size, (team.me + distance) % size, distance.min(size - distance));
    let count = if matches!(blocks, Blocks::Even(0)) { 1 } else { count };
    if has_all != Some(to) {
        spans(base, blocks, size, (team.me, count))
            .for_each(|(place, length)| send(round, team, to, place, length));
    }
    if has_all != Some(team.me) {
        spans(base, blocks, size, (from, count))
            .for_each(|(place, length)| round.copy(peer(team, from), place, length));
    }
    index + 1 < levels(size)
}

/// A power of two of the members. Each of the others leaves its vector to the one after it, and gets the result back.
struct Cube {
    dimensions: usize,
    /// The pairs, which are the first members.
    pairs: usize,
    /// This member's corner, unless it has left its vector to another.
    corner: Option<usize>,
}

impl Cube {
    fn of(team: &Team<'_>) -> Self {
        let dimensions = team.size.ilog2() as usize;
        let pairs = team.size - (1 << dimensions);
        let corner = if team.me < 2 * pairs {
            (team.me % 2 == 1).then_some(team.me / 2)
        } else {
            Some(team.me - pairs)
        };
        Self { dimensions, pairs, corner }
    }

    fn member(&self, corner: usize) -> usize {
        if corner < self.pairs { 2 * corner + 1 } else { corner + self.pairs }
    }
}

/// The half of some bytes that a corner keeps in one dimension, and the half that it gives away.
fn halves(bytes: Range<usize>, element: usize, is_upper: bool) -> [Range<usize>; 2] {
    let middle = bytes.start + bytes.len() / element / 2 * element;
    let (lower, upper) = (bytes.start..middle, middle..bytes.end);
    if is_upper { [upper, lower] } else { [lower, upper] }
}

/// An allreduce by recursive doubling. With the bytes of an `element` it is by recursive halving and then doubling, which
/// reduces in the same order.
pub fn allreduce(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    ends: Ends,
    (length, element): (usize, Option<usize>),
) -> bool {
    let cube = Cube::of(team);
    let (is_paired, exchanges) =
        (team.me < 2 * cube.pairs, cube.dimensions << usize::from(element.is_some()));
    // Without pairs there is no round before the exchanges, and none after.
    let index = index + usize::from(cube.pairs == 0);
    match cube.corner {
        None if index == 0 => send(round, team, team.me + 1, ends.from, length),
        None if index > exchanges => round.copy(peer(team, team.me + 1), ends.into, length),
        Some(_) if index == 0 && is_paired => {
            round.reduce(peer(team, team.me - 1), Source::Own(ends.from), ends.into, length)
        }
        Some(_) if index > exchanges && is_paired => send(round, team, team.me - 1, ends.into, length),
        Some(corner) if (1..=exchanges).contains(&index) => {
            let own = if is_paired || index > 1 { ends.into } else { ends.from };
            let is_returning = index > cube.dimensions;
            let dimension = if is_returning { exchanges - index } else { index - 1 };
            let (other, is_upper) =
                (cube.member(corner ^ 1 << dimension), |dimension: usize| corner >> dimension & 1 == 1);
            let mut parts = [0..length, 0..length];
            for dimension in 0..=dimension {
                parts = element
                    .map_or(parts.clone(), |element| halves(parts[0].clone(), element, is_upper(dimension)));
            }
            let [kept, given] = parts;
            if is_returning {
                send(round, team, other, own.plus(kept.start), kept.len());
                round.copy(peer(team, other), ends.into.plus(given.start), given.len());
            } else {
                send(round, team, other, own.plus(given.start), given.len());
                let (ours, theirs) = (Source::Own(own.plus(kept.start)), peer(team, other));
                let (left, right) = if is_upper(dimension) { (theirs, ours) } else { (ours, theirs) };
                round.reduce(left, right, ends.into.plus(kept.start), kept.len());
            }
        }
        _ => {}
    }
    index < exchanges + usize::from(cube.pairs > 0)
}
