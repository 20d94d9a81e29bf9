//! Reads of memory that the peer has exposed, in which its processor takes no part.

use super::{Channel, FRAME, Remote};
use crate::{Exposed, PeerId, Read, Sink};
use std::collections::VecDeque;
use std::sync::Arc;
use weftline_opal::memory::Access;
use zerocopy::{FromBytes, IntoBytes};

/// Set in the ids of these reads, and never in those of offers.
pub const DIRECT: u32 = 1 << 31;
const MOST_UNDER_WAY: usize = 16;

pub fn expose<R: Send + Sync + 'static>(
    memory: *const [u8],
    channel: &mut impl Channel<Region = R>,
) -> Option<Exposed> {
    let (region, remote) = (memory.len() > FRAME).then(|| channel.register(memory, Access::Lend))?.ok()?;
    Some(Exposed { key: remote.as_bytes().into(), registrations: [region as _].into_iter().collect() })
}

struct UnderWay<R> {
    id: u32,
    token: u64,
    _region: Arc<R>,
}

pub struct Reads<R> {
    under_way: VecDeque<UnderWay<R>>,
    /// The tokens of those that have ended.
    ended: Vec<u64>,
    last_id: u32,
}

impl<R> Default for Reads<R> {
    fn default() -> Self {
        Self { under_way: VecDeque::new(), ended: Vec::new(), last_id: 0 }
    }
}

impl<R> Reads<R> {
    /// # Safety
    /// As for [`Module::read`](crate::Module::read).
    pub unsafe fn begin(
        &mut self,
        (key, offset): (&[u8], usize),
        into: *mut [u8],
        token: u64,
        channel: &mut impl Channel<Region = R>,
    ) -> Read {
        if self.under_way.len() == MOST_UNDER_WAY {
            return Read::Retry;
        }
        let (Ok(mut from), Ok((region, _))) =
            (Remote::read_from_bytes(key), channel.register(into, Access::Fill))
        else {
            return Read::Refused;
        };
        from.address = from.address.wrapping_add(offset as u64);
        let id = self.last_id.wrapping_add(1) | DIRECT;
        // SAFETY: the caller keeps the buffer, and the region is kept here until the read has finished.
        if !unsafe { channel.read(id, into, &region, from) } {
            return Read::Retry;
        }
        self.last_id = id;
        self.under_way.push_back(UnderWay { id, token, _region: region });
        Read::Begun
    }

    pub fn finish(&mut self, id: u32) {
        let position = self.under_way.iter().position(|read| read.id == id);
        let read = position.and_then(|position| self.under_way.remove(position));
        self.ended.extend(read.map(|read| read.token));
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn report(&mut self, peer: PeerId, sink: &mut dyn Sink) {
        for token in self.ended.drain(..) {
            sink.read_ended(peer, token, true);
        }
    }
}
