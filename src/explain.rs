//! Why a peer's messages take the paths that they do.

use crate::{Address, Candidate, Context, Rank};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use weftline_btl::Bytes;
use weftline_opal::{Card, Profile, label};
use weftline_selection::{FabricMap, gigabits, select};

/// The paths from one worker to another, and what became of every other candidate.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// The paths in use, by ascending size. With none, the receiver is unreachable.
    pub chosen: Vec<Path>,
    /// Every module of the sender, and each component that has none.
    pub candidates: Vec<Candidate>,
}

/// A rail that carries messages of some sizes. Rails with the same sizes share each message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Path {
    /// `btl`, or `mtl` for a transport that matches tags itself.
    pub framework: String,
    /// The component.
    pub component: String,
    /// The sender's port or interface.
    pub rail: String,
    /// The receiver's.
    pub peer_rail: String,
    /// The smallest message that it carries.
    pub min_bytes: u64,
    /// The largest, if there is a limit.
    pub max_bytes: Option<u64>,
}

impl Path {
    /// The name for messages, such as `tcp/eth0` or `sm`.
    pub fn label(&self) -> String {
        label(&self.framework, &self.component, Some(&self.rail))
    }
}

impl Context {
    /// The choice that the worker at `from` makes for the one at `to`, by the very function that it uses.
    pub fn explain(&self, from: &Address, to: &Address) -> Explanation {
        between(&from.profile(), &to.profile(), self.map())
    }

    /// The cards at the two ends of every way from one worker to another, the best first.
    #[doc(hidden)]
    pub fn routes(&self, from: &Address, to: &Address) -> Vec<[Card; 2]> {
        let (ours, theirs) = (from.profile(), to.profile());
        let routes = select(&ours, &theirs, self.map()).routes;
        routes
            .iter()
            .map(|route| [ours.cards[route.local].clone(), theirs.cards[route.remote].clone()])
            .collect()
    }
}

fn between(ours: &Profile, theirs: &Profile, map: &FabricMap) -> Explanation {
    let table = select(ours, theirs, map);
    let mut chosen = Vec::new();
    for (index, band) in table.bands.iter().enumerate() {
        chosen.extend(band.routes.iter().map(|&route| &table.routes[route]).map(|route| Path {
            framework: ours.cards[route.local].framework().into(),
            component: ours.cards[route.local].component.clone(),
            rail: ours.cards[route.local].rail.clone(),
            peer_rail: theirs.cards[route.remote].rail.clone(),
            min_bytes: band.from,
            max_bytes: table.bands.get(index + 1).map(|next| next.from - 1),
        }));
    }
    let candidates =
        table.candidates.into_iter().map(|candidate| Candidate::new(candidate, &table.routes)).collect();
    Explanation { from: Rank(ours.rank), to: Rank(theirs.rank), chosen, candidates }
}

/// The paths between all ranks, for people. Pairs with the same verdicts are shown once.
pub fn describe_job(context: &Context, addresses: &[Address]) -> String {
    let profiles: Vec<_> = addresses.iter().map(Address::profile).collect();
    let (mut groups, mut numbers) = (Vec::<Group>::new(), HashMap::new());
    for (ours, theirs) in profiles.iter().flat_map(|ours| profiles.iter().map(move |theirs| (ours, theirs))) {
        let number =
            *numbers.entry(verdicts(&between(ours, theirs, context.map()))).or_insert_with_key(|text| {
                groups.push(Group { text: text.clone(), pairs: 0, receivers: BTreeMap::new() });
                groups.len() - 1
            });
        groups[number].add(ours.rank, theirs.rank);
    }
    groups.iter().map(|group| format!("{}\n{}\n", group.heading(), group.text)).collect()
}

struct Group {
    text: String,
    pairs: usize,
    /// For each sender, the runs of ranks that it reaches this way.
    receivers: BTreeMap<u32, Vec<(u32, u32)>>,
}

impl Group {
    fn add(&mut self, from: u32, to: u32) {
        self.pairs += 1;
        extend_runs(self.receivers.entry(from).or_default(), to);
    }

    /// Senders with the same receivers are named together, and only the first few such sets.
    fn heading(&self) -> String {
        const SHOWN: usize = 6;
        let mut senders = BTreeMap::<_, Vec<_>>::new();
        self.receivers.iter().for_each(|(&from, to)| extend_runs(senders.entry(to).or_default(), from));
        let show = |runs: &[(u32, u32)]| {
            runs.iter()
                .map(|&(a, b)| if a == b { a.to_string() } else { format!("{a}-{b}") })
                .collect::<Vec<_>>()
                .join(",")
        };
        let mut sets: Vec<_> = senders.into_iter().map(|(to, from)| (from, to)).collect();
        sets.sort();
        let shown: Vec<_> =
            sets.iter().take(SHOWN).map(|(from, to)| format!("{} -> {}", show(from), show(to))).collect();
        format!(
            "{} pair{}: {}{}",
            self.pairs,
            if self.pairs == 1 { "" } else { "s" },
            shown.join("; "),
            if sets.len() > SHOWN { "; ..." } else { "" }
        )
    }
}

fn extend_runs(runs: &mut Vec<(u32, u32)>, rank: u32) {
    match runs.last_mut() {
        Some((_, last)) if last.checked_add(1) == Some(rank) => *last = rank,
        _ => runs.push((rank, rank)),
    }
}

fn microseconds(ns: u64) -> String {
    let hundredths = (ns + 5) / 10;
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

fn verdicts(explanation: &Explanation) -> String {
    let mut lines = Vec::new();
    for band in explanation.chosen.chunk_by(|a, b| a.min_bytes == b.min_bytes) {
        let sizes = match (Bytes(band[0].min_bytes), band[0].max_bytes.map(|most| Bytes(most + 1))) {
            (Bytes(0), None) => "every size".into(),
            (Bytes(0), Some(end)) => format!("under {end}"),
            (start, None) => format!("from {start}"),
            (start, Some(end)) => format!("from {start} to under {end}"),
        };
        lines.push(format!("  {sizes}: {}", band.iter().map(Path::label).collect::<Vec<_>>().join(" + ")));
    }
    lines.extend(explanation.chosen.is_empty().then(|| "  unreachable".into()));
    let width =
        explanation.candidates.iter().map(|candidate| candidate.label().chars().count()).max().unwrap_or(0);
    for candidate in &explanation.candidates {
        let score = candidate
            .score
            .zip(candidate.bandwidth_mbps)
            .map(|(ns, mbps)| format!("{} us, {}", microseconds(ns as u64), gigabits(mbps)));
        lines.push(format!(
            "    {:width$}  {:22}  {}",
            candidate.label(),
            score.unwrap_or("-".into()),
            candidate.reason
        ));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
