//! The connections of the modules that allow only so many, and which of them to close next.
//!
//! A clock hand goes round them, and asks to release those that have carried nothing since it last came by.

use super::connection::MILLISECOND;
use super::endpoint::Endpoint;
use super::rails::Modules;
use super::release;
use crate::PeerMap;
use std::collections::VecDeque;
use weftline_btl::PeerId;

/// How often a pool that is too full is looked at.
pub const SWEEP_PERIOD: u64 = 2 * MILLISECOND;
/// A peer that has not answered by then is computing or stopped, and others are asked in its place.
const ANSWER_TIME: u64 = 50 * MILLISECOND;

#[derive(Default)]
struct Pool {
    limit: usize,
    /// The rails that have a connection or wait for one.
    count: usize,
    /// Their peers, and some that have left since the hand came by.
    clock: VecDeque<PeerId>,
    unanswered: usize,
    asked_at: u64,
}

impl Pool {
    /// What is kept free, so that a new connection need not wait for a release.
    fn margin(&self) -> usize {
        (self.limit / 8).max(2)
    }

    fn surplus(&self) -> usize {
        self.count.saturating_sub(self.limit.saturating_sub(self.margin()))
    }

    fn sweep(&mut self, module: usize, endpoints: &mut PeerMap<Endpoint>, modules: &mut Modules, now: u64) {
        if now - self.asked_at >= ANSWER_TIME {
            self.unanswered = 0;
        }
        for _ in 0..self.clock.len().min(self.limit) {
            let is_wanted = self.unanswered < self.surplus().min(self.margin());
            let Some(peer) = is_wanted.then(|| self.clock.pop_front()).flatten() else { return };
            let Some(endpoint) = endpoints.get_mut(peer) else { continue };
            let Some(rail) = endpoint.rails.all.iter().position(|rail| rail.module == module) else {
                continue;
            };
            let traffic = (endpoint.send_window.next_number(), endpoint.receive_window.expected);
            let membership = &mut endpoint.rails.all[rail].membership;
            membership.is_queued = membership.is_counted;
            if !membership.is_queued {
                continue;
            }
            self.clock.push_back(peer);
            let is_idle = std::mem::replace(&mut membership.traffic, traffic) == traffic;
            if is_idle && release::ask(endpoint, rail, modules) {
                self.unanswered += 1;
                self.asked_at = now;
            }
        }
    }
}

/// One for each module.
#[derive(Default)]
pub struct Pools(Vec<Pool>);

impl Pools {
    /// Counts the rails of an endpoint that has changed. Says whether that has made a pool too full.
    pub fn update(&mut self, endpoint: &mut Endpoint, modules: &Modules) -> bool {
        self.0.resize_with(modules.len(), Pool::default);
        let (peer, mut has_overflowed) = (endpoint.rails.peer, false);
        for rail in &mut endpoint.rails.all {
            let (pool, membership) = (&mut self.0[rail.module], &mut rail.membership);
            let is_open = rail.connection.is_dialled() && !endpoint.has_ended;
            if membership.is_counted && !is_open {
                membership.is_counted = false;
                pool.count -= 1;
                pool.unanswered = pool.unanswered.saturating_sub(1);
            } else if is_open
                && !membership.is_counted
                && let Some(limit) = modules[rail.module].limits(peer).connections
            {
                let had_room = pool.surplus() == 0;
                membership.is_counted = true;
                pool.limit = limit;
                pool.count += 1;
                if !std::mem::replace(&mut membership.is_queued, true) {
                    pool.clock.push_back(peer);
                }
                has_overflowed |= had_room && pool.surplus() > 0;
            }
        }
        has_overflowed
    }

    /// Asks for the release of idle connections where there are too many, and says whether there are.
    pub fn sweep(&mut self, endpoints: &mut PeerMap<Endpoint>, modules: &mut Modules, now: u64) -> bool {
        for (module, pool) in self.0.iter_mut().enumerate() {
            pool.sweep(module, endpoints, modules, now);
        }
        self.0.iter().any(|pool| pool.surplus() > 0)
    }
}
