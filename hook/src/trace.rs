//! `trace`: a timeline of sends and matches, in the JSON format that Perfetto opens.

use crate::files::{Destination, Kind, Origin};
use crate::{Card, Component, Environment, Hook, Identity, Message, PeerId, params};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use weftline_opal::Diagnostics;

params! {
    struct Params: "hook_trace" {
        /// The folder in which each rank leaves trace-RANK.json. It is created if need be.
        dir: PathBuf = "weftline-perf";
        /// The sends and receives that each rank keeps, at 48 bytes each. Later ones are only counted.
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

/// A send or a receive. The two ends of a message have the same `bind_id`.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Slice {
    pub name: String,
    pub ph: char,
    pub pid: u32,
    pub tid: u32,
    pub ts: f64,
    pub dur: f64,
    pub bind_id: String,
    pub flow_out: bool,
    pub flow_in: bool,
    pub args: serde_json::Value,
}

/// With a rail, it is a send.
struct Record {
    nanoseconds: u64,
    message: Message,
    rail: Option<u32>,
}

struct Trace {
    records: Vec<Record>,
    capacity: usize,
    dropped: u64,
    ranks: HashMap<PeerId, u32>,
    paths: Vec<String>,
    destination: Destination,
    diagnostics: Diagnostics,
}

fn open(env: &Environment<'_>) -> Result<Box<dyn Hook>, String> {
    let params = Params::read(env.params).map_err(|error| error.to_string())?;
    Ok(Box::new(Trace {
        records: Vec::new(),
        capacity: params.events as usize,
        dropped: 0,
        ranks: HashMap::new(),
        paths: Vec::new(),
        destination: Destination::new(env, Kind("trace"), &params.dir)?,
        diagnostics: env.runtime.diagnostics.clone(),
    }))
}

impl Trace {
    fn record(&mut self, message: Message, rail: Option<u32>) {
        if self.records.len() == self.capacity {
            return self.dropped += 1;
        }
        let nanoseconds = (UNIX_EPOCH + EPOCH).elapsed().unwrap_or_default().as_nanos() as u64;
        self.records.push(Record { nanoseconds, message, rail });
    }
}

/// Each slice is made as it is written. Messages with one envelope match in order, so both ends count alike.
impl Serialize for Trace {
    #[expect(
        clippy::float_arithmetic,
        reason = "hooks close with the program's floating-point state set aside"
    )]
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (own, mut seen) = (self.destination.origin().rank, HashMap::<_, u64>::new());
        serializer.collect_seq(self.records.iter().map(|&Record { nanoseconds, message: Message { peer, envelope, length }, rail }| {
            let (other, is_send) = (self.ranks.get(&peer).copied().unwrap_or_default(), rail.is_some());
            let key = (if is_send { (own, other) } else { (other, own) }, envelope.context, envelope.tag);
            let nth = *seen.entry((key, is_send)).and_modify(|count| *count += 1).or_default();
            let path = rail.map(|rail| &self.paths[rail as usize]);
            Slice {
                name: if is_send { format!("send to {other}") } else { format!("receive from {other}") },
                // Perfetto takes process 0 for the idle task.
                ph: 'X', pid: own + 1, tid: own + 1, ts: nanoseconds as f64 / 1e3, dur: 0.0,
                bind_id: format!("{:#x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((key, nth)) >> 1),
                flow_out: is_send, flow_in: !is_send,
                args: serde_json::json!({ "rank": own, "context": envelope.context, "tag": envelope.tag, "bytes": length, "path": path }),
            }
        }))
    }
}

impl Hook for Trace {
    fn start(&mut self, own: Identity<'_>) -> Result<(), String> {
        self.destination.identify(own);
        self.paths = own.cards.iter().map(Card::label).collect();
        Ok(())
    }

    fn connected(&mut self, peer: PeerId, rank: u32) {
        self.ranks.insert(peer, rank);
    }

    fn sent(&mut self, message: Message, rail: usize) {
        self.record(message, Some(rail as u32));
    }

    fn matched(&mut self, message: Message) {
        self.record(message, None);
    }

    fn close(&mut self) -> Result<(), String> {
        let (origin, dropped) = (self.destination.origin(), self.dropped);
        if dropped > 0 {
            self.diagnostics.warn(format_args!(
                "the trace of rank {} lacks its last {dropped} events; raise hook_trace_events",
                origin.rank
            ));
        }
        self.destination.write(&Timeline { origin, dropped, trace_events: &*self })
    }
}
