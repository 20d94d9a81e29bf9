//! Unchanged MPI programs over the plug-in.

use crate::lab::Lab;

fn torture(lab: &Lab, ranks: u32, before: &str, wrapper: &str) {
    lab.build("torture")
        .sh(&format!("{before} weftline mpirun -np {ranks} {wrapper} torture {ranks}7 1500"))
        .quiet()
        .prints("messages 1500");
}

#[test]
fn torture_passes_on_1_to_8_ranks() {
    let lab = mpi!();
    (1..=8).for_each(|ranks| torture(&lab, ranks, "", ""));
}

#[test]
fn the_messages_really_go_through_weftline() {
    let ran = mpi!().build("torture").sh("weftline mpirun -np 2 --mca pml_weftline_btl self torture 1 10");
    ran.require(ran.status != 0, "failure")
        .says("no transport reaches rank")
        .says("sm: the parameter btl leaves it out");
}

#[test]
fn torture_passes_where_single_copy_is_forbidden() {
    torture(mpi!().build("no-cma"), 3, "", "no-cma");
}

#[test]
fn torture_passes_where_pids_mean_other_processes() {
    torture(&mpi!(), 3, "", "unshare --pid --fork --mount-proc");
}

#[test]
fn torture_passes_with_a_tiny_dev_shm() {
    torture(&mpi!(), 4, "mount -t tmpfs -o size=1m tmpfs /dev/shm &&", "--mca btl self");
}

#[test]
fn torture_passes_with_each_protocol_and_a_small_budget() {
    let lab = mpi!();
    for setting in
        ["large_protocol stream", "large_protocol direct", "unexpected_limit 0", "unexpected_limit 100k"]
    {
        torture(&lab, 3, "", &format!("--mca pml_weftline_pml_{setting}"));
    }
}

#[test]
fn the_edge_cases_of_matching_hold() {
    mpi!()
        .build("semantics")
        .sh("weftline mpirun -np 2 semantics")
        .quiet()
        .prints("truncate_4m ok")
        .prints("send_then_finalize ok");
}

#[test]
fn threads_share_a_communicator() {
    mpi!().build("threads").sh("weftline mpirun -np 3 threads").quiet().prints("messages 15360");
}

#[test]
fn a_message_may_exceed_4_gib() {
    let lab = mpi!();
    for protocol in ["direct", "stream"] {
        lab.build("big")
            .sh(&format!("weftline mpirun -np 2 --mca pml_weftline_pml_large_protocol {protocol} big 4200"))
            .quiet()
            .prints("mib 4200");
    }
}

#[test]
fn the_measuring_programs_get_the_right_bytes() {
    let lab = mpi!();
    lab.build("deepqueue").sh("weftline mpirun -np 2 deepqueue").quiet().prints("unexpected_10000");
    lab.build("away").sh("weftline mpirun -np 2 away").quiet().prints("large_ms");
    lab.build("crowd").sh("weftline mpirun -np 12 crowd 1").quiet().prints("waiting_cpu_ms");
}

#[test]
fn the_budget_holds_a_flood_back() {
    let ran =
        mpi!().build("flood").sh("weftline mpirun -np 2 --mca pml_weftline_pml_unexpected_limit 16m flood");
    assert!(ran.quiet().figure("sent_before_any_receive") <= 16384.0);
}

#[test]
fn the_rest_of_the_contract_holds() {
    let lab = mpi!();
    for case in ["bsend", "intercomm", "connect", "strided", "shapes", "fork", "callback", "tests"] {
        lab.build("contract").sh(&format!("weftline mpirun -np 2 contract {case}")).quiet().prints("ok");
    }
}

#[test]
fn a_death_is_an_mpi_error_that_names_the_rank() {
    mpi!()
        .build("contract")
        .sh("weftline mpirun -np 2 --enable-recovery contract death")
        .prints("ok")
        .says("weftline: rank 1 on ");
}

#[test]
fn hpcc_succeeds() {
    let script = "cp /usr/share/doc/hpcc/examples/_hpccinf.txt hpccinf.txt && weftline mpirun -np 4 hpcc && cat hpccoutf.txt";
    mpi!("hpcc").sh(script).quiet().prints("Success=1");
}

#[test]
fn netpipe_finds_no_damage() {
    let ran = mpi!("NPopenmpi").sh("weftline mpirun -np 2 NPopenmpi -i -n 20 -u 1048576 2>&1");
    ran.ok().require(ran.out.matches("Integrity check passed").count() == 36, "36 sizes");
}
