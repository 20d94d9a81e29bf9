//! A port that allows so many queue pairs, on a network that delays each packet and loses those of a closed connection.

use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use weftline_btl::{Address, Card, Fault, Header, Limits, Module, PeerId, Reach, Sent, Sink};
use weftline_opal::connector::{Connector, Epoch, Policy, Step, Verdict};

/// The frames that a connection may have on their way.
const CREDITS: usize = 16;

enum Packet {
    Call(Epoch, Address),
    Accepted,
    Declined,
    NoListener,
    Frame(Header, Vec<u8>),
    Hangup,
}

pub struct Network {
    pub now: Instant,
    /// For each rank, the packets with their sender and their call's number.
    inboxes: Vec<VecDeque<(u32, u64, Packet)>>,
    /// The ranks that have been sent a packet.
    pub called: Vec<u32>,
    pub dead: Vec<u32>,
    pub calls: u64,
    /// The most queue pairs that a port has had.
    pub most_pairs: usize,
    pub rng: fastrand::Rng,
}

impl Network {
    pub fn new(ranks: u32, seed: u64) -> Self {
        let inboxes = (0..ranks).map(|_| VecDeque::new()).collect();
        let rng = fastrand::Rng::with_seed(seed);
        Self {
            now: Instant::now(),
            inboxes,
            called: Vec::new(),
            dead: Vec::new(),
            calls: 0,
            most_pairs: 0,
            rng,
        }
    }

    pub fn has_packets_for(&self, rank: u32) -> bool {
        !self.inboxes[rank as usize].is_empty()
    }
}

struct Pair {
    call: u64,
    is_connected: bool,
    burst: usize,
}

pub struct Port {
    network: Arc<Mutex<Network>>,
    own: Option<Address>,
    limit: usize,
    connector: Connector<()>,
    /// By link.
    peers: Vec<(u32, PeerId)>,
    link_of_rank: HashMap<u32, usize>,
    link_of_peer: HashMap<PeerId, usize>,
    pairs: HashMap<usize, Pair>,
}

impl Port {
    pub fn new(network: &Arc<Mutex<Network>>, limit: usize) -> Self {
        let timeout = Duration::from_secs(600);
        let policy = Policy { window: 32, target_window: 0, timeout, attempts: 1, is_connectionless: false };
        let mut connector = Connector::new(policy, network.lock().unwrap().now);
        connector.limit_links(limit);
        let (link_of_rank, link_of_peer, pairs) = Default::default();
        Self {
            network: network.clone(),
            own: None,
            limit,
            connector,
            peers: Vec::new(),
            link_of_rank,
            link_of_peer,
            pairs,
        }
    }

    pub fn card() -> Card {
        Card::new("port", Reach::Fabric("one".into()))
    }

    fn rank(&self) -> u32 {
        self.own.as_ref().unwrap().rank()
    }

    fn link(&mut self, rank: u32, peer: PeerId) -> usize {
        let link = *self.link_of_rank.entry(rank).or_insert(self.peers.len());
        if link == self.peers.len() {
            self.peers.push((rank, peer));
        }
        self.peers[link].1 = peer;
        self.link_of_peer.insert(peer, link);
        link
    }

    fn transmit(&self, network: &mut Network, to: u32, call: u64, packet: Packet) {
        network.called.push(to);
        match packet {
            Packet::Call(..) if network.dead.contains(&to) => {
                network.inboxes[self.rank() as usize].push_back((to, call, Packet::NoListener))
            }
            _ => network.inboxes[to as usize].push_back((self.rank(), call, packet)),
        }
    }

    fn create_pair(&mut self, network: &mut Network, link: usize, call: u64, is_connected: bool) {
        self.pairs.insert(link, Pair { call, is_connected, burst: 0 });
        assert!(self.pairs.len() <= self.limit, "rank {} has too many queue pairs", self.rank());
        network.most_pairs = network.most_pairs.max(self.pairs.len());
    }

    fn destroy_pair(&mut self, network: &mut Network, link: usize) {
        if let Some(pair) = self.pairs.remove(&link) {
            self.transmit(network, self.peers[link].0, pair.call, Packet::Hangup);
        }
    }

    fn close(&mut self, network: &mut Network, link: usize) {
        self.destroy_pair(network, link);
        self.connector.close(link, network.now);
    }

    fn dial(&mut self, network: &mut Network) {
        while let Some(step) = self.connector.next_step(network.now) {
            let Step::Dial(link) = step else { panic!("a call of rank {} has no answer", self.rank()) };
            network.calls += 1;
            let (call, epoch) = (network.calls, self.connector.epoch(link));
            self.connector.offer(link);
            self.create_pair(network, link, call, false);
            self.transmit(network, self.peers[link].0, call, Packet::Call(epoch, self.own.clone().unwrap()));
        }
    }

    fn answer(
        &mut self,
        network: &mut Network,
        call: u64,
        epoch: Epoch,
        caller: &Address,
        sink: &mut dyn Sink,
    ) {
        let known = self.link_of_rank.get(&caller.rank()).map(|&link| self.peers[link].1);
        let link = self.link(caller.rank(), known.unwrap_or(PeerId(u32::MAX)));
        match self.connector.judge(link, epoch, self.rank() < caller.rank()) {
            Verdict::Decline => return self.transmit(network, caller.rank(), call, Packet::Declined),
            Verdict::Replace => sink.down(self.peers[link].1, Fault::Rail("it has made another".into())),
            Verdict::Accept => {}
        }
        self.destroy_pair(network, link);
        self.connector.accept(link, epoch, network.now);
        self.create_pair(network, link, call, true);
        self.transmit(network, caller.rank(), call, Packet::Accepted);
        self.link(caller.rank(), sink.introduced(caller.as_bytes()).unwrap());
    }

    fn hear(&mut self, network: &mut Network, link: usize, packet: Packet, sink: &mut dyn Sink) {
        let (peer, now) = (self.peers[link].1, network.now);
        let fault = match packet {
            Packet::Accepted => {
                self.pairs.get_mut(&link).unwrap().is_connected = true;
                return self.connector.establish(link, now);
            }
            Packet::Frame(header, bytes) => {
                sink.frame(peer, header, bytes[..].into());
                return;
            }
            Packet::Declined if self.connector.defer(link, now) => {
                self.pairs.remove(&link);
                return;
            }
            Packet::Declined => Fault::Rail("it keeps declining".into()),
            Packet::NoListener => Fault::Missed("nobody listens".into()),
            Packet::Hangup | Packet::Call(..) => Fault::Hangup("it was closed".into()),
        };
        self.close(network, link);
        sink.down(peer, fault);
    }
}

impl Module for Port {
    fn card(&self) -> Card {
        Self::card()
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, address: &Address, _: &Card) {
        let (link, now) = (self.link(address.rank(), peer), self.network.lock().unwrap().now);
        self.connector.request(link, (), now);
    }

    fn limits(&self, _: PeerId) -> Limits {
        let mut limits = Limits::new(Limits::LEAST_FRAME, Limits::LEAST_FRAME);
        limits.connections = Some(self.limit);
        limits
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let link = self.link_of_peer[&peer];
        let Some(pair) = self.pairs.get_mut(&link).filter(|pair| pair.is_connected) else {
            return Sent::Retry;
        };
        pair.burst += 1;
        if pair.burst.is_multiple_of(CREDITS) {
            return Sent::Retry;
        }
        let (call, frame) = (pair.call, Packet::Frame(*header, payload.into()));
        self.transmit(&mut self.network.lock().unwrap(), self.peers[link].0, call, frame);
        Sent::Done
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let (shared, rank) = (self.network.clone(), self.rank() as usize);
        let network = &mut *shared.lock().unwrap();
        let count = network.rng.usize(..=network.inboxes[rank].len());
        for (from, call, packet) in network.inboxes[rank].drain(..count).collect::<Vec<_>>() {
            let is_current = |link: &usize| self.pairs.get(link).is_some_and(|pair| pair.call == call);
            match (packet, self.link_of_rank.get(&from).copied().filter(is_current)) {
                (Packet::Call(epoch, caller), _) => self.answer(network, call, epoch, &caller, sink),
                (packet, Some(link)) => self.hear(network, link, packet, sink),
                (_, None) => {}
            }
        }
        self.dial(network);
        count > 0
    }

    fn quiesce(&mut self, peer: PeerId) {
        if let Some(&link) = self.link_of_peer.get(&peer) {
            self.close(&mut self.network.clone().lock().unwrap(), link);
        }
    }
}
