//! Put, get, atomics, flush and calls, served by active messages over one module that loses nothing.
//!
//! That module delivers each frame once and in order, so each operation takes effect once.

mod atomic;
mod exposure;
mod origin;
mod pending_message;
mod regions;
mod service;
mod target;
mod types;
mod wire;

pub use service::{Call, LARGEST_CALL, Label, Registrar, Service};
pub use types::{Access, Atomic, Completion, Refused, Remote, RemoteKey, Width};
pub use wire::{FIRST_KIND, REFUSAL};

use exposure::Exposures;
use origin::{NO_BUFFER, Origin};
use pending_message::Parts;
use std::collections::VecDeque;
use std::sync::Arc;
use target::Target;
use types::{Memory, Violation};
use weftline_btl::{Fault, Flow, Header, Module, Payload, PeerId, Placement, Sink};
use wire::{Bulk, CallPart, Control, Notice, OWN_TOKEN, REGION_TOKEN, Request};

/// The frames that one peer is sent before the others, and the inbox, get a turn.
const TURN: usize = 16;
/// A header has 56 bits for an offset, and no region is that long.
const LARGEST_OFFSET: usize = 1 << 55;

#[derive(Default)]
pub struct Rma {
    origin: Origin,
    target: Target,
    exposures: Exposures,
    completions: VecDeque<Completion>,
    call_parts: Parts,
    answer_parts: Parts,
    /// Whether the helper thread is polling in the caller's place.
    pub is_caller_away: bool,
}

impl Rma {
    /// Whether a peer may be waiting for this end, or this end for a peer.
    #[inline]
    pub fn is_active(&self) -> bool {
        !self.is_settled()
            || !self.target.regions.is_empty()
            || self.target.service.as_ref().is_some_and(|service| service.is_active())
    }

    /// Whether the service has served a call since this was last asked.
    pub fn take_was_called(&mut self) -> bool {
        std::mem::take(&mut self.target.was_called)
    }

    pub fn set_service(&mut self, service: Arc<dyn Service>) {
        self.target.service = Some(service);
    }

    /// Whether an operation of ours on this peer is under way.
    pub fn awaits(&self, peer: PeerId) -> bool {
        self.origin.awaits(peer)
    }

    /// Whether there is something to transmit or a completion to take.
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.origin.has_output()
            || self.target.has_output()
            || self.exposures.has_output()
            || self.has_completions()
    }

    #[inline(always)]
    pub fn has_completions(&self) -> bool {
        !self.completions.is_empty()
    }

    /// Whether no peer waits for a reply, and no operation of ours is under way.
    pub fn is_settled(&self) -> bool {
        self.origin.is_empty() && !self.target.has_output() && !self.exposures.has_output()
    }

    /// # Safety
    /// As for [`Endpoint::register`](crate::Endpoint::register).
    pub unsafe fn register(
        &mut self,
        module: &mut dyn Module,
        peer: PeerId,
        memory: *mut [u8],
        access: Access,
        token: u64,
    ) -> RemoteKey {
        let key = self.target.regions.register(peer, Memory(memory), access, token);
        if access == Access::ReadOnce {
            // SAFETY: each way in which the region can end ends this first.
            unsafe { self.exposures.expose(module, peer, key, memory, false) };
        }
        key
    }

    pub fn release(&mut self, peer: PeerId, key: RemoteKey) -> bool {
        self.exposures.withdraw(peer, key);
        self.target.regions.release(key)
    }

    /// # Safety
    /// As for [`Endpoint::put`](crate::Endpoint::put).
    pub unsafe fn put(&mut self, peer: PeerId, from: *const [u8], to: Remote, token: u64) {
        let to = Remote { offset: to.offset.min(LARGEST_OFFSET), ..to };
        self.origin.put(peer, Memory(from.cast_mut()), to, token);
    }

    /// # Safety
    /// As for [`Endpoint::get`](crate::Endpoint::get).
    pub unsafe fn get(
        &mut self,
        module: &mut dyn Module,
        peer: PeerId,
        from: Remote,
        into: *mut [u8],
        token: u64,
    ) {
        if let Some(readable) = self.exposures.use_key(peer, from.key)
            && from.offset.saturating_add(into.len()) <= readable.length
            && self.origin.read(module, peer, (from, &readable.key), Memory(into), token)
        {
            return;
        }
        self.origin.request(peer, Request::Get(from, into.len()), Memory(into), token);
    }

    pub fn atomic(&mut self, peer: PeerId, at: Remote, width: Width, atomic: Atomic, token: u64) {
        self.origin.request(peer, Request::Atomic(at, width, atomic), NO_BUFFER, token);
    }

    pub fn flush(&mut self, peer: PeerId, token: u64) {
        self.origin.request(peer, Request::Flush, NO_BUFFER, token);
    }

    pub fn call(&mut self, module: &mut dyn Module, peer: PeerId, label: Label, bytes: &[u8]) {
        self.origin.call(module, peer, label, bytes);
    }

    /// Sends requests and replies as far as there is room, and says whether any went.
    pub fn transmit(&mut self, module: &mut dyn Module) -> bool {
        while let Some((peer, key)) = self.target.registered.pop() {
            if let Some(region) = self.target.regions.open_to(peer, key) {
                // SAFETY: each way in which the region can end ends this first.
                unsafe { self.exposures.expose(module, peer, key, region.memory.0, true) };
            }
        }
        self.exposures.transmit(module)
            | self.origin.transmit(module, &mut self.completions)
            | self.target.transmit(module, &mut self.completions)
    }

    /// The same on the caller's thread, which also hears of what has completed.
    #[inline(never)]
    pub fn progress(&mut self, module: &mut dyn Module, complete: impl FnMut(Completion)) -> bool {
        let happened = self.transmit(module) | self.has_completions();
        self.completions.drain(..).for_each(complete);
        happened
    }

    /// Drops a peer's regions and operations without completing them. Its module must have quiesced it.
    pub fn forget(&mut self, peer: PeerId) {
        self.origin.forget(peer);
        self.target.forget(peer);
        self.exposures.forget(peer);
        self.call_parts.forget(peer);
        self.answer_parts.forget(peer);
    }

    /// A sink that takes this layer's frames, and passes all else on.
    #[inline(always)]
    pub fn before<S: Sink>(&mut self, above: S) -> RmaSink<'_, S> {
        RmaSink { rma: self, above }
    }

    fn receive(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Result<(), Violation> {
        if let Some(notice) = Notice::decode(header, payload) {
            self.on_notice(peer, notice);
            return Ok(());
        }
        match Bulk::decode(header) {
            Some(Bulk::Put(to)) => self.target.put(peer, to, payload),
            Some(Bulk::Data { operation, offset }) => {
                self.completions.extend(self.origin.receive(
                    peer,
                    operation,
                    (offset, payload.len()),
                    Some(payload),
                )?);
            }
            None => match Control::decode(header, payload).ok_or(Violation)? {
                Control::Request(operation, request) => {
                    if let Request::Get(from, _) = request
                        && self.is_for_one_get(peer, from.key)
                    {
                        self.exposures.withdraw(peer, from.key);
                    }
                    self.target.serve(peer, operation, request)?;
                }
                Control::Result(operation, result) => {
                    self.completions.push_back(self.origin.complete(peer, operation, result)?);
                }
            },
        }
        Ok(())
    }

    fn is_for_one_get(&mut self, peer: PeerId, key: RemoteKey) -> bool {
        self.target.regions.open_to(peer, key).is_some_and(|region| region.access == Access::ReadOnce)
    }

    fn on_notice(&mut self, peer: PeerId, notice: Notice) {
        match notice {
            Notice::Exposed(region, readable) => self.exposures.keep_key(peer, region, readable),
            Notice::Withdrawn(region) => self.exposures.drop_key(peer, region),
            Notice::Consumed(region) => {
                if self.is_for_one_get(peer, region) && self.exposures.end(peer, region) {
                    self.target.regions.consume(peer, region, &mut self.completions);
                }
            }
        }
    }
}

pub struct RmaSink<'a, S> {
    rma: &'a mut Rma,
    pub above: S,
}

impl<S: Sink> RmaSink<'_, S> {
    #[cold]
    fn on_refusal(&mut self, peer: PeerId) {
        let cause = Fault::Peer(
            "it cannot set up its end of the connection; see that rank's warning for the cause".into(),
        );
        self.above.down(peer, Fault::CannotSend(cause.into()));
    }

    #[inline(never)]
    fn receive(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Result<Flow, Violation> {
        let Rma { origin, target, call_parts, answer_parts, is_caller_away, .. } = self.rma;
        match CallPart::decode(header) {
            Some((CallPart::Call, Some(label))) => {
                let is_away = *is_caller_away;
                call_parts
                    .join(peer, payload, |payload| target.answer(Call { peer, label, payload, is_away }))??;
                // The answer leaves when the poll is over. The helper's polls are too few to cut short.
                return Ok(if is_away { Flow::Continue } else { Flow::Pause });
            }
            Some((CallPart::Answer, Some(_))) => {
                origin.count_answer(peer)?;
                return answer_parts.join(peer, payload, |payload| self.above.frame(peer, header, payload));
            }
            Some((CallPart::Call, None)) => call_parts.add(peer, payload)?,
            Some((CallPart::Answer, None)) => answer_parts.add(peer, payload)?,
            None if header.0[0] == REFUSAL.0[0] => self.on_refusal(peer),
            None => self.rma.receive(peer, header, payload)?,
        }
        Ok(Flow::Continue)
    }

    #[cold]
    fn reject(&mut self, peer: PeerId) {
        self.above.down(peer, Fault::Peer("it sent a frame that breaks the protocol".into()));
    }
}

impl<S: Sink> Sink for RmaSink<'_, S> {
    fn frame(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        if !wire::is_rma(header) {
            return self.above.frame(peer, header, payload);
        }
        self.receive(peer, header, payload).unwrap_or_else(|Violation| {
            self.reject(peer);
            Flow::Continue
        })
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        match Bulk::decode(header) {
            Some(Bulk::Put(to)) => self.rma.target.place(peer, to, length),
            Some(Bulk::Data { operation, offset }) => self.rma.origin.place(peer, operation, offset, length),
            None if wire::is_rma(header) => None,
            None => self.above.place(peer, header, length),
        }
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        let Rma { origin, target, completions, .. } = self.rma;
        match Bulk::decode(header) {
            Some(Bulk::Put(to)) => target.regions.end_use(to.key, completions),
            Some(Bulk::Data { operation, offset }) => {
                match origin.receive(peer, operation, (offset, length), None) {
                    Ok(completion) => completions.extend(completion),
                    Err(Violation) => self.reject(peer),
                }
            }
            None => self.above.placed(peer, header, length),
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        let Rma { origin, target, completions, .. } = self.rma;
        let key = token & !(OWN_TOKEN | REGION_TOKEN);
        if token & OWN_TOKEN == 0 {
            self.above.finished(peer, token);
        } else if token & REGION_TOKEN == 0 {
            origin.finish_post(key, completions);
        } else {
            target.regions.end_use(RemoteKey(key), completions);
        }
    }

    fn read_ended(&mut self, peer: PeerId, operation: u64, is_whole: bool) {
        match self.rma.origin.end_read(operation, is_whole) {
            Some((region, Some(token))) => {
                self.rma.exposures.tell_consumed(peer, region);
                self.rma.completions.push_back(Completion::Operation(token, Ok(0)));
            }
            // The key itself may be what failed the rail.
            Some((region, None)) => self.rma.exposures.drop_key(peer, region),
            None => {}
        }
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        self.above.introduced(address)
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.above.down(peer, fault);
    }
}
