//! Whole engines on a simulated network. Every failure names its seed.

#[path = "../../../bml/tests/simulation/cables.rs"]
mod cables;
#[path = "../../../bml/tests/simulation/cluster.rs"]
mod cluster;
mod job;
#[path = "../../../bml/tests/simulation/network.rs"]
mod network;
mod offload;
mod provider;

use cluster::scaled;
use job::Job;
use weftline_btl::{Header, PeerId};
use weftline_pml::{Buffer, Failure, Loss, Mode, Pattern, SenderLoad, Started, matcher};

#[test]
fn random_traffic_obeys_the_rules_under_any_budget() {
    for seed in 0..scaled(600) {
        Job::new(seed, 1 + seed as u32 % 5, ["0", "3k", "40k", "256m"][seed as usize % 4]).run_traffic(40);
    }
}

#[test]
fn random_traffic_obeys_the_rules_while_rails_are_cut_and_restored() {
    let mut lost_paths = 0;
    for seed in 0..scaled(3000) {
        let ranks = if seed % 50 == 0 { 12 } else { 2 + seed as u32 % 3 };
        let mut job = Job::on(
            seed,
            ranks,
            ["0", "40k", "256m"][seed as usize / 3 % 3],
            Some([15, 40, 150][seed as usize / 9 % 3]),
        );
        job.run_traffic(5 * ranks as usize);
        lost_paths += job.cluster.lost_paths.load(std::sync::atomic::Ordering::Relaxed);
    }
    assert!(lost_paths > scaled(10_000), "only {lost_paths} paths were lost");
}

/// What the manual says that a waiting message costs beside its payload.
const ENVELOPE: u64 = 128;

fn failures(operations: &[job::Operation]) -> Vec<Option<Option<Failure>>> {
    operations.iter().map(|operation| operation.outcome().map(|outcome| outcome.failure)).collect()
}

#[test]
fn a_spent_budget_holds_senders_back_but_blocks_no_later_match() {
    let mut job = Job::new(1, 2, "16k");
    let mut operations: Vec<_> = (0..100).map(|_| job.send(0, 1, 1, vec![1; 1000], Mode::Standard)).collect();
    operations.extend([job.send(0, 1, 2, vec![2; 8], Mode::Standard), job.receive(1, Some(0), Some(2), 8)]);
    job.settle(&mut operations);
    let kept = operations[..100].iter().filter(|send| send.outcome().is_some()).count();
    assert!((8..=16).contains(&kept), "{kept} messages of 1000 bytes wait in 16k");
    assert_eq!(failures(&operations[100..]), [Some(None); 2]);
    let bytes = kept as u64 * 1000 + 100 * ENVELOPE;
    assert_eq!(job.engines[1].heaviest_sender(), Some(SenderLoad { peer: PeerId(0), messages: 100, bytes }));

    operations.extend((0..100).map(|_| job.receive(1, Some(0), Some(1), 1000)));
    (0..3).for_each(|_| job.settle(&mut operations));
    operations.push(job.send(0, 1, 3, vec![3; 1000], Mode::Standard));
    job.settle(&mut operations);
    assert_eq!(failures(&operations), [Some(None); 203], "credit returns, so the last send needs no receive");
}

#[test]
fn envelopes_alone_can_spend_the_budget_and_give_it_back() {
    let mut job = Job::new(1, 2, "16k");
    let mut operations: Vec<_> = (0..200).map(|_| job.send(0, 1, 1, vec![1; 5000], Mode::Standard)).collect();
    job.settle(&mut operations);
    assert_eq!(
        job.engines[1].heaviest_sender(),
        Some(SenderLoad { peer: PeerId(0), messages: 200, bytes: 200 * ENVELOPE })
    );

    operations.extend((0..199).map(|_| job.receive(1, Some(0), Some(1), 5000)));
    job.settle(&mut operations);
    assert_eq!(job.engines[1].heaviest_sender(), None);
}

#[test]
fn a_cancelled_send_is_never_received() {
    for (seed, (length, mode)) in (0..60).zip(
        [(50_000, Mode::Standard), (8, Mode::Synchronous), (1900, Mode::Synchronous)].into_iter().cycle(),
    ) {
        let mut job = Job::new(seed, 2, "1m");
        let mut operations =
            vec![job.send(0, 1, 1, vec![1; length], mode), job.send(0, 1, 1, vec![2; 4], Mode::Standard)];
        (0..seed / 3).for_each(|_| _ = job.step(&mut operations));
        let Started::Pending(handle) = operations[0].state else { panic!("seed {seed}: it ended unmatched") };
        job.engines[0].cancel(handle);
        job.settle(&mut operations);
        operations.push(job.receive(1, None, None, 4));
        job.settle(&mut operations);
        assert_eq!(
            failures(&operations),
            [Some(Some(Failure::Cancelled)), Some(None), Some(None)],
            "seed {seed}"
        );
        assert_eq!(operations[2].memory[..4], [2; 4]);
    }
}

#[test]
fn a_death_fails_what_needs_that_peer_and_nothing_else() {
    let mut job = Job::new(3, 3, "1m");
    let mut operations = vec![
        job.send(1, 0, 1, vec![7; 8], Mode::Standard),
        job.send(0, 1, 1, vec![0; 50_000], Mode::Standard),
        job.receive(0, Some(1), Some(2), 8),
        job.receive(0, None, Some(2), 8),
        job.receive(0, Some(2), Some(3), 8),
    ];
    job.settle(&mut operations);
    job.cluster.network.lock().unwrap().dead.push(1);
    job.settle(&mut operations);
    operations.extend([
        job.receive(0, Some(1), Some(1), 8),
        job.receive(0, Some(1), Some(1), 8),
        job.send(2, 0, 3, vec![1], Mode::Standard),
    ]);
    job.settle(&mut operations);
    let (fine, lost) = (Some(None), Some(Some(Failure::Lost(PeerId(1)))));
    assert_eq!(failures(&operations), [fine, lost, lost, lost, fine, fine, lost, fine]);
}

#[test]
fn workers_that_close_with_sends_to_each_other_do_not_wait_for_ever() {
    for (seed, length) in (0..30).zip([8, 2000, 50_000].into_iter().cycle()) {
        let mut job = Job::new(seed, 2, "1m");
        let mut operations =
            [0, 1].map(|rank| job.send(rank, 1 - rank, 1, vec![0; length], Mode::Synchronous));
        job.engines.iter_mut().for_each(|engine| engine.begin_closing());
        job.settle(&mut operations);
        assert_eq!(failures(&operations), [1, 0].map(|peer| Some(Some(Failure::Declined(PeerId(peer))))));
        assert!(job.engines.iter_mut().all(|engine| engine.is_settled()));
    }
}

#[test]
fn damaged_frames_cause_no_panic_and_no_stray_write() {
    let mut refused = 0;
    for seed in 0..scaled(1500) {
        let mut job = Job::new(seed, 2, "8k");
        let mut operations = Vec::new();
        for length in [8, 1500, 40_000, 40_000] {
            operations.extend([job.receive(1, Some(0), None, length), job.receive(0, Some(1), None, length)]);
        }
        let receives = operations.len();
        for length in [8, 1500, 40_000, 40_000] {
            operations
                .extend([0, 1].map(|rank| job.send(rank, 1 - rank, 1, vec![1; length], Mode::Synchronous)));
        }
        for _ in 0..150 {
            job.step(&mut operations);
            let network = &mut *job.cluster.network.lock().unwrap();
            if let Some((Header(words), payload)) =
                network.wires.get_mut(&(0, 1)).and_then(|wire| wire.front_mut())
            {
                match job.rng.u8(..24) {
                    0 => words[job.rng.usize(..2)] ^= 1 << job.rng.u8(..64),
                    1 => words[0] = words[0] & !0xff | job.rng.u64(..13),
                    2 => payload.resize(job.rng.usize(..3000), 0xff),
                    3 => {
                        payload.iter_mut().take(16).for_each(|byte| *byte ^= job.rng.u8(..) & job.rng.u8(..))
                    }
                    _ => {}
                }
            }
        }
        assert!(
            operations[..receives].iter().all(|receive| receive.memory.ends_with(&[0xA5; 16])),
            "seed {seed}"
        );
        refused += usize::from(matches!(job.engines[1].loss(PeerId(0)), Some(Loss::Failed(_))));
    }
    assert!(refused as u64 > scaled(100), "only {refused} runs were refused");
}

#[test]
fn an_adapter_reads_a_large_message_with_no_call_from_its_sender() {
    let unaided = |&seed: &u64| {
        let mut job = Job::on(seed, 2, "1m", Some(u32::MAX));
        job.cluster.network.lock().unwrap().has_adapters = true;
        let mut operations = vec![job.send(0, 1, 1, vec![7; 30_000], Mode::Standard)];
        job.settle(&mut operations);
        job.cluster.network.lock().unwrap().dead.push(0);
        operations.push(job.receive(1, Some(0), Some(1), 30_000));
        job.settle(&mut operations);
        let has_come = failures(&operations) == [None, Some(None)];
        let network = &mut *job.cluster.network.lock().unwrap();
        assert!(!has_come || (network.bytes_read, network.bytes_posted) == (30_000, 0), "seed {seed}");
        assert!(!has_come || operations[1].memory[..30_000] == [7; 30_000], "seed {seed}");
        has_come
    };
    // The others pack, or fail to register.
    assert!((0..40).filter(unaided).count() >= 10);
}

#[test]
fn a_masked_receive_learns_the_whole_key_and_the_completion_data() {
    const KEY: u64 = 0xfedc_ba98_7654_3210;
    for (seed, length) in (0..20).zip([8, 50_000].into_iter().cycle()) {
        let (mut job, memory) = (Job::new(seed, 2, "1m"), vec![0_u8; 3 * length].leak());
        // SAFETY: the memory is never freed, and each request has a part of its own.
        let [other, wanted, into] =
            [0, 1, 2].map(|part| unsafe { Buffer::contiguous(memory[part * length..].as_mut_ptr(), length) });
        for (key, data, buffer) in [(KEY ^ 1 << 40, 1, other), (KEY, u32::MAX, wanted)] {
            let _ =
                job.engines[0].send(PeerId(1), matcher::envelope(key, data), buffer, Mode::Standard, None);
        }
        (0..seed * 5).for_each(|_| _ = job.step(&mut []));
        let started =
            job.engines[1].receive(Pattern::masked(KEY ^ (1 << 63 | 1), 1 << 63 | 0xff, None), into, None);
        job.settle(&mut []);
        let outcome = match started {
            Started::Done(outcome) => outcome,
            Started::Pending(handle) => job.engines[1].take(handle).unwrap(),
        };
        assert_eq!(
            (matcher::key(outcome.context, outcome.tag), outcome.rank, outcome.length),
            (KEY, u32::MAX, length)
        );
    }
}

#[test]
fn order_holds_among_receives_that_have_been_hashed_and_later_ones() {
    for seed in 0..scaled(12) {
        Job::new(seed, 2, "256m").run_traffic(400);
    }
}
