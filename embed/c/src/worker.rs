//! Workers, their peers, and joining a job.

use crate::codes::{Result, WEFT_NOT_YET, WEFT_OK, array, given, guard, lend, wrong};
use crate::config::{settings, weft_config, weft_context};
use crate::handles::Handles;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use weftline::{Address, Error, Rank, Worker, World};

enum Member {
    Alone(Worker),
    Joined(World),
}

/// One end of a job: a matcher, and a module for each rail.
pub struct weft_worker {
    member: Member,
    /// Outside this structure, since other threads use it while a call has the worker to itself.
    context: Arc<weft_context>,
    pub(crate) handles: Handles,
}

impl weft_worker {
    fn new(member: Member, context: weftline::Context) -> Box<Self> {
        Box::new(Self { member, context: Arc::new(weft_context(context)), handles: Handles::new() })
    }

    fn get(&self) -> &Worker {
        match &self.member {
            Member::Alone(worker) => worker,
            Member::Joined(world) => world,
        }
    }

    pub(crate) fn world(&mut self) -> Result<&mut World> {
        match &mut self.member {
            Member::Joined(world) => Ok(world),
            Member::Alone(_) => Err(wrong("only a worker from weft_join knows all the ranks of its job")),
        }
    }

    #[inline(always)]
    pub(crate) fn inner(&mut self) -> Result<&mut Worker> {
        let worker = match &mut self.member {
            Member::Alone(worker) => worker,
            Member::Joined(world) => &mut **world,
        };
        if worker.is_inherited() { Err(Error::Forked.into()) } else { Ok(worker) }
    }
}

/// Joins the job that a launcher started, or makes a job of one. The settings may be null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_join(
    config: Option<&weft_config>,
    worker: Option<&mut MaybeUninit<Box<weft_worker>>>,
) -> c_int {
    guard(|| {
        let (place, world) = (given(worker, "worker")?, World::init_with(settings(config))?);
        let context = world.context().clone();
        place.write(weft_worker::new(Member::Joined(world), context));
        Ok(WEFT_OK)
    })
}

/// Opens the transports for a worker that its peers will know by this rank.
#[unsafe(no_mangle)]
pub extern "C" fn weft_worker_new(
    context: Option<&weft_context>,
    rank: u32,
    worker: Option<&mut MaybeUninit<Box<weft_worker>>>,
) -> c_int {
    guard(|| {
        let (context, place) = (&given(context, "context")?.0, given(worker, "worker")?);
        place.write(weft_worker::new(Member::Alone(context.worker(Rank(rank))?), context.clone()));
        Ok(WEFT_OK)
    })
}

/// Cancels the receives, waits for the sends, and frees the worker. After an error it is still open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_worker_close(worker: *mut weft_worker) -> c_int {
    guard(|| {
        // SAFETY: it came from a box, and the caller gives it up unless this fails.
        unsafe {
            given(worker.as_mut(), "worker")?.inner().map_or(Ok(()), Worker::close_hooks)?;
            drop(Box::from_raw(worker));
        }
        Ok(WEFT_OK)
    })
}

/// The worker's rank, or WEFT_ANY_RANK for null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_rank(worker: Option<&weft_worker>) -> u32 {
    worker.map_or(u32::MAX, |worker| worker.get().rank().0)
}

/// The number of ranks in the job, or 0 unless the worker came from weft_join.
#[unsafe(no_mangle)]
pub extern "C" fn weft_size(worker: Option<&weft_worker>) -> u32 {
    if let Some(weft_worker { member: Member::Joined(world), .. }) = worker { world.size() } else { 0 }
}

/// The worker's context, which is lent for as long as the worker is open. It is null for null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_worker_context(worker: Option<&weft_worker>) -> Option<&weft_context> {
    worker.map(|worker| &*worker.context)
}

/// Lends the bytes that peers need, for as long as the worker is open. They hold keys: keep them within the job.
#[unsafe(no_mangle)]
pub extern "C" fn weft_worker_address(
    worker: Option<&weft_worker>,
    address: Option<&mut MaybeUninit<*const c_void>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> c_int {
    guard(|| {
        let bytes = given(worker, "worker")?.get().address().as_bytes();
        given(address, "address")?.write(bytes.as_ptr().cast());
        given(length, "length")?.write(bytes.len());
        Ok(WEFT_OK)
    })
}

/// Makes a peer known, and stores its rank unless that is null. It is connected on first use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_add_peer(
    worker: Option<&mut weft_worker>,
    address: *const c_void,
    length: usize,
    rank: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    guard(|| {
        // SAFETY: it has that many bytes.
        let address = Address::from_bytes(unsafe { array(address.cast(), length) }?).map_err(Error::from)?;
        let added = given(worker, "worker")?.inner()?.add_peer(address)?;
        rank.map(|rank| rank.write(added.0));
        Ok(WEFT_OK)
    })
}

/// Moves messages on without waiting. It gives WEFT_NOT_YET if nothing happened.
#[unsafe(no_mangle)]
pub extern "C" fn weft_progress(worker: Option<&mut weft_worker>) -> c_int {
    guard(|| Ok(if given(worker, "worker")?.inner()?.progress() { WEFT_OK } else { WEFT_NOT_YET }))
}

/// Returns once every rank of a joined job has called it.
#[unsafe(no_mangle)]
pub extern "C" fn weft_barrier(worker: Option<&mut weft_worker>) -> c_int {
    guard(|| Ok(given(worker, "worker")?.world()?.barrier().map(|()| WEFT_OK)?))
}

/// Hands out the paths to a peer and the reasons for them, as one pair of weftline explain --json.
#[unsafe(no_mangle)]
pub extern "C" fn weft_explain(
    worker: Option<&mut weft_worker>,
    peer: u32,
    json: Option<&mut MaybeUninit<*const c_char>>,
) -> c_int {
    guard(|| {
        let worker = given(worker, "worker")?.inner()?;
        let address = worker.peer_address(Rank(peer))?;
        let text =
            serde_json::to_vec(&worker.context().explain(worker.address(), &address)).unwrap_or_default();
        given(json, "text")?.write(lend([&text])[0]);
        Ok(WEFT_OK)
    })
}
