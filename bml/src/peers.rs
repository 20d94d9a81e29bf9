//! Which carrier serves each peer in use, and what became of those that are lost.

use crate::directory::Directory;
use crate::rma::Rma;
use crate::{Change, Handler, Loss, Opened, Path, PeerMap, ProgressEnv};
use slog::info;
use std::collections::VecDeque;
use weftline_btl::{Abilities, Address, Card, Fault, Flow, Header, Module, Payload, PeerId, Placement, Sink};
use weftline_opal::Profile;
use weftline_selection::{Route, select};

/// A carrier that reaches a peer, and the peer's end of its best rail.
pub struct CarrierRoute {
    pub carrier: usize,
    pub card: Card,
    pub is_connected: bool,
    /// What the carrier has said of the peer's end.
    pub end: Option<Fault>,
}

/// A peer in use.
pub struct Peer {
    /// The best first.
    pub ways: Vec<CarrierRoute>,
    pub loss: Option<Loss>,
}

/// What a poll has found that needs a carrier, and so waits until none is borrowed.
pub enum Task {
    Connect(PeerId, usize),
    Quiesce(PeerId, usize),
    Refuse(PeerId),
    Fail(PeerId, usize, Fault),
}

pub struct Peers {
    pub directory: Directory,
    pub in_use: PeerMap<Peer>,
    pub tasks: VecDeque<Task>,
    pub profile: Profile,
    /// For each of our cards, the index of its carrier, or of its module among those that match tags.
    pub carrier_of_card: Vec<usize>,
    pub world: ProgressEnv,
}

impl Peers {
    /// Chooses the paths to a peer, unless it is unknown or in use already.
    #[cold]
    pub fn open(&mut self, peer: PeerId) -> Option<Opened> {
        if self.in_use.get(peer).is_some() {
            return None;
        }
        let address = self.directory.address(peer)?;
        let profile = address.profile();
        let table = select(&self.profile, &profile, &self.world.map);
        for candidate in &table.candidates {
            let (component, reason) = (&candidate.component, &candidate.reason);
            info!(self.world.log, "examined {component} for {profile}: {reason}"; "rail" => &candidate.rail);
        }
        let Some(best) = table.routes.first() else {
            self.in_use
                .insert(peer, Peer { ways: Vec::new(), loss: Some(Loss::Unreachable(table.candidates)) });
            return Some(Opened { profile, path: Path::None });
        };
        if profile.worker != self.profile.worker {
            (self.world.observer)(
                address,
                Change::Connected { path: &self.profile.cards[best.local].label() },
            );
        }
        let (rail, card) = (best.local, &profile.cards[best.remote]);
        let path = if self.is_matching(best) {
            Path::Matching { rail, module: self.carrier_of_card[rail], card: Box::new(card.clone()) }
        } else {
            Path::Endpoint { rail }
        };
        self.in_use.insert(peer, Peer { ways: self.ways(&table.routes, &profile), loss: None });
        Some(Opened { profile, path })
    }

    fn is_matching(&self, route: &Route) -> bool {
        self.profile.cards[route.local].abilities.contains(Abilities::MATCHING)
    }

    fn ways(&self, routes: &[Route], theirs: &Profile) -> Vec<CarrierRoute> {
        let mut ways: Vec<CarrierRoute> = Vec::new();
        for route in routes.iter().filter(|route| !self.is_matching(route)) {
            let carrier = self.carrier_of_card[route.local];
            if ways.iter().all(|way| way.carrier != carrier) {
                ways.push(CarrierRoute {
                    carrier,
                    card: theirs.cards[route.remote].clone(),
                    is_connected: false,
                    end: None,
                });
            }
        }
        ways
    }

    pub fn live(&mut self, peer: PeerId) -> Option<&mut Peer> {
        self.in_use.get_mut(peer).filter(|state| state.loss.is_none())
    }
}

/// The sink of one carrier, which passes what arrives to the handler.
pub struct Dispatch<'a, H> {
    pub peers: &'a mut Peers,
    pub carrier: usize,
    pub handler: &'a mut H,
}

impl<H> Dispatch<'_, H> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> Dispatch<'_, H> {
        Dispatch { peers: self.peers, carrier: self.carrier, handler: self.handler }
    }
}

impl<H: Handler> Dispatch<'_, H> {
    /// Polls a module that loses nothing, and moves the one-sided operations over it on.
    #[inline(always)]
    pub fn poll(self, module: &mut dyn Module, rma: &mut Rma) -> bool {
        let mut sink = rma.before(self);
        let happened = module.poll(&mut sink);
        let handler = sink.above.handler;
        happened | (rma.has_work() && rma.progress(module, |completion| handler.completed(completion)))
    }
}

impl<H: Handler> Sink for Dispatch<'_, H> {
    #[inline(always)]
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.handler.message(peer, header, payload)
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        self.handler.place(peer, header, length)
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        self.handler.placed(peer, header, length);
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        self.handler.finished(peer, token);
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let peer = self.peers.directory.add(Address::from_bytes(address).ok()?);
        if let Some(opened) = self.peers.open(peer) {
            self.handler.opened(peer, opened);
        }
        // Closing a peer stops only the carriers that were chosen for it.
        self.peers.live(peer)?.ways.iter().find(|way| way.carrier == self.carrier)?;
        self.peers.tasks.push_back(Task::Connect(peer, self.carrier));
        Some(peer)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.peers.tasks.push_back(Task::Fail(peer, self.carrier, fault));
    }
}
