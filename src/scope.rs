//! Non-blocking calls on borrowed slices, inside a closure that cannot be left before they end.

use crate::worker::USER;
use crate::{Error, Pod, Rank, Result, Status, Tag, Worker};
use std::marker::PhantomData;
use weftline_pml::{Mode, Started};

/// Neither shortened nor lengthened, so that two scopes cannot be mixed up.
type Exact<'a> = PhantomData<fn(&'a ()) -> &'a ()>;

/// Starts sends and receives on slices that are borrowed for `'data`. See [`Worker::scope`].
pub struct Scope<'scope, 'data> {
    worker: &'scope mut Worker,
    _lifetimes: (Exact<'scope>, Exact<'data>),
}

/// A send or receive in a [`Scope`].
#[derive(Debug)]
pub struct Request<'scope>(usize, Exact<'scope>);

impl Worker {
    /// Runs `body`, then waits for every request that it began and gives the first error among them.
    /// If `body` fails or panics, the requests are cancelled first.
    ///
    /// ```
    /// use weftline::{Tag, World};
    ///
    /// let mut world = World::init()?;
    /// let (me, edge, mut halo) = (world.rank(), [1_u32, 2, 3], [0_u32; 3]);
    /// world.scope(|scope| {
    ///     scope.irecv(&mut halo, me, Tag(0));
    ///     scope.isend(&edge, me, Tag(0));
    ///     Ok(())
    /// })?;
    /// assert_eq!(halo, edge);
    /// # Ok::<(), weftline::Error>(())
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # use weftline::{Rank, Tag, World};
    /// # let mut world = World::init().unwrap();
    /// world.scope(|scope| {
    ///     let mut local = [0_u8; 8];
    ///     scope.irecv(&mut local, Rank::ANY, Tag::ANY);
    ///     Ok(())
    /// });
    /// ```
    pub fn scope<'data, R>(
        &mut self,
        body: impl for<'scope> FnOnce(&mut Scope<'scope, 'data>) -> Result<R>,
    ) -> Result<R> {
        let mut scope = Scope { worker: self, _lifetimes: (PhantomData, PhantomData) };
        let value = body(&mut scope)?;
        let mut first_error = None;
        for index in 0..scope.worker.scoped.len() {
            if let Some(Err(error)) = scope.end(index) {
                first_error.get_or_insert(error);
            }
        }
        first_error.map_or(Ok(value), Err)
    }
}

impl<'scope, 'data> Scope<'scope, 'data> {
    /// Begins to send `data`.
    #[inline]
    pub fn isend<T: Pod>(&mut self, data: &'data [T], to: Rank, tag: Tag) -> Request<'scope> {
        // SAFETY: `'data` outlasts the scope, which the closure cannot leak and whose drop ends every request.
        let state =
            unsafe { self.worker.start_send(USER, bytemuck::cast_slice(data), to, tag, Mode::Standard) };
        self.add(state)
    }

    /// Begins to receive into the start of `buffer`.
    #[inline]
    pub fn irecv<T: Pod>(
        &mut self,
        buffer: &'data mut [T],
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Request<'scope> {
        // SAFETY: as for `isend`.
        let state = unsafe {
            self.worker.start_receive(USER, bytemuck::cast_slice_mut(buffer), from.into(), tag.into())
        };
        self.add(state)
    }

    /// Waits for one request.
    pub fn wait(&mut self, request: Request<'scope>) -> Result<Status> {
        self.end(request.0).unwrap_or(Err(Error::Stale))
    }

    /// Makes progress, and says whether [`Scope::wait`] would return at once.
    pub fn test(&mut self, request: &Request<'scope>) -> bool {
        let Some(mut state) = self.worker.scoped[request.0].take() else { return true };
        let ended = self.worker.test_request(&mut state);
        self.worker.scoped[request.0] = Some(state);
        ended
    }

    #[inline]
    fn add(&mut self, state: Result<Started>) -> Request<'scope> {
        self.worker.scoped.push(Some(state));
        Request(self.worker.scoped.len() - 1, PhantomData)
    }

    #[inline]
    fn end(&mut self, index: usize) -> Option<Result<Status>> {
        Some(self.worker.scoped[index].take()?.and_then(|started| self.worker.finish(started)))
    }
}

impl Drop for Scope<'_, '_> {
    fn drop(&mut self) {
        for index in 0..self.worker.scoped.len() {
            if let Some(Ok(Started::Pending(handle))) = self.worker.scoped[index] {
                self.worker.cancel_request(handle);
            }
        }
        for index in 0..self.worker.scoped.len() {
            self.end(index);
        }
        self.worker.scoped.clear();
    }
}
