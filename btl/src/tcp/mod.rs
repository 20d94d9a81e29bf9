//! `tcp`: one module for each network interface. Traffic is not encrypted.

mod handshake;
mod links;
mod listener;
mod open;
mod silence;
mod socket;
mod stream;
#[cfg(test)]
mod tests;

use crate::{Address, Card, Component, Fault, Header, Limits, Module, PeerId, Sent, Sink};
use links::SocketLink;
use listener::{DialStatus, Listener};
use rustix::event::epoll::{self, EventData, EventFlags};
use socket::Socket;

use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use stream::{BULK, Scratch, Stream};
use weftline_opal::Table;
use weftline_opal::connector::Connector;
use weftline_opal::interfaces::Interface;
use weftline_opal::{Alarm, Events, Host, Ready};

inventory::submit! {
    // SAFETY: a stream reports each buffer once, and is dropped before its peer is reported or quiesced.
    unsafe { Component::new("tcp", open::declare, open::open).trusted() }
}

const FRAME: usize = 64 << 10;
/// Frames are held back to share a system call until they come to this much.
const BATCH: usize = 32 << 10;
/// A send this soon after a write, with no poll between, is taken for part of a burst.
const BURST: Duration = Duration::from_micros(20);
/// The helper writes what a burst has left after this long. It waits ever longer, up to the second figure,
/// while it finds that the caller has done so already: each visit takes the core for a while.
const FLUSH_DELAYS: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(2)];
/// How often it tries a socket that is full.
const FULL_DELAY: Duration = Duration::from_millis(5);

/// What a card holds.
#[derive(Serialize, Deserialize)]
struct Contact {
    key: handshake::Secret,
    /// One for each of the interface's addresses.
    ports: Vec<u16>,
}

struct Tcp {
    links: Table<SocketLink>,
    connections: usize,
    /// The link that the last poll has read from, which the next reads without asking `epoll` first.
    last_read: Option<usize>,
    /// The links with something to write or to report.
    busy: Vec<usize>,
    newcomers: Vec<usize>,
    failed: Vec<(PeerId, Fault)>,
    /// The last link that was written to since a poll, and when.
    last_write: Option<(usize, Instant)>,
    flush_delay: Duration,
    alarm: Alarm,
    /// When the connections are next checked for silence, and how much of it ends one.
    next_round: Instant,
    silence: Duration,
    diagnostics: weftline_opal::Diagnostics,
    events: Events,
    scratch: Scratch,
    epoll: Socket,

    listener: Listener,
    connector: Connector<IpAddr>,
    own: Option<Address>,
    interface: Interface,
    host: Host,
    host_addresses: Vec<IpAddr>,
    eager_limit: usize,
}

impl Tcp {
    /// Hands a frame to `write`, unless the link has no room for one.
    fn take(&mut self, peer: PeerId, write: impl FnOnce(&mut Stream, bool) -> Sent) -> Sent {
        let index = self.links.of_peer(peer).unwrap_or(usize::MAX);
        let Some(link) = self.links.get_mut(index).filter(|link| link.peer.is_some()) else {
            return Sent::Retry;
        };
        let Some(stream) =
            link.stream.as_mut().filter(|stream| !stream.has_posted() && stream.backlog() < 2 * FRAME)
        else {
            return Sent::Retry;
        };
        let held = stream.backlog() > 0;
        let in_burst =
            held || self.last_write.is_some_and(|(last, when)| last == index && when.elapsed() < BURST);
        let sent = write(stream, in_burst);
        let (left, broken) = (stream.backlog() > 0, stream.broken.is_some());
        if !left {
            self.last_write = Some((index, Instant::now()));
        }
        if (left || broken) && !std::mem::replace(&mut link.is_busy, true) {
            self.busy.push(index);
        }
        if left && !held {
            self.alarm.set(Instant::now() + self.flush_delay);
        }
        sent
    }

    /// Writes what the links hold, and says whether any of it went.
    fn write_out(&mut self) -> bool {
        let mut moved = false;
        for &index in &self.busy {
            let link = &mut self.links[index];
            if let Some(stream) = &mut link.stream {
                moved |= stream.flush();
                link.is_full = stream.backlog() > 0;
            }
        }
        moved
    }

    fn holds_output(&self) -> bool {
        self.busy.iter().any(|&index| {
            self.links[index]
                .stream
                .as_ref()
                .is_some_and(|stream| stream.backlog() > 0 && stream.broken.is_none())
        })
    }

    #[inline(never)]
    fn progress_busy_links(&mut self, sink: &mut dyn Sink) -> bool {
        let mut happened = self.write_out();
        let mut busy = std::mem::take(&mut self.busy);
        busy.retain(|&index| {
            let link = &mut self.links[index];
            if let (Some(stream), Some(peer)) = (&mut link.stream, link.peer) {
                happened |= !stream.finished.is_empty();
                stream.finished.drain(..).for_each(|token| sink.finished(peer, token));
                if stream.broken.is_some() {
                    while self.read(index, sink) {}
                }
            }
            self.watch_for_room(index, false);
            self.links[index].is_busy = self.links[index].is_full;
            self.links[index].is_busy
        });
        self.busy = busy;
        happened
    }

    fn watch_for_room(&mut self, index: usize, wanted: bool) {
        let link = &mut self.links[index];
        if let Some(stream) =
            link.stream.as_ref().filter(|_| std::mem::replace(&mut link.wakes_for_room, wanted) != wanted)
        {
            let flags = if wanted { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            let _ = epoll::modify(&self.epoll, &stream.socket, EventData::new_u64(index as u64), flags);
        }
    }

    fn read(&mut self, index: usize, sink: &mut dyn Sink) -> bool {
        let Some(&mut SocketLink { stream: Some(ref mut stream), peer: Some(peer), .. }) =
            self.links.get_mut(index)
        else {
            return false;
        };
        stream.read(peer, &mut self.scratch, sink).unwrap_or_else(|error| {
            self.fail_with(index, &error);
            false
        })
    }

    /// More is likely where something has just come. Reading an empty socket over and over would be no faster than
    /// `epoll`, since it keeps the socket's lock from whoever delivers to it.
    fn read_again(&mut self, sink: &mut dyn Sink) -> bool {
        self.last_read.take().is_some_and(|index| self.read(index, sink))
    }

    fn read_ready(&mut self, sink: &mut dyn Sink) -> bool {
        for index in Ready::now(&self.epoll).map(|token| token as usize) {
            if self.read(index, sink) {
                self.last_read = Some(index);
            }
        }
        self.last_read.is_some()
    }

    fn report_failures(&mut self, sink: &mut dyn Sink) -> bool {
        let any = !self.failed.is_empty();
        self.failed.drain(..).for_each(|(peer, fault)| sink.down(peer, fault));
        any
    }
}

impl Module for Tcp {
    fn card(&self) -> Card {
        let mut card = self.interface.card();
        card.exclusivity = 100;
        card.contact =
            postcard::to_stdvec(&Contact { key: self.listener.key, ports: self.listener.ports.clone() })
                .unwrap_or_default();
        card
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.begin(peer, address, card);
    }

    fn is_answering(&self, peer: PeerId) -> bool {
        self.links
            .of_peer(peer)
            .and_then(|index| self.links[index].call)
            .is_some_and(|token| self.listener.pickup(token) == DialStatus::Taken)
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(FRAME, self.eager_limit).with_bulk(BULK)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.take(peer, |stream, in_burst| {
            if payload.len() > BATCH / 4 && in_burst {
                stream.write_in_burst(header, payload);
            } else if payload.len() > BATCH / 4 {
                let rest = stream.write_through(header, payload);
                stream.keep(rest);
            } else {
                stream.hold(header, payload);
                if !in_burst || stream.backlog() >= BATCH {
                    stream.flush();
                }
            }
            Sent::Done
        })
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        if payload.len() <= BATCH / 4 {
            return self.send(peer, header, payload);
        }
        self.take(peer, |stream, _| match stream.write_through(header, payload) {
            [] => Sent::Done,
            rest => {
                // SAFETY: our caller keeps the payload until it is finished or the peer is quiesced.
                unsafe { stream.post(rest, token) };
                Sent::Posted
            }
        })
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.last_write = None;
        let mut happened = self.report_failures(sink);
        if !self.newcomers.is_empty() {
            self.introduce(sink);
            happened = true;
        }
        if !self.busy.is_empty() {
            happened |= self.progress_busy_links(sink);
        }
        if self.connections > 0 {
            happened |= self.read_again(sink) || self.read_ready(sink);
        }
        happened | self.report_failures(sink)
    }

    fn flush(&mut self) -> bool {
        self.write_out();
        !self.holds_output()
    }

    fn arm(&mut self) -> bool {
        let moved = self.write_out();
        for position in 0..self.busy.len() {
            self.watch_for_room(self.busy[position], true);
        }
        !moved && self.newcomers.is_empty() && self.failed.is_empty()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.as_fd())
    }

    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.listener.descriptor())
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        let now = Instant::now();
        if self.alarm.take() {
            // What has been held for less than a burst is the caller's work in progress.
            let left_behind = self.holds_output()
                && self.last_write.is_some_and(|(_, when)| now - when > self.flush_delay / 2);
            self.flush_delay =
                if left_behind { FLUSH_DELAYS[0] } else { FLUSH_DELAYS[1].min(self.flush_delay * 2) };
            let moved = self.write_out();
            if self.holds_output() {
                self.alarm.set(now + if moved { self.flush_delay } else { FULL_DELAY });
            }
        }
        self.serve_listener(now);
        self.check_connections(now);
        self.report_failures(sink);
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.failed.retain(|(failed, _)| *failed != peer);
        self.links.of_peer(peer).and_then(|index| self.disconnect(index));
    }
}
