//! The sockets of `sm`: handing over memory, waking a sleeper, and learning of a death.
//!
//! Each side dials the other once and sends one greeting, with the ring that it will write and its segment.
//! Nobody waits for an answer. The helper thread serves the door and leaves [`Notice`]s for the worker.

use super::ring::RingMemory;
use super::segment::{HELPER_BELL, Segment};
use crate::Address;
use crossbeam::queue::SegQueue;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use weftline_opal::fork::Private;
use weftline_opal::{Diagnostics, Ready, Service, random};

const LISTENER: u64 = 0;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// What a card holds. Anyone on the host can list the name, but the key travels only in addresses.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Contact {
    name: u64,
    key: [u8; 16],
}

impl Contact {
    fn socket(&self, role: &str) -> rustix::io::Result<SocketAddrUnix> {
        SocketAddrUnix::new_abstract_name(format!("weftline-{:x}-{role}", self.name).as_bytes())
    }
}

#[derive(Serialize, Deserialize)]
struct Greeting<'a> {
    key: [u8; 16],
    secret: u128,
    secret_place: u64,
    address: &'a [u8],
}

/// One connection, dialled or accepted.
pub struct Line {
    pub id: u64,
    socket: Private<OwnedFd>,
    /// Set by the helper the moment that the other end closes, before its pid can mean anybody else.
    hung_up: AtomicBool,
}

impl Line {
    pub fn is_hung_up(&self) -> bool {
        self.hung_up.load(SeqCst)
    }

    /// Has the other end's helper ring the bell, for a writer that doesn't have the peer's segment yet.
    pub fn nudge(&self) {
        let _ = net::send(&self.socket, &[0], SendFlags::NOSIGNAL);
    }
}

/// A peer that has dialled in.
pub struct Caller {
    pub line: Arc<Line>,
    pub address: Vec<u8>,
    pub ring: RingMemory,
    pub segment: Segment,
    pub pid: libc::pid_t,
    pub secret: u128,
    pub secret_place: u64,
}

pub enum Notice {
    Greeted(Caller),
    Nudged(u64),
    HungUp(u64),
}

struct Lines {
    /// Each line, and whether its greeting is still to come.
    open: HashMap<u64, (Arc<Line>, bool)>,
    last_id: u64,
    /// Given up for a moment when descriptors run out, so that a caller can be turned away rather than ignored.
    spare: Option<OwnedFd>,
}

pub struct Door {
    pub contact: Contact,
    pub segment: Arc<Segment>,
    pub notices: SegQueue<Notice>,
    segment_file: Private<OwnedFd>,
    secret: Box<u128>,
    listener: Private<OwnedFd>,
    doorbell: Private<OwnedFd>,
    epoll: Private<OwnedFd>,
    lines: Mutex<Lines>,
    diagnostics: Diagnostics,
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
        return Err(io::Error::other("it runs as another user; set btl to ^sm"));
    }
    Ok(peer.pid)
}

impl Door {
    pub fn open(diagnostics: Diagnostics) -> io::Result<Self> {
        let contact = Contact { name: random()? as u64, key: random()?.to_ne_bytes() };
        let (segment, segment_file) = Segment::create()?;
        let (listener, doorbell) = (socket(SocketType::SEQPACKET)?, socket(SocketType::DGRAM)?);
        net::bind(&listener, &contact.socket("door")?)?;
        net::listen(&listener, i32::MAX)?;
        net::bind(&doorbell, &contact.socket("bell")?)?;
        // Datagrams count against their sender until they are read, and many peers may be slow to wake.
        sockopt::set_socket_send_buffer_size(&doorbell, 4 << 20)?;
        let epoll = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
        let spare = Some(rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?);
        Ok(Self {
            contact,
            segment: Arc::new(segment),
            notices: SegQueue::new(),
            segment_file: Private::new(segment_file),
            secret: Box::new(random()?),
            listener,
            doorbell,
            epoll,
            lines: Mutex::new(Lines { open: HashMap::new(), last_id: LISTENER, spare }),
            diagnostics,
        })
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(
        &self,
        lines: &mut Lines,
        socket: Private<OwnedFd>,
        expects_greeting: bool,
    ) -> io::Result<Arc<Line>> {
        lines.last_id += 1;
        let line = Arc::new(Line { id: lines.last_id, socket, hung_up: AtomicBool::new(false) });
        epoll::add(&self.epoll, &line.socket, EventData::new_u64(line.id), EventFlags::IN)?;
        lines.open.insert(line.id, (line.clone(), expects_greeting));
        Ok(line)
    }

    /// Hands a peer a new ring. `WouldBlock` means that the kernel's queues are full for now.
    pub fn dial(&self, to: &Contact, own: &Address) -> io::Result<(Arc<Line>, RingMemory)> {
        let socket = socket(SocketType::SEQPACKET)?;
        net::connect(&socket, &to.socket("door")?)?;
        same_user(socket.as_fd())?;
        let (ring, ring_file) = RingMemory::create("weftline-ring")?;
        let secret_place = std::ptr::from_ref::<u128>(&self.secret).expose_provenance() as u64;
        let greeting = Greeting { key: to.key, secret: *self.secret, secret_place, address: own.as_bytes() };
        let greeting = postcard::to_stdvec(&greeting).map_err(io::Error::other)?;
        let files = [ring_file.as_fd(), self.segment_file.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(net::SendAncillaryMessage::ScmRights(&files));
        match net::sendmsg(&socket, &[IoSlice::new(&greeting)], &mut control, SendFlags::NOSIGNAL) {
            Err(Errno::TOOMANYREFS) => Err(io::ErrorKind::WouldBlock.into()),
            sent => sent
                .map_err(Into::into)
                .and_then(|_| Ok((self.watch(&mut self.lines(), socket, false)?, ring))),
        }
    }

    /// Closes a line, which the other end sees at once.
    pub fn hang_up(&self, line: &Line) {
        self.forget(&mut self.lines(), line);
    }

    fn forget(&self, lines: &mut Lines, line: &Line) {
        lines.open.remove(&line.id);
        let _ = epoll::delete(&self.epoll, &line.socket);
        let _ = net::shutdown(&line.socket, net::Shutdown::Both);
    }

    pub fn wake(&self, whom: &Contact) {
        // A full queue means that the sleeper has been woken already, and a refusal that it is gone.
        let _ = whom
            .socket("bell")
            .and_then(|bell| net::sendto(&self.doorbell, &[0], SendFlags::NOSIGNAL, &bell));
    }

    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    pub fn silence_doorbell(&self) {
        let _ = net::recv(&self.doorbell, &mut [0; 1], RecvFlags::empty());
    }

    fn accept(&self, lines: &mut Lines) {
        let accepted = net::accept_with(&self.listener, FLAGS).map(Private::new);
        if let Err(error @ (Errno::MFILE | Errno::NFILE)) = accepted {
            self.turn_away(&error.into());
            lines.spare = None;
            drop(net::accept_with(&self.listener, FLAGS));
            lines.spare = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).ok();
        } else if let Ok(socket) = accepted
            && same_user(socket.as_fd()).is_ok()
            && let Err(error) = self.watch(lines, socket, true)
        {
            self.turn_away(&error);
        }
    }

    fn turn_away(&self, cause: &io::Error) {
        self.diagnostics.warn(format_args!("sm turned a peer away: {}", super::explain(cause)));
    }

    /// `None` for a stranger, or for a caller that left without a word.
    fn read_greeting(&self, line: &Arc<Line>) -> io::Result<Option<Caller>> {
        let mut bytes = vec![0; Address::LARGEST + 128];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = net::RecvAncillaryBuffer::new(&mut space);
        let received = net::recvmsg(
            &line.socket,
            &mut [IoSliceMut::new(&mut bytes)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let files: Vec<OwnedFd> = match control.drain().next() {
            Some(net::RecvAncillaryMessage::ScmRights(files)) => files.collect(),
            _ => Vec::new(),
        };
        let greeting = postcard::from_bytes::<Greeting<'_>>(&bytes[..received.bytes]);
        let Some(greeting) = greeting.ok().filter(|greeting| greeting.key == self.contact.key) else {
            return Ok(None);
        };
        // The kernel drops the descriptors for which this process has no room.
        let [ring, segment] = &files[..] else { return Err(Errno::MFILE.into()) };
        Ok(Some(Caller {
            line: line.clone(),
            address: greeting.address.into(),
            ring: RingMemory::map(ring)?,
            segment: Segment::map(segment)?,
            pid: same_user(line.socket.as_fd())?,
            secret: greeting.secret,
            secret_place: greeting.secret_place,
        }))
    }

    fn read(&self, lines: &mut Lines, id: u64) -> Option<Notice> {
        let (line, expects_greeting) = lines.open.get_mut(&id)?;
        let line = line.clone();
        if *expects_greeting {
            match self.read_greeting(&line) {
                Ok(Some(caller)) => {
                    *expects_greeting = false;
                    return Some(Notice::Greeted(caller));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                Err(error) => self.turn_away(&error),
                Ok(None) => {}
            }
            self.forget(lines, &line);
            return None;
        }
        match net::recv(&line.socket, &mut [0; 1], RecvFlags::empty()) {
            Ok((1.., _)) => Some(Notice::Nudged(id)),
            Err(Errno::AGAIN | Errno::INTR) => None,
            _ => {
                line.hung_up.store(true, SeqCst);
                self.forget(lines, &line);
                Some(Notice::HungUp(id))
            }
        }
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Service for Door {
    /// On return, every greeting that was sent before the call is among the notices.
    fn serve(&self) {
        /// Several for each peer that a worker can have, yet a caller that never stops cannot hold us.
        const MOST_ROUNDS: usize = 4 * super::segment::BELLS;
        let mut lines = self.lines();
        for _ in 0..MOST_ROUNDS {
            let ready = Ready::now(&self.epoll);
            if ready.is_empty() {
                break;
            }
            for id in ready {
                if id == LISTENER {
                    self.accept(&mut lines);
                } else if let Some(notice) = self.read(&mut lines, id) {
                    self.notices.push(notice);
                }
            }
        }
        if !self.notices.is_empty() && self.segment.ring(HELPER_BELL) {
            self.wake(&self.contact);
        }
    }
}
