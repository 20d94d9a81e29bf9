//! `weftline report`: who waited for whom and who sent how much, from the files that the `perf` and `trace` hooks leave.

mod blame;
mod files;
mod summary;
mod tables;
mod timeline;

use anyhow::{Context, Result};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use summary::Summary;
use weftline::raw::formats::write_whole;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that hook_perf_dir or hook_trace_dir named
    dir: PathBuf,
    /// Print every rank and pair as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with a heat map and the size histogram
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Merge the ranks' traces into one timeline for Perfetto, instead of reporting
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "html"])]
    trace: Option<PathBuf>,
    /// The number of rows in each table
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_whole(path, write).with_context(|| format!("cannot write {}", path.display()))
}

pub fn main(args: Args) -> Result<ExitCode> {
    if let Some(path) = args.trace {
        let timeline = timeline::merge(&args.dir)?;
        return save(&path, |out| Ok(serde_json::to_writer(out, &timeline)?)).map(|()| ExitCode::SUCCESS);
    }
    let summary = Summary::read(&args.dir)?;
    if let Some(path) = args.html {
        // No text of the job's can then end the script element that holds it.
        let data = serde_json::to_string(&summary.for_page())?.replace('<', "\\u003c");
        save(&path, |out| out.write_all(include_str!("page.html").replacen("@DATA@", &data, 1).as_bytes()))?;
    }
    if args.json {
        return crate::print_json(&summary);
    }
    tables::write(&mut io::stdout().lock(), &summary, args.top)?;
    Ok(ExitCode::SUCCESS)
}
