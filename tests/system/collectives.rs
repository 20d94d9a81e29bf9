//! The collectives of unchanged MPI programs.

use crate::lab::{Lab, Ran};
use crate::libfabric::{BYTES, TAGS};
use crate::network::{TCP, on_two_hosts, with_counters};
use regex::Regex;

/// Has Weftline log what each communicator's collectives took, and changes nothing else.
const LOGGED: &str = "export WEFTLINE_MCA_pml_base_verbose=10;";
const UNEVEN: &str = "weftline mpirun --host a:3,b:2";
const FIRSTS: &str = "--mca pml_weftline_coll_algorithm whole,segment,tree,doubling,leaders";
const SECONDS: &str = "--mca pml_weftline_coll_algorithm shares,messages,scatter,halving,direct";

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Segment,
    Messages,
}

/// Runs a script, and checks that Weftline's component has done its collectives in this way.
#[track_caller]
fn run(lab: &Lab, way: Way, script: &str) -> Ran {
    let ran = lab.build("collectives").build("gatherings").sh(&format!("{LOGGED} {script}"));
    let logs = |pattern| Regex::new(pattern).unwrap().is_match(&ran.err);
    ran.ok().require(logs(r"collectives of \d+ ranks on \d+ hosts took [1-9]"), "Weftline's collectives");
    ran.require(logs(r"rounds, [1-9]\d* in a segment") == (way == Way::Segment), "the other way");
    ran
}

#[test]
fn random_collectives_match_their_model_on_one_host() {
    for lab in each_series!() {
        for (ranks, forced) in [(2, ""), (5, FIRSTS), (7, SECONDS)] {
            run(&lab, Way::Segment, &format!("weftline mpirun -np {ranks} {forced} collectives {ranks} 400"))
                .prints("calls 400");
        }
    }
}

#[test]
fn random_collectives_match_their_model_over_each_network() {
    let lab = mpi!();
    for network in [TCP, BYTES, TAGS] {
        run(&lab, Way::Messages, &format!("weftline mpirun -np 3 {network} collectives 1 200"))
            .prints("calls");
    }
    let lab = on_two_hosts(lab);
    for options in [FIRSTS, SECONDS, "--map-by node"] {
        run(&lab, Way::Segment, &format!("{UNEVEN} {options} collectives 2 300"))
            .prints("calls")
            .says("5 ranks on 2 hosts");
    }
}

#[test]
fn sums_have_the_same_bits_on_every_rank_and_in_every_run() {
    let lab = on_two_hosts(mpi!());
    for launcher in [UNEVEN, "weftline mpirun --host a:5"] {
        let [first, second] = [(); 2]
            .map(|()| run(&lab, Way::Segment, &format!("{launcher} gatherings bits")).figure("digest"));
        assert_eq!(first, second);
    }
}

#[test]
fn a_hundred_thousand_communicators_work_in_little_shared_memory() {
    let script = "mount -t tmpfs -o size=1m tmpfs /dev/shm && weftline mpirun -np 2 gatherings many 2>log && tail log >&2";
    assert!(run(&mpi!(), Way::Segment, script).prints("ok").figure("shared_mib") < 16.0);
}

#[test]
fn a_broadcast_with_gaps_reaches_any_type_with_the_same_ints() {
    for lab in each_series!() {
        run(&lab, Way::Segment, "weftline mpirun -np 3 gatherings spaced").prints("ok");
    }
}

#[test]
fn ranks_that_share_a_core_pull_middling_blocks() {
    let script = "taskset -c 0 weftline mpirun -np 4 --bind-to none gatherings middling";
    let ran = run(&mpi!(), Way::Segment, script);
    ran.require(ran.figure("pulls") > 100.0, "most of rank 0's 300 blocks to be pulled");
}

#[test]
fn collectives_move_behind_other_waits_and_in_threads() {
    for lab in each_series!() {
        for case in ["behind", "threads", "sloppy"] {
            run(&lab, Way::Segment, &format!("weftline mpirun -np 3 gatherings {case}")).prints("ok");
        }
    }
}

#[test]
fn a_scatter_in_place_only_reads_the_roots_buffer() {
    run(&on_two_hosts(mpi!()), Way::Messages, &format!("{UNEVEN} gatherings constant")).prints("ok");
}

#[test]
fn a_member_that_waits_long_sleeps() {
    assert!(
        run(&mpi!(), Way::Segment, "weftline mpirun -np 3 gatherings late").figure("waiting_cpu_ms") < 300.0
    );
}

#[test]
fn a_dead_member_fails_the_call_on_every_other() {
    let lab = on_two_hosts(mpi!());
    for hosts in ["a:4", "a:2,b:2", "a:1,b:3"] {
        // The launcher does not end once a rank has died on another host.
        let job = format!("weftline mpirun --enable-recovery --host {hosts} gatherings dead");
        let ran = lab.build("gatherings").sh(&format!("{{ {job} & }} | grep -m 3 ok; sleep 0.5"));
        ran.prints("rank 0 ok").prints("rank 1 ok").prints("rank 2 ok").says("weftline: rank 3 on ");
    }
}

#[test]
fn an_allreduce_sends_its_vector_between_two_hosts_once() {
    let lab = on_two_hosts(mpi!());
    let (ran, sent) = with_counters(
        lab.build("gatherings"),
        &format!("{LOGGED} weftline mpirun --host a:4,b:4 gatherings traffic"),
    );
    ran.says("collectives of 8 ranks on 2 hosts");
    let each = sent.iter().sum::<f64>() / 40.0;
    assert!((1.0..1.1).contains(&each), "{each} MiB for each call");
}

#[test]
fn another_component_may_carry_them() {
    let lab = mpi!();
    for options in ["--mca coll ^weftline --mca coll_tuned_use_dynamic_rules 1", "--mca pml ob1"] {
        let ran = lab
            .build("collectives")
            .sh(&format!("{LOGGED} weftline mpirun -np 2 {options} collectives 1 20"));
        ran.ok()
            .prints("calls")
            .require(!ran.err.contains("collectives of") && !ran.err.contains("coll_"), "silence");
    }
}

#[test]
fn explain_names_the_algorithm_and_its_reason() {
    let (lab, explain) = (on_two_hosts(mpi!()), "weftline explain --collective");
    lab.sh(&format!("{explain} allreduce -n 4"))
        .quiet()
        .prints("among 4 ranks that share memory: whole, since it costs least");
    lab.sh(&format!("{explain} allreduce -n 4 --bytes 1m")).quiet().prints(": shares, since it costs least");
    lab.sh(&format!("{explain} allreduce -n 4 --mca coll_algorithm shares"))
        .prints(": shares, since coll_algorithm names it");
    let choices = lab.sh(&format!("mpirun.openmpi --host a:3,b:2 {explain} broadcast --json")).json();
    let levels = choices
        .as_array()
        .unwrap()
        .iter()
        .map(|choice| format!("{} {}", choice["ranks"], choice["algorithm"]));
    assert_eq!(Vec::from_iter(levels), [r#"2 "segment""#, r#"3 "segment""#, r#"5 "tree""#]);
    lab.sh(&format!("{explain} scan")).exits(2).says("allreduce");
    lab.sh(&format!("{explain} barrier --mca coll_algorithm ring"))
        .says("there is no algorithm \"ring\" among whole, shares");
}
