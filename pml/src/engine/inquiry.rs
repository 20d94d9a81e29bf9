//! Finding out what a wait is for.
//!
//! While an inquiry is open, each test of a request or a probe that fails notes what it lacks. So a waiter learns its own
//! needs by testing once more, and no call pays for describing itself.

use super::Engine;
use crate::matcher::{KeyFields, Pattern, context_and_tag};
use crate::types::{Handle, SEND};
use crate::{receiver, sender};
use weftline_btl::PeerId;
use weftline_inspect::{Action, Board, Call, Need, Unmatched};

/// What one test has lacked.
#[derive(Default)]
pub struct Inquiry {
    /// A collective or a window says here that the wait is its own.
    pub call: Call,
    /// The first few. A peer of `None` is any.
    pub needs: Vec<Need<Option<PeerId>>>,
    /// Whether there are more.
    pub is_cut: bool,
    fields: Option<KeyFields>,
}

impl Inquiry {
    fn add(&mut self, action: Action, peer: Option<PeerId>, context: u32, tag: Option<i32>) {
        self.is_cut |= self.needs.len() == Board::MOST_LISTED;
        if !self.is_cut {
            self.needs.push(Need { action, peer, context, tag });
        }
    }

    /// Forgets what has been noted, since the wait belongs to this call.
    pub fn restart(&mut self, call: Call) {
        *self = Self { call, fields: self.fields, ..Self::default() };
    }

    /// The wait needs a peer's next step, which is no message.
    pub fn add_step(&mut self, peer: PeerId) {
        self.add(Action::Step, Some(peer), 0, None);
    }

    pub(super) fn add_pattern(&mut self, pattern: Pattern) {
        let (context, tag) = match self.fields {
            Some(fields) => fields.read(pattern),
            None => (pattern.context(), pattern.tag().flatten()),
        };
        self.add(Action::Receive, pattern.source(), context, tag);
    }

    fn add_receive(&mut self, receive: &receiver::Receive) {
        match receive.stage {
            receiver::Stage::Posted(pattern) => self.add_pattern(pattern),
            receiver::Stage::Offloaded(_, pattern) => self.add_pattern(pattern),
            receiver::Stage::Matched(peer) | receiver::Stage::Claimed(peer) => {
                self.add(Action::Transfer, Some(peer), 0, None)
            }
            receiver::Stage::Ended => {}
        }
    }

    fn add_send(&mut self, send: &sender::Send) {
        let action = match send.stage {
            sender::Stage::Ended => return,
            sender::Stage::AwaitingReceiver | sender::Stage::Offloaded if send.accepts == 0 => Action::Send,
            _ => Action::Transfer,
        };
        let (context, tag) = context_and_tag(self.fields, send.envelope);
        self.add(action, Some(send.peer), context, Some(tag));
    }
}

impl Engine {
    /// Has inquiries read the embedder's own match keys this way.
    pub fn set_key_fields(&mut self, fields: KeyFields) {
        self.key_fields = Some(fields);
    }

    /// Opens an inquiry.
    pub fn begin_inquiry(&mut self) {
        self.inquiry = Some(Box::new(Inquiry { fields: self.key_fields, ..Inquiry::default() }));
    }

    /// The one that is open.
    #[inline(always)]
    pub fn inquiry(&mut self) -> Option<&mut Inquiry> {
        self.inquiry.as_deref_mut()
    }

    /// Closes it.
    pub fn end_inquiry(&mut self) -> Inquiry {
        *self.inquiry.take().unwrap_or_default()
    }

    /// Notes a request in it, or with `None` all that are pending.
    #[cold]
    pub fn note_request(&mut self, request: Option<Handle>) {
        let Some(inquiry) = &mut self.inquiry else { return };
        let (receiver, sends) = (&mut self.parts.receiver, &mut self.parts.sender.sends.all);
        match request {
            Some(Handle(key)) if key & SEND == 0 => {
                if let Some(receive) = receiver.receives.get(key) {
                    inquiry.add_receive(receive);
                }
            }
            Some(Handle(key)) => {
                if let Some(send) = sends.get(key & !SEND) {
                    inquiry.add_send(send);
                }
            }
            None => {
                receiver.hash_latest();
                receiver.receives.iter().for_each(|receive| inquiry.add_receive(receive));
                sends.iter().for_each(|send| inquiry.add_send(send));
            }
        }
    }

    /// The messages that wait for their receives, in no order.
    pub fn unmatched(&self) -> impl Iterator<Item = Unmatched<PeerId>> {
        self.parts.receiver.unmatched().map(|message| {
            let (context, tag) = context_and_tag(self.key_fields, message.envelope);
            Unmatched { peer: message.peer, context, tag, bytes: message.length as u64 }
        })
    }

    /// How many they are.
    pub fn unmatched_count(&self) -> usize {
        self.parts.receiver.unmatched_count()
    }
}
