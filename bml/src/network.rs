//! The rails that can fail, shared between a worker and the helper thread.
//!
//! The helper finishes handshakes, writes what a burst has left and fails over while the caller is away. The
//! lock that this takes is never touched by a lossless module's traffic.

use crate::{Reliable, Surroundings};
use rustix::event::{EventfdFlags, epoll, eventfd};

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use weftline_btl::{Abilities, Address, Card, Fault, Header, Limits, Module, PeerId, Sent, Sink};
use weftline_opal::fork::{Birth, Private};
use weftline_opal::{Alarm, Quiet, Runtime, Service, Watch};

/// How long a farewell is given to leave.
const LINGER: Duration = Duration::from_millis(500);

type Modules = Vec<Box<dyn Module>>;

/// Gives the engine's modules, started, and for each of `modules` the index of the one that serves it.
///
/// Their cards are those of `address` from `first_card` on.
pub fn assemble(
    modules: Modules,
    first_card: usize,
    address: &Address,
    runtime: &Runtime,
    peer_timeout: Duration,
    world: &Surroundings,
) -> std::io::Result<(Modules, Vec<usize>)> {
    let cards = address.profile().cards.into_iter().skip(first_card).take(modules.len());
    let lossless: Vec<_> = cards.map(|card| card.abilities.contains(Abilities::LOSSLESS)).collect();
    let network = lossless.iter().filter(|&&lossless| lossless).count();
    let (mut carriers, mut members) = (Vec::new(), Vec::new());
    let (mut carrier_of_card, mut member_of_card) = (Vec::new(), vec![None; first_card]);
    for (mut module, lossless) in modules.into_iter().zip(lossless) {
        module.start(address).map_err(std::io::Error::other)?;
        carrier_of_card.push(if lossless { carriers.len() } else { network });
        member_of_card.push((!lossless).then_some(members.len()));
        if lossless { &mut carriers } else { &mut members }.push(module);
    }
    if !members.is_empty() {
        let bond = Reliable::new(address, members, member_of_card, peer_timeout, world.clone());
        carriers.push(Box::new(Network::new(bond, runtime)?));
    }
    Ok((carriers, carrier_of_card))
}

struct Shared {
    bond: Mutex<Reliable>,
    /// Rings when the bond is to keep time. It is taken only under the bond's lock.
    alarm: Mutex<Alarm>,
    /// A caller that polls without pause would otherwise win the lock every time.
    helper_waits: AtomicBool,
    /// Whether the helper has been here since the last poll, and so may have left news.
    visited: AtomicBool,
    is_armed: AtomicBool,
    waker: Private<OwnedFd>,
}

impl Shared {
    fn alarm(&self) -> MutexGuard<'_, Alarm> {
        self.alarm.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The helper's view of one member, or else of the alarm.
struct Attendant {
    shared: Arc<Shared>,
    member: Option<usize>,
    descriptor: Private<OwnedFd>,
}

impl AsFd for Attendant {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Service for Attendant {
    fn serve(&self) {
        let shared = &*self.shared;
        shared.helper_waits.store(true, Relaxed);
        let mut bond = shared.bond.lock().unwrap_or_else(PoisonError::into_inner);
        shared.helper_waits.store(false, Relaxed);
        self.member.into_iter().for_each(|member| bond.service_module(member));
        if self.member.is_none() && shared.alarm().take() || bond.is_tick_due() {
            let next = bond.tick().map(|delay| if bond.is_tick_due() { Duration::ZERO } else { delay });
            next.into_iter().for_each(|delay| shared.alarm().set(Instant::now() + delay));
        }
        shared.visited.store(true, SeqCst);
        if shared.is_armed.load(SeqCst) {
            let _ = rustix::io::write(&shared.waker, &1_u64.to_ne_bytes());
        }
    }
}

struct Network {
    // Dropped first, so that the bond goes with this and not later on the helper thread.
    watches: Vec<Watch>,
    shared: Arc<Shared>,
    /// Holds the members' descriptors only during a sleep, since being watched slows each packet.
    epoll: Private<OwnedFd>,
    can_sleep: bool,
    quiet: Quiet,
    birth: Birth,
}

impl Network {
    fn new(bond: Reliable, runtime: &Runtime) -> std::io::Result<Self> {
        let can_sleep = bond.modules().iter().all(|member| member.descriptor().is_some());
        let served = bond.modules().iter().enumerate().filter_map(|(member, module)| {
            Some((Some(member), module.service_descriptor()?.try_clone_to_owned()))
        });
        let alarm = Alarm::new()?;
        let served: Vec<_> = served.chain([(None, alarm.as_fd().try_clone_to_owned())]).collect();
        let waker = Private::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let epoll = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &waker, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        let [helper_waits, visited, is_armed] = [false; 3].map(AtomicBool::new);
        let shared = Arc::new(Shared {
            bond: Mutex::new(bond),
            alarm: Mutex::new(alarm),
            helper_waits,
            visited,
            is_armed,
            waker,
        });
        let watch = |(member, descriptor): (Option<usize>, std::io::Result<OwnedFd>)| {
            runtime.helper.watch(Arc::new(Attendant {
                shared: shared.clone(),
                member,
                descriptor: Private::new(descriptor?),
            }))
        };
        let watches = served.into_iter().map(watch).collect::<Result<_, _>>()?;
        Ok(Self { watches, shared, epoll, can_sleep, quiet: Quiet::default(), birth: Birth::here() })
    }

    #[inline]
    fn bond(&self) -> MutexGuard<'_, Reliable> {
        while self.shared.helper_waits.load(Relaxed) {
            std::thread::yield_now();
        }
        self.shared.bond.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bond, for a call after which an answer is likely.
    #[inline]
    fn active(&mut self) -> MutexGuard<'_, Reliable> {
        self.quiet.end();
        self.bond()
    }
}

impl Module for Network {
    fn card(&self) -> Card {
        self.bond().card()
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.bond().start(own)
    }

    fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        self.active().connect(peer, address, card);
    }

    fn limits(&self, peer: PeerId) -> Limits {
        self.bond().limits(peer)
    }

    fn rail_in_use(&self, peer: PeerId) -> Option<usize> {
        self.bond().rail_in_use(peer)
    }

    fn piece(&mut self, peer: PeerId, length: usize) -> usize {
        self.bond().piece(peer, length)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        self.active().send(peer, header, payload)
    }

    unsafe fn post(&mut self, peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent {
        // SAFETY: the promise is the same.
        unsafe { self.active().post(peer, header, payload, token) }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        if self.quiet.skips() {
            return false;
        }
        let mut bond = self.bond();
        self.shared.visited.store(false, Relaxed);
        let happened = bond.poll(sink);
        if bond.is_tick_due() {
            self.shared.alarm().set(Instant::now());
        }
        drop(bond);
        if happened {
            self.quiet.end();
        }
        happened
    }

    fn flush(&mut self) -> bool {
        self.active().flush()
    }

    fn arm(&mut self) -> bool {
        self.shared.is_armed.store(true, SeqCst);
        let mut bond = self.bond();
        for descriptor in bond.modules().iter().filter_map(|member| member.descriptor()) {
            let _ = epoll::add(&self.epoll, descriptor, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
        }
        bond.arm() && !self.shared.visited.load(SeqCst)
    }

    fn disarm(&mut self) {
        self.shared.is_armed.store(false, SeqCst);
        let _ = rustix::io::read(&self.shared.waker, &mut [0; 8]);
        self.quiet.end();
        let mut bond = self.bond();
        bond.modules()
            .iter()
            .filter_map(|member| member.descriptor())
            .for_each(|descriptor| _ = epoll::delete(&self.epoll, descriptor));
        bond.disarm();
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.can_sleep.then(|| self.epoll.as_fd())
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.bond().quiesce(peer);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if self.birth.is_inherited() {
            // Closing an adapter's queues here would close the parent's.
            std::mem::forget(self.shared.clone());
        } else if !std::thread::panicking() {
            self.watches.clear();
            let (mut bond, began) = (self.bond(), Instant::now());
            bond.send_close();
            while !bond.drain() && began.elapsed() < LINGER {
                std::thread::yield_now();
            }
        }
    }
}
