//! `weftline selftest`: checks every transport between the ranks of a job, on the real devices.

mod checks;
pub mod findings;
mod paths;
mod plan;

use crate::run;
use crate::settings::JobSettings;
use anyhow::{Context as _, Result, ensure};
use findings::{Finding, Host};
use paths::Path;
use serde::Serialize;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use weftline::raw::{Level, Origin};
use weftline::{Context, Rank, World};

#[derive(clap::Args)]
pub struct Args {
    /// The number of ranks to start on this host, unless a launcher has started this command
    #[arg(short = 'n', long, value_name = "N", default_value_t = 2, value_parser = run::rank_count())]
    ranks: u32,
    /// Where rank 0 writes the results
    #[arg(short, long, value_name = "FILE", default_value = "weftline-selftest.json")]
    output: PathBuf,
    /// Print the results file's JSON instead of the summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: JobSettings,
}

#[derive(Default, Serialize)]
struct Report {
    version: u32,
    release: &'static str,
    ranks: u32,
    passed: bool,
    findings: Vec<Finding>,
    hosts: Vec<Host>,
    paths: Vec<Path>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    if !weftline::raw::is_launched() {
        return run::relaunch(args.ranks, &args.settings.own);
    }
    // Any setting of the user's is stronger.
    let weakest = Origin::new(Level::Inherited, "weftline selftest");
    let config = args.settings.config().open_network().set_from("pml_peer_timeout", "10s", weakest);
    let mut world = World::init_with(config)?;
    ensure!(world.size() > 1, "selftest needs at least 2 ranks; start it with a launcher, or with -n 2");
    let mut report =
        Report { version: 1, release: env!("CARGO_PKG_VERSION"), ranks: world.size(), ..Report::default() };
    let outcome = take_part(&mut world, &mut report);
    // A launcher would end rank 0 at another's failure, before it has written the file.
    if world.rank() != Rank(0) {
        outcome.unwrap_or_else(|error| eprintln!("weftline: rank {}: {error:#}", world.rank()));
        return Ok(ExitCode::SUCCESS);
    }
    let lost = outcome
        .err()
        .map(|error| Finding { is_failure: true, text: format!("the test could not go on: {error:#}") });
    report.findings.extend(lost.into_iter().chain(findings::of_paths(&report.paths)));
    report.findings.extend(findings::of_mtus(&report.hosts));
    report.passed = report.findings.iter().all(|finding| !finding.is_failure);
    if args.json {
        crate::print_json(&report)?;
    } else {
        print(&report, &args.output)?;
    }
    weftline::raw::formats::write_whole(&args.output, |out| Ok(serde_json::to_writer_pretty(out, &report)?))
        .with_context(|| {
            format!("cannot write {}; name another file with --output", args.output.display())
        })?;
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn describe_host(context: &Context, name: String) -> Result<Host> {
    let ports = context.ports()?.unwrap_or_default();
    Ok(Host { name, ports: ports.iter().map(serde_json::to_value).collect::<Result<_, _>>()? })
}

/// On rank 0, the report ends up with everyone's results.
fn take_part(world: &mut World, report: &mut Report) -> Result<()> {
    let (rank, host) = (world.rank(), world.address().profile().host);
    let (mut hasher, mut host_of_rank) = (DefaultHasher::new(), vec![0; world.size() as usize]);
    (host.boot, host.network).hash(&mut hasher);
    world.group()?.allgather(world, &[hasher.finish()], &mut host_of_rank)?;
    if !host_of_rank[..rank.0 as usize].contains(&hasher.finish()) {
        report.hosts.push(describe_host(world.context(), host.name)?);
    }
    for meeting in plan::meetings(&host_of_rank).into_iter().filter(|meeting| meeting.ranks.contains(&rank.0))
    {
        let paths = paths::meet(world, meeting)?;
        report.paths.extend(paths.into_iter().filter(|_| meeting.ranks[0] == rank.0));
    }
    if rank != Rank(0) {
        paths::send(world, &(&report.hosts, &report.paths), Rank(0))?;
    }
    for other in (1..world.size()).filter(|_| rank == Rank(0)) {
        let (hosts, paths): (Vec<Host>, Vec<Path>) = paths::receive(world, Rank(other))?;
        report.hosts.extend(hosts);
        report.paths.extend(paths);
    }
    checks::collectives(world).context("in the collectives of all ranks")
}

fn print(report: &Report, file: &std::path::Path) -> Result<()> {
    let mut lines = vec![format!("ranks: {}, hosts: {}", report.ranks, report.hosts.len())];
    for (kind, speed) in findings::usual_speeds(&report.paths) {
        let alike = report.paths.iter().filter(|path| findings::kind(path) == kind && path.speed.is_some());
        let ports = BTreeSet::from_iter(alike.clone().map(|path| &*path.ends[0].port));
        let (ports, place) =
            (Vec::from_iter(ports).join(", "), if kind.1 { "within a host" } else { "between hosts" });
        lines.push(format!(
            "{ports} {place}: {} correct, at a median of {}",
            alike.count(),
            findings::describe(speed)
        ));
    }
    for Finding { is_failure, text } in &report.findings {
        lines.push(format!(
            "{}: {}",
            if *is_failure { "FAILURE" } else { "warning" },
            text.replace('\n', "\n    ")
        ));
    }
    lines.push(format!(
        "{}; every path is in {}",
        if report.passed { "passed" } else { "FAILED" },
        file.display()
    ));
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}
