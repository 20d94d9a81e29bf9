//! The sockets of `sm`: handing over memory, waking a sleeper, and asking whether a peer lives.
//!
//! Each side dials the other once, sends one handshake with the ring that it will write and its segment, and hangs
//! up. So no descriptor is kept for a peer. The helper thread takes the calls, and leaves [`Notice`]s for the worker.

use super::ring::RingMemory;
use super::segment::{HELPER_BELL, Segment};
use crate::{Address, SharedMemory};
use crossbeam::queue::SegQueue;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};
use weftline_opal::fork::Private;
use weftline_opal::{Ready, Service, limits, random};

/// The listening socket's token. A call's token is its descriptor.
const LISTENING: u64 = u64::MAX;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// What a card holds. Anyone on the host can list the name, but the key travels only in addresses.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contact {
    name: u64,
    key: [u8; 16],
}

impl Contact {
    /// It allocates nothing, since a poll may ask whether the peer lives.
    fn socket(&self, role: &str) -> rustix::io::Result<SocketAddrUnix> {
        let mut name = io::Cursor::new([0; 64]);
        write!(name, "weftline-{:x}-{role}", self.name).map_err(|_| Errno::NAMETOOLONG)?;
        SocketAddrUnix::new_abstract_name(&name.get_ref()[..name.position() as usize])
    }
}

/// What a call says, after the key of the one that is called.
#[derive(Serialize, Deserialize)]
enum Message<'a> {
    /// It comes with a ring and the caller's segment.
    Handshake { contact: Contact, secret: u128, secret_place: u64, address: &'a [u8] },
    /// It comes with the memory that is to be attached under this key.
    Share(u64),
}

/// A peer that has dialled in.
pub struct Caller {
    pub address: Vec<u8>,
    pub contact: Contact,
    /// Its ring and its segment, unless this process could not map them.
    pub memory: io::Result<(RingMemory, Segment)>,
    pub pid: libc::pid_t,
    pub secret: u128,
    pub secret_place: u64,
}

pub enum Notice {
    Called(Caller),
    /// Somebody has written to a ring without being able to ring its bell.
    Nudged,
}

struct Calls {
    /// Those whose handshakes are still to come.
    waiting: HashMap<u64, Private<OwnedFd>>,
    /// Given up for a moment when descriptors run out, so that a caller can at least be named.
    spare: Option<OwnedFd>,
}

pub struct Listener {
    pub contact: Contact,
    pub segment: Arc<Segment>,
    pub notices: SegQueue<Notice>,
    /// What peers have shared, until it is attached. It is mapped at once, so that it holds no descriptor.
    shared: Mutex<HashMap<u64, io::Result<SharedMemory>>>,
    segment_file: Private<OwnedFd>,
    secret: Box<u128>,
    listening: Private<OwnedFd>,
    doorbell: Private<OwnedFd>,
    /// Connecting it to a peer's doorbell shows whether that still exists, and wakes nobody.
    probe: Private<OwnedFd>,
    epoll: Private<OwnedFd>,
    calls: Mutex<Calls>,
}

fn socket(kind: SocketType) -> rustix::io::Result<Private<OwnedFd>> {
    net::socket_with(AddressFamily::UNIX, kind, FLAGS, None).map(Private::new)
}

/// The pid of the other end, or 0 if it is outside our pid namespace. Other users are refused.
fn same_user(socket: BorrowedFd<'_>) -> io::Result<libc::pid_t> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` has the type and the length that the option needs. The wrapper in rustix cannot hold pid 0.
    if unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut length,
        )
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    if peer.uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(
            "it runs as another user; add a network transport to btl, as in sm,tcp",
        ));
    }
    Ok(peer.pid)
}

impl Listener {
    pub fn open() -> io::Result<Self> {
        let contact = Contact { name: random()? as u64, key: random()?.to_ne_bytes() };
        let (segment, segment_file) = Segment::create()?;
        let (listening, doorbell) = (socket(SocketType::SEQPACKET)?, socket(SocketType::DGRAM)?);
        net::bind(&listening, &contact.socket("calls")?)?;
        net::listen(&listening, i32::MAX)?;
        net::bind(&doorbell, &contact.socket("bell")?)?;
        // Datagrams count against their sender until they are read, and many peers may be slow to wake.
        sockopt::set_socket_send_buffer_size(&doorbell, 4 << 20)?;
        let epoll = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &listening, EventData::new_u64(LISTENING), EventFlags::IN)?;
        let spare = Some(eventfd(0, EventfdFlags::CLOEXEC)?);
        Ok(Self {
            contact,
            segment: Arc::new(segment),
            notices: SegQueue::new(),
            shared: Mutex::default(),
            segment_file: Private::new(segment_file),
            secret: Box::new(random()?),
            listening,
            doorbell,
            probe: socket(SocketType::DGRAM)?,
            epoll,
            calls: Mutex::new(Calls { waiting: HashMap::new(), spare }),
        })
    }

    fn call(to: &Contact) -> io::Result<Private<OwnedFd>> {
        let socket = limits::with_descriptors(|| Ok(socket(SocketType::SEQPACKET)?))?;
        net::connect(&socket, &to.socket("calls")?)?;
        Ok(socket)
    }

    /// Hands a peer a new ring. `WouldBlock` means that the kernel's queues are full for now.
    pub fn dial(&self, to: &Contact, own: &Address) -> io::Result<RingMemory> {
        let (ring, ring_file) = limits::with_descriptors(|| RingMemory::create("weftline-ring"))?;
        let handshake = Message::Handshake {
            contact: self.contact,
            secret: *self.secret,
            secret_place: std::ptr::from_ref::<u128>(&self.secret).expose_provenance() as u64,
            address: own.as_bytes(),
        };
        Self::say(to, &handshake, &[ring_file.as_fd(), self.segment_file.as_fd()])?;
        Ok(ring)
    }

    /// Hands a peer other memory, in the same way.
    pub fn share(to: &Contact, file: BorrowedFd<'_>, key: u64) -> io::Result<()> {
        Self::say(to, &Message::Share(key), &[file])
    }

    pub fn attach(&self, key: u64) -> io::Result<SharedMemory> {
        self.serve();
        let shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
        shared.unwrap_or(Err(ErrorKind::NotFound.into()))
    }

    fn say(to: &Contact, message: &Message<'_>, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let bytes = postcard::to_stdvec(&(to.key, message)).map_err(io::Error::other)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(net::SendAncillaryMessage::ScmRights(files));

        let socket = Self::call(to)?;
        same_user(socket.as_fd())?;
        match net::sendmsg(&socket, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL) {
            Ok(_) => Ok(()),
            Err(Errno::TOOMANYREFS) => Err(ErrorKind::WouldBlock.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Has a peer look at all of its rings, for a writer that doesn't have its segment yet.
    pub fn wake_all_rings(&self, whom: &Contact) {
        let _ = Self::call(whom);
    }

    /// Whether the peer's worker still exists. It does while its process is stopped.
    pub fn is_alive(&self, peer: &Contact) -> bool {
        peer.socket("bell").and_then(|bell| net::connect(&self.probe, &bell)) != Err(Errno::CONNREFUSED)
    }

    pub fn wake(&self, whom: &Contact) {
        self.signal(whom, "bell");
    }

    pub fn listen_for_wakeups(&self) -> io::Result<OwnedFd> {
        let open = || Ok(net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, FLAGS, None)?);
        let socket = limits::with_descriptors(open)?;
        net::bind(&socket, &self.contact.socket("helper")?)?;
        Ok(socket)
    }

    pub fn wake_helper(&self, whom: &Contact) {
        self.signal(whom, "helper");
    }

    /// A full queue means that the sleeper has been woken already, and a refusal that it is gone.
    fn signal(&self, whom: &Contact, role: &str) {
        let _ =
            whom.socket(role).and_then(|name| net::sendto(&self.doorbell, &[0], SendFlags::NOSIGNAL, &name));
    }

    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    pub fn silence_doorbell(&self) {
        let _ = net::recv(&self.doorbell, &mut [0; 1], RecvFlags::empty());
    }

    fn accept(&self, calls: &mut Calls) {
        let accept = || Ok(Private::new(net::accept_with(&self.listening, FLAGS)?));
        let accepted = limits::with_descriptors(accept).or_else(|error| {
            calls.spare.take_if(|_| limits::is_limit(&error)).ok_or(error).map(drop)?;
            accept()
        });
        let Some(call) = accepted.ok().filter(|call| same_user(call.as_fd()).is_ok()) else { return };
        let token = call.as_fd().as_raw_fd() as u64;
        if !self.hear(&call)
            && epoll::add(&self.epoll, &call, EventData::new_u64(token), EventFlags::IN).is_ok()
        {
            calls.waiting.insert(token, call);
        }
    }

    /// False if the caller has yet to speak.
    fn hear(&self, call: &OwnedFd) -> bool {
        match self.read_message(call) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Err(_) => self.notices.push(Notice::Nudged),
        }
        true
    }

    /// It fails for a stranger, and for a caller that left without a word.
    fn read_message(&self, call: &OwnedFd) -> io::Result<()> {
        let mut bytes = vec![0; Address::LARGEST + 128];
        let (length, files) = peek(call, &mut bytes)?;
        let said = postcard::from_bytes::<([u8; 16], Message<'_>)>(&bytes[..length]).ok();
        let (_, message) = said.filter(|(key, _)| *key == self.contact.key).ok_or(ErrorKind::InvalidData)?;
        match message {
            Message::Handshake { contact, secret, secret_place, address } => {
                let memory = with_files(call, files, map);
                let pid = same_user(call.as_fd())?;
                let caller = Caller { address: address.into(), contact, memory, pid, secret, secret_place };
                self.notices.push(Notice::Called(caller));
            }
            Message::Share(key) => {
                let memory = with_files(call, files, |[file]| SharedMemory::map(file));
                self.shared.lock().unwrap_or_else(PoisonError::into_inner).insert(key, memory);
            }
        }
        Ok(())
    }
}

/// The kernel drops the descriptors for which this process has no room, so they may have to be asked for again.
fn with_files<const N: usize, T>(
    call: &OwnedFd,
    files: Vec<OwnedFd>,
    action: impl Fn(&[OwnedFd; N]) -> io::Result<T>,
) -> io::Result<T> {
    let mut first = Some(files);
    limits::with_descriptors(|| {
        let files = match first.take() {
            Some(files) => files,
            None => peek(call, &mut [])?.1,
        };
        action(&files.try_into().map_err(|_| Errno::MFILE)?)
    })
}

/// The length of a call's message, and its descriptors. The message stays, so that they can be asked for again.
fn peek(call: &OwnedFd, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::PEEK;
    let received = net::recvmsg(call, &mut [IoSliceMut::new(bytes)], &mut control, flags)?;
    let files = match control.drain().next() {
        Some(net::RecvAncillaryMessage::ScmRights(files)) => files.collect(),
        _ => Vec::new(),
    };
    Ok((received.bytes, files))
}

fn map([ring, segment]: &[OwnedFd; 2]) -> io::Result<(RingMemory, Segment)> {
    let (ring, segment) = (RingMemory::map(ring)?, Segment::map(segment)?);
    ring.accept();
    Ok((ring, segment))
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Service for Listener {
    /// On return, every handshake that was sent before the call is among the notices.
    fn serve(&self) {
        /// Several for each peer that a worker can have, yet a caller that never stops cannot hold us.
        const MOST_ROUNDS: usize = 4 * super::segment::BELLS;
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        for _ in 0..MOST_ROUNDS {
            let ready = Ready::now(&self.epoll);
            if ready.is_empty() {
                break;
            }
            for token in ready {
                if token == LISTENING {
                    self.accept(&mut calls);
                } else if let Some(call) = calls.waiting.get(&token).filter(|call| self.hear(call)) {
                    let _ = epoll::delete(&self.epoll, call);
                    calls.waiting.remove(&token);
                }
            }
            if calls.spare.is_none() {
                calls.spare = eventfd(0, EventfdFlags::CLOEXEC).ok();
            }
        }
        if !self.notices.is_empty() && self.segment.ring(HELPER_BELL) {
            self.wake(&self.contact);
        }
    }
}
