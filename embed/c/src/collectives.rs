//! The collectives of a group.

use crate::codes::{Result, WEFT_OK, array, check_array, given, guard, wrong};
use crate::groups::{index, weft_group};
use crate::operators::reduction;
use crate::worker::weft_worker;
use std::ffi::{c_int, c_void};
use weftline::Group;
use weftline::raw::coll::schedule::{Blocks, Collective};
use weftline::raw::coll::{Call, Reducer};

/// The bytes of a block for each member, at the root or with `None` anywhere.
fn all(group: &Group, root: Option<u32>, length: usize) -> usize {
    if root.is_none_or(|root| root == group.rank().0) {
        length.saturating_mul(group.size() as usize)
    } else {
        0
    }
}

/// A collective, the bytes of its input and of its output, and its reducer.
type Described = (Collective, [usize; 2], Option<Reducer>);

#[inline(always)]
unsafe fn run(
    (worker, group): (Option<&mut weft_worker>, Option<&mut weft_group>),
    (input, output): (*const c_void, *mut c_void),
    describe: impl FnOnce(&Group) -> Result<Described>,
) -> c_int {
    guard(|| {
        let (worker, group) = (given(worker, "worker")?.inner()?, &mut given(group, "group")?.0);
        let (collective, [input_bytes, output_bytes], reducer) = describe(group)?;
        let call = Call { collective, input: input.cast(), output: output.cast(), reducer };
        check_array(call.input, input_bytes)?;
        check_array(call.output, output_bytes)?;
        // SAFETY: the roots and tables have been checked, and the caller has that many bytes.
        unsafe { group.run(worker, &call) }?;
        Ok(WEFT_OK)
    })
}

/// Returns once every member has called it.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_barrier(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
) -> c_int {
    guard(|| Ok(given(group, "group")?.0.barrier(given(worker, "worker")?.inner()?).map(|()| WEFT_OK)?))
}

/// Makes the bytes on every member what they are on the root.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_broadcast(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    bytes: *mut c_void,
    length: usize,
    root: u32,
) -> c_int {
    let describe =
        |group: &Group| Ok((Collective::Broadcast { root: index(group, root)?, length }, [0, length], None));
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (bytes, bytes), describe) }
}

/// Gives the reducer, and the bytes of `count` elements.
fn reducer(operation: c_int, datatype: c_int, count: usize) -> Result<(Option<Reducer>, usize)> {
    let (reduction, bytes) = reduction(operation, datatype)?;
    let reducer = Reducer::own(reduction)
        .ok_or_else(|| wrong("a collective cannot use WEFT_OP_REPLACE, which is only for windows"))?;
    Ok((Some(reducer), count.saturating_mul(bytes)))
}

/// Makes each of `count` elements of every member's `result` the reduction of all members' `own`, with the same bits on
/// each. The two may be the same buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_allreduce(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    operation: c_int,
    datatype: c_int,
    own: *const c_void,
    result: *mut c_void,
    count: usize,
) -> c_int {
    let describe = |_: &Group| {
        let (reducer, length) = reducer(operation, datatype, count)?;
        Ok((Collective::Allreduce { length }, [length; 2], reducer))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (own, result), describe) }
}

/// The same, but only the root has a result. Elsewhere that may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_reduce(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    operation: c_int,
    datatype: c_int,
    own: *const c_void,
    result: *mut c_void,
    count: usize,
    root: u32,
) -> c_int {
    let describe = |group: &Group| {
        let (reducer, length) = reducer(operation, datatype, count)?;
        let result_bytes = if root == group.rank().0 { length } else { 0 };
        Ok((Collective::Reduce { root: index(group, root)?, length }, [length, result_bytes], reducer))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (own, result), describe) }
}

/// Reduces `count` elements for each member in every member's `blocks`, and gives each its part of the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_reduce_scatter(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    operation: c_int,
    datatype: c_int,
    blocks: *const c_void,
    result: *mut c_void,
    count: usize,
) -> c_int {
    let describe = |group: &Group| {
        let (reducer, length) = reducer(operation, datatype, count)?;
        Ok((
            Collective::ReduceScatter { blocks: Blocks::Even(length) },
            [all(group, None, length), length],
            reducer,
        ))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (blocks, result), describe) }
}

/// Puts the `length` bytes of each member's `own` in the root's `blocks`, by rank. Elsewhere that may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_gather(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    own: *const c_void,
    blocks: *mut c_void,
    length: usize,
    root: u32,
) -> c_int {
    let describe = |group: &Group| {
        let gather = Collective::Gather { root: index(group, root)?, blocks: Blocks::Even(length) };
        Ok((gather, [length, all(group, Some(root), length)], None))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (own, blocks), describe) }
}

/// The reverse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_scatter(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    blocks: *const c_void,
    own: *mut c_void,
    length: usize,
    root: u32,
) -> c_int {
    let describe = |group: &Group| {
        let scatter = Collective::Scatter { root: index(group, root)?, blocks: Blocks::Even(length) };
        Ok((scatter, [all(group, Some(root), length), length], None))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (blocks, own), describe) }
}

/// As weft_gather, but every member gets the blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_allgather(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    own: *const c_void,
    blocks: *mut c_void,
    length: usize,
) -> c_int {
    let describe = |group: &Group| {
        Ok((Collective::Allgather { blocks: Blocks::Even(length) }, [length, all(group, None, length)], None))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (own, blocks), describe) }
}

/// `sent` has `length` bytes for each member, and `received` gets as many from each, by rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_alltoall(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    sent: *const c_void,
    received: *mut c_void,
    length: usize,
) -> c_int {
    let alltoall = Collective::Alltoall { sent: Blocks::Even(length), received: Blocks::Even(length) };
    // SAFETY: the promise is the same.
    unsafe {
        run((worker, group), (sent, received), |group| Ok((alltoall, [all(group, None, length); 2], None)))
    }
}

/// The same with a length for each member at both ends. Blocks follow each other, and may be empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_alltoallv(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    sent: *const c_void,
    sent_lengths: *const usize,
    received: *mut c_void,
    received_lengths: *const usize,
) -> c_int {
    let table = |group: &Group, lengths| -> Result<_> {
        // SAFETY: there is one for each member.
        let lengths = unsafe { array(lengths, group.size() as usize) }?;
        let total = lengths.iter().try_fold(0, |total: usize, &length| total.checked_add(length));
        let total = total.ok_or_else(|| wrong("the sum of the lengths overflows size_t"))?;
        Ok((Blocks::packed(lengths.iter().copied()), total))
    };
    let describe = |group: &Group| {
        let ((sent, sent_bytes), (received, received_bytes)) =
            (table(group, sent_lengths)?, table(group, received_lengths)?);
        Ok((Collective::Alltoall { sent, received }, [sent_bytes, received_bytes], None))
    };
    // SAFETY: the promise is the same.
    unsafe { run((worker, group), (sent, received), describe) }
}
