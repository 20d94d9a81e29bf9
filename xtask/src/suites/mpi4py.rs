//! mpi4py's tests, from its source release, against its wheel. Each file is one job.

use super::job::{Case, Outcome};
use super::mpi::Mpi;
use anyhow::{Context, Result};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;
use xshell::{Shell, cmd};

const VERSION: &str = "4.1.1";
const RANKS: u32 = 2;
const SECONDS: u32 = 100;

pub fn prepare(shell: &Shell, cache: &Path, _: &Mpi, wants: &dyn Fn(&str) -> bool) -> Result<Vec<Case>> {
    let home = shell.create_dir(cache.join("mpi4py"))?;
    let (python, tests) = (home.join("bin/python"), home.join(format!("mpi4py-{VERSION}/test")));
    if !tests.exists() {
        fetch(shell, &home).with_context(|| format!("cannot fetch mpi4py into {}", home.display()))?;
    }
    let mut cases = Vec::new();
    for file in shell.read_dir(&tests)? {
        let Some(module) = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".py")) else {
            continue;
        };
        if !module.starts_with("test_") || !wants(&format!("mpi4py/{module}")) {
            continue;
        }
        for part in parts(module, &shell.read_file(&file)?)? {
            let name = format!("mpi4py/{part}");
            let command = vec![python.display().to_string(), "main.py".into(), part];
            cases.push(Case { name, folder: tests.clone(), ranks: RANKS, command, seconds: SECONDS, read });
        }
    }
    Ok(cases)
}

/// A launcher that hangs after many spawns would take all of that file with it, so each of its classes is a job.
fn parts(module: &str, source: &str) -> Result<Vec<String>> {
    if module != "test_spawn" {
        return Ok(vec![module.into()]);
    }
    let classes = Regex::new(r"(?m)^class (Test\w+)")?;
    Ok(classes.captures_iter(source).map(|class| format!("{module}.{}", &class[1])).collect())
}

fn fetch(shell: &Shell, home: &Path) -> Result<()> {
    cmd!(shell, "python3 -m venv {home}").run()?;
    cmd!(shell, "{home}/bin/pip install --quiet --only-binary :all: mpi4py=={VERSION} numpy setuptools")
        .run()?;
    cmd!(
        shell,
        "{home}/bin/pip download --quiet --no-deps --no-binary mpi4py mpi4py=={VERSION} --dest {home}"
    )
    .run()?;
    Ok(cmd!(shell, "tar -xf {home}/mpi4py-{VERSION}.tar.gz -C {home}").run()?)
}

/// Each rank prints unittest's summary. A job that fails without naming a test is one failure, under its own name.
fn read(case: &Case, succeeded: bool, output: &str) -> Outcome {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [r"Ran (\d+) test", r"skipped=(\d+)", r"(?:FAIL|ERROR): \w+ \(\w+\.([\w.]+)\)"]
            .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let [ran, skipped, failure] = &*PATTERNS;
    let count =
        |pattern: &Regex| pattern.captures(output).and_then(|found| found[1].parse().ok()).unwrap_or(0_usize);
    let mut failed: BTreeSet<_> =
        failure.captures_iter(output).map(|found| format!("{}.{}", case.name, &found[1])).collect();
    if failed.is_empty() && !(succeeded && ran.is_match(output)) {
        failed.insert(case.name.clone());
    }
    Outcome {
        passed: count(ran).saturating_sub(count(skipped) + failed.len()),
        skipped: count(skipped),
        failed,
    }
}

#[test]
fn a_failure_is_named_and_a_crash_counts_as_one() {
    let case = Case { name: "m".into(), folder: "".into(), ranks: 2, command: Vec::new(), seconds: 1, read };
    let report =
        "FAIL: testB (test_a.TestA.testB)\nRan 9 tests in 1s\nFAILED (failures=1, skipped=2)\n".repeat(2);
    let named = read(&case, false, &report);
    assert_eq!(
        (named.passed, named.skipped, Vec::from_iter(named.failed)),
        (6, 2, vec!["m.TestA.testB".into()])
    );
    assert_eq!(Vec::from_iter(read(&case, false, "Ran 9 tests in 1s\nOK\n").failed), ["m"]);
    assert!(read(&case, true, "Ran 9 tests in 1s\nOK\n").failed.is_empty());
}
