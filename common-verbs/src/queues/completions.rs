//! Completion queues.

use super::BATCH;
use crate::Device;
use crate::sys::verbs::*;
use crate::sys::{Owned, without_blocking};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

/// The end of a request. With a status other than 0, only `id` and `queue` mean anything.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Completion {
    pub id: u64,
    pub status: u32,
    pub queue: u32,
    pub length: usize,
}

/// A completion queue. Once it is armed, the next completion makes its descriptor readable.
pub struct Completions {
    verbs: &'static Verbs,
    pub(super) queue: Arc<Owned<ibv_cq>>,
    channel: *mut ibv_comp_channel,
    descriptor: BorrowedFd<'static>,
    /// The completions that it holds.
    pub capacity: usize,
}

// SAFETY: the channel lives as long as the queue, and belongs to no thread.
unsafe impl Send for Completions {}

impl Completions {
    /// A queue of `size` entries, or as many as the device allows.
    pub fn new(device: &Device, size: usize) -> io::Result<Self> {
        let (verbs, context, capacity) =
            (device.verbs, device.context.get(), size.min(device.limits.max_cqe as usize));
        // SAFETY: each object is kept alive by what is made from it.
        unsafe {
            let owner = Owned::new(
                verbs.ibv_create_comp_channel(context),
                verbs.ibv_destroy_comp_channel,
                device.context.clone(),
            )?;
            let channel = owner.get();
            let descriptor = without_blocking((*channel).fd)?;
            let queue = Owned::new(
                verbs.ibv_create_cq(context, capacity as _, null_mut(), channel, 0),
                verbs.ibv_destroy_cq,
                owner,
            )?;
            Ok(Self { verbs, queue, channel, descriptor, capacity })
        }
    }

    /// Takes up to [`BATCH`] completions.
    #[inline]
    pub fn poll(&self) -> impl ExactSizeIterator<Item = Completion> + use<> {
        let mut taken = [MaybeUninit::<ibv_wc>::uninit(); BATCH];
        // SAFETY: there is room for that many.
        let count = unsafe { operate!(self.queue.get(), poll_cq(BATCH as _, taken.as_mut_ptr().cast())) };
        (0..count.max(0) as usize).map(move |at| {
            let one = taken[at].as_ptr();
            // SAFETY: the call filled these fields, and the length too if it succeeded.
            unsafe {
                let length = if (*one).status == IBV_WC_SUCCESS { (*one).byte_len as usize } else { 0 };
                Completion { id: (*one).wr_id, status: (*one).status, queue: (*one).qp_num, length }
            }
        })
    }

    /// Clears the descriptor, and has the next completion announced on it.
    pub fn arm(&self) {
        let (mut queue, mut context) = (null_mut(), null_mut());
        // SAFETY: the channel does not block, and each event is acknowledged once.
        unsafe {
            while self.verbs.ibv_get_cq_event(self.channel, &mut queue, &mut context) == 0 {
                self.verbs.ibv_ack_cq_events(queue, 1);
            }
            let _ = operate!(self.queue.get(), req_notify_cq(0));
        }
    }
}

impl AsFd for Completions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor
    }
}
