//! Peers behind a transport that matches tags, beside others on the same host.

use crate::cluster::scaled;
use crate::job::Job;
use std::sync::mpsc::{Sender, channel};
use weftline_bml::{Access, Atomic, Completion, Handler, Opened, Remote, Width};
use weftline_btl::{Fault, Flow, Header, Payload, PeerId};
use weftline_pml::{FIRST_OTHER_KIND, Layer, OTHER_TOKEN};

#[test]
fn order_holds_across_the_provider_and_the_software_matcher() {
    let (mut claims, mut matches) = (0, 0);
    for seed in 0..scaled(2000) {
        let mut job = Job::behind_providers(seed, 3 + seed as u32 % 2);
        job.run_traffic(24);
        let fabric = job.fabric.lock().unwrap();
        claims += fabric.claims;
        matches += fabric.matches;
    }
    assert!(
        claims.min(matches) as u64 > scaled(1000),
        "only {claims} claims and {matches} matches in the provider"
    );
}

/// Passes on the second word of each message, and the result of each operation.
struct Numbers(Sender<u64>);

impl Layer for Numbers {}

impl Handler for Numbers {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, _: PeerId, header: Header, _: Payload<'_>) -> Flow {
        self.0.send(header.0[1]).unwrap();
        Flow::Continue
    }

    fn completed(&mut self, completion: Completion) {
        let Completion::Operation(_, Ok(value)) = completion else { panic!("{completion:?}") };
        self.0.send(value).unwrap();
    }

    fn awaits(&mut self, _: PeerId) -> bool {
        false
    }

    fn lost(&mut self, _: PeerId, fault: Fault) {
        panic!("{fault}");
    }
}

#[test]
fn a_peer_that_no_rail_reaches_has_an_endpoint_beside_its_tagged_messages() {
    const COUNT: u64 = 40;
    for seed in 0..scaled(100) {
        let mut job = Job::behind_providers(seed, 3);
        let [results, messages] = [0, 2].map(|rank| {
            let (sender, numbers) = channel();
            job.engines[rank].set_layer(Numbers(sender));
            numbers
        });
        let mut counter = 0_u64;
        let memory = std::ptr::slice_from_raw_parts_mut((&raw mut counter).cast(), 8);
        // SAFETY: the counter is read only once the job has settled.
        let key = unsafe {
            job.engines[2].endpoint(PeerId(0)).unwrap().register(memory, Access::ReadWrite, OTHER_TOKEN)
        };
        for number in 0..COUNT {
            let header = Header([FIRST_OTHER_KIND.into(), number, 0]);
            while !job.engines[0].endpoint(PeerId(2)).unwrap().send(&header, &[]) {
                job.step(&mut []);
            }
            let mut endpoint = job.engines[0].endpoint(PeerId(2)).unwrap();
            endpoint.atomic(Remote { key, offset: 0 }, Width::U64, Atomic::Add(1), OTHER_TOKEN);
        }
        job.run_traffic(10);
        job.settle(&mut []);
        assert!(results.try_iter().eq(0..COUNT) && messages.try_iter().eq(0..COUNT), "seed {seed}");
        assert_eq!(counter, COUNT);
    }
}
