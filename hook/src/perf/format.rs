//! The file that `perf` writes. Fields that have a default are absent from older files.

use crate::files::Origin;
use serde::{Deserialize, Serialize};

/// One rank's file.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Counts {
    #[serde(flatten)]
    pub origin: Origin,
    pub unexpected_peak: u64,
    pub sent: Vec<Row>,
    pub calls: Vec<Call>,
    #[serde(default)]
    pub sent_to_other_jobs: Vec<Row>,
    #[serde(default)]
    pub time: Option<Time>,
    #[serde(default)]
    pub collectives: Vec<CollectiveRow>,
    #[serde(default)]
    pub windows: Vec<Accesses>,
    #[serde(default)]
    pub failovers: Vec<Failover>,
}

/// What one peer was sent by one rail.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Row {
    pub to: u32,
    /// That rank's job, if it is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub transport: String,
    pub rail: String,
    pub messages: u64,
    pub bytes: u64,
    /// The messages by the number of bits in their length: 0, 1, 2 to 3, 4 to 7, and so on.
    pub sizes: Vec<u64>,
}

/// One kind of call into one module.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Call {
    pub path: String,
    pub call: String,
    pub count: u64,
    pub retries: u64,
    pub estimated_ns: u64,
}

/// How long a rank has run, and has waited.
#[derive(Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Time {
    pub run_ns: u64,
    pub messages_ns: u64,
    pub collectives_ns: u64,
    pub windows_ns: u64,
    /// Ranks of its job, each with the nanoseconds that it was waited for.
    pub waited_for: Vec<(u32, u64)>,
}

/// The calls of one collective.
#[derive(Clone, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CollectiveRow {
    pub name: String,
    pub calls: u64,
    pub bytes: u64,
    pub ns: u64,
}

/// The one-sided operations of one kind on one rank.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Accesses {
    pub to: u32,
    pub kind: String,
    pub operations: u64,
    pub bytes: u64,
}

/// A rail to a peer has failed, or without a cause, is back.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Failover {
    pub at_ns: u64,
    pub to: u32,
    pub path: String,
    pub cause: Option<String>,
}
