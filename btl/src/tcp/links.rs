//! How the connections of `tcp` come and go.

use super::handshake::Claim;
use super::listener::{DialStatus, ListenerEvent};
use super::silence::{Round, large_packets_lost};
use super::socket::{Socket, Target};
use super::stream::Stream;
use super::{Contact, Tcp};
use crate::{Address, Card, Fault, PeerId, Reach, Sink};
use rustix::event::epoll::{self, EventData, EventFlags};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Instant;
use weftline_opal::connector::{Step, Verdict};
use weftline_opal::interfaces::best_way;
use weftline_opal::limits;

/// What one module has of one other worker.
#[derive(Default)]
pub struct SocketLink {
    pub stream: Option<Box<Stream>>,
    /// Set from `connect` or an introduction, until the link is reported down or quiesced.
    pub peer: Option<PeerId>,
    /// Whether it is on the list of those with something to write or to report.
    pub is_busy: bool,
    /// Whether the socket refused the last frame, and whether room in it wakes a sleeper.
    pub is_full: bool,
    pub wakes_for_room: bool,
    target: Option<Target>,
    /// The listener's token while we dial.
    pub call: Option<u64>,
    /// A connection that waits for a poll to introduce it.
    accepted: Option<(Socket, Address)>,
}

impl Tcp {
    fn assign(&mut self, index: usize, peer: PeerId) {
        self.links.assign(index, peer);
        self.links[index].peer = Some(peer);
    }

    pub(super) fn begin(&mut self, peer: PeerId, address: &Address, card: &Card) {
        let index = self.links.of_worker(address.worker());
        self.assign(index, peer);
        self.links[index].target = self.target(address, card);
        let Some(target) = self.links[index].target else {
            return self
                .fail(index, Fault::Rail("each of the peer's addresses also belongs to this host".into()));
        };
        if let Some((socket, _)) = self.links[index].accepted.take() {
            return self.install(index, socket);
        }
        let now = Instant::now();
        self.connector.request(index, target.to.ip(), now);
        self.dispatch(now);
    }

    fn target(&self, address: &Address, card: &Card) -> Option<Target> {
        let (Reach::Ip { addresses, .. }, Ok(Contact { key, ports })) =
            (&card.reach, postcard::from_bytes(&card.contact))
        else {
            return None;
        };
        let same_host = address.profile().host.is(&self.host);
        let way = best_way(&self.interface.addresses, addresses, |_, theirs| {
            same_host || !self.host_addresses.contains(&theirs)
        })?;
        let from = way.direct.then(|| self.interface.addresses[way.ours].addr());
        Some(Target { to: SocketAddr::new(addresses[way.theirs].addr(), *ports.get(way.theirs)?), from, key })
    }

    /// Gives up our own call, if there is one.
    fn hang_up(&mut self, index: usize) {
        if let Some(token) = self.links[index].call.take() {
            self.listener.release(token);
        }
    }

    /// Does what the connector has due, and has the timer come back for the rest.
    fn dispatch(&mut self, now: Instant) {
        while let Some(step) = self.connector.next_step(now) {
            match step {
                Step::Dial(index) => self.dial(index),
                Step::Unanswered(index) => self.give_up_unless_taken(index),
            }
        }
        for due in self.connector.deadline(now).into_iter().chain(self.listener.paused) {
            self.alarm.set(due);
        }
    }

    fn dial(&mut self, index: usize) {
        let Some(target) = self.links[index].target else { return };
        match self.listener.dial(index, &target, self.connector.epoch(index)) {
            Ok(token) => self.links[index].call = Some(token),
            Err(error) => self.fail_dial(index, &error),
        }
    }

    fn give_up_unless_taken(&mut self, index: usize) {
        match self.links[index].call.map_or(DialStatus::None, |token| self.listener.pickup(token)) {
            DialStatus::None => self.fail_dial(index, &io::Error::new(ErrorKind::TimedOut, "no answer")),
            DialStatus::LosesLargePackets => self.fail_dial(index, &large_packets_lost()),
            // The peer is alive, and may be stopped in a debugger, so the call stays.
            DialStatus::Taken => {}
        }
    }

    fn fail_dial(&mut self, index: usize, cause: &io::Error) {
        let to = self.links[index].target.map(|target| target.to.to_string()).unwrap_or_default();
        let fault = match cause.kind() {
            _ if limits::is_limit(cause) => Fault::Limit(cause.to_string()),
            ErrorKind::ConnectionRefused => Fault::Missed(format!("cannot connect to {to}: {cause}")),
            _ => Fault::Rail(format!("cannot connect to {to}: {cause}")),
        };
        self.fail(index, fault);
    }

    pub(super) fn serve_listener(&mut self, now: Instant) {
        let mut news = Vec::new();
        if let Some(own) = &self.own {
            self.listener.serve(own, now, &mut news);
        }
        // Our own calls come first: a caller is judged by the state that they leave.
        news.sort_by_key(|item| matches!(item, ListenerEvent::Caller { .. }));
        for item in news {
            match item {
                ListenerEvent::Caller { socket, claim, address } => self.answer(socket, &claim, address, now),
                ListenerEvent::Offered { link } => self.connector.offer(link),
                ListenerEvent::Connected { link, socket } => {
                    self.hang_up(link);
                    self.connector.establish(link, now);
                    self.install(link, socket);
                }
                ListenerEvent::Deferred { link } => {
                    self.hang_up(link);
                    if !self.connector.defer(link, now) {
                        let cause = "the other end keeps closing the connection; something other than the peer may be listening";
                        self.fail_dial(link, &io::Error::other(cause));
                    }
                }
                ListenerEvent::Failed { link, error } => self.fail_dial(link, &error),
                ListenerEvent::AtLimit(limit) => {
                    self.diagnostics.warn(format_args!("tcp cannot accept a peer's connection yet: {limit}"))
                }
            }
        }
        self.dispatch(now);
    }

    fn answer(&mut self, socket: Socket, claim: &Claim, address: Address, now: Instant) {
        let index = self.links.of_worker(claim.worker());
        let has_lower_id = self.own.as_ref().is_some_and(|own| own.worker() < claim.worker());
        let is_accepted = self.connector.judge(index, claim.epoch, has_lower_id) != Verdict::Decline;
        if self.listener.answer(&socket, claim, is_accepted).is_err() || !is_accepted {
            return;
        }
        self.hang_up(index);
        if self.links[index].stream.is_some() {
            self.fail(index, Fault::Rail("the peer lost the connection, and has reconnected".into()));
        }
        self.connector.accept(index, claim.epoch, now);
        if self.links[index].peer.is_some() {
            self.install(index, socket);
        } else {
            self.links[index].accepted = Some((socket, address));
            self.newcomers.push(index);
        }
    }

    fn install(&mut self, index: usize, socket: Socket) {
        match epoll::add(&self.epoll, &socket, EventData::new_u64(index as u64), EventFlags::IN) {
            Ok(()) => {
                self.links[index].stream = Some(Box::new(Stream::new(socket)));
                self.connections += 1;
            }
            Err(error) => self.fail_with(index, &error.into()),
        }
        self.alarm.set(self.next_round);
    }

    pub(super) fn introduce(&mut self, sink: &mut dyn Sink) {
        for index in std::mem::take(&mut self.newcomers) {
            let Some((socket, address)) = self.links[index].accepted.take() else { continue };
            match sink.introduced(address.as_bytes()) {
                Some(peer) => {
                    self.assign(index, peer);
                    self.install(index, socket);
                }
                None => self.connector.close(index, Instant::now()),
            }
        }
    }

    /// Drops the link's connection and calls, but for one that is newer and not yet introduced.
    pub(super) fn disconnect(&mut self, index: usize) -> Option<PeerId> {
        self.hang_up(index);
        let link = &mut self.links[index];
        if link.accepted.is_none() {
            self.connector.close(index, Instant::now());
        }
        if let Some(stream) = link.stream.take() {
            let _ = epoll::delete(&self.epoll, &stream.socket);
            self.connections -= 1;
        }
        link.target = None;
        link.is_full = false;
        link.wakes_for_room = false;
        link.peer.take()
    }

    pub(super) fn fail_with(&mut self, index: usize, error: &io::Error) {
        if let Some(code) = error.raw_os_error() {
            self.events.error(&format!("tcp/{}", self.interface.name), code, &error.to_string());
        }
        // A write breaks the pipe only if the peer had closed its end before the reset.
        let fault = match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe => Fault::Hangup(error.to_string()),
            _ => Fault::Rail(error.to_string()),
        };
        self.fail(index, fault);
    }

    /// Gives up the connections that their owner would find dead if it were here, and those that nobody answers on.
    pub(super) fn check_connections(&mut self, now: Instant) {
        if now >= self.next_round {
            self.next_round = now + self.silence / 8;
            let round = Round { now, limit: self.silence };
            for index in 0..self.links.len() {
                let SocketLink { stream: Some(stream), target, .. } = &mut self.links[index] else {
                    continue;
                };
                if let Err(error) =
                    stream.watch.check(&stream.socket, &mut stream.broken, target.as_ref(), round)
                {
                    self.fail_with(index, &error);
                }
            }
        }
        if self.connections > 0 {
            self.alarm.set(self.next_round);
        }
    }

    pub(super) fn fail(&mut self, index: usize, fault: Fault) {
        let peer = self.disconnect(index);
        self.failed.extend(peer.map(|peer| (peer, fault)));
    }
}
