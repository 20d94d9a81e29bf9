//! Tagged messages, collectives and windows between the processes of a parallel job, over the best path to each.
//!
//! [`World::init`] joins the job that a launcher started, or makes a job of one without a launcher:
//!
//! ```
//! use weftline::{Rank, Tag, World};
//!
//! let mut world = World::init()?;
//! let next = Rank((world.rank().0 + 1) % world.size());
//! let sending = world.isend(vec![1.5_f64, 2.5], next, Tag(0));
//! let mut numbers = [0.0_f64; 2];
//! let status = world.recv(&mut numbers, Rank::ANY, Tag(0))?;
//! world.wait(sending).1?;
//! assert_eq!((numbers, status.count::<f64>()), ([1.5, 2.5], 2));
//! # Ok::<(), weftline::Error>(())
//! ```
//!
//! A runtime with its own way of exchanging addresses uses [`Context`], [`Worker`] and [`Address`] instead.
//! Matching follows MPI: two messages from one sender that fit one receive never overtake each other, and a
//! message goes to the earliest receive that fits.

mod active;
mod agreement;
mod asynchronous;
mod blocking;
mod candidate;
mod config;
mod context;
mod driver;
mod error;
mod explain;
mod explain_collective;
mod forwarded;
mod group;
mod handlers;
mod idle;
mod launcher;
mod locating;
mod observer;
mod one_sided;
mod operators;
mod orphans;
mod pending;
mod ports;
mod rosters;
mod scope;
mod senders;
mod status;
mod types;
#[cfg(feature = "serde")]
mod values;
mod vocabulary;
mod wait_some;
mod wait_watch;
mod waiting;
mod worker;
mod world;

pub use asynchronous::AsyncWorker;
pub use bytemuck::Pod;
pub use candidate::Candidate;
pub use config::Config;
pub use context::Context;
pub use error::{Error, Result, StillOpen};
pub use explain::{Explanation, Path};
pub use group::Group;
pub use handlers::ActiveMessage;
pub use one_sided::{Lock, Locked, Window};
pub use operators::{Number, Op};
pub use pending::Pending;
pub use scope::{Request, Scope};
pub use types::{Rank, Status, Tag};
pub use weftline_opal::{Address, BadAddress, ErrorEvent, Event, Events, Job, QueueError};
pub use worker::Worker;
pub use world::World;

/// The unsafe layer that the command and the embeddings are built on. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::config::{CLI_PREFIX, TUNE_VARIABLE};
    pub use crate::context::ComponentInfo;
    pub use crate::driver::EngineDriver;
    pub use crate::explain::describe_job;
    pub use crate::explain_collective::explain_collective;
    pub use crate::forwarded::{FORWARDED_VARIABLE, Forwarded};
    pub use crate::idle::{Idle, Nap, Rest};
    pub use crate::launcher::is_launched;
    pub use crate::one_sided::RawWindow;
    pub use crate::ports::PortInfo;
    pub use crate::senders::{Awaited, Member, Roster, SenderWatch};
    pub use crate::wait_watch::{WaitInfo, WaitWatch};
    pub use weftline_bml as bml;
    pub use weftline_btl::{Fault, Flow, Header, Payload, PeerId, Watched, conformance, probe_single_copy};
    pub use weftline_coll as coll;
    pub use weftline_common_verbs::{fabric, rules::NoPorts};
    pub use weftline_hook::formats;
    pub use weftline_inspect as inspect;
    pub use weftline_mca_params::{Kind, Level, Origin, Parameter, Setting, Sources, Value, read_text};
    pub use weftline_opal::foreign::text;
    pub use weftline_opal::locator::{Locator, Server as LocatorServer};
    pub use weftline_opal::process::{SavedErrno, spawn};
    pub use weftline_opal::{Card, Diagnostics, NamingLimits, biased, memory};
    pub use weftline_osc as osc;
    pub use weftline_pml::{
        Buffer, Engine, Envelope, Failure, Layer, Membership, Message, Mode, Mover, Outcome, Pattern, Room,
        Started, matcher,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
