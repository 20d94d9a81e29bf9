//! The words of memory that change when a module gets work. Reading them costs far less than a poll.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// With more, reading them would save little.
const MOST_WORDS: usize = 16;

/// Each word with the value that it had.
pub struct Watched {
    words: [(NonNull<AtomicU64>, u64); MOST_WORDS],
    count: usize,
}

impl Default for Watched {
    fn default() -> Self {
        Self { words: [(NonNull::dangling(), 0); MOST_WORDS], count: 0 }
    }
}

impl Watched {
    /// Forgets them all.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Notes a word's present value. False if there is no room.
    ///
    /// # Safety
    /// The word must stay valid until its module is next used or dropped.
    #[inline(always)]
    pub(crate) unsafe fn add(&mut self, word: &AtomicU64) -> bool {
        let Some(place) = self.words.get_mut(self.count) else { return false };
        *place = (word.into(), word.load(Relaxed));
        self.count += 1;
        true
    }

    /// Whether each has its noted value.
    ///
    /// # Safety
    /// No module that has added one may have been used or dropped since.
    #[inline(always)]
    pub unsafe fn is_unchanged(&self) -> bool {
        // SAFETY: each module has promised its words for that long.
        self.words
            .iter()
            .take(self.count)
            .all(|(word, value)| unsafe { word.as_ref() }.load(Relaxed) == *value)
    }
}
