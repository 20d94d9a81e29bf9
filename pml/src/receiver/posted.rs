//! The receives that wait for a message.
//!
//! Most programs receive in the order in which they post, or have few receives open. So the latest ones wait in a
//! plain list. They move to the matcher's hash table, and get keys, only once a message has looked too far for its own.

use super::{Receive, Receiver, Stage};
use crate::buffer::Buffer;
use crate::matcher::Pattern;
use crate::records::{Lent, Record, Room};
use weftline_bml::slots;

/// Looking at this many costs about as much as hashing one.
const LONGEST_SEARCH: usize = 24;

pub enum Unmatched {
    Lent(Lent<Receive>),
    Keyed(u64),
}

impl Receiver {
    /// Adds a receive that no waiting message matches, and gives its key.
    #[inline(always)]
    pub fn post(&mut self, pattern: Pattern, buffer: Buffer, room: Option<Room>) -> u64 {
        let key = self.receives.insert(Receive { buffer, stage: Stage::Posted(pattern) }, room);
        self.post_existing(key, pattern);
        key
    }

    /// The same, with no key until one is needed.
    #[inline(always)]
    pub fn post_in_room(&mut self, pattern: Pattern, buffer: Buffer, room: Room) {
        let receive = Lent::new(room, Receive { buffer, stage: Stage::Posted(pattern) });
        self.latest.push_back((pattern, Unmatched::Lent(receive)));
    }

    /// Lets a receive that is among `receives` already be matched here.
    #[inline(always)]
    pub fn post_existing(&mut self, key: u64, pattern: Pattern) {
        self.latest.push_back((pattern, Unmatched::Keyed(key)));
    }

    /// Takes such a receive out of matching.
    pub fn unpost(&mut self, key: u64, pattern: Pattern) {
        self.hash_latest();
        self.hashed.remove(slots::index(key), pattern);
    }

    /// Afterwards every receive is among `receives`.
    pub fn hash_latest(&mut self) {
        while let Some((pattern, receive)) = self.latest.pop_front() {
            let key = self.key_of(receive);
            self.hashed.post(slots::index(key), pattern);
        }
    }

    #[inline(always)]
    pub(super) fn key_of(&mut self, receive: Unmatched) -> u64 {
        match receive {
            Unmatched::Lent(lent) => self.receives.adopt(lent),
            Unmatched::Keyed(key) => key,
        }
    }

    /// Takes the earliest receive that matches a message out of matching.
    #[inline(always)]
    pub(super) fn take_match(&mut self, message: Pattern) -> Option<Unmatched> {
        if self.hashed.is_empty() && self.latest.front()?.0.matches(message) {
            return self.latest.pop_front().map(|(_, receive)| receive);
        }
        self.search(message)
    }

    /// The same, with its key.
    pub fn take_posted(&mut self, message: Pattern) -> Option<(u64, &mut Record<Receive>)> {
        let receive = self.take_match(message)?;
        let key = self.key_of(receive);
        Some((key, self.receives.get(key)?))
    }

    #[inline(never)]
    fn search(&mut self, message: Pattern) -> Option<Unmatched> {
        if let Some(earlier) = self.take_hashed(message) {
            return Some(earlier);
        }
        match self.latest.iter().take(LONGEST_SEARCH).position(|(pattern, _)| pattern.matches(message)) {
            Some(position) => self.latest.remove(position).map(|(_, receive)| receive),
            None if self.latest.len() <= LONGEST_SEARCH => None,
            None => {
                self.hash_latest();
                self.take_hashed(message)
            }
        }
    }

    fn take_hashed(&mut self, message: Pattern) -> Option<Unmatched> {
        let slot = (!self.hashed.is_empty()).then(|| self.hashed.take(message))??;
        self.receives.key_at(slot).map(Unmatched::Keyed)
    }
}
