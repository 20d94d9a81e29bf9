//! One peer's windows and rails: sending, acknowledging, and failing over.
//!
//! Only what a module reports counts against a rail. A late acknowledgement means a busy peer.

use super::connection::{Connection, Report, SHORT_BACKOFF};
use super::outage::{Outage, REVIEW_PERIOD};
use super::rails::{Modules, Rails};
use super::reads::Reads;
use super::receive_window::ReceiveWindow;
use super::send_window::{Content, Copies, Frame, SendWindow};
use super::wire::{self, ACK_REQUEST, CLOSE, CONTROL, Sequence};
use crate::{Change, Observer};
use weftline_btl::{Fault, Header, Limits, Packed, Packer, Sent, Sink};

pub struct Endpoint {
    pub receive_window: ReceiveWindow,
    pub send_window: SendWindow,
    pub reads: Reads,
    pub rails: Rails,
    pub limits: Limits,
    /// The length of the message that the next frame is a piece of.
    message_length: Option<usize>,
    /// Whether the peer has spoken over a connection that still stands. If so, its end without a close frame is a death.
    pub has_heard: bool,
    /// Whether a rail has a step of its [release](super::release) left to do.
    pub is_releasing: bool,
    outage: Option<Outage>,
    peer_timeout: u64,
    /// Whether it is on the list of those with something to send or to deliver.
    pub is_pending: bool,
    /// The end that the layer above has yet to hear of.
    pub ending: Option<Fault>,
    /// Whether it has heard of one.
    pub has_ended: bool,
}

impl Endpoint {
    pub fn new(rails: Rails, peer_timeout: u64) -> Self {
        Self {
            receive_window: ReceiveWindow::default(),
            send_window: SendWindow::default(),
            reads: Reads::default(),
            rails,
            limits: Limits::new(Limits::LEAST_FRAME, 0),
            message_length: None,
            has_heard: false,
            is_releasing: false,
            outage: None,
            peer_timeout,
            is_pending: false,
            ending: None,
            has_ended: false,
        }
    }

    pub fn connect(&mut self, modules: &mut Modules) {
        self.limits = self.rails.limits(modules).unwrap_or(self.limits);
        self.rails.dial_those_due(modules);
    }

    /// The first end counts.
    pub fn end(&mut self, fault: Fault) {
        self.ending.get_or_insert(fault);
    }

    /// Takes in a header's third word, and says whether the frame is one to deliver.
    pub fn hear(&mut self, module: usize, header: Header) -> bool {
        if self.rails.of_module(module).is_some_and(|rail| !rail.connection.is_established()) {
            self.establish(module);
        }
        self.has_heard = true;
        self.send_window.acknowledge(Sequence::acknowledged_by(header));
        let is_control = wire::has(header, CONTROL);
        if is_control && wire::has(header, ACK_REQUEST) {
            self.receive_window.on_ack_request(Sequence::of(header));
        }
        if is_control && header.0[0] != 0 {
            self.is_releasing = true;
            if let Some(rail) = self.rails.of_module(module) {
                rail.connection.release.owes_grant |= header.0[0] == wire::RELEASE_REQUEST;
                if header.0[0] == wire::RELEASE_GRANT {
                    rail.connection.release.granted_at = Some(self.receive_window.expected);
                }
            }
        }
        if wire::has(header, CLOSE) {
            self.ending = Some(Fault::Closed);
        }
        !is_control
    }

    pub fn has_work(&self) -> bool {
        let has_output = self.send_window.has_unsent()
            || self.send_window.is_ack_request_due
            || self.receive_window.is_ack_due()
            || self.reads.has_work();
        !self.has_ended && (has_output || self.rails.connections().any(Connection::is_reconnecting))
    }

    pub fn piece(&mut self, message_length: usize) -> usize {
        self.message_length = Some(message_length);
        let most = if message_length <= self.limits.eager { self.limits.frame } else { self.limits.bulk };
        self.rails.piece(message_length, most)
    }

    /// Takes a frame, which is sent from the caller's buffer if it has a token and else from a copy.
    ///
    /// # Safety
    /// With a token, the payload must stay valid until that is reported or the endpoint is dropped.
    pub unsafe fn send(
        &mut self,
        header: Header,
        payload: &[u8],
        token: Option<u64>,
        modules: &mut Modules,
        copies: &mut Copies,
    ) -> Sent {
        let length = payload.len();
        let message_length = self.message_length.take().unwrap_or(length);
        if !self.make_room(length, token.is_some(), copies) {
            return Sent::Retry;
        }
        let flags = if token.is_some() { ACK_REQUEST } else { 0 };
        let header = wire::numbered(header, self.send_window.next_number(), flags);
        let (content, module, sent) = match token {
            Some(token) => (Content::Lent(payload, token), None, Sent::Posted),
            None => {
                // The copy is made while the frame is already on its way.
                let module = self.transmit_now(message_length, header, payload, modules);
                let mut stored = copies.store.take(length);
                stored.bytes()[..length].copy_from_slice(payload);
                (Content::Copy(stored), module, Sent::Done)
            }
        };
        let frame = Frame { header, content, length, message_length, module, is_posted: false };
        self.send_window.push(frame, copies);
        if module.is_none() {
            self.transmit(modules);
        }
        sent
    }

    /// Packs a frame into the copy that is kept for resending, and sends it from there.
    pub fn send_packed(
        &mut self,
        header: Header,
        (most, pack): (usize, Packer<'_>),
        modules: &mut Modules,
        copies: &mut Copies,
    ) -> Packed {
        let message_length = self.message_length.take().unwrap_or(most);
        let most = most.min(self.limits.frame);
        if !self.make_room(most, false, copies) {
            return Packed::Retry;
        }
        let mut stored = copies.store.take(most);
        let length = pack(&raw mut stored.bytes()[..most]).min(most);
        if length > 0 {
            let header = wire::numbered(header, self.send_window.next_number(), 0);
            let content = Content::Copy(stored);
            let frame = Frame { header, content, length, message_length, module: None, is_posted: false };
            self.send_window.push(frame, copies);
            self.transmit(modules);
        }
        Packed::Sent(length)
    }

    /// Whether the window takes a frame now. If not, the peer is asked for an acknowledgement.
    fn make_room(&mut self, length: usize, is_lent: bool, copies: &Copies) -> bool {
        let has_room = !self.has_ended && self.send_window.has_room(length, is_lent, copies);
        if !has_room {
            self.send_window.request_ack();
        }
        has_room
    }

    /// Gives the module that has taken a copy of the frame, unless others wait before it.
    fn transmit_now(
        &mut self,
        message_length: usize,
        header: Header,
        payload: &[u8],
        modules: &mut Modules,
    ) -> Option<usize> {
        if self.send_window.has_unsent() {
            return None;
        }
        let header = wire::with_ack(header, self.receive_window.expected);
        // SAFETY: the payload is not posted.
        let (module, _) = unsafe { self.rails.transmit(modules, message_length, header, payload, None) }?;
        self.receive_window.note_ack_sent();
        Some(module)
    }

    /// Sends the frames that wait and any acknowledgement that is due, and says whether anything went.
    pub fn transmit(&mut self, modules: &mut Modules) -> bool {
        if !self.has_work() {
            return false;
        }
        let mut moved = self.probe_failed_rails(modules);
        moved |= self.transmit_window(modules);
        moved |= self.reads.begin_pieces(&mut self.rails, modules, self.limits.bulk);
        // The request may overtake the frames that it is about, so it names the number after them.
        let request = wire::control(self.send_window.next_number(), ACK_REQUEST);
        if self.send_window.is_ack_request_due && self.send_by_any_rail(request, modules) {
            self.send_window.is_ack_request_due = false;
            moved = true;
        }
        if self.receive_window.is_ack_due() {
            moved |= self.send_by_any_rail(wire::control(Sequence::default(), 0), modules);
        }
        moved
    }

    fn transmit_window(&mut self, modules: &mut Modules) -> bool {
        let mut moved = false;
        while let Some((number, frame)) = self.send_window.next_unsent() {
            let header = wire::with_ack(frame.header, self.receive_window.expected);
            // A small payload lies in the window's queue itself, which moves.
            let post_as = (frame.length > Limits::LEAST_FRAME).then_some(number);
            // SAFETY: the window keeps a larger one where it is until its module has finished or is down.
            let taken = unsafe {
                self.rails.transmit(modules, frame.message_length, header, frame.payload(), post_as)
            };
            let Some((module, sent)) = taken else { break };
            frame.module = Some(module);
            frame.is_posted = sent == Sent::Posted;
            self.receive_window.note_ack_sent();
            moved = true;
        }
        moved
    }

    /// A module that takes a frame again has a connection again.
    fn probe_failed_rails(&mut self, modules: &mut Modules) -> bool {
        let mut moved = false;
        for index in 0..self.rails.all.len() {
            let probe = wire::control(Sequence::default(), 0);
            if self.rails.all[index].connection.is_reconnecting() && self.send_control(index, probe, modules)
            {
                self.establish(self.rails.all[index].module);
                moved = true;
            }
        }
        moved
    }

    pub fn send_control(&mut self, rail: usize, header: Header, modules: &mut Modules) -> bool {
        let header = wire::with_ack(header, self.receive_window.expected);
        let is_sent = self.rails.send_control(modules, rail, header);
        if is_sent {
            self.receive_window.note_ack_sent();
        }
        is_sent
    }

    fn send_by_any_rail(&mut self, header: Header, modules: &mut Modules) -> bool {
        let is_sent = (0..self.rails.all.len()).any(|rail| self.send_control(rail, header, modules));
        if !is_sent {
            self.rails.wake();
        }
        is_sent
    }

    pub fn send_close(&mut self, modules: &mut Modules) {
        for rail in 0..self.rails.all.len() {
            self.send_control(rail, wire::control(Sequence::default(), CLOSE), modules);
        }
    }

    /// Takes every frame back from the modules, so that those which the peer has acknowledged can be retired.
    pub fn quiesce(&mut self, modules: &mut Modules) {
        for rail in &self.rails.all {
            modules[rail.module].quiesce(self.rails.peer);
            self.send_window.retransmit(rail.module);
        }
    }

    /// Tells the layer above all that is new, and says whether anything was.
    pub fn deliver(&mut self, above: &mut dyn Sink, copies: &mut Copies) -> bool {
        let peer = self.rails.peer;
        let mut happened = self.receive_window.deliver(peer, above, &mut copies.store);
        happened |= self.send_window.retire(peer, above, copies);
        happened |= self.reads.report(peer, above);
        if let Some(fault) = self.ending.take() {
            above.down(peer, fault);
            self.has_ended = true;
            happened = true;
        }
        happened
    }

    #[cold]
    fn establish(&mut self, module: usize) {
        let Some(rail) = self.rails.of_module(module) else { return };
        let had_failed = rail.connection.fault().is_some();
        rail.connection.establish();
        self.outage = None;
        if had_failed {
            self.rails.reselect();
        }
    }

    /// A module has let go of everything that it had for the peer.
    pub fn take_back(&mut self, module: usize) {
        self.receive_window.forget_writer(module);
        self.reads.forget_reader(module);
        self.send_window.retransmit(module);
    }

    /// A module no longer reaches the peer, so its frames go again by the rails that are left.
    pub fn fail_over(&mut self, module: usize, fault: Fault, now: u64) {
        self.take_back(module);
        self.receive_window.is_ack_urgent |= self.has_heard;
        if matches!(fault, Fault::Closed | Fault::Peer(_)) {
            self.end(fault.clone());
        }
        if let Some(rail) = self.rails.of_module(module) {
            rail.connection.fail(fault, now);
        }
        self.rails.reselect();
        if self.rails.connections().all(|connection| connection.fault().is_some()) {
            self.enter_outage(now);
        }
    }

    fn enter_outage(&mut self, now: u64) {
        self.outage.get_or_insert(Outage::begin(now, self.peer_timeout));
        let mut faults = self.rails.connections().filter_map(Connection::fault);
        if let Some(limit) = faults.find(|fault| matches!(fault, Fault::Limit(_))) {
            self.ending.get_or_insert(limit.clone());
        }
        drop(faults);
        if self.is_gone() {
            self.give_up();
        }
    }

    /// A firewall refuses calls just as the kernel of a dead peer does. So a refusal is final only after the peer has
    /// hung up, or on this host, and only once every other rail has been tried too.
    fn is_gone(&self) -> bool {
        let connections = || self.rails.connections();
        let is_refused = connections().all(Connection::is_refused)
            || connections().any(|connection| connection.is_refused() && connection.has_worked());
        let is_final = self.rails.is_on_this_host || connections().any(Connection::has_hung_up);
        is_refused && is_final && connections().all(Connection::has_failed_to_dial)
    }

    fn give_up(&mut self) {
        let mut text = String::from("every path to it has failed");
        for rail in &self.rails.all {
            if let Some(fault) = rail.connection.fault() {
                text += &format!("\n  {}: {fault}", rail.label);
            }
        }
        self.end(if self.has_heard { Fault::Peer(text) } else { Fault::Missed(text) });
    }

    /// Whether [`Endpoint::tick`] has anything to wait for.
    pub fn needs_timer(&self) -> bool {
        self.ending.is_none() && !self.has_ended && self.rails.connections().any(Connection::needs_timer)
    }

    /// Does what is due, and says when more will be.
    pub fn tick(&mut self, now: u64, modules: &Modules, observer: &Observer) -> u64 {
        let mut next = now + SHORT_BACKOFF;
        let mut is_answering = false;
        for rail in &mut self.rails.all {
            while let Some(report) = rail.connection.take_report(now) {
                let change = match &report {
                    Report::Down(cause) => Change::PathDown { path: &rail.label, cause },
                    Report::Up => Change::PathUp { path: &rail.label },
                };
                observer(&self.rails.address, change);
            }
            if self.outage.is_some() {
                rail.connection.retry_soon(now);
                is_answering |=
                    rail.connection.is_dialled() && modules[rail.module].is_answering(self.rails.peer);
            }
            next = next.min(rail.connection.tick(now).unwrap_or(next));
        }
        let Some(outage) = &mut self.outage else { return next };
        outage.note_answering(is_answering, now);
        next.min(now + REVIEW_PERIOD)
    }

    /// Whether no rail reaches the peer at present.
    pub fn is_cut_off(&self) -> bool {
        self.outage.is_some()
    }

    /// Gives the peer up if it has been cut off and awaited for too long.
    pub fn review(&mut self, is_awaited: bool, now: u64) {
        if self.outage.as_mut().is_some_and(|outage| outage.review(is_awaited, now)) {
            self.give_up();
        }
    }
}
