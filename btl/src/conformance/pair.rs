//! Two workers, and the frames that rules pass between them.

use super::bench::{self, header};
use crate::{PeerId, Reach};

/// A sender and its receiver, which is the sender itself where the module reaches nobody else.
pub struct Pair<'a> {
    pub sources: [bench::Source<'a>; 2],
    pub sender: bench::Worker,
    pub receiver: Option<bench::Worker>,
    pub to: PeerId,
}

pub fn pattern(length: usize, seed: usize) -> Vec<u8> {
    (0..length).map(|at| ((at + 1) * (2 * seed + 1) + at / 251) as u8).collect()
}

impl<'a> Pair<'a> {
    pub fn new(sources: [bench::Source<'a>; 2]) -> Self {
        let mut sender = bench::Worker::new(sources[0]());
        let receiver = (sender.card().reach != Reach::Worker).then(|| bench::Worker::new(sources[1]()));
        let to = sender.connect(&receiver.as_ref().unwrap_or(&sender).address());
        Self { sources, sender, receiver, to }
    }

    pub fn receiver(&mut self) -> &mut bench::Worker {
        self.receiver.as_mut().unwrap_or(&mut self.sender)
    }

    pub fn until(&mut self, done: impl FnMut(&mut bench::Worker) -> bool) {
        self.sender.poll_until(self.receiver.as_mut().as_mut_slice(), done);
    }

    pub fn send(&mut self, payload: &[u8]) {
        self.sender.send(self.to, payload, self.receiver.as_mut().as_mut_slice());
    }

    /// Requires that the next event is this frame, and gives the receiver's number for the sender.
    pub fn expect(&mut self, payload: &[u8]) -> PeerId {
        let event = match &mut self.receiver {
            Some(receiver) => receiver.next_event(&mut [&mut self.sender]),
            None => self.sender.next_event(&mut []),
        };
        require_frame(event, payload)
    }

    /// Waits until the connection is up, and gives the receiver's number for the sender.
    pub fn establish(&mut self) -> PeerId {
        self.send(b"first");
        self.expect(b"first")
    }
}

pub fn require_frame(event: bench::Event, payload: &[u8]) -> PeerId {
    let bench::Event::Frame(from, got, bytes) = event else { panic!("expected a frame, got {event:?}") };
    assert_eq!(
        (got, bytes.len()),
        (header(payload.len() as u64), payload.len()),
        "the wrong frame came next"
    );
    assert!(bytes == payload, "a payload of {} bytes was damaged", payload.len());
    from
}
