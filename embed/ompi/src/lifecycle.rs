//! Opening and closing, and peers.

use crate::parameters;
use crate::state::{self, ANY_PEER, Job, Plugin, with};
use std::io::Write;
use weftline::raw::text;
use weftline::raw::{Diagnostics, PeerId, SavedErrno, describe_job};
use weftline::{Address, Context, Rank};

#[unsafe(no_mangle)]
unsafe extern "C" fn core_open(described: &Job, address: &mut *const u8, length: &mut usize) -> bool {
    let mut job = weftline::Job::default();
    // SAFETY: the shim passes a C string.
    job.name = unsafe { text(described.name) };
    (job.rank, job.size, job.one_host) = (described.rank, Some(described.size), described.one_host);
    job.is_spawned = std::env::var_os("OMPI_PARENT_PORT").is_some();
    let diagnostics = Diagnostics::new(&job.name, "", job.rank);
    match Context::new(parameters::config().job(job)).and_then(|context| context.worker(Rank(described.rank)))
    {
        Ok(worker) => {
            // The bytes are on the heap, and stay where they are when the worker moves.
            (*address, *length) = (worker.address().as_bytes().as_ptr(), worker.address().as_bytes().len());
            let mut plugin = Plugin {
                worker,
                callbacks: described.callbacks,
                waiters: Default::default(),
                lull: Default::default(),
            };
            plugin.engine().set_membership(crate::senders::membership(described.callbacks));
            // SAFETY: this is `MPI_Init`.
            unsafe { state::replace(Some(plugin), described.threaded) };
            true
        }
        Err(error) => {
            diagnostics.error(error);
            false
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_close() {
    // SAFETY: this is `MPI_Finalize`.
    drop(unsafe { state::replace(None, false) });
}

/// # Safety
/// There must be `length` bytes at `bytes`.
pub unsafe fn address_at(bytes: *const u8, length: usize) -> Result<Address, String> {
    if length == 0 {
        return Err("it published no address; run every rank with --mca pml weftline".into());
    }
    // SAFETY: the caller vouches for it.
    Address::from_bytes(unsafe { std::slice::from_raw_parts(bytes, length) })
        .map_err(|error| error.to_string())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_add_peer(address: *const u8, length: usize, rank: u32) -> u32 {
    // SAFETY: the shim passes what it fetched.
    let address = unsafe { address_at(address, length) };
    with(|plugin| match address {
        Ok(address) => {
            plugin.worker.link(&address);
            plugin.engine().add_peer(address).0
        }
        Err(problem) => {
            plugin.worker.context().diagnostics().error(format_args!("cannot reach rank {rank}: {problem}"));
            ANY_PEER
        }
    })
    .unwrap_or(ANY_PEER)
}

#[unsafe(no_mangle)]
extern "C" fn core_bound(context: &mut u32, tag: &mut i32) {
    if let Some(Some(bounds)) = with(|plugin| plugin.engine().bounds()) {
        (*context, *tag) = (bounds.context.min(*context), bounds.tag.min(*tag));
    }
}

#[unsafe(no_mangle)]
extern "C" fn core_forget_context(context: u32) {
    let _errno = SavedErrno::now();
    with(|plugin| plugin.engine().forget_context(context));
}

#[unsafe(no_mangle)]
extern "C" fn core_rank_to_link(index: usize, rank: &mut u32) -> bool {
    with(|plugin| plugin.worker.inspector()?.ranks_to_link().nth(index))
        .flatten()
        .map(|found| *rank = found)
        .is_some()
}

#[unsafe(no_mangle)]
extern "C" fn core_has_hooks() -> bool {
    with(|plugin| plugin.worker.context().has_hooks()) == Some(true)
}

#[unsafe(no_mangle)]
extern "C" fn core_meet_rank_0(peer: u32) {
    with(|plugin| {
        if let Some(address) = plugin.engine().address(PeerId(peer)).cloned() {
            plugin.worker.context().meet_rank_0(&address);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn core_explains() -> bool {
    with(|plugin| plugin.worker.rank() == Rank(0) && plugin.worker.context().explains()) == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_explain(peers: *const u32, count: usize) {
    // SAFETY: the shim passes that many.
    let peers = unsafe { std::slice::from_raw_parts(peers, count) };
    let text = with(|plugin| {
        let addresses: Vec<_> =
            peers.iter().filter_map(|&peer| plugin.engine().address(PeerId(peer)).cloned()).collect();
        describe_job(plugin.worker.context(), &addresses)
    });
    let _ = std::io::stdout().write_all(text.unwrap_or_default().as_bytes());
}
