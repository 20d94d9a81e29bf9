//! `weftline fabric`: the nodes and links of an InfiniBand fabric.

use crate::settings::Settings;
use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;
use weftline::Context;
use weftline::raw::fabric::{Params, discover};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON instead of the format of ibnetdiscover
    #[arg(long)]
    json: bool,
    /// Print a graph for Graphviz
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    #[command(flatten)]
    settings: Settings,
}

fn summarise(heading: &str, items: &[impl Display]) {
    const SHOWN: usize = 40;
    if !items.is_empty() {
        eprintln!("weftline: {heading}: {}", items.len());
        items.iter().take(SHOWN).for_each(|item| eprintln!("  {item}"));
    }
    if items.len() > SHOWN {
        eprintln!("  and {} more, which --json lists", items.len() - SHOWN);
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let params = Params::read(Context::new(args.settings.config())?.registry())?;
    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(Duration::from_millis(200));
    let found =
        discover(&params, &mut |pass, nodes| progress.set_message(format!("pass {pass}: {nodes} nodes")));
    progress.finish_and_clear();
    let (found, mut out) = (found.map_err(|why| anyhow!(why))?, BufWriter::new(std::io::stdout().lock()));
    match (args.json, args.dot) {
        (true, _) => _ = crate::print_json(&found)?,
        (_, true) => found.write_dot(&mut out)?,
        _ => found.write_topology(&mut out)?,
    }
    out.flush()?;
    eprintln!(
        "weftline: found {} nodes and {} links, in pass {}",
        found.nodes.len(),
        found.links().count(),
        found.passes
    );
    summarise("links that run below what both ends support", &found.degraded());
    summarise("the result is INCOMPLETE; problems", &found.problems);
    Ok(if found.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
