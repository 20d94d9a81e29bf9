//! Put, get, atomics and flush.

use crate::cluster::scaled;
use crate::job::Job;
use std::sync::atomic::Ordering::Relaxed;
use weftline_bml::{Access, Atomic, KINDS, Refused, Remote, Width};
use weftline_btl::{Header, PeerId};

const WORDS: usize = 5000;

fn contents(memory: *mut [u8]) -> Vec<u8> {
    // SAFETY: the memory lasts, and only this thread touches it.
    unsafe { &*memory }.to_vec()
}

/// Puts over each other with a flush between, while counting up and sending active messages.
fn mix_operations(job: &mut Job, seed: u64) {
    let (region, memory) = job.register(WORDS, Access::ReadWrite);
    let (counter, _) = job.register(1, Access::ReadWrite);
    let (mut expected, mut additions) = (vec![0; 8 * WORDS], Vec::new());
    for round in 0..4 {
        for _ in 0..job.rng.usize(..6) {
            let token = job.token();
            job.endpoint(0).atomic(counter, Width::U64, Atomic::Add(1), token);
            additions.push(token);
        }
        job.send(0, round);
        let offset = job.rng.usize(..100);
        let longest = [20, 2000, 39_000][job.rng.usize(..3)];
        let part = offset..offset + job.rng.usize(..longest);
        job.rng.fill(&mut expected[part.clone()]);
        let mut source = expected[part.clone()].to_vec();
        job.put(&source, Remote { offset, ..region });
        // A buffer that has been given back is the user's to spoil.
        source.fill(0);
        assert_eq!(job.flush(), Ok(0));
        assert!(contents(memory) == expected, "seed {seed}: wrong bytes after a flush");
        assert!(job.get(Remote { offset, ..region }, part.len()) == Ok(expected[part].into()), "seed {seed}");
    }
    for (count, token) in additions.into_iter().enumerate() {
        assert_eq!(job.wait(token), Ok(count as u64), "seed {seed}");
    }
    job.away = None;
    job.run_until(|job| job.logs[1].messages.len() >= 4 && job.ranks.iter_mut().all(|rank| rank.flush()));
    assert_eq!(job.logs[1].messages, [0, 1, 2, 3].map(|number| (PeerId(0), number)), "seed {seed}");
    assert!(contents(memory) == expected, "seed {seed}: a late write");
}

#[test]
fn each_operation_takes_effect_once_while_rails_are_cut_and_restored() {
    let mut lost_paths = 0;
    for seed in 0..scaled(2000) {
        let mut job = Job::new(seed, Some([15, 40, 150][seed as usize % 3]));
        // Then the helper thread serves them all.
        job.away = (seed % 2 == 0).then_some(1);
        mix_operations(&mut job, seed);
        lost_paths += job.cluster.lost_paths.load(Relaxed);
    }
    assert!(lost_paths > scaled(4000), "only {lost_paths} paths were lost");
}

#[test]
fn a_lossless_rail_serves_the_same_operations() {
    for seed in 0..scaled(100) {
        mix_operations(&mut Job::new(seed, None), seed);
    }
}

#[test]
fn each_atomic_gives_the_old_word_and_changes_no_other() {
    let mut job = Job::new(1, None);
    let (region, memory) = job.register(2, Access::ReadWrite);
    for (width, offset, wrapped) in [(Width::U32, 4, 0), (Width::U64, 8, 1 << 32)] {
        for (atomic, old) in [
            (Atomic::Swap(0b1100), 0),
            (Atomic::And(0b0110), 0b1100),
            (Atomic::Or(0b0001), 0b0100),
            (Atomic::Xor(0b0011), 0b0101),
            (Atomic::CompareSwap { expected: 7, new: 9 }, 6),
            (Atomic::CompareSwap { expected: 6, new: 1 }, 6),
            (Atomic::Add(u32::MAX.into()), 1),
            (Atomic::Swap(0), wrapped),
        ] {
            let result =
                job.run(|endpoint, token| endpoint.atomic(Remote { offset, ..region }, width, atomic, token));
            assert_eq!(result, Ok(old), "{atomic:?}");
        }
    }
    assert_eq!(contents(memory), [0; 16]);
}

#[test]
fn more_requests_than_a_target_queues_wait_at_the_origin() {
    let mut job = Job::new(1, Some(150));
    let (counter, _) = job.register(1, Access::ReadWrite);
    for token in 1..=1000 {
        job.endpoint(0).atomic(counter, Width::U64, Atomic::Add(1), token);
    }
    assert_eq!(job.wait(1000), Ok(999));
    assert_eq!(job.logs[1].lost, []);
}

#[test]
fn an_operation_beyond_its_region_or_its_access_is_refused() {
    let mut job = Job::new(1, None);
    let (writable, _) = job.register(2, Access::ReadWrite);
    let (readable, memory) = job.register(2, Access::Read);
    let (released, _) = job.register(2, Access::ReadWrite);
    assert!(job.endpoint(1).release(released.key));
    let at = |offset| Remote { offset, ..writable };
    for place in [at(9), at(usize::MAX), released] {
        assert_eq!(job.get(place, 8), Err(Refused));
    }
    for place in [at(4), at(16), readable, released] {
        assert_eq!(
            job.run(|endpoint, token| endpoint.atomic(place, Width::U64, Atomic::Add(1), token)),
            Err(Refused)
        );
    }
    for place in [at(9), at(usize::MAX), readable, released] {
        job.put(&[1; 8], place);
        assert_eq!([job.flush(), job.flush()], [Err(Refused), Ok(0)]);
    }
    assert_eq!(contents(memory), [0; 16]);
}

#[test]
fn a_region_that_is_being_read_goes_back_only_when_that_is_over() {
    let mut job = Job::new(1, Some(u32::MAX));
    let (region, memory) = job.register(100 * WORDS, Access::Read);
    let mut into = vec![1_u8; memory.len()];
    let into = &raw mut into[..];
    // SAFETY: the buffer outlives the get.
    unsafe { job.endpoint(0).get(region, into, 1) };
    job.run_until(|_| contents(std::ptr::slice_from_raw_parts_mut(into.cast(), 1)) == [0]);
    assert!(!job.endpoint(1).release(region.key));
    assert_eq!(job.wait(1), Ok(0));
    job.run_until(|job| job.logs[1].released == [0]);
}

#[test]
fn a_region_for_one_get_releases_itself() {
    let mut job = Job::new(1, Some(150));
    let (region, _) = job.register(WORDS, Access::ReadOnce);
    assert_eq!([job.get(region, 8), job.get(region, 8)], [Ok(vec![0; 8]), Err(Refused)]);
    job.run_until(|job| job.logs[1].released == [0]);
}

#[test]
fn damaged_frames_cause_no_panic_and_no_stray_write() {
    let mut refused = 0;
    for seed in 0..scaled(1000) {
        let mut job = Job::new(seed, None);
        let mut memory = [[0_u64; 300]; 4];
        let [region, _, into, _] = memory
            .each_mut()
            .map(|words| std::ptr::slice_from_raw_parts_mut(words.as_mut_ptr().cast(), 2400));
        // SAFETY: the buffers are left alone until the job has been dropped.
        unsafe {
            let at = Remote { key: job.endpoint(1).register(region, Access::ReadWrite, 0), offset: 0 };
            job.endpoint(0).put(&[1; 2400], at, 1);
            job.endpoint(0).atomic(at, Width::U64, Atomic::Add(1), 2);
            job.endpoint(0).flush(3);
            job.endpoint(0).get(at, into, 4);
        }
        for _ in 0..100 {
            job.step();
            let network = &mut *job.cluster.network.lock().unwrap();
            let from = job.rng.u32(..2);
            let Some((Header(words), payload)) =
                network.wires.entry((from, 1 - from)).or_default().front_mut()
            else {
                continue;
            };
            match job.rng.u8(..16) {
                0 => words[job.rng.usize(..2)] ^= 1 << job.rng.u8(8..20),
                1 => words[0] = words[0] & !0xff | u64::from(job.rng.u8(KINDS..)),
                2 => payload.resize(job.rng.usize(..3000), 0xff),
                3 => payload.iter_mut().skip(8).take(10).for_each(|byte| *byte ^= job.rng.u8(..)),
                _ => {}
            }
        }
        refused += job.logs.iter().filter(|log| !log.lost.is_empty()).count();
        drop(job);
        assert!(memory[1] == [0; 300] && memory[3] == [0; 300], "seed {seed}");
    }
    assert!(refused as u64 > scaled(100), "only {refused} runs were refused");
}
