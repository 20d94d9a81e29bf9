//! A group's members, and the messages between two of them.

use crate::Driver;
use bytemuck::Pod;
use std::sync::Arc;
use weftline_btl::PeerId;
use weftline_pml::{Buffer, Engine, Envelope, Failure, Mode, Outcome, Pattern, Started};

/// Why a call on a group has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// A request of this worker's has.
    Own(Failure),
    /// Another member could not reach this one.
    Reported(PeerId),
    /// The members have given a collective different lengths.
    Lengths,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Own(failure)
    }
}

/// A kind of empty message. Each has a tag of its own, after that of the collectives.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Signal {
    First = 1,
    Second = 2,
}

/// A signal that is being waited for.
#[derive(Debug)]
pub struct Expected(Started);

impl Expected {
    /// Its result, once it has one.
    pub fn test(&mut self, engine: &mut Engine) -> Option<Result<(), Error>> {
        ended(&mut self.0, engine)
            .map(|outcome| outcome.failure.map_or(Ok(()), |failure| Err(failure.into())))
    }
}

#[inline]
fn ended(request: &mut Started, engine: &mut Engine) -> Option<Outcome> {
    let outcome = match *request {
        Started::Done(outcome) => outcome,
        Started::Pending(handle) => engine.take(handle)?,
    };
    *request = Started::Done(outcome);
    Some(outcome)
}

/// Workers that make the same collective calls in the same order.
#[derive(Clone, Debug)]
pub struct Group {
    peers: Arc<[PeerId]>,
    rank: usize,
    context: u32,
    tag: i32,
}

impl Group {
    /// This worker is `peers[rank]`. Nothing else may use `tag` on `context`, nor the two after it if there are signals.
    pub fn new(peers: Arc<[PeerId]>, rank: usize, context: u32, tag: i32) -> Self {
        assert!(rank < peers.len(), "a worker is a member of its group");
        Self { peers, rank, context, tag }
    }

    /// The members, by rank.
    #[inline]
    pub fn peers(&self) -> &Arc<[PeerId]> {
        &self.peers
    }

    /// This worker's rank.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn context(&self) -> u32 {
        self.context
    }

    /// The group of some members, this one among them. It has the same tags, so its calls must keep their order with ours.
    pub(crate) fn part(&self, ranks: &[u32]) -> Self {
        let peers = ranks.iter().map(|&rank| self.peers[rank as usize]).collect();
        Self::new(peers, ranks.partition_point(|&rank| (rank as usize) < self.rank), self.context, self.tag)
    }

    /// Trades a value with each of some members, which all call it with the same `ranks`. One that is lost gives `None`.
    pub fn exchange<T: Pod>(
        &self,
        driver: &mut impl Driver,
        ranks: &[usize],
        own: T,
    ) -> Result<Vec<Option<T>>, Error> {
        let mut values = vec![own; ranks.len()];
        let mut requests: Vec<_> = driver.with(|engine| {
            // SAFETY: every request ends before the values are read or dropped.
            let begin = |(&rank, value)| unsafe {
                let receive = self.receive(engine, rank, 0, bytemuck::bytes_of_mut(value));
                (self.send(engine, rank, 0, bytemuck::bytes_of(&own)), receive)
            };
            ranks.iter().zip(&mut values).map(begin).collect()
        })?;
        let mut have_come = Vec::new();
        for (send, receive) in &mut requests {
            let (_, received) = driver.wait(|engine| ended(send, engine).zip(ended(receive, engine)))?;
            have_come.push(received.failure.is_none());
        }
        Ok(values.into_iter().zip(have_come).map(|(value, has_come)| has_come.then_some(value)).collect())
    }

    /// Sends a signal, without waiting.
    pub fn signal(&self, engine: &mut Engine, to: usize, signal: Signal) -> Result<(), Error> {
        let envelope = Envelope { context: self.context, tag: self.tag + signal as i32, rank: 0 };
        // SAFETY: an empty buffer is never touched.
        let nothing = unsafe { Buffer::contiguous(std::ptr::null(), 0) };
        Expected(engine.send(self.peers[to], envelope, nothing, Mode::Buffered, None))
            .test(engine)
            .unwrap_or(Ok(()))
    }

    /// Begins to wait for one.
    pub fn expect(&self, engine: &mut Engine, from: usize, signal: Signal) -> Expected {
        // SAFETY: an empty buffer is never touched.
        Expected(unsafe { self.receive(engine, from, signal as i32, &mut []) })
    }

    /// # Safety
    /// `bytes` must stay valid and unchanged until the request has ended.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &self,
        engine: &mut Engine,
        to: usize,
        news: u32,
        bytes: *const [u8],
    ) -> Started {
        let envelope = Envelope { context: self.context, tag: self.tag, rank: news };
        // SAFETY: the promise is the same. Only an empty buffer may be null.
        let bytes = if bytes.is_empty() { &[] } else { unsafe { &*bytes } };
        if engine.try_send(self.peers[to], envelope, bytes) {
            return Started::Done(Outcome::default());
        }
        // SAFETY: the promise is the same.
        let buffer = unsafe { Buffer::contiguous(bytes.as_ptr(), bytes.len()) };
        engine.send(self.peers[to], envelope, buffer, Mode::Unbuffered, None)
    }

    /// # Safety
    /// `bytes` must stay valid and otherwise untouched until the request has ended.
    #[inline(always)]
    pub(crate) unsafe fn receive(
        &self,
        engine: &mut Engine,
        from: usize,
        kind: i32,
        bytes: *mut [u8],
    ) -> Started {
        let pattern = Pattern::new(self.context, Some(self.peers[from]), Some(self.tag + kind));
        // SAFETY: the promise is the same.
        engine.receive(pattern, unsafe { Buffer::contiguous(bytes.cast(), bytes.len()) }, None)
    }
}
