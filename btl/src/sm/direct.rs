//! Single copy: reading and writing a peer's own memory through the kernel.
//!
//! A key is a ticket, which names a registration in its owner's segment. That holds the ticket while the buffer is
//! offered, so a reader can tell afterwards that it stayed so, and a writer has to claim it first.

use super::segment::{KEYS, Segment};
use crate::{Key, PeerId, Process, Put};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

const WRITING: u64 = 1;
const WRITTEN: u64 = 2;
/// A ticket is a serial number, a slot, and two low bits for the states above.
const SLOT_BITS: u32 = 14;

fn slot(ticket: u64) -> usize {
    (ticket >> 2) as usize % (1 << SLOT_BITS) % KEYS
}

/// `None` for a key that no worker would make.
fn ticket(&Key([ticket, ..]): &Key) -> Option<u64> {
    (ticket != 0 && ticket & (WRITING | WRITTEN) == 0).then_some(ticket)
}

/// False if the owner has taken the key back. Otherwise it must now wait for the write.
pub fn claim_for_writing(owner: &Segment, ticket: u64) -> bool {
    let state = owner.registration(slot(ticket)).state;
    state.compare_exchange(ticket, ticket | WRITING, AcqRel, Relaxed).is_ok()
}

/// The buffers that this worker offers.
pub struct Keys {
    free: Vec<usize>,
    /// Who holds each slot's key, and its ticket. The shared word cannot be trusted to say.
    holders: Vec<Option<(PeerId, u64)>>,
    serial: u64,
}

impl Keys {
    pub fn new() -> Self {
        Self { free: (0..KEYS).rev().collect(), holders: vec![None; KEYS], serial: 0 }
    }

    /// The buffer is offered for reading only.
    pub fn register(&mut self, own: &Segment, peer: PeerId, buffer: *mut [u8]) -> Option<Key> {
        let slot = self.free.pop()?;
        self.serial += 1;
        let ticket = (self.serial << SLOT_BITS | slot as u64) << 2;
        self.holders[slot] = Some((peer, ticket));
        let registration = own.registration(slot);
        registration.start.store(buffer.cast::<u8>().expose_provenance() as u64, Relaxed);
        registration.length.store(buffer.len() as u64, Relaxed);
        registration.state.store(ticket, Release);
        Some(Key([ticket, 0, 0]))
    }

    /// The peer to which a key is offered, unless it has been taken back.
    pub fn holder(&self, &Key([ticket, ..]): &Key) -> Option<PeerId> {
        self.holders[slot(ticket)].filter(|&(_, held)| held == ticket).map(|(peer, _)| peer)
    }

    pub fn held_by(&self, peer: PeerId) -> Vec<Key> {
        let held = self.holders.iter().flatten().filter(|(holder, _)| *holder == peer);
        held.map(|&(_, ticket)| Key([ticket, 0, 0])).collect()
    }

    pub fn allow_put(&self, own: &Segment, key @ &Key([ticket, ..]): &Key) {
        if self.holder(key).is_some() {
            own.registration(slot(ticket)).writable.store(ticket, Release);
        }
    }

    /// Takes a key back, unless a put has begun to use it.
    pub fn revoke(&mut self, own: &Segment, key @ &Key([ticket, ..]): &Key) -> bool {
        let state = own.registration(slot(ticket)).state;
        if self.holder(key).is_none() || state.compare_exchange(ticket, 0, SeqCst, Relaxed).is_err() {
            return false;
        }
        self.forget(own, key);
        true
    }

    /// Takes a key back, unless a put is writing just now.
    pub fn release(&mut self, own: &Segment, key @ &Key([ticket, ..]): &Key) -> bool {
        let state = own.registration(slot(ticket)).state;
        if self.holder(key).is_some()
            && state.compare_exchange(ticket, 0, SeqCst, Acquire) == Err(ticket | WRITING)
        {
            return false;
        }
        self.forget(own, key);
        true
    }

    /// Takes back a key that no put can be using.
    pub fn forget(&mut self, own: &Segment, &Key([ticket, ..]): &Key) {
        let slot = slot(ticket);
        if self.holders[slot].take_if(|(_, held)| *held == ticket).is_some() {
            own.registration(slot).state.store(0, Relaxed);
            // The owner may now overwrite the buffer, and a reader that sees those bytes must see this too.
            fence(Release);
            self.free.push(slot);
        }
    }
}

impl Process {
    /// # Safety
    /// `into` must be valid for writes.
    pub(super) unsafe fn get(self, theirs: &Segment, key: &Key, offset: u64, into: *mut [u8]) -> bool {
        let Some(ticket) = ticket(key) else { return false };
        let registration = theirs.registration(slot(ticket));
        if registration.state.load(Acquire) != ticket {
            return false;
        }
        let (start, length) = (registration.start.load(Relaxed), registration.length.load(Relaxed));
        let inside = offset <= length && into.len() as u64 <= length - offset;
        // SAFETY: the caller vouches for `into`.
        let copied = inside && unsafe { self.read(start.wrapping_add(offset), into) };
        fence(Acquire);
        copied && registration.state.load(Relaxed) == ticket
    }

    pub(super) fn put(self, theirs: &Segment, key: &Key, from: &[u8]) -> Put {
        let Some(ticket) = ticket(key) else { return Put::Refused };
        if !claim_for_writing(theirs, ticket) {
            return Put::Revoked;
        }
        let registration = theirs.registration(slot(ticket));
        let (start, length) = (registration.start.load(Relaxed), registration.length.load(Relaxed));
        let is_allowed = registration.writable.load(Acquire) == ticket && from.len() as u64 <= length;
        // SAFETY: its owner has allowed the put, and waits for it.
        let copied = is_allowed && unsafe { self.write(from, start) };
        let _ = registration.state.compare_exchange(ticket | WRITING, ticket | WRITTEN, Release, Relaxed);
        if copied { Put::Done } else { Put::Refused }
    }
}

/// Under Yama's default policy only ancestors may read a process's memory, and ranks are siblings. This puts
/// the process back under the classic rule: the same user may. Without Yama it fails and isn't needed.
pub fn allow_peers() {
    let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
}

/// Whether a rank here could read another's memory, and if not, why.
pub fn probe() -> Result<(), String> {
    let secret = std::hint::black_box(1_u128);
    Process::prove(std::process::id() as _, (&raw const secret).expose_provenance() as u64, secret)
        .ok_or("process_vm_readv is refused, so large messages are copied twice and make no progress while their sender computes")?;
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").as_deref().map(str::trim) {
        Ok(scope @ ("2" | "3")) => Err(format!(
            "Yama's ptrace_scope is {scope}, which forbids single copy (CMA), so large messages make no progress while their sender computes"
        )),
        _ => Ok(()),
    }
}
