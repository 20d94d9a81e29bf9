//! Real verbs devices, in a virtual machine: Soft-RoCE `rxe0` and `rxe1`, and Soft-iWARP `siw0`.

use crate::lab::{Lab, as_program, as_rank};
use std::time::Duration;
use weftline::raw::conformance;
use weftline::{Config, Context, Event, Rank, Tag};

/// Each boot takes both cores, and jobs that share them would miss their adapters' timeouts.
pub fn in_vm(lab: Lab) -> (Lab, std::sync::MutexGuard<'static, ()>) {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    (
        Lab { stage: "rdma-vm", seconds: 900, ..lab },
        TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner()),
    )
}

/// A job of two ranks on the given devices.
pub fn job(devices: [&str; 2], btl: &str, program: &str) -> String {
    let rank = |device| format!("-np 1 env WEFTLINE_MCA_btl_verbs_if_include={device} {program}");
    let settings = "--mca btl self --mca oob_tcp_if_include lo --mca pml_weftline_btl_verbs_ack_timeout 14";
    format!(
        "weftline mpirun {settings} --mca pml_weftline_btl {btl} {} : {}",
        rank(devices[0]),
        rank(devices[1])
    )
}

#[test]
fn verbs_conforms_on_each_device_and_with_each_handshake() {
    as_program(|| {
        for (sender, receiver, handshake) in [
            ("rxe0", "rxe0", "rdmacm"),
            ("rxe0", "rxe1", "rdmacm"),
            ("rxe0", "rxe1", "udcm"),
            ("siw0", "siw0", "auto"),
        ] {
            let on = |device| {
                [
                    ("btl_verbs_if_include", device),
                    ("btl_verbs_handshake", handshake),
                    ("btl_verbs_receive_buffers", "256"),
                ]
            };
            conformance::run_between("verbs", &on(sender), &on(receiver));
            println!("{sender} to {receiver} by {handshake}");
        }
    });
    let (lab, _turn) = in_vm(lab!("qemu-system-x86_64"));
    let hooked =
        "weftline info --conformance verbs --mca hook noop,noop,noop --mca btl_verbs_if_include rxe0";
    lab.ranks(&format!("@RANK && {hooked}")).ok().prints("siw0 to siw0").prints("verbs keeps every rule");
}

#[test]
fn mpi_programs_pass_over_verbs_also_with_packet_loss() {
    let (lab, _turn) = in_vm(mpi!("qemu-system-x86_64"));
    let both = |devices| {
        [job(devices, "self,verbs", "torture 5 150"), job(devices, "self,verbs", "semantics")].join(" && ")
    };
    let loss = "for i in eth0 eth1; do tc qdisc add dev $i root netem loss 5%; done";
    let script = [
        &both(["siw0"; 2]),
        &both(["rxe0", "rxe1"]),
        loss,
        &both(["rxe0", "rxe1"]),
        "tc -s qdisc show dev eth0",
    ];
    let ran = lab.build("torture").build("semantics").sh(&script.join(" && "));
    ran.ok().require(
        ran.out.matches("send_then_finalize ok").count() == 3 && !ran.out.contains("dropped 0,"),
        "three passes, one with loss",
    );
}

#[test]
fn a_job_fails_over_from_verbs_to_tcp() {
    let (lab, _turn) = in_vm(mpi!("qemu-system-x86_64"));
    let cut = "(until (($(cat /sys/class/net/eth1/statistics/rx_bytes) > 1000000)); do sleep 0.2; done; ip link set eth1 down) &";
    for program in ["torture 9 400", "crowd 3"] {
        let job = job(["rxe0", "rxe1"], "self,verbs,tcp --mca btl_tcp_if_include lo", program);
        let cut = if program.starts_with("crowd") { cut.replace("1000000", "50000") } else { cut.into() };
        lab.build("torture")
            .build("crowd")
            .sh(&format!("{cut} {job}"))
            .ok()
            .says("lost the path verbs/rxe0:1 to rank 1");
    }
}

#[test]
fn ports_are_found_explained_and_diagnosed() {
    let (lab, _turn) = in_vm(lab!("qemu-system-x86_64"));
    let script = [
        "weftline ports --json --mca btl_verbs_if_exclude rxe1,mlx9 >ports.json",
        "weftline explain --mca btl ^sm",
        "weftline explain --mca btl verbs --mca btl_verbs_if_include rxe0 --mca btl_verbs_gid_index 0",
        "! weftline ports --mca btl_verbs_if_exclude rxe1 --mca btl_verbs_if_include rxe0",
        "(ulimit -l 64; setpriv --bounding-set -ipc_lock sh -c 'weftline explain --mca btl verbs,tcp; weftline doctor')",
        "ip link set eth0 down && ip link set eth1 down && ip link set eth2 down",
        "weftline explain -n 2 2>quiet >/dev/null && ! test -s quiet && weftline doctor",
    ];
    lab.sh(&script.join(" && "))
        .ok()
        .says("btl_verbs_if_exclude names mlx9")
        .prints("every size: verbs/rxe0:1")
        .prints("RoCE v2, GID 1 (192.0.2.1)")
        .prints("RoCE v2, GID 0 (fe80::")
        .says("are both set")
        .says("the limit on locked memory is 64k. Lift it with `ulimit -l unlimited`")
        .prints("WARNING  locked memory")
        .prints("WARNING  port rxe0:1: it is DOWN");
    let ports: serde_json::Value =
        serde_json::from_slice(&std::fs::read(lab.folder.path().join("ports.json")).unwrap()).unwrap();
    let ports =
        ports.as_array().unwrap().iter().map(|p| {
            format!("{} {} {} {}", p["name"], p["usable"], p["kind"], p["interface"]).replace('"', "")
        });
    assert!(ports.eq(["rxe0:1 true RoCE eth0", "rxe1 false null null", "siw0:1 true iWARP eth2"]));
}

#[test]
fn a_link_that_goes_down_is_an_event() {
    as_program(|| {
        let context = Context::new(Config::new().set("btl", "verbs")).unwrap();
        let _workers = [0, 1].map(|rank| context.worker(Rank(rank)).unwrap());
        for (state, is_up) in [("down", false), ("up", true)] {
            assert!(
                std::process::Command::new("ip")
                    .args(["link", "set", "eth1", state])
                    .status()
                    .unwrap()
                    .success()
            );
            let mut events = std::iter::repeat_with(|| context.events().read_within(Duration::from_secs(60)));
            // The machine has just started, and may yet report that its ports have come up.
            match events.find(|event| is_up || !matches!(event, Ok(Some(Event::PortUp { .. })))).unwrap() {
                Ok(Some(Event::PortUp { port, .. })) if is_up => println!("{port} up"),
                Ok(Some(Event::PortDown { port, .. })) if !is_up => println!("{port} down"),
                other => panic!("{other:?}"),
            }
        }
    });
    in_vm(lab!("qemu-system-x86_64")).0.ranks("@RANK").ok().prints("rxe1:1 down\nrxe1:1 up");
}

#[test]
fn rdma_allocates_nothing_and_survives_remapping_a_fork_and_a_tight_limit() {
    as_rank(|world| {
        let (peer, leads) = (Rank(1 - world.rank().0), world.rank() == Rank(0));
        let mut pass = |buffer: &mut [u8], value: u8| {
            buffer.fill(if leads { value } else { 0 });
            if leads {
                world.ssend(buffer, peer, Tag(0))
            } else {
                world.recv(buffer, peer, Tag(0)).map(drop)
            }
            .unwrap();
            assert!(buffer.iter().all(|&byte| byte == value));
        };
        let mut kept = vec![0; 300_000];
        let mut rounds = |count| {
            (0..count).for_each(|round| {
                for size in [8, 3000, 300_000] {
                    pass(&mut kept[..size], round);
                }
            })
        };
        rounds(40);
        let before = crate::lab::allocations();
        rounds(20);
        println!("allocations {}", crate::lab::allocations() - before);
        for round in 1..6 {
            // The allocator maps a buffer of this size afresh each time, and at the same address.
            let mut fresh = vec![0; 40 << 20];
            pass(&mut fresh[..2 << 20], round);
            // SAFETY: the child only exits.
            assert!(unsafe { libc::fork() } > 0 || unsafe { libc::_exit(0) });
            pass(&mut fresh[..2 << 20], round + 10);
        }
        Ok(())
    });
    let (lab, _turn) = in_vm(lab!("qemu-system-x86_64"));
    // On this slow machine a wait can last long enough to be described for `weftline inspect`, which allocates.
    let run = "weftline run -n 2 --mca btl verbs --mca btl_verbs_if_include rxe0 --mca btl_verbs_receive_buffers 64 \
        --mca pml_inspect 0 @RANK";
    let ran = lab
        .ranks(&format!("{run} && echo tight && ulimit -l 3000 && setpriv --bounding-set -ipc_lock {run}"));
    ran.ok().says("verbs/rxe0:1 copies large messages");
    ran.require(
        ran.out.split("tight").next().unwrap().matches("allocations 0\n").count() == 2,
        "no allocation",
    );
}

#[test]
fn without_devices_verbs_is_quiet_unless_asked_for() {
    let lab = lab!();
    lab.sh("weftline ports --json").ok().prints("[]").says("no RDMA device");
    lab.sh("weftline explain --mca btl self,tcp,verbs")
        .ok()
        .says("btl asks for verbs, which is unusable")
        .prints("every size: tcp/lo");
    lab.sh("mount --bind /dev/null $(realpath /usr/lib/*/libibverbs.so.1) && weftline ports")
        .ok()
        .says("install rdma-core");
}

#[test]
fn the_doctor_says_each_thing_once() {
    for (settings, text) in [
        ("--mca btl_tcp_if_include lo --mca btl_tcp_if_exclude lo", "are both set"),
        ("--mca btl_tcp_if_include eth9", "eth9"),
        ("--mca pml_unexpected_limit 010", "octal"),
    ] {
        let ran = lab!().sh(&format!("weftline doctor {settings} 2>&1"));
        ran.require(ran.out.matches(text).count() == 1, &format!("{text:?} once"));
    }
}

#[test]
fn the_doctor_names_causes_and_fixes() {
    let lab = mpi!();
    lab.sh("weftline doctor").ok().prints("ok       Open MPI plug-in").prints("ok       single copy");
    lab.build("no-cma")
        .sh("ulimit -n 256; no-cma weftline doctor")
        .ok()
        .prints("WARNING  single copy")
        .prints("fix: raise nofile in /etc/security/limits.conf");
    lab.sh("weftline doctor --json --mca btl_sm_eager_limit abc")
        .exits(1)
        .prints("\"status\": \"error\"")
        .prints("abc");
}

#[test]
fn a_large_message_moves_over_verbs_while_either_end_computes() {
    crate::network::move_a_large_message_while_either_end_is_away(1 << 19);
    let (lab, _turn) = in_vm(lab!("qemu-system-x86_64"));
    lab.ranks("weftline run -n 2 --mca btl verbs --mca btl_verbs_if_include rxe0 @RANK").ok();
}
