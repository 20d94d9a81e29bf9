//! Mapping a window's memory on all the members of one host.
//!
//! The first of them makes one segment, with everyone's control words and the parts that Weftline allocates. A part in
//! the [heap](crate::heap) stays where it is, and its owner shares its chunk.

use crate::control::Control;
use crate::error::Error;
use crate::heap::Chunk;
use crate::origin::Origin;
use bytemuck::{Pod, Zeroable};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use weftline_bml::SegmentKey;
use weftline_btl::SharedMemory;
use weftline_coll::schedule::Layout;
use weftline_coll::{Driver, Group};
use weftline_pml::Engine;

/// What each member tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    /// The first member's names the window, and each names what its owner shares.
    pub nonce: u64,
    pub length: u64,
    pub unit: u64,
    /// Where its part lies in its chunk, or [`NO_CHUNK`].
    pub chunk_offset: u64,
    pub chunk_number: u64,
    /// The bytes that its part takes in the segment.
    pub allocated: u64,
    /// Whether its part may begin on a page of its own.
    pub is_apart: u64,
}

pub const NO_CHUNK: u64 = u64::MAX;

impl Record {
    fn segment_key(&self) -> SegmentKey {
        SegmentKey(self.nonce)
    }

    fn chunk_key(&self) -> SegmentKey {
        SegmentKey(!self.nonce)
    }
}

/// Where the control words and the parts of some members lie in their segment.
pub struct Plan {
    control_bytes: usize,
    pub parts: Vec<usize>,
    pub length: usize,
}

impl Plan {
    /// Pages of its own let each rank's memory lie near the processor that first touches it.
    pub fn new(members: &[Record], group_size: usize) -> io::Result<Self> {
        let (page, control_bytes) = (rustix::param::page_size(), Control::bytes(group_size));
        let alignment = if members.iter().all(|member| member.is_apart != 0) { page } else { 1 };
        let (mut parts, mut length) = (Vec::new(), (members.len() * control_bytes).next_multiple_of(page));
        for member in members {
            parts.push(length);
            let end = length
                .checked_add(member.allocated as usize)
                .and_then(|end| end.checked_next_multiple_of(alignment));
            length = end.ok_or(ErrorKind::OutOfMemory)?;
        }
        Ok(Self { control_bytes, parts, length })
    }

    pub fn control(&self, member: usize) -> usize {
        member * self.control_bytes
    }
}

/// How to open the segment's file where no endpoint can pass it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RemoteFd {
    process: u32,
    descriptor: i32,
    /// In another namespace the same numbers can name another file.
    inode: u64,
}

impl RemoteFd {
    fn of(file: BorrowedFd<'_>) -> io::Result<Self> {
        Ok(Self {
            process: std::process::id(),
            descriptor: file.as_raw_fd(),
            inode: rustix::fs::fstat(file)?.st_ino,
        })
    }

    fn map(self) -> io::Result<SharedMemory> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        if rustix::fs::stat(&path)?.st_ino != self.inode {
            return Err(ErrorKind::NotFound.into());
        }
        SharedMemory::map(&std::fs::File::options().read(true).write(true).open(path)?.into())
    }
}

/// The members on this host, this one among them.
pub struct Neighbours<'a> {
    pub group: &'a Group,
    pub ranks: Vec<usize>,
}

/// What this member has mapped.
pub struct Mapped {
    pub segment: io::Result<SharedMemory>,
    /// Each with its owner's rank.
    pub chunks: Vec<(usize, Arc<SharedMemory>)>,
    /// The segment's, which the others may still be opening.
    pub _file: Option<std::os::fd::OwnedFd>,
}

impl<'a> Neighbours<'a> {
    /// It depends on the addresses alone, so the members agree on it even if one of them is lost.
    pub fn of(group: &'a Group, layout: &Layout, are_all: bool) -> Self {
        let host = layout.ranks_on(layout.host_of(group.rank())).iter().map(|&rank| rank as usize);
        Self { group, ranks: if are_all { (0..layout.size()).collect() } else { host.collect() } }
    }

    /// Takes the place of [`Neighbours::map`] for a member that has failed.
    pub fn skip_mapping(&self, driver: &mut impl Driver) {
        let _ = self.group.exchange(driver, &self.others(), RemoteFd::zeroed());
    }

    fn others(&self) -> Vec<usize> {
        self.ranks.iter().copied().filter(|&rank| rank != self.group.rank()).collect()
    }

    /// Every neighbour calls it. With `insists`, the segment is mapped even where no endpoint shares memory.
    ///
    /// Each exchanges a message with each, so that their endpoints have settled before the first call, and each notices
    /// when another dies.
    pub fn map(
        &self,
        driver: &mut impl Driver,
        (records, length): (&[Record], io::Result<usize>),
        own_chunk: Option<&Chunk>,
        insists: bool,
    ) -> Result<Mapped, Error> {
        let (own, leader, others) = (self.group.rank(), self.ranks[0], self.others());
        let created = (own == leader).then(|| {
            // The kernel gives shared memory without asking whether it can ever be backed, so ask it that first.
            let length = length.and_then(|length| SharedMemory::private(length).map(|_| length))?;
            SharedMemory::create("weftline-window", length)
        });
        let mut whereabouts = RemoteFd::zeroed();
        if let Some(Ok((_, file))) = &created {
            self.share(driver, file.as_fd(), records[own].segment_key())?;
            whereabouts = RemoteFd::of(file.as_fd()).unwrap_or(whereabouts);
        }
        if let Some(chunk) = own_chunk {
            self.share(driver, chunk.file.as_fd(), records[own].chunk_key())?;
        }
        let told = self.group.exchange(driver, &others, whereabouts)?;

        let mut chunks = Vec::new();
        for &rank in others.iter().filter(|&&rank| records[rank].chunk_offset != NO_CHUNK) {
            let Ok(fresh) = self.attach(driver, rank, records[rank].chunk_key())? else { continue };
            let chunk = (self.group.peers()[rank], records[rank].chunk_number);
            let keep = |engine: &mut Engine| {
                Origin::of(engine).map(|(origin, _)| origin.mappings.keep_one(chunk, fresh))
            };
            chunks.push((rank, driver.with(keep)??));
        }
        let (segment, _file) = match created {
            Some(Ok((segment, file))) => (Ok(segment), Some(file)),
            Some(Err(error)) => (Err(error), None),
            None => match (self.attach(driver, leader, records[leader].segment_key())?, told[0]) {
                (Err(_), Some(whereabouts)) if insists => (whereabouts.map(), None),
                (attached, _) => (attached, None),
            },
        };
        Ok(Mapped { segment, chunks, _file })
    }

    /// A neighbour that does not get it finds that out when it attaches.
    fn share(&self, driver: &mut impl Driver, file: BorrowedFd<'_>, key: SegmentKey) -> Result<(), Error> {
        for rank in self.others() {
            let peer = self.group.peers()[rank];
            while driver
                .with(|engine| engine.endpoint(peer)?.share(file, key).err().map(|error| error.kind()))?
                == Some(ErrorKind::WouldBlock)
            {
                driver.poll();
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    fn attach(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        key: SegmentKey,
    ) -> Result<io::Result<SharedMemory>, Error> {
        let peer = self.group.peers()[rank];
        Ok(driver.with(|engine| engine.endpoint(peer).ok_or(ErrorKind::NotConnected)?.attach(key))?)
    }
}
