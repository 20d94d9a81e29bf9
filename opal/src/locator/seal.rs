//! The request for an address and its answer. An address holds keys, so the answer is encrypted.

use crate::Address;
use blake3::{Hash, Hasher, OUT_LEN};

/// What both ends hold.
pub type Key = [u8; 16];

pub(super) const LONGEST_ANSWER: usize = OUT_LEN + Address::LARGEST;

fn hasher(purpose: &str, key: &Key, bytes: &[u8]) -> Hasher {
    let mut hasher = Hasher::new_keyed(&blake3::derive_key(purpose, key));
    hasher.update(bytes);
    hasher
}

pub(super) fn request(key: &Key) -> [u8; OUT_LEN] {
    hasher("weftline locator request", key, &[]).finalize().into()
}

/// The comparison takes constant time.
pub(super) fn is_request(key: &Key, bytes: &[u8]) -> bool {
    Hash::from(request(key)) == *bytes
}

fn tag(key: &Key, address: &[u8]) -> Hash {
    hasher("weftline locator tag", key, address).finalize()
}

/// The tag is the nonce, so two addresses never share a key stream.
fn crypt(key: &Key, tag: &[u8], bytes: &[u8]) -> Vec<u8> {
    let mut stream = vec![0; bytes.len()];
    hasher("weftline locator stream", key, tag).finalize_xof().fill(&mut stream);
    stream.iter().zip(bytes).map(|(mask, byte)| mask ^ byte).collect()
}

/// Seals any bytes, so that only a holder of the key can read them or make them.
pub fn answer(key: &Key, address: &[u8]) -> Vec<u8> {
    let tag = tag(key, address);
    [tag.as_bytes(), &crypt(key, tag.as_bytes(), address)[..]].concat()
}

/// `None` if whoever answered does not hold the key.
pub fn open(key: &Key, answer: &[u8]) -> Option<Vec<u8>> {
    let (given, sealed) = answer.split_at_checked(OUT_LEN)?;
    let address = crypt(key, given, sealed);
    (tag(key, &address) == *given).then_some(address)
}

#[test]
fn an_answer_hides_the_address_and_cannot_be_altered() {
    let (key, address) = ([1; 16], b"an address with its keys");
    let mut sealed = answer(&key, address);
    assert!(!sealed.windows(4).any(|part| part == b"keys"));
    assert_eq!((open(&key, &sealed).unwrap(), open(&[2; 16], &sealed)), (address.into(), None));
    sealed[OUT_LEN] ^= 1;
    assert_eq!(open(&key, &sealed), None);
}
