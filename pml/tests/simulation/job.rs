//! Engines on the simulated network, and random traffic checked against MPI's rules.

use crate::cluster::Cluster;
use crate::provider::{Fabric, Provider};
use fastrand::Rng;
use std::collections::{HashMap, LinkedList};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use weftline_btl::PeerId;
use weftline_mca_params::{Level, Origin, Registry, Sources, Vocabulary};
use weftline_pml::{
    Buffer, Engine, Envelope, Failure, Handle, Mode, Outcome, Params, Pattern, Room, Setup, Started,
    first_credit,
};

const UNTOUCHED: u8 = 0xA5;
const GUARD: usize = 16;

pub struct Job {
    pub engines: Vec<Engine>,
    pub cluster: Cluster,
    pub fabric: Arc<Mutex<Fabric>>,
    pub rng: Rng,
    /// Whether some requests have rooms, as under Open MPI. The table holds the outcomes that have come in them.
    has_rooms: bool,
    completions: HashMap<*mut u8, Outcome>,
    rooms: LinkedList<[u64; Room::SIZE / 8]>,
    seed: u64,
}

pub fn params(settings: &[(&str, &str)]) -> Params {
    let mut sources = Sources::default();
    settings.iter().for_each(|(name, value)| sources.set(name, value, Origin::new(Level::Explicit, "test")));
    let mut registry = Registry::new(sources, Vocabulary::default());
    Params::declare(&mut registry).unwrap();
    Params::read(&registry).unwrap()
}

/// Memory that is read or written through a callback, which insists on order and packs odd amounts.
struct Scattered {
    bytes: *mut u8,
    next: usize,
}

unsafe extern "C" fn pack(state: *mut c_void, offset: usize, into: *mut u8, length: usize) -> usize {
    // SAFETY: `state` is a `Scattered` that outlives its request, and the engine keeps within the message.
    unsafe {
        let (state, length) =
            (&mut *state.cast::<Scattered>(), if length > 7 { length - length % 7 } else { length });
        assert_eq!(std::mem::replace(&mut state.next, offset + length), offset);
        state.bytes.add(offset).copy_to(into, length);
        length
    }
}

unsafe extern "C" fn unpack(state: *mut c_void, offset: usize, from: *mut u8, length: usize) -> usize {
    // SAFETY: as for `pack`.
    unsafe {
        let state = &mut *state.cast::<Scattered>();
        assert_eq!(std::mem::replace(&mut state.next, offset + length), offset);
        from.copy_to(state.bytes.add(offset), length);
        length
    }
}

/// A send or a receive, with its memory.
pub struct Operation {
    pub rank: usize,
    pub memory: Vec<u8>,
    pub state: Started,
    _scattered: Box<Scattered>,
    /// The room for its record, unless it is taken by its handle.
    room: Option<Room>,
    /// The memory that a receive had, wiped when it ended.
    given_back: Vec<u8>,
}

impl Operation {
    fn begin(
        rank: usize,
        mut memory: Vec<u8>,
        length: usize,
        mover: Option<weftline_pml::Mover>,
        room: Option<Room>,
        start: impl FnOnce(Buffer) -> Started,
    ) -> Self {
        let mut scattered = Box::new(Scattered { bytes: memory.as_mut_ptr(), next: 0 });
        // SAFETY: both allocations are kept until the request has ended, or its engine is no longer driven.
        let buffer = unsafe {
            match mover {
                Some(mover) => Buffer::packed((&raw mut *scattered).cast(), length, mover),
                None => Buffer::contiguous(memory.as_mut_ptr(), length),
            }
        };
        Self { rank, state: start(buffer), memory, _scattered: scattered, room, given_back: Vec::new() }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        if let Started::Done(outcome) = self.state { Some(outcome) } else { None }
    }
}

fn payload(number: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}

struct Planned {
    from: usize,
    to: usize,
    tag: i32,
    length: usize,
    claimed: bool,
}

impl Job {
    pub fn new(seed: u64, ranks: u32, limit: &str) -> Self {
        Self::on(seed, ranks, limit, None)
    }

    /// With `cut_every`, each rank is on a host of its own.
    pub fn on(seed: u64, ranks: u32, limit: &str, cut_every: Option<u32>) -> Self {
        Self::build(seed, ranks, limit, cut_every, false)
    }

    /// Two ranks share each host, and only a transport that matches tags joins the hosts.
    pub fn behind_providers(seed: u64, ranks: u32) -> Self {
        Self::build(seed, ranks, "40k", None, true)
    }

    fn build(seed: u64, ranks: u32, limit: &str, cut_every: Option<u32>, has_providers: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let params = params(&[
            ("pml_unexpected_limit", limit),
            ("pml_large_protocol", ["auto", "stream", "direct", "pull"][rng.usize(..4)]),
        ]);
        let (cluster, endpoints) = Cluster::new(&mut rng, ranks, cut_every, |profile| {
            profile.credit = first_credit(params.unexpected_limit.0, Some(ranks));
            if has_providers {
                profile.host.network = (profile.rank / 2).into();
                profile.cards.push(Provider::card());
            }
        });
        let fabric = Fabric::new(rng.fork(), cluster.network.lock().unwrap().addresses.clone());
        let engine = |(rank, bml)| {
            let matchers =
                has_providers.then(|| Box::new(Provider(fabric.clone(), rank)) as _).into_iter().collect();
            Engine::new(Setup {
                params: &params,
                peers: Some(ranks),
                bml,
                matchers,
                hooks: Default::default(),
            })
        };
        Self {
            engines: endpoints.into_iter().enumerate().map(engine).collect(),
            cluster,
            fabric,
            rng,
            has_rooms: false,
            completions: HashMap::new(),
            rooms: LinkedList::new(),
            seed,
        }
    }

    fn room(&mut self) -> Option<Room> {
        (self.has_rooms && self.rng.bool()).then_some(())?;
        self.rooms.push_back([0; _]);
        // SAFETY: it is used once, and is dropped after the engines.
        Some(unsafe { Room::new(NonNull::from(self.rooms.back_mut()?).cast()) })
    }

    pub fn send(&mut self, from: usize, to: usize, tag: i32, bytes: Vec<u8>, mode: Mode) -> Operation {
        let (envelope, length) = (Envelope { context: 0, tag, rank: from as u32 }, bytes.len());
        let mover = (self.rng.u8(..4) == 0).then_some(pack as _);
        let room = self.room();
        Operation::begin(from, bytes, length, mover, room, |buffer| {
            self.engines[from].send(PeerId(to as u32), envelope, buffer, mode, room)
        })
    }

    pub fn receive(
        &mut self,
        rank: usize,
        from: Option<usize>,
        tag: Option<i32>,
        capacity: usize,
    ) -> Operation {
        let pattern = Pattern::new(0, from.map(|from| PeerId(from as u32)), tag);
        let (mover, claims) = ((self.rng.u8(..4) == 0).then_some(unpack as _), self.rng.bool());
        let (room, engine) = (self.room(), &mut self.engines[rank]);
        Operation::begin(
            rank,
            vec![UNTOUCHED; capacity + GUARD],
            capacity,
            mover,
            room,
            |buffer| match claims
                .then(|| engine.claim(pattern))
                .flatten()
                .filter(|(found, _)| found.failure.is_none())
            {
                Some((_, message)) => engine.receive_claimed(message, buffer, room),
                None if room.is_some_and(|room| engine.try_receive(pattern, buffer, room)) => {
                    Started::Pending(Handle(0))
                }
                None => engine.receive(pattern, buffer, room),
            },
        )
    }

    /// Lets one rank make progress, and collects what has ended there.
    pub fn step(&mut self, operations: &mut [Operation]) -> usize {
        let rank = self.rng.usize(..self.engines.len());
        self.cluster.pass_time(&mut self.rng);
        if !self.cluster.network.lock().unwrap().dead.contains(&(rank as u32)) {
            self.engines[rank].bml().do_helpers_work();
            // Otherwise the caller is away.
            if self.cluster.cut_every.is_none() || self.rng.u8(..4) > 0 {
                self.engines[rank].progress();
            }
        }
        while let Some((room, outcome)) = self.engines[rank].next_completion() {
            assert_eq!(self.completions.insert(room.as_ptr(), outcome), None);
        }
        for operation in operations.iter_mut().filter(|operation| operation.rank == rank) {
            if let Started::Pending(handle) = operation.state {
                let outcome = match operation.room {
                    Some(room) => self.completions.remove(&room.as_ptr()),
                    None => self.engines[rank].take(handle),
                };
                operation.state = outcome.map_or(operation.state, Started::Done);
            }
        }
        rank
    }

    pub fn settle(&mut self, operations: &mut [Operation]) {
        (0..3000).for_each(|_| _ = self.step(operations));
    }

    /// Random messages between all ranks, each rank receiving in a style under which every receive is matched.
    pub fn run_traffic(&mut self, messages: usize) {
        let (ranks, seed) = (self.engines.len(), self.seed);
        self.has_rooms = true;
        let mut plan: Vec<_> = (0..messages)
            .map(|_| {
                let most = [8, 300, 2500, 70_000][self.rng.usize(..4)];
                Planned {
                    from: self.rng.usize(..ranks),
                    to: self.rng.usize(..ranks),
                    tag: self.rng.i32(0..3),
                    length: self.rng.usize(..most),
                    claimed: false,
                }
            })
            .collect();
        let styles: Vec<_> = (0..ranks).map(|_| (self.rng.bool(), self.rng.bool())).collect();
        let mut wishes: Vec<_> = plan
            .iter()
            .map(|m| (m.to, styles[m.to].0.then_some(m.from), styles[m.to].1.then_some(m.tag)))
            .collect();
        self.rng.shuffle(&mut wishes);

        let (mut sends, mut receives) = (Vec::<Operation>::new(), Vec::<Operation>::new());
        let eagerness = [self.rng.u8(1..20), self.rng.u8(1..20)];
        for turn in 0.. {
            assert!(turn < 2_000_000, "seed {seed}: the job hangs");
            if let Some(m) = plan.get(sends.len()).filter(|_| self.rng.u8(..eagerness[0]) == 0) {
                let mode =
                    [Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered][self.rng.usize(..4)];
                sends.push(self.send(m.from, m.to, m.tag, payload(sends.len(), m.length), mode));
            }
            if let Some(&(rank, from, tag)) =
                wishes.get(receives.len()).filter(|_| self.rng.u8(..eagerness[1]) == 0)
            {
                let capacity = if self.rng.u8(..6) == 0 { self.rng.usize(..30_000) } else { 70_000 };
                receives.push(self.receive(rank, from, tag, capacity));
            }
            self.step(&mut sends);
            // A buffer that has been given back is the user's to spoil.
            sends
                .iter_mut()
                .filter(|send| send.outcome().is_some())
                .for_each(|send| std::mem::take(&mut send.memory).fill(0));
            self.step(&mut receives);
            for receive in receives
                .iter_mut()
                .filter(|receive| receive.outcome().is_some() && receive.given_back.is_empty())
            {
                let copy = receive.memory.clone();
                receive.given_back = std::mem::replace(&mut receive.memory, copy);
                receive.given_back.fill(0);
            }
            if sends.len() + receives.len() == 2 * messages
                && sends.iter().chain(&receives).all(|o| o.outcome().is_some())
            {
                break;
            }
        }

        assert!(self.completions.is_empty(), "seed {seed}: a request ended twice");
        assert!(
            sends.iter().all(|send| send.outcome().unwrap().failure.is_none()),
            "seed {seed}: a send failed"
        );
        for (receive, (rank, from, tag)) in receives.iter().zip(wishes) {
            let (outcome, capacity) = (receive.outcome().unwrap(), receive.memory.len() - GUARD);
            assert!(receive.given_back == vec![0; receive.memory.len()], "seed {seed}: a late write");
            let source = from.unwrap_or(outcome.rank as usize);
            let due = plan.iter_mut().enumerate().find(|(_, m)| {
                !m.claimed && (m.from, m.to) == (source, rank) && tag.is_none_or(|tag| tag == m.tag)
            });
            let (number, message) = due.unwrap_or_else(|| panic!("seed {seed}: {outcome:?} was never sent"));
            message.claimed = true;
            let (length, failure) = (
                message.length.min(capacity),
                (message.length > capacity).then_some(Failure::Truncated(message.length as u64)),
            );
            assert_eq!(
                outcome,
                Outcome { context: 0, rank: source as u32, tag: message.tag, length, failure },
                "seed {seed}"
            );
            let (data, rest) = receive.memory.split_at(length);
            assert!(
                data == &payload(number, message.length)[..length] && rest == vec![UNTOUCHED; rest.len()],
                "seed {seed}: wrong bytes"
            );
        }
    }
}
