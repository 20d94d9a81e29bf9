//! The endpoints of several ranks on the simulated network, and the faults that strike it.

use crate::cables::{RAILS, Socket};
use crate::network::{Network, Port, Shared};
use fastrand::Rng;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use weftline_bml::{Bml, Change, ProgressEnv};
use weftline_btl::{Address, Module};
use weftline_opal::{Profile, WorkerId};

pub const PEER_TIMEOUT: Duration = Duration::from_secs(600);

/// `count`, or a hundredth of it where `WEFTLINE_TEST_FEW_SEEDS` is set, for a run under valgrind.
pub fn scaled(count: u64) -> u64 {
    if std::env::var_os("WEFTLINE_TEST_FEW_SEEDS").is_some() { count.div_ceil(100) } else { count }
}

pub struct Cluster {
    pub network: Shared,
    /// On cables, one step in this many cuts one.
    pub cut_every: Option<u32>,
    /// How often a rank has lost a path.
    pub lost_paths: Arc<AtomicU64>,
    ranks: u32,
}

impl Cluster {
    /// With `cut_every`, each rank is on a host of its own. Each knows the others, whose numbers are their ranks.
    /// `adjust` may change each rank's credit or host, or add cards that match tags.
    pub fn new(
        rng: &mut Rng,
        ranks: u32,
        cut_every: Option<u32>,
        adjust: impl Fn(&mut Profile),
    ) -> (Self, Vec<Bml>) {
        let mut network = Network::default();
        network.rng = rng.fork();
        network.has_adapters = network.rng.bool();
        for rank in 0..ranks {
            let mut profile = Profile::default();
            profile.worker = WorkerId([rank as u8; 16]);
            profile.rank = rank;
            profile.cards = Port::cards();
            if cut_every.is_some() {
                profile.host.network = rank.into();
                profile.cards.extend((0..RAILS).map(Socket::card_of));
            }
            adjust(&mut profile);
            network.addresses.push(Address::new(&profile).unwrap());
        }
        let cluster =
            Self { network: Arc::new(Mutex::new(network)), cut_every, lost_paths: Arc::default(), ranks };
        let direct = rng.bool();
        let endpoints = (0..ranks).map(|rank| cluster.endpoints_of(rank, direct)).collect();
        (cluster, endpoints)
    }

    fn endpoints_of(&self, rank: u32, direct: bool) -> Bml {
        let (clock, addresses) = {
            let network = self.network.lock().unwrap();
            (network.clock.clone(), network.addresses.clone())
        };
        let lost_paths = self.lost_paths.clone();
        let progress_env = ProgressEnv {
            clock: Arc::new(move || clock.load(Relaxed)),
            observer: Arc::new(move |_, change| {
                lost_paths.fetch_add(matches!(change, Change::PathDown { .. }).into(), Relaxed);
            }),
            map: Arc::default(),
            log: slog::Logger::root(slog::Discard, slog::o!()),
        };
        let port = |card| Port { network: self.network.clone(), rank, card, direct, connected: Vec::new() };
        let mut modules: Vec<Box<dyn Module>> = vec![Box::new(port(0)), Box::new(port(1))];
        if self.cut_every.is_some() {
            modules.extend((0..RAILS).map(|rail| Box::new(Socket::new(&self.network, rank, rail)) as _));
        }
        let mut bml = Bml::new(PEER_TIMEOUT, progress_env);
        bml.add_modules(&addresses[rank as usize], modules, None).unwrap();
        for address in addresses {
            bml.add_peer(address);
        }
        bml
    }

    /// Moves the clock on, and now and then cuts a cable for up to two seconds.
    pub fn pass_time(&self, rng: &mut Rng) {
        let network = &mut *self.network.lock().unwrap();
        let longest = if self.cut_every.is_some() { 20_000_000 } else { 20_000 };
        network.clock.fetch_add(rng.u64(..longest), Relaxed);
        if self.cut_every.is_some_and(|every| rng.u32(..every) == 0) {
            let [a, b] = [(); 2].map(|()| rng.u32(..self.ranks));
            let until = network.now() + rng.u64(..2_000_000_000) * rng.u64(..2);
            network.cables.entry((a.min(b), a.max(b), rng.u32(..RAILS))).or_default().cut(until);
        }
    }
}
