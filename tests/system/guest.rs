//! What Weftline must leave alone in the process that it runs in.

use crate::lab::{ROOT, as_program};
use crate::libfabric::{BYTES, TAGS};
use crate::network::{TCP, TWO, on_two_hosts};
use std::process::Command;
use weftline::World;

#[test]
fn no_transport_or_hook_changes_the_state_of_the_process() {
    let lab = mpi!();
    for settings in ["", TCP, BYTES, TAGS, "--mca pml_weftline_hook perf,trace"] {
        lab.build("guest").sh(&format!("weftline mpirun -np 2 {settings} guest")).quiet().prints("ok");
    }
}

#[test]
fn striping_over_several_rails_sets_off_no_trap() {
    on_two_hosts(mpi!()).build("guest").sh(&format!("{TWO} guest")).quiet().prints("ok");
}

#[test]
fn a_new_program_inherits_no_descriptor_of_ours() {
    as_program(|| {
        let inherited = || Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout;
        let before = inherited();
        let mut world = World::init().unwrap();
        world.barrier().unwrap();
        assert_eq!(String::from_utf8(inherited()), String::from_utf8(before));
        world.barrier().unwrap();
    });
    lab!().ranks("weftline run -n 3 @RANK && weftline run -n 3 --mca btl tcp @RANK").quiet();
}

/// Only the receiver is watched, so that the sender is quick enough to write its half of each message.
#[test]
fn received_data_is_defined_under_valgrind() {
    let lab = mpi!("valgrind");
    for protocol in ["direct", "pull", "stream"] {
        let job =
            format!("weftline mpirun --mca pml_weftline_pml_large_protocol {protocol} -np 1 defined : -np 1");
        let ran = lab.build("defined").sh(&format!("{job} valgrind -q defined"));
        ran.ok().prints("ok").require(!ran.err.contains("depends on uninitialised"), "no undefined data");
    }
}

#[test]
fn a_program_is_clean_under_address_sanitizer() {
    let build = format!("mpicc.openmpi -g -fsanitize=address {ROOT}/tests/mpi/defined.c -o checked");
    // Open MPI leaks.
    let run = "ASAN_OPTIONS=detect_leaks=0 weftline mpirun -np 2";
    mpi!().sh(&format!("{build} && {run} ./checked && {run} {TCP} ./checked")).quiet().prints("ok\nok");
}
