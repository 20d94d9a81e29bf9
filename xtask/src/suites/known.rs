//! The failures that somebody has read, and their causes. `known.txt` holds them.

use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The test or Open MPI is at fault, so it can fail on stock Open MPI too.
    Elsewhere,
    /// A race in Open MPI, so stock Open MPI passes it at times.
    Racy,
    /// The test relies on what only shared memory gives, which stock Open MPI uses.
    SharedOnly,
    /// It needs ULFM, which Weftline does not carry.
    NotCarried,
}

static KNOWN: LazyLock<Vec<(Cause, Regex)>> = LazyLock::new(|| {
    let entries = include_str!("known.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries.map(parse).collect()
});

fn parse(line: &str) -> (Cause, Regex) {
    let (cause, pattern) = match line.split_once(' ') {
        Some(("elsewhere", pattern)) => (Cause::Elsewhere, pattern),
        Some(("racy", pattern)) => (Cause::Racy, pattern),
        Some(("shared-only", pattern)) => (Cause::SharedOnly, pattern),
        Some(("not-carried", pattern)) => (Cause::NotCarried, pattern),
        _ => panic!("known.txt cannot have the line {line:?}"),
    };
    (cause, Regex::new(&format!(r"^(?:{pattern})\b")).expect("known.txt holds regular expressions"))
}

pub fn cause_of(test: &str) -> Option<Cause> {
    KNOWN.iter().find(|(_, pattern)| pattern.is_match(test)).map(|&(cause, _)| cause)
}

#[test]
fn the_list_reads_and_excuses_no_plain_test() {
    assert!(cause_of("mpich/pt2pt/sendrecv1 -np 2").is_none());
    assert!(cause_of("mpi4py/test_ulfm.TestULFMSelf.testRevoke") == Some(Cause::NotCarried));
}
