//! What it costs a worker to know 100,000 peers and use 6 of them.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

use std::time::Instant;
use weftline::{Address, Config, Context, Rank, Result, Tag};
use weftline_opal::WorkerId;

const KNOWN: u32 = 100_000;
const USED: u32 = 6;

fn resident_bytes() -> f64 {
    let pages = std::fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse::<f64>().ok());
    pages.expect("Linux has /proc/self/statm") * 4096.0
}

fn main() -> Result<()> {
    let context = Context::new(Config::new().set("btl", "tcp").set("btl_tcp_if_include", "lo"))?;
    let mut worker = context.worker(Rank(0))?;
    // The peers in use are spread over the job, so that any table indexed by peer is at its largest.
    let mut real =
        (1..=USED).map(|n| context.worker(Rank(n * (KNOWN / USED)))).collect::<Result<Vec<_>>>()?;
    let mut profile = worker.address().profile();
    let mut bytes_of = |rank: u32| {
        (profile.rank, profile.worker) = (rank, WorkerId(u128::from(rank).to_ne_bytes()));
        let address = real
            .iter()
            .find(|peer| peer.rank() == Rank(rank))
            .map_or_else(|| Address::new(&profile), |peer| Ok(peer.address().clone()));
        address.map(|address| address.as_bytes().to_vec())
    };
    let all = (1..=KNOWN).map(&mut bytes_of).collect::<Result<Vec<_>, _>>()?;

    let (before, began) = (resident_bytes(), Instant::now());
    for bytes in &all {
        worker.add_peer(Address::from_bytes(bytes)?)?;
    }
    for peer in &mut real {
        worker.send(&[1_u8], peer.rank(), Tag(0))?;
        peer.recv(&mut [0_u8], Rank::ANY, Tag(0))?;
    }
    let (seconds, grown) = (began.elapsed().as_secs_f64(), resident_bytes() - before);
    let address = all.iter().map(Vec::len).sum::<usize>() as f64 / f64::from(KNOWN);
    println!(
        "seconds {seconds:.3}\naddress_bytes {address:.0}\nbytes_per_peer_beyond_that {:.0}",
        grown / f64::from(KNOWN) - address
    );
    // Closing waits for acknowledgements, which workers on one thread cannot give each other.
    std::process::exit(0)
}
