//! The shape of an InfiniBand fabric, read from the format of `ibnetdiscover`.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use weftline_opal::rdma::LANE_SPEEDS;

/// What a switch adds to a path's latency.
pub(crate) const SWITCH_NS: u64 = 130;

/// Why some text is no map.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadMap {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub problem: String,
}

/// The best of the shortest ways between two ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Distance {
    /// The switches on it.
    pub switches: u32,
    /// The rate of its narrowest link, or `u32::MAX` if the map states none.
    pub narrowest_mbps: u32,
}

type Distances = Arc<[Option<Distance>]>;

/// A fabric. The default is empty, and changes no path.
#[derive(Debug, Default)]
pub struct FabricMap {
    /// A vertex is a switch, or one port of a host: nothing is routed through a host.
    links: Vec<Vec<(usize, u32)>>,
    by_guid: HashMap<u64, usize>,
    /// The distances from the ports that were asked about last, which are a worker's own.
    recent: Mutex<VecDeque<(usize, Distances)>>,
}

/// `"name"`, and what follows it.
fn quoted(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix('"')?.split_once('"')
}

/// `[3]`, then perhaps `[ext 7]` and `(guid)`, and what follows them.
fn port(text: &str) -> Option<(u8, Option<u64>, &str)> {
    let (number, rest) = text.trim_start().strip_prefix('[')?.split_once(']')?;
    let rest = rest.strip_prefix("[ext").map_or(Some(rest), |rest| Some(rest.split_once(']')?.1))?;
    let (guid, rest) = match rest.strip_prefix('(') {
        Some(rest) => rest
            .split_once(')')
            .and_then(|(guid, rest)| Some((Some(u64::from_str_radix(guid, 16).ok()?), rest)))?,
        None => (None, rest),
    };
    Some((number.parse().ok()?, guid, rest))
}

/// A rate such as `4xEDR`. It follows the last description, which may hold anything.
fn rate(comment: &str) -> Option<u32> {
    comment.rsplit('"').next()?.split_whitespace().find_map(|word| {
        let (lanes, speed) = word.split_once('x')?;
        Some(u32::from(lanes.parse::<u8>().ok()?) * LANE_SPEEDS.iter().find(|(name, _)| *name == speed)?.1)
    })
}

impl FabricMap {
    /// Reads a topology file.
    pub fn parse(text: &str) -> Result<Self, BadMap> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (mut is_switch, mut node, mut cables) = (HashMap::new(), None, Vec::new());
        for (line, text) in (1..).zip(text.lines().map(str::trim)) {
            let bad = |problem: &str| BadMap { line, problem: problem.into() };
            let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            if text.starts_with('[') {
                let own = node.ok_or_else(|| bad("this port comes before any Switch or Ca line"))?;
                let cable = port(text).and_then(|(number, guid, rest)| {
                    let (peer, rest) = quoted(rest)?;
                    let (peer_number, peer_guid, comment) = port(rest)?;
                    Some((
                        line,
                        [(own, number, guid), (peer, peer_number, peer_guid)],
                        rate(comment).unwrap_or(u32::MAX),
                    ))
                });
                cables
                    .push(cable.ok_or_else(|| bad("a link is written like [1] \"S-0002c90300000001\"[7]"))?);
            } else if ["Switch", "Ca", "Hca", "Rt"].contains(&word) {
                let ports = rest
                    .trim_start()
                    .split_once(char::is_whitespace)
                    .filter(|(count, _)| count.parse::<u8>().is_ok());
                let (name, _) = ports
                    .and_then(|(_, rest)| quoted(rest))
                    .ok_or_else(|| bad("a node is written like Switch 36 \"S-0002c90300000001\""))?;
                if is_switch.insert(name, word == "Switch").is_some() {
                    return Err(bad(&format!("the node {name:?} is here for the second time")));
                }
                node = Some(name);
            } else if !(word.is_empty()
                || word.starts_with('#')
                || word.contains('=')
                || ["Chassis", "Non-Chassis", "Hostname:"].contains(&word))
            {
                return Err(bad("this is neither a node, a link nor a comment"));
            }
        }
        if node.is_none() {
            return Err(BadMap {
                line: text.lines().count().max(1),
                problem: "the file ends without having named a node".into(),
            });
        }
        let (mut map, mut vertices) = (Self::default(), HashMap::new());
        for (line, ends, mbps) in cables {
            let [a, b] = ends.map(|(name, number, guid)| {
                let missing = || BadMap {
                    line,
                    problem: format!("the node {name:?} is not in the file; was it cut short?"),
                };
                let key = (name, if *is_switch.get(name).ok_or_else(missing)? { 0 } else { number });
                let vertex = *vertices.entry(key).or_insert_with(|| {
                    map.links.push(Vec::new());
                    map.links.len() - 1
                });
                map.by_guid.extend(guid.map(|guid| (guid, vertex)));
                Ok(vertex)
            });
            let (a, b) = (a?, b?);
            map.links[a].push((b, mbps));
            map.links[b].push((a, mbps));
        }
        Ok(map)
    }

    /// The way between the ports with these GUIDs, if the map has both and joins them.
    pub fn distance(&self, from: u64, to: u64) -> Option<Distance> {
        const REMEMBERED: usize = 16;
        let (&from, &to) = (self.by_guid.get(&from)?, self.by_guid.get(&to)?);
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if recent.iter().all(|(source, _)| *source != from) {
            recent.truncate(REMEMBERED);
            recent.push_front((from, self.explore(from)));
        }
        let found = recent.iter().find(|(source, _)| *source == from)?.1[to]?;
        // The search has counted the last port as if it were a switch.
        Some(Distance { switches: found.switches.saturating_sub(1), ..found })
    }

    fn explore(&self, source: usize) -> Distances {
        let (mut found, mut queue) = (vec![None; self.links.len()], VecDeque::from([source]));
        found[source] = Some(Distance { switches: 0, narrowest_mbps: u32::MAX });
        while let Some((vertex, Some(here))) = queue.pop_front().map(|vertex| (vertex, found[vertex])) {
            for &(next, mbps) in &self.links[vertex] {
                let way =
                    Distance { switches: here.switches + 1, narrowest_mbps: here.narrowest_mbps.min(mbps) };
                queue.extend(found[next].is_none().then_some(next));
                if found[next].is_none_or(|known: Distance| {
                    known.switches == way.switches && known.narrowest_mbps < way.narrowest_mbps
                }) {
                    found[next] = Some(way);
                }
            }
        }
        found.into()
    }
}
