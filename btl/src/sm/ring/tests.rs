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
    payload[36..40].copy_from_slice(&stamp(2 * (LINES as u32 + 1)).to_le_bytes());
    for bytes in [&payload[..]].into_iter().chain([&[][..]; LINES - 1]) {
        let offset = writer.reserve(bytes.len()).unwrap();
        writer.words.write(offset, bytes);
        writer.publish(bytes.len(), 0, &Header::default());
        assert_eq!(reader.peek(), Some(0));
        reader.advance(Some(bytes.len()), Pace::Alone);
    }
    assert_eq!((reader.tail(), reader.peek()), (2 * (LINES as u32 + 1), None));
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
fn short_records_keep_their_order_among_others_while_positions_wrap() {
    let (mut writer, mut reader) = pair();
    let start = u32::MAX - 1001;
    (writer.head, writer.consumed, reader.tail, reader.reported) = (start, start, start, start);
    writer.words.store(CONSUMED, start.into(), Relaxed);
    let (mut rng, mut sent, mut read) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
    while read < 20_000 {
        for _ in 0..rng.usize(..900) {
            let (number, bytes) = (sent.len() as u32, rng.bool().then(|| rng.usize(..200)));
            let Some(bytes) = bytes else {
                sent.extend(writer.publish_short(number, [7; 3]).then_some(None));
                continue;
            };
            let Some(offset) = writer.reserve(bytes) else { break };
            // Each half line spells the stamp that it will have a lap later.
            for half in (0..bytes.saturating_sub(7)).step_by(32) {
                let position = line_from(writer.head).wrapping_add((2 * LINES + 1 + half / 32) as u32);
                writer.words.write(offset + half, &(u64::from(stamp(position)) << 32).to_ne_bytes());
            }
            writer.publish(bytes, number, &Header([7, 7, 0]));
            sent.push(Some(bytes));
        }
        for &bytes in sent[read..].iter().take(rng.usize(..900)) {
            let label = reader.peek().unwrap();
            assert_eq!((label & !SHORT, reader.record(label).0), (read as u32, Header([7, 7, 0])));
            reader.advance(bytes, [Pace::Alone, Pace::Burst][rng.usize(..2)]);
            read += 1;
        }
        assert_eq!(reader.peek().is_none(), read == sent.len());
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
            let (header, offset) = reader.record(0);
            // SAFETY: as above.
            let payload = reader.words.0.1[offset / LINE].with(|payload| unsafe { *payload });
            assert_eq!((header, payload), (Header([n; 3]), n));
            reader.advance(Some(8), Pace::Burst);
        }
        writing.join().unwrap();
    });
}

#[test]
fn a_half_line_is_passed_over_only_if_it_stays_empty() {
    loom::model(|| {
        let words = (0..=Model::CONSUMED).map(|_| AtomicU64::new(0)).collect();
        let memory = Model(Arc::new((words, [0, 0].map(loom::cell::UnsafeCell::new))));
        let (mut writer, mut reader) = (Writer::new(memory.clone()), Reader::new(memory));
        assert!(writer.publish_short(1, [0; 3]) && reader.peek() == Some(SHORT | 1));
        reader.advance(None, Pace::Alone);
        let writing = loom::thread::spawn(move || [2, 3].map(|label| writer.publish_short(label, [0; 3])));
        assert_eq!(until(|| reader.peek()), SHORT | 2);
        writing.join().unwrap();
    });
}
