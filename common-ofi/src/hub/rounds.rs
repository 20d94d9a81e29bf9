//! The look that the helper takes at a hub's links a few times a second, for peers that have died or do not answer.

use super::links::{PING, ROUND, no_answer};
use super::{Hub, HubEvent};
use crate::liveness::{self, Probe, SILENCE};
use rustix::io::Errno;
use std::time::Instant;
use weftline_opal::Fault;

/// The silent links that one round pings. They take turns.
const MOST_PINGS: usize = 128;
/// The peers that are probed at once.
const MOST_PROBES: usize = 256;

/// What is left of those in a round.
struct Allowance {
    pings: usize,
    probes: usize,
}

impl<P> Hub<P> {
    pub(super) fn check_links(&mut self, now: Instant) {
        self.next_round = now + ROUND;
        self.first_probes = 0;
        if let Some(listener) = &self.probe_listener {
            liveness::dismiss_probes(listener);
        }
        // What is unread may be a close datagram, or may keep one from being received.
        let is_read = !self.news.iter().any(|news| matches!(news, HubEvent::Datagram(..)));
        let probes = self.links.iter().filter(|link| link.signs.probe.is_some()).count();
        let mut allowance = Allowance { pings: MOST_PINGS, probes: MOST_PROBES.saturating_sub(probes) };
        for index in (self.next_to_ping..self.links.len()).chain(0..self.next_to_ping) {
            if !self.links[index].is_open || self.links[index].has_failed {
                continue;
            }
            if let Some(fault) = self.links[index].pending_failure.take_if(|_| is_read) {
                self.fail(index, fault);
                continue;
            }
            self.examine(index, now);
            self.keepalive(index, &mut allowance);
        }
        // A ping also shows the peer a gap, if the provider has lost our last datagram.
        self.flush();
    }

    /// Pings a link that has been silent, and probes one that leaves a ping or a hello unanswered.
    fn keepalive(&mut self, index: usize, allowance: &mut Allowance) {
        let link = &mut self.links[index];
        let signs = &mut link.signs;
        signs.probe.take_if(|probe| probe.is_dismissed);
        if std::mem::take(&mut signs.has_heard) {
            signs.unanswered = None;
            signs.probe.take_if(|probe| probe.error.is_none() || !probe.is_answered);
        } else if signs.unanswered.is_some() || link.alias.is_none() {
            signs.unanswered = Some(signs.unanswered.unwrap_or(0).saturating_add(1));
            if signs.probe.is_none() && allowance.probes > 0 {
                allowance.probes -= 1;
                signs.probe = signs.probe_address.and_then(|address| Probe::new(address).ok());
            }
        } else if allowance.pings > 0 {
            allowance.pings -= 1;
            signs.unanswered = Some(0);
            self.next_to_ping = index + 1;
            self.queue_control(index, PING);
        }
    }

    fn examine(&mut self, index: usize, now: Instant) {
        let link = &mut self.links[index];
        link.signs.probe.iter_mut().for_each(Probe::listen_for_answer);
        let (probe, host) = (link.signs.probe.as_ref(), link.signs.probe_address.map(|address| address.ip()));
        let is_silent = match probe {
            Some(probe) => !probe.is_answered && now - probe.began > SILENCE,
            None => {
                link.signs.probe_address.is_none() && link.opened.is_some_and(|opened| now - opened > SILENCE)
            }
        };
        if let Some(probe) = probe.filter(|probe| probe.is_answered || probe.error.is_some() || is_silent) {
            link.signs.is_alive = probe.is_answered && probe.error.is_none();
            self.open_hosts.extend(host.filter(|_| probe.is_answered));
        }
        let unanswered = link.signs.unanswered.filter(|_| !link.signs.has_heard).map(|rounds| ROUND * rounds);
        let is_open = host.is_some_and(|host| self.open_hosts.contains(&host));
        let can_tell = is_open && probe.is_some() && unanswered.is_some();
        let stuck_before = std::mem::replace(&mut link.stuck_at, link.early.first().map(|_| link.received));
        match probe.and_then(|probe| probe.error) {
            Some(Errno::CONNREFUSED | Errno::CONNRESET) if link.alias.is_none() => {
                link.is_gone = true;
                link.suspect(Fault::Missed("nothing listens at the peer's address".into()));
            }
            Some(error) if error == Errno::CONNRESET || (error == Errno::CONNREFUSED && can_tell) => {
                link.is_gone = true;
                link.suspect(Fault::Hangup("its process has ended".into()));
            }
            // It has died, unless a firewall refuses the probe.
            Some(Errno::CONNREFUSED) if unanswered > Some(self.connect_timeout) => {
                link.suspect(Fault::Rail("it answers no ping, and its host refuses a TCP connection to it; it has died, or a firewall is in the way".into()))
            }
            Some(error) if can_tell => {
                link.suspect(Fault::Rail(format!("its host does not answer: {error}")))
            }
            _ if link.alias.is_none() && is_silent => self.fail(index, no_answer()),
            _ if link.alias.is_none() => {}
            _ if is_silent && can_tell => link.suspect(Fault::Rail("its host does not answer".into())),
            _ if stuck_before.is_some() && stuck_before == link.stuck_at => {
                link.suspect(Fault::Rail("the provider has lost a message".into()))
            }
            _ => link.asked = link.confirmed,
        }
    }
}
