//! The C API, the launchers, Open MPI 5, and the packages.

use crate::lab::{Lab, ROOT, Ran};
use crate::network::{on_two_hosts, stress};
use std::process::Command;

/// Builds `./program` as a user would, linked with `libraries`.
fn compile(lab: &Lab, source: &str, libraries: &str) {
    let prefix = lab.prefix.display();
    let compile = format!(
        "cc -g -Wall -Wextra -Werror {ROOT}/{source} $(pkg-config --cflags weftline) {libraries} -Wl,-rpath,{prefix}/lib -o program"
    );
    lab.sh(&format!("export PKG_CONFIG_PATH={prefix}/lib/pkgconfig; {compile}")).quiet();
}

const SHARED: &str = "$(pkg-config --libs weftline)";
const VALGRIND: &str = "valgrind -q --error-exitcode=9 --leak-check=full";

#[test]
fn the_example_runtime_is_clean_under_valgrind() {
    let lab = lab!("cc", "pkg-config", "valgrind");
    compile(&lab, "examples/runtime/runtime.c", SHARED);
    lab.sh(&format!("{VALGRIND} ./program")).quiet().prints("add up to 6000, over sm");
    lab.sh(&format!("{VALGRIND} ./program --mca btl tcp")).quiet().prints("add up to 6000, over tcp/lo");
}

#[test]
fn the_static_library_has_every_component_and_the_shared_one_exports_only_the_api() {
    let lab = lab!("cc", "pkg-config", "nm");
    compile(
        &lab,
        "tests/data/api.c",
        "$(pkg-config --static --libs weftline | sed s/-lweftline/-l:libweftline.a/)",
    );
    lab.sh("! ldd program | grep libweftline && ./program")
        .quiet()
        .prints("1 ranks: ")
        .prints("\"verbs\"")
        .prints("\"mtl\"");
    let ran = lab.sh(&format!("nm -D --defined-only -j {}/lib/libweftline.so", lab.prefix.display()));
    ran.prints("weft_version")
        .require(ran.out.lines().all(|name| name.starts_with("weft_")), "only weft_ names");
}

#[test]
fn a_c_program_runs_alone_and_under_each_launcher_on_two_hosts() {
    let lab = on_two_hosts(mpi!("mpiexec.mpich", "pkg-config", "valgrind"));
    compile(&lab, "tests/data/api.c", SHARED);
    lab.sh(&format!("{VALGRIND} ./program")).quiet().prints("1 ranks: ");
    lab.write("ssh", "#!/bin/sh\nshift\nexec on \"$@\"");
    for launcher in
        ["mpirun.openmpi --host", "chmod +x ssh; mpiexec.mpich -launcher ssh -launcher-exec ./ssh -hosts"]
    {
        lab.sh(&format!("{launcher} a:2,b:1 ./program"))
            .ok()
            .prints("3 ranks: ")
            .prints("\"chosen\":[{\"framework\":\"btl\",\"component\":\"tcp\"");
    }
    lab.sh("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 ./program").says("srun --mpi=pmix");
}

#[test]
fn the_ranks_of_a_c_program_work_together_on_two_hosts() {
    let lab = on_two_hosts(mpi!("pkg-config", "valgrind"));
    compile(&lab, "tests/data/together.c", SHARED);
    // rustc compares padding along with the fields beside it.
    lab.sh(&format!("{VALGRIND} --undef-value-errors=no ./program")).quiet().prints("1 ranks agree");
    lab.sh("mpirun.openmpi --host a:2,b:1 ./program").ok().prints("3 ranks agree");
}

#[test]
fn slurm_starts_a_job_through_either_of_its_interfaces() {
    let lab = Lab { stage: "slurm", ..mpi!("slurmctld", "slurmd", "srun", "pkg-config") };
    compile(&lab, "tests/data/api.c", SHARED);
    for interface in ["pmix", "pmi2"] {
        lab.sh(&format!("srun --mpi={interface} -n 3 ./program")).ok().prints("3 ranks: ");
    }
    lab.sh("srun --mpi=none -n 2 ./program").says("srun --mpi=pmix");
}

fn xtask(arguments: &[&str]) -> Ran {
    Ran::of(Command::new("timeout").args(["1200", env!("CARGO"), "xtask"]).args(arguments).current_dir(ROOT))
}

/// One test, since each of its steps links a plug-in in the same place.
#[test]
fn the_packages_run_a_job_and_an_installation_says_what_its_plugin_lacks() {
    let (lab, second) = (mpi!("dpkg-deb"), second_release!());
    let made = xtask(&["dist"]);
    let files: Vec<_> = made.ok().err.lines().filter_map(|line| line.strip_prefix("made ")).collect();
    let unpack = format!("tar -xf {} && mv weftline-* moved && dpkg-deb -x {} deb", files[0], files[1]);
    let script = "for at in moved deb/usr; do ls $at/lib/libfabric/libweftline-fi.so && $at/bin/weftline mpirun -np 2 torture 1 50 || exit; done; ls moved/share/man/man1 moved/share/*/*compl*";
    lab.build("torture")
        .sh(&format!("{unpack} && {script}"))
        .quiet()
        .prints("messages 50")
        .prints("weftline-explain.1")
        .prints("_weftline");

    let (five, mpicc) = (lab.folder.path().join("five"), format!("{second}/bin/mpicc"));
    let install = ["install", "--prefix", five.to_str().unwrap(), "--mpicc", &mpicc];
    xtask(&install).ok().says("plug-in is left out").says("--ompi-headers");
}

#[test]
fn the_plugin_serves_open_mpi_5() {
    let lab = mpi!().with_open_mpi_5(second_release!());
    lab.build("contract").sh("weftline mpirun -np 2 contract shapes").quiet().prints("ok");
    stress(&lab, "weftline mpirun -np 2", "weftline mpirun -np 4");
}

#[test]
fn a_plugin_for_the_other_series_is_refused() {
    let [four, five] = each_series!();
    for (lab, other, mismatch) in
        [(&four, &five, "5, not for Open MPI v4"), (&five, &four, "4, not for Open MPI v5")]
    {
        lab.build("torture")
            .sh(&format!("{}/bin/weftline mpirun -np 1 torture", other.prefix.display()))
            .says(&format!("this plug-in was built for Open MPI {mismatch}"))
            .require_no_crash();
    }
}
