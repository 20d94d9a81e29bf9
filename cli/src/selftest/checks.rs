//! What a job has to get right: messages, windows and collectives, with every byte checked.

use anyhow::{Result, ensure};
use weftline::{Lock, Op, Rank, Tag, World};

const LARGEST: usize = 4 << 20;

/// Each element depends on its place, so that a misplaced piece shows.
fn pattern(seed: u64, count: usize) -> impl Iterator<Item = u64> {
    (1..=count as u64).map(move |place| (place + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24)
}

/// Between two ranks, in both directions, at the sizes around each power of two.
pub fn messages(pair: &mut World) -> Result<()> {
    let (own, peer) = (pair.rank(), Rank(1 - pair.rank().0));
    for size in (0..=LARGEST.ilog2()).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
        let bytes_of = |rank: Rank| {
            Vec::from_iter(pattern(2 * size as u64 + u64::from(rank.0), size).map(|word| word as u8))
        };
        let sending = pair.isend(bytes_of(own), peer, Tag(0));
        let (received, _) = pair.recv_vec::<u8>(peer, Tag(0))?;
        pair.wait(sending).1?;
        ensure!(received == bytes_of(peer), "a message of {size} bytes arrived with wrong bytes");
    }
    Ok(())
}

/// Each of two ranks on the other's window.
pub fn windows(pair: &mut World) -> Result<()> {
    const COUNT: usize = 1 << 17;
    let (window, peer) = (pair.window::<u64>(COUNT)?, Rank(1 - pair.rank().0));
    let mut locked = window.lock(pair, peer, Lock::Exclusive)?;
    for count in [1, 1000, COUNT] {
        let (written, mut read) = (Vec::from_iter(pattern(count as u64, count)), vec![0; count]);
        locked.put(0, &written)?;
        locked.get(0, &mut read)?;
        ensure!(read == written, "a get of {} bytes did not return the data that was put", 8 * count);
    }
    locked.put(0, &[40])?;
    let fetched = [
        locked.fetch_and_op(0, Op::Sum, 2)?,
        locked.compare_and_swap(0, 42, 7)?,
        locked.fetch_and_op(0, Op::Sum, 0)?,
    ];
    ensure!(fetched == [40, 42, 7], "atomic operations gave {fetched:?}, not [40, 42, 7]");
    locked.unlock()?;
    Ok(window.free(pair)?)
}

/// Among any number of ranks.
pub fn collectives(world: &mut World) -> Result<()> {
    let (mut all, size) = (world.group()?, u64::from(world.size()));
    for count in [1, 1000, 1 << 17] {
        let own = u64::from(world.rank().0);
        let mut sums = Vec::from_iter(pattern(0, count).map(|word| word + own));
        all.allreduce(world, &mut sums, Op::Sum)?;
        let right = pattern(0, count).map(|word| word.wrapping_mul(size).wrapping_add(size * (size - 1) / 2));
        ensure!(right.eq(sums), "an allreduce of {} bytes gave a wrong sum", 8 * count);
        let mut data = Vec::from_iter(pattern(own, count));
        all.broadcast(world, &mut data, Rank(size as u32 - 1))?;
        ensure!(
            pattern(size - 1, count).eq(data),
            "a broadcast of {} bytes arrived with wrong bytes",
            8 * count
        );
    }
    Ok(all.barrier(world)?)
}
