//! The walk over a fabric, with every datagram admitted by the dispatcher.

use super::datagram::{self, Attribute, Datagram, MOST_HOPS, Reply};
use super::{NodeKind, NodePort, Params, Topology};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};
use weftline_opal::dispatcher::{Activity, Answer, Dispatcher, End, Limits, Ticket};

/// When all else is known, what has not answered is asked again, this many times in each pass.
const SECOND_CHANCES: u8 = 2;
/// The status by which a node asks to be asked again.
const BUSY: u32 = 1;

/// The way into a fabric.
pub trait Wire {
    /// Sends a request.
    fn send(&mut self, request: &Datagram) -> io::Result<()>;
    /// A reply with true, or with false a request that the kernel has given up on.
    fn receive(&mut self, longest: Duration) -> io::Result<Option<(Datagram, bool)>>;
}

/// A question about one port of a node. NodeInfo asks who is at the other end of it.
#[derive(Clone)]
struct Question {
    attribute: Attribute,
    /// `None` for this host's own, which is not known yet.
    node: Option<u32>,
    port: u8,
    route: Rc<[u8]>,
}

/// What is needed of a node only during the sweep.
struct Visit {
    route: Rc<[u8]>,
    has_extended_speeds: bool,
    had_change: Option<bool>,
}

#[derive(Default)]
struct Pass {
    topology: Topology,
    by_guid: HashMap<u64, u32>,
    visits: Vec<Visit>,
    unanswered: Vec<(Question, End)>,
    refused: Vec<(Question, u32)>,
    /// Where the fabric was seen to change, or is too deep.
    changed: Option<(u32, u8)>,
    too_far: Vec<(u32, u8)>,
}

struct Sweep<'a> {
    wire: &'a mut dyn Wire,
    dispatcher: Dispatcher<Option<u32>, Question>,
    began: Instant,
    pass: Pass,
    progress: &'a mut dyn FnMut(u32, usize),
}

/// Sweeps the fabric behind a wire.
pub fn run(
    wire: &mut dyn Wire,
    params: &Params,
    progress: &mut dyn FnMut(u32, usize),
) -> io::Result<Topology> {
    let dispatcher = Dispatcher::new(Limits {
        window: params.window as usize,
        target_window: params.node_window as usize,
        // The kernel's own timeout comes first, and it refuses to send a datagram again before that.
        timeout: Some(params.timeout.saturating_mul(2).max(Duration::from_millis(20))),
        retries: params.retries,
        budget: Some(params.timeout_budget),
    });
    let (mut sweep, mut earlier) = (
        Sweep { wire, dispatcher, began: Instant::now(), pass: Pass::default(), progress },
        Topology::default(),
    );
    for number in 1.. {
        let is_last = number >= params.passes;
        sweep.pass.topology.passes = number;
        sweep.make_pass(is_last)?;
        let is_settled = sweep.pass.changed.is_none() && sweep.pass.unanswered.is_empty();
        let mut found = std::mem::take(&mut sweep.pass).into_topology();
        let is_spent = sweep.dispatcher.is_exhausted();
        if is_spent && found.nodes.len() < earlier.nodes.len() {
            found = earlier;
        }
        found
            .problems
            .extend((is_spent && !is_settled).then(|| "timeouts have used up fabric_timeout_budget".into()));
        earlier = found;
        if is_settled || is_spent || is_last {
            break;
        }
        sweep.dispatcher.new_pass();
    }
    Ok(earlier)
}

impl Sweep<'_> {
    fn make_pass(&mut self, is_last: bool) -> io::Result<()> {
        self.submit(Question { attribute: Attribute::NodeInfo, node: None, port: 0, route: Rc::new([]) });
        self.run_queries(is_last)?;
        for _ in 0..SECOND_CHANCES {
            std::mem::take(&mut self.pass.unanswered).into_iter().for_each(|(question, end)| {
                if self.dispatcher.is_exhausted() {
                    self.pass.unanswered.push((question, end))
                } else {
                    self.submit(question)
                }
            });
            self.run_queries(is_last)?;
        }
        // A switch remembers that one of its ports has changed.
        for node in 0..self.pass.visits.len() as u32 {
            if self.pass.visits[node as usize].had_change == Some(false) {
                self.ask(Attribute::SwitchInfo, node, 0);
            }
        }
        self.run_queries(is_last)
    }

    fn submit(&mut self, question: Question) {
        if let Err(question) = self.dispatcher.submit(question.node, question, self.began.elapsed()) {
            self.pass.unanswered.push((question, End::Abandoned));
        }
    }

    fn ask(&mut self, attribute: Attribute, node: u32, port: u8) {
        self.submit(Question {
            attribute,
            node: Some(node),
            port,
            route: self.pass.visits[node as usize].route.clone(),
        });
    }

    /// Goes on until every question has ended, or a change has made this pass pointless.
    fn run_queries(&mut self, is_last: bool) -> io::Result<()> {
        while is_last || self.pass.changed.is_none() {
            let now = self.began.elapsed();
            while let Some((ticket, question)) = self.dispatcher.admit(now) {
                let port = if question.attribute == Attribute::PortInfo { question.port } else { 0 };
                // Most links have been followed from the other end by the time that their turn comes.
                if self.pass.knows(question) {
                    self.dispatcher.answer(ticket, Answer::Done, now);
                } else if self
                    .wire
                    .send(&datagram::request(ticket.0 as u32, question.attribute, port, &question.route))
                    .is_err()
                {
                    self.dispatcher.answer(ticket, Answer::Transport, now);
                }
            }
            let activity = self.dispatcher.activity(now, Duration::MAX);
            self.collect(None);
            let Activity::Busy(until) = activity else { break };
            if let Some((reply, is_answer)) =
                (until > now).then(|| self.wire.receive(until - now)).transpose()?.flatten()
            {
                let answer = match datagram::status(&reply) {
                    0 if is_answer => Answer::Done,
                    status if is_answer && status != BUSY => Answer::Status(status),
                    _ => Answer::Lost,
                };
                self.dispatcher.answer(Ticket(datagram::id(&reply).into()), answer, self.began.elapsed());
                self.collect(Some(&reply));
            }
        }
        Ok(())
    }

    fn collect(&mut self, reply: Option<&Datagram>) {
        while let Some((_, question, end)) = self.dispatcher.take_ended() {
            match end {
                End::Answered(Answer::Done) => {
                    reply.into_iter().for_each(|reply| self.learn(&question, &Reply::of(reply)))
                }
                End::Answered(Answer::Status(status)) => self.pass.refused.push((question, status)),
                End::Answered(_) | End::Abandoned => self.pass.unanswered.push((question, end)),
                End::Stale | End::Superseded | End::Cleared => {}
            }
        }
    }

    fn learn(&mut self, question: &Question, reply: &Reply<'_>) {
        let Some(index) = question.node.filter(|_| question.attribute != Attribute::NodeInfo) else {
            return self.meet(question, reply);
        };
        let (node, visit) =
            (&mut self.pass.topology.nodes[index as usize], &mut self.pass.visits[index as usize]);
        match question.attribute {
            Attribute::SwitchInfo => {
                let (is_enhanced, has_change) = reply.switch_info();
                node.is_enhanced = is_enhanced;
                if visit.had_change.replace(has_change) == Some(false) && has_change {
                    self.pass.changed = Some((index, 0));
                }
            }
            Attribute::PortInfo => self.learn_port(index, question.port, reply),
            _ => node.description = reply.description(),
        }
    }

    fn learn_port(&mut self, index: u32, number: u8, reply: &Reply<'_>) {
        let (node, visit) =
            (&mut self.pass.topology.nodes[index as usize], &mut self.pass.visits[index as usize]);
        let (is_switch, port_count, port) =
            (node.kind == NodeKind::Switch, node.port_count, node.ports.entry(number).or_default());
        if !is_switch || number == 0 {
            visit.has_extended_speeds = reply.has_extended_speeds();
        }
        reply.port_info(visit.has_extended_speeds, port);
        match (port.is_up == Some(true), port.peer) {
            _ if is_switch && number == 0 => {
                (1..=port_count).for_each(|number| self.ask(Attribute::PortInfo, index, number))
            }
            (false, Some(_)) => self.pass.changed = Some((index, number)),
            (true, None) if visit.route.len() == MOST_HOPS => self.pass.too_far.push((index, number)),
            // No host but this one passes a datagram on.
            (true, None) if is_switch || visit.route.is_empty() => {
                let route = [&visit.route[..], &[number]].concat().into();
                self.submit(Question {
                    attribute: Attribute::NodeInfo,
                    node: Some(index),
                    port: number,
                    route,
                });
            }
            _ => {}
        }
    }

    /// A node has said who it is.
    fn meet(&mut self, question: &Question, reply: &Reply<'_>) {
        let ((node, entry, guid), count) = (reply.node_info(), self.pass.visits.len() as u32);
        let (index, is_switch) =
            (*self.pass.by_guid.entry(node.guid).or_insert(count), node.kind == NodeKind::Switch);
        if index == count {
            self.pass.topology.nodes.push(node);
            self.pass.visits.push(Visit {
                route: question.route.clone(),
                has_extended_speeds: false,
                had_change: None,
            });
            self.ask(Attribute::NodeDescription, index, 0);
            if is_switch {
                self.ask(Attribute::SwitchInfo, index, 0);
            }
            (self.progress)(self.pass.topology.passes, self.pass.visits.len());
        }
        if index == count || !is_switch {
            let port = if is_switch { 0 } else { entry };
            self.pass.port((index, port)).guid = guid;
            self.submit(Question {
                attribute: Attribute::PortInfo,
                node: Some(index),
                port,
                route: question.route.clone(),
            });
        }
        let Some(ends) = question.node.map(|from| [(from, question.port), (index, entry)]) else { return };
        let contradicts = |pass: &mut Pass, [own, other]: [(u32, u8); 2]| {
            let port = pass.port(own);
            port.is_up == Some(false) || port.peer.is_some_and(|peer| peer != other)
        };
        if contradicts(&mut self.pass, ends) || contradicts(&mut self.pass, [ends[1], ends[0]]) {
            self.pass.changed = Some(ends[0]);
        } else {
            (self.pass.port(ends[0]).peer, self.pass.port(ends[1]).peer) = (Some(ends[1]), Some(ends[0]));
        }
    }
}

impl Pass {
    fn port(&mut self, (node, number): (u32, u8)) -> &mut NodePort {
        self.topology.nodes[node as usize].ports.entry(number).or_default()
    }

    fn knows(&self, question: &Question) -> bool {
        question.attribute == Attribute::NodeInfo
            && question
                .node
                .and_then(|node| self.topology.nodes[node as usize].ports.get(&question.port)?.peer)
                .is_some()
    }

    fn into_topology(mut self) -> Topology {
        let name = |(node, port): (u32, u8)| self.topology.nodes[node as usize].end(port);
        let about = |question: &Question| match (question.node, question.attribute) {
            (None, _) => "this host's own port".into(),
            (Some(node), Attribute::NodeInfo) => format!("the node behind {}", name((node, question.port))),
            (Some(node), attribute) => format!("{attribute:?} of {}", name((node, question.port))),
        };
        let mut problems = Vec::new();
        for (question, end) in self.unanswered.iter().filter(|(question, _)| !self.knows(question)) {
            problems.extend(match end {
                End::Answered(Answer::Lost) => Some(format!("timeout: no answer for {}", about(question))),
                End::Answered(_) => Some(format!("cannot send the request for {}", about(question))),
                _ => Some(format!(
                    "the sweep ended before it could send or retry the request for {}",
                    about(question)
                )),
            });
        }
        problems.extend(
            self.refused
                .iter()
                .map(|(question, status)| format!("bad status {status:#06x} for {}", about(question))),
        );
        problems.extend(self.too_far.iter().map(|&end| {
            format!("the nodes behind {} are beyond a directed route's limit of {MOST_HOPS} hops", name(end))
        }));
        problems.extend(
            self.changed
                .map(|end| format!("a link changed at {}, or two nodes there have one GUID", name(end))),
        );
        let own = self.topology.nodes.first().filter(|own| own.kind != NodeKind::Switch);
        let down = own.and_then(|own| own.ports.iter().find(|(_, port)| port.is_up == Some(false)));
        problems.extend(down.map(|(&port, _)| {
            format!("this host's own {} is down; check its cable, or set fabric_port", name((0, port)))
        }));
        self.topology.problems = problems;
        self.topology
    }
}
