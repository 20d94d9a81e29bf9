//! The calls for atomic operations.

use super::memory::Place;
use super::messages::{Any, Bytes, Ep, Flags, INJECTED, forms};
use super::object::{status, table, with_session};
use crate::flags::*;
use crate::one_sided::{Access, Atomic, Form, LARGEST_ATOMIC, Transfer};
use crate::pieces::Pieces;
use crate::requests::Operation;
use crate::sys::{FI_ATOMIC_READ, fi_atomic_attr, fi_ioc, fi_msg_atomic, fi_ops_atomic, fid_domain};
use std::ffi::c_int;
use std::ptr::{null, null_mut};

/// Pieces that count elements, and how many pieces there are.
type Elements = (*const fi_ioc, usize);
const NONE: Elements = (null(), 0);

fn element_bytes(form: Form, datatype: u32, operation: u32) -> Result<usize> {
    Atomic::element_bytes(form, operation, datatype).ok_or(Error(libc::EOPNOTSUPP))
}

/// The buffers are the operand, what is compared, and the result.
unsafe fn atomic(
    ep: Ep,
    form: Form,
    buffers: [Elements; 3],
    (peer, address, key): Place,
    (datatype, code): (u32, u32),
    context: Any,
    flags: Flags,
) -> isize {
    with_session(ep, |session| {
        let unit = element_bytes(form, datatype, code)?;
        let [operand, compared, result] =
            buffers.map(|(first, count)| Pieces::many(first.cast(), count, unit));
        let (operand, compared, result) =
            (if code == FI_ATOMIC_READ { Pieces::default() } else { operand? }, compared?, result?);
        let length = if code == FI_ATOMIC_READ { result.length } else { operand.length };
        require(length <= LARGEST_ATOMIC, Error::TOO_LONG)?;
        let sort = FI_ATOMIC | if form == Form::Write { FI_WRITE } else { FI_READ };
        let operation = Operation { context, sort, flags: flags.or(session.endpoint.transmit_flags) };
        let (length, fetches) = (length as u64, (form != Form::Write).into());
        let access = Access {
            key,
            address,
            length,
            fetches,
            operation: code as u8,
            datatype: datatype as u8,
            ..Access::default()
        };
        session.access(peer, |peer| Transfer {
            operation,
            peer,
            access,
            operands: [operand, compared],
            result,
        })
    })
}

/// The same for buffers of one piece each, which are null where the form has none.
unsafe fn plain(
    ep: Ep,
    form: Form,
    (starts, count): ([Bytes; 3], usize),
    place: Place,
    what: (u32, u32),
    context: Any,
    flags: Flags,
) -> isize {
    let pieces = starts.map(|start| fi_ioc { addr: start.cast_mut(), count });
    let buffers =
        pieces.each_ref().map(|piece| (std::ptr::from_ref(piece), usize::from(!piece.addr.is_null())));
    atomic(ep, form, buffers, place, what, context, flags)
}

unsafe fn described(
    ep: Ep,
    form: Form,
    call: *const fi_msg_atomic,
    [compared, result]: [Elements; 2],
    flags: u64,
) -> isize {
    let fi_msg_atomic { msg_iov, iov_count, addr, rma_iov, rma_iov_count, datatype, op, context, .. } = *call;
    if rma_iov_count != 1 || flags & FI_REMOTE_CQ_DATA != 0 {
        return -Error::INVALID.0 as isize;
    }
    let (operand, place) = (
        if op == FI_ATOMIC_READ { NONE } else { (msg_iov, iov_count) },
        (addr, (*rma_iov).addr, (*rma_iov).key),
    );
    atomic(ep, form, [operand, compared, result], place, (datatype, op), context, Flags::Own(flags))
}

unsafe extern "C" fn is_valid<const FORM: usize>(
    _: Ep,
    datatype: u32,
    operation: u32,
    most: *mut usize,
) -> c_int {
    let form = [Form::Write, Form::Fetch, Form::Compare][FORM];
    status(element_bytes(form, datatype, operation).map(|bytes| most.write(LARGEST_ATOMIC / bytes)))
}

pub unsafe extern "C" fn query(
    _: *mut fid_domain,
    datatype: u32,
    operation: u32,
    answer: *mut fi_atomic_attr,
    flags: u64,
) -> c_int {
    let form = match flags {
        0 => Form::Write,
        FI_FETCH_ATOMIC => Form::Fetch,
        FI_COMPARE_ATOMIC => Form::Compare,
        _ => return -libc::EOPNOTSUPP,
    };
    status(
        element_bytes(form, datatype, operation)
            .map(|size| answer.write(fi_atomic_attr { count: LARGEST_ATOMIC / size, size })),
    )
}

pub fn calls() -> *mut fi_ops_atomic {
    use {Flags::*, Form::*};
    forms! {
        write(ep: Ep, from: Bytes, count: usize, _: Any, peer: u64, address: u64, key: u64, datatype: u32, op: u32, context: Any) =>
            plain(ep, Write, ([from, null(), null()], count), (peer, address, key), (datatype, op), context, Default(0));
        writev(ep: Ep, from: *const fi_ioc, _: *mut Any, count: usize, peer: u64, address: u64, key: u64, datatype: u32, op: u32,
            context: Any) =>
            atomic(ep, Write, [(from, count), NONE, NONE], (peer, address, key), (datatype, op), context, Default(0));
        writemsg(ep: Ep, call: *const fi_msg_atomic, flags: u64) => described(ep, Write, call, [NONE; 2], flags);
        inject(ep: Ep, from: Bytes, count: usize, peer: u64, address: u64, key: u64, datatype: u32, op: u32) =>
            plain(ep, Write, ([from, null(), null()], count), (peer, address, key), (datatype, op), null_mut(), Own(INJECTED));
        fetch(ep: Ep, from: Bytes, count: usize, _: Any, into: Any, _: Any, peer: u64, address: u64, key: u64, datatype: u32,
            op: u32, context: Any) =>
            plain(ep, Fetch, ([from, null(), into], count), (peer, address, key), (datatype, op), context, Default(0));
        fetchv(ep: Ep, from: *const fi_ioc, _: *mut Any, count: usize, into: *mut fi_ioc, _: *mut Any, results: usize, peer: u64,
            address: u64, key: u64, datatype: u32, op: u32, context: Any) =>
            atomic(ep, Fetch, [(from, count), NONE, (into, results)], (peer, address, key), (datatype, op), context, Default(0));
        fetchmsg(ep: Ep, call: *const fi_msg_atomic, into: *mut fi_ioc, _: *mut Any, results: usize, flags: u64) =>
            described(ep, Fetch, call, [NONE, (into, results)], flags);
        compare(ep: Ep, from: Bytes, count: usize, _: Any, expected: Bytes, _: Any, into: Any, _: Any, peer: u64, address: u64,
            key: u64, datatype: u32, op: u32, context: Any) =>
            plain(ep, Compare, ([from, expected, into], count), (peer, address, key), (datatype, op), context, Default(0));
        comparev(ep: Ep, from: *const fi_ioc, _: *mut Any, count: usize, expected: *const fi_ioc, _: *mut Any, expectations: usize,
            into: *mut fi_ioc, _: *mut Any, results: usize, peer: u64, address: u64, key: u64, datatype: u32, op: u32,
            context: Any) => {
            let buffers = [(from, count), (expected, expectations), (into, results)];
            atomic(ep, Compare, buffers, (peer, address, key), (datatype, op), context, Default(0))
        };
        comparemsg(ep: Ep, call: *const fi_msg_atomic, expected: *const fi_ioc, _: *mut Any, expectations: usize, into: *mut fi_ioc,
            _: *mut Any, results: usize, flags: u64) =>
            described(ep, Compare, call, [(expected, expectations), (into, results)], flags);
    }
    table!(fi_ops_atomic {
        write: write,
        writev: writev,
        writemsg: writemsg,
        inject: inject,
        readwrite: fetch,
        readwritev: fetchv,
        readwritemsg: fetchmsg,
        compwrite: compare,
        compwritev: comparev,
        compwritemsg: comparemsg,
        writevalid: is_valid::<0>,
        readwritevalid: is_valid::<1>,
        compwritevalid: is_valid::<2>,
    })
}
