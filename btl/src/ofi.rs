//! `ofi`: libfabric's reliable datagram endpoints, one module for each domain.

use crate::rdma::{self, Channel, Exchange, Remote, Wire};
use crate::{
    Address, Bytes, Card, Component, Environment, Exposed, Fault, Header, Limits, Module, ParamError, PeerId,
    Read, Registry, Sent, Sink, Unavailable, params,
};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;
use weftline_common_ofi::{Hub, HubEvent, Need, Operation, Region};
use weftline_opal::Alarm;
use weftline_opal::memory::Access;
use zerocopy::IntoBytes;

params! {
    struct Params: "btl_ofi" {
        /// Largest message sent without waiting for its receive.
        eager_limit: Bytes = "32k", in 0..=1 << 20;
    }
}

inventory::submit! {
    // SAFETY: an exchange reports each buffer once, and the hub settles a link before its peer is reported.
    unsafe { Component::new("ofi", declare, open).trusted() }
}

fn declare(params: &mut Registry) -> Result<(), ParamError> {
    weftline_common_ofi::declare(params)?;
    Params::declare(params)
}

fn open(env: &Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    let eager_limit = Params::read(env.params)?.eager_limit.get();
    let module = |hub| {
        Ok(Box::new(Ofi { hub, exchanges: Vec::new(), busy: Vec::new(), alarm: Alarm::new()?, eager_limit })
            as _)
    };
    weftline_common_ofi::open(env, Need::Reads)?.into_iter().map(module).collect()
}

struct Ofi {
    /// The purpose of a read is its id.
    hub: Hub<u32>,
    /// One for each link.
    exchanges: Vec<Exchange<Region>>,
    /// The links with something to send or to deliver.
    busy: Vec<usize>,
    alarm: Alarm,
    eager_limit: usize,
}

/// A hub, and one of its links.
struct Sender<'a>(&'a mut Hub<u32>, usize);

impl Channel for Sender<'_> {
    type Region = Region;

    fn emit(&mut self, wire: Wire, payload: &[u8]) -> bool {
        self.0.emit(self.1, [wire.as_bytes(), payload])
    }

    fn register(&mut self, memory: *const [u8], access: Access) -> io::Result<(Arc<Region>, Remote)> {
        if !self.0.can_read(self.1) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let region = self.0.register(memory, access)?;
        let (address, key) = region.remote(memory.addr());
        Ok((region, Remote { address, key }))
    }

    unsafe fn read(
        &mut self,
        id: u32,
        into: *mut [u8],
        region: &Region,
        Remote { address, key }: Remote,
    ) -> bool {
        let number = self.0.reserve(self.1, id);
        // SAFETY: the promise is the same.
        let started = self.0.alias(self.1).is_some()
            && unsafe { self.0.start(number, Operation::Read { into, region, address, key }) };
        if !started {
            self.0.release(number);
        }
        started
    }
}

impl Ofi {
    fn exchange(exchanges: &mut Vec<Exchange<Region>>, link: usize) -> &mut Exchange<Region> {
        if exchanges.len() <= link {
            exchanges.resize_with(link + 1, || Exchange::new(None));
        }
        &mut exchanges[link]
    }

    fn with_link<T>(
        &mut self,
        peer: PeerId,
        action: impl FnOnce(&mut Exchange<Region>, &mut Sender<'_>) -> T,
    ) -> Option<T> {
        let link = self.hub.link(peer)?;
        Some(action(Self::exchange(&mut self.exchanges, link), &mut Sender(&mut self.hub, link)))
    }

    fn close(&mut self, link: usize) {
        // Dropped only once the provider has let go of the buffers that it holds.
        let _ended = self.hub.close(link);
        *Self::exchange(&mut self.exchanges, link) = Exchange::new(None);
    }

    fn hear(&mut self, news: HubEvent, sink: &mut dyn Sink) {
        let link = match news {
            HubEvent::Caller(link) => {
                return match self.hub.address(link).and_then(|address| sink.introduced(address.as_bytes())) {
                    Some(peer) => self.hub.assign(link, peer),
                    None => self.close(link),
                };
            }
            HubEvent::Down(link, fault) => {
                self.close(link);
                // Only the layer above knows whether the peer has finished.
                let fault = if fault == Fault::Closed {
                    Fault::Hangup("the connection was closed".into())
                } else {
                    fault
                };
                if let Some(peer) = self.hub.peer(link) {
                    sink.down(peer, fault.clone());
                }
                return;
            }
            HubEvent::Datagram(link, datagram) => {
                let (exchange, mut peer) = (Self::exchange(&mut self.exchanges, link), self.hub.peer(link));
                self.hub
                    .read(datagram, |bytes| exchange.receive(bytes, &mut peer, sink))
                    .unwrap_or_else(|violation| self.hub.fail(link, violation.into()));
                link
            }
            HubEvent::Ended(number, completion) => {
                let Some((link, id)) = self.hub.release(number) else { return };
                match completion.error {
                    None => self.exchanges[link].read_finished(id),
                    Some(error) => self.hub.fail(link, Fault::Rail(error.to_string())),
                }
                link
            }
        };
        if (self.exchanges[link].has_output() || self.exchanges[link].has_arrivals())
            && !self.busy.contains(&link)
        {
            self.busy.push(link);
        }
    }

    /// Without a sink, what has arrived waits.
    fn progress_busy_links(&mut self, mut sink: Option<&mut dyn Sink>) {
        self.busy.retain(|&link| {
            let exchange = &mut self.exchanges[link];
            exchange.pump(&mut Sender(&mut self.hub, link));
            if let (Some(peer), Some(sink)) = (self.hub.peer(link), sink.as_deref_mut()) {
                exchange.deliver(peer, sink);
            }
            exchange.has_output() || exchange.has_arrivals()
        });
    }
}

impl Module for Ofi {
    fn card(&self) -> Card {
        self.hub.card()
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.alarm.set(Instant::now());
        self.hub.present(own)
    }

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.hub.connect(peer, address, card);
    }

    fn is_answering(&self, peer: PeerId) -> bool {
        self.hub.link(peer).is_some_and(|link| self.hub.is_alive(link))
    }

    fn limits(&self, _: PeerId) -> Limits {
        rdma::limits(self.eager_limit)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.with_link(peer, |exchange, sender| exchange.send(header, payload, sender)).unwrap_or(Sent::Retry)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        self.with_link(peer, |exchange, sender| unsafe { exchange.post(header, payload, token, sender) })
            .unwrap_or(Sent::Retry)
    }

    unsafe fn expose(&mut self, peer: PeerId, memory: *const [u8]) -> Option<Exposed> {
        self.with_link(peer, |_, sender| rdma::expose(memory, sender))?
    }

    unsafe fn read(&mut self, peer: PeerId, key: &[u8], offset: usize, into: *mut [u8], token: u64) -> Read {
        // SAFETY: the promise is the same.
        self.with_link(peer, |exchange, sender| unsafe {
            exchange.reads.begin((key, offset), into, token, sender)
        })
        .unwrap_or(Read::Retry)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let happened = self.hub.poll() | !self.hub.news().is_empty();
        while let Some(news) = self.hub.news().pop_front() {
            self.hear(news, sink);
        }
        self.progress_busy_links(Some(sink));
        happened
    }

    fn flush(&mut self) -> bool {
        self.hub.flush() && self.exchanges.iter().all(Exchange::is_settled)
    }

    fn arm(&mut self) -> bool {
        self.hub.news().is_empty()
    }

    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.alarm.as_fd())
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        self.alarm.take();
        self.alarm.set(self.hub.visit());
        while let Some(HubEvent::Down(..) | HubEvent::Ended(..)) = self.hub.news().front() {
            if let Some(news) = self.hub.news().pop_front() {
                self.hear(news, sink);
            }
        }
        self.progress_busy_links(None);
    }

    fn quiesce(&mut self, peer: PeerId) {
        if let Some(link) = self.hub.link(peer) {
            self.close(link);
        }
    }
}
