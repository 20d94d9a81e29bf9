//! A tarball that runs wherever it is unpacked, and a Debian package.

use crate::plugin::Choice;
use crate::{VERSION, install};
use anyhow::Result;
use xshell::{Shell, cmd};

pub fn make(shell: &Shell, choice: &Choice) -> Result<()> {
    let (out, scratch) = (shell.create_dir(crate::target().join("dist"))?, shell.create_temp_dir()?);
    let (name, root) = (format!("weftline-{VERSION}"), scratch.path());
    let (prefix, manual) = (root.join("usr"), root.join("usr/share/doc/weftline"));
    install::into(shell, &prefix, choice)?;
    cmd!(shell, "cp -r README.md CONTRIBUTING.md LICENSE-MIT LICENSE-APACHE docs")
        .arg(shell.create_dir(&manual)?)
        .quiet()
        .run()?;
    cmd!(shell, "find {prefix}/bin {prefix}/lib -type f ! -name *.pc -exec strip --strip-debug")
        .args(["{}", "+"])
        .quiet()
        .run()?;
    cmd!(shell, "chmod -R u=rwX,go=rX {root}").quiet().run()?;

    let tarball = out.join(format!("{name}-{}-linux.tar.gz", std::env::consts::ARCH));
    cmd!(shell, "tar -czf {tarball} --owner 0 --group 0 --transform s/^usr/{name}/ -C {root} usr")
        .quiet()
        .run()?;
    eprintln!("made {}", tarball.display());

    let (Ok(architecture), Ok(libc)) =
        (cmd!(shell, "dpkg --print-architecture").read(), cmd!(shell, "getconf GNU_LIBC_VERSION").read())
    else {
        eprintln!("The Debian package is left out: it needs dpkg.");
        return Ok(());
    };
    let control = [
        "Package: weftline",
        &format!("Version: {VERSION}"),
        &format!("Architecture: {architecture}"),
        "Maintainer: Weftline's developers",
        "Section: science",
        "Priority: optional",
        &format!("Depends: libc6 (>= {}), libgcc-s1", libc.trim_start_matches("glibc ")),
        "Recommends: openmpi-bin",
        "Suggests: ibverbs-providers, libfabric1, libibumad3, librdmacm1",
        "Description: transport framework for MPI",
        " Carries messages over shared memory, TCP, verbs and libfabric, as a plug-in",
        " for Open MPI, a libfabric provider for MPICH, and a library for C.\n",
    ];
    shell.write_file(root.join("DEBIAN/control"), control.join("\n"))?;
    shell.write_file(root.join("DEBIAN/triggers"), "activate-noawait ldconfig\n")?;
    let package = out.join(format!("weftline_{VERSION}_{architecture}.deb"));
    cmd!(shell, "dpkg-deb --root-owner-group -Zgzip --build {root} {package}")
        .quiet()
        .ignore_stdout()
        .run()?;
    eprintln!("made {}", package.display());
    Ok(())
}
