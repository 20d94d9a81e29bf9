//! What the layer above is told, during the call that it is given to.

use crate::Completion;
use weftline_btl::{Card, Fault, Flow, Header, Payload, PeerId, Placement};
use weftline_opal::Profile;
use weftline_selection::Candidate;

/// The best way to a peer, as selection found it. `rail` is the index of this worker's card.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Path {
    /// Its endpoint, which [`Bml::connect`](crate::Bml::connect) makes ready.
    Endpoint { rail: usize },
    /// A transport that matches tags, with the peer's end of it. Any other rail still serves its endpoint.
    Matching { rail: usize, module: usize, card: Box<Card> },
    /// There is none, and [`Bml::loss`](crate::Bml::loss) says why.
    None,
}

/// A peer that is used for the first time.
#[derive(Debug)]
pub struct Opened {
    /// What its address says.
    pub profile: Profile,
    /// How it is reached.
    pub path: Path,
}

/// Why a peer cannot be reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    /// No module reaches it, for these reasons.
    Unreachable(Vec<Candidate>),
    /// It could be reached, until this.
    Failed(Fault),
}

/// Receives active messages and completions. It always runs on the caller's thread.
pub trait Handler {
    /// A peer that was not in use has called.
    fn opened(&mut self, peer: PeerId, opened: Opened);

    /// An active message has arrived. Each peer's arrive once, whole, and in the order sent.
    fn message(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow;

    /// Asks where a large message's payload belongs. With an answer, [`Handler::placed`] follows instead.
    fn place(&mut self, _peer: PeerId, _header: Header, _length: usize) -> Option<Placement> {
        None
    }

    /// The payload is where [`Handler::place`] said.
    fn placed(&mut self, _peer: PeerId, _header: Header, _length: usize) {}

    /// The payload that was posted with `token` is free again.
    fn finished(&mut self, _peer: PeerId, _token: u64) {}

    /// A one-sided operation or a registration has ended.
    fn completed(&mut self, completion: Completion);

    /// The peer's endpoint has moved to its fallback, and so has other limits.
    fn rerouted(&mut self, _peer: PeerId) {}

    /// Whether anybody waits for a peer that no rail reaches. Only such a peer can time out. It is asked a few times
    /// a second.
    fn awaits(&mut self, peer: PeerId) -> bool;

    /// No path to the peer is left. Its buffers are free once [`Bml::close`](crate::Bml::close) has been called.
    fn lost(&mut self, peer: PeerId, fault: Fault);
}
