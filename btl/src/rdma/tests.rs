use super::*;
use crate::conformance::{Event, Record};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// An adapter in memory, which refuses every registration if told to.
#[derive(Default)]
struct Fake {
    refuses: bool,
    messages: VecDeque<Vec<u8>>,
    reads: Vec<u32>,
}

impl Channel for Fake {
    type Region = ();

    fn emit(&mut self, wire: Wire, payload: &[u8]) -> bool {
        (self.messages.len() < 3)
            .then(|| self.messages.push_back([wire.as_bytes(), payload].concat()))
            .is_some()
    }

    fn register(&mut self, memory: *const [u8], _: Access) -> io::Result<(Arc<()>, Remote)> {
        let remote = Remote { address: memory.expose_provenance() as u64, key: 0 };
        if self.refuses { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok((Arc::new(()), remote)) }
    }

    unsafe fn read(&mut self, id: u32, into: *mut [u8], (): &(), from: Remote) -> bool {
        // SAFETY: the source is the test's own payload, which has that length.
        unsafe {
            std::ptr::with_exposed_provenance::<u8>(from.address as usize).copy_to(into.cast(), into.len())
        };
        self.reads.push(id);
        true
    }
}

#[test]
fn a_large_frame_is_copied_when_either_end_cannot_register() {
    let payload: Vec<u8> = (0..100_000).map(|at| (at % 251) as u8).collect();
    for case in 0..8 {
        let end = |refuses| (Exchange::new(None), Fake { refuses, ..Fake::default() }, Record::default());
        let (mut ends, mut reads) = ([end(case & 1 != 0), end(case & 2 != 0)], 0);
        ends[1].2.placing = case & 4 != 0;
        // SAFETY: the payload outlives the exchange.
        assert_eq!(unsafe { ends[0].0.post(&Header([1, 2, 3]), &payload, 9, &mut ends[0].1) }, Sent::Posted);
        for turn in 0..40 {
            let messages = std::mem::take(&mut ends[turn % 2].1.messages);
            let (exchange, channel, record) = &mut ends[1 - turn % 2];
            messages
                .iter()
                .for_each(|message| exchange.receive(message, &mut Some(PeerId(0)), record).unwrap());
            reads += channel.reads.drain(..).map(|id| exchange.read_finished(id)).count();
            exchange.pump(channel);
            exchange.deliver(PeerId(0), record);
        }
        assert_eq!(ends[1].2.events, [Event::Frame(PeerId(0), Header([1, 2, 3]), payload.clone())]);
        assert_eq!((&ends[0].2.finished[..], reads), (&[9][..], usize::from(case & 3 == 0)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

    #[test]
    fn arbitrary_messages_deliver_no_more_than_was_offered(
        messages in prop::collection::vec((0..8_u16, 0..3_u32, prop_oneof![0..64_u64, any::<u64>()], 0..64_usize), 0..60),
    ) {
        let (mut exchange, mut record) = (Exchange::new(None), Record::default());
        for (kind, id, word, length) in messages {
            let offer = Offer { remote: Remote::default(), length: word as u32, is_registered: 0 };
            let payload = if kind == OFFER { offer.as_bytes() } else { &[7; 64][..length] };
            let message = [Wire { header: [word; 3], id, kind, credits: 0 }.as_bytes(), payload].concat();
            let _ = exchange.receive(&message, &mut Some(PeerId(0)), &mut record);
            exchange.pump(&mut Fake::default());
            exchange.deliver(PeerId(0), &mut record);
        }
        prop_assert!(record.events.iter().all(|event| matches!(event, Event::Frame(.., bytes) if bytes.len() < 64)));
    }
}
