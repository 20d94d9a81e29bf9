//! Ranks that use their endpoints directly, and note what they are told.

use crate::cluster::Cluster;
use fastrand::Rng;
use std::collections::HashMap;
use weftline_bml::{Access, Bml, Completion, Endpoint, Handler, Opened, Refused, Remote};
use weftline_btl::{Fault, Flow, Header, Payload, PeerId};

#[derive(Default)]
pub struct Log {
    /// The second word of each active message's header.
    pub messages: Vec<(PeerId, u64)>,
    pub results: HashMap<u64, Result<u64, Refused>>,
    pub released: Vec<u64>,
    pub lost: Vec<Fault>,
    pub is_waiting: bool,
}

impl Handler for Log {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, peer: PeerId, header: Header, _: Payload<'_>) -> Flow {
        self.messages.push((peer, header.0[1]));
        Flow::Continue
    }

    fn completed(&mut self, completion: Completion) {
        match completion {
            Completion::Operation(token, result) => assert_eq!(self.results.insert(token, result), None),
            Completion::Released(token) => self.released.push(token),
        }
    }

    fn awaits(&mut self, _: PeerId) -> bool {
        self.is_waiting
    }

    fn lost(&mut self, _: PeerId, fault: Fault) {
        self.lost.push(fault);
    }
}

pub struct Job {
    pub ranks: Vec<Bml>,
    pub logs: Vec<Log>,
    pub cluster: Cluster,
    pub rng: Rng,
    /// Only the helper works for this rank.
    pub away: Option<usize>,
    seed: u64,
    last_token: u64,
}

impl Job {
    pub fn new(seed: u64, cut_every: Option<u32>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (cluster, ranks) = Cluster::new(&mut rng, 2, cut_every, |_| {});
        Self {
            ranks,
            logs: vec![Log::default(), Log::default()],
            cluster,
            rng,
            away: None,
            seed,
            last_token: 0,
        }
    }

    /// This rank's endpoint to the other.
    pub fn endpoint(&mut self, rank: usize) -> Endpoint<'_> {
        let peer = PeerId(1 - rank as u32);
        self.ranks[rank].open(peer);
        self.ranks[rank].connect(peer).unwrap()
    }

    pub fn token(&mut self) -> u64 {
        self.last_token += 1;
        self.last_token
    }

    /// Lets rank 0 reach memory of rank 1, which lasts as long as the process.
    pub fn register(&mut self, words: usize, access: Access) -> (Remote, *mut [u8]) {
        let memory =
            std::ptr::slice_from_raw_parts_mut(vec![0_u64; words].leak().as_mut_ptr().cast(), 8 * words);
        // SAFETY: it is never freed.
        let key = unsafe { self.endpoint(1).register(memory, access, 0) };
        (Remote { key, offset: 0 }, memory)
    }

    pub fn step(&mut self) {
        let rank = self.rng.usize(..2);
        self.cluster.pass_time(&mut self.rng);
        self.ranks[rank].do_helpers_work();
        if self.away != Some(rank) && self.rng.u8(..4) > 0 {
            self.ranks[rank].progress(&mut self.logs[rank]);
        }
    }

    pub fn run_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        for _ in 0..1_000_000 {
            if is_done(self) {
                return;
            }
            self.step();
        }
        panic!("seed {}: the job hangs", self.seed);
    }

    /// The result of one of rank 0's operations.
    pub fn wait(&mut self, token: u64) -> Result<u64, Refused> {
        self.run_until(|job| job.logs[0].results.contains_key(&token));
        self.logs[0].results[&token]
    }

    /// Runs one operation of rank 0 to its end.
    pub fn run(&mut self, begin: impl FnOnce(&mut Endpoint<'_>, u64)) -> Result<u64, Refused> {
        let token = self.token();
        begin(&mut self.endpoint(0), token);
        self.wait(token)
    }

    pub fn put(&mut self, bytes: &[u8], to: Remote) {
        // SAFETY: the bytes are borrowed until the put has completed.
        assert_eq!(self.run(|endpoint, token| unsafe { endpoint.put(bytes, to, token) }), Ok(0));
    }

    pub fn get(&mut self, from: Remote, length: usize) -> Result<Vec<u8>, Refused> {
        let mut bytes = vec![0; length];
        // SAFETY: the bytes are left alone until the get has completed.
        self.run(|endpoint, token| unsafe { endpoint.get(from, &raw mut bytes[..], token) })?;
        Ok(bytes)
    }

    pub fn flush(&mut self) -> Result<u64, Refused> {
        self.run(|endpoint, token| endpoint.flush(token))
    }

    pub fn send(&mut self, rank: usize, number: u64) {
        self.run_until(|job| job.endpoint(rank).send(&Header([0, number, 0]), &[]));
    }
}
