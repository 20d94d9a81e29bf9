//! Who sends what to whom, round by round.

use std::ops::Range;

/// One member's part in a round. The ranges count blocks of its own buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub to: usize,
    pub sent: Range<usize>,
    pub from: usize,
    pub received: Range<usize>,
}

/// Bruck's allgather. The buffer begins with the member's own block, and ends with that of the member before it.
/// With empty blocks it is the dissemination barrier.
pub fn allgather(rank: usize, size: usize) -> impl Iterator<Item = Round> {
    let distances = std::iter::successors(Some(1), |distance| Some(2 * distance));
    distances.take_while(move |&distance| distance < size).map(move |distance| {
        let blocks = distance.min(size - distance);
        Round {
            to: (rank + size - distance) % size,
            sent: 0..blocks,
            from: (rank + distance) % size,
            received: distance..distance + blocks,
        }
    })
}

#[test]
fn every_member_gets_every_block_in_the_fewest_rounds() {
    for size in (1..70).chain([1000, 1024, 1025]) {
        let schedules: Vec<Vec<_>> = (0..size).map(|rank| allgather(rank, size).collect()).collect();
        let mut buffers: Vec<_> = (0..size).map(|rank| vec![rank]).collect();
        assert_eq!(schedules[0].len() as u32, size.next_power_of_two().ilog2());
        for index in 0..schedules[0].len() {
            for (rank, schedule) in schedules.iter().enumerate() {
                let Round { from, received, .. } = schedule[index].clone();
                let Round { to, sent, .. } = schedules[from][index].clone();
                assert_eq!((to, sent.len(), received.start), (rank, received.len(), buffers[rank].len()));
                let blocks = buffers[from][sent].to_vec();
                buffers[rank].extend(blocks);
            }
        }
        for (rank, buffer) in buffers.iter().enumerate() {
            assert!(buffer.iter().copied().eq((rank..size).chain(0..rank)));
        }
    }
}
