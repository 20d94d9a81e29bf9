//! `weftline bench`: latency, message rate and bandwidth between two ranks.

use crate::run;
use crate::settings::Settings;
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use weftline::{Path, Rank, Tag, World};

const SIZES: [usize; 9] = [8, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 1 << 20, 4 << 20];
const BATCHES: usize = 15;
const BATCH: Duration = Duration::from_millis(5);
const DATA: Tag = Tag(0);
const CONTROL: Tag = Tag(1);

#[derive(clap::Args)]
pub struct Args {
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Row {
    bytes: usize,
    latency_ns: f64,
    messages_per_second: f64,
    bytes_per_second: f64,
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
        "path: {}\n{:>8} {:>14} {:>16} {:>16}",
        labels.join(", "),
        "bytes",
        "latency (us)",
        "rate (M msg/s)",
        "bandwidth (GB/s)"
    ))?;

    let (mut pair, mut rows) = (Pair { world, peer, leads }, Vec::new());
    for bytes in SIZES {
        progress.set_message(format!("{bytes} bytes"));
        let row = pair.measure(bytes)?;
        print(format!(
            "{bytes:>8} {:>14.3} {:>16.3} {:>16.3}",
            row.latency_ns / 1e3,
            row.messages_per_second / 1e6,
            row.bytes_per_second / 1e9
        ))?;
        rows.push(row);
        progress.inc(1);
    }
    progress.finish_and_clear();
    if leads && args.json {
        return crate::print_json(&Report { path, rows });
    }
    Ok(ExitCode::SUCCESS)
}

struct Pair {
    world: World,
    peer: Rank,
    leads: bool,
}

impl Pair {
    fn measure(&mut self, bytes: usize) -> Result<Row> {
        let window = if bytes <= 1024 { 64 } else { 16 };
        let outbox: Vec<u8> = (0..window * bytes).map(|at| (at % 251 + 1) as u8).collect();
        let mut inbox = vec![0; outbox.len()];
        let round_trip = self.time(&outbox[..bytes], &mut inbox[..bytes], true, Self::ping_pong)?;
        let burst = self.time(&outbox, &mut inbox, !self.leads, |pair, outbox, inbox| {
            pair.stream(outbox, inbox, bytes)
        })?;
        let messages_per_second = window as f64 / burst;
        Ok(Row {
            bytes,
            latency_ns: round_trip / 2.0 * 1e9,
            messages_per_second,
            bytes_per_second: messages_per_second * bytes as f64,
        })
    }

    fn ping_pong(&mut self, outbox: &[u8], inbox: &mut [u8]) -> weftline::Result<()> {
        if self.leads {
            self.world.send(outbox, self.peer, DATA)?;
        }
        self.world.recv(inbox, self.peer, DATA)?;
        if self.leads { Ok(()) } else { self.world.send(outbox, self.peer, DATA) }
    }

    fn stream(&mut self, outbox: &[u8], inbox: &mut [u8], bytes: usize) -> weftline::Result<()> {
        let (peer, leads) = (self.peer, self.leads);
        self.world.scope(|scope| {
            for (from, into) in outbox.chunks(bytes).zip(inbox.chunks_mut(bytes)) {
                _ = if leads { scope.isend(from, peer, DATA) } else { scope.irecv(into, peer, DATA) };
            }
            Ok(())
        })?;
        if leads {
            self.world.recv::<u8>(&mut [], peer, CONTROL).map(drop)
        } else {
            self.world.send::<u8>(&[], peer, CONTROL)
        }
    }

    /// The median seconds for one round. The data is checked after each batch, outside the timing.
    fn time(
        &mut self,
        outbox: &[u8],
        inbox: &mut [u8],
        receives: bool,
        mut round: impl FnMut(&mut Self, &[u8], &mut [u8]) -> weftline::Result<()>,
    ) -> Result<f64> {
        const WARM_UP: usize = 3;
        let (mut rounds, mut samples) = ([2_u64], Vec::new());
        for batch in 0..WARM_UP + BATCHES {
            inbox.fill(0);
            self.world.barrier()?;
            let began = Instant::now();
            (0..rounds[0]).try_for_each(|_| round(self, outbox, inbox))?;
            let each = began.elapsed().as_secs_f64() / rounds[0] as f64;
            ensure!(!receives || inbox == outbox, "rank {} received wrong bytes", self.world.rank());
            if batch >= WARM_UP {
                samples.push(each);
            } else if self.leads {
                rounds = [1 + (BATCH.as_secs_f64() / each) as u64];
                self.world.send(&rounds, self.peer, CONTROL)?;
            } else {
                self.world.recv(&mut rounds, self.peer, CONTROL)?;
            }
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[BATCHES / 2])
    }
}
