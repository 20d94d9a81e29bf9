//! Shares out work by a counter on rank 0: `weftline run -n 4 target/release/examples/counter`.

use weftline::{Lock, Op, Rank, Result, World};

const TASKS: u64 = 1000;
/// The two elements of rank 0.
const NEXT_TASK: usize = 0;
const TOTAL: usize = 1;

fn main() -> Result<()> {
    let mut world = World::init()?;
    let is_first = world.rank() == Rank(0);
    let window = world.window::<u64>(if is_first { 2 } else { 0 })?;

    let mut shared = window.lock(&mut world, Rank(0), Lock::Shared)?;
    while let task @ ..TASKS = shared.fetch_and_op(NEXT_TASK, Op::Sum, 1)? {
        shared.accumulate(TOTAL, Op::Sum, &[task * task])?;
    }
    shared.unlock()?;

    world.barrier()?;
    if is_first {
        let mut total = [0];
        window.lock(&mut world, Rank(0), Lock::Exclusive)?.get(TOTAL, &mut total)?;
        println!("the squares below {TASKS} add up to {}", total[0]);
    }
    window.free(&mut world)
}
