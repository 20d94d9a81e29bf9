//! Some of a job's ranks, with collectives and messages of their own.

mod collectives;
mod messages;
mod reductions;

use crate::driver::EngineDriver;
use crate::worker::{INTERNAL, WORLD_TAG};
use crate::{Error, Op, Rank, Result, Worker, World};
use std::sync::Arc;
use weftline_coll::{Call, Communicator};
use weftline_opal::WorkerId;
use weftline_opal::process::abort_on_panic;

/// Some of a job's ranks, as an MPI communicator has them. Its calls take and give its own ranks, which count from 0.
///
/// ```
/// use weftline::{Op, World};
///
/// let mut world = World::init()?;
/// let mut all = world.group()?;
/// let mut half = all.split(&mut world, all.rank().0 % 2, 0)?;
/// let mut sums = [1.0, 0.5];
/// half.allreduce(&mut world, &mut sums, Op::Sum)?;
/// assert_eq!(sums[0], f64::from(half.size()));
/// # Ok::<(), weftline::Error>(())
/// ```
///
/// Every member makes the same collective calls in the same order, with the same root, type and lengths. The same values
/// on the same hosts give the same bits, on every member and in every run. If a member is lost, a call fails with its
/// rank in the job wherever the result depends on it.
pub struct Group {
    communicator: Communicator,
    /// Their ranks in the job.
    members: Arc<[Rank]>,
    /// The tag of its collectives, and the context of its messages.
    number: u32,
    owner: WorkerId,
}

impl World {
    /// Makes a group of all ranks, together with every other rank.
    pub fn group(&mut self) -> Result<Group> {
        let (members, rank) = ((0..self.size()).map(Rank).collect(), self.rank());
        Group::new(self, members, rank, WORLD_TAG.cast_unsigned())?.duplicate(self)
    }
}

impl Group {
    fn new(worker: &mut Worker, members: Arc<[Rank]>, rank: Rank, number: u32) -> Result<Self> {
        let peers = members.iter().map(|&member| worker.peer(member)).collect::<Result<_>>()?;
        let tag =
            i32::try_from(number).map_err(|_| Error::Group("the job has made too many groups".into()))?;
        let (group, forced) =
            (weftline_coll::Group::new(peers, rank.0 as usize, INTERNAL, tag), worker.context().forced());
        let communicator =
            worker.drive(|engine| Communicator::new(group, engine, forced).labelled(Some(number)));
        Ok(Self { communicator, members, number, owner: worker.address().worker() })
    }

    /// This member's rank.
    pub fn rank(&self) -> Rank {
        Rank(self.communicator.group().rank() as u32)
    }

    /// The number of members.
    pub fn size(&self) -> u32 {
        self.members.len() as u32
    }

    /// The rank in the job of each member.
    pub fn members(&self) -> &[Rank] {
        &self.members
    }

    /// Makes another with the same members, whose calls never meet this one's.
    pub fn duplicate(&mut self, worker: &mut Worker) -> Result<Self> {
        let number = self.agree_on_number(worker)?;
        Self::new(worker, self.members.clone(), self.rank(), number)
    }

    /// Makes one for each colour, and gives this member's. Its ranks follow the keys, and then the ranks here.
    pub fn split(&mut self, worker: &mut Worker, color: u32, key: i32) -> Result<Self> {
        let number = self.agree_on_number(worker)?;
        let own = [color, key.cast_unsigned()];
        let mut wishes = vec![own; self.members.len()];
        self.allgather(worker, &[own], &mut wishes)?;
        if wishes[self.rank().0 as usize] != own {
            return Err(Error::Group("another member is in a different collective; call the same collectives in the same order on every member".into()));
        }
        let alike = wishes.iter().enumerate().filter(|(_, wish)| wish[0] == color);
        let mut order: Vec<_> = alike.map(|(rank, wish)| (wish[1].cast_signed(), rank)).collect();
        order.sort_unstable();
        let rank = order.partition_point(|&other| other < (key, self.rank().0 as usize));
        let members = order.iter().map(|&(_, rank)| self.members[rank]).collect();
        Self::new(worker, members, Rank(rank as u32), number)
    }

    /// One that no member has used.
    fn agree_on_number(&mut self, worker: &mut Worker) -> Result<u32> {
        let mut number = [worker.next_group];
        self.allreduce(worker, &mut number, Op::Max)?;
        worker.next_group = number[0].saturating_add(1);
        Ok(number[0])
    }

    #[inline(always)]
    fn check(&self, worker: &Worker) -> Result<()> {
        match worker.address().worker() == self.owner {
            _ if worker.is_inherited() => Err(Error::Forked),
            true => Ok(()),
            false => Err(Error::Group("the group belongs to another worker".into())),
        }
    }

    #[inline(always)]
    fn index(&self, rank: Rank) -> Result<usize> {
        if rank.0 < self.size() { Ok(rank.0 as usize) } else { Err(Error::BadRank(rank)) }
    }

    /// # Safety
    /// As for [`Communicator::start`].
    #[doc(hidden)]
    #[inline]
    pub unsafe fn run(&mut self, worker: &mut Worker, call: &Call) -> Result<()> {
        self.check(worker)?;
        // SAFETY: the promise is the same. No panic can free the buffers while a request has them.
        let result = abort_on_panic(|| unsafe { self.communicator.run(call, &mut EngineDriver(worker)) });
        result.map_err(|error| worker.group_error(error))
    }
}
