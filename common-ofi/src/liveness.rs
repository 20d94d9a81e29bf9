//! Telling a dead peer from a busy one, which libfabric's datagram endpoints do not.
//!
//! Each endpoint has a TCP listener that never accepts. A peer connects to it and sends nothing. The kernel
//! keeps that connection for as long as the process exists, even while it is stopped.

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::time::Duration;
use weftline_opal::fork::Private;

/// How long a peer's kernel may leave a probe unanswered.
pub const SILENCE: Duration = Duration::from_secs(4);

pub fn listen(address: IpAddr) -> io::Result<(Private<TcpListener>, SocketAddr)> {
    let listener = Private::new(TcpListener::bind((address, 0))?);
    net::listen(&listener, i32::MAX)?;
    listener.local_addr().map(|address| (listener, address))
}

pub struct Probe {
    socket: Private<OwnedFd>,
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
        let error = net::connect(&socket, &probe_address).err().filter(|&error| error != Errno::INPROGRESS);
        Ok(Self { socket, is_answered: false, error })
    }

    pub fn listen_for_answer(&mut self) {
        self.error = self.error.or_else(|| net::sockopt::socket_error(&self.socket).ok()?.err());
        self.is_answered = self.is_answered
            || self.error == Some(Errno::CONNRESET)
            || net::getpeername(&self.socket).is_ok();
    }
}
