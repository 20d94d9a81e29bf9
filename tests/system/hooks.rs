//! Hooks, events and the report.

use crate::lab::{as_program, as_rank};
use serde_json::{Value, json};
use weftline::{Config, Context, Error, Event, Rank, Tag};

#[test]
fn every_suite_passes_under_one_hook_and_under_three() {
    let lab = lab!();
    for transport in ["self", "sm", "tcp", "ofi", "mtl/ofi"] {
        for hooks in ["noop", "'noop;noop,noop'"] {
            lab.sh(&format!("weftline info --conformance {transport} --mca hook {hooks}"))
                .ok()
                .prints("keeps every rule");
        }
    }
}

#[test]
fn an_unknown_hook_or_one_that_cannot_be_installed_is_an_error() {
    let lab = lab!();
    lab.sh("weftline bench --mca hook noop,pref")
        .exits(1)
        .says("there is no hook \"pref\" among fault, noop, perf, trace");
    lab.sh("touch file; weftline bench --mca hook perf --mca hook_perf_dir file/x")
        .exits(1)
        .says("the hook perf cannot be installed")
        .says("hook_perf_dir");
    lab.sh("weftline bench --mca hook fault --mca hook_fault_rail eth9 --mca hook_fault_after_frames 1")
        .exits(1)
        .says("are self, sm");
}

/// Rank `r` sends the next rank `r + 1` messages of each of three sizes.
fn send_round_the_ring() {
    as_rank(|world| {
        let (me, size) = (world.rank().0, world.size());
        for bytes in (0..=me).flat_map(|_| [0, 100, 300_000]) {
            world.bsend(&vec![1_u8; bytes], Rank((me + 1) % size), Tag(0))?;
        }
        (0..3 * ((me + size - 1) % size + 1))
            .try_for_each(|_| world.recv_vec::<u8>(Rank::ANY, Tag::ANY).map(drop))
    });
}

#[test]
fn the_counts_equal_what_was_sent_and_each_send_is_linked_to_its_receive() {
    send_round_the_ring();
    for (settings, transport) in
        [("", "sm"), ("--mca btl tcp", "tcp"), ("--mca btl self --mca mtl ofi", "ofi")]
    {
        let lab = lab!();
        lab.ranks(&format!("weftline run -n 3 --mca hook perf,trace --mca hook_perf_dir a/b --mca hook_trace_dir a/b {settings} @RANK")).quiet();
        let report = lab.sh("weftline report a/b --json").quiet().json();
        let pair = |from: u64| json!({ "from": from, "to": (from + 1) % 3, "transport": transport, "messages": 3 * (from + 1), "bytes": 300_100 * (from + 1) });
        assert_eq!(report["pairs"], json!([pair(2), pair(1), pair(0)]));
        assert_eq!([0, 7, 19].map(|bits| &report["sizes"][bits]), [6; 3]);
        let timeline = lab.sh("weftline report a/b --trace t.json && cat t.json").quiet().json();
        let ends = |end: &str| {
            let events =
                timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event[end] == true);
            events
                .map(|event| (event["bind_id"].to_string(), event["args"]["bytes"].to_string()))
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!((ends("flow_out").len(), ends("flow_out")), (18, ends("flow_in")));
    }
}

#[test]
fn a_damaged_or_missing_file_is_named_and_names_stay_text() {
    send_round_the_ring();
    let lab = lab!();
    lab.ranks("weftline run -n 4 --mca hook perf,trace --mca hook_trace_events 2 @RANK")
        .ok()
        .says("lacks its last");
    let file = lab.folder.path().join("weftline-perf/perf-0.json");
    let mut counts: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    counts["host"] = "</script><b>".into();
    std::fs::write(file, counts.to_string()).unwrap();
    let ran = lab.sh("cd weftline-perf; rm perf-1.json; truncate -s 50 perf-2.json; weftline report . --html r.html && cat r.html");
    ran.ok()
        .says("perf-1.json is missing")
        .says("perf-2.json is left out: it is damaged")
        .prints("      3       0  sm");
    ran.require(!ran.out.contains("<b>") && ran.out.contains("\\u003c/script>"), "the host's name as text");
    lab.sh("mkdir empty; weftline report empty").exits(1).says("--mca hook perf");
}

#[test]
fn a_report_keeps_apart_two_jobs_that_have_one_name_and_skips_a_fifo() {
    let lab = mpi!();
    // Each script has its own process ids, from which Open MPI makes the job's.
    let job = "weftline mpirun -np 2 --mca pml_weftline_hook perf torture 1 10";
    lab.build("torture").sh(&format!("{job} && mv weftline-perf/perf-1.json earlier")).quiet();
    lab.sh(&format!("{job} && mv earlier weftline-perf/perf-1.json")).quiet();
    let name = |rank| lab.sh(&format!("cat weftline-perf/perf-{rank}.json")).json()["job"].clone();
    assert_eq!(name(0), name(1));
    let ran = lab.sh("mkfifo weftline-perf/perf-2.json && weftline report weftline-perf --json");
    ran.says("perf-1.json is left out: it is from an earlier job, \"ompi-").says("and the newest is \"ompi-");
    ran.says("perf-2.json is left out: it is not a regular file");
    assert_eq!(ran.json()["ranks"].as_array().unwrap().len(), 1);
}

#[test]
fn hooks_work_under_mpirun() {
    let lab = mpi!();
    let ran = lab.build("flood").sh("weftline mpirun -np 2 --mca pml_weftline_hook perf flood 5000 >/dev/null && weftline report weftline-perf --json").json();
    let messages = ran["pairs"][0]["messages"].as_u64().unwrap();
    assert!(
        (5000..5020).contains(&messages) && ran["ranks"][1]["unexpected_peak"].as_u64() >= Some(4990),
        "{ran}"
    );
    for path in ["", "--mca pml_weftline_btl tcp", "--mca pml_weftline_btl self --mca pml_weftline_mtl ofi"] {
        let faults = "--mca pml_weftline_hook fault --mca pml_weftline_hook_fault_retry_percent 30 --mca pml_weftline_hook_fault_delay_percent 2";
        lab.build("torture")
            .sh(&format!("weftline mpirun -np 3 {path} {faults} torture 2 600"))
            .quiet()
            .prints("messages 600");
    }
}

#[test]
fn a_failed_close_leaves_the_worker_and_its_hooks_alive() {
    as_program(|| {
        let mut worker = Context::new(Config::new().set("hook", "trace,perf").set("hook_perf_dir", "out"))
            .unwrap()
            .worker(Rank(0))
            .unwrap();
        std::fs::remove_dir_all("out").and_then(|()| std::fs::write("out", "")).unwrap();
        let mut failure = worker_sends(&mut worker).map(|()| worker).unwrap().close().unwrap_err();
        assert!(matches!(&failure.error, Error::Hook(text) if text.contains("the hook perf cannot close")));
        worker_sends(&mut failure.open).unwrap();
        std::fs::remove_file("out").unwrap();
        failure.open.close().unwrap();
    });
    fn worker_sends(worker: &mut weftline::Worker) -> weftline::Result<()> {
        worker.bsend(&[1_u8], Rank(0), Tag(0))
    }
    let lab = lab!();
    lab.ranks("@RANK").quiet();
    assert_eq!(lab.sh("weftline report out --json").json()["pairs"][0]["messages"], 2);
    lab.sh("weftline report weftline-perf --trace t && grep -o 'send to 0' t")
        .quiet()
        .prints("send to 0\nsend to 0");
}

#[test]
fn a_peer_that_comes_and_goes_makes_two_events() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(0) {
            world.probe(Rank(1), Tag(0)).unwrap_err();
            let events = world.context().events();
            assert!(
                matches!(events.read(), Ok(Some(Event::PeerConnected { rank: 1, path, .. })) if path == "sm")
            );
            assert!(
                matches!(events.read(), Ok(Some(Event::PeerLost { rank: 1, cause, .. })) if cause == "it has finished")
            );
            assert_eq!(events.read(), Ok(None));
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 2 @RANK").quiet();
}
