//! How peers of `sm` come and go.

use super::door::{Caller, Notice};
use super::inbox::Inlet;
use super::outlet::Outlet;
use super::{Mechanism, Peer, Sm, explain};
use crate::{Fault, PeerId, Sink};
use std::io::ErrorKind;
use std::time::{Duration, Instant};
use weftline_opal::Service;

fn missed() -> Fault {
    Fault::Missed("it ended before it could be reached".into())
}

impl Sm {
    pub(super) fn peer(&mut self, peer: PeerId) -> &mut Peer {
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, || None);
        }
        self.peers[peer.index()].get_or_insert_default()
    }

    pub(super) fn dial(&mut self, peer: PeerId) {
        let &mut Peer { contact, gone: false, outlet: None, .. } = self.peer(peer) else { return };
        let dialled = match (&contact, &self.own) {
            (Some(contact), Some(own)) => self.door.dial(contact, own),
            _ => Err(std::io::Error::other("its address is damaged")),
        };
        match dialled {
            Ok((line, ring)) => return self.peer(peer).outlet = Some(Outlet::new(line, ring)),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock => self.undialled.push(peer),
                ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                    self.failed.push((peer, missed()));
                }
                _ => self
                    .failed
                    .push((peer, Fault::Peer(format!("cannot share memory with it: {}", explain(&error))))),
            },
        }
        self.remind();
    }

    pub(super) fn do_chores(&mut self, sink: &mut dyn Sink) {
        for peer in std::mem::take(&mut self.undialled) {
            self.dial(peer);
        }
        self.read_notices(sink);
        while let Some((peer, fault)) = self.failed.pop() {
            // The peer's greeting may still be at the door, with messages in its ring.
            self.door.serve();
            self.read_notices(sink);
            let &mut Peer { bell, gone: false, .. } = self.peer(peer) else { continue };
            let closed = self.inbox.get(bell).is_some_and(|inlet| {
                inlet.drain(sink, &self.door);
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
        while let Some(notice) = self.door.notices.pop() {
            match notice {
                Notice::Greeted(caller) => self.admit(caller, sink),
                Notice::Nudged(line) => {
                    let bell = self.peer_on(line).and_then(|peer| self.peer(peer).bell);
                    bell.into_iter().for_each(|bell| self.inbox.heat(bell));
                }
                Notice::HungUp(line) => {
                    let peer = self.peer_on(line);
                    self.failed.extend(peer.map(|peer| (peer, missed())));
                }
            }
        }
    }

    fn peer_on(&mut self, line: u64) -> Option<PeerId> {
        let index = self.peers.iter().position(|peer| {
            peer.as_ref().is_some_and(|peer| {
                peer.outlet.as_ref().is_some_and(|outlet| outlet.line.id == line)
                    || self.inbox.get(peer.bell).is_some_and(|inlet| inlet.line.id == line)
            })
        })?;
        Some(PeerId(index as u32))
    }

    fn admit(&mut self, caller: Caller, sink: &mut dyn Sink) {
        let line = caller.line.clone();
        let admitted = sink.introduced(&caller.address).and_then(|peer| {
            let &mut Peer { contact, bell: None, gone: false, .. } = self.peer(peer) else { return None };
            let mut inlet = Inlet::new(peer, caller, self.params.single_copy_mechanism == Mechanism::Cma);
            inlet.contact = contact;
            self.peer(peer).bell = Some(self.inbox.add(inlet)?);
            Some(())
        });
        if admitted.is_none() {
            self.door.hang_up(&line);
        }
    }

    /// Waits out a put that is under way, which takes one system call of a living peer.
    pub(super) fn take_keys_back(&mut self, peer: PeerId) {
        /// Only a peer that is stopped in mid-write, or that lies, takes this long.
        const PATIENCE: Duration = Duration::from_secs(10);
        let bell = self.peer(peer).bell;
        let (inlet, began) = (self.inbox.get(bell), Instant::now());
        self.keys.release_all(&self.segment, peer, || {
            std::thread::yield_now();
            inlet.as_ref().is_some_and(|inlet| !inlet.line.is_hung_up()) && began.elapsed() < PATIENCE
        });
    }

    pub(super) fn disconnect(&mut self, peer: PeerId) {
        self.take_keys_back(peer);
        let state = std::mem::replace(self.peer(peer), Peer { gone: true, ..Peer::default() });
        let inlet = state.bell.and_then(|bell| self.inbox.remove(bell));
        if let Some(outlet) = state.outlet {
            let ended =
                outlet.line.is_hung_up() || inlet.as_ref().is_some_and(|inlet| inlet.line.is_hung_up());
            self.door.hang_up(&outlet.line);
            // A peer that lives may yet read its blocks, and must not find another's messages there.
            if ended {
                outlet.close(&mut self.pool);
            }
        }
        inlet.iter().for_each(|inlet| self.door.hang_up(&inlet.line));
    }
}
