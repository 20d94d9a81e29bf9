//! What a rank says of itself. It never holds the contents of a message.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

/// The other end of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Peer {
    /// Whoever sends.
    Any,
    /// A rank of the same job.
    Rank(u32),
    /// A rank of a job that this one has spawned or connected to.
    Foreign(u32),
}

/// What has to happen with that peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It has to send, for a receive or a probe.
    Receive,
    /// It has to receive.
    Send,
    /// The two have met, or are connecting, and data has to move.
    Transfer,
    /// It has to take its next step in a collective or on a window.
    Step,
}

/// One thing that a wait needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Need<P = Peer> {
    pub action: Action,
    pub peer: P,
    pub context: u32,
    /// `None` for any, or if there is no message.
    pub tag: Option<i32>,
}

/// The call that waits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Call {
    #[default]
    Messages,
    /// With its place among the group's calls, where that is known.
    Collective { name: Cow<'static, str>, context: u32, number: Option<u64> },
    /// A call that all members of a window make.
    Fence { context: u32, number: u64 },
    /// Any other on a window.
    Window,
}

/// One thread's wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// No other wait of the rank has it.
    pub number: u64,
    /// How long it has lasted.
    pub milliseconds: u64,
    /// Where it is.
    pub call: Call,
    /// The first few.
    pub needs: Vec<Need>,
    /// Whether one of them is enough.
    pub is_any: bool,
    /// Whether nothing else can end it, and the rank does nothing meanwhile.
    pub is_certain: bool,
}

/// A message that has come, and that no receive has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Unmatched<P = Peer> {
    pub peer: P,
    pub context: u32,
    pub tag: i32,
    pub bytes: u64,
}

/// What a rank is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is in no call, or in none that has lasted.
    #[default]
    Computing,
    /// It keeps testing, and nothing comes.
    Polling,
    /// A call is blocked.
    Waiting,
    /// It is in `MPI_Finalize`.
    Finalizing,
}

/// One rank's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Status {
    pub job: String,
    pub size: Option<u32>,
    pub rank: u32,
    pub host: String,
    pub process: u32,
    pub state: State,
    /// The oldest first. A rank that polls has one, with all its requests.
    pub waits: Vec<Wait>,
    /// The first few.
    pub unmatched: Vec<Unmatched>,
    pub unmatched_count: u64,
}

impl Status {
    /// The ranks of its job that it waits for.
    pub fn waits_for(&self) -> BTreeSet<u32> {
        self.waits.iter().flat_map(Wait::ranks).collect()
    }
}

impl Wait {
    pub(crate) fn ranks(&self) -> impl Iterator<Item = u32> {
        self.needs.iter().filter_map(|need| if let Peer::Rank(rank) = need.peer { Some(rank) } else { None })
    }
}

/// The answers of one job.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct JobStatus {
    pub name: String,
    pub size: u32,
    pub ranks: BTreeMap<u32, Status>,
    /// The ranks that have stayed as they are for as long as the survey took.
    pub steady: BTreeSet<u32>,
}

impl JobStatus {
    /// The ranks that have not answered.
    pub fn silent(&self) -> impl Iterator<Item = u32> {
        (0..self.size).filter(|rank| !self.ranks.contains_key(rank))
    }
}
