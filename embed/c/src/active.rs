//! Active messages.

use crate::codes::{WEFT_OK, array, given, guard};
use crate::worker::weft_worker;
use std::ffi::{c_int, c_void};
use weftline::{ActiveMessage, Rank};

/// Lets a handler send. It lasts for that call of the handler.
pub struct weft_sender<'a>(ActiveMessage<'a>);

/// Gets an active message, whose bytes last for the call. It must not call the worker, but it may call weft_handler_send.
pub type weft_handler = Option<
    unsafe extern "C" fn(
        state: *mut c_void,
        source: u32,
        bytes: *const c_void,
        length: usize,
        sender: &mut weft_sender<'_>,
    ),
>;

struct State(*mut c_void);

// SAFETY: the handler runs on whichever thread has the worker, as the header says.
unsafe impl Send for State {}

/// Has the handler run for each active message with this id, within weft_progress and any call that waits. The messages
/// of one sender with one id come in order, and wait if they have no handler yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_set_handler(
    worker: Option<&mut weft_worker>,
    id: u8,
    handler: weft_handler,
    state: *mut c_void,
) -> c_int {
    guard(|| {
        let (handler, state) = (given(handler, "handler")?, State(state));
        given(worker, "worker")?.inner()?.set_handler(id, move |message| {
            let (state, source, bytes) = (&state, message.source().0, message.bytes());
            // SAFETY: the caller keeps the state for as long as the handler is set.
            unsafe {
                handler(state.0, source, bytes.as_ptr().cast(), bytes.len(), &mut weft_sender(message))
            };
        });
        Ok(WEFT_OK)
    })
}

/// Sends to the handler that has this id at a rank. It does not wait, and copies what cannot leave at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_send_active(
    worker: Option<&mut weft_worker>,
    bytes: *const c_void,
    length: usize,
    to: u32,
    id: u8,
) -> c_int {
    guard(|| {
        // SAFETY: it has that many bytes.
        let bytes = unsafe { array(bytes.cast(), length) }?;
        given(worker, "worker")?.inner()?.send_active(bytes, Rank(to), id)?;
        Ok(WEFT_OK)
    })
}

/// The same from within a handler, to any rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_handler_send(
    sender: Option<&mut weft_sender<'_>>,
    bytes: *const c_void,
    length: usize,
    to: u32,
    id: u8,
) -> c_int {
    guard(|| {
        // SAFETY: it has that many bytes.
        given(sender, "sender")?.0.send(unsafe { array(bytes.cast(), length) }?, Rank(to), id)?;
        Ok(WEFT_OK)
    })
}
