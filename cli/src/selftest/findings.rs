//! What the results say: which host, port or pair fails or is slow.

use super::paths::{Path, Speed};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A path is slow if it is this many times worse than its like.
const SLOWER: f64 = 3.0;

#[derive(Serialize)]
pub struct Finding {
    pub is_failure: bool,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// As `weftline ports --json` gives them.
    pub ports: Vec<serde_json::Value>,
}

/// What equal paths have in common.
pub type Kind<'a> = (&'a str, bool, u32);

pub fn kind(path: &Path) -> Kind<'_> {
    (&path.component, path.is_local, path.nominal_mbps)
}

/// The median speed of each kind of path. Of two in the middle, the better counts.
pub fn usual_speeds(paths: &[Path]) -> BTreeMap<Kind<'_>, Speed> {
    let mut speeds = BTreeMap::<_, Vec<Speed>>::new();
    for (path, speed) in paths.iter().filter_map(|path| Some((path, path.speed?))) {
        speeds.entry(kind(path)).or_default().push(speed);
    }
    let median = |mut all: Vec<Speed>| {
        all.sort_by(|a, b| a.latency_ns.total_cmp(&b.latency_ns));
        let latency_ns = all[(all.len() - 1) / 2].latency_ns;
        all.sort_by(|a, b| a.bytes_per_second.total_cmp(&b.bytes_per_second));
        Speed { latency_ns, bytes_per_second: all[all.len() / 2].bytes_per_second }
    };
    speeds.into_iter().map(|(kind, all)| (kind, median(all))).collect()
}

pub fn describe(speed: Speed) -> String {
    format!("{:.2} us and {:.3} GB/s", speed.latency_ns / 1e3, speed.bytes_per_second / 1e9)
}

fn complaint(path: &Path, usual: &BTreeMap<Kind<'_>, Speed>) -> Option<String> {
    let Some(speed) = path.speed else { return path.failure.clone() };
    let usual = usual[&kind(path)];
    if speed.latency_ns > SLOWER * usual.latency_ns
        || SLOWER * speed.bytes_per_second < usual.bytes_per_second
    {
        return Some(format!(
            "{}, while the median of similar paths is {}",
            describe(speed),
            describe(usual)
        ));
    }
    // Only an RDMA port's own figure is one that a single pair should come near.
    let nominal = f64::from(path.nominal_mbps) * 1e6 / 8.0;
    let is_below_link =
        path.component == "btl/verbs" && !path.is_local && SLOWER * speed.bytes_per_second < nominal;
    is_below_link.then(|| format!("{}, on a link of {:.3} GB/s", describe(speed), nominal / 1e9))
}

/// A host or a port is named if all its paths are bad, and they lead to more than one other host.
fn suspects<'a>(paths: &'a [Path], is_bad: &[bool]) -> BTreeSet<(&'a str, Option<&'a str>)> {
    let mut records = BTreeMap::<_, (bool, BTreeSet<&str>)>::new();
    for (path, &is_bad) in paths.iter().zip(is_bad).filter(|(path, _)| !path.is_local) {
        for (end, other) in [(&path.ends[0], &path.ends[1]), (&path.ends[1], &path.ends[0])] {
            for port in [None, Some(&*end.port)] {
                let (has_good, partners) = records.entry((&*end.host, port)).or_default();
                *has_good |= !is_bad;
                partners.insert(&other.host);
            }
        }
    }
    records
        .into_iter()
        .filter(|(_, (has_good, partners))| !has_good && partners.len() > 1)
        .map(|(key, _)| key)
        .collect()
}

pub fn of_paths(paths: &[Path]) -> Vec<Finding> {
    let usual = usual_speeds(paths);
    let complaints: Vec<_> = paths.iter().map(|path| complaint(path, &usual)).collect();
    let suspects = suspects(paths, &Vec::from_iter(complaints.iter().map(Option::is_some)));
    let mut findings = BTreeMap::new();
    for (path, complaint) in
        paths.iter().zip(complaints).filter_map(|(path, complaint)| Some((path, complaint?)))
    {
        let [a, b] = &path.ends;
        let named = [a, b].into_iter().filter(|_| !path.is_local).filter_map(|end| {
            let is_suspect = |port| suspects.contains(&(&*end.host, port));
            let port = is_suspect(Some(&end.port)).then(|| format!("port {} of host {}", end.port, end.host));
            is_suspect(None).then(|| format!("host {}", end.host)).or(port)
        });
        let mut subjects: Vec<_> = named.collect();
        if subjects.is_empty() {
            subjects.push(format!(
                "the path from {} of rank {} on {} to {} of rank {} on {}",
                a.port, a.rank, a.host, b.port, b.rank, b.host
            ));
        }
        for subject in subjects {
            findings.entry((path.speed.is_some(), subject)).or_insert(complaint.clone());
        }
    }
    let finding = |((works, subject), complaint): ((bool, String), String)| Finding {
        is_failure: !works,
        text: format!("{subject} {}: {complaint}", if works { "is slow" } else { "fails" }),
    };
    findings.into_iter().map(finding).collect()
}

/// A connection takes the smaller MTU, but a switch that is set up like one of the hosts may drop the other's packets.
pub fn of_mtus(hosts: &[Host]) -> Option<Finding> {
    let mut kinds = BTreeMap::<&str, BTreeMap<u64, String>>::new();
    for host in hosts {
        for port in host.ports.iter().filter(|port| port["usable"] == true) {
            let example = format!("{} on {}", port["name"].as_str()?, host.name);
            kinds.entry(port["kind"].as_str()?).or_default().entry(port["mtu"].as_u64()?).or_insert(example);
        }
    }
    let (kind, mtus) = kinds.into_iter().find(|(_, mtus)| mtus.len() > 1)?;
    let mtus: Vec<_> = mtus.into_iter().map(|(mtu, example)| format!("{mtu} (such as {example})")).collect();
    Some(Finding { is_failure: false, text: format!("the {kind} ports' MTUs differ: {}", mtus.join("; ")) })
}

#[cfg(test)]
mod tests {
    use super::super::paths::End;
    use super::*;

    /// The findings on a ring of four hosts with two rails. `speed` is given the hosts and the rail.
    fn on_ring(speed: impl Fn([u32; 2], u32) -> Option<f64>) -> Vec<String> {
        let path = |hosts: [u32; 2], rail: u32| {
            let end = |host| End { rank: host, host: format!("n{host}"), port: format!("tcp/eth{rail}") };
            let speed =
                speed(hosts, rail).map(|rate| Speed { latency_ns: 1e4, bytes_per_second: rate * 1e9 });
            let (component, failure) = ("btl/tcp".into(), speed.is_none().then(|| "no answer".into()));
            Path { ends: hosts.map(end), component, is_local: false, nominal_mbps: 0, speed, failure }
        };
        let paths: Vec<_> = (0..8).map(|step| path([step / 2, (step / 2 + 1) % 4], step % 2)).collect();
        of_paths(&paths).into_iter().map(|finding| finding.text).collect()
    }

    #[test]
    fn the_narrowest_common_cause_is_named() {
        assert_eq!(on_ring(|hosts, _| Some(1.0 + f64::from(hosts[0]) / 2.0)), [""; 0]);
        assert_eq!(on_ring(|hosts, _| (!hosts.contains(&2)).then_some(1.0)), ["host n2 fails: no answer"]);
        assert_eq!(
            on_ring(|hosts, rail| Some(if hosts.contains(&1) && rail == 1 { 0.1 } else { 1.0 })),
            [
                "port tcp/eth1 of host n1 is slow: 10.00 us and 0.100 GB/s, while the median of similar paths is 10.00 us and 1.000 GB/s"
            ]
        );
        assert_eq!(
            on_ring(|hosts, rail| ((hosts, rail) != ([2, 3], 0)).then_some(1.0)),
            ["the path from tcp/eth0 of rank 2 on n2 to tcp/eth0 of rank 3 on n3 fails: no answer"]
        );
    }
}
