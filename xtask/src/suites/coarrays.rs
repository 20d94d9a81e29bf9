//! OpenCoarrays' tests, as Debian has built them. Coarray Fortran does nearly all of its work through windows.

use super::job::{Case, Outcome};
use super::mpi::Mpi;
use anyhow::{Context, Result};
use regex::{Regex, RegexSet};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const PACKAGES: [&str; 2] = ["libcoarrays-openmpi-dev", "libcaf-openmpi-3"];
/// Tests that make an image fail or stop, which needs ULFM, and one that its authors have turned off for its race.
const LEFT_OUT: &str = "^image_(fail|status)|abort_on_stopped|increment_my_neighbor";
/// The tests that are written for more than 2 images.
const IMAGES: [(&str, u32); 3] = [
    ("^(sendget|strided_sendget|issue-422-send-get|static_event|asynchronous)", 3),
    ("^(co_|allocatable_p2p)", 4),
    ("^(atomics|teams?_|sync(all|images|_team)|issue-(488|493)|duplicate_sync)", 8),
];
const SECONDS: u32 = 60;

pub fn prepare(shell: &Shell, cache: &Path, _: &Mpi, wants: &dyn Fn(&str) -> bool) -> Result<Vec<Case>> {
    let home = shell.create_dir(cache.join("coarrays"))?;
    if !home.join("usr").exists() {
        let _folder = shell.push_dir(&home);
        cmd!(shell, "apt-get -qq -o APT::Sandbox::User=root download {PACKAGES...}").run()?;
        cmd!(shell, "sh -c 'for package in *.deb; do dpkg -x $package .; done'").run()?;
    }
    let find = |name: &str| -> Result<PathBuf> {
        let found = cmd!(shell, "find {home} -name {name} -print -quit").read()?;
        Some(found.into())
            .filter(|path: &PathBuf| path.exists())
            .with_context(|| format!("the package has no {name}"))
    };
    let (folder, library) = (find("OpenCoarrays-*-tests")?, find("libcaf_openmpi.so.3")?);
    let (left_out, images) = (Regex::new(LEFT_OUT)?, RegexSet::new(IMAGES.map(|(names, _)| names))?);
    let mut cases = Vec::new();
    for file in shell.read_dir(&folder)? {
        let program = file.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("coarrays/{program}");
        if wants(&name) && !left_out.is_match(&program) {
            let ranks = images.matches(&program).iter().next().map_or(2, |index| IMAGES[index].1);
            let command =
                vec!["env".into(), format!("LD_PRELOAD={}", library.display()), format!("./{program}")];
            cases.push(Case { name, folder: folder.clone(), ranks, command, seconds: SECONDS, read });
        }
    }
    Ok(cases)
}

fn read(case: &Case, succeeded: bool, output: &str) -> Outcome {
    Outcome::of_one(case, succeeded && output.to_lowercase().contains("test passed"))
}
