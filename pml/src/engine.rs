//! The engine's state, and the progress that drives it.

use crate::credit::Budget;
use crate::matcher::{Posted, Waiting};
use crate::offload::Offload;
use crate::peers::{Link, Peers};
use crate::receive::{Receive, Unexpected};
use crate::send::Outgoing;
use crate::senders::{Ending, Membership};
use crate::slots::Slots;
use crate::transfer::Transfers;
use crate::tuner::Protocol;
use crate::{Completion, Handle, Loss, Outcome, wire};
use slog::info;
use std::collections::VecDeque;
use std::time::Duration;
use weftline_bml::store::Store;
use weftline_bml::{Change, Surroundings};
use weftline_btl::{Address, Bytes, Card, Fault, Key, Module, PeerId};
use weftline_hook::Stack;
use weftline_mca_params::params;
use weftline_opal::{Abilities, Profile};
use weftline_selection::select;

params! {
    /// The parameters of the matching layer.
    pub struct Params: "pml" {
        /// Memory for messages that arrive before their receives. Past it, senders keep their data and send
        /// only envelopes, which count too but are always taken in. With 0, every send waits for its receive.
        unexpected_limit: Bytes = "256m";
        /// How a large message moves within a host: stream copies it twice through shared memory, direct has
        /// each end copy half straight between the buffers, pull has the receiver copy it all, and auto
        /// times all three and uses the fastest.
        large_protocol: Protocol = "auto";
        /// How long a peer that no path reaches is waited for, before the operations that need it fail.
        peer_timeout: Duration = "30s";
    }
}

/// What an engine is made from.
pub struct Setup<'a> {
    /// Its parameters.
    pub params: &'a Params,
    /// The number of peers that the address's credit was worked out for.
    pub peers: Option<u32>,
    /// Its worker's address.
    pub address: &'a Address,
    /// The modules, started.
    pub modules: Vec<Box<dyn Module>>,
    /// The modules that match tags themselves, started.
    pub matchers: Vec<Box<dyn weftline_mtl::Module>>,
    /// The hooks, which have wrapped all of those.
    pub hooks: Stack,
    /// For each card in the address, the index of the module that serves it, among those of its kind.
    pub carrier_of_card: Vec<usize>,
    /// The world.
    pub surroundings: Surroundings,
}

/// Set in the handles of sends.
pub(crate) const SEND: u64 = 1 << 63;

/// One worker's matcher and protocols, with the modules below them.
pub struct Engine {
    // Dropped first: a module may be reading or filling buffers that the core owns.
    pub(crate) modules: Vec<Box<dyn Module>>,
    pub(crate) core: Core,
}

/// Everything but the modules, so that it can be their sink while they are borrowed.
pub(crate) struct Core {
    // Dropped first, for the same reason as the modules.
    pub offload: Offload,
    pub hooks: Stack,
    pub peers: Peers,
    pub posted: Posted,
    pub waiting: Waiting,
    pub receives: Slots<Receive>,
    pub unexpected: Slots<Unexpected>,
    pub sends: Slots<Outgoing>,
    pub transfers: Transfers,
    pub completions: VecDeque<Completion>,
    pub budget: Budget,
    /// The peers that have been told that there is no credit.
    pub starved: VecDeque<PeerId>,
    pub store: Store,
    /// What the sink found to do that needs a module.
    pub chores: VecDeque<Chore>,
    pub closing: bool,
    /// The peers that have been lost, in order.
    pub lost: Vec<(Ending, PeerId)>,
    pub membership: Option<Membership>,
    pub world: Surroundings,
    pub profile: Profile,
    carrier_of_card: Vec<usize>,
}

pub(crate) enum Chore {
    Connect(PeerId, Box<Card>),
    Fail(PeerId, Fault),
    Start {
        transfer: u64,
    },
    FinishTransfer {
        transfer: u64,
    },
    Deregister(PeerId, Key),
    /// Frees a buffered send's copy, after its key has been taken back.
    Discard {
        send: u64,
    },
}

impl Engine {
    /// An engine with no peers yet.
    pub fn new(
        Setup { params, peers, address, modules, matchers, hooks, carrier_of_card, surroundings }: Setup<'_>,
    ) -> Self {
        let mut offload = Offload::default();
        offload.matchers = matchers;
        let core = Core {
            offload,
            hooks,
            peers: Peers::default(),
            posted: Posted::default(),
            waiting: Waiting::default(),
            receives: Slots::default(),
            unexpected: Slots::default(),
            sends: Slots::default(),
            transfers: Transfers::new(params.large_protocol),
            completions: VecDeque::new(),
            budget: Budget::new(params.unexpected_limit.0, peers),
            starved: VecDeque::new(),
            store: Store::default(),
            chores: VecDeque::new(),
            closing: false,
            lost: Vec::new(),
            membership: None,
            world: surroundings,
            profile: address.profile(),
            carrier_of_card,
        };
        Self { modules, core }
    }

    /// The hooks, to put around modules that open later.
    pub fn hooks(&mut self) -> &mut Stack {
        &mut self.core.hooks
    }

    /// What the engine was handed of the world.
    pub fn surroundings(&self) -> &Surroundings {
        &self.core.world
    }

    /// Takes more modules, started. `address` has their cards after the old ones, and `carrier_of_card` gives for
    /// each of those an index into `modules`.
    pub fn add_modules(
        &mut self,
        address: &Address,
        modules: Vec<Box<dyn Module>>,
        carrier_of_card: &[usize],
    ) {
        let first = self.modules.len();
        self.core.carrier_of_card.extend(carrier_of_card.iter().map(|carrier| first + carrier));
        self.modules.extend(modules);
        self.core.profile = address.profile();
    }

    /// Makes a peer known, without connecting. A worker that is known already keeps its number.
    pub fn add_peer(&mut self, address: Address) -> PeerId {
        self.core.peers.add(address)
    }

    /// A peer's address.
    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.core.peers.address(peer)
    }

    /// Why a peer cannot be reached, if it cannot.
    pub fn loss(&self, peer: PeerId) -> Option<&Loss> {
        self.core.peers.loss(peer)
    }

    /// The modules, for sleeping on.
    pub fn modules(&mut self) -> &mut [Box<dyn Module>] {
        &mut self.modules
    }

    /// Whether progress is due soon even if no module has news, so that a sleep must be short.
    pub fn has_deadlines(&self) -> bool {
        !(self.core.transfers.is_empty() && self.core.offload.matchers.is_empty())
    }

    /// Moves everything on as far as it goes without waiting, and says whether anything happened.
    #[inline]
    pub fn progress(&mut self) -> bool {
        let mut happened = false;
        for module in &mut self.modules {
            happened |= module.poll(&mut self.core);
        }
        if !self.core.offload.matchers.is_empty() {
            happened |= self.core.poll_matchers();
        }
        if !(self.core.chores.is_empty() && self.core.peers.busy.is_empty() && self.core.transfers.is_empty())
        {
            happened |= self.serve();
            happened |= self.drive_transfers();
        }
        happened
    }

    /// Does the chores and sends what is queued.
    #[inline(never)]
    pub(crate) fn serve(&mut self) -> bool {
        let mut happened = self.do_chores();
        let mut index = 0;
        while let Some(&peer) = self.core.peers.busy.get(index) {
            let (moved, idle) = self.pump(peer);
            happened |= moved;
            if idle {
                self.core.peers.busy.swap_remove(index);
            } else {
                index += 1;
            }
        }
        happened | self.do_chores()
    }

    /// Lets what a call has just queued leave with that call.
    #[inline(always)]
    pub(crate) fn serve_if_due(&mut self) {
        if !(self.core.chores.is_empty() && self.core.peers.busy.is_empty()) {
            self.serve();
        }
    }

    fn do_chores(&mut self) -> bool {
        let any = !self.core.chores.is_empty();
        while let Some(chore) = self.core.chores.pop_front() {
            match chore {
                Chore::Connect(peer, card) => self.connect(peer, &card),
                Chore::Fail(peer, fault) => self.fail(peer, fault),
                Chore::Start { transfer } => self.start_transfer(transfer),
                Chore::FinishTransfer { transfer } => self.finish_transfer(transfer),
                Chore::Discard { send } => _ = self.core.sends.remove(send),
                Chore::Deregister(peer, key) => {
                    self.core
                        .peers
                        .link(peer)
                        .into_iter()
                        .for_each(|link| self.modules[link.carrier].deregister(&key));
                }
            }
        }
        any
    }

    fn connect(&mut self, peer: PeerId, card: &Card) {
        let address = self.core.peers.address(peer).cloned();
        let (Some(link), Some(address)) = (self.core.peers.live(peer), address) else { return };
        let module = &mut self.modules[link.carrier];
        module.connect(peer, &address, card);
        let limits = module.limits(peer);
        link.eager = limits.eager.min(wire::LONGEST_EAGER);
        link.whole = limits.frame.min(link.eager);
    }

    /// Connects on first use. False if there is no such peer.
    #[inline(always)]
    pub(crate) fn touch(&mut self, peer: PeerId) -> bool {
        self.core.peers.link(peer).is_some() || {
            let known = self.core.open_link(peer);
            self.do_chores();
            known
        }
    }

    /// Ends a request that has no token, if it is complete.
    #[inline]
    pub fn take(&mut self, Handle(handle): Handle) -> Option<Outcome> {
        if handle & SEND == 0 { self.core.take_receive(handle) } else { self.core.take_send(handle & !SEND) }
    }

    /// Asks that a request end early. It still ends in the usual way, as cancelled if it had not matched.
    pub fn cancel(&mut self, Handle(handle): Handle) {
        if handle & SEND == 0 {
            self.core.cancel_receive(handle)
        } else {
            self.core.cancel_send(handle & !SEND)
        }
        self.serve_if_due();
    }

    /// The oldest ended request that has a token.
    #[inline]
    pub fn next_completion(&mut self) -> Option<Completion> {
        self.core.completions.pop_front()
    }

    /// Whether [`Engine::next_completion`] has one.
    #[inline]
    pub fn has_completions(&self) -> bool {
        !self.core.completions.is_empty()
    }
}

impl Core {
    /// Chooses the paths to a peer. The module hears of it in a chore.
    #[cold]
    pub fn open_link(&mut self, peer: PeerId) -> bool {
        let Some(mut theirs) = self.peers.address(peer).map(Address::profile) else { return false };
        let table = select(&self.profile, &theirs, &self.world.map);
        for candidate in &table.candidates {
            info!(self.world.log, "examined {} for {theirs}: {}", candidate.component, candidate.reason; "rail" => &candidate.rail);
        }
        self.hooks.connected(peer, theirs.rank);
        let link = match table.routes.first() {
            None => Link { loss: Some(Loss::Unreachable(table.candidates)), ..Link::default() },
            Some(route) => {
                let path = &self.profile.cards[route.local].label();
                self.peers
                    .address(peer)
                    .filter(|_| theirs.worker != self.profile.worker)
                    .iter()
                    .for_each(|address| (self.world.observer)(address, Change::Connected { path }));
                let (card, carrier) =
                    (theirs.cards.swap_remove(route.remote), self.carrier_of_card[route.local]);
                if card.abilities.contains(Abilities::MATCHING) {
                    self.peers
                        .open(peer, Link { matcher: Some(carrier), rail: route.local, ..Link::default() });
                    self.connect_matcher(peer, &card);
                    return true;
                }
                self.chores.push_back(Chore::Connect(peer, Box::new(card)));
                let (credit, account) = (i64::from(theirs.credit), self.budget.open_account());
                Link { carrier, rail: route.local, credit, patience: credit / 2, account, ..Link::default() }
            }
        };
        self.peers.open(peer, link);
        true
    }
}
