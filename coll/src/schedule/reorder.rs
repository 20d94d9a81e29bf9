//! The stages in which a member only copies, between the order of ranks and the order of hosts.

use super::collective::Blocks;
use super::flat::Ends;
use super::layout::Team;
use super::round::{Round, Source};

/// Copies each rank's block between a buffer that has them by rank and one that has them by position.
pub fn permute(
    round: &mut Round,
    team: &Team<'_>,
    ends: Ends,
    [by_rank, by_position]: [&Blocks; 2],
    is_to_ranks: bool,
) -> bool {
    for position in 0..team.layout.size() {
        let rank = team.layout.rank_at(position);
        let (from, into) = match is_to_ranks {
            true => (by_position.place(ends.from, position), by_rank.place(ends.into, rank)),
            false => (by_rank.place(ends.from, rank), by_position.place(ends.into, position)),
        };
        round.copy(Source::Own(from), into, by_rank.length(rank));
    }
    false
}

/// For an alltoall, a leader has a row for each member of its host, with a block for each rank. It trades with each other
/// leader a matrix that has a row for each sender and a column for each receiver.
///
/// This copies the row with this `index` out to the matrices, or back in from those that have come.
pub fn regroup(
    round: &mut Round,
    team: &Team<'_>,
    index: usize,
    ends: Ends,
    block: usize,
    is_outward: bool,
) -> bool {
    let (layout, members) = (team.layout, team.size);
    for rank in 0..layout.size() {
        let (positions, theirs) = (layout.positions_on(layout.host_of(rank)), layout.index_on_host(rank));
        let in_matrix = if is_outward { index * positions.len() + theirs } else { theirs * members + index };
        let (in_rows, in_matrices) = (index * layout.size() + rank, members * positions.start + in_matrix);
        let (from, into) = if is_outward { (in_rows, in_matrices) } else { (in_matrices, in_rows) };
        round.copy(Source::Own(ends.from.plus(from * block)), ends.into.plus(into * block), block);
    }
    index + 1 < members
}
