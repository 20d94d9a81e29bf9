//! A topology file, and the distances in it.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    match weftline_selection::FabricMap::parse(text) {
        Ok(map) => (0..4).for_each(|guid| assert_eq!(map.distance(1, guid), map.distance(guid, 1))),
        Err(error) => assert!(error.line <= text.lines().count().max(1)),
    }
});
