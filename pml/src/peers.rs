//! What the engine knows of each peer. One that is never used costs only its address.

use crate::Loss;
use crate::credit::Account;
use crate::invitation::Invitations;
use crate::send::Job;
use crate::wire::Control;
use hashbrown::HashMap;
use std::collections::VecDeque;
use weftline_btl::{Address, PeerId};
use weftline_opal::WorkerId;

/// An eager message whose later pieces are still to come.
#[derive(Clone, Copy)]
pub struct Arriving {
    pub into: Destination,
    pub offset: usize,
    pub length: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Receive(u64),
    Unexpected(u64),
}

/// A peer in use.
#[derive(Default)]
pub struct Link {
    /// The index of the module that carries it.
    pub carrier: usize,
    /// Or else the index of the module that matches for it.
    pub matcher: Option<usize>,
    /// The index of our card for its best route.
    pub rail: usize,
    /// The longest eager message, and the longest that is one frame.
    pub eager: usize,
    pub whole: usize,
    /// What we may still send eagerly, and the largest cost for which to wait for more.
    pub credit: i64,
    pub patience: i64,
    pub invitations: Invitations,
    /// Sends whose envelopes have not left, in order. The keys of cancelled ones stay until they are reached.
    pub backlog: VecDeque<u64>,
    pub control: VecDeque<Control>,
    pub jobs: VecDeque<Job>,
    /// Whether it is on the list of links with something to send.
    pub busy: bool,

    pub account: Account,
    pub arriving: Option<Arriving>,
    /// The send that the next eager message belongs to, if it is synchronous.
    pub synchronous: Option<u64>,
    /// Counts data frames, to tell a slow sender from an absent one.
    pub pulse: u32,
    pub loss: Option<Loss>,
    /// Whether everything that needed it has been ended.
    pub is_mourned: bool,
}

#[derive(Default)]
pub struct Peers {
    links: Vec<Option<Box<Link>>>,
    addresses: Vec<Address>,
    by_worker: HashMap<WorkerId, PeerId>,
    pub busy: Vec<PeerId>,
}

impl Peers {
    /// The same worker always gets the same number.
    pub fn add(&mut self, address: Address) -> PeerId {
        *self.by_worker.entry(address.worker()).or_insert_with(|| {
            self.addresses.push(address);
            self.links.push(None);
            PeerId(self.links.len() as u32 - 1)
        })
    }

    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.addresses.get(peer.index())
    }

    #[inline(always)]
    pub fn link(&mut self, peer: PeerId) -> Option<&mut Link> {
        self.links.get_mut(peer.index())?.as_deref_mut()
    }

    /// The link, unless it is lost.
    #[inline]
    pub fn live(&mut self, peer: PeerId) -> Option<&mut Link> {
        self.link(peer).filter(|link| link.loss.is_none())
    }

    /// The peers that have a link, and are not lost.
    pub fn in_use(&self) -> impl Iterator<Item = PeerId> {
        let is_live = |link: &Option<Box<Link>>| link.as_ref().is_some_and(|link| link.loss.is_none());
        (0..).zip(&self.links).filter(move |(_, link)| is_live(link)).map(|(index, _)| PeerId(index))
    }

    pub fn loss(&self, peer: PeerId) -> Option<&Loss> {
        self.links.get(peer.index())?.as_ref()?.loss.as_ref()
    }

    /// Whether the peer may be waiting for a frame that is queued here. Credit and invitations are of no use once we close.
    pub fn owes(&self, peer: PeerId) -> bool {
        self.links[peer.index()]
            .iter()
            .flat_map(|link| &link.control)
            .any(|control| !matches!(control, Control::Credit { .. } | Control::Invite { .. }))
    }

    pub fn open(&mut self, peer: PeerId, link: Link) {
        self.links[peer.index()] = Some(Box::new(link));
    }

    /// The link, to queue something on that the next progress will send.
    pub fn rouse(&mut self, peer: PeerId) -> Option<&mut Link> {
        let link = self.links.get_mut(peer.index())?.as_deref_mut().filter(|link| link.loss.is_none())?;
        if !std::mem::replace(&mut link.busy, true) {
            self.busy.push(peer);
        }
        Some(link)
    }

    pub fn tell(&mut self, peer: PeerId, control: Control) {
        if let Some(link) = self.rouse(peer) {
            link.control.push_back(control);
        }
    }
}
