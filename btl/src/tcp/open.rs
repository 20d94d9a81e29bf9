//! The parameters of `tcp`, and opening a module for each interface.

use super::listener::Listener;
use super::socket;
use super::stream::Scratch;
use super::{FLUSH_DELAYS, Tcp};
use crate::{Bytes, Environment, Module, ParamError, Registry, Unavailable, params};

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use weftline_opal::connector::{Connector, Policy};
use weftline_opal::interfaces::{self, Interface};
use weftline_opal::{Alarm, any_of};

params! {
    struct Params: "btl_tcp" {
        /// The lowest port to listen on, for IPv6 too. With 0, the kernel picks any.
        port_min_v4: u16 = "0";
        /// How many ports may be used, starting at btl_tcp_port_min_v4. Each rank on a host needs one.
        port_range_v4: u32 = "65536", in 1..=65536;
        /// Largest message sent without waiting for its receive.
        eager_limit: Bytes = "128k", in 0..=1 << 20;
        /// How long to try to connect to a peer over one interface before trying the next.
        connect_timeout: Duration = "4s";
        /// How long the peer's kernel may leave a connection unanswered before the rail counts as failed: 2s to a day.
        silence_timeout: Duration = "4s";
        /// The most connection attempts in progress at once on one interface. 0 means no limit.
        connect_window: u32 = "32";
        /// The most connection attempts in progress at once from one interface to one host. 0 means no limit.
        connect_window_per_host: u32 = "8";
    }
}

/// Privacy extensions can give an interface dozens, and a peer needs one of each family.
const MOST_ADDRESSES: usize = 4;

pub fn declare(params: &mut Registry) -> Result<(), ParamError> {
    interfaces::declare(params)?;
    Params::declare(params)
}

pub fn open(env: &Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    Ok(modules(env)?.into_iter().map(|module| Box::new(module) as _).collect())
}

pub(super) fn modules(env: &Environment<'_>) -> Result<Vec<Tcp>, Unavailable> {
    env.require_network()?;
    let (mut params, all) = (Params::read(env.params)?, interfaces::all()?);
    let silence = params.silence_timeout.clamp(Duration::from_secs(2), Duration::from_secs(86_400));
    if std::mem::replace(&mut params.silence_timeout, silence) != silence {
        env.runtime
            .diagnostics
            .warn(format_args!("btl_tcp_silence_timeout must be from 2s to a day, so {silence:?} is used"));
    }
    let mut modules = Vec::new();
    for interface in interfaces::allowed(env, &all)? {
        modules.extend(module(env, &params, interface, &all)?);
    }
    if modules.is_empty() {
        return Err(Unavailable::Unusable(
            "no interface is up, has an address, and is allowed by btl_tcp_if_exclude".into(),
        ));
    }
    Ok(modules)
}

fn module(
    env: &Environment<'_>,
    params: &Params,
    mut interface: Interface,
    all: &[Interface],
) -> Result<Option<Tcp>, Unavailable> {
    let first = params.port_min_v4;
    let last = if first == 0 {
        0
    } else {
        u16::try_from(u32::from(first) + params.port_range_v4 - 1).unwrap_or(u16::MAX)
    };
    let mut listeners = Vec::new();
    for address in std::mem::take(&mut interface.addresses).into_iter().take(MOST_ADDRESSES) {
        match socket::listen(address.addr(), first..=last) {
            Ok(listener) => {
                listeners.push(listener);
                interface.addresses.push(address);
            }
            Err(error)
                if first != 0
                    && matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) =>
            {
                return Err(Unavailable::Misconfigured(format!(
                    "cannot listen on any port from {first} to {last} at {} on {}: {error}\n  \
                     each rank on a host needs its own port; change btl_tcp_port_min_v4 or btl_tcp_port_range_v4",
                    address.addr(),
                    env.runtime.host.name
                )));
            }
            Err(error) if weftline_opal::limits::is_limit(&error) => return Err(error.into()),
            Err(error) => slog::info!(env.log, "rejected {address} of {}: {error}", interface.name),
        }
    }
    if listeners.is_empty() {
        return Ok(None);
    }
    let (alarm, silence) = (Alarm::new()?, params.silence_timeout);
    let policy = Policy {
        window: params.connect_window as usize,
        target_window: params.connect_window_per_host as usize,
        timeout: params.connect_timeout,
        // The kernel repeats an unanswered call itself.
        attempts: 1,
        is_connectionless: false,
    };
    Ok(Some(Tcp {
        links: Default::default(),
        connections: 0,
        last_read: None,
        busy: Vec::new(),
        newcomers: Vec::new(),
        failed: Vec::new(),
        last_write: None,
        flush_delay: FLUSH_DELAYS[0],
        next_round: Instant::now(),
        silence,
        diagnostics: env.runtime.diagnostics.clone(),
        events: env.runtime.events.clone(),
        scratch: Scratch::new(),
        epoll: any_of([])?,
        listener: Listener::new(listeners, alarm.as_fd(), silence)?,
        alarm,
        connector: Connector::new(policy, Instant::now()),
        own: None,
        interface,
        host: env.runtime.host.clone(),
        host_addresses: all
            .iter()
            .flat_map(|interface| &interface.addresses)
            .map(|address| address.addr())
            .collect(),
        eager_limit: params.eager_limit.get(),
    }))
}
