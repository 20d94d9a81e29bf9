//! `weftline run`: a launcher for one host.

mod output;
mod pmi;
mod spawn;
mod supervise;

use crate::settings::Settings;
use anyhow::{Context as _, Result};
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc;
use weftline::{Context, Job};

/// As many as `sm` has bells for.
const MOST_RANKS: i64 = 4095;

pub fn rank_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=MOST_RANKS)
}

#[derive(clap::Args)]
pub struct Args {
    /// The number of ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = rank_count())]
    ranks: u32,
    /// Don't pin each rank to its own processors
    #[arg(long)]
    no_pin: bool,
    #[command(flatten)]
    settings: Settings,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

/// What to start.
pub struct Plan<'a> {
    pub ranks: u32,
    pub pin: bool,
    /// Whether ranks write straight to our output, which suits a job in which only one of them prints.
    pub share_output: bool,
    pub settings: &'a Settings,
    pub program: &'a [OsString],
}

pub fn main(args: Args) -> Result<ExitCode> {
    launch(&Plan {
        ranks: args.ranks,
        pin: !args.no_pin,
        share_output: false,
        settings: &args.settings,
        program: &args.program,
    })
}

/// Runs this very command again as the ranks of a job.
pub fn relaunch(ranks: u32, settings: &Settings) -> Result<ExitCode> {
    let program: Vec<_> =
        [std::env::current_exe()?.into()].into_iter().chain(std::env::args_os().skip(1)).collect();
    launch(&Plan { ranks, pin: true, share_output: true, settings, program: &program })
}

fn launch(plan: &Plan<'_>) -> Result<ExitCode> {
    let mut job = Job::default();
    job.name = format!("weftline-{}-{}", std::process::id(), std::time::UNIX_EPOCH.elapsed()?.as_nanos());
    // Mistakes in parameters are reported here, once, rather than by every rank.
    Context::new(plan.settings.config().job(job.clone()))?;

    let (events, inbox) = mpsc::channel();
    supervise::forward_signals(events.clone()).context("cannot watch for signals")?;
    let started = spawn::ranks(plan)?;
    std::thread::spawn(move || pmi::serve(&job.name, started.sockets, &events));
    let status = supervise::until_done(started.children, &inbox);
    started.output.finish();
    Ok(ExitCode::from(status))
}
