//! Cutting calls and answers into frames, and joining those again.

use super::service::{LARGEST_CALL, Label};
use super::types::Violation;
use super::wire::CallPart;
use crate::PeerMap;
use weftline_btl::{Module, Payload, PeerId, Sent};

/// Sends a call or an answer if it fits one frame and there is room.
#[inline]
pub fn send_whole(
    module: &mut dyn Module,
    peer: PeerId,
    speech: CallPart,
    label: Label,
    bytes: &[u8],
) -> bool {
    bytes.len() <= module.limits(peer).frame && module.send(peer, &speech.last(label), bytes) == Sent::Done
}

/// A call or an answer that has yet to leave.
pub struct PendingMessage {
    speech: CallPart,
    label: Label,
    pub bytes: Vec<u8>,
    sent: usize,
}

impl PendingMessage {
    pub fn new(speech: CallPart, label: Label, bytes: Vec<u8>) -> Self {
        Self { speech, label, bytes, sent: 0 }
    }

    /// Says whether that was the last frame, or gives `None` if there is no room.
    pub fn send_frame(&mut self, module: &mut dyn Module, peer: PeerId) -> Option<bool> {
        let rest = &self.bytes[self.sent..];
        let length = rest.len().min(module.limits(peer).frame);
        let is_last = length == rest.len();
        let header = if is_last { self.speech.last(self.label) } else { self.speech.part() };
        (module.send(peer, &header, &rest[..length]) == Sent::Done).then_some(())?;
        self.sent += length;
        Some(is_last)
    }
}

/// The first frames of each peer's next call, or of its next answer.
#[derive(Default)]
pub struct Parts(PeerMap<Vec<u8>>);

impl Parts {
    pub fn add(&mut self, peer: PeerId, payload: Payload<'_>) -> Result<(), Violation> {
        let bytes = self.0.get_or_default(peer);
        let start = bytes.len();
        if start + payload.len() > LARGEST_CALL {
            return Err(Violation);
        }
        bytes.resize(start + payload.len(), 0);
        payload.copy_to_slice(&mut bytes[start..]);
        Ok(())
    }

    /// Lends `action` the whole of what ends with this frame.
    #[inline]
    pub fn join<T>(
        &mut self,
        peer: PeerId,
        last: Payload<'_>,
        action: impl FnOnce(Payload<'_>) -> T,
    ) -> Result<T, Violation> {
        if self.0.get(peer).is_none() {
            return Ok(action(last));
        }
        self.add(peer, last)?;
        Ok(action(self.0.remove(peer).ok_or(Violation)?[..].into()))
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.0.remove(peer);
    }
}
