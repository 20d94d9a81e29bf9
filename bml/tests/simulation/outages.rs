//! When a peer that no rail reaches is given up.

use crate::cables::RAILS;
use crate::cluster::PEER_TIMEOUT;
use crate::job::Job;

const TIMEOUT: u64 = PEER_TIMEOUT.as_nanos() as u64;

fn now(job: &Job) -> u64 {
    job.cluster.network.lock().unwrap().now()
}

/// A job that has spoken, and whose cables are then all cut for this long.
fn cut_off(seed: u64, length: u64) -> Job {
    let mut job = Job::new(seed, Some(u32::MAX));
    job.send(0, 1);
    job.run_until(|job| job.logs[1].messages.len() == 1);
    let until = now(&job) + length;
    for rail in 0..RAILS {
        job.cluster.network.lock().unwrap().cables.entry((0, 1, rail)).or_default().cut(until);
    }
    job
}

fn speaks_again(mut job: Job) {
    job.send(0, 2);
    job.run_until(|job| job.logs[1].messages.len() == 2);
    assert!(job.logs.iter().all(|log| log.lost.is_empty()));
}

#[test]
fn an_outage_in_which_nobody_waits_has_no_effect() {
    for seed in 0..3 {
        let mut job = cut_off(seed, 2 * TIMEOUT);
        job.run_until(|job| now(job) > 2 * TIMEOUT);
        speaks_again(job);
    }
}

#[test]
fn a_peer_that_is_awaited_is_given_up_in_time() {
    for seed in 0..3 {
        let mut job = cut_off(seed, 2 * TIMEOUT);
        job.logs[0].is_waiting = true;
        let began = now(&job);
        job.run_until(|job| !job.logs[0].lost.is_empty());
        assert!((TIMEOUT * 9 / 10..TIMEOUT * 51 / 50).contains(&(now(&job) - began)));
        assert!(job.logs[0].lost[0].to_string().starts_with("every path to it has failed"));
        assert_eq!(job.logs[1].lost, []);
    }
}

#[test]
fn a_refusal_is_retried() {
    for seed in 0..20 {
        let mut job = cut_off(seed, TIMEOUT / 20);
        job.cluster.network.lock().unwrap().refuses_calls = true;
        job.logs.iter_mut().for_each(|log| log.is_waiting = true);
        speaks_again(job);
    }
}
