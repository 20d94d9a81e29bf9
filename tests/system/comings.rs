//! Processes that arrive and leave while a job runs.

use crate::lab::{as_rank, wait_for_file};
use crate::libfabric::TAGS;
use crate::network::TCP;
use weftline::{Error, Rank, Tag};

const MAY_DIE: &str = "weftline mpirun -np 1 --mca orte_allowed_exit_without_sync 1";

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
