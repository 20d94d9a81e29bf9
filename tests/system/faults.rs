//! Jobs whose connections and rails fail under them.

use crate::lab::{Lab, Ran, as_rank};
use crate::network::{FOUR, TWO, on_two_hosts};
use std::time::{Duration, Instant};
use weftline::{Error, Event, Rank, Tag, World};

/// Open MPI's own transport is left out, since it survives none of this.
pub const RAILS: &str = "--mca btl self --mca pml_weftline_btl_tcp_if_include rail0,rail1";

fn shell(script: &str) {
    assert!(std::process::Command::new("bash").args(["-c", script]).status().unwrap().success(), "{script}");
}

#[test]
fn jobs_pass_while_their_connections_are_reset_every_100_ms() {
    let lab = on_two_hosts(mpi!("ss"));
    for (program, last) in [("torture 6 12000", "messages 12000"), ("crowd 3", "waiting_cpu_ms")] {
        let script = format!("(while sleep 0.1; do mischief reset; done) & {FOUR} {RAILS} {program}");
        lab.build("torture").build("crowd").sh(&script).ok().prints(last).says("lost the path tcp/rail");
    }
}

#[test]
fn jobs_pass_while_either_rail_is_taken_down_or_black_holed_and_brought_back() {
    let lab = on_two_hosts(mpi!("nft"));
    // Whichever rail is in use at first, the job cannot end before the other has come back.
    for (fault, rails) in [("down", "rail0 rail1"), ("hole", "rail1 rail0")] {
        let busy = "until (($(cat /sys/class/net/rail?/statistics/tx_bytes | paste -sd+) > 300000)); do sleep 0.02; done";
        let faults = format!(
            "({busy}; for rail in {rails}; do mischief {fault} $rail; sleep 6; mischief mend $rail; done; touch over) &"
        );
        let jobs = format!(
            "{FOUR} {RAILS} crowd 14 & crowd=$!; until test -e over; do {FOUR} {RAILS} torture $RANDOM 20000 || exit; done; wait $crowd"
        );
        let ran = lab.build("torture").build("crowd").sh(&format!("rm -f over; {faults} {jobs}"));
        ran.ok()
            .prints("messages 20000")
            .prints("waiting_cpu_ms")
            .says("lost the path tcp/rail0")
            .says("lost the path tcp/rail1")
            .says(" back");
    }
}

fn exchange(world: &mut World) -> weftline::Result<()> {
    let (peer, data) = (Rank(1 - world.rank().0), (0..1 << 20).collect::<Vec<u32>>());
    let sending = world.isend(data, peer, Tag(0));
    let got = world.recv_vec::<u32>(peer, Tag(0))?.0;
    let (data, sent) = world.wait(sending);
    assert!(got == data);
    sent.map(drop)
}

#[test]
fn a_silent_rail_is_noticed_within_five_seconds_and_used_again_when_it_is_back() {
    as_rank(|world| {
        exchange(world)?;
        if world.rank() == Rank(1) {
            return (0..2).try_for_each(|_| exchange(world));
        }
        let events = world.context().events().clone();
        let next_change = |within| loop {
            match events.read_within(Duration::from_secs(within)) {
                Ok(Some(Event::PathChanged { rank: 1, path, failure, .. })) => {
                    return (path, failure.is_some());
                }
                Err(_) => drop(events.read_error()),
                other => assert!(other != Ok(None), "no change in {within} s"),
            }
        };
        shell("mischief hole rail0");
        assert_eq!(next_change(5), ("tcp/rail0".into(), true));
        exchange(world)?;
        shell("mischief mend rail0");
        assert_eq!(next_change(30), ("tcp/rail0".into(), false));
        let sent = || {
            std::fs::read_to_string("/sys/class/net/rail0/statistics/tx_bytes")
                .unwrap()
                .trim()
                .parse::<u64>()
                .unwrap()
        };
        let before = sent();
        exchange(world)?;
        assert!(sent() > before + (256 << 10));
        Ok(())
    });
    let ran = on_two_hosts(mpi!("nft"))
        .ranks("mpirun.openmpi --host a,b -x PATH -x WEFTLINE_MCA_btl_tcp_if_include=rail0,rail1 @RANK");
    ran.ok().require(
        ran.err.matches("rank 0 lost the path tcp/rail0 to rank 1 on b: ").count() == 1,
        "one warning",
    );
}

#[test]
fn a_peer_that_is_stopped_with_full_buffers_is_not_dead() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            world.send(&[std::process::id()], Rank(0), Tag(0))?;
            return (0..2000).try_for_each(|_| {
                world.recv_vec::<u8>(Rank(0), Tag(0)).map(|(data, _)| assert!(data == [7; 30_000]))
            });
        }
        let pid = world.recv_vec::<u32>(Rank(1), Tag(0))?.0[0];
        shell(&format!("kill -STOP {pid}; (sleep 12; kill -CONT {pid}) &"));
        let began = Instant::now();
        (0..2000).try_for_each(|_| world.send(&[7_u8; 30_000], Rank(1), Tag(0)))?;
        assert!(began.elapsed() > Duration::from_secs(11), "the buffers never filled");
        Ok(())
    });
    let run = |path| {
        format!(
            "weftline run -n 2 --mca pml_peer_timeout 4s --mca common_ofi_provider_include tcp {path} @RANK"
        )
    };
    let [tcp, bytes, tags] = ["--mca btl tcp", "--mca btl ofi", "--mca btl self --mca mtl ofi"].map(run);
    lab!().ranks(&format!("{tcp} & a=$!; {bytes} & b=$!; {tags} && wait $a && wait $b")).quiet();
}

#[test]
fn with_no_path_left_the_error_names_each_and_other_peers_go_on() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(0) {
            world.recv::<u8>(&mut [], Rank(2), Tag(0))?;
            shell("mischief hole rail0; mischief down rail1");
            let error = world.ssend(&[1_u8], Rank(2), Tag(0)).unwrap_err();
            assert!(
                matches!(&error, Error::PeerLost { rank: Rank(2), cause, .. } if cause.contains("tcp/rail0: ") && cause.contains("tcp/rail1: ")),
                "{error}"
            );
            world.send(&[1_u8], Rank(1), Tag(0))
        } else if world.rank() == Rank(1) {
            world.recv(&mut [0_u8], Rank(0), Tag(0)).map(|_| println!("went on"))
        } else {
            world.send::<u8>(&[], Rank(0), Tag(0))?;
            assert!(world.probe(Rank(0), Tag(1)).is_err());
            Ok(())
        }
    });
    let settings =
        "-x PATH -x WEFTLINE_MCA_btl_tcp_if_include=rail0,rail1 -x WEFTLINE_MCA_pml_peer_timeout=10s";
    on_two_hosts(mpi!("nft"))
        .ranks(&format!("mpirun.openmpi --host a:2,b {settings} @RANK"))
        .ok()
        .prints("went on");
}

#[test]
fn under_open_mpi_that_is_an_error_and_no_hang() {
    let lab = on_two_hosts(mpi!("nft"));
    for path in
        ["--mca pml_weftline_pml_peer_timeout 6s", "--mca pml_weftline_btl self --mca pml_weftline_mtl ofi"]
    {
        let ran = lab.build("crowd").sh(&format!("(until grep -q running log; do sleep 0.1; done; mischief hole rail0; mischief hole rail1) 2>/dev/null & {TWO} {RAILS} {path} crowd 200 >log"));
        ran.says(" is lost: ").require(ran.status > 0 && ran.status < 124, "a failure");
        lab.sh("rm log");
    }
}

#[test]
fn a_rail_that_the_fault_hook_fails_is_left_for_the_next() {
    let lab = on_two_hosts(mpi!());
    for when in ["frames 300", "time 600ms"] {
        let fault = format!(
            "--mca pml_weftline_hook fault --mca pml_weftline_hook_fault_rail tcp/rail0 --mca pml_weftline_hook_fault_after_{when}"
        );
        lab.build("torture")
            .sh(&format!("{TWO} {RAILS} {fault} torture 3 20000"))
            .ok()
            .says("the fault hook made it fail");
    }
}

/// Runs `phases` with a fault that begins when 3 MB have crossed the rails, and then some seconds later.
fn phases_under(lab: &Lab, fault: &str, (delay, seconds): (u32, u32), job: &str) -> Ran {
    let busy = "until (($(cat /sys/class/net/rail?/statistics/tx_bytes | paste -sd+) > 3000000)); do sleep 0.02; done";
    let both = |fault: &str| format!("mischief {fault} rail0; mischief {fault} rail1");
    let faults = format!("({busy}; sleep {delay}; {}; sleep {seconds}; {}) &", both(fault), both("mend"));
    lab.build("phases").sh(&format!("{faults} {TWO} {RAILS} {job}"))
}

#[test]
fn an_outage_while_nothing_is_pending_has_no_effect() {
    let job = "--mca pml_weftline_pml_peer_timeout 4s phases 1 14";
    phases_under(&on_two_hosts(mpi!("nft")), "hole", (2, 9), job).ok().says("lost the path").prints("swaps");
}

#[test]
fn a_firewall_that_refuses_for_a_while_is_not_taken_for_a_death() {
    let ran = phases_under(&on_two_hosts(mpi!("nft")), "refuse", (0, 7), "phases 3");
    ran.ok().says("lost the path").prints("swaps");
}

#[test]
fn a_death_on_another_host_is_known_without_a_timeout() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(1) {
            world.recv::<u8>(&mut [], Rank(0), Tag(0))?;
            std::process::exit(0);
        }
        world.send::<u8>(&[], Rank(1), Tag(0))?;
        println!("{}", world.probe(Rank(1), Tag(0)).unwrap_err());
        Ok(())
    });
    let settings = "--mca orte_allowed_exit_without_sync 1 -x PATH -x WEFTLINE_MCA_pml_peer_timeout=1000s";
    on_two_hosts(mpi!())
        .ranks(&format!("mpirun.openmpi --host a,b {settings} @RANK"))
        .prints("Connection refused");
}

#[test]
fn a_silent_rail_is_noticed_as_soon_behind_a_closed_window() {
    as_rank(|world| {
        if world.rank() == Rank(1) {
            world.send(&[std::process::id()], Rank(0), Tag(0))?;
            return (0..300).try_for_each(|_| world.recv_vec::<u8>(Rank(0), Tag(0)).map(drop));
        }
        let pid = world.recv_vec::<u32>(Rank(1), Tag(0))?.0[0];
        shell(&format!("kill -STOP {pid}"));
        let sends: Vec<_> = (0..300).map(|_| world.isend(vec![7_u8; 30_000], Rank(1), Tag(0))).collect();
        let events = world.context().events().clone();
        let loses_the_path_within = |seconds| loop {
            match events.read_within(Duration::from_secs(seconds)) {
                Ok(Some(Event::PathChanged { .. })) => return true,
                Ok(None) => return false,
                Ok(Some(_)) => {}
                Err(_) => drop(events.read_error()),
            }
        };
        // By now the kernel asks after the window only every 6 s, and next every 13 s.
        assert!(!loses_the_path_within(8));
        shell("mischief $FAULT rail0");
        assert!(loses_the_path_within(5));
        shell(&format!("mischief mend rail0; kill -CONT {pid}"));
        sends.into_iter().try_for_each(|send| world.wait(send).1.map(drop))
    });
    let small_buffers = "on b 'sysctl -qw net.ipv4.tcp_rmem=\"4096 65536 65536\"'";
    let job = "mpirun.openmpi --host a,b -x PATH -x WEFTLINE_MCA_btl_tcp_if_include=rail0 @RANK";
    for fault in ["hole", "down"] {
        on_two_hosts(mpi!("nft", "sysctl")).ranks(&format!("{small_buffers} && FAULT={fault} {job}")).ok();
    }
}

#[test]
fn a_rail_that_loses_only_large_packets_is_left_and_the_mtu_is_named() {
    let lab = on_two_hosts(mpi!("nft"));
    let job =
        format!("mischief jumbo rail0; {TWO} --mca btl self --mca pml_weftline_btl_tcp_connect_timeout 1s");
    let run = |settings: &str| lab.build("phases").sh(&format!("{job} {settings} phases 3"));
    let ran = run("--mca pml_weftline_btl_tcp_if_include rail0,rail1");
    ran.ok()
        .says("the likely cause is an MTU")
        .require(!ran.err.contains(" back"), "the rail to stay out of use");
    run("--mca pml_weftline_btl_tcp_if_include rail0 --mca pml_weftline_pml_peer_timeout 6s")
        .says(" is lost: every path to it has failed")
        .says("the likely cause is an MTU");
}
