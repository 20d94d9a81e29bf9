//! How a hub's connections come and go, and the datagrams that it exchanges for that.
//!
//! Each datagram carries its connection's epoch, so that nothing from an old one is taken for new.

mod control;

use super::{Datagram, Hub, HubEvent};
use crate::Completion;
use crate::liveness::Probe;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use weftline_opal::connector::{Connector, Epoch, Policy, Step};
use weftline_opal::memory::SLOT;
use weftline_opal::{Address, Card, Fault, PeerId, Reach};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const ROUND: Duration = Duration::from_millis(250);
/// A new host is probed at once, to learn whether a firewall lets probes through, but only so many in a round.
const MOST_FIRST_PROBES: usize = 64;

/// The kinds of datagram. All but the first are also bits of [`ProviderLink::pending_control`].
pub const DATA: u16 = 0;
/// These two hold the receiver's id and the sender's index for the link. A hello adds its address.
const HELLO: u16 = 1;
const WELCOME: u16 = 2;
/// Asks to be told once everything sent so far has arrived.
pub const PING: u16 = 4;
const PONG: u16 = 8;
/// The sender has given up the connection.
const RESET: u16 = 16;
/// The sender will send nothing more. It is answered with the same.
const CLOSE: u16 = 32;

/// What a card holds.
#[derive(Serialize, Deserialize)]
pub struct Contact {
    /// Random, and known only within the job.
    pub id: u64,
    pub name: Vec<u8>,
    pub probe_address: Option<SocketAddr>,
    pub process: u32,
}

/// How each datagram begins.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Prefix {
    from: u64,
    /// The `DATA` datagrams sent before this one. Receives may end in any order.
    sent: u32,
    epoch: Epoch,
    pub kind: u16,
}

#[derive(Default)]
pub struct SignsOfLife {
    /// Whether a datagram has come since the last round.
    pub has_heard: bool,
    /// The rounds for which a ping has been unanswered, or `None` if none is out.
    pub unanswered: Option<u32>,
    pub probe_address: Option<SocketAddr>,
    pub probe: Option<Probe>,
    /// Whether the peer's kernel has answered the last probe.
    pub is_alive: bool,
}

#[derive(Default)]
pub struct ProviderLink {
    /// The provider's number for the peer.
    pub number: Option<u64>,
    pub is_open: bool,
    pub sent: u32,
    /// The send buffers that the provider has for it.
    pub slots: usize,
    /// Counts what the provider has taken, and how much of that the peer has been asked about and has confirmed.
    pub taken: u64,
    pub asked: u64,
    pub confirmed: u64,
    peer: Option<PeerId>,
    address: Option<Address>,
    id: u64,
    /// The peer's index for this link, once it has answered.
    pub alias: Option<u64>,
    pending_control: u16,
    pub received: u32,
    /// The datagrams that have overtaken another, and what was received when a round last found some.
    pub early: Vec<(Prefix, Datagram)>,
    pub stuck_at: Option<u32>,
    ping: u64,
    pub opened: Option<Instant>,
    pub signs: SignsOfLife,
    /// A failure waits a round, in which a close datagram may yet be read.
    pub pending_failure: Option<Fault>,
    pub has_failed: bool,
    pub is_gone: bool,
    is_neighbour: bool,
    has_sent_close: bool,
}

impl ProviderLink {
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.alias.is_some() && !self.has_failed
    }

    pub fn suspect(&mut self, fault: Fault) {
        if self.is_open {
            self.pending_failure.get_or_insert(fault);
        }
    }
}

pub fn no_answer() -> Fault {
    Fault::Rail("cannot connect: no answer".into())
}

/// A hello is repeated each round.
pub fn connector(timeout: Duration) -> Connector<()> {
    let attempts = (timeout.as_millis() / ROUND.as_millis()).try_into().unwrap_or(u32::MAX);
    let policy = Policy { window: 0, target_window: 0, timeout, attempts, is_connectionless: true };
    Connector::new(policy, Instant::now())
}

impl<P> Hub<P> {
    /// Gives the worker's address, which a hello must hold.
    pub fn present(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        if own.as_bytes().len() > SLOT - 64 {
            return Err(Fault::Rail(
                "this host has too many rails for libfabric's handshake; exclude some interfaces".into(),
            ));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn prefix(&self, link: usize, kind: u16) -> Prefix {
        Prefix { from: self.id, sent: self.links[link].sent, epoch: self.connector.epoch(link), kind }
    }

    /// The peer's number, once it has one.
    #[inline]
    pub fn peer(&self, link: usize) -> Option<PeerId> {
        self.links.get(link)?.peer
    }

    /// The peer's address.
    pub fn address(&self, link: usize) -> Option<&Address> {
        self.links[link].address.as_ref()
    }

    /// The peer's own index for the link, while it can be sent to.
    #[inline]
    pub fn alias(&self, link: usize) -> Option<u64> {
        self.links[link].alias.filter(|_| !self.links[link].has_failed)
    }

    /// Whether the link has failed, and is yet to be closed.
    #[inline]
    pub fn has_failed(&self, link: usize) -> bool {
        self.links[link].has_failed
    }

    /// Whether the peer's memory may be read. Some releases of `shm` crash on a read within one process.
    pub fn can_read(&self, link: usize) -> bool {
        !self.links[link].is_neighbour
    }

    /// Whether the peer's kernel says that its process exists.
    pub fn is_alive(&self, link: usize) -> bool {
        self.links[link].signs.is_alive
    }

    /// Gives a caller its number.
    pub fn assign(&mut self, link: usize, peer: PeerId) {
        self.links.assign(link, peer);
        self.links[link].peer = Some(peer);
    }

    /// Calls a peer, unless it has called us. Gives the link.
    pub fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) -> usize {
        let link = self.links.of_worker(address.worker());
        self.assign(link, peer);
        if !self.links[link].is_open {
            self.open_link(link, address, card);
            let now = Instant::now();
            self.connector.request(link, (), now);
            self.dispatch(now);
        }
        link
    }

    /// Does what the connector has due. A link that is failing is left to do so for its own reason.
    pub(super) fn dispatch(&mut self, now: Instant) {
        while let Some(step) = self.connector.next_step(now) {
            match step {
                Step::Dial(link) if !self.links[link].has_failed => {
                    self.connector.offer(link);
                    self.queue_control(link, HELLO);
                }
                Step::Unanswered(link) if self.links[link].pending_failure.is_none() => {
                    self.fail(link, no_answer())
                }
                _ => {}
            }
        }
        self.send_pending_control();
    }

    fn open_link(&mut self, index: usize, address: &Address, card: &Card) {
        // The provider may take descriptors for each peer, and would report their lack as a lost connection.
        if index.is_multiple_of(16) {
            weftline_opal::limits::leave_descriptors(weftline_opal::limits::WORKER_DESCRIPTORS);
        }
        let link = &mut self.links[index];
        (link.is_open, link.address, link.opened, link.pending_control) =
            (true, Some(address.clone()), Some(Instant::now()), 0);
        let Ok(Contact { id, name, probe_address, process }) = postcard::from_bytes(&card.contact) else {
            return self.fail(index, Fault::Rail("the address that the peer published is damaged".into()));
        };
        link.id = id;
        link.signs = SignsOfLife { probe_address, ..SignsOfLife::default() };
        let untried = probe_address.filter(|address| !self.open_hosts.contains(&address.ip()));
        if let Some(address) = untried.filter(|_| self.first_probes < MOST_FIRST_PROBES) {
            self.first_probes += 1;
            link.signs.probe = Probe::new(address).ok();
        }
        link.is_neighbour = card.reach == Reach::Host && process == std::process::id();
        self.by_id.insert(id, index);
        match link.number.map_or_else(|| self.endpoint.learn(&name), Ok) {
            Ok(number) => link.number = Some(number),
            Err(error) => self.fail(index, Fault::Rail(format!("the provider refuses its address: {error}"))),
        }
    }

    /// Stops sending on a link, and has the user close it.
    #[cold]
    pub fn fail(&mut self, index: usize, fault: Fault) {
        let link = &mut self.links[index];
        link.pending_control = 0;
        if link.is_open && !std::mem::replace(&mut link.has_failed, true) {
            self.news.push_back(HubEvent::Down(index, fault));
        }
    }

    /// Ends a connection. Afterwards the provider touches none of its buffers. Gives its operations that had ended.
    pub fn close(&mut self, index: usize) -> Vec<(P, Completion)> {
        let link = &mut self.links[index];
        (link.has_failed, link.pending_control) = (true, 0);
        let is_gone = link.is_gone;
        let ended = self.settle(index, is_gone);
        let link = &mut self.links[index];
        self.spent.extend(link.early.drain(..).map(|(_, datagram)| datagram.slot));
        let is_to_be_told = link.alias.is_some() && !link.is_gone;
        *link = ProviderLink {
            number: link.number,
            slots: link.slots,
            peer: link.peer,
            id: link.id,
            ..ProviderLink::default()
        };
        self.connector.close(index, Instant::now());
        if is_to_be_told {
            self.queue_control(index, RESET);
            self.send_pending_control();
        }
        ended
    }

    /// Whether every peer has confirmed all that it was sent. Those that have not are asked.
    pub fn flush(&mut self) -> bool {
        let mut is_settled = true;
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            if link.is_ready() && link.confirmed < link.taken {
                is_settled = false;
                if std::mem::replace(&mut link.asked, link.taken) < link.taken {
                    self.queue_control(index, PING);
                }
            }
        }
        self.send_pending_control();
        is_settled
    }
}
