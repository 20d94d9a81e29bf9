//! Which adapters are near this process's cores, and which of those is its own.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

/// What launchers call a rank's number on its host.
const LOCAL_RANK: [&str; 4] =
    ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"];

/// Where an adapter stands among the host's equal ones, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Placement {
    /// It has no equal.
    #[default]
    Alone,
    /// No other is as near.
    Nearest,
    /// Others are as near, and this one is the rank's share.
    Share,
    /// It is as near as that one.
    Spare,
    /// Another is nearer.
    Far,
}

/// Where a process runs.
pub struct Seat {
    /// Its processors, in ascending order.
    pub processors: Vec<usize>,
    /// Its number among the ranks of its host.
    pub local_rank: usize,
}

impl Seat {
    /// That of the calling thread. Without a launcher's word, the rank in the job has to do.
    pub fn here(rank: u32) -> Self {
        let allowed = rustix::thread::sched_getaffinity(None).ok();
        let is_allowed = |&processor: &usize| allowed.is_some_and(|set| set.is_set(processor));
        let local_rank = LOCAL_RANK.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
        Self {
            processors: (0..rustix::thread::CpuSet::MAX_CPU).filter(is_allowed).collect(),
            local_rank: local_rank.unwrap_or(rank as usize),
        }
    }

    /// Places adapters, each given by its folder in sysfs and by a kind, in which equal ones agree.
    pub fn place<K: PartialEq>(&self, adapters: &[(&Path, K)]) -> Vec<Placement> {
        let mut placements = vec![Placement::Alone; adapters.len()];
        for (first, (_, kind)) in adapters.iter().enumerate() {
            let mut equals: Vec<_> =
                (0..adapters.len()).filter(|&other| adapters[other].1 == *kind).collect();
            if equals.len() > 1 && equals[0] == first {
                equals.sort_by_key(|&index| adapters[index].0);
                let neighbours: Vec<_> =
                    equals.iter().map(|&index| local_processors(adapters[index].0)).collect();
                for (index, placement) in equals.into_iter().zip(self.place_equals(&neighbours)) {
                    placements[index] = placement;
                }
            }
        }
        placements
    }

    fn place_equals(&self, neighbours: &[Vec<usize>]) -> Vec<Placement> {
        let is_beside = |local: &[usize]| self.processors.iter().any(|own| local.binary_search(own).is_ok());
        let mut near: Vec<_> = (0..neighbours.len()).filter(|&index| is_beside(&neighbours[index])).collect();
        if near.is_empty() {
            near.extend(0..neighbours.len());
        }
        let nodes = BTreeSet::from_iter(neighbours).len();
        let near_nodes = BTreeSet::from_iter(near.iter().map(|&index| &neighbours[index])).len();
        let local = &neighbours[near[0]];
        let turn = match self.processors.first().map(|first| local.binary_search(first)) {
            Some(Ok(position)) if near_nodes == 1 && self.processors.len() < local.len() => {
                position / self.width()
            }
            // Launchers deal such ranks to the nodes in turn.
            _ => self.local_rank / (nodes / near_nodes),
        };
        let mut placements = vec![Placement::Far; neighbours.len()];
        for &index in &near {
            placements[index] = Placement::Spare;
        }
        placements[near[turn % near.len()]] =
            if near.len() == 1 { Placement::Nearest } else { Placement::Share };
        placements
    }

    /// The cores that it is bound to, without their second threads, which have far numbers.
    fn width(&self) -> usize {
        self.processors.chunk_by(|a, b| a + 1 == *b).next().map_or(1, <[usize]>::len)
    }
}

fn local_processors(adapter: &Path) -> Vec<usize> {
    parse_list(&std::fs::read_to_string(adapter.join("device/local_cpulist")).unwrap_or_default())
}

/// The processors of the host, and so the most ranks that it usually has.
pub fn cores() -> usize {
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    parse_list(&online).len().max(1)
}

/// Reads a list of the kernel's, such as `0-3,8`.
fn parse_list(text: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each adapter of the stored host: Alone, Nearest, Share, spare or far.
    fn placed(kinds: [u8; 4], processors: &str, local_rank: usize) -> String {
        let tree = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/two-sockets/class/infiniband");
        let folders = [0, 1, 2, 3].map(|number| tree.join(format!("mlx5_{number}")));
        let adapters: Vec<_> = folders.iter().map(|folder| &**folder).zip(kinds).collect();
        let placements = Seat { processors: parse_list(processors), local_rank }.place(&adapters);
        placements.into_iter().map(|placement| ['A', 'N', 'S', 's', 'f'][placement as usize]).collect()
    }

    #[test]
    fn ranks_on_cores_take_turns_on_their_sockets_adapters() {
        let each = ["0,32", "1,33", "2,34", "16,48", "17,49"].map(|cores| placed([0; 4], cores, 0));
        assert_eq!(each, ["Ssff", "sSff", "Ssff", "ffSs", "ffsS"]);
        assert_eq!(["0-7,32-39", "8-15,40-47"].map(|cores| placed([0; 4], cores, 0)), ["Ssff", "sSff"]);
    }

    #[test]
    fn ranks_on_whole_sockets_or_on_none_share_out_all_four() {
        let on_socket = |rank| placed([0; 4], ["0-15,32-47", "16-31,48-63"][rank % 2], rank);
        assert_eq!([0, 1, 2, 3].map(on_socket), ["Ssff", "ffSs", "sSff", "ffsS"]);
        assert_eq!([0, 1, 2, 3].map(|rank| placed([0; 4], "0-63", rank)), ["Ssss", "sSss", "ssSs", "sssS"]);
    }

    #[test]
    fn only_equal_adapters_are_compared() {
        assert_eq!(placed([0, 1, 0, 2], "20", 0), "fANA");
        assert_eq!(placed([0, 0, 1, 1], "20", 1), "sSSs");
    }
}
