//! The calls that read and write a peer's memory.

use super::messages::{Any, Bytes, Ep, Flags, INJECTED, forms, one};
use super::object::{table, with_session};
use crate::flags::*;
use crate::one_sided::{Access, Transfer};
use crate::pieces::Pieces;
use crate::requests::Operation;
use crate::sys::{FI_ATOMIC_READ, FI_ATOMIC_WRITE, FI_UINT8, fi_msg_rma, fi_ops_rma, iovec};
use std::ptr::null_mut;

/// The peer, the address in its memory, and the key.
pub type Place = (u64, u64, u64);

/// `way` is `FI_READ` or `FI_WRITE`.
unsafe fn access(
    ep: Ep,
    way: u64,
    pieces: Result<Pieces>,
    (peer, address, key): Place,
    data: u64,
    context: Any,
    flags: Flags,
) -> isize {
    with_session(ep, |session| {
        let (pieces, none, reads) = (pieces?, Pieces::default(), way == FI_READ);
        let operation =
            Operation { context, sort: FI_RMA | way, flags: flags.or(session.endpoint.transmit_flags) };
        let access = Access {
            key,
            address,
            length: pieces.length as u64,
            data: data as u32,
            has_data: (!reads && operation.flags & FI_REMOTE_CQ_DATA != 0).into(),
            fetches: reads.into(),
            operation: if reads { FI_ATOMIC_READ } else { FI_ATOMIC_WRITE } as u8,
            datatype: FI_UINT8 as u8,
        };
        let (source, result) = if reads { (none, pieces) } else { (pieces, none) };
        session.access(peer, |peer| Transfer { operation, peer, access, operands: [source, none], result })
    })
}

unsafe fn access_described(ep: Ep, way: u64, call: *const fi_msg_rma, flags: u64) -> isize {
    let fi_msg_rma { msg_iov, iov_count, addr, rma_iov, rma_iov_count, context, data, .. } = *call;
    if rma_iov_count != 1 {
        return -Error::INVALID.0 as isize;
    }
    let place = (addr, (*rma_iov).addr, (*rma_iov).key);
    access(ep, way, Pieces::many(msg_iov, iov_count, 1), place, data, context, Flags::Own(flags))
}

pub fn calls() -> *mut fi_ops_rma {
    use Flags::{Default, Own};
    forms! {
        read(ep: Ep, into: Any, length: usize, _: Any, peer: u64, address: u64, key: u64, context: Any) =>
            access(ep, FI_READ, one(into, length), (peer, address, key), 0, context, Default(0));
        readv(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, peer: u64, address: u64, key: u64, context: Any) =>
            access(ep, FI_READ, Pieces::many(pieces, count, 1), (peer, address, key), 0, context, Default(0));
        readmsg(ep: Ep, call: *const fi_msg_rma, flags: u64) => access_described(ep, FI_READ, call, flags);
        write(ep: Ep, from: Bytes, length: usize, _: Any, peer: u64, address: u64, key: u64, context: Any) =>
            access(ep, FI_WRITE, one(from, length), (peer, address, key), 0, context, Default(0));
        writev(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, peer: u64, address: u64, key: u64, context: Any) =>
            access(ep, FI_WRITE, Pieces::many(pieces, count, 1), (peer, address, key), 0, context, Default(0));
        writemsg(ep: Ep, call: *const fi_msg_rma, flags: u64) => access_described(ep, FI_WRITE, call, flags);
        inject(ep: Ep, from: Bytes, length: usize, peer: u64, address: u64, key: u64) =>
            access(ep, FI_WRITE, one(from, length), (peer, address, key), 0, null_mut(), Own(INJECTED));
        writedata(ep: Ep, from: Bytes, length: usize, _: Any, data: u64, peer: u64, address: u64, key: u64, context: Any) =>
            access(ep, FI_WRITE, one(from, length), (peer, address, key), data, context, Default(FI_REMOTE_CQ_DATA));
        injectdata(ep: Ep, from: Bytes, length: usize, data: u64, peer: u64, address: u64, key: u64) =>
            access(ep, FI_WRITE, one(from, length), (peer, address, key), data, null_mut(), Own(INJECTED | FI_REMOTE_CQ_DATA));
    }
    table!(fi_ops_rma {
        read: read,
        readv: readv,
        readmsg: readmsg,
        write: write,
        writev: writev,
        writemsg: writemsg,
        inject: inject,
        writedata: writedata,
        injectdata: injectdata,
    })
}
