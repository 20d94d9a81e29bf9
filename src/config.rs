//! What a context is made from.

use crate::forwarded::{Forwarded, VARIABLE_PREFIX};
use crate::{Error, Job, Result};
use std::path::{Path, PathBuf};
use weftline_mca_params::{Level, Origin, Sources};

/// How `weftline run` hands its `--mca` pairs to the ranks, so that they keep their strength.
pub const CLI_PREFIX: &str = "WEFTLINE_CLI_";
/// The same for its `--tune` files, joined as in `PATH`.
pub const TUNE_VARIABLE: &str = "WEFTLINE_TUNE";
const SYSTEM_FOLDER: &str = "/etc/weftline";

/// Settings for a [`Context`](crate::Context), on top of those in the environment and the parameter files.
///
/// ```
/// let config = weftline::Config::new().set("pml_unexpected_limit", "16m");
/// let context = weftline::Context::new(config)?;
/// # Ok::<(), weftline::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    sources: Sources,
    tune: Vec<PathBuf>,
    pub(crate) job: Job,
    pub(crate) withholds_warnings: bool,
    pub(crate) opens_network: bool,
}

impl Config {
    /// No settings of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a parameter, as `--mca name value` would.
    pub fn set(self, name: &str, value: &str) -> Self {
        self.set_from(name, value, Origin::new(Level::Explicit, "the program"))
    }

    /// Reads a parameter file, as `--tune file` would. Of several, the last wins.
    pub fn tune(mut self, file: impl Into<PathBuf>) -> Self {
        self.tune.push(file.into());
        self
    }

    /// Describes the job. [`World`](crate::World) does this itself.
    pub fn job(self, job: Job) -> Self {
        Self { job, ..self }
    }

    #[doc(hidden)]
    pub fn set_from(mut self, name: &str, value: &str, origin: Origin) -> Self {
        self.sources.set(name, value, origin);
        self
    }

    /// For a caller that shows [`Context::warnings`](crate::Context::warnings) itself.
    #[doc(hidden)]
    pub fn withhold_warnings(self) -> Self {
        Self { withholds_warnings: true, ..self }
    }

    /// Has the network components open in a job on one host too.
    #[doc(hidden)]
    pub fn open_network(self) -> Self {
        Self { opens_network: true, ..self }
    }

    /// These settings, and those of every other source.
    pub(crate) fn gather(self) -> Result<Sources> {
        let mut sources = self.sources;
        let mut variables = std::env::vars_os().collect();
        Forwarded::received()?.add_to(&mut sources, &mut variables);
        sources.add_variables(&variables, VARIABLE_PREFIX, &Origin::new(Level::Environment, "environment"));
        sources.add_variables(&variables, CLI_PREFIX, &Origin::new(Level::Explicit, "command line"));

        let system = Path::new(SYSTEM_FOLDER);
        let mut files = vec![
            (system.join("mca-params.conf"), Level::System),
            (system.join("mca-params-override.conf"), Level::Override),
        ];
        files.extend(std::env::home_dir().map(|home| (home.join(".weftline/mca-params.conf"), Level::User)));
        let inherited = std::env::var_os(TUNE_VARIABLE).unwrap_or_default();
        let tune =
            std::env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty()).chain(self.tune);
        files.extend(tune.map(|path| (path, Level::Tune)));
        files
            .iter()
            .try_for_each(|(path, level)| sources.add_file(path, *level))
            .map_err(Error::parameter)?;
        Ok(sources)
    }
}
