//! A fabric's replies to a sweep, and the topology that is written from them.
#![no_main]

use std::collections::VecDeque;
use std::io;
use std::time::Duration;
use weftline_common_verbs::fabric::{Params, Wire, sweep};

struct Liar<'a> {
    attributes: std::slice::ChunksExact<'a, u8>,
    replies: VecDeque<[u8; 256]>,
}

impl Wire for Liar<'_> {
    fn send(&mut self, request: &[u8; 256]) -> io::Result<()> {
        let mut reply = *request;
        match self.attributes.next() {
            Some(attribute) => reply[64..128].copy_from_slice(attribute),
            None => reply[5] = 0x1c,
        }
        self.replies.push_back(reply);
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<([u8; 256], bool)>> {
        Ok(self.replies.pop_front().map(|reply| (reply, true)))
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut registry, mut text) = (Default::default(), Vec::new());
    let params = Params::declare(&mut registry).and_then(|()| Params::read(&registry)).unwrap();
    let found = sweep(
        &mut Liar { attributes: bytes.chunks_exact(64), replies: VecDeque::new() },
        &params,
        &mut |_, _| {},
    )
    .unwrap();
    found.write_topology(&mut text).and(found.write_dot(&mut io::sink())).unwrap();
    assert!(
        found.nodes.is_empty()
            || weftline_selection::FabricMap::parse(str::from_utf8(&text).unwrap()).is_ok()
    );
});
