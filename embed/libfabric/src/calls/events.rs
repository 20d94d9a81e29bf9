//! Event queues. The provider's own calls all end at once, so one holds only what the caller writes.

use super::object::{Object, table};
use crate::flags::{Error, FI_PEEK};
use crate::sys::{
    FI_CLASS_EQ, FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_YIELD, fi_eq_attr, fi_eq_err_entry, fi_ops, fi_ops_eq,
    fid, fid_eq, fid_fabric,
};
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

#[derive(Default)]
struct Events {
    queue: Mutex<VecDeque<(u32, Vec<u8>)>>,
    written: Condvar,
}

type Queue = Object<fid_eq, Events>;

/// No object has a descriptor to wait on.
pub fn can_wait_on(object: u32) -> bool {
    [FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_YIELD].contains(&object)
}

pub unsafe extern "C" fn open(
    _: *mut fid_fabric,
    wanted: *mut fi_eq_attr,
    place: *mut *mut fid_eq,
    context: *mut c_void,
) -> c_int {
    if !can_wait_on((*wanted).wait_obj) {
        return -Error::UNSUPPORTED.0;
    }
    let ops =
        table!(fi_ops_eq { read: read, readerr: read_error, write: write, sread: wait, strerror: describe });
    let queue = Object { public: fid_eq { ops, ..Default::default() }, own: Events::default() };
    queue.hand_out(FI_CLASS_EQ, table!(fi_ops { close: close }), context, place);
    0
}

unsafe extern "C" fn close(queue: *mut fid) -> c_int {
    Queue::free(queue);
    0
}

unsafe extern "C" fn write(
    queue: *mut fid_eq,
    event: u32,
    bytes: *const c_void,
    length: usize,
    _: u64,
) -> isize {
    let events = Queue::own(queue);
    events.queue.lock().push_back((event, std::slice::from_raw_parts(bytes.cast(), length).into()));
    events.written.notify_all();
    length as isize
}

unsafe extern "C" fn read(
    queue: *mut fid_eq,
    event: *mut u32,
    into: *mut c_void,
    room: usize,
    flags: u64,
) -> isize {
    wait(queue, event, into, room, 0, flags)
}

unsafe extern "C" fn wait(
    queue: *mut fid_eq,
    event: *mut u32,
    into: *mut c_void,
    room: usize,
    milliseconds: c_int,
    flags: u64,
) -> isize {
    let events = Queue::own(queue);
    let (mut queue, longest) =
        (events.queue.lock(), milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis));
    events.written.wait_while_for(&mut queue, |queue| queue.is_empty(), longest);
    let Some((kind, bytes)) = queue.front() else { return -Error::AGAIN.0 as isize };
    let length = bytes.len().min(room);
    event.write(*kind);
    bytes.as_ptr().copy_to(into.cast(), length);
    if flags & FI_PEEK == 0 {
        queue.pop_front();
    }
    length as isize
}

unsafe extern "C" fn read_error(_: *mut fid_eq, _: *mut fi_eq_err_entry, _: u64) -> isize {
    -Error::AGAIN.0 as isize
}

unsafe extern "C" fn describe(
    _: *mut fid_eq,
    number: c_int,
    _: *const c_void,
    _: *mut c_char,
    _: usize,
) -> *const c_char {
    libc::strerror(number)
}
