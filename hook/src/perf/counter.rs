//! A count that one thread at a time adds to, and any may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// It needs no atomic addition.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Gives the sum.
    #[inline(always)]
    pub fn add(&self, amount: u64) -> u64 {
        let sum = self.get() + amount;
        self.0.store(sum, Relaxed);
        sum
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
