//! Matching by MPI's rules, at a cost that does not grow with the depth of the queues.
//!
//! A receive's shape is what it leaves open. A message has one pattern of each shape, so it finds its receive by
//! looking at the head of one queue for each shape that is posted. Waiting messages are queued under each of the first
//! few shapes that the program receives with, and MPI has only three. Any further shape searches them all.

mod fields;
mod pattern;
mod queues;
#[cfg(test)]
mod tests;

pub use fields::KeyFields;
pub(crate) use fields::context_and_tag;
pub use pattern::{Pattern, envelope, key};

use pattern::Shape;
use queues::Queues;

/// Each costs every waiting message a little.
const MOST_HASHED_SHAPES: usize = 6;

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
    count: usize,
    /// The shapes of those that leave something open, and how many have each.
    shapes: Vec<(Shape, usize)>,
}

impl Posted {
    /// Whether there is none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds a receive.
    pub fn post(&mut self, slot: u32, pattern: Pattern) {
        self.posted += 1;
        self.count += 1;
        set(&mut self.order, slot, self.posted);
        self.queues.push(pattern, slot);
        let Some(shape) = pattern.shape() else { return };
        match self.shapes.iter_mut().find(|(known, _)| *known == shape) {
            Some((_, count)) => *count += 1,
            None => self.shapes.push((shape, 1)),
        }
    }

    /// Removes a receive that was posted with `pattern`.
    pub fn remove(&mut self, slot: u32, pattern: Pattern) {
        self.count -= 1;
        self.queues.remove(pattern, slot);
        let Some(shape) = pattern.shape() else { return };
        self.shapes.retain_mut(|(known, count)| {
            *count -= usize::from(*known == shape);
            *count > 0
        });
    }

    /// Removes and gives the earliest receive that matches a message.
    pub fn take(&mut self, message: Pattern) -> Option<u32> {
        let patterns = self.shapes.iter().map(|&(shape, _)| message.widened(shape)).chain([message]);
        let heads = patterns.filter_map(|pattern| Some((self.queues.first(pattern)?, pattern)));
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
    wide: Vec<(Shape, Queues)>,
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
        self.arrived += 1;
        self.count += 1;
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
        *arrived = 0;
        self.count -= 1;
        self.each_queue(message, |queues, pattern| queues.remove(pattern, slot));
        true
    }

    #[inline(always)]
    fn each_queue(&mut self, message: Pattern, mut visit: impl FnMut(&mut Queues, Pattern)) {
        visit(&mut self.exact, message);
        visit(&mut self.by_context, Pattern::new(message.context(), None, None));
        for (shape, queues) in &mut self.wide {
            visit(queues, message.widened(*shape));
        }
    }

    /// The earliest message that a receive matches.
    #[inline(always)]
    pub fn find(&mut self, pattern: Pattern) -> Option<u32> {
        match pattern.shape() {
            _ if self.count == 0 => None,
            None => self.exact.first(pattern),
            Some(shape) => self.find_wide(shape, pattern),
        }
    }

    #[inline(never)]
    fn find_wide(&mut self, shape: Shape, pattern: Pattern) -> Option<u32> {
        if let Some((_, queues)) = self.wide.iter().find(|(known, _)| *known == shape) {
            return queues.first(pattern);
        }
        let waiting = (0..).zip(&self.messages).filter(|(_, (arrived, _))| *arrived != 0);
        if self.wide.len() == MOST_HASHED_SHAPES {
            let matching = waiting.filter(|(_, (_, message))| pattern.matches(*message));
            return matching.min_by_key(|(_, (arrived, _))| *arrived).map(|(slot, _)| slot);
        }
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_by_key(|(_, (arrived, _))| *arrived);
        let mut queues = Queues::default();
        for (slot, (_, message)) in waiting {
            queues.push(message.widened(shape), slot);
        }
        let first = queues.first(pattern);
        self.wide.push((shape, queues));
        first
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
