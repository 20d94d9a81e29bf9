//! `weftline tune`: this host's crossovers and module costs, as a parameter file.

use crate::pair::Pair;
use crate::run;
use crate::settings::Settings;
use crate::statistics::Estimate;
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
    /// What is no better than the default beyond the noise.
    left: Vec<Tuned>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    if !weftline::raw::is_launched() {
        return run::relaunch(2, &args.settings);
    }
    let world = World::init_with(args.settings.config())?;
    ensure!(world.size() == 2, "tune needs exactly 2 ranks, not {}", world.size());
    let (leads, mut tuner) = (
        world.rank() == Rank(0),
        Tuner { world, settings: &args.settings, found: Vec::new(), left: Vec::new() },
    );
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
        for Tuned { name, value, reason } in &tuner.found {
            writeln!(out, "\n# {reason}\n{name} = {value}")?;
        }
        for Tuned { name, value, reason } in &tuner.left {
            writeln!(
                out,
                "\n# {reason}. The difference from the default is within the noise, so the default stays.\n# {name} = {value}"
            )?;
        }
        Ok(())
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

    fn note(&mut self, is_beyond_noise: bool, tuned: Tuned) {
        if is_beyond_noise { &mut self.found } else { &mut self.left }.push(tuned);
    }

    fn rate(&mut self, rail: &Candidate) -> Result<()> {
        let (seconds, rate) =
            self.with(&Self::only(rail), |pair| Ok((pair.latency(8)?, pair.rate(LARGE)?)))?;
        let (latency, bandwidth) =
            (seconds.map(|seconds| seconds * 1e9), rate.map(|rate| (rate * LARGE as f64 * 8e-6).max(1.0)));
        for (what, measured, unit, assumed, how) in [
            ("latency", latency, "ns", rail.score, "half a round trip of 8 bytes"),
            ("bandwidth", bandwidth, "", rail.bandwidth_mbps.map(f64::from), "Mbit/s in messages of 1 MiB"),
        ] {
            let differs =
                assumed.is_none_or(|assumed| (measured.value / assumed).ln().abs() > noise(measured.spread));
            let reason = format!("{}: {how}, {}", rail.label(), measured.percent());
            self.note(
                differs,
                Tuned {
                    name: Self::parameter(rail, what),
                    value: format!("{:.0}{unit}", measured.value),
                    reason,
                },
            );
        }
        Ok(())
    }

    /// For each size, the latency over the rate, with its spread.
    fn costs(&mut self, rail: &Candidate, limit: Option<(&str, String)>) -> Result<Vec<Estimate>> {
        let values: Vec<_> =
            Self::only(rail).into_iter().chain(limit.map(|(name, value)| (name.into(), value))).collect();
        self.with(&values, |pair| {
            let cost = |&bytes| {
                let (latency, rate) = (pair.latency(bytes)?, pair.rate(bytes)?);
                Ok(Estimate { value: latency.value / rate.value, spread: latency.spread + rate.spread })
            };
            SIZES.iter().map(cost).collect()
        })
    }

    /// The limit under which the sizes together lose least, in latency and in rate, against their faster protocol. It is then
    /// raced against the default, since the best of several noisy figures flatters itself.
    fn find_eager_limit(&mut self, rail: &Candidate) -> Result<()> {
        let name = format!("btl_{}_eager_limit", rail.component);
        if self.world.context().registry().find(&name).is_err() {
            return Ok(());
        }
        let (eager, offered) =
            (self.costs(rail, Some((&name, "1m".into())))?, self.costs(rail, Some((&name, "0".into())))?);
        let gains = offered.into_iter().zip(eager).scan(0.0_f64, |sum, (offered, eager)| {
            *sum += (offered.value / eager.value).ln();
            Some(*sum)
        });
        let mut limit =
            [gains.zip(SIZES).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(SIZES[0], |(_, bytes)| bytes)];
        self.world.group()?.broadcast(&mut self.world, &mut limit, Rank(0))?;
        let value = format!("{}k", limit[0] >> 10);

        let (tuned, default) = (self.costs(rail, Some((&name, value.clone())))?, self.costs(rail, None)?);
        // A cost has two figures, and there is one for each size.
        let mean = |each: fn(&Estimate, &Estimate) -> f64| {
            tuned.iter().zip(&default).map(|(a, b)| each(a, b)).sum::<f64>() / (2 * SIZES.len()) as f64
        };
        let (gain, spread) = (
            mean(|tuned, default| (default.value / tuned.value).ln()),
            mean(|a, b| (a.spread + b.spread) / 2.0),
        );
        let reason = format!(
            "{}: sending eagerly up to this size gains {:.0}% ±{:.0}% over the default",
            rail.label(),
            100.0 * gain.exp_m1(),
            100.0 * spread
        );
        self.note(gain > noise(spread), Tuned { name, value, reason });
        Ok(())
    }
}

/// The least relative difference that counts. Two runs differ by more than the batches of one do.
fn noise(spread: f64) -> f64 {
    (2.0 * spread).max(0.05)
}
