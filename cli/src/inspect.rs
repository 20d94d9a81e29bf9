//! `weftline inspect`: what the ranks of this user's jobs are doing, and why one hangs.

use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use weftline::raw::inspect::{Finding, JobStatus, Status, Survey, describe, diagnose, survey};

#[derive(clap::Args)]
pub struct Args {
    /// Print every rank and finding as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum RankEntry<'a> {
    Answered {
        #[serde(flatten)]
        status: &'a Status,
        waits_for: BTreeSet<u32>,
    },
    Silent {
        job: &'a str,
        rank: u32,
        state: &'static str,
        waits_for: [u32; 0],
    },
}

#[derive(Serialize)]
struct FindingEntry<'a> {
    job: &'a str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Default, Serialize)]
struct Report<'a> {
    ranks: Vec<RankEntry<'a>>,
    findings: Vec<FindingEntry<'a>>,
}

impl<'a> Report<'a> {
    fn add(&mut self, status: &'a JobStatus) {
        let job = &status.name;
        let ranks: BTreeSet<_> = status.ranks.keys().copied().chain(status.silent()).collect();
        self.ranks.extend(ranks.into_iter().map(|rank| match status.ranks.get(&rank) {
            Some(status) => RankEntry::Answered { status, waits_for: status.waits_for() },
            None => RankEntry::Silent { job, rank, state: "silent", waits_for: [] },
        }));
        self.findings.extend(diagnose(status).into_iter().map(|finding| FindingEntry { job, finding }));
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let Survey { jobs, silent_here } = survey(None).context("cannot look for jobs")?;
    match silent_here {
        0 if jobs.is_empty() => eprintln!(
            "weftline: you have no job that uses Weftline on this host; run this on one of the job's hosts, as its user"
        ),
        1.. if jobs.is_empty() => eprintln!(
            "weftline: none of your {silent_here} ranks on this host answers; they are stopped, or use another release"
        ),
        _ => {}
    }
    if args.json {
        let mut report = Report::default();
        jobs.iter().for_each(|job| report.add(job));
        return crate::print_json(&report);
    }
    jobs.iter().try_for_each(|job| std::io::stdout().write_all(describe(job, &diagnose(job)).as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}
