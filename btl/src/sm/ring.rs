//! A ring of cache lines with one writer and one reader.
//!
//! A record is whole lines. Its first word holds a stamp, made from its position, and a label; the header and
//! a small payload follow in the same line, so that one line crosses for a small message. The reader never
//! writes to the lines. A record that begins near the end runs on into slack instead of wrapping.

use super::memory::Memory;
use crate::Header;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const LINE: usize = 64;
const WORDS_PER_LINE: usize = LINE / 8;
/// The stamp word and the header.
const PREFIX: usize = 32;
/// The most bytes that a record can hold after its header.
pub const LARGEST: usize = 8 << 10;
const LINES: usize = 512;
pub const MOST_RECORDS: usize = LINES;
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

/// The words that a ring lives in. Model checking puts its own behind this.
pub trait Words {
    const LINES: u32;
    const CONSUMED: usize;
    fn load(&self, index: usize, order: Ordering) -> u64;
    fn store(&self, index: usize, value: u64, order: Ordering);

    #[inline(always)]
    fn first_word(position: u32) -> usize {
        (position % Self::LINES) as usize * WORDS_PER_LINE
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
}

impl<W: Words> Writer<W> {
    pub fn new(words: W) -> Self {
        Self { words, head: 0, consumed: 0 }
    }

    /// The position of the next record, in lines. It wraps.
    pub fn head(&self) -> u32 {
        self.head
    }

    /// Whether the reader was done with everything before `position` when last asked.
    pub fn has_consumed(&self, position: u32) -> bool {
        self.head.wrapping_sub(position) >= self.head.wrapping_sub(self.consumed)
    }

    /// Asks how far the reader is, and says whether it has moved. A false claim can harm only the reader.
    pub fn refresh(&mut self) -> bool {
        let claimed = self.words.load(W::CONSUMED, Acquire) as u32;
        let moved = claimed != self.consumed && self.head.wrapping_sub(claimed) <= W::LINES;
        if moved {
            self.consumed = claimed;
        }
        moved
    }

    /// The byte offset at which to write `bytes` for the next record, if there is room.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize) -> Option<usize> {
        let fits = |ring: &Self| ring.head.wrapping_sub(ring.consumed) + lines(bytes) as u32 <= W::LINES;
        (fits(self) || (self.refresh() && fits(self))).then(|| W::first_word(self.head) * 8 + PREFIX)
    }

    /// The byte offsets of as many lines as a record of `bytes` takes, just beyond those that the reader watches.
    #[inline(always)]
    pub fn ahead(&self, bytes: usize) -> impl Iterator<Item = usize> {
        (2..2 + lines(bytes) as u32).map(|line| W::first_word(self.head.wrapping_add(line)) * 8)
    }

    /// Publishes the record that was reserved with `bytes`.
    #[inline(always)]
    pub fn publish(&mut self, bytes: usize, label: u32, header: &Header) {
        let (at, next) = (W::first_word(self.head), self.head.wrapping_add(lines(bytes) as u32));
        // An old payload could spell the stamp that the reader will look for next. Such a line is free: if the
        // ring is full, the next line begins a record of the last lap, whose stamp differs.
        if (self.words.load(W::first_word(next), Relaxed) >> 32) as u32 == stamp(next) {
            self.words.store(W::first_word(next), u64::from(!stamp(next)) << 32, Relaxed);
        }
        for (index, &word) in header.0.iter().enumerate() {
            self.words.store(at + 1 + index, word, Relaxed);
        }
        // Published last: the reader takes the stamp to mean that the record is complete.
        self.words.store(at, u64::from(stamp(self.head)) << 32 | u64::from(label), Release);
        self.head = next;
    }
}

pub struct Reader<W> {
    pub words: W,
    tail: u32,
    reported: u32,
}

impl<W: Words> Reader<W> {
    pub fn new(words: W) -> Self {
        Self { words, tail: 0, reported: 0 }
    }

    pub fn tail(&self) -> u32 {
        self.tail
    }

    /// The label of the next record, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<u32> {
        let word = self.words.load(W::first_word(self.tail), Acquire);
        ((word >> 32) as u32 == stamp(self.tail)).then_some(word as u32)
    }

    /// The header of that record, and the byte offset of what follows it.
    #[inline(always)]
    pub fn record(&self) -> (Header, usize) {
        let at = W::first_word(self.tail);
        (Header([1, 2, 3].map(|index| self.words.load(at + index, Relaxed))), at * 8 + PREFIX)
    }

    /// Moves past a record of `bytes`, and says whether the writer was told. Unless it is `urgent`, that
    /// happens a quarter of the ring at a time, which leaves room for the largest record.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize, urgent: bool) -> bool {
        self.tail = self.tail.wrapping_add(lines(bytes) as u32);
        let report = urgent || self.tail.wrapping_sub(self.reported) >= W::LINES / 4;
        if report {
            self.reported = self.tail;
            self.words.store(W::CONSUMED, self.tail.into(), Release);
        }
        report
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
        reader.words.read(reader.record().1, length).expect("it is inside the ring").copy_to_slice(to);
        reader.advance(length, false);
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;

    fn pair() -> (Writer<RingMemory>, Reader<RingMemory>) {
        let (memory, file) = RingMemory::create("test").unwrap();
        (Writer::new(memory), Reader::new(RingMemory::map(&file).unwrap()))
    }

    #[test]
    fn an_old_payload_is_never_taken_for_a_record() {
        let (mut writer, mut reader) = pair();
        let mut payload = [0; 96];
        payload[36..40].copy_from_slice(&stamp(LINES as u32 + 1).to_le_bytes());
        for bytes in [&payload[..]].into_iter().chain([&[][..]; LINES - 1]) {
            let offset = writer.reserve(bytes.len()).unwrap();
            writer.words.write(offset, bytes);
            writer.publish(bytes.len(), 0, &Header::default());
            assert_eq!(reader.peek(), Some(0));
            reader.advance(bytes.len(), false);
        }
        assert_eq!((reader.tail(), reader.peek()), (LINES as u32 + 1, None));
    }

    #[test]
    fn a_position_stays_consumed_however_long_ago() {
        let (mut writer, _) = pair();
        (writer.head, writer.consumed) = (3 << 30, (3 << 30) - 10);
        assert_eq!(
            [5, (3 << 30) - 10, (3 << 30) - 9].map(|position| writer.has_consumed(position)),
            [true, true, false]
        );
    }

    #[test]
    fn positions_wrap() {
        let (mut writer, mut reader) = pair();
        let start = u32::MAX - 1000;
        (writer.head, writer.consumed, reader.tail, reader.reported) = (start, start, start, start);
        for label in 0..2000 {
            assert_eq!(reader.peek(), None);
            writer.reserve(100).unwrap();
            writer.publish(100, label, &Header::default());
            assert_eq!(reader.peek(), Some(label));
            reader.advance(100, false);
        }
    }

    /// Two lines, so that the third record reuses the first one's.
    #[derive(Clone)]
    struct Model(Arc<(Vec<AtomicU64>, [loom::cell::UnsafeCell<u64>; 2])>);

    impl Words for Model {
        const LINES: u32 = 2;
        const CONSUMED: usize = 2 * WORDS_PER_LINE;
        fn load(&self, index: usize, order: Ordering) -> u64 {
            self.0.0[index].load(order)
        }
        fn store(&self, index: usize, value: u64, order: Ordering) {
            self.0.0[index].store(value, order);
        }
    }

    fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            match attempt() {
                Some(value) => return value,
                None => loom::thread::yield_now(),
            }
        }
    }

    #[test]
    fn a_record_is_whole_when_seen_and_kept_until_consumed() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let words = (0..=Model::CONSUMED).map(|_| AtomicU64::new(0)).collect();
            let memory = Model(Arc::new((words, [0, 0].map(loom::cell::UnsafeCell::new))));
            let (mut writer, mut reader) = (Writer::new(memory.clone()), Reader::new(memory));
            let writing = loom::thread::spawn(move || {
                for n in 1..=3 {
                    let offset = until(|| writer.reserve(8));
                    // SAFETY: loom fails the test if this races with the read below.
                    writer.words.0.1[offset / LINE].with_mut(|payload| unsafe { *payload = n });
                    writer.publish(8, n as u32, &Header([n; 3]));
                }
            });
            for n in 1..=3 {
                assert_eq!(until(|| reader.peek()), n as u32);
                let (header, offset) = reader.record();
                // SAFETY: as above.
                let payload = reader.words.0.1[offset / LINE].with(|payload| unsafe { *payload });
                assert_eq!((header, payload), (Header([n; 3]), n));
                reader.advance(8, false);
            }
            writing.join().unwrap();
        });
    }
}
