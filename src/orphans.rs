//! Requests that were dropped before they ended.

use crossbeam::queue::SegQueue;
use std::sync::Arc;
use weftline_pml::Handle;

/// A request that was dropped before it ended, with the buffer that it may still use.
pub(crate) struct Orphan {
    pub handle: Handle,
    pub is_receive: bool,
    pub _buffer: Box<dyn Send>,
}

/// Where a worker's dropped requests wait for their end.
#[derive(Clone, Default)]
pub(crate) struct Orphans(pub Arc<SegQueue<Orphan>>);
