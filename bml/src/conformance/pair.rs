//! Two ends over one real transport, whose connection is cut now and then.

use crate::{Bml, Completion, Endpoint, Handler, Opened, ProgressEnv, Service};
use std::sync::Arc;
use std::time::{Duration, Instant};
use weftline_btl::{Fault, Flow, Header, Module, Payload, PeerId, Reach};
use weftline_opal::{Job, Rail, Runtime};

/// Long enough for an emulated machine.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Opens a new module each time.
pub type Source<'a> = &'a dyn Fn() -> Rail<Box<dyn Module>>;

#[derive(Default)]
pub struct Log {
    /// The second word of each header, and its payload.
    pub messages: Vec<(u64, Vec<u8>)>,
    pub completions: Vec<Completion>,
}

impl Handler for Log {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, _: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.messages.push((header.0[1], payload.to_vec()));
        Flow::Continue
    }

    fn completed(&mut self, completion: Completion) {
        self.completions.push(completion);
    }

    fn awaits(&mut self, _: PeerId) -> bool {
        true
    }

    fn lost(&mut self, _: PeerId, fault: Fault) {
        panic!("the peer is lost: {fault}");
    }
}

/// The origin and the target, which are one where the module reaches nobody else.
pub struct Pair {
    ends: Vec<Bml>,
    /// Each end has a helper thread of its own, since a module may wait for its peer while it closes a connection.
    _runtimes: [Runtime; 2],
    pub log: Log,
    cuts: usize,
}

/// Each end's number for the other.
const PEER: PeerId = PeerId(0);

impl Pair {
    pub fn new(source: Source<'_>) -> Self {
        let mut rails = vec![source()];
        if rails[0].card.reach != Reach::Worker {
            rails.push(source());
        }
        let addresses: Vec<_> = rails.iter().map(|rail| rail.card.clone().into_address()).collect();
        let began = Instant::now();
        let progress_env = ProgressEnv {
            clock: Arc::new(move || began.elapsed().as_nanos() as u64),
            observer: Arc::new(|_, _| {}),
            map: Arc::default(),
            log: slog::Logger::root(slog::Discard, slog::o!()),
        };
        let runtimes = [(); 2].map(|()| Runtime::new(Job::default()).expect("a runtime"));
        let mut ends = Vec::new();
        for ((rail, own), other) in rails.into_iter().zip(&addresses).zip(addresses.iter().rev()) {
            let mut end = Bml::new(TIMEOUT, progress_env.clone());
            end.add_modules(own, vec![rail.module], Some(&runtimes[ends.len()].helper))
                .expect("the module starts");
            end.add_peer(other.clone());
            ends.push(end);
        }
        for end in &mut ends {
            end.open(PEER);
            end.connect(PEER).expect("the module reaches its like");
        }
        Self { ends, _runtimes: runtimes, log: Log::default(), cuts: 0 }
    }

    pub fn origin(&mut self) -> Endpoint<'_> {
        self.ends[0].endpoint(PEER).expect("it is connected")
    }

    pub fn target(&mut self) -> Endpoint<'_> {
        self.ends.last_mut().and_then(|end| end.endpoint(PEER)).expect("it is connected")
    }

    pub fn set_service(&mut self, service: Arc<dyn Service>) {
        self.ends.last_mut().expect("there is a target").set_service(service);
    }

    /// Cuts the connection, at each end in turn. False for a rail that cannot fail.
    pub fn cut(&mut self) -> bool {
        self.cuts += 1;
        let end = self.cuts % self.ends.len();
        self.ends[end].cut(PEER)
    }

    pub fn progress(&mut self) {
        if !self.ends.iter_mut().fold(false, |happened, end| end.progress(&mut self.log) | happened) {
            std::thread::yield_now();
        }
    }

    pub fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !is_done(self) {
            assert!(began.elapsed() < TIMEOUT, "nothing happened for {TIMEOUT:?}");
            self.progress();
        }
    }

    /// Waits for this many completions, and takes them.
    pub fn completions(&mut self, count: usize) -> Vec<Completion> {
        self.until(|pair| pair.log.completions.len() >= count);
        std::mem::take(&mut self.log.completions)
    }
}
