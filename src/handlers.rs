//! Active messages: a worker's handlers, and finding the messages that are due to them.
//!
//! Each is a tagged message on the internal context, so it has the flow control and the protocols of any other.

use crate::{Rank, Result};
use weftline_pml::{Buffer, Engine, Handle, Outcome, Pattern, Started};

/// Sends an active message without waiting.
pub(crate) type Sender<'a> = &'a mut dyn FnMut(Rank, u8, &[u8]) -> Result<()>;
pub(crate) type Handler = Box<dyn FnMut(ActiveMessage<'_>) + Send>;

/// What a handler is given. See [`Worker::set_handler`](crate::Worker::set_handler).
pub struct ActiveMessage<'a> {
    source: Rank,
    bytes: &'a [u8],
    sender: Sender<'a>,
}

impl<'a> ActiveMessage<'a> {
    pub(crate) fn new(source: Rank, bytes: &'a [u8], sender: Sender<'a>) -> Self {
        Self { source, bytes, sender }
    }

    /// Who sent it.
    pub fn source(&self) -> Rank {
        self.source
    }

    /// Its payload.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Sends another, such as an answer, as [`Worker::send_active`](crate::Worker::send_active) does.
    pub fn send(&mut self, data: &[u8], to: Rank, id: u8) -> Result<()> {
        (self.sender)(to, id, data)
    }
}

/// Wildcards skip these tags, and nothing else on the internal context is negative.
pub(crate) fn tag_of(id: u8) -> i32 {
    -2 - i32::from(id)
}

/// A message that has been received whole, or has failed.
pub(crate) struct Arrival {
    pub id: u8,
    pub outcome: Outcome,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Handlers {
    pub all: Vec<(u8, Handler)>,
    /// The one message that is being received, with its id and its buffer.
    receiving: Option<(Handle, u8, Vec<u8>)>,
    /// Whose messages are looked for first, so that none is starved.
    turn: usize,
}

impl Handlers {
    /// The next message that has a handler.
    pub fn next_arrival(&mut self, engine: &mut Engine, context: u32) -> Option<Arrival> {
        if let Some((handle, ..)) = self.receiving {
            let outcome = engine.take(handle)?;
            return self.receiving.take().map(|(_, id, bytes)| Arrival { id, outcome, bytes });
        }
        let (id, pattern, length) = (0..self.all.len()).find_map(|_| {
            self.turn = (self.turn + 1) % self.all.len();
            let id = self.all[self.turn].0;
            let pattern = Pattern::new(context, None, Some(tag_of(id)));
            Some((id, pattern, engine.probe(pattern)?.length))
        })?;
        // The length is the sender's word. If it cannot be had, the message waits.
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length).ok()?;
        bytes.resize(length, 0);
        // SAFETY: the bytes stay here until the receive has ended, and the worker drops its engine before this.
        let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), length) };
        match engine.receive(pattern, buffer, None) {
            Started::Done(outcome) => Some(Arrival { id, outcome, bytes }),
            Started::Pending(handle) => {
                self.receiving = Some((handle, id, bytes));
                None
            }
        }
    }
}
