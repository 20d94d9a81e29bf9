//! libfabric's flags at their full width, and its error numbers.

use crate::sys;

macro_rules! widen {
    ($($name:ident)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "the bindings give each the narrowest type that holds it")]
        pub const $name: u64 = sys::$name as u64;
    )*};
}

widen! {
    FI_MSG FI_RMA FI_TAGGED FI_ATOMIC FI_READ FI_WRITE FI_RECV FI_SEND FI_REMOTE_READ FI_REMOTE_WRITE FI_DIRECTED_RECV
    FI_MULTI_RECV FI_REMOTE_CQ_DATA FI_LOCAL_COMM FI_REMOTE_COMM FI_PEEK FI_CLAIM FI_DISCARD FI_INJECT FI_COMPLETION
    FI_SELECTIVE_COMPLETION FI_MATCH_COMPLETE FI_COMMIT_COMPLETE FI_FETCH_ATOMIC FI_COMPARE_ATOMIC FI_SYNC_ERR FI_EVENT
    FI_ORDER_SAS FI_ORDER_RAR FI_ORDER_RAW FI_ORDER_WAR FI_ORDER_WAW FI_ORDER_RMA_RAR FI_ORDER_RMA_RAW FI_ORDER_RMA_WAR
    FI_ORDER_RMA_WAW FI_ORDER_ATOMIC_RAR FI_ORDER_ATOMIC_RAW FI_ORDER_ATOMIC_WAR FI_ORDER_ATOMIC_WAW
}

/// Not libfabric's: the operation is one of the `inject` calls, which have no completion unless they fail.
pub const SILENT: u64 = 1 << 63;
pub const ANY_ADDRESS: u64 = u64::MAX;

/// An `errno`, or one of libfabric's own numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Error(pub i32);

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    pub const AGAIN: Self = Self(libc::EAGAIN);
    pub const BUSY: Self = Self(libc::EBUSY);
    pub const INVALID: Self = Self(libc::EINVAL);
    pub const UNSUPPORTED: Self = Self(libc::ENOSYS);
    pub const TOO_LONG: Self = Self(libc::EMSGSIZE);
    pub const UNREACHABLE: Self = Self(libc::EHOSTUNREACH);
    pub const CANCELLED: Self = Self(libc::ECANCELED);
    pub const AVAILABLE: Self = Self(sys::FI_EAVAIL as i32);
    pub const BAD_FLAGS: Self = Self(sys::FI_EBADFLAGS as i32);
    pub const BAD_STATE: Self = Self(sys::FI_EOPBADSTATE as i32);
    pub const TOO_SMALL: Self = Self(sys::FI_ETOOSMALL as i32);
    pub const TRUNCATED: Self = Self(sys::FI_ETRUNC as i32);
}

pub fn require(holds: bool, error: Error) -> Result {
    if holds { Ok(()) } else { Err(error) }
}
