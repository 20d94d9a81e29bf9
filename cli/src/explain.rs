//! `weftline explain`: the paths between the ranks of a job, and why they were chosen.

use crate::run;
use crate::settings::JobSettings;
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use weftline::{Rank, World};

#[derive(clap::Args)]
pub struct Args {
    /// The number of ranks to start on this host, unless a launcher has started this command
    #[arg(short = 'n', long, value_name = "N", default_value_t = 2, value_parser = run::rank_count())]
    ranks: u32,
    /// Print every pair as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: JobSettings,
}

/// It sends no message, so it also works for a job whose ranks cannot reach each other.
pub fn main(args: Args) -> Result<ExitCode> {
    if !weftline::raw::is_launched() {
        return run::relaunch(args.ranks, &args.settings.own);
    }
    let mut world = World::init_with(args.settings.config())?;

    if world.rank() != Rank(0) {
        return Ok(ExitCode::SUCCESS);
    }
    let addresses = world.addresses()?;
    if args.json {
        let context = world.context();
        let pairs =
            addresses.iter().flat_map(|from| addresses.iter().map(move |to| context.explain(from, to)));
        return crate::print_json(&pairs.collect::<Vec<_>>());
    }
    std::io::stdout().write_all(weftline::raw::describe_job(world.context(), &addresses).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
