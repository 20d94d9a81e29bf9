//! Building for release, and laying the results out under a prefix.

use crate::plugin::{self, Choice};
use crate::{VERSION, compiler};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// Its number changes only if a program that was linked against it would break.
const SHARED: &str = "libweftline.so.0";

pub fn into(shell: &Shell, prefix: &Path, choice: &Choice) -> Result<()> {
    lay_out(shell, &build(shell)?, prefix, choice)
}

/// Gives the folder that has the results.
pub fn build(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --release")
        .args(["cli", "c", "ompi", "fi"].map(|name| format!("--package=weftline-{name}")))
        .run()?;
    Ok(crate::target().join("release"))
}

/// Installs what Cargo has put in the folder `built`.
pub fn lay_out(shell: &Shell, built: &Path, prefix: &Path, choice: &Choice) -> Result<()> {
    let root = crate::root();
    place(&built.join("weftline"), &prefix.join("bin/weftline"))?;
    place(&root.join("embed/c/include/weftline.h"), &prefix.join("include/weftline.h"))?;
    place(&root.join("btl/include/weftline_btl.h"), &prefix.join("include/weftline_btl.h"))?;
    place(
        &root.join("cli/modulefile"),
        &prefix.join("share/modulefiles/weftline").join(env!("CARGO_PKG_VERSION")),
    )?;
    place(&built.join("libweftline_fi.so"), &prefix.join("lib/libfabric/libweftline-fi.so"))?;
    libraries(shell, built, &prefix.join("lib"))?;
    cmd!(shell, "{built}/weftline manuals {prefix}/share").quiet().run()?;
    plugin::build(shell, choice, built)?
        .map_or(Ok(()), |plugin| components(shell, &plugin, &prefix.join("lib/openmpi")))
}

/// Open MPI finds each component by its file's name. They are one library, so that they share one worker.
fn components(shell: &Shell, plugin: &Path, folder: &Path) -> Result<()> {
    const LIBRARY: &str = "mca_pml_weftline.so";
    place(plugin, &folder.join(LIBRARY))?;
    for framework in ["coll", "osc", "mpool"] {
        cmd!(shell, "ln -sf {LIBRARY} {folder}/mca_{framework}_weftline.so").quiet().run()?;
    }
    Ok(())
}

/// The shared library is linked from the static one, which spares optimising it all a second time.
fn libraries(shell: &Shell, built: &Path, folder: &Path) -> Result<()> {
    let [archive, shared, exports, description] =
        ["libweftline_c.a", SHARED, "exports.map", "weftline.pc"].map(|name| built.join(name));
    let (compiler, system) = (compiler(), ["-lpthread", "-ldl", "-lm"]);
    shell.write_file(&exports, "{ global: weft_*; local: *; };")?;
    cmd!(shell, "{compiler} -shared -o {shared} -Wl,--whole-archive {archive} -Wl,--no-whole-archive,-soname,{SHARED},--gc-sections,-z,defs,-z,nodelete -Xlinker --version-script={exports} {system...}").quiet().run()?;
    let lines = [
        "prefix=${pcfiledir}/../..",
        "libdir=${prefix}/lib",
        "includedir=${prefix}/include",
        "",
        "Name: weftline",
        "Description: Tagged messages between the processes of a parallel job",
        &format!("Version: {VERSION}"),
        "Cflags: -I${includedir}",
        "Libs: -L${libdir} -lweftline",
        &format!("Libs.private: {}\n", system.join(" ")),
    ];
    shell.write_file(&description, lines.join("\n"))?;
    place(&archive, &folder.join("libweftline.a"))?;
    place(&shared, &folder.join(SHARED))?;
    place(&description, &folder.join("pkgconfig/weftline.pc"))?;
    Ok(cmd!(shell, "ln -sf {SHARED} {folder}/libweftline.so").quiet().run()?)
}

/// Replaces the file rather than overwriting it, which would crash a job that is running from it.
fn place(file: &Path, destination: &Path) -> Result<()> {
    let folder = destination.parent().context("a file is in a folder")?;
    let draft = destination.with_extension("new");
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::copy(file, &draft))
        .and_then(|_| std::fs::rename(&draft, destination))
        .with_context(|| format!("cannot install {}", destination.display()))?;
    eprintln!("installed {}", destination.display());
    Ok(())
}
