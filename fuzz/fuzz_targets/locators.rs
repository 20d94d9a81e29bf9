//! A name that a caller inserts into an address vector, and the sealed datagrams that anyone may send.
#![no_main]

use weftline_opal::locator::{Locator, seal};

libfuzzer_sys::fuzz_target!(|input: ([u8; Locator::LENGTH], &[u8])| {
    let (name, datagram) = input;
    if let Ok(locator) = Locator::from_bytes(&name) {
        assert!(Locator::from_bytes(&locator.to_bytes()).is_ok());
    }
    assert_eq!(seal::open(&[1; 16], datagram), None);
});
