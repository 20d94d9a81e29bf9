//! Sending, receiving and probing.

use crate::codes::{Result, WEFT_NOT_YET, WEFT_OK, check_array, check_size, given, guard, wrong};
use crate::handles::Named;
use crate::requests::{Report, engine, weft_message, weft_request, weft_status};
use crate::worker::weft_worker;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use weftline::Rank;
use weftline::raw::{Buffer, Engine, Envelope, Mode, Pattern, Started};

/// As the source of a receive or a probe: whoever sends.
pub const WEFT_ANY_RANK: u32 = 0xffff_ffff;
/// As the tag of a receive or a probe: any that is not negative. Tags below this one are for collectives.
pub const WEFT_ANY_TAG: i32 = -1;

/// A send ends once its buffer is free again.
pub const WEFT_STANDARD: c_int = 0;
/// It ends once its receive has begun, too.
pub const WEFT_SYNCHRONOUS: c_int = 1;
/// It ends at once, with a copy if need be.
pub const WEFT_BUFFERED: c_int = 2;

/// A message that is not in one piece of memory. The structure is copied; its state must last until the request ends.
#[repr(C)]
pub struct weft_packer {
    pub size: usize,
    pub state: *mut c_void,
    /// The length of the packed message, or the most that a receive takes.
    pub length: usize,
    /// Packs up to `length` bytes into `bytes`, or unpacks exactly that many out of it, and returns how many.
    /// 0 means failure. Each call begins at the `offset` where the last ended. It must not call the worker.
    pub convert: Option<
        unsafe extern "C" fn(state: *mut c_void, offset: usize, bytes: *mut u8, length: usize) -> usize,
    >,
}

#[inline(always)]
unsafe fn plain(start: *const c_void, length: usize) -> Result<Buffer> {
    // SAFETY: the caller leaves the memory to the request.
    check_array(start.cast::<u8>(), length).map(|()| unsafe { Buffer::contiguous(start.cast(), length) })
}

unsafe fn packed(packer: Option<&weft_packer>) -> Result<Buffer> {
    let packer = given(packer, "packer")?;
    check_size::<weft_packer>(packer.size)
        .and_then(|()| check_array(packer as *const _ as *const u8, packer.length))?;
    // SAFETY: the caller keeps the state for the request.
    Ok(unsafe { Buffer::packed(packer.state, packer.length, given(packer.convert, "callback")?) })
}

/// 0 is the context of Rust programs, and their barriers have the one after it.
#[inline(always)]
fn context_of(context: u32) -> Result<u32> {
    context.checked_add((context > 0).into()).ok_or_else(|| wrong("the highest context is UINT32_MAX - 1"))
}

#[inline(always)]
fn pattern(worker: &mut weft_worker, from: u32, context: u32, tag: i32) -> Result<Pattern> {
    let source = if from == WEFT_ANY_RANK { None } else { Some(worker.inner()?.peer(Rank(from))?) };
    Ok(Pattern::new(context_of(context)?, source, Some(tag).filter(|&tag| tag != WEFT_ANY_TAG)))
}

/// What a call is to begin.
enum Order {
    Send { to: u32, context: u32, tag: i32, mode: c_int },
    Receive { from: u32, context: u32, tag: i32 },
    Claimed(weft_message),
}

impl Order {
    #[inline(always)]
    fn begin(self, worker: &mut weft_worker, buffer: Buffer) -> Result<Started> {
        match self {
            Self::Send { tag: WEFT_ANY_TAG, .. } => Err(wrong("a send cannot have WEFT_ANY_TAG")),
            Self::Send { to, context, tag, mode } => {
                let mode = match mode {
                    WEFT_STANDARD => Mode::Standard,
                    WEFT_SYNCHRONOUS => Mode::Synchronous,
                    WEFT_BUFFERED => Mode::Buffered,
                    _ => {
                        return Err(wrong(
                            "the send mode must be WEFT_STANDARD, WEFT_SYNCHRONOUS or WEFT_BUFFERED",
                        ));
                    }
                };
                let worker = worker.inner()?;
                let (peer, envelope) = (
                    worker.peer(Rank(to))?,
                    Envelope { context: context_of(context)?, tag, rank: worker.rank().0 },
                );
                Ok(engine(worker).send(peer, envelope, buffer, mode, None))
            }
            Self::Receive { from, context, tag } => {
                let pattern = pattern(worker, from, context, tag)?;
                Ok(engine(worker.inner()?).receive(pattern, buffer, None))
            }
            Self::Claimed(handle) => {
                let message = worker.handles.message(handle)?;
                worker.handles.remove(handle);
                Ok(engine(worker.inner()?).receive_claimed(message, buffer, None))
            }
        }
    }

    #[inline(always)]
    fn start(
        self,
        worker: Option<&mut weft_worker>,
        buffer: Result<Buffer>,
        request: Option<&mut MaybeUninit<weft_request>>,
    ) -> c_int {
        guard(|| {
            let (worker, place) = (given(worker, "worker")?, given(request, "request")?);
            let started = self.begin(worker, buffer?)?;
            place.write(worker.handles.add(Named::Request(started)));
            Ok(WEFT_OK)
        })
    }

    #[inline(always)]
    fn run(
        self,
        worker: Option<&mut weft_worker>,
        buffer: Result<Buffer>,
        status: Option<&mut weft_status>,
    ) -> c_int {
        guard(|| {
            let (worker, report) = (given(worker, "worker")?, Report::to(status)?);
            report.wait(self.begin(worker, buffer?)?, worker.inner()?)
        })
    }
}

/// Sends a message. It matches only receives with the same context, which is any number that the caller likes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_send(
    worker: Option<&mut weft_worker>,
    bytes: *const c_void,
    length: usize,
    to: u32,
    context: u32,
    tag: i32,
    mode: c_int,
) -> c_int {
    // SAFETY: the request ends within this call.
    Order::Send { to, context, tag, mode }.run(worker, unsafe { plain(bytes, length) }, None)
}

/// Begins a send. The bytes must stay as they are until the request has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_isend(
    worker: Option<&mut weft_worker>,
    bytes: *const c_void,
    length: usize,
    to: u32,
    context: u32,
    tag: i32,
    mode: c_int,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated.
    Order::Send { to, context, tag, mode }.start(worker, unsafe { plain(bytes, length) }, request)
}

/// Begins a send of what a callback packs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_isend_packed(
    worker: Option<&mut weft_worker>,
    packer: Option<&weft_packer>,
    to: u32,
    context: u32,
    tag: i32,
    mode: c_int,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated for the packer.
    Order::Send { to, context, tag, mode }.start(worker, unsafe { packed(packer) }, request)
}

/// Receives into the start of a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_recv(
    worker: Option<&mut weft_worker>,
    buffer: *mut c_void,
    length: usize,
    from: u32,
    context: u32,
    tag: i32,
    status: Option<&mut weft_status>,
) -> c_int {
    // SAFETY: the request ends within this call.
    Order::Receive { from, context, tag }.run(worker, unsafe { plain(buffer, length) }, status)
}

/// Begins a receive. The buffer must be left alone until the request has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_irecv(
    worker: Option<&mut weft_worker>,
    buffer: *mut c_void,
    length: usize,
    from: u32,
    context: u32,
    tag: i32,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated.
    Order::Receive { from, context, tag }.start(worker, unsafe { plain(buffer, length) }, request)
}

/// Begins a receive that a callback unpacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_irecv_packed(
    worker: Option<&mut weft_worker>,
    packer: Option<&weft_packer>,
    from: u32,
    context: u32,
    tag: i32,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated for the packer.
    Order::Receive { from, context, tag }.start(worker, unsafe { packed(packer) }, request)
}

/// Receives the message that a probe has taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_mrecv(
    worker: Option<&mut weft_worker>,
    buffer: *mut c_void,
    length: usize,
    message: weft_message,
    status: Option<&mut weft_status>,
) -> c_int {
    // SAFETY: the request ends within this call.
    Order::Claimed(message).run(worker, unsafe { plain(buffer, length) }, status)
}

/// Begins to do so. The buffer must be left alone until the request has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_imrecv(
    worker: Option<&mut weft_worker>,
    buffer: *mut c_void,
    length: usize,
    message: weft_message,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated.
    Order::Claimed(message).start(worker, unsafe { plain(buffer, length) }, request)
}

/// The same through a callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_imrecv_packed(
    worker: Option<&mut weft_worker>,
    packer: Option<&weft_packer>,
    message: weft_message,
    request: Option<&mut MaybeUninit<weft_request>>,
) -> c_int {
    // SAFETY: as stated for the packer.
    Order::Claimed(message).start(worker, unsafe { packed(packer) }, request)
}

fn probe(
    worker: Option<&mut weft_worker>,
    (from, context, tag): (u32, u32, i32),
    blocks: bool,
    message: Option<&mut MaybeUninit<weft_message>>,
    status: Option<&mut weft_status>,
) -> Result {
    let (worker, report) = (given(worker, "worker")?, Report::to(status)?);
    let (pattern, claims, inner) = (pattern(worker, from, context, tag)?, message.is_some(), worker.inner()?);
    let look = |engine: &mut Engine| {
        if claims {
            engine.claim(pattern).map(|(found, message)| (found, Some(message)))
        } else {
            engine.probe(pattern).map(|found| (found, None))
        }
    };
    inner.progress();
    if blocks {
        let found = inner.wait_for_message(pattern);
        if found.failure.is_some() {
            return report.tell(found, inner);
        }
    }
    let found = look(engine(inner));
    let Some((found, claimed)) = found else { return Ok(WEFT_NOT_YET) };
    report.tell(found, inner)?;
    message.zip(claimed).map(|(place, claimed)| place.write(worker.handles.add(Named::Message(claimed))));
    Ok(WEFT_OK)
}

/// Waits for a message and describes it. Unless `message` is null, it also takes it out of matching.
#[unsafe(no_mangle)]
pub extern "C" fn weft_probe(
    worker: Option<&mut weft_worker>,
    from: u32,
    context: u32,
    tag: i32,
    message: Option<&mut MaybeUninit<weft_message>>,
    status: Option<&mut weft_status>,
) -> c_int {
    guard(|| probe(worker, (from, context, tag), true, message, status))
}

/// The same without waiting. It gives WEFT_NOT_YET if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn weft_iprobe(
    worker: Option<&mut weft_worker>,
    from: u32,
    context: u32,
    tag: i32,
    message: Option<&mut MaybeUninit<weft_message>>,
    status: Option<&mut weft_status>,
) -> c_int {
    guard(|| probe(worker, (from, context, tag), false, message, status))
}

/// Drops the messages that wait on a context, so that its number can be used afresh.
#[unsafe(no_mangle)]
pub extern "C" fn weft_forget_context(worker: Option<&mut weft_worker>, context: u32) -> c_int {
    guard(|| {
        engine(given(worker, "worker")?.inner()?).forget_context(context_of(context)?);
        Ok(WEFT_OK)
    })
}
