//! Non-blocking calls that own their buffers.

use crate::orphans::{Orphan, Orphans};
use crate::worker::USER;
use crate::{Error, Pod, Rank, Result, Status, Tag, Worker};
use std::sync::Arc;
use weftline_pml::{Handle, Mode, Outcome, Started};

/// A send or receive under way, which owns its buffer until [`Worker::wait`] gives it back.
///
/// To repeat an operation, as MPI's persistent requests do, start it again with the same buffer: that
/// allocates nothing. If a `Pending` is dropped, a send carries on and a receive is cancelled.
#[must_use = "only waiting tells whether the operation succeeded"]
pub struct Pending<T: Pod + Send> {
    buffer: Vec<T>,
    state: Result<Started>,
    is_receive: bool,
    home: Orphans,
}

impl<T: Pod + Send> Pending<T> {
    /// Records the outcome that has been taken from the engine.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        self.state = Ok(Started::Done(outcome));
    }
}

impl<T: Pod + Send> Drop for Pending<T> {
    fn drop(&mut self) {
        if let Ok(Started::Pending(handle)) = self.state {
            self.home.0.push(Orphan {
                handle,
                is_receive: self.is_receive,
                _buffer: Box::new(std::mem::take(&mut self.buffer)),
            });
        }
    }
}

impl Worker {
    /// Begins to send `data`. Any error comes from [`Worker::wait`], along with the data.
    #[inline]
    pub fn isend<T: Pod + Send>(&mut self, data: Vec<T>, to: Rank, tag: Tag) -> Pending<T> {
        // SAFETY: the heap buffer is freed only after the request has ended, or never.
        let state = unsafe { self.start_send(USER, bytemuck::cast_slice(&data), to, tag, Mode::Standard) };
        self.pending(data, state, false)
    }

    /// Begins to receive into the start of `buffer`, whose length stays as it is.
    #[inline]
    pub fn irecv<T: Pod + Send>(
        &mut self,
        mut buffer: Vec<T>,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Pending<T> {
        // SAFETY: as for `isend`, and nothing can reach the buffer meanwhile.
        let state = unsafe {
            self.start_receive(USER, bytemuck::cast_slice_mut(&mut buffer), from.into(), tag.into())
        };
        self.pending(buffer, state, true)
    }

    #[inline(always)]
    pub(crate) fn pending<T: Pod + Send>(
        &self,
        buffer: Vec<T>,
        state: Result<Started>,
        is_receive: bool,
    ) -> Pending<T> {
        Pending { buffer, state, is_receive, home: self.orphans.clone() }
    }

    /// Waits for a request to end, and gives back its buffer. A request of another worker gives
    /// [`Error::Stale`] and an empty buffer.
    #[inline]
    pub fn wait<T: Pod + Send>(&mut self, mut pending: Pending<T>) -> (Vec<T>, Result<Status>) {
        if !self.owns(&pending) {
            return (Vec::new(), Err(Error::Stale));
        }
        let status =
            std::mem::replace(&mut pending.state, Err(Error::Stale)).and_then(|started| self.finish(started));
        (std::mem::take(&mut pending.buffer), status)
    }

    /// Makes progress, and says whether [`Worker::wait`] would return at once.
    pub fn test<T: Pod + Send>(&mut self, pending: &mut Pending<T>) -> bool {
        !self.owns(pending) || self.test_request(&mut pending.state)
    }

    /// Asks a request to end early. Unless it had matched, waiting for it gives [`Error::Cancelled`].
    pub fn cancel<T: Pod + Send>(&mut self, pending: &Pending<T>) {
        if let (true, Ok(Started::Pending(handle))) = (self.owns(pending), &pending.state) {
            self.cancel_request(*handle);
        }
    }

    #[inline]
    fn owns<T: Pod + Send>(&self, pending: &Pending<T>) -> bool {
        Arc::ptr_eq(&self.orphans.0, &pending.home.0)
    }

    /// `None` if [`Worker::wait`] would not ask the engine.
    pub(crate) fn handle_of<T: Pod + Send>(&self, pending: &Pending<T>) -> Option<Handle> {
        match pending.state {
            Ok(Started::Pending(handle)) if self.owns(pending) && !self.is_inherited() => Some(handle),
            _ => None,
        }
    }

    pub(crate) fn test_request(&mut self, state: &mut Result<Started>) -> bool {
        let Ok(Started::Pending(handle)) = *state else { return true };
        self.progress();
        self.engine.take(handle).map(|outcome| *state = Ok(Started::Done(outcome))).is_some()
            || self.is_inherited()
    }

    /// Comes before anything can match, so that a dropped receive takes no later message.
    #[inline(always)]
    pub(crate) fn adopt_orphans(&mut self) {
        if !self.orphans.0.is_empty() {
            self.adopt_new_orphans();
        }
    }

    #[cold]
    fn adopt_new_orphans(&mut self) {
        while let Some(orphan) = self.orphans.0.pop() {
            if orphan.is_receive {
                self.cancel_request(orphan.handle);
            }
            // Looking only when the list would grow keeps the cost of each orphan constant.
            if self.adopted.len() == self.adopted.capacity() {
                self.adopted.retain(|orphan| self.engine.take(orphan.handle).is_none());
                self.adopted.reserve(self.adopted.len());
            }
            self.adopted.push(orphan);
        }
    }
}
