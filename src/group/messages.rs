//! Messages between two members, which no receive outside the group can see.

use super::Group;
use crate::{Pending, Pod, Rank, Result, Status, Tag, Worker};
use weftline_pml::{Envelope, Mode, Started};

impl Group {
    /// # Safety
    /// As for [`Worker::start_send`].
    unsafe fn start_send(&self, worker: &mut Worker, bytes: &[u8], to: Rank, tag: Tag) -> Result<Started> {
        self.check(worker)?;
        let peer = worker.peer(self.members[self.index(to)?])?;
        let envelope = Envelope { rank: self.rank().0, ..worker.envelope(self.number, tag)? };
        // SAFETY: the promise is the same.
        Ok(unsafe { worker.send_envelope(peer, envelope, bytes, Mode::Standard) })
    }

    /// # Safety
    /// As for [`Worker::start_receive`].
    unsafe fn start_receive(
        &self,
        worker: &mut Worker,
        bytes: &mut [u8],
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<Started> {
        self.check(worker)?;
        let from = from.map(|from| self.index(from)).transpose()?.map(|index| self.members[index]);
        if from.is_none() {
            worker.rosters.add(self.number, &self.members, &mut worker.engine);
        }
        // SAFETY: the promise is the same.
        unsafe { worker.start_receive(self.number, bytes, from, tag) }
    }

    /// As [`Worker::send`], to a member.
    pub fn send<T: Pod>(&self, worker: &mut Worker, data: &[T], to: Rank, tag: Tag) -> Result<()> {
        // SAFETY: the request ends before the borrow does.
        let started = unsafe { self.start_send(worker, bytemuck::cast_slice(data), to, tag) }?;
        worker.finish(started).map(drop)
    }

    /// As [`Worker::recv`], from a member.
    pub fn recv<T: Pod>(
        &self,
        worker: &mut Worker,
        buffer: &mut [T],
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Status> {
        // SAFETY: the request ends before the borrow does.
        let started =
            unsafe { self.start_receive(worker, bytemuck::cast_slice_mut(buffer), from.into(), tag.into()) }?;
        worker.finish(started)
    }

    /// As [`Worker::isend`], to a member.
    pub fn isend<T: Pod + Send>(&self, worker: &mut Worker, data: Vec<T>, to: Rank, tag: Tag) -> Pending<T> {
        // SAFETY: the heap buffer is freed only after the request has ended, or never.
        let state = unsafe { self.start_send(worker, bytemuck::cast_slice(&data), to, tag) };
        worker.pending(data, state, false)
    }

    /// As [`Worker::irecv`], from a member.
    pub fn irecv<T: Pod + Send>(
        &self,
        worker: &mut Worker,
        mut buffer: Vec<T>,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Pending<T> {
        // SAFETY: as for `isend`, and nothing can reach the buffer meanwhile.
        let state = unsafe {
            self.start_receive(worker, bytemuck::cast_slice_mut(&mut buffer), from.into(), tag.into())
        };
        worker.pending(buffer, state, true)
    }
}
