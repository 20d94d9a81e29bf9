//! The settings that `weftline mpirun` sends along to ranks on any host.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use weftline_mca_params::{Level, Origin, Sources};

pub(crate) const VARIABLE_PREFIX: &str = "WEFTLINE_MCA_";
/// Open MPI gives every rank the variables whose names begin like this one's.
pub const FORWARDED_VARIABLE: &str = "OMPI_WEFTLINE_SETTINGS";

/// Variables and `--tune` files, by their contents.
#[derive(Default, Serialize, Deserialize)]
pub struct Forwarded {
    variables: Vec<(String, String)>,
    tuned: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    name: String,
    text: String,
    file: String,
    number: Option<usize>,
}

impl Forwarded {
    /// The value of the variable that carries this process's `WEFTLINE_MCA_` variables and the settings in `tuned`.
    pub fn encode(tuned: &Sources) -> Result<String> {
        let own = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok().filter(|name| name.starts_with(VARIABLE_PREFIX))?;
            Some((name, value.to_string_lossy().into()))
        });
        let lines = tuned.iter().map(|(name, setting)| Line {
            name: name.clone(),
            text: setting.text.clone(),
            file: setting.origin.place.to_string(),
            number: setting.origin.line,
        });
        serde_json::to_string(&Self { variables: own.collect(), tuned: lines.collect() })
            .map_err(Error::system)
    }

    /// What was sent to this process, if anything.
    pub(crate) fn received() -> Result<Self> {
        let Ok(text) = std::env::var(FORWARDED_VARIABLE) else { return Ok(Self::default()) };
        serde_json::from_str(&text).map_err(|error| {
            Error::parameter(format!(
                "{FORWARDED_VARIABLE} is not as `weftline mpirun` set it ({error}); unset it"
            ))
        })
    }

    /// Adds the files' settings to `sources`, and to `variables` those that this process does not set itself.
    pub(crate) fn add_to(self, sources: &mut Sources, variables: &mut Vec<(OsString, OsString)>) {
        for Line { name, text, file, number } in self.tuned {
            sources.set(&name, &text, Origin { line: number, ..Origin::new(Level::Tune, &file) });
        }
        let is_set_here = |name: &str| variables.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        let missing: Vec<_> = self.variables.into_iter().filter(|(name, _)| !is_set_here(name)).collect();
        variables.extend(missing.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
}
