//! Calls: active messages that the peer's service answers, on whichever thread polls.

use super::regions::Regions;
use super::types::{Access, Memory, RemoteKey};
use weftline_btl::{Payload, PeerId};

/// The most bytes that a call or an answer has.
pub const LARGEST_CALL: usize = 128 << 10;

/// What a call or an answer says besides its bytes. Only the layer above reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// Any word.
    pub key: u64,
    /// Only its low 56 bits travel.
    pub detail: u64,
}

/// A call that has arrived.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Who made it.
    pub peer: PeerId,
    /// What they said of it.
    pub label: Label,
    /// Its bytes.
    pub payload: Payload<'a>,
    /// Whether the helper thread serves it, because the worker's own is away.
    pub is_away: bool,
}

/// Answers calls. The helper thread may run it, so it must neither block nor call the embedder.
pub trait Service: Send + Sync {
    /// Serves one call, and appends the bytes of its answer to `answer`.
    fn serve(&self, call: Call<'_>, answer: &mut Vec<u8>, registrar: &mut Registrar<'_>) -> Label;

    /// Whether calls may come over a network, so that the helper has to look for them.
    fn is_active(&self) -> bool;
}

/// Lets a service open memory to the puts and gets of its caller.
pub struct Registrar<'a> {
    pub(super) peer: PeerId,
    pub(super) regions: &'a mut Regions,
    pub(super) registered: &'a mut Vec<(PeerId, RemoteKey)>,
}

impl Registrar<'_> {
    /// Registers a region for reading and writing. An adapter does the gets from it where it can, and no flush waits
    /// for those.
    ///
    /// # Safety
    /// As for [`Endpoint::register`](crate::Endpoint::register).
    pub unsafe fn register(&mut self, memory: *mut [u8], token: u64) -> RemoteKey {
        let key = self.regions.register(self.peer, Memory(memory), Access::ReadWrite, token);
        self.registered.push((self.peer, key));
        key
    }
}
