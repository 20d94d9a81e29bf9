//! Collectives on contiguous memory. `shim/collectives.h` says what these take.

use crate::driver::Core;
use crate::state::{FAILED, OK, PENDING, TRUNCATED, with};
use crate::waiting::note_foreign_step;
use std::ffi::c_void;
use weftline::raw::coll::schedule::{Block, Blocks, Collective, Kind};
use weftline::raw::coll::{Call, Callback, Communicator, Error, Group, Packer, Reducer, Reduction};
use weftline::raw::{Mover, PeerId, SavedErrno};

#[repr(C)]
struct CollectiveArgs {
    kind: Kind,
    reduction: Reduction,
    is_commutative: bool,
    root: u32,
    length: usize,
    input: *const u8,
    output: *mut u8,
    input_table: *const Block,
    output_table: *const Block,
    reduce: Option<Callback>,
    element: usize,
}

impl CollectiveArgs {
    /// A table has a block for each member.
    #[inline(always)]
    unsafe fn call(&self, communicator: &Communicator) -> Call {
        let (root, length) = (self.root as usize, self.length);
        let blocks = |table: *const Block| match table.is_null() {
            true => Blocks::Even(length),
            // SAFETY: the promise is the same.
            false => Blocks::Table(
                unsafe { std::slice::from_raw_parts(table, communicator.layout().size()) }.into(),
            ),
        };
        let collective = match self.kind {
            Kind::Barrier => Collective::Barrier,
            Kind::Broadcast => Collective::Broadcast { root, length },
            Kind::Reduce => Collective::Reduce { root, length },
            Kind::Allreduce => Collective::Allreduce { length },
            Kind::ReduceScatter => Collective::ReduceScatter { blocks: blocks(self.input_table) },
            Kind::Gather => Collective::Gather { root, blocks: blocks(self.output_table) },
            Kind::Scatter => Collective::Scatter { root, blocks: blocks(self.input_table) },
            Kind::Allgather => Collective::Allgather { blocks: blocks(self.output_table) },
            Kind::Alltoall => {
                Collective::Alltoall { sent: blocks(self.input_table), received: blocks(self.output_table) }
            }
        };
        let state = std::ptr::from_ref(self).cast::<c_void>().cast_mut();
        let reducer = match self.reduce {
            Some(reduce) => Some(Reducer::callers(reduce, state, self.element, self.is_commutative)),
            None => Reducer::own(self.reduction),
        };
        Call { collective, input: self.input, output: self.output, reducer }
    }
}

/// An MPI error code cannot carry a member's name, so the rank prints it.
#[inline(always)]
fn code(result: Result<(), Error>) -> u32 {
    #[cold]
    fn report(error: Error) -> u32 {
        let _errno = SavedErrno::now();
        if error == Error::Lengths {
            return TRUNCATED;
        }
        with(|plugin| plugin.worker.context().diagnostics().error(plugin.worker.group_error(error)));
        FAILED
    }
    result.map_or_else(report, |()| OK)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_communicator_new(
    peers: *const u32,
    size: u32,
    rank: u32,
    context: u32,
    tag: i32,
) -> Option<Box<Communicator>> {
    let _errno = SavedErrno::now();
    // SAFETY: the shim passes that many.
    let peers = unsafe { std::slice::from_raw_parts(peers, size as usize) };
    let group = Group::new(peers.iter().copied().map(PeerId).collect(), rank as usize, context, tag);
    with(|plugin| {
        let forced = plugin.worker.context().forced();
        Box::new(Communicator::new(group, plugin.engine(), forced))
    })
}

#[unsafe(no_mangle)]
extern "C" fn core_communicator_free(communicator: Option<Box<Communicator>>) {
    let _errno = SavedErrno::now();
    drop(communicator);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_run_collective(communicator: &mut Communicator, wanted: &CollectiveArgs) -> u32 {
    // SAFETY: MPI's rules give the buffers to the call.
    code(unsafe { communicator.run(&wanted.call(communicator), &mut Core) })
}

#[unsafe(no_mangle)]
extern "C" fn core_can_broadcast_packed(communicator: &Communicator) -> bool {
    communicator.can_broadcast_packed()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_broadcast_packed(
    communicator: &mut Communicator,
    root: u32,
    length: usize,
    mover: Mover,
    state: *mut c_void,
) -> u32 {
    // SAFETY: the shim has asked whether it can, and its mover reaches a buffer that MPI's rules give to the call.
    code(unsafe { communicator.broadcast_packed(root as usize, length, Packer { mover, state }, &mut Core) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_start_collective(communicator: &mut Communicator, wanted: &CollectiveArgs) -> u32 {
    // SAFETY: as for a blocking one, and the shim keeps `wanted` until the end.
    match unsafe { communicator.start(&wanted.call(communicator), &mut Core) } {
        Ok(()) => core_test_collective(communicator),
        Err(failure) => code(Err(failure.into())),
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn core_test_collective(communicator: &mut Communicator) -> u32 {
    let before = communicator.rounds();
    let result = communicator.test(&mut Core);
    if communicator.rounds() != before {
        note_foreign_step();
    }
    result.map_or(PENDING, code)
}
