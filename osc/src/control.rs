//! The words that guard one rank's part of a window. Its neighbours and its service change them in the same way.
//!
//! Each word names who holds it, so that what a dead rank held can be taken from it.

use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// Two cache lines, since processors fetch them in pairs.
const APART: usize = 128;

/// Held for the length of one atomic operation, where all of them are loads and stores.
const GUARD: usize = 0;
const WRITER: usize = APART / 8;
/// Set when somebody fails to get the lock, and cleared when somebody gets it.
const WANTED: usize = WRITER + 1;
const CLOSED: usize = WRITER + 2;
/// When a writer began to keep new readers out, or 0.
const RESERVED: usize = WRITER + 3;
/// One bit for each rank.
const READERS: usize = WRITER + 4;

/// Readers that overlap would starve a writer, so it keeps new ones out for this long. They are then let in for as long,
/// since the old ones may be waiting for them.
const RESERVATION_NS: u64 = 2_000_000;
/// Who is in the way of a reader meanwhile.
const NOBODY: usize = usize::MAX;

fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec.cast_unsigned() * 1_000_000_000 + now.tv_nsec.cast_unsigned()
}

/// How a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Beside any others that hold it so.
    Shared,
    /// Alone.
    Exclusive,
}

#[derive(Clone, Copy)]
pub struct Control(*const [AtomicU64]);

// SAFETY: the words are atomic, and belong to no thread.
unsafe impl Send for Control {}
// SAFETY: as above.
unsafe impl Sync for Control {}

/// A word holds this for a rank, and 0 for nobody.
#[inline(always)]
fn mark(rank: usize) -> u64 {
    rank as u64 + 1
}

impl Control {
    /// The bytes that it takes in a group of this size.
    pub fn bytes(size: usize) -> usize {
        (8 * (READERS + size.div_ceil(64))).next_multiple_of(APART)
    }

    /// # Safety
    /// [`Control::bytes`] at `start` must be aligned to 8, zero at first, and stay valid while any copy is used.
    pub unsafe fn at(start: *mut u8, size: usize) -> Self {
        Self(std::ptr::slice_from_raw_parts(start.cast(), READERS + size.div_ceil(64)))
    }

    #[inline(always)]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the constructor's caller vouched for them.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    fn reader(&self, rank: usize) -> (&AtomicU64, u64) {
        (&self.words()[READERS + rank / 64], 1 << (rank % 64))
    }

    #[inline(always)]
    fn take(&self, word: usize, rank: usize) -> Result<(), usize> {
        let taken = self.words()[word].compare_exchange(0, mark(rank), SeqCst, SeqCst);
        taken.map(drop).map_err(|holder| holder as usize - 1)
    }

    /// After a failure it gives the rank that is in the way.
    #[inline(always)]
    pub fn try_guard(&self, rank: usize) -> Result<(), usize> {
        self.take(GUARD, rank)
    }

    #[inline(always)]
    pub fn end_guard(&self) {
        self.words()[GUARD].store(0, Release);
    }

    /// After a failure it gives a rank that is in the way, or a number that is no rank.
    #[inline(always)]
    pub fn try_lock(&self, rank: usize, mode: LockMode) -> Result<(), usize> {
        let result = match mode {
            LockMode::Shared => self.try_read(rank),
            LockMode::Exclusive => self.try_write(rank),
        };
        let (wanted, is_wanted) = (&self.words()[WANTED], u64::from(result.is_err()));
        if wanted.load(Relaxed) != is_wanted {
            wanted.store(is_wanted, Relaxed);
        }
        result
    }

    #[inline(always)]
    fn try_read(&self, rank: usize) -> Result<(), usize> {
        if self.words()[RESERVED].load(Relaxed) != 0 && self.is_reserved() {
            return Err(NOBODY);
        }
        let (word, bit) = self.reader(rank);
        word.fetch_or(bit, SeqCst);
        let Some(writer) = self.words()[WRITER].load(SeqCst).checked_sub(1) else { return Ok(()) };
        word.fetch_and(!bit, SeqCst);
        Err(writer as usize)
    }

    #[inline(always)]
    fn try_write(&self, rank: usize) -> Result<(), usize> {
        self.take(WRITER, rank)?;
        if let Some(reader) = self.any_reader() {
            self.words()[WRITER].store(0, Release);
            self.reserve();
            return Err(reader);
        }
        self.words()[RESERVED].store(0, Relaxed);
        Ok(())
    }

    #[cold]
    fn reserve(&self) {
        if !self.is_reserved() {
            let _ = self.words()[RESERVED].compare_exchange(0, now_ns(), Relaxed, Relaxed);
        }
    }

    /// It also clears a reservation whose time, and that of the readers after it, has passed.
    #[cold]
    fn is_reserved(&self) -> bool {
        let since = self.words()[RESERVED].load(Relaxed);
        let age = now_ns().abs_diff(since);
        if age >= 2 * RESERVATION_NS {
            let _ = self.words()[RESERVED].compare_exchange(since, 0, Relaxed, Relaxed);
        }
        age < RESERVATION_NS
    }

    #[inline(always)]
    fn any_reader(&self) -> Option<usize> {
        let mut words = self.words()[READERS..].iter().map(|word| word.load(SeqCst)).enumerate();
        words.find(|&(_, bits)| bits != 0).map(|(index, bits)| 64 * index + bits.trailing_zeros() as usize)
    }

    /// It does nothing unless the rank holds the lock.
    #[inline(always)]
    pub fn unlock(&self, rank: usize) {
        let (writer, (word, bit)) = (&self.words()[WRITER], self.reader(rank));
        if writer.load(Relaxed) == mark(rank) {
            writer.store(0, Release);
        } else {
            word.fetch_and(!bit, Release);
        }
    }

    /// Takes from a dead rank whatever it holds. Several may do so at once.
    pub fn evict(&self, rank: usize) {
        for word in [GUARD, WRITER] {
            let _ = self.words()[word].compare_exchange(mark(rank), 0, SeqCst, Relaxed);
        }
        let (word, bit) = self.reader(rank);
        word.fetch_and(!bit, SeqCst);
    }

    /// Whether the rank holds the lock, and somebody has failed to get it.
    pub fn is_in_the_way(&self, rank: usize) -> bool {
        let (word, bit) = self.reader(rank);
        let holds = self.words()[WRITER].load(Relaxed) == mark(rank) || word.load(Relaxed) & bit != 0;
        holds && self.words()[WANTED].load(Relaxed) != 0
    }

    /// Its owner is about to take the memory back.
    pub fn close(&self) {
        self.words()[CLOSED].store(1, SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.words()[CLOSED].load(Acquire) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::LockMode::{Exclusive, Shared};
    use super::*;

    fn with_control(test: impl FnOnce(Control)) {
        let mut words = vec![0_u64; Control::bytes(200) / 8];
        // SAFETY: the words outlive the test.
        test(unsafe { Control::at(words.as_mut_ptr().cast(), 200) });
    }

    #[test]
    fn a_failure_names_the_holder_and_an_eviction_frees_the_lock() {
        with_control(|control| {
            assert_eq!(control.try_lock(130, Shared).and(control.try_lock(5, Shared)), Ok(()));
            control.unlock(5);
            assert!(!control.is_in_the_way(130));
            assert_eq!(control.try_lock(7, Exclusive), Err(130));
            assert!(control.is_in_the_way(130));
            control.evict(130);
            assert_eq!(control.try_lock(7, Exclusive), Ok(()));
            control.unlock(8);
            assert_eq!(control.try_lock(8, Shared), Err(7));
        });
    }

    #[test]
    fn readers_that_overlap_starve_no_writer_and_are_not_shut_out_by_one() {
        with_control(|control| {
            let mut holder = 1;
            control.try_lock(holder, Shared).unwrap();
            while control.try_lock(0, Exclusive).is_err() {
                // The next reader comes before this one leaves.
                let _ = control.try_lock(holder ^ 3, Shared);
                control.unlock(holder);
                holder ^= 3;
            }
            control.unlock(0);
            control.try_lock(1, Shared).unwrap();
            while control.try_lock(0, Exclusive).is_err() && control.try_lock(2, Shared).is_err() {}
            control.unlock(1);
            assert_eq!(control.try_lock(0, Exclusive), Err(2));
        });
    }

    #[test]
    fn a_writer_is_alone() {
        let (readers, writers) = (AtomicU64::new(0), AtomicU64::new(0));
        let work = |control: Control, rank| {
            let mut rng = fastrand::Rng::with_seed(rank as u64);
            for _ in 0..20_000 {
                let (mode, inside) = if rng.bool() { (Shared, &readers) } else { (Exclusive, &writers) };
                while control.try_lock(rank, mode).is_err() {
                    std::thread::yield_now();
                }
                inside.fetch_add(1, SeqCst);
                assert_eq!(writers.load(SeqCst), u64::from(mode == Exclusive));
                assert!(mode == Shared || readers.load(SeqCst) == 0);
                inside.fetch_sub(1, SeqCst);
                control.unlock(rank);
            }
        };
        with_control(|control| {
            std::thread::scope(|scope| {
                for rank in [0, 1, 199] {
                    scope.spawn(move || work(control, rank));
                }
            });
        });
    }
}
