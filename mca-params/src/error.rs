//! What can be wrong with parameters, and the words for it.

use crate::{Origin, Setting};
use std::path::PathBuf;

/// A mistake that stops the job.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("{name} cannot be {:?}: {expected}\n  set in: {}", setting.text, setting.origin.spelled())]
    Invalid { name: String, setting: Setting, expected: String },
    #[error("there is no parameter {name:?}{}\n  set in: {}\n  `weftline params` lists them all", hint(nearest), origin.spelled())]
    Unknown { name: String, origin: Origin, nearest: Option<String> },
    #[error("{name} is set twice, to {first:?} and to {second:?}; keep one\n  set in: {}", origin.spelled())]
    Twice { name: String, first: String, second: String, origin: Origin },
    #[error("{include} and {exclude} are both set; keep one\n  set in: {}", origin.spelled())]
    IncludeAndExclude { include: String, exclude: String, origin: Origin },
    #[error("{}: {problem}", origin.spelled())]
    Syntax { origin: Origin, problem: String },
    #[error("cannot read the parameter file {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("cannot use {}, which {name} names: {problem}", path.display())]
    NamedFile { name: String, path: PathBuf, problem: String },
    #[error("the parameter {name} is declared twice, by {first} and by {second}")]
    Duplicate { name: String, first: String, second: String },
    #[error("the declaration of the parameter {name} is wrong: {problem}")]
    BadDeclaration { name: String, problem: String },
    #[error("no component has declared the parameter {name}")]
    Undeclared { name: String },
}

/// Something that the user may not have meant, but that has a clear reading.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Warning {
    #[error("{name} is {:?}: {remark}\n  set in: {}", setting.text, setting.origin.spelled())]
    Doubtful { name: String, setting: Setting, remark: String },
    #[error("{name:?} is not a parameter and is ignored; did you mean {nearest}?\n  set in: {}", origin.spelled())]
    Misspelled { name: String, origin: Origin, nearest: String },
    #[error("{name:?} is not a parameter and is ignored; `weftline params` lists them all\n  set in: {}", origin.spelled())]
    Unknown { name: String, origin: Origin },
    #[error("{name} is set again in {}, which replaces line {earlier_line}", origin.spelled())]
    Repeated { name: String, origin: Origin, earlier_line: usize },
    #[error("{name} is fixed by {}, so its value from {} is ignored", by.spelled(), lost.spelled())]
    Overruled { name: String, by: Origin, lost: Origin },
    #[error("{old} is deprecated; use {name}\n  set in: {}", origin.spelled())]
    Deprecated { old: String, name: String, origin: Origin },
}

pub(crate) fn hint(nearest: &Option<String>) -> String {
    nearest.as_ref().map_or_else(String::new, |name| format!("; did you mean {name}?"))
}
