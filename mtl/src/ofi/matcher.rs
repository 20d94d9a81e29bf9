//! Sends, receives and claims in the provider's terms.

use super::tags::{Layout, RANK_BITS};
use super::window::{Signal, Window};
use crate::{Address, Bounds, Card, Claimed, Envelope, Event, Fault, PeerId};
use hashbrown::{HashMap, HashSet};
use std::collections::VecDeque;
use std::time::Instant;
use weftline_common_ofi::{Completion, Error, Hub, HubEvent, Operation};
use zerocopy::{FromBytes, IntoBytes};

/// A provider with no room for a claim is polled this often, since giving up reads as having no message.
const ATTEMPTS: usize = 1000;

/// A message's tag and data. The receiver of a synchronous one sends it back in a datagram.
type Receipt = [u64; 2];

#[derive(Clone, Copy)]
pub enum Purpose {
    Send {
        token: u64,
        synchronous: bool,
    },
    /// A token, and the room in its buffer.
    Receive(u64, usize),
    /// A claim, with what it found once it has.
    Claim(Completion),
    ReceiveClaimed(u64, usize, Completion),
}

#[derive(Clone, Copy)]
struct Outgoing {
    envelope: Envelope,
    bytes: *const [u8],
    synchronous: bool,
    token: u64,
}

/// What waits on one link.
#[derive(Default)]
struct Lane {
    sends: VecDeque<Outgoing>,
    /// The claimed messages that the provider had no room to receive yet.
    claimed: VecDeque<(usize, *mut [u8], u64)>,
    receipts: VecDeque<Receipt>,
    /// The synchronous sends that wait for a receipt, and those that have had either that or their completion.
    unanswered: HashMap<Receipt, VecDeque<u64>>,
    half_ended: HashSet<u64>,
    window: Window,
    serial: u8,
    is_busy: bool,
    has_finished: bool,
    is_lost: bool,
}

// SAFETY: the buffers are lent to the module, not to a thread.
unsafe impl Send for Lane {}

pub struct Matcher {
    pub hub: Hub<Purpose>,
    layout: Layout,
    lanes: Vec<Lane>,
    busy: Vec<usize>,
    posted: usize,
    /// Whether the last receive found no room, so that its message would be unexpected here.
    is_full: bool,
    events: Vec<Event>,
}

impl Matcher {
    pub fn new(hub: Hub<Purpose>) -> Self {
        Self {
            layout: Layout::new(hub.traits().tag_bits),
            hub,
            lanes: Vec::new(),
            busy: Vec::new(),
            posted: 0,
            is_full: false,
            events: Vec::new(),
        }
    }

    pub fn bounds(&self) -> Bounds {
        Bounds::new(
            self.layout.highest_context(),
            self.layout.highest_tag(),
            self.hub.traits().largest_message,
        )
    }

    #[inline]
    fn lane(&mut self, link: usize) -> &mut Lane {
        if self.lanes.len() <= link {
            self.lanes.resize_with(link + 1, Lane::default);
        }
        &mut self.lanes[link]
    }

    fn mark_pending(&mut self, link: usize) -> &mut Lane {
        if !std::mem::replace(&mut self.lane(link).is_busy, true) {
            self.busy.push(link);
        }
        &mut self.lanes[link]
    }

    pub fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        let link = self.hub.connect(peer, address, card);
        self.lane(link);
        self.fits(link, link as u64);
    }

    /// Fails a link whose index at either end is too large for a tag.
    #[inline]
    fn fits(&mut self, link: usize, index: u64) -> bool {
        let fits = index <= self.layout.highest_source();
        if !fits {
            self.hub.fail(
                link,
                Fault::Rail("the provider's tags have too few bits for this many peers; use --mca mtl ^ofi (under mpirun: pml_weftline_mtl)".into()),
            );
        }
        fits
    }

    /// # Safety
    /// As for [`Module::send`](crate::Module::send).
    #[inline]
    pub unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        let (Some(link), send) = (self.hub.link(peer), Outgoing { envelope, bytes, synchronous, token })
        else {
            return false;
        };
        let taken = if self.lane(link).sends.is_empty() { self.transmit(link, send) } else { None };
        taken.unwrap_or_else(|| {
            self.mark_pending(link).sends.push_back(send);
            false
        })
    }

    /// Says whether the send has ended, unless there is no room for it.
    #[inline]
    fn transmit(&mut self, link: usize, send: Outgoing) -> Option<bool> {
        if !self.lanes[link].window.is_open() {
            return None;
        }
        let has_ended = self.hand_to_provider(link, send)?;
        if self.lanes[link].window.count() && !self.signal(link, false) {
            self.mark_pending(link);
        }
        Some(has_ended)
    }

    /// Sends what the link's window has to say, and says whether nothing is left.
    fn signal(&mut self, link: usize, may_answer: bool) -> bool {
        self.lanes[link].window.signal(may_answer, |signal| self.hub.emit(link, [&[signal as u8], &[]]))
    }

    #[inline]
    fn hand_to_provider(
        &mut self,
        link: usize,
        Outgoing { envelope, bytes, synchronous, token }: Outgoing,
    ) -> Option<bool> {
        let alias = self.hub.alias(link).filter(|&alias| self.fits(link, alias))?;
        let tag = self.layout.label(alias, envelope.context, envelope.tag, synchronous);
        let data = u64::from(envelope.rank) | u64::from(self.lanes[link].serial) << RANK_BITS;
        if !synchronous && bytes.len() <= self.hub.traits().largest_inject {
            // SAFETY: the caller of `send` keeps the bytes. Empty ones may be null.
            let bytes = if bytes.is_empty() { &[] } else { unsafe { &*bytes } };
            return self.hub.inject(link, bytes, tag, data).then_some(true);
        }
        // SAFETY: as above.
        unsafe {
            self.begin(link, Purpose::Send { token, synchronous }, Operation::SendTagged { bytes, tag, data })
        }?;
        if synchronous {
            let lane = &mut self.lanes[link];
            lane.unanswered.entry([tag, data]).or_default().push_back(token);
            lane.serial = lane.serial.wrapping_add(1);
        }
        Some(false)
    }

    /// # Safety
    /// As for [`Hub::start`].
    #[inline]
    unsafe fn begin(&mut self, link: usize, purpose: Purpose, operation: Operation<'_>) -> Option<usize> {
        let number = self.hub.reserve(link, purpose);
        // SAFETY: the promise is the same.
        if unsafe { self.hub.start(number, operation) } {
            Some(number)
        } else {
            self.hub.release(number).and(None)
        }
    }

    /// # Safety
    /// As for [`Module::receive`](crate::Module::receive).
    #[inline]
    pub unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        let Some(link) = self.hub.link(peer).filter(|&link| !self.hub.has_failed(link)) else { return false };
        self.is_full = self.posted >= self.hub.room_for_receives();
        if self.is_full {
            return false;
        }
        let (ignore, tag) = (
            self.layout.for_receive(tag.is_none()),
            self.layout.label(link as u64, context, tag.unwrap_or(0), false),
        );
        // SAFETY: the promise is the same.
        let posted = unsafe {
            self.begin(
                link,
                Purpose::Receive(token, into.len()),
                Operation::ReceiveTagged { into, tag, ignore },
            )
        }
        .is_some();
        self.posted += usize::from(posted);
        posted
    }

    pub fn cancel(&mut self, token: u64) {
        self.hub.cancel(|_, purpose| matches!(purpose, Purpose::Receive(own, _) if *own == token));
    }

    pub fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed> {
        self.hear();
        // A caller's messages wait until it has a number.
        if self.lanes.is_empty()
            || (peer.is_none() && self.events.iter().any(|event| matches!(event, Event::Introduced(_))))
        {
            return None;
        }
        let source = match peer {
            Some(peer) => (0..self.lanes.len()).find(|&link| self.hub.peer(link) == Some(peer))?,
            None => 0,
        };
        let tag = self.layout.label(source as u64, context.unwrap_or(0), 0, false);
        let claim =
            Operation::Claim { tag, ignore: self.layout.for_claim(peer.is_none(), context.is_none()) };
        loop {
            let number = (0..ATTEMPTS).find_map(|attempt| {
                if attempt > 0 {
                    self.hub.poll();
                }
                // SAFETY: a claim has no buffer.
                unsafe { self.begin(source, Purpose::Claim(Completion::default()), claim) }
            })?;
            let Some(found) = self.hub.finish(number).filter(|found| found.error.is_none()) else {
                return self.hub.release(number).and(None);
            };
            // What a lost peer has left is never received, since the rest of it might never come.
            let link = self.layout.source(found.tag);
            if let Some(peer) = self.hub.peer(link).filter(|_| !self.lane(link).is_lost) {
                self.hub.reassign(number, link, Purpose::Claim(found));
                return Some(Claimed {
                    peer,
                    envelope: self.layout.envelope(found.tag, found.data),
                    length: found.length,
                    handle: number as u64,
                });
            }
        }
    }

    /// # Safety
    /// As for [`Module::receive`](crate::Module::receive).
    pub unsafe fn receive_claimed(&mut self, number: usize, into: *mut [u8], token: u64) -> bool {
        let Some((link, &Purpose::Claim(found))) =
            self.hub.purpose(number).filter(|&(link, _)| !self.lanes[link].is_lost)
        else {
            return false;
        };
        self.hub.reassign(number, link, Purpose::ReceiveClaimed(token, into.len(), found));
        self.mark_pending(link).claimed.push_back((number, into, found.tag));
        self.pump(link);
        true
    }

    /// Hands the provider what it had no room for, and says whether nothing is left.
    fn pump(&mut self, link: usize) -> bool {
        // SAFETY: the caller of `receive_claimed` keeps the buffer.
        while self.lanes[link].claimed.front().is_some_and(|&(number, into, tag)| unsafe {
            self.hub.start(number, Operation::ReceiveClaimed { into, tag })
        }) {
            self.lanes[link].claimed.pop_front();
        }
        while self.lanes[link]
            .receipts
            .front()
            .is_some_and(|receipt| self.hub.emit(link, [receipt.as_bytes(), &[]]))
        {
            self.lanes[link].receipts.pop_front();
        }
        while let Some(&send) = self.lanes[link].sends.front()
            && let Some(has_ended) = self.transmit(link, send)
        {
            self.events.extend(has_ended.then_some(Event::Sent(send.token)));
            self.lanes[link].sends.pop_front();
        }
        let lane = &self.lanes[link];
        lane.claimed.is_empty() && lane.receipts.is_empty() && lane.sends.is_empty()
    }

    fn half_end(&mut self, link: usize, token: u64) {
        if !self.lanes[link].half_ended.insert(token) {
            self.lanes[link].half_ended.remove(&token);
            self.events.push(Event::Sent(token));
        }
    }

    #[inline]
    fn end(&mut self, link: usize, purpose: Purpose, completion: Completion) {
        self.posted -= usize::from(matches!(purpose, Purpose::Receive(..)));
        match (purpose, completion.error, completion) {
            (Purpose::Send { token, synchronous: false }, None, _) => self.events.push(Event::Sent(token)),
            (Purpose::Send { token, synchronous: true }, None, _) => self.half_end(link, token),
            (
                Purpose::Receive(token, room),
                None | Some(Error::TRUNCATED),
                Completion { tag, data, length, .. },
            )
            | (
                Purpose::ReceiveClaimed(token, room, Completion { tag, data, length, .. }),
                None | Some(Error::TRUNCATED),
                _,
            ) => {
                // A provider may not say by how much it was too long.
                let length = if completion.error.is_some() && length <= room {
                    room.saturating_add(completion.overflow.max(1))
                } else {
                    length
                };
                if length > room {
                    self.hub.empty_spill();
                }
                self.events.push(Event::Received(token, self.layout.envelope(tag, data), length));
                if self.layout.is_synchronous(tag) && !self.lanes[link].has_finished {
                    self.mark_pending(link).receipts.push_back([tag, data & u64::from(u32::MAX)]);
                }
            }
            (Purpose::Receive(token, _), Some(Error::CANCELLED), _) => {
                self.events.push(Event::Cancelled(token))
            }
            (Purpose::ReceiveClaimed(token, ..), Some(_), _) if self.lanes[link].has_finished => {
                self.events.push(Event::Lost(token))
            }
            (_, Some(error), _) => self.hub.fail(link, Fault::Rail(error.to_string())),
            (Purpose::Claim(_), None, _) => {}
        }
    }

    /// Turns the hub's news into events.
    #[inline]
    fn hear(&mut self) {
        while let Some(news) = self.hub.news().pop_front() {
            match news {
                HubEvent::Ended(number, completion) => self
                    .hub
                    .release(number)
                    .into_iter()
                    .for_each(|(link, purpose)| self.end(link, purpose, completion)),
                HubEvent::Caller(link) => {
                    self.events.extend(self.hub.address(link).cloned().map(Event::Introduced))
                }
                HubEvent::Datagram(link, datagram) => {
                    let parse = |bytes: &[u8]| (Receipt::read_from_bytes(bytes).ok(), Signal::parse(bytes));
                    match self.hub.read(datagram, parse) {
                        (Some(receipt), _) => self.answered(link, receipt),
                        (_, Some(signal)) => self.mark_pending(link).window.hear(signal),
                        _ => {}
                    }
                }
                HubEvent::Down(link, fault) => {
                    let lane = self.lane(link);
                    (lane.has_finished, lane.is_lost) = (fault == Fault::Closed, fault != Fault::Closed);
                    match self.hub.peer(link) {
                        Some(peer) => self.events.push(Event::Down(peer, fault)),
                        // The caller has yet to get its number, and the rest waits for that.
                        None => return self.hub.news().push_front(HubEvent::Down(link, fault)),
                    }
                }
            }
        }
    }

    fn answered(&mut self, link: usize, receipt: Receipt) {
        let unanswered = &mut self.lane(link).unanswered;
        let Some(mut tokens) = unanswered.remove(&receipt) else { return };
        let token = tokens.pop_front();
        unanswered.extend((!tokens.is_empty()).then_some((receipt, tokens)));
        if let Some(token) = token {
            self.half_end(link, token);
        }
    }

    #[inline]
    fn advance(&mut self, may_answer: bool) {
        self.hear();
        for position in (0..self.busy.len()).rev() {
            let link = self.busy[position];
            if self.pump(link) & self.signal(link, may_answer) {
                self.lanes[self.busy.swap_remove(position)].is_busy = false;
            }
        }
    }

    #[inline]
    pub fn poll(&mut self, events: &mut Vec<Event>) -> bool {
        let moved = self.hub.poll();
        self.advance(true);
        let happened = moved || !self.events.is_empty();
        events.append(&mut self.events);
        happened
    }

    /// The helper's turn. Says when the next is due.
    pub fn visit(&mut self) -> Instant {
        let next = self.hub.visit();
        // Only the caller can post the receives that found no room.
        self.advance(!self.is_full);
        next
    }

    pub fn flush(&mut self) -> bool {
        self.busy.is_empty() && self.hub.flush()
    }

    pub fn quiesce(&mut self, peer: PeerId, events: &mut Vec<Event>) {
        let Some(link) = self.hub.link(peer) else { return };
        self.hub.close(link).into_iter().for_each(|(purpose, completion)| {
            if completion.error == Some(Error::CANCELLED) {
                self.posted -= usize::from(matches!(purpose, Purpose::Receive(..)));
            } else {
                self.end(link, purpose, completion);
            }
        });
        let Lane { is_busy, has_finished, claimed, .. } = std::mem::take(self.lane(link));
        let claimed = if has_finished { claimed } else { VecDeque::new() };
        self.lanes[link] = Lane { is_busy, has_finished, claimed, is_lost: !has_finished, ..Lane::default() };
        events.append(&mut self.events);
    }
}
