//! Windows and active messages in the Rust API.

use crate::lab::as_rank;
use std::sync::Mutex;
use std::sync::mpsc::channel;
use weftline::{Error, Lock, Op, Rank, Tag};
use weftline_hook::{Access, AccessKind, Component, Hook, inventory};

const TRANSPORTS: [&str; 4] = ["btl sm", "btl tcp", "btl ofi", "btl self --mca mtl ofi"];

pub fn on_each_transport(ranks: u32) {
    let lab = lab!();
    for transport in TRANSPORTS {
        let provider = "--mca common_ofi_provider_include tcp";
        lab.ranks(&format!("weftline run -n {ranks} {provider} --mca {transport} @RANK")).ok();
    }
}

#[test]
fn the_operations_of_one_lock_take_effect_in_order() {
    as_rank(|world| {
        const COUNT: usize = 50_000;
        let window = world.window::<i64>(COUNT)?;
        let next = Rank((world.rank().0 + 1) % world.size());
        for (round, lock) in (1..9).zip([Lock::Exclusive, Lock::Shared].into_iter().cycle()) {
            let (mut locked, mut seen) = (window.lock(world, next, lock)?, vec![0; COUNT]);
            locked.put(0, &vec![round; COUNT])?;
            locked.accumulate(1, Op::Product, &[-2, 3])?;
            locked.put(2, &[7])?;
            locked.get(0, &mut seen)?;
            assert!(seen[..4] == [round, -2 * round, 7, round] && seen[COUNT - 1] == round);
            assert_eq!((locked.compare_and_swap(2, 6, 1)?, locked.compare_and_swap(2, 7, 9)?), (7, 7));
            assert_eq!(locked.fetch_and_op(2, Op::Max, 0)?, 9);
            locked.unlock()?;
        }
        window.free(world)
    });
    on_each_transport(3);
}

#[test]
fn mistakes_are_errors_and_a_dropped_window_goes_on_serving() {
    as_rank(|world| {
        assert!(matches!(world.window::<u64>(usize::MAX / 2), Err(Error::Window(_))));
        let window = world.window::<f32>(2 + world.rank().0 as usize)?;
        assert_eq!((window.count(Rank(1)), window.count(Rank(2))), (Ok(3), Err(Error::BadRank(Rank(2)))));
        let mut stranger = world.context().worker(Rank(7))?;
        assert!(matches!(window.lock(&mut stranger, Rank(0), Lock::Shared), Err(Error::Window(_))));
        if world.rank() == Rank(1) {
            drop(window);
            world.send::<u8>(&[], Rank(0), Tag(0))?;
            return world.barrier();
        }
        world.recv::<u8>(&mut [], Rank(1), Tag(0))?;
        let mut locked = window.lock(world, Rank(1), Lock::Exclusive)?;
        assert!(matches!(
            locked.put(2, &[1.0; 2]),
            Err(Error::OutsideWindow { start: 8, end: 16, length: 12, .. })
        ));
        assert!(matches!(locked.get(usize::MAX, &mut [0.0]), Err(Error::OutsideWindow { .. })));
        assert!(matches!(locked.fetch_and_op(0, Op::BitOr, 1.0), Err(Error::Window(_))));
        assert_eq!(locked.fetch_and_op(2, Op::Sum, 1.0), Ok(0.0));
        locked.unlock()?;
        world.barrier()
    });
    on_each_transport(2);
}

static ACCESSES: Mutex<Vec<(AccessKind, usize)>> = Mutex::new(Vec::new());

struct Noting;

impl Hook for Noting {
    fn accessed(&mut self, access: Access) {
        ACCESSES.lock().unwrap().push((access.kind, access.length));
    }
}

inventory::submit! { Component::new("accesses", |_| Ok(()), |_| Ok(Box::new(Noting))) }

#[test]
fn a_hook_sees_each_operation_also_where_it_is_a_store() {
    as_rank(|world| {
        let (window, other) = (world.window::<u32>(5000)?, Rank(1 - world.rank().0));
        let mut locked = window.lock(world, other, Lock::Exclusive)?;
        locked.put(0, &[1; 5000])?;
        locked.get(0, &mut [0; 3])?;
        locked.accumulate(0, Op::Sum, &[1])?;
        locked.unlock()?;
        assert_eq!(
            *ACCESSES.lock().unwrap(),
            [(AccessKind::Put, 20_000), (AccessKind::Get, 12), (AccessKind::Atomic, 4)]
        );
        window.free(world)
    });
    for transport in ["sm", "tcp"] {
        lab!()
            .ranks(&format!("weftline run -n 2 --mca btl {transport} env WEFTLINE_MCA_hook=accesses @RANK"))
            .ok();
    }
}

#[test]
fn active_messages_wait_for_their_handler_and_run_in_order_within_any_wait() {
    as_rank(|world| {
        const LENGTHS: [usize; 5] = [0, 3 << 20, 1, 70_000, 9];
        if world.rank() == Rank(1) {
            world.barrier()?;
            world.set_handler(255, |mut message| {
                let bytes = message.bytes();
                assert!(bytes.iter().all(|&byte| byte == 5));
                message.send(&bytes.len().to_ne_bytes(), message.source(), 0).unwrap();
            });
            return world
                .recv::<u8>(&mut [], Rank::ANY, Tag::ANY)
                .map(|status| assert_eq!(status.tag, Tag(3)));
        }
        let (sender, answers) = channel();
        world.set_handler(0, move |message| {
            sender.send(usize::from_ne_bytes(message.bytes().try_into().unwrap())).unwrap()
        });
        LENGTHS.iter().try_for_each(|&length| world.send_active(&vec![5; length], Rank(1), 255))?;
        world.barrier()?;
        let mut lengths = Vec::new();
        while lengths.len() < LENGTHS.len() {
            world.progress();
            lengths.extend(answers.try_iter());
        }
        assert_eq!(lengths, LENGTHS);
        world.send::<u8>(&[], Rank(1), Tag(3))
    });
    on_each_transport(2);
}
