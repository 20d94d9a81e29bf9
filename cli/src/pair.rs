//! Timing messages between ranks 0 and 1. Both make the same calls.

use crate::statistics::Estimate;
use anyhow::{Result, ensure};
use std::time::{Duration, Instant};
use weftline::{Rank, Tag, Worker};

const BATCHES: usize = 15;
const DATA: Tag = Tag(0);
const CONTROL: Tag = Tag(1);

pub struct Pair<'a> {
    pub worker: &'a mut Worker,
    peer: Rank,
    leads: bool,
    batch: Duration,
}

fn buffers(length: usize) -> (Vec<u8>, Vec<u8>) {
    ((0..length).map(|at| (at % 251 + 1) as u8).collect(), vec![0; length])
}

impl<'a> Pair<'a> {
    /// Each figure is the median of batches that take about `batch`.
    pub fn new(worker: &'a mut Worker, batch: Duration) -> Self {
        let leads = worker.rank() == Rank(0);
        Self { worker, peer: Rank(leads.into()), leads, batch }
    }

    /// The seconds for half a round trip.
    pub fn latency(&mut self, bytes: usize) -> Result<Estimate> {
        let (outbox, mut inbox) = buffers(bytes);
        Ok(self.time(&outbox, &mut inbox, true, Self::ping_pong)?.map(|seconds| seconds / 2.0))
    }

    /// Messages a second.
    pub fn rate(&mut self, bytes: usize) -> Result<Estimate> {
        let window = if bytes <= 1024 { 64 } else { 16 };
        let (outbox, mut inbox) = buffers(window * bytes);
        let each = self.time(&outbox, &mut inbox, !self.leads, |pair, outbox, inbox| {
            pair.stream(outbox, inbox, bytes)
        })?;
        Ok(each.map(|seconds| window as f64 / seconds))
    }

    fn meet(&mut self) -> weftline::Result<()> {
        self.worker.bsend::<u8>(&[], self.peer, CONTROL)?;
        self.worker.recv::<u8>(&mut [], self.peer, CONTROL).map(drop)
    }

    fn ping_pong(&mut self, outbox: &[u8], inbox: &mut [u8]) -> weftline::Result<()> {
        if self.leads {
            self.worker.send(outbox, self.peer, DATA)?;
        }
        self.worker.recv(inbox, self.peer, DATA)?;
        if self.leads { Ok(()) } else { self.worker.send(outbox, self.peer, DATA) }
    }

    fn stream(&mut self, outbox: &[u8], inbox: &mut [u8], bytes: usize) -> weftline::Result<()> {
        let (peer, leads) = (self.peer, self.leads);
        self.worker.scope(|scope| {
            for (from, into) in outbox.chunks(bytes).zip(inbox.chunks_mut(bytes)) {
                _ = if leads { scope.isend(from, peer, DATA) } else { scope.irecv(into, peer, DATA) };
            }
            Ok(())
        })?;
        if leads {
            self.worker.recv::<u8>(&mut [], peer, CONTROL).map(drop)
        } else {
            self.worker.send::<u8>(&[], peer, CONTROL)
        }
    }

    /// The median seconds for one round. The data is checked after each batch, outside the timing.
    fn time(
        &mut self,
        outbox: &[u8],
        inbox: &mut [u8],
        receives: bool,
        mut round: impl FnMut(&mut Self, &[u8], &mut [u8]) -> weftline::Result<()>,
    ) -> Result<Estimate> {
        const WARM_UP: usize = 3;
        let (mut rounds, mut samples) = ([2_u64], Vec::new());
        for batch in 0..WARM_UP + BATCHES {
            inbox.fill(0);
            self.meet()?;
            let began = Instant::now();
            (0..rounds[0]).try_for_each(|_| round(self, outbox, inbox))?;
            let each = began.elapsed().as_secs_f64() / rounds[0] as f64;
            ensure!(!receives || inbox == outbox, "rank {} received wrong bytes", self.worker.rank());
            if batch >= WARM_UP {
                samples.push(each);
            } else if self.leads {
                rounds = [1 + (self.batch.as_secs_f64() / each) as u64];
                self.worker.send(&rounds, self.peer, CONTROL)?;
            } else {
                self.worker.recv(&mut rounds, self.peer, CONTROL)?;
            }
        }
        Ok(Estimate::of(samples))
    }
}
