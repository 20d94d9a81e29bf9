//! Fetching the data of an offered message once it has matched.
//!
//! Either the sender streams it in frames, or each end copies half straight between the buffers: the sender
//! puts the front while the receiver gets the back. Or the receiver gets it all. In any case, a receiver that
//! can reach the sender's memory fetches the rest itself when the sender turns out to be away.

use crate::engine::{Chore, Core};
use crate::slots::Slots;
use crate::tuner::{Protocol, SMALLEST_DIRECT, Tuner};
use crate::wire::Control;
use crate::{Buffer, Engine, Failure, invitation};
use std::collections::VecDeque;
use std::ops::Range;
use weftline_btl::{Flow, Key, Module, Payload, PeerId, Placement};

/// A sender that has sent nothing for between one and two of these is taken to be away.
const AWAY_NS: u64 = 250_000;
const PAGE: usize = 4096;
const BOUNCE: usize = 64 << 10;

pub(crate) struct Transfer {
    pub peer: PeerId,
    receive: u64,
    send: u64,
    buffer: Buffer,
    length: usize,
    /// What is still missing of each half. A streamed message is all front.
    front: Range<usize>,
    back: Range<usize>,
    theirs: Option<Key>,
    ours: Option<Key>,
    /// Whether the sender waits for a `Done`.
    owes_done: bool,
    /// Whether its receive was posted before the offer came.
    was_awaited: bool,
    /// The frames that a module is writing into the buffer.
    placing: u32,
    broken: bool,
    /// When it began and which way it goes, if the tuner chose.
    timed: Option<(u64, Protocol)>,
    /// The link's pulse at the last look.
    pulse: Option<u32>,
}

pub(crate) struct Transfers {
    pub all: Slots<Transfer>,
    /// Those whose back half this end has yet to get.
    gets: VecDeque<u64>,
    tuner: Tuner,
    next_look: u64,
    stalled: Vec<u64>,
}

impl Transfers {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            all: Slots::default(),
            gets: VecDeque::new(),
            tuner: Tuner::new(protocol),
            next_look: 0,
            stalled: Vec::new(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn from(&mut self, peer: PeerId, key: u64) -> Option<&mut Transfer> {
        self.all.get(key).filter(|transfer| transfer.peer == peer)
    }
}

impl Transfer {
    fn is_complete(&self) -> bool {
        self.front.is_empty() && self.back.is_empty() && self.placing == 0
    }

    /// Counts the bytes of `piece` that are due next, and gives them. The rest has come another way.
    fn advance(&mut self, piece: &Range<usize>) -> Option<Range<usize>> {
        let missing = [&mut self.front, &mut self.back]
            .into_iter()
            .find(|half| half.start < half.end && piece.contains(&half.start))?;
        let due = missing.start..piece.end.min(missing.end);
        missing.start = due.end;
        Some(due)
    }

    /// Gets a range from the sender's memory, and gives what is still missing of it.
    fn fetch(&mut self, mut range: Range<usize>, module: &mut dyn Module, bounce: &mut [u8]) -> Range<usize> {
        let Some(key) = self.theirs else { return range };
        while !range.is_empty() {
            let own = self.buffer.region(range.clone());
            let length = range.len().min(bounce.len());
            // SAFETY: both the receive's buffer and the bounce are ours to write.
            if !unsafe { module.get(self.peer, &key, range.start, own.unwrap_or(&raw mut bounce[..length])) }
            {
                break;
            }
            if own.is_some() {
                return range.end..range.end;
            }
            self.broken |= !self.buffer.write(range.start, bounce[..length].into());
            range.start += length;
        }
        range
    }

    fn accept(&self, transfer: u64, range: Range<usize>) -> Control {
        Control::Accept { send: self.send, transfer, range, key: None, last: !self.owes_done }
    }
}

impl Core {
    pub fn begin_transfer(
        &mut self,
        receive: u64,
        peer: PeerId,
        send: u64,
        theirs: Option<Key>,
        was_awaited: bool,
    ) {
        let Some(matched) = self.receives.get(receive) else { return };
        let (buffer, length) = (matched.buffer, matched.outcome.length);
        let transfer = self.transfers.all.insert(Transfer {
            peer,
            receive,
            send,
            buffer,
            length,
            front: 0..length,
            back: length..length,
            theirs,
            ours: None,
            owes_done: length == 0,
            was_awaited,
            placing: 0,
            broken: false,
            timed: None,
            pulse: None,
        });
        self.chores.push_back(if length == 0 {
            Chore::FinishTransfer { transfer }
        } else {
            Chore::Start { transfer }
        });
    }

    fn finish_if_complete(&mut self, key: u64) -> Flow {
        if !self.transfers.all.get(key).is_some_and(|transfer| transfer.is_complete()) {
            return Flow::Continue;
        }
        self.chores.push_back(Chore::FinishTransfer { transfer: key });
        Flow::Pause
    }

    pub fn data(&mut self, peer: PeerId, key: u64, offset: usize, payload: Payload<'_>) -> Flow {
        let Some(transfer) = self.transfers.from(peer, key) else { return Flow::Continue };
        if let Some(due) = transfer.advance(&(offset..offset + payload.len())) {
            transfer.broken |=
                !transfer.buffer.write(due.start, payload.skip(due.start - offset).take(due.len()));
        }
        self.finish_if_complete(key)
    }

    pub fn place_data(&mut self, peer: PeerId, key: u64, piece: Range<usize>) -> Option<Placement> {
        let transfer = self
            .transfers
            .from(peer, key)
            .filter(|t| t.front.start <= piece.start && piece.end <= t.front.end && !piece.is_empty())?;
        transfer.buffer.placement(piece).inspect(|_| transfer.placing += 1)
    }

    pub fn data_placed(&mut self, peer: PeerId, key: u64, piece: Range<usize>) {
        if let Some(transfer) = self.transfers.from(peer, key) {
            transfer.placing = transfer.placing.saturating_sub(1);
            transfer.advance(&piece);
            self.finish_if_complete(key);
        }
    }

    pub fn put_finished(&mut self, peer: PeerId, key: u64) {
        if let Some(transfer) = self.transfers.from(peer, key).filter(|transfer| transfer.ours.is_some()) {
            transfer.front.start = transfer.front.end;
            self.finish_if_complete(key);
        }
    }
}

impl Engine {
    pub(crate) fn start_transfer(&mut self, key: u64) {
        let core = &mut self.core;
        let Some(transfer) = core.transfers.all.get(key) else { return };
        let Some(link) = core.peers.rouse(transfer.peer) else { return };
        let (module, length) = (&mut self.modules[link.carrier], transfer.length);
        transfer.theirs = transfer.theirs.filter(|_| module.can_get(transfer.peer));
        let whole = transfer
            .buffer
            .region(0..length)
            .filter(|_| transfer.theirs.is_some() && length >= SMALLEST_DIRECT);
        let way = whole.map_or(Protocol::Stream, |_| core.transfers.tuner.choose(length));
        let invites = transfer.was_awaited
            && invitation::applies(length, link.eager)
            && module.has_room(transfer.peer, 0)
            && (whole.is_none() || core.transfers.tuner.invites(length));
        transfer.timed = whole.map(|_| ((core.world.clock)(), way));
        let Some(whole) = whole.filter(|_| way != Protocol::Stream) else {
            link.control.push_back(transfer.accept(key, 0..length));
            return link.control.extend(invites.then_some(Control::Invite { length }));
        };

        // The halves meet at a page's edge, so that the two ends never write one line or pin one page.
        let start = whole.cast::<u8>().addr();
        let middle = (start + length / 2) / PAGE * PAGE - start;
        // SAFETY: the key is taken back before the receive ends.
        transfer.ours = transfer
            .buffer
            .region(0..middle)
            .filter(|_| way == Protocol::Direct)
            .and_then(|front| unsafe { module.register(transfer.peer, front) });
        let middle = if transfer.ours.is_some() { middle } else { 0 };
        (transfer.front, transfer.back, transfer.owes_done) = (0..middle, middle..length, true);
        if transfer.ours.is_some() {
            link.control.push_back(Control::Accept {
                send: transfer.send,
                transfer: key,
                range: 0..middle,
                key: transfer.ours,
                last: false,
            });
        }
        core.transfers.gets.push_back(key);
    }

    /// Does one transfer's share of copying, or else looks for senders that are away.
    pub(crate) fn drive_transfers(&mut self) -> bool {
        let worked = match self.core.transfers.gets.pop_front() {
            Some(key) => {
                self.get_halves(key);
                true
            }
            None => !self.core.transfers.is_empty() && self.rescue(),
        };
        self.serve_if_due();
        worked
    }

    fn get_halves(&mut self, key: u64) {
        let Some(transfer) = self.core.transfers.all.get(key) else { return };
        let Some(link) = self.core.peers.rouse(transfer.peer) else { return };
        let module = &mut *self.modules[link.carrier];
        transfer.back = transfer.fetch(transfer.back.clone(), module, &mut []);
        link.control.extend((!transfer.back.is_empty()).then(|| transfer.accept(key, transfer.back.clone())));
        // A sender that hasn't begun its half by now is busy or away.
        if !transfer.front.is_empty() && transfer.ours.take_if(|ours| module.revoke(ours)).is_some() {
            transfer.front = transfer.fetch(transfer.front.clone(), module, &mut []);
            link.control
                .extend((!transfer.front.is_empty()).then(|| transfer.accept(key, transfer.front.clone())));
        }
        self.core.finish_if_complete(key);
    }

    /// Fetches the rest of each streamed message whose sender has fallen silent.
    fn rescue(&mut self) -> bool {
        let core = &mut self.core;
        let now = (core.world.clock)();
        if now < core.transfers.next_look {
            return false;
        }
        let mut candidates = std::mem::take(&mut core.transfers.stalled);
        candidates.extend(
            core.transfers.all.iter().filter(|(_, t)| t.theirs.is_some() && !t.owes_done).map(|(key, _)| key),
        );
        let mut worked = false;
        for key in candidates.drain(..) {
            let Some(transfer) = core.transfers.all.get(key) else { continue };
            let Some(link) = core.peers.live(transfer.peer) else { continue };
            if transfer.pulse.replace(link.pulse) == Some(link.pulse) {
                let mut bounce = core.store.take(BOUNCE);
                // If this fails, the sender has finished streaming after all, or soon will.
                transfer.front =
                    transfer.fetch(transfer.front.clone(), &mut *self.modules[link.carrier], bounce.bytes());
                (transfer.owes_done, transfer.timed, worked) = (true, None, true);
                core.store.give_back(bounce);
                core.finish_if_complete(key);
            }
        }
        (core.transfers.stalled, core.transfers.next_look) = (candidates, now + AWAY_NS);
        worked
    }

    pub(crate) fn finish_transfer(&mut self, key: u64) {
        let core = &mut self.core;
        let Some(transfer) = core.transfers.all.remove(key) else { return };
        if let (Some(link), Some(ours)) = (core.peers.link(transfer.peer), &transfer.ours) {
            self.modules[link.carrier].deregister(ours);
        }
        transfer.buffer.mark_written(transfer.length);
        if transfer.owes_done {
            core.peers.tell(transfer.peer, Control::Done { send: transfer.send });
        }
        if let Some((began, way)) = transfer.timed {
            core.transfers.tuner.record(transfer.length, way, began, (core.world.clock)());
            if core.transfers.is_empty() {
                core.transfers.tuner.pause();
            }
        }
        if let Some(mut outcome) = core.receives.get(transfer.receive).map(|receive| receive.outcome) {
            outcome.failure = transfer.broken.then_some(Failure::Packing).or(outcome.failure);
            core.finish_receive(transfer.receive, outcome);
        }
    }
}
