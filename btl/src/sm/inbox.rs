//! The receiving half of `sm`: the peers' rings, and which of them are worth polling.
//!
//! Rings in use are hot, and every poll reads them. One that stays idle goes cold: its writer is asked to
//! ring a bell, so an idle poll costs the same for any number of peers. The writer reads that request
//! without a fence, which would cost more than the rest of a send, and so can miss it for a record that is
//! being published just then. A ring therefore stays hot for a while after the request, cold rings are swept
//! slowly, and all are read before sleeping.

use super::listener::{Contact, Listener};
use super::record::{self, Corrupt, Record};
use super::ring::{self, ALERT, Pace, Reader, RingMemory, WRITER_WAITS};
use super::segment::{HELPER_BELL, Segment};
use crate::{Flow, PeerId, Process, Sink};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The polls between two looks at which rings are idle.
const AGE: u32 = 1024;
/// This many rings stay hot however idle they are.
const ALWAYS_HOT: usize = 2;
/// The records that one ring may deliver in one poll, so that it cannot starve the others.
const BURST: usize = 128;

/// One peer's way in.
pub struct Inlet {
    reader: Reader<RingMemory>,
    peer: PeerId,
    pub segment: Segment,
    pub process: Option<Process>,
    contact: Contact,
    hot: bool,
    /// Where the reader stood at the last look, and whether it had stood there at the one before.
    seen: (u32, bool),
}

impl Inlet {
    pub fn new(
        peer: PeerId,
        (ring, segment): (RingMemory, Segment),
        contact: Contact,
        process: Option<Process>,
    ) -> Self {
        Self { reader: Reader::new(ring), peer, segment, process, contact, hot: false, seen: (0, false) }
    }

    pub fn ring(&self) -> &RingMemory {
        &self.reader.words
    }

    /// Delivers up to `most` records, and says whether the sink wants more.
    #[inline(always)]
    fn deliver(&mut self, most: usize, sink: &mut dyn Sink, listener: &Listener) -> Result<Flow, Corrupt> {
        for count in 0..most {
            let Some(label) = self.reader.peek() else { break };
            let Record { header, payload, is_pooled, ring_bytes } =
                record::read(&self.reader, label, &self.segment)?;
            let flow = sink.frame(self.peer, header, payload);
            let pace = match count {
                _ if is_pooled => Pace::Urgent,
                0 => Pace::Alone,
                _ => Pace::Burst,
            };
            if self.reader.advance(ring_bytes, pace)
                && self.reader.words.word(WRITER_WAITS).load(Relaxed) != 0
            {
                self.wake_writer(listener);
            }
            if flow == Flow::Pause {
                return Ok(flow);
            }
        }
        Ok(Flow::Continue)
    }

    /// Delivers what a peer wrote before it went: at most a ring's worth, whatever it does now.
    pub fn drain(&mut self, sink: &mut dyn Sink, listener: &Listener) {
        for _ in 0..ring::MOST_RECORDS {
            if self.reader.peek().is_none() || self.deliver(1, sink, listener).is_err() {
                break;
            }
        }
    }

    #[cold]
    fn wake_writer(&self, listener: &Listener) {
        if self.reader.words.word(WRITER_WAITS).swap(0, SeqCst) != 0 && self.segment.claim_waking() {
            listener.wake(&self.contact);
        }
    }

    /// Rings one of the peer's bells, and wakes it if it sleeps.
    pub fn ring_bell(&self, bell: usize, listener: &Listener) {
        if self.segment.ring(bell) {
            listener.wake(&self.contact);
        }
    }

    fn ask_for_bell(&self, bell: usize) {
        let alert = self.reader.words.word(ALERT);
        if alert.load(Relaxed) == 0 {
            alert.store(bell as u64 + 1, SeqCst);
        }
    }
}

/// The inlets, each at the index of its bell.
#[derive(Default)]
pub struct Inbox {
    inlets: Vec<Option<Inlet>>,
    hot: Vec<usize>,
    polls: u32,
    swept: usize,
}

impl Inbox {
    /// Gives the inlet's bell. If they are all taken, it hangs up.
    pub fn add(&mut self, inlet: Inlet) -> Option<usize> {
        let bell = self.inlets.iter().position(Option::is_none).unwrap_or(self.inlets.len());
        if bell == HELPER_BELL {
            inlet.ring().hang_up();
            return None;
        }
        if bell == self.inlets.len() {
            self.inlets.push(None);
        }
        self.inlets[bell] = Some(inlet);
        self.hot.reserve(self.inlets.len());
        self.start_polling(bell);
        Some(bell)
    }

    pub fn remove(&mut self, bell: usize) -> Option<Inlet> {
        self.hot.retain(|&hot| hot != bell);
        self.inlets.get_mut(bell)?.take()
    }

    pub fn get(&mut self, bell: Option<usize>) -> Option<&mut Inlet> {
        self.inlets.get_mut(bell?)?.as_mut()
    }

    /// A peer can ring any bell, so `bell` may name nobody.
    pub fn start_polling(&mut self, bell: usize) {
        let Some(inlet) = self.get(Some(bell)) else { return };
        inlet.seen.1 = false;
        if !std::mem::replace(&mut inlet.hot, true) {
            self.hot.push(bell);
        }
    }

    /// Says whether anything was delivered. The error names a peer whose ring is corrupt.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut dyn Sink, listener: &Listener) -> Result<bool, PeerId> {
        let mut delivered = false;
        for turn in 0..self.hot.len() {
            let Some(inlet) = &mut self.inlets[self.hot[turn]] else { continue };
            if inlet.reader.peek().is_none() {
                continue;
            }
            delivered = true;
            if inlet.deliver(BURST, sink, listener).map_err(|Corrupt| inlet.peer)? == Flow::Pause {
                // The rings that were not reached go first next time.
                if turn + 1 < self.hot.len() {
                    self.hot.rotate_left(turn + 1);
                }
                break;
            }
        }
        if self.inlets.len() > ALWAYS_HOT {
            self.polls = self.polls.wrapping_add(1);
            if self.polls.is_multiple_of(AGE) {
                self.age();
            }
        }
        Ok(delivered)
    }

    /// False if a hot ring has a record. The other rings' writers ring a bell.
    pub fn watch(&mut self, words: &mut crate::Watched) -> bool {
        self.hot.iter().all(|&bell| {
            let Some(Inlet { reader, .. }) = &mut self.inlets[bell] else { return true };
            // SAFETY: only a call on the module removes an inlet.
            let are_added = reader.label_words().all(|index| unsafe { words.add(reader.words.word(index)) });
            // A record that came before the values were noted would never change them.
            are_added && reader.peek().is_none()
        })
    }

    #[cold]
    fn age(&mut self) {
        let mut spare = self.hot.len().saturating_sub(ALWAYS_HOT);
        self.hot.retain(|&bell| {
            let Some(inlet) = &mut self.inlets[bell] else { return false };
            let idle = spare > 0 && inlet.seen.0 == inlet.reader.tail() && inlet.reader.peek().is_none();
            if idle {
                inlet.ask_for_bell(bell);
                inlet.hot = !inlet.seen.1;
                spare -= 1;
            }
            inlet.seen = (inlet.reader.tail(), idle);
            inlet.hot
        });
        self.swept = (self.swept + 1) % self.inlets.len();
        self.poll_if_waiting(self.swept);
    }

    fn poll_if_waiting(&mut self, bell: usize) -> bool {
        let waiting = self.inlets[bell].as_mut().is_some_and(|inlet| inlet.reader.peek().is_some());
        if waiting {
            self.start_polling(bell);
        }
        waiting
    }

    /// Makes every ring hot that has something in it.
    pub fn sweep(&mut self) {
        for bell in 0..self.inlets.len() {
            self.poll_if_waiting(bell);
        }
    }

    /// Asks every writer to ring, and says whether all rings are empty.
    pub fn arm(&mut self) -> bool {
        for (bell, inlet) in self.inlets.iter().enumerate() {
            inlet.iter().for_each(|inlet| inlet.ask_for_bell(bell));
        }
        std::sync::atomic::fence(SeqCst);
        !(0..self.inlets.len()).any(|bell| self.poll_if_waiting(bell))
    }
}
