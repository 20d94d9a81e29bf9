//! Requests, and how they end.

use crate::codes::{Result, WEFT_NOT_YET, WEFT_OK, array, check_array, check_size, given, guard, wrong};
use crate::worker::weft_worker;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::Duration;
use weftline::Worker;
use weftline::raw::{Engine, Outcome, Started};

/// A send or receive under way. It ends in weft_wait, weft_wait_any or weft_test, and is stale from then on.
pub type weft_request = u64;

/// A message that a matched probe has taken out of matching.
pub type weft_message = u64;

/// No request, and no message.
pub const WEFT_NULL: u64 = 0;

/// What was received or sent, or what a probe found. Every call takes null for it.
#[repr(C)]
pub struct weft_status {
    pub size: usize,
    pub source: u32,
    pub tag: i32,
    /// The bytes moved, or for a probe the message's length.
    pub length: usize,
}

#[inline(always)]
pub(crate) fn engine(worker: &mut Worker) -> &mut Engine {
    // SAFETY: the engine is never replaced, and only collectives, which end their own, make requests of the safe API.
    unsafe { worker.engine() }
}

#[inline(always)]
pub(crate) fn outcome(engine: &mut Engine, started: Started) -> Option<Outcome> {
    match started {
        Started::Done(outcome) => Some(outcome),
        Started::Pending(handle) => engine.take(handle),
    }
}

/// A status whose size has been checked. That comes first, so that no message is lost to a bad one.
pub(crate) struct Report<'a>(Option<&'a mut weft_status>);

impl<'a> Report<'a> {
    #[inline(always)]
    pub fn to(status: Option<&'a mut weft_status>) -> Result<Self> {
        status.iter().try_for_each(|status| check_size::<weft_status>(status.size)).map(|()| Self(status))
    }

    #[inline(always)]
    pub fn tell(self, outcome: Outcome, worker: &Worker) -> Result {
        if let Some(status) = self.0 {
            (status.source, status.tag, status.length) = (outcome.rank, outcome.tag, outcome.length);
        }
        outcome.failure.map_or(Ok(WEFT_OK), |failure| Err(worker.error(failure, &outcome).into()))
    }

    #[inline(always)]
    pub fn wait(self, started: Started, worker: &mut Worker) -> Result {
        let ended = match started {
            Started::Done(ended) => ended,
            // SAFETY: the request is one of the C API's, and no handle names it any more.
            Started::Pending(handle) => unsafe { worker.wait_for_request(handle) },
        };
        self.tell(ended, worker)
    }
}

/// Waits for a request to end.
#[unsafe(no_mangle)]
pub extern "C" fn weft_wait(
    worker: Option<&mut weft_worker>,
    request: weft_request,
    status: Option<&mut weft_status>,
) -> c_int {
    guard(|| {
        let (worker, report) = (given(worker, "worker")?, Report::to(status)?);
        let started = worker.handles.request(request)?;
        worker.handles.remove(request);
        report.wait(started, worker.inner()?)
    })
}

/// Waits for one of several requests to end, and stores its index. Null ones among them are passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_wait_any(
    worker: Option<&mut weft_worker>,
    requests: *const weft_request,
    count: usize,
    index: Option<&mut MaybeUninit<usize>>,
    status: Option<&mut weft_status>,
) -> c_int {
    guard(|| {
        let (worker, index, report) = (given(worker, "worker")?, given(index, "index")?, Report::to(status)?);
        // SAFETY: there are that many.
        let requests = unsafe { array(requests, count) }?;
        let active = requests.iter().enumerate().filter(|&(_, &request)| request != WEFT_NULL);
        let active = active
            .map(|(index, &request)| Ok((index, worker.handles.request(request)?)))
            .collect::<Result<Vec<_>>>()?;
        active.first().ok_or_else(|| wrong("every request is null"))?;
        let any_ended = |engine: &mut Engine| {
            active.iter().find_map(|&(index, started)| Some((index, outcome(engine, started)?)))
        };
        // SAFETY: it takes only requests of the C API.
        let (first, ended) = unsafe { worker.inner()?.block_on(any_ended) };
        worker.handles.remove(requests[*index.write(first)]);
        report.tell(ended, worker.inner()?)
    })
}

/// Waits until some of several requests are complete, and stores their indices and how many they are. weft_wait then ends
/// each of those at once. Null ones are passed over. It gives WEFT_NOT_YET after `timeout_ms`, unless that is negative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_wait_some(
    worker: Option<&mut weft_worker>,
    requests: *const weft_request,
    count: usize,
    timeout_ms: i64,
    indices: *mut usize,
    found: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guard(|| {
        let (worker, found) = (given(worker, "worker")?, given(found, "argument `found`")?);
        check_array(indices, count)?;
        // SAFETY: there are that many.
        let requests = unsafe { array(requests, count) }?;
        let active: Vec<_> = (0..count).filter(|&index| requests[index] != WEFT_NULL).collect();
        active.first().ok_or_else(|| wrong("every request is null"))?;
        let handle = |&index: &usize| match worker.handles.request(requests[index])? {
            Started::Pending(handle) => Ok(Some(handle)),
            Started::Done(_) => Ok(None),
        };
        let handles = active.iter().map(handle).collect::<Result<Vec<_>>>()?;
        let timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
        // SAFETY: it takes only requests of the C API, and each is given its outcome.
        let ended = unsafe { worker.inner()?.wait_for_some(&handles, timeout) };
        for (place, &(index, outcome)) in ended.iter().enumerate() {
            if let Some(outcome) = outcome {
                worker.handles.end(requests[active[index]], outcome);
            }
            // SAFETY: there is room for an index for each request.
            unsafe { indices.add(place).write(active[index]) };
        }
        Ok(if *found.write(ended.len()) == 0 { WEFT_NOT_YET } else { WEFT_OK })
    })
}

/// Makes progress, and ends the request if it is complete. Otherwise it gives WEFT_NOT_YET.
#[unsafe(no_mangle)]
pub extern "C" fn weft_test(
    worker: Option<&mut weft_worker>,
    request: weft_request,
    status: Option<&mut weft_status>,
) -> c_int {
    guard(|| {
        let (worker, report) = (given(worker, "worker")?, Report::to(status)?);
        let started = worker.handles.request(request)?;
        worker.inner()?.progress();
        let Some(ended) = outcome(engine(worker.inner()?), started) else { return Ok(WEFT_NOT_YET) };
        worker.handles.remove(request);
        report.tell(ended, worker.inner()?)
    })
}

/// Asks a request to end early. Unless it had matched, waiting for it gives WEFT_ERR_CANCELLED.
#[unsafe(no_mangle)]
pub extern "C" fn weft_cancel(worker: Option<&mut weft_worker>, request: weft_request) -> c_int {
    guard(|| {
        let worker = given(worker, "worker")?;
        if let Started::Pending(handle) = worker.handles.request(request)? {
            engine(worker.inner()?).cancel(handle);
        }
        Ok(WEFT_OK)
    })
}
