//! The request for an address and its answer. An address holds keys, so the answer is encrypted.

use crate::Address;
use aes_gcm_siv::aead::Aead;
use aes_gcm_siv::{Aes128GcmSiv, KeyInit};

/// What both ends hold.
pub type Key = [u8; 16];

const TAG_BYTES: usize = 16;
pub(super) const LONGEST_ANSWER: usize = Address::LARGEST + TAG_BYTES;
/// The nonces. AES-GCM-SIV allows a fixed one, which reveals only whether two texts are equal.
const REQUEST: &[u8; 12] = b"weft request";
const ANSWER: &[u8; 12] = b"weft answer.";

fn encrypt(key: &Key, nonce: &[u8; 12], bytes: &[u8]) -> Vec<u8> {
    Aes128GcmSiv::new(key.into()).encrypt(nonce.into(), bytes).expect("it fails only beyond 64 GiB")
}

fn decrypt(key: &Key, nonce: &[u8; 12], sealed: &[u8]) -> Option<Vec<u8>> {
    Aes128GcmSiv::new(key.into()).decrypt(nonce.into(), sealed).ok()
}

pub(super) fn request(key: &Key) -> Vec<u8> {
    encrypt(key, REQUEST, &[])
}

pub(super) fn is_request(key: &Key, bytes: &[u8]) -> bool {
    decrypt(key, REQUEST, bytes).is_some()
}

/// Seals any bytes, so that only a holder of the key can read them or make them.
pub fn answer(key: &Key, address: &[u8]) -> Vec<u8> {
    encrypt(key, ANSWER, address)
}

/// `None` if whoever answered does not hold the key.
pub fn open(key: &Key, answer: &[u8]) -> Option<Vec<u8>> {
    decrypt(key, ANSWER, answer)
}

#[test]
fn an_answer_hides_the_address_and_cannot_be_altered() {
    let (key, address) = ([1; 16], b"an address with its keys");
    let mut sealed = answer(&key, address);
    assert!(!sealed.windows(4).any(|part| part == b"keys"));
    assert_eq!((open(&key, &sealed).unwrap(), open(&[2; 16], &sealed)), (address.into(), None));
    assert!(is_request(&key, &request(&key)) && !is_request(&key, &answer(&key, &[])));
    sealed[0] ^= 1;
    assert_eq!(open(&key, &sealed), None);
}
