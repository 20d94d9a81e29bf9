//! How peers of `sm` come and go.

use super::inbox::Inlet;
use super::listener::{Caller, Contact, Notice};
use super::liveness::missed;
use super::outlet::Outlet;
use super::segment::HELPER_BELL;
use super::{Mechanism, Peer, Sm};
use crate::{Fault, Key, PeerId, Process, Sink};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use weftline_opal::{Service, limits};

fn cannot_share(error: &io::Error) -> Box<Fault> {
    Box::new(if limits::is_limit(error) {
        Fault::Limit(error.to_string())
    } else {
        Fault::Peer(format!("cannot share memory with it: {error}"))
    })
}

impl Sm {
    pub(super) fn peer(&mut self, peer: PeerId) -> &mut Peer {
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, || None);
        }
        self.peers[peer.index()].get_or_insert_default()
    }

    /// From now on, the peer's end will be noticed.
    pub(super) fn learn_contact(&mut self, peer: PeerId, contact: Contact) {
        let state = self.peer(peer);
        if !state.gone && state.contact.replace(contact).is_none() {
            self.known.push(peer);
        }
    }

    pub(super) fn dial(&mut self, peer: PeerId) {
        let &mut Peer { contact, gone: false, outlet: None, .. } = self.peer(peer) else { return };
        let dialled = match (&contact, &self.own) {
            (Some(contact), Some(own)) => self.listener.dial(contact, own),
            _ => {
                self.failed.push((peer, Fault::Rail("its address is damaged".into())));
                return self.defer_to_next_poll();
            }
        };
        match dialled {
            Ok(ring) => return self.peer(peer).outlet = Some(Outlet::new(ring)),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock => self.undialled.push(peer),
                ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                    self.failed.push((peer, missed()));
                }
                _ => self.failed.push((peer, Fault::CannotSend(cannot_share(&error)))),
            },
        }
        self.defer_to_next_poll();
    }

    pub(super) fn do_deferred_work(&mut self, sink: &mut dyn Sink) {
        for peer in std::mem::take(&mut self.undialled) {
            self.dial(peer);
        }
        self.read_notices(sink);
        self.check_all_peers();
        while let Some((peer, fault)) = self.failed.pop() {
            if matches!(fault, Fault::CannotSend(_) | Fault::CannotReceive(_)) {
                sink.down(peer, fault);
                continue;
            }
            // The peer's handshake may not have been read yet, with messages in its ring.
            self.listener.serve();
            self.read_notices(sink);
            let &mut Peer { bell, gone: false, .. } = self.peer(peer) else { continue };
            let closed = self.inbox.get(bell).is_some_and(|inlet| {
                inlet.drain(sink, &self.listener);
                inlet.segment.is_closed()
            });
            self.disconnect(peer);
            let fault = match fault {
                _ if closed => Fault::Closed,
                Fault::Missed(_) if bell.is_some() => {
                    Fault::Peer("its process has ended, or has dropped the connection".into())
                }
                other => other,
            };
            sink.down(peer, fault);
        }
    }

    fn read_notices(&mut self, sink: &mut dyn Sink) {
        while let Some(notice) = self.listener.notices.pop() {
            match notice {
                Notice::Called(caller) => self.admit(caller, sink),
                Notice::Nudged => self.inbox.sweep(),
            }
        }
    }

    fn admit(&mut self, caller: Caller, sink: &mut dyn Sink) {
        let is_new = |sm: &mut Self, peer| matches!(sm.peer(peer), Peer { bell: None, gone: false, .. });
        match (sink.introduced(&caller.address).filter(|&peer| is_new(self, peer)), caller.memory) {
            (Some(peer), Ok(memory)) => {
                let single_copy = self.params.single_copy_mechanism == Mechanism::Cma;
                let process =
                    single_copy.then(|| Process::prove(caller.pid, caller.secret_place, caller.secret));
                self.peer(peer).bell =
                    self.inbox.add(Inlet::new(peer, memory, caller.contact, process.flatten()));
                self.learn_contact(peer, caller.contact);
            }
            (Some(peer), Err(error)) => {
                // Its sends wait for a reader, and this worker may have no request that would tell why.
                self.diagnostics.warn(format_args!("sm cannot accept a peer's connection: {error}"));
                self.failed.push((peer, Fault::CannotReceive(cannot_share(&error))));
            }
            (None, Ok((ring, _))) => ring.hang_up(),
            (None, Err(_)) => {}
        }
    }

    pub(super) fn take_keys_back(&mut self, peer: PeerId) {
        for key in self.keys.held_by(peer) {
            self.take_key_back(&key);
        }
    }

    /// Waits out a put that is under way. That takes one system call, unless the peer is stopped in the middle of
    /// it, and until then the buffer must not go back to its owner.
    pub(super) fn take_key_back(&mut self, key: &Key) {
        const PAUSE: Duration = Duration::from_micros(100);
        const SUSPICIOUS: Duration = Duration::from_secs(10);
        let mut began = None;
        while !self.keys.release(&self.segment, key) {
            let contact = self.keys.holder(key).and_then(|peer| self.peer(peer).contact);
            if !contact.is_some_and(|contact| self.listener.is_alive(&contact)) {
                return self.keys.forget(&self.segment, key);
            }
            if began.get_or_insert_with(Instant::now).elapsed() > SUSPICIOUS {
                self.diagnostics.warn(
                    "sm is waiting for a peer that was stopped while it wrote a message; resume or end it",
                );
            }
            std::thread::sleep(PAUSE);
        }
    }

    pub(super) fn disconnect(&mut self, peer: PeerId) {
        self.take_keys_back(peer);
        let reads_no_more = self.has_left(peer) || !self.was_alive(peer);
        let state = std::mem::replace(self.peer(peer), Peer { gone: true, ..Peer::default() });
        self.known.retain(|&known| known != peer);
        if let Some(outlet) = state.outlet {
            outlet.ring().hang_up();
            // A peer that lives may yet read its blocks, and must not find another's messages there.
            if reads_no_more {
                outlet.close(&mut self.pool);
            }
        }
        if let Some(inlet) = state.bell.and_then(|bell| self.inbox.remove(bell)) {
            inlet.ring().hang_up();
            inlet.ring_bell(HELPER_BELL, &self.listener);
        }
    }

    /// Tells every peer that this worker has finished, and has not died.
    pub(super) fn announce_closing(&mut self) {
        self.segment.close();
        for state in self.peers.iter().flatten() {
            if let Some(inlet) = self.inbox.get(state.bell) {
                inlet.ring_bell(HELPER_BELL, &self.listener);
            }
        }
    }
}
