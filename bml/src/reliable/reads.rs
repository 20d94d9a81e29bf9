//! Reads by the adapters, striped over one peer's rails.
//!
//! A read changes nothing at the peer, so it needs no number. If a rail fails under it, it ends as incomplete once
//! the other rails have let go of its buffer, and the layer above asks for the data in frames.

use super::rails::{Modules, Rails};
use crate::slots::Slots;
use smallvec::SmallVec;
use std::collections::VecDeque;
use weftline_btl::{AdapterKey, PeerId, Read, Sink};

struct Transfer {
    token: u64,
    keys: AdapterKey,
    into: *mut [u8],
    /// Where the data begins in the exposed memory.
    offset: usize,
    /// The bytes that have been asked for.
    begun: usize,
    /// The module of each piece that is under way.
    readers: SmallVec<[usize; 16]>,
    has_failed: bool,
}

// SAFETY: the buffer is lent to the read, not to a thread.
unsafe impl Send for Transfer {}

impl Transfer {
    fn has_pieces_left(&self) -> bool {
        !self.has_failed && self.begun < self.into.len()
    }
}

#[derive(Default)]
pub struct Reads {
    transfers: Slots<Transfer>,
    /// Those that may have pieces left to begin, in order.
    queued: VecDeque<u64>,
    /// The tokens of those that have ended, and whether each is whole.
    ended: Vec<(u64, bool)>,
}

impl Reads {
    /// # Safety
    /// `into` must stay valid until the token is reported, or every rail has quiesced the peer.
    pub unsafe fn add(&mut self, keys: AdapterKey, offset: usize, into: *mut [u8], token: u64) {
        let transfer =
            Transfer { token, keys, into, offset, begun: 0, readers: SmallVec::new(), has_failed: false };
        self.queued.push_back(self.transfers.insert(transfer));
    }

    pub fn is_empty(&self) -> bool {
        !self.has_work() && self.transfers.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.queued.is_empty() || !self.ended.is_empty()
    }

    /// Begins pieces as far as the rails have room, and says whether anything moved.
    pub fn begin_pieces(&mut self, rails: &mut Rails, modules: &mut Modules, largest: usize) -> bool {
        let mut moved = false;
        while let Some(&id) = self.queued.front() {
            let Some(transfer) = self.transfers.get(id).filter(|transfer| transfer.has_pieces_left()) else {
                self.queued.pop_front();
                self.end_if_over(id);
                moved = true;
                continue;
            };
            let total = transfer.into.len();
            let length = rails.piece(total, largest).min(total - transfer.begun);
            let start = transfer.into.cast::<u8>().wrapping_add(transfer.begun);
            let piece = std::ptr::slice_from_raw_parts_mut(start, length);
            // SAFETY: the piece lies in the buffer, which is kept while it has a reader.
            match unsafe { rails.read(modules, &transfer.keys, transfer.offset + transfer.begun, piece, id) }
            {
                Ok(module) => {
                    transfer.readers.push(module);
                    transfer.begun += length;
                }
                Err(Read::Retry) => break,
                Err(_) => transfer.has_failed = true,
            }
            moved = true;
        }
        moved
    }

    pub fn end_piece(&mut self, module: usize, id: u64, is_whole: bool) {
        let Some(transfer) = self.transfers.get(id) else { return };
        let Some(index) = transfer.readers.iter().position(|&reader| reader == module) else { return };
        transfer.readers.swap_remove(index);
        transfer.has_failed |= !is_whole;
        self.end_if_over(id);
    }

    /// A module has let go of all its pieces, which may or may not have come.
    pub fn forget_reader(&mut self, module: usize) {
        for (_, transfer) in
            self.transfers.iter_mut().filter(|(_, transfer)| transfer.readers.contains(&module))
        {
            transfer.readers.retain(|reader| *reader != module);
            transfer.has_failed = true;
        }
        for id in self.transfers.keys_where(|transfer| transfer.has_failed) {
            self.end_if_over(id);
        }
    }

    fn end_if_over(&mut self, id: u64) {
        let is_over = |transfer: &mut Transfer| transfer.readers.is_empty() && !transfer.has_pieces_left();
        if self.transfers.get(id).is_some_and(is_over) {
            self.ended
                .extend(self.transfers.remove(id).map(|transfer| (transfer.token, !transfer.has_failed)));
        }
    }

    /// Says whether there were any to report.
    pub fn report(&mut self, peer: PeerId, above: &mut dyn Sink) -> bool {
        let any = !self.ended.is_empty();
        for (token, is_whole) in self.ended.drain(..) {
            above.read_ended(peer, token, is_whole);
        }
        any
    }
}
