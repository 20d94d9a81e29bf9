//! Why a job is slow, and whether Weftline has helped.

use crate::faults::RAILS;
use crate::inspection::beside;
use crate::network::{FOUR, TCP, TWO, on_two_hosts};
use serde_json::{Value, json};

const PERF: &str = "--mca pml_weftline_hook perf,trace";
const REPORT: &str = "weftline report weftline-perf";

fn column(rows: &Value, name: &str) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| row[name].as_f64().unwrap()).collect()
}

#[test]
fn the_slow_rank_is_blamed_also_by_those_that_wait_for_it_through_others() {
    let lab = mpi!();
    for network in ["", TCP] {
        lab.build("hangs").sh(&format!("weftline mpirun -np 4 {PERF} {network} hangs uneven")).ok();
        let report = lab.sh(&format!("{REPORT} --json")).quiet().json();
        let caused = column(&report["time"], "caused_s");
        assert!(caused[2] > 0.8 * caused.iter().sum::<f64>(), "{caused:?}");
        assert_eq!(
            (&report["collectives"][0]["name"], report["blamed"].as_u64()),
            (&json!("allreduce"), Some(2))
        );
        assert!(lab.sh(REPORT).quiet().out.starts_with("rank 2 kept the others waiting for "));
    }
    let timeline = lab.sh(&format!("{REPORT} --trace t.json && cat t.json")).quiet().json();
    let lasts = |name: &str| {
        timeline["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["name"] == name && event["dur"].as_f64() > Some(10e3))
    };
    assert!(lasts("allreduce") && lasts("wait for 2"));
    lab.sh(&format!("weftline mpirun -np 4 {PERF} hangs even && {REPORT}"))
        .quiet()
        .prints("no one rank held the others up");
}

#[test]
fn windows_and_spawned_jobs_appear() {
    let lab = mpi!();
    let report = |case| {
        lab.build("hangs")
            .sh(&format!("weftline mpirun -np 3 {PERF} hangs {case} >&2 && {REPORT} --json"))
            .json()
    };
    assert_eq!(
        report("window")["windows"][2],
        json!({ "from": 2, "to": 0, "kind": "put", "operations": 1, "bytes": 4 })
    );
    let report = report("spawn");
    assert_eq!([&report, &report["spawned"][0]].map(|job| column(&job["ranks"], "rank").len()), [3, 2]);
    assert_eq!(report["pairs_with_other_jobs"][0]["job"], report["spawned"][0]["job"]);
}

#[test]
fn a_job_that_is_killed_leaves_its_files() {
    let wait = "until weftline report weftline-perf 2>&1 | grep -q '^rank 2 kept'; do sleep 0.2; done";
    let script = format!("{wait}; kill $!; wait $!; {REPORT} && {REPORT} --trace t.json");
    let ran = beside(&mpi!(), &format!("weftline mpirun -np 4 {PERF} hangs absent"), &script);
    ran.ok().prints("rank 2 kept the others waiting").says("4 ranks are still running or did not finalize");
}

#[test]
fn bytes_go_to_the_rails_that_carried_them_and_a_failover_shows() {
    let lab = on_two_hosts(mpi!("ss"));
    let report = lab.build("big").sh(&format!("{TWO} {RAILS} {PERF} big 300 >&2 && {REPORT} --json")).json();
    let tcp =
        report["transports"].as_array().unwrap().iter().find(|total| total["transport"] == "tcp").unwrap();
    assert!(
        ["rail0", "rail1"].iter().all(|rail| tcp["bytes_by_rail"][rail].as_u64() > Some(50 << 20)),
        "{tcp}"
    );
    beside(
        &lab,
        &format!("{FOUR} {RAILS} {PERF} hangs uneven"),
        &format!("mischief reset; wait $! && {REPORT}"),
    )
    .ok()
    .prints(" failed: ");
}

#[test]
fn profilers_see_the_counters() {
    for lab in each_series!() {
        lab.build("hangs").sh("weftline mpirun -np 2 hangs counters").quiet().prints("messages 10\n");
    }
}

#[test]
fn compare_tells_which_way_is_faster_and_fails_with_the_job() {
    let lab = mpi!();
    let compare = |seconds: [&str; 2], before: &str| {
        let job = format!(
            "sh -c 'if [ \"$OMPI_MCA_pml\" = weftline ]; then sleep {}; else sleep {}; fi'",
            seconds[0], seconds[1]
        );
        lab.sh(&format!("{before} weftline compare --runs 4 --json -- mpirun -np 1 {job}"))
    };
    assert_eq!(compare(["0", "2"], "OMPI_MCA_pml=weftline").says("run 4 of 4").json()["verdict"], "faster");
    assert_eq!(compare(["2", "0"], "").json()["verdict"], "slower");
    compare(["0", "never"], "")
        .exits(1)
        .says("the job failed without Weftline")
        .says("invalid time interval");
    // The runs with Weftline take 0 s, 2 s and 0 s, and those without 1 s each.
    let uneven = r#"'[ "$OMPI_MCA_pml" = weftline ] || exec sleep 1; mkdir odd || { rmdir odd; sleep 2; }'"#;
    lab.sh(&format!("weftline compare --runs 3 -- -np 1 sh -c {uneven}")).ok().prints("unclear: ");
}

#[test]
fn the_module_file_makes_plain_mpirun_use_weftline() {
    let lab = mpi!("modulecmd");
    let load = format!(
        "export MODULEPATH={}/share/modulefiles; module() {{ eval \"$(modulecmd bash \"$@\")\"; }}; module load weftline",
        lab.prefix.display()
    );
    let script = format!(
        "{load} && mpirun.openmpi -np 2 hangs counters && module unload weftline && echo left ${{OMPI_MCA_pml-nothing}}"
    );
    lab.build("hangs").sh(&script).ok().prints("messages 10\nleft nothing");
}

#[test]
fn the_page_draws_itself_for_a_thousand_ranks_and_keeps_self_off_its_scale() {
    let lab = lab!("chromium");
    for rank in 0..1000 {
        let row = |to, bytes| json!({ "to": to, "transport": "tcp", "rail": "eth0", "messages": 1, "bytes": bytes, "sizes": [1] });
        let waited: u64 = if rank == 7 { 0 } else { 50 };
        let time = json!({ "run_ns": 100, "messages_ns": waited, "collectives_ns": 0, "windows_ns": 0, "waited_for": [[7, waited]] });
        let file = json!({
            "version": 1, "job": "j", "ranks": 1000, "rank": rank, "host": "<b>", "unexpected_peak": 0, "calls": [],
            "sent": [row(rank, 1 << 30), row((rank + 500) % 1000, 1024)], "time": time,
        });
        lab.write(&format!("perf-{rank}.json"), file.to_string());
    }
    let browser = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir=profile --dump-dom";
    let ran = lab.sh(&format!("weftline report . --html r.html >&2 && {browser} file://$PWD/r.html"));
    ran.prints(">rank 7 kept the others waiting for 50% of the run.<")
        .prints(r#"id="most">4 KiB<"#)
        .prints("1000 ranks on &lt;b&gt;");
}
