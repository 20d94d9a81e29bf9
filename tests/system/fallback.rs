//! The next transport takes over where shared memory cannot be set up.

use crate::lab::{as_rank, wait_for_file};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weftline::{Error, Rank, Tag, World};

const BOTH: &str = "weftline run -n 2 --mca btl sm,tcp";

/// Messages of each protocol arrive in order in both directions, and then rank 0 sees rank 1 finish.
fn talk(world: &mut World, after_first_sends: impl FnOnce()) -> weftline::Result<()> {
    let peer = Rank(1 - world.rank().0);
    let messages = [1, 100, 5000, 20_000, 0, 300_000, 3]
        .map(|length| (0..length).map(|at| (at % 251) as u8).collect::<Vec<_>>());
    let sends = messages.clone().map(|message| world.isend(message, peer, Tag(0)));
    after_first_sends();
    for message in messages {
        assert!(world.recv_vec::<u8>(peer, Tag(0))?.0 == message);
    }
    sends.into_iter().try_for_each(|send| world.wait(send).1.map(drop))?;
    if world.rank() == Rank(0) {
        let error = world.probe(peer, Tag(1)).unwrap_err();
        assert!(matches!(&error, Error::PeerLost { cause, .. } if cause == "it has finished"), "{error}");
    }
    Ok(())
}

fn lower(resource: Resource, bytes: u64) {
    setrlimit(resource, Rlimit { current: Some(bytes), ..getrlimit(resource) }).unwrap();
}

#[test]
fn ranks_of_different_users_talk_over_tcp() {
    as_rank(|world| talk(world, || ()));
    let user =
        "setpriv --reuid \\$((54321 + PMI_RANK)) --inh-caps +dac_override --ambient-caps +dac_override";
    let ran = lab!("setpriv").ranks(&format!("{BOTH} bash -c \"exec {user} @RANK\""));
    ran.ok().says("lost the path sm").says("another user");
}

#[test]
fn a_rank_that_cannot_make_a_ring_sends_over_tcp() {
    as_rank(|world| {
        if world.rank().0.to_string() == std::env::var("LIMITED").unwrap() {
            lower(Resource::Fsize, 0);
        }
        talk(world, || ())
    });
    for rank in 0..2 {
        let ran = lab!().ranks(&format!("LIMITED={rank} {BOTH} @RANK"));
        ran.ok().says(&format!("rank {rank} lost the path sm")).says("raise `ulimit -f`");
    }
}

#[test]
fn frames_in_a_ring_that_its_reader_cannot_map_go_again_over_tcp() {
    as_rank(|world| {
        if world.rank() == Rank(0) {
            wait_for_file("limited");
            return talk(world, || std::fs::write("sent", "").unwrap());
        }
        forbid_mapping();
        wait_for_file("sent");
        talk(world, || ())
    });
    let ran = lab!().ranks(&format!("MALLOC_ARENA_MAX=1 {BOTH} @RANK"));
    ran.ok().says("sm cannot accept a peer's connection").says("rank 0 lost the path sm");
}

/// Leaves room for messages, but not for a peer's pool.
fn forbid_mapping() {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
    lower(Resource::As, pages * rustix::param::page_size() as u64 + (4 << 20));
    std::fs::write("limited", "").unwrap();
}

#[test]
fn a_message_that_matches_just_before_the_fallback_is_still_fetched() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            forbid_mapping();
            let sending = world.isend(vec![7_u8; 300_000], Rank(0), Tag(0));
            wait_for_file("probed");
            return world.wait(sending).1.map(drop);
        }
        wait_for_file("limited");
        world.probe(Rank(1), Tag(0))?;
        std::fs::write("probed", "").unwrap();
        // The refusal comes meanwhile.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let receiving = world.irecv(vec![0_u8; 300_000], Rank(1), Tag(0));
        let (got, status) = world.wait(receiving);
        assert!(got == [7; 300_000]);
        status.map(drop)
    });
    lab!().ranks(&format!("MALLOC_ARENA_MAX=1 {BOTH} --mca pml_large_protocol pull @RANK")).ok();
}

#[test]
fn a_sender_that_closes_at_once_waits_to_hear_whether_its_ring_can_be_read() {
    as_rank(|world| {
        if world.rank() == Rank(0) {
            wait_for_file("limited");
            return world.send(&[7_u8], Rank(1), Tag(0));
        }
        forbid_mapping();
        world.recv_vec::<u8>(Rank(0), Tag(0)).map(|(got, _)| assert_eq!(got, [7]))
    });
    lab!().ranks(&format!("MALLOC_ARENA_MAX=1 {BOTH} @RANK")).ok().says("rank 0 lost the path sm");
}
