//! What only some builds of Open MPI have: sessions, ULFM, and buffers on a GPU.

use crate::lab::{Lab, ROOT};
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
    ran.exits(1);
}

/// Builds the stand-in accelerator, and gives the variables with which Open MPI 5 loads it.
fn with_a_gpu(lab: &Lab) -> &'static str {
    let second = lab.open_mpi_5.as_ref().unwrap();
    lab.build("gpu")
        .sh(&format!(
            "cc -Wall -Wextra -Werror -shared -fPIC -isystem {second}/internal -isystem {second}/include \
             {ROOT}/tests/stand-ins/accelerator.c -o mca_accelerator_standin.so"
        ))
        .quiet();
    "OMPI_MCA_accelerator=standin OMPI_MCA_opal_mca_base_component_path=$PWD"
}

#[test]
fn buffers_on_a_gpu_are_touched_only_by_the_convertor() {
    let lab = on_two_hosts(mpi!().with_open_mpi_5(second_release!()));
    let gpu = with_a_gpu(&lab);
    for launcher in ["weftline mpirun -np 3", FOUR, &format!("weftline mpirun -np 2 {TAGS}")] {
        lab.sh(&format!("{gpu} {launcher} --mca osc ^ucx gpu")).quiet().prints("gpu ok");
    }
    lab.sh("weftline mpirun -np 2 gpu").says("Segmentation fault");
}

#[test]
fn no_rank_takes_a_window_of_which_one_part_is_on_a_gpu() {
    let lab = mpi!().with_open_mpi_5(second_release!());
    let job = format!("{} weftline mpirun -np 3", with_a_gpu(&lab));
    let ran = lab.sh(&format!("{job} --mca osc weftline gpu window"));
    ran.ok().require(ran.out.matches("refused").count() == 3, "no window from Weftline");
    let ran = lab.sh(&format!("{job} --mca osc weftline,ucx --mca opal_common_ucx_tls any gpu window"));
    ran.ok().require(ran.out.matches("made").count() == 3, "a window from Open MPI");
}
