//! Opening a module for each port.

use super::Verbs;
use super::adapter::Adapter;
use super::datagrams::Mailbox;
use super::links::Contact;
use super::settings::{Handshake, Params, most_connections};
use crate::rdma::PAUSES;
use crate::{Card, Environment, Module, ParamError, Reach, Registry, Unavailable};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;
use weftline_common_verbs::manager::{Call, Channel};
use weftline_common_verbs::rules::{Ability, NoPorts, Survey};
use weftline_common_verbs::{Device, LinkLayer, Port, Transport};
use weftline_opal::connector::{Connector, Policy};
use weftline_opal::memory::SLOT;
use weftline_opal::rdma::{Gid, Protocol};
use weftline_opal::{Alarm, any_of, interfaces, memory, random};

/// A call's time is divided among this many attempts, since a datagram may be lost.
const ATTEMPTS: u32 = 30;
const FEWEST_BUFFERS: usize = 32;

pub fn declare(params: &mut Registry) -> Result<(), ParamError> {
    weftline_common_verbs::declare(params)?;
    memory::declare(params)?;
    Params::declare(params)
}

pub fn open(env: &Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    env.require_network()?;
    let params = Params::read(env.params)?;
    let unusable = |why: NoPorts| Unavailable::Unusable(why.to_string());
    let mut query = match weftline_common_verbs::query(env.params) {
        Ok(query) => query,
        Err(error) => {
            // Lists that contradict each other matter only where there is a device.
            weftline_common_verbs::discover(env, &Default::default()).map_err(unusable)?;
            return Err(error.into());
        }
    };
    query.abilities.push(Ability::Reliable);
    let ports = weftline_common_verbs::discover(env, &query).and_then(Survey::usable).map_err(unusable)?;
    let (mut modules, mut problems) = (Vec::new(), Vec::new());
    for (name, port, device) in ports {
        match module(env, &params, &name, port, device) {
            Ok(module) => modules.push(module),
            Err(problem) => problems.push(format!("{name}: {problem}")),
        }
    }
    // An active port that goes unused makes a job slow, and nobody would know why.
    let (host, problems) = (&env.runtime.host.name, problems.join("; "));
    if !problems.is_empty() && (!modules.is_empty() || !env.is_asked_for) {
        env.runtime.diagnostics.warn(format_args!("verbs cannot use an active port of {host}: {problems}"));
    }
    if modules.is_empty() {
        return Err(Unavailable::Unusable(problems));
    }
    let mut cards: Vec<_> =
        modules.iter_mut().map(|module| (&*module.adapter.device.name, &mut module.card)).collect();
    weftline_common_verbs::place(env, &mut cards);
    Ok(modules.into_iter().map(|module| Box::new(module) as _).collect())
}

/// The address at which the connection manager stands for one of `gids`, and that GID's index.
fn listen(
    device: &Device,
    port: &Port,
    gids: &[Gid],
    params: &Params,
) -> std::io::Result<(Channel, Call, SocketAddr, u8)> {
    let routable = gids.iter().filter(|gid| gid.protocol != Protocol::RoceV1 && !gid.is_link_local());
    let no_address = || std::io::Error::other("it has no IP address");
    let gid = routable.max_by_key(|gid| gid.address.addr().is_ipv4()).ok_or_else(no_address)?;
    let address = if gid.protocol == Protocol::InfiniBand {
        let over_ib =
            interfaces::all()?.into_iter().find(|interface| Some(&interface.name) == port.interface.as_ref());
        *over_ib.ok_or_else(no_address)?.addresses.first().ok_or_else(no_address)?
    } else {
        gid.address
    };
    let channel = Channel::new(params.policy())?;
    let (listener, number) = channel.listen(device, address.addr())?;
    Ok((channel, listener, SocketAddr::new(address.addr(), number), gid.index))
}

fn module(
    env: &Environment<'_>,
    params: &Params,
    name: &str,
    mut port: Port,
    device: Arc<Device>,
) -> Result<Verbs, Unavailable> {
    params.adjust(&mut port).map_err(Unavailable::Unusable)?;
    let mut gids = port.offered_gids(params.gid_index.map(|index| index as u8));
    if gids.is_empty() {
        return Err(Unavailable::Unusable(match params.gid_index {
            Some(index) => format!(
                "it has no GID {index}, which btl_verbs_gid_index asks for; `weftline ports` lists them"
            ),
            None => "it has no usable GID; give its interface an IP address".into(),
        }));
    }
    if device.most_shared_receives() < FEWEST_BUFFERS {
        return Err(Unavailable::Unusable(
            "it has no shared receive queues; reach it through libfabric with --mca btl self,sm,ofi".into(),
        ));
    }
    let is_iwarp = port.transport == Transport::Iwarp;
    let buffers = match params.receive_buffers {
        0 if is_iwarp => 4096,
        0 => 512,
        1..32 => {
            env.runtime.diagnostics.warn("btl_verbs_receive_buffers is too low, so 32 is used");
            FEWEST_BUFFERS
        }
        chosen => chosen as usize,
    };
    let buffers = buffers.min(device.most_shared_receives());
    let (label, limits) = (format!("verbs/{name}"), memory::Params::read(env.params)?);
    let adapter = Adapter::new(device.clone(), buffers, limits, label, env.runtime).map_err(|error| {
        Unavailable::Unusable(memory::explain_refusal(
            (buffers + super::adapter::SEND_BUFFERS) * SLOT,
            &error,
        ))
    })?;
    let unwanted = || std::io::Error::other("btl_verbs_handshake leaves it out");
    // On InfiniBand the manager takes the partition and the port of an IPoIB address, which need not be ours.
    let is_managed = match params.handshake {
        Handshake::Auto => port.link == LinkLayer::Ethernet,
        chosen => chosen == Handshake::Manager,
    };
    let manager = if is_managed { listen(&device, &port, &gids, params) } else { Err(unwanted()) };
    let mailbox =
        if params.handshake == Handshake::Manager { Err(unwanted()) } else { Mailbox::new(&device, &port) };
    match (&manager, &mailbox) {
        (Err(one), Err(other)) => {
            return Err(Unavailable::Unusable(format!("no handshake works: rdmacm: {one}; udcm: {other}")));
        }
        (Ok((.., index)), Err(_)) => gids.retain(|gid| gid.index == *index),
        _ => {}
    }
    let (manager, mailbox, alarm) = (manager.ok(), mailbox.ok(), Alarm::new()?);
    // iWARP drops a connection whose message finds no buffer, so there the windows must not add up to more.
    // They leave room for twice the peers, so that none is closed for that.
    let window =
        if is_iwarp { buffers / (2 * env.runtime.job.size.unwrap_or(64).max(2) as usize) } else { buffers };
    let contact = Contact {
        key: random()?.to_ne_bytes(),
        window: window.clamp(4, 32) as u16,
        listener: manager.as_ref().map(|&(_, _, address, index)| (address, index)),
        mailbox: mailbox.as_ref().map(Mailbox::number),
        lid: port.lid,
        mtu: port.mtu,
        reads: device.reads(),
    };
    let mut card = Card::new(name, Reach::Rdma(gids.clone()));
    (card.latency_ns, card.overhead_ns) = (port.latency_ns(), 200);
    (card.bandwidth_mbps, card.exclusivity) = (port.speed_mbps, 1024);
    card.contact = postcard::to_stdvec(&contact).unwrap_or_default();
    let sources = [
        Some(alarm.as_fd()),
        Some(device.as_fd()),
        manager.as_ref().map(|m| m.0.as_fd()),
        mailbox.as_ref().map(AsFd::as_fd),
    ];
    let policy = Policy {
        window: params.connect_window as usize,
        target_window: 0,
        timeout: params.connect_timeout,
        attempts: ATTEMPTS,
        is_connectionless: false,
    };
    let room = if is_iwarp { buffers / usize::from(contact.window) } else { usize::MAX };
    let most_connections = most_connections(params, &device).min(room);
    let mut connector = Connector::new(policy, Instant::now());
    connector.limit_links(most_connections);
    Ok(Verbs {
        due: any_of(sources.into_iter().flatten())?,
        links: Default::default(),
        by_queue: Default::default(),
        by_call: Default::default(),
        busy: Vec::new(),
        arrivals: Default::default(),
        failed: Vec::new(),
        abandoned: Vec::new(),
        manager: manager.map(|(channel, listener, ..)| (channel, listener)),
        mailbox,
        adapter,
        connector,
        alarm,
        pause: PAUSES[0],
        is_waiting: false,
        next_round: Instant::now(),
        own: None,
        most_connections,
        contact,
        card,
        gids,
        port,
        params: params.clone(),
    })
}
