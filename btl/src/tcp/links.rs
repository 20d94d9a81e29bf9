//! How the connections of `tcp` come and go.

use super::handshake::Claim;
use super::listener::{News, Pickup, Socket, Target};
use super::silence::{Round, large_packets_lost};
use super::stream::Stream;
use super::{Contact, Tcp};
use crate::{Address, Card, Fault, PeerId, Reach, Sink};
use rustix::event::epoll::{self, EventData, EventFlags};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Instant;

use weftline_opal::dispatcher::{Answer, End, Ticket};
use weftline_opal::interfaces::best_way;
use weftline_opal::limits;

/// A peer that hangs up on this many calls in a row has not merely been busy.
const MOST_DEFERRALS: u8 = 8;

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
    /// The number of the latest connection. It tells a call that crossed ours from one that replaces it.
    epoch: u32,
    /// The dispatcher's ticket while we want to dial, and the listener's token while we do.
    ticket: Option<Ticket>,
    pub call: Option<u64>,
    deferrals: u8,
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
        if self.links[index].target.is_none() {
            return self.fail(index, Fault::Rail("each of its addresses is one of this host's own".into()));
        }
        if let Some((socket, _)) = self.links[index].accepted.take() {
            self.install(index, socket);
        } else if self.links[index].stream.is_none() {
            self.links[index].deferrals = 0;
            self.queue_dial(index);
            self.dispatch(Instant::now());
        }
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

    fn queue_dial(&mut self, index: usize) {
        let link = &mut self.links[index];
        if let (Some(target), None, None) = (link.target, link.ticket, link.call) {
            link.ticket = self.dials.submit(target.to.ip(), index, self.born.elapsed()).ok();
        }
    }

    /// Gives up our own call, if there is one.
    fn stop_dialling(&mut self, index: usize, answer: Answer) {
        let link = &mut self.links[index];
        link.call.take().map(|token| self.listener.release(token));
        link.ticket.take().map(|ticket| self.dials.answer(ticket, answer, self.born.elapsed()));
    }

    /// Times calls out, places those that the windows allow, and has the timer come back for the rest.
    pub(super) fn dispatch(&mut self, now: Instant) {
        let time = now - self.born;
        self.dials.expire(time);
        while let Some((ticket, index, end)) = self.dials.take_ended() {
            let link = &mut self.links[index];
            if link.ticket.take_if(|own| *own == ticket).is_none() || end != End::Answered(Answer::Lost) {
                continue;
            }
            match link.call.map_or(Pickup::None, |token| self.listener.pickup(token)) {
                Pickup::None => self.fail_dial(index, &io::Error::new(ErrorKind::TimedOut, "no answer")),
                Pickup::LosesLargePackets => self.fail_dial(index, &large_packets_lost()),
                // The peer is alive, and may be stopped in a debugger, so the call stays.
                Pickup::Taken => {}
            }
        }
        while let Some((ticket, &index)) = self.dials.admit(time) {
            let link = &mut self.links[index];
            let Some(target) = link.target.filter(|_| link.ticket == Some(ticket)) else {
                self.dials.answer(ticket, Answer::Done, time);
                continue;
            };
            // The kernel repeats an unanswered call itself, so a retry only gives it longer.
            match link.call.map_or_else(|| self.listener.dial(index, &target, link.epoch), Ok) {
                Ok(token) => link.call = Some(token),
                Err(error) => self.fail_dial(index, &error),
            }
        }
        let next = self.dials.expire(time).map(|deadline| self.born + deadline);
        let redial = self.redials.iter().map(|&(when, _)| when).min();
        [next, redial, self.listener.paused].into_iter().flatten().for_each(|when| self.alarm.set(when));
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
        self.own.iter().for_each(|own| self.listener.serve(own, now, &mut news));
        // Our own calls come first: a caller is judged by the state that they leave.
        news.sort_by_key(|item| matches!(item, News::Caller { .. }));
        for item in news {
            match item {
                News::Caller { socket, claim, address } => self.judge(socket, &claim, address),
                News::Connected { link, socket, epoch } => {
                    self.stop_dialling(link, Answer::Done);
                    self.links[link].epoch = epoch;
                    self.install(link, socket);
                }
                News::Deferred { link } if self.links[link].deferrals < MOST_DEFERRALS => {
                    self.stop_dialling(link, Answer::Status(0));
                    self.links[link].deferrals += 1;
                    self.redials.push((
                        now + std::time::Duration::from_millis(10 << self.links[link].deferrals),
                        link,
                    ));
                }
                News::Deferred { link } => self.fail_dial(
                    link,
                    &io::Error::other("it keeps hanging up; something other than the peer may be listening"),
                ),
                News::Failed { link, error } => self.fail_dial(link, &error),
                News::AtLimit(limit) => {
                    self.diagnostics.warn(format_args!("a peer has to wait for tcp: {limit}"))
                }
            }
        }
        for (_, index) in self.redials.extract_if(.., |(when, _)| *when <= now).collect::<Vec<_>>() {
            if self.links[index].stream.is_none() && self.links[index].accepted.is_none() {
                self.queue_dial(index);
            }
        }
        self.dispatch(now);
    }

    /// Of two calls that cross, the one from the lower worker id is kept.
    fn judge(&mut self, socket: Socket, claim: &Claim, address: Address) {
        let index = self.links.of_worker(claim.worker());
        let link = &self.links[index];
        let crossed_ours = link.call.is_some_and(|token| self.listener.has_sent_hello(token))
            && self.own.as_ref().is_some_and(|own| own.worker() < claim.worker());
        let outdated = (link.stream.is_some() || link.accepted.is_some()) && claim.epoch < link.epoch;
        let epoch = if crossed_ours || outdated { 0 } else { link.epoch.max(claim.epoch).saturating_add(1) };
        if self.listener.judge(&socket, claim, epoch).is_err() || epoch == 0 {
            return;
        }
        self.stop_dialling(index, Answer::Done);
        if self.links[index].stream.is_some() {
            self.fail(index, Fault::Rail("the peer lost the connection, and has made another".into()));
        }
        self.links[index].epoch = epoch;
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
                (self.links[index].stream, self.connections) =
                    (Some(Box::new(Stream::new(socket))), self.connections + 1)
            }
            Err(error) => self.fail_with(index, &error.into()),
        }
        self.alarm.set(self.next_round);
    }

    pub(super) fn introduce(&mut self, sink: &mut dyn Sink) {
        for index in std::mem::take(&mut self.newcomers) {
            if let Some((socket, address)) = self.links[index].accepted.take()
                && let Some(peer) = sink.introduced(address.as_bytes())
            {
                self.assign(index, peer);
                self.install(index, socket);
            }
        }
    }

    /// Drops the link's connection and calls, but for one that is newer and not yet introduced.
    pub(super) fn disconnect(&mut self, index: usize) -> Option<PeerId> {
        self.stop_dialling(index, Answer::Transport);
        let link = &mut self.links[index];
        if let Some(stream) = link.stream.take() {
            let _ = epoll::delete(&self.epoll, &stream.socket);
            self.connections -= 1;
        }
        (link.target, link.is_full, link.wakes_for_room) = (None, false, false);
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
