//! One peer's rails, and which of them each frame takes.

use super::connection::Connection;
use super::wire::Sequence;
use smallvec::SmallVec;
use weftline_btl::{Address, Card, Exposed, Header, Limits, Module, PeerId, Read, Sent};
use weftline_opal::Profile;
use weftline_selection::{Band, FabricMap, Route, bands, select};

/// The smallest piece that a striped message is cut into.
const LEAST_STRIPE: usize = 64 << 10;

pub type Modules = [Box<dyn Module>];

/// A rail's entry in the pool of a module that limits its connections.
#[derive(Default)]
pub struct Membership {
    pub is_counted: bool,
    pub is_queued: bool,
    /// The peer's frames in both directions when the pool last looked.
    pub traffic: (Sequence, Sequence),
}

pub struct Rail {
    /// The index of its module.
    pub module: usize,
    pub connection: Connection,
    pub label: String,
    pub membership: Membership,
    route: Route,
    peers_card: Card,
    /// The nanoseconds that the striped bytes given to it would take.
    load: u64,
}

impl Rail {
    #[inline]
    fn dial_if_unused(&mut self, module: &mut dyn Module, peer: PeerId, address: &Address) {
        self.connection.request();
        if self.connection.take_dial() {
            module.connect(peer, address, &self.peers_card);
        }
    }
}

pub struct Rails {
    pub all: Vec<Rail>,
    pub peer: PeerId,
    pub address: Address,
    pub is_on_this_host: bool,
    /// Which of the rails that have not failed carry which sizes.
    bands: Vec<Band>,
}

impl Rails {
    pub fn new(
        peer: PeerId,
        address: &Address,
        ours: &Profile,
        module_of_card: &[Option<usize>],
        map: &FabricMap,
    ) -> Self {
        let theirs = address.profile();
        let rail = |route: Route| {
            Some(Rail {
                // The cards of modules that match tags come after all others, and are not listed.
                module: (*module_of_card.get(route.local)?)?,
                connection: Connection::default(),
                label: ours.cards[route.local].label(),
                peers_card: theirs.cards[route.remote].clone(),
                route,
                membership: Membership::default(),
                load: 0,
            })
        };
        let mut rails = Self {
            all: select(ours, &theirs, map).routes.into_iter().filter_map(rail).collect(),
            peer,
            address: address.clone(),
            is_on_this_host: ours.host.is(&theirs.host),
            bands: Vec::new(),
        };
        rails.reselect();
        rails
    }

    #[inline]
    pub fn of_module(&mut self, module: usize) -> Option<&mut Rail> {
        self.all.iter_mut().find(|rail| rail.module == module)
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.all.iter().map(|rail| &rail.connection)
    }

    /// Selection again, among the rails that are left. The first is connected now, and others when used.
    pub fn reselect(&mut self) {
        let live: Vec<_> =
            (0..self.all.len()).filter(|&index| self.all[index].connection.fault().is_none()).collect();
        let routes: Vec<_> = live.iter().map(|&index| self.all[index].route.clone()).collect();
        self.bands = bands(&routes, self.is_on_this_host);
        for route in self.bands.iter_mut().flat_map(|band| &mut band.routes) {
            *route = live[*route];
        }
        for rail in &mut self.all {
            rail.load = 0;
        }
        if let Some(&first) = live.first() {
            self.all[first].connection.request();
        }
    }

    /// A frame has to fit every rail, since it may have to go again by any.
    pub fn limits(&self, modules: &Modules) -> Option<Limits> {
        let each = || self.all.iter().map(|rail| modules[rail.module].limits(self.peer));
        let best = each().next()?;
        let bulk = each().map(|limits| limits.bulk).min()?;
        let mut limits = Limits::new(best.frame.min(bulk), best.eager).with_bulk(bulk);
        limits.connections = each().filter_map(|limits| limits.connections).min();
        Some(limits)
    }

    /// Whether every connection has been closed as idle.
    pub fn is_dormant(&self) -> bool {
        let mut live = self.connections().filter(|connection| connection.fault().is_none()).peekable();
        live.peek().is_some() && live.all(Connection::is_unused)
    }

    /// Has the first rail connect again, if none is in use.
    pub fn wake(&mut self) {
        if self.is_dormant() {
            self.reselect();
        }
    }

    pub fn dial_those_due(&mut self, modules: &mut Modules) {
        for rail in &mut self.all {
            if rail.connection.take_dial() {
                modules[rail.module].connect(self.peer, &self.address, &rail.peers_card);
            }
        }
    }

    fn band(bands: &[Band], message_length: usize) -> &[usize] {
        let band = bands.iter().rfind(|band| band.from <= message_length as u64);
        band.map_or(&[], |band| &band.routes)
    }

    /// The index of our card for the rail that small messages take.
    pub fn card_in_use(&self) -> Option<usize> {
        let &first = Self::band(&self.bands, 0).first()?;
        Some(self.all[first].route.local)
    }

    /// A striped message has several pieces for each rail, so that the load evens out.
    pub fn piece(&self, message_length: usize, most: usize) -> usize {
        match Self::band(&self.bands, message_length).len() {
            0 | 1 => most,
            rails => (message_length / (4 * rails)).max(LEAST_STRIPE).min(most),
        }
    }

    /// Gives a frame to the least loaded rail that has room and suits its message, and says which module that is.
    ///
    /// # Safety
    /// With `post_as`, the payload must stay where it is until the module has finished that token or is down.
    pub unsafe fn transmit(
        &mut self,
        modules: &mut Modules,
        message_length: usize,
        header: Header,
        payload: &[u8],
        post_as: Option<Sequence>,
    ) -> Option<(usize, Sent)> {
        let band = Self::band(&self.bands, message_length);
        let lightest = (0..band.len()).min_by_key(|&place| self.all[band[place]].load)?;
        for &index in band[lightest..].iter().chain(&band[..lightest]) {
            let rail = &mut self.all[index];
            let module = &mut *modules[rail.module];
            rail.dial_if_unused(module, self.peer, &self.address);
            let sent = match post_as {
                // SAFETY: the promise is the same.
                Some(number) => unsafe { module.post(self.peer, &header, payload, number.as_token()) },
                None if payload.len() <= module.limits(self.peer).frame => {
                    module.send(self.peer, &header, payload)
                }
                None => Sent::Retry,
            };
            if sent == Sent::Retry {
                continue;
            }
            rail.connection.establish();
            if band.len() > 1 {
                rail.load += rail.route.transfer_ns(payload.len() as u64);
            }
            return Some((rail.module, sent));
        }
        None
    }

    /// Exposes a message on every rail that it would take, or on none. The key has, for each, our card's index,
    /// a length, and the module's key.
    ///
    /// # Safety
    /// As for [`Module::expose`].
    pub unsafe fn expose(&self, modules: &mut Modules, memory: *const [u8]) -> Option<Exposed> {
        let mut all = Exposed::default();
        for &index in Self::band(&self.bands, memory.len()) {
            let rail = &self.all[index];
            // SAFETY: the promise is the same.
            let Exposed { key, registrations } = unsafe { modules[rail.module].expose(self.peer, memory) }?;
            all.key.extend([rail.route.local as u8, key.len().try_into().ok()?]);
            all.key.extend(key);
            all.registrations.extend(registrations);
        }
        (!all.key.is_empty()).then_some(all)
    }

    /// Begins a read by the least loaded rail that has a key and room, and says which module that is.
    ///
    /// # Safety
    /// As for [`Module::read`].
    pub unsafe fn read(
        &mut self,
        modules: &mut Modules,
        keys: &[u8],
        offset: usize,
        into: *mut [u8],
        token: u64,
    ) -> Result<usize, Read> {
        let live = self.all.iter_mut().filter(|rail| rail.connection.fault().is_none());
        let mut usable: SmallVec<[_; 4]> =
            live.filter_map(|rail| Some((key_of(rail.route.remote, keys)?, rail))).collect();
        usable.sort_unstable_by_key(|(_, rail)| rail.load);
        let mut refusal = Read::Refused;
        for (key, rail) in usable {
            let module = &mut *modules[rail.module];
            rail.dial_if_unused(module, self.peer, &self.address);
            // SAFETY: the promise is the same.
            match unsafe { module.read(self.peer, key, offset, into, token) } {
                Read::Begun => {
                    rail.load += rail.route.transfer_ns(into.len() as u64);
                    return Ok(rail.module);
                }
                Read::Retry => refusal = Read::Retry,
                Read::Refused => {}
            }
        }
        Err(refusal)
    }

    /// Sends a frame with no payload by one rail, if that has been dialled and has room.
    pub fn send_control(&self, modules: &mut Modules, index: usize, header: Header) -> bool {
        let rail = &self.all[index];
        rail.connection.is_dialled() && modules[rail.module].send(self.peer, &header, &[]) == Sent::Done
    }
}

/// One card's part of a key from [`Rails::expose`].
fn key_of(card: usize, mut keys: &[u8]) -> Option<&[u8]> {
    loop {
        let (&[owner, length], rest) = keys.split_first_chunk()?;
        let (key, others) = rest.split_at_checked(length.into())?;
        if usize::from(owner) == card {
            return Some(key);
        }
        keys = others;
    }
}
