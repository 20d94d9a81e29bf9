//! The rules that every transport that matches tags must keep, as tests that any component can run.

use crate::{Address, Claimed, Envelope, Event, Fault, Module, PeerId};
use std::time::{Duration, Instant};
use weftline_opal::{Bench, Rail};

/// Long enough for an emulated machine.
const TIMEOUT: Duration = Duration::from_secs(60);
/// Each end's number for the other.
const PEER: PeerId = PeerId(0);
const CONTEXT: u32 = 5;
const UNTOUCHED: u8 = 0xA5;

type Source<'a> = &'a dyn Fn() -> Rail<Box<dyn Module>>;

/// Checks every rule on the first module of `component`, between two workers in this process.
///
/// # Panics
/// If a rule is broken. The name of each rule goes to standard error before it is checked.
pub fn run(component: &str, parameters: &[(&str, &str)]) {
    let bench = Bench::new("mtl", component, parameters, crate::register);
    run_on(component, &|| bench.rail());
}

/// The same on modules from elsewhere, such as ones that hooks have wrapped.
#[doc(hidden)]
pub fn run_on(component: &str, source: Source<'_>) {
    macro_rules! check {
        ($($rule:ident),*) => {$(
            eprintln!("{component}: {}", stringify!($rule));
            $rule(&mut Pair::new(source));
        )*};
    }
    check!(
        messages_of_every_size_arrive_before_or_after_their_receives,
        receives_match_by_context_and_tag_in_order,
        a_synchronous_send_waits_for_its_receive,
        a_claimed_message_is_for_its_claimant_alone,
        a_cancelled_receive_takes_nothing,
        a_long_message_is_cut_to_its_buffer,
        what_a_peer_sent_outlives_it
    );
}

struct End {
    module: Box<dyn Module>,
    address: Address,
    events: Vec<Event>,
}

/// The sender and the receiver, until the sender closes. Buffers are leaked, to outlive them if a rule fails.
struct Pair {
    sender: Option<End>,
    receiver: End,
    last_token: u64,
}

fn pattern(length: usize, tag: i32) -> Vec<u8> {
    (0..length).map(|at| (at * 7 + at / 251) as u8 ^ tag as u8).collect()
}

fn envelope(tag: i32) -> Envelope {
    Envelope { context: CONTEXT, tag, rank: (1 << 24) - 1 }
}

struct Receive(u64, *mut [u8]);

impl Pair {
    fn new(source: Source<'_>) -> Self {
        let [mut sender, receiver] = [source(), source()].map(|Rail { card, mut module, .. }| {
            let address = card.into_address();
            module.start(&address).expect("the module starts");
            End { module, address, events: Vec::new() }
        });
        sender.module.connect(PEER, &receiver.address, &receiver.address.profile().cards[0]);
        let (address, mut pair) =
            (sender.address.clone(), Self { sender: Some(sender), receiver, last_token: 0 });
        pair.until(|pair| pair.receiver.events.contains(&Event::Introduced(address.clone())).then_some(()));
        pair.receiver.module.connect(PEER, &address, &address.profile().cards[0]);
        pair
    }

    fn sender(&mut self) -> &mut End {
        self.sender.as_mut().expect("the sender is open")
    }

    fn until<T>(&mut self, mut found: impl FnMut(&mut Self) -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            if let Some(value) = found(self) {
                return value;
            }
            assert!(
                began.elapsed() < TIMEOUT,
                "nothing happened for {TIMEOUT:?}; last came {:?}",
                self.receiver.events.last()
            );
            for end in self.sender.iter_mut().chain([&mut self.receiver]) {
                end.module.poll(&mut end.events);
            }
            std::thread::yield_now();
        }
    }

    fn send(&mut self, envelope: Envelope, length: usize, synchronous: bool) -> Event {
        self.last_token += 1;
        let (token, End { module, events, .. }) = (self.last_token, self.sender());
        // SAFETY: the bytes are never freed.
        if unsafe { module.send(PEER, envelope, pattern(length, envelope.tag).leak(), synchronous, token) } {
            events.push(Event::Sent(token));
        }
        Event::Sent(token)
    }

    fn sent(&mut self, event: &Event) {
        self.until(|pair| pair.sender().events.contains(event).then_some(()));
    }

    fn begin(
        &mut self,
        capacity: usize,
        mut post: impl FnMut(&mut dyn Module, *mut [u8], u64) -> bool,
    ) -> Receive {
        self.last_token += 1;
        let Receive(token, buffer) = Receive(self.last_token, vec![UNTOUCHED; capacity + 64].leak());
        self.until(|pair| {
            post(
                &mut *pair.receiver.module,
                std::ptr::slice_from_raw_parts_mut(buffer.cast(), capacity),
                token,
            )
            .then_some(())
        });
        Receive(token, buffer)
    }

    fn receive(&mut self, context: u32, tag: Option<i32>, capacity: usize) -> Receive {
        // SAFETY: the buffer is never freed.
        self.begin(capacity, |module, into, token| unsafe { module.receive(PEER, context, tag, into, token) })
    }

    fn claim(&mut self) -> Claimed {
        self.until(|pair| pair.receiver.module.claim(None, Some(CONTEXT)))
    }

    fn receive_claimed(&mut self, claimed: Claimed, capacity: usize) -> Receive {
        // SAFETY: the buffer is never freed.
        self.begin(capacity, |module, into, token| unsafe {
            module.receive_claimed(claimed.handle, into, token)
        })
    }

    fn expect(&mut self, Receive(token, buffer): Receive, envelope: Envelope, length: usize) {
        let is_ours = |event: &&Event| matches!(event, Event::Received(own, ..) if *own == token);
        assert_eq!(
            self.until(|pair| pair.receiver.events.iter().rfind(is_ours).cloned()),
            Event::Received(token, envelope, length)
        );
        // SAFETY: the receive has ended.
        let (filled, rest) = unsafe { &*buffer }.split_at(length.min(buffer.len() - 64));
        assert!(
            filled == &pattern(length, envelope.tag)[..filled.len()],
            "a message of {length} bytes was damaged"
        );
        assert!(
            rest.iter().all(|&byte| byte == UNTOUCHED),
            "a message of {length} bytes was written past its end"
        );
    }

    /// Lets everything that was sent arrive.
    fn flush(&mut self) {
        self.until(|pair| pair.sender().module.flush().then_some(()));
    }
}

fn messages_of_every_size_arrive_before_or_after_their_receives(pair: &mut Pair) {
    for length in (0..=20).flat_map(|bit| [(1 << bit) - 1, (1 << bit) + 1]) {
        let early = pair.receive(CONTEXT, Some(1), length + 1);
        let sends = [1, 2].map(|tag| pair.send(envelope(tag), length, false));
        pair.expect(early, envelope(1), length);
        let late = pair.receive(CONTEXT, Some(2), length);
        pair.expect(late, envelope(2), length);
        sends.iter().for_each(|send| pair.sent(send));
    }
}

fn receives_match_by_context_and_tag_in_order(pair: &mut Pair) {
    let bounds = pair.receiver.module.bounds();
    assert!(bounds.tag >= 32767);
    let sent = [
        envelope(!bounds.tag),
        Envelope { context: bounds.context, ..envelope(1) },
        envelope(bounds.tag),
        envelope(1),
        envelope(1),
    ];
    sent.iter().enumerate().for_each(|(length, &envelope)| _ = pair.send(envelope, length, false));
    for (context, tag, which) in [
        (CONTEXT, Some(1), 3),
        (CONTEXT, None, 2),
        (CONTEXT, None, 4),
        (bounds.context, None, 1),
        (CONTEXT, Some(!bounds.tag), 0),
    ] {
        let receive = pair.receive(context, tag, 8);
        pair.expect(receive, sent[which], which);
    }
}

fn a_synchronous_send_waits_for_its_receive(pair: &mut Pair) {
    for length in [0, 100_000] {
        let [first, second] = [(); 2].map(|()| pair.send(envelope(1), length, true));
        let (claimed, receive) = (pair.claim(), pair.receive(CONTEXT, Some(1), length));
        pair.expect(receive, envelope(1), length);
        pair.sent(&second);
        pair.flush();
        assert!(!pair.sender().events.contains(&first), "a send ended before it was received");
        let receive = pair.receive_claimed(claimed, length);
        pair.expect(receive, envelope(1), length);
        pair.sent(&first);
    }
}

fn a_claimed_message_is_for_its_claimant_alone(pair: &mut Pair) {
    assert_eq!(pair.receiver.module.claim(None, None), None);
    for (tag, length) in [(-7, 5), (3, 300_000)] {
        for length in [length, 1] {
            _ = pair.send(envelope(tag), length, false);
        }
        let claimed = pair.claim();
        assert_eq!((claimed.peer, claimed.envelope, claimed.length), (PEER, envelope(tag), length));
        assert_eq!(pair.receiver.module.claim(Some(PEER), Some(CONTEXT + 1)), None);
        let (other, own) = (pair.receive(CONTEXT, Some(tag), length), pair.receive_claimed(claimed, length));
        pair.expect(other, envelope(tag), 1);
        pair.expect(own, envelope(tag), length);
    }
}

fn a_cancelled_receive_takes_nothing(pair: &mut Pair) {
    let (Receive(cancelled, _), kept) = (pair.receive(CONTEXT, None, 8), pair.receive(CONTEXT, None, 8));
    pair.receiver.module.cancel(cancelled);
    pair.until(|pair| pair.receiver.events.contains(&Event::Cancelled(cancelled)).then_some(()));
    pair.send(envelope(1), 8, false);
    pair.expect(kept, envelope(1), 8);
}

fn a_long_message_is_cut_to_its_buffer(pair: &mut Pair) {
    for length in [32, 3000, 64 << 10, 1 << 20] {
        for (capacity, is_claimed) in [(length / 2, false), (length / 2, true), (0, true)] {
            let posted = (!is_claimed).then(|| pair.receive(CONTEXT, Some(1), capacity));
            let send = pair.send(envelope(1), length, false);
            let receive = posted.unwrap_or_else(|| {
                let claimed = pair.claim();
                pair.receive_claimed(claimed, capacity)
            });
            pair.expect(receive, envelope(1), length);
            pair.sent(&send);
        }
    }
}

fn what_a_peer_sent_outlives_it(pair: &mut Pair) {
    let Receive(unmatched, _) = pair.receive(CONTEXT, Some(99), 8);
    let sends: Vec<_> = (0..10).map(|tag| pair.send(envelope(tag), 8, false)).collect();
    sends.iter().for_each(|send| pair.sent(send));
    pair.flush();
    pair.sender = None;
    pair.until(|pair| pair.receiver.events.contains(&Event::Down(PEER, Fault::Closed)).then_some(()));
    pair.receiver.module.quiesce(PEER, &mut pair.receiver.events);
    for tag in 0..10 {
        let claimed = pair.claim();
        let receive = pair.receive_claimed(claimed, 8);
        pair.expect(receive, envelope(tag), 8);
    }
    assert!(!pair.receiver.events.contains(&Event::Cancelled(unmatched)), "a quiesced receive must not end");
}
