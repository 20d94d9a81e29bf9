//! MPICH's `test/mpi`, from Debian's source package, built against the MPI under test.

use super::job::{Case, Outcome};
use super::mpi::Mpi;
use anyhow::{Context, Result};
use regex::Regex;
use std::collections::BTreeMap;
use std::path::Path;
use xshell::{Shell, cmd};

/// The folders that test MPI itself, in C.
const FOLDERS: &[&str] = &[
    "attr",
    "coll",
    "comm",
    "datatype",
    "errhan",
    "errors/coll",
    "errors/comm",
    "errors/pt2pt",
    "group",
    "init",
    "io",
    "part",
    "pt2pt",
    "rma",
    "spawn",
    "threads/coll",
    "threads/comm",
    "threads/pt2pt",
    "threads/spawn",
    "topo",
];
/// Tests that the suite marks as failing, as meant to fail, as needing gigabytes or as running for minutes; those
/// that run until they meet MPICH's limit on communicators; and those whose threads need a core each for a spin lock.
const LEFT_OUT: &str = r"xfail|resultTest|mem=|timeLimit=\d{3}|too_many_i?comms|multisend[34]";
const SECONDS: u32 = 40;

pub fn prepare(shell: &Shell, cache: &Path, mpi: &Mpi, wants: &dyn Fn(&str) -> bool) -> Result<Vec<Case>> {
    let home = shell.create_dir(cache.join(format!("mpich-{}", mpi.flavour.name())))?;
    let _folder = shell.push_dir(&home);
    let _variables: Vec<_> = mpi.variables.iter().map(|(name, value)| shell.push_env(name, value)).collect();
    if !home.join("configured").exists() {
        configure(shell, mpi).with_context(|| format!("cannot build MPICH's tests in {}", home.display()))?;
    }
    let mut cases = Vec::new();
    for folder in FOLDERS {
        let path = format!("mpich/{folder}");
        if !wants(&path) || !mpi.flavour.runs(&path) {
            continue;
        }
        let built = home.join("mpi").join(folder).join("built");
        if !built.exists() {
            eprintln!("building mpich/{folder}");
            // Programs that use calls which this MPI lacks do not build, and so are not listed.
            make(shell, folder).ignore_status().run()?;
            shell.write_file(built, "")?;
        }
        cases.extend(list(&home.join("mpi"), folder, wants)?);
    }
    Ok(cases)
}

fn make<'a>(shell: &'a Shell, folder: &str) -> xshell::Cmd<'a> {
    let jobs = std::thread::available_parallelism().map_or(1, usize::from).to_string();
    cmd!(shell, "make --keep-going -j {jobs} -C mpi/{folder}").quiet().ignore_stdout().ignore_stderr()
}

fn configure(shell: &Shell, mpi: &Mpi) -> Result<()> {
    let (fetch, mpicc) = (crate::root().join("tests/lab/debian-source"), &mpi.mpicc);
    cmd!(shell, "{fetch} mpich").run()?;
    cmd!(shell, "sh -c 'tar -xf mpich_*.orig.tar.* --strip-components 2 --wildcards \"*/test/mpi\"'")
        .run()?;
    // The library that generates datatypes uses names that MPI 3 removed.
    let rename =
        r"sed -i -E 's/MPI_Type_(hvector|hindexed|struct)\(/MPI_Type_create_\1(/' mpi/dtpools/src/*.c";
    cmd!(shell, "sh -c {rename}").run()?;
    // This check holds only in MPICH, whose two null handles are equal. Its failure would hide wrong data.
    cmd!(shell, "sed -i '/message != MPI_REQUEST_NULL/d' mpi/threads/pt2pt/mt_probe_impl.c").run()?;
    cmd!(
        shell,
        "env --chdir mpi ./configure MPICC={mpicc} MPIEXEC=mpirun CFLAGS=-O1 --disable-cxx --disable-fortran
         --disable-shared --disable-dependency-tracking --enable-strictmpi --enable-threads=multiple"
    )
    .ignore_stdout()
    .run()?;
    make(shell, "dtpools").run()?;
    make(shell, "util").run()?;
    Ok(shell.write_file("configured", "")?)
}

/// A line of a list is a program, its number of ranks, and options such as `arg=-count=5`.
fn list(suite: &Path, folder: &str, wants: &dyn Fn(&str) -> bool) -> Result<Vec<Case>> {
    let (place, left_out) = (suite.join(folder), Regex::new(LEFT_OUT)?);
    // On generated datatypes, the tests of windows alone would take hours. Open MPI's partitions get those types
    // and their counts wrong over any PML, and run for minutes while they say so.
    let lists =
        if matches!(folder, "rma" | "part") { &["testlist"][..] } else { &["testlist", "testlist.dtp"] };
    let text: String =
        lists.iter().filter_map(|list| std::fs::read_to_string(place.join(list)).ok()).collect();
    // Open MPI's threads spin while they make communicators, which takes minutes where they share cores.
    let text = text.replace("dup_leak_test 2 arg=-iter=12345", "dup_leak_test 2 arg=-iter=100");
    // Many lines differ only in settings of MPICH's own.
    let mut cases = BTreeMap::new();
    for line in text.lines().filter(|line| !left_out.is_match(line)) {
        let mut words = line.split_whitespace();
        let (Some(program), Some(Ok(ranks))) = (words.next(), words.next().map(str::parse)) else { continue };
        let path = format!("mpich/{folder}/{program}");
        if !place.join(program).is_file() || !wants(&path) {
            continue;
        }
        let arguments: Vec<_> =
            words.filter_map(|word| word.strip_prefix("arg=")).map(String::from).collect();
        let name = [&[path, format!("-np {ranks}")], &arguments[..]].concat().join(" ");
        let command = [vec![format!("./{program}")], arguments].concat();
        cases.insert(
            name.clone(),
            Case { name, folder: place.clone(), ranks, command, seconds: SECONDS, read },
        );
    }
    Ok(cases.into_values().collect())
}

fn read(case: &Case, succeeded: bool, output: &str) -> Outcome {
    Outcome::of_one(case, succeeded && output.to_lowercase().contains("no errors"))
}
