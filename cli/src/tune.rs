//! `weftline tune`: this host's crossovers and module costs, as a parameter file.

use crate::pair::Pair;
use crate::run;
use crate::settings::Settings;
use anyhow::{Context as _, Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use weftline::raw::formats::write_whole;
use weftline::{Address, Candidate, Context, Rank, Tag, World};

/// Enough for a steady median, and short enough for a dozen rails in half a minute.
const BATCH: Duration = Duration::from_millis(1);
const SIZES: [usize; 7] = [4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10];
const LARGE: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Write the parameter file here instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the values as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Tuned {
    name: String,
    value: String,
    reason: String,
}

struct Tuner<'a> {
    world: World,
    settings: &'a Settings,
    found: Vec<Tuned>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    if !weftline::raw::is_launched() {
        return run::relaunch(2, &args.settings);
    }
    let world = World::init_with(args.settings.config())?;
    ensure!(world.size() == 2, "tune needs exactly 2 ranks, not {}", world.size());
    let (leads, mut tuner) =
        (world.rank() == Rank(0), Tuner { world, settings: &args.settings, found: Vec::new() });
    let progress = if leads { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    progress.enable_steady_tick(Duration::from_millis(200));
    let mut rails = tuner.rails()?;
    rails.sort_by_key(|rail| rail.component.clone());
    for rails in rails.chunk_by(|a, b| a.component == b.component) {
        progress.set_message(format!("measuring {}", rails[0].component));
        rails.iter().try_for_each(|rail| tuner.rate(rail))?;
        tuner.find_eager_limit(&rails[0])?;
    }
    progress.finish_and_clear();
    if !leads {
        return Ok(ExitCode::SUCCESS);
    }
    let write = |out: &mut dyn Write| {
        writeln!(
            out,
            "# Measured by weftline tune. Use it with --tune FILE, or as ~/.weftline/mca-params.conf."
        )?;
        tuner
            .found
            .iter()
            .try_for_each(|Tuned { name, value, reason }| writeln!(out, "\n# {reason}\n{name} = {value}"))
    };
    match &args.output {
        Some(path) => write_whole(path, write).with_context(|| format!("cannot write {}", path.display()))?,
        None if !args.json => write(&mut std::io::stdout())?,
        None => {}
    }
    if args.json { crate::print_json(&tuner.found) } else { Ok(ExitCode::SUCCESS) }
}

impl Tuner<'_> {
    /// A new worker at each end with these values.
    fn with<T>(
        &mut self,
        values: &[(String, String)],
        action: impl FnOnce(&mut Pair<'_>) -> Result<T>,
    ) -> Result<T> {
        let config =
            values.iter().fold(self.settings.config(), |config, (name, value)| config.set(name, value));
        let (mut worker, peer) =
            (Context::new(config)?.worker(self.world.rank())?, Rank(1 - self.world.rank().0));
        self.world.bsend(worker.address().as_bytes(), peer, Tag(0))?;
        worker.add_peer(Address::from_bytes(&self.world.recv_vec(peer, Tag(0))?.0)?)?;
        action(&mut Pair::new(&mut worker, BATCH))
    }

    /// Both ends get the same list. Within one host, every interface leads through the same kernel.
    fn rails(&mut self) -> Result<Vec<Candidate>> {
        let all = self.with(&[], |pair| {
            let [ours, theirs] = [0, 1].map(|rank| pair.worker.peer_address(Rank(rank)));
            Ok(pair.worker.context().explain(&ours?, &theirs?).candidates)
        })?;
        let is_local = all.iter().any(|rail| rail.component == "sm" && rail.score.is_some());
        let is_wanted = |rail: &Candidate| {
            rail.framework == "btl"
                && rail.score.is_some()
                && !(is_local && rail.component == "tcp" && rail.rail.as_deref() != Some("lo"))
        };
        Ok(all.into_iter().filter(is_wanted).collect())
    }

    fn parameter(rail: &Candidate, what: &str) -> String {
        let own = rail.rail.as_ref().filter(|name| **name != rail.component);
        format!(
            "btl_{}_{what}{}",
            rail.component,
            own.map(|name| format!("_{}", name.to_ascii_lowercase().replace(':', "_"))).unwrap_or_default()
        )
    }

    /// The values that put one rail above all others.
    fn only(rail: &Candidate) -> Vec<(String, String)> {
        vec![(Self::parameter(rail, "exclusivity"), u32::MAX.to_string())]
    }

    fn rate(&mut self, rail: &Candidate) -> Result<()> {
        let (seconds, rate) =
            self.with(&Self::only(rail), |pair| Ok((pair.latency(8)?, pair.rate(LARGE)?)))?;
        let figures = [
            ("latency", format!("{:.0}ns", seconds * 1e9), "half a round trip of 8 bytes"),
            (
                "bandwidth",
                format!("{:.0}", (rate * LARGE as f64 * 8e-6).max(1.0)),
                "Mbit/s in messages of 1 MiB",
            ),
        ];
        self.found.extend(figures.map(|(what, value, how)| Tuned {
            name: Self::parameter(rail, what),
            value,
            reason: format!("{}: {how}", rail.label()),
        }));
        Ok(())
    }

    /// The limit under which the sizes together lose least, in latency and in rate, against their faster protocol.
    fn find_eager_limit(&mut self, rail: &Candidate) -> Result<()> {
        let name = format!("btl_{}_eager_limit", rail.component);
        if self.world.context().registry().find(&name).is_err() {
            return Ok(());
        }
        let [eager, offered] = ["1m", "0"].map(|limit| {
            let values = [Self::only(rail), vec![(name.clone(), limit.into())]].concat();
            self.with(&values, |pair| {
                SIZES
                    .iter()
                    .map(|&bytes| Ok((pair.latency(bytes)? / pair.rate(bytes)?).ln()))
                    .collect::<Result<Vec<_>>>()
            })
        });
        let gains = offered?.into_iter().zip(eager?).scan(0.0_f64, |sum, (offered, eager)| {
            *sum += offered - eager;
            Some(*sum)
        });
        let limit = gains.zip(SIZES).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(SIZES[0], |(_, bytes)| bytes);
        let reason =
            format!("{}: up to this size, sending at once beats waiting for the receive", rail.label());
        self.found.push(Tuned { name, value: format!("{}k", limit >> 10), reason });
        Ok(())
    }
}
