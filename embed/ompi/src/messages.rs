//! Sending, receiving and probing.

use crate::progress::core_progress;
use crate::state::{ANY_PEER, PENDING, Status, engine, with};
use crate::tags;
use crate::waiting::wait_for;
use std::ffi::c_void;
use weftline::Worker;
use weftline::raw::{
    Awaited, Buffer, Engine, Envelope, Failure, Message, Mode, Mover, Outcome, Pattern, PeerId, Room,
    SavedErrno, Started,
};

const ANY_TAG: i32 = -1;
const SYNCHRONOUS: u32 = 1;

#[repr(C)]
struct Route {
    peer: u32,
    context: u32,
    tag: i32,
    rank: u32,
}

impl Route {
    #[inline(always)]
    fn envelope(&self, engine: &mut Engine) -> Envelope {
        let tag = tags::for_peer(self.tag, PeerId(self.peer), engine);
        Envelope { context: self.context, tag, rank: self.rank }
    }

    #[inline(always)]
    fn pattern(&self) -> Pattern {
        self.pattern_with(self.tag)
    }

    /// Open MPI's collectives never probe, so only a receive needs this.
    #[inline(always)]
    fn folded_pattern(&self, engine: &mut Engine) -> Pattern {
        self.pattern_with(tags::for_peer(self.tag, PeerId(self.peer), engine))
    }

    #[inline(always)]
    fn pattern_with(&self, tag: i32) -> Pattern {
        let source = (self.peer != ANY_PEER).then_some(PeerId(self.peer));
        Pattern::new(self.context, source, (tag != ANY_TAG).then_some(tag))
    }
}

#[repr(C)]
struct Memory {
    base: *mut c_void,
    length: usize,
    mover: Option<Mover>,
}

impl Memory {
    #[inline(always)]
    unsafe fn buffer(&self) -> Buffer {
        // SAFETY: MPI's rules give the memory to the request, and the shim keeps the convertor as long.
        unsafe {
            match self.mover {
                None => Buffer::contiguous(self.base.cast(), self.length),
                Some(mover) => Buffer::packed(self.base, self.length, mover),
            }
        }
    }
}

/// Begins an operation, and waits for it unless it has a room.
#[inline(always)]
fn run(room: Option<Room>, status: *mut Status, begin: impl FnOnce(&mut Engine) -> Started) -> u32 {
    let _errno = SavedErrno::now();
    let begun = with(|plugin| match begin(plugin.engine()) {
        Started::Done(outcome) => Ok(Status::of(outcome, &plugin.worker)),
        Started::Pending(pending) => Err(pending),
    });
    let ended = match begun.unwrap_or(Ok(Status::FAILED)) {
        Ok(ended) => ended,
        Err(_) if room.is_some() => return PENDING,
        Err(pending) => wait_for(Awaited::Request(pending), |worker, _| {
            engine(worker).take(pending).map(|outcome| Status::of(outcome, worker))
        }),
    };
    // SAFETY: the shim passes a place for the status.
    unsafe { status.write(ended) };
    ended.code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_try_send(
    peer: u32,
    context: u32,
    tag: i32,
    rank: u32,
    bytes: *const u8,
    length: usize,
) -> bool {
    let _errno = SavedErrno::now();
    // SAFETY: the user's buffer has that length. An empty one may be null.
    let bytes = if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes, length) } };
    with(|plugin| plugin.engine().try_send(PeerId(peer), Envelope { context, tag, rank }, bytes))
        == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_send(
    to: &Route,
    memory: &Memory,
    mode: u32,
    room: Option<Room>,
    status: *mut Status,
) -> u32 {
    let mode = if mode == SYNCHRONOUS { Mode::Synchronous } else { Mode::Standard };
    // SAFETY: the shim describes the user's buffer.
    let buffer = unsafe { memory.buffer() };
    run(room, status, |engine| {
        let envelope = to.envelope(engine);
        engine.send(PeerId(to.peer), envelope, buffer, mode, room)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_try_receive(
    peer: u32,
    context: u32,
    tag: i32,
    bytes: *mut u8,
    length: usize,
    room: Room,
) -> bool {
    let pattern = Pattern::new(context, Some(PeerId(peer)), Some(tag));
    // SAFETY: MPI's rules give the memory to the request.
    let buffer = unsafe { Buffer::contiguous(bytes, length) };
    with(|plugin| plugin.engine().try_receive(pattern, buffer, room)) == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_receive(
    from: &Route,
    memory: &Memory,
    room: Option<Room>,
    status: *mut Status,
) -> u32 {
    // SAFETY: the shim describes the user's buffer.
    let buffer = unsafe { memory.buffer() };
    run(room, status, |engine| {
        let pattern = from.folded_pattern(engine);
        engine.receive(pattern, buffer, room)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_receive_claimed(
    message: u64,
    memory: &Memory,
    room: Option<Room>,
    status: *mut Status,
) -> u32 {
    // SAFETY: the shim describes the user's buffer.
    let buffer = unsafe { memory.buffer() };
    run(room, status, |engine| engine.receive_claimed(Message(message), buffer, room))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_probe(from: &Route, block: bool, message: *mut u64, status: *mut Status) -> u32 {
    let _errno = SavedErrno::now();
    let (pattern, mut losses_before) = (from.pattern(), None);
    let mut look = |worker: &mut Worker, desertion: Option<Failure>| {
        let engine = engine(worker);
        let found = if message.is_null() {
            engine.probe(pattern)
        } else {
            // SAFETY: the shim passes a place for the message.
            engine
                .claim(pattern)
                .inspect(|(_, claimed)| unsafe { message.write(claimed.0) })
                .map(|(outcome, _)| outcome)
        };
        let before = *losses_before.get_or_insert(engine.losses());
        found
            .or_else(|| engine.death_since(before, pattern).filter(|_| block))
            .or(desertion.map(Outcome::failed))
            .map(|outcome| Status::of(outcome, worker))
    };
    let mut look_once = || with(|plugin| look(&mut plugin.worker, None)).unwrap_or(Some(Status::FAILED));
    let found = if block {
        wait_for(Awaited::Message(pattern), look)
    } else if let Some(found) = look_once().or_else(|| {
        // A loop of probes is a wait, and the rest of Open MPI has to move during it.
        // SAFETY: no lock is held.
        with(|plugin| plugin.callbacks.progress)
            .map(|progress| unsafe { progress(true) })
            .and_then(|()| look_once())
    }) {
        found
    } else {
        return PENDING;
    };
    // SAFETY: the shim passes a place for the status.
    unsafe { status.write(found) };
    found.code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_cancel(room: Room) {
    let _errno = SavedErrno::now();
    with(|plugin| {
        // SAFETY: the shim passes the room of a request that was pending, and that the user still holds.
        if let Some(handle) = unsafe { plugin.engine().handle_of(room) } {
            plugin.engine().cancel(handle);
        }
    });
    core_progress();
}
