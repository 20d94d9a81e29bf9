//! The parts of the engine that frames concern, and which of them each frame goes to.

use crate::layer::{FIRST_OTHER_KIND, OTHER_TOKEN, Other};
use crate::outbox::Outbox;
use crate::receiver::{Receiver, Stage};
use crate::rendezvous::{self, Rendezvous};
use crate::sender::Sender;
use crate::wire::{self, Control, Frame, Violation};
use std::collections::VecDeque;
use weftline_bml::{Completion, Handler, Opened, Path, Refused};
use weftline_btl::{Fault, Flow, Header, Payload, PeerId, Placement};
use weftline_hook::Stack;

/// What has to wait until no endpoint or module is borrowed.
pub enum Task {
    Connect(PeerId, Path),
    ReadLimits(PeerId),
    Fail(PeerId, Fault),
}

pub struct Parts {
    pub sender: Sender,
    pub receiver: Receiver,
    pub rendezvous: Rendezvous,
    pub outbox: Outbox,
    pub hooks: Stack,
    pub tasks: VecDeque<Task>,
    pub other: Option<Other>,
}

impl Parts {
    pub fn defer(&mut self, task: Task) {
        self.tasks.push_back(task);
        self.outbox.is_work_due = true;
    }

    /// Stops listening to a peer at once, and has it failed as soon as its endpoint is free.
    #[cold]
    pub fn abandon(&mut self, peer: PeerId, why: &str) {
        self.receiver.stop_hearing(peer, &mut self.outbox);
        self.defer(Task::Fail(peer, Fault::Peer(why.into())));
    }

    fn other_for(&mut self, header: Header) -> Option<&mut Other> {
        self.other.as_mut().filter(|_| header.0[0] as u8 >= FIRST_OTHER_KIND)
    }

    #[cold]
    fn reject(&mut self, peer: PeerId) {
        self.abandon(peer, "it sent a frame that breaks the protocol; its memory may be corrupt");
    }

    #[inline(never)]
    fn on_other(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Result<Flow, Violation> {
        if !self.receiver.hears(peer) {
            return Ok(Flow::Continue);
        }
        if let Some(other) = self.other_for(header) {
            return Ok(other.message(peer, header, payload));
        }
        match wire::decode(header, payload).ok_or(Violation)? {
            Frame::Eager { .. } => Err(Violation),
            Frame::Wake => Ok(Flow::Continue),
            Frame::More => self.receiver.on_more(peer, payload, &mut self.outbox),
            Frame::Data { transfer, offset } => {
                Ok(self.rendezvous.on_data(peer, transfer, offset, payload, &mut self.outbox))
            }
            Frame::Control(control) => self.on_control(peer, control).map(|()| Flow::Continue),
        }
    }

    fn on_control(&mut self, peer: PeerId, control: Control) -> Result<(), Violation> {
        let Self { sender, receiver, rendezvous, outbox, hooks, .. } = self;
        match control {
            Control::Offer { envelope, length, send, source } => {
                receiver.on_offer(peer, (envelope, length), (send, source), hooks, outbox)
            }
            Control::Sync { send } => receiver.on_sync(peer, send),
            Control::Retract { envelope, send } => receiver.on_retract(peer, envelope, send, outbox),
            Control::Placed { transfer } => rendezvous.on_put(peer, transfer, outbox),
            Control::Accept(accept) => sender.on_accept(peer, accept, outbox)?,
            Control::Done { send } => sender.sends.answer(peer, send, true, outbox),
            Control::Retracted { send } => sender.sends.answer(peer, send, false, outbox),
            Control::Invite { length } => sender.allowance(peer).ok_or(Violation)?.invitations.renew(length),
            Control::Credit { amount, refill_threshold } => {
                sender.allowance(peer).ok_or(Violation)?.credit.refill(amount, refill_threshold)?
            }
        }
        Ok(())
    }
}

impl Handler for Parts {
    fn opened(&mut self, peer: PeerId, Opened { profile, path }: Opened) {
        self.hooks.connected(peer, &profile);
        match path {
            Path::None => return,
            Path::Matching { .. } => self.receiver.open(peer, false),
            Path::Endpoint { .. } => {
                self.receiver.open(peer, true);
                self.sender.open(peer, profile.credit);
            }
        }
        self.defer(Task::Connect(peer, path));
    }

    #[inline(always)]
    fn message(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let handled = match wire::as_eager(header) {
            Some(message) => {
                self.receiver.on_eager(peer, message, payload, &mut self.hooks, &mut self.outbox)
            }
            None => self.on_other(peer, header, payload),
        };
        handled.unwrap_or_else(|Violation| {
            self.reject(peer);
            Flow::Pause
        })
    }

    fn place(&mut self, peer: PeerId, header: Header, length: usize) -> Option<Placement> {
        if let Some(other) = self.other_for(header) {
            return other.place(peer, header, length);
        }
        let (transfer, offset) = wire::as_data(header)?;
        self.rendezvous.place_data(peer, transfer, offset..offset.checked_add(length)?)
    }

    fn placed(&mut self, peer: PeerId, header: Header, length: usize) {
        if let Some(other) = self.other_for(header) {
            other.placed(peer, header, length);
        } else if let Some((transfer, offset)) = wire::as_data(header) {
            self.rendezvous.on_placed_data(
                peer,
                transfer,
                offset..offset.saturating_add(length),
                &mut self.outbox,
            );
        }
    }

    fn finished(&mut self, peer: PeerId, token: u64) {
        match &mut self.other {
            Some(other) if token & OTHER_TOKEN != 0 => other.finished(peer, token),
            _ => self.sender.sends.finish_post(peer, token, &mut self.outbox),
        }
    }

    fn completed(&mut self, completion: Completion) {
        let (Completion::Released(token) | Completion::Operation(token, _)) = completion;
        if let Some(other) = self.other.as_mut().filter(|_| token & OTHER_TOKEN != 0) {
            return other.completed(completion);
        }
        match completion {
            Completion::Released(send) => self.sender.sends.finish_release(send, &mut self.outbox),
            Completion::Operation(receive, result) => {
                // The receive has failed already if its peer was closed meanwhile.
                let Some(Stage::Matched(peer)) =
                    self.receiver.receives.get(receive).map(|receive| receive.stage)
                else {
                    return;
                };
                match result {
                    Ok(_) => rendezvous::finish_receive(receive, None, &mut self.receiver, &mut self.outbox),
                    Err(Refused) => self.reject(peer),
                }
            }
        }
    }

    fn rerouted(&mut self, peer: PeerId) {
        self.defer(Task::ReadLimits(peer));
    }

    fn awaits(&mut self, peer: PeerId) -> bool {
        self.receiver.awaits(peer)
            || self.sender.sends.any_pending(|to| to == peer)
            || self.other.as_mut().is_some_and(|other| other.awaits(peer))
    }

    fn lost(&mut self, peer: PeerId, fault: Fault) {
        self.defer(Task::Fail(peer, fault));
    }
}
