//! Noticing that a blocked receive from any source has no possible sender left.
//!
//! A peer's end is seen only through a connection. So a wait that drags on keeps one possible sender connected, and
//! when that one ends or stops answering, it connects to the next. Their timeouts then run side by side.

use crate::idle::Idle;
use std::time::Duration;
use weftline_btl::PeerId;
use weftline_pml::{Engine, Failure, Handle, Pattern};

/// Shorter waits make no connection of their own.
const WATCH_AFTER: Duration = Duration::from_millis(500);

/// What a blocked call waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// A send or a receive.
    Request(Handle),
    /// A message for a probe.
    Message(Pattern),
}

/// One place in the list of those who may send on a context.
pub enum Member {
    /// A peer, or the worker itself.
    Peer(PeerId),
    /// Somebody who may send, and whose end cannot be seen.
    Unwatchable,
    /// The list is over.
    End,
}

/// What a [`SenderWatch`] needs of an embedding.
pub trait Roster {
    /// Lends the engine, unless it has closed.
    fn with_engine<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Option<T>;

    /// The list's entry at `index`, from 0.
    fn member(&mut self, context: u32, index: u32) -> Member;
}

/// The state of one wait.
#[derive(Default)]
pub struct SenderWatch {
    has_begun: bool,
    watched: Option<PeerId>,
    /// The members before this one are in use, or lost.
    next: u32,
}

impl SenderWatch {
    /// Call this before each sleep. It gives the failure once no sender is left, and has then failed a request.
    #[cold]
    pub fn check(&mut self, awaited: Awaited, idle: &Idle, roster: &mut impl Roster) -> Option<Failure> {
        self.has_begun |= idle.duration() >= WATCH_AFTER;
        let pattern = match awaited {
            _ if !self.has_begun => return None,
            Awaited::Request(handle) => roster.with_engine(|engine| engine.posted_pattern(handle))??,
            Awaited::Message(pattern) => pattern,
        };
        if pattern.source().is_some() || self.has_sender(pattern.context(), roster)? {
            return None;
        }
        roster.with_engine(|engine| {
            let failure = engine.last_sender_failure(pattern.context())?;
            if let Awaited::Request(handle) = awaited {
                engine.fail_receive(handle, failure);
            }
            Some(failure)
        })?
    }

    fn has_sender(&mut self, context: u32, roster: &mut impl Roster) -> Option<bool> {
        self.watched = roster.with_engine(|engine| {
            let reaches = |&peer: &PeerId| engine.reaches(peer);
            self.watched.filter(reaches).or_else(|| engine.live_senders(context).find(reaches))
        })?;
        while self.watched.is_none() {
            match roster.member(context, self.next) {
                Member::Peer(peer) => {
                    self.watched = roster.with_engine(|engine| engine.watch(peer))?.then_some(peer)
                }
                Member::Unwatchable => return Some(true),
                Member::End => {
                    return roster.with_engine(|engine| engine.live_senders(context).next().is_some());
                }
            }
            self.next += 1;
        }
        Some(true)
    }
}
