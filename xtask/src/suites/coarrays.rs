//! OpenCoarrays' tests, as Debian has built them. Coarray Fortran does nearly all of its work through windows.

use super::job::{Case, OpenMpi, Outcome};
use anyhow::{Context, Result};
use regex::Regex;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

const PACKAGES: [&str; 2] = ["libcoarrays-openmpi-dev", "libcaf-openmpi-3"];
/// Tests that make an image fail or stop, which needs ULFM, and one that its authors have turned off for its race.
const LEFT_OUT: &str = "^image_(fail|status)|abort_on_stopped|increment_my_neighbor";
/// Tests that are written for 8 images. The others take 4.
const OF_EIGHT: &str = "^(atomics|teams?_|sync(all|images|_team)|issue-(488|493)|duplicate_sync)";
const SECONDS: u32 = 60;

pub fn prepare(shell: &Shell, cache: &Path, _: &OpenMpi, wants: &dyn Fn(&str) -> bool) -> Result<Vec<Case>> {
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
    let (left_out, of_eight) = (Regex::new(LEFT_OUT)?, Regex::new(OF_EIGHT)?);
    let mut cases = Vec::new();
    for file in shell.read_dir(&folder)? {
        let program = file.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("coarrays/{program}");
        if wants(&name) && !left_out.is_match(&program) {
            let ranks = if of_eight.is_match(&program) { 8 } else { 4 };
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
