//! The stages in which data goes straight to whoever needs it, through the segment or as messages.
//!
//! Each function fills in the round with this `index`, and says whether another follows. Reductions go from the last
//! member to the first, however the data is cut, so their bits do not depend on the way.

use super::collective::Blocks;
use super::layout::Team;
use super::round::{Place, Round, Source};

/// What one round takes of each block.
#[derive(Clone, Copy)]
pub struct Chunk {
    start: usize,
    most: usize,
}

impl Chunk {
    /// `most` is `usize::MAX` for one round of messages.
    #[inline(always)]
    pub fn new(index: usize, most: usize) -> Self {
        Self { start: index.saturating_mul(most), most }
    }

    #[inline(always)]
    fn length(self, block: usize) -> usize {
        block.saturating_sub(self.start).min(self.most)
    }

    #[inline(always)]
    fn of(self, place: Place) -> Place {
        place.plus(self.start)
    }

    #[inline(always)]
    fn has_more(self, longest: usize) -> bool {
        longest.saturating_sub(self.start) > self.most
    }

    /// Where a member's chunk lies in a slot that has one for each. A short block makes a short slot.
    #[inline(always)]
    fn at(self, member: usize, longest: usize) -> usize {
        member * self.length(longest)
    }
}

/// A stage's two buffers.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub from: Place,
    pub into: Place,
}

/// Whether this member gets what goes to one member, or with `None` to all.
#[inline(always)]
fn is_for_me(team: &Team<'_>, to: Option<usize>) -> bool {
    to.is_none_or(|to| to == team.me)
}

#[inline(always)]
fn send_unless_to_me(round: &mut Round, team: &Team<'_>, to: Option<usize>, from: Place, length: usize) {
    if to != Some(team.me) {
        round.send(to.map(|to| team.rank(to)), from, length, 0);
    }
}

/// Reduces what each member has sent at `at`, and this one's `own`.
#[inline(always)]
fn fold_into(round: &mut Round, team: &Team<'_>, (own, at): (Place, usize), into: Place, length: usize) {
    let source =
        |member| if member == team.me { Source::Own(own) } else { Source::Peer(team.rank(member), at) };
    let mut right = source(team.size - 1);
    if team.size == 1 {
        round.copy(right, into, length);
    }
    for member in (0..team.size - 1).rev() {
        let into = if member == 0 { into } else { Place::PARTIAL };
        round.reduce(source(member), right, into, length);
        right = Source::Own(into);
    }
}

/// The root's bytes go to all.
#[inline(always)]
pub fn spread(
    round: &mut Round,
    team: &Team<'_>,
    chunk: Chunk,
    root: usize,
    (place, length): (Place, usize),
) -> bool {
    if team.me == root {
        round.send(None, chunk.of(place), chunk.length(length), 0);
    } else {
        round.copy(Source::Peer(team.rank(root), 0), chunk.of(place), chunk.length(length));
    }
    chunk.has_more(length)
}

/// Each member's bytes go to its block at one member, or at all.
#[inline(always)]
pub fn collect(
    round: &mut Round,
    team: &Team<'_>,
    chunk: Chunk,
    to: Option<usize>,
    ends: Ends,
    blocks: &Blocks,
) -> bool {
    let (own, own_length) = (chunk.of(ends.from), chunk.length(blocks.length(team.me)));
    if !blocks.skips(team.me) {
        send_unless_to_me(round, team, to, own, own_length);
    }
    if is_for_me(team, to) {
        round.copy(Source::Own(own), chunk.of(blocks.place(ends.into, team.me)), own_length);
        for member in team.others().filter(|&member| !blocks.skips(member)) {
            let into = chunk.of(blocks.place(ends.into, member));
            round.copy(Source::Peer(team.rank(member), 0), into, chunk.length(blocks.length(member)));
        }
    }
    chunk.has_more(blocks.longest())
}

#[inline(always)]
fn send_blocks(round: &mut Round, team: &Team<'_>, chunk: Chunk, from: Place, blocks: &Blocks) {
    let longest = blocks.longest();
    for member in team.others().filter(|&member| !blocks.skips(member)) {
        let (from, length) = (chunk.of(blocks.place(from, member)), chunk.length(blocks.length(member)));
        round.send(Some(team.rank(member)), from, length, chunk.at(member, longest));
    }
}

/// Each of the root's blocks goes to its member.
pub fn deal(
    round: &mut Round,
    team: &Team<'_>,
    chunk: Chunk,
    root: usize,
    ends: Ends,
    blocks: &Blocks,
) -> bool {
    let (into, length, longest) =
        (chunk.of(ends.into), chunk.length(blocks.length(team.me)), blocks.longest());
    if team.me == root {
        send_blocks(round, team, chunk, ends.from, blocks);
        round.copy(Source::Own(chunk.of(blocks.place(ends.from, root))), into, length);
    } else if !blocks.skips(team.me) {
        round.copy(Source::Peer(team.rank(root), chunk.at(team.me, longest)), into, length);
    }
    chunk.has_more(longest)
}

/// Every member deals. In a segment, the blocks must be even.
#[inline(always)]
pub fn transpose(
    round: &mut Round,
    team: &Team<'_>,
    chunk: Chunk,
    ends: Ends,
    [sent, received]: [&Blocks; 2],
) -> bool {
    send_blocks(round, team, chunk, ends.from, sent);
    let into = |member| chunk.of(received.place(ends.into, member));
    let own_length = chunk.length(sent.length(team.me).min(received.length(team.me)));
    round.copy(Source::Own(chunk.of(sent.place(ends.from, team.me))), into(team.me), own_length);
    for member in team.others().rev().filter(|&member| !received.skips(member)) {
        let length = received.length(member);
        round.copy(
            Source::Peer(team.rank(member), chunk.at(team.me, length)),
            into(member),
            chunk.length(length),
        );
    }
    chunk.has_more(sent.longest())
}

/// One member, or each, reduces all the vectors.
#[inline(always)]
pub fn fold(
    round: &mut Round,
    team: &Team<'_>,
    chunk: Chunk,
    to: Option<usize>,
    ends: Ends,
    length: usize,
) -> bool {
    send_unless_to_me(round, team, to, chunk.of(ends.from), chunk.length(length));
    if is_for_me(team, to) {
        fold_into(round, team, (chunk.of(ends.from), 0), chunk.of(ends.into), chunk.length(length));
    }
    chunk.has_more(length)
}

/// Each member reduces its own block of all the vectors.
pub fn fold_blocks(round: &mut Round, team: &Team<'_>, chunk: Chunk, ends: Ends, blocks: &Blocks) -> bool {
    send_blocks(round, team, chunk, ends.from, blocks);
    if !blocks.skips(team.me) {
        let own = (chunk.of(blocks.place(ends.from, team.me)), chunk.at(team.me, blocks.longest()));
        fold_into(round, team, own, chunk.of(ends.into), chunk.length(blocks.length(team.me)));
    }
    chunk.has_more(blocks.longest())
}

/// The same as [`fold`] in two rounds for each chunk: every member reduces a share, and then passes that on.
pub fn fold_shares(
    round: &mut Round,
    team: &Team<'_>,
    (chunk, is_second): (Chunk, bool),
    to: Option<usize>,
    ends: Ends,
    (length, element): (usize, usize),
) -> bool {
    let (from, into, bytes) = (chunk.of(ends.from), chunk.of(ends.into), chunk.length(length));
    let width = (bytes / element).div_ceil(team.size) * element;
    let share = |member: usize| {
        let start = bytes.min(member * width);
        (start, width.min(bytes - start))
    };
    let (own_start, own_length) = share(team.me);
    let others =
        team.others().map(|member| (team.rank(member), share(member))).filter(|&(_, (_, length))| length > 0);
    if !is_second {
        others.for_each(|(rank, (start, length))| round.send(Some(rank), from.plus(start), length, start));
        if own_length > 0 {
            fold_into(round, team, (from.plus(own_start), own_start), into.plus(own_start), own_length);
        }
        return true;
    }
    if own_length > 0 {
        send_unless_to_me(round, team, to, into.plus(own_start), own_length);
    }
    if is_for_me(team, to) {
        others
            .for_each(|(rank, (start, length))| round.copy(Source::Peer(rank, 0), into.plus(start), length));
    }
    chunk.has_more(length)
}
