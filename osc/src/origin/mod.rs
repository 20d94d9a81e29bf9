//! The origin's side: a worker's links, as a layer that its engine drives.

mod batch;
mod link;
mod pace;

pub use link::{Ends, TargetQueue};

use crate::error::Error;
use crate::mappings::Mappings;
use crate::service::{self, Exposures};
use crate::wire::{self, Verdict};
use std::collections::VecDeque;
use std::sync::Arc;
use weftline_bml::slots::{self, Slots};
use weftline_bml::{Bml, Completion, Handler, Label, Opened};
use weftline_btl::{Fault, Flow, Header, Payload, PeerId};
use weftline_pml::{Engine, Failure, Layer, OTHER_TOKEN};

#[derive(Default)]
pub struct Origin {
    pub links: Slots<TargetQueue>,
    /// Every link that is not idle, and some that have become so.
    listed: Vec<u64>,
    /// The link and the step of each large put or get.
    large: Slots<(u64, u64)>,
    finished: Finished,
    /// The peer of each region that has been released and is still in use.
    pub releasing: Vec<PeerId>,
    pub exposures: Arc<Exposures>,
    pub mappings: Mappings,
}

/// The caller's requests that have ended.
#[derive(Default)]
struct Finished(VecDeque<(usize, Result<(), Error>)>);

impl Finished {
    #[inline]
    fn collect(&mut self, link: &mut TargetQueue) {
        while let Some(&(ticket, request)) = link.requests.front()
            && link.has_reached(ticket)
        {
            link.requests.pop_front();
            self.0.push_back((request, link.failure().map_or(Ok(()), Err)));
        }
    }
}

/// The oldest request that has ended among those given to [`Window::watch`](crate::Window::watch), and its result.
pub fn next_finished(engine: &mut Engine) -> Option<(usize, Result<(), Error>)> {
    engine.layer::<Origin>()?.0.finished.0.pop_front()
}

#[inline(always)]
fn transmit(key: u64, link: &mut TargetQueue, large: &mut Slots<(u64, u64)>, bml: &mut Bml) -> bool {
    link.has_output()
        && bml.endpoint(link.ends.peer).is_some_and(|mut endpoint| {
            link.transmit(slots::index(key), &mut endpoint, |number| {
                OTHER_TOKEN | large.insert((key, number))
            })
        })
}

impl Origin {
    /// The engine's, which it is given now if it has none.
    pub fn of(engine: &mut Engine) -> Result<(&mut Self, &mut Bml), Failure> {
        if engine.layer::<Self>().is_none() {
            engine.set_layer(Self::default());
        }
        engine.layer().ok_or(Failure::Stale)
    }

    /// Lends a link, and then sends what may leave. `None` if there is no such link.
    #[inline(always)]
    pub fn with_link<T>(
        &mut self,
        key: u64,
        bml: &mut Bml,
        action: impl FnOnce(&mut TargetQueue) -> T,
    ) -> Option<T> {
        let link = self.links.get(key)?;
        let result = action(link);
        transmit(key, link, &mut self.large, bml);
        if !link.is_idle() && !std::mem::replace(&mut link.is_listed, true) {
            self.listed.push(key);
        }
        Some(result)
    }

    /// The targets in a window that have operations under way, or a failure to report.
    pub fn unsettled(&mut self, window: u64) -> Vec<usize> {
        let ends = self.listed.iter().filter_map(|&key| Some(self.links.get(key)?.ends));
        ends.filter(|ends| ends.window == window).map(|ends| ends.rank).collect()
    }

    /// Drops a window's links, none of which has steps.
    pub fn forget(&mut self, window: u64) {
        self.links.retain(|link| link.ends.window != window);
    }

    #[inline(never)]
    fn move_links(&mut self, bml: &mut Bml) -> bool {
        let mut has_moved = false;
        self.listed.retain(|&key| {
            let Some(link) = self.links.get(key) else { return false };
            if link.has_steps() {
                link.close_batch();
                let wakeups = link.check_timeouts(|| (bml.progress_env().clock)());
                if wakeups && let Some(mut endpoint) = bml.endpoint(link.ends.peer) {
                    endpoint.wake_helper();
                }
                has_moved |= transmit(key, link, &mut self.large, bml);
                self.finished.collect(link);
            }
            link.is_listed = !link.is_idle() || link.failure().is_some();
            link.is_listed
        });
        has_moved
    }
}

impl Layer for Origin {
    #[inline]
    fn progress(&mut self, bml: &mut Bml) -> bool {
        !self.listed.is_empty() && self.move_links(bml)
    }

    fn has_deadlines(&self) -> bool {
        !self.listed.is_empty() && self.links.iter().any(|(_, link)| link.has_steps())
    }
}

impl Handler for Origin {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, peer: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        let Some(label) = Label::of_answer(header) else { return Flow::Continue };
        let named = self.links.at(wire::link(label)).map(|(_, link)| link);
        let Some(link) = named.filter(|link| (link.ends.peer, link.ends.window) == (peer, label.key)) else {
            return Flow::Continue;
        };
        let (verdict, is_away) = Verdict::decode(label);
        link.on_answer(verdict, is_away, payload);
        self.finished.collect(link);
        if link.has_steps() { Flow::Continue } else { Flow::Pause }
    }

    fn completed(&mut self, completion: Completion) {
        match completion {
            Completion::Operation(token, result) => {
                let Some((key, number)) = self.large.remove(token & !OTHER_TOKEN) else { return };
                let Some(link) = self.links.get(key) else { return };
                link.complete(number, result.is_ok());
                self.finished.collect(link);
            }
            Completion::Released(token) => {
                if let Some(index) =
                    self.releasing.iter().position(|&peer| peer == service::peer_of_region(token))
                {
                    self.releasing.swap_remove(index);
                }
            }
        }
    }

    fn awaits(&mut self, peer: PeerId) -> bool {
        self.releasing.contains(&peer) || self.exposures.awaits(peer)
    }

    fn lost(&mut self, peer: PeerId, _: Fault) {
        self.large.retain(|&(key, _)| self.links.get(key).is_some_and(|link| link.ends.peer != peer));
        for (_, link) in self.links.iter_mut().filter(|(_, link)| link.ends.peer == peer) {
            link.fail();
            self.finished.collect(link);
        }
        self.releasing.retain(|&releasing| releasing != peer);
        self.exposures.evict(peer);
    }
}
