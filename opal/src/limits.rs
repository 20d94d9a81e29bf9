//! The resource limits that batch systems set: staying within them, and naming the one that was reached.

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const MIB: u64 = 1 << 20;
/// What opening all of a worker's transports takes at most, and what each of its peers adds.
pub const WORKER_DESCRIPTORS: u64 = 128;
const PEER_DESCRIPTORS: u64 = 4;
const WORKER_BYTES: u64 = 96 * MIB;
const PEER_BYTES: u64 = 7 * MIB;
/// As many as share memory on one host.
const MOST_LOCAL_RANKS: u64 = 4096;

/// The size of the job, from which advice is worked out. Like the limits, it belongs to the whole process.
static RANKS: AtomicU32 = AtomicU32::new(2);

pub(crate) fn note_job_size(ranks: u32) {
    RANKS.fetch_max(ranks, Relaxed);
}

fn ranks() -> u64 {
    RANKS.load(Relaxed).into()
}

fn reached(text: String) -> io::Error {
    io::Error::new(ErrorKind::QuotaExceeded, text)
}

/// Whether [`name`] has found a limit behind this error.
pub fn is_limit(error: &io::Error) -> bool {
    error.kind() == ErrorKind::QuotaExceeded
}

/// If a limit caused this error, gives one that names it and a value that would do.
pub fn name(error: io::Error) -> io::Error {
    match Errno::from_io_error(&error) {
        Some(Errno::MFILE) => descriptor_limit(),
        Some(Errno::NFILE) => reached("this host has no open file left; raise the sysctl fs.file-max".into()),
        Some(Errno::NOMEM) => memory_limit().unwrap_or(error),
        _ => error,
    }
}

/// The same for the failure to start a thread, which the kernel reports alike for several limits.
pub(crate) fn name_for_thread(error: io::Error) -> io::Error {
    if error.kind() != ErrorKind::WouldBlock {
        return name(error);
    }
    let more = 2 * ranks().min(MOST_LOCAL_RANKS);
    let advice = match getrlimit(Resource::Nproc).current {
        Some(limit) => format!("raise `ulimit -u` from {limit} to {}, or else", limit.saturating_add(more)),
        None => "raise".into(),
    };
    let text = format!("no thread can be started; {advice} the control group's pids.max by {more}");
    memory_limit().filter(|_| !has_room_for_a_stack()).unwrap_or_else(|| reached(text))
}

fn descriptor_limit() -> io::Error {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let enough = limit.saturating_add(WORKER_DESCRIPTORS + PEER_DESCRIPTORS * ranks());
    reached(format!("this process has used all of its {limit} open files; raise `ulimit -n` to {enough}"))
}

/// A limit on this process's memory, and a value that would do. Both are in KiB.
#[derive(Debug, thiserror::Error)]
#[error("this process has used all of its {limit} KiB of memory; raise `ulimit -{flag}` to {enough}")]
pub(crate) struct MemoryLimit {
    flag: char,
    limit: u64,
    enough: u64,
}

impl MemoryLimit {
    /// The lowest, if there is any, for a process that is short of `wanted` bytes.
    pub fn reached(wanted: u64) -> Option<Self> {
        let limits = [(Resource::As, 'v'), (Resource::Data, 'd')].into_iter();
        let (limit, flag) = limits.filter_map(|(kind, flag)| Some((getrlimit(kind).current?, flag))).min()?;
        let more = wanted.saturating_add(WORKER_BYTES + PEER_BYTES * ranks().min(MOST_LOCAL_RANKS));
        Some(Self { flag, limit: limit / 1024, enough: limit.saturating_add(more) / 1024 })
    }
}

fn memory_limit() -> Option<io::Error> {
    MemoryLimit::reached(0).map(|limit| reached(limit.to_string()))
}

fn has_room_for_a_stack() -> bool {
    const STACK: usize = 4 << 20;
    #[allow(unsafe_code)]
    // SAFETY: the memory is freed at once. Rust's allocator may be one that does not return from a failure.
    unsafe {
        let room = std::hint::black_box(libc::malloc(STACK));
        libc::free(room);
        !room.is_null()
    }
}

/// Fails if a limit on memory is all but reached. It follows a large mapping, which is then given up, because the
/// next small allocation would end the process instead.
pub fn check_memory() -> io::Result<()> {
    let limit = MemoryLimit::reached(0).filter(|_| !has_room_for_a_stack());
    limit.map_or(Ok(()), |_| Err(Errno::NOMEM.into()))
}

/// Refuses a file of this size if the kernel would, since the kernel's refusal is a fatal signal.
pub fn check_file_size(bytes: u64) -> io::Result<()> {
    let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < bytes) else {
        return Ok(());
    };
    let (limit, enough) = (limit / 1024, bytes.div_ceil(1024));
    Err(reached(format!("this process may make files of only {limit} KiB; raise `ulimit -f` to {enough}")))
}

/// Raises the soft limit on open files toward the hard one, if fewer than `wanted` are left.
pub fn leave_descriptors(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    let Some(soft) = limit.current.filter(|_| limit.current != limit.maximum) else { return };
    // Listing them takes a descriptor, so a failure means that none is left.
    let open = std::fs::read_dir("/proc/self/fd").map_or(soft, |listing| listing.count() as u64);
    if open + wanted > soft {
        let raised = (open + wanted).min(limit.maximum.unwrap_or(u64::MAX));
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
    }
}

/// Runs something that needs descriptors, and once more under a higher soft limit if they have run out.
pub fn with_descriptors<T>(mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match action() {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => {
            leave_descriptors(WORKER_DESCRIPTORS);
            action()
        }
        result => result,
    }
    .map_err(name)
}
