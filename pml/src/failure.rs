//! The ends of things: losing a peer, stalling on the budget, and closing.

use crate::engine::{Chore, Core};
use crate::peers::Link;
use crate::receive::Stage;
use crate::senders::Ending;
use crate::{Engine, Failure, Hoarder, Loss};
use hashbrown::HashMap;
use weftline_bml::Change;
use weftline_btl::{Fault, PeerId};

impl Core {
    /// Stops listening to a peer at once, and has it failed as soon as its module is free.
    #[cold]
    pub fn abandon(&mut self, peer: PeerId, why: &str) {
        if let Some(link) = self.peers.live(peer) {
            let fault = Fault::Peer(why.into());
            (link.loss, link.credit) = (Some(Loss::Failed(fault.clone())), 0);
            self.chores.push_back(Chore::Fail(peer, fault));
        }
    }
}

impl Engine {
    /// Ends every request that needs `peer`. Whole messages that came from it can still be received.
    pub(crate) fn fail(&mut self, peer: PeerId, fault: Fault) {
        let core = &mut self.core;
        match core.peers.link(peer).map(|link| (link.matcher, link.carrier)) {
            Some((Some(matcher), _)) => core.quiesce_matcher(matcher, peer, &fault),
            Some((None, carrier)) => self.modules[carrier].quiesce(peer),
            None => {}
        }
        let Some(link) = core.peers.link(peer) else { return };
        if std::mem::replace(&mut link.is_mourned, true) {
            return;
        }
        core.budget.close_account(&mut link.account);
        let ending = Ending::of(&fault);
        *link = Link {
            is_mourned: true,
            carrier: link.carrier,
            matcher: link.matcher,
            loss: link.loss.take().or(Some(Loss::Failed(fault.clone()))),
            ..Link::default()
        };

        core.peers
            .address(peer)
            .iter()
            .for_each(|address| (core.world.observer)(address, Change::Lost(&fault)));
        let lost = Failure::Lost(peer);
        for key in core.sends.keys_where(|send| send.peer == peer && send.is_pending()) {
            core.finish_send(key, Some(lost));
        }
        for key in core.transfers.all.keys_where(|transfer| transfer.peer == peer) {
            core.transfers.all.remove(key);
        }
        // A receive from any source might have been meant for a peer that died, and would wait for ever.
        let mut membership = HashMap::new();
        let mut might_have_sent = |context| {
            ending == Ending::Died
                && *membership.entry(context).or_insert_with(|| core.could_send(peer, context))
        };
        let affected = core.receives.keys_where(|receive| match receive.stage {
            Stage::Posted(pattern) => match pattern.source() {
                Some(source) => source == peer,
                None => might_have_sent(pattern.context()),
            },
            Stage::Matched(source) | Stage::Offloaded(source) => source == peer,
            Stage::Claimed(source) => source == peer && fault != Fault::Closed,
            Stage::Ended => false,
        });
        for key in affected {
            core.fail_receive(key, lost);
        }
        core.lost.push((ending, peer));
        core.revive();
    }

    /// While the budget is spent: the peer whose waiting messages take the most of it.
    pub fn hoarder(&self) -> Option<Hoarder> {
        if self.core.starved.is_empty() && !self.core.budget.is_overdrawn() {
            return None;
        }
        let mut by_peer = HashMap::new();
        for (_, message) in self.core.unexpected.iter() {
            let peer = message.peer;
            let hoarder = by_peer.entry(peer).or_insert(Hoarder { peer, messages: 0, bytes: 0 });
            hoarder.messages += 1;
            hoarder.bytes += message.cost().cast_unsigned();
        }
        by_peer.into_values().max_by_key(|hoarder| hoarder.bytes)
    }

    /// Lets the hooks finish. After a failure, all of them are still in place.
    pub fn close_hooks(&mut self) -> Result<(), String> {
        self.core.hooks.close()
    }

    /// Cancels the posted receives, and from now on declines every message, so that no peer waits for us.
    pub fn begin_closing(&mut self) {
        self.core.closing = true;
        for key in self.core.receives.keys_where(|_| true) {
            self.core.cancel_receive(key);
        }
        for key in self.core.unexpected.keys_where(|_| true) {
            self.core.decline(key);
        }
    }

    /// Whether closing now would lose nothing that was sent, and leave no peer waiting.
    pub fn is_settled(&mut self) -> bool {
        let quiet = self.core.peers.busy.iter().all(|&peer| !self.core.peers.owes(peer));
        quiet
            && self.core.transfers.is_empty()
            && !self.core.sends.iter().any(|(_, send)| send.is_pending())
            && !self.core.receives.iter().any(|(_, receive)| matches!(receive.stage, Stage::Claimed(_)))
            && self.modules.iter_mut().all(|module| module.flush())
            && self.core.offload.matchers.iter_mut().all(|matcher| matcher.flush())
    }
}
