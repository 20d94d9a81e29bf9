//! The packages that the tests need.

use anyhow::Result;
use std::path::PathBuf;
use xshell::{Shell, cmd};

const NEEDED: &[&str] = &[
    "busybox-static",
    "cpio",
    "gcc",
    "ibsim-utils",
    "ibverbs-providers",
    "infiniband-diags",
    "kmod",
    "libfabric-dev",
    "libibverbs-dev",
    "libibumad3",
    "librdmacm1",
    "libumad2sim0",
    "make",
    "pkg-config",
    "qemu-system-x86",
    "valgrind",
    "xz-utils",
    "chromium",
    "environment-modules",
    "hpcc",
    "iproute2",
    "libmpich-dev",
    "libopenmpi-dev",
    "mpich",
    "netpipe-openmpi",
    "nftables",
    "openmpi-bin",
    "opensm",
    "procps",
    "python3-venv",
    "slurm-client",
    "slurmctld",
    "slurmd",
    "util-linux",
];

/// Installs the missing ones as root, and otherwise names them.
pub fn ensure(shell: &Shell) -> Result<()> {
    let format = "${db:Status-Status} ${Package}\n";
    let known = cmd!(shell, "dpkg-query --show --showformat {format} {NEEDED...}")
        .ignore_status()
        .ignore_stderr()
        .read()
        .unwrap_or_default();
    let missing: Vec<_> = NEEDED
        .iter()
        .copied()
        .filter(|name| known.lines().all(|line| line != format!("installed {name}")))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    if !rustix::process::geteuid().is_root() {
        eprintln!("Some tests will be skipped. To run them all: sudo apt-get install {}", missing.join(" "));
        return Ok(());
    }
    cmd!(shell, "apt-get update -qq").run()?;
    Ok(cmd!(shell, "apt-get install -qq --no-install-recommends {missing...}")
        .env("DEBIAN_FRONTEND", "noninteractive")
        .run()?)
}

/// Fetches Open MPI 5 and libfabric 2 unless they are there, and gives their prefix.
pub fn second_release(shell: &Shell) -> Result<PathBuf> {
    let prefix = crate::target().join("second");
    cmd!(shell, "tests/lab/second-release {prefix}").run()?;
    Ok(prefix)
}

/// The same for MPICH 5, since Debian's MPICH has no libfabric.
pub fn mpich(shell: &Shell) -> Result<PathBuf> {
    let prefix = crate::target().join("mpich");
    if !prefix.join("bin/mpirun").exists() {
        cmd!(shell, "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge mpich=5")
            .ignore_stdout()
            .run()?;
    }
    Ok(prefix)
}
