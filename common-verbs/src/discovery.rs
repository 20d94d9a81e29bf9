//! The rules, applied to this host's devices under the user's parameters.

use crate::device::{self, Device};
use crate::rules::{self, NoPorts, Query, Survey};
use std::path::Path;
use weftline_mca_params::{Declaration, Error, Kind, Registry};
use weftline_opal::placement::Seat;
use weftline_opal::{Card, Environment};

const INCLUDE: &str = "btl_verbs_if_include";
const EXCLUDE: &str = "btl_verbs_if_exclude";
const PLACEMENT: &str = "common_verbs_placement";
const WARN: &str = "common_verbs_warn_nonexistent_if";

/// Declares the parameters that bind every user of verbs ports, unless another of them has.
pub fn declare(params: &mut Registry) -> Result<(), Error> {
    if params.has_owner("common_verbs") {
        return Ok(());
    }
    let kind = Kind::List { check: |item| rules::parse_item(item).map(drop) };
    for (name, role) in [(INCLUDE, "to use, and no others"), (EXCLUDE, "not to use")] {
        let help = format!("The RDMA devices (mlx5_0) and ports (mlx5_0:1) {role}.");
        params.declare(Declaration::new("btl_verbs", name, kind.clone(), "", &help))?;
    }
    let help = "Whether each rank prefers the adapter nearest to its cores. Turn it off if equal adapters are on separate fabrics with one subnet prefix.";
    params.declare(Declaration::new("common_verbs", PLACEMENT, Kind::Boolean, "true", help))?;
    let help = "Whether to warn when btl_verbs_if_include or btl_verbs_if_exclude names a device or port that this host does not have.";
    params.declare(Declaration::new("common_verbs", WARN, Kind::Boolean, "true", help))
}

/// A query with the user's lists, and no other filter.
pub fn query(params: &Registry) -> Result<Query, Error> {
    Ok(Query { include: params.get(INCLUDE)?, exclude: params.get(EXCLUDE)?, ..Query::default() })
}

/// Places adapters for this rank, unless that is turned off. Each has its name in sysfs, and a card.
pub fn place(env: &Environment<'_>, adapters: &mut [(&str, &mut Card)]) {
    if env.params.get(PLACEMENT) == Ok(false) {
        return;
    }
    let folder = |name: &str| {
        Path::new(if name.starts_with("cxi") { "/sys/class/cxi" } else { "/sys/class/infiniband" }).join(name)
    };
    let folders: Vec<_> = adapters.iter().map(|(name, _)| folder(name)).collect();
    let kinds = adapters.iter().map(|(_, card)| (card.dialect.clone(), card.latency_ns, card.bandwidth_mbps));
    let described: Vec<_> = folders.iter().map(|folder| &**folder).zip(kinds).collect();
    for ((_, card), placement) in adapters.iter_mut().zip(Seat::here(env.runtime.job.rank).place(&described))
    {
        card.placement = placement;
    }
}

/// Judges this host's ports.
pub fn discover(env: &Environment<'_>, query: &Query) -> Result<Survey<Device>, NoPorts> {
    let survey = device::with_list(|devices| rules::survey(query, devices)).map_err(NoPorts::Library)??;
    for finding in &survey.findings {
        let verdict = finding.verdict.as_ref().err().map_or("usable", String::as_str);
        slog::info!(env.log, "examined {}: {verdict}", finding.name);
    }
    if !survey.unmatched.is_empty() && env.params.get(WARN) == Ok(true) {
        let here: Vec<_> = survey.findings.iter().map(|finding| finding.name.as_str()).collect();
        env.runtime.diagnostics.warn(format_args!(
            "{} names {}, which {} does not have\n  here are: {}\n  set {WARN} to 0 to silence this warning",
            if query.include.is_empty() { EXCLUDE } else { INCLUDE },
            survey.unmatched.join(", "),
            env.runtime.host.name,
            here.join(", ")
        ));
    }
    Ok(survey)
}
