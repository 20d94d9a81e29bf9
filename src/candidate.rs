//! What selection made of one way to a peer.

use serde::Serialize;
use weftline_opal::label;

/// The size at which candidates are scored.
const SCORED_BYTES: u64 = 8;

/// The verdict on one module or component.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// `btl` or `mtl`.
    pub framework: String,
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

impl Candidate {
    /// The name for messages, such as `tcp/eth0` or `sm`.
    pub fn label(&self) -> String {
        label(&self.framework, &self.component, self.rail.as_deref())
    }

    pub(crate) fn new(
        candidate: weftline_selection::Candidate,
        routes: &[weftline_selection::Route],
    ) -> Self {
        let route = candidate.route.and_then(|index| routes.get(index));
        Self {
            framework: candidate.framework,
            component: candidate.component,
            rail: candidate.rail,
            score: route.map(|route| route.cost(SCORED_BYTES) as f64),
            bandwidth_mbps: route.map(|route| route.bandwidth_mbps),
            reason: candidate.reason,
        }
    }
}
