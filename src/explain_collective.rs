//! Which algorithms a collective of all ranks would use, and why.

use crate::{Rank, Result, World};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use weftline_coll::schedule::{Algorithm, Forced, Kind, Layout, Level, Shape, candidates, choose};

/// The choice for the part of a collective on one level.
#[derive(Serialize)]
pub struct Choice {
    level: &'static str,
    ranks: usize,
    hosts: usize,
    algorithm: &'static str,
    reason: &'static str,
    candidates: Vec<Cost>,
}

#[derive(Serialize)]
struct Cost {
    algorithm: &'static str,
    description: &'static str,
    fixed_ns: u64,
    ps_per_byte: u64,
    cost_ns: u64,
}

impl Choice {
    fn new(kind: Kind, level: Level, shape: Shape, bytes: usize, forced: Forced) -> Self {
        let (first, second) = candidates(kind, level, shape);
        let chosen = choose(kind, level, shape, bytes, forced);
        let reason = match second {
            None => "it is the only one",
            Some(_) if forced.has(chosen) => "coll_algorithm names it",
            Some(_) => "it costs least at this size",
        };
        let costs = [first].into_iter().chain(second).map(|candidate| Cost {
            algorithm: candidate.algorithm.name(),
            description: Algorithm::describe(candidate.algorithm),
            fixed_ns: candidate.fixed_ns,
            ps_per_byte: candidate.ps_per_byte,
            cost_ns: candidate.cost_ns(bytes),
        });
        let (level, hosts) = if level == Level::Host { ("host", 1) } else { ("network", shape.hosts) };
        Self {
            level,
            ranks: shape.ranks,
            hosts,
            algorithm: chosen.name(),
            reason,
            candidates: costs.collect(),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, hosts, algorithm, reason, .. } = self;
        match hosts {
            1 => writeln!(f, "among {ranks} ranks that share memory: {algorithm}, since {reason}")?,
            _ => writeln!(f, "across {hosts} hosts with {ranks} ranks: {algorithm}, since {reason}")?,
        }
        for Cost { algorithm, description, fixed_ns, ps_per_byte, cost_ns } in &self.candidates {
            let line = format!("{fixed_ns} ns + {ps_per_byte} ps/B");
            writeln!(f, "  {algorithm:13} {cost_ns:>10} ns = {line:24} {description}")?;
        }
        Ok(())
    }
}

/// `bytes` are those of the vector, or of one block where each rank has one. It sends no message.
pub fn explain_collective(world: &mut World, kind: Kind, bytes: usize) -> Result<Vec<Choice>> {
    let peers = (0..world.size()).map(|rank| world.peer(Rank(rank))).collect::<Result<Vec<_>>>()?;
    let layout = Layout::new(peers.into_iter().map(|peer| world.engine.bml().shared_host(peer)));
    let (hosts, forced) = (layout.hosts(), world.context().forced());
    let mut levels = Vec::new();
    // Across hosts, the choice for these four settles what happens on each host too.
    if hosts == 1 || !matches!(kind, Kind::Gather | Kind::Scatter | Kind::Alltoall | Kind::ReduceScatter) {
        let sizes: BTreeSet<_> = (0..hosts).map(|host| layout.ranks_on(host).len()).collect();
        levels.extend(
            sizes.into_iter().filter(|&ranks| ranks > 1 || hosts == 1).map(|ranks| (Level::Host, ranks)),
        );
    }
    if hosts > 1 {
        levels.push((Level::Network, layout.size()));
    }
    Ok(levels
        .into_iter()
        .map(|(level, ranks)| {
            Choice::new(kind, level, Shape { ranks, hosts, is_crowded: false }, bytes, forced)
        })
        .collect())
}
