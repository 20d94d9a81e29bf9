//! The bytes by which one worker finds another.

use crate::{Card, Host};
use serde::{Deserialize, Serialize};
use std::fmt;

const MAGIC: u8 = b'W';
/// Also covers the frames that workers exchange: peers of different versions refuse each other here.
const VERSION: u8 = 2;
/// Bounds the pairs of cards that selection has to consider.
const MOST_CARDS: usize = 255;

/// Tells one worker from every other, in any job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub [u8; 16]);

/// A component that gave its worker no module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Absent {
    /// `btl` or `mtl`.
    pub framework: String,
    /// The component's name.
    pub component: String,
    /// Why not.
    pub reason: String,
}

impl Absent {
    pub(crate) const DEFERRED: &str =
        "it stays closed in a job on one host, until it is named or a peer needs it";

    /// Whether it opens once a peer needs it. A matching transport cannot, since it would lower the bounds on tags.
    pub fn opens_later(&self) -> bool {
        self.framework == "btl" && self.reason == Self::DEFERRED
    }
}

/// What an address says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The worker.
    pub worker: WorkerId,
    /// The start of its job's name, which may be empty.
    pub job: String,
    /// Its rank, for messages.
    pub rank: u32,
    /// Its host.
    pub host: Host,
    /// The bytes that any peer may send it before being granted more.
    pub credit: u32,
    /// A digest of each parameter that is set, with its value.
    pub settings: Vec<u32>,
    /// One card for each module.
    pub cards: Vec<Card>,
    /// The components that have none.
    pub absent: Vec<Absent>,
    /// How another host asks what the worker is doing. It is empty in a job on one host.
    #[doc(hidden)]
    pub inspection: Vec<u8>,
}

impl Profile {
    /// Whether the worker has network components that it has not needed yet.
    pub fn has_closed_network(&self) -> bool {
        self.absent.iter().any(Absent::opens_later)
    }
}

/// Names the worker as users know it: `rank 3 on node07`.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host.name.escape_debug())
    }
}

/// Why some bytes are not an address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadAddress {
    /// They were cut short, damaged, or never were one.
    #[error("these bytes are not a whole Weftline address; pass on exactly what the worker gave")]
    Malformed,
    /// Another release wrote them.
    #[error("this address has version {0}, not {VERSION}; run the same release of Weftline on every rank")]
    Version(u8),
    /// They are past the limits.
    #[error("an address may hold {} KiB and {MOST_CARDS} rails; exclude some interfaces", Address::LARGEST >> 10)]
    TooLarge,
}

/// How to reach a worker: a short, versioned byte string.
///
/// It holds the keys that let a peer connect, so keep it within the job.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    worker: WorkerId,
    rank: u32,
    bytes: Box<[u8]>,
}

impl Address {
    /// The most bytes that an address can have.
    pub const LARGEST: usize = 32 << 10;

    /// Checks bytes that came from [`Address::as_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, BadAddress> {
        decode(bytes).map(|Profile { worker, rank, .. }| Self { worker, rank, bytes: bytes.into() })
    }

    /// The bytes to hand to peers.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[doc(hidden)]
    pub fn new(profile: &Profile) -> Result<Self, BadAddress> {
        Self::from_bytes(
            &postcard::to_extend(profile, vec![MAGIC, VERSION]).map_err(|_| BadAddress::Malformed)?,
        )
    }

    #[doc(hidden)]
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    #[doc(hidden)]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// Decoded on demand, so that a peer that is never used costs only its bytes.
    #[doc(hidden)]
    pub fn profile(&self) -> Profile {
        decode(&self.bytes).expect("the bytes were checked when the address was made")
    }
}

/// Leaves out the keys.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({})", self.profile())
    }
}

fn has_too_many_addresses(card: &Card) -> bool {
    matches!(&card.reach, crate::Reach::Ip { addresses, .. } if addresses.len() > 8)
        || matches!(&card.reach, crate::Reach::Rdma(gids) if gids.len() > 8)
}

fn decode(bytes: &[u8]) -> Result<Profile, BadAddress> {
    match bytes {
        [MAGIC, VERSION, ..] if bytes.len() > Address::LARGEST => Err(BadAddress::TooLarge),
        [MAGIC, VERSION, body @ ..] => match postcard::take_from_bytes::<Profile>(body) {
            Ok((profile, _))
                if profile.cards.len() > MOST_CARDS || profile.cards.iter().any(has_too_many_addresses) =>
            {
                Err(BadAddress::TooLarge)
            }
            Ok((profile, [])) => Ok(profile),
            _ => Err(BadAddress::Malformed),
        },
        [MAGIC, version, ..] => Err(BadAddress::Version(*version)),
        _ => Err(BadAddress::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reach;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn sample() -> Address {
        let cards = vec![Card::new("sm", Reach::Host), Card::new("port", Reach::Fabric("one".into()))];
        Address::new(&Profile { rank: 7, cards, ..Profile::default() }).unwrap()
    }

    #[test]
    fn an_address_reads_back_and_no_part_of_it_does() {
        let address = sample();
        let bytes = address.as_bytes();
        assert_eq!(Address::from_bytes(bytes).unwrap().profile().rank, 7);
        for length in 0..bytes.len() {
            assert_eq!(Address::from_bytes(&bytes[..length]), Err(BadAddress::Malformed));
        }
        assert_eq!(Address::from_bytes(&[bytes, &[0]].concat()), Err(BadAddress::Malformed));
        assert_eq!(Address::from_bytes(b"W\x09"), Err(BadAddress::Version(9)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn damaged_bytes_are_refused_or_usable(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40)) {
            let mut bytes = sample().as_bytes().to_vec();
            for (place, byte) in damage {
                *place.get_mut(&mut bytes) = byte;
            }
            if let Ok(address) = Address::from_bytes(&bytes) {
                prop_assert_eq!(address.profile().worker, address.worker());
            }
        }
    }
}
