//! Telling a dead peer from a busy one, which libfabric's datagram endpoints do not.
//!
//! A silent peer is pinged through the provider. Only if it does not answer is it probed: each endpoint has a TCP
//! listener, to which its kernel connects a caller for as long as the process exists, even while that is stopped.

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use weftline_opal::fork::Private;

/// How long a peer's kernel may leave a probe unanswered.
pub const SILENCE: Duration = Duration::from_secs(4);

pub fn listen(address: IpAddr) -> io::Result<(Private<TcpListener>, SocketAddr)> {
    let listener = Private::new(TcpListener::bind((address, 0))?);
    net::listen(&listener, i32::MAX)?;
    listener.set_nonblocking(true)?;
    listener.local_addr().map(|address| (listener, address))
}

/// Ends the probes that have come, since the kernel holds only so many.
pub fn dismiss_probes(listener: &TcpListener) {
    while listener.accept().is_ok() {}
}

pub struct Probe {
    socket: Private<OwnedFd>,
    pub began: Instant,
    /// Whether the peer's process has ended it.
    pub is_dismissed: bool,
    /// Whether the peer's kernel has ever answered.
    pub is_answered: bool,
    pub error: Option<Errno>,
}

impl Probe {
    pub fn new(probe_address: SocketAddr) -> io::Result<Self> {
        let family = if probe_address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = Private::new(net::socket_with(
            family,
            SocketType::STREAM,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            None,
        )?);
        weftline_opal::interfaces::keep_alive(&socket, SILENCE)?;
        // Its end leaves nothing behind in either kernel.
        net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        let error = net::connect(&socket, &probe_address).err().filter(|&error| error != Errno::INPROGRESS);
        Ok(Self { socket, began: Instant::now(), is_dismissed: false, is_answered: false, error })
    }

    pub fn listen_for_answer(&mut self) {
        self.error = self.error.or_else(|| net::sockopt::socket_error(&self.socket).ok()?.err());
        self.is_answered = self.is_answered
            || self.error == Some(Errno::CONNRESET)
            || net::getpeername(&self.socket).is_ok();
        if self.is_answered && self.error.is_none() {
            let read = rustix::io::read(&self.socket, &mut [0]);
            self.is_dismissed = read == Ok(0);
            self.error = read.err().filter(|&error| error != Errno::AGAIN);
        }
    }
}
