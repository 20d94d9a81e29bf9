//! What the parts of the engine produce: control frames for peers, and completions for the caller.

use crate::records::Room;
use crate::types::Outcome;
use crate::wire::Control;
use std::collections::VecDeque;
use weftline_bml::{Bml, Endpoint, PeerQueues};
use weftline_btl::PeerId;
use zerocopy::IntoBytes;

#[derive(Default)]
pub struct Outbox {
    control: PeerQueues<Control>,
    /// The rooms of the requests that have ended.
    pub completions: VecDeque<Room>,
    /// Set by a part that has queued work which needs an endpoint, so that an idle poll checks one thing.
    pub is_work_due: bool,
}

/// False if there is no room now.
pub fn send_control(endpoint: &mut Endpoint<'_>, control: &Control) -> bool {
    let (header, body) = control.encode();
    endpoint.send(&header, body.as_ref().map_or(&[], IntoBytes::as_bytes))
}

impl Outbox {
    pub fn queue_control(&mut self, peer: PeerId, control: Control) {
        self.control.push(peer, control);
        self.is_work_due = true;
    }

    #[inline(always)]
    pub fn take_completion(&mut self) -> Option<(Room, Outcome)> {
        // SAFETY: a room stays lent until its completion is taken.
        self.completions.pop_front().map(|room| (room, unsafe { room.head() }.outcome))
    }

    pub fn take_completion_of(&mut self, room: Room) -> Option<Outcome> {
        let position = self.completions.iter().rposition(|&ended| ended == room)?;
        // SAFETY: as above.
        self.completions.remove(position).map(|room| unsafe { room.head() }.outcome)
    }

    pub fn has_control(&self) -> bool {
        !self.control.is_empty()
    }

    /// Whether a peer may be waiting for a frame that is queued. Nobody waits for credit or an invitation of a
    /// worker that closes.
    pub fn has_awaited_control(&self) -> bool {
        self.control.iter().any(|control| !matches!(control, Control::Credit { .. } | Control::Invite { .. }))
    }

    /// Sends as many as there is room for, and says whether any went.
    pub fn send_pending_control(&mut self, bml: &mut Bml) -> bool {
        let mut moved = false;
        self.control.visit(|peer, queue| {
            let Some(mut endpoint) = bml.endpoint(peer) else { return queue.clear() };
            while queue.front().is_some_and(|control| send_control(&mut endpoint, control)) {
                queue.pop_front();
                moved = true;
            }
        });
        moved
    }
}
