//! Calls on borrowed slices, which return when the slice is free again.

use crate::worker::USER;
use crate::{Error, Pod, Rank, Result, Status, Tag, Worker};
use weftline_pml::Mode;

impl Worker {
    /// Sends `data`. A large message waits for its receive; a small one usually doesn't.
    #[inline]
    pub fn send<T: Pod>(&mut self, data: &[T], to: Rank, tag: Tag) -> Result<()> {
        self.send_bytes(USER, bytemuck::cast_slice(data), to, tag, Mode::Standard)
    }

    /// Sends `data`, and returns only once its receive has begun.
    pub fn ssend<T: Pod>(&mut self, data: &[T], to: Rank, tag: Tag) -> Result<()> {
        self.send_bytes(USER, bytemuck::cast_slice(data), to, tag, Mode::Synchronous)
    }

    /// Sends `data` without waiting, from a copy if it cannot leave at once.
    pub fn bsend<T: Pod>(&mut self, data: &[T], to: Rank, tag: Tag) -> Result<()> {
        self.send_bytes(USER, bytemuck::cast_slice(data), to, tag, Mode::Buffered)
    }

    #[inline]
    pub(crate) fn send_bytes(
        &mut self,
        context: u32,
        bytes: &[u8],
        to: Rank,
        tag: Tag,
        mode: Mode,
    ) -> Result<()> {
        // SAFETY: the request ends before the borrow does.
        let started = unsafe { self.start_send(context, bytes, to, tag, mode) }?;
        self.finish(started).map(drop)
    }

    /// Receives into the start of `buffer`. A longer message fills it and gives
    /// [`Error::Truncated`].
    #[inline]
    pub fn recv<T: Pod>(
        &mut self,
        buffer: &mut [T],
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Status> {
        // SAFETY: the request ends before the borrow does.
        let started =
            unsafe { self.start_receive(USER, bytemuck::cast_slice_mut(buffer), from.into(), tag.into()) }?;
        self.finish(started)
    }

    /// Receives a message of any length. A last `T` that it fills only in part is padded with zeroes, which
    /// [`Worker::recv_vec_exact`] refuses to do.
    pub fn recv_vec<T: Pod>(
        &mut self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<(Vec<T>, Status)> {
        let (from, tag) = (from.into(), tag.into());
        let found = self.probe(from, tag)?;
        self.receive_probed(found.bytes, from, tag)
    }

    /// Receives a message of any whole number of `T`s. Any other gives [`Error::PartialElement`], and stays for
    /// another receive.
    pub fn recv_vec_exact<T: Pod>(
        &mut self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<(Vec<T>, Status)> {
        let (from, tag) = (from.into(), tag.into());
        let found = self.probe(from, tag)?;
        if !found.bytes.is_multiple_of(size_of::<T>()) {
            return Err(Error::PartialElement {
                from: found.source,
                length: found.bytes,
                element: size_of::<T>(),
            });
        }
        self.receive_probed(found.bytes, from, tag)
    }

    fn receive_probed<T: Pod>(
        &mut self,
        bytes: usize,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let count = bytes.div_ceil(size_of::<T>().max(1));
        let mut data = Vec::new();
        // The length is the sender's word. If it cannot be had, the message stays for another receive.
        data.try_reserve_exact(count).map_err(Error::system)?;
        data.resize(count, T::zeroed());
        // SAFETY: the request ends before `data` is given away.
        let started = unsafe { self.start_receive(USER, bytemuck::cast_slice_mut(&mut data), from, tag) }?;
        self.finish(started).map(|status| (data, status))
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&mut self, from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Status> {
        let pattern = self.pattern(USER, from.into(), tag.into())?;
        let outcome = self.wait_for_message(pattern);
        self.status(outcome)
    }

    /// Describes a message if one is waiting.
    pub fn iprobe(
        &mut self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Option<Status>> {
        let pattern = self.pattern(USER, from.into(), tag.into())?;
        self.progress();
        self.drive(|engine| engine.probe(pattern)).map(|outcome| self.status(outcome)).transpose()
    }
}
