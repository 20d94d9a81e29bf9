//! A worker's blocking waits.

use crate::idle::{Idle, Nap, Rest};
use crate::senders::{Awaited, Member, Roster, SenderWatch};
use crate::wait_watch::{WaitInfo, WaitWatch};
use crate::worker::INTERNAL;
use crate::{Rank, Worker};
use std::time::{Duration, Instant};
use weftline_btl::Bytes;
use weftline_opal::process::abort_on_panic;
use weftline_pml::{Engine, Handle, Outcome, Pattern, SenderLoad};

/// A wait that lasts this long while the budget is spent is taken for a stall.
const STALL: Duration = Duration::from_secs(5);

impl Worker {
    /// Waits for a request that has no room.
    ///
    /// # Safety
    /// No other part of the program may be going to wait for it.
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn wait_for_request(&mut self, handle: Handle) -> Outcome {
        let mut watch = SenderWatch::default();
        self.wait_with(
            None,
            |engine| engine.take(handle),
            |worker, idle| {
                watch.check(Awaited::Request(handle), idle, worker)?;
                worker.engine.take(handle)
            },
        )
    }

    /// Waits until some requests have ended, and takes them, each with its index. One that has no handle
    /// has ended already. There are none after the timeout.
    ///
    /// # Safety
    /// As for [`Worker::wait_for_request`].
    #[doc(hidden)]
    pub unsafe fn wait_for_some(
        &mut self,
        handles: &[Option<Handle>],
        timeout: Option<Duration>,
    ) -> Vec<(usize, Option<Outcome>)> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut watches = Vec::new();
        // Even a timeout of nothing allows one turn.
        self.progress();
        let ready = |engine: &mut Engine| {
            let ended = handles.iter().enumerate().filter_map(|(index, handle)| match *handle {
                Some(handle) => Some((index, Some(engine.take(handle)?))),
                None => Some((index, None)),
            });
            let ended: Vec<_> = ended.collect();
            let is_over =
                !ended.is_empty() || handles.is_empty() || deadline.is_some_and(|end| Instant::now() >= end);
            is_over.then_some(ended)
        };
        self.wait_with(deadline, ready, |worker, idle| {
            watches.resize_with(handles.len(), SenderWatch::default);
            for (watch, &handle) in watches.iter_mut().zip(handles.iter().flatten()) {
                watch.check(Awaited::Request(handle), idle, worker);
            }
            None
        })
    }

    /// Waits until a probe would find a message, and describes it.
    #[doc(hidden)]
    pub fn wait_for_message(&mut self, pattern: Pattern) -> Outcome {
        let (losses, mut watch) = (self.engine.losses(), SenderWatch::default());
        self.wait_with(
            None,
            |engine| engine.probe(pattern).or_else(|| engine.death_since(losses, pattern)),
            |worker, idle| watch.check(Awaited::Message(pattern), idle, worker).map(Outcome::failed),
        )
    }

    /// Makes progress until `ready` gives a value. Safe code must not get at the engine:
    ///
    /// ```compile_fail,E0133
    /// weftline::World::init().unwrap().block_on(|_| Some(()));
    /// ```
    ///
    /// # Safety
    /// As for [`Worker::engine`].
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn block_on<T>(&mut self, ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_until(ready)
    }

    #[inline(always)]
    pub(crate) fn wait_until<T>(&mut self, ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_with(None, ready, |_, _| None)
    }

    /// `give_up` is asked before each sleep. No sleep lasts past the deadline.
    #[inline(always)]
    fn wait_with<T>(
        &mut self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
        mut give_up: impl FnMut(&mut Self, &Idle) -> Option<T>,
    ) -> T {
        self.adopt_orphans();
        let (mut idle, mut watch) = (Idle::default(), WaitWatch::default());
        abort_on_panic(|| {
            let value = loop {
                if let Some(value) = ready(&mut self.engine) {
                    break value;
                }
                if self.turn() {
                    idle = Idle::default();
                    continue;
                }
                let rest = idle.rest();
                let is_sleepy = matches!(rest, Rest::Sleep(_));
                if watch.is_due(&idle, is_sleepy)
                    && let Some(value) =
                        self.look_at_wait(&mut watch, (&idle, is_sleepy, deadline), &mut ready)
                {
                    break value;
                }
                if let Rest::Sleep(longest) = rest {
                    match give_up(self, &idle) {
                        Some(value) => break value,
                        None => {
                            self.nap(&idle, deadline.map_or(longest, |end| longest.min(end - Instant::now())))
                        }
                    }
                }
            };
            if watch.is_long() {
                watch.end(self);
            }
            value
        })
    }

    /// Gives the wait's value, if the test that this takes finds it.
    #[inline(always)]
    fn look_at_wait<T>(
        &mut self,
        watch: &mut WaitWatch,
        (idle, is_sleepy, deadline): (&Idle, bool, Option<Instant>),
        ready: &mut impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        watch.begin_look(self, idle, is_sleepy).then_some(())?;
        let value = ready(&mut self.engine);
        // A handler may send, and a timeout may end the wait.
        let is_certain = self.handlers.all.is_empty() && deadline.is_none();
        watch.end_look(self, WaitInfo { is_certain, internal_context: Some(INTERNAL) });
        value
    }

    fn nap(&mut self, idle: &Idle, longest: Duration) {
        let nap = self.begin_nap(idle, longest);
        // SAFETY: the engine is ours, and alive.
        unsafe { nap.sleep() };
        nap.end(&mut self.engine);
    }

    #[doc(hidden)]
    #[cold]
    pub fn begin_nap(&mut self, idle: &Idle, longest: Duration) -> Nap {
        if (STALL..STALL + 2 * longest).contains(&idle.duration()) {
            self.warn_of_spent_budget();
        }
        Nap::begin(&mut self.engine, longest)
    }

    fn warn_of_spent_budget(&self) {
        let Some(SenderLoad { peer, messages, bytes }) = self.engine.heaviest_sender() else { return };
        let ((sender, host), held) = (self.name(peer), Bytes(bytes.next_multiple_of(1024)));
        self.context().diagnostics().warn(format_args!(
            "rank {} has waited {STALL:?} with pml_unexpected_limit used up, so senders are held back. \
             Rank {sender} on {host} has sent {messages} messages that nothing has received, and they take {held}; \
             receive them sooner, or raise the limit",
            self.rank()
        ));
    }
}

impl Roster for Worker {
    fn with_engine<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        Some(action(&mut self.engine))
    }

    fn member(&mut self, context: u32, index: u32) -> Member {
        let Some(size) = self.context().job().size.filter(|_| !self.context().has_several_workers()) else {
            return Member::Unwatchable;
        };
        let members = self.rosters.members(context);
        let size = members.as_ref().map_or(size, |members| members.len() as u32);
        if index >= size {
            return Member::End;
        }
        // Each rank begins with its neighbour, so that they do not all connect to one.
        let place = (u64::from(self.rank().0) + u64::from(index)) % u64::from(size);
        let rank = members.map_or(Rank(place as u32), |members| members[place as usize]);
        self.peer(rank).map_or(Member::Unwatchable, Member::Peer)
    }
}
