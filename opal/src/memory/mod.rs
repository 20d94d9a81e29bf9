//! The registration cache: memory that an adapter has pinned, kept for the next message.

mod slots;
mod watch;

pub use slots::{SLOT, Slots};

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use watch::Watcher;
use weftline_mca_params::{Bytes, Error, Registry, params};

params! {
    /// The bounds of each rail's cache.
    pub struct Params: "rcache" {
        /// The most memory that each rail's registration cache keeps registered. 0 turns the cache off.
        limit: Bytes = "1g";
        /// The most registrations that each rail's registration cache keeps.
        entries: u32 = "2048";
    }
}

/// Declares the cache's parameters, unless another of its users has.
pub fn declare(params: &mut Registry) -> Result<(), Error> {
    if params.has_owner("rcache") { Ok(()) } else { Params::declare(params) }
}

/// What a registration allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// A peer reads it.
    Lend,
    /// Our adapter writes to it.
    Fill,
}

/// Registrations of type `R`. One is reused only for the very same pages, so that a peer never gets a key to more.
pub struct Cache<R> {
    /// Each with the time of its last use.
    entries: HashMap<(Range<usize>, Access), (Arc<R>, u64)>,
    limits: Params,
    bytes: usize,
    uses: u64,
    changes_seen: usize,
}

impl<R> Cache<R> {
    /// An empty cache.
    pub fn new(limits: Params) -> Self {
        Self { entries: HashMap::new(), limits, bytes: 0, uses: 0, changes_seen: 0 }
    }

    /// A registration of the pages that hold `memory`. If `register` fails, it is tried again with the cache emptied.
    pub fn get(
        &mut self,
        memory: *const [u8],
        access: Access,
        mut register: impl FnMut(Range<usize>) -> io::Result<R>,
    ) -> io::Result<Arc<R>> {
        let (page, start) = (rustix::param::page_size(), memory.cast::<u8>().expose_provenance());
        let pages = start / page * page..(start + memory.len()).next_multiple_of(page);
        let fits = pages.len() <= self.limits.limit.get() && self.limits.entries > 0;
        let watcher = fits.then(Watcher::get).flatten().filter(|watcher| !watcher.is_behind());
        self.uses += 1;
        if let Some(watcher) = watcher {
            self.catch_up(watcher);
            if let Some((region, used)) = self.entries.get_mut(&(pages.clone(), access)) {
                *used = self.uses;
                return Ok(region.clone());
            }
            while self.entries.len() >= self.limits.entries as usize
                || self.bytes + pages.len() > self.limits.limit.get()
            {
                let oldest = self
                    .entries
                    .iter()
                    .min_by_key(|(_, (_, used))| used)
                    .map(|((pages, _), _)| pages.clone());
                oldest.iter().for_each(|pages| watcher.unwatch(pages));
                self.catch_up(watcher);
            }
        }
        // Watched first, so that no change can fall between the two.
        let is_watched = watcher.is_some_and(|watcher| watcher.watch(&pages));
        let region = register(pages.clone()).or_else(|_| {
            self.clear();
            register(pages.clone())
        });
        let region = Arc::new(region?);
        if is_watched {
            self.bytes += pages.len();
            self.entries.insert((pages, access), (region.clone(), self.uses));
        }
        Ok(region)
    }

    /// Drops every registration that is not in use.
    pub fn clear(&mut self) {
        self.evict(|_| true);
    }

    /// Drops the registrations of pages that have changed.
    fn catch_up(&mut self, watcher: &Watcher) {
        while let Some(changed) = watcher.next_change(&mut self.changes_seen) {
            self.evict(|pages| pages.start < changed.end && changed.start < pages.end);
        }
    }

    /// Lets go of unmapped memory, which would otherwise stay pinned until the next large message.
    pub fn tidy(&mut self) {
        if let Some(watcher) = (!self.entries.is_empty()).then(Watcher::get).flatten() {
            self.catch_up(watcher);
        }
    }

    /// Pages that are left watched would keep their mapping split, and a process has only so many mappings.
    fn evict(&mut self, doomed: impl Fn(&Range<usize>) -> bool) {
        for ((pages, _), _) in self.entries.extract_if(|(pages, _), _| doomed(pages)) {
            self.bytes -= pages.len();
            Watcher::get().iter().for_each(|watcher| watcher.unwatch(&pages));
        }
    }
}

impl<R> Drop for Cache<R> {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Whether this process can hear of unmapped memory. Without that, nothing is cached.
pub fn can_watch() -> bool {
    Watcher::get().is_some()
}

/// The limit on locked memory, unless there is none.
pub fn lock_limit() -> Option<Bytes> {
    rustix::process::getrlimit(rustix::process::Resource::Memlock).current.map(Bytes)
}

/// Why `needed` bytes could not be registered, and the way out.
pub fn explain_refusal(needed: usize, error: &io::Error) -> String {
    let needed = Bytes(needed.next_multiple_of(1024) as u64);
    match lock_limit() {
        Some(limit) => format!(
            "cannot register {needed} of memory: {error}; the limit on locked memory is {limit}. Lift it with \
             `ulimit -l unlimited`, or memlock in /etc/security/limits.conf, or LimitMEMLOCK for a batch system's daemon"
        ),
        None => format!("cannot register {needed} of memory: {error}"),
    }
}

#[cfg(test)]
mod tests;
