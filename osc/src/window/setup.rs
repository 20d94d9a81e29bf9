//! Making a window, and freeing it. Every member does both together.

use super::neighbours::{Mapped, NO_CHUNK, Neighbours, Plan, Record};
use super::{Part, Target, UNLOCKED, Window};
use crate::control::Control;
use crate::error::Error;
use crate::heap::{self, Chunk};
use crate::origin::Origin;
use crate::service::{Attached, Exposure, Reach};
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;
use slog::info;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use weftline_btl::SharedMemory;
use weftline_coll::schedule::Forced;
use weftline_coll::{Communicator, Driver, ForeignLoop, Group};
use weftline_opal::{Helper, limits};

/// Where a member's part comes from. If one member's is shared or dynamic, so are all.
#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    /// This many zeroed bytes of Weftline's.
    Allocate(usize),
    /// The same, and every member maps every part.
    Shared {
        /// The bytes.
        length: usize,
        /// Unless all members set it, each part begins where the one before it ends.
        is_apart: bool,
    },
    /// The program's own memory.
    Create(*mut [u8]),
    /// Whatever is attached later.
    Dynamic,
}

/// What a member brings to a window.
pub struct Setup<'a> {
    /// The members.
    pub group: Group,
    /// Its memory.
    pub flavor: Flavor,
    /// The bytes in one step of a displacement on it.
    pub unit: usize,
    /// The reductions on the embedder's own types.
    pub foreign: Option<ForeignLoop>,
    /// The thread that serves peers while the caller is away.
    pub helper: &'a Helper,
}

/// What each member tells the others last.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Outcome {
    address: u64,
    has_failed: u16,
    is_in_segment: u16,
    /// Whether it maps every part that is in a chunk, and no other member's part is private.
    maps_all: u32,
}

/// The memory that holds this member's control words.
struct Home {
    segment: Arc<SharedMemory>,
    plan: Plan,
    /// The ranks in the plan. It is this one alone if the host's segment could not be mapped.
    ranks: Vec<usize>,
}

impl Home {
    fn alone(rank: usize, records: &[Record]) -> io::Result<Self> {
        let plan = Plan::new(&records[rank..=rank], records.len())?;
        Ok(Self { segment: Arc::new(SharedMemory::private(plan.length)?), plan, ranks: vec![rank] })
    }

    /// A rank's control words, and its part if that was allocated.
    fn find(&self, rank: usize, group_size: usize) -> Option<(Control, *mut u8)> {
        let (member, start) = (self.ranks.binary_search(&rank).ok()?, self.segment.bytes().cast::<u8>());
        // SAFETY: the segment has the plan's length, and both the window and its exposure keep it.
        let control = unsafe { Control::at(start.wrapping_add(self.plan.control(member)), group_size) };
        Some((control, start.wrapping_add(self.plan.parts[member])))
    }
}

impl Setup<'_> {
    fn record(&self, chunk: Option<&(Arc<Chunk>, usize)>) -> Record {
        let (length, allocated, is_apart) = match self.flavor {
            Flavor::Allocate(length) => (length, length, true),
            Flavor::Shared { length, is_apart } => (length, length, is_apart),
            Flavor::Create(memory) => (memory.len(), 0, true),
            Flavor::Dynamic => (0, 0, false),
        };
        Record {
            nonce: RandomState::new().hash_one(()),
            length: length as u64,
            unit: self.unit as u64,
            chunk_offset: chunk.map_or(NO_CHUNK, |&(_, offset)| offset as u64),
            chunk_number: chunk.map_or(0, |(chunk, _)| chunk.number),
            allocated: allocated as u64,
            is_apart: is_apart.into(),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.flavor, Flavor::Shared { .. })
    }

    /// Only a shared window fails for want of the host's segment.
    fn home(
        &self,
        (neighbours, records): (&Neighbours<'_>, &[Record]),
        plan: io::Result<Plan>,
        segment: io::Result<SharedMemory>,
    ) -> io::Result<Home> {
        let together = plan.and_then(|plan| match segment? {
            segment if segment.bytes().len() == plan.length => {
                Ok(Home { segment: Arc::new(segment), plan, ranks: neighbours.ranks.clone() })
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        });
        match together {
            Err(_) if !self.is_shared() || neighbours.ranks.len() == 1 => {
                Home::alone(self.group.rank(), records)
            }
            together => together,
        }
    }
}

impl Window {
    /// Makes one, together with the other members.
    ///
    /// # Safety
    /// The program's own memory must stay valid for reads and writes, on any thread and by other processes, until the
    /// window is freed or the engine dropped.
    pub unsafe fn new(driver: &mut impl Driver, setup: Setup<'_>) -> Result<Self, Error> {
        let chunk = match setup.flavor {
            Flavor::Create(memory) => heap::find(memory),
            _ => None,
        };
        let mut collectives = driver.with(|engine| {
            Communicator::new(setup.group.clone(), engine, Forced::default()).labelled(None)
        })?;
        let neighbours = Neighbours::of(&setup.group, collectives.layout(), setup.is_shared());
        let records = collectives.allgather(driver, setup.record(chunk.as_ref()));
        let records = records.inspect_err(|_| {
            // The members that have not failed would wait for this one.
            neighbours.skip_mapping(driver);
            let _ = collectives.allgather(driver, Outcome::failed());
        })?;

        let members: Vec<_> = neighbours.ranks.iter().map(|&rank| records[rank]).collect();
        let plan = Plan::new(&members, records.len());
        let length = plan.as_ref().map(|plan| plan.length).map_err(|error| error.kind().into());
        let Mapped { segment, chunks, _file } = match members.len() {
            1 => Mapped { segment: Err(io::ErrorKind::NotFound.into()), chunks: Vec::new(), _file: None },
            _ => neighbours.map(
                driver,
                (&records, length),
                chunk.as_ref().map(|(chunk, _)| &**chunk),
                setup.is_shared(),
            )?,
        };
        let made = setup
            .home((&neighbours, &records), plan, segment)
            .map_err(|error| Error::Memory(limits::name(error).to_string()));
        let made = made.and_then(|home| Self::expose(driver, &setup, (&neighbours, &records), home, chunks));

        let outcomes = collectives.allgather(driver, made.as_ref().map_or(Outcome::failed(), Self::outcome));
        let mut window = made?;
        window.collectives = Mutex::new(Some(collectives));
        match outcomes.map_err(Error::from).and_then(|outcomes| window.agree(&outcomes, setup.flavor)) {
            Ok(()) => window.attend(driver, setup.helper).map(|()| window),
            Err(error) => window.close(driver).and(Err(error)),
        }
    }

    /// Makes the window as if every neighbour had mapped the segment, and has the service serve it.
    fn expose(
        driver: &mut impl Driver,
        setup: &Setup<'_>,
        (neighbours, records): (&Neighbours<'_>, &[Record]),
        home: Home,
        chunks: Vec<(usize, Arc<SharedMemory>)>,
    ) -> Result<Self, Error> {
        let own = setup.group.rank();
        let target = |(rank, record): (usize, &Record)| {
            let found = home.find(rank, records.len());
            let is_allocated = record.allocated == record.length && !matches!(setup.flavor, Flavor::Dynamic);
            let base = found.filter(|_| is_allocated).map_or(std::ptr::null_mut(), |(_, base)| base);
            Target {
                part: Part { base, length: record.length as usize, unit: record.unit as usize },
                address: 0,
                control: found.map(|(control, _)| control),
                is_neighbour: rank != own && neighbours.ranks.binary_search(&rank).is_ok(),
                lock: UNLOCKED.into(),
                link: 0.into(),
            }
        };
        let mut targets: Vec<_> = records.iter().enumerate().map(target).collect();
        for (rank, chunk) in &chunks {
            let Record { chunk_offset, length, .. } = records[*rank];
            if chunk_offset.saturating_add(length) <= chunk.bytes().len() as u64 {
                targets[*rank].part.base = chunk.bytes().cast::<u8>().wrapping_add(chunk_offset as usize);
            }
        }
        if let Flavor::Create(memory) = setup.flavor {
            targets[own].part.base = memory.cast();
        }

        let (is_dynamic, Part { base, length, .. }) =
            (matches!(setup.flavor, Flavor::Dynamic), targets[own].part);
        let exposure = Exposure {
            peers: setup.group.peers().clone(),
            reach: match is_dynamic {
                true => Reach::Attached(Attached::default()),
                false => Reach::Fixed(std::ptr::slice_from_raw_parts_mut(base, length)),
            },
            control: targets[own].control.expect("a member is in its own plan"),
            _segment: home.segment.clone(),
            foreign: setup.foreign,
            is_remote: false,
            regions: Default::default(),
        };
        let (exposures, has_hooks) = driver.with(|engine| {
            let (origin, bml) = Origin::of(engine)?;
            let exposures = origin.exposures.clone();
            exposures.open(records[0].nonce, exposure);
            bml.set_service(exposures.clone());
            Ok::<_, Error>((exposures, !engine.hooks().is_empty()))
        })??;
        Ok(Self {
            id: records[0].nonce,
            group: setup.group.clone(),
            collectives: Mutex::new(None),
            targets,
            is_dynamic,
            is_direct: false,
            has_hooks,
            foreign: setup.foreign,
            exposures,
            _mappings: chunks.into_iter().map(|(_, chunk)| chunk).chain([home.segment]).collect(),
            has_locked_all: false.into(),
            epochs: Default::default(),
            calls_without_progress: 0.into(),
        })
    }

    fn outcome(&self) -> Outcome {
        let is_mapped = |target: &Target| {
            target.control.is_some() && (target.part.length == 0 || !target.part.base.is_null())
        };
        Outcome {
            address: self.targets[self.group.rank()].part.base.expose_provenance() as u64,
            has_failed: 0,
            is_in_segment: self
                .targets
                .iter()
                .any(|target| target.is_neighbour && target.control.is_some())
                .into(),
            maps_all: self.targets.iter().all(is_mapped).into(),
        }
    }

    /// Stops using the segment for the neighbours that turn out not to be in it.
    fn agree(&mut self, outcomes: &[Outcome], flavor: Flavor) -> Result<(), Error> {
        if let Some(rank) = outcomes.iter().position(|outcome| outcome.has_failed != 0) {
            return Err(Error::Memory(format!(
                "rank {rank} of the window could not set up its part; see that rank's error for the cause"
            )));
        }
        for (target, outcome) in self.targets.iter_mut().zip(outcomes) {
            target.address = outcome.address;
            if target.is_neighbour && outcome.is_in_segment == 0 {
                target.control = None;
            }
            // A lock that travels with the first batch would not hold loads and stores back.
            if target.control.is_none() {
                target.part.base = std::ptr::null_mut();
            }
        }
        self.is_direct =
            !matches!(flavor, Flavor::Dynamic) && outcomes.iter().all(|outcome| outcome.maps_all != 0);
        Ok(())
    }

    /// Has the helper stand in for the members that will need the service, and logs the ways that were chosen.
    fn attend(&self, driver: &mut impl Driver, helper: &Helper) -> Result<(), Error> {
        let needs_helper = !self.is_direct && self.targets.iter().any(|target| target.is_neighbour);
        if self.targets.iter().any(|target| target.control.is_none()) {
            self.exposures.mark_remote(self.id);
        }
        Ok(driver.with(|engine| {
            engine.bml().set_service(self.exposures.clone());
            let listening = if needs_helper { engine.bml().listen_for_wakeups(helper) } else { Ok(()) };
            let log = &engine.bml().progress_env().log;
            if let Err(error) = listening {
                info!(log, "ranks on this host cannot wake the helper thread: {error}");
            }
            let mapped = self.targets.iter().filter(|target| !target.part.base.is_null()).count();
            let atomics = if self.is_direct { "loads and stores" } else { "messages" };
            info!(
                log,
                "opened a window of {} ranks, with {mapped} mapped here and atomics by {atomics}",
                self.targets.len()
            );
        })?)
    }

    /// Frees it once every member has called this. After an error it is freed too.
    pub fn free(self, driver: &mut impl Driver) -> Result<(), Error> {
        let fenced = self.fence(driver);
        // A barrier that has lost a member holds nobody back, and neighbours reach the memory without the service.
        let neighbours: Vec<_> =
            (0..self.targets.len()).filter(|&rank| self.targets[rank].is_neighbour).collect();
        let parted = self.group.exchange(driver, &neighbours, 0_u8).map(drop).map_err(Error::from);
        fenced.and(parted).and(self.close(driver))
    }

    /// On return, no endpoint touches this member's part.
    fn close(&self, driver: &mut impl Driver) -> Result<(), Error> {
        let Some(exposure) = self.exposures.close(self.id) else { return Ok(()) };
        driver.with(|engine| {
            let (origin, bml) = engine.layer::<Origin>()?;
            origin.forget(self.id);
            for (&peer, &key) in &exposure.regions {
                if bml.endpoint(peer).is_some_and(|mut endpoint| !endpoint.release(key)) {
                    origin.releasing.push(peer);
                }
            }
            Some(())
        })?;
        Ok(driver.wait(|engine| {
            engine.layer::<Origin>().is_none_or(|(origin, _)| origin.releasing.is_empty()).then_some(())
        })?)
    }
}

impl Outcome {
    fn failed() -> Self {
        Self { has_failed: 1, ..Self::zeroed() }
    }
}
