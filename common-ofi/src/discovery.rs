//! The rules, applied to this host's providers under the user's parameters.

use crate::provider::{self, Info};
use crate::rules::Policy;
use crate::{Hub, Need, Traits};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;
use weftline_mca_params::{ComponentList, Error, Registry, params};
use weftline_opal::{Environment, Reach, Unavailable, interfaces, memory, process};

params! {
    struct Params: "common_ofi" {
        /// The libfabric providers to use, and no others, separated by commas. A core provider's name matches its
        /// layered forms too: tcp matches tcp;ofi_rxm.
        provider_include: String = "";
        /// The libfabric providers not to use.
        provider_exclude: String = "";
        /// How long to wait for a running peer to answer a connection request through libfabric.
        connect_timeout: Duration = "20s";
        /// How many of a host's equal EFA, Slingshot or Omni-Path adapters each rank opens, nearest first. Each one
        /// uses a hardware context.
        adapters: u32 = "1", in 1..=64;
    }
}

/// Declares the parameters that bind every user of libfabric, unless another of them has.
pub fn declare(params: &mut Registry) -> Result<(), Error> {
    interfaces::declare(params)?;
    weftline_common_verbs::declare(params)?;
    memory::declare(params)?;
    if params.has_owner("common_ofi") { Ok(()) } else { Params::declare(params) }
}

fn has_adapter(class: &str) -> bool {
    std::fs::read_dir(format!("/sys/class/{class}")).is_ok_and(|mut all| all.next().is_some())
}

/// Opens an endpoint on each usable domain, but only on the nearest of those that have few contexts.
pub fn open<P>(env: &Environment<'_>, need: Need) -> Result<Vec<Hub<P>>, Unavailable> {
    env.require_network()?;
    let params = Params::read(env.params)?;
    let is_wanted = env.is_asked_for || !params.provider_include.is_empty();
    // Loading libfabric takes a fifth of a second, which is wasted where the kernel shows no adapter.
    if !is_wanted && !has_adapter("infiniband") && !has_adapter("cxi") {
        return Err(Unavailable::Unusable(
            "this host has no adapter that needs libfabric; name ofi in btl or mtl to use it anyway".into(),
        ));
    }
    process::preserving_process_state(|| open_all(env, need, &params, is_wanted)).inspect_err(|why| {
        if is_wanted && !env.is_asked_for {
            env.runtime.diagnostics.warn(format_args!(
                "common_ofi_provider_include is set, but on {}: {why}",
                env.runtime.host.name
            ));
        }
    })
}

fn open_all<P>(
    env: &Environment<'_>,
    need: Need,
    params: &Params,
    takes_all: bool,
) -> Result<Vec<Hub<P>>, Unavailable> {
    if has_adapter("cxi") {
        crate::variables::prepare_slingshot();
    }
    let library = provider::load().map_err(Unavailable::Unusable)?;
    let (offers, infos): (Vec<Traits>, Vec<Info>) = provider::list(library, Some(need)).into_iter().unzip();
    let policy = policy(env, params, takes_all)?;
    let (mut hubs, mut reasons) = (Vec::new(), BTreeSet::new());
    let mut domains: Vec<_> = policy.judge(&offers, need).into_iter().zip(&offers).zip(infos).collect();
    let usable =
        domains.iter_mut().filter_map(|((verdict, offer), _)| Some((offer.device(), verdict.as_mut().ok()?)));
    let mut adapters: Vec<_> =
        usable.filter(|(_, card)| matches!(card.reach, Reach::Rdma(_) | Reach::Fabric(_))).collect();
    weftline_common_verbs::place(env, &mut adapters);
    domains.sort_by_key(|((verdict, _), _)| verdict.as_ref().ok().map(|card| card.placement));
    for ((verdict, offer), info) in domains {
        let opened = verdict.and_then(|card| {
            let equals = hubs.iter().filter(|hub: &&Hub<P>| hub.traits().provider == offer.provider).count();
            if matches!(card.reach, Reach::Fabric(_)) && equals >= params.adapters as usize {
                return Err("a nearer adapter is open; raise common_ofi_adapters to open more".into());
            }
            let probe_host = probe_host(&card.reach, &policy);
            let mut hub = Hub::open(env, (offer.clone(), info), card, probe_host, params.connect_timeout)
                .map_err(|error| format!("it cannot be opened: {error}"))?;
            if need == Need::Reads || hub.can_claim() {
                Ok(hub)
            } else {
                Err("this release of the provider cannot peek at messages (FI_PEEK), which probes need"
                    .into())
            }
        });
        slog::info!(
            env.log,
            "examined {} on {}: {}",
            offer.provider,
            offer.domain,
            opened.as_ref().err().map_or("usable", |why| why)
        );
        match opened {
            Ok(hub) => hubs.push(hub),
            Err(why) if policy.objection(offer).is_none() => {
                _ = reasons.insert(format!("{}:{}: {why}", offer.core(), offer.domain))
            }
            Err(_) => {}
        }
    }
    if !hubs.is_empty() {
        return Ok(hubs);
    }
    let here: BTreeSet<String> =
        provider::list(library, None).iter().map(|(offer, _)| offer.core().into()).collect();
    for name in policy
        .include
        .iter()
        .filter(|name| !offers.iter().any(|offer| offer.core() == *name || offer.provider == **name))
    {
        reasons.insert(match (here.contains(name), need) {
            (false, _) => format!("there is no provider {name:?}"),
            (true, Need::Reads) => format!("{name} lacks ordered, reliable datagrams with remote reads"),
            (true, Need::Tags) => format!("{name} lacks ordered, tagged messages with completion data"),
        });
    }
    reasons.extend(
        reasons
            .is_empty()
            .then(|| "the common_ofi_provider parameters and FI_PROVIDER leave no suitable provider".into()),
    );
    let [reasons, here] = [(reasons, "; "), (here, ", ")].map(|(set, glue)| Vec::from_iter(set).join(glue));
    Err(Unavailable::Unusable(format!(
        "no provider is usable ({reasons}); {} has: {here}",
        provider::release(library)
    )))
}

fn policy(env: &Environment<'_>, params: &Params, takes_all: bool) -> Result<Policy, Unavailable> {
    let names = |list: &str| {
        list.split(',').map(|name| name.trim().to_ascii_lowercase()).filter(|name| !name.is_empty()).collect()
    };
    let all = interfaces::all()?;
    let survey = weftline_common_verbs::discover(env, &weftline_common_verbs::query(env.params)?);
    let ports = survey.into_iter().flat_map(|survey| survey.findings).map(|finding| {
        let device = finding.name.split(':').next().unwrap_or_default().into();
        (device, finding.verdict.map(|_| finding.port.unwrap_or_default()))
    });
    Ok(Policy {
        include: names(&params.provider_include),
        exclude: names(&params.provider_exclude),
        takes_all,
        expects_matcher: !env.is_asked_for
            && env.params.get::<ComponentList>("mtl").is_ok_and(|list| list.allows("ofi")),
        interfaces: interfaces::allowed(env, &all)?,
        interface_names: all.into_iter().map(|interface| interface.name).collect(),
        ports: ports.collect(),
    })
}

/// The address at which peers can tell that this process lives, if there is one that they may use.
fn probe_host(reach: &Reach, policy: &Policy) -> Option<IpAddr> {
    let addresses = match reach {
        Reach::Host => return Some(Ipv4Addr::LOCALHOST.into()),
        Reach::Ip { addresses, .. } => addresses,
        _ => {
            &policy
                .interfaces
                .iter()
                .find(|interface| !interface.is_loopback() && !interface.is_bridge)?
                .addresses
        }
    };
    addresses.first().map(|address| address.addr())
}
