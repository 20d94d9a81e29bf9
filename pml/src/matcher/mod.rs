//! MPI's matching rules, at a cost that does not grow with the depth of the queues.
//!
//! A receive has one of four shapes, by which of source and tag it leaves open. A message has one pattern
//! of each shape, so it finds its receive by looking at the heads of at most four queues. Waiting messages
//! are queued under each shape that the program has ever received with.

mod queues;
#[cfg(test)]
mod tests;

use queues::Queues;
use weftline_btl::PeerId;
use weftline_mtl::Envelope;

const ANY_SOURCE: usize = 1;
const ANY_TAG: usize = 2;
const SHAPES: usize = 4;

/// What a receive asks for, or with nothing left open, what a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// The tag above the context.
    label: u64,
    /// The shape above the source. What is left open is zero.
    origin: u64,
}

impl Pattern {
    /// `None` is a wildcard. The one for tags skips negative tags.
    #[inline(always)]
    pub fn new(context: u32, source: Option<PeerId>, tag: Option<i32>) -> Self {
        let shape = if source.is_none() { ANY_SOURCE } else { 0 } | if tag.is_none() { ANY_TAG } else { 0 };
        Self {
            label: u64::from(context) | u64::from(tag.unwrap_or(0).cast_unsigned()) << 32,
            origin: u64::from(source.map_or(0, |peer| peer.0)) | (shape as u64) << 32,
        }
    }

    /// What a message is.
    #[inline(always)]
    pub fn of(peer: PeerId, envelope: Envelope) -> Self {
        Self::new(envelope.context, Some(peer), Some(envelope.tag))
    }

    /// The context.
    pub fn context(self) -> u32 {
        self.label as u32
    }

    pub(crate) fn tag(self) -> Option<i32> {
        (self.shape() & ANY_TAG == 0).then_some((self.label >> 32) as i32)
    }

    /// The peer, unless any will do.
    #[inline(always)]
    pub fn source(self) -> Option<PeerId> {
        (self.shape() & ANY_SOURCE == 0).then_some(PeerId(self.origin as u32))
    }

    #[inline(always)]
    fn shape(self) -> usize {
        (self.origin >> 32) as usize % SHAPES
    }

    /// The pattern of this shape that matches a message, if one does.
    #[inline(always)]
    fn widened(self, shape: usize) -> Option<Self> {
        let tag = (self.label >> 32) as i32;
        let source = self.source().filter(|_| shape & ANY_SOURCE == 0);
        (shape & ANY_TAG == 0 || tag >= 0)
            .then(|| Self::new(self.label as u32, source, (shape & ANY_TAG == 0).then_some(tag)))
    }
}

/// Stores at a dense index, growing the table to reach it.
#[inline(always)]
fn set<T: Copy>(table: &mut Vec<T>, slot: u32, value: T) {
    #[cold]
    fn grow<T: Copy>(table: &mut Vec<T>, slot: u32, value: T) {
        table.resize(slot as usize + 1, value);
    }
    match table.get_mut(slot as usize) {
        Some(place) => *place = value,
        None => grow(table, slot, value),
    }
}

/// The receives that wait for a message. Slots are the caller's dense numbers for them.
#[derive(Default)]
pub struct Posted {
    queues: Queues,
    /// When each was posted, which settles ties between shapes.
    order: Vec<u64>,
    posted: u64,
    wildcards: usize,
}

impl Posted {
    /// Adds a receive.
    #[inline(always)]
    pub fn post(&mut self, slot: u32, pattern: Pattern) {
        self.posted += 1;
        set(&mut self.order, slot, self.posted);
        self.wildcards += usize::from(pattern.shape() != 0);
        self.queues.push(pattern, slot);
    }

    /// Removes a receive that was posted with `pattern`.
    #[inline(always)]
    pub fn remove(&mut self, slot: u32, pattern: Pattern) {
        self.wildcards -= usize::from(pattern.shape() != 0);
        self.queues.remove(pattern, slot);
    }

    /// Removes and gives the earliest receive that matches a message.
    #[inline(always)]
    pub fn take(&mut self, message: Pattern) -> Option<u32> {
        if self.wildcards != 0 {
            return self.take_among_wildcards(message);
        }
        let slot = self.queues.first(message)?;
        self.queues.remove(message, slot);
        Some(slot)
    }

    #[inline(never)]
    fn take_among_wildcards(&mut self, message: Pattern) -> Option<u32> {
        let heads = (0..SHAPES)
            .filter_map(|shape| message.widened(shape))
            .filter_map(|p| Some((self.queues.first(p)?, p)));
        let (slot, pattern) = heads.min_by_key(|&(slot, _)| self.order[slot as usize])?;
        self.remove(slot, pattern);
        Some(slot)
    }
}

/// The messages that wait for a receive. Slots are the caller's dense numbers for them.
#[derive(Default)]
pub struct Waiting {
    exact: Queues,
    /// Each context's messages, whatever their source and tag.
    by_context: Queues,
    /// For the other shapes, built when first asked for.
    wide: [Option<Box<Queues>>; SHAPES - 1],
    /// Each message and when it came; 0 marks a free slot.
    messages: Vec<(u64, Pattern)>,
    arrived: u64,
    count: usize,
}

impl Waiting {
    /// How many there are.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds a message.
    pub fn add(&mut self, slot: u32, message: Pattern) {
        (self.arrived, self.count) = (self.arrived + 1, self.count + 1);
        if self.messages.len() <= slot as usize {
            self.messages.resize(slot as usize + 1, (0, message));
        }
        self.messages[slot as usize] = (self.arrived, message);
        self.each_queue(message, |queues, pattern| queues.push(pattern, slot));
    }

    /// Removes a message, and says whether it was there.
    pub fn remove(&mut self, slot: u32) -> bool {
        let Some((arrived @ 1.., message)) = self.messages.get_mut(slot as usize) else { return false };
        let message = *message;
        (*arrived, self.count) = (0, self.count - 1);
        self.each_queue(message, |queues, pattern| queues.remove(pattern, slot));
        true
    }

    #[inline(always)]
    fn each_queue(&mut self, message: Pattern, mut visit: impl FnMut(&mut Queues, Pattern)) {
        visit(&mut self.exact, message);
        visit(&mut self.by_context, Pattern::new(message.context(), None, None));
        for (shape, queues) in (1..).zip(&mut self.wide) {
            if let Some(queues) = queues
                && let Some(pattern) = message.widened(shape)
            {
                visit(queues, pattern);
            }
        }
    }

    /// The earliest message that a receive matches.
    #[inline(always)]
    pub fn find(&mut self, pattern: Pattern) -> Option<u32> {
        match pattern.shape() {
            _ if self.count == 0 => None,
            0 => self.exact.first(pattern),
            shape => self.find_wide(shape, pattern),
        }
    }

    #[inline(never)]
    fn find_wide(&mut self, shape: usize, pattern: Pattern) -> Option<u32> {
        let build = || {
            let mut waiting: Vec<_> =
                (0..).zip(&self.messages).filter(|(_, (arrived, _))| *arrived != 0).collect();
            waiting.sort_by_key(|(_, (arrived, _))| *arrived);
            let mut queues = Box::<Queues>::default();
            for (slot, (_, message)) in waiting {
                message.widened(shape).into_iter().for_each(|pattern| queues.push(pattern, slot));
            }
            queues
        };
        self.wide[shape - 1].get_or_insert_with(build).first(pattern)
    }

    /// The earliest message on a context, whatever its tag.
    pub fn first_on(&self, context: u32) -> Option<u32> {
        self.by_context.first(Pattern::new(context, None, None))
    }

    /// The waiting messages with exactly this context, source and tag, earliest first.
    pub fn alike(&self, message: Pattern) -> impl Iterator<Item = u32> {
        std::iter::successors(self.exact.first(message), |&slot| self.exact.after(slot))
    }
}
