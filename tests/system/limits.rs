//! Jobs under the resource limits that batch systems set.

use crate::lab::{Lab, Ran, as_rank};
use weftline::{Rank, Tag, World};

fn all_to_all(world: &mut World) -> weftline::Result<()> {
    let (me, size) = (world.rank().0, world.size());
    (0..size).try_for_each(|rank| world.bsend(&[me], Rank(rank), Tag(0)))?;
    (0..size).try_for_each(|rank| world.recv(&mut [0_u32], Rank(rank), Tag(0)).map(drop))?;
    world.barrier()
}

/// Limits only the ranks, and not their launcher.
fn run_under(lab: &Lab, job: &str, limit: &str) -> Ran {
    lab.ranks(&format!("weftline run {job} bash -c \"ulimit {limit}; exec @RANK\""))
}

/// The job must fail without a crash and without blaming a peer first, and run once the advice is taken.
fn takes_advice(lab: &Lab, job: &str, flag: &str, too_little: u64) {
    let ran = run_under(lab, job, &format!("-{flag} {too_little}"));
    let advice = format!("raise `ulimit -{flag}` to ");
    let (before, after) = ran.require_no_crash().says(&advice).err.split_once(&advice).unwrap();
    ran.require(!before.contains("is lost"), "the limit as the first cause");
    let enough: String = after.chars().take_while(char::is_ascii_digit).collect();
    run_under(lab, job, &format!("-{flag} {enough}")).quiet();
}

#[test]
fn a_peer_on_the_same_host_costs_no_descriptor() {
    as_rank(all_to_all);
    run_under(&lab!(), "-n 64", "-n 40").quiet();
}

#[test]
fn a_low_soft_limit_on_open_files_stops_no_job() {
    let lab = mpi!();
    lab.write("low", "ulimit -Sn 64; exec \"$@\"");
    for settings in ["-np 24", "-np 24 --mca pml_weftline_btl tcp", "-np 12 --mca pml_weftline_btl ofi"] {
        let ran = lab.build("torture").sh(&format!("weftline mpirun {settings} bash low torture 1 1000"));
        ran.quiet().prints("messages 1000");
    }
}

#[test]
fn a_hard_limit_on_open_files_is_named_with_a_value_that_will_do() {
    as_rank(all_to_all);
    takes_advice(&lab!(), "-n 2", "n", 8);
    takes_advice(&lab!(), "-n 24 --mca btl tcp", "n", 32);
}

#[test]
fn a_limit_on_memory_is_named_with_a_value_that_will_do() {
    as_rank(all_to_all);
    takes_advice(&lab!(), "-n 40", "v", 200_000);
}

#[test]
fn a_limit_on_file_size_raises_no_signal() {
    as_rank(all_to_all);
    let lab = lab!();
    takes_advice(&lab, "-n 2 --mca btl sm", "f", 100);
    let ran = run_under(&lab, "-n 20 --mca btl tcp --mca hook trace", "-f 1");
    ran.ok().says("the hook trace cannot close").says("raise `ulimit -f` to ");
}

#[test]
fn a_limit_on_threads_is_named() {
    as_rank(all_to_all);
    // Root is exempt. The test harness runs the rank on a second thread.
    let user = "setpriv --reuid 54321 --inh-caps +dac_override --ambient-caps +dac_override";
    let ran =
        lab!("setpriv").ranks(&format!("{user} bash -c \"ulimit -u 2; WEFTLINE_MCA_btl=sm exec @RANK\""));
    ran.ok().says("raise `ulimit -u` from 2 to ");
}

#[test]
fn under_open_mpi_a_small_stack_will_do_and_running_out_of_memory_is_no_crash() {
    let lab = mpi!();
    lab.write("under", "ulimit $1 $2; shift 2; exec \"$@\"");
    lab.build("torture")
        .sh("weftline mpirun -np 2 bash under -s 256 torture 1 300")
        .quiet()
        .prints("messages 300");
    let ran = lab.build("flood").sh("weftline mpirun -np 2 bash under -d 120000 flood 100000 0 30");
    ran.require_no_crash().says("raise `ulimit -d` to ").says("lower pml_unexpected_limit");
}
