//! A ring of cache lines with one writer and one reader.
//!
//! A record's first word holds a stamp, made from its position, and a label; the header and a small payload follow in
//! the same line, so that one line crosses for a small message. A **short** record leaves out the header's third word
//! and takes half a line, so that two can share one. Any other begins a line and takes whole ones. A record that
//! begins near the end runs on into slack instead of wrapping. Positions count half lines.

#[cfg(test)]
mod tests;

use super::memory::Memory;
use crate::Header;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const LINE: usize = 64;
const WORDS_PER_LINE: usize = LINE / 8;
/// The stamp word and the header.
const PREFIX: usize = 32;
/// In a label: the record is short. Its payload stands in place of the header's third word, which is 0.
pub const SHORT: u32 = 1 << 30;
pub const LARGEST_SHORT: usize = 8;
/// The most bytes that a record can hold after its header.
pub const LARGEST: usize = 8 << 10;
const LINES: usize = 512;
pub const MOST_RECORDS: usize = 2 * LINES;
const SLACK: usize = lines(LARGEST);

// Each control word has a pair of lines to itself, since processors fetch lines in pairs.
const CONTROL: usize = (LINES + SLACK).next_multiple_of(2) * WORDS_PER_LINE;
/// The position up to which the reader is done.
const CONSUMED: usize = CONTROL;
/// Set by a reader that is not looking: one more than the bell that the writer should ring.
pub const ALERT: usize = CONTROL + 2 * WORDS_PER_LINE;
/// Set by a writer that sleeps until there is room.
pub const WRITER_WAITS: usize = CONTROL + 4 * WORDS_PER_LINE;
/// Set by either end once it uses the ring no more.
const HUNG_UP: usize = WRITER_WAITS + 1;
/// Set once the reader has mapped the ring and the writer's pool.
const ACCEPTED: usize = HUNG_UP + 1;

pub type RingMemory = Memory<{ ((ACCEPTED + 1) * 8).next_multiple_of(4096) }>;

impl RingMemory {
    pub fn hang_up(&self) {
        self.word(HUNG_UP).store(1, Release);
    }

    pub fn accept(&self) {
        self.word(ACCEPTED).store(1, Release);
    }

    pub fn is_accepted(&self) -> bool {
        self.word(ACCEPTED).load(Acquire) != 0
    }

    pub fn is_hung_up(&self) -> bool {
        self.word(HUNG_UP).load(Acquire) != 0
    }
}

/// The lines that a record with `bytes` after its header takes.
#[inline(always)]
const fn lines(bytes: usize) -> usize {
    (PREFIX + bytes).div_ceil(LINE)
}

/// The position after a record of whole lines.
#[inline(always)]
fn after(position: u32, bytes: usize) -> u32 {
    position.wrapping_add(2 * lines(bytes) as u32)
}

/// The first position from this one on that begins a line.
#[inline(always)]
fn line_from(position: u32) -> u32 {
    position.wrapping_add(1) & !1
}

/// The words that a ring lives in. Model checking puts its own behind this.
pub trait Words {
    const LINES: u32;
    const CONSUMED: usize;
    fn load(&self, index: usize, order: Ordering) -> u64;
    fn store(&self, index: usize, value: u64, order: Ordering);

    #[inline(always)]
    fn first_word(position: u32) -> usize {
        (position % (2 * Self::LINES)) as usize * (WORDS_PER_LINE / 2)
    }
}

impl Words for RingMemory {
    const LINES: u32 = LINES as u32;
    const CONSUMED: usize = CONSUMED;

    #[inline(always)]
    fn load(&self, index: usize, order: Ordering) -> u64 {
        self.word(index).load(order)
    }

    #[inline(always)]
    fn store(&self, index: usize, value: u64, order: Ordering) {
        self.word(index).store(value, order);
    }
}

/// Differs from one lap to the next, and from fresh memory on the first.
#[inline(always)]
fn stamp(position: u32) -> u32 {
    !position
}

pub struct Writer<W> {
    pub words: W,
    head: u32,
    consumed: u32,
    /// The position after the last record that had more than one line.
    long_until: u32,
}

impl<W: Words> Writer<W> {
    pub fn new(words: W) -> Self {
        Self { words, head: 0, consumed: 0, long_until: 0 }
    }

    /// The position after the last record. It wraps.
    pub fn head(&self) -> u32 {
        self.head
    }

    /// The position after the next one, if that has `bytes` and is not short.
    #[inline(always)]
    pub fn head_after(&self, bytes: usize) -> u32 {
        after(line_from(self.head), bytes)
    }

    /// Whether the reader was done with everything before `position` when last asked.
    pub fn has_consumed(&self, position: u32) -> bool {
        self.head.wrapping_sub(position) >= self.head.wrapping_sub(self.consumed)
    }

    /// Asks how far the reader is, and says whether it has moved. A false claim can harm only the reader.
    pub fn refresh(&mut self) -> bool {
        let claimed = self.words.load(W::CONSUMED, Acquire) as u32;
        let moved = claimed != self.consumed && self.head.wrapping_sub(claimed) <= 2 * W::LINES;
        if moved {
            self.consumed = claimed;
        }
        moved
    }

    #[inline(always)]
    fn has_room_until(&mut self, end: u32) -> bool {
        let fits = |ring: &Self| end.wrapping_sub(ring.consumed) <= 2 * W::LINES;
        fits(self) || (self.refresh() && fits(self))
    }

    /// The byte offset at which to write `bytes` for the next record, if there is room.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize) -> Option<usize> {
        self.has_room_until(self.head_after(bytes)).then(|| W::first_word(line_from(self.head)) * 8 + PREFIX)
    }

    /// The byte offsets of as many lines as a record of `bytes` takes, just beyond those that the reader watches.
    #[inline(always)]
    pub fn ahead(&self, bytes: usize) -> impl Iterator<Item = usize> {
        (2..2 + lines(bytes) as u32).map(|line| W::first_word(self.head.wrapping_add(2 * line)) * 8)
    }

    /// Publishes the record that was reserved with `bytes`.
    #[inline(always)]
    pub fn publish(&mut self, bytes: usize, label: u32, header: &Header) {
        let (position, next) = (line_from(self.head), self.head_after(bytes));
        if lines(bytes) > 1 {
            self.long_until = next;
        }
        self.clear_stale_stamp(next);
        self.write_record(position, label, header.0);
        self.head = next;
    }

    /// Publishes a short record, if there is room.
    #[inline(always)]
    pub fn publish_short(&mut self, label: u32, words: [u64; 3]) -> bool {
        let (position, next) = (self.head, self.head.wrapping_add(1));
        if position % 2 == 0 {
            if !self.has_room_until(line_from(next)) {
                return false;
            }
            self.words.store(W::first_word(next), u64::from(!stamp(next)) << 32, Relaxed);
            self.clear_stale_stamp(line_from(next));
        }
        self.write_record(position, SHORT | label, words);
        self.head = next;
        true
    }

    /// An old payload could spell the stamp that the reader will look for at the start of a line. Such a line is
    /// free: if the ring is full, the next line begins a record of the last lap, whose stamp differs.
    #[inline(always)]
    fn clear_stale_stamp(&self, position: u32) {
        // Looking would share the line with the reader again, just before it is written.
        let may_hold_payload = position.wrapping_sub(self.long_until) <= 2 * W::LINES;
        if may_hold_payload
            && (self.words.load(W::first_word(position), Relaxed) >> 32) as u32 == stamp(position)
        {
            self.words.store(W::first_word(position), u64::from(!stamp(position)) << 32, Relaxed);
        }
    }

    #[inline(always)]
    fn write_record(&self, position: u32, label: u32, words: [u64; 3]) {
        let at = W::first_word(position);
        for (index, word) in words.into_iter().enumerate() {
            self.words.store(at + 1 + index, word, Relaxed);
        }
        // Published last: the reader takes the stamp to mean that the record is complete.
        self.words.store(at, u64::from(stamp(position)) << 32 | u64::from(label), Release);
    }
}

/// How a record is read, which decides when its writer hears of that.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// By itself, so an answer may be about to follow.
    Alone,
    /// Straight after another.
    Burst,
    /// The writer is told at once.
    Urgent,
}

pub struct Reader<W> {
    pub words: W,
    tail: u32,
    reported: u32,
    /// Whether there has been a burst since then.
    had_burst: bool,
}

impl<W: Words> Reader<W> {
    pub fn new(words: W) -> Self {
        Self { words, tail: 0, reported: 0, had_burst: false }
    }

    pub fn tail(&self) -> u32 {
        self.tail
    }

    #[inline(always)]
    fn label_at(&self, position: u32) -> Option<u32> {
        let word = self.words.load(W::first_word(position), Acquire);
        ((word >> 32) as u32 == stamp(position)).then_some(word as u32)
    }

    /// The label of the next record, if it is there. It passes over a half line that the writer has left empty.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u32> {
        if let label @ Some(_) = self.label_at(self.tail) {
            return label;
        }
        let next = line_from(self.tail);
        let later = (next != self.tail).then(|| self.label_at(next))??;
        // The half may have been filled between the two looks.
        self.label_at(self.tail).or_else(|| {
            self.tail = next;
            Some(later)
        })
    }

    /// The indices of the words in which the next record's label can appear.
    pub fn label_words(&self) -> impl Iterator<Item = usize> + use<W> {
        let next = line_from(self.tail);
        std::iter::once(self.tail).chain((next != self.tail).then_some(next)).map(W::first_word)
    }

    /// The header of that record, and the byte offset of its payload.
    #[inline(always)]
    pub fn record(&self, label: u32) -> (Header, usize) {
        let at = W::first_word(self.tail);
        let [first, second, third] = [1, 2, 3].map(|index| self.words.load(at + index, Relaxed));
        if label & SHORT == 0 {
            (Header([first, second, third]), at * 8 + PREFIX)
        } else {
            (Header([first, second, 0]), at * 8 + PREFIX - LARGEST_SHORT)
        }
    }

    /// Moves past a record of `bytes`, or with `None` a short one, and says whether the writer was told.
    #[inline(always)]
    pub fn advance(&mut self, bytes: Option<usize>, pace: Pace) -> bool {
        self.tail = bytes.map_or(self.tail.wrapping_add(1), |bytes| after(self.tail, bytes));
        // A quarter of the ring at a time leaves room for the largest record.
        let report = pace == Pace::Urgent || self.tail.wrapping_sub(self.reported) >= W::LINES / 2;
        self.had_burst |= pace == Pace::Burst;
        if report {
            if pace != Pace::Urgent && std::mem::take(&mut self.had_burst) {
                self.take_lines();
            }
            self.reported = self.tail;
            self.words.store(W::CONSUMED, self.tail.into(), Release);
        }
        report
    }

    /// Writes to the lines that are about to be given back, which takes them out of the writer's cache. Some
    /// processors fetch many missing lines at once, but get the right to write shared ones only one by one.
    #[inline(never)]
    fn take_lines(&self) {
        let first = line_from(self.reported);
        for line in 0..self.tail.wrapping_sub(first) / 2 {
            // No line's stamp is 0.
            self.words.store(W::first_word(first.wrapping_add(2 * line)), 0, Relaxed);
        }
    }
}

/// For the benchmark: a function that sends a payload through a ring and reads it back into its second argument.
pub fn bench() -> std::io::Result<impl FnMut(&[u8], &mut [u8])> {
    let (memory, file) = RingMemory::create("bench")?;
    let (mut writer, mut reader) = (Writer::new(memory), Reader::new(RingMemory::map(&file)?));
    Ok(move |from: &[u8], to: &mut [u8]| {
        let offset = writer.reserve(from.len()).expect("the ring is drained after each record");
        writer.words.write(offset, from);
        writer.publish(from.len(), from.len() as u32, &Header::default());
        let length = reader.peek().expect("a record was just published") as usize;
        reader.words.read(reader.record(0).1, length).expect("it is inside the ring").copy_to_slice(to);
        reader.advance(Some(length), Pace::Alone);
    })
}
