//! The sockets on which the helper thread gives out a worker's address. They keep nothing about a caller.

use super::{Locator, seal, socket_name};
use crate::fork::Private;
use crate::{Address, Helper, Service, Watch, random};
use rustix::net::{self, RecvFlags, SendFlags};
use std::io;
use std::net::{IpAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;

/// Answers for as long as it is kept.
pub struct Server {
    locator: Locator,
    _watches: Vec<Watch>,
}

impl Server {
    /// Listens on this host, and at the first of `addresses` that fit a locator.
    pub fn start(
        address: &Address,
        addresses: impl IntoIterator<Item = IpAddr>,
        helper: &Helper,
    ) -> io::Result<Self> {
        let mut locator =
            Locator { worker: address.worker(), key: random()?.to_ne_bytes(), places: Vec::new() };
        let mut sockets = vec![OwnedFd::from(UnixDatagram::bind_addr(&socket_name(locator.worker.0)?)?)];
        for socket in addresses.into_iter().filter_map(|address| UdpSocket::bind((address, 0)).ok()) {
            locator.places.push(socket.local_addr()?);
            if locator.encode().is_some() {
                sockets.push(socket.into());
            } else {
                locator.places.pop();
            }
        }
        let answer: Arc<[u8]> = seal::answer(&locator.key, address.as_bytes()).into();
        let watch = |socket| {
            helper.watch(Arc::new(Responder {
                socket: Private::new(socket),
                key: locator.key,
                answer: answer.clone(),
            }))
        };
        let watches = sockets.into_iter().map(watch).collect::<io::Result<_>>()?;
        Ok(Self { locator, _watches: watches })
    }

    /// What leads here.
    pub fn locator(&self) -> &Locator {
        &self.locator
    }
}

struct Responder {
    socket: Private<OwnedFd>,
    key: seal::Key,
    answer: Arc<[u8]>,
}

impl AsFd for Responder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Service for Responder {
    fn serve(&self) {
        let mut request = [0; Locator::LENGTH];
        if let Ok((length, _, Some(caller))) =
            net::recvfrom(&self.socket, &mut request[..], RecvFlags::DONTWAIT)
            && seal::is_request(&self.key, &request[..length])
        {
            // If there is no room, the caller asks again.
            let _ = net::sendto(&self.socket, &self.answer, SendFlags::DONTWAIT, &caller);
        }
    }
}
