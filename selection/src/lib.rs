//! Chooses the paths between two workers from their cards, and says why.
//!
//! Internal to Weftline. [`select`] is a pure function, and gives both ends the same answer.
#![forbid(unsafe_code)]

mod fabric;
mod pairing;
#[cfg(test)]
mod tests;

pub use fabric::{BadMap, Distance, FabricMap};

use pairing::Fit;
use weftline_opal::placement::Placement;
use weftline_opal::{Abilities, Card, Profile};

/// The size from which a message is spread over equal rails.
pub const STRIPE_FROM: u64 = 128 << 10;
/// A rail this many times slower than the fastest would only delay a striped message's last piece.
const STRIPE_SPREAD: u32 = 8;
/// What crossing between sockets adds at one end, roughly.
const FAR_ADAPTER_NS: u64 = 200;
const NS_PER_BYTE_AT_1_MBPS: u64 = 8000;

/// A bandwidth as people state it, such as `2.5 Gbit/s`.
pub fn gigabits(mbps: u32) -> String {
    let number = format!("{}.{:03}", mbps / 1000, mbps % 1000);
    format!("{} Gbit/s", number.trim_end_matches('0').trim_end_matches('.'))
}

/// One way to a peer: a module at each end.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The index of this end's card.
    pub local: usize,
    /// The index of the peer's card.
    pub remote: usize,
    /// Latency plus overhead.
    pub fixed_ns: u64,
    /// The slower end's bandwidth.
    pub bandwidth_mbps: u32,
    /// The addresses that it uses and the way that it takes, where there is a choice.
    note: String,
    exclusivity: u32,
    fit: Fit,
    /// The ends whose adapter is far from its rank, and those whose adapter is another rank's share.
    far_ends: u8,
    spare_ends: u8,
    /// It carries a peer alone, or not at all.
    lossless: bool,
}

impl Route {
    fn new(local: usize, remote: usize, ours: &Card, theirs: &Card, fit: Fit) -> Self {
        let fixed = |card: &Card| u64::from(card.latency_ns) + u64::from(card.overhead_ns);
        let ends =
            |placement| u8::from(ours.placement == placement) + u8::from(theirs.placement == placement);
        Self {
            local,
            remote,
            far_ends: ends(Placement::Far),
            spare_ends: ends(Placement::Spare),
            fixed_ns: fixed(ours).max(fixed(theirs)) + u64::from(ends(Placement::Far)) * FAR_ADAPTER_NS,
            bandwidth_mbps: ours.bandwidth_mbps.min(theirs.bandwidth_mbps).max(1),
            note: String::new(),
            exclusivity: ours.exclusivity.min(theirs.exclusivity),
            fit,
            lossless: (ours.abilities & theirs.abilities)
                .intersects(Abilities::LOSSLESS | Abilities::MATCHING),
        }
    }

    /// The estimated time for a message of `size` bytes, in nanoseconds.
    pub fn cost(&self, size: u64) -> u64 {
        self.fixed_ns + self.transfer_ns(size)
    }

    /// The part of that time which grows with the size, to the nearest nanosecond.
    pub fn transfer_ns(&self, size: u64) -> u64 {
        let mbps = u64::from(self.bandwidth_mbps);
        size.saturating_mul(NS_PER_BYTE_AT_1_MBPS).saturating_add(mbps / 2) / mbps
    }

    /// The size from which this route, which has more bandwidth, costs no more than `slower`.
    fn overtakes(&self, slower: &Self) -> u64 {
        let [ours, theirs] = [self, slower].map(|route| u128::from(route.bandwidth_mbps));
        let head_start = u128::from(self.fixed_ns.saturating_sub(slower.fixed_ns));
        let size = (head_start * ours * theirs).div_ceil(u128::from(NS_PER_BYTE_AT_1_MBPS) * (ours - theirs));
        size.min(u128::from(u64::MAX / 2)) as u64
    }

    /// Routes of a lower class are only fallbacks, whatever they cost.
    fn class(&self) -> impl Ord + Copy + use<> {
        (self.exclusivity, std::cmp::Reverse(self.fit))
    }
}

/// The routes for messages from one size up to the next band's.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// The smallest size.
    pub from: u64,
    /// Indices into [`Table::routes`]. Several share each message, by their bandwidth.
    pub routes: Vec<usize>,
}

/// What became of one module, or of a component that has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// `btl` or `mtl`.
    pub framework: String,
    /// The component.
    pub component: String,
    /// The rail, if the component has one here.
    pub rail: Option<String>,
    /// The index into [`Table::routes`], if it reaches the peer.
    pub route: Option<usize>,
    /// Why it was chosen, kept as a fallback, or rejected.
    pub reason: String,
}

/// The paths to one peer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// Every way to the peer, the best for small messages first. With none, the peer is unreachable.
    pub routes: Vec<Route>,
    /// The routes in use, by ascending size. The others are fallbacks.
    pub bands: Vec<Band>,
    /// The verdict on every module and component of this end.
    pub candidates: Vec<Candidate>,
}

/// Chooses the paths from `ours` to `theirs`.
pub fn select(ours: &Profile, theirs: &Profile, map: &FabricMap) -> Table {
    let (mut routes, rejected) = pairing::pair(ours, theirs, map);
    // The sort is stable, and pairing gives both ends the same order.
    routes.sort_by_key(|route| {
        (
            std::cmp::Reverse(route.class()),
            route.fixed_ns,
            std::cmp::Reverse(route.bandwidth_mbps),
            route.spare_ends,
        )
    });
    let bands = bands(&routes, ours.host.is(&theirs.host));

    let candidate = |card: &Card, route, reason| Candidate {
        framework: card.framework().into(),
        component: card.component.clone(),
        rail: Some(card.rail.clone()),
        route,
        reason,
    };
    let mut candidates: Vec<_> = (routes.iter().enumerate())
        .map(|(index, route)| {
            candidate(
                &ours.cards[route.local],
                Some(index),
                verdict(index, &routes, &bands, ours) + &route.note,
            )
        })
        .collect();
    candidates
        .extend(rejected.into_iter().map(|(local, reason)| candidate(&ours.cards[local], None, reason)));
    candidates.extend(ours.absent.iter().map(|absent| Candidate {
        framework: absent.framework.clone(),
        component: absent.component.clone(),
        rail: None,
        route: None,
        reason: absent.reason.clone(),
    }));
    Table { routes, bands, candidates }
}

/// Which of `routes`, ordered as in a [`Table`], carry which sizes: the lower envelope of the cost lines of
/// the best class, and then striping.
pub fn bands(routes: &[Route], one_host: bool) -> Vec<Band> {
    let Some(first) = routes.first() else { return Vec::new() };
    let mut bands = vec![Band { from: 0, routes: vec![0] }];
    // A lossless rail keeps order without numbering its frames, which it could not do beside another.
    if first.lossless {
        return bands;
    }
    let rivals =
        || routes.iter().enumerate().filter(|(_, route)| route.class() == first.class() && !route.lossless);
    let (mut current, mut from) = (first, 0);
    while let Some((size, index, route)) = rivals()
        .filter(|(_, route)| route.bandwidth_mbps > current.bandwidth_mbps)
        .map(|(index, route)| (route.overtakes(current), index, route))
        .min_by_key(|&(size, _, route)| (size, std::cmp::Reverse(route.bandwidth_mbps)))
    {
        (current, from) = (route, size.max(from + 1));
        bands.push(Band { from, routes: vec![index] });
    }
    // Within one host, every interface leads through the same kernel.
    let stripe: Vec<_> = rivals()
        .filter(|(_, route)| route.bandwidth_mbps >= current.bandwidth_mbps / STRIPE_SPREAD)
        .filter(|(_, route)| route.far_ends <= current.far_ends)
        .collect();
    if stripe.len() > 1 && !one_host {
        let from = from.max(STRIPE_FROM);
        bands.retain(|band| band.from < from);
        bands.push(Band { from, routes: stripe.into_iter().map(|(index, _)| index).collect() });
    }
    bands
}

fn verdict(index: usize, routes: &[Route], bands: &[Band], ours: &Profile) -> String {
    let (route, best) = (&routes[index], &routes[0]);
    let winner = ours.cards[best.local].label();
    let uses = |shared: bool| {
        bands.iter().any(|band| band.routes.contains(&index) && (band.routes.len() > 1) == shared)
    };
    let placement = ours.cards[route.local].placement;
    if routes.len() == 1 {
        "chosen: nothing else reaches the peer".into()
    } else if index == 0 && placement == Placement::Nearest {
        "chosen: it is the adapter nearest to this rank's cores".into()
    } else if index == 0 && placement == Placement::Share {
        "chosen: several adapters are nearest to this rank's cores, and this one is assigned to it".into()
    } else if uses(false) && routes[1].class() != best.class() {
        format!("chosen: it outranks the others, with exclusivity {}", route.exclusivity)
    } else if uses(false) {
        "chosen: it has the lowest cost for the message sizes that it carries".into()
    } else if uses(true) {
        "chosen: large messages are striped across it and its equal rails".into()
    } else if route.exclusivity < best.exclusivity {
        format!(
            "fallback: its exclusivity, {}, is below the {} of {winner}",
            route.exclusivity, best.exclusivity
        )
    } else if route.fit != best.fit {
        format!("fallback: {}", route.fit.weakness())
    } else if route.far_ends > best.far_ends {
        let whose = if placement == Placement::Far { "this rank's" } else { "the peer's" };
        format!("fallback: another adapter is nearer to {whose} cores")
    } else if route.lossless || best.lossless {
        format!(
            "fallback: {winner} is no slower for small messages, and the two cannot both carry messages to one peer"
        )
    } else {
        "fallback: at every message size, another rail is at least as fast".into()
    }
}
