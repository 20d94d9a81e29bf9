//! The operations that this endpoint has begun: cutting them into calls, and collecting the answers.

use super::wire::{Access, REFUSED};
use crate::flags::Error;
use crate::pieces::Pieces;
use crate::requests::{LARGEST_INJECT, MOST_INJECTED, Operation};
use slab::Slab;
use std::collections::VecDeque;
use weftline::raw::bml::{Bml, Completion, Handler, Label, Opened, PeerMap};
use weftline::raw::{Fault, Flow, Header, Layer, Payload, PeerId};
use zerocopy::IntoBytes;

const PIECE: usize = 60 << 10;
/// A large piece waits while its peer has this many calls unanswered. Each call is a copy.
const WINDOW: usize = 16;

pub struct Transfer {
    pub operation: Operation,
    pub peer: PeerId,
    /// For the whole of it.
    pub access: Access,
    /// What is written, and what that is compared with.
    pub operands: [Pieces; 2],
    pub result: Pieces,
}

struct Running {
    transfer: Transfer,
    /// The bytes that calls have been made for. `None` once that is all.
    next: Option<usize>,
    unanswered: usize,
    error: Option<Error>,
}

impl Running {
    fn is_small(&self) -> bool {
        self.transfer.access.length as usize <= LARGEST_INJECT
    }
}

/// What is under way to one peer.
#[derive(Default)]
struct Pending {
    /// The operations with calls left to make. They keep their order.
    queue: VecDeque<usize>,
    unanswered: usize,
}

#[derive(Default)]
pub struct Origin {
    running: Slab<Running>,
    peers: PeerMap<Pending>,
    /// The peers whose queues are not empty.
    backlogged: Vec<PeerId>,
    pub ended: Vec<(Operation, Option<Error>)>,
    call: Vec<u8>,
}

impl Origin {
    /// Whether [`Origin::begin`] would copy a small operation for this peer at once.
    pub fn is_ready(&self, peer: PeerId) -> bool {
        self.peers
            .get(peer)
            .is_none_or(|pending| pending.queue.is_empty() && pending.unanswered < MOST_INJECTED)
    }

    pub fn begin(&mut self, transfer: Transfer, bml: &mut Bml) {
        let peer = transfer.peer;
        let index = self.running.insert(Running { transfer, next: Some(0), unanswered: 0, error: None });
        let queue = &mut self.peers.get_or_default(peer).queue;
        queue.push_back(index);
        if queue.len() == 1 {
            self.make_calls(peer, bml);
            self.note_backlog(peer);
        }
    }

    fn note_backlog(&mut self, peer: PeerId) {
        if self.peers.get(peer).is_some_and(|pending| !pending.queue.is_empty()) {
            self.backlogged.push(peer);
        }
    }

    /// The peer's first operation, if there is room for its next call.
    fn next_for(&self, peer: PeerId) -> Option<usize> {
        let pending = self.peers.get(peer)?;
        let index = *pending.queue.front()?;
        let most = if self.running[index].is_small() { MOST_INJECTED } else { WINDOW };
        (pending.unanswered < most).then_some(index)
    }

    /// Says whether it has made any.
    fn make_calls(&mut self, peer: PeerId, bml: &mut Bml) -> bool {
        let mut moved = false;
        while let Some(index) = self.next_for(peer) {
            self.make_call(index, self.running[index].next.unwrap_or(0), bml);
            if self.running[index].next.is_none() {
                self.peers.get_or_default(peer).queue.pop_front();
                self.end_if_over(index);
            }
            moved = true;
        }
        moved
    }

    fn make_call(&mut self, index: usize, offset: usize, bml: &mut Bml) {
        let running = &mut self.running[index];
        let Transfer { peer, mut access, operands, .. } = running.transfer;
        let length = (access.length as usize - offset).min(PIECE);
        running.next = Some(offset + length).filter(|&next| next < access.length as usize);
        access.address = access.address.wrapping_add(offset as u64);
        access.length = length as u64;
        access.has_data &= u8::from(running.next.is_none());
        self.call.clear();
        self.call.extend(access.as_bytes());
        for operand in operands {
            operand.append_to(&mut self.call, offset, length);
        }
        match bml.connect(peer) {
            Some(mut endpoint) => {
                endpoint.call(Label { key: index as u64, detail: offset as u64 }, &self.call);
                running.unanswered += 1;
                self.peers.get_or_default(peer).unanswered += 1;
            }
            None => (running.next, running.error) = (None, Some(Error::UNREACHABLE)),
        }
    }

    fn end_if_over(&mut self, index: usize) {
        if self.running[index].next.is_none() && self.running[index].unanswered == 0 {
            let Running { transfer, error, .. } = self.running.remove(index);
            self.ended.push((transfer.operation, error));
        }
    }
}

impl Handler for Origin {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let Some(Label { key, detail }) = Label::of_answer(header) else { return Flow::Continue };
        let awaited = self
            .running
            .get_mut(key as usize)
            .filter(|running| running.transfer.peer == peer && running.unanswered > 0);
        let Some(running) = awaited else { return Flow::Continue };
        running.unanswered -= 1;
        self.peers.get_or_default(peer).unanswered -= 1;
        if detail == REFUSED {
            running.error = Some(Error(libc::EACCES));
        } else {
            // SAFETY: the result is the operation's to write, and nothing beyond its end is.
            unsafe { running.transfer.result.write(detail as usize, payload.as_ptr(), payload.len()) };
        }
        self.end_if_over(key as usize);
        Flow::Continue
    }

    fn completed(&mut self, _: Completion) {}

    fn awaits(&mut self, peer: PeerId) -> bool {
        self.running.iter().any(|(_, running)| running.transfer.peer == peer)
    }

    fn lost(&mut self, peer: PeerId, _: Fault) {
        self.peers.remove(peer);
        self.running.retain(|_, Running { transfer, .. }| {
            self.ended
                .extend((transfer.peer == peer).then_some((transfer.operation, Some(Error::UNREACHABLE))));
            transfer.peer != peer
        });
    }
}

impl Layer for Origin {
    fn progress(&mut self, bml: &mut Bml) -> bool {
        let mut moved = false;
        for peer in std::mem::take(&mut self.backlogged) {
            moved |= self.make_calls(peer, bml);
            self.note_backlog(peer);
        }
        moved
    }
}
