//! The handshake's messages, by which each end shows that it holds the listener's key without sending it.
//!
//! The listener sends a [`Challenge`]. The caller answers with a [`Hello`] and its address, and the listener
//! ends with a [`Verdict`]. Each has a fixed size, so a stranger can make us hold only that much.

use weftline_opal::WorkerId;
use weftline_opal::connector::Epoch;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub type Secret = [u8; 32];
pub type Nonce = [u8; 16];

const MAGIC: [u8; 8] = *b"weftline";

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Challenge {
    magic: [u8; 8],
    nonce: Nonce,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Claim {
    pub nonce: Nonce,
    pub worker: [u8; 16],
    pub epoch: Epoch,
    pub address_length: u16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hello {
    claim: Claim,
    proof: [u8; 32],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Verdict {
    /// 0 if the listener's own call is the one to keep.
    is_accepted: u8,
    proof: [u8; 32],
}

fn proof(key: &Secret, role: &str, nonce: &Nonce, body: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key, &[role.as_bytes(), nonce, body].concat())
}

impl Challenge {
    pub fn new(nonce: Nonce) -> Self {
        Self { magic: MAGIC, nonce }
    }

    /// `None` if whoever answered is no listener of ours.
    pub fn answer(bytes: &[u8], key: &Secret, claim: Claim) -> Option<Hello> {
        let challenge = Self::read_from_bytes(bytes).ok().filter(|challenge| challenge.magic == MAGIC)?;
        Some(Hello { claim, proof: proof(key, "hello", &challenge.nonce, claim.as_bytes()).into() })
    }
}

impl Hello {
    /// The comparison takes constant time.
    pub fn verify(bytes: &[u8], key: &Secret, challenge: &Nonce) -> Option<Claim> {
        let Self { claim, proof: given } = Self::read_from_bytes(bytes).ok()?;
        (proof(key, "hello", challenge, claim.as_bytes()) == given).then_some(claim)
    }
}

impl Claim {
    pub fn worker(&self) -> WorkerId {
        WorkerId(self.worker)
    }
}

impl Verdict {
    pub fn new(key: &Secret, callers_nonce: &Nonce, is_accepted: bool) -> Self {
        let is_accepted = is_accepted.into();
        Self { is_accepted, proof: proof(key, "verdict", callers_nonce, &[is_accepted]).into() }
    }

    /// Whether the call was accepted. `None` if whoever answered is no listener of ours.
    pub fn verify(bytes: &[u8], key: &Secret, nonce: &Nonce) -> Option<bool> {
        let Self { is_accepted, proof: given } = Self::read_from_bytes(bytes).ok()?;
        (proof(key, "verdict", nonce, &[is_accepted]) == given).then_some(is_accepted != 0)
    }
}
