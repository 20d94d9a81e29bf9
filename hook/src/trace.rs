//! `trace`: a timeline of messages, waits and collectives, in the JSON format that Perfetto opens.

use crate::files::{Destination, Kind, Origin};
use crate::snapshots::{Record, Snapshots};
use crate::{
    Access, AccessKind, Card, Collective, Component, Environment, Hook, Identity, Message, PeerId, Wait,
    WaitKind, params,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use weftline_opal::Diagnostics;

params! {
    struct Params: "hook_trace" {
        /// The folder in which each rank leaves trace-RANK.json. It is created if need be.
        dir: PathBuf = "weftline-perf";
        /// The most trace events that each rank keeps, at 56 bytes each. Later ones are only counted.
        events: u32 = "262144";
    }
}

inventory::submit! {
    // SAFETY: it wraps nothing.
    unsafe { Component::new("trace", Params::declare, open).trusted() }
}

/// Times are microseconds in a double, which counted from 1970 would be too coarse. This is 2025.
const EPOCH: Duration = Duration::from_secs(1_735_689_600);

/// One rank's file, or those of a job together.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Timeline<E> {
    #[serde(flatten)]
    pub origin: Origin,
    pub dropped: u64,
    pub trace_events: E,
}

/// One event. The two ends of a message have the same `bind_id`.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Slice {
    pub name: String,
    pub ph: char,
    pub pid: u32,
    pub tid: u32,
    pub ts: f64,
    pub dur: f64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub bind_id: String,
    pub flow_out: bool,
    pub flow_in: bool,
    pub args: serde_json::Value,
}

#[derive(Clone, Copy)]
enum What {
    /// With its rail.
    Send(Message, u32),
    Receive(Message),
    Access(Access),
    Wait(Wait),
    Collective(Collective),
}

#[derive(Clone, Copy)]
struct Event {
    /// When it ended.
    nanoseconds: u64,
    thread: u8,
    what: What,
}

#[derive(Clone, Default)]
struct Log {
    own: u32,
    events: Vec<Event>,
    dropped: u64,
    /// Each peer's rank, and whether that is of another job.
    ranks: HashMap<PeerId, (u32, bool)>,
    paths: Vec<String>,
}

struct Trace {
    log: Arc<Mutex<Log>>,
    capacity: usize,
    destination: Destination,
    snapshots: Option<Snapshots<Mutex<Log>>>,
    diagnostics: Diagnostics,
}

fn open(env: &Environment<'_>) -> Result<Box<dyn Hook>, String> {
    let params = Params::read(env.params).map_err(|error| error.to_string())?;
    Ok(Box::new(Trace {
        log: Arc::default(),
        capacity: params.events as usize,
        destination: Destination::new(env, Kind("trace"), &params.dir)?,
        snapshots: None,
        diagnostics: env.runtime.diagnostics.clone(),
    }))
}

static THREADS: AtomicU8 = AtomicU8::new(0);

thread_local! {
    /// Each thread has a track of its own, since the slices of one track must nest.
    static THREAD: u8 = THREADS.fetch_add(1, Relaxed) % 127;
}

impl Trace {
    fn record(&mut self, what: What) {
        let mut log = self.log.lock();
        if log.events.len() == self.capacity {
            return log.dropped += 1;
        }
        let nanoseconds = (UNIX_EPOCH + EPOCH).elapsed().unwrap_or_default().as_nanos() as u64;
        log.events.push(Event { nanoseconds, thread: THREAD.with(|&thread| thread), what });
    }
}

/// The messages so far with one sender, receiver, context and tag, and whether these are their sends.
type Seen = HashMap<((u32, u32, u32, i32), bool), u64>;

impl Log {
    fn name(&self, peer: PeerId) -> String {
        match self.ranks.get(&peer).copied().unwrap_or_default() {
            (rank, false) => rank.to_string(),
            (rank, true) => format!("{rank} of another job"),
        }
    }

    /// Messages with one envelope match in order, so both ends count alike. One of another job has no arrow.
    fn bind_id(&self, Message { peer, envelope, .. }: Message, is_send: bool, seen: &mut Seen) -> String {
        let Some(&(other, false)) = self.ranks.get(&peer) else { return String::new() };
        let (from, to) = if is_send { (self.own, other) } else { (other, self.own) };
        let key = (from, to, envelope.context, envelope.tag);
        let nth = *seen.entry((key, is_send)).and_modify(|count| *count += 1).or_default();
        format!("{:#x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((key, nth)) >> 1)
    }

    #[expect(
        clippy::float_arithmetic,
        reason = "files are written with the program's floating-point state set aside"
    )]
    fn slice(&self, &Event { nanoseconds, thread, what }: &Event, seen: &mut Seen) -> Slice {
        let about = |Message { envelope, length, .. }, path: Option<&String>| json!({ "rank": self.own, "context": envelope.context, "tag": envelope.tag, "bytes": length, "path": path });
        let (name, duration, args) = match what {
            What::Send(message, rail) => (
                format!("send to {}", self.name(message.peer)),
                Duration::ZERO,
                about(message, self.paths.get(rail as usize)),
            ),
            What::Receive(message) => {
                (format!("receive from {}", self.name(message.peer)), Duration::ZERO, about(message, None))
            }
            What::Access(Access { peer, kind, length }) => {
                let verb = match kind {
                    AccessKind::Put => "put to",
                    AccessKind::Get => "get from",
                    AccessKind::Atomic => "atomic on",
                };
                (
                    format!("{verb} {}", self.name(peer)),
                    Duration::ZERO,
                    json!({ "rank": self.own, "bytes": length }),
                )
            }
            What::Wait(Wait { kind, peer, duration }) => {
                let call = match kind {
                    WaitKind::Messages => "messages",
                    WaitKind::Collective => "a collective",
                    WaitKind::Window => "a window",
                };
                (
                    peer.map_or("wait".into(), |peer| format!("wait for {}", self.name(peer))),
                    duration,
                    json!({ "rank": self.own, "in": call }),
                )
            }
            What::Collective(Collective { name, length, duration }) => {
                (name.into(), duration, json!({ "rank": self.own, "bytes": length }))
            }
        };
        let (bind_id, is_send) = match what {
            What::Send(message, _) => (self.bind_id(message, true, seen), true),
            What::Receive(message) => (self.bind_id(message, false, seen), false),
            _ => (String::new(), false),
        };
        let (dur, has_arrow) = (duration.as_nanos() as f64 / 1e3, !bind_id.is_empty());
        // Perfetto takes process 0 for the idle task.
        let (pid, ts) = (self.own + 1, nanoseconds as f64 / 1e3 - dur);
        let (flow_out, flow_in) = (has_arrow && is_send, has_arrow && !is_send);
        Slice {
            name,
            ph: 'X',
            pid,
            tid: pid + (u32::from(thread) << 24),
            ts,
            dur,
            bind_id,
            flow_out,
            flow_in,
            args,
        }
    }
}

/// Each slice is made as it is written.
impl Serialize for Log {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut seen = Seen::new();
        serializer.collect_seq(self.events.iter().map(|event| self.slice(event, &mut seen)))
    }
}

impl Record for Mutex<Log> {
    fn write(&self, origin: Origin, destination: &Destination) -> Result<(), String> {
        let log = self.lock().clone();
        destination.write(&Timeline { origin, dropped: log.dropped, trace_events: log })
    }
}

impl Hook for Trace {
    fn start(&mut self, own: Identity<'_>) -> Result<(), String> {
        self.log.lock().own = own.rank;
        self.log.lock().paths = own.cards.iter().map(Card::label).collect();
        if self.snapshots.is_none() {
            self.destination.identify(own);
            self.snapshots = Some(Snapshots::start(self.log.clone(), self.destination.clone())?);
        }
        Ok(())
    }

    fn connected(&mut self, peer: PeerId, rank: u32) {
        self.log.lock().ranks.insert(peer, (rank, false));
    }

    fn connected_to_job(&mut self, peer: PeerId, _: &str) {
        self.log.lock().ranks.entry(peer).or_default().1 = true;
    }

    fn sent(&mut self, message: Message, rail: usize) {
        self.record(What::Send(message, rail as u32));
    }

    fn matched(&mut self, message: Message) {
        self.record(What::Receive(message));
    }

    fn accessed(&mut self, access: Access) {
        self.record(What::Access(access));
    }

    fn waited(&mut self, wait: Wait) {
        self.record(What::Wait(wait));
    }

    fn collective(&mut self, collective: Collective) {
        self.record(What::Collective(collective));
    }

    fn close(&mut self) -> Result<(), String> {
        let (rank, dropped) = (self.destination.origin().rank, self.log.lock().dropped);
        if dropped > 0 {
            self.diagnostics.warn(format_args!(
                "the trace of rank {rank} lacks its last {dropped} events; raise hook_trace_events"
            ));
        }
        self.snapshots.as_ref().map_or(Ok(()), Snapshots::close)
    }
}

const _: () = assert!(size_of::<Event>() <= 56);
