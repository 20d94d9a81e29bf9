//! A short name of fixed length, from which a peer fetches a worker's whole address.
//!
//! It holds the worker's id, a key, and a few UDP addresses. A peer asks all of those and a Unix socket at once, and
//! the worker's helper thread answers. Only a holder of the key is answered, and only one can read the answer.

pub mod seal;
mod server;

pub use server::Server;

use crate::fork::Private;
use crate::{Address, BadAddress, WorkerId, random};
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::time::{Duration, Instant};

const MAGIC: [u8; 2] = *b"L1";
/// A request or its answer may be lost.
const REPEAT: Duration = Duration::from_millis(100);

/// Leads to one worker. It holds a key, so keep it within the job.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    worker: WorkerId,
    key: seal::Key,
    places: Vec<SocketAddr>,
}

fn socket_name(id: [u8; 16]) -> io::Result<net::SocketAddr> {
    net::SocketAddr::from_abstract_name(format!("weftline-{:x}-locator", u128::from_ne_bytes(id)))
}

impl Locator {
    /// What libfabric's callers allow for a name.
    pub const LENGTH: usize = 64;

    /// Checks bytes that came from [`Locator::to_bytes`].
    pub fn from_bytes(bytes: &[u8; Self::LENGTH]) -> Result<Self, BadAddress> {
        let (magic, locator): ([u8; 2], _) =
            postcard::from_bytes(bytes).map_err(|_| BadAddress::Malformed)?;
        if magic == MAGIC { Ok(locator) } else { Err(BadAddress::Malformed) }
    }

    /// The bytes to hand to peers.
    pub fn to_bytes(&self) -> [u8; Self::LENGTH] {
        self.encode().expect("a locator takes only the places that fit")
    }

    fn encode(&self) -> Option<[u8; Self::LENGTH]> {
        let mut bytes = [0; Self::LENGTH];
        postcard::to_slice(&(MAGIC, self), &mut bytes).ok()?;
        Some(bytes)
    }

    /// The worker, as its address will name it.
    pub fn worker(&self) -> WorkerId {
        self.worker
    }

    /// Asks the worker for its address. That worker need not be in a call.
    pub fn fetch(&self, timeout: Duration) -> io::Result<Address> {
        let began = Instant::now();
        let local = Private::new(UnixDatagram::bind_addr(&socket_name(random()?.to_ne_bytes())?)?);
        local.set_nonblocking(true)?;
        let remote: Vec<_> = self.places.iter().filter_map(|&place| connect(place).ok()).collect();
        let sockets: Vec<_> = remote.iter().map(AsFd::as_fd).chain([local.as_fd()]).collect();
        let (request, mut answer) = (seal::request(&self.key), vec![0; seal::LONGEST_ANSWER]);
        while began.elapsed() < timeout {
            // Most of the places lead nowhere from here.
            let _ = local.send_to_addr(&request, &socket_name(self.worker.0)?);
            for socket in &remote {
                let _ = rustix::io::write(socket, &request);
            }
            let asked = Instant::now();
            while let Some(left) = REPEAT.checked_sub(asked.elapsed()) {
                let mut watched: Vec<_> =
                    sockets.iter().map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
                let _ = poll(&mut watched, left.try_into().ok().as_ref());
                for socket in &sockets {
                    let length = rustix::io::read(socket, &mut answer[..]).unwrap_or(0);
                    if let Some(address) = seal::open(&self.key, &answer[..length]) {
                        return Address::from_bytes(&address).map_err(io::Error::other);
                    }
                }
            }
        }
        let places: String = self.places.iter().map(|place| format!(" or at {place}")).collect();
        let text = format!(
            "no answer for {timeout:?} on this host{places}; it has ended, or a firewall drops UDP between the hosts"
        );
        Err(io::Error::new(ErrorKind::TimedOut, text))
    }
}

fn connect(place: SocketAddr) -> io::Result<Private<OwnedFd>> {
    let any = if place.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0))?;
    socket.connect(place)?;
    socket.set_nonblocking(true)?;
    Ok(Private::new(socket.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Card, Job, Reach, Runtime};
    use std::net::IpAddr;

    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    #[test]
    fn a_locator_leads_to_the_address_on_the_host_and_over_ip_but_only_with_its_key() {
        let runtime = Runtime::new(Job::default()).unwrap();
        let mut card = Card::new("long", Reach::Host);
        card.contact = vec![7; 20_000];
        let address = card.into_address();
        let server = Server::start(&address, [LOOPBACK; 9], &runtime.helper).unwrap();
        let whole = Locator::from_bytes(&server.locator().to_bytes()).unwrap();
        assert_eq!((whole.worker(), whole.places.len()), (address.worker(), 3));

        let on_the_host = Locator { places: Vec::new(), ..whole.clone() };
        let over_ip = Locator { worker: WorkerId::default(), ..whole.clone() };
        for locator in [on_the_host, over_ip] {
            assert_eq!(locator.fetch(Duration::from_secs(60)).unwrap(), address);
        }
        let refused = Locator { key: [0; 16], ..whole }.fetch(2 * REPEAT).unwrap_err();
        assert!(refused.to_string().contains("or at 127.0.0.1:"), "{refused}");
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let mut bytes = [0; Locator::LENGTH].map(|_| if rng.bool() { rng.u8(..3) } else { rng.u8(..) });
            bytes[..2].copy_from_slice(&MAGIC);
            if let Ok(locator) = Locator::from_bytes(&bytes) {
                assert!(Locator::from_bytes(&locator.to_bytes()) == Ok(locator));
                accepted += 1;
            }
        }
        assert!(accepted > 100 && Locator::from_bytes(&[0; Locator::LENGTH]).is_err());
    }
}
