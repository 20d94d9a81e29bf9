//! How the connections of `verbs` come and go, through the connection manager or by datagrams.

mod handshake;
mod rdmacm;

use super::Verbs;
use super::adapter::Adapter;
use super::connection::{DEPTH, Queue};
use super::settings::CONNECTIONS;
use crate::rdma::Exchange;
use crate::{Address, Card, Fault, PeerId, Reach};
use serde::{Deserialize, Serialize};
use std::io;
use std::net::SocketAddr;
use std::time::Instant;
use weftline_common_verbs::manager::{Call, Common, Step};
use weftline_common_verbs::queues::{Destination, QpAttributes, QueuePair};
use weftline_common_verbs::rules::Service;
use weftline_common_verbs::{Region, Transport};
use weftline_opal::connector::{self, Epoch, Verdict};
use weftline_opal::rdma::{Gid, best_pair};
use weftline_opal::{WorkerId, random};

/// What a card holds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contact {
    /// A caller must know it.
    pub key: [u8; 16],
    /// The messages that a peer may send before it hears of credits.
    pub window: u16,
    /// Where the connection manager listens, and the index of the GID that it stands for.
    pub listener: Option<(SocketAddr, u8)>,
    pub mailbox: Option<u32>,
    pub lid: u16,
    pub mtu: u32,
    pub reads: u8,
}

/// What a caller says, either way.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Hello {
    key: [u8; 16],
    worker: WorkerId,
    epoch: Epoch,
    window: u16,
    reads: u8,
    mtu: u32,
}

impl Hello {
    fn common(&self) -> Common {
        Common { reads: self.reads, mtu: self.mtu }
    }
}

#[derive(Serialize, Deserialize)]
enum Datagram {
    Request {
        hello: Hello,
        caller: Contact,
        gid: [u8; 16],
        to_gid: u8,
        queue: u32,
        sequence: u32,
    },
    /// These name the connection by the receiver's queue pair and the first sequence number, which is random.
    Reply {
        to: u32,
        sequence: u32,
        queue: u32,
    },
    Declined {
        to: u32,
        sequence: u32,
    },
    Bye {
        to: u32,
        sequence: u32,
    },
}

enum SetupMethod {
    Managed(Call),
    /// With the peer's queue pair, once it is known.
    Datagram {
        to: Destination,
        terms: QpAttributes,
        is_joined: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Dialling,
    /// iWARP requires that the caller speaks first, and on any link that shows that it is ready.
    Accepted(Instant),
    Ready,
}

pub struct Connection {
    pub queue: Queue,
    way: SetupMethod,
    pub stage: Stage,
    pub exchange: Exchange<Region>,
    /// Whether anything has come since the last round.
    pub has_heard: bool,
    /// Whether the connection manager has nothing under way for our call.
    is_answered: bool,
}

#[derive(Default)]
pub struct QueuePairLink {
    pub connection: Option<Box<Connection>>,
    /// Set from `connect` or an introduction, until the link is reported down or quiesced.
    pub peer: Option<PeerId>,
    pub is_busy: bool,
    /// When the peer last declined a call, which it does only while it lives.
    pub declined: Option<Instant>,
    /// The peer's card, with our GID and its own.
    target: Option<Box<(Contact, Gid, Gid)>>,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap_or_default()
}

impl Verbs {
    pub(super) fn begin(&mut self, peer: PeerId, address: &Address, card: &Card) {
        let index = self.links.of_worker(address.worker());
        self.links.assign(index, peer);
        let link = &mut self.links[index];
        link.peer = Some(peer);
        let pair = if let Reach::Rdma(theirs) = &card.reach { best_pair(&self.gids, theirs) } else { None };
        let (Some((ours, theirs)), Ok(contact)) = (pair, postcard::from_bytes(&card.contact)) else {
            return self
                .fail(index, Fault::Rail("the peer published no address that this port can reach".into()));
        };
        link.target = Some(Box::new((contact, ours, theirs)));
        let now = Instant::now();
        self.connector.request(index, (), now);
        self.dispatch(now);
    }

    /// Does what the connector has due, and has the timer come back for the rest.
    pub(super) fn dispatch(&mut self, now: Instant) {
        while let Some(step) = self.connector.next_step(now) {
            let (index, result) = match step {
                connector::Step::Dial(index) => (index, self.dial(index)),
                connector::Step::Unanswered(index) => (index, Err(io::Error::other("no answer"))),
            };
            if let Err(error) = result {
                self.fail(index, Fault::Rail(format!("cannot connect: {error}")));
            }
        }
        if let Some(due) = self.connector.deadline(now) {
            self.alarm.set(due);
        }
    }

    fn hello(&self, index: usize) -> Option<Hello> {
        let (link, worker) = (&self.links[index], self.own.as_ref()?.worker());
        let (theirs, ..) = link.target.as_deref()?;
        Some(Hello {
            key: theirs.key,
            worker,
            epoch: self.connector.epoch(index),
            window: self.contact.window,
            reads: theirs.reads.min(self.contact.reads),
            mtu: theirs.mtu.min(self.contact.mtu),
        })
    }

    fn dial(&mut self, index: usize) -> io::Result<()> {
        let Some(&(theirs, own_gid, gid)) = self.links[index].target.as_deref() else { return Ok(()) };
        if self.links[index].connection.is_none() {
            let way = match (&self.manager, self.contact.listener, theirs.listener) {
                (Some((channel, _)), Some((from, a)), Some((to, b)))
                    if (a, b) == (own_gid.index, gid.index) =>
                {
                    SetupMethod::Managed(channel.dial(from.ip(), to)?)
                }
                _ => self.by_datagram(&theirs, own_gid.index, gid.octets(), random()? as u32)?,
            };
            self.connector.offer(index);
            self.install(index, way, Stage::Dialling, theirs.window)?;
        }
        if let (
            Some(hello),
            Some(Connection { way: SetupMethod::Datagram { to, terms, .. }, queue, .. }),
            Some(mailbox),
        ) = (self.hello(index), self.links[index].connection.as_deref(), &mut self.mailbox)
        {
            let (caller, queue, sequence) = (self.contact, queue.pair.number, terms.sequence);
            mailbox.send(
                to,
                &encode(&Datagram::Request {
                    hello,
                    caller,
                    gid: own_gid.octets(),
                    to_gid: gid.index,
                    queue,
                    sequence,
                }),
            );
        }
        Ok(())
    }

    fn install(
        &mut self,
        index: usize,
        way: SetupMethod,
        stage: Stage,
        credits: u16,
    ) -> io::Result<&mut Connection> {
        let Adapter { device, completions, shared, .. } = &self.adapter;
        let pair = QueuePair::new(device, Service::Reliable, completions, Some(shared), DEPTH);
        let pair = pair.map_err(|error| self.lower_limit(error))?;
        self.by_queue.insert(pair.number, index);
        if let SetupMethod::Managed(call) = &way {
            self.by_call.insert(call.key(), index);
        }
        let mut queue = Queue::new(pair, self.contact.window);
        queue.credits = credits;
        let exchange = Exchange::new(self.own.as_ref().filter(|_| stage == Stage::Dialling));
        self.alarm.set(self.next_round);
        Ok(self.links[index].connection.insert(Box::new(Connection {
            queue,
            way,
            stage,
            exchange,
            has_heard: true,
            is_answered: true,
        })))
    }

    /// Other processes, or the limit on locked memory, may leave fewer queue pairs than the device has.
    fn lower_limit(&mut self, error: io::Error) -> io::Error {
        let count = self.by_queue.len();
        if error.kind() != io::ErrorKind::OutOfMemory || count < *CONNECTIONS.start() {
            return error;
        }
        self.most_connections = count;
        self.connector.limit_links(count);
        io::Error::other(format!(
            "the adapter cannot create more than {count} queue pairs, so idle connections are closed from now on"
        ))
    }

    /// Makes room for a caller's connection, if it is the one to keep.
    fn admit(&mut self, hello: &Hello) -> Option<usize> {
        let own = self.own.as_ref().filter(|_| hello.key == self.contact.key)?.worker();
        let index = self.links.of_worker(hello.worker);
        match self.connector.judge(index, hello.epoch, own < hello.worker) {
            Verdict::Decline => return None,
            Verdict::Accept => self.close(index),
            Verdict::Replace => {
                self.fail(index, Fault::Rail("the peer lost the connection, and has reconnected".into()))
            }
        }
        self.connector.accept(index, hello.epoch, Instant::now());
        Some(index)
    }

    fn connected(&mut self, index: usize) {
        if let Some(connection) =
            self.links[index].connection.as_mut().filter(|connection| connection.stage == Stage::Dialling)
        {
            connection.stage = Stage::Ready;
            self.connector.establish(index, Instant::now());
            self.mark_pending(index);
        }
    }

    pub(super) fn answer_calls(&mut self) {
        while let Some((key, step)) = self.manager.as_ref().and_then(|(channel, _)| channel.next_step()) {
            let index = self.by_call.get(&key).copied();
            self.abandoned.retain(|(_, call)| call.key() != key);
            match (step, index) {
                (Step::Request(call, said), _) => self.answer_request(call, &said),
                (step, Some(index)) => {
                    self.advance(index, step).unwrap_or_else(|fault| self.fail(index, fault))
                }
                _ => {}
            }
        }
        for datagram in self.mailbox.as_mut().map(|mailbox| mailbox.collect()).unwrap_or_default() {
            if let Ok(datagram) = postcard::from_bytes(&datagram) {
                self.read_datagram(datagram);
            }
        }
    }

    /// Its last messages are delivered before that is reported.
    fn hung_up(&mut self, index: usize) {
        if let Some(connection) = &mut self.links[index].connection {
            connection.queue.fault.get_or_insert_with(super::closed);
            self.mark_pending(index);
        }
    }

    fn terms(&self, index: usize) -> Option<&QpAttributes> {
        if let SetupMethod::Datagram { terms, .. } = &self.links[index].connection.as_ref()?.way {
            Some(terms)
        } else {
            None
        }
    }

    /// Ends the link's connection. After this the adapter touches none of its memory.
    pub(super) fn close(&mut self, index: usize) {
        let Some(Connection { queue, way, exchange, stage, is_answered, .. }) =
            self.links[index].connection.take().map(|boxed| *boxed)
        else {
            return;
        };
        let is_ringing = stage == Stage::Dialling && self.port.transport == Transport::Iwarp && !is_answered;
        self.by_queue.remove(&queue.pair.number);
        let way = match way {
            SetupMethod::Managed(call) if is_ringing => {
                self.by_call.remove(&call.key());
                return self.abandoned.push((queue, call));
            }
            other => other,
        };
        match (&way, &mut self.mailbox) {
            (SetupMethod::Managed(call), _) => {
                self.by_call.remove(&call.key());
                call.hang_up();
            }
            (SetupMethod::Datagram { to, terms, is_joined: true }, Some(mailbox)) => {
                mailbox.send(to, &encode(&Datagram::Bye { to: terms.queue, sequence: terms.sequence }))
            }
            _ => {}
        }
        queue.pair.halt();
        // Some drivers discard a pair's completions with it, and the shared buffers that they name would be lost.
        // Others keep them, and its number may be given to the next pair.
        while self.reap() {}
        queue.close(&mut self.adapter);
        while self.reap() {}
        drop((way, exchange));
        self.adapter
            .spent
            .extend(self.arrivals.iter().filter(|arrival| arrival.link == index).map(|arrival| arrival.slot));
        self.arrivals.retain(|arrival| arrival.link != index);
        let _ = self.adapter.refill();
    }

    pub(super) fn disconnect(&mut self, index: usize) -> Option<PeerId> {
        self.connector.close(index, Instant::now());
        self.close(index);
        self.links[index].target = None;
        // A call may have waited for its place.
        self.alarm.set(Instant::now());
        self.links[index].peer.take()
    }

    pub(super) fn fail(&mut self, index: usize, fault: Fault) {
        let peer = self.disconnect(index);
        self.failed.extend(peer.map(|peer| (peer, fault)));
    }
}
