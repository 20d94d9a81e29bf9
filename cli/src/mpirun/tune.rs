//! The files of `--tune`, which both Weftline and Open MPI read.

use super::options::Options;
use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::path::Path;
use weftline::raw::{Level, Sources, read_text};

const LARGEST: u64 = 1 << 20;

/// A name that is no file here may be one of the sets that come with Open MPI.
pub fn read(files: &[String]) -> Sources {
    let mut sources = Sources::default();
    for file in files.iter().map(Path::new).filter(|file| file.is_file()) {
        if let Err(error) = sources.add_file(file, Level::Tune) {
            eprintln!("weftline: warning: {error}\n  only Open MPI reads this file");
        }
    }
    sources
}

/// Open MPI 5 refuses the spaces in `name = value`, so it is given a copy of each file without them.
pub fn respell(options: &Options, arguments: &mut [OsString]) -> Result<()> {
    for &place in &options.tune_places {
        let argument = arguments[place].to_string_lossy().into_owned();
        let list_start = argument.find("-tune=").map_or(0, |start| start + "-tune=".len());
        let (option, list) = argument.split_at(list_start);
        let copies = list.split(',').map(copy_without_spaces).collect::<Result<Vec<_>>>()?;
        arguments[place] = format!("{option}{}", copies.join(",")).into();
    }
    Ok(())
}

/// The copy is in memory, and `mpirun` inherits it.
fn copy_without_spaces(file: &str) -> Result<String> {
    let Ok(text) = read_text(Path::new(file), LARGEST) else { return Ok(file.into()) };
    let mut copy = File::from(memfd_create("tune", MemfdFlags::empty())?);
    for line in text.split(['\r', '\n']).map(str::trim) {
        match line.split_once('=').filter(|_| !line.starts_with('-')) {
            Some((name, value)) => writeln!(copy, "{}={}", name.trim_end(), value.trim_start())?,
            None => writeln!(copy, "{line}")?,
        }
    }
    Ok(format!("/proc/self/fd/{}", copy.into_raw_fd()))
}
