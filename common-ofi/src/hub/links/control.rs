//! The datagrams that open, check and close a link.

use super::{CLOSE, Contact, DATA, HELLO, PING, PONG, Prefix, RESET, WELCOME};
use crate::hub::{Datagram, Hub, HubEvent};
use crate::liveness::Probe;
use std::time::Instant;
use weftline_opal::connector::Verdict;
use weftline_opal::{Address, Card, Fault};
use zerocopy::{FromBytes, IntoBytes};

impl<P> Hub<P> {
    pub(in crate::hub) fn queue_control(&mut self, link: usize, kind: u16) {
        if self.links[link].has_sent_close {
            return;
        }
        if self.links[link].pending_control == 0 {
            self.with_pending_control.push(link);
        }
        self.links[link].pending_control |= kind;
    }

    #[inline]
    pub(in crate::hub) fn send_pending_control(&mut self) {
        for position in (0..self.with_pending_control.len()).rev() {
            if self.send_control(self.with_pending_control[position]) {
                self.with_pending_control.swap_remove(position);
            }
        }
    }

    #[cold]
    pub(super) fn send_control(&mut self, index: usize) -> bool {
        while let link = &self.links[index]
            && link.pending_control != 0
        {
            let kind = 1 << link.pending_control.trailing_zeros();
            let (mut prefix, own) = (self.prefix(index, kind), self.own.clone().filter(|_| kind == HELLO));
            prefix.epoch = prefix.epoch.wrapping_sub((kind == RESET).into());
            let words = match kind {
                PING => [link.taken, 0],
                PONG => [link.ping, 0],
                _ => [link.id, index as u64],
            };
            // Nobody waits for a reset, and a peer that is gone would never take it.
            if !self.transmit(index, prefix, [words.as_bytes(), own.as_ref().map_or(&[], Address::as_bytes)])
                && kind != RESET
            {
                return false;
            }
            self.links[index].pending_control &= !kind;
            self.links[index].has_sent_close |= kind == CLOSE;
        }
        true
    }

    /// Takes a datagram in.
    #[inline]
    pub(in crate::hub) fn sort(&mut self, datagram: Datagram) {
        // SAFETY: its receive has ended.
        let bytes = unsafe { self.buffers.bytes(datagram.slot, datagram.length) };
        let Ok((prefix, rest)) = Prefix::read_from_prefix(bytes) else {
            return self.spent.push(datagram.slot);
        };
        let index = self.by_id.get(&prefix.from).copied();
        if let HELLO | WELCOME | RESET = prefix.kind {
            if let Ok(([id, alias], address)) = <[u64; 2]>::read_from_prefix(rest)
                && id == self.id
            {
                self.on_handshake(index, prefix, alias, Address::from_bytes(address).ok());
            }
        } else if let Some(index) =
            index.filter(|&index| self.links[index].is_open && self.connector.epoch(index) == prefix.epoch)
        {
            self.links[index].signs.has_heard = true;
            let mut next = Some((prefix, datagram));
            while let Some((prefix, datagram)) = next {
                let link = &mut self.links[index];
                if prefix.sent.wrapping_sub(link.received).cast_signed() > 0 {
                    return link.early.push((prefix, datagram));
                }
                self.take_in_turn(index, prefix, datagram);
                let link = &mut self.links[index];
                let due = link
                    .early
                    .iter()
                    .position(|(prefix, _)| prefix.sent.wrapping_sub(link.received).cast_signed() <= 0);
                next = due.map(|position| link.early.remove(position));
            }
            return;
        }
        self.spent.push(datagram.slot);
    }

    #[inline]
    pub(super) fn take_in_turn(&mut self, index: usize, prefix: Prefix, datagram: Datagram) {
        if prefix.kind == DATA {
            self.links[index].received = prefix.sent.wrapping_add(1);
            return self.news.push_back(HubEvent::Datagram(index, datagram));
        }
        let count = self.read(datagram, |bytes| u64::read_from_prefix(bytes).map_or(0, |(count, _)| count));
        let link = &mut self.links[index];
        match prefix.kind {
            PING if !link.has_failed => {
                link.ping = count;
                self.queue_control(index, PONG);
            }
            PONG => link.confirmed = link.confirmed.max(count),
            CLOSE => {
                link.is_gone = true;
                self.fail(index, Fault::Closed);
                self.queue_control(index, CLOSE);
            }
            _ => {}
        }
    }

    #[cold]
    pub(super) fn on_handshake(
        &mut self,
        known: Option<usize>,
        prefix: Prefix,
        alias: u64,
        address: Option<Address>,
    ) {
        let is_theirs = |card: &Card| {
            postcard::from_bytes(&card.contact).is_ok_and(|contact: Contact| contact.id == prefix.from)
        };
        let caller =
            address.and_then(|address| Some((address.profile().cards.into_iter().find(is_theirs)?, address)));
        let Some(index) = known.or_else(|| Some(self.links.of_worker(caller.as_ref()?.1.worker()))) else {
            return;
        };
        // A reset names the epoch that is over.
        let is_reset = prefix.kind == RESET;
        let epoch = prefix.epoch.wrapping_add(is_reset.into());
        match self.connector.judge(index, epoch, false) {
            Verdict::Decline if is_reset => return,
            Verdict::Decline => return self.queue_control(index, RESET),
            Verdict::Replace => {
                self.connector.skip_to(index, epoch);
                return self.fail(index, Fault::Rail("the peer reset the connection".into()));
            }
            Verdict::Accept => {}
        }
        if !self.links[index].is_open {
            self.connector.skip_to(index, epoch);
            let Some((card, address)) = caller else { return };
            self.news.push_back(HubEvent::Caller(index));
            self.open_link(index, &address, &card);
        }
        if !self.links[index].has_failed && !is_reset {
            self.connector.accept(index, epoch, Instant::now());
            self.links[index].alias = Some(alias);
            if prefix.kind == HELLO {
                self.queue_control(index, WELCOME);
            }
        }
    }

    /// Tells the peers that can be told, and says whether any may still send.
    pub(in crate::hub) fn send_close(&mut self) -> bool {
        let mut is_any_left = false;
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            link.pending_control &= WELCOME | PONG | CLOSE;
            link.signs.probe.iter_mut().for_each(Probe::listen_for_answer);
            let has_ended =
                link.signs.probe.as_ref().is_some_and(|probe| probe.is_answered && probe.error.is_some());
            if link.is_open && !link.has_failed && !link.is_gone && !has_ended {
                is_any_left = true;
                if link.is_ready() {
                    self.queue_control(index, CLOSE);
                }
            }
        }
        is_any_left
    }
}
