//! `weftline compare`: a user's own job with Weftline and without, in turn.

use crate::mpirun::Options;
use crate::open_mpi::{self, settings};
use crate::statistics::{Estimate, mean_ratio};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
const PML: &str = "OMPI_MCA_pml";
/// Of the output of a run that has failed.
const BYTES_SHOWN: u64 = 2000;

pub const HELP: &str = "\
Each run is timed from mpirun's start to its end, and its output is dropped. The runs without Weftline use the pml that
you or your site have chosen, or else Open MPI's default.

Example:
  weftline compare -- mpirun -np 4 ./app input.dat";

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// How often to run it each way
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(2..=10_000))]
    runs: u32,
    /// The job's command line. The word mpirun may be left out
    #[arg(last = true, required = true, value_name = "MPIRUN ARGS")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Comparison {
    verdict: &'static str,
    /// The time without Weftline over that with it, and its 95% confidence interval.
    ratio: f64,
    low: f64,
    high: f64,
    with_s: Vec<f64>,
    without_s: Vec<f64>,
}

struct Job {
    arguments: Vec<OsString>,
    /// A `PATH` that leads first to the launcher which the user has named.
    path: Option<OsString>,
}

impl Job {
    fn new(mut arguments: Vec<OsString>) -> Result<Self> {
        let first = Path::new(&arguments[0]).to_owned();
        let mut path = None;
        if first.file_stem().is_some_and(|name| LAUNCHERS.iter().any(|&launcher| name == launcher)) {
            arguments.remove(0);
            if let Some(folder) = first.parent().filter(|folder| !folder.as_os_str().is_empty()) {
                ensure!(first.is_file(), "there is no {}", first.display());
                let others = std::env::var_os("PATH").unwrap_or_default();
                path = Some(std::env::join_paths(
                    [std::path::absolute(folder)?].into_iter().chain(std::env::split_paths(&others)),
                )?);
            }
        }
        Ok(Self { arguments, path })
    }

    /// Without each `--mca pml` whose value is unwanted.
    fn arguments_without(&self, is_unwanted: impl Fn(&str) -> bool) -> Vec<OsString> {
        let mut arguments = self.arguments.clone();
        for pair in Options::find(&self.arguments)
            .mca
            .iter()
            .rev()
            .filter(|pair| pair.name == "pml" && is_unwanted(&pair.value))
        {
            arguments.drain(pair.place - 2..=pair.place);
        }
        arguments
    }

    /// With Weftline, and without.
    fn commands(&self) -> Result<[Command; 2]> {
        let is_weftline = |list: &str| list.contains("weftline") && !list.trim().starts_with('^');
        let mut with = Command::new(std::env::current_exe()?);
        with.arg("mpirun").args(self.arguments_without(|_| true)).env_remove(PML);
        let mut without = Command::new(open_mpi::launcher().context(open_mpi::NO_LAUNCHER)?.name);
        without.args(self.arguments_without(is_weftline));
        if settings::pml().is_some_and(|list| is_weftline(&list)) {
            without.env(PML, "^weftline");
        }
        Ok([with, without].map(|mut command| {
            command.envs(self.path.iter().map(|path| ("PATH", path))).stdin(Stdio::null());
            command
        }))
    }
}

/// The seconds that it has taken.
fn time(command: &mut Command, way: &str) -> Result<f64> {
    let (mut output, began) = (tempfile::tempfile()?, Instant::now());
    let status = command
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .status()
        .context("cannot run mpirun")?;
    let (seconds, mut last) = (began.elapsed().as_secs_f64(), Vec::new());
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(BYTES_SHOWN)))?;
    output.read_to_end(&mut last)?;
    ensure!(
        status.success(),
        "the job failed {way}, with {status}, so there is nothing to compare. Its last output:\n{}",
        String::from_utf8_lossy(&last)
    );
    Ok(seconds)
}

fn compare(job: &Job, runs: u32) -> Result<Comparison> {
    const WAYS: [&str; 2] = ["with Weftline", "without Weftline"];
    let (mut commands, mut times) = (job.commands()?, [Vec::new(), Vec::new()]);
    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(std::time::Duration::from_millis(200));
    for run in 0..runs {
        // Each goes first as often as the other, so a drift favours neither.
        for way in if run % 2 == 0 { [0, 1] } else { [1, 0] } {
            let line = format!("run {} of {runs}, {}", run + 1, WAYS[way]);
            if progress.is_hidden() {
                eprintln!("{line}");
            }
            progress.set_message(line);
            times[way]
                .push(time(&mut commands[way], WAYS[way]).inspect_err(|_| progress.finish_and_clear())?);
        }
    }
    progress.finish_and_clear();
    let [with_s, without_s] = times;
    let [low, ratio, high] =
        mean_ratio(&without_s.iter().zip(&with_s).map(|(without, with)| without / with).collect::<Vec<_>>());
    let verdict = match (low > 1.0, high < 1.0) {
        (true, _) => "faster",
        (_, true) => "slower",
        _ => "unclear",
    };
    Ok(Comparison { verdict, ratio, low, high, with_s, without_s })
}

pub fn main(args: Args) -> Result<ExitCode> {
    let comparison = compare(&Job::new(args.command)?, args.runs)?;
    if args.json {
        return crate::print_json(&comparison);
    }
    let (Comparison { verdict, ratio, low, high, with_s, without_s }, mut out) =
        (comparison, std::io::stdout());
    writeln!(
        out,
        "{verdict}: with Weftline the job runs {ratio:.2} times as fast, and with 95% confidence {low:.2} to {high:.2}"
    )?;
    for (way, times) in [("with", with_s), ("without", without_s)] {
        let median = Estimate::of(times);
        writeln!(out, "  {way:7} {:10.3} s {}", median.value, median.percent())?;
    }
    if verdict == "unclear" {
        writeln!(
            out,
            "The noise hides any difference. More --runs, a longer job or an idle machine would narrow it."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
