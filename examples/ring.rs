//! Passes a sum round all ranks: `weftline run -n 4 target/release/examples/ring`.

use weftline::{Rank, Result, Tag, World};

fn main() -> Result<()> {
    let mut world = World::init()?;
    let (me, size) = (world.rank().0, world.size());
    let (next, previous) = (Rank((me + 1) % size), Rank((me + size - 1) % size));

    let mut sum = [0_u64];
    if me != 0 {
        world.recv(&mut sum, previous, Tag(0))?;
    }
    let sending = world.isend(vec![sum[0] + u64::from(me)], next, Tag(0));
    if me == 0 {
        world.recv(&mut sum, previous, Tag(0))?;
        println!("the ranks of {size} add up to {}", sum[0]);
    }
    world.wait(sending).1?;
    Ok(())
}
