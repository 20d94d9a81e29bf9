//! Groups, timeouts, futures and values in the Rust API.

use crate::lab::as_rank;
use crate::one_sided::on_each_transport;
use futures_lite::future::{block_on, poll_once, zip};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use weftline::{AsyncWorker, Config, Context, Error, Op, Rank, Tag};

const MOMENT: Duration = Duration::from_millis(20);

#[test]
fn each_typed_collective_gives_its_result() {
    as_rank(|world| {
        let (mut all, me) = (world.group()?, world.rank().0);
        // The later rounds are in the segment.
        for round in 0..4 {
            let (root, mut numbers) = (Rank(round % 3), [me + round, 1]);
            all.allreduce(world, &mut numbers, Op::Sum)?;
            assert_eq!(numbers, [3 + 3 * round, 3]);
            let mut highest = [f64::from(me)];
            all.reduce(world, &mut highest, Op::Max, root)?;
            assert_eq!(highest, [if me == root.0 { 2.0 } else { me.into() }]);
            let mut digits = [[me + 1, 10]];
            all.allreduce_with(world, &mut digits, |[left, a], [right, b]| [left * b + right, a * b])?;
            assert_eq!(digits, [[123, 1000]]);
            let mut long = vec![me as u8; 100_000];
            all.broadcast(world, &mut long, root)?;
            assert!(long.iter().all(|&byte| u32::from(byte) == root.0));
            let (mut three, mut one) = ([9; 3], [9]);
            all.gather(world, &[me], &mut three, root)?;
            assert_eq!(three, if me == root.0 { [0, 1, 2] } else { [9; 3] });
            all.scatter(world, &three, &mut one, root)?;
            all.allgather(world, &[one[0] * 2], &mut three)?;
            assert_eq!(three, [0, 2, 4]);
            all.alltoall(world, &[me, me + 10, me + 20], &mut three)?;
            assert_eq!(three, [0, 1, 2].map(|from| from + 10 * me));
            all.reduce_scatter(world, &[1, 2, 3], &mut one, Op::Product)?;
            assert_eq!(one, [(me + 1).pow(3)]);
            all.allgatherv(world, &vec![me; me as usize], &mut three, &[0, 1, 2])?;
            assert_eq!(three, [1, 2, 2]);
            let mut received = vec![9; 3 * me as usize];
            all.alltoallv(world, (&[me; 3], &[0, 1, 2]), (&mut received, &[me as usize; 3]))?;
            assert_eq!(received, [0, 1, 2].map(|from| vec![from; me as usize]).concat());
            all.barrier(world)?;
        }
        Ok(())
    });
    on_each_transport(3);
}

#[test]
fn a_split_orders_by_key_and_each_group_keeps_its_messages() {
    as_rank(|world| {
        let me = world.rank().0;
        let mut part = world.group()?.split(world, me % 2, -me.cast_signed())?;
        assert_eq!(part.members(), if me % 2 == 0 { &[Rank(2), Rank(0)][..] } else { &[Rank(1)] });
        // Only some ranks make this one, and they must still agree with the others on the next.
        let copy = if me % 2 == 0 { part.duplicate(world)? } else { return world.group()?.barrier(world) };
        let (other, mut word) = (Rank(1 - part.rank().0), [0_u8]);
        world.send(&[1_u8], Rank(2 - me), Tag(0))?;
        part.send(world, &[2_u8], other, Tag(0))?;
        let sending = copy.isend(world, vec![3_u8], other, Tag(0));
        let receiving = copy.irecv(world, vec![0_u8], Rank::ANY, Tag::ANY);
        assert_eq!((world.wait(receiving).0, world.wait(sending).1?.bytes), (vec![3], 1));
        assert_eq!((part.recv(world, &mut word, Rank::ANY, Tag::ANY)?.source, word), (other, [2]));
        assert_eq!(world.recv_vec::<u8>(Rank::ANY, Tag::ANY)?.0, [1]);
        world.group()?.barrier(world)
    });
    on_each_transport(3);
}

#[test]
fn a_receive_from_any_member_fails_once_no_member_is_left() {
    as_rank(|world| {
        let me = world.rank().0;
        let part = world.group()?.split(world, me / 2, 0)?;
        if me == 0 {
            let lonely = part.recv::<u8>(world, &mut [], Rank::ANY, Tag::ANY);
            assert!(matches!(lonely, Err(Error::PeerLost { rank: Rank(1), .. })), "{lonely:?}");
            world.send::<u8>(&[], Rank(2), Tag(0))?;
        } else if me == 2 {
            world.recv::<u8>(&mut [], Rank(0), Tag(0))?;
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 3 @RANK").ok();
}

#[test]
fn wrong_arguments_are_errors_that_leave_the_group_usable() {
    as_rank(|world| {
        let (mut all, mut stranger) = (world.group()?, world.context().worker(Rank(7))?);
        assert_eq!(all.broadcast(world, &mut [0], Rank(2)), Err(Error::BadRank(Rank(2))));
        assert_eq!(all.send(world, &[0], Rank(2), Tag(0)), Err(Error::BadRank(Rank(2))));
        for (result, cause) in [
            (all.allgather(world, &[1], &mut [0; 3]), "has 3 elements, and needs 1 for each of 2"),
            (all.alltoall(world, &[1; 3], &mut [0; 3]), "has 3 elements"),
            (all.allgatherv(world, &[1], &mut [0; 2], &[usize::MAX, 3]), "2 counts add up to"),
            (all.allgatherv(world, &[1], &mut [0; 4], &[2, 2]), "its count is 2"),
            (all.allreduce(world, &mut [1.0], Op::BitOr), "cannot reduce f64 with BitOr"),
            (all.barrier(&mut stranger), "another worker"),
        ] {
            assert!(matches!(&result, Err(Error::Group(text)) if text.contains(cause)), "{result:?}");
        }
        let unequal = all.allreduce(world, &mut vec![1; 1 + 99 * all.rank().0 as usize], Op::Sum);
        assert!(matches!(unequal, Err(Error::Group(text)) if text.contains("different lengths")));
        all.barrier(world)
    });
    lab!().ranks("weftline run -n 2 @RANK").ok();
}

#[test]
fn a_wait_gives_those_that_have_ended_or_times_out_and_loses_nothing() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            world.barrier()?;
            for tag in [2, 0, 9] {
                world.send(&[tag], Rank(0), Tag(tag))?;
            }
            return world.barrier();
        }
        let (mut requests, began) =
            ([0, 1, 2].map(|tag| world.irecv(vec![7_u32], Rank(1), Tag(tag))), Instant::now());
        assert!(world.wait_some(&mut requests, MOMENT).is_empty());
        assert_eq!(world.wait_any(&mut requests[..1], MOMENT), None);
        let late = world.recv_timeout(&mut [0_u32], Rank(1), Tag(9), MOMENT);
        assert!(matches!(late, Err(Error::TimedOut { timeout: MOMENT, .. })), "{late:?}");
        assert!(began.elapsed() >= 3 * MOMENT);
        world.barrier()?;
        assert_eq!(world.recv_timeout(&mut [0_u32], Rank(1), Tag(9), Duration::MAX)?.bytes, 4);
        assert_eq!(
            (world.wait_some(&mut requests, None), world.wait_any(&mut requests, None)),
            (vec![0, 2], Some(0))
        );
        assert_eq!(world.wait_any::<u8>(&mut [], None), None);
        let [_, _, last] = requests;
        assert_eq!(world.wait(last).0, [2]);
        world.barrier()
    });
    on_each_transport(2);
}

#[test]
fn a_value_arrives_whole_and_another_type_is_an_error() {
    as_rank(|world| {
        let (value, mut all) =
            (BTreeMap::from([("cells".to_owned(), vec![Some(1.5), None])]), world.group()?);
        let (mut copy, other) =
            (if world.rank() == Rank(1) { value.clone() } else { BTreeMap::new() }, Rank(1 - world.rank().0));
        all.broadcast_value(world, &mut copy, Rank(1))?;
        for _ in 0..2 {
            world.send_value(&copy, other, Tag(0))?;
        }
        assert_eq!(value, world.recv_value(other, Tag(0))?.0);
        assert!(
            matches!(world.recv_value::<u8>(other, Tag(0)), Err(Error::Value(text)) if text.contains("not a valid u8"))
        );
        Ok(())
    });
    lab!().ranks("weftline run -n 2 @RANK").ok();
}

fn pair(transport: &str) -> [AsyncWorker<weftline::Worker>; 2] {
    let context = Context::new(Config::new().set("btl", transport).set("btl_tcp_if_include", "lo")).unwrap();
    let [mut a, mut b] = [0, 1].map(|rank| context.worker(Rank(rank)).unwrap());
    a.add_peer(b.address().clone()).unwrap();
    b.add_peer(a.address().clone()).unwrap();
    [a, b].map(|worker| AsyncWorker::new(worker).unwrap())
}

#[test]
fn futures_end_on_one_thread_or_many_and_a_dropped_receive_takes_nothing() {
    as_rank(|_| {
        for [a, b] in ["sm", "tcp"].map(pair) {
            assert!(block_on(poll_once(b.irecv(vec![0_u8], Rank(0), Tag(0)))).is_none());
            let (sent, received) = block_on(zip(
                a.isend(vec![5_u8; 4 << 20], Rank(1), Tag(0)),
                b.irecv(vec![0_u8; 4 << 20], Rank(0), Tag(0)),
            ));
            assert!(sent.0 == received.0 && sent.1.is_ok());
            let echo = async |(worker, other, tag): (&AsyncWorker<_>, u32, u32)| {
                for turn in 0..300 {
                    let (_, (got, _)) = zip(
                        worker.isend(vec![turn], Rank(other), Tag(tag)),
                        worker.irecv(vec![-1], Rank(other), Tag(tag)),
                    )
                    .await;
                    assert_eq!(got, [turn]);
                }
            };
            std::thread::scope(|scope| {
                for task in [(&a, 1, 1), (&b, 0, 1), (&a, 1, 2), (&b, 0, 2)] {
                    scope.spawn(move || block_on(echo(task)));
                }
            });
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 1 @RANK").ok();
}

#[test]
fn a_request_stays_with_its_worker_when_that_is_swapped_out() {
    as_rank(|world| {
        let ([a, b], mut other) = (pair("sm"), world.context().worker(Rank(7))?);
        let mut request = b.with(|b| b.irecv(vec![0_u8], Rank(0), Tag(0)));
        let mut ready = Box::pin(b.ready(&mut request));
        assert!(block_on(poll_once(&mut ready)).is_none());
        b.with(|b| std::mem::swap(b, &mut other));
        block_on(ready);
        let sender = std::thread::spawn(move || block_on(a.isend(vec![3_u8], Rank(1), Tag(0))).1);
        assert_eq!(other.wait(request).0, [3]);
        sender.join().unwrap().map(drop)
    });
    lab!().ranks("weftline run -n 1 @RANK").ok();
}

#[test]
fn a_future_is_polled_only_when_it_has_ended_and_its_peer_may_be_lost() {
    as_rank(|_| {
        let [a, b] = pair("sm");
        let (mut receiving, mut polls) = (std::pin::pin!(b.irecv(vec![0_u8], Rank(0), Tag(0))), 0);
        let processor_time = || {
            Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)).unwrap()
        };
        let before = processor_time();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            drop(a);
        });
        let (_, status) = block_on(std::future::poll_fn(|task| {
            polls += 1;
            receiving.as_mut().poll(task)
        }));
        assert!(matches!(status, Err(Error::PeerLost { rank: Rank(0), .. })), "{status:?}");
        assert!(polls == 2 && processor_time() - before < Duration::from_millis(300), "{polls} polls");
        Ok(())
    });
    lab!().ranks("weftline run -n 1 @RANK").ok();
}
