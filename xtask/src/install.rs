//! Building for release, and laying the results out under a prefix.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

pub fn into(shell: &Shell, prefix: &Path) -> Result<()> {
    cmd!(shell, "cargo build --release --package weftline-cli --package weftline-ompi").run()?;
    let built = crate::target().join("release");
    place(&built.join("weftline"), &prefix.join("bin"))?;
    place(&crate::root().join("btl/include/weftline_btl.h"), &prefix.join("include"))?;
    match OpenMpi::find(shell) {
        Some(open_mpi) => place(&open_mpi.build_plugin(shell, &built)?, &prefix.join("lib/openmpi")),
        None => {
            eprintln!(
                "The Open MPI plug-in is left out: it needs Open MPI's mpicc and internal headers (Debian: libopenmpi-dev)."
            );
            Ok(())
        }
    }
}

/// Replaces the file rather than overwriting it, which would crash a job that is running from it.
fn place(file: &Path, folder: &Path) -> Result<()> {
    let destination = folder.join(file.file_name().context("a file has a name")?);
    let draft = destination.with_extension("new");
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::copy(file, &draft))
        .and_then(|_| std::fs::rename(&draft, &destination))
        .with_context(|| format!("cannot install {}", destination.display()))?;
    eprintln!("installed {}", destination.display());
    Ok(())
}

struct OpenMpi {
    includes: Vec<String>,
    link: Vec<String>,
}

impl OpenMpi {
    /// Where Debian has MPICH too, `mpicc` may be that one's.
    fn find(shell: &Shell) -> Option<Self> {
        ["mpicc", "mpicc.openmpi"].into_iter().find_map(|mpicc| {
            let ask = |what: &str| -> Option<Vec<String>> {
                Some(
                    cmd!(shell, "{mpicc} --showme:{what}")
                        .ignore_stderr()
                        .read()
                        .ok()?
                        .split_whitespace()
                        .map(String::from)
                        .collect(),
                )
            };
            let includes = ask("incdirs")?;
            includes.iter().find(|folder| Path::new(folder).join("ompi/mca/pml/pml.h").exists())?;
            Some(Self { includes, link: ask("link")? })
        })
    }

    /// The C compiler links, because a Rust `cdylib` would hide the component's symbol.
    fn build_plugin(&self, shell: &Shell, built: &Path) -> Result<PathBuf> {
        let (plugin, core, link) =
            (built.join("mca_pml_weftline.so"), built.join("libweftline_ompi.a"), &self.link);
        let compiler = std::env::var("CC").unwrap_or("cc".into());
        let sources = shell
            .read_dir("embed/ompi/shim")?
            .into_iter()
            .filter(|file| file.extension().is_some_and(|e| e == "c"));
        let includes = self.includes.iter().flat_map(|folder| ["-isystem", folder]);
        let version =
            ["MAJOR", "MINOR", "PATCH"].into_iter().zip(env!("CARGO_PKG_VERSION").split(['.', '-']));
        let version = version.map(|(part, number)| format!("-DWEFTLINE_{part}={number}"));
        // Open MPI's inline free lists must use the 16-byte compare-and-swap that its library was built with.
        let wide_atomics = cfg!(target_arch = "x86_64").then_some("-mcx16");
        // `nodelete`: threads may hold destructors of ours after Open MPI has closed the plug-in.
        cmd!(
            shell,
            "{compiler} -O2 -g -Wall -Wextra -Werror -fPIC -fno-plt -shared -fvisibility=hidden {wide_atomics...} {version...} {includes...}
             {sources...} {core} -o {plugin} -Wl,--exclude-libs,ALL,--gc-sections,-z,now,-z,defs,-z,nodelete
             {link...} -lopen-pal -lopen-rte -lm"
        )
        .quiet()
        .run()?;
        Ok(plugin)
    }
}
