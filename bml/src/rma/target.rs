//! Serving peers' operations on this worker's regions. Nothing in a frame is trusted.

use super::pending_message::PendingMessage;
use super::regions::Regions;
use super::service::{Call, Registrar, Service};
use super::types::{Access, Completion, Memory, Refused, Remote, RemoteKey, Violation};
use super::wire::{Bulk, CallPart, Control, MOST_UNANSWERED, OWN_TOKEN, REGION_TOKEN, Request};
use super::{TURN, atomic};
use crate::PeerQueues;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use weftline_btl::{Module, Payload, PeerId, Placement, Sent};

enum Reply {
    /// What is left of the answer to a get, and its offset in the origin's buffer.
    Data {
        operation: u64,
        key: RemoteKey,
        rest: Memory,
        offset: usize,
        length: usize,
    },
    Result(u64, Result<u64, Refused>),
    Answer(PendingMessage),
}

#[derive(Default)]
pub struct Target {
    pub regions: Regions,
    /// In the order of the requests, so that the answer to a flush follows the data of earlier gets.
    replies: PeerQueues<Reply>,
    /// The peers whose next flush fails.
    refused_puts: BTreeSet<PeerId>,
    pub service: Option<Arc<dyn Service>>,
    pub was_called: bool,
    /// The regions that the service has registered, and no adapter has been shown yet.
    pub registered: Vec<(PeerId, RemoteKey)>,
    /// The buffer of an answer that has left.
    spare: Vec<u8>,
}

impl Target {
    #[inline(always)]
    pub fn has_output(&self) -> bool {
        !self.replies.is_empty()
    }

    fn writable(&mut self, peer: PeerId, key: RemoteKey) -> Option<Memory> {
        let region = self.regions.open_to(peer, key)?;
        (region.access == Access::ReadWrite).then_some(region.memory)
    }

    pub fn put(&mut self, peer: PeerId, to: Remote, payload: Payload<'_>) {
        match self.writable(peer, to.key).and_then(|memory| memory.part(to.offset, payload.len())) {
            // SAFETY: the part has the payload's length, and lies in a region that was registered for writing.
            Some(part) => unsafe { payload.copy_to(part.start()) },
            None => _ = self.refused_puts.insert(peer),
        }
    }

    /// The region counts as in use until the frame is placed.
    pub fn place(&mut self, peer: PeerId, to: Remote, length: usize) -> Option<Placement> {
        let part = self.writable(peer, to.key)?.part(to.offset, length)?;
        self.regions.begin_use(to.key);
        // SAFETY: a region in use does not go back to its owner.
        Some(unsafe { Placement::of(part.0) })
    }

    pub fn serve(&mut self, peer: PeerId, operation: u64, request: Request) -> Result<(), Violation> {
        if self.replies.len_of(peer) >= MOST_UNANSWERED {
            return Err(Violation);
        }
        let result = |result| Reply::Result(operation, result);
        let reply = match request {
            Request::Get(from, length) => {
                self.get(peer, operation, from, length).unwrap_or(result(Err(Refused)))
            }
            Request::Atomic(at, width, atomic) => result(match self.writable(peer, at.key) {
                // SAFETY: the region was registered for writing.
                Some(memory) => unsafe { atomic::apply(memory, at.offset, width, atomic) },
                None => Err(Refused),
            }),
            Request::Flush if self.refused_puts.remove(&peer) => result(Err(Refused)),
            Request::Flush => result(Ok(0)),
        };
        self.replies.push(peer, reply);
        Ok(())
    }

    pub fn answer(&mut self, call: Call<'_>) -> Result<(), Violation> {
        let service = self.service.as_ref().ok_or(Violation)?;
        if self.replies.len_of(call.peer) >= MOST_UNANSWERED {
            return Err(Violation);
        }
        self.was_called = true;
        let mut bytes = std::mem::take(&mut self.spare);
        bytes.clear();
        let mut registrar =
            Registrar { peer: call.peer, regions: &mut self.regions, registered: &mut self.registered };
        let label = service.serve(call, &mut bytes, &mut registrar);
        self.replies.push(call.peer, Reply::Answer(PendingMessage::new(CallPart::Answer, label, bytes)));
        Ok(())
    }

    fn get(&mut self, peer: PeerId, operation: u64, from: Remote, length: usize) -> Option<Reply> {
        let region = self.regions.open_to(peer, from.key)?;
        let rest = region.memory.part(from.offset, length)?;
        region.is_released = region.access == Access::ReadOnce;
        self.regions.begin_use(from.key);
        Some(Reply::Data { operation, key: from.key, rest, offset: 0, length })
    }

    /// Sends replies as far as there is room, and says whether any went.
    pub fn transmit(&mut self, module: &mut dyn Module, completions: &mut VecDeque<Completion>) -> bool {
        let mut moved = false;
        self.replies.visit(|peer, replies| {
            for _ in 0..TURN {
                let Some(reply) = replies.front_mut() else { break };
                let Some(is_whole) = reply.send_frame(module, peer, &mut self.regions) else { break };
                moved = true;
                match is_whole.then(|| replies.pop_front()).flatten() {
                    Some(Reply::Data { key, .. }) => self.regions.end_use(key, completions),
                    Some(Reply::Answer(pending_message)) => self.spare = pending_message.bytes,
                    _ => {}
                }
            }
        });
        moved
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.regions.forget(peer);
        self.replies.remove(peer);
        self.refused_puts.remove(&peer);
    }
}

impl Reply {
    /// Says whether that was the last frame, or gives `None` if there is no room.
    fn send_frame(&mut self, module: &mut dyn Module, peer: PeerId, regions: &mut Regions) -> Option<bool> {
        match self {
            Self::Answer(pending_message) => pending_message.send_frame(module, peer),
            Self::Result(operation, result) => {
                Control::Result(*operation, *result).send(module, peer).then_some(true)
            }
            Self::Data { operation, length: 0, .. } => {
                Control::Result(*operation, Ok(0)).send(module, peer).then_some(true)
            }
            Self::Data { operation, key, rest, offset, length } => {
                let (piece, later) = rest.split(module.piece(peer, *length));
                let header = Bulk::Data { operation: *operation, offset: *offset }.encode();
                // SAFETY: the reply, and then the posted frame, keep the region in use.
                match unsafe { module.post(peer, &header, &*piece.0, OWN_TOKEN | REGION_TOKEN | key.0) } {
                    Sent::Retry => return None,
                    Sent::Posted => regions.begin_use(*key),
                    Sent::Done => {}
                }
                *rest = later;
                *offset += piece.len();
                Some(later.len() == 0)
            }
        }
    }
}
