//! Making the sockets that call and listen.

use super::handshake::Secret;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::time::Duration;
use weftline_opal::fork::Private;
use weftline_opal::limits;

pub type Socket = Private<OwnedFd>;

pub const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Where a peer listens.
#[derive(Clone, Copy)]
pub struct Target {
    pub to: SocketAddr,
    /// Set within one subnet. Elsewhere the routing table knows better.
    pub from: Option<IpAddr>,
    pub key: Secret,
}

impl Target {
    /// Begins a call, which the kernel ends after this much silence.
    pub fn call(&self, silence: Duration) -> io::Result<Socket> {
        let socket = socket_for(self.to.ip())?;
        weftline_opal::interfaces::keep_alive(&socket, silence)?;
        if let Some(from) = self.from {
            net::bind(&socket, &SocketAddr::new(from, 0))?;
        }
        match net::connect(&socket, &self.to) {
            Ok(()) | Err(rustix::io::Errno::INPROGRESS) => Ok(socket),
            Err(error) => Err(error.into()),
        }
    }
}

fn socket_for(address: IpAddr) -> io::Result<Socket> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    limits::with_descriptors(|| Ok(Private::new(net::socket_with(family, SocketType::STREAM, FLAGS, None)?)))
}

/// On the first free port of the range. Port 0 is any.
pub fn listen(address: IpAddr, ports: RangeInclusive<u16>) -> io::Result<(Socket, u16)> {
    for port in ports {
        let socket = socket_for(address)?;
        sockopt::set_socket_reuseaddr(&socket, port != 0)?;
        match net::bind(&socket, &SocketAddr::new(address, port))
            .and_then(|()| net::listen(&socket, i32::MAX))
        {
            Err(rustix::io::Errno::ADDRINUSE) => {}
            Err(error) => return Err(error.into()),
            Ok(()) => {
                return SocketAddr::try_from(net::getsockname(&socket)?)
                    .map(|bound| (socket, bound.port()))
                    .map_err(Into::into);
            }
        }
    }
    Err(ErrorKind::AddrInUse.into())
}
