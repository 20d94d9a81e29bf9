//! Putting one peer's frames back in order, and dropping those that come twice.

use super::outbound::{WINDOW_BYTES, WINDOW_FRAMES};
use super::{NUMBERS, URGENT};
use crate::store::{Store, Stored};
use std::collections::VecDeque;
use weftline_btl::{Header, Payload, PeerId, Placement, Sink};

/// An acknowledgement goes by itself once this many frames or bytes have found no frame to ride on.
const ACKNOWLEDGE_FRAMES: usize = WINDOW_FRAMES / 4;
const ACKNOWLEDGE_BYTES: usize = 512 << 10;

enum Content {
    Copy(Stored),
    /// It goes straight to the receive's buffer, and `writers` are the members that are putting it there.
    /// After a failure there can be two, and the slower has to be stopped before the buffer goes back.
    Placed {
        placement: Placement,
        writers: Vec<usize>,
        is_whole: bool,
    },
}

struct Early {
    header: Header,
    length: usize,
    content: Content,
}

#[derive(Default)]
pub struct Inbound {
    /// The number of the next frame to deliver, which is the first of `early`.
    pub expected: u32,
    early: VecDeque<Option<Early>>,
    held: usize,
    /// The frames and bytes delivered since the peer was last told.
    untold: (usize, usize),
    pub is_urgent: bool,
    /// The peer wants to hear when this is the number expected.
    awaited: Option<u32>,
    /// The members that are still writing a frame that another has completed.
    pub laggards: Vec<usize>,
    /// Kept for its capacity.
    spare: Vec<Vec<usize>>,
}

fn number(header: Header) -> u32 {
    (header.0[2] >> 32) as u32 & NUMBERS
}

impl Inbound {
    /// How far ahead a frame is, unless it has been delivered already.
    fn position(&self, header: Header) -> Option<usize> {
        Some((number(header).wrapping_sub(self.expected) & NUMBERS) as usize)
            .filter(|&ahead| ahead < WINDOW_FRAMES)
    }

    fn slot(&mut self, position: usize) -> &mut Option<Early> {
        if self.early.len() <= position {
            self.early.resize_with(position + 1, || None);
        }
        &mut self.early[position]
    }

    fn count(&mut self, header: Header, length: usize) {
        self.expected = self.expected.wrapping_add(1) & NUMBERS;
        self.untold = (self.untold.0 + 1, self.untold.1 + length);
        self.is_urgent |= header.0[2] & URGENT != 0 || self.awaited == Some(self.expected);
    }

    /// The peer asks to be told once the frames before this header's number have been delivered.
    pub fn asked(&mut self, header: Header) {
        let ahead = |number: u32| {
            Some(number.wrapping_sub(self.expected) & NUMBERS)
                .filter(|ahead| (1..=WINDOW_FRAMES as u32).contains(ahead))
        };
        if ahead(number(header)).is_none() {
            self.is_urgent = true;
        } else if ahead(number(header)) > self.awaited.and_then(ahead) {
            self.awaited = Some(number(header));
        }
    }

    pub fn owes_acknowledgement(&self) -> bool {
        self.is_urgent || self.untold.0 >= ACKNOWLEDGE_FRAMES || self.untold.1 >= ACKNOWLEDGE_BYTES
    }

    pub fn told(&mut self) {
        (self.untold, self.is_urgent) = ((0, 0), false);
    }

    /// False if the peer has broken the window.
    pub fn frame(
        &mut self,
        peer: PeerId,
        member: usize,
        header: Header,
        payload: Payload<'_>,
        above: &mut dyn Sink,
        store: &mut Store,
    ) -> bool {
        match self.position(header) {
            // It was sent again, so our acknowledgement may have been lost.
            None => self.is_urgent = true,
            Some(0) if self.early.is_empty() => {
                above.frame(peer, header, payload);
                self.count(header, payload.len());
            }
            Some(position) => match self.slot(position) {
                slot @ None => {
                    let mut stored = store.take(payload.len());
                    payload.copy_to_slice(stored.bytes());
                    *slot = Some(Early { header, length: payload.len(), content: Content::Copy(stored) });
                    self.held += payload.len();
                }
                Some(Early {
                    length, content: Content::Placed { placement, is_whole: false, .. }, ..
                }) if *length == payload.len() => {
                    // SAFETY: the placement has this length, and stays ours until the frame is delivered.
                    unsafe { payload.copy_to(placement.as_ptr()) };
                    self.placed(member, header);
                }
                Some(_) => {}
            },
        }
        self.deliver(peer, above, store);
        self.held <= 2 * WINDOW_BYTES
    }

    pub fn place(
        &mut self,
        peer: PeerId,
        member: usize,
        header: Header,
        length: usize,
        above: &mut dyn Sink,
    ) -> Option<Placement> {
        let position = self.position(header)?;
        if self.early.get(position).is_none_or(Option::is_none) {
            let content = Content::Placed {
                placement: above.place(peer, header, length)?,
                writers: self.spare.pop().unwrap_or_default(),
                is_whole: false,
            };
            *self.slot(position) = Some(Early { header, length, content });
        }
        match self.slot(position) {
            Some(Early {
                length: known,
                content: Content::Placed { placement, writers, is_whole: false },
                ..
            }) if *known == length => {
                writers.push(member);
                Some(*placement)
            }
            _ => None,
        }
    }

    pub fn placed(&mut self, member: usize, header: Header) {
        if let Some(Some(Early { content: Content::Placed { writers, is_whole, .. }, .. })) =
            self.position(header).and_then(|at| self.early.get_mut(at))
        {
            writers.retain(|&writer| writer != member);
            self.laggards.extend(&*writers);
            *is_whole = true;
        }
    }

    /// A member writes nothing more.
    pub fn forget_writer(&mut self, member: usize) {
        self.laggards.retain(|&laggard| laggard != member);
        for early in self.early.iter_mut().flatten() {
            if let Content::Placed { writers, .. } = &mut early.content {
                writers.retain(|&writer| writer != member);
            }
        }
    }

    /// Delivers the frames whose turn has come, and says whether there were any.
    pub fn deliver(&mut self, peer: PeerId, above: &mut dyn Sink, store: &mut Store) -> bool {
        let is_ready = |early: &mut Early| match &early.content {
            Content::Copy(_) => true,
            Content::Placed { writers, is_whole, .. } => *is_whole && writers.is_empty(),
        };
        let before = self.expected;
        while let Some(Early { header, length, content }) =
            self.early.front_mut().and_then(|slot| slot.take_if(is_ready))
        {
            self.early.pop_front();
            match content {
                Content::Copy(mut stored) => {
                    above.frame(peer, header, stored.bytes()[..length].into());
                    store.give_back(stored);
                    self.held -= length;
                }
                Content::Placed { writers, .. } => {
                    above.placed(peer, header, length);
                    self.spare.push(writers);
                }
            }
            self.count(header, length);
        }
        self.expected != before
    }
}
