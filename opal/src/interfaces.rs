//! This host's network interfaces, and the one policy that says which may be used.

use crate::{Card, Environment, Reach, Unavailable};
use ipnet::IpNet;
use rustix::net::sockopt;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;
use weftline_mca_params::{Declaration, Error, Kind, Registry};

const INCLUDE: &str = "btl_tcp_if_include";
const EXCLUDE: &str = "btl_tcp_if_exclude";

/// An interface that is up.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    /// Its name.
    pub name: String,
    /// Its addresses with their prefixes, IPv4 first. Link-local IPv6 ones mean nothing to a peer, and are left out.
    pub addresses: Vec<IpNet>,
    /// The speed of its link, if the driver knows.
    pub speed_mbps: Option<u32>,
    /// Whether it is a bridge, which on most hosts leads only to their own containers.
    pub is_bridge: bool,
}

impl Interface {
    /// A card for sockets on this interface.
    pub fn card(&self) -> Card {
        let mut card =
            Card::new(&self.name, Reach::Ip { addresses: self.addresses.clone(), is_bridge: self.is_bridge });
        (card.latency_ns, card.bandwidth_mbps) =
            if self.is_loopback() { (3000, 50_000) } else { (15_000, self.speed_mbps.unwrap_or(1000)) };
        card
    }

    /// Whether it stays within the host.
    pub fn is_loopback(&self) -> bool {
        self.addresses.iter().any(|address| address.addr().is_loopback())
    }
}

/// Has the kernel ask after an idle connection, and end it after `silence`.
pub fn keep_alive(socket: &impl AsFd, silence: Duration) -> io::Result<()> {
    let interval = Duration::from_secs((silence.as_secs() / 4).max(1));
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, interval)?;
    sockopt::set_tcp_keepintvl(socket, interval)?;
    Ok(sockopt::set_tcp_keepcnt(socket, (silence.as_secs() / interval.as_secs() - 1).max(1) as u32)?)
}

/// Declares the policy's parameters, unless another of its users has.
pub fn declare(params: &mut Registry) -> Result<(), Error> {
    if params.find(INCLUDE).is_ok() {
        return Ok(());
    }
    let kind = Kind::List { check: |item| Selector::parse(item).map(drop) };
    [(INCLUDE, "to use, and no others"), (EXCLUDE, "not to use")].into_iter().try_for_each(|(name, role)| {
        let help = format!("The interfaces {role}, by name (eth0) or by network (192.0.2.0/24).");
        params.declare(Declaration::new("btl_tcp", name, kind.clone(), "", &help))
    })
}

enum Selector<'a> {
    Name(&'a str),
    Network(IpNet),
}

impl<'a> Selector<'a> {
    fn parse(item: &'a str) -> Result<Self, String> {
        match (item.parse(), item.parse::<IpAddr>()) {
            (Ok(network), _) => Ok(Self::Network(network)),
            (_, Ok(address)) => Ok(Self::Network(address.into())),
            _ if item.contains(|c: char| c == '/' || c.is_whitespace()) || item.starts_with('^') => {
                Err(format!(
                    "{item:?} is neither an interface's name nor a network such as 192.0.2.0/24 (at most /32, or /128 for IPv6); separate items with commas"
                ))
            }
            _ => Ok(Self::Name(item)),
        }
    }

    fn matches(&self, name: &str, address: &IpNet) -> bool {
        match self {
            Self::Name(wanted) => *wanted == name,
            Self::Network(network) => network.contains(&address.addr()),
        }
    }
}

/// Every interface that is up and has an address.
pub fn all() -> io::Result<Vec<Interface>> {
    let socket = rustix::net::socket_with(
        rustix::net::AddressFamily::INET,
        rustix::net::SocketType::DGRAM,
        rustix::net::SocketFlags::CLOEXEC,
        None,
    )?;
    let mut interfaces: Vec<Interface> = Vec::new();
    for found in if_addrs::get_if_addrs()? {
        let prefix = match &found.addr {
            if_addrs::IfAddr::V4(v4) => v4.prefixlen,
            if_addrs::IfAddr::V6(v6) if v6.ip.is_unicast_link_local() => continue,
            if_addrs::IfAddr::V6(v6) => v6.prefixlen,
        };
        let address = IpNet::new(found.ip(), prefix).map_err(io::Error::other)?;
        if let Some(known) = interfaces.iter_mut().find(|known| known.name == found.name) {
            known.addresses.push(address);
        } else if let Some((speed_mbps, is_bridge)) = describe(&socket, &found.name) {
            interfaces.push(Interface { name: found.name, addresses: vec![address], speed_mbps, is_bridge });
        }
    }
    Ok(interfaces)
}

/// The speed, and whether it is a bridge; `None` if it is down. `/sys` may show another namespace's.
#[allow(unsafe_code)]
fn describe(socket: &OwnedFd, name: &str) -> Option<(Option<u32>, bool)> {
    const SETTINGS: u32 = 1;
    const DRIVER: u32 = 3;
    // SAFETY: the request is plain data. Each call fills it, or the larger buffer that it points to.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request
            .ifr_name
            .iter_mut()
            .zip(name.bytes().take(libc::IFNAMSIZ - 1))
            .for_each(|(to, byte)| *to = byte as _);
        if libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFFLAGS as _, &mut request) != 0
            || i32::from(request.ifr_ifru.ifru_flags) & libc::IFF_UP == 0
        {
            return None;
        }
        let [settings, driver] = [SETTINGS, DRIVER].map(|command| {
            let mut words = [0_u32; 64];
            words[0] = command;
            request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
            libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request);
            words.map(u32::to_ne_bytes).concat()
        });
        let half = |at: usize| u32::from(u16::from_ne_bytes([settings[at], settings[at + 1]]));
        Some((
            Some(half(28) << 16 | half(12)).filter(|speed| (1..u32::MAX).contains(speed)),
            driver[4..].starts_with(b"bridge\0"),
        ))
    }
}

/// The interfaces that the policy allows, each with only its allowed addresses.
pub fn allowed(env: &Environment<'_>, interfaces: &[Interface]) -> Result<Vec<Interface>, Unavailable> {
    let (include, exclude): (Vec<String>, Vec<String>) = (env.params.get(INCLUDE)?, env.params.get(EXCLUDE)?);
    let matches = |item: &String, name: &str, address: &IpNet| {
        Selector::parse(item).is_ok_and(|selector| selector.matches(name, address))
    };
    let unmatched: Vec<_> = include
        .iter()
        .filter(|item| !interfaces.iter().any(|i| i.addresses.iter().any(|a| matches(item, &i.name, a))))
        .collect();
    if let Some(item) = unmatched.first() {
        let origin = env
            .params
            .find(INCLUDE)?
            .setting
            .as_ref()
            .map(|setting| setting.origin.spelled())
            .unwrap_or_default();
        let here: Vec<_> = interfaces
            .iter()
            .flat_map(|i| i.addresses.iter().map(move |address| format!("{} ({address})", i.name)))
            .collect();
        let (host, here) = (&env.runtime.host.name, here.join(", "));
        let problem = format!(
            "{INCLUDE} names {item:?}, but {host} has no such interface\n  set in: {origin}\n  interfaces here: {here}"
        );
        // A list that serves hosts of several kinds has some items for each.
        if unmatched.len() == include.len() {
            return Err(Unavailable::Misconfigured(problem));
        }
        env.runtime.diagnostics.warn(problem);
    }
    let mut allowed = interfaces.to_vec();
    allowed.retain_mut(|Interface { name, addresses, .. }| {
        addresses.retain(|address| {
            let listed = |list: &[String]| list.iter().any(|item| matches(item, name, address));
            (include.is_empty() || listed(&include)) && !listed(&exclude)
        });
        slog::info!(env.log, "examined interface {name}"; "allowed" => ?addresses);
        !addresses.is_empty()
    });
    Ok(allowed)
}

/// Two addresses that may reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way {
    /// The index of ours.
    pub ours: usize,
    /// The index of the peer's.
    pub theirs: usize,
    /// Whether they are in one subnet.
    pub direct: bool,
    /// The leading bits that they share, which hints at how near they are.
    pub shared_bits: u32,
}

/// The likeliest way between two interfaces, among the pairs of addresses that `usable` accepts.
pub fn best_way(ours: &[IpNet], theirs: &[IpNet], usable: impl Fn(IpAddr, IpAddr) -> bool) -> Option<Way> {
    let pairs = ours.iter().enumerate().flat_map(|a| theirs.iter().enumerate().map(move |b| (a, b)));
    let ways =
        pairs.filter(|((_, a), (_, b))| usable(a.addr(), b.addr())).filter_map(|((ours, a), (theirs, b))| {
            let shared_bits = match (a.addr(), b.addr()) {
                (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
                (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
                _ => return None,
            };
            Some((
                a.addr().is_ipv4(),
                Way { ours, theirs, direct: a.contains(&b.addr()) && b.contains(&a.addr()), shared_bits },
            ))
        });
    ways.max_by_key(|(is_ipv4, way)| (way.direct, *is_ipv4, way.shared_bits)).map(|(_, way)| way)
}
