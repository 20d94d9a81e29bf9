//! Completion queues and counters. Reading either is what makes progress.

use super::events::can_wait_on;
use super::object::{Object, join, leave, status, table, with_member};
use crate::completions::{Binding, Counter, Queue};
use crate::domain::State;
use crate::flags::{ANY_ADDRESS, Error, Result, require};
use crate::sys::*;
use std::ffi::{CString, c_char, c_int, c_void};
use std::time::{Duration, Instant};

fn is_bound(state: &State, names_it: impl Fn(&Binding) -> bool) -> bool {
    state.endpoints.iter().any(|(_, endpoint)| endpoint.bindings.0.iter().any(&names_it))
}

/// Tries until there is an answer. A wait that has lasted sleeps between its tries.
fn wait<T>(milliseconds: c_int, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (began, longest) =
        (Instant::now(), milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis));
    loop {
        match (attempt(), began.elapsed()) {
            (None, waited) if waited >= longest => return None,
            (None, waited) if waited > Duration::from_millis(20) => {
                std::thread::sleep(Duration::from_micros(100))
            }
            (None, _) => {}
            (answer, _) => return answer,
        }
    }
}

pub unsafe extern "C" fn open_queue(
    domain: *mut fid_domain,
    wanted: *mut fi_cq_attr,
    place: *mut *mut fid_cq,
    context: *mut c_void,
) -> c_int {
    let entry_bytes = match (*wanted).format {
        _ if !can_wait_on((*wanted).wait_obj) => return -Error::UNSUPPORTED.0,
        FI_CQ_FORMAT_UNSPEC | FI_CQ_FORMAT_CONTEXT => size_of::<fi_cq_entry>(),
        FI_CQ_FORMAT_MSG => size_of::<fi_cq_msg_entry>(),
        FI_CQ_FORMAT_DATA => size_of::<fi_cq_data_entry>(),
        FI_CQ_FORMAT_TAGGED => size_of::<fi_cq_tagged_entry>(),
        _ => return -Error::INVALID.0,
    };
    let ops = table!(fi_ops_cq {
        read: read,
        readfrom: read_from,
        readerr: read_error,
        sread: read_waiting,
        sreadfrom: read_from_waiting,
        signal: signal,
        strerror: describe,
    });
    let own = join(domain, |state| state.sinks.queues.insert(Queue { entry_bytes, ..Queue::default() }));
    Object { public: fid_cq { ops, ..Default::default() }, own }.hand_out(
        FI_CLASS_CQ,
        table!(fi_ops { close: close_queue }),
        context,
        place,
    );
    0
}

unsafe extern "C" fn close_queue(queue: *mut fid) -> c_int {
    leave::<fid_cq>(queue, |state, index| {
        require(!is_bound(state, |binding| binding.queue == Some(index)), Error::BUSY)?;
        state.sinks.queues.remove(index);
        Ok(())
    })
}

unsafe extern "C" fn read(queue: *mut fid_cq, into: *mut c_void, most: usize) -> isize {
    with_member(queue, |state, index| {
        if state.sinks.queues[index].entries.is_empty() || most == 0 {
            state.progress();
        }
        let readable = state.sinks.queues[index].readable();
        let Queue { entries, errors, entry_bytes, taken, .. } = &mut state.sinks.queues[index];
        if readable == 0 {
            return -if errors.is_empty() { Error::AGAIN } else { Error::AVAILABLE }.0 as isize;
        }
        let count = readable.min(most);
        *taken += count;
        for (number, entry) in entries.drain(..count).enumerate() {
            let place = into.byte_add(number * *entry_bytes);
            if *entry_bytes == size_of_val(&entry) {
                place.cast::<fi_cq_tagged_entry>().write(entry);
            } else {
                (&raw const entry).cast::<u8>().copy_to_nonoverlapping(place.cast(), *entry_bytes);
            }
        }
        count as isize
    })
}

unsafe fn without_sources(count: isize, sources: *mut u64) -> isize {
    (0..count).for_each(|number| sources.offset(number).write(ANY_ADDRESS));
    count
}

unsafe extern "C" fn read_from(
    queue: *mut fid_cq,
    into: *mut c_void,
    most: usize,
    sources: *mut u64,
) -> isize {
    without_sources(read(queue, into, most), sources)
}

unsafe extern "C" fn read_waiting(
    queue: *mut fid_cq,
    into: *mut c_void,
    most: usize,
    _: *const c_void,
    milliseconds: c_int,
) -> isize {
    let nothing = -Error::AGAIN.0 as isize;
    let take_signal =
        || with_member(queue, |state, index| std::mem::take(&mut state.sinks.queues[index].is_signalled));
    wait(milliseconds, || Some(read(queue, into, most)).filter(|&count| count != nothing || take_signal()))
        .unwrap_or(nothing)
}

unsafe extern "C" fn read_from_waiting(
    queue: *mut fid_cq,
    into: *mut c_void,
    most: usize,
    sources: *mut u64,
    condition: *const c_void,
    milliseconds: c_int,
) -> isize {
    without_sources(read_waiting(queue, into, most, condition, milliseconds), sources)
}

unsafe extern "C" fn signal(queue: *mut fid_cq) -> c_int {
    with_member(queue, |state, index| state.sinks.queues[index].is_signalled = true);
    0
}

/// The error's data is its cause, as a C string in the queue's own memory.
unsafe extern "C" fn read_error(queue: *mut fid_cq, into: *mut fi_cq_err_entry, _: u64) -> isize {
    with_member(queue, |state, index| {
        let queue = &mut state.sinks.queues[index];
        let Some((_, entry, failed)) = queue.errors.pop_front() else { return -Error::AGAIN.0 as isize };
        let fi_cq_tagged_entry { op_context, flags, len, buf, data, tag } = entry;
        queue.cause = CString::new(failed.cause).unwrap_or_default();
        let (err, olen) = (failed.error.0, failed.overflow);
        // Callers often leave the fields for a buffer of their own undefined, so that is never written to.
        let err_data = queue.cause.as_ptr().cast_mut().cast();
        into.write(fi_cq_err_entry {
            op_context,
            flags,
            len,
            buf,
            data,
            tag,
            olen,
            err,
            prov_errno: err,
            err_data,
            err_data_size: 0,
        });
        1
    })
}

unsafe extern "C" fn describe(
    _: *mut fid_cq,
    number: c_int,
    cause: *const c_void,
    into: *mut c_char,
    room: usize,
) -> *const c_char {
    let text = if cause.cast::<u8>().as_ref().is_some_and(|&first| first != 0) {
        cause.cast()
    } else {
        libc::strerror(number).cast_const()
    };
    if !into.is_null() {
        libc::snprintf(into, room, c"%s".as_ptr(), text);
    }
    text
}

pub unsafe extern "C" fn open_counter(
    domain: *mut fid_domain,
    wanted: *mut fi_cntr_attr,
    place: *mut *mut fid_cntr,
    context: *mut c_void,
) -> c_int {
    if wanted
        .as_ref()
        .is_some_and(|wanted| wanted.events != FI_CNTR_EVENTS_COMP || !can_wait_on(wanted.wait_obj))
    {
        return -Error::UNSUPPORTED.0;
    }
    let ops = table!(fi_ops_cntr {
        read: count::<false>,
        readerr: count::<true>,
        add: change::<false, true>,
        set: change::<false, false>,
        adderr: change::<true, true>,
        seterr: change::<true, false>,
        wait: wait_for_count,
    });
    let own = join(domain, |state| state.sinks.counters.insert(Counter::default()));
    let public = fid_cntr { ops, ..Default::default() };
    Object { public, own }.hand_out(FI_CLASS_CNTR, table!(fi_ops { close: close_counter }), context, place);
    0
}

unsafe extern "C" fn close_counter(counter: *mut fid) -> c_int {
    leave::<fid_cntr>(counter, |state, index| {
        require(!is_bound(state, |binding| binding.counter == Some(index)), Error::BUSY)?;
        state.sinks.counters.remove(index);
        Ok(())
    })
}

fn value(state: &mut State, index: usize, is_of_errors: bool) -> &mut u64 {
    let counter = &mut state.sinks.counters[index];
    if is_of_errors { &mut counter.errors } else { &mut counter.successes }
}

unsafe extern "C" fn count<const IS_OF_ERRORS: bool>(counter: *mut fid_cntr) -> u64 {
    with_member(counter, |state, index| {
        state.progress();
        *value(state, index, IS_OF_ERRORS)
    })
}

unsafe extern "C" fn change<const IS_OF_ERRORS: bool, const ADDS: bool>(
    counter: *mut fid_cntr,
    operand: u64,
) -> c_int {
    with_member(counter, |state, index| {
        let value = value(state, index, IS_OF_ERRORS);
        *value = if ADDS { value.wrapping_add(operand) } else { operand };
    });
    0
}

unsafe extern "C" fn wait_for_count(counter: *mut fid_cntr, threshold: u64, milliseconds: c_int) -> c_int {
    let errors = || with_member(counter, |state, index| *value(state, index, true));
    let errors_before = errors();
    let attempt = || -> Option<Result> {
        (count::<false>(counter) >= threshold)
            .then_some(Ok(()))
            .or_else(|| (errors() != errors_before).then_some(Err(Error::AVAILABLE)))
    };
    status(wait(milliseconds, attempt).unwrap_or(Err(Error(libc::ETIMEDOUT))))
}
