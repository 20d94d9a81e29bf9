//! An endpoint: a worker, its peers by the caller's addresses, and what its operations report to.

use crate::completions::{Bindings, Failed, Sinks};
use crate::courier::Backlog;
use crate::flags::*;
use crate::one_sided::{Origin, Regions, Target};
use crate::requests::Requests;
use crate::settings;
use crate::vector::Vector;
use slab::Slab;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use weftline::raw::{Engine, Failure, Locator, LocatorServer, Message, Outcome, PeerId, WaitWatch};
use weftline::{Context, Rank, Worker};

/// A receive of untagged messages that waits behind a multi-receive buffer, or is one.
pub struct Waiting {
    pub operation: crate::requests::Operation,
    pub source: Option<PeerId>,
    /// What is left of it.
    pub pieces: crate::pieces::Pieces,
    pub is_used: bool,
    /// The messages that are still arriving in it, and 1 while it takes more.
    pub users: usize,
}

pub struct Endpoint {
    // Dropped before the requests, whose records it may have.
    pub worker: Worker,
    pub requests: Requests,
    pub server: LocatorServer,
    pub target: Arc<Target>,
    pub bindings: Bindings,
    pub vector: Option<usize>,
    pub peers: Vec<Option<PeerId>>,
    /// The workers that could not be found. Each search holds up the whole domain.
    missing: HashSet<[u8; 16]>,
    pub is_enabled: bool,
    pub is_directed: bool,
    pub watch: WaitWatch,
    /// Whether the caller has said where its tags have their contexts.
    pub has_key_fields: bool,
    /// Whether it has only sent tagged messages, so that its pending requests are all that it can wait for.
    pub has_only_tags: bool,
    /// The flags of the calls that have none.
    pub transmit_flags: u64,
    pub receive_flags: u64,
    /// The injected messages that have not left.
    pub injected: usize,
    /// By their contexts.
    pub claims: HashMap<usize, Message>,
    pub buffers: Slab<Waiting>,
    /// Those that take more, in order.
    pub waiting: VecDeque<usize>,
    pub least_multi_receive: usize,
}

/// An endpoint with what else its calls need of the domain.
pub struct Session<'a> {
    pub endpoint: &'a mut Endpoint,
    pub sinks: &'a mut Sinks,
    pub vectors: &'a Slab<Vector>,
    pub backlog: &'a Backlog,
}

impl Endpoint {
    /// Says whether that was the buffer's last user, so that it goes back to the caller.
    pub fn leave_buffer(&mut self, buffer: usize) -> bool {
        self.buffers[buffer].users -= 1;
        self.buffers[buffer].users == 0 && self.buffers.try_remove(buffer).is_some()
    }

    pub fn open(context: &Context, regions: Arc<Regions>) -> weftline::Result<Self> {
        let worker = context.worker(Rank(settings::job().rank))?;
        let mut endpoint = Self {
            server: worker.start_locator()?,
            worker,
            requests: Requests::default(),
            target: Arc::new(Target::new(regions)),
            bindings: Bindings::default(),
            vector: None,
            peers: Vec::new(),
            missing: HashSet::new(),
            is_enabled: false,
            is_directed: false,
            watch: WaitWatch::default(),
            has_key_fields: false,
            has_only_tags: true,
            transmit_flags: 0,
            receive_flags: 0,
            injected: 0,
            claims: HashMap::new(),
            buffers: Slab::new(),
            waiting: VecDeque::new(),
            least_multi_receive: 64,
        };
        let target = endpoint.target.clone();
        endpoint.engine().bml().set_service(target);
        Ok(endpoint)
    }

    #[inline(always)]
    pub fn engine(&mut self) -> &mut Engine {
        // SAFETY: the provider never replaces the engine, and makes no request through the safe API.
        unsafe { self.worker.engine() }
    }

    /// The layer is added at the first one-sided operation, so that messages alone don't pay for it.
    pub fn origin(&mut self) -> (&mut Origin, &mut weftline::raw::bml::Bml) {
        if self.engine().layer::<Origin>().is_none() {
            self.has_only_tags = false;
            self.engine().set_layer(Origin::default());
        }
        self.engine().layer().expect("it has just been added")
    }

    /// How long closing waits without progress. It waits longer for messages that the caller counts as sent.
    pub fn closing_timeout(&mut self) -> Duration {
        if self.injected > 0 || !self.engine().bml().flush() {
            self.worker.context().peer_timeout()
        } else {
            Duration::from_millis(200)
        }
    }

    pub fn abandon_peers(&mut self) {
        let peers: Vec<_> = self.engine().bml().live_peers().collect();
        for peer in peers {
            self.engine().abandon(peer);
        }
    }

    /// A caller may show only the number, so a lost peer's name is printed too.
    #[cold]
    pub fn explain(&self, failure: Failure, outcome: &Outcome) -> Failed {
        let error = match failure {
            Failure::Cancelled => return Error::CANCELLED.into(),
            Failure::Truncated(length) => {
                return Failed { overflow: length as usize - outcome.length, ..Error::TRUNCATED.into() };
            }
            Failure::Lost(_) | Failure::Deserted(_) | Failure::Declined(_) => Error::UNREACHABLE,
            _ => Error(libc::EIO),
        };
        let cause = self.worker.error(failure, outcome).to_string();
        self.worker.context().diagnostics().error(&cause);
        Failed { error, overflow: 0, cause }
    }
}

impl Session<'_> {
    #[inline(always)]
    pub fn peer(&mut self, address: u64) -> Result<PeerId> {
        match self.endpoint.peers.get(address as usize) {
            Some(&Some(peer)) => Ok(peer),
            _ => self.look_up(address as usize),
        }
    }

    #[inline(always)]
    pub fn source(&mut self, address: u64) -> Result<Option<PeerId>> {
        if address == ANY_ADDRESS || !self.endpoint.is_directed {
            Ok(None)
        } else {
            self.peer(address).map(Some)
        }
    }

    #[cold]
    fn look_up(&mut self, address: usize) -> Result<PeerId> {
        let vector = self.endpoint.vector.filter(|_| self.endpoint.is_enabled).ok_or(Error::BAD_STATE)?;
        let locator = self.vectors[vector].get(address).ok_or(Error::INVALID)?;
        let peer = self.locate(locator)?;
        if let Some(found) = self.endpoint.engine().bml().address(peer).cloned() {
            self.endpoint.worker.link(&found);
        }
        let peers = &mut self.endpoint.peers;
        peers.resize(peers.len().max(address + 1), None);
        peers[address] = Some(peer);
        Ok(peer)
    }

    /// A peer that has called needs no asking, and may have ended since.
    fn locate(&mut self, locator: &Locator) -> Result<PeerId> {
        let (began, context) = (Instant::now(), self.endpoint.worker.context().clone());
        loop {
            let engine = self.endpoint.engine();
            engine.progress();
            if let Some(peer) = engine.bml().find_peer(locator.worker()) {
                return Ok(peer);
            }
            require(!self.endpoint.missing.contains(&locator.worker().0), Error::UNREACHABLE)?;
            match locator.fetch(Duration::from_millis(100)) {
                Ok(address) => return Ok(self.endpoint.engine().add_peer(address)),
                Err(_) if began.elapsed() < context.peer_timeout() => {}
                Err(error) => {
                    context
                        .diagnostics()
                        .error(format_args!("cannot find a peer within pml_peer_timeout: {error}"));
                    self.endpoint.missing.insert(locator.worker().0);
                    return Err(Error::UNREACHABLE);
                }
            }
        }
    }
}
