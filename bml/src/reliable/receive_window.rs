//! Putting one peer's frames back in order, and dropping those that come twice.

use super::send_window::{WINDOW_BYTES, WINDOW_FRAMES};
use super::wire::{self, ACK_REQUEST, Sequence};
use crate::store::{Store, Stored};
use std::collections::VecDeque;
use weftline_btl::{Header, Payload, PeerId, Placement, Sink};

/// An acknowledgement goes by itself once this many frames or bytes have found no frame to ride on.
const ACK_FRAMES: usize = WINDOW_FRAMES / 4;
const ACK_BYTES: usize = 512 << 10;

enum Content {
    Copy(Stored),
    /// It goes straight to its buffer, and `writers` are the modules that are putting it there.
    /// After a failure there can be two, and the slower has to be stopped before the buffer goes back.
    Placed {
        placement: Placement,
        writers: Vec<usize>,
        is_whole: bool,
    },
}

/// A frame that has come before its turn, or has not all come.
struct Held {
    header: Header,
    length: usize,
    content: Content,
}

impl Held {
    fn is_ready(&self) -> bool {
        match &self.content {
            Content::Copy(_) => true,
            Content::Placed { writers, is_whole, .. } => *is_whole && writers.is_empty(),
        }
    }

    /// Where the frame goes and who is writing it, if it has this length and is still incomplete.
    fn open_placement(&mut self, length: usize) -> Option<(Placement, &mut Vec<usize>)> {
        match &mut self.content {
            Content::Placed { placement, writers, is_whole: false } if self.length == length => {
                Some((*placement, writers))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct ReceiveWindow {
    /// The number of the next frame to deliver, which is the first of `held`.
    pub expected: Sequence,
    held: VecDeque<Option<Held>>,
    held_bytes: usize,
    /// What has been delivered since the last acknowledgement.
    unacknowledged_frames: usize,
    unacknowledged_bytes: usize,
    pub is_ack_urgent: bool,
    /// The peer wants to hear when this is the number expected.
    ack_at: Option<Sequence>,
    /// The modules that are still writing a frame that another has completed.
    pub late_writers: Vec<usize>,
    /// Kept for their capacity.
    spare_lists: Vec<Vec<usize>>,
}

impl ReceiveWindow {
    /// How far ahead a frame is, unless it has been delivered already.
    fn position(&self, header: Header) -> Option<usize> {
        let ahead = Sequence::of(header).since(self.expected);
        (ahead < WINDOW_FRAMES).then_some(ahead)
    }

    fn slot(&mut self, position: usize) -> &mut Option<Held> {
        if self.held.len() <= position {
            self.held.resize_with(position + 1, || None);
        }
        &mut self.held[position]
    }

    fn count_delivery(&mut self, header: Header, length: usize) {
        self.expected = self.expected.plus(1);
        self.unacknowledged_frames += 1;
        self.unacknowledged_bytes += length;
        self.is_ack_urgent |= wire::has(header, ACK_REQUEST) || self.ack_at == Some(self.expected);
    }

    /// The peer asks to be told once the frames before `number` have been delivered.
    pub fn on_ack_request(&mut self, number: Sequence) {
        let missing = |number: Sequence| {
            let frames = number.since(self.expected);
            (1..=WINDOW_FRAMES).contains(&frames).then_some(frames)
        };
        if missing(number).is_none() {
            self.is_ack_urgent = true;
        } else if missing(number) > self.ack_at.and_then(missing) {
            self.ack_at = Some(number);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn shrink(&mut self) {
        self.held.shrink_to_fit();
    }

    pub fn is_ack_due(&self) -> bool {
        self.is_ack_urgent
            || self.unacknowledged_frames >= ACK_FRAMES
            || self.unacknowledged_bytes >= ACK_BYTES
    }

    pub fn note_ack_sent(&mut self) {
        self.unacknowledged_frames = 0;
        self.unacknowledged_bytes = 0;
        self.is_ack_urgent = false;
    }

    /// Whether the peer has sent more than its window allows.
    pub fn is_overrun(&self) -> bool {
        self.held_bytes > 2 * WINDOW_BYTES
    }

    /// Takes a whole frame.
    pub fn receive(
        &mut self,
        peer: PeerId,
        header: Header,
        payload: Payload<'_>,
        above: &mut dyn Sink,
        store: &mut Store,
    ) {
        match self.position(header) {
            // It was sent again, so our acknowledgement may have been lost.
            None => self.is_ack_urgent = true,
            Some(0) if self.held.is_empty() => {
                above.frame(peer, header, payload);
                self.count_delivery(header, payload.len());
            }
            Some(position) => self.hold(position, header, payload, store),
        }
        self.deliver(peer, above, store);
    }

    fn hold(&mut self, position: usize, header: Header, payload: Payload<'_>, store: &mut Store) {
        let length = payload.len();
        match self.slot(position) {
            slot @ None => {
                let mut stored = store.take(length);
                payload.copy_to_slice(stored.bytes());
                *slot = Some(Held { header, length, content: Content::Copy(stored) });
                self.held_bytes += length;
            }
            Some(held) => {
                if let Some((placement, _)) = held.open_placement(length) {
                    // SAFETY: the placement has this length, and stays ours until the frame is delivered.
                    unsafe { payload.copy_to(placement.as_ptr()) };
                    self.complete(None, header);
                }
            }
        }
    }

    pub fn place(
        &mut self,
        peer: PeerId,
        module: usize,
        header: Header,
        length: usize,
        above: &mut dyn Sink,
    ) -> Option<Placement> {
        let position = self.position(header)?;
        if self.held.get(position).is_none_or(Option::is_none) {
            let placement = above.place(peer, header, length)?;
            let writers = self.spare_lists.pop().unwrap_or_default();
            let content = Content::Placed { placement, writers, is_whole: false };
            *self.slot(position) = Some(Held { header, length, content });
        }
        let (placement, writers) = self.slot(position).as_mut()?.open_placement(length)?;
        writers.push(module);
        Some(placement)
    }

    /// A frame that has a placement is whole. Any writer but the one that has `finished` must be stopped.
    pub fn complete(&mut self, finished: Option<usize>, header: Header) {
        let held = self.position(header).and_then(|position| self.held.get_mut(position));
        if let Some(Some(Held { content: Content::Placed { writers, is_whole, .. }, .. })) = held {
            if let Some(index) = writers.iter().position(|&writer| Some(writer) == finished) {
                writers.swap_remove(index);
            }
            self.late_writers.extend(&*writers);
            *is_whole = true;
        }
    }

    /// A module writes nothing more.
    pub fn forget_writer(&mut self, module: usize) {
        self.late_writers.retain(|&writer| writer != module);
        for held in self.held.iter_mut().flatten() {
            if let Content::Placed { writers, .. } = &mut held.content {
                writers.retain(|&writer| writer != module);
            }
        }
    }

    fn take_next(&mut self) -> Option<Held> {
        let next = self.held.front_mut()?.take_if(|held| held.is_ready())?;
        self.held.pop_front();
        Some(next)
    }

    /// Delivers the frames whose turn has come, and says whether there were any.
    pub fn deliver(&mut self, peer: PeerId, above: &mut dyn Sink, store: &mut Store) -> bool {
        let before = self.expected;
        while let Some(Held { header, length, content }) = self.take_next() {
            match content {
                Content::Copy(mut stored) => {
                    above.frame(peer, header, stored.bytes()[..length].into());
                    store.give_back(stored);
                    self.held_bytes -= length;
                }
                Content::Placed { writers, .. } => {
                    above.placed(peer, header, length);
                    self.spare_lists.push(writers);
                }
            }
            self.count_delivery(header, length);
        }
        self.expected != before
    }
}

#[test]
fn a_buffer_stays_lent_while_any_placement_of_it_is_open() {
    struct Above([u8; 8], usize);
    impl Sink for Above {
        fn frame(&mut self, _: PeerId, _: Header, _: Payload<'_>) -> weftline_btl::Flow {
            unreachable!("the frame has a placement")
        }
        fn place(&mut self, _: PeerId, _: Header, _: usize) -> Option<Placement> {
            // SAFETY: the bytes outlive the window.
            Some(unsafe { Placement::of(&raw mut self.0) })
        }
        fn placed(&mut self, _: PeerId, _: Header, _: usize) {
            self.1 += 1;
        }
        fn introduced(&mut self, _: &[u8]) -> Option<PeerId> {
            None
        }
        fn down(&mut self, _: PeerId, _: weftline_btl::Fault) {}
    }
    let (peer, header, store) = (PeerId(0), Header::default(), &mut Store::default());
    for comes_whole in [false, true] {
        let (above, mut window) = (&mut Above([0; 8], 0), ReceiveWindow::default());
        window.place(peer, 0, header, 8, above).unwrap();
        if comes_whole {
            window.receive(peer, header, [1; 8][..].into(), above, store);
        } else {
            window.place(peer, 0, header, 8, above).unwrap();
            window.complete(Some(0), header);
        }
        assert!(!window.deliver(peer, above, store));
        assert_eq!((above.1, &window.late_writers[..]), (0, &[0][..]));
        window.forget_writer(0);
        assert!(window.deliver(peer, above, store));
    }
}
