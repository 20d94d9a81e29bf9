//! Processes that arrive and leave while a job runs.

use crate::lab::{Ran, as_rank, wait_for_file};
use crate::libfabric::TAGS;
use crate::network::{TCP, on_two_hosts};
use weftline::{Error, Rank, Tag};

const MAY_DIE: &str = "weftline mpirun -np 1 --mca orte_allowed_exit_without_sync 1";

/// The launcher of Open MPI 5 misreads a message of its own after a spawn, on stock Open MPI too. Now and then that
/// kills it.
fn has_launcher_crashed(ran: &Ran) -> bool {
    ran.status > 128 && ran.err.contains("PMIX ERROR") && !ran.err.contains("exited on signal")
}

#[test]
fn a_job_on_one_host_reaches_the_processes_that_it_starts_on_another() {
    for lab in each_series!().map(on_two_hosts) {
        for case in ["spawn", "bridge"] {
            let job = format!("weftline mpirun --host a:2,b:2 -np 2 $(which comings) {case} b");
            let mut tries = (0..3).map(|_| lab.build("comings").sh(&job));
            let ran = tries.find(|ran| !has_launcher_crashed(ran)).expect("the launcher always crashed");
            ran.ok().prints("ok").require(!ran.err.contains("weftline:"), "no word from Weftline");
        }
    }
}

#[test]
fn a_network_that_opens_late_is_inside_the_hooks() {
    let lab = on_two_hosts(mpi!());
    let job = "weftline mpirun --host a:1,b:2 -np 1 --mca pml_weftline_hook perf";
    // The workers inherit the job's settings, and their ranks have the same numbers.
    let apart = "env WEFTLINE_MCA_hook_perf_dir=parent $(which comings) spawn b";
    let ran = lab.build("comings").sh(&format!("{job} {apart} && weftline report parent"));
    ran.ok().prints("all  tcp");
}

#[test]
fn processes_that_are_started_on_the_same_host_open_no_network() {
    let job = "weftline mpirun -np 1 --mca pml_weftline_btl_base_verbose 1 comings spawn";
    let ran = mpi!().build("comings").sh(job);
    ran.ok().prints("ok").says("opened sm").require(!ran.err.contains("opened tcp"), "no TCP");
}

#[test]
fn two_jobs_on_two_hosts_meet_through_a_port_or_a_socket() {
    let lab = on_two_hosts(mpi!("ompi-server"));
    let server = "ompi-server --no-daemonize -r uri & until test -s uri; do sleep 0.05; done";
    let run = "weftline mpirun --ompi-server file:uri";
    for (first, second) in
        [("-np 2 comings accept", "-np 2 comings connect"), ("-np 1 comings listen", "-np 1 comings join a")]
    {
        let script = format!("rm -f uri; {server}; {run} {first} & on b '{run} {second}' && wait $!");
        lab.build("comings").sh(&script).ok().prints("ok");
    }
}

#[test]
fn a_process_that_was_started_without_mpirun_starts_others() {
    let lab = mpi!();
    let plugin =
        format!("mkdir -p .openmpi && ln -sfn {}/lib/openmpi .openmpi/components", lab.prefix.display());
    let settings = "OMPI_MCA_pml=weftline OMPI_MCA_pml_weftline_btl_base_verbose=1";
    lab.build("comings")
        .sh(&format!("{plugin}; {settings} comings spawn"))
        .ok()
        .prints("ok")
        .says("opened sm");
}

#[test]
fn the_death_of_a_disconnected_process_fails_no_receive_on_another_communicator() {
    let lab = mpi!();
    for settings in ["", TCP, TAGS] {
        lab.build("comings").sh(&format!("{MAY_DIE} {settings} comings leave")).quiet().prints("ok");
    }
}

#[test]
fn under_open_mpi_a_wait_for_any_source_fails_once_its_communicator_is_deserted() {
    let ran = mpi!().build("comings").sh(&format!("{MAY_DIE} comings desert"));
    ran.prints("ok").says("no other rank is left that could send");
}

#[test]
fn a_task_farm_learns_which_worker_left_without_a_word() {
    as_rank(|world| {
        match world.rank().0 {
            0 => {}
            2 => std::process::exit(0),
            _ => return world.send(&[1_u8], Rank(0), Tag(0)).map(|()| wait_for_file("heard")),
        }
        (0..2).try_for_each(|_| world.recv(&mut [0_u8], Rank::ANY, Tag(0)).map(drop))?;
        std::fs::write("heard", "").unwrap();
        for error in [world.recv(&mut [0_u8], Rank::ANY, Tag(0)), world.probe(Rank::ANY, Tag(0))] {
            assert!(matches!(error, Err(Error::PeerLost { rank: Rank(2), .. })), "{error:?}");
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 4 @RANK && rm heard && weftline run -n 4 --mca btl tcp @RANK").quiet();
}

#[test]
fn a_receive_from_any_source_waits_for_the_last_rank_that_lives() {
    as_rank(|world| match world.rank().0 {
        0 => world.recv(&mut [0_u8], Rank::ANY, Tag(0)).map(|status| assert_eq!(status.source, Rank(3))),
        3 => {
            std::thread::sleep(std::time::Duration::from_millis(1500));
            world.send(&[1_u8], Rank(0), Tag(0))
        }
        _ => Ok(()),
    });
    lab!().ranks("weftline run -n 4 @RANK && weftline run -n 4 --mca btl tcp @RANK").quiet();
}
