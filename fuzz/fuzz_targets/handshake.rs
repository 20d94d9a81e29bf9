//! The messages of the TCP handshake, none of which may pass without the key.
#![no_main]

#[path = "../../btl/src/tcp/handshake.rs"]
#[allow(dead_code)]
mod handshake;

use handshake::{Challenge, Claim, Hello, Verdict};
use zerocopy::IntoBytes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (key, nonce) = ([1; 32], [2; 16]);
    assert!(Hello::verify(bytes, &key, &nonce).is_none() && Verdict::verify(bytes, &key, &nonce).is_none());
    if let Some(hello) =
        Challenge::answer(bytes, &key, Claim { nonce, worker: [3; 16], epoch: 4, address_length: 5 })
    {
        assert!(Hello::verify(hello.as_bytes(), &key, bytes[8..].try_into().unwrap()).is_some());
    }
});
