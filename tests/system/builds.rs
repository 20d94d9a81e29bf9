//! What only some builds of Open MPI have: sessions, ULFM, and buffers on a GPU.

use crate::libfabric::TAGS;
use crate::network::{FOUR, on_two_hosts};

#[test]
fn a_program_of_sessions_runs_and_may_start_again() {
    let lab = on_two_hosts(mpi!().with_open_mpi_5(second_release!()));
    for launcher in ["weftline mpirun -np 3", FOUR, &format!("weftline mpirun -np 2 {TAGS}")] {
        // Open MPI's own component for UCX crashes in a second session.
        lab.build("sessions")
            .sh(&format!("{launcher} --mca osc ^ucx sessions 3"))
            .quiet()
            .prints("session 2 ok");
    }
}

#[test]
fn ulfm_is_refused_once_with_the_way_out() {
    let lab = mpi!().with_open_mpi_5(second_release!());
    let ran = lab.build("defined").sh("weftline mpirun --with-ft ulfm -np 2 defined");
    ran.says("leave out --with-ft").require(ran.err.matches("asks for ULFM").count() == 1, "it once");
    ran.require(ran.status != 0, "a failure");
}
