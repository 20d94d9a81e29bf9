//! `verbs`: reliable connections over InfiniBand, RoCE and iWARP, one module for each port.

mod adapter;
mod connection;
mod datagrams;
mod links;
mod open;
mod settings;

use crate::rdma::{self, Exchange, PAUSES, Wire};
use crate::{Address, Card, Component, Exposed, Fault, Header, Limits, Module, PeerId, Read, Sent, Sink};
use adapter::Adapter;
use connection::{REQUEST, Sender};
use hashbrown::HashMap;
use links::{Connection, Contact, QueuePairLink, Stage};
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use weftline_common_verbs::manager::{Call, Channel};
use weftline_common_verbs::{Port, Region};
use weftline_opal::Alarm;
use weftline_opal::Table;
use weftline_opal::connector::Connector;
use weftline_opal::fork::Private;
use weftline_opal::rdma::Gid;
use zerocopy::FromBytes;

inventory::submit! {
    // SAFETY: an exchange reports each buffer once, and a queue pair is destroyed before its peer is reported.
    unsafe { Component::new("verbs", open::declare, open::open).trusted() }
}

/// A connection that has been silent for a round is probed.
const ROUND: Duration = Duration::from_millis(750);
/// The status of the requests that follow a failed one.
const FLUSHED: u32 = 5;

fn closed() -> Fault {
    Fault::Hangup("the connection was closed".into())
}

/// A message that waits in its buffer for a poll.
struct Arrival {
    link: usize,
    slot: u32,
    length: usize,
}

struct Verbs {
    links: Table<QueuePairLink>,
    by_queue: HashMap<u32, usize>,
    by_call: HashMap<usize, usize>,
    /// The links with something to send or to report.
    busy: Vec<usize>,
    arrivals: VecDeque<Arrival>,
    failed: Vec<(PeerId, Fault)>,
    /// On iWARP, ending a call that has not been answered blocks until it is. So it waits here.
    abandoned: Vec<(connection::Queue, Call)>,
    manager: Option<(Channel, Call)>,
    mailbox: Option<datagrams::Mailbox>,
    adapter: Adapter,
    connector: Connector<()>,
    alarm: Alarm,
    /// Readable when the helper has work.
    due: Private<OwnedFd>,
    /// How long the helper leaves busy links to the caller, and whether the alarm is set for that.
    pause: Duration,
    is_waiting: bool,
    next_round: Instant,
    own: Option<Address>,
    most_connections: usize,
    contact: Contact,
    card: Card,
    gids: Vec<Gid>,
    port: Port,
    params: settings::Params,
}

impl Verbs {
    #[inline]
    fn mark_pending(&mut self, index: usize) {
        if !std::mem::replace(&mut self.links[index].is_busy, true) {
            self.busy.push(index);
        }
    }

    /// Has the helper take over what the caller may leave.
    fn call_helper(&mut self) {
        if !self.busy.is_empty() && !std::mem::replace(&mut self.is_waiting, true) {
            self.alarm.set(Instant::now() + self.pause);
        }
    }

    /// Lends a peer's connection, if it is ready.
    #[inline]
    fn with_connection<T>(
        &mut self,
        peer: PeerId,
        action: impl FnOnce(&mut Exchange<Region>, &mut Sender<'_>) -> T,
    ) -> Option<T> {
        let index = self.links.of_peer(peer).filter(|&index| self.links[index].peer.is_some())?;
        let Connection { queue, exchange, stage, .. } = self.links[index].connection.as_deref_mut()?;
        let result =
            (*stage == Stage::Ready).then(|| action(exchange, &mut Sender(queue, &mut self.adapter)));
        let is_left = result.is_none() || queue.has_work() || exchange.has_output() || queue.fault.is_some();
        self.mark_pending(index);
        if is_left {
            self.call_helper();
        }
        result
    }

    /// Takes a batch of completions, and says whether there were any. It needs no sink, so the helper can do it.
    fn reap(&mut self) -> bool {
        let batch = self.adapter.completions.poll();
        let any = batch.len() > 0;
        for completion in batch {
            let slot = Some(completion.id as u32).filter(|_| completion.id & REQUEST == 0);
            let index = self.by_queue.get(&completion.queue).copied();
            let Some((index, connection)) =
                index.and_then(|index| Some((index, self.links[index].connection.as_deref_mut()?)))
            else {
                self.adapter.spent.extend(slot);
                continue;
            };
            let (queue, adapter) = (&mut connection.queue, &mut self.adapter);
            match (completion.status, slot) {
                // After a failure, a later success must not be taken to stand for the failed request.
                (0, None) if queue.fault.is_some() => {}
                (0, None) => queue.complete(completion.id, adapter, &mut connection.exchange),
                (0, Some(slot)) => {
                    // SAFETY: its receive has ended.
                    let message = unsafe { adapter.buffers.slots.bytes(slot as usize, completion.length) };
                    let wire = Wire::read_from_prefix(message).map(|(wire, _)| wire).unwrap_or_default();
                    (queue.credits, queue.is_full) = (queue.credits.saturating_add(wire.credits), false);
                    connection.has_heard = true;
                    if let Stage::Accepted(_) = connection.stage {
                        connection.stage = Stage::Ready;
                    }
                    if wire.is_empty() {
                        queue.owed = queue.owed.saturating_add(1);
                        adapter.spent.push(slot);
                    } else {
                        self.arrivals.push_back(Arrival { link: index, slot, length: completion.length });
                    }
                }
                (status, _) => {
                    adapter.spent.extend(slot);
                    let text = adapter.device.status_text(status);
                    if status != FLUSHED {
                        adapter.events.error(&adapter.label, status as i32, &text);
                    }
                    queue.fault.get_or_insert(if status == FLUSHED { closed() } else { Fault::Rail(text) });
                }
            }
            self.mark_pending(index);
        }
        if !self.adapter.spent.is_empty() {
            let _ = self.adapter.refill();
        }
        any
    }

    fn deliver(&mut self, sink: &mut dyn Sink) {
        while let Some(Arrival { link: index, slot, length }) = self.arrivals.pop_front() {
            self.adapter.spent.push(slot);
            let QueuePairLink { connection: Some(connection), peer, .. } = &mut self.links[index] else {
                continue;
            };
            let was_known = peer.is_some();
            // SAFETY: its receive has ended, and it is posted again only after this loop.
            let received = connection.exchange.receive(
                unsafe { self.adapter.buffers.slots.bytes(slot as usize, length) },
                peer,
                sink,
            );
            connection.queue.owed = connection.queue.owed.saturating_add(1);
            match (received, *peer) {
                (Err(violation), _) => self.fail(index, violation.into()),
                (_, Some(peer)) if !was_known => self.links.assign(index, peer),
                _ => {}
            }
            self.mark_pending(index);
        }
        let _ = self.adapter.refill();
    }

    /// Moves the busy links on. Without a sink, what has arrived waits.
    fn progress_busy_links(&mut self, mut sink: Option<&mut dyn Sink>) {
        let mut position = 0;
        while let Some(&index) = self.busy.get(position) {
            let (link, mut stays) = (&mut self.links[index], false);
            if let Some(Connection { queue, exchange, stage, .. }) = link.connection.as_deref_mut() {
                if *stage == Stage::Ready && queue.fault.is_none() {
                    let mut sender = Sender(queue, &mut self.adapter);
                    exchange.pump(&mut sender);
                    sender.return_credits();
                    sender.ring();
                    queue.burst = 0;
                }
                if let (Some(peer), Some(sink)) = (link.peer, sink.as_deref_mut()) {
                    exchange.deliver(peer, sink);
                }
                stays = *stage != Stage::Ready
                    || queue.has_work()
                    || exchange.has_output()
                    || exchange.has_arrivals()
                    || queue.fault.is_some();
                if queue.fault.is_some() {
                    self.end_if_read(index);
                }
            }
            self.links[index].is_busy = stays;
            if stays {
                position += 1;
            } else {
                self.busy.swap_remove(position);
            }
        }
        self.call_helper();
    }

    /// The last message of a peer that hung up may be its close frame, without which it would pass for dead.
    #[cold]
    fn end_if_read(&mut self, index: usize) {
        while self.reap() {}
        let is_unread = self.arrivals.iter().any(|arrival| arrival.link == index);
        let fault =
            self.links[index].connection.as_ref().and_then(|connection| connection.queue.fault.clone());
        if let Some(fault) = fault.filter(|fault| !is_unread || *fault != closed()) {
            self.fail(index, fault);
        }
    }

    fn probe_connections(&mut self, now: Instant) {
        self.adapter.cache.tidy();
        for index in self.by_queue.values().copied().collect::<Vec<_>>() {
            let Some(connection) = self.links[index].connection.as_deref_mut() else { continue };
            match (connection.stage, std::mem::take(&mut connection.has_heard)) {
                (Stage::Ready, false) => Sender(&mut connection.queue, &mut self.adapter).probe(),
                (Stage::Accepted(since), _) if now - since > self.params.connect_timeout * 2 => {
                    self.fail(
                        index,
                        Fault::Rail(
                            "the peer requested a connection, but did not complete the handshake".into(),
                        ),
                    );
                }
                _ => {}
            }
        }
        self.next_round = now + ROUND;
    }

    /// Tells of the device's ports, and gives up the connections of ours if it is down.
    fn watch_ports(&mut self) {
        for (number, is_up) in self.adapter.device.port_changes() {
            self.adapter.events.port_changed(format!("{}:{number}", self.adapter.device.name), is_up);
        }
        if self.adapter.device.take_outage(self.port.number) {
            let connected: Vec<_> = self.by_queue.values().copied().collect();
            for index in connected {
                self.fail(index, Fault::Rail("the port is down".into()));
            }
        }
    }

    fn report_failures(&mut self, sink: &mut dyn Sink) -> bool {
        self.failed.drain(..).map(|(peer, fault)| sink.down(peer, fault)).count() > 0
    }
}

impl Module for Verbs {
    fn card(&self) -> Card {
        self.card.clone()
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.begin(peer, address, card);
    }

    fn is_answering(&self, peer: PeerId) -> bool {
        let declined = self.links.of_peer(peer).and_then(|index| self.links[index].declined);
        declined.is_some_and(|when| when.elapsed() < 4 * ROUND)
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits { connections: Some(self.most_connections), ..rdma::limits(self.params.eager_limit.get()) }
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.with_connection(peer, |exchange, sender| exchange.send(header, payload, sender))
            .unwrap_or(Sent::Retry)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        self.with_connection(peer, |exchange, sender| unsafe {
            exchange.post(header, payload, token, sender)
        })
        .unwrap_or(Sent::Retry)
    }

    unsafe fn expose(&mut self, peer: PeerId, memory: *const [u8]) -> Option<Exposed> {
        self.with_connection(peer, |_, sender| rdma::expose(memory, sender))?
    }

    unsafe fn read(&mut self, peer: PeerId, key: &[u8], offset: usize, into: *mut [u8], token: u64) -> Read {
        // SAFETY: the promise is the same.
        self.with_connection(peer, |exchange, sender| unsafe {
            exchange.reads.begin((key, offset), into, token, sender)
        })
        .unwrap_or(Read::Retry)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let happened = self.report_failures(sink)
            | (!self.by_queue.is_empty() && self.reap())
            | !self.arrivals.is_empty();
        if !self.arrivals.is_empty() {
            self.deliver(sink);
        }
        if !self.busy.is_empty() {
            self.progress_busy_links(Some(sink));
        }
        happened | self.report_failures(sink)
    }

    fn flush(&mut self) -> bool {
        self.progress_busy_links(None);
        let mut is_settled = true;
        for connection in self.links.iter_mut().filter_map(|link| link.connection.as_deref_mut()) {
            if connection.stage == Stage::Ready && !connection.queue.is_drained() {
                Sender(&mut connection.queue, &mut self.adapter).probe();
            }
            is_settled &= connection.queue.is_drained()
                && (connection.stage != Stage::Ready || connection.exchange.is_settled());
        }
        is_settled
    }

    fn arm(&mut self) -> bool {
        self.adapter.completions.arm();
        let reaped = self.reap();
        self.progress_busy_links(None);
        let has_arrivals =
            |&index: &usize| self.links[index].connection.as_ref().is_some_and(|c| c.exchange.has_arrivals());
        !reaped && self.arrivals.is_empty() && self.failed.is_empty() && !self.busy.iter().any(has_arrivals)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.adapter.completions.as_fd())
    }

    fn service_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.due.as_fd())
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        let (now, mut moved) = (Instant::now(), false);
        self.is_waiting &= !self.alarm.take();
        self.watch_ports();
        self.answer_calls();
        while self.reap() {
            moved = true;
        }
        self.pause = if moved { PAUSES[0] } else { PAUSES[1].min(self.pause * 2) };
        if now >= self.next_round {
            self.probe_connections(now);
        }
        self.progress_busy_links(None);
        self.dispatch(Instant::now());
        if !self.by_queue.is_empty() {
            self.alarm.set(self.next_round);
        }
        self.report_failures(sink);
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.failed.retain(|(failed, _)| *failed != peer);
        self.links.of_peer(peer).and_then(|index| self.disconnect(index));
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        (0..self.links.len()).for_each(|index| self.close(index));
    }
}
