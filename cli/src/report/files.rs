//! Reading the files of one job out of a folder, whatever else is wrong there.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::path::Path;
use weftline::raw::formats::{Kind, Origin};

/// Gives each good file to `take`, and returns what is wrong with the others, which it has also printed.
pub fn read<T: DeserializeOwned>(
    folder: &Path,
    kind: Kind,
    origin: fn(&T) -> &Origin,
    mut take: impl FnMut(T),
) -> Result<Vec<String>> {
    let listed =
        std::fs::read_dir(folder).with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let mut files: Vec<_> = listed
        .flatten()
        .filter_map(|file| {
            Some((
                file.metadata().and_then(|facts| facts.modified()).ok(),
                kind.rank_of(&file.path())?,
                file.path(),
            ))
        })
        .collect();
    ensure!(
        !files.is_empty(),
        "{} has no {}-RANK.json; run the job with --mca hook {1} (under mpirun: pml_weftline_hook)",
        folder.display(),
        kind.0
    );
    // The newest file says which job is meant: a larger one may have used the folder before.
    files.sort_by(|a, b| b.cmp(a));
    let (mut job, mut problems, mut seen) = (None::<Origin>, Vec::new(), BTreeSet::new());
    let mut snapshots = 0;
    for (_, rank, path) in files {
        let checked = parse(&path).and_then(|contents| {
            let own = origin(&contents);
            ensure!(
                own.rank == rank && !seen.contains(&rank),
                "it holds the data of rank {}, which does not fit its name or is in another file too",
                own.rank
            );
            let [newest, own] = [&*job.get_or_insert_with(|| own.clone()), own].map(job_of);
            ensure!(newest == own, "it is from an earlier job, {own}, and the newest is {newest}");
            snapshots += usize::from(origin(&contents).is_snapshot);
            Ok(contents)
        });
        seen.insert(rank);
        checked
            .map(&mut take)
            .unwrap_or_else(|problem| problems.push(format!("{} is left out: {problem:#}", path.display())));
    }
    problems.sort();
    let size = job.as_ref().and_then(|job| job.ranks).unwrap_or(0).min(weftline::Rank::MAX.0);
    let mut missing = (0..size).filter(|rank| !seen.contains(rank));
    problems.extend(missing.by_ref().take(10).map(|rank| {
        format!(
            "{}-{rank}.json is missing; was that rank killed early, or did it write to another host's disk?",
            kind.0
        )
    }));
    problems.extend(
        Some(missing.count()).filter(|&more| more > 0).map(|more| format!("{more} more files are missing")),
    );
    problems.extend((snapshots > 0).then(|| {
        format!(
            "{snapshots} ranks are still running or did not finalize, so their last few seconds are missing"
        )
    }));
    problems.iter().for_each(|problem| eprintln!("weftline: warning: {problem}"));
    ensure!(job.is_some(), "no file in {} can be used", folder.display());
    Ok(problems)
}

/// All that tells one job from another.
fn job_of(origin: &Origin) -> String {
    let run = origin.run.as_ref().map(|run| format!(" (run {})", run.escape_debug()));
    let size = origin.ranks.map(|ranks| format!(" of {ranks} ranks"));
    format!("{:?}{}{}", origin.job, run.unwrap_or_default(), size.unwrap_or_default())
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    const LARGEST: u64 = 4 << 30;
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    // Opening a FIFO would wait for a writer.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let text = weftline::raw::read_text(path, LARGEST)?;
    match serde_json::from_str(&text).context("it is damaged")? {
        Versioned { version: Kind::VERSION } => serde_json::from_str(&text).context("it is damaged"),
        Versioned { version } => {
            bail!("it has version {version}; read it with the release of Weftline that wrote it")
        }
    }
}
