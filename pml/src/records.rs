//! The one record of each request. It lies in the embedder's own request, or else in the engine's table.

use crate::types::Outcome;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use weftline_bml::slots::Slots;

/// Memory that an embedder lends for a request's record. The request then ends as a completion, with its outcome
/// there. One without waits to be taken by its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Room(NonNull<Head>);

// SAFETY: the memory is lent to the request, not to a thread.
unsafe impl Send for Room {}

impl Room {
    /// The bytes that it must have.
    pub const SIZE: usize = 256;

    /// Lends memory.
    ///
    /// # Safety
    /// It must have [`Room::SIZE`] bytes and be aligned to 8. It may be given to one request, and must then stay valid
    /// and otherwise untouched until that is done at once, or its completion has been taken, or the engine is dropped.
    #[inline(always)]
    pub unsafe fn new(start: NonNull<u8>) -> Self {
        Self(start.cast())
    }

    /// Where it begins.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        self.0.as_ptr().cast()
    }

    /// # Safety
    /// A pending request must have been given it, and nothing may borrow the record now.
    #[inline(always)]
    pub(crate) unsafe fn head(self) -> Head {
        // SAFETY: each record begins with one.
        unsafe { self.0.read() }
    }
}

/// What the records of sends and receives have in common.
#[derive(Clone, Copy)]
pub struct Head {
    pub outcome: Outcome,
    /// Its handle while it is in a table, and otherwise 0.
    pub handle: u64,
}

#[repr(C)]
pub struct Record<T> {
    pub head: Head,
    state: T,
}

impl<T> Deref for Record<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.state
    }
}

impl<T> DerefMut for Record<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state
    }
}

impl<T> Record<T> {
    #[inline(always)]
    fn new(state: T) -> Self {
        Self { head: Head { outcome: Outcome::default(), handle: 0 }, state }
    }
}

/// Owns a record that lies in a room.
pub struct Lent<T>(NonNull<Record<T>>);

// SAFETY: it is the only way to the record.
unsafe impl<T: Send> Send for Lent<T> {}

impl<T> Lent<T> {
    #[inline(always)]
    pub fn new(room: Room, state: T) -> Self {
        const { assert!(size_of::<Record<T>>() <= Room::SIZE && align_of::<Record<T>>() <= 8) };
        let record = room.0.cast();
        // SAFETY: the room is large enough, aligned, and this request's alone.
        unsafe { record.write(Record::new(state)) };
        Self(record)
    }

    #[inline(always)]
    pub fn record(&mut self) -> &mut Record<T> {
        // SAFETY: the room stays valid while this exists.
        unsafe { self.0.as_mut() }
    }

    /// Ends the request, and leaves its outcome in the room.
    #[inline(always)]
    pub fn finish(mut self, outcome: Outcome) -> Room {
        self.record().head = Head { outcome, handle: 0 };
        Room(self.0.cast())
    }
}

impl<T> Drop for Lent<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: nothing uses the state afterwards.
        unsafe { std::ptr::drop_in_place(&raw mut self.record().state) };
    }
}

enum Place<T> {
    Own(Record<T>),
    Lent(Lent<T>),
}

impl<T> Place<T> {
    #[inline(always)]
    fn record(&mut self) -> &mut Record<T> {
        match self {
            Self::Own(record) => record,
            Self::Lent(lent) => lent.record(),
        }
    }

    fn state(&self) -> &T {
        match self {
            Self::Own(record) => record,
            // SAFETY: as for `Lent::record`.
            Self::Lent(lent) => unsafe { lent.0.as_ref() },
        }
    }
}

/// The requests that have keys, by which frames, modules and handles name them. `MARK` is set in their handles.
pub struct Records<T, const MARK: u64>(Slots<Place<T>>);

impl<T, const MARK: u64> Default for Records<T, MARK> {
    fn default() -> Self {
        Self(Slots::default())
    }
}

impl<T, const MARK: u64> Records<T, MARK> {
    #[inline(always)]
    pub fn insert(&mut self, state: T, room: Option<Room>) -> u64 {
        match room {
            Some(room) => self.adopt(Lent::new(room, state)),
            None => self.0.insert(Place::Own(Record::new(state))),
        }
    }

    pub fn adopt(&mut self, lent: Lent<T>) -> u64 {
        let key = self.0.insert(Place::Lent(lent));
        if let Some(record) = self.get(key) {
            record.head.handle = key | MARK;
        }
        key
    }

    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<&mut Record<T>> {
        self.0.get(key).map(Place::record)
    }

    /// The key at a dense index.
    #[inline(always)]
    pub fn key_at(&mut self, index: u32) -> Option<u64> {
        self.0.at(index).map(|(key, _)| key)
    }

    /// Stores a request's outcome. One that has a room leaves the table, and gives that.
    #[inline(always)]
    pub fn finish(&mut self, key: u64, outcome: Outcome) -> Option<Room> {
        if let Place::Own(record) = self.0.get(key)? {
            record.head.outcome = outcome;
            return None;
        }
        let Place::Lent(lent) = self.0.remove(key)? else { return None };
        Some(lent.finish(outcome))
    }

    /// Gives the outcome that it had.
    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<Outcome> {
        let mut place = self.0.remove(key)?;
        place.record().head.handle = 0;
        Some(place.record().head.outcome)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, place)| place.state())
    }

    pub fn keys_where(&self, mut is_wanted: impl FnMut(&T) -> bool) -> Vec<u64> {
        self.0.keys_where(|place| is_wanted(place.state()))
    }
}
