//! Which of our modules can reach which of the peer's.

use crate::Route;
use std::cmp::Reverse;
use weftline_opal::{Card, Profile, Reach};

/// How sure it is that two modules are connected, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Direct,
}

impl Fit {
    pub fn weakness(self) -> &'static str {
        match self {
            Self::Direct => "another rail is closer",
        }
    }
}

fn fit(ours: &Profile, theirs: &Profile, a: &Card, b: &Card) -> Result<Fit, String> {
    let (same_worker, same_host) = (ours.worker == theirs.worker, ours.host.is(&theirs.host));
    match (&a.reach, &b.reach) {
        (Reach::Worker, Reach::Worker) if same_worker => Ok(Fit::Direct),
        (Reach::Worker, _) => Err("it reaches only its own rank".into()),
        _ if same_worker => Err("it reaches only other ranks".into()),
        (Reach::Host, Reach::Host) if same_host => Ok(Fit::Direct),
        (Reach::Host, _) => Err("the peer is on another host".into()),
        (Reach::Fabric(here), Reach::Fabric(there)) if here == there => Ok(Fit::Direct),
        (Reach::Fabric(here), Reach::Fabric(there)) => {
            Err(format!("it is on {here}, and the peer's {} on {there}", b.rail))
        }
        _ => Err(format!("the peer's {} is of another kind", b.rail)),
    }
}

/// Gives each module at most one partner, best pairs first, and a reason for each module left without.
pub(crate) fn pair(ours: &Profile, theirs: &Profile) -> (Vec<Route>, Vec<(usize, String)>) {
    let mut possible = Vec::new();
    let mut reasons = Vec::new();
    for (local, a) in ours.cards.iter().enumerate() {
        let mut reason = Err(None);
        for (remote, b) in theirs.cards.iter().enumerate().filter(|(_, b)| b.component == a.component) {
            match fit(ours, theirs, a, b) {
                Ok(fit) => {
                    possible.push(Route::new(local, remote, a, b, fit));
                    reason =
                        Ok("each of the peer's rails that it could reach has a better partner".to_string());
                }
                Err(why) => reason = reason.map_err(|first| first.filter(|_| a.rail != b.rail).or(Some(why))),
            }
        }
        reasons.push(reason.unwrap_or_else(|why| why.unwrap_or_else(|| absence(theirs, &a.component))));
    }
    // Ties fall to the order of the cards, seen from the end with the lower id.
    possible.sort_by_key(|route| {
        let ends = if ours.worker <= theirs.worker {
            (route.local, route.remote)
        } else {
            (route.remote, route.local)
        };
        let renamed = ours.cards[route.local].rail != theirs.cards[route.remote].rail;
        (route.fit, Reverse(route.bandwidth_mbps), renamed, ends)
    });
    let mut routes: Vec<Route> = Vec::new();
    for route in possible {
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

fn absence(theirs: &Profile, component: &str) -> String {
    match theirs.absent.iter().find(|absent| absent.component == component) {
        Some(absent) => format!("the peer has none: {}", absent.reason),
        None => "the peer does not have this component".into(),
    }
}
