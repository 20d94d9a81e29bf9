//! Everything that is made from one domain, under its one lock, and the progress that drives it all.

use crate::completions::{Bindings, Sinks};
use crate::courier::{Backlog, Courier};
use crate::endpoint::{Endpoint, Session};
use crate::flags::*;
use crate::messages::entry;
use crate::one_sided::{Origin, Regions, Transfer};
use crate::requests::LARGEST_INJECT;
use crate::settings;
use crate::sys::fi_cq_tagged_entry;
use crate::vector::Vector;
use crate::waiting::IdlePolls;
use slab::Slab;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Instant;
use weftline::Context;
use weftline::raw::Rest;
use weftline::raw::biased::Biased;

#[derive(Default)]
pub struct State {
    pub endpoints: Slab<Box<Endpoint>>,
    pub sinks: Sinks,
    pub vectors: Slab<Vector>,
    pub backlog: Arc<Backlog>,
    idle_polls: IdlePolls,
    /// Whether the endpoints have been told of a wait.
    is_watched: bool,
    /// Whether the caller has no transport beside libfabric, and calls from one thread.
    is_only_way: bool,
    /// The thread that was last seen waiting.
    waiter: Option<ThreadId>,
}

// SAFETY: its pointers are to memory that is lent to operations, not to threads.
unsafe impl Send for State {}

pub struct Domain {
    // Dropped first, so that the state ends on the caller's thread.
    _courier: Courier,
    pub context: Context,
    pub regions: Arc<Regions>,
    /// Whether the provider chooses keys, and peers use virtual addresses.
    pub is_basic: bool,
    state: Arc<Biased<State>>,
}

impl Domain {
    pub fn new(context: Context, is_basic: bool) -> std::io::Result<Self> {
        let backlog = Arc::<Backlog>::default();
        let state = Arc::new(Biased::new(State {
            backlog: backlog.clone(),
            is_only_way: settings::carries_everything(),
            ..State::default()
        }));
        let shared = state.clone();
        // SAFETY: a poll does not come back for the lock.
        let courier = Courier::start(backlog, move || unsafe { shared.with(State::poll) })?;
        Ok(Self { _courier: courier, context, regions: Arc::default(), is_basic, state })
    }

    #[inline(always)]
    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        // SAFETY: no action comes back here.
        unsafe { self.state.with(action) }
    }
}

impl State {
    #[inline(always)]
    pub fn session(&mut self, endpoint: usize) -> Session<'_> {
        self.end_wait();
        Session {
            endpoint: &mut self.endpoints[endpoint],
            sinks: &mut self.sinks,
            vectors: &self.vectors,
            backlog: &self.backlog,
        }
    }

    /// Polls every endpoint, and says whether anything has happened.
    #[inline(always)]
    fn poll(&mut self) -> bool {
        let Self { endpoints, sinks, vectors, backlog, .. } = self;
        let mut happened = false;
        for (_, endpoint) in endpoints {
            happened |= Session { endpoint, sinks, vectors, backlog }.poll();
        }
        happened
    }

    /// Lets an endpoint's messages leave, and then takes it out. Operations that make no progress are discarded.
    pub fn close_endpoint(&mut self, index: usize) {
        self.end_wait();
        let endpoint = &mut self.endpoints[index];
        // Nothing that ends from now on is reported.
        endpoint.bindings = Bindings::default();
        endpoint.engine().begin_closing();
        let mut last_progress = Instant::now();
        while !self.endpoints[index].engine().is_settled() {
            if self.poll() {
                last_progress = Instant::now();
            } else if last_progress.elapsed() > self.endpoints[index].closing_timeout() {
                self.endpoints[index].abandon_peers();
                break;
            } else {
                std::thread::yield_now();
            }
        }
        let endpoint = self.endpoints.remove(index);
        self.backlog.remove(endpoint.injected);
    }

    /// The caller's poll. One who keeps polling in vain gives up the processor, as a waiter would.
    #[inline(always)]
    pub fn progress(&mut self) {
        self.backlog.count_poll();
        let rest = if self.poll() { None } else { self.idle_polls.rest() };
        match rest {
            None => self.end_wait(),
            Some(Rest::Sleep(_)) => self.describe_wait(true),
            Some(_) if !self.is_watched && self.idle_polls.idle.since().is_some() => {
                self.describe_wait(false)
            }
            Some(_) => {}
        }
    }

    #[cold]
    fn describe_wait(&mut self, is_long: bool) {
        let thread = std::thread::current().id();
        self.is_only_way &= self.waiter.replace(thread).is_none_or(|last| last == thread);
        self.is_watched = true;
        let is_only_way = self.is_only_way && self.endpoints.len() == 1;
        for (_, endpoint) in &mut self.endpoints {
            endpoint.describe_wait(&self.idle_polls.idle, is_long, is_only_way);
        }
    }

    #[inline(always)]
    fn end_wait(&mut self) {
        self.idle_polls = IdlePolls::default();
        if std::mem::take(&mut self.is_watched) {
            for (_, endpoint) in &mut self.endpoints {
                endpoint.watch.end(&mut endpoint.worker);
            }
        }
    }
}

impl Session<'_> {
    #[inline(always)]
    fn poll(&mut self) -> bool {
        let happened = self.progress();
        self.endpoint.worker.count_poll(happened, None);
        self.fill_buffers_if_due();
        self.report_one_sided();
        happened
    }

    #[inline(always)]
    fn fill_buffers_if_due(&mut self) {
        if !self.endpoint.waiting.is_empty() && self.endpoint.engine().unmatched_count() > 0 {
            self.fill_buffers();
        }
    }

    #[inline(always)]
    fn report_one_sided(&mut self) {
        let origin = self.endpoint.engine().layer::<Origin>().filter(|(origin, _)| !origin.ended.is_empty());
        if let Some(ended) = origin.map(|(origin, _)| std::mem::take(&mut origin.ended)) {
            for (operation, error) in ended {
                self.endpoint.bindings.report(
                    self.sinks,
                    entry(operation),
                    operation.flags,
                    error.map(Into::into),
                );
            }
        }
        if let Some(arrivals) = self.endpoint.target.take_arrivals() {
            for (data, len) in arrivals {
                let flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
                self.endpoint.bindings.announce(
                    self.sinks,
                    fi_cq_tagged_entry { flags, len, data: data.into(), ..Default::default() },
                );
            }
        }
    }

    /// `describe` is given the peer at that address.
    pub fn access(
        &mut self,
        address: u64,
        describe: impl FnOnce(weftline::raw::PeerId) -> Transfer,
    ) -> Result {
        let transfer = describe(self.peer(address)?);
        let is_injected = transfer.operation.flags & FI_INJECT != 0;
        require(!is_injected || transfer.operands[0].length <= LARGEST_INJECT, Error::TOO_LONG)?;
        if is_injected && !self.endpoint.origin().0.is_ready(transfer.peer) {
            self.poll();
            return Err(Error::AGAIN);
        }
        self.endpoint.engine().endpoint(transfer.peer);
        let (origin, bml) = self.endpoint.origin();
        origin.begin(transfer, bml);
        Ok(())
    }
}
