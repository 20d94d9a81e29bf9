//! One worker's peers and carriers, and the progress that drives them.

mod fallback;

use crate::carrier::Carrier;
use crate::directory::Directory;
use crate::endpoint::Route;
use crate::helper_polled::HelperSide;
use crate::network::Network;
use crate::peers::{CarrierRoute, Dispatch, Peers, Task};
use crate::{Change, Endpoint, Handler, Loss, Opened, PeerMap, ProgressEnv, Reliable, Service};
use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use weftline_btl::{Abilities, Address, Fault, Key, Module, PeerId, Reach};
use weftline_opal::{Helper, Profile};

/// One worker's endpoints.
pub struct Bml {
    carriers: Vec<Carrier>,
    /// By peer. It is all that a small message reads here.
    routes: Vec<Route>,
    peers: Peers,
    peer_timeout: Duration,
    /// The carrier for the peers that no rail reaches, once there is one.
    last_resort: Option<usize>,
    service: Option<Arc<dyn Service>>,
}

impl Bml {
    /// It has no modules and no peers yet.
    pub fn new(peer_timeout: Duration, world: ProgressEnv) -> Self {
        let peers = Peers {
            directory: Directory::default(),
            in_use: PeerMap::default(),
            tasks: VecDeque::new(),
            profile: Profile::default(),
            carrier_of_card: Vec::new(),
            world,
        };
        Self {
            carriers: Vec::new(),
            routes: Vec::new(),
            peers,
            peer_timeout,
            last_resort: None,
            service: None,
        }
    }

    /// Starts the modules of the cards that are new in `address`. The cards after theirs match tags.
    ///
    /// Without a helper thread, somebody has to call [`Bml::do_helpers_work`].
    pub fn add_modules(
        &mut self,
        address: &Address,
        modules: Vec<Box<dyn Module>>,
        helper: Option<&Helper>,
    ) -> io::Result<()> {
        let profile = address.profile();
        let first_card = self.peers.carrier_of_card.len();
        let lossless: Vec<_> = profile.cards[first_card..]
            .iter()
            .take(modules.len())
            .map(|card| card.abilities.contains(Abilities::LOSSLESS))
            .collect();
        let network = self.carriers.len() + lossless.iter().filter(|&&is_lossless| is_lossless).count();
        let (mut carriers, mut carrier_of_card) = (Vec::new(), Vec::new());
        let (mut rails, mut rail_of_card) = (Vec::new(), vec![None; first_card]);
        for (mut module, is_lossless) in modules.into_iter().zip(lossless) {
            module.start(address).map_err(io::Error::other)?;
            if is_lossless {
                carrier_of_card.push(self.carriers.len() + carriers.len());
                rail_of_card.push(None);
                carriers.push(Carrier::lossless(module, &profile.cards[rail_of_card.len() - 1].reach));
            } else {
                carrier_of_card.push(network);
                rail_of_card.push(Some(rails.len()));
                rails.push(module);
            }
        }
        if !rails.is_empty() {
            let reliable =
                Reliable::new(address, rails, rail_of_card, self.peer_timeout, self.peers.world.clone());
            let network = Network::new(reliable, self.peers.directory.numbers.clone(), helper)?;
            carriers.push(Carrier::Network(Box::new(network)));
        }
        let matching = profile.cards.len() - first_card - carrier_of_card.len();
        self.peers.carrier_of_card.extend(carrier_of_card.into_iter().chain(0..matching));
        self.peers.profile = profile;
        self.carriers.extend(carriers);
        self.share_service();
        Ok(())
    }

    /// Has `service` answer peers' calls. Call this again whenever it becomes active.
    pub fn set_service(&mut self, service: Arc<dyn Service>) {
        self.service = Some(service);
        self.share_service();
    }

    /// Lets the peers on this host [wake](Endpoint::wake_helper) the helper thread from now on.
    pub fn listen_for_wakeups(&mut self, helper: &Helper) -> io::Result<()> {
        for index in 0..self.carriers.len() {
            if let Carrier::Lossless { module, .. } = &mut self.carriers[index]
                && let Some(post) = HelperSide::new(&mut **module, helper)?
            {
                let carrier =
                    self.carriers.remove(index).helper_polled(post, self.peers.directory.numbers.clone());
                self.carriers.insert(index, carrier);
            }
        }
        Ok(())
    }

    fn share_service(&mut self) {
        let Some(service) = &self.service else { return };
        for carrier in &mut self.carriers {
            carrier.with(|_, rma| rma.set_service(service.clone()));
        }
    }

    /// What the layer was handed of the world.
    pub fn progress_env(&self) -> &ProgressEnv {
        &self.peers.world
    }

    /// Makes a peer known, without connecting. A worker that is known already keeps its number.
    pub fn add_peer(&mut self, address: Address) -> PeerId {
        self.peers.directory.add(address)
    }

    /// The number of a worker that has been added, or has called.
    pub fn find_peer(&self, worker: weftline_opal::WorkerId) -> Option<PeerId> {
        self.peers.directory.find(worker)
    }

    /// A peer's address.
    pub fn address(&self, peer: PeerId) -> Option<&Address> {
        self.peers.directory.address(peer)
    }

    /// A number for the host on which a peer shares memory, if it does. All workers agree on which peers have the same.
    pub fn shared_host(&mut self, peer: PeerId) -> Option<u32> {
        self.peers.directory.shared_host(peer)
    }

    /// Whether a peer is this worker itself.
    pub fn is_own(&self, peer: PeerId) -> bool {
        self.address(peer).is_some_and(|address| address.worker() == self.peers.profile.worker)
    }

    /// Chooses the paths to a peer. `None` if it is unknown or in use already.
    pub fn open(&mut self, peer: PeerId) -> Option<Opened> {
        self.peers.open(peer)
    }

    /// Begins to connect an open peer's endpoint, and gives it unless the peer is lost or no rail reaches it.
    pub fn connect(&mut self, peer: PeerId) -> Option<Endpoint<'_>> {
        if self.endpoint(peer).is_none() {
            let carrier = self.peers.live(peer)?.ways.first()?.carrier;
            self.connect_carrier(peer, carrier);
            self.route_of(peer).messages = carrier as u16;
        }
        self.endpoint(peer)
    }

    /// Has a lossless module of the caller's connect to an open peer that no rail reaches. `make` is called once at most.
    pub fn add_last_resort(&mut self, peer: PeerId, make: impl FnOnce() -> Box<dyn Module>) {
        let Some(state) = self.peers.live(peer).filter(|state| state.ways.is_empty()) else { return };
        let carrier = *self.last_resort.get_or_insert_with(|| {
            self.carriers.push(Carrier::lossless(make(), &Reach::Worker));
            self.carriers.len() - 1
        });
        let card = self.carriers[carrier].with(|module, _| module.card());
        state.ways.push(CarrierRoute { carrier, card, is_connected: false, end: None });
        self.share_service();
        self.connect(peer);
    }

    fn route_of(&mut self, peer: PeerId) -> &mut Route {
        if self.routes.len() <= peer.index() {
            self.routes.resize(peer.index() + 1, Route::NONE);
        }
        &mut self.routes[peer.index()]
    }

    fn connect_carrier(&mut self, peer: PeerId, carrier: usize) -> Option<()> {
        let address = self.peers.directory.address(peer)?;
        let state = self.peers.in_use.get_mut(peer).filter(|state| state.loss.is_none())?;
        let way = state.ways.iter_mut().find(|way| way.carrier == carrier && !way.is_connected)?;
        way.is_connected = true;
        self.carriers[carrier].connect(peer, address, &way.card);
        // Both ends settle on the same one, which is the fallback if either has needed that.
        let last = state.ways.iter().rfind(|way| way.is_connected)?.carrier;
        self.route_of(peer).one_sided = last as u16;
        Some(())
    }

    /// A peer's endpoint, from [`Bml::connect`] until [`Bml::close`].
    #[inline(always)]
    pub fn endpoint(&mut self, peer: PeerId) -> Option<Endpoint<'_>> {
        Endpoint::new(&mut self.carriers, self.routes.get_mut(peer.index())?, peer)
    }

    /// Gives a peer up. On return nothing touches a buffer on its behalf. False if it was lost already.
    pub fn close(&mut self, peer: PeerId, fault: &Fault) -> bool {
        let Some(state) = self.peers.live(peer) else { return false };
        state.loss = Some(Loss::Failed(fault.clone()));
        for carrier in state.ways.iter().map(|way| way.carrier).collect::<Vec<_>>() {
            self.quiesce(peer, carrier);
        }
        *self.route_of(peer) = Route::NONE;
        if let Some(address) = self.address(peer) {
            (self.peers.world.observer)(address, Change::Lost(fault));
        }
        true
    }

    fn quiesce(&mut self, peer: PeerId, carrier: usize) {
        self.carriers[carrier].with(|module, rma| {
            module.quiesce(peer);
            rma.forget(peer);
        });
    }

    /// Takes back a key of [`SingleCopy`](crate::SingleCopy), whether or not its peer has been closed.
    pub fn deregister(&mut self, peer: PeerId, key: &Key) {
        if let Some(way) = self.peers.in_use.get(peer).and_then(|state| state.ways.first()) {
            self.carriers[way.carrier].with(|module, _| module.deregister(key));
        }
    }

    /// Why a peer cannot be reached, if it cannot.
    pub fn loss(&self, peer: PeerId) -> Option<&Loss> {
        self.peers.in_use.get(peer)?.loss.as_ref()
    }

    /// Whether no rail reaches a peer at present, though it has not been given up.
    pub fn is_cut_off(&self, peer: PeerId) -> bool {
        self.carriers
            .iter()
            .any(|carrier| matches!(carrier, Carrier::Network(network) if network.is_cut_off(peer)))
    }

    /// Drops a peer's connections, as a fault would. False if no rail can fail.
    pub(crate) fn cut(&mut self, peer: PeerId) -> bool {
        let Some(Carrier::Network(network)) = self.carriers.last_mut() else { return false };
        network.cut(peer);
        true
    }

    /// The peers that are open and not lost.
    pub fn live_peers(&self) -> impl Iterator<Item = PeerId> {
        self.peers.in_use.iter().filter(|(_, state)| state.loss.is_none()).map(|(peer, _)| peer)
    }

    /// Delivers what has happened, and says whether anything did.
    #[inline(always)]
    pub fn progress(&mut self, handler: &mut impl Handler) -> bool {
        let mut happened = false;
        for (index, carrier) in self.carriers.iter_mut().enumerate() {
            happened |= carrier.poll(Dispatch { peers: &mut self.peers, carrier: index, handler });
        }
        if !self.peers.tasks.is_empty() {
            happened |= self.do_tasks(handler);
        }
        happened
    }

    /// Adds the words that will change when [`Bml::progress`] has work. False if those would not tell.
    pub fn watch(&mut self, words: &mut weftline_btl::Watched) -> bool {
        // The network's carrier never has such words, and comes last.
        self.peers.tasks.is_empty() && self.carriers.iter_mut().rev().all(|carrier| carrier.watch(words))
    }

    #[cold]
    fn do_tasks(&mut self, handler: &mut impl Handler) -> bool {
        let (mut any, mut blocked) = (false, Vec::new());
        while let Some(task) = self.peers.tasks.pop_front() {
            match task {
                Task::Connect(peer, carrier) => _ = self.connect_carrier(peer, carrier),
                Task::Quiesce(peer, carrier) => self.quiesce(peer, carrier),
                Task::Fail(peer, carrier, fault) => self.on_fault(peer, carrier, fault, handler),
                Task::Refuse(peer) if self.refuse(peer) => {}
                Task::Refuse(_) => {
                    blocked.push(task);
                    continue;
                }
            }
            any = true;
        }
        self.peers.tasks.extend(blocked);
        any
    }

    /// Does once what a helper thread would do now and then.
    pub fn do_helpers_work(&mut self) {
        for carrier in &mut self.carriers {
            if let Carrier::Network(network) = carrier {
                network.do_helpers_work();
            }
        }
    }

    /// Pushes out what is held back. True once nothing would be lost if the worker closed now.
    pub fn flush(&mut self) -> bool {
        self.carriers.iter_mut().all(|carrier| carrier.with(|module, rma| rma.is_settled() && module.flush()))
    }

    /// Prepares for sleep on [`Bml::descriptors`]. False means that progress has work to do already.
    pub fn arm(&mut self) -> bool {
        let mut may_sleep = true;
        for carrier in &mut self.carriers {
            may_sleep &= carrier.arm();
        }
        may_sleep
    }

    /// Ends what [`Bml::arm`] began.
    pub fn disarm(&mut self) {
        self.carriers.iter_mut().for_each(Carrier::disarm);
    }

    /// One for each carrier, which lasts as long as that. A carrier without one has to be polled now and then.
    pub fn descriptors(&self) -> impl Iterator<Item = Option<BorrowedFd<'_>>> {
        self.carriers.iter().map(Carrier::descriptor)
    }
}
