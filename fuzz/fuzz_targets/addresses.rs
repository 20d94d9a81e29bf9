//! An address, and selection between it and the one behind it.
#![no_main]

use weftline_opal::Address;

libfuzzer_sys::fuzz_target!(|halves: (&[u8], &[u8])| {
    if let [Ok(a), Ok(b)] = [halves.0, halves.1].map(|body| Address::from_bytes(&[b"W\x02", body].concat())) {
        let select = |ours: &Address, theirs: &Address| {
            weftline_selection::select(&ours.profile(), &theirs.profile(), &Default::default())
        };
        assert_eq!(select(&a, &b).routes.is_empty(), select(&b, &a).routes.is_empty());
    }
});
