//! The receiver's side: the posted receives, the unexpected messages, and the budget for those.

mod arrival;
mod posted;
mod request;
mod unexpected;

pub use request::{Body, MatchedOffer, Receive, Stage, Unexpected};

use crate::credit::{Account, Budget};
use crate::matcher::{Pattern, Posted, Waiting};
use crate::outbox::Outbox;
use crate::records::Records;
use crate::types::{Failure, Outcome};
use posted::Unmatched;
use std::collections::VecDeque;
use weftline_bml::PeerMap;
use weftline_bml::slots::Slots;
use weftline_bml::store::Store;
use weftline_btl::{Flow, PeerId};
use weftline_mtl::Claimed;

/// An eager message whose later pieces are still to come.
#[derive(Clone, Copy)]
struct Partial {
    into: Destination,
    offset: usize,
    length: usize,
}

#[derive(Clone, Copy)]
enum Destination {
    Receive(u64),
    Unexpected(u64),
}

/// A peer that can still send.
#[derive(Default)]
struct Origin {
    account: Account,
    partial: Option<Partial>,
    /// The send that the next eager message belongs to, if that is synchronous.
    synchronous: Option<u64>,
    /// Counts the probes that have named it in vain.
    probes: u32,
    /// That count and the one for any source, added up, when somebody last asked whether the peer is awaited.
    probes_seen: u32,
}

pub struct Receiver {
    pub receives: Records<Receive, 0>,
    /// The receives that wait for a message. Those in the table were posted before those in the list.
    hashed: Posted,
    latest: VecDeque<(Pattern, Unmatched)>,
    unexpected: Slots<Unexpected>,
    waiting: Waiting,
    origins: PeerMap<Origin>,
    budget: Budget,
    /// The peers that have been told that there is no credit.
    starved: VecDeque<PeerId>,
    store: Store,
    is_closing: bool,
    probes_of_any_source: u32,
    /// For whoever fetches data.
    pub matched_offers: VecDeque<MatchedOffer>,
    /// For their modules: the claimed messages that nobody will receive.
    pub discarded: Vec<Claimed>,
}

impl Receiver {
    pub fn new(budget: Budget) -> Self {
        Self {
            receives: Records::default(),
            hashed: Posted::default(),
            latest: VecDeque::new(),
            unexpected: Slots::default(),
            waiting: Waiting::default(),
            origins: PeerMap::default(),
            budget,
            starved: VecDeque::new(),
            store: Store::default(),
            is_closing: false,
            probes_of_any_source: 0,
            matched_offers: VecDeque::new(),
            discarded: Vec::new(),
        }
    }

    /// A peer behind a transport that matches needs no credit.
    pub fn open(&mut self, peer: PeerId, needs_credit: bool) {
        let account = if needs_credit { self.budget.open_account() } else { Account::default() };
        self.origins.insert(peer, Origin { account, ..Origin::default() });
    }

    /// Whether a peer is open, and can still send.
    #[inline(always)]
    pub fn hears(&self, peer: PeerId) -> bool {
        self.origins.get(peer).is_some()
    }

    /// From now on, a peer's frames are ignored. Its credit goes to the others.
    pub fn stop_hearing(&mut self, peer: PeerId, outbox: &mut Outbox) {
        if let Some(mut origin) = self.origins.remove(peer) {
            self.budget.close_account(&mut origin.account);
            self.feed_starved(outbox);
        }
    }

    /// A probe has found nothing, and so may be waiting.
    pub fn count_probe(&mut self, pattern: Pattern) {
        let probes = match pattern.source() {
            Some(peer) => self.origins.get_mut(peer).map(|origin| &mut origin.probes),
            None => Some(&mut self.probes_of_any_source),
        };
        if let Some(probes) = probes {
            *probes = probes.wrapping_add(1);
        }
    }

    /// Whether closing, a receive, or a probe since the last such call may be waiting for this peer.
    pub fn awaits(&mut self, peer: PeerId) -> bool {
        self.hash_latest();
        let Some(origin) = self.origins.get_mut(peer) else { return self.is_closing };
        let probes = origin.probes.wrapping_add(self.probes_of_any_source);
        let was_probed = std::mem::replace(&mut origin.probes_seen, probes) != probes;
        let needs_peer = |receive: &Receive| match receive.stage {
            Stage::Posted(pattern) => pattern.source().is_none_or(|source| source == peer),
            Stage::Matched(source) | Stage::Offloaded(source, _) | Stage::Claimed(source) => source == peer,
            Stage::Ended => false,
        };
        self.is_closing || was_probed || self.receives.iter().any(needs_peer)
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// What a receive asks for, if it has not matched yet.
    pub fn posted_pattern(&mut self, key: u64) -> Option<Pattern> {
        match self.receives.get(key)?.stage {
            Stage::Posted(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// Nothing may be using its buffer any more.
    pub fn fail(&mut self, key: u64, failure: Failure, outbox: &mut Outbox) {
        if let Some(pattern) = self.posted_pattern(key) {
            self.unpost(key, pattern);
        }
        self.finish(key, Outcome::failed(failure), outbox);
    }

    /// A caller without a room is waiting for just this, and should not be kept for other frames.
    #[inline(always)]
    pub fn finish(&mut self, key: u64, outcome: Outcome, outbox: &mut Outbox) -> Flow {
        let Some(receive) = self.receives.get(key) else { return Flow::Continue };
        receive.stage = Stage::Ended;
        let Some(room) = self.receives.finish(key, outcome) else { return Flow::Pause };
        outbox.completions.push_back(room);
        Flow::Continue
    }

    /// The outcome of a receive that has ended.
    #[inline(always)]
    pub fn take(&mut self, key: u64) -> Option<Outcome> {
        match self.receives.get(key).map(|receive| receive.stage) {
            Some(Stage::Ended) => self.receives.remove(key),
            Some(_) => None,
            None => Some(Outcome::failed(Failure::Stale)),
        }
    }

    /// Gives credit to the peers that were told that there is none, for as long as the budget allows.
    #[cold]
    fn feed_starved(&mut self, outbox: &mut Outbox) {
        while let Some(&peer) = self.starved.front() {
            if self.origins.get(peer).is_some_and(|origin| !self.budget.can_revive(&origin.account)) {
                break;
            }
            self.starved.pop_front();
            self.grant(peer, outbox);
        }
    }

    #[cold]
    fn grant(&mut self, peer: PeerId, outbox: &mut Outbox) {
        let Some(origin) = self.origins.get_mut(peer) else { return };
        outbox.queue_control(peer, self.budget.grant(&mut origin.account));
        if origin.account.is_starved() {
            self.starved.push_back(peer);
        }
    }
}
