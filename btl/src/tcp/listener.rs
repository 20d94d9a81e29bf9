//! Listening, dialling, and the handshakes under way. The helper thread drives all of it.

use super::handshake::{Challenge, Claim, Hello, Nonce, Secret, Verdict};
use super::silence::tcp_info;
use super::socket::{FLAGS, Socket, Target};
use crate::Address;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::net::{self, RecvFlags, SendFlags};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use weftline_opal::Ready;
use weftline_opal::connector::Epoch;
use weftline_opal::fork::Private;
use weftline_opal::{limits, random};
use zerocopy::IntoBytes;

/// Tokens below this are listeners' indices, or the timer's.
const FIRST_CALL: u64 = 1 << 16;
const TIMER: u64 = FIRST_CALL - 1;
/// The callers that may be held before they have proved anything. Later ones wait in the kernel's queue.
const MOST_UNPROVED: usize = 64;
/// When that many are held, the oldest makes room once it has had this long. A peer that loses out calls again.
const LEAST_HANDSHAKE_TIME: Duration = Duration::from_millis(50);

/// A caller's address is padded to this, so that a handshake succeeds only where jumbo frames get through.
const PADDED_ADDRESS: usize = 9216;

enum Stage {
    /// We have dialled for this link, and wait to be challenged.
    Dialled {
        link: usize,
        key: Secret,
        epoch: Epoch,
    },
    /// We have proved ourselves.
    HelloSent {
        link: usize,
        key: Secret,
        nonce: Nonce,
    },
    Challenged {
        nonce: Nonce,
        since: Instant,
    },
    Proved(Claim),
}

struct Call {
    socket: Socket,
    stage: Stage,
    heard: Vec<u8>,
}

#[derive(PartialEq)]
pub enum DialStatus {
    None,
    Taken,
    /// It has taken the call, but our handshake does not reach it.
    LosesLargePackets,
}

pub enum ListenerEvent {
    /// A peer has proved itself, and waits for [`Listener::answer`].
    Caller {
        socket: Socket,
        claim: Claim,
        address: Address,
    },
    /// The peer may accept our call at any moment.
    Offered {
        link: usize,
    },
    /// It has.
    Connected {
        link: usize,
        socket: Socket,
    },
    /// The peer will call us instead, or was too busy to hear us out.
    Deferred {
        link: usize,
    },
    Failed {
        link: usize,
        error: io::Error,
    },
    /// A caller has to wait in the kernel's queue, because of this limit.
    AtLimit(io::Error),
}

pub struct Listener {
    pub key: Secret,
    pub ports: Vec<u16>,
    listeners: Vec<Socket>,
    epoll: Socket,
    /// By token, which is also by age.
    calls: BTreeMap<u64, Call>,
    unproved: usize,
    last_token: u64,
    silence: Duration,
    /// Until when the listeners are left alone, for want of room or of descriptors.
    pub paused: Option<Instant>,
}

/// A new socket has room for a handshake's message, so a short write means a broken one.
fn say(socket: &Socket, bytes: &[u8]) -> io::Result<()> {
    if net::send(socket, bytes, SendFlags::NOSIGNAL)? == bytes.len() {
        Ok(())
    } else {
        Err(ErrorKind::WriteZero.into())
    }
}

impl Listener {
    /// The listener's descriptor is also readable when `timer` is.
    pub fn new(listeners: Vec<(Socket, u16)>, timer: BorrowedFd<'_>, silence: Duration) -> io::Result<Self> {
        let epoll = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, timer, EventData::new_u64(TIMER), EventFlags::IN)?;
        let (listeners, ports): (Vec<_>, _) = listeners.into_iter().unzip();
        for (index, listener) in (0..).zip(&listeners) {
            epoll::add(&epoll, listener, EventData::new_u64(index), EventFlags::IN)?;
        }
        let mut key = Secret::default();
        key.copy_from_slice([random()?, random()?].as_bytes());
        Ok(Self {
            key,
            ports,
            listeners,
            epoll,
            calls: BTreeMap::new(),
            unproved: 0,
            last_token: FIRST_CALL,
            silence,
            paused: None,
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }

    fn hold(&mut self, socket: Socket, stage: Stage) -> io::Result<u64> {
        self.last_token += 1;
        epoll::add(&self.epoll, &socket, EventData::new_u64(self.last_token), EventFlags::IN)?;
        self.unproved += usize::from(matches!(stage, Stage::Challenged { .. }));
        self.calls.insert(self.last_token, Call { socket, stage, heard: Vec::new() });
        Ok(self.last_token)
    }

    /// Ends our part in a call. The socket closes unless it is kept.
    pub fn release(&mut self, token: u64) -> Option<Socket> {
        let call = self.calls.remove(&token)?;
        self.unproved -= usize::from(matches!(call.stage, Stage::Challenged { .. }));
        let _ = epoll::delete(&self.epoll, &call.socket);
        Some(call.socket)
    }

    /// Gives the call's token.
    pub fn dial(&mut self, link: usize, target: &Target, epoch: Epoch) -> io::Result<u64> {
        self.hold(target.call(self.silence)?, Stage::Dialled { link, key: target.key, epoch })
    }

    /// What the peer's kernel has made of a call, whatever its process is doing.
    pub fn pickup(&self, token: u64) -> DialStatus {
        match self.calls.get(&token) {
            Some(call) if net::getpeername(&call.socket).is_err() => DialStatus::None,
            Some(call) if tcp_info(&call.socket).tcpi_retransmits > 0 => DialStatus::LosesLargePackets,
            Some(_) => DialStatus::Taken,
            None => DialStatus::None,
        }
    }

    /// Tells a caller whether its call is accepted. If not, it waits for ours.
    pub fn answer(&self, socket: &Socket, claim: &Claim, is_accepted: bool) -> io::Result<()> {
        say(socket, Verdict::new(&self.key, &claim.nonce, is_accepted).as_bytes())
    }

    /// Moves every call on, and reports those that have come to something.
    pub fn serve(&mut self, own: &Address, now: Instant, news: &mut Vec<ListenerEvent>) {
        if self.paused.take_if(|until| *until <= now).is_some() {
            self.set_listening(EventFlags::IN);
        }
        for token in Ready::now(&self.epoll) {
            if token < TIMER {
                self.accept(token as usize, now, news);
            } else if let Err(error) = self.advance(token, own, news) {
                let link = self.calls.get(&token).and_then(|call| match call.stage {
                    Stage::Dialled { link, .. } | Stage::HelloSent { link, .. } => Some(link),
                    _ => None,
                });
                self.release(token);
                let hung_up = matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
                );
                news.extend(link.map(|link| {
                    if hung_up {
                        ListenerEvent::Deferred { link }
                    } else {
                        ListenerEvent::Failed { link, error }
                    }
                }));
            }
        }
    }

    fn set_listening(&self, flags: EventFlags) {
        (0..).zip(&self.listeners).for_each(|(index, listener)| {
            _ = epoll::modify(&self.epoll, listener, EventData::new_u64(index), flags)
        });
    }

    fn accept(&mut self, listener: usize, now: Instant, news: &mut Vec<ListenerEvent>) {
        for _ in 0..MOST_UNPROVED {
            if self.unproved == MOST_UNPROVED {
                let expired = |call: &Call| matches!(call.stage, Stage::Challenged { since, .. } if since + LEAST_HANDSHAKE_TIME <= now);
                let Some((&oldest, _)) = self.calls.iter().find(|(_, call)| expired(call)) else {
                    return self.pause(now);
                };
                self.release(oldest);
            }
            let socket =
                match limits::with_descriptors(|| Ok(net::accept_with(&self.listeners[listener], FLAGS)?)) {
                    Ok(socket) => Private::new(socket),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                    Err(error) => {
                        news.extend(limits::is_limit(&error).then_some(ListenerEvent::AtLimit(error)));
                        return self.pause(now);
                    }
                };
            let _ = random().map(u128::to_ne_bytes).and_then(|nonce| {
                weftline_opal::interfaces::keep_alive(&socket, self.silence)?;
                say(&socket, Challenge::new(nonce).as_bytes())?;
                self.hold(socket, Stage::Challenged { nonce, since: now })
            });
        }
    }

    fn pause(&mut self, now: Instant) {
        self.paused = Some(now + LEAST_HANDSHAKE_TIME);
        self.set_listening(EventFlags::empty());
    }

    /// Reads no further than the message that is due, since frames may follow it.
    fn advance(&mut self, token: u64, own: &Address, news: &mut Vec<ListenerEvent>) -> io::Result<()> {
        let Some(call) = self.calls.get_mut(&token) else { return Ok(()) };
        let due = match &call.stage {
            Stage::Dialled { .. } => size_of::<Challenge>(),
            Stage::HelloSent { .. } => size_of::<Verdict>(),
            Stage::Challenged { .. } => size_of::<Hello>(),
            Stage::Proved(claim) => PADDED_ADDRESS.max(claim.address_length as usize),
        };
        let mut more = vec![0; due - call.heard.len()];
        match net::recv(&call.socket, &mut more[..], RecvFlags::empty()) {
            Ok((0, _)) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok((length, _)) => call.heard.extend(&more[..length]),
            Err(rustix::io::Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        if call.heard.len() < due {
            return Ok(());
        }
        let (heard, impostor) =
            (std::mem::take(&mut call.heard), || io::Error::other("something other than the peer answered"));
        match call.stage {
            Stage::Dialled { link, key, epoch } => {
                let claim = Claim {
                    nonce: random()?.to_ne_bytes(),
                    worker: own.worker().0,
                    epoch,
                    address_length: own.as_bytes().len() as u16,
                };
                let hello = Challenge::answer(&heard, &key, claim).ok_or_else(impostor)?;
                let padding = vec![0; PADDED_ADDRESS.saturating_sub(own.as_bytes().len())];
                say(&call.socket, &[hello.as_bytes(), own.as_bytes(), &padding].concat())?;
                call.stage = Stage::HelloSent { link, key, nonce: claim.nonce };
                news.push(ListenerEvent::Offered { link });
            }
            Stage::HelloSent { link, key, nonce } => {
                let is_accepted = Verdict::verify(&heard, &key, &nonce).ok_or_else(impostor)?;
                news.push(match self.release(token) {
                    Some(socket) if is_accepted => ListenerEvent::Connected { link, socket },
                    _ => ListenerEvent::Deferred { link },
                });
            }
            Stage::Challenged { nonce, .. } => {
                let claim = Hello::verify(&heard, &self.key, &nonce)
                    .filter(|claim| (1..=Address::LARGEST).contains(&(claim.address_length as usize)));
                call.stage = Stage::Proved(claim.ok_or_else(impostor)?);
                self.unproved -= 1;
            }
            Stage::Proved(claim) => {
                let address = Address::from_bytes(&heard[..claim.address_length as usize])
                    .ok()
                    .filter(|address| address.worker() == claim.worker())
                    .ok_or_else(impostor)?;
                news.extend(self.release(token).map(|socket| ListenerEvent::Caller {
                    socket,
                    claim,
                    address,
                }));
            }
        }
        Ok(())
    }
}
