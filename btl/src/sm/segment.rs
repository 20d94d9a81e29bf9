//! The memory that a worker shares with all of its peers: its bells, its keys and its pool.

use super::memory::Memory;
use crate::Payload;
use crate::copier::CopyLoop;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// One bit for each word of bells that may have a bit set, so that an idle poll reads one word.
const SUMMARY: usize = 0;
const SLEEPING: usize = 16;
const CLOSED: usize = 32;
const BELL_WORDS: usize = 64;
/// One for each peer, and one for the helper thread.
pub const BELLS: usize = 64 * 64;
pub const HELPER_BELL: usize = BELLS - 1;
const KEY_WORDS: usize = 512;
pub const KEYS: usize = 1536;
const WORDS_PER_KEY: usize = 4;
const POOL_START: usize = (KEY_WORDS + KEYS * WORDS_PER_KEY) * 8;
pub const POOL_BYTES: usize = 6 << 20;

/// What the owner of a buffer says about it. A key holds only the ticket, so a forged one reaches nothing else.
pub struct Registration<'a> {
    /// The ticket while the buffer is offered, with the state of a put in its low bits.
    pub state: &'a AtomicU64,
    pub start: &'a AtomicU64,
    pub length: &'a AtomicU64,
    /// The ticket, if the buffer may be written.
    pub writable: &'a AtomicU64,
}

pub struct Segment(Memory<{ POOL_START + POOL_BYTES }>);

impl Segment {
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        Memory::create("weftline-segment").map(|(memory, file)| (Self(memory), file))
    }

    pub fn map(file: &OwnedFd) -> io::Result<Self> {
        Memory::map(file).map(Self)
    }

    /// Rings a bell. True means that the owner sleeps, and that waking it falls to the caller.
    pub fn ring(&self, bell: usize) -> bool {
        let bell = bell % BELLS;
        self.0.word(BELL_WORDS + bell / 64).fetch_or(1 << (bell % 64), SeqCst);
        self.0.word(SUMMARY).fetch_or(1 << (bell / 64), SeqCst);
        self.claim_waking()
    }

    /// True for one caller each time that the owner goes to sleep.
    pub fn claim_waking(&self) -> bool {
        self.0.word(SLEEPING).load(SeqCst) != 0 && self.0.word(SLEEPING).swap(0, SeqCst) != 0
    }

    #[inline(always)]
    pub fn has_rung(&self) -> bool {
        self.0.word(SUMMARY).load(Relaxed) != 0
    }

    /// False if one has rung.
    pub fn watch_bells(&self, words: &mut crate::Watched) -> bool {
        // SAFETY: a module keeps its own segment for as long as it lives.
        let is_added = unsafe { words.add(self.0.word(SUMMARY)) };
        is_added && !self.has_rung()
    }

    /// Silences the bells that have rung, and names each.
    pub fn take_bells(&self) -> impl Iterator<Item = usize> {
        bits(self.0.word(SUMMARY).swap(0, SeqCst)).flat_map(|word| {
            bits(self.0.word(BELL_WORDS + word).swap(0, SeqCst)).map(move |bit| word * 64 + bit)
        })
    }

    pub fn set_sleeping(&self, sleeping: bool) {
        self.0.word(SLEEPING).store(sleeping.into(), SeqCst);
    }

    /// Tells peers that the hang-up which follows is no death.
    pub fn close(&self) {
        self.0.word(CLOSED).store(1, Release);
    }

    pub fn is_closed(&self) -> bool {
        self.0.word(CLOSED).load(Acquire) != 0
    }

    /// Any number names some slot.
    pub fn registration(&self, slot: usize) -> Registration<'_> {
        let word = |index| self.0.word(KEY_WORDS + slot % KEYS * WORDS_PER_KEY + index);
        Registration { state: word(0), start: word(1), length: word(2), writable: word(3) }
    }

    #[inline]
    pub fn read_pool(&self, offset: usize, length: usize) -> Option<Payload<'_>> {
        self.0.read(offset.checked_add(POOL_START)?, length)
    }

    #[inline]
    pub fn claim_pool_line(&self, offset: usize) {
        self.0.claim_line(POOL_START + offset);
    }

    #[inline]
    pub fn pool_room(&self, offset: usize, length: usize) -> *mut [u8] {
        self.0.room(POOL_START + offset, length)
    }

    #[inline]
    pub fn write_pool(&self, offset: usize, bytes: &[u8], copy_loop: CopyLoop) {
        self.0.write_lines(POOL_START + offset, bytes, copy_loop);
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
