//! A job's answers and findings, for people.

use crate::diagnosis::Finding;
use crate::names::{MOST_LISTED, call_name, list, name_ranks, seconds};
use crate::status::{Action, Call, JobStatus, Need, Peer, State, Status, Unmatched, Wait};
use std::collections::{BTreeSet, HashMap};

/// Of the sets of ranks that do the same. The JSON has all.
const MOST_SETS: usize = 40;

fn peer_name(peer: Peer) -> String {
    match peer {
        Peer::Any => "any rank".into(),
        Peer::Rank(rank) => format!("rank {rank}"),
        Peer::Foreign(rank) => format!("rank {rank} of another job"),
    }
}

fn need_text(&Need { action, peer, context, tag }: &Need) -> String {
    let (peer, tag) = (peer_name(peer), tag.map_or("any tag".into(), |tag| format!("tag {tag}")));
    match action {
        Action::Receive => format!("to receive {tag} from {peer} on communicator {context}"),
        Action::Send => format!("to send {tag} to {peer} on communicator {context}"),
        Action::Transfer => format!("for data to move between it and {peer}"),
        Action::Step => format!("for {peer}"),
    }
}

fn wait_text(Wait { call, needs, is_any, .. }: &Wait) -> String {
    match call {
        Call::Messages if needs.is_empty() => "for something other than Weftline's messages".into(),
        Call::Messages => {
            list(needs.iter().map(need_text), if *is_any { ", or " } else { ", and " }, MOST_LISTED)
        }
        _ if needs.is_empty() => format!("in {}", call_name(call)),
        _ => format!(
            "in {}, for {}",
            call_name(call),
            list(needs.iter().map(|need| peer_name(need.peer)), " and ", MOST_LISTED)
        ),
    }
}

fn unmatched_text(&Unmatched { peer, context, tag, bytes }: &Unmatched) -> String {
    format!("tag {tag} from {} on communicator {context}, {bytes} bytes", peer_name(peer))
}

/// Without times, so that ranks which do the same get the same.
fn status_text(status: &Status) -> String {
    let waits = list(status.waits.iter().map(wait_text), "; another thread ", MOST_LISTED);
    let doing = match status.state {
        State::Computing => "computing".into(),
        State::Finalizing => "in MPI_Finalize".into(),
        State::Polling if status.waits.iter().all(|wait| wait.needs.is_empty()) => "polling".into(),
        State::Polling => format!("polling {waits}"),
        State::Waiting => format!("waiting {waits}"),
    };
    match status.unmatched_count {
        0 => doing,
        count => format!(
            "{doing}\n    {count} unmatched: {}",
            list(status.unmatched.iter().map(unmatched_text), "; ", MOST_LISTED)
        ),
    }
}

/// The findings, and then what each rank is doing.
pub fn describe(job: &JobStatus, findings: &[Finding]) -> String {
    let hosts = |ranks: &mut dyn Iterator<Item = &Status>| {
        list(ranks.map(|status| status.host.clone()).collect::<BTreeSet<_>>(), ", ", MOST_LISTED)
    };
    let name = if job.name.is_empty() { "without a name" } else { &job.name };
    let mut lines = vec![format!("job {name}, on {}", hosts(&mut job.ranks.values()))];
    lines.extend(findings.iter().take(MOST_SETS).map(|finding| format!("  finding: {}", finding.text)));
    lines.extend(findings.is_empty().then(|| "  no finding".into()));
    let (mut sets, mut numbers) = (Vec::<(String, Vec<&Status>)>::new(), HashMap::new());
    for status in job.ranks.values() {
        let number = *numbers.entry(status_text(status)).or_insert_with_key(|text| {
            sets.push((text.clone(), Vec::new()));
            sets.len() - 1
        });
        sets[number].1.push(status);
    }
    for (text, set) in sets.iter().take(MOST_SETS) {
        let ranks = name_ranks(&set.iter().map(|status| status.rank).collect::<Vec<_>>());
        let process =
            if let [only] = &set[..] { format!(", process {}", only.process) } else { String::new() };
        let longest = set.iter().flat_map(|status| &status.waits).map(|wait| wait.milliseconds).max();
        let since = longest.map(|longest| format!(", for {}", seconds(longest))).unwrap_or_default();
        lines.push(format!("  {ranks} on {}{process}{since}: {text}", hosts(&mut set.iter().copied())));
    }
    lines
        .extend((sets.len() > MOST_SETS).then(|| "  and more, which `weftline inspect --json` lists".into()));
    let silent: Vec<_> = job.silent().collect();
    if !silent.is_empty() {
        lines.push(format!(
            "  {} did not answer: stopped, ended, not yet started, or behind a firewall that drops UDP",
            name_ranks(&silent)
        ));
    }
    lines.iter().map(|line| line.replace(|c: char| c.is_control() && c != '\n', " ") + "\n").collect()
}
