//! Completion queues, the shared receive queue, and queue pairs.

/// Calls an entry of a context's table, as the header's inline functions do.
macro_rules! operate {
    ($object:expr, $name:ident($($argument:expr),*)) => {
        (*(*$object).context).ops.$name.map_or(-1, |call| call($object, $($argument),*))
    };
}

mod completions;
mod pair;
mod receives;
mod route;

pub use completions::{Completion, Completions};
pub use pair::{Operation, QpAttributes, QueuePair, Work};
pub use receives::SharedQueue;
pub(crate) use route::mtu_code;
pub use route::{Destination, Policy, Route};

use crate::sys::verbs::ibv_sge;

/// The most requests that one call posts, or completions that one call takes.
pub const BATCH: usize = 16;
/// What precedes a datagram in its receive buffer.
pub const DATAGRAM_PREFIX: usize = 40;

/// Registered memory that a request reads or writes.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Span {
    pub address: usize,
    pub length: usize,
    pub key: u32,
}

impl From<Span> for ibv_sge {
    fn from(span: Span) -> Self {
        Self { addr: span.address as u64, length: span.length as u32, lkey: span.key }
    }
}
