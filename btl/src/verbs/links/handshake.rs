//! The handshake by datagrams.

use super::{Connection, Contact, Datagram, SetupMethod, Stage, encode};
use crate::verbs::Verbs;
use std::io;
use std::time::Instant;
use weftline_common_verbs::queues::{Destination, QpAttributes, Route};

impl Verbs {
    pub(super) fn by_datagram(
        &self,
        theirs: &Contact,
        own_gid: u8,
        gid: [u8; 16],
        sequence: u32,
    ) -> io::Result<SetupMethod> {
        let route = Route::new(&self.port, own_gid, theirs.lid, gid, &self.params.policy());
        let mailbox = theirs.mailbox.filter(|_| self.mailbox.is_some());
        let mailbox = mailbox.ok_or_else(|| {
            io::Error::other(
                "the two ports have no handshake in common; give every rank the same btl_verbs_handshake",
            )
        })?;
        let terms = QpAttributes {
            route,
            queue: 0,
            mtu: theirs.mtu.min(self.port.mtu),
            reads: theirs.reads.min(self.contact.reads),
            sequence,
        };
        Ok(SetupMethod::Datagram {
            to: Destination::new(&self.adapter.device, route, mailbox)?,
            terms,
            is_joined: false,
        })
    }

    pub(super) fn read_datagram(&mut self, datagram: Datagram) {
        let named = |to: u32, sequence: u32| {
            self.by_queue
                .get(&to)
                .copied()
                .filter(|&index| self.terms(index).is_some_and(|terms| terms.sequence == sequence))
        };
        match datagram {
            Datagram::Bye { to, sequence } => {
                if let Some(index) = named(to, sequence) {
                    self.hung_up(index);
                }
            }
            Datagram::Declined { to, sequence } => {
                let is_dialling = |&index: &usize| {
                    self.links[index].connection.as_ref().is_some_and(|own| own.stage == Stage::Dialling)
                };
                if let Some(index) = named(to, sequence).filter(is_dialling) {
                    self.defer(index).unwrap_or_else(|fault| self.fail(index, fault));
                }
            }
            Datagram::Reply { to, sequence, queue } => {
                if let Some(index) = named(to, sequence) {
                    self.join(index, queue).unwrap_or_else(|error| self.fail(index, error.into()));
                    self.connected(index);
                }
            }
            Datagram::Request { hello, caller, gid, to_gid, queue, sequence }
                if hello.key == self.contact.key =>
            {
                let index = self.links.of_worker(hello.worker);
                // A request comes again when our reply was lost.
                if self.terms(index).is_none_or(|terms| terms.sequence != sequence) {
                    let Ok(way) = self.by_datagram(&caller, to_gid, gid, sequence) else { return };
                    if self.admit(&hello).is_none() {
                        if let (SetupMethod::Datagram { to, .. }, Some(mailbox)) = (&way, &mut self.mailbox) {
                            mailbox.send(to, &encode(&Datagram::Declined { to: queue, sequence }));
                        }
                        return;
                    }
                    let installed =
                        self.install(index, way, Stage::Accepted(Instant::now()), hello.window).map(drop);
                    installed
                        .and_then(|()| self.join(index, queue))
                        .unwrap_or_else(|error| self.fail(index, error.into()));
                }
                if let (
                    Some(Connection { way: SetupMethod::Datagram { to, .. }, queue: own, .. }),
                    Some(mailbox),
                ) = (self.links[index].connection.as_deref(), &mut self.mailbox)
                {
                    mailbox
                        .send(to, &encode(&Datagram::Reply { to: queue, sequence, queue: own.pair.number }));
                }
            }
            Datagram::Request { .. } => {}
        }
    }

    /// Connects our queue pair to the peer's, once.
    pub(super) fn join(&mut self, index: usize, theirs: u32) -> io::Result<()> {
        match self.links[index].connection.as_deref_mut() {
            Some(Connection {
                way: SetupMethod::Datagram { terms, is_joined: is_joined @ false, .. },
                queue,
                ..
            }) => {
                (terms.queue, *is_joined) = (theirs, true);
                queue.pair.connect(*terms, &self.port, &self.params.policy())
            }
            _ => Ok(()),
        }
    }
}
