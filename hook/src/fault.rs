//! `fault`: delays, refusals and the failure of a rail, from a seed.

use crate::btl::{Address, Fault, Header, Limits, Sent, Sink};
use crate::mtl::{Activity, Envelope, Event};
use crate::{Card, Component, Environment, Frames, Hook, Identity, Matcher, PeerId, btl, inner, mtl, params};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

params! {
    struct Params: "hook_fault" {
        /// The seed of the fault hook's random choices. Each rank combines it with its rank.
        seed: u32 = "1";
        /// The percentage of frames that the fault hook refuses as if the rail were full, so that they are retried.
        retry_percent: u32 = "0", in 0..=99;
        /// The percentage of frames after which the fault hook pauses the rail's delivery, for up to hook_fault_delay.
        delay_percent: u32 = "0", in 0..=100;
        /// The longest pause that hook_fault_delay_percent causes.
        delay: Duration = "1ms";
        /// The rail that the fault hook fails, as `weftline explain` names it, such as tcp/eth0.
        rail: String = "";
        /// Fails hook_fault_rail once it has accepted this many frames to send.
        after_frames: Option<u32> = "";
        /// Fails hook_fault_rail after this long, unless hook_fault_after_frames has failed it already.
        after_time: Option<Duration> = "";
    }
}

inventory::submit! { Component::new("fault", Params::declare, open) }

struct Faults {
    params: Params,
    rng: Rng,
    labels: Vec<String>,
}

fn open(env: &Environment<'_>) -> Result<Box<dyn Hook>, String> {
    let params = Params::read(env.params).map_err(|error| error.to_string())?;
    if params.rail.is_empty() == (params.after_frames.is_some() || params.after_time.is_some()) {
        return Err("hook_fault_rail goes together with hook_fault_after_frames or hook_fault_after_time; set both or neither".into());
    }
    let rng = Rng::with_seed(u64::from(params.seed) << 32 | u64::from(env.runtime.job.rank));
    Ok(Box::new(Faults { params, rng, labels: Vec::new() }))
}

impl Faults {
    fn wrap<M>(&mut self, card: &Card, inner: M) -> Faulty<M> {
        let (params, is_doomed) = (self.params.clone(), card.label() == self.params.rail);
        self.labels.push(card.label());
        Faulty {
            inner,
            rng: self.rng.fork(),
            frames_left: params.after_frames.filter(|_| is_doomed),
            deadline: params
                .after_time
                .filter(|_| is_doomed)
                .and_then(|time| Instant::now().checked_add(time)),
            deaf_until: None,
            has_refused: false,
            has_failed: false,
            peers: BTreeSet::new(),
            params,
        }
    }
}

impl Hook for Faults {
    fn wrap_frames(&mut self, card: &mut Card, module: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        self.wrap(card, module).into_module()
    }

    fn wrap_matcher(&mut self, card: &mut Card, module: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        self.wrap(card, module).into_module()
    }

    fn start(&mut self, own: Identity<'_>) -> Result<(), String> {
        if self.params.rail.is_empty() || self.labels.contains(&self.params.rail) {
            return Ok(());
        }
        Err(format!(
            "hook_fault_rail is {:?}, but the rails on {} are {}",
            self.params.rail,
            own.host,
            self.labels.join(", ")
        ))
    }
}

struct Faulty<M> {
    inner: M,
    params: Params,
    rng: Rng,
    frames_left: Option<u32>,
    deadline: Option<Instant>,
    deaf_until: Option<Instant>,
    /// Nothing will announce room for a frame that was refused here, so there must be no sleep.
    has_refused: bool,
    has_failed: bool,
    /// The peers to tell of a failure.
    peers: BTreeSet<PeerId>,
}

fn injected() -> Fault {
    Fault::Rail("the fault hook made it fail".into())
}

impl<M> Faulty<M> {
    fn is_due(&self) -> bool {
        self.frames_left == Some(0) || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    fn refuses(&mut self) -> bool {
        let refuses = self.rng.u32(..100) < self.params.retry_percent;
        self.has_refused |= refuses;
        refuses
    }

    fn count_frame(&mut self) {
        self.frames_left = self.frames_left.map(|left| left.saturating_sub(1));
        if self.rng.u32(..100) < self.params.delay_percent {
            let delay = self.params.delay / 1000 * self.rng.u32(..1000);
            self.deaf_until = self.deaf_until.or(Instant::now().checked_add(delay));
        }
    }

    fn is_deaf(&mut self) -> bool {
        self.deaf_until.take_if(|until| *until <= Instant::now());
        self.deaf_until.is_some()
    }
}

impl Faulty<Box<dyn btl::Module>> {
    fn offer(&mut self, send: impl FnOnce(&mut dyn btl::Module) -> Sent) -> Sent {
        let sent =
            if self.frames_left == Some(0) || self.refuses() { Sent::Retry } else { send(&mut *self.inner) };
        if sent != Sent::Retry {
            self.count_frame();
        }
        sent
    }

    /// The module is closed, so that its peers see the failure too.
    fn fail_if_due(&mut self, sink: &mut dyn Sink) -> bool {
        if self.is_due() && !std::mem::replace(&mut self.has_failed, true) {
            self.peers.iter().for_each(|&peer| self.inner.quiesce(peer));
            self.inner = Box::new(Dead(self.inner.card(), self.inner.limits(PeerId(0))));
        }
        self.has_failed
            && std::mem::take(&mut self.peers).into_iter().map(|peer| sink.down(peer, injected())).count() > 0
    }
}

impl Frames for Faulty<Box<dyn btl::Module>> {
    inner!(btl::Module);

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.peers.insert(peer);
        self.inner.connect(peer, address, card);
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.offer(|inner| inner.send(peer, header, payload))
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        self.offer(|inner| unsafe { inner.post(peer, header, payload, token) })
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.has_refused = false;
        self.fail_if_due(sink) | (!self.is_deaf() && self.inner.poll(sink))
    }

    fn service(&mut self, sink: &mut dyn Sink) {
        self.fail_if_due(sink);
        self.inner.service(sink);
    }

    fn arm(&mut self) -> bool {
        let has_news = self.is_due() && !(self.has_failed && self.peers.is_empty());
        self.inner.arm() && !(self.has_refused || has_news || self.is_deaf())
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
        self.inner.quiesce(peer);
    }
}

impl Matcher for Faulty<Box<dyn mtl::Module>> {
    inner!(mtl::Module);

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.peers.insert(peer);
        self.inner.connect(peer, address, card);
    }

    unsafe fn send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        bytes: *const [u8],
        synchronous: bool,
        token: u64,
    ) -> bool {
        self.count_frame();
        // SAFETY: the promise is the same.
        unsafe { self.inner.send(peer, envelope, bytes, synchronous, token) }
    }

    unsafe fn receive(
        &mut self,
        peer: PeerId,
        context: u32,
        tag: Option<i32>,
        into: *mut [u8],
        token: u64,
    ) -> bool {
        // SAFETY: the promise is the same.
        !self.refuses() && unsafe { self.inner.receive(peer, context, tag, into, token) }
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Activity {
        if self.is_due() {
            events.extend(
                std::mem::take(&mut self.peers).into_iter().map(|peer| Event::Down(peer, injected())),
            );
        }
        if self.is_deaf() { Activity::Resting } else { self.inner.poll(events) }
    }
}

/// What stands in for a module that has failed.
struct Dead(Card, Limits);

impl btl::Module for Dead {
    fn card(&self) -> Card {
        self.0.clone()
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, _: PeerId, _: &Address, _: &Card) {}

    fn limits(&self, _: PeerId) -> Limits {
        self.1
    }

    fn send(&mut self, _: PeerId, _: &Header, _: &[u8]) -> Sent {
        Sent::Retry
    }

    fn poll(&mut self, _: &mut dyn Sink) -> bool {
        false
    }

    fn quiesce(&mut self, _: PeerId) {}
}
