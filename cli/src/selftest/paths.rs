//! Testing each path between two ranks, on workers that have only that rail.

use super::checks;
use super::plan::Meeting;
use crate::pair::Pair;
use anyhow::{Context as _, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use weftline::raw::Card;
use weftline::{Address, Rank, Tag, World};

const BATCH: Duration = Duration::from_millis(2);
/// A path that neither works nor fails within this time ends the job.
const LONGEST: Duration = Duration::from_secs(180);

#[derive(Clone, Serialize, Deserialize)]
pub struct End {
    pub rank: u32,
    pub host: String,
    /// Such as `verbs/mlx5_0:1`.
    pub port: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Speed {
    /// Half a round trip of 8 bytes.
    pub latency_ns: f64,
    /// In messages of 1 MiB.
    pub bytes_per_second: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Path {
    pub ends: [End; 2],
    pub component: String,
    pub is_local: bool,
    /// What the slower port says of itself.
    pub nominal_mbps: u32,
    pub speed: Option<Speed>,
    pub failure: Option<String>,
}

pub fn send(world: &mut World, value: &impl Serialize, to: Rank) -> Result<()> {
    Ok(world.bsend(&serde_json::to_vec(value)?, to, Tag(0))?)
}

pub fn receive<T: DeserializeOwned>(world: &mut World, from: Rank) -> Result<T> {
    Ok(serde_json::from_slice(&world.recv_vec::<u8>(from, Tag(0))?.0)?)
}

/// Gives the other rank what this one has come to, and the other way about.
fn swap<T: Serialize + DeserializeOwned>(
    world: &mut World,
    own: Result<T>,
    peer: Rank,
) -> Result<[Result<T, String>; 2]> {
    let own = own.map_err(|error| format!("rank {}: {error:#}", world.rank()));
    send(world, &own, peer)?;
    Ok([own, receive(world, peer)?])
}

fn exercise(mut pair: World) -> Result<Speed> {
    checks::messages(&mut pair).context("in messages")?;
    checks::windows(&mut pair).context("in a window")?;
    checks::collectives(&mut pair).context("in collectives")?;
    let mut timer = Pair::new(&mut pair, BATCH);
    let (latency, rate) = (timer.latency(8)?.value, timer.rate(1 << 20)?.value);
    Ok(Speed { latency_ns: latency * 1e9, bytes_per_second: rate * f64::from(1 << 20) })
}

/// The outer error is one of the job's own way to the peer.
fn test(world: &mut World, peer: Rank, card: &Card) -> Result<Result<Speed, String>> {
    let worker = world.context().worker_on(world.rank(), card);
    let address = worker
        .as_ref()
        .map(|worker| worker.address().as_bytes().to_vec())
        .map_err(|error| anyhow!("{error}"));
    let theirs = match swap(world, address, peer)? {
        [Ok(_), Ok(theirs)] => Address::from_bytes(&theirs)?,
        [Err(failure), _] | [_, Err(failure)] => return Ok(Err(failure)),
    };
    let result = exercise(World::pair(worker?, theirs)?);
    Ok(match swap(world, result, peer)? {
        [Err(own), Err(other)] => Err(format!("{own}\n{other}")),
        [own, other] => other.and(own),
    })
}

/// Ends the process with this message, unless the result is dropped in time.
fn watchdog(message: String) -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        if receiver.recv_timeout(LONGEST) == Err(RecvTimeoutError::Timeout) {
            eprintln!("weftline: {message}");
            std::process::exit(1);
        }
    });
    sender
}

/// Both ranks call it, and get the same paths.
pub fn meet(world: &mut World, Meeting { ranks, has_every_path }: Meeting) -> Result<Vec<Path>> {
    let addresses = [world.peer_address(Rank(ranks[0]))?, world.peer_address(Rank(ranks[1]))?];
    let hosts = [0, 1].map(|end| addresses[end].profile().host);
    let own = usize::from(world.rank() == Rank(ranks[1]));
    let routes = world.context().routes(&addresses[0], &addresses[1]);
    let mut paths = Vec::new();
    for cards in routes.iter().take(if has_every_path { usize::MAX } else { 1 }) {
        let ends = [0, 1].map(|end| End {
            rank: ranks[end],
            host: hosts[end].name.clone(),
            port: cards[end].label(),
        });
        let [a, b] = &ends;
        let _watchdog =
            watchdog(format!("the test between {} on {} and {} on {} hangs", a.port, a.host, b.port, b.host));
        let result = test(world, Rank(ranks[1 - own]), &cards[own])?;
        paths.push(Path {
            ends,
            component: format!("{}/{}", cards[0].framework(), cards[0].component),
            is_local: hosts[0].is(&hosts[1]),
            nominal_mbps: cards[0].bandwidth_mbps.min(cards[1].bandwidth_mbps),
            speed: result.clone().ok(),
            failure: result.err(),
        });
    }
    Ok(paths)
}
