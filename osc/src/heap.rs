//! Memory that the other processes of the host can map, once a window is made over it.
//!
//! It lies in a few chunks, since each costs a descriptor.

use parking_lot::Mutex;
use range_alloc::RangeAllocator;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use weftline_btl::SharedMemory;
use weftline_opal::fork::OwnerProcess;

const SMALLEST_CHUNK: usize = 16 << 20;
/// A cache line, which is also what the widest vectors need.
const ALIGNMENT: usize = 64;
/// The pages of an allocation of this size go back to the kernel when it is freed, as they do with `malloc`.
const LARGE: usize = 32 << 20;

pub(crate) struct Chunk {
    memory: SharedMemory,
    pub file: OwnedFd,
    /// No other chunk of this process has it.
    pub number: u64,
}

struct Arena {
    chunk: Arc<Chunk>,
    free: RangeAllocator<usize>,
    /// The end of each allocation, by its start. Both are addresses.
    used: BTreeMap<usize, usize>,
    birth: OwnerProcess,
}

static CHUNKS_MADE: AtomicU64 = AtomicU64::new(0);
static ARENAS: Mutex<Vec<Arena>> = Mutex::new(Vec::new());

/// Keeps what a child made by `fork` writes out of its parent's memory, as with `malloc`.
extern "C" fn unshare_in_child() {
    let Some(arenas) = ARENAS.try_lock() else { return };
    for Arena { chunk, .. } in arenas.iter() {
        let (bytes, protection) = (chunk.memory.bytes(), ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: it replaces our own mapping with one of the same file.
        let _ = unsafe { mmap(bytes.cast(), bytes.len(), protection, flags, &chunk.file, 0) };
    }
}

impl Arena {
    fn new(length: usize) -> Option<Self> {
        static WATCHING: Once = Once::new();
        // SAFETY: the handler waits for nothing and allocates nothing.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(unshare_in_child)) });
        let (memory, file) = SharedMemory::create("weftline-heap", length).ok()?;
        let start = memory.bytes().cast::<u8>().expose_provenance();
        let (chunk, free) = (
            Arc::new(Chunk { memory, file, number: CHUNKS_MADE.fetch_add(1, Relaxed) }),
            RangeAllocator::new(start..start + length),
        );
        Some(Self { chunk, free, used: BTreeMap::new(), birth: OwnerProcess::here() })
    }

    /// A child made by `fork` sees its parent's later writes, and so must take none.
    fn allocate(&mut self, length: usize, alignment: usize) -> Option<*mut u8> {
        if self.birth.is_inherited() {
            return None;
        }
        let range = self.free.allocate_range_aligned(length, alignment).ok()?;
        self.used.insert(range.start, range.end);
        Some(std::ptr::with_exposed_provenance_mut(range.start))
    }

    fn discard_pages(&self, range: Range<usize>) {
        let page = rustix::param::page_size();
        let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
        // SAFETY: the pages lie within an allocation that has been freed.
        let _ = unsafe {
            madvise(std::ptr::with_exposed_provenance_mut(start), end - start, Advice::LinuxRemove)
        };
    }
}

/// `None` if the system refuses, and the caller should take private memory instead.
pub fn allocate(length: usize, alignment: usize) -> Option<*mut u8> {
    let alignment = alignment.max(ALIGNMENT);
    // Otherwise each would leave a hole, and the search passes every hole.
    let length = length.max(1).checked_next_multiple_of(alignment)?;
    let mut arenas = ARENAS.lock();
    if let Some(start) = arenas.iter_mut().find_map(|arena| arena.allocate(length, alignment)) {
        return Some(start);
    }
    // The kernel gives shared memory without asking whether it can ever be backed, so ask it that first.
    drop(SharedMemory::private(length).ok()?);
    let total: usize = arenas.iter().map(|arena| arena.chunk.memory.bytes().len()).sum();
    let mut arena = Arena::new(length.checked_add(alignment)?.max(total).max(SMALLEST_CHUNK))?;
    let start = arena.allocate(length, alignment);
    arenas.push(arena);
    start
}

/// False if `start` is not that of an allocation.
///
/// # Safety
/// If it is, nothing may use that afterwards.
pub unsafe fn free(start: *mut u8) -> bool {
    let (start, mut arenas) = (start.addr(), ARENAS.lock());
    let found =
        arenas.iter_mut().enumerate().find_map(|(index, arena)| Some((index, arena.used.remove(&start)?)));
    let Some((index, end)) = found else { return false };
    let arena = &mut arenas[index];
    arena.free.free_range(start..end);
    if arena.used.is_empty() && arena.chunk.memory.bytes().len() > LARGE {
        arenas.remove(index);
    } else if end - start >= LARGE && !arena.birth.is_inherited() {
        arena.discard_pages(start..end);
    }
    true
}

/// The chunk that holds all of `memory`, and where in it that begins.
pub(crate) fn find(memory: *mut [u8]) -> Option<(Arc<Chunk>, usize)> {
    ARENAS.lock().iter().find_map(|Arena { chunk, .. }| {
        let offset = memory.addr().checked_sub(chunk.memory.bytes().addr())?;
        (offset.checked_add(memory.len())? <= chunk.memory.bytes().len()).then(|| (chunk.clone(), offset))
    })
}

#[test]
fn allocations_are_apart_aligned_and_found_and_take_few_descriptors() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut taken: Vec<_> = (0..600)
        .map(|_| rng.usize(..1 << 20) >> rng.u32(..20))
        .map(|length| (allocate(length, 8).unwrap(), length))
        .collect();
    taken.sort();
    assert!(taken.windows(2).all(|pair| pair[0].0.addr() + pair[0].1.max(1) <= pair[1].0.addr()));
    assert!(ARENAS.lock().len() <= 4);
    assert_eq!((allocate(usize::MAX / 4, 8), allocate(usize::MAX, 8)), (None, None));
    for (start, length) in taken {
        assert!(start.addr().is_multiple_of(ALIGNMENT));
        assert!(find(std::ptr::slice_from_raw_parts_mut(start, length)).is_some());
        // SAFETY: nothing uses it.
        assert!(unsafe { free(start) && !free(start) });
    }
    assert!(find(std::ptr::slice_from_raw_parts_mut(&raw mut rng as *mut u8, 1)).is_none());
}
