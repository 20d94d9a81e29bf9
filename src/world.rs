//! A worker in the job that a launcher started.

use crate::explain::describe_job;
use crate::launcher::{self, Launcher};
use crate::worker::{INTERNAL, USER, WORLD_TAG};
use crate::{Address, Config, Context, Error, Pending, Pod, Rank, Result, Status, StillOpen, Tag, Worker};
use std::borrow::{Borrow, BorrowMut};
use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use weftline_inspect::{Call, Inspector};
use weftline_pml::{Mode, Started};

type SharedLauncher = Arc<Mutex<Box<dyn Launcher>>>;

/// This process's place in its job. It is a [`Worker`] whose peers are the job's ranks.
pub struct World {
    worker: Worker,
    size: u32,
    launcher: Option<SharedLauncher>,
}

impl World {
    /// Joins the job, together with every other rank. Without a launcher, the job is this process alone.
    pub fn init() -> Result<Self> {
        Self::init_with(Config::new())
    }

    /// The same, with settings of the program's own.
    pub fn init_with(config: Config) -> Result<Self> {
        let (job, launcher) = launcher::join().map_err(Error::Launcher)?;
        let (rank, size) = (Rank(job.rank), job.size.unwrap_or(1));
        let mut worker = Context::new(config.job(job))?.worker(rank)?;
        let launcher = launcher.map(|launcher| Self::exchange(&mut worker, size, launcher)).transpose()?;
        let mut world = Self { worker, size, launcher };
        for rank in world.inspector().into_iter().flat_map(Inspector::ranks_to_link).collect::<Vec<_>>() {
            world.peer(Rank(rank))?;
        }
        if world.context().has_hooks() {
            let first = world.peer_address(Rank(0))?;
            world.context().meet_rank_0(&first);
        }
        if rank == Rank(0) && world.context().explains() {
            let addresses = world.addresses()?;
            let _ = std::io::stdout().write_all(describe_job(world.context(), &addresses).as_bytes());
        }
        Ok(world)
    }

    /// A job of this worker and one other, in which the lower rank is 0.
    #[doc(hidden)]
    pub fn pair(mut worker: Worker, other: Address) -> Result<Self> {
        worker.pair_with(other)?;
        Ok(Self { worker, size: 2, launcher: None })
    }

    fn exchange(worker: &mut Worker, size: u32, mut launcher: Box<dyn Launcher>) -> Result<SharedLauncher> {
        launcher.exchange(worker.address().as_bytes()).map_err(Error::Launcher)?;
        let launcher = Arc::new(Mutex::new(launcher));
        let shared = launcher.clone();
        worker.directory = Some(Box::new(move |rank| {
            if rank.0 >= size {
                return Err(Error::BadRank(rank));
            }
            let bytes = shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .fetch(rank.0)
                .map_err(Error::Launcher)?;
            Ok(Address::from_bytes(&bytes)?)
        }));
        Ok(launcher)
    }

    /// Every rank's address.
    pub fn addresses(&mut self) -> Result<Vec<Address>> {
        (0..self.size).map(|rank| self.peer_address(Rank(rank))).collect()
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// See [`Worker::close`].
    pub fn close(mut self) -> Result<(), StillOpen<Self>> {
        self.close_hooks().map_err(|error| StillOpen { error, open: Box::new(self) })
    }

    /// Returns once every rank has called it.
    pub fn barrier(&mut self) -> Result<()> {
        let (me, size, tag) = (self.rank().0, self.size, Tag(WORLD_TAG.cast_unsigned()));
        for distance in (0..u32::BITS).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let (to, from) = (Rank((me + distance) % size), Rank((me + size - distance) % size));
            // SAFETY: an empty buffer is never touched.
            let receiving = unsafe { self.start_receive(INTERNAL, &mut [], Some(from), Some(tag)) }?;
            self.send_bytes(INTERNAL, &[], to, tag, Mode::Standard)?;
            let outcome = self.wait_until(|engine| {
                if let Some(inquiry) = engine.inquiry() {
                    inquiry.call = Call::Collective { name: "barrier".into(), context: USER, number: None };
                }
                match receiving {
                    Started::Done(outcome) => Some(outcome),
                    Started::Pending(handle) => engine.take(handle),
                }
            });
            self.status(outcome)?;
        }
        Ok(())
    }
}

/// Methods that are reached through `DerefMut` cannot have `world.rank()` among their arguments.
macro_rules! forward {
    ($($name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl World {$(
            #[doc = concat!("See [`Worker::", stringify!($name), "`].")]
            #[inline]
            pub fn $name<$($generics)*>(&mut self, $($argument: $type),*) -> $result {
                self.worker.$name($($argument),*)
            }
        )*}
    };
}

forward! {
    send[T: Pod](data: &[T], to: Rank, tag: Tag) -> Result<()>;
    ssend[T: Pod](data: &[T], to: Rank, tag: Tag) -> Result<()>;
    bsend[T: Pod](data: &[T], to: Rank, tag: Tag) -> Result<()>;
    isend[T: Pod + Send](data: Vec<T>, to: Rank, tag: Tag) -> Pending<T>;
    recv[T: Pod](buffer: &mut [T], from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Status>;
    recv_vec[T: Pod](from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<(Vec<T>, Status)>;
    recv_vec_exact[T: Pod](from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<(Vec<T>, Status)>;
    irecv[T: Pod + Send](buffer: Vec<T>, from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Pending<T>;
    recv_timeout[T: Pod](buffer: &mut [T], from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>, timeout: Duration) -> Result<Status>;
    send_active[](data: &[u8], to: Rank, id: u8) -> Result<()>;
    probe[](from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Status>;
    iprobe[](from: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Option<Status>>;
}

impl Deref for World {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}

impl Borrow<Worker> for World {
    fn borrow(&self) -> &Worker {
        &self.worker
    }
}

impl BorrowMut<Worker> for World {
    fn borrow_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}

/// The launcher hears first, so that it can tell a rank that left from those that failed because of it.
impl Drop for World {
    fn drop(&mut self) {
        if let Some(launcher) = self.launcher.as_ref().filter(|_| !self.worker.is_inherited()) {
            launcher.lock().unwrap_or_else(PoisonError::into_inner).leave();
        }
    }
}
