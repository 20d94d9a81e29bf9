//! The windows of unchanged MPI programs.

use crate::faults::RAILS;
use crate::lab::{Lab, Ran};
use crate::libfabric::{BYTES, TAGS};
use crate::network::{FOUR, TCP, TWO, on_two_hosts};
use crate::verbs::{in_vm, job};

/// Has Weftline log each window that it opens, and changes nothing else.
const LOGGED: &str = "export WEFTLINE_MCA_pml_base_verbose=10;";
const THREE: &str = "weftline mpirun -np 3";
const BY_LOADS: &str = "atomics by loads and stores";
const BY_MESSAGES: &str = "atomics by messages";

/// Runs a script, and checks that Weftline's component has opened a window in this way.
#[track_caller]
fn run(lab: &Lab, way: &str, script: &str) -> Ran {
    let ran = lab.build("accesses").build("mishaps").build("windows").sh(&format!("{LOGGED} {script}"));
    ran.says("opened a window of").says(way);
    ran
}

#[test]
fn random_accesses_match_their_model_on_one_host() {
    for lab in each_series!() {
        for ranks in [1, 3] {
            let ran = run(&lab, BY_LOADS, &format!("weftline mpirun -np {ranks} accesses {ranks} 12"));
            ran.ok().prints("operations").says(BY_MESSAGES);
        }
    }
}

#[test]
fn random_accesses_match_their_model_over_each_network() {
    let lab = mpi!();
    for network in [TCP, BYTES, TAGS, "--mca pml_weftline_hook noop,perf"] {
        run(&lab, BY_MESSAGES, &format!("{THREE} {network} accesses 4 8")).ok().prints("operations");
    }
    run(&on_two_hosts(lab), "4 ranks, with 2 mapped", &format!("{FOUR} accesses 5 12"))
        .ok()
        .prints("operations");
}

#[test]
fn the_memory_of_alloc_mem_is_mapped_and_malloced_memory_is_not() {
    let ran = run(&mpi!(), BY_LOADS, "weftline mpirun -np 2 accesses 1 4");
    let ways =
        ran.ok().err.lines().filter(|line| line.contains(":0] opened")).map(|line| line.contains(BY_LOADS));
    assert_eq!(Vec::from_iter(ways), [true, false, true, false, true]);
    let hinted = run(
        &mpi!(),
        BY_LOADS,
        "weftline mpirun -np 2 --mca mpool_base_default_hints page_size=4k accesses 1 4",
    );
    hinted.ok().require(hinted.err.matches(BY_LOADS).count() == 4, "another pool under a site's hints");
}

#[test]
fn a_child_cannot_change_its_parents_alloc_mem() {
    run(&mpi!(), BY_LOADS, &format!("{THREE} mishaps forked allocate")).ok().prints("ok");
}

#[test]
fn windows_work_where_the_host_forbids_the_usual_ways() {
    let lab = mpi!();
    for (before, wrapper) in [
        ("", "no-cma"),
        ("", "unshare --pid --fork --mount-proc"),
        ("mount -t tmpfs -o size=1m tmpfs /dev/shm &&", "--mca btl self"),
    ] {
        let script =
            format!("{before} {THREE} {wrapper} accesses 6 4 && {THREE} {wrapper} mishaps away create");
        run(lab.build("no-cma"), BY_LOADS, &script).ok().prints("operations").prints("ok");
    }
}

fn each_way(cases: &[&str], options: &str, check: impl Fn(&Ran)) {
    let lab = mpi!();
    for case in cases {
        for (flavor, network, way) in
            [("allocate", "", BY_LOADS), ("create", "", BY_MESSAGES), ("create", TCP, BY_MESSAGES)]
        {
            check(
                run(&lab, way, &format!("{THREE} {options} {network} mishaps {case} {flavor}")).prints("ok"),
            );
        }
    }
}

#[test]
fn a_wrong_access_is_an_error_at_its_origin_and_touches_nothing() {
    each_way(&["outside"], "", |ran| {
        _ = ran.ok().says("bytes 319992 to 320008 lies outside the 320000 bytes that rank")
    });
    each_way(&["detached"], "", |ran| _ = ran.ok().says("rank 1 has refused an access"));
}

#[test]
fn a_window_that_one_member_cannot_make_fails_on_all() {
    each_way(&["too_large"], "", |ran| _ = ran.ok().says("cannot get the window's memory"));
}

#[test]
fn locks_exclude_and_threads_count_once() {
    each_way(&["contended", "threads"], "", |ran| _ = ran.ok());
    for case in ["contended", "ordered", "threads"] {
        let script = format!("weftline mpirun --host a:1,b:2 mishaps {case} allocate");
        run(&on_two_hosts(mpi!()), BY_MESSAGES, &script).ok().prints("ok");
    }
}

#[test]
fn a_target_that_makes_no_call_still_answers() {
    each_way(&["away"], "", |ran| _ = ran.ok());
    run(&mpi!(), BY_MESSAGES, &format!("{THREE} {BYTES} mishaps away create")).ok().prints("ok");
}

#[test]
fn a_dead_holder_hangs_nobody_and_a_dead_target_fails_its_calls() {
    each_way(&["dead_holder"], "--enable-recovery", |ran| _ = ran.says("weftline: rank 2 on "));
    for network in ["", TCP] {
        let script = format!("{THREE} --enable-recovery {network} mishaps dead_target create");
        run(&mpi!(), BY_MESSAGES, &script).prints("ok").says("weftline: rank 2 on ");
    }
}

#[test]
fn a_window_with_a_dead_member_is_not_freed_under_a_neighbour() {
    run(&mpi!(), BY_MESSAGES, "weftline mpirun -np 4 --enable-recovery mishaps dead_relay create")
        .prints("ok");
}

#[test]
fn tickets_are_drawn_once_on_two_hosts_with_no_settings_and_over_libfabric() {
    run(&on_two_hosts(mpi!()), BY_MESSAGES, &format!("{FOUR} windows")).ok().prints("tickets");
    for network in [BYTES, TAGS] {
        run(&on_two_hosts(mpi!()), BY_MESSAGES, &format!("{TWO} {network} windows")).ok().prints("tickets");
    }
}

#[test]
fn a_window_outlives_resets_and_a_dead_rail() {
    let lab = on_two_hosts(mpi!("ss", "nft"));
    let once_running = "until grep -q running out; do sleep 0.05; done";
    for (faults, seconds) in [("while sleep 0.1; do mischief reset; done", 3), ("mischief hole rail0", 7)] {
        let job = format!("{FOUR} {RAILS} windows {seconds} >out; cat out");
        let ran = run(&lab, BY_MESSAGES, &format!(": >out; ({once_running}; {faults}) & {job}"));
        ran.prints("tickets").says("lost the path tcp/rail");
    }
}

#[test]
fn windows_work_over_verbs() {
    let (lab, _turn) = in_vm(mpi!("qemu-system-x86_64"));
    let jobs =
        [(["rxe0", "rxe1"], "windows 2"), (["siw0"; 2], "windows 2"), (["rxe0", "rxe1"], "accesses 1 4")];
    let script = jobs.map(|(devices, program)| job(devices, "self,verbs", program)).join(" && ");
    let ran = run(&lab, BY_MESSAGES, &script);
    ran.ok().prints("operations").require(ran.out.matches("tickets").count() == 2, "two counts of tickets");
}

#[test]
fn another_component_may_carry_them_and_its_target_then_never_sleeps() {
    for lab in each_series!() {
        let ran = lab
            .build("contract")
            .sh(&format!("{LOGGED} weftline mpirun -np 2 --mca osc ^weftline contract window"));
        ran.ok().prints("ok").require(!ran.err.contains("opened a window"), "no window of Weftline's");
    }
}

#[test]
fn the_components_decline_under_another_pml() {
    let script = "weftline mpirun -np 2 --mca pml ob1 --mca osc_base_verbose 10 contract window";
    let ran = mpi!().build("contract").sh(&format!("{LOGGED} {script}"));
    ran.ok()
        .prints("ok")
        .says("component weftline")
        .require(!ran.err.contains("opened a window"), "no window of Weftline's");
}
