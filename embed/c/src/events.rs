//! A context's event queue.

use crate::codes::{
    Failure, Result, WEFT_ERR_EVENTS, WEFT_NOT_YET, WEFT_OK, array, check_size, given, guard, lend,
};
use crate::config::weft_context;
use std::ffi::{c_char, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;
use weftline::{Event, Events, QueueError};

/// A peer is used for the first time. `name` is the best path to it.
pub const WEFT_EVENT_PEER_CONNECTED: c_int = 1;
/// A peer has finished, died or cannot be reached. `text` says which.
pub const WEFT_EVENT_PEER_LOST: c_int = 2;
/// The path `name` to a peer has failed for the cause in `text`, or is back if that is empty.
pub const WEFT_EVENT_PATH_CHANGED: c_int = 3;
/// The verbs port `name` has become active.
pub const WEFT_EVENT_PORT_UP: c_int = 4;
/// It is no longer active.
pub const WEFT_EVENT_PORT_DOWN: c_int = 5;
/// `text` holds the bytes that weft_event_write was given.
pub const WEFT_EVENT_USER: c_int = 6;
/// The rail `name` has met an error, with its provider's `code` and `text`.
pub const WEFT_EVENT_ERROR: c_int = 7;

/// Something that happened. Later releases may have more kinds.
#[repr(C)]
pub struct weft_event {
    pub size: usize,
    pub kind: c_int,
    /// The peer, if it is about one.
    pub rank: u32,
    pub code: c_int,
    pub name: *const c_char,
    pub text: *const c_char,
    /// The bytes in `text`, before the zero that follows them.
    pub length: usize,
}

/// A kind, a rank, a code, a name and a text.
type Parts = (c_int, u32, c_int, String, Vec<u8>);

impl From<QueueError> for Failure {
    fn from(error: QueueError) -> Self {
        Self(WEFT_ERR_EVENTS, error.to_string())
    }
}

fn parts(event: Event) -> Parts {
    match event {
        Event::PeerConnected { rank, path, .. } => (WEFT_EVENT_PEER_CONNECTED, rank, 0, path, Vec::new()),
        Event::PeerLost { rank, cause, .. } => (WEFT_EVENT_PEER_LOST, rank, 0, String::new(), cause.into()),
        Event::PathChanged { rank, path, failure, .. } => {
            (WEFT_EVENT_PATH_CHANGED, rank, 0, path, failure.unwrap_or_default().into())
        }
        Event::PortUp { port, .. } => (WEFT_EVENT_PORT_UP, 0, 0, port, Vec::new()),
        Event::PortDown { port, .. } => (WEFT_EVENT_PORT_DOWN, 0, 0, port, Vec::new()),
        Event::User(bytes) => (WEFT_EVENT_USER, 0, 0, String::new(), bytes),
        _ => Parts::default(),
    }
}

fn hand_out(
    context: Option<&weft_context>,
    event: Option<&mut weft_event>,
    take: impl FnOnce(&Events) -> Result<Option<Parts>>,
) -> c_int {
    guard(|| {
        let (context, event) = (given(context, "context")?, given(event, "event")?);
        check_size::<weft_event>(event.size)?;
        let Some((kind, rank, code, name, bytes)) = take(context.0.events())? else {
            return Ok(WEFT_NOT_YET);
        };
        let [name, text] = lend([name.as_bytes(), &bytes]);
        *event = weft_event { size: event.size, kind, rank, code, name, text, length: bytes.len() };
        Ok(WEFT_OK)
    })
}

/// Takes the oldest event, waiting at most so long for one; below 0 there is no limit. It gives WEFT_NOT_YET if
/// there is none, and WEFT_ERR_EVENTS while an error waits for weft_event_read_error.
#[unsafe(no_mangle)]
pub extern "C" fn weft_event_read(
    context: Option<&weft_context>,
    timeout_ms: c_int,
    event: Option<&mut weft_event>,
) -> c_int {
    let timeout = timeout_ms.try_into().map_or(Duration::MAX, Duration::from_millis);
    hand_out(context, event, |events| Ok(events.read_within(timeout)?.map(parts)))
}

/// The same without waiting, and the event stays in the queue.
#[unsafe(no_mangle)]
pub extern "C" fn weft_event_peek(context: Option<&weft_context>, event: Option<&mut weft_event>) -> c_int {
    hand_out(context, event, |events| Ok(events.peek()?.map(parts)))
}

/// Takes the oldest error, or gives WEFT_NOT_YET.
#[unsafe(no_mangle)]
pub extern "C" fn weft_event_read_error(
    context: Option<&weft_context>,
    event: Option<&mut weft_event>,
) -> c_int {
    hand_out(context, event, |events| {
        Ok(events
            .read_error()
            .map(|error| (WEFT_EVENT_ERROR, 0, error.code, error.origin, error.text.into())))
    })
}

/// Queues bytes of the caller's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_event_write(
    context: Option<&weft_context>,
    bytes: *const c_void,
    length: usize,
) -> c_int {
    guard(|| {
        // SAFETY: there are that many.
        let bytes = unsafe { array(bytes.cast(), length) }?;
        Ok(given(context, "context")?.0.events().write(bytes).map(|()| WEFT_OK)?)
    })
}

/// A descriptor for poll, which is readable while the queue holds anything, or an error. Do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn weft_event_descriptor(context: Option<&weft_context>) -> c_int {
    guard(|| Ok(given(context, "context")?.0.events().as_fd().as_raw_fd()))
}
