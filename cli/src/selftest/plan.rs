//! Who tests with whom. Each rank has at most four partners, so the whole test grows only as the job does.

use std::collections::HashMap;

/// Two ranks, the lower first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meeting {
    pub ranks: [u32; 2],
    /// Otherwise only the path that a job would take is tested.
    pub has_every_path: bool,
}

/// Neighbours in a row, in two rounds. In the second, the last meets the first.
fn neighbours(members: &[u32], is_ring: bool) -> impl Iterator<Item = [u32; 2]> {
    let count = members.len();
    let steps = if count > 2 && is_ring { count } else { count.saturating_sub(1) };
    let (first, second) = ((0..steps).step_by(2), (1..steps).step_by(2));
    let second = second.filter(move |step| is_ring || step + 2 == count);
    first.chain(second).map(move |step| {
        let (a, b) = (members[step], members[(step + 1) % count]);
        [a.min(b), a.max(b)]
    })
}

/// Every rank meets a neighbour on its host. The hosts' first ranks meet in a ring, so each port has two partners.
/// Ranks that keep to this order never wait for each other in a circle.
pub fn meetings(host_of_rank: &[u64]) -> Vec<Meeting> {
    let (mut hosts, mut numbers) = (Vec::<Vec<u32>>::new(), HashMap::new());
    for (rank, host) in (0..).zip(host_of_rank) {
        let number = *numbers.entry(host).or_insert(hosts.len());
        hosts.resize_with(hosts.len().max(number + 1), Vec::new);
        hosts[number].push(rank);
    }
    let local = hosts.iter().flat_map(|ranks| neighbours(ranks, false));
    let local = local.map(|ranks| Meeting { ranks, has_every_path: hosts.len() == 1 && ranks == [0, 1] });
    let leaders: Vec<_> = hosts.iter().map(|ranks| ranks[0]).collect();
    local.chain(neighbours(&leaders, true).map(|ranks| Meeting { ranks, has_every_path: true })).collect()
}

#[test]
fn everyone_meets_somebody_and_nobody_many() {
    for (hosts, each) in [(1, 2), (1, 7), (2, 1), (3, 1), (3, 3), (1000, 5), (1001, 4)] {
        let host_of_rank: Vec<_> = (0..hosts * each).map(|rank| rank % hosts).collect();
        let (mut all, mut remote) = (vec![0; host_of_rank.len()], vec![0; hosts as usize]);
        for ranks in
            meetings(&host_of_rank).into_iter().map(|meeting| meeting.ranks.map(|rank| rank as usize))
        {
            for rank in ranks {
                all[rank] += 1;
                remote[rank % hosts as usize] += u64::from(host_of_rank[ranks[0]] != host_of_rank[ranks[1]]);
            }
        }
        assert!(all.iter().all(|count| (1..=4).contains(count)), "{hosts} hosts of {each}");
        assert!(remote.iter().all(|&count| count == (hosts - 1).min(2)), "{hosts} hosts of {each}");
    }
}
