//! The guard around a byte transport.

use super::{Guard, Loans, Name, Side};
use crate::btl::{self, Fault, Flow, Header, Key, Payload, Placement, Sent, Sink};
use crate::{Frames, PeerId, inner};

impl Frames for Guard<Box<dyn btl::Module>> {
    inner!(btl::Module);

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        let (sent, loan) =
            self.side.lend(payload, || unsafe { self.inner.post(peer, header, payload, token) });
        if sent == Sent::Posted {
            self.loans.add(Name::Posted(peer, token), peer, loan);
        }
        sent
    }

    unsafe fn register(&mut self, peer: PeerId, buffer: *mut [u8]) -> Option<Key> {
        // SAFETY: the promise is the same.
        let (key, loan) = self.side.lend(buffer, || unsafe { self.inner.register(peer, buffer) });
        self.loans.add(Name::Registered(key?.0), peer, loan);
        key
    }

    fn revoke(&mut self, key: &Key) -> bool {
        let is_revoked = self.inner.revoke(key);
        if is_revoked {
            self.loans.end(Name::Registered(key.0));
        }
        is_revoked
    }

    fn deregister(&mut self, key: &Key) {
        self.inner.deregister(key);
        self.loans.end(Name::Registered(key.0));
    }

    fn poll(&mut self, above: &mut dyn Sink) -> bool {
        self.inner.poll(&mut GuardedSink { above, side: self.side, loans: &mut self.loans })
    }

    fn service(&mut self, above: &mut dyn Sink) {
        self.inner.service(&mut GuardedSink { above, side: self.side, loans: &mut self.loans });
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.inner.quiesce(peer);
        self.loans.end_all(peer, |_| true);
    }
}

struct GuardedSink<'a> {
    above: &'a mut dyn Sink,
    side: Side,
    loans: &'a mut Loans,
}

impl Sink for GuardedSink<'_> {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.above.frame(peer, header, payload)
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        let placement = self.above.place(peer, header, length)?;
        self.loans.add(Name::Placed(peer, header.0, length), peer, self.side.place(placement, length)?);
        Some(placement)
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        if self.loans.end(Name::Placed(peer, header.0, length)) {
            self.above.placed(peer, header, length);
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        if self.loans.end(Name::Posted(peer, token)) {
            self.above.finished(peer, token);
        }
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        self.above.introduced(address)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        // A key lasts until it is taken back, since the other direction may go on.
        self.loans.end_all(peer, |name| !matches!(name, Name::Registered(_)));
        self.above.down(peer, fault);
    }
}
