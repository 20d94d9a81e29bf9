//! Building the plug-in for one Open MPI.

use crate::{VERSION, compiler};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

#[derive(clap::Args, Default)]
pub struct Choice {
    /// The mpicc of the Open MPI, 4 or 5, to build the plug-in for
    #[arg(long, value_name = "PATH", value_parser = |path: &str| if path.contains('/') { std::path::absolute(path) } else { Ok(path.into()) })]
    pub mpicc: Option<PathBuf>,
    /// A folder with its internal headers, if mpicc does not name one
    #[arg(long, value_name = "DIR", value_parser = |path: &str| std::path::absolute(path))]
    pub ompi_headers: Option<PathBuf>,
}

impl Choice {
    /// The Open MPI 5 that the tests fetch.
    pub fn of_second(prefix: &Path) -> Self {
        Self { mpicc: Some(prefix.join("bin/mpicc")), ompi_headers: Some(prefix.join("internal")) }
    }
}

fn ask(shell: &Shell, mpicc: &Path, what: &str) -> Option<Vec<String>> {
    Some(
        cmd!(shell, "{mpicc} --showme:{what}")
            .ignore_stderr()
            .read()
            .ok()?
            .split_whitespace()
            .map(String::from)
            .collect(),
    )
}

/// Gives `None`, and says what is needed, if there is no Open MPI with its internal headers.
/// The C compiler links, because a Rust `cdylib` would hide the component's symbol.
pub fn build(shell: &Shell, choice: &Choice, built: &Path) -> Result<Option<PathBuf>> {
    // Where Debian has MPICH too, `mpicc` may be that one's.
    let candidates =
        choice.mpicc.clone().map_or(vec!["mpicc".into(), "mpicc.openmpi".into()], |chosen| vec![chosen]);
    let found =
        candidates.iter().find_map(|mpicc| Some((ask(shell, mpicc, "incdirs")?, ask(shell, mpicc, "link")?)));
    ensure!(
        found.is_some() || choice.mpicc.is_none(),
        "{} is not the mpicc of an Open MPI",
        candidates[0].display()
    );
    let (named, link) = found.unwrap_or_default();
    let folders = named.iter().flat_map(|folder| [folder.into(), Path::new(folder).join("openmpi")]);
    let folders: Vec<PathBuf> = choice.ompi_headers.iter().cloned().chain(folders).collect();
    if link.is_empty() || !folders.iter().any(|folder| folder.join("ompi/mca/pml/pml.h").exists()) {
        eprintln!(
            "The Open MPI plug-in is left out: it needs Open MPI's mpicc and its internal headers, such as ompi/mca/pml/pml.h.\n  \
             Install libopenmpi-dev on Debian, configure Open MPI with --with-devel-headers, or name a folder with --ompi-headers."
        );
        return Ok(None);
    }
    let (compiler, plugin, core) =
        (compiler(), built.join("mca_pml_weftline.so"), built.join("libweftline_ompi.a"));
    let sources = shell
        .read_dir("embed/ompi/shim")?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|e| e == "c"));
    let includes = folders.iter().flat_map(|folder| [Path::new("-isystem"), folder]);
    let version = ["MAJOR", "MINOR", "PATCH"]
        .into_iter()
        .zip(VERSION.split(['.', '-']))
        .map(|(part, number)| format!("-DWEFTLINE_{part}={number}"));
    // Open MPI's inline free lists must use the 16-byte compare-and-swap that its library was built with.
    let wide_atomics = cfg!(target_arch = "x86_64").then_some("-mcx16");
    // `nodelete`: threads may hold destructors of ours after Open MPI has closed the plug-in.
    // Only libmpi is named, whose name both series share, so that the other one gets as far as being refused.
    cmd!(
        shell,
        "{compiler} -O2 -g -Wall -Wextra -Werror -fPIC -fno-plt -shared -fvisibility=hidden {wide_atomics...} {version...} {includes...}
         {sources...} -o {plugin} -Wl,--whole-archive {core} -Wl,--no-whole-archive
         -Wl,--exclude-libs,ALL,--gc-sections,-z,now,-z,nodelete {link...} -lm"
    )
    .quiet()
    .run()?;
    Ok(Some(plugin))
}
