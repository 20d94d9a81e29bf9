//! Why a peer's messages take the paths that they do.

use crate::{Address, Rank};
use serde::Serialize;
use weftline_selection::select;

/// The size at which candidates are scored.
const SCORED_BYTES: u64 = 8;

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

/// The verdict on one module or component.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The component.
    pub component: String,
    /// The port or interface, unless the component has none here.
    pub rail: Option<String>,
    /// The estimated nanoseconds for an 8-byte message, if it reaches the peer.
    pub score: Option<f64>,
    /// Megabits a second, if it reaches the peer.
    pub bandwidth_mbps: Option<u32>,
    /// Why it was chosen, kept as a fallback, or rejected.
    pub reason: String,
}

fn label(component: &str, rail: Option<&str>) -> String {
    rail.filter(|rail| *rail != component)
        .map_or_else(|| component.into(), |rail| format!("{component}/{rail}"))
}

impl Path {
    /// The name for messages, such as `tcp/eth0` or `sm`.
    pub fn label(&self) -> String {
        label(&self.component, Some(&self.rail))
    }
}

impl Candidate {
    /// The name for messages, such as `tcp/eth0` or `sm`.
    pub fn label(&self) -> String {
        label(&self.component, self.rail.as_deref())
    }

    pub(crate) fn new(
        candidate: weftline_selection::Candidate,
        routes: &[weftline_selection::Route],
    ) -> Self {
        let route = candidate.route.and_then(|index| routes.get(index));
        Self {
            component: candidate.component,
            rail: candidate.rail,
            score: route.map(|route| route.cost(SCORED_BYTES).round()),
            bandwidth_mbps: route.map(|route| route.bandwidth_mbps),
            reason: candidate.reason,
        }
    }
}

/// The choice that the worker at `from` makes for the one at `to`, by the very function that it uses.
pub fn explain(from: &Address, to: &Address) -> Explanation {
    let (ours, theirs) = (from.profile(), to.profile());
    let table = select(&ours, &theirs);
    let mut chosen = Vec::new();
    for (index, band) in table.bands.iter().enumerate() {
        chosen.extend(band.routes.iter().map(|&route| &table.routes[route]).map(|route| Path {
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
