//! The ends of things: losing a peer, stalling on the budget, and closing.

use super::Engine;
use super::any_source::Ending;
use crate::parts::Parts;
use crate::receiver::Stage;
use crate::types::{Failure, SenderLoad};
use hashbrown::HashMap;
use weftline_btl::{Fault, PeerId};

impl Engine {
    /// Ends every request that needs `peer`. Whole messages that came from it can still be received.
    pub(super) fn fail(&mut self, peer: PeerId, fault: &Fault) {
        self.offload.quiesce(peer, fault, &mut self.bml, &mut self.parts);
        if !self.bml.close(peer, fault) {
            return;
        }
        let Parts { sender, receiver, rendezvous, outbox, .. } = &mut self.parts;
        sender.fail_peer(peer, outbox);
        receiver.stop_hearing(peer, outbox);
        receiver.hash_latest();
        rendezvous.forget(peer, &mut self.bml);
        for key in self.receives_that_need(peer, fault) {
            self.offload.fail_receive(key, Failure::Lost(peer), &mut self.parts);
        }
        if let Some(other) = &mut self.parts.other {
            other.lost(peer, fault.clone());
        }
        self.losses.add(Ending::of(fault), peer);
    }

    /// Gives up a peer, and so ends every request that waits for it.
    pub fn abandon(&mut self, peer: PeerId) {
        self.fail(peer, &Fault::Closed);
    }

    fn receives_that_need(&self, peer: PeerId, fault: &Fault) -> Vec<u64> {
        // A receive from any source might have been meant for a peer that died, and would wait for ever.
        let has_died = Ending::of(fault) == Ending::Died;
        let mut by_context = HashMap::new();
        let mut could_send =
            |context| *by_context.entry(context).or_insert_with(|| self.could_send(peer, context));
        self.parts.receiver.receives.keys_where(|receive| match receive.stage {
            Stage::Posted(pattern) => match pattern.source() {
                Some(source) => source == peer,
                None => has_died && could_send(pattern.context()),
            },
            Stage::Matched(source) | Stage::Offloaded(source, _) => source == peer,
            Stage::Claimed(source) => source == peer && *fault != Fault::Closed,
            Stage::Ended => false,
        })
    }

    /// While the budget is spent: the peer whose waiting messages take the most of it.
    pub fn heaviest_sender(&self) -> Option<SenderLoad> {
        self.parts.receiver.heaviest_sender()
    }

    /// Lets the hooks finish. After a failure, all of them are still in place.
    pub fn close_hooks(&mut self) -> Result<(), String> {
        self.parts.hooks.close()
    }

    /// Cancels the posted receives, and from now on declines every message, so that no peer waits for us.
    pub fn begin_closing(&mut self) {
        self.parts.receiver.hash_latest();
        for key in self.parts.receiver.receives.keys_where(|_| true) {
            self.cancel_receive(key);
        }
        self.parts.receiver.begin_closing(&mut self.parts.outbox);
        self.work_if_due();
    }

    /// Whether closing now would lose nothing that was sent, and leave no peer waiting.
    pub fn is_settled(&mut self) -> bool {
        let Parts { sender, receiver, rendezvous, outbox, .. } = &self.parts;
        let has_claimed =
            || receiver.receives.iter().any(|receive| matches!(receive.stage, Stage::Claimed(_)));
        !outbox.has_awaited_control()
            && rendezvous.is_idle()
            && !sender.sends.any_pending(|_| true)
            && !has_claimed()
            && self.bml.flush()
            && self.offload.flush()
    }
}
