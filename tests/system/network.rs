//! Jobs over TCP, on one host and on two.

use crate::lab::{Lab, Ran, as_rank, wait_for_file};
use weftline::{Error, Rank, Tag};

pub const TCP: &str = "--mca pml_weftline_btl self,tcp";
pub const FOUR: &str = "weftline mpirun --host a:2,b:2";
pub const TWO: &str = "weftline mpirun --host a,b";

pub fn on_two_hosts(lab: Lab) -> Lab {
    Lab { stage: "two-hosts", ..lab }
}

/// Runs a job, and gives the MiB that host `a` sent on each interface.
pub fn with_counters(lab: &Lab, job: &str) -> (Ran, [f64; 4]) {
    let names = ["admin", "rail0", "rail1", "docker0"];
    let ran = lab.sh(&format!(
        "{job} && for i in {}; do echo $i $(cat /sys/class/net/$i/statistics/tx_bytes); done",
        names.join(" ")
    ));
    let sent = names.map(|name| ran.ok().figure(name) / f64::from(1 << 20));
    (ran, sent)
}

pub fn stress(lab: &Lab, two: &str, several: &str) {
    for (program, launcher, arguments, last) in [
        ("torture", several, "3 3000", "messages 3000"),
        ("threads", several, "10", "seconds"),
        ("crowd", several, "1", "waiting_cpu_ms"),
        ("semantics", two, "", "send_then_finalize ok"),
        ("deepqueue", two, "", "unexpected_10000"),
        ("away", two, "", "large_ms"),
        ("flood", two, "", "receiver_growth_mib"),
        ("big", two, "", "mib 2560"),
    ] {
        lab.build(program).sh(&format!("{launcher} {program} {arguments}")).quiet().prints(last);
    }
}

#[test]
fn the_stress_programs_pass_over_tcp_alone() {
    stress(&mpi!(), &format!("weftline mpirun -np 2 {TCP}"), &format!("weftline mpirun -np 5 {TCP}"));
}

#[test]
fn the_stress_programs_pass_on_two_hosts_with_no_settings() {
    stress(&on_two_hosts(mpi!()), TWO, FOUR);
}

#[test]
fn ipv6_carries_a_job() {
    let ran = mpi!().build("torture").sh(&format!(
        "weftline mpirun -np 3 {TCP} --mca pml_weftline_btl_tcp_if_include ::1/128 torture 1 500"
    ));
    ran.quiet().prints("messages 500");
}

#[test]
fn a_large_message_is_shared_by_bandwidth_among_the_allowed_rails() {
    let lab = on_two_hosts(mpi!());
    let (_, [_, rail0, rail1, docker0]) = with_counters(lab.build("big"), &format!("{TWO} big 300"));
    assert!(rail0 > 50.0 && rail1 > 50.0 && docker0 < 0.1, "{rail0} {rail1} {docker0}");
    // The first setting is one that a user has for Open MPI's own transport.
    let settings = "--mca btl_tcp_if_exclude admin --mca pml_weftline_btl_tcp_bandwidth_rail1";
    let with_rail1_at = |mbps: u32| with_counters(&lab, &format!("{TWO} {settings} {mbps} big 300")).1;
    // How much less depends on the machine's load, since a rail with room takes over from one that is full.
    let [admin, rail0, rail1, _] = with_rail1_at(2000);
    assert!(admin < 1.0 && rail1 > 10.0 && rail0 > rail1, "{admin} {rail0} {rail1}");
    let [_, rail0, rail1, _] = with_rail1_at(1000);
    assert!(
        rail0 > 290.0 && rail1 < 10.0,
        "under an eighth of the best, a rail is a fallback: {rail0} {rail1}"
    );
}

#[test]
fn a_rail_that_leads_nowhere_is_passed_over() {
    let lab = on_two_hosts(mpi!("nft"));
    let settings = "--mca btl_tcp_if_include rail0,rail1 --mca pml_weftline_btl_tcp_connect_timeout 1s";
    let drop = "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; add rule inet t c iifname rail0 drop'";
    let (ran, [_, rail0, rail1, _]) =
        with_counters(lab.build("torture"), &format!("{drop}; {TWO} {settings} torture 1 2000"));
    ran.require(rail0 < 0.1 && rail1 > 5.0, "the traffic on rail1");
}

#[test]
fn explain_shows_the_same_under_each_launcher_and_in_a_real_job() {
    let lab = on_two_hosts(mpi!("mpiexec.mpich"));
    let pairs = lab.sh("mpirun.openmpi --host a:2,b:2 weftline explain --json").json();
    let chosen = |from: usize, to: usize| {
        let pair = &pairs[4 * from + to];
        assert_eq!((&pair["from"], &pair["to"]), (&from.into(), &to.into()));
        let mut rails: Vec<_> =
            pair["chosen"].as_array().unwrap().iter().map(|path| path["rail"].as_str().unwrap()).collect();
        rails.sort_unstable();
        rails.dedup();
        rails
    };
    assert_eq!([chosen(0, 0), chosen(0, 1), chosen(3, 2)], [["self"], ["sm"], ["sm"]]);
    assert_eq!([chosen(1, 2), chosen(2, 1)], [["admin", "rail0", "rail1"]; 2]);

    let text = lab.sh("mpirun.openmpi --host a:2,b:2 weftline explain");
    text.quiet()
        .prints("8 pairs: 0-1 -> 2-3; 2-3 -> 0-1")
        .prints("from 128k: tcp/admin + tcp/rail0 + tcp/rail1")
        .prints("has the same address");
    lab.build("torture")
        .sh(&format!("{FOUR} --mca pml_weftline_explain 1 torture 1 10"))
        .quiet()
        .prints(&text.out);
    lab.write("ssh", "#!/bin/sh\nshift\nexec on \"$@\"");
    lab.sh("chmod +x ssh; mpiexec.mpich -launcher ssh -launcher-exec ./ssh -hosts a:2,b:2 weftline explain")
        .quiet()
        .prints(&text.out);
}

#[test]
fn explain_starts_ranks_itself_and_obeys_overrides() {
    let lab = lab!();
    lab.sh("weftline explain -n 3")
        .quiet()
        .prints("6 pairs: ")
        .prints("every size: sm")
        .prints("stays closed in a job on one host");
    lab.sh("weftline explain --mca btl_tcp_exclusivity 70000")
        .quiet()
        .prints("every size: tcp/lo")
        .prints("fallback: its exclusivity");
    lab.sh("weftline explain --mca btl self").quiet().prints("unreachable");
    assert_eq!(lab.sh("weftline bench --json --mca btl ^sm").json()["path"][0]["component"], "tcp");
}

#[test]
fn rust_programs_start_under_mpirun_on_two_hosts() {
    assert_eq!(
        on_two_hosts(mpi!()).sh("mpirun.openmpi --host a,b weftline bench --json").json()["path"][0]["component"],
        "tcp"
    );
}

#[test]
fn a_wrong_interface_or_too_few_ports_is_an_error_with_the_way_out() {
    as_rank(|world| {
        world.barrier()?;
        assert!(std::process::Command::new("ss").arg("-Htln").status().unwrap().success());
        world.barrier()
    });
    let lab = lab!("ss");
    let ran = lab.sh("weftline explain --mca btl tcp --mca btl_tcp_if_include eth9");
    ran.exits(1)
        .says("btl_tcp_if_include names \"eth9\"")
        .says("set in: command line")
        .says("interfaces here: lo (127.0.0.1/8)");
    let ports = "--mca btl tcp --mca btl_tcp_port_min_v4 2000 --mca btl_tcp_port_range_v4 2";
    lab.ranks(&format!("weftline run -n 2 {ports} @RANK"))
        .quiet()
        .prints("127.0.0.1:2000")
        .prints("127.0.0.1:2001");
    lab.ranks(&format!("weftline run -n 3 {ports} @RANK"))
        .exits(1)
        .says("cannot listen on any port from 2000 to 2001");
}

#[test]
fn first_sends_and_bursts_leave_while_the_sender_is_away() {
    as_rank(|world| {
        for round in ["first", "second"] {
            if world.rank() == Rank(1) {
                (0..20).try_for_each(|tag| world.recv(&mut [0_u8], Rank::ANY, Tag(tag)).map(drop))?;
                std::fs::write(round, "").unwrap();
                continue;
            }
            (0..20).try_for_each(|tag| world.send(&[1_u8], Rank(1), Tag(tag)))?;
            wait_for_file(round);
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 2 --mca btl tcp @RANK").quiet();
}

/// Each end in turn makes no call until the other has finished with a message of this many words.
pub fn move_a_large_message_while_either_end_is_away(words: u32) {
    as_rank(|world| {
        let data: Vec<u32> = (0..words).collect();
        if world.rank() == Rank(0) {
            let sending = world.isend(data.clone(), Rank(1), Tag(0));
            wait_for_file("received");
            world.wait(sending).1?;
            world.send(&data, Rank(1), Tag(1))?;
            std::fs::write("sent", "").unwrap();
            return Ok(());
        }
        assert!(world.recv_vec::<u32>(Rank(0), Tag(0))?.0 == data);
        std::fs::write("received", "").unwrap();
        world.probe(Rank(0), Tag(1))?;
        let receiving = world.irecv(vec![0_u32; data.len()], Rank(0), Tag(1));
        wait_for_file("sent");
        let (got, status) = world.wait(receiving);
        assert!(got == data);
        ["received", "sent"].map(std::fs::remove_file).into_iter().for_each(Result::unwrap);
        status.map(drop)
    });
}

#[test]
fn a_large_message_moves_while_its_sender_or_its_receiver_computes() {
    move_a_large_message_while_either_end_is_away(4 << 20);
    let lab = lab!();
    for path in ["tcp", "ofi --mca common_ofi_provider_include tcp"] {
        lab.ranks(&format!("weftline run -n 2 --mca btl {path} @RANK")).quiet();
    }
}

#[test]
fn a_death_over_tcp_is_told_from_an_orderly_end() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() != Rank(0) {
            world.recv::<u8>(&mut [], Rank(0), Tag(0))?;
            return if world.rank() == Rank(1) { Ok(()) } else { std::process::exit(0) };
        }
        for (rank, cause) in [(Rank(1), "it has finished"), (Rank(2), "every path to it has failed")] {
            world.send::<u8>(&[], rank, Tag(0))?;
            let error = world.probe(rank, Tag(1)).unwrap_err();
            assert!(matches!(error, Error::PeerLost { .. }) && error.to_string().contains(cause), "{error}");
        }
        Ok(())
    });
    lab!().ranks("weftline run -n 3 --mca btl tcp @RANK").ok();
}

#[test]
fn everybody_can_call_everybody_at_once_through_narrow_windows() {
    as_rank(|world| {
        let (me, size) = ([world.rank().0], world.size());
        let mut got = vec![[u32::MAX]; size as usize];
        world.scope(|scope| {
            for (rank, place) in (0..).map(Rank).zip(&mut got) {
                scope.isend(&me, rank, Tag(0));
                scope.irecv(place, rank, Tag(0));
            }
            Ok(())
        })?;
        assert!(got.concat().into_iter().eq(0..size));
        Ok(())
    });
    lab!().ranks("weftline run -n 48 --mca btl tcp --mca btl_tcp_connect_window_per_host 2 @RANK").quiet();
}

#[test]
fn workers_on_two_hosts_find_each_other_by_short_locators() {
    crate::lab::as_program(|| {
        use weftline::raw::Locator;
        let rank: u32 = std::env::var("OMPI_COMM_WORLD_RANK").unwrap().parse().unwrap();
        let mut worker = weftline::Context::new(weftline::Config::new()).unwrap().worker(Rank(rank)).unwrap();
        if rank == 1 {
            let server = worker.start_locator().unwrap();
            std::fs::write("draft", server.locator().to_bytes()).unwrap();
            std::fs::rename("draft", "locator").unwrap();
            return assert_eq!(worker.recv_vec::<u8>(Rank::ANY, Tag(0)).unwrap().0, b"found");
        }
        crate::lab::wait_for_file("locator");
        let locator = Locator::from_bytes(&std::fs::read("locator").unwrap().try_into().unwrap()).unwrap();
        worker.add_peer(locator.fetch(std::time::Duration::from_secs(30)).unwrap()).unwrap();
        worker.ssend(b"found", Rank(1), Tag(0)).unwrap();
    });
    on_two_hosts(mpi!()).ranks("mpirun.openmpi --host a,b -np 2 @RANK").ok();
}
