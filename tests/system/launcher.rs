//! `weftline run` and `weftline bench`.

use crate::lab::as_rank;
use weftline::{Rank, Tag};

fn example(name: &str) -> String {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples")
        .join(name)
        .display()
        .to_string()
}

#[test]
fn the_examples_run_alone_and_under_both_launchers() {
    let (lab, ring, halo) = (lab!("mpiexec.mpich"), example("ring"), example("halo"));
    lab.sh(&ring).quiet().prints("the ranks of 1 add up to 0");
    for launcher in ["weftline run -n 5", "mpiexec.mpich -n 5"] {
        lab.sh(&format!("{launcher} {ring}")).quiet().prints("the ranks of 5 add up to 10");
        lab.sh(&format!("{launcher} {halo}")).quiet().prints("holds 1000.000 of the 1000");
        lab.sh(&format!("{launcher} {}", example("counter"))).quiet().prints("add up to 332833500");
        lab.sh(&format!("{launcher} {} 3", example("cg"))).quiet().prints("norm 2.494");
        lab.sh(&format!("{launcher} {}", example("cg"))).quiet().prints("norm 11329.209");
    }
}

#[test]
fn the_job_ends_with_the_status_of_the_first_rank_to_fail() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(2) {
            world.probe(Rank(0), Tag(0))?;
            std::process::exit(42);
        }
        world.ssend(&[0_u8], Rank(2), Tag(0))
    });
    let lab = lab!();
    lab.ranks("weftline run -n 4 @RANK").exits(42).says("weftline: rank 2 exited with status 42");
    let stubborn = "trap '' TERM; [ $PMI_RANK = 1 ] && kill -SEGV $$; sleep 1000";
    lab.write("rank", stubborn);
    lab.sh("weftline run -n 3 bash rank").exits(139).says("rank 1 was ended by SIGSEGV");
    lab.sh("weftline run -n 2 ./missing").exits(1).says("cannot start ./missing");
}

#[test]
fn a_rank_that_never_joins_does_not_hang_the_others() {
    lab!()
        .sh(&format!("weftline run -n 2 bash -c '[ $PMI_RANK = 0 ] || {}'", example("ring")))
        .exits(1)
        .says("without joining");
}

#[test]
fn output_comes_in_whole_lines_and_input_goes_to_rank_0() {
    let lab = lab!();
    lab.write(
        "rank",
        "for i in $(seq 300); do printf 'a%s' $PMI_RANK; printf 'b%s\\n' $PMI_RANK; done; cat >&2",
    );
    let ran = lab.sh("printf 'no newline' | weftline run -n 3 bash rank");
    ran.ok().require(ran.err == "no newline" && ran.out.lines().count() == 900, "all the output");
    ran.require(ran.out.lines().all(|line| ["a0b0", "a1b1", "a2b2"].contains(&line)), "unmixed lines");
    lab.sh("weftline run -n 1 printf '%s ' -mca -np '$HOME;'").quiet().prints("-mca -np $HOME; ");
}

#[test]
fn signals_reach_every_rank_and_no_rank_outlives_the_launcher() {
    let lab = lab!();
    lab.write("rank", "trap 'touch got$PMI_RANK' USR1; echo $$ >pid$PMI_RANK; while :; do sleep 0.05; done");
    let start = "rm -f pid?; weftline run -n 2 bash rank & until [ -s pid0 -a -s pid1 ]; do sleep 0.05; done";
    lab.sh(&format!(
        "{start}; kill -USR1 $!; until [ -e got0 -a -e got1 ]; do sleep 0.05; done; kill -TERM $!; wait $!"
    ))
    .exits(143);
    lab.sh(&format!(
        "{start}; kill -KILL $!; while kill -0 $(cat pid0) || kill -0 $(cat pid1); do sleep 0.05; done"
    ))
    .ok();
}

#[test]
fn ranks_are_pinned_only_when_they_fit() {
    let lab = lab!();
    let cpus = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let distinct = |options: String| {
        let ran =
            lab.sh(&format!("weftline run {options} grep Cpus_allowed_list /proc/self/status | sort -u"));
        ran.quiet().out.lines().count()
    };
    assert_eq!(
        [
            distinct(format!("-n {cpus}")),
            distinct(format!("-n {}", cpus + 1)),
            distinct(format!("-n {cpus} --no-pin"))
        ],
        [cpus, 1, 1]
    );
}

#[test]
fn bench_reports_its_path_and_every_size() {
    let report = lab!().sh("weftline bench --json").json();
    assert_eq!(report["path"][0]["component"], "sm");
    let rows = report["rows"].as_array().unwrap();
    assert!(rows.len() == 9 && rows.iter().all(|row| row["latency_ns"].as_f64() > Some(0.0)), "{report}");
}
