//! An endpoint with connections to its peers: ordered datagrams that name their sender, and operations.

mod links;
mod rounds;

use crate::endpoint::Endpoint;
use crate::provider::Info;
use crate::{Completion, Error, Operation, Region, Traits, liveness};
use hashbrown::{HashMap, HashSet};
use links::{Contact, DATA, Prefix, ProviderLink};
use slab::Slab;
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};
use weftline_opal::connector::Connector;
use weftline_opal::fork::Private;
use weftline_opal::memory::{self, Access, Cache, SLOT, Slots};
use weftline_opal::{Address, Card, Environment, Events, Fault, PeerId, Table, random};
use zerocopy::IntoBytes;

/// The buffers for receiving datagrams, and after them those for sending.
const INBOX: usize = 64;
const OUTBOX: usize = 256;
/// So that a few stalled peers cannot hold them all.
const MOST_FOR_ONE: usize = 32;
/// The helper comes back after the first of these if it found work, and ever later up to the second.
const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(8)];
/// A poll that takes this long has moved data, even if nothing has ended.
const LONG_POLL: Duration = Duration::from_micros(10);
/// How long the provider is given to let go of a connection's operations.
const SETTLING: Duration = Duration::from_millis(200);

/// What a hub's user must hear of, in order. Links are known by their index.
pub enum HubEvent {
    /// A peer that has no number has called.
    Caller(usize),
    /// A datagram, for [`Hub::read`].
    Datagram(usize, Datagram),
    /// The operation with this number has ended.
    Ended(usize, Completion),
    /// The link has failed, and is to be closed.
    Down(usize, Fault),
}

/// A datagram in its buffer.
pub struct Datagram {
    slot: usize,
    length: usize,
}

enum Use<P> {
    Inbox(usize),
    Outbox(usize),
    User(P),
    /// Its peer is gone, and the provider has not let go of it.
    Abandoned,
}

struct Record<P> {
    link: usize,
    is_running: bool,
    purpose: Use<P>,
}

/// One rail. Its user gives each of its operations a purpose `P`.
pub struct Hub<P> {
    // Dropped before the buffers.
    endpoint: Endpoint,
    region: Option<Region>,
    buffers: Slots,
    cache: Cache<Region>,
    /// The buffers that are free for sending, and those that are to be posted for receiving.
    free: Vec<usize>,
    spent: Vec<usize>,
    operations: Slab<Record<P>>,
    ended: Vec<(Option<usize>, Completion)>,
    news: VecDeque<HubEvent>,
    links: Table<ProviderLink>,
    connector: Connector<()>,
    by_id: HashMap<u64, usize>,
    /// The links that have something of the hub's own to say.
    with_pending_control: Vec<usize>,
    id: u64,
    own: Option<Address>,
    card: Card,
    polls: u32,
    polls_at_visit: u32,
    pause: Duration,
    next_round: Instant,
    connect_timeout: Duration,
    events: Events,
    probe_listener: Option<Private<TcpListener>>,
    /// The addresses that have answered a probe. From any other, a refusal may be a firewall's.
    open_hosts: HashSet<IpAddr>,
    /// The probes that have been made to find that out, since the last round.
    first_probes: usize,
    next_to_ping: usize,
}

impl<P> Hub<P> {
    pub(crate) fn open(
        env: &Environment<'_>,
        (traits, info): (Traits, Info),
        mut card: Card,
        probe_host: Option<IpAddr>,
        connect_timeout: Duration,
    ) -> io::Result<Self> {
        let (buffers, mut endpoint) =
            (Slots::new(INBOX + OUTBOX, SLOT)?, Endpoint::open(traits, info, &card.reach)?);
        let ((listener, probe_address), id) =
            (probe_host.map(liveness::listen).transpose()?.unzip(), random()? as u64);
        card.contact = postcard::to_stdvec(&Contact {
            id,
            name: endpoint.name.clone(),
            probe_address,
            process: std::process::id(),
        })
        .unwrap_or_default();
        let mut hub = Self {
            region: endpoint
                .needs_regions()
                .then(|| endpoint.register(buffers.memory(), None))
                .transpose()?,
            endpoint,
            buffers,
            cache: Cache::new(memory::Params::read(env.params).map_err(io::Error::other)?),
            free: (INBOX..INBOX + OUTBOX).collect(),
            spent: (0..INBOX).collect(),
            operations: Slab::new(),
            ended: Vec::new(),
            news: VecDeque::new(),
            links: Table::default(),
            connector: links::connector(connect_timeout),
            by_id: HashMap::new(),
            with_pending_control: Vec::new(),
            id,
            own: None,
            card,
            polls: 0,
            polls_at_visit: 0,
            pause: PAUSES[0],
            next_round: Instant::now(),
            connect_timeout,
            events: env.runtime.events.clone(),
            probe_listener: listener,
            open_hosts: HashSet::new(),
            first_probes: 0,
            next_to_ping: 0,
        };
        hub.refill();
        Ok(hub)
    }

    /// Some releases of some providers offer tagged messages, and take a peek for a receive.
    pub(crate) fn can_claim(&mut self) -> bool {
        let number =
            self.operations.insert(Record { link: usize::MAX, is_running: true, purpose: Use::Abandoned });
        // SAFETY: the number is new, and a claim has no buffer.
        let started =
            unsafe { self.endpoint.start(number, 0, Operation::Claim { tag: 0, ignore: 0 }) }.is_ok();
        started
            && !self.reap_while(SETTLING, |hub| {
                hub.operations.get(number).is_some_and(|record| matches!(record.purpose, Use::Abandoned))
            })
    }

    /// Frees what truncated messages have left beyond their buffers.
    pub fn empty_spill(&mut self) {
        self.endpoint.empty_spill();
    }

    /// The rail's card.
    pub fn card(&self) -> Card {
        self.card.clone()
    }

    /// The provider's limits.
    pub fn traits(&self) -> &Traits {
        &self.endpoint.traits
    }

    /// The receives that the user may have posted at once. Some are kept back for claimed messages.
    pub fn room_for_receives(&self) -> usize {
        self.traits().receives.saturating_sub(INBOX) / 8 * 7
    }

    /// A registration from the cache.
    pub fn register(&mut self, memory: *const [u8], access: Access) -> io::Result<Arc<Region>> {
        self.cache.get(memory, access, |pages| self.endpoint.register(pages, Some(access)))
    }

    /// A failure other than a lack of room ends the link.
    #[inline]
    fn is_taken(&mut self, link: usize, result: Result<usize, Error>) -> bool {
        if let Err(error) = result
            && error != Error::AGAIN
        {
            self.fail(link, Fault::Rail(error.to_string()));
        }
        result.is_ok()
    }

    #[inline]
    fn transmit(&mut self, link: usize, prefix: Prefix, [first, second]: [&[u8]; 2]) -> bool {
        let (Some(&slot), Some(to)) =
            (self.free.last(), self.links[link].number.filter(|_| self.links[link].slots < MOST_FOR_ONE))
        else {
            return false;
        };
        // SAFETY: the slot is free, and stays taken for as long as the provider has it.
        let result = unsafe {
            let length = self.buffers.fill(slot, [prefix.as_bytes(), first, second]);
            let bytes = self.buffers.bytes(slot, length);
            if length <= self.endpoint.traits.largest_inject && prefix.kind == DATA {
                self.endpoint.inject(to, bytes, None)
            } else {
                let entry = self.operations.vacant_entry();
                self.endpoint.start(entry.key(), to, Operation::Send(bytes, self.region.as_ref())).inspect(
                    |_| {
                        entry.insert(Record { link, is_running: true, purpose: Use::Outbox(slot) });
                        self.free.pop();
                        self.links[link].slots += 1;
                    },
                )
            }
        };
        self.is_taken(link, result)
    }

    /// Sends a datagram of two parts, which together leave 16 bytes of a slot free. False if there is no room.
    #[inline]
    pub fn emit(&mut self, link: usize, parts: [&[u8]; 2]) -> bool {
        let sent = self.links[link].is_ready() && self.transmit(link, self.prefix(link, DATA), parts);
        self.links[link].sent = self.links[link].sent.wrapping_add(sent.into());
        self.links[link].taken += u64::from(sent);
        sent
    }

    /// Sends a copy of a tagged message that fits [`Traits::largest_inject`].
    #[inline]
    pub fn inject(&mut self, link: usize, bytes: &[u8], tag: u64, data: u64) -> bool {
        let Some(to) = self.links[link].number else { return false };
        self.links[link].taken += 1;
        let result = self.endpoint.inject(to, bytes, Some((tag, data)));
        self.is_taken(link, result)
    }

    /// A number for an operation, which is the user's until [`Hub::release`].
    #[inline]
    pub fn reserve(&mut self, link: usize, purpose: P) -> usize {
        self.operations.insert(Record { link, is_running: false, purpose: Use::User(purpose) })
    }

    /// Gives a number that is not running to another link and purpose.
    pub fn reassign(&mut self, number: usize, link: usize, purpose: P) {
        if let Some(record) = self.operations.get_mut(number).filter(|record| !record.is_running) {
            (record.link, record.purpose) = (link, Use::User(purpose));
        }
    }

    /// The link and purpose of a reserved number.
    pub fn purpose(&self, number: usize) -> Option<(usize, &P)> {
        let record = self.operations.get(number)?;
        if let Use::User(purpose) = &record.purpose { Some((record.link, purpose)) } else { None }
    }

    /// Frees a number that is not running, and gives its link and purpose.
    #[inline]
    pub fn release(&mut self, number: usize) -> Option<(usize, P)> {
        self.operations.get(number).filter(|record| !record.is_running)?;
        let Record { link, purpose, .. } = self.operations.remove(number);
        if let Use::User(purpose) = purpose { Some((link, purpose)) } else { None }
    }

    /// Begins an operation under a reserved number. False if there is no room.
    ///
    /// # Safety
    /// Its memory and region must stay until it has ended or its link has been closed.
    #[inline]
    pub unsafe fn start(&mut self, number: usize, operation: Operation<'_>) -> bool {
        let Some(record) = self.operations.get_mut(number).filter(|record| !record.is_running) else {
            return false;
        };
        let (index, link) = (record.link, &mut self.links[record.link]);
        link.taken += u64::from(matches!(operation, Operation::SendTagged { .. }));
        // SAFETY: the number is not in use, and the caller vouches for the rest.
        let result = unsafe { self.endpoint.start(number, link.number.unwrap_or_default(), operation) };
        record.is_running = result.is_ok();
        self.is_taken(index, result)
    }

    /// Waits for an operation that needs no peer, such as a claim.
    pub fn finish(&mut self, number: usize) -> Option<Completion> {
        self.reap_while(Duration::MAX, |hub| hub.operations[number].is_running);
        let position = self
            .news
            .iter()
            .rposition(|news| matches!(news, HubEvent::Ended(ended, _) if *ended == number))?;
        if let HubEvent::Ended(_, completion) = self.news.remove(position)? { Some(completion) } else { None }
    }

    /// Asks that the running operations with such a purpose end early.
    pub fn cancel(&mut self, wanted: impl Fn(usize, &P) -> bool) {
        for (number, record) in self.operations.iter().filter(|(_, record)| record.is_running) {
            if matches!(&record.purpose, Use::User(purpose) if wanted(record.link, purpose)) {
                self.endpoint.cancel(number);
            }
        }
    }

    fn reap_while(&mut self, longest: Duration, is_left: impl Fn(&Self) -> bool) -> bool {
        let began = Instant::now();
        while is_left(self) {
            let is_last = began.elapsed() > longest;
            self.reap();
            if is_last {
                break;
            }
        }
        is_left(self)
    }

    /// Takes the link's buffers back from the provider, and gives the operations that ended meanwhile.
    fn settle(&mut self, link: usize, is_gone: bool) -> Vec<(P, Completion)> {
        let is_held = |record: &Record<P>| {
            record.link == link && record.is_running && matches!(record.purpose, Use::User(_))
        };
        self.cancel(|of, _| of == link);
        // A peer that lives could yet make the provider touch a buffer, and only closing the endpoint stops that.
        if self.reap_while(SETTLING, |hub| hub.operations.iter().any(|(_, record)| is_held(record)))
            && !is_gone
        {
            self.endpoint.shut();
            // That is how the other peers learn of it.
            self.probe_listener = None;
            (0..self.links.len()).for_each(|other| {
                self.fail(
                    other,
                    Fault::Rail("its endpoint was closed to stop a transfer with another peer".into()),
                )
            });
        }
        self.operations
            .iter_mut()
            .filter(|(_, record)| is_held(record))
            .for_each(|(_, record)| record.purpose = Use::Abandoned);
        self.cache.clear();
        self.endpoint.registrations.close_unused();
        let mut ended = Vec::new();
        for news in std::mem::take(&mut self.news) {
            match news {
                HubEvent::Ended(number, completion) if self.operations[number].link == link => {
                    ended.extend(self.release(number).map(|(_, purpose)| (purpose, completion)))
                }
                HubEvent::Datagram(from, datagram) if from == link => self.spent.push(datagram.slot),
                HubEvent::Caller(of) | HubEvent::Down(of, _) if of == link => {}
                other => self.news.push_back(other),
            }
        }
        ended
    }

    fn refill(&mut self) {
        while let Some(&slot) = self.spent.last() {
            let entry = self.operations.vacant_entry();
            // SAFETY: a slot is read only between its completion and its return here.
            if unsafe {
                self.endpoint.start(
                    entry.key(),
                    0,
                    Operation::Receive(self.buffers.get(slot), self.region.as_ref()),
                )
            }
            .is_err()
            {
                break;
            }
            entry.insert(Record { link: usize::MAX, is_running: true, purpose: Use::Inbox(slot) });
            self.spent.pop();
        }
    }

    /// Lets the provider work, and says whether anything ended.
    fn reap(&mut self) -> bool {
        self.refill();
        self.send_pending_control();
        let mut ended = std::mem::take(&mut self.ended);
        if let Some((code, text)) = self.endpoint.poll(&mut ended) {
            self.events.error(&format!("ofi/{}", self.card.rail), code, &text);
        }
        let any = !ended.is_empty();
        for (number, completion) in ended.drain(..) {
            let Some((number, record)) =
                number.and_then(|number| Some((number, self.operations.get_mut(number)?)))
            else {
                continue;
            };
            if !std::mem::take(&mut record.is_running) {
                continue;
            }
            if let Use::User(_) = record.purpose {
                self.news.push_back(HubEvent::Ended(number, completion));
                continue;
            }
            let Record { link, purpose, .. } = self.operations.remove(number);
            match (purpose, completion.error) {
                (Use::Inbox(slot), None) => self.sort(Datagram { slot, length: completion.length }),
                (Use::Inbox(slot), Some(_)) => self.spent.push(slot),
                (Use::Outbox(slot), error) => {
                    self.free.push(slot);
                    self.links[link].slots -= 1;
                    error
                        .into_iter()
                        .for_each(|error| self.links[link].suspect(Fault::Rail(error.to_string())));
                }
                _ => {}
            }
        }
        self.ended = ended;
        self.send_pending_control();
        any
    }

    /// The caller's poll, which says whether the provider had work. A rail that nobody uses is polled seldom.
    #[inline]
    pub fn poll(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        if self.links.is_empty() && !self.polls.is_multiple_of(64) {
            return false;
        }
        self.reap_and_time()
    }

    #[inline]
    fn reap_and_time(&mut self) -> bool {
        let began = Instant::now();
        self.reap() || began.elapsed() > LONG_POLL
    }

    /// The helper's poll, since most providers move only while they are polled. Says when the next is due.
    pub fn visit(&mut self) -> Instant {
        let is_away =
            std::mem::replace(&mut self.polls_at_visit, self.polls).wrapping_sub(self.polls).wrapping_neg()
                < 64;
        // The first poll after a sleep is slow whatever it does.
        let moved = is_away && (self.reap() | self.reap_and_time());
        self.pause = if moved { PAUSES[0] } else { PAUSES[1].min(self.pause * 2) };
        let now = Instant::now();
        self.dispatch(now);
        self.endpoint.registrations.close_unused();
        if now >= self.next_round {
            while let Some(error) = self.endpoint.take_error() {
                self.events.error(&format!("ofi/{}", self.card.rail), error.0, &error.to_string());
            }
            self.cache.tidy();
            self.check_links(now);
        }
        now + self.pause
    }

    /// What the user has yet to hear of, earliest first.
    #[inline]
    pub fn news(&mut self) -> &mut VecDeque<HubEvent> {
        &mut self.news
    }

    /// Lends a datagram's bytes, and then reuses its buffer.
    #[inline]
    pub fn read<T>(&mut self, datagram: Datagram, action: impl FnOnce(&[u8]) -> T) -> T {
        self.spent.push(datagram.slot);
        // SAFETY: its receive has ended, and it is posted again only in a later call.
        action(&unsafe { self.buffers.bytes(datagram.slot, datagram.length) }[size_of::<Prefix>()..])
    }

    /// The link to a peer, from `connect` or an introduction until it is closed.
    #[inline]
    pub fn link(&self, peer: PeerId) -> Option<usize> {
        self.links.of_peer(peer).filter(|&link| self.links[link].is_open)
    }
}

impl<P> Drop for Hub<P> {
    fn drop(&mut self) {
        while self.reap() {}
        // A close datagram says that everything was sent. ofi_rxm can crash on a datagram that comes while it closes, so
        // the peers' answers are waited for.
        let began = Instant::now();
        while !std::thread::panicking() && self.send_close() && began.elapsed() < SETTLING {
            if !self.reap() {
                std::thread::yield_now();
            }
            for news in self.news.drain(..) {
                if let HubEvent::Datagram(_, datagram) = news {
                    self.spent.push(datagram.slot);
                }
            }
        }
        let is_sending = |record: &Record<P>| matches!(record.purpose, Use::Outbox(_));
        self.reap_while(SETTLING, |hub| {
            !hub.with_pending_control.is_empty()
                || hub
                    .operations
                    .iter()
                    .any(|(_, record)| is_sending(record) && hub.links[record.link].is_open)
        });
        while self.reap() {}
    }
}
