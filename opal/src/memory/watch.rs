//! Hears from the kernel when watched pages are unmapped, moved or discarded.
//!
//! The kernel holds up the thread that does so until its notice has been read. The reader is therefore a
//! thread of its own, and nothing is allocated or freed under the journal's lock: that could unmap.
#![allow(unsafe_code)]

use crate::fork::{OwnerProcess, Private};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

// From linux/userfaultfd.h.
const USER_MODE_ONLY: u32 = 1;
const API: u64 = 0xAA;
const REMAP_REMOVE_AND_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const REMAP: u8 = 0x14;
/// No page is ever protected, so this mode raises no faults.
const MODE_WRITE_PROTECT: u64 = 2;
const IOCTL_API: u32 = 0xC018_AA3F;
const IOCTL_REGISTER: u32 = 0xC020_AA00;
const IOCTL_UNREGISTER: u32 = 0x8010_AA01;
const IOCTL_WRITE_PROTECT: u32 = 0xC018_AA06;

const REMEMBERED: usize = 256;

struct Journal {
    count: usize,
    changes: [(usize, usize); REMEMBERED],
}

impl Journal {
    fn record(&mut self, start: usize, end: usize) {
        self.changes[self.count % REMEMBERED] = (start, end);
        self.count += 1;
    }
}

pub struct Watcher {
    descriptor: Private<OwnedFd>,
    journal: Mutex<Journal>,
    birth: OwnerProcess,
}

impl Watcher {
    /// The process's one watcher, unless the kernel refuses.
    pub fn get() -> Option<&'static Self> {
        static WATCHER: OnceLock<Option<&Watcher>> = OnceLock::new();
        WATCHER.get_or_init(Self::start).filter(|watcher| !watcher.birth.is_inherited())
    }

    fn start() -> Option<&'static Self> {
        let flags = UserfaultfdFlags::CLOEXEC
            | UserfaultfdFlags::NONBLOCK
            | UserfaultfdFlags::from_bits_retain(USER_MODE_ONLY);
        // SAFETY: no fault is ever handled through it, so it changes no memory.
        let descriptor = Private::new(unsafe { userfaultfd(flags) }.ok()?);
        let journal = Mutex::new(Journal { count: 0, changes: [(0, 0); REMEMBERED] });
        let watcher = Self { descriptor, journal, birth: OwnerProcess::here() };
        watcher.control(IOCTL_API, [API, REMAP_REMOVE_AND_UNMAP, 0, 0]).ok()?;
        watcher.can_register().then_some(())?;
        let watcher = &*Box::leak(Box::new(watcher));
        crate::process::spawn("weftline-memory", || watcher.listen()).ok().map(|_| watcher)
    }

    /// The kernel may give a descriptor and then refuse its mode, as on arm64 before Linux 6.10.
    fn can_register(&self) -> bool {
        let Ok(page) = super::Slots::new(1, rustix::param::page_size()) else { return false };
        let pages = page.memory();
        let is_watched = self.watch(&pages);
        // Nobody reads notices yet, so unmapping a watched page would block.
        self.unwatch(&pages);
        is_watched
    }

    fn control(&self, request: u32, mut words: [u64; 4]) -> std::io::Result<()> {
        // SAFETY: each of these requests reads and writes at most four words.
        match unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request as _, &mut words) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn listen(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], None);
            // Taken before the read, which lets the other thread go on.
            let (mut journal, mut notice) = (self.journal(), [0; 32]);
            while rustix::io::read(&self.descriptor, &mut notice).is_ok() {
                let word = |at: usize| usize::from_ne_bytes(notice.as_chunks().0[at]);
                journal.record(word(1), if notice[0] == REMAP { word(1) + word(3) } else { word(2) });
            }
        }
    }

    /// False for memory that cannot be watched, such as a mapped file.
    pub fn watch(&self, pages: &Range<usize>) -> bool {
        self.control(IOCTL_REGISTER, [pages.start as u64, pages.len() as u64, MODE_WRITE_PROTECT, 0]).is_ok()
    }

    /// Others may rely on the same pages, so this counts as a change to them.
    pub fn unwatch(&self, pages: &Range<usize>) {
        let mut journal = self.journal();
        let _ = self.control(IOCTL_UNREGISTER, [pages.start as u64, pages.len() as u64, 0, 0]);
        journal.record(pages.start, pages.end);
    }

    /// Whether some pages are gone already while their notice is not in the journal. The kernel refuses this
    /// request for that reason before it finds it empty.
    pub fn is_behind(&self) -> bool {
        self.control(IOCTL_WRITE_PROTECT, [0; 4])
            .is_err_and(|error| error.raw_os_error() == Some(libc::EAGAIN))
    }

    /// The change after the first `seen`. For those that have been forgotten, it is all of memory.
    pub fn next_change(&self, seen: &mut usize) -> Option<Range<usize>> {
        let journal = self.journal();
        if journal.count - *seen > REMEMBERED {
            *seen = journal.count;
            return Some(0..usize::MAX);
        }
        let (start, end) = (*seen < journal.count).then(|| journal.changes[*seen % REMEMBERED])?;
        *seen += 1;
        Some(start..end)
    }
}
