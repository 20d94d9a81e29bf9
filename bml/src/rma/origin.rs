//! This worker's operations on its peers' regions, from their start to their completion.

use super::TURN;
use super::pending_message::{self, PendingMessage};
use super::service::Label;
use super::types::{Completion, Memory, Refused, Remote, RemoteKey, Violation};
use super::wire::{Bulk, CallPart, Control, MOST_UNANSWERED, OWN_TOKEN, Request};
use crate::slots::Slots;
use crate::{PeerMap, PeerQueues};
use std::collections::VecDeque;
use weftline_btl::{Module, Payload, PeerId, Placement, Read, Sent};

struct Operation {
    peer: PeerId,
    token: u64,
    /// A get's buffer.
    into: Memory,
    received: usize,
    /// A put's frames that have not all left, or the frames that a module reads or writes for it.
    uses: usize,
    awaits_reply: bool,
    /// The source of a get, while the adapter reads it.
    reading: Option<Remote>,
}

impl Operation {
    fn new(peer: PeerId, token: u64, into: Memory) -> Self {
        Self { peer, token, into, received: 0, uses: 0, awaits_reply: false, reading: None }
    }
}

/// An operation that has yet to leave, with its key.
enum Queued {
    Put { operation: u64, to: Remote, rest: Memory, length: usize },
    Request(u64, Request),
    Call(PendingMessage),
}

/// What has left for one peer, and awaits its reply.
#[derive(Default)]
struct Unanswered {
    requests: usize,
    calls: usize,
}

impl Unanswered {
    fn is_full(&self) -> bool {
        self.requests + self.calls == MOST_UNANSWERED
    }
}

#[derive(Default)]
pub struct Origin {
    operations: Slots<Operation>,
    /// In the order begun, so that a flush follows the earlier ones.
    queued: PeerQueues<Queued>,
    unanswered: PeerMap<Unanswered>,
    /// The calls that have left for any peer, and have no answer yet.
    calls: usize,
}

pub const NO_BUFFER: Memory = Memory(std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0));

impl Origin {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.operations.is_empty() && self.calls == 0 && self.queued.is_empty()
    }

    #[inline(always)]
    pub fn has_output(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn awaits(&self, peer: PeerId) -> bool {
        self.unanswered.get(peer).is_some_and(|unanswered| unanswered.calls > 0)
            || self.queued.len_of(peer) > 0
            || self.operations.iter().any(|(_, operation)| operation.peer == peer)
    }

    pub fn put(&mut self, peer: PeerId, from: Memory, to: Remote, token: u64) {
        let operation =
            self.operations.insert(Operation { uses: 1, ..Operation::new(peer, token, NO_BUFFER) });
        self.queued.push(peer, Queued::Put { operation, to, rest: from, length: from.len() });
    }

    pub fn request(&mut self, peer: PeerId, request: Request, into: Memory, token: u64) {
        let operation = self.operations.insert(Operation::new(peer, token, into));
        self.queued.push(peer, Queued::Request(operation, request));
    }

    /// The bytes are copied only if they cannot leave at once.
    pub fn call(&mut self, module: &mut dyn Module, peer: PeerId, label: Label, bytes: &[u8]) {
        let unanswered = self.unanswered.get_or_default(peer);
        if self.queued.len_of(peer) == 0
            && !unanswered.is_full()
            && pending_message::send_whole(module, peer, CallPart::Call, label, bytes)
        {
            unanswered.calls += 1;
            self.calls += 1;
        } else {
            self.queued.push(peer, Queued::Call(PendingMessage::new(CallPart::Call, label, bytes.into())));
        }
    }

    pub fn count_answer(&mut self, peer: PeerId) -> Result<(), Violation> {
        let calls = &mut self.unanswered.get_or_default(peer).calls;
        *calls = calls.checked_sub(1).ok_or(Violation)?;
        self.calls -= 1;
        Ok(())
    }

    /// Has the adapter do a get. False if it cannot.
    pub fn read(
        &mut self,
        module: &mut dyn Module,
        peer: PeerId,
        (from, key): (Remote, &[u8]),
        into: Memory,
        token: u64,
    ) -> bool {
        let operation = Operation { reading: Some(from), ..Operation::new(peer, token, into) };
        let operation = self.operations.insert(operation);
        // SAFETY: the get does not complete before the read has ended.
        let has_begun = unsafe { module.read(peer, key, from.offset, into.0, operation) } == Read::Begun;
        if !has_begun {
            self.operations.remove(operation);
        }
        has_begun
    }

    /// Gives the get's region, with its token if it is whole. Otherwise it asks for it in frames.
    pub fn end_read(&mut self, key: u64, is_whole: bool) -> Option<(RemoteKey, Option<u64>)> {
        let operation = self.operations.get(key)?;
        let from = operation.reading.take()?;
        if !is_whole {
            self.queued.push(operation.peer, Queued::Request(key, Request::Get(from, operation.into.len())));
            return Some((from.key, None));
        }
        Some((from.key, self.operations.remove(key).map(|operation| operation.token)))
    }

    /// Sends what is queued as far as there is room, and says whether anything went.
    pub fn transmit(&mut self, module: &mut dyn Module, completions: &mut VecDeque<Completion>) -> bool {
        let mut moved = false;
        self.queued.visit(|peer, queue| {
            let unanswered = self.unanswered.get_or_default(peer);
            for _ in 0..TURN {
                let Some(first) = queue.front_mut() else { break };
                let Some(is_whole) = first.send_frame(module, peer, &mut self.operations, unanswered) else {
                    break;
                };
                moved = true;
                match is_whole.then(|| queue.pop_front()).flatten() {
                    Some(Queued::Put { operation, .. }) => {
                        end_put_use(&mut self.operations, operation, completions);
                    }
                    Some(Queued::Call(_)) => self.calls += 1,
                    _ => {}
                }
            }
        });
        moved
    }

    /// A module no longer reads one frame of a put.
    pub fn finish_post(&mut self, operation: u64, completions: &mut VecDeque<Completion>) {
        end_put_use(&mut self.operations, operation, completions);
    }

    fn awaiting(&mut self, peer: PeerId, key: u64) -> Result<&mut Operation, Violation> {
        let operation = self.operations.get(key).ok_or(Violation)?;
        if operation.peer == peer && operation.awaits_reply { Ok(operation) } else { Err(Violation) }
    }

    pub fn place(&mut self, peer: PeerId, key: u64, offset: usize, length: usize) -> Option<Placement> {
        let operation = self.awaiting(peer, key).ok()?;
        let part = operation.into.part(offset, length)?;
        operation.uses += 1;
        // SAFETY: a get that is in use does not complete.
        Some(unsafe { Placement::of(part.0) })
    }

    /// Takes the next piece of a get. Without a payload, it has been placed.
    pub fn receive(
        &mut self,
        peer: PeerId,
        key: u64,
        (offset, length): (usize, usize),
        payload: Option<Payload<'_>>,
    ) -> Result<Option<Completion>, Violation> {
        let operation = self.awaiting(peer, key)?;
        let part =
            operation.into.part(offset, length).filter(|_| offset == operation.received).ok_or(Violation)?;
        match payload {
            // SAFETY: the part lies in the get's buffer, and no more than its length is written.
            Some(payload) => unsafe { payload.take(length).copy_to(part.start()) },
            None => operation.uses = operation.uses.saturating_sub(1),
        }
        operation.received += length;
        if operation.received < operation.into.len() {
            return Ok(None);
        }
        self.complete(peer, key, Ok(0)).map(Some)
    }

    pub fn complete(
        &mut self,
        peer: PeerId,
        key: u64,
        result: Result<u64, Refused>,
    ) -> Result<Completion, Violation> {
        let operation = self.awaiting(peer, key)?;
        let is_short = result.is_ok() && operation.received < operation.into.len();
        if is_short || operation.uses > 0 {
            return Err(Violation);
        }
        let token = operation.token;
        self.operations.remove(key);
        self.unanswered.get_or_default(peer).requests -= 1;
        Ok(Completion::Operation(token, result))
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.operations.retain(|operation| operation.peer != peer);
        self.queued.remove(peer);
        self.calls -= self.unanswered.remove(peer).map_or(0, |unanswered| unanswered.calls);
    }
}

fn end_put_use(operations: &mut Slots<Operation>, key: u64, completions: &mut VecDeque<Completion>) {
    let Some(operation) = operations.get(key).filter(|operation| !operation.awaits_reply) else { return };
    operation.uses = operation.uses.saturating_sub(1);
    if operation.uses == 0 {
        completions.push_back(Completion::Operation(operation.token, Ok(0)));
        operations.remove(key);
    }
}

impl Queued {
    /// Says whether that was the last frame, or gives `None` if it has to wait.
    fn send_frame(
        &mut self,
        module: &mut dyn Module,
        peer: PeerId,
        operations: &mut Slots<Operation>,
        unanswered: &mut Unanswered,
    ) -> Option<bool> {
        match self {
            Self::Request(key, request) => {
                if unanswered.is_full() || !Control::Request(*key, *request).send(module, peer) {
                    return None;
                }
                unanswered.requests += 1;
                operations.get(*key)?.awaits_reply = true;
                Some(true)
            }
            Self::Call(_) if unanswered.is_full() => None,
            Self::Call(pending_message) => {
                let is_last = pending_message.send_frame(module, peer)?;
                unanswered.calls += usize::from(is_last);
                Some(is_last)
            }
            Self::Put { length: 0, .. } => Some(true),
            Self::Put { operation, to, rest, length } => {
                let (piece, later) = rest.split(module.piece(peer, *length));
                // SAFETY: the put does not complete while a posted frame keeps it in use.
                match unsafe {
                    module.post(peer, &Bulk::Put(*to).encode(), &*piece.0, OWN_TOKEN | *operation)
                } {
                    Sent::Retry => return None,
                    Sent::Posted => operations.get(*operation)?.uses += 1,
                    Sent::Done => {}
                }
                *rest = later;
                to.offset += piece.len();
                Some(later.len() == 0)
            }
        }
    }
}
