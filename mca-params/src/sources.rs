//! Where settings come from.

use crate::{Error, Level, Origin, Setting, file};
use std::ffi::OsString;
use std::io::{ErrorKind, Read};
use std::path::Path;

const LARGEST_FILE: u64 = 1 << 20;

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
