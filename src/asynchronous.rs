//! Requests as futures. A thread of their own makes the progress, and wakes their tasks.

use crate::idle::{Idle, Rest};
use crate::orphans::Orphans;
use crate::senders::{Awaited, SenderWatch};
use crate::{Error, Pending, Pod, Rank, Result, Status, Tag, Worker, World};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;
use std::borrow::BorrowMut;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;
use weftline_opal::fork::OwnerProcess;
use weftline_opal::process::abort_on_panic;
use weftline_pml::{Handle, Outcome};

/// A send that was dropped needs turns too, and so does a peer that closes.
const IDLE_TURNS_APART: Duration = Duration::from_millis(50);

/// A request that a task is waiting for.
struct Watched {
    handle: Handle,
    senders: SenderWatch,
    waker: Waker,
    /// That of the worker whose request it is. [`AsyncWorker::with`] can put another in its place.
    home: Orphans,
    is_over: bool,
    outcome: Option<Outcome>,
}

struct State<W> {
    worker: W,
    watched: Slab<Watched>,
    is_napping: bool,
    /// Whether another thread has used the worker since the last turn.
    has_rung: bool,
    is_closing: bool,
}

struct Shared<W> {
    state: Mutex<State<W>>,
    has_work: Condvar,
    /// It ends a nap, whose modules may have other work since they were armed.
    doorbell: OwnedFd,
    /// A child made by `fork` has no such thread, and may find the lock held for ever.
    birth: OwnerProcess,
}

/// A [`World`] or a [`Worker`] whose requests are futures, for any executor. Tasks and threads may share it.
///
/// ```
/// use weftline::{AsyncWorker, Rank, Tag, World};
///
/// let world = AsyncWorker::new(World::init()?)?;
/// let me = world.with(|world| world.rank());
/// let receiving = world.irecv(vec![0_u32; 2], Rank::ANY, Tag(0));
/// futures_lite::future::block_on(async {
///     world.isend(vec![4_u32, 2], me, Tag(0)).await.1?;
///     let (numbers, status) = receiving.await;
///     assert_eq!((numbers, status?.source), (vec![4, 2], me));
///     Ok::<(), weftline::Error>(())
/// })?;
/// # Ok::<(), weftline::Error>(())
/// ```
///
/// One thread makes progress. It sleeps as a blocking call would, and no task spins. Dropping a
/// future is like dropping its [`Pending`]. A child made by `fork` must begin nothing on it.
pub struct AsyncWorker<W: BorrowMut<Worker> + Send + 'static = World> {
    shared: Arc<Shared<W>>,
    thread: Option<JoinHandle<()>>,
}

impl<W: BorrowMut<Worker> + Send + 'static> AsyncWorker<W> {
    /// Starts the thread.
    pub fn new(worker: W) -> Result<Self> {
        let doorbell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|error| Error::io(error.into()))?;
        let state = Mutex::new(State {
            worker,
            watched: Slab::new(),
            is_napping: false,
            has_rung: false,
            is_closing: false,
        });
        let shared =
            Arc::new(Shared { state, has_work: Condvar::new(), doorbell, birth: OwnerProcess::here() });
        let served = shared.clone();
        let thread = std::thread::Builder::new()
            .name("weftline-async".into())
            .spawn(move || abort_on_panic(|| served.serve()));
        Ok(Self { shared, thread: Some(thread.map_err(Error::io)?) })
    }

    /// Lends the worker for any other call. No future moves meanwhile, and `action` must not use this `AsyncWorker`.
    pub fn with<T>(&self, action: impl FnOnce(&mut W) -> T) -> T {
        let mut state = self.shared.state.lock();
        let result = action(&mut state.worker);
        self.shared.ring(&mut state);
        result
    }

    /// [`Worker::isend`] and [`AsyncWorker::wait`]. The send begins in this call.
    pub fn isend<T: Pod + Send>(
        &self,
        data: Vec<T>,
        to: Rank,
        tag: Tag,
    ) -> impl Future<Output = (Vec<T>, Result<Status>)> + Send {
        self.wait(self.with(|worker| worker.borrow_mut().isend(data, to, tag)))
    }

    /// [`Worker::irecv`] and [`AsyncWorker::wait`]. The receive begins in this call.
    pub fn irecv<T: Pod + Send>(
        &self,
        buffer: Vec<T>,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> impl Future<Output = (Vec<T>, Result<Status>)> + Send {
        self.wait(self.with(|worker| worker.borrow_mut().irecv(buffer, from, tag)))
    }

    /// Ends once [`Worker::wait`] would return at once. Dropping this future leaves the request as it is, so a timeout
    /// around it loses no message.
    pub async fn ready<T: Pod + Send>(&self, request: &mut Pending<T>) {
        let mut waiting = Waiting { shared: &self.shared, request, key: None };
        std::future::poll_fn(|task| waiting.poll(task.waker())).await;
    }

    /// As [`Worker::wait`].
    pub async fn wait<T: Pod + Send>(&self, mut request: Pending<T>) -> (Vec<T>, Result<Status>) {
        self.ready(&mut request).await;
        if self.shared.birth.is_inherited() {
            return (Vec::new(), Err(Error::Forked));
        }
        self.shared.state.lock().worker.borrow_mut().wait(request)
    }
}

impl<W: BorrowMut<Worker> + Send + 'static> Drop for AsyncWorker<W> {
    fn drop(&mut self) {
        if self.shared.birth.is_inherited() {
            return std::mem::forget(self.thread.take());
        }
        self.shared.state.lock().is_closing = true;
        self.with(|_| ());
        // A waker may have run the last task on that very thread.
        self.thread
            .take()
            .filter(|thread| thread.thread().id() != std::thread::current().id())
            .map(JoinHandle::join);
    }
}

/// One future's place among the watched.
struct Waiting<'a, W: BorrowMut<Worker>, T: Pod + Send> {
    shared: &'a Shared<W>,
    request: &'a mut Pending<T>,
    key: Option<usize>,
}

impl<W: BorrowMut<Worker>, T: Pod + Send> Waiting<'_, W, T> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        if self.shared.birth.is_inherited() {
            return Poll::Ready(());
        }
        let mut state = self.shared.state.lock();
        if let Some(key) = self.key {
            let watched = &mut state.watched[key];
            watched.waker.clone_from(waker);
            return if watched.is_over { Poll::Ready(()) } else { Poll::Pending };
        }
        let worker = state.worker.borrow_mut();
        worker.test(self.request);
        let handle = worker.handle_of(self.request);
        let watched = handle.map(|handle| Watched {
            handle,
            senders: SenderWatch::default(),
            waker: waker.clone(),
            home: worker.orphans.clone(),
            is_over: false,
            outcome: None,
        });
        self.key = watched.map(|watched| state.watched.insert(watched));
        self.shared.ring(&mut state);
        if self.key.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl<W: BorrowMut<Worker>, T: Pod + Send> Drop for Waiting<'_, W, T> {
    fn drop(&mut self) {
        let watched = self
            .key
            .filter(|_| !self.shared.birth.is_inherited())
            .map(|key| self.shared.state.lock().watched.remove(key));
        if let Some(outcome) = watched.and_then(|watched| watched.outcome) {
            self.request.end(outcome);
        }
    }
}

impl<W: BorrowMut<Worker>> Shared<W> {
    /// Has the thread look again.
    fn ring(&self, state: &mut State<W>) {
        state.has_rung = true;
        if std::mem::take(&mut state.is_napping) {
            let _ = rustix::io::write(&self.doorbell, &1_u64.to_ne_bytes());
        } else if state.is_closing || !state.watched.is_empty() {
            self.has_work.notify_one();
        }
    }

    fn serve(&self) {
        let (mut state, mut idle, mut wakers) = (self.state.lock(), Idle::default(), Vec::new());
        while !state.is_closing {
            if state.turn(&mut wakers) {
                // A waker may poll its task at once.
                MutexGuard::unlocked_fair(&mut state, || wakers.drain(..).for_each(Waker::wake));
                idle = Idle::default();
            } else if state.watched.iter().all(|(_, watched)| watched.is_over) {
                self.has_work.wait_for(&mut state, IDLE_TURNS_APART);
            } else {
                // The tasks may need this core.
                idle.stop_spinning();
                if let Rest::Sleep(longest) = MutexGuard::unlocked(&mut state, || idle.rest()) {
                    self.nap(&mut state, &idle, longest);
                }
            }
        }
    }

    fn nap(&self, state: &mut MutexGuard<'_, State<W>>, idle: &Idle, longest: Duration) {
        let State { worker, watched, has_rung, .. } = &mut **state;
        let worker = worker.borrow_mut();
        if *has_rung {
            return;
        }
        let mut has_news = false;
        for (_, watched) in watched.iter_mut().filter(|(_, watched)| !watched.is_over) {
            has_news |= watched.senders.check(Awaited::Request(watched.handle), idle, worker).is_some();
        }
        if has_news {
            return;
        }
        let mut nap = worker.begin_nap(idle, longest);
        state.is_napping = true;
        // SAFETY: this thread keeps the doorbell and the worker alive.
        unsafe {
            nap.also_watch(self.doorbell.as_fd());
            MutexGuard::unlocked(state, || nap.sleep());
        }
        state.is_napping = false;
        let _ = rustix::io::read(&self.doorbell, &mut [0; 8]);
        nap.end(&mut state.worker.borrow_mut().engine);
    }
}

impl<W: BorrowMut<Worker>> State<W> {
    /// Makes progress, adds the wakers of the requests that have ended, and says whether anything happened.
    fn turn(&mut self, wakers: &mut Vec<Waker>) -> bool {
        let worker = self.worker.borrow_mut();
        let happened = worker.progress() | std::mem::take(&mut self.has_rung);
        for (_, watched) in self.watched.iter_mut().filter(|(_, watched)| !watched.is_over) {
            let is_own = Arc::ptr_eq(&watched.home.0, &worker.orphans.0);
            watched.outcome = is_own.then(|| worker.engine.take(watched.handle)).flatten();
            watched.is_over = !is_own || watched.outcome.is_some();
            wakers.extend(watched.is_over.then(|| watched.waker.clone()));
        }
        happened || !wakers.is_empty()
    }
}
