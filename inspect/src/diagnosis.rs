//! The conclusions from a job's answers. It does no I/O.
//!
//! A rank is *free* if it may yet act by itself, or waits only for ranks that are free. The others are deadlocked, and only
//! among those is a cycle or a mismatch named: a healthy job has messages that come out of order, too.

use crate::names::{call_name, name_ranks, seconds};
use crate::status::{Action, Call, JobStatus, Need, Peer, State, Unmatched, Wait};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The steps of a cycle that its sentence names.
const MOST_STEPS: usize = 8;

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// A receive waits, while its sender's message has another tag or communicator. The receiver is the first rank.
    Mismatch,
    /// The ranks have not entered a collective, have entered another, or have finalized.
    Absent,
    /// Each rank waits for the next.
    Cycle,
}

/// One cause of a hang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Finding {
    pub kind: FindingKind,
    pub ranks: Vec<u32>,
    pub text: String,
}

struct Analysis<'a> {
    job: &'a JobStatus,
    /// The one wait of each rank that nothing but its needs can wake.
    blocked: BTreeMap<u32, &'a Wait>,
    deadlocked: BTreeSet<u32>,
    /// The ranks whose waits a finding has accounted for.
    explained: BTreeSet<u32>,
    findings: Vec<Finding>,
}

/// The most specific come first, and each hides those that merely follow from it.
pub fn diagnose(job: &JobStatus) -> Vec<Finding> {
    let steady = job.steady.iter().filter_map(|rank| Some((*rank, job.ranks.get(rank)?)));
    let blocked = steady.filter_map(|(rank, status)| match &status.waits[..] {
        [wait] if status.state == State::Waiting && wait.is_certain && !wait.needs.is_empty() => {
            Some((rank, wait))
        }
        _ => None,
    });
    let mut analysis = Analysis {
        job,
        blocked: blocked.collect(),
        deadlocked: BTreeSet::new(),
        explained: BTreeSet::new(),
        findings: Vec::new(),
    };
    analysis.find_deadlocked();
    analysis.find_mismatches();
    analysis.find_other_collectives();
    analysis.find_cycles();
    analysis.find_absent();
    analysis.findings
}

fn is_together(call: &Call) -> bool {
    matches!(call, Call::Collective { .. } | Call::Fence { .. })
}

impl Analysis<'_> {
    fn state(&self, rank: u32) -> Option<State> {
        self.job.ranks.get(&rank).filter(|_| self.job.steady.contains(&rank)).map(|status| status.state)
    }

    fn add(&mut self, kind: FindingKind, ranks: Vec<u32>, text: String) {
        self.findings.push(Finding { kind, ranks, text });
    }

    /// Frees ranks until no more can be. A receive from any source is free as soon as any rank is.
    fn find_deadlocked(&mut self) {
        let finalizing = self.job.ranks.keys().filter(|&&rank| self.state(rank) == Some(State::Finalizing));
        let mut stuck: BTreeSet<u32> = self.blocked.keys().chain(finalizing).copied().collect();
        let (everyone, mut waiters) =
            ((self.job.size as usize).max(self.job.ranks.len()), BTreeMap::<Option<u32>, Vec<u32>>::new());
        for (&rank, wait) in &self.blocked {
            for need in &wait.needs {
                waiters
                    .entry(if let Peer::Rank(peer) = need.peer { Some(peer) } else { None })
                    .or_default()
                    .push(rank);
            }
        }
        let mut candidates: Vec<_> = self.blocked.keys().copied().collect();
        while let Some(rank) = candidates.pop() {
            let is_free = |need: &Need| match need.peer {
                _ if need.action == Action::Transfer => true,
                Peer::Rank(peer) => !stuck.contains(&peer),
                Peer::Any => stuck.len() < everyone || self.job.size == 0,
                Peer::Foreign(_) => true,
            };
            let Wait { needs, is_any, .. } = self.blocked[&rank];
            let may_go_on = if *is_any { needs.iter().any(is_free) } else { needs.iter().all(is_free) };
            if may_go_on && stuck.remove(&rank) {
                candidates
                    .extend([Some(rank), None].iter().filter_map(|peer| waiters.remove(peer)).flatten());
            }
        }
        self.deadlocked = stuck.into_iter().filter(|rank| self.blocked.contains_key(rank)).collect();
    }

    fn find_mismatches(&mut self) {
        for rank in self.deadlocked.clone() {
            let wait = self.blocked[&rank];
            let receives = wait
                .needs
                .iter()
                .filter(|need| need.action == Action::Receive && wait.call == Call::Messages);
            let pairs = receives
                .flat_map(|need| self.job.ranks[&rank].unmatched.iter().map(move |message| (need, message)));
            let differences = |&(need, message): &(&Need, &Unmatched)| {
                usize::from(need.context != message.context)
                    + usize::from(need.tag.is_some_and(|tag| tag != message.tag))
            };
            let from_its_sender =
                pairs.filter(|(need, message)| need.peer == message.peer || need.peer == Peer::Any);
            let Some((need, message)) =
                from_its_sender.filter(|pair| differences(pair) > 0).min_by_key(differences)
            else {
                continue;
            };
            let Peer::Rank(sender) = message.peer else { continue };
            let on = |context| {
                if need.context == message.context {
                    String::new()
                } else {
                    format!(" on communicator {context}")
                }
            };
            let wanted = need.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
            let source = if need.peer == Peer::Any {
                format!("any rank, but rank {sender}")
            } else {
                format!("rank {sender}, which")
            };
            let text = format!(
                "rank {rank} waits for {wanted}{} from {source} has sent tag {}{}",
                on(need.context),
                message.tag,
                on(message.context)
            );
            self.add(FindingKind::Mismatch, vec![rank, sender], text);
            self.explained.insert(rank);
        }
    }

    /// Of two collectives that wait for each other, the one with fewer ranks is taken for the mistake.
    fn find_other_collectives(&mut self) {
        let mut members = BTreeMap::<String, Vec<u32>>::new();
        for &rank in self.deadlocked.iter().filter(|rank| is_together(&self.blocked[rank].call)) {
            members.entry(call_name(&self.blocked[&rank].call)).or_default().push(rank);
        }
        let mut edges = BTreeSet::new();
        for (name, ranks) in &members {
            let awaited = ranks
                .iter()
                .flat_map(|rank| self.blocked[rank].ranks())
                .filter(|peer| self.deadlocked.contains(peer));
            edges.extend(awaited.map(|peer| (name.clone(), call_name(&self.blocked[&peer].call))));
        }
        for (name, other) in
            edges.iter().filter(|(name, other)| edges.contains(&(other.clone(), name.clone())))
        {
            let (many, few) = (&members[name], &members[other]);
            if (many.len(), other) > (few.len(), name) {
                let verb = if few.len() == 1 { "has" } else { "have" };
                let text =
                    format!("{} {verb} entered {other}, but {} {name}", name_ranks(few), name_ranks(many));
                self.add(FindingKind::Absent, few.clone(), text);
                self.explained.extend(many.iter().chain(few));
            }
        }
    }

    /// Follows the waits from each rank, until they close a cycle or join a walk that is over.
    fn find_cycles(&mut self) {
        let mut visited = self.explained.clone();
        for first in self.deadlocked.clone() {
            let (mut walk, mut next) = (Vec::new(), Some(first));
            while let Some(rank) = next.filter(|&rank| visited.insert(rank)) {
                walk.push(rank);
                let wait = self.blocked[&rank];
                let anyone = || {
                    self.deadlocked
                        .iter()
                        .copied()
                        .find(|&other| other != rank && wait.needs.iter().any(|need| need.peer == Peer::Any))
                };
                next = wait.ranks().find(|peer| self.deadlocked.contains(peer)).or_else(anyone);
            }
            let Some(start) = walk.iter().position(|&rank| Some(rank) == next) else { continue };
            let mut cycle = walk.split_off(start);
            let lowest = (0..cycle.len()).min_by_key(|&place| cycle[place]).unwrap_or(0);
            cycle.rotate_left(lowest);
            let steps = cycle
                .iter()
                .zip(cycle.iter().cycle().skip(1))
                .take(MOST_STEPS)
                .map(|(&rank, &peer)| self.step(rank, peer));
            let (steps, rest) = (
                steps.collect::<Vec<_>>().join("; "),
                if cycle.len() > MOST_STEPS { "; and so on" } else { "" },
            );
            let who = if cycle.len() == 1 { "waits for itself" } else { "wait for each other in a cycle" };
            let text = format!("{} {who}: {steps}{rest}", name_ranks(&cycle));
            self.add(FindingKind::Cycle, cycle, text);
        }
    }

    fn step(&self, rank: u32, peer: u32) -> String {
        let wait = self.blocked[&rank];
        match wait.needs.iter().find(|need| need.peer == Peer::Rank(peer)).map(|need| need.action) {
            _ if wait.call != Call::Messages => {
                format!("rank {rank} needs rank {peer} in {}", call_name(&wait.call))
            }
            Some(Action::Send) => format!("rank {rank} sends to rank {peer}"),
            Some(_) => format!("rank {rank} receives from rank {peer}"),
            None => format!("rank {rank} receives from any rank"),
        }
    }

    /// A rank that is blocked elsewhere is left to the finding about that wait.
    fn find_absent(&mut self) {
        let mut waiters = BTreeMap::<String, (Vec<u32>, u64)>::new();
        let mut absent = BTreeMap::<(String, bool), BTreeSet<u32>>::new();
        for (&rank, wait) in self.blocked.iter().filter(|(rank, _)| !self.explained.contains(rank)) {
            let name = if is_together(&wait.call) { call_name(&wait.call) } else { String::new() };
            let mut has_absent = false;
            for peer in wait.needs.iter().filter(|need| need.action != Action::Transfer).map(|need| need.peer)
            {
                let Peer::Rank(peer) = peer else { continue };
                let has_finalized = match self.state(peer) {
                    Some(State::Finalizing) if self.deadlocked.contains(&rank) => true,
                    Some(State::Computing) if is_together(&wait.call) => false,
                    _ => continue,
                };
                absent.entry((name.clone(), has_finalized)).or_default().insert(peer);
                has_absent = true;
            }
            if has_absent || is_together(&wait.call) {
                let (ranks, longest) = waiters.entry(name).or_default();
                ranks.push(rank);
                *longest = wait.milliseconds.max(*longest);
            }
        }
        for ((name, has_finalized), ranks) in absent {
            let (ranks, (others, longest)) = (Vec::from_iter(ranks), &waiters[&name]);
            let have = |ranks: &[u32]| {
                format!("{} {}", name_ranks(ranks), if ranks.len() == 1 { "has" } else { "have" })
            };
            let (who, others, time) = (have(&ranks), have(others), seconds(*longest));
            let text = match has_finalized {
                true if name.is_empty() => {
                    format!("{who} called MPI_Finalize, while {others} waited {time} to exchange a message")
                }
                true => format!(
                    "{who} called MPI_Finalize without entering {name}, in which {others} waited {time}"
                ),
                false => format!("{who} not entered {name}, in which {others} waited {time}"),
            };
            self.add(FindingKind::Absent, ranks, text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Status;

    fn random_job(rng: &mut fastrand::Rng) -> JobStatus {
        let size = rng.u32(1..7);
        let peer = |rng: &mut fastrand::Rng| {
            [Peer::Any, Peer::Foreign(0), Peer::Rank(rng.u32(..=size))][rng.usize(..12).min(2)]
        };
        let mut job = JobStatus { size, ..JobStatus::default() };
        for rank in (0..size).filter(|_| rng.u8(..) > 10).collect::<Vec<_>>() {
            let action =
                [Action::Transfer, Action::Send, Action::Step, Action::Receive][rng.usize(..6).min(3)];
            let needs = (0..rng.usize(..3))
                .map(|_| Need { action, peer: peer(rng), context: rng.u32(..2), tag: Some(rng.i32(0..2)) })
                .collect();
            let collective = Call::Collective { name: "barrier".into(), context: rng.u32(..2), number: None };
            let call = if rng.bool() { collective } else { Call::Messages };
            let waits = vec![Wait { call, needs, is_any: rng.bool(), is_certain: true, ..Wait::default() }];
            let state = [State::Computing, State::Finalizing, State::Waiting][rng.usize(..9).min(2)];
            let unmatched = (0..rng.usize(..2))
                .map(|_| Unmatched { peer: peer(rng), context: 0, tag: 1, bytes: 0 })
                .collect();
            job.ranks.insert(rank, Status { rank, state, waits, unmatched, ..Status::default() });
            job.steady.insert(rank);
        }
        job
    }

    /// Lets any rank go on that can, until none does.
    fn ranks_that_never_go_on(job: &JobStatus) -> BTreeSet<u32> {
        let is_stuck = |status: &&Status| {
            status.state == State::Finalizing
                || (status.state == State::Waiting && !status.waits[0].needs.is_empty())
        };
        let mut stuck: BTreeSet<_> = job.ranks.values().filter(is_stuck).map(|status| status.rank).collect();
        for _ in 0..job.size {
            for status in job.ranks.values().filter(|status| status.state == State::Waiting) {
                let Wait { needs, is_any, .. } = &status.waits[0];
                let met = needs.iter().filter(|need| match need.peer {
                    Peer::Rank(peer) if need.action != Action::Transfer => !stuck.contains(&peer),
                    Peer::Any if need.action != Action::Transfer => stuck.len() < job.size as usize,
                    _ => true,
                });
                if met.count() >= if *is_any { 1 } else { needs.len() } {
                    stuck.remove(&status.rank);
                }
            }
        }
        stuck
    }

    #[test]
    fn a_cycle_or_a_mismatch_names_only_ranks_that_can_never_go_on() {
        let mut counts = [0; 3];
        for seed in 0..20_000 {
            let job = random_job(&mut fastrand::Rng::with_seed(seed));
            let (stuck, findings) = (ranks_that_never_go_on(&job), diagnose(&job));
            assert!(crate::describe(&job, &findings).starts_with("job"));
            for Finding { kind, ranks, text } in findings {
                let named = &ranks[..[1, 0, ranks.len()][kind as usize]];
                assert!(named.iter().all(|rank| stuck.contains(rank)), "seed {seed}: {text}");
                counts[kind as usize] += 1;
            }
        }
        assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
    }

    #[test]
    fn a_long_chain_behind_a_rank_that_computes_has_no_finding() {
        let mut job = JobStatus { size: 50_000, steady: (0..50_000).collect(), ..JobStatus::default() };
        for rank in 0..job.size {
            let needs = vec![Need {
                action: Action::Receive,
                peer: Peer::Rank(rank.saturating_sub(1)),
                context: 0,
                tag: None,
            }];
            let waits = vec![Wait { needs, is_certain: true, ..Wait::default() }];
            job.ranks.insert(
                rank,
                Status {
                    rank,
                    state: if rank == 0 { State::Computing } else { State::Waiting },
                    waits,
                    ..Status::default()
                },
            );
        }
        assert_eq!(diagnose(&job), []);
    }
}
