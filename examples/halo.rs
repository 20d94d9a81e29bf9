//! Heat spreading round a ring-shaped rod, each rank holding one stretch of it:
//! `weftline run -n 4 target/release/examples/halo`.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

use weftline::{Rank, Result, Tag, World};

const CELLS: usize = 100;
const STEPS: usize = 1000;
const LEFTWARD: Tag = Tag(0);
const RIGHTWARD: Tag = Tag(1);
const TOTAL: Tag = Tag(2);

fn main() -> Result<()> {
    let mut world = World::init()?;
    let (me, size) = (world.rank().0, world.size());
    let (left, right) = (Rank((me + size - 1) % size), Rank((me + 1) % size));

    // The first and last cells are the halo: copies of the neighbours' edges.
    let mut rod = vec![0.0_f64; CELLS + 2];
    rod[1] = if me == 0 { 1000.0 } else { 0.0 };
    for _ in 0..STEPS {
        let (left_halo, rest) = rod.split_at_mut(1);
        let (own, right_halo) = rest.split_at_mut(CELLS);
        world.scope(|scope| {
            scope.irecv(left_halo, left, RIGHTWARD);
            scope.irecv(right_halo, right, LEFTWARD);
            scope.isend(&own[..1], left, LEFTWARD);
            scope.isend(&own[CELLS - 1..], right, RIGHTWARD);
            Ok(())
        })?;
        let next: Vec<_> = rod.windows(3).map(|near| (near[0] + 2.0 * near[1] + near[2]) / 4.0).collect();
        rod[1..=CELLS].copy_from_slice(&next);
    }

    let mut heat = [rod[1..=CELLS].iter().sum::<f64>()];
    if me != 0 {
        return world.send(&heat, Rank(0), TOTAL);
    }
    let mut total = heat[0];
    for _ in 1..size {
        world.recv(&mut heat, Rank::ANY, TOTAL)?;
        total += heat[0];
    }
    println!("after {STEPS} steps the rod holds {total:.3} of the 1000 it began with");
    Ok(())
}
