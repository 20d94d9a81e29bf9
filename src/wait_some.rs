//! Waiting for some of several requests, and for a limited time.

use crate::worker::USER;
use crate::{Error, Pending, Pod, Rank, Result, Status, Tag, Worker};
use std::time::Duration;
use weftline_pml::{Failure, Started};

impl Worker {
    /// Waits until some of the requests have ended, and gives their indices in order. [`Worker::wait`] then returns at once
    /// for each of those. There are none if there are no requests, or if the timeout has passed.
    pub fn wait_some<T: Pod + Send>(
        &mut self,
        requests: &mut [Pending<T>],
        timeout: impl Into<Option<Duration>>,
    ) -> Vec<usize> {
        let handles: Vec<_> = requests.iter().map(|request| self.handle_of(request)).collect();
        // SAFETY: these are borrowed, and each is given its outcome.
        let ended = unsafe { self.wait_for_some(&handles, timeout.into()) };
        for &(index, outcome) in &ended {
            if let Some(outcome) = outcome {
                requests[index].end(outcome);
            }
        }
        ended.into_iter().map(|(index, _)| index).collect()
    }

    /// The same, but it gives only the first.
    ///
    /// ```
    /// use std::time::Duration;
    /// use weftline::{Tag, World};
    ///
    /// let mut world = World::init()?;
    /// let me = world.rank();
    /// let mut receives = Vec::from([0, 1].map(|tag| world.irecv(vec![0_u8], me, Tag(tag))));
    /// assert_eq!(world.wait_any(&mut receives, Duration::from_millis(1)), None);
    /// world.send(&[7_u8], me, Tag(1))?;
    /// let index = world.wait_any(&mut receives, None).unwrap();
    /// assert_eq!((index, world.wait(receives.swap_remove(index)).0), (1, vec![7]));
    /// # Ok::<(), weftline::Error>(())
    /// ```
    pub fn wait_any<T: Pod + Send>(
        &mut self,
        requests: &mut [Pending<T>],
        timeout: impl Into<Option<Duration>>,
    ) -> Option<usize> {
        self.wait_some(requests, timeout).first().copied()
    }

    /// As [`Worker::recv`], but it gives [`Error::TimedOut`] unless a message has begun to arrive by then. A later one stays
    /// for another receive.
    pub fn recv_timeout<T: Pod>(
        &mut self,
        buffer: &mut [T],
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        timeout: Duration,
    ) -> Result<Status> {
        // SAFETY: the request ends before the borrow does.
        let started =
            unsafe { self.start_receive(USER, bytemuck::cast_slice_mut(buffer), from.into(), tag.into()) }?;
        let Started::Pending(handle) = started else { return self.finish(started) };
        // SAFETY: the request is this call's.
        let outcome = match unsafe { self.wait_for_some(&[Some(handle)], Some(timeout)) }.pop() {
            Some((_, Some(outcome))) => outcome,
            _ => {
                self.cancel_request(handle);
                // SAFETY: as above.
                unsafe { self.wait_for_request(handle) }
            }
        };
        if outcome.failure == Some(Failure::Cancelled) {
            Err(Error::TimedOut { timeout })
        } else {
            self.status(outcome)
        }
    }
}
