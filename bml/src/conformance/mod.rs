//! The rules that an endpoint keeps over any transport, checked on a real one whose connection is cut meanwhile.
//!
//! Buffers are leaked, so that they outlive the modules even if a rule fails.

mod pair;

use crate::{
    Access, Atomic, Call, Completion, LARGEST_CALL, Label, Registrar, Remote, RemoteKey, SegmentKey, Service,
    Width,
};
use pair::{Pair, Source};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use weftline_btl::{Header, SharedMemory};

/// A rule gives the reason if it cannot be checked on this module.
type Checked = Result<(), &'static str>;

/// The times that each rule cuts the connection.
const ROUNDS: u64 = 3;
const WORDS: usize = 40_000;

/// Checks every rule, and gives a line for each that is skipped.
///
/// # Panics
/// If a rule is broken. The name of each rule goes to standard error before it is checked.
pub fn run_on(component: &str, source: Source<'_>) -> Vec<String> {
    let mut skipped = Vec::new();
    macro_rules! check {
        ($($rule:ident),* $(,)?) => {$(
            eprintln!("{component}: {}", stringify!($rule));
            if let Err(reason) = $rule(&mut Pair::new(source)) {
                skipped.push(format!("skipped {}: {reason}", stringify!($rule)));
            }
        )*};
    }
    check! {
        active_messages_outlive_a_cut,
        a_get_after_a_flush_sees_the_put,
        each_atomic_takes_effect_once,
        a_region_for_one_get_releases_itself,
        each_call_is_served_once_and_in_order,
        a_region_that_a_service_registers_serves_many_gets,
        both_ends_see_one_segment,
    }
    skipped
}

fn buffer(word: u64) -> *mut [u8] {
    let words = (0..WORDS as u64).map(|index| index * word).collect::<Vec<_>>().leak();
    std::ptr::slice_from_raw_parts_mut(words.as_mut_ptr().cast(), 8 * WORDS)
}

fn register(pair: &mut Pair, word: u64, access: Access) -> Remote {
    // SAFETY: the buffer is never freed.
    Remote { key: unsafe { pair.target().register(buffer(word), access, 0) }, offset: 0 }
}

/// Gets a whole region while the connection is cut, and gives the `count` completions that follow.
fn expect_words(pair: &mut Pair, from: Remote, word: u64, count: usize) -> Vec<Completion> {
    let into = buffer(0);
    // SAFETY: the buffer is never freed, and is read only after the get has completed.
    unsafe { pair.origin().get(from, into, 1) };
    pair.cut();
    let completions = pair.completions(count);
    // SAFETY: as above.
    assert!(unsafe { *into == *buffer(word) }, "the wrong bytes came");
    completions
}

fn active_messages_outlive_a_cut(pair: &mut Pair) -> Checked {
    let message = |number: u64| (number, vec![number as u8; number as usize]);
    let mut was_cut = false;
    for number in 0..60 * ROUNDS {
        pair.until(|pair| pair.origin().send(&Header([0, number, 0]), &message(number).1));
        if number % 60 == 30 {
            pair.until(|pair| pair.log.messages.len() as u64 >= number - 20);
            was_cut = pair.cut();
        }
    }
    pair.until(|pair| pair.log.messages.len() as u64 >= 60 * ROUNDS);
    assert!(
        pair.log.messages.drain(..).eq((0..60 * ROUNDS).map(message)),
        "a message is lost or out of order"
    );
    was_cut.then_some(()).ok_or("the rail fails only with its peer, so nothing was cut")
}

fn a_get_after_a_flush_sees_the_put(pair: &mut Pair) -> Checked {
    let region = register(pair, 0, Access::ReadWrite);
    for word in 1..=ROUNDS {
        // SAFETY: the buffer is never freed or changed.
        unsafe { pair.origin().put(buffer(word), region, 1) };
        pair.origin().flush(1);
        pair.progress();
        pair.cut();
        assert_eq!(pair.completions(2), [Completion::Operation(1, Ok(0)); 2]);
        expect_words(pair, region, word, 1);
    }
    Ok(())
}

fn each_atomic_takes_effect_once(pair: &mut Pair) -> Checked {
    let counter = register(pair, 0, Access::ReadWrite);
    for round in 0..ROUNDS {
        let numbers = 20 * round..20 * (round + 1);
        for number in numbers.clone() {
            pair.origin().atomic(counter, Width::U64, Atomic::Add(1), number);
        }
        pair.progress();
        pair.cut();
        let expected: Vec<_> = numbers.map(|number| Completion::Operation(number, Ok(number))).collect();
        assert_eq!(pair.completions(20), expected);
    }
    Ok(())
}

fn a_region_for_one_get_releases_itself(pair: &mut Pair) -> Checked {
    for word in 1..=ROUNDS {
        let region = register(pair, word, Access::ReadOnce);
        // As a key would, this comes after whatever the registration has sent.
        pair.until(|pair| pair.target().send(&Header::default(), &[]));
        pair.until(|pair| pair.log.messages.pop().is_some());
        assert!(expect_words(pair, region, word, 2).contains(&Completion::Released(0)));
    }
    Ok(())
}

/// Answers a call with its own bytes and the number of calls before it, or an empty one with the key to a region.
#[derive(Default)]
struct Echo(AtomicU64);

impl Service for Echo {
    fn serve(&self, call: Call<'_>, answer: &mut Vec<u8>, registrar: &mut Registrar<'_>) -> Label {
        answer.extend(call.payload.to_vec());
        let key = match call.payload.len() {
            // SAFETY: the buffer is never freed.
            0 => unsafe { registrar.register(buffer(5), 0) }.0,
            _ => self.0.fetch_add(1, Relaxed),
        };
        Label { key, detail: 0 }
    }

    fn is_active(&self) -> bool {
        true
    }
}

fn each_call_is_served_once_and_in_order(pair: &mut Pair) -> Checked {
    const LENGTHS: [usize; 5] = [1, 300, 9000, LARGEST_CALL, 40];
    pair.set_service(Arc::new(Echo::default()));
    for round in 0..ROUNDS {
        let calls: Vec<_> =
            (5 * round..).zip(LENGTHS).map(|(key, length)| (key, vec![key as u8; length])).collect();
        for (_, bytes) in &calls {
            pair.origin().call(Label { key: 0, detail: 0 }, bytes);
        }
        pair.progress();
        pair.cut();
        pair.until(|pair| pair.log.messages.len() >= calls.len());
        assert!(pair.log.messages.drain(..).eq(calls), "an answer is wrong or out of order");
    }
    Ok(())
}

fn a_region_that_a_service_registers_serves_many_gets(pair: &mut Pair) -> Checked {
    pair.set_service(Arc::new(Echo::default()));
    pair.origin().call(Label { key: 0, detail: 0 }, &[]);
    pair.until(|pair| !pair.log.messages.is_empty());
    let region = Remote { key: RemoteKey(pair.log.messages[0].0), offset: 0 };
    for _ in 0..ROUNDS {
        // SAFETY: the buffer is never freed.
        unsafe { pair.origin().get(region, buffer(0), 1) };
        assert_eq!(pair.completions(1), [Completion::Operation(1, Ok(0))]);
        assert_eq!(expect_words(pair, region, 5, 1), [Completion::Operation(1, Ok(0))]);
    }
    Ok(())
}

fn both_ends_see_one_segment(pair: &mut Pair) -> Checked {
    let (own, file) = SharedMemory::create("conformance", 5000).expect("memory");
    let key = SegmentKey(9);
    match pair.origin().share(file.as_fd(), key) {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Err("the module shares no memory"),
        shared => shared.expect("the segment is shared"),
    }
    drop(file);
    let attached = pair.target().attach(key).expect("the segment is there as soon as its key is");
    assert_eq!(attached.bytes().len(), 5000);
    // SAFETY: both mappings have 5,000 bytes, and nobody else has them.
    let seen = unsafe {
        own.bytes().cast::<u8>().add(4999).write_volatile(7);
        attached.bytes().cast::<u8>().add(4999).read_volatile()
    };
    assert_eq!(seen, 7);
    assert!(pair.target().attach(key).is_err(), "a key works once");
    Ok(())
}
