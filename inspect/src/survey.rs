//! Asking every rank of this user's jobs: first those on this host, and then those to which they show the way.

use crate::status::{JobStatus, State, Status, Wait};
use crate::wire::{self, Answer, Contact, Question};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendFlags, SocketAddrUnix, sendto};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};
use weftline_opal::fork::Private;
use weftline_opal::locator::seal;
use weftline_opal::random;

/// A question or its answer may be lost.
const REPEAT: Duration = Duration::from_millis(100);
/// Those that have not answered this long after the last that has are silent.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The time between the two looks. A wait that lasts through both is taken to be stuck.
const STEADY: Duration = Duration::from_secs(1);
/// A larger size is damaged.
const MOST_RANKS: u32 = 1 << 24;

/// This user's jobs that have a rank on this host.
#[derive(Default)]
pub struct Survey {
    /// By name.
    pub jobs: Vec<JobStatus>,
    /// The ranks on this host that have not answered, of any job.
    pub silent_here: usize,
}

/// A job's name, and for one that has none, its process.
type JobKey = (String, u32);

pub struct Client {
    local: Private<UnixDatagram>,
    /// For IPv4 and for IPv6.
    remote: [Option<Private<UdpSocket>>; 2],
    question: Vec<u8>,
    /// Those that are yet to answer. Two hosts can have one address, as on a bridge.
    names: BTreeSet<Vec<u8>>,
    contacts: HashMap<SocketAddr, Vec<(JobKey, Contact)>>,
    asked: BTreeSet<(JobKey, u32)>,
    answers: BTreeMap<(JobKey, u32), Answer>,
    follows_links: bool,
    buffer: Vec<u8>,
}

/// The abstract names that begin so.
fn find_sockets(prefix: &str) -> io::Result<BTreeSet<Vec<u8>>> {
    let table = std::fs::read("/proc/net/unix")?;
    let names = table
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.rsplit(|&byte| byte == b' ').next()?.strip_prefix(b"@"));
    Ok(names.filter(|name| name.starts_with(prefix.as_bytes())).map(Vec::from).collect())
}

fn udp_socket(any: SocketAddr) -> Option<Private<UdpSocket>> {
    let socket = Private::new(UdpSocket::bind(any).ok()?);
    socket.set_nonblocking(true).ok().map(|()| socket)
}

impl Client {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            local: wire::bind(&format!("{}{:x}", wire::prefix("survey", None), random()?))?,
            remote: [None, None],
            question: wire::encode(&Question { reporter: None }),
            names: BTreeSet::new(),
            contacts: HashMap::new(),
            asked: BTreeSet::new(),
            answers: BTreeMap::new(),
            follows_links: true,
            buffer: vec![0; wire::LONGEST],
        })
    }

    /// Asks rank 0 that `rank` may report a stall, and gives the rank that may. `None` if it is silent.
    pub fn ask_to_report(mut self, first: Contact, rank: u32) -> io::Result<Option<u32>> {
        (self.question, self.follows_links) = (wire::encode(&Question { reporter: Some(rank) }), false);
        self.add_contact(&JobKey::default(), first);
        self.run();
        Ok(self.answers.into_values().find_map(|answer| answer.reporter))
    }

    fn add_contact(&mut self, job: &JobKey, contact: Contact) {
        if self.answers.contains_key(&(job.clone(), contact.rank))
            || !self.asked.insert((job.clone(), contact.rank))
        {
            return;
        }
        for &place in &contact.places {
            self.ask_remote(place, &contact.key);
            self.contacts.entry(place).or_default().push((job.clone(), contact.clone()));
        }
    }

    /// Some of the places lead nowhere from here.
    fn ask_remote(&mut self, place: SocketAddr, key: &seal::Key) {
        let socket = &mut self.remote[usize::from(place.is_ipv6())];
        if socket.is_none() {
            *socket = udp_socket(if place.is_ipv6() {
                (Ipv6Addr::UNSPECIFIED, 0).into()
            } else {
                (Ipv4Addr::UNSPECIFIED, 0).into()
            });
        }
        if let Some(socket) = socket {
            let _ = socket.send_to(&seal::answer(key, &self.question), place);
        }
    }

    /// It reads between the questions, since a socket holds only so many answers.
    fn ask_all(&mut self) {
        for name in self.names.clone() {
            let sent = SocketAddrUnix::new_abstract_name(&name)
                .and_then(|to| sendto(&*self.local, &self.question, SendFlags::DONTWAIT, &to));
            if sent == Err(rustix::io::Errno::CONNREFUSED) {
                self.names.remove(&name);
            }
            self.read_answers();
        }
        let remote = self
            .contacts
            .iter()
            .flat_map(|(&place, all)| all.iter().map(move |(_, contact)| (place, contact.key)));
        for (place, key) in remote.collect::<Vec<_>>() {
            self.ask_remote(place, &key);
            self.read_answers();
        }
    }

    fn read_answers(&mut self) {
        while let Some(received) = wire::receive_local(&*self.local, &mut self.buffer) {
            let Some((length, sender)) = received else { continue };
            let is_awaited = SocketAddrUnix::try_from(sender)
                .is_ok_and(|sender| sender.abstract_name().is_some_and(|name| self.names.remove(name)));
            if let Some(answer) = wire::decode(&self.buffer[..length]).filter(|_| is_awaited) {
                self.take(answer, None);
            }
        }
        for family in 0..2 {
            while let Some(Ok((length, place))) =
                self.remote[family].as_ref().map(|socket| socket.recv_from(&mut self.buffer))
            {
                let open = |(job, contact): &(JobKey, Contact)| {
                    Some((job.clone(), contact.clone(), seal::open(&contact.key, &self.buffer[..length])?))
                };
                let Some((job, contact, bytes)) =
                    self.contacts.get(&place).and_then(|all| all.iter().find_map(open))
                else {
                    continue;
                };
                self.forget(&contact);
                if let Some(answer) = wire::decode(&bytes) {
                    self.take(answer, Some(job));
                }
            }
        }
    }

    fn forget(&mut self, contact: &Contact) {
        for place in &contact.places {
            let others = self
                .contacts
                .remove(place)
                .into_iter()
                .flatten()
                .filter(|(_, other)| other.key != contact.key);
            self.contacts.extend(
                Some(others.collect::<Vec<_>>())
                    .filter(|others| !others.is_empty())
                    .map(|others| (*place, others)),
            );
        }
    }

    fn take(&mut self, mut answer: Answer, job: Option<JobKey>) {
        let Status { job: name, process, rank, .. } = &answer.status;
        let (job, rank) = (job.unwrap_or((name.clone(), if name.is_empty() { *process } else { 0 })), *rank);
        let links = std::mem::take(&mut answer.links);
        self.answers.insert((job.clone(), rank), answer);
        for link in links.into_iter().filter(|_| self.follows_links).collect::<Vec<_>>() {
            self.add_contact(&job, link);
        }
    }

    fn is_done(&self) -> bool {
        let has_answered =
            |(job, contact): &(JobKey, Contact)| self.answers.contains_key(&(job.clone(), contact.rank));
        self.names.is_empty() && self.contacts.values().flatten().all(has_answered)
    }

    fn run(&mut self) {
        let (mut last_answer, mut next_round) = (Instant::now(), Instant::now());
        while !self.is_done() && last_answer.elapsed() < TIMEOUT {
            let answers = self.answers.len();
            if Instant::now() >= next_round {
                self.ask_all();
                next_round = Instant::now() + REPEAT;
            } else {
                let sockets = self
                    .remote
                    .iter()
                    .flatten()
                    .map(|socket| (**socket).as_fd())
                    .chain([(*self.local).as_fd()]);
                let mut watched: Vec<_> =
                    sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
                let _ = poll(&mut watched, (next_round - Instant::now()).try_into().ok().as_ref());
                self.read_answers();
            }
            if self.answers.len() > answers {
                last_answer = Instant::now();
            }
        }
    }

    fn look(job: Option<&str>) -> io::Result<Self> {
        let mut client = Self::new()?;
        client.names = find_sockets(&wire::prefix("rank", job))?;
        client.run();
        Ok(client)
    }
}

fn is_same(first: &Status, second: &Status) -> bool {
    // A rank still counts as polling for a moment after its last poll.
    if (first.state, second.state) == (State::Polling, State::Computing) {
        return true;
    }
    let timeless = |status: &Status| {
        status.waits.iter().map(|wait| Wait { milliseconds: 0, ..wait.clone() }).collect::<Vec<_>>()
    };
    (first.state, first.unmatched_count, timeless(first))
        == (second.state, second.unmatched_count, timeless(second))
}

/// Asks the ranks of one job, or of all. If any waits, it asks again a second later.
pub fn survey(job: Option<&str>) -> io::Result<Survey> {
    let (mut earlier, mut latest) = (BTreeMap::new(), Client::look(job)?);
    if latest.answers.values().any(|answer| answer.status.state == State::Waiting) {
        std::thread::sleep(STEADY);
        earlier = std::mem::replace(&mut latest, Client::look(job)?).answers;
    }
    let mut jobs = BTreeMap::<JobKey, JobStatus>::new();
    for (key, Answer { status, .. }) in latest.answers {
        let job = jobs.entry(key.0.clone()).or_default();
        job.name.clone_from(&status.job);
        job.size = job.size.max(status.size.unwrap_or(0).min(MOST_RANKS));
        job.steady.extend(
            earlier.get(&key).is_some_and(|earlier| is_same(&earlier.status, &status)).then_some(status.rank),
        );
        job.ranks.insert(status.rank, status);
    }
    Ok(Survey { jobs: jobs.into_values().collect(), silent_here: latest.names.len() })
}
