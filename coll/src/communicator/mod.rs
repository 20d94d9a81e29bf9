//! A group's collectives, one after another.

mod setup;

use crate::call::{Call, Packer};
use crate::driver::Driver;
use crate::execution::Execution;
use crate::group::{Error, Group};
use crate::schedule::{Blocks, Collective, Forced, Kind, Layout};
use crate::segment::Segment;
use bytemuck::Pod;
use setup::Setup;
use slog::{Logger, info};
use std::time::Instant;
use weftline_pml::{Engine, Failure, Inquiry, WaitingCall};

/// A segment costs as much as many small collectives, and many groups have only a few.
const CALLS_WITHOUT_SEGMENT: u32 = 8;

/// Every member makes the same calls on it, in the same order.
pub struct Communicator {
    execution: Execution,
    calls_until_segment: u32,
    setup: Option<Box<Setup>>,
    /// The calls that have begun, and the last of them.
    calls: u64,
    kind: Kind,
    /// The communicator's number for users, or `None` if its calls are a window's.
    label: Option<u32>,
    /// Whether the worker has hooks, and then the bytes of the call and when it began.
    is_observed: bool,
    observed: Option<(usize, Instant)>,
    log: Logger,
}

impl Communicator {
    /// It sends nothing.
    pub fn new(group: Group, engine: &mut Engine, forced: Forced) -> Self {
        let layout = Layout::new(group.peers().iter().map(|&peer| engine.bml().shared_host(peer)));
        let has_neighbours = layout.ranks_on(layout.host_of(group.rank())).len() > 1;
        let calls_until_segment = if has_neighbours { CALLS_WITHOUT_SEGMENT + 1 } else { 0 };
        let log = engine.bml().progress_env().log.clone();
        let (label, is_observed) = (Some(group.context()), !engine.hooks().is_empty());
        Self {
            calls: 0,
            kind: Kind::Barrier,
            label,
            is_observed,
            observed: None,
            log,
            execution: Execution::new(group, layout, forced),
            calls_until_segment,
            setup: None,
        }
    }

    /// Gives it another number in diagnoses than its context, or with `None` makes its calls a window's.
    pub fn labelled(mut self, label: Option<u32>) -> Self {
        self.is_observed &= label.is_some();
        self.label = label;
        self
    }

    /// Its members.
    pub fn group(&self) -> &Group {
        &self.execution.group
    }

    /// Which of them share a host.
    pub fn layout(&self) -> &Layout {
        &self.execution.layout
    }

    /// A count that grows while its calls move on.
    pub fn rounds(&self) -> u64 {
        self.execution.rounds
    }

    /// Begins a call, once the one before it has ended.
    ///
    /// # Safety
    /// Its roots must be ranks, its tables have a block for each, and it must have a reducer if it reduces. Its buffers must
    /// be valid for all that the collective names on this member until it has ended, and its reducer safe to call.
    #[inline(always)]
    pub unsafe fn start(&mut self, call: &Call, driver: &mut impl Driver) -> Result<(), Failure> {
        (self.calls, self.kind) =
            (self.calls + u64::from(!call.collective.is_empty()), call.collective.kind());
        if self.is_observed {
            self.observed =
                Some((call.collective.bytes(self.group().rank(), self.layout().size()), Instant::now()));
        }
        if self.calls_until_segment > 0 && self.count_call(call, driver)? {
            return Ok(());
        }
        // SAFETY: the promise is the same.
        unsafe { self.execution.start(call) };
        Ok(())
    }

    /// Says whether the call has to wait for the segment.
    #[cold]
    fn count_call(&mut self, call: &Call, driver: &mut impl Driver) -> Result<bool, Failure> {
        if call.collective.is_empty() || call.collective.is_pairwise() {
            return Ok(false);
        }
        self.calls_until_segment -= 1;
        if self.calls_until_segment == 0 {
            let Execution { group, layout, .. } = &self.execution;
            let host = group.part(layout.ranks_on(layout.host_of(group.rank())));
            self.setup = Some(Box::new(Setup::begin(host, call.clone(), driver)?));
        }
        Ok(self.setup.is_some())
    }

    /// Says whether it has ended.
    #[cold]
    fn advance_setup(&mut self, driver: &mut impl Driver) -> Result<bool, Failure> {
        let Some(setup) = &mut self.setup else { return Ok(true) };
        let Some(segment) = setup.advance(driver)? else { return Ok(false) };
        self.execution.segment = segment;
        // SAFETY: the caller of `start` has vouched for it.
        unsafe { self.execution.start(&setup.call) };
        self.setup = None;
        Ok(true)
    }

    /// Says whether the call has ended.
    #[inline(always)]
    fn advance(&mut self, driver: &mut impl Driver) -> Result<bool, Failure> {
        if self.setup.is_some() && !self.advance_setup(driver)? {
            return Ok(false);
        }
        let has_ended = self.execution.advance(driver)?;
        if self.is_observed && has_ended {
            self.tell_hooks(driver)?;
        }
        Ok(has_ended)
    }

    #[cold]
    fn tell_hooks(&mut self, driver: &mut impl Driver) -> Result<(), Failure> {
        let Some((bytes, began)) = self.observed.take() else { return Ok(()) };
        driver.with(|engine| engine.hooks().collective(self.kind.name(), bytes, began.elapsed()))
    }

    #[cold]
    fn name_call(&self, inquiry: &mut Inquiry) {
        inquiry.call = match self.label {
            Some(context) => {
                WaitingCall::Collective { name: self.kind.name().into(), context, number: Some(self.calls) }
            }
            None => WaitingCall::Fence { context: self.group().context(), number: self.calls },
        };
    }

    #[inline(always)]
    fn is_ready(&mut self, engine: &mut Engine) -> bool {
        if let Some(inquiry) = engine.inquiry() {
            self.name_call(inquiry);
        }
        self.setup.as_mut().map_or(&mut self.execution, |setup| &mut setup.execution).is_ready(engine)
    }

    /// Moves the call on without waiting or polling, and gives its result once it has ended.
    pub fn test(&mut self, driver: &mut impl Driver) -> Option<Result<(), Error>> {
        let mut go_on = || -> Result<bool, Failure> {
            while !self.advance(driver)? {
                if !driver.with(|engine| self.is_ready(engine))? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        match go_on() {
            Ok(has_ended) => has_ended.then(|| self.execution.take_result()),
            Err(failure) => Some(Err(failure.into())),
        }
    }

    /// Begins a call, and waits for its end.
    ///
    /// # Safety
    /// As for [`Communicator::start`].
    #[inline(always)]
    pub unsafe fn run(&mut self, call: &Call, driver: &mut impl Driver) -> Result<(), Error> {
        // SAFETY: the promise is the same.
        unsafe { self.start(call, driver) }?;
        self.execution.is_blocking = true;
        while !self.advance(driver)? {
            driver.wait(|engine| self.is_ready(engine).then_some(()))?;
        }
        self.execution.take_result()
    }

    /// Whether a broadcast passes through the segment alone.
    #[inline]
    pub fn can_broadcast_packed(&self) -> bool {
        self.execution.segment.is_some() && self.layout().hosts() == 1
    }

    /// A broadcast in which the root packs straight into its slots, or another member unpacks straight from them. The other
    /// members may make the usual call.
    ///
    /// # Safety
    /// [`Communicator::can_broadcast_packed`] must be true, `root` a rank, and `packer` safe to use on `length` bytes.
    pub unsafe fn broadcast_packed(
        &mut self,
        root: usize,
        length: usize,
        packer: Packer,
        driver: &mut impl Driver,
    ) -> Result<(), Error> {
        let call = Call { collective: Collective::Broadcast { root, length }, ..Call::BARRIER };
        self.execution.packer = Some(packer);
        // SAFETY: every round is in the segment, where the packer takes the place of the call's buffers.
        let result = unsafe { self.run(&call, driver) };
        self.execution.packer = None;
        result
    }

    /// Returns once every member has called it.
    pub fn barrier(&mut self, driver: &mut impl Driver) -> Result<(), Error> {
        // SAFETY: it has no buffers.
        unsafe { self.run(&Call::BARRIER, driver) }
    }

    /// Gives every member's value, by rank.
    pub fn allgather<T: Pod>(&mut self, driver: &mut impl Driver, own: T) -> Result<Vec<T>, Error> {
        let mut all = vec![own; self.group().peers().len()];
        let collective = Collective::Allgather { blocks: Blocks::Even(size_of::<T>()) };
        let call = Call {
            collective,
            input: (&raw const own).cast(),
            output: all.as_mut_ptr().cast(),
            reducer: None,
        };
        // SAFETY: the input is one block, and the output one for each member.
        unsafe { self.run(&call, driver) }.map(|()| all)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let Execution { layout, segment, rounds, .. } = &self.execution;
        let (ranks, hosts, shared) =
            (layout.size(), layout.hosts(), segment.as_ref().map_or(0, Segment::round));
        info!(
            self.log,
            "collectives of {ranks} ranks on {hosts} hosts took {rounds} rounds, {shared} in a segment"
        );
    }
}
