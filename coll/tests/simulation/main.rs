//! Every schedule, from 1 to 4,096 ranks in uneven layouts: its results, its hops and its bytes.

mod network;

use fastrand::Rng;
use network::{ELEMENT, Job, compose};
use weftline_coll::SLOT;
use weftline_coll::schedule::{Algorithm, Block, Blocks, Collective, Forced, Kind, Layout};

const FIRSTS: [Algorithm; 5] =
    [Algorithm::Whole, Algorithm::Segment, Algorithm::Tree, Algorithm::Doubling, Algorithm::Leaders];
const SECONDS: [Algorithm; 5] =
    [Algorithm::Shares, Algorithm::Messages, Algorithm::Scatter, Algorithm::Halving, Algorithm::Direct];

/// Hosts of up to `most` ranks, whose ranks follow each other or are shuffled.
fn uneven(rng: &mut Rng, size: usize, most: usize, is_shuffled: bool) -> Layout {
    let hosts = (0..).flat_map(|host| vec![Some(host); rng.usize(1..=most)]);
    let mut hosts: Vec<_> = hosts.take(size).collect();
    if is_shuffled {
        rng.shuffle(&mut hosts);
    }
    Layout::new(hosts)
}

fn random_bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(..) | 1).take(length).collect()
}

fn part(blocks: &Blocks, rank: usize) -> std::ops::Range<usize> {
    let Block { offset, length } = match blocks {
        &Blocks::Even(length) => Block { offset: (rank * length) as isize, length },
        Blocks::Table(table) => table[rank],
    };
    offset as usize..offset as usize + length
}

/// Gives each rank its buffers, and returns the call and the outputs that it should leave.
fn prepare(
    job: &mut Job,
    rng: &mut Rng,
    kind: Kind,
    elements: usize,
    is_varied: bool,
) -> (Collective, Vec<Vec<u8>>) {
    let (size, length, is_in_place) = (job.ranks.len(), elements * ELEMENT, rng.bool());
    let root = rng.usize(..size);
    let varied = Blocks::packed((0..size).map(|_| rng.usize(..=elements) * ELEMENT));
    // Every rank gets the same table here, and an alltoall's two would have to differ.
    let blocks = if is_varied && kind != Kind::Alltoall { varied } else { Blocks::Even(length) };
    let (own, total) = (|rank| part(&blocks, rank), part(&blocks, size - 1).end);
    let input_length = |rank| match kind {
        Kind::Barrier => 0,
        Kind::Broadcast | Kind::Reduce | Kind::Allreduce => length,
        Kind::Gather | Kind::Allgather => own(rank).len(),
        Kind::Scatter if rank != root => 0,
        Kind::Scatter | Kind::ReduceScatter | Kind::Alltoall => total,
    };
    let inputs: Vec<_> = (0..size).map(|rank| random_bytes(rng, input_length(rank))).collect();
    let whole = match kind {
        Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter => {
            inputs[1..].iter().fold(inputs[0].clone(), |sum, next| compose(&sum, next, job.commutes))
        }
        Kind::Gather | Kind::Allgather => inputs.concat(),
        _ => inputs[root].clone(),
    };
    let output = |rank| match kind {
        Kind::Reduce | Kind::Gather if rank != root => Vec::new(),
        Kind::Scatter | Kind::ReduceScatter => whole[own(rank)].to_vec(),
        Kind::Alltoall => inputs.iter().flat_map(|input| &input[own(rank)]).copied().collect(),
        _ => whole.clone(),
    };
    let expected: Vec<Vec<u8>> = (0..size).map(output).collect();
    for (rank, (state, input)) in job.ranks.iter_mut().zip(inputs).enumerate() {
        state.output = vec![0; expected[rank].len()];
        state.in_place = match kind {
            Kind::Broadcast => (rank == root).then_some(0),
            _ if !is_in_place || state.output.is_empty() => None,
            Kind::Reduce | Kind::Allreduce => Some(0),
            Kind::Gather | Kind::Allgather => Some(own(rank).start),
            _ => None,
        };
        match state.in_place {
            Some(at) => state.output[at..][..input.len()].copy_from_slice(&input),
            None => state.input = input,
        }
    }
    let collective = match kind {
        Kind::Barrier => Collective::Barrier,
        Kind::Broadcast => Collective::Broadcast { root, length },
        Kind::Reduce => Collective::Reduce { root, length },
        Kind::Allreduce => Collective::Allreduce { length },
        Kind::ReduceScatter => Collective::ReduceScatter { blocks },
        Kind::Gather => Collective::Gather { root, blocks },
        Kind::Scatter => Collective::Scatter { root, blocks },
        Kind::Allgather => Collective::Allgather { blocks },
        Kind::Alltoall => Collective::Alltoall { sent: blocks.clone(), received: blocks },
    };
    (collective, expected)
}

#[test]
fn every_algorithm_gives_the_right_result_on_any_layout() {
    let seeds = if std::env::var_os("WEFTLINE_TEST_FEW_SEEDS").is_some() { 20 } else { 2000 };
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        for (name, kind) in Kind::NAMED {
            let (size, most, is_shuffled) =
                (1 + seed as usize % 23, [1, 2, 5, 100][rng.usize(..4)], rng.bool());
            let mut job = Job::new(uneven(&mut rng, size, most, is_shuffled), rng.bool());
            let forced = FIRSTS
                .into_iter()
                .zip(SECONDS)
                .map(|(first, second)| if rng.bool() { first } else { second })
                .collect();
            let (elements, is_varied, segments) = (rng.usize(..12), rng.bool(), rng.u64(..) | rng.u64(..));
            let (collective, expected) = prepare(&mut job, &mut rng, kind, elements, is_varied);
            job.run(&collective, forced, [3, 16, 40, SLOT][rng.usize(..4)], |host| segments >> host & 1 == 1);
            assert!(job.ranks.iter().map(|rank| &rank.output).eq(&expected), "{name}, seed {seed}");
        }
    }
}

/// Runs a collective as it would be chosen, checks it, and gives its hops and the most bytes that one host sends.
fn measure(layout: Layout, kind: Kind, elements: usize) -> (Job, usize, usize) {
    let mut job = Job::new(layout, true);
    let (collective, expected) = prepare(&mut job, &mut Rng::with_seed(1), kind, elements, false);
    job.run(&collective, Forced::default(), SLOT, |_| true);
    assert!(job.ranks.iter().map(|rank| &rank.output).eq(&expected), "{kind:?} on {} ranks", job.ranks.len());
    let (hops, bytes) =
        (job.ranks.iter().map(|rank| rank.hops).max(), job.crossed_bytes.iter().copied().max());
    (job, hops.unwrap(), bytes.unwrap())
}

fn sizes() -> &'static [usize] {
    if std::env::var_os("WEFTLINE_TEST_FEW_SEEDS").is_some() {
        &[1, 37]
    } else {
        &[1, 2, 37, 256, 1000, 4096]
    }
}

/// News spreads to at most twice as many hosts with each message that one sends, which bounds any of these from below.
#[test]
fn a_small_collective_takes_a_logarithmic_number_of_hops_and_only_leaders_cross() {
    for (&size, is_shuffled) in sizes().iter().zip([true, false].into_iter().cycle()) {
        for (name, kind) in Kind::NAMED {
            // With a block for each pair, all ranks together would need gigabytes.
            let size = if matches!(kind, Kind::Alltoall | Kind::ReduceScatter | Kind::Allgather) {
                size.min(1000)
            } else {
                size
            };
            let (job, hops, _) =
                measure(uneven(&mut Rng::with_seed(size as u64), size, 32, is_shuffled), kind, 1);
            let (hosts, crossers) =
                (job.layout.hosts(), job.ranks.iter().filter(|rank| rank.has_crossed).count());
            let bound = hosts.next_power_of_two().ilog2() as usize;
            // The hosts beyond a power of two hand their vector in, and get the result back.
            let extra = usize::from(
                matches!(kind, Kind::Allreduce | Kind::ReduceScatter) && !hosts.is_power_of_two(),
            );
            assert!(
                hops <= bound + extra && crossers <= hosts,
                "{name} on {hosts} hosts: {hops} hops, {crossers} ranks cross"
            );
        }
    }
}

/// Each host of an allreduce must send `2 (hosts - 1) / hosts` of the vector, and the root's host of a broadcast all of it.
#[test]
fn a_large_collective_sends_little_more_than_it_must() {
    let elements = if sizes().len() > 2 { 1 << 17 } else { return };
    let length = elements * ELEMENT;
    for hosts in [2, 3, 8, 13, 32] {
        let layout = || Layout::new((0..hosts).chain(0..hosts / 2).map(|host| Some(host as u32)));
        let bound = 2 * length * (hosts - 1) / hosts;
        let handed_back = if hosts.is_power_of_two() { 0 } else { length };
        assert!(
            measure(layout(), Kind::Allreduce, elements).2 <= bound + handed_back,
            "allreduce on {hosts} hosts"
        );
        assert!(
            measure(layout(), Kind::Broadcast, elements).2 <= bound + hosts,
            "broadcast on {hosts} hosts"
        );
        let (job, _, _) = measure(layout(), Kind::Allgather, elements / 64);
        assert_eq!(job.crossed_bytes.iter().sum::<usize>(), (hosts - 1) * job.ranks.len() * length / 64);
    }
}
