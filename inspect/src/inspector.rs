//! One worker's part in the inspection of its job.

use crate::board::Board;
use crate::server::{InspectState, Responder};
use crate::status::Status;
use crate::survey::{Client, survey};
use crate::wire::{self, Contact};
use crate::{describe, diagnose};
use std::io;
use std::net::UdpSocket;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use weftline_mca_params::{Declaration, Error, Kind, Registry};
use weftline_opal::fork::Private;
use weftline_opal::{Diagnostics, Environment, Profile, Watch, interfaces, process, random};

const STALL_TIMEOUT: &str = "stall_timeout";
const INSPECT: &str = "pml_inspect";

/// The parameters of inspection.
pub struct Params {
    inspect: bool,
    stall_timeout: Duration,
}

impl Params {
    /// Declares and reads them.
    pub fn register(params: &mut Registry) -> Result<Self, Error> {
        let help = "Whether each rank answers `weftline inspect`. A rank opens one Unix socket for that, and up to three UDP sockets in a job on several hosts.";
        params.declare(Declaration::new("pml", INSPECT, Kind::Boolean, "true", help))?;
        let help = "When a rank has waited this long in one call, the job prints the report of `weftline inspect` once and keeps running. 0 turns this off.";
        let seconds = Kind::Duration { bare: Duration::from_secs(1) };
        params.declare(
            Declaration::new("pml", STALL_TIMEOUT, seconds, "0", help).synonym("pml_stall_timeout"),
        )?;
        Ok(Self { inspect: params.get(INSPECT)?, stall_timeout: params.get(STALL_TIMEOUT)? })
    }
}

const MOST_PLACES: usize = 3;

/// Answers for as long as it is kept.
pub struct Inspector {
    desk: Arc<InspectState>,
    has_network: bool,
    stall_timeout: Duration,
    /// Set at the first stall. It holds the host's right to report, if this rank has that.
    stall: OnceLock<Option<Private<UnixDatagram>>>,
    diagnostics: Diagnostics,
    _watches: Vec<Watch>,
}

/// The sockets at which other hosts may reach this one.
fn listen_on_network(env: &Environment<'_>) -> io::Result<Vec<UdpSocket>> {
    let mut allowed = interfaces::allowed(env, &interfaces::all()?).unwrap_or_default();
    allowed.sort_by_key(|interface| (interface.is_loopback(), interface.is_bridge));
    let addresses = allowed.iter().filter_map(|interface| interface.addresses.first());
    Ok(addresses.filter_map(|address| UdpSocket::bind((address.addr(), 0)).ok()).take(MOST_PLACES).collect())
}

impl Inspector {
    /// Puts the way to it in the worker's profile. `None` if it is turned off.
    pub fn start(env: &Environment<'_>, params: &Params, profile: &mut Profile) -> io::Result<Option<Self>> {
        if !params.inspect {
            return Ok(None);
        }
        let (job, helper) = (&env.runtime.job, &env.runtime.helper);
        let own = Status {
            job: profile.job.clone(),
            size: job.size,
            rank: profile.rank,
            host: profile.host.name.clone(),
            process: std::process::id(),
            ..Status::default()
        };
        let name = format!("{}{:x}", wire::prefix("rank", Some(&own.job)), random()? as u64);
        let desk = Arc::new(InspectState {
            own,
            board: Board::default(),
            links: Default::default(),
            reporter: OnceLock::new(),
        });
        let mut watches = vec![helper.watch(Arc::new(Responder {
            socket: wire::bind(&name)?,
            key: None,
            desk: desk.clone(),
        }))?];
        let has_network = !job.one_host && job.size > Some(1);
        if has_network {
            let mut contact =
                Contact { rank: profile.rank, key: random()?.to_ne_bytes(), places: Vec::new() };
            for socket in listen_on_network(env)? {
                contact.places.push(socket.local_addr()?);
                let responder =
                    Responder { socket: Private::new(socket), key: Some(contact.key), desk: desk.clone() };
                watches.push(helper.watch(Arc::new(responder))?);
            }
            profile.inspection = wire::encode(&contact);
        }
        let (stall_timeout, diagnostics) = (params.stall_timeout, env.runtime.diagnostics.clone());
        Ok(Some(Self {
            desk,
            has_network,
            stall_timeout,
            stall: OnceLock::new(),
            diagnostics,
            _watches: watches,
        }))
    }

    /// Where the worker posts its waits.
    pub fn board(&self) -> &Board {
        &self.desk.board
    }

    /// The name of the worker's job, as profiles have it.
    pub fn job(&self) -> &str {
        &self.desk.own.job
    }

    /// The ranks to which this one shows the way: the first, and those at each power of two after it. So a survey reaches
    /// all in a few steps, and past any that are silent.
    pub fn ranks_to_link(&self) -> impl Iterator<Item = u32> + use<> {
        let (rank, size) = (
            u64::from(self.desk.own.rank),
            self.desk.own.size.filter(|_| self.has_network).map_or(0, u64::from),
        );
        let distances = (0..u32::BITS).map(|power| 1 << power).take_while(move |&distance| distance < size);
        distances.map(move |distance| ((rank + distance) % size) as u32).chain((size > 0).then_some(0))
    }

    /// Takes the profile of one of those.
    pub fn link(&self, profile: &Profile) {
        let mut links = self.desk.links.lock();
        if profile.job == self.job() && links.iter().all(|link| link.rank != profile.rank) {
            links.extend(wire::decode(&profile.inspection));
        }
    }

    /// A wait has lasted this long. Past `stall_timeout`, a thread reports on the job, unless another rank's does.
    pub fn note_duration(&self, waited: Duration) {
        if self.stall_timeout.is_zero() || waited < self.stall_timeout {
            return;
        }
        self.stall.get_or_init(|| {
            // Only one process of the host can bind the name.
            let right = wire::bind(&wire::prefix("stall", Some(self.job()))).ok()?;
            let (desk, diagnostics, timeout) =
                (self.desk.clone(), self.diagnostics.clone(), self.stall_timeout);
            let report = move || match report(&desk) {
                Ok(None) => {}
                Ok(Some(text)) => diagnostics.warn(format_args!(
                    "rank {} has waited for {timeout:?}, the stall_timeout\n{text}",
                    desk.own.rank
                )),
                Err(error) => {
                    diagnostics.warn(format_args!("the job has stalled, and cannot be inspected: {error}"))
                }
            };
            process::spawn("weftline", report).ok().map(|_| right)
        });
    }
}

/// `None` if rank 0 has given the task to a rank of another host.
fn report(desk: &InspectState) -> io::Result<Option<String>> {
    let first = desk.links.lock().iter().find(|link| link.rank == 0).cloned();
    let answer = first.map(|first| Client::new()?.ask_to_report(first, desk.own.rank)).transpose()?.flatten();
    if answer.is_some_and(|reporter| reporter != desk.own.rank) {
        return Ok(None);
    }
    let jobs = survey(Some(&desk.own.job))?.jobs;
    let text: String = jobs.iter().map(|job| describe(job, &diagnose(job))).collect();
    Ok(Some(text.trim_end().into()))
}
