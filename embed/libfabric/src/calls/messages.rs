//! The calls for messages, tagged and untagged. Each short form is the long one with some arguments left out.

use super::object::{table, with_session};
use crate::flags::*;
use crate::messages::{TAG_BITS, UNTAGGED, pattern};
use crate::pieces::Pieces;
use crate::requests::Operation;
use crate::sys::{fi_msg, fi_msg_tagged, fi_ops_msg, fi_ops_tagged, fid_ep, iovec};
use std::ffi::c_void;
use std::ptr::null_mut;

/// The flags of a call: its own, or else the endpoint's together with these.
#[derive(Clone, Copy)]
pub enum Flags {
    Own(u64),
    Default(u64),
}

pub const INJECTED: u64 = FI_INJECT | SILENT;

impl Flags {
    #[inline(always)]
    pub fn or(self, default: u64) -> u64 {
        match self {
            Self::Own(flags) => flags,
            Self::Default(flags) => flags | default,
        }
    }
}

/// Defines calls from their arguments and one expression each.
macro_rules! forms {
    ($($name:ident($($argument:tt: $type:ty),*) => $body:expr;)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> isize {
            $body
        }
    )*};
}
pub(super) use forms;

pub type Ep = *mut fid_ep;
pub type Any = *mut c_void;
pub type Bytes = *const c_void;

#[inline(always)]
pub unsafe fn one(start: Bytes, length: usize) -> Result<Pieces> {
    Ok(Pieces::one(start, length))
}

#[inline(always)]
unsafe fn send(
    ep: Ep,
    pieces: Result<Pieces>,
    (to, tag, data): (u64, Option<u64>, u64),
    context: Any,
    flags: Flags,
) -> isize {
    with_session(ep, |session| {
        require(tag.is_none_or(|tag| tag <= TAG_BITS), Error::INVALID)?;
        let sort = FI_SEND | if tag.is_some() { FI_TAGGED } else { FI_MSG };
        let operation = Operation { context, sort, flags: flags.or(session.endpoint.transmit_flags) };
        session.endpoint.has_only_tags &= tag.is_some();
        session.send(operation, pieces?, to, tag.unwrap_or(UNTAGGED), data)
    })
}

unsafe fn receive(ep: Ep, pieces: Result<Pieces>, from: u64, context: Any, flags: Flags) -> isize {
    with_session(ep, |session| {
        let operation =
            Operation { context, sort: FI_MSG | FI_RECV, flags: flags.or(session.endpoint.receive_flags) };
        session.receive_untagged(operation, pieces?, from)
    })
}

#[inline(always)]
unsafe fn receive_tagged(
    ep: Ep,
    pieces: Result<Pieces>,
    (from, tag, ignore): (u64, u64, u64),
    context: Any,
    flags: Flags,
) -> isize {
    with_session(ep, |session| {
        require(tag & !ignore <= TAG_BITS, Error::INVALID)?;
        let operation =
            Operation { context, sort: FI_TAGGED | FI_RECV, flags: flags.or(session.endpoint.receive_flags) };
        // The address of a claimed message's receive means nothing.
        let is_claimed = operation.flags & (FI_PEEK | FI_CLAIM) == FI_CLAIM;
        let pattern = pattern(tag & TAG_BITS, ignore, if is_claimed { None } else { session.source(from)? });
        if operation.flags & (FI_PEEK | FI_CLAIM) != 0 {
            return session.peek_or_claim(operation, pieces?, pattern);
        }
        session.receive(operation, pieces?, pattern);
        Ok(())
    })
}

pub fn untagged_calls() -> *mut fi_ops_msg {
    use Flags::{Default, Own};
    forms! {
        recv(ep: Ep, into: Any, length: usize, _: Any, from: u64, context: Any) =>
            receive(ep, one(into, length), from, context, Default(0));
        recvv(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, from: u64, context: Any) =>
            receive(ep, Pieces::many(pieces, count, 1), from, context, Default(0));
        recvmsg(ep: Ep, call: *const fi_msg, flags: u64) => {
            let fi_msg { msg_iov, iov_count, addr, context, .. } = *call;
            receive(ep, Pieces::many(msg_iov, iov_count, 1), addr, context, Own(flags))
        };
        plain(ep: Ep, from: Bytes, length: usize, _: Any, to: u64, context: Any) =>
            send(ep, one(from, length), (to, None, 0), context, Default(0));
        sendv(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, to: u64, context: Any) =>
            send(ep, Pieces::many(pieces, count, 1), (to, None, 0), context, Default(0));
        sendmsg(ep: Ep, call: *const fi_msg, flags: u64) => {
            let fi_msg { msg_iov, iov_count, addr, context, data, .. } = *call;
            send(ep, Pieces::many(msg_iov, iov_count, 1), (addr, None, data), context, Own(flags))
        };
        inject(ep: Ep, from: Bytes, length: usize, to: u64) =>
            send(ep, one(from, length), (to, None, 0), null_mut(), Own(INJECTED));
        senddata(ep: Ep, from: Bytes, length: usize, _: Any, data: u64, to: u64, context: Any) =>
            send(ep, one(from, length), (to, None, data), context, Default(FI_REMOTE_CQ_DATA));
        injectdata(ep: Ep, from: Bytes, length: usize, data: u64, to: u64) =>
            send(ep, one(from, length), (to, None, data), null_mut(), Own(INJECTED | FI_REMOTE_CQ_DATA));
    }
    table!(fi_ops_msg {
        recv: recv,
        recvv: recvv,
        recvmsg: recvmsg,
        send: plain,
        sendv: sendv,
        sendmsg: sendmsg,
        inject: inject,
        senddata: senddata,
        injectdata: injectdata,
    })
}

pub fn tagged_calls() -> *mut fi_ops_tagged {
    use Flags::{Default, Own};
    forms! {
        recv(ep: Ep, into: Any, length: usize, _: Any, from: u64, tag: u64, ignore: u64, context: Any) =>
            receive_tagged(ep, one(into, length), (from, tag, ignore), context, Default(0));
        recvv(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, from: u64, tag: u64, ignore: u64, context: Any) =>
            receive_tagged(ep, Pieces::many(pieces, count, 1), (from, tag, ignore), context, Default(0));
        recvmsg(ep: Ep, call: *const fi_msg_tagged, flags: u64) => {
            let fi_msg_tagged { msg_iov, iov_count, addr, tag, ignore, context, .. } = *call;
            let count = if flags & (FI_PEEK | FI_DISCARD) != 0 { 0 } else { iov_count };
            receive_tagged(ep, Pieces::many(msg_iov, count, 1), (addr, tag, ignore), context, Own(flags))
        };
        plain(ep: Ep, from: Bytes, length: usize, _: Any, to: u64, tag: u64, context: Any) =>
            send(ep, one(from, length), (to, Some(tag), 0), context, Default(0));
        sendv(ep: Ep, pieces: *const iovec, _: *mut Any, count: usize, to: u64, tag: u64, context: Any) =>
            send(ep, Pieces::many(pieces, count, 1), (to, Some(tag), 0), context, Default(0));
        sendmsg(ep: Ep, call: *const fi_msg_tagged, flags: u64) => {
            let fi_msg_tagged { msg_iov, iov_count, addr, tag, context, data, .. } = *call;
            send(ep, Pieces::many(msg_iov, iov_count, 1), (addr, Some(tag), data), context, Own(flags))
        };
        inject(ep: Ep, from: Bytes, length: usize, to: u64, tag: u64) =>
            send(ep, one(from, length), (to, Some(tag), 0), null_mut(), Own(INJECTED));
        senddata(ep: Ep, from: Bytes, length: usize, _: Any, data: u64, to: u64, tag: u64, context: Any) =>
            send(ep, one(from, length), (to, Some(tag), data), context, Default(FI_REMOTE_CQ_DATA));
        injectdata(ep: Ep, from: Bytes, length: usize, data: u64, to: u64, tag: u64) =>
            send(ep, one(from, length), (to, Some(tag), data), null_mut(), Own(INJECTED | FI_REMOTE_CQ_DATA));
    }
    table!(fi_ops_tagged {
        recv: recv,
        recvv: recvv,
        recvmsg: recvmsg,
        send: plain,
        sendv: sendv,
        sendmsg: sendmsg,
        inject: inject,
        senddata: senddata,
        injectdata: injectdata,
    })
}
