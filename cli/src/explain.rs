//! `weftline explain`: the paths between the ranks of a job, or the algorithms of a collective, and why they were chosen.

use crate::run;
use crate::settings::JobSettings;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::io::Write;
use std::process::ExitCode;
use weftline::raw::coll::schedule;
use weftline::raw::{Kind, Value};
use weftline::{Rank, World};

#[derive(clap::Args)]
pub struct Args {
    /// The number of ranks to start on this host, unless a launcher has started this command
    #[arg(short = 'n', long, value_name = "N", default_value_t = 2, value_parser = run::rank_count())]
    ranks: u32,
    /// Show which algorithms this collective would use over all ranks, instead of the paths
    #[arg(long, value_name = "NAME", value_parser = collective())]
    collective: Option<schedule::Kind>,
    /// The size for --collective: of the whole buffer, or of one rank's block where each rank has one
    #[arg(long, value_name = "SIZE", default_value = "8", requires = "collective", value_parser = size)]
    bytes: usize,
    /// Print every pair of ranks, or with --collective every choice of algorithm, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: JobSettings,
}

fn collective() -> impl TypedValueParser<Value = schedule::Kind> {
    let named =
        |name: String| schedule::Kind::NAMED.into_iter().find(|(own, _)| *own == name).map(|(_, kind)| kind);
    PossibleValuesParser::new(schedule::Kind::NAMED.map(|(name, _)| name))
        .try_map(move |name| named(name).ok_or("no collective"))
}

fn size(text: &str) -> Result<usize, String> {
    match (Kind::Size { min: 0, max: 1 << 40 }).parse(text, &Default::default(), &mut Vec::new())? {
        Value::Size(bytes) => Ok(bytes.get()),
        _ => Err("it is not a size, such as 4096 or 1m".into()),
    }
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
    if let Some(kind) = args.collective {
        let choices = weftline::raw::explain_collective(&mut world, kind, args.bytes)?;
        if args.json {
            return crate::print_json(&choices);
        }
        choices.iter().try_for_each(|choice| write!(std::io::stdout(), "{choice}"))?;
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
