//! The numbers by which C names requests and messages. One that has ended names nothing.

use crate::codes::Result;
use slotmap::{DefaultKey, Key, KeyData, SlotMap};
use std::hash::{BuildHasher, RandomState};
use weftline::Error;
use weftline::raw::{Message, Outcome, Started};

#[derive(Clone, Copy)]
pub(crate) enum Named {
    Request(Started),
    Message(Message),
}

/// Each worker scrambles its keys in its own way, so that another's name nothing here.
pub(crate) struct Handles {
    all: SlotMap<DefaultKey, Named>,
    salt: u64,
}

impl Handles {
    pub fn new() -> Self {
        Self { all: SlotMap::new(), salt: RandomState::new().hash_one(()) & !(1 << 32) }
    }

    /// A key has bit 32 set, and so is never null.
    #[inline]
    pub fn add(&mut self, named: Named) -> u64 {
        self.all.insert(named).data().as_ffi() ^ self.salt
    }

    #[inline]
    fn key(&self, handle: u64) -> DefaultKey {
        if handle >> 32 & 1 == 1 { KeyData::from_ffi(handle ^ self.salt).into() } else { DefaultKey::null() }
    }

    #[inline]
    pub fn request(&self, handle: u64) -> Result<Started> {
        if let Some(&Named::Request(started)) = self.all.get(self.key(handle)) {
            Ok(started)
        } else {
            Err(Error::Stale.into())
        }
    }

    /// Records the outcome that has been taken from the engine, unless it has one.
    pub fn end(&mut self, handle: u64, outcome: Outcome) {
        let key = self.key(handle);
        if let Some(named @ Named::Request(Started::Pending(_))) = self.all.get_mut(key) {
            *named = Named::Request(Started::Done(outcome));
        }
    }

    pub fn message(&self, handle: u64) -> Result<Message> {
        if let Some(&Named::Message(message)) = self.all.get(self.key(handle)) {
            Ok(message)
        } else {
            Err(Error::Stale.into())
        }
    }

    #[inline]
    pub fn remove(&mut self, handle: u64) {
        self.all.remove(self.key(handle));
    }
}
