//! Where settings come from.

use crate::{Error, file};
use std::ffi::OsString;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

const LARGEST_FILE: u64 = 1 << 20;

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

/// Named settings, gathered in any order. Of two files at one level, the later wins.
#[derive(Clone, Debug, Default)]
pub struct Sources(pub(crate) Vec<(String, Setting)>);

impl Sources {
    /// Adds one setting.
    pub fn set(&mut self, name: &str, text: &str, origin: Origin) {
        self.0.push((name.trim().into(), Setting { text: text.into(), origin }));
    }

    /// The settings so far, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &(String, Setting)> {
        self.0.iter()
    }

    /// Adds each variable whose name begins with `prefix`.
    pub fn add_variables(&mut self, variables: &[(OsString, OsString)], prefix: &str, origin: &Origin) {
        for (variable, value) in variables {
            if let Some(name) = variable.to_str().and_then(|variable| variable.strip_prefix(prefix)) {
                self.set(name, &value.to_string_lossy(), origin.clone());
            }
        }
    }

    /// Adds a parameter file. Only a `--tune` file has to exist.
    pub fn add_file(&mut self, path: &Path, level: Level) -> Result<(), Error> {
        match read_text(path, LARGEST_FILE) {
            Err(e)
                if level != Level::Tune
                    && matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(())
            }
            Err(error) => Err(Error::Unreadable { path: path.into(), cause: error.to_string() }),
            Ok(text) => self.add_text(&text, &Origin::new(level, &path.to_string_lossy())),
        }
    }

    /// Adds the text of a parameter file.
    pub fn add_text(&mut self, text: &str, origin: &Origin) -> Result<(), Error> {
        let at = |line| Origin { line: Some(line), ..origin.clone() };
        let entries =
            file::parse(text).map_err(|(line, problem)| Error::Syntax { origin: at(line), problem })?;
        for entry in entries {
            self.set(&entry.name, &entry.value, at(entry.line));
        }
        Ok(())
    }
}

/// The text of a user's file of at most `largest` bytes.
pub fn read_text(path: &Path, largest: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(largest + 1).read_to_end(&mut bytes)? as u64 > largest {
        return Err(std::io::Error::other(format!(
            "it is larger than the limit of {} MiB; is it the right file?",
            largest >> 20
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
