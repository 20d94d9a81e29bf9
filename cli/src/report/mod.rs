//! `weftline report`: who sent how much to whom, from the files that the `perf` and `trace` hooks leave.

mod files;
mod summary;
mod timeline;

use anyhow::{Context, Result};
use indicatif::{BinaryBytes, HumanCount};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use summary::Summary;
use weftline::raw::formats::write_whole;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that hook_perf_dir or hook_trace_dir named
    dir: PathBuf,
    /// Print every pair as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with a heat map and the size histogram
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Merge the ranks' traces into one timeline for Perfetto, instead of reporting
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "html"])]
    trace: Option<PathBuf>,
    /// The number of pairs in the table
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
    write_table(&mut io::stdout().lock(), &summary, args.top)?;
    Ok(ExitCode::SUCCESS)
}

fn write_table(out: &mut impl Write, summary: &Summary, top: usize) -> io::Result<()> {
    let line = |from: &str, to: &str, transport: &str, messages, bytes| {
        format!(
            "{from:>7} {to:>7}  {:10} {:>15} {:>12}",
            transport.escape_debug().to_string(),
            HumanCount(messages).to_string(),
            BinaryBytes(bytes).to_string()
        )
    };
    writeln!(out, "{:>7} {:>7}  {:10} {:>15} {:>12}", "from", "to", "transport", "messages", "payload")?;
    for pair in summary.pairs.iter().take(top) {
        writeln!(
            out,
            "{}",
            line(&pair.from.to_string(), &pair.to.to_string(), &pair.transport, pair.messages, pair.bytes)
        )?;
    }
    if summary.pairs.len() > top {
        writeln!(out, "{:>7} and {} lighter pairs", "", summary.pairs.len() - top)?;
    }
    summary.transports.iter().try_for_each(|total| {
        writeln!(out, "{}", line("all", "all", &total.transport, total.messages, total.bytes))
    })
}
