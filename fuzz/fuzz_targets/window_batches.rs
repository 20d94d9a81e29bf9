//! A peer's batches of commands on a window. The sanitizer sees any access beyond its memory.
#![no_main]

use std::sync::Arc;
use weftline::raw::bml::{LARGEST_CALL, Label};
use weftline::raw::osc::target::{Ask, Control, Exposure, Reach};
use weftline_btl::{PeerId, SharedMemory};

libfuzzer_sys::fuzz_target!(|batches: Vec<(bool, u8, &[u8])>| {
    let (segment, mut memory) = (Arc::new(SharedMemory::private(4096).unwrap()), vec![0_u8; 1000]);
    let exposure = Exposure {
        peers: [PeerId(0), PeerId(1)].into(),
        reach: Reach::Fixed(&raw mut memory[..]),
        // SAFETY: the exposure keeps the segment.
        control: unsafe { Control::at(segment.bytes().cast(), 2) },
        _segment: segment,
        foreign: None,
        is_remote: false,
        regions: Default::default(),
    };
    for (rank, flags, bytes) in batches {
        let (ask, mut answer) = (Ask::decode(Label { key: 0, detail: flags.into() }), Vec::new());
        exposure.serve(rank.into(), ask, bytes.into(), &mut answer);
        assert!(answer.len() <= LARGEST_CALL);
    }
});
