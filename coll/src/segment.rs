//! Where the members of a group on one host meet.
//!
//! Each has a ring of slots that only it writes, and all count the same rounds. A slot's header names its round, and holds a
//! small payload itself, so that one cache line crosses.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use weftline_btl::{Copier, Payload, SharedMemory};

/// The bytes that a member can send in one round.
pub const SLOT: usize = 32 << 10;
/// The rounds by which a member can be ahead of the slowest.
const DEPTH: usize = 8;
const LOOKS: usize = 768;
const LINE: usize = 64;
/// Two cache lines, since processors fetch them in pairs.
const APART: usize = 2 * LINE;
/// The round, and then a word of the news, this flag and the length.
const HEADER: usize = 16;
const LAST: u64 = 1 << 31;
const LARGEST_IN_HEADER: usize = APART - HEADER;
/// The first line has the count of sleepers, and then this word.
const VERDICT: usize = 8;
const USED: u64 = 1;
const UNUSED: u64 = 2;
const USED_BY_CROWD: u64 = 3;
/// A member's lines: the last round that it has finished, whether it sleeps, and its headers.
const LINES: usize = 2 + DEPTH;

/// The most that a process maps at once. Further groups use messages.
const MOST: usize = 64;
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// One of the [`MOST`].
struct Allowance;

impl Allowance {
    fn take() -> io::Result<Self> {
        let taken = MAPPED.fetch_update(Relaxed, Relaxed, |mapped| (mapped < MOST).then_some(mapped + 1));
        taken.map(|_| Self).map_err(|_| io::ErrorKind::QuotaExceeded.into())
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, Relaxed);
    }
}

/// What a member has sent in this round.
#[derive(Clone, Copy)]
pub struct Slot {
    pub start: *const u8,
    pub length: usize,
    /// Whether its writer has no further round in this call.
    pub is_last: bool,
    /// What a message's envelope would say.
    pub news: u32,
}

pub struct Segment {
    memory: SharedMemory,
    members: usize,
    me: usize,
    round: u64,
    /// Every member has finished this round, as far as is known here.
    finished: u64,
    copier: Box<Copier>,
    _allowance: Allowance,
}

fn lines_bytes(members: usize) -> usize {
    (APART + members * LINES * APART).next_multiple_of(4096)
}

fn bytes(members: usize) -> usize {
    lines_bytes(members) + members * DEPTH * SLOT
}

impl Segment {
    /// For the first member, with the file to share.
    pub fn create(members: usize) -> io::Result<(Self, OwnedFd)> {
        let (memory, file) = SharedMemory::create("weftline-group", bytes(members))?;
        Ok((Self::of(memory, members, 0)?, file))
    }

    pub fn of(memory: SharedMemory, members: usize, me: usize) -> io::Result<Self> {
        if memory.bytes().len() != bytes(members) || me >= members {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            memory,
            members,
            me,
            round: 0,
            finished: 0,
            copier: Box::default(),
            _allowance: Allowance::take()?,
        })
    }

    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.bytes().cast::<u8>().wrapping_add(offset)
    }

    /// The offset of one of a member's lines.
    #[inline(always)]
    fn line(&self, member: usize, index: usize) -> usize {
        assert!(member < self.members);
        APART + (member * LINES + index) * APART
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: every offset here is in the first line or in a member's, and so aligned and within the memory.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }

    #[inline(always)]
    fn header(&self, member: usize) -> usize {
        self.line(member, 2 + self.round as usize % DEPTH)
    }

    #[inline(always)]
    fn payload(&self, member: usize, length: usize) -> *mut u8 {
        if length <= LARGEST_IN_HEADER {
            return self.at(self.header(member) + HEADER);
        }
        self.at(lines_bytes(self.members) + (member * DEPTH + self.round as usize % DEPTH) * SLOT)
    }

    /// Whether the members use it. The first to give its opinion decides for all, and also whether they are crowded.
    pub fn settle(&self, is_usable: bool, is_crowded: bool) -> bool {
        let opinion = match (is_usable, is_crowded) {
            (false, _) => UNUSED,
            (true, false) => USED,
            (true, true) => USED_BY_CROWD,
        };
        self.word(VERDICT).compare_exchange(0, opinion, SeqCst, SeqCst).err().unwrap_or(opinion) != UNUSED
    }

    /// Whether the members shared cores when they settled. All give the same answer.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.word(VERDICT).load(Relaxed) == USED_BY_CROWD
    }

    pub fn round(&self) -> u64 {
        self.round
    }

    #[inline(always)]
    pub fn begin_round(&mut self) {
        self.round += 1;
    }

    /// A member that may still be reading this round's slot from its last use, and has not been `given_up`.
    #[inline(always)]
    pub fn slowest_reader(&mut self, given_up: &[usize]) -> Option<usize> {
        let needed = self.round.saturating_sub(DEPTH as u64);
        if self.finished >= needed {
            return None;
        }
        let others = (0..self.members).filter(|member| *member != self.me && !given_up.contains(member));
        let slowest = others.map(|member| (self.word(self.line(member, 0)).load(Acquire), member)).min();
        self.finished = slowest.map_or(needed, |(finished, _)| finished);
        slowest.filter(|_| self.finished < needed).map(|(_, member)| member)
    }

    /// Room for `length` bytes at `at` in this member's slot, which will have `total` of them. Nobody may still be reading it.
    #[inline(always)]
    pub fn room(&self, length: usize, at: usize, total: usize) -> *mut u8 {
        assert!(at + length <= total && total <= SLOT);
        self.payload(self.me, total).wrapping_add(at)
    }

    /// Copies bytes into such room.
    ///
    /// # Safety
    /// `length` bytes at `from` must be valid, stay unchanged meanwhile, and lie outside that slot.
    #[inline(always)]
    pub unsafe fn write(&mut self, (from, length): (*const u8, usize), at: usize, total: usize) {
        let to = self.room(length, at, total);
        // SAFETY: the promise is the same, and the slot has room.
        unsafe {
            if length <= LARGEST_IN_HEADER {
                Payload::shared(from, length).copy_to(to);
            } else {
                self.copier.copy(std::slice::from_raw_parts(from, length), to);
            }
        }
    }

    #[inline(always)]
    pub fn publish(&self, length: usize, is_last: bool, news: u32) {
        let header = self.header(self.me);
        self.word(header + 8)
            .store(u64::from(news) << 32 | if is_last { LAST } else { 0 } | length as u64, Relaxed);
        // Published last: a reader takes the round to mean that the payload is complete.
        self.word(header).store(self.round, Release);
    }

    /// What a member has published in this round, if it has.
    #[inline(always)]
    pub fn slot(&self, member: usize) -> Option<Slot> {
        let header = self.header(member);
        (self.word(header).load(Acquire) == self.round).then(|| {
            let word = self.word(header + 8).load(Relaxed);
            let length = ((word % LAST) as usize).min(SLOT);
            Slot {
                start: self.payload(member, length),
                length,
                is_last: word & LAST != 0,
                news: (word >> 32) as u32,
            }
        })
    }

    /// The same, but it looks a few hundred times, which takes about as long as a cache line does between distant cores.
    /// The payload is expected to end at `end`.
    #[inline(always)]
    pub fn slot_soon(&self, member: usize, end: usize) -> Option<Slot> {
        let header = self.header(member);
        // Reading the header's second line too has both cross at once.
        let (round, last) = (
            self.word(header),
            self.word(if (LINE - HEADER + 1..=LARGEST_IN_HEADER).contains(&end) {
                header + LINE
            } else {
                header
            }),
        );
        for _ in 0..LOOKS {
            std::hint::black_box(last.load(Relaxed));
            if round.load(Relaxed) == self.round {
                break;
            }
        }
        self.slot(member)
    }

    /// This member reads no more in this round. Those whose slots it has `seen` have finished the round before.
    #[inline(always)]
    pub fn end_round(&mut self, seen: usize) {
        self.word(self.line(self.me, 0)).store(self.round, Release);
        if seen + 1 == self.members {
            self.finished = self.round - 1;
        }
    }

    /// Asks to be woken by whoever next publishes or ends a round.
    pub fn ask_for_waking(&self) {
        let flag = self.word(self.line(self.me, 1));
        if flag.load(Relaxed) == 0 && flag.swap(1, SeqCst) == 0 {
            self.word(0).fetch_add(1, SeqCst);
        }
    }

    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        self.word(0).load(Relaxed) != 0
    }

    /// The members that have asked, this one too. Waking them falls to the caller.
    pub fn take_sleepers(&self) -> impl Iterator<Item = usize> {
        (0..self.members).filter(|&member| {
            let flag = self.word(self.line(member, 1));
            let is_taken = flag.load(Relaxed) != 0 && flag.swap(0, SeqCst) != 0;
            if is_taken {
                self.word(0).fetch_sub(1, SeqCst);
            }
            is_taken
        })
    }
}
