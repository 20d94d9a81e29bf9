//! Completion queues and counters, and how the end of an operation reaches them.

use crate::flags::*;
use crate::sys::fi_cq_tagged_entry;
use slab::Slab;
use std::collections::VecDeque;
use std::ffi::CString;

/// An operation that has failed.
pub struct Failed {
    pub error: Error,
    /// What did not fit.
    pub overflow: usize,
    pub cause: String,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, overflow: 0, cause: String::new() }
    }
}

#[derive(Default)]
pub struct Queue {
    /// Each format is the start of the tagged one.
    pub entry_bytes: usize,
    pub entries: VecDeque<fi_cq_tagged_entry>,
    /// Each with the value that `taken` has when its turn comes.
    pub errors: VecDeque<(usize, fi_cq_tagged_entry, Failed)>,
    /// The entries that the caller has read.
    pub taken: usize,
    /// That of the last error that was read, which the caller may still be looking at.
    pub cause: CString,
    pub is_signalled: bool,
}

impl Queue {
    /// The entries that come before the first error.
    #[inline(always)]
    pub fn readable(&self) -> usize {
        self.errors.front().map_or(self.entries.len(), |(turn, ..)| turn - self.taken)
    }

    #[cold]
    fn add_error(&mut self, entry: fi_cq_tagged_entry, failed: Failed) {
        self.errors.push_back((self.taken + self.entries.len(), entry, failed));
    }
}

#[derive(Default)]
pub struct Counter {
    pub successes: u64,
    pub errors: u64,
}

/// Those of one domain.
#[derive(Default)]
pub struct Sinks {
    pub queues: Slab<Queue>,
    pub counters: Slab<Counter>,
}

/// Where one sort of operation is reported.
#[derive(Clone, Copy, Default)]
pub struct Binding {
    pub queue: Option<usize>,
    /// Whether only operations with `FI_COMPLETION` get an entry.
    pub is_selective: bool,
    pub counter: Option<usize>,
}

/// The sorts, each by the flag that its completions have.
pub const SORTS: [u64; 4] = [FI_SEND, FI_RECV, FI_READ, FI_WRITE];

/// One for each of [`SORTS`].
#[derive(Default)]
pub struct Bindings(pub [Binding; 4]);

impl Bindings {
    /// Reports the end of an operation that was begun with `flags`.
    #[inline(always)]
    pub fn report(&self, sinks: &mut Sinks, entry: fi_cq_tagged_entry, flags: u64, failed: Option<Failed>) {
        let binding = self.0[SORTS.iter().position(|sort| entry.flags & sort != 0).unwrap_or(1)];
        if let Some(counter) = binding.counter.filter(|_| flags & FI_PEEK == 0) {
            let counter = &mut sinks.counters[counter];
            *if failed.is_none() { &mut counter.successes } else { &mut counter.errors } += 1;
        }
        let is_wanted = flags & SILENT == 0 && (!binding.is_selective || flags & FI_COMPLETION != 0);
        match (binding.queue, failed) {
            (Some(queue), None) if is_wanted => sinks.queues[queue].entries.push_back(entry),
            (Some(queue), Some(failed)) => sinks.queues[queue].add_error(entry, failed),
            _ => {}
        }
    }

    /// Adds an entry that stands for no operation of this endpoint's.
    pub fn announce(&self, sinks: &mut Sinks, entry: fi_cq_tagged_entry) {
        if let Some(queue) = self.0[1].queue {
            sinks.queues[queue].entries.push_back(entry);
        }
    }
}
