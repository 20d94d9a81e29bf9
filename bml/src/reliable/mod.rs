//! Rails that can fail are wrapped in one module that cannot.
//!
//! Each frame is numbered and kept until it is acknowledged. So a peer's frames may take several rails and
//! still be delivered in order, and when a rail fails, those that it held go again by the next.

mod connection;
mod dormant;
mod endpoint;
mod outage;
mod pool;
mod rails;
mod reads;
mod receive_window;
mod release;
mod send_window;
mod table;
mod wire;

use crate::ProgressEnv;
use std::time::Duration;
use table::{RailSink, Table};
use weftline_btl::{
    Address, Card, Exposed, Fault, Header, Limits, Module, Packed, Packer, PeerId, Reach, Read, Sent, Sink,
};

/// The modules that are not lossless, and an endpoint for each peer that they carry.
pub struct Reliable {
    // Dropped first: they may be reading the copies that the endpoints keep.
    modules: Vec<Box<dyn Module>>,
    table: Table,
}

impl Reliable {
    /// `module_of_card` gives, for each card in `address`, its index among `modules` if it has one.
    pub fn new(
        address: &Address,
        modules: Vec<Box<dyn Module>>,
        module_of_card: Vec<Option<usize>>,
        peer_timeout: Duration,
        world: ProgressEnv,
    ) -> Self {
        Self { modules, table: Table::new(address.profile(), module_of_card, peer_timeout, world) }
    }

    /// The modules, for watching their descriptors.
    pub fn modules(&self) -> &[Box<dyn Module>] {
        &self.modules
    }

    /// Does what one module cannot leave until the next poll, and sends whatever that makes possible.
    pub fn service_module(&mut self, module: usize) {
        self.modules[module].service(&mut RailSink { table: &mut self.table, module, above: None });
        self.table.progress(&mut self.modules, None);
    }

    /// Whether a poll may have something to deliver that no module will announce.
    pub fn has_pending(&self) -> bool {
        self.table.has_pending()
    }

    /// Whether [`Reliable::tick`] is due earlier than it said.
    #[inline]
    pub fn is_tick_due(&self) -> bool {
        self.table.is_tick_due
    }

    /// Connects failed rails again, closes idle connections and reports changes. Says how soon it is next due.
    pub fn tick(&mut self) -> Option<Duration> {
        let next = self.table.tick(&mut self.modules);
        self.table.progress(&mut self.modules, None);
        next
    }

    /// Whether no rail reaches a peer at present.
    pub fn is_cut_off(&self, peer: PeerId) -> bool {
        self.table.is_cut_off(peer)
    }

    /// Drops a peer's connections, as a fault would.
    pub fn cut(&mut self, peer: PeerId) {
        for (index, module) in self.modules.iter_mut().enumerate() {
            module.quiesce(peer);
            let mut sink = RailSink { table: &mut self.table, module: index, above: None };
            sink.down(peer, Fault::Rail("the connection was dropped on purpose".into()));
        }
    }

    /// When a tick has asked for it, gives up the peers that have been cut off and awaited for too long, and connects
    /// again to dormant ones that are awaited.
    #[inline]
    pub fn review_if_due(&mut self, is_awaited: impl FnMut(PeerId) -> bool) {
        if self.table.is_review_due {
            self.table.review(is_awaited);
        }
    }

    /// Tells every peer that the silence to come is no death. It comes after [`Module::flush`] has succeeded.
    pub fn send_close(&mut self) {
        for endpoint in self.table.endpoints() {
            endpoint.send_close(&mut self.modules);
        }
    }

    /// After that, moves the modules on with nobody above them, and says whether all that they took has left.
    pub fn drain(&mut self) -> bool {
        let mut is_done = true;
        for (index, module) in self.modules.iter_mut().enumerate() {
            if !module.flush() {
                module.poll(&mut RailSink { table: &mut self.table, module: index, above: None });
                is_done = false;
            }
        }
        is_done
    }
}

impl Module for Reliable {
    /// Peers see the rails' cards, and never this one.
    fn card(&self) -> Card {
        Card::new("reliable", Reach::Worker)
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.modules.iter_mut().try_for_each(|module| module.start(own))
    }

    fn connect(&mut self, peer: PeerId, address: &Address, _: &Card) {
        if let Some(endpoint) = self.table.open(peer, address) {
            endpoint.connect(&mut self.modules);
        }
    }

    fn limits(&self, peer: PeerId) -> Limits {
        self.table.get(peer).map_or(Limits::new(Limits::LEAST_FRAME, 0), |endpoint| endpoint.limits)
    }

    fn rail_in_use(&self, peer: PeerId) -> Option<usize> {
        self.table.get(peer)?.rails.card_in_use()
    }

    fn piece(&mut self, peer: PeerId, length: usize) -> usize {
        self.table.get_mut(peer).map_or(Limits::LEAST_FRAME, |endpoint| endpoint.piece(length))
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let sent = self.table.send(peer, |endpoint, copies| {
            // SAFETY: there is no token.
            unsafe { endpoint.send(*header, payload, None, &mut self.modules, copies) }
        });
        sent.unwrap_or(Sent::Retry)
    }

    fn send_packed(&mut self, peer: PeerId, header: &Header, most: usize, pack: Packer<'_>) -> Packed {
        let modules = &mut self.modules;
        let sent = self
            .table
            .send(peer, |endpoint, copies| endpoint.send_packed(*header, (most, pack), modules, copies));
        sent.unwrap_or(Packed::Retry)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        let sent = self.table.send(peer, |endpoint, copies| {
            // SAFETY: the promise is the same.
            unsafe { endpoint.send(*header, payload, Some(token), &mut self.modules, copies) }
        });
        sent.unwrap_or(Sent::Retry)
    }

    unsafe fn expose(&mut self, peer: PeerId, memory: *const [u8]) -> Option<Exposed> {
        // SAFETY: the promise is the same.
        unsafe { self.table.get(peer)?.rails.expose(&mut self.modules, memory) }
    }

    /// It takes any length.
    unsafe fn read(&mut self, peer: PeerId, key: &[u8], offset: usize, into: *mut [u8], token: u64) -> Read {
        let begun = self.table.send(peer, |endpoint, _| {
            // SAFETY: the promise is the same.
            unsafe { endpoint.reads.add(key.into(), offset, into, token) };
            endpoint.transmit(&mut self.modules);
        });
        begun.map_or(Read::Refused, |()| Read::Begun)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let mut happened = false;
        for (index, module) in self.modules.iter_mut().enumerate() {
            happened |=
                module.poll(&mut RailSink { table: &mut self.table, module: index, above: Some(sink) });
        }
        if self.table.has_pending() {
            happened |= self.table.progress(&mut self.modules, Some(sink));
        }
        happened
    }

    fn flush(&mut self) -> bool {
        self.table.request_acks()
    }

    fn arm(&mut self) -> bool {
        let mut may_sleep = !self.table.has_ending();
        for module in &mut self.modules {
            may_sleep &= module.arm();
        }
        may_sleep
    }

    fn disarm(&mut self) {
        for module in &mut self.modules {
            module.disarm();
        }
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.table.close(&mut self.modules, peer);
    }
}
