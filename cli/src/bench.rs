//! `weftline bench`: latency, message rate and bandwidth between two ranks.

use crate::pair::Pair;
use crate::settings::Settings;
use crate::{plot, run};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;
use weftline::{Path, Rank, World};

const SIZES: [usize; 9] = [8, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 1 << 20, 4 << 20];

const BATCH: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Args {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Also draw latency and bandwidth by size
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<std::path::PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Row {
    bytes: usize,
    latency_ns: f64,
    messages_per_second: f64,
    bytes_per_second: f64,
    /// As for an [`Estimate`](crate::statistics::Estimate). The second is that of the bandwidth too.
    latency_spread: f64,
    rate_spread: f64,
}

#[derive(Serialize)]
struct Report {
    path: Vec<Path>,
    rows: Vec<Row>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    if !weftline::raw::is_launched() {
        return run::relaunch(2, &args.settings);
    }
    let mut world = World::init_with(args.settings.config())?;
    ensure!(world.size() == 2, "bench needs exactly 2 ranks, not {}", world.size());
    let leads = world.rank() == Rank(0);
    let peer = Rank(leads.into());
    let peer_address = world.peer_address(peer)?;
    let path = world.context().explain(world.address(), &peer_address).chosen;
    world.barrier()?;

    let progress = if leads { ProgressBar::new(SIZES.len() as u64) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("measuring {msg} {wide_bar} {pos}/{len}")?);
    let print = |line: String| {
        if leads && !args.json { progress.suspend(|| writeln!(std::io::stdout(), "{line}")) } else { Ok(()) }
    };
    let mut labels: Vec<_> = path.iter().map(Path::label).collect();
    labels.sort();
    labels.dedup();
    print(format!(
        "path: {}\n{:>8} {:>14} {:>16} {:>16} {:>14}",
        labels.join(", "),
        "bytes",
        "latency (us)",
        "rate (M msg/s)",
        "bandwidth (GB/s)",
        "spread"
    ))?;

    let (mut pair, mut rows) = (Pair::new(&mut world, BATCH), Vec::new());
    for bytes in SIZES {
        progress.set_message(format!("{bytes} bytes"));
        let row = measure(&mut pair, bytes)?;
        print(format!(
            "{bytes:>8} {:>14.3} {:>16.3} {:>16.3} {:>14}",
            row.latency_ns / 1e3,
            row.messages_per_second / 1e6,
            row.bytes_per_second / 1e9,
            format!("±{:.0}%, ±{:.0}%", 100.0 * row.latency_spread, 100.0 * row.rate_spread)
        ))?;
        rows.push(row);
        progress.inc(1);
    }
    progress.finish_and_clear();
    if let Some(file) = args.plot.filter(|_| leads) {
        let panel = |value: fn(&Row) -> f64| rows.iter().map(|row| (row.bytes as f64, value(row))).collect();
        let svg = plot::svg(&[plot::Series {
            name: labels.join(" + "),
            panels: [panel(|row| row.latency_ns / 1e3), panel(|row| row.bytes_per_second / 1e9)],
        }])?;
        weftline::raw::formats::write_whole(&file, |out| out.write_all(svg.as_bytes()))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    if leads && args.json {
        return crate::print_json(&Report { path, rows });
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(pair: &mut Pair<'_>, bytes: usize) -> Result<Row> {
    let (latency, rate) = (pair.latency(bytes)?, pair.rate(bytes)?);
    Ok(Row {
        bytes,
        latency_ns: latency.value * 1e9,
        messages_per_second: rate.value,
        bytes_per_second: rate.value * bytes as f64,
        latency_spread: latency.spread,
        rate_spread: rate.spread,
    })
}
