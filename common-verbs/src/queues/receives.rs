//! Posting receive buffers, and the queue that several pairs take them from.

use super::{BATCH, Span};
use crate::Device;
use crate::sys::verbs::*;
use crate::sys::{Owned, check};
use std::io;
use std::ptr::null_mut;
use std::sync::Arc;

/// Chains receives in batches, and hands each chain to `post`.
pub(super) fn post_receives(
    buffers: impl Iterator<Item = (u64, Span)>,
    mut post: impl FnMut(*mut ibv_recv_wr) -> i32,
) -> io::Result<()> {
    let mut buffers = buffers.peekable();
    while buffers.peek().is_some() {
        let (mut chain, mut first) = ([(ibv_recv_wr::default(), ibv_sge::default()); BATCH], null_mut());
        for ((request, piece), (id, span)) in chain.iter_mut().zip(&mut buffers) {
            *piece = span.into();
            *request = ibv_recv_wr { wr_id: id, next: first, sg_list: piece, num_sge: 1 };
            first = request;
        }
        check(post(first))?;
    }
    Ok(())
}

/// Receive buffers for any number of queue pairs.
pub struct SharedQueue(pub(super) Arc<Owned<ibv_srq>>);

impl SharedQueue {
    /// A queue for `size` buffers.
    pub fn new(device: &Device, size: usize) -> io::Result<Self> {
        let mut wanted = ibv_srq_init_attr::default();
        (wanted.attr.max_wr, wanted.attr.max_sge) = (size as u32, 1);
        let verbs = device.verbs;
        // SAFETY: the queue keeps its domain.
        unsafe {
            Owned::new(
                verbs.ibv_create_srq(device.domain.get(), &mut wanted),
                verbs.ibv_destroy_srq,
                device.domain.clone(),
            )
        }
        .map(Self)
    }

    /// # Safety
    /// Each span must stay registered and untouched until its completion, or the queue's end.
    pub unsafe fn post(&self, buffers: impl Iterator<Item = (u64, Span)>) -> io::Result<()> {
        // SAFETY: the chain lives during the call, and the caller vouches for the memory.
        post_receives(buffers, |chain| unsafe {
            operate!(self.0.get(), post_srq_recv(chain, &mut null_mut()))
        })
    }
}
