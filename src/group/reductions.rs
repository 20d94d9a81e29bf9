//! The collectives that reduce.

use super::Group;
use super::collectives::call;
use crate::{Error, Number, Op, Pod, Rank, Result, Worker};
use std::ffi::c_void;
use weftline_coll::schedule::Collective;
use weftline_coll::{Call, Reducer};

#[inline(always)]
fn reducer<T: Number>(op: Op) -> Result<Reducer> {
    Reducer::own(op.on::<T>()).ok_or_else(|| {
        Error::Group(format!("a collective cannot reduce {} with {op:?}", std::any::type_name::<T>()))
    })
}

#[inline(always)]
fn in_place<T: Pod>(collective: Collective, data: &mut [T], reducer: Reducer) -> Call {
    let output = data.as_mut_ptr().cast();
    Call { collective, input: output, output, reducer: Some(reducer) }
}

/// # Safety
/// As for a [`weftline_coll::Callback`], with an `F` as its state.
unsafe extern "C" fn apply<T: Pod, F: FnMut(T, T) -> T>(
    combine: *mut c_void,
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    length: usize,
) {
    for index in 0..length / size_of::<T>().max(1) {
        // SAFETY: the element lies within each array, and any bytes are a `T`.
        unsafe {
            let [left, right] = [left, right].map(|array| array.cast::<T>().add(index).read_unaligned());
            into.cast::<T>().add(index).write_unaligned((*combine.cast::<F>())(left, right));
        }
    }
}

impl Group {
    /// Makes each element of `data`, on every member, the reduction of all members'.
    pub fn allreduce<T: Number>(&mut self, worker: &mut Worker, data: &mut [T], op: Op) -> Result<()> {
        let collective = Collective::Allreduce { length: size_of_val(data) };
        // SAFETY: the data has that length.
        unsafe { self.run(worker, &in_place(collective, data, reducer::<T>(op)?)) }
    }

    /// The same with any associative function, whose operands keep the order of the ranks. If it panics, the process ends.
    pub fn allreduce_with<T: Pod, F: FnMut(T, T) -> T>(
        &mut self,
        worker: &mut Worker,
        data: &mut [T],
        mut combine: F,
    ) -> Result<()> {
        let collective = Collective::Allreduce { length: size_of_val(data) };
        let reducer = Reducer::callers(apply::<T, F>, (&raw mut combine).cast(), size_of::<T>(), false);
        // SAFETY: the data has that length, and the function outlives the call.
        unsafe { self.run(worker, &in_place(collective, data, reducer)) }
    }

    /// As [`Group::allreduce`], but only the root's data changes.
    pub fn reduce<T: Number>(
        &mut self,
        worker: &mut Worker,
        data: &mut [T],
        op: Op,
        root: Rank,
    ) -> Result<()> {
        let collective = Collective::Reduce { root: self.index(root)?, length: size_of_val(data) };
        // SAFETY: the root is a member, and the data has that length.
        unsafe { self.run(worker, &in_place(collective, data, reducer::<T>(op)?)) }
    }

    /// Reduces every member's `all`, and gives each its part of the result, by rank.
    pub fn reduce_scatter<T: Number>(
        &mut self,
        worker: &mut Worker,
        all: &[T],
        own: &mut [T],
        op: Op,
    ) -> Result<()> {
        let collective = Collective::ReduceScatter { blocks: self.blocks(own, all)? };
        let call = Call { reducer: Some(reducer::<T>(op)?), ..call(collective, all, own) };
        // SAFETY: the input has a block for each member, and the output is one.
        unsafe { self.run(worker, &call) }
    }
}
