//! The contract between a transport that matches tags and the layer above it.

use crate::{Address, Card, Fault, PeerId};

/// What a message says about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// Messages match only within one context.
    pub context: u32,
    /// Wildcards skip negative tags.
    pub tag: i32,
    /// The sender's rank as the receiver should see it, below 2²⁴. It takes no part in matching.
    pub rank: u32,
}

/// The most that a module can express. It is given nothing beyond them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// The highest context.
    pub context: u32,
    /// The highest tag. The lowest is its complement.
    pub tag: i32,
    /// The longest message.
    pub length: usize,
}

impl Bounds {
    /// Bounds with these values.
    pub fn new(context: u32, tag: i32, length: usize) -> Self {
        Self { context, tag, length }
    }

    /// Whether such a message fits.
    #[inline]
    pub fn allow(&self, context: u32, tag: i32, length: usize) -> bool {
        context <= self.context && (!self.tag..=self.tag).contains(&tag) && length <= self.length
    }
}

/// A message that has been taken out of matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claimed {
    /// Its sender.
    pub peer: PeerId,
    /// Its envelope.
    pub envelope: Envelope,
    /// Its length.
    pub length: usize,
    /// The module's name for it.
    pub handle: u64,
}

/// What a module reports. Each request is named by its token, and ends once.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A send has ended.
    Sent(u64),
    /// A receive has ended with a message of this length, of which its buffer holds what fits.
    Received(u64, Envelope, usize),
    /// A receive was cancelled before it matched.
    Cancelled(u64),
    /// A claimed message from a peer that has finished could not be received after all.
    Lost(u64),
    /// A worker has called. [`Module::connect`] follows before any other call.
    Introduced(Address),
    /// The peer is lost. [`Module::quiesce`] follows.
    Down(PeerId, Fault),
}

/// What came of a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// The module has been idle for a while and did not look, so there is no point in claiming either.
    Resting,
    /// It found nothing to do.
    Idle,
    /// Something moved.
    Busy,
}

/// One rail of one worker, which matches messages from one sender to receives by MPI's rules.
///
/// Receives from any source stay with the layer above, which claims messages for them. No call waits for a peer.
/// A send that has ended must arrive without a further call. A worker that waits polls at least once a millisecond.
pub trait Module: Send {
    /// What peers should know about this rail.
    fn card(&self) -> Card;

    /// What it can express. It does not change.
    fn bounds(&self) -> Bounds;

    /// Gives the worker's finished address, which the module presents when it calls. It comes first.
    fn start(&mut self, own: &Address) -> Result<(), Fault>;

    /// Begins to connect to `peer`, whose end of this rail is `card`.
    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card);

    /// Begins a send, behind the earlier ones to this peer. True if it has ended already, without an event.
    /// A synchronous one ends only once it has been received.
    ///
    /// # Safety
    /// `bytes` must stay valid and unchanged until it has ended or the peer has been quiesced.
    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool;

    /// Posts a receive for one tag, or for any that is not negative. False if there is no room now.
    ///
    /// # Safety
    /// `into` must stay valid and otherwise untouched until it has ended or the peer has been quiesced.
    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool;

    /// Asks that a posted receive end early.
    fn cancel(&mut self, token: u64);

    /// Takes a waiting message with any tag out of matching: the earliest from its sender. `None` is a wildcard.
    /// A claim from any peer may find nothing until the next poll has introduced a caller.
    fn claim(&mut self, peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed>;

    /// Receives a claimed message. False if it was lost with its sender.
    ///
    /// # Safety
    /// As for [`Module::receive`].
    unsafe fn receive_claimed(&mut self, handle: u64, into: *mut [u8], token: u64) -> bool;

    /// Adds what has happened to `events`.
    fn poll(&mut self, events: &mut Vec<Event>) -> Activity;

    /// The worker has slept, so the next poll must look.
    fn wake(&mut self) {}

    /// True once every send that has ended would arrive even if the module closed now.
    fn flush(&mut self) -> bool;

    /// Drops the connection to `peer`, and adds the last of its requests that succeeded to `events`. The
    /// others never end, and their buffers are free. What a peer sent before it closed can still be claimed.
    fn quiesce(&mut self, peer: PeerId, events: &mut Vec<Event>);
}
