//! What a long wait tells others: the hooks how long it lasted and for whom, and `weftline inspect` what it needs.
//!
//! A wait that ends within its first few hundred polls is never looked at.

use crate::idle::Idle;
use crate::{Address, Worker};
use std::time::{Duration, Instant};
use weftline_btl::PeerId;
use weftline_hook::WaitKind;
use weftline_inspect::{Board, Call, Need, Peer, Unmatched, Wait};
use weftline_pml::Inquiry;

/// The unmatched messages that are searched for those of the awaited peers.
const MOST_SEARCHED: usize = 4096;
/// Posting allocates, and on a crowded host most waits go to sleep.
const SHORTEST_POSTED: Duration = Duration::from_millis(100);

/// What only the embedding knows of a wait.
#[derive(Clone, Copy)]
pub struct WaitInfo {
    /// Whether the rank can send nothing meanwhile, and nothing but the noted needs can end the wait.
    pub is_certain: bool,
    /// A context whose messages are not the program's. Those with negative tags never are.
    pub internal_context: Option<u32>,
}

/// The state of one wait.
#[derive(Default)]
pub struct WaitWatch(Option<Long>);

struct Long {
    began: Instant,
    /// The hooks have been told of the time up to here.
    told: Instant,
    subject: (WaitKind, Option<PeerId>),
    /// Its number on the board, and when that was renewed.
    posted: Option<(u64, Instant)>,
    is_sleepy: bool,
}

impl WaitWatch {
    /// Whether [`WaitWatch::begin_look`] is due after this rest.
    #[inline(always)]
    pub fn is_due(&self, idle: &Idle, is_sleepy: bool) -> bool {
        is_sleepy || (idle.since().is_some() && self.0.is_none())
    }

    /// Whether [`WaitWatch::end`] has anything to do.
    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.0.is_some()
    }

    /// With true it has opened an inquiry. The caller then tests once, and calls [`WaitWatch::end_look`].
    #[inline(never)]
    pub fn begin_look(&mut self, worker: &mut Worker, idle: &Idle, is_sleepy: bool) -> bool {
        let began = idle.since().unwrap_or_else(Instant::now);
        let long = self.0.get_or_insert(Long {
            began,
            told: began,
            subject: (WaitKind::Messages, None),
            posted: None,
            is_sleepy,
        });
        long.is_sleepy = is_sleepy;
        let is_wanted = match long.posted {
            _ if !is_sleepy => !worker.engine.hooks().is_empty(),
            Some((_, renewed)) => renewed.elapsed() >= Board::RENEWAL,
            None => long.began.elapsed() >= SHORTEST_POSTED || !worker.engine.hooks().is_empty(),
        };
        if is_wanted {
            worker.engine.begin_inquiry();
        }
        is_wanted
    }

    /// Passes on what the test has lacked.
    #[cold]
    pub fn end_look(&mut self, worker: &mut Worker, info: WaitInfo) {
        let (mut inquiry, Some(long)) = (worker.engine.end_inquiry(), &mut self.0) else { return };
        name_foreign_collective(&mut inquiry);
        let kind = match inquiry.call {
            Call::Messages => WaitKind::Messages,
            Call::Collective { .. } => WaitKind::Collective,
            Call::Fence { .. } | Call::Window => WaitKind::Window,
        };
        let is_open = kind == WaitKind::Messages && inquiry.needs.len() > 1;
        long.subject = (kind, inquiry.needs.first().filter(|_| !is_open).and_then(|need| need.peer));
        if !long.is_sleepy {
            return;
        }
        // A job that is killed in a wait still has most of that in its files.
        if long.posted.is_some() {
            long.tell_hooks(worker);
        }
        let mut number = long.posted.map_or(0, |(number, _)| number);
        if let Some(inspector) = &worker.inspector {
            let (wait, unmatched) = worker.describe(inquiry, info);
            number = inspector.board().post(Wait { number, ..wait }, long.began, unmatched);
            inspector.note_duration(long.began.elapsed());
        }
        long.posted = Some((number, Instant::now()));
    }

    /// The wait is over.
    #[inline(never)]
    pub fn end(&mut self, worker: &mut Worker) {
        let Some(mut long) = self.0.take() else { return };
        long.tell_hooks(worker);
        if let (Some((number, _)), Some(inspector)) = (long.posted, &worker.inspector) {
            inspector.board().withdraw(number);
        }
    }
}

impl Long {
    fn tell_hooks(&mut self, worker: &mut Worker) {
        let ((kind, peer), now) = (self.subject, Instant::now());
        worker.engine.hooks().waited(kind, peer, now - std::mem::replace(&mut self.told, now));
    }
}

/// An embedder's own collectives use the tags below -1.
fn name_foreign_collective(inquiry: &mut Inquiry) {
    if let (Call::Messages, [need]) = (&inquiry.call, &inquiry.needs[..])
        && need.tag.is_some_and(|tag| tag < -1)
    {
        inquiry.call = Call::Collective { name: "collective".into(), context: need.context, number: None };
    }
}

impl Worker {
    fn describe_peer(&self, peer: PeerId) -> Peer {
        let Some(profile) = self.engine.address(peer).map(Address::profile) else { return Peer::Any };
        let is_of_this_job = self.inspector.as_ref().is_some_and(|inspector| inspector.job() == profile.job);
        if is_of_this_job { Peer::Rank(profile.rank) } else { Peer::Foreign(profile.rank) }
    }

    fn describe(
        &self,
        Inquiry { call, needs, is_cut, .. }: Inquiry,
        info: WaitInfo,
    ) -> (Wait, (Vec<Unmatched>, u64)) {
        let is_programs =
            |message: &Unmatched<PeerId>| message.tag >= 0 && Some(message.context) != info.internal_context;
        let (mut messages, internal): (Vec<_>, Vec<_>) =
            self.engine.unmatched().take(MOST_SEARCHED).partition(is_programs);
        messages.sort_by_key(|message| needs.iter().all(|need| need.peer != Some(message.peer)));
        let listed = messages.iter().take(Board::MOST_LISTED);
        let unmatched = listed.map(|&Unmatched { peer, context, tag, bytes }| Unmatched {
            peer: self.describe_peer(peer),
            context,
            tag,
            bytes,
        });
        let count = self.engine.unmatched_count().saturating_sub(internal.len());

        let is_any = call == Call::Messages;
        // A message may be on its way to or from a peer that is cut off.
        let are_reached = needs.iter().filter_map(|need| need.peer).all(|peer| self.engine.reaches(peer));
        let is_certain = info.is_certain && are_reached && !(is_cut && is_any) && call != Call::Window;
        let need = |&Need { action, peer, context, tag }: &Need<Option<PeerId>>| Need {
            action,
            peer: peer.map_or(Peer::Any, |peer| self.describe_peer(peer)),
            context,
            tag,
        };
        let wait =
            Wait { call, needs: needs.iter().map(need).collect(), is_any, is_certain, ..Wait::default() };
        (wait, (unmatched.collect(), count as u64))
    }

    /// Counts a poll of the caller's own, which is how a program that only tests is seen to wait.
    #[doc(hidden)]
    #[inline(always)]
    pub fn count_poll(&mut self, happened: bool, internal_context: Option<u32>) {
        const POLLS_PER_LOOK: u32 = 128;
        self.idle_polls = if happened { 0 } else { self.idle_polls + 1 };
        if self.idle_polls >= POLLS_PER_LOOK {
            self.post_polling(internal_context);
        }
    }

    /// Counts polls that the caller will leave out while nothing happens.
    #[doc(hidden)]
    pub fn count_skipped_polls(&mut self, polls: u32) {
        self.idle_polls += polls;
    }

    #[cold]
    fn post_polling(&mut self, internal_context: Option<u32>) {
        self.idle_polls = 0;
        if self.engine.inquiry().is_some()
            || !self.inspector.as_ref().is_some_and(|inspector| inspector.board().wants_polling())
        {
            return;
        }
        self.engine.begin_inquiry();
        self.engine.note_request(None);
        let inquiry = self.engine.end_inquiry();
        let (wait, unmatched) = self.describe(inquiry, WaitInfo { is_certain: false, internal_context });
        if let Some(inspector) = &self.inspector {
            inspector.board().post_polling(wait, unmatched);
        }
    }

    /// The worker's part in the inspection of its job, unless that is turned off.
    #[doc(hidden)]
    pub fn inspector(&self) -> Option<&weftline_inspect::Inspector> {
        self.inspector.as_ref()
    }

    /// Passes a new peer's address to that, if it wants it.
    #[doc(hidden)]
    pub fn link(&self, address: &Address) {
        if let Some(inspector) =
            self.inspector().filter(|inspector| inspector.ranks_to_link().any(|rank| rank == address.rank()))
        {
            inspector.link(&address.profile());
        }
    }
}
