//! Ranks with more peers than their ports have queue pairs, on a simulated network.

mod port;

use port::{Network, Port};
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use weftline_bml::{Change, ProgressEnv, Reliable};
use weftline_btl::{Address, Fault, Flow, Header, Module, Payload, PeerId, Sent, Sink};
use weftline_opal::{Profile, WorkerId};

const STEP: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Log {
    /// Each peer numbers its messages.
    received: HashMap<PeerId, u64>,
    total: u64,
    callers: Vec<u32>,
    lost: Vec<(PeerId, Fault)>,
    awaited: Option<PeerId>,
}

/// A peer's number is its rank.
impl Sink for Log {
    fn frame(&mut self, peer: PeerId, header: Header, _: Payload<'_>) -> Flow {
        let received = self.received.entry(peer).or_default();
        assert_eq!(header.0[1], *received, "a message is lost, doubled or out of order");
        *received += 1;
        self.total += 1;
        Flow::Continue
    }

    fn introduced(&mut self, address: &[u8]) -> Option<PeerId> {
        let address = Address::from_bytes(address).ok()?;
        self.callers.push(address.rank());
        Some(PeerId(address.rank()))
    }

    fn down(&mut self, peer: PeerId, fault: Fault) {
        self.lost.push((peer, fault));
    }
}

struct Job {
    network: Arc<Mutex<Network>>,
    clock: Arc<AtomicU64>,
    lost_paths: Arc<AtomicU64>,
    addresses: Vec<Address>,
    ranks: Vec<(Reliable, Log)>,
    /// The ranks that run in the next step.
    awake: BTreeSet<u32>,
    received: u64,
    sent: HashMap<(u32, u32), u64>,
}

impl Job {
    fn new(size: u32, limit: usize, seed: u64) -> Self {
        let network = Arc::new(Mutex::new(Network::new(size, seed)));
        let (clock, lost_paths) = <(Arc<AtomicU64>, Arc<AtomicU64>)>::default();
        let address = |rank: u32| {
            let mut profile = Profile::default();
            profile.worker = WorkerId(u128::from(rank).to_be_bytes());
            profile.rank = rank;
            profile.host.network = rank.into();
            profile.cards = vec![Port::card()];
            Address::new(&profile).unwrap()
        };
        let start = |address: &Address| {
            let (clock, lost_paths) = (clock.clone(), lost_paths.clone());
            let progress_env = ProgressEnv {
                clock: Arc::new(move || clock.load(Relaxed)),
                observer: Arc::new(move |_, change| {
                    lost_paths.fetch_add(matches!(change, Change::PathDown { .. }).into(), Relaxed);
                }),
                map: Arc::default(),
                log: slog::Logger::root(slog::Discard, slog::o!()),
            };
            let port = Box::new(Port::new(&network, limit));
            let mut rails =
                Reliable::new(address, vec![port], vec![Some(0)], Duration::from_secs(30), progress_env);
            rails.start(address).unwrap();
            (rails, Log::default())
        };
        let addresses: Vec<_> = (0..size).map(address).collect();
        let ranks = addresses.iter().map(start).collect();
        Self {
            network,
            clock,
            lost_paths,
            addresses,
            ranks,
            awake: BTreeSet::new(),
            received: 0,
            sent: HashMap::new(),
        }
    }

    fn send(&mut self, from: u32, to: u32) {
        let (rails, sent) = (&mut self.ranks[from as usize].0, self.sent.entry((from, to)).or_default());
        rails.connect(PeerId(to), &self.addresses[to as usize], &Port::card());
        assert_eq!(rails.send(PeerId(to), &Header([0, *sent, 0]), &[7; 100]), Sent::Done);
        *sent += 1;
        self.awake.insert(from);
    }

    fn step(&mut self) {
        self.clock.fetch_add(STEP.as_nanos() as u64, Relaxed);
        self.network.lock().unwrap().now += STEP;
        let called = std::mem::take(&mut self.network.lock().unwrap().called);
        self.awake.extend(called);
        for rank in std::mem::take(&mut self.awake) {
            if self.network.lock().unwrap().dead.contains(&rank) {
                continue;
            }
            let (rails, log) = &mut self.ranks[rank as usize];
            let before = log.total;
            rails.tick();
            rails.review_if_due(|peer| log.awaited == Some(peer));
            rails.poll(log);
            for caller in log.callers.drain(..) {
                rails.connect(PeerId(caller), &self.addresses[caller as usize], &Port::card());
            }
            self.received += log.total - before;
            let is_small_job = self.addresses.len() < 100;
            let has_work = rails.has_pending() || self.network.lock().unwrap().has_packets_for(rank);
            self.awake.extend((has_work || rank == 0 || is_small_job).then_some(rank));
        }
    }

    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..20_000 {
            if is_done(self) {
                return;
            }
            self.step();
        }
        panic!("the job hangs");
    }

    /// Every message arrives, and no closing is taken for a failure.
    fn deliver(&mut self) {
        let sent: u64 = self.sent.values().sum();
        self.run_until(|job| job.received == sent);
        assert!(self.ranks.iter().all(|(_, log)| log.lost.is_empty()));
        assert_eq!(self.lost_paths.load(Relaxed), 0);
    }
}

fn heap_bytes() -> usize {
    // SAFETY: it only reads the allocator's counters.
    let info = unsafe { libc::mallinfo2() };
    info.uordblks + info.hblkhd
}

/// One test, since the allocator's counters are those of the whole process.
#[test]
fn idle_connections_close_and_reopen() {
    for seed in 0..200 {
        all_talk_to_all_through_four_queue_pairs(seed);
    }
    the_end_of_a_dormant_peer_fails_only_a_wait_for_it();
    one_rank_talks_to_20_000_through_1000();
}

fn all_talk_to_all_through_four_queue_pairs(seed: u64) {
    let (mut job, mut rng) = (Job::new(10, 4, seed), fastrand::Rng::with_seed(seed));
    for _ in 0..300 {
        let from = rng.u32(..10);
        job.send(from, (from + rng.u32(1..10)) % 10);
        (0..rng.u32(..8)).for_each(|_| job.step());
    }
    job.deliver();
    assert!(job.network.lock().unwrap().calls > 90, "seed {seed}: nothing has reopened");
}

fn the_end_of_a_dormant_peer_fails_only_a_wait_for_it() {
    let mut job = Job::new(10, 4, 0);
    (1..10).for_each(|rank| job.send(0, rank));
    job.deliver();
    job.network.lock().unwrap().dead.push(1);
    (0..2000).for_each(|_| job.step());
    assert_eq!(job.ranks[0].1.lost, []);
    job.ranks[0].1.awaited = Some(PeerId(1));
    job.run_until(|job| !job.ranks[0].1.lost.is_empty());
    assert!(matches!(job.ranks[0].1.lost[..], [(PeerId(1), Fault::Missed(_))]));
}

fn one_rank_talks_to_20_000_through_1000() {
    const PEERS: u32 = 20_000;
    let mut job = Job::new(PEERS + 1, 1000, 0);
    let mut heaps = Vec::new();
    for _ in 0..2 {
        for _ in 0..3 {
            (1..=PEERS).for_each(|rank| job.send(0, rank));
        }
        job.deliver();
        // The peers answer in waves, each of which is larger than the port.
        for wave in (1..=PEERS).step_by(2000) {
            (wave..wave + 2000).for_each(|rank| job.send(rank, 0));
            job.deliver();
        }
        heaps.push(heap_bytes());
    }
    assert!((900..=1000).contains(&job.network.lock().unwrap().most_pairs));
    assert!(heaps[1] < heaps[0] + heaps[0] / 20, "the heap grows: {heaps:?}");
    let with_first_rank = heap_bytes();
    drop(job.ranks.swap_remove(0));
    let each = (with_first_rank - heap_bytes()) / PEERS as usize;
    assert!(each < 4096, "a dormant peer costs {each} bytes");
}
