//! `--mca` and `--tune`, which most subcommands take.

use anyhow::{Context as _, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use weftline::Config;
use weftline::raw::{CLI_PREFIX, Level, Origin, TUNE_VARIABLE};

#[derive(clap::Args, Default)]
pub struct Settings {
    /// Set a parameter (also spelled -mca)
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<String>,
    /// Read parameters from a file
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::path::absolute(path))]
    tune: Vec<PathBuf>,
}

impl Settings {
    pub fn config(&self) -> Config {
        let origin = Origin::new(Level::Explicit, "command line");
        let config = self
            .mca
            .chunks_exact(2)
            .fold(Config::new(), |config, pair| config.set_from(&pair[0], &pair[1], origin.clone()));
        self.tune.iter().fold(config, Config::tune)
    }

    /// The variables that give ranks the same settings.
    pub fn variables(&self) -> Result<Vec<(OsString, OsString)>> {
        let mut variables: Vec<_> = self
            .mca
            .chunks_exact(2)
            .map(|pair| (format!("{CLI_PREFIX}{}", pair[0]).into(), pair[1].clone().into()))
            .collect();
        if !self.tune.is_empty() {
            variables.push((
                TUNE_VARIABLE.into(),
                std::env::join_paths(&self.tune).context("a --tune file's path cannot hold a colon")?,
            ));
        }
        Ok(variables)
    }
}

/// The settings of a command that shows what a job would do.
#[derive(clap::Args)]
pub struct JobSettings {
    #[command(flatten)]
    pub own: Settings,
    /// Ignore Open MPI's variables and parameter files, as a job under another launcher does
    #[arg(long)]
    without_open_mpi: bool,
}

impl JobSettings {
    pub fn config(&self) -> Config {
        let own = self.own.config();
        if self.without_open_mpi { own } else { crate::open_mpi::settings::add_to(own) }
    }
}

/// Rewrites Open MPI's `-mca` and `-np` among our own options, and leaves a started program's arguments alone.
pub fn with_long_mca(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.collect();
    let starts_program = arguments.get(1).is_some_and(|command| command == "run");
    let mut index =
        if arguments.get(1).is_some_and(|command| command == "mpirun") { arguments.len() } else { 2 };
    while let Some(argument) = arguments.get_mut(index) {
        index += match argument.to_str() {
            Some("-mca" | "--mca") => {
                *argument = "--mca".into();
                3
            }
            Some("-np" | "-n") => {
                *argument = "-n".into();
                2
            }
            Some("--tune" | "--ranks") => 2,
            Some(option) if option.starts_with('-') && option != "--" => 1,
            _ if starts_program => break,
            _ => 1,
        };
    }
    arguments
}
