//! `weftline selftest`.

use crate::network::on_two_hosts;
use crate::verbs::in_vm;
use serde_json::Value;

const JOB: &str = "mpirun.openmpi --host a:2,b:3 weftline selftest";

fn ports(report: &Value) -> Vec<&str> {
    report["paths"].as_array().unwrap().iter().map(|path| path["ends"][0]["port"].as_str().unwrap()).collect()
}

#[test]
fn it_checks_every_transport_on_one_host_and_every_rail_between_two() {
    let report = lab!().sh("weftline selftest --json --mca btl self,sm,tcp,ofi --mca mtl ofi --mca common_ofi_provider_include tcp").json();
    assert_eq!(ports(&report), ["sm", "tcp/lo", "mtl/ofi/tcp:lo", "ofi/tcp:lo"]);
    let ran = on_two_hosts(mpi!()).sh(&format!("{JOB} >&2 && cat weftline-selftest.json"));
    let report = ran.says("ranks: 5, hosts: 2").says("sm within a host: 3 correct").says("passed;").json();
    assert_eq!(ports(&report), ["sm", "tcp/admin", "tcp/rail0", "tcp/rail1", "sm", "sm"]);
    assert!(report["paths"][1]["speed"]["bytes_per_second"].as_f64() > Some(0.0));
}

#[test]
fn it_names_a_dead_rail_and_a_slow_one() {
    let slow = "tc qdisc add dev rail0 root tbf rate 400mbit burst 256k latency 50ms";
    let ran = on_two_hosts(mpi!("nft", "tc")).sh(&format!("{slow} && mischief hole rail1 && {JOB}"));
    ran.exits(1)
        .prints("FAILURE: the path from tcp/rail1 of rank 0 on a to tcp/rail1 of rank 2 on b fails")
        .prints("warning: the path from tcp/rail0 of rank 0 on a to tcp/rail0 of rank 2 on b is slow");
}

#[test]
fn ranks_that_cannot_reach_each_other_still_leave_a_file() {
    let ran = lab!().sh("weftline selftest --mca btl self -o out.json >&2; echo status $? >&2; cat out.json");
    assert_eq!(ran.says("could not go on").says("status 1").json()["passed"], false);
}

#[test]
fn on_verbs_it_checks_each_device_and_notices_mtus_that_differ() {
    let script =
        "ip link set wire mtu 9000; ip link set eth1 mtu 9000; export WEFTLINE_MCA_btl_verbs_if_exclude=siw0
        weftline doctor; weftline selftest --mca btl self,sm,verbs";
    let ran = in_vm(lab!("qemu-system-x86_64")).0.sh(script);
    ran.ok()
        .prints("WARNING  MTU: the RoCE ports' MTUs differ: 1024 (such as rxe0:1")
        .prints("warning: the RoCE ports' MTUs");
    ran.prints("verbs/rxe0:1, verbs/rxe1:1 within a host: 2 correct");
}
