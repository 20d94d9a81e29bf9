//! The safe Rust API, between real processes.

use crate::lab::{as_rank, wait_for_file};
use std::time::Duration;
use weftline::{Address, Config, Context, Error, Rank, Tag, World};

fn other(world: &World) -> Rank {
    Rank(1 - world.rank().0)
}

fn numbers(length: usize, seed: u32) -> Vec<u32> {
    (0..length as u32).map(|at| at.wrapping_mul(2_654_435_761) ^ seed).collect()
}

#[test]
fn every_kind_of_send_crosses_shared_memory_at_every_size() {
    as_rank(|world| {
        let (me, peer) = (world.rank(), other(world));
        let address = world.peer_address(peer)?;
        assert_eq!(world.context().explain(world.address(), &address).chosen[0].component, "sm");
        for length in [0, 1, 9, 120, 2048, 2049, 8192, 8193, 100_000, 3_000_001] {
            let (mine, theirs) = (numbers(length, me.0), numbers(length, peer.0));
            let receiving = world.irecv(vec![0_u32; length], peer, Tag(1));
            world.bsend(&mine, peer, Tag(2))?;
            world.ssend(&mine, peer, Tag(1))?;
            let sending = world.isend(mine, peer, Tag(3));
            assert_eq!(world.probe(Rank::ANY, Tag(3))?.count::<u32>(), length);
            for tag in [2, 3] {
                let (got, status) = world.recv_vec::<u32>(peer, Tag::ANY)?;
                assert!(got == theirs && (status.source, status.tag) == (peer, Tag(tag)));
            }
            assert!(world.wait(receiving).0 == theirs);
            world.wait(sending).1?;
        }
        Ok(())
    });
    let lab = lab!();
    for setting in [
        "pml_large_protocol stream",
        "pml_large_protocol direct",
        "btl_sm_single_copy_mechanism none",
        "pml_unexpected_limit 0",
    ] {
        lab.ranks(&format!("weftline run -n 2 --mca {setting} @RANK")).quiet();
    }
}

#[test]
fn nobody_leaves_a_barrier_before_everybody_is_in_it() {
    as_rank(|world| {
        for round in 0..20 {
            std::fs::write(format!("{round}-{}", world.rank()), "").unwrap();
            world.barrier()?;
            assert!((0..world.size()).all(|rank| std::fs::exists(format!("{round}-{rank}")).unwrap()));
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 7 @RANK").quiet();
}

#[test]
fn a_receiver_fetches_from_a_sender_that_is_away() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            assert!(world.recv_vec::<u32>(Rank(0), Tag(0))?.0 == numbers(1 << 20, 0));
            return std::fs::write("received", "").map(drop).map_err(|error| panic!("{error}"));
        }
        let sending = world.isend(numbers(1 << 20, 0), Rank(1), Tag(0));
        wait_for_file("received");
        world.wait(sending).1.map(drop)
    });
    for protocol in ["stream", "direct"] {
        lab!().ranks(&format!("weftline run -n 2 --mca pml_large_protocol {protocol} @RANK")).quiet();
    }
}

#[test]
fn a_receiver_that_keeps_up_spares_the_handshake_and_still_fetches_what_does_not_fit() {
    as_rank(|world| {
        const WORDS: usize = 25_000;
        let (peer, mut buffer) = (Rank(1 - world.rank().0), vec![0_u32; WORDS]);
        if world.rank() == Rank(1) {
            let receiving = world.irecv(buffer.clone(), peer, Tag(0));
            world.barrier()?;
            world.wait(receiving).1?;
            world.barrier()?;
            wait_for_file("sent");
            for index in 0..20 {
                world.recv(&mut buffer, peer, Tag(0))?;
                assert!(buffer == numbers(WORDS as _, index));
            }
            return std::fs::write("received", "").map_err(|error| panic!("{error}"));
        }
        world.barrier()?;
        world.send(&buffer, peer, Tag(0))?;
        world.barrier()?;
        // Without the invitation, this would wait for a receive that waits for the file.
        world.send(&numbers(WORDS as _, 0), peer, Tag(0))?;
        let burst: Vec<_> =
            (1..20).map(|index| world.isend(numbers(WORDS as _, index), peer, Tag(0))).collect();
        std::fs::write("sent", "").unwrap();
        wait_for_file("received");
        burst.into_iter().try_for_each(|sending| world.wait(sending).1.map(drop))
    });
    lab!().ranks("weftline run -n 2 --mca pml_large_protocol stream @RANK").quiet();
}

#[test]
fn a_death_is_named_though_a_child_lives_on_and_no_file_is_left() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(1) {
            world.probe(Rank(0), Tag(0))?;
            // SAFETY: the child only sleeps, until its namespace ends.
            unsafe {
                while libc::fork() == 0 {
                    libc::pause();
                }
                libc::raise(libc::SIGKILL);
            }
        }
        let receiving = world.irecv(vec![0_u8], Rank::ANY, Tag(1));
        let error = world.ssend(&[1_u8], Rank(1), Tag(0)).unwrap_err();
        assert!(
            matches!(error, Error::PeerLost { rank: Rank(1), .. })
                && world.wait(receiving).1 == Err(error.clone())
        );
        Err(error)
    });
    // The shell hides the death from the launcher, which would otherwise end rank 0 first.
    let ran = lab!()
        .ranks("weftline run -n 2 bash -c \"@RANK || true\"; echo left: $(find /dev/shm /run -mindepth 1) .");
    ran.says("weftline: rank 1 on ").says("is lost: its process has ended").prints("left: .");
}

#[test]
fn a_child_made_by_fork_cannot_use_or_close_its_parents_worker() {
    as_rank(|world| {
        let peer = other(world);
        let mut extra = world.context().worker(Rank(2 + world.rank().0))?;
        extra.add_peer(world.address().clone())?;
        extra.send(&[1_u8], world.rank(), Tag(0))?;
        world.barrier()?;
        // SAFETY: the child makes no call that takes a lock of another thread.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let refused = world.send(&[9_u8], peer, Tag(1)) == Err(Error::Forked);
                drop(extra);
                libc::_exit(i32::from(!refused));
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        extra.send(&[2_u8], world.rank(), Tag(0))?;
        world.send(&[3_u8], peer, Tag(1))?;
        for (expected, tag) in [(1_u8, 0), (2, 0), (3, 1)] {
            assert_eq!(world.recv_vec::<u8>(Rank::ANY, Tag(tag))?.0, [expected]);
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 2 @RANK").quiet();
}

#[test]
fn what_was_sent_arrives_after_its_sender_has_gone() {
    as_rank(|world| {
        if world.rank() == Rank(0) {
            return world.send(b"last words", Rank(1), Tag(0));
        }
        std::thread::sleep(Duration::from_millis(300));
        assert_eq!(world.recv_vec::<u8>(Rank(0), Tag(0))?.0, b"last words");
        assert!(world.probe(Rank(0), Tag(0)).unwrap_err().to_string().ends_with("it has finished"));
        Ok(())
    });
    lab!().ranks("weftline run -n 2 @RANK").quiet();
}

#[test]
fn a_stall_on_the_budget_names_the_sender() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            return world.probe(Rank(0), Tag(1)).map(drop);
        }
        (0..100).try_for_each(|_| world.send(&[0_u8; 1024], Rank(1), Tag(0)))
    });
    let script = "weftline run -n 2 --mca pml_unexpected_limit 32k @RANK 2>log & until grep -q limit log; do sleep 0.2; done; cat log >&2";
    lab!().ranks(script).says("rank 1 has waited 5s with pml_unexpected_limit used up").says("Rank 0 on ");
}

#[test]
fn a_peer_that_finished_before_any_contact_fails_no_wildcard() {
    let context = Context::new(Config::new()).unwrap();
    let mut worker = context.worker(Rank(0)).unwrap();
    worker.add_peer(context.worker(Rank(1)).unwrap().address().clone()).unwrap();
    let mut receiving = worker.irecv(vec![0_u8], Rank::ANY, Tag(0));
    assert!(matches!(worker.probe(Rank(1), Tag(0)), Err(Error::PeerLost { rank: Rank(1), .. })));
    assert!(!worker.test(&mut receiving));
}

#[test]
fn a_scope_finishes_its_other_requests_after_one_fails() {
    let (mut worker, sent, mut got) = (alone(), numbers(1 << 16, 3), vec![0; 1 << 16]);
    let result = worker.scope(|scope| {
        scope.isend(&sent, Rank(9), Tag(0));
        scope.irecv(&mut got, Rank(0), Tag(0));
        scope.isend(&sent, Rank(0), Tag(0));
        Ok(())
    });
    assert!(result == Err(Error::BadRank(Rank(9))) && got == sent);
}

fn alone() -> weftline::Worker {
    Context::new(Config::new().set("btl", "self")).unwrap().worker(Rank(0)).unwrap()
}

#[test]
fn bad_arguments_are_errors_that_lose_nothing() {
    let mut worker = alone();
    assert_eq!(worker.send(&[0_u8], Rank(5), Tag(0)), Err(Error::BadRank(Rank(5))));
    assert_eq!(worker.iprobe(Rank(u32::MAX), Tag(0)), Err(Error::BadRank(Rank(u32::MAX))));
    let sending = worker.isend(vec![7_u8], Rank(0), Tag(1 << 31));
    assert_eq!(worker.wait(sending), (vec![7], Err(Error::BadTag(Tag(1 << 31)))));
    assert!(Address::from_bytes(b"not an address").is_err());
    assert_eq!(worker.add_peer(alone().address().clone()), Err(Error::RankTaken(Rank(0))));
    let foreign = alone().irecv(vec![0_u8], Rank::ANY, Tag::ANY);
    assert_eq!(worker.wait(foreign).1, Err(Error::Stale));

    worker.send(&[1_u8, 2, 3], Rank(0), Tag(0)).unwrap();
    let mut buffer = [0_u8; 3];
    assert!(matches!(
        worker.recv(&mut buffer[..2], Rank(0), Tag(0)),
        Err(Error::Truncated { length: 3, capacity: 2, .. })
    ));
    assert_eq!(buffer, [1, 2, 0]);
}

#[test]
fn a_message_of_no_whole_number_of_elements_is_refused_only_by_the_exact_receive() {
    let mut worker = alone();
    for bytes in [&[1_u8; 6][..], &[2; 8]] {
        worker.send(bytes, Rank(0), Tag(0)).unwrap();
    }
    let refusal = worker.recv_vec_exact::<u32>(Rank::ANY, Tag(0)).unwrap_err();
    assert!(
        matches!(refusal, Error::PartialElement { from: Rank(0), length: 6, element: 4, .. }),
        "{refusal}"
    );
    assert_eq!(worker.recv_vec::<[u8; 4]>(Rank::ANY, Tag(0)).unwrap().0, [[1; 4], [1, 1, 0, 0]]);
    assert_eq!(worker.recv_vec_exact::<[u8; 4]>(Rank::ANY, Tag(0)).unwrap().0, [[2; 4]; 2]);
}

#[test]
fn an_unreachable_peer_is_an_error_with_every_reason() {
    let mut worker = alone();
    worker.add_peer(worker.context().worker(Rank(1)).unwrap().address().clone()).unwrap();
    let text = worker.send(&[0_u8], Rank(1), Tag(0)).unwrap_err().to_string();
    assert!(
        text.contains("self: it reaches only its own rank")
            && text.contains("sm: the parameter btl leaves it out"),
        "{text}"
    );
}

#[test]
fn a_dropped_or_cancelled_receive_takes_nothing_and_a_dropped_send_arrives() {
    let mut worker = alone();
    drop(worker.irecv(vec![0_u32; 1 << 16], Rank::ANY, Tag::ANY));
    let cancelled = worker.irecv(vec![0_u32], Rank::ANY, Tag::ANY);
    worker.cancel(&cancelled);
    assert_eq!(worker.wait(cancelled).1, Err(Error::Cancelled));
    let mut borrowed = [0_u32];
    let failed = worker
        .scope(|scope| Err::<(), _>((scope.irecv(&mut borrowed, Rank::ANY, Tag::ANY), Error::Packing).1));
    assert_eq!(failed, Err(Error::Packing));
    drop(worker.isend(numbers(1 << 16, 1), Rank(0), Tag(0)));
    std::mem::forget(worker.isend(numbers(1 << 16, 2), Rank(0), Tag(0)));
    for seed in [1, 2] {
        assert!(worker.recv_vec::<u32>(Rank(0), Tag(0)).unwrap().0 == numbers(1 << 16, seed));
    }
}

#[test]
fn steady_traffic_allocates_nothing() {
    as_rank(|world| {
        let peer = other(world);
        let (out, mut posted, mut late) = (vec![1_u8; 200_000], vec![0_u8; 200_000], vec![0_u8; 200_000]);
        let mut round = |world: &mut World| {
            [8, 300, 4096, 20_000, 200_000].into_iter().try_for_each(|length| {
                world.scope(|scope| {
                    let second = scope.irecv(&mut posted, peer, Tag(2));
                    scope.isend(&out[..length], peer, Tag(1));
                    scope.isend(&out[..length], peer, Tag(2));
                    scope.wait(second)?;
                    scope.irecv(&mut late, Rank::ANY, Tag(1));
                    Ok(())
                })
            })
        };
        (0..500).try_for_each(|_| round(world))?;
        // A table may still grow once for a rare interleaving, but nothing may come with each message.
        let mut fewest = u64::MAX;
        for _ in 0..5 {
            let before = crate::lab::allocations();
            (0..200).try_for_each(|_| round(world))?;
            fewest = fewest.min(crate::lab::allocations() - before);
        }
        assert_eq!(fewest, 0, "allocations in 2000 messages");
        Ok(())
    });
    lab!().ranks("weftline run -n 2 @RANK").quiet();
}

#[test]
fn a_rank_that_waits_goes_to_sleep() {
    as_rank(|world| {
        if world.rank() == Rank(0) {
            world.send(&[rustix::thread::gettid().as_raw_nonzero().get()], Rank(1), Tag(0))?;
            return world.recv::<u8>(&mut [], Rank(1), Tag(0)).map(drop);
        }
        let state = format!("/proc/{}/status", world.recv_vec::<i32>(Rank(0), Tag(0))?.0[0]);
        while !std::fs::read_to_string(&state).unwrap().contains("S (sleeping)") {
            std::thread::yield_now();
        }
        world.send::<u8>(&[], Rank(0), Tag(0))
    });
    lab!().ranks("weftline run -n 2 @RANK && weftline run -n 2 --mca btl tcp @RANK").quiet();
}

#[test]
fn a_peer_that_is_only_known_costs_no_descriptor_and_nothing_but_its_address() {
    crate::lab::as_program(|| {
        let mut worker = weftline::Context::new(weftline::Config::new()).unwrap().worker(Rank(0)).unwrap();
        let mut profile = worker.address().profile();
        let addresses = Vec::from_iter((1..100_000_u32).map(|rank| {
            (profile.rank, profile.worker.0) = (rank, u128::from(rank).to_ne_bytes());
            weftline::Address::new(&profile).unwrap()
        }));
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let (open, before) = (descriptors(), crate::lab::allocations());
        for address in addresses {
            _ = worker.add_peer(address).unwrap();
        }
        assert!(crate::lab::allocations() - before < 100 && descriptors() == open);
    });
    lab!().ranks("@RANK").quiet();
}
