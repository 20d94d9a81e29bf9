//! One peer's rails, and which of them each frame takes.

use super::health::Health;
use super::inbound::Inbound;
use super::outbound::{Content, Frame, Outbound};
use super::{BARE, FAREWELL, NUMBERS, URGENT};
use crate::store::Store;
use weftline_btl::{Address, Card, Fault, Header, Limits, Module, PeerId, Sent};
use weftline_opal::Profile;
use weftline_selection::{Band, FabricMap, Route, bands, select};

/// The smallest piece that a striped message is cut into.
const LEAST_STRIPE: usize = 64 << 10;

pub type Members = [Box<dyn Module>];

#[derive(PartialEq)]
pub enum State {
    Unused,
    /// To be connected as soon as its member is free.
    Wanted,
    InUse,
    Down,
}

pub struct Rail {
    pub member: usize,
    pub state: State,
    pub health: Health,
    route: Route,
    pub label: String,
    /// The peer's end.
    card: Card,
    /// The nanoseconds that the striped bytes given to it would take.
    load: u64,
}

pub struct Strand {
    pub inbound: Inbound,
    pub outbound: Outbound,
    pub rails: Vec<Rail>,
    /// Which of the rails that are not down carry which sizes.
    bands: Vec<Band>,
    pub limits: Limits,
    /// The length of the message that the next frame is a piece of.
    message: Option<usize>,
    pub peer: PeerId,
    pub address: Address,
    one_host: bool,
    pub has_spoken: bool,
    /// Since when every rail has been down.
    pub cut_off_since: Option<u64>,
    pub is_busy: bool,
    /// What the layer above has yet to be told; and whether it has been.
    pub ending: Option<Fault>,
    pub is_over: bool,
}

impl Strand {
    pub fn new(
        peer: PeerId,
        address: &Address,
        ours: &Profile,
        member_of_card: &[Option<usize>],
        map: &FabricMap,
    ) -> Self {
        let theirs = address.profile();
        let rail = |route: Route| {
            let (label, card) = (ours.cards[route.local].label(), theirs.cards[route.remote].clone());
            Some(Rail {
                // The cards of modules that match tags come after all others, and are not listed.
                member: (*member_of_card.get(route.local)?)?,
                state: State::Unused,
                health: Health::default(),
                route,
                label,
                card,
                load: 0,
            })
        };
        let mut strand = Self {
            inbound: Inbound::default(),
            outbound: Outbound::default(),
            rails: select(ours, &theirs, map).routes.into_iter().filter_map(rail).collect(),
            bands: Vec::new(),
            limits: Limits::new(Limits::LEAST_FRAME, 0),
            message: None,
            peer,
            address: address.clone(),
            one_host: ours.host.is(&theirs.host),
            has_spoken: false,
            cut_off_since: None,
            is_busy: false,
            ending: None,
            is_over: false,
        };
        strand.plan();
        strand
    }

    /// Selection again, among the rails that are left. The first is connected now, and others when used.
    pub fn plan(&mut self) {
        let (live, routes): (Vec<_>, Vec<_>) = self
            .rails
            .iter()
            .enumerate()
            .filter(|(_, rail)| rail.health.fault.is_none())
            .map(|(index, rail)| (index, rail.route.clone()))
            .unzip();
        self.bands = bands(&routes, self.one_host);
        self.bands.iter_mut().flat_map(|band| &mut band.routes).for_each(|route| *route = live[*route]);
        self.rails.iter_mut().for_each(|rail| rail.load = 0);
        if let Some(first) =
            live.first().map(|&index| &mut self.rails[index]).filter(|rail| rail.state == State::Unused)
        {
            first.state = State::Wanted;
        }
    }

    /// A frame has to fit every rail, since it may have to go again by any.
    pub fn begin(&mut self, members: &mut Members) {
        let all = || self.rails.iter().map(|rail| members[rail.member].limits(self.peer));
        if let (Some(best), Some(bulk)) = (all().next(), all().map(|limits| limits.bulk).min()) {
            self.limits = Limits::new(best.frame.min(bulk), best.eager).with_bulk(bulk);
        }
        self.connect_wanted(members);
    }

    pub fn connect_wanted(&mut self, members: &mut Members) {
        while let Some(rail) = self.rails.iter_mut().find(|rail| rail.state == State::Wanted) {
            rail.state = State::InUse;
            members[rail.member].connect(self.peer, &self.address, &rail.card);
        }
    }

    pub fn violate(&mut self) {
        self.ending.get_or_insert(Fault::Peer("it sent more than its window allows".into()));
    }

    /// Takes in what a header says to the bond, and says whether the frame is one to deliver.
    pub fn hear(&mut self, member: usize, header: Header) -> bool {
        if let Some(index) =
            self.rails.iter().position(|rail| rail.member == member && !rail.health.is_proved)
        {
            self.prove(index);
        }
        let word = header.0[2];
        self.has_spoken = true;
        self.outbound.acknowledge(word as u32 & NUMBERS);
        if word & (BARE | URGENT) == BARE | URGENT {
            self.inbound.asked(header);
        }
        if word & FAREWELL != 0 {
            self.ending = Some(Fault::Closed);
        }
        word & BARE == 0
    }

    pub fn has_work(&self) -> bool {
        let waiting =
            self.outbound.has_unsent() || self.outbound.must_ask || self.inbound.owes_acknowledgement();
        (waiting || self.rails.iter().any(Rail::is_on_trial)) && !self.is_over
    }

    fn band(bands: &[Band], message: usize) -> &[usize] {
        bands.iter().rfind(|band| band.from <= message as u64).map_or(&[], |band| &band.routes)
    }

    /// The index of our card for the rail that small messages take.
    pub fn card_in_use(&self) -> Option<usize> {
        Some(self.rails[*Self::band(&self.bands, 0).first()?].route.local)
    }

    pub fn piece(&mut self, length: usize) -> usize {
        self.message = Some(length);
        let most = if length <= self.limits.eager { self.limits.frame } else { self.limits.bulk };
        match Self::band(&self.bands, length).len() {
            0 | 1 => most,
            rails => (length / (4 * rails)).max(LEAST_STRIPE).min(most),
        }
    }

    /// Takes a frame, which is sent from the caller's buffer if it has a token and else from a copy.
    pub fn take(
        &mut self,
        header: &Header,
        payload: &[u8],
        token: Option<u64>,
        members: &mut Members,
        store: &mut Store,
        kept: &mut usize,
    ) -> Sent {
        let (length, message) = (payload.len(), self.message.take().unwrap_or(payload.len()));
        if self.is_over || !self.outbound.has_room(length, *kept) {
            self.outbound.ask_for_acknowledgement();
            return Sent::Retry;
        }
        let number = self.outbound.next_number();
        let header = Header([
            header.0[0],
            header.0[1],
            u64::from(number) << 32 | if token.is_some() { URGENT } else { 0 },
        ]);
        let mut member = None;
        let content = if let Some(token) = token {
            Content::Lent(payload, token)
        } else {
            // The copy is made while the frame is already on its way.
            if !self.outbound.has_unsent() {
                let mut carrier = Carrier {
                    peer: self.peer,
                    address: &self.address,
                    rails: &mut self.rails,
                    inbound: &mut self.inbound,
                    members,
                };
                member = carrier
                    .offer(Self::band(&self.bands, message), header, payload, None)
                    .map(|(member, _)| member);
            }
            let mut stored = store.take(length);
            stored.bytes()[..length].copy_from_slice(payload);
            Content::Copy(stored)
        };
        self.outbound.push(Frame { header, content, length, message, member, is_read: false }, kept);
        if member.is_none() {
            self.transmit(members);
        }
        if token.is_some() { Sent::Posted } else { Sent::Done }
    }

    fn carrier<'a>(&'a mut self, members: &'a mut Members) -> Carrier<'a> {
        Carrier {
            peer: self.peer,
            address: &self.address,
            rails: &mut self.rails,
            inbound: &mut self.inbound,
            members,
        }
    }

    /// Sends the frames that wait and any acknowledgement that is due, and says whether anything went.
    pub fn transmit(&mut self, members: &mut Members) -> bool {
        if !self.has_work() {
            return false;
        }
        let mut moved = false;
        for index in 0..self.rails.len() {
            if self.rails[index].is_on_trial() && self.carrier(members).tell(index, BARE) {
                self.prove(index);
                moved = true;
            }
        }
        let mut carrier = Carrier {
            peer: self.peer,
            address: &self.address,
            rails: &mut self.rails,
            inbound: &mut self.inbound,
            members,
        };
        while let Some((number, frame)) = self.outbound.next_unsent() {
            let (band, header) = (Self::band(&self.bands, frame.message), frame.header);
            let Some((member, sent)) = carrier.offer(band, header, frame.payload(), Some(number)) else {
                break;
            };
            (frame.member, frame.is_read, moved) = (Some(member), sent == Sent::Posted, true);
        }
        // The request may overtake the frames that it is about, so it names the number after them.
        let request = BARE | URGENT | u64::from(self.outbound.next_number()) << 32;
        if self.outbound.must_ask && (0..carrier.rails.len()).any(|rail| carrier.tell(rail, request)) {
            (self.outbound.must_ask, moved) = (false, true);
        }
        if carrier.inbound.owes_acknowledgement() {
            moved |= (0..carrier.rails.len()).any(|rail| carrier.tell(rail, BARE));
        }
        moved
    }

    pub fn say_farewell(&mut self, members: &mut Members) {
        let mut carrier = self.carrier(members);
        (0..carrier.rails.len()).for_each(|rail| _ = carrier.tell(rail, BARE | FAREWELL));
    }
}

/// What sending needs of a strand, apart from the frames themselves.
struct Carrier<'a> {
    peer: PeerId,
    address: &'a Address,
    rails: &'a mut [Rail],
    inbound: &'a mut Inbound,
    members: &'a mut Members,
}

impl Carrier<'_> {
    /// Gives a frame to the least loaded rail of the band that has room. With its `number`, the payload is
    /// one that the strand keeps, and may be posted.
    fn offer(
        &mut self,
        band: &[usize],
        mut header: Header,
        payload: &[u8],
        number: Option<u32>,
    ) -> Option<(usize, Sent)> {
        header.0[2] |= u64::from(self.inbound.expected);
        let lightest = (0..band.len()).min_by_key(|&place| self.rails[band[place]].load)?;
        for &index in band[lightest..].iter().chain(&band[..lightest]) {
            let rail = &mut self.rails[index];
            let module = &mut self.members[rail.member];
            if matches!(rail.state, State::Unused | State::Wanted) {
                rail.state = State::InUse;
                module.connect(self.peer, self.address, &rail.card);
            }
            let sent = match number {
                // SAFETY: the strand keeps the payload where it is until the member has finished or is down.
                // Only a small one lies in the queue itself, which moves.
                Some(number) if payload.len() > Limits::LEAST_FRAME => unsafe {
                    module.post(self.peer, &header, payload, number.into())
                },
                _ if payload.len() <= module.limits(self.peer).frame => {
                    module.send(self.peer, &header, payload)
                }
                _ => Sent::Retry,
            };
            if sent != Sent::Retry {
                rail.health.note_use();
                if band.len() > 1 {
                    rail.load += rail.route.transfer_ns(payload.len() as u64);
                }
                self.inbound.told();
                return Some((rail.member, sent));
            }
        }
        None
    }

    fn tell(&mut self, rail: usize, flags: u64) -> bool {
        let (rail, header) = (&self.rails[rail], Header([0, 0, flags | u64::from(self.inbound.expected)]));
        let sent = rail.state == State::InUse
            && self.members[rail.member].send(self.peer, &header, &[]) == Sent::Done;
        if sent {
            self.inbound.told();
        }
        sent
    }
}
