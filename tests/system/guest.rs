//! What Weftline must leave alone in the process that it runs in.

use crate::lab::as_program;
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
