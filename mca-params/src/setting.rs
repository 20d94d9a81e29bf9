//! A value as the user wrote it, and where.

use std::fmt;
use std::sync::Arc;

/// How strong a source is, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// A setting made for the embedder's own transports.
    Inherited,
    /// The system's file.
    System,
    /// The user's file.
    User,
    /// A setting made for Weftline in one of the embedder's files.
    EmbedderFile,
    /// A `--tune` file.
    Tune,
    /// An environment variable.
    Environment,
    /// A setting made for Weftline on the command line or in the environment of the embedder's launcher.
    Launcher,
    /// The command line or the API.
    Explicit,
    /// The administrator's override file.
    Override,
}

/// The place where a setting was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The source's strength.
    pub level: Level,
    /// The file's path, or words such as "command line".
    pub place: Arc<str>,
    /// The line in a file, from 1.
    pub line: Option<usize>,
}

impl Origin {
    /// A place that has no lines.
    pub fn new(level: Level, place: &str) -> Self {
        Self { level, place: place.into(), line: None }
    }

    /// The form for sentences; `Display` gives `file:line`.
    pub fn spelled(&self) -> String {
        self.line.map_or_else(|| self.place.to_string(), |line| format!("{}, line {line}", self.place))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A value as the user wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The unchecked text.
    pub text: String,
    /// Where it stands.
    pub origin: Origin,
}
