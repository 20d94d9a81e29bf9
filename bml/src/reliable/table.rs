//! The endpoints of all peers, and which of them have work or a timer.

use super::dormant::Dormant;
use super::endpoint::Endpoint;
use super::pool::{Pools, SWEEP_PERIOD};
use super::rails::{Modules, Rails};
use super::release;
use super::send_window::Copies;
use super::wire::{self, CONTROL, Sequence};
use crate::{PeerMap, ProgressEnv};
use slog::info;
use std::time::Duration;
use weftline_btl::{Address, Fault, Flow, Header, Payload, PeerId, Placement, Sink};
use weftline_opal::Profile;

pub struct Table {
    endpoints: PeerMap<Endpoint>,
    /// The peers with something to send or to deliver.
    pending: Vec<PeerId>,
    /// The peers that have a failed rail.
    timed: Vec<PeerId>,
    pools: Pools,
    dormant: Dormant,
    /// Whether a rail has failed or a pool has overflowed since the last tick.
    pub is_tick_due: bool,
    /// Whether a peer is cut off or dormant, and the caller has yet to say since the last tick who waits for it.
    pub is_review_due: bool,
    copies: Copies,
    profile: Profile,
    module_of_card: Vec<Option<usize>>,
    peer_timeout: u64,
    world: ProgressEnv,
}

impl Table {
    pub fn new(
        profile: Profile,
        module_of_card: Vec<Option<usize>>,
        peer_timeout: Duration,
        world: ProgressEnv,
    ) -> Self {
        Self {
            endpoints: PeerMap::default(),
            pending: Vec::new(),
            timed: Vec::new(),
            pools: Pools::default(),
            dormant: Dormant::default(),
            is_tick_due: false,
            is_review_due: false,
            copies: Copies::default(),
            profile,
            module_of_card,
            peer_timeout: peer_timeout.as_nanos().try_into().unwrap_or(u64::MAX),
            world,
        }
    }

    pub fn get(&self, peer: PeerId) -> Option<&Endpoint> {
        self.endpoints.get(peer)
    }

    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut Endpoint> {
        self.endpoints.get_mut(peer)
    }

    pub fn endpoints(&mut self) -> impl Iterator<Item = &mut Endpoint> {
        self.endpoints.iter_mut().map(|(_, endpoint)| endpoint)
    }

    /// Makes the endpoint if need be, and gives it unless it has ended.
    pub fn open(&mut self, peer: PeerId, address: &Address) -> Option<&mut Endpoint> {
        if self.endpoints.get(peer).is_none() {
            let rails = Rails::new(peer, address, &self.profile, &self.module_of_card, &self.world.map);
            self.endpoints.insert(peer, Endpoint::new(rails, self.peer_timeout));
        }
        self.mark_pending(peer).map(|(endpoint, _)| endpoint)
    }

    pub fn close(&mut self, modules: &mut Modules, peer: PeerId) {
        let Some(mut endpoint) = self.endpoints.remove(peer) else { return };
        endpoint.quiesce(modules);
        endpoint.has_ended = true;
        self.pools.update(&mut endpoint, modules);
        endpoint.send_window.discard(&mut self.copies);
    }

    /// Gives the endpoint unless it has ended, and has the next progress look at it.
    #[inline]
    fn mark_pending(&mut self, peer: PeerId) -> Option<(&mut Endpoint, &mut Copies)> {
        let endpoint = self.endpoints.get_mut(peer).filter(|endpoint| !endpoint.has_ended)?;
        if !endpoint.is_pending {
            endpoint.is_pending = true;
            self.pending.push(peer);
        }
        Some((endpoint, &mut self.copies))
    }

    #[inline]
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether the layer above has yet to hear of a peer's end.
    pub fn has_ending(&self) -> bool {
        self.pending.iter().filter_map(|&peer| self.get(peer)).any(|endpoint| endpoint.ending.is_some())
    }

    /// Lends a peer's endpoint for sending, and has the next progress look at it if that leaves work.
    #[inline]
    pub fn send<T>(&mut self, peer: PeerId, send: impl FnOnce(&mut Endpoint, &mut Copies) -> T) -> Option<T> {
        let endpoint = self.endpoints.get_mut(peer)?;
        let sent = send(endpoint, &mut self.copies);
        if endpoint.has_work() {
            self.mark_pending(peer);
        }
        Some(sent)
    }

    /// Asks each peer that has yet to acknowledge something, and says whether there is none.
    pub fn request_acks(&mut self) -> bool {
        let waiting = self.endpoints.iter().filter(|(_, endpoint)| !endpoint.send_window.is_empty());
        let mut is_settled = true;
        for peer in waiting.map(|(peer, _)| peer).collect::<Vec<_>>() {
            if let Some((endpoint, _)) = self.mark_pending(peer) {
                endpoint.send_window.request_ack();
                is_settled = false;
            }
        }
        is_settled
    }

    /// Moves each pending endpoint on. Without the layer above, what only that may hear of waits.
    pub fn progress(&mut self, modules: &mut Modules, mut above: Option<&mut dyn Sink>) -> bool {
        let mut happened = false;
        self.pending.retain(|&peer| {
            let Some(endpoint) = self.endpoints.get_mut(peer) else { return false };
            while let Some(&module) = endpoint.receive_window.late_writers.last() {
                modules[module].quiesce(peer);
                endpoint.fail_over(
                    module,
                    Fault::Rail("the peer stopped using this rail".into()),
                    (self.world.clock)(),
                );
                self.timed.push(peer);
                self.is_tick_due = true;
            }
            endpoint.rails.dial_those_due(modules);
            if let Some(above) = above.as_deref_mut() {
                if endpoint.ending.is_some() {
                    endpoint.quiesce(modules);
                }
                happened |= endpoint.deliver(above, &mut self.copies);
            }
            let was_releasing = endpoint.is_releasing && !endpoint.has_ended;
            let lacks_room = was_releasing && release::advance(endpoint, modules);
            happened |= endpoint.transmit(modules);
            if endpoint.limits.connections.is_some() {
                self.is_tick_due |= self.pools.update(endpoint, modules);
            }
            if was_releasing && endpoint.rails.is_dormant() {
                self.is_tick_due |= self.dormant.insert(peer);
            }
            endpoint.is_pending = above.is_none() || endpoint.has_work() || lacks_room;
            endpoint.is_pending
        });
        happened
    }

    pub fn is_cut_off(&self, peer: PeerId) -> bool {
        self.get(peer).is_some_and(Endpoint::is_cut_off)
    }

    pub fn review(&mut self, mut is_awaited: impl FnMut(PeerId) -> bool) {
        let now = (self.world.clock)();
        for index in 0..self.timed.len() {
            let peer = self.timed[index];
            if self.is_cut_off(peer)
                && let Some((endpoint, _)) = self.mark_pending(peer)
            {
                endpoint.review(is_awaited(peer), now);
            }
        }
        for peer in self.dormant.take_turn(now) {
            match self.mark_pending(peer) {
                Some((endpoint, _)) if endpoint.rails.is_dormant() && is_awaited(peer) => {
                    endpoint.rails.wake()
                }
                Some((endpoint, _)) if endpoint.rails.is_dormant() => {}
                _ => self.dormant.remove(peer),
            }
        }
        self.is_review_due = false;
    }

    /// Says how soon it is next due.
    pub fn tick(&mut self, modules: &mut Modules) -> Option<Duration> {
        let now = (self.world.clock)();
        let observer = self.world.observer.clone();
        let mut timed = std::mem::take(&mut self.timed);
        timed.sort_unstable();
        timed.dedup();
        timed.retain(|&peer| self.get(peer).is_some_and(Endpoint::needs_timer));
        let due =
            timed.iter().filter_map(|&peer| Some(self.mark_pending(peer)?.0.tick(now, modules, &observer)));
        let due = due.min();
        let next_sweep = self.pools.sweep(&mut self.endpoints, modules, now).then_some(now + SWEEP_PERIOD);
        let next = [due, next_sweep, self.dormant.next_tick(now)].into_iter().flatten().min();
        self.is_review_due = self.dormant.is_due(now) || timed.iter().any(|&peer| self.is_cut_off(peer));
        self.timed = timed;
        self.is_tick_due = false;
        next.map(|next| Duration::from_nanos(next.saturating_sub(now)))
    }
}

/// The sink of one module. Without the layer above, it takes only faults.
pub struct RailSink<'a> {
    pub table: &'a mut Table,
    pub module: usize,
    pub above: Option<&'a mut dyn Sink>,
}

impl Sink for RailSink<'_> {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        if let Some(above) = self.above.as_deref_mut()
            && let Some((endpoint, copies)) = self.table.mark_pending(peer)
            && endpoint.hear(self.module, header)
        {
            endpoint.receive_window.receive(peer, header, payload, above, &mut copies.store);
            if endpoint.receive_window.is_overrun() {
                endpoint.end(Fault::Peer("it sent more than its flow-control window allows".into()));
            }
        }
        Flow::Continue
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        if wire::has(header, CONTROL) {
            return None;
        }
        let (endpoint, _) = self.table.mark_pending(peer)?;
        endpoint.receive_window.place(peer, self.module, header, length, self.above.as_deref_mut()?)
    }

    fn placed(&mut self, peer: PeerId, header: Header, _: usize) {
        if let Some((endpoint, _)) = self.table.mark_pending(peer) {
            endpoint.hear(self.module, header);
            endpoint.receive_window.complete(Some(self.module), header);
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        if let Some((endpoint, _)) = self.table.mark_pending(peer) {
            endpoint.send_window.finish_post(Sequence::from_token(token));
        }
    }

    fn read_ended(&mut self, peer: PeerId, token: u64, is_whole: bool) {
        if let Some((endpoint, _)) = self.table.mark_pending(peer) {
            endpoint.reads.end_piece(self.module, token, is_whole);
        }
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let peer = self.above.as_deref_mut()?.introduced(address)?;
        let endpoint = self.table.open(peer, &Address::from_bytes(address).ok()?)?;
        endpoint.rails.of_module(self.module)?.connection.accept();
        Some(peer)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        let ProgressEnv { clock, log, .. } = self.table.world.clone();
        let Some((endpoint, _)) = self.table.mark_pending(peer) else { return };
        if release::is_expected(endpoint, self.module) && matches!(fault, Fault::Hangup(_) | Fault::Rail(_)) {
            release::finish(endpoint, self.module);
            // The next progress lists it if it is dormant.
            endpoint.is_releasing = true;
            return;
        }
        info!(log, "lost a rail to rank {}: {fault}", endpoint.rails.address.rank());
        endpoint.fail_over(self.module, fault, clock());
        self.table.timed.push(peer);
        self.table.is_tick_due = true;
    }
}
