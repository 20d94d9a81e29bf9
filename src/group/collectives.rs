//! The collectives that only move data.

use super::Group;
use crate::{Error, Pod, Rank, Result, Worker};
use weftline_coll::Call;
use weftline_coll::schedule::{Blocks, Collective};

#[inline(always)]
pub(super) fn call<T: Pod>(collective: Collective, input: &[T], output: &mut [T]) -> Call {
    Call { collective, input: input.as_ptr().cast(), output: output.as_mut_ptr().cast(), reducer: None }
}

impl Group {
    /// Fails unless `all` has as many elements for each member as `one` has.
    #[inline(always)]
    pub(super) fn blocks<T>(&self, one: &[T], all: &[T]) -> Result<Blocks> {
        let (count, size) = (one.len(), self.members.len());
        if count.checked_mul(size) != Some(all.len()) {
            return Err(Error::Group(format!(
                "a buffer has {} elements, and needs {count} for each of {size} members",
                all.len()
            )));
        }
        Ok(Blocks::Even(size_of_val(one)))
    }

    /// Fails unless there is a count for each member, and `all` has their sum.
    fn varied_blocks<T>(&self, counts: &[usize], all: &[T]) -> Result<Blocks> {
        let sum = counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count));
        if (counts.len(), sum) != (self.members.len(), all.len()) {
            let (given, size, length) = (counts.len(), self.size(), all.len());
            return Err(Error::Group(format!(
                "{given} counts add up to {sum}, but there are {size} members and the buffer has {length} elements"
            )));
        }
        Ok(Blocks::packed(counts.iter().map(|count| count * size_of::<T>())))
    }

    /// Returns once every member has called it.
    pub fn barrier(&mut self, worker: &mut Worker) -> Result<()> {
        // SAFETY: it has no buffers.
        unsafe { self.run(worker, &Call::BARRIER) }
    }

    /// Makes `data` on every member what it is on the root.
    pub fn broadcast<T: Pod>(&mut self, worker: &mut Worker, data: &mut [T], root: Rank) -> Result<()> {
        let collective = Collective::Broadcast { root: self.index(root)?, length: size_of_val(data) };
        // SAFETY: the root is a member, and the output has that length.
        unsafe { self.run(worker, &call(collective, &[], data)) }
    }

    /// Puts each member's `own` in the root's `all`, by rank. Elsewhere `all` is unused, and may be empty.
    pub fn gather<T: Pod>(
        &mut self,
        worker: &mut Worker,
        own: &[T],
        all: &mut [T],
        root: Rank,
    ) -> Result<()> {
        let blocks =
            if root == self.rank() { self.blocks(own, all)? } else { Blocks::Even(size_of_val(own)) };
        let collective = Collective::Gather { root: self.index(root)?, blocks };
        // SAFETY: the root is a member, and has a block for each.
        unsafe { self.run(worker, &call(collective, own, all)) }
    }

    /// Gives each member its part of the root's `all`, by rank. Elsewhere `all` is unused, and may be empty.
    pub fn scatter<T: Pod>(
        &mut self,
        worker: &mut Worker,
        all: &[T],
        own: &mut [T],
        root: Rank,
    ) -> Result<()> {
        let blocks =
            if root == self.rank() { self.blocks(own, all)? } else { Blocks::Even(size_of_val(own)) };
        let collective = Collective::Scatter { root: self.index(root)?, blocks };
        // SAFETY: the root is a member, and has a block for each.
        unsafe { self.run(worker, &call(collective, all, own)) }
    }

    /// Puts each member's `own` in every member's `all`, by rank.
    pub fn allgather<T: Pod>(&mut self, worker: &mut Worker, own: &[T], all: &mut [T]) -> Result<()> {
        let collective = Collective::Allgather { blocks: self.blocks(own, all)? };
        // SAFETY: the output has a block for each member.
        unsafe { self.run(worker, &call(collective, own, all)) }
    }

    /// The same where each member has its own count of elements. All give the same `counts`.
    pub fn allgatherv<T: Pod>(
        &mut self,
        worker: &mut Worker,
        own: &[T],
        all: &mut [T],
        counts: &[usize],
    ) -> Result<()> {
        let collective = Collective::Allgather { blocks: self.varied_blocks(counts, all)? };
        let count = counts[self.rank().0 as usize];
        if count != own.len() {
            return Err(Error::Group(format!(
                "this member gives {} elements, but its count is {count}",
                own.len()
            )));
        }
        // SAFETY: the output has every block, and the input this member's.
        unsafe { self.run(worker, &call(collective, own, all)) }
    }

    /// Cuts `sent` into an equal part for each member. `received` gets the part of each for this one, by rank.
    pub fn alltoall<T: Pod>(&mut self, worker: &mut Worker, sent: &[T], received: &mut [T]) -> Result<()> {
        let part = &sent[..sent.len() / self.members.len()];
        let collective =
            Collective::Alltoall { sent: self.blocks(part, sent)?, received: self.blocks(part, received)? };
        // SAFETY: both have a block for each member.
        unsafe { self.run(worker, &call(collective, sent, received)) }
    }

    /// The same where each buffer comes with the count of its elements for each member.
    pub fn alltoallv<T: Pod>(
        &mut self,
        worker: &mut Worker,
        (sent, sent_counts): (&[T], &[usize]),
        (received, received_counts): (&mut [T], &[usize]),
    ) -> Result<()> {
        let collective = Collective::Alltoall {
            sent: self.varied_blocks(sent_counts, sent)?,
            received: self.varied_blocks(received_counts, received)?,
        };
        // SAFETY: each has its blocks.
        unsafe { self.run(worker, &call(collective, sent, received)) }
    }
}
