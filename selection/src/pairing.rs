//! Which of our modules can reach which of the peer's.

use crate::fabric::SWITCH_NS;
use crate::{FabricMap, Route};
use ipnet::IpNet;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::net::IpAddr;
use weftline_opal::interfaces::best_way;
use weftline_opal::rdma::{Gid, Protocol, best_pair};
use weftline_opal::{Card, Profile, Reach};

/// How sure it is that two modules are connected, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Direct,
    /// In different subnets, which a router may join.
    Routed,
    /// Through a bridge, in one subnet.
    Bridged,
    BridgedAndRouted,
}

impl Fit {
    pub fn weakness(self) -> &'static str {
        match self {
            Self::Direct => "another rail is closer",
            Self::Routed => "it shares no subnet with the peer, and another rail does",
            Self::Bridged | Self::BridgedAndRouted => {
                "one of the two interfaces is a bridge, and bridges are tried last"
            }
        }
    }
}

/// A worker, and the IP addresses on all of its cards.
struct End<'a> {
    profile: &'a Profile,
    addresses: HashSet<IpAddr>,
}

impl<'a> End<'a> {
    fn new(profile: &'a Profile) -> Self {
        let of =
            |card: &'a Card| if let Reach::Ip { addresses, .. } = &card.reach { &addresses[..] } else { &[] };
        Self { profile, addresses: profile.cards.iter().flat_map(of).map(IpNet::addr).collect() }
    }
}

/// An address that both hosts have, as they do on `docker0`, would lead a call back to its own host.
fn across_hosts(
    ours: &End<'_>,
    theirs: &End<'_>,
    here: &[IpNet],
    there: &[IpNet],
    bridged: bool,
) -> Result<(Fit, u32), String> {
    let leaves =
        |address: IpAddr, other: &End<'_>| !address.is_loopback() && !other.addresses.contains(&address);
    match best_way(here, there, |a, b| leaves(a, theirs) && leaves(b, ours)) {
        Some(way) => Ok((
            [[Fit::Routed, Fit::Direct], [Fit::BridgedAndRouted, Fit::Bridged]][usize::from(bridged)]
                [usize::from(way.direct)],
            way.shared_bits,
        )),
        None if here.iter().all(|address| address.addr().is_loopback()) => {
            Err("loopback does not leave this host".into())
        }
        None if !here.iter().any(|address| leaves(address.addr(), theirs)) => {
            Err("the peer's host has the same address, so the two hosts cannot connect over this interface"
                .into())
        }
        None => Err("the peer has no address of the same family that can be reached from outside".into()),
    }
}

/// Also gives a hint of nearness, for ties.
fn fit(our_end: &End<'_>, their_end: &End<'_>, a: &Card, b: &Card) -> Result<(Fit, u32), String> {
    let (ours, theirs) = (our_end.profile, their_end.profile);
    let (same_worker, same_host) = (ours.worker == theirs.worker, ours.host.is(&theirs.host));
    match (&a.reach, &b.reach) {
        (Reach::Worker, Reach::Worker) if same_worker => Ok((Fit::Direct, 0)),
        (Reach::Worker, _) => Err("it reaches only its own rank".into()),
        _ if same_worker => Err("it reaches only other ranks".into()),
        _ if a.dialect != b.dialect => {
            Err(format!("it uses the protocol {}, and the peer's {} uses {}", a.dialect, b.rail, b.dialect))
        }
        (Reach::Host, Reach::Host) if same_host => Ok((Fit::Direct, 0)),
        (Reach::Host, _) => Err("the peer is on another host".into()),
        (Reach::Ip { addresses: here, is_bridge: a }, Reach::Ip { addresses: there, is_bridge: b })
            if !same_host =>
        {
            across_hosts(our_end, their_end, here, there, *a || *b)
        }
        (Reach::Ip { addresses: here, .. }, Reach::Ip { addresses: there, .. }) => {
            let way = best_way(here, there, |a, b| a.is_loopback() == b.is_loopback());
            way.map(|way| (if way.direct { Fit::Direct } else { Fit::Routed }, way.shared_bits))
                .ok_or("the peer has no address of the same kind (IPv4 or IPv6, loopback or not)".into())
        }
        (Reach::Rdma(here), Reach::Rdma(there)) => {
            match (best_pair(here, there), here.last(), there.last()) {
                (Some((a, b)), ..) => Ok((if a.is_beside(&b) { Fit::Direct } else { Fit::Routed }, 0)),
                (_, Some(own), Some(other)) => Err(format!(
                    "it has {} in {}, and the peer's {} has {} in {}",
                    own.protocol,
                    own.address.trunc(),
                    b.rail,
                    other.protocol,
                    other.address.trunc()
                )),
                _ => Err("this port or the peer's has no address".into()),
            }
        }
        (Reach::Fabric(here), Reach::Fabric(there)) if here == there => Ok((Fit::Direct, 0)),
        (Reach::Fabric(here), Reach::Fabric(there)) => {
            Err(format!("it is on {here}, and the peer's {} on {there}", b.rail))
        }
        _ => Err(format!("the peer's {} is of another kind", b.rail)),
    }
}

/// Adds to a route between RDMA ports what their addresses and the map say.
fn on_fabric(mut route: Route, ours: &Card, theirs: &Card, map: &FabricMap) -> Route {
    let (Reach::Rdma(here), Reach::Rdma(there)) = (&ours.reach, &theirs.reach) else { return route };
    let Some((from, to)) = best_pair(here, there) else { return route };
    route.note = format!("; {from}");
    // The second half of an InfiniBand GID is its port's GUID.
    let guid = |gid: Gid| u128::from_be_bytes(gid.octets()) as u64;
    if let Some(way) =
        (from.protocol == Protocol::InfiniBand).then(|| map.distance(guid(from), guid(to))).flatten()
    {
        route.fixed_ns += u64::from(way.switches) * SWITCH_NS;
        route.note +=
            &format!("; through {} switch{}", way.switches, if way.switches == 1 { "" } else { "es" });
        if way.narrowest_mbps < route.bandwidth_mbps {
            route.bandwidth_mbps = way.narrowest_mbps.max(1);
            route.note += &format!(" and a link of {}", crate::gigabits(way.narrowest_mbps));
        }
    }
    route
}

/// Gives each module at most one partner, best pairs first, and a reason for each module left without.
pub(crate) fn pair(ours: &Profile, theirs: &Profile, map: &FabricMap) -> (Vec<Route>, Vec<(usize, String)>) {
    let (our_end, their_end) = (End::new(ours), End::new(theirs));
    let mut possible = Vec::new();
    let mut reasons = Vec::new();
    for (local, a) in ours.cards.iter().enumerate() {
        let mut reason = Err(None);
        for (remote, b) in theirs
            .cards
            .iter()
            .enumerate()
            .filter(|(_, b)| (b.framework(), &b.component) == (a.framework(), &a.component))
        {
            match fit(&our_end, &their_end, a, b) {
                Ok((fit, nearness)) => {
                    possible.push((on_fabric(Route::new(local, remote, a, b, fit), a, b, map), nearness));
                    reason =
                        Ok("each of the peer's rails that it could reach is paired with a better local rail"
                            .to_string());
                }
                Err(why) => reason = reason.map_err(|first| first.filter(|_| a.rail != b.rail).or(Some(why))),
            }
        }
        reasons.push(reason.unwrap_or_else(|why| why.unwrap_or_else(|| absence(theirs, a))));
    }
    // Ties fall to the order of the cards, seen from the end with the lower id.
    possible.sort_by_key(|(route, nearness)| {
        let ends = if ours.worker <= theirs.worker {
            (route.local, route.remote)
        } else {
            (route.remote, route.local)
        };
        let renamed = ours.cards[route.local].rail != theirs.cards[route.remote].rail;
        (
            route.fit,
            Reverse(route.bandwidth_mbps),
            route.fixed_ns,
            route.spare_ends,
            renamed && route.fit == Fit::Direct,
            Reverse(*nearness),
            renamed,
            ends,
        )
    });
    let mut routes: Vec<Route> = Vec::new();
    for (route, _) in possible {
        if routes.iter().all(|taken| taken.local != route.local && taken.remote != route.remote) {
            routes.push(route);
        }
    }
    let rejected = reasons
        .into_iter()
        .enumerate()
        .filter(|(local, _)| routes.iter().all(|route| route.local != *local))
        .collect();
    (routes, rejected)
}

fn absence(theirs: &Profile, card: &Card) -> String {
    match theirs
        .absent
        .iter()
        .find(|absent| absent.framework == card.framework() && absent.component == card.component)
    {
        Some(absent) => format!("the peer cannot use this component: {}", absent.reason),
        None => "the peer does not have this component".into(),
    }
}
