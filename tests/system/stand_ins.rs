//! Verbs and libfabric under the strict layers of `tests/stand-ins`, which end a process at any breach.

use crate::lab::{Lab, ROOT, Ran};
use crate::libfabric::{BYTES, TAGS};
use crate::verbs::{in_vm, job};

fn with_layers(lab: Lab) -> Lab {
    lab.build("torture").sh("stand-in --build").quiet();
    lab
}

/// Runs each command under the device, and then prints the layer's log.
fn under(lab: &Lab, device: &str, commands: &[&str]) -> Ran {
    let commands = commands.iter().map(|command| format!("stand-in {device} {command} && "));
    let ran = lab.sh(&format!("rm -f stand-in.log; {} cat stand-in.log", String::from_iter(commands)));
    ran.ok().require(!ran.err.contains("BREACH"), "no breach");
    ran
}

#[test]
fn efa_slingshot_and_omni_path_conform_and_carry_a_job() {
    let lab = with_layers(mpi!());
    for device in ["efa", "cxi", "opx"] {
        let conformance = ["weftline info --conformance ofi", "weftline info --conformance mtl/ofi"];
        under(&lab, device, &conformance).prints("ofi keeps every rule\nmtl/ofi keeps every rule");
        for settings in [BYTES, TAGS] {
            let torture = format!("weftline mpirun -np 3 {settings} torture 4 1000");
            under(&lab, device, &[&torture]).prints("messages 1000").prints("operations checked");
        }
    }
}

#[test]
fn a_rank_opens_only_its_own_of_four_adapters_and_explain_says_why() {
    let lab = with_layers(mpi!());
    let tree = format!("{ROOT}/tests/data/two-sockets/class/infiniband");
    let setup = format!(
        "mount -t tmpfs tmpfs /sys/class && mkdir /sys/class/cxi && for n in 0 1 2 3; do
             cp -r {tree}/mlx5_$((3 - n)) /sys/class/cxi/cxi$n; done"
    );
    let explain = "stand-in cxi weftline explain -n 2 --mca btl self,ofi";
    let ran = lab.sh(&format!("{setup} && {explain} && sort stand-in.log"));
    ran.ok().prints("context on cxi2\ncontext on cxi3\n");
    ran.require(ran.out.matches("context on").count() == 2, "one context for each rank");
    lab.sh(&format!("{setup} && {explain} --mca common_ofi_adapters 4"))
        .ok()
        .prints("chosen: several adapters are nearest to this rank's cores, and this one is assigned to it")
        .prints("fallback: another adapter is nearer to this rank's cores");
}

#[test]
fn omni_path_leaves_its_one_context_to_the_matcher() {
    let explain = "weftline explain -n 2 --mca btl ^sm --mca common_ofi_provider_include opx";
    let ran = under(&with_layers(mpi!()), "opx", &[explain]);
    ran.prints("every size: mtl/ofi/opx:ib0")
        .require(ran.out.matches("context on").count() == 2, "one context for each rank");
}

#[test]
fn the_libfabric_layer_notices_each_breach() {
    let lab = with_layers(mpi!());
    for (device, rule, text) in [
        ("efa", "version", "turns RDMA off"),
        ("efa", "events", "no event queue"),
        ("efa", "unregistered", "used unregistered"),
        ("cxi", "inline", "beyond the grant"),
        ("cxi", "tag", "bits that the provider lacks"),
        ("cxi", "order", "before its registrations"),
        ("opx", "vector", "fi_trecvv"),
    ] {
        lab.sh(&format!("stand-in {device} ./breach-libfabric {rule}")).says(text);
    }
}

#[test]
fn mlx5_and_hfi1_conform_and_carry_a_job_on_verbs() {
    let (lab, _turn) = in_vm(with_layers(mpi!("qemu-system-x86_64")));
    let mut script = String::from("export WEFTLINE_MCA_btl_verbs_if_include=rxe0;");
    for rule in ["inline", "unregistered", "overrun", "completions", "order"] {
        script += &format!("stand-in hfi1 ./breach-verbs {rule};");
    }
    let settings = [
        ("service_level", 3),
        ("traffic_class", 106),
        ("mtu", 512),
        ("retry_count", 5),
        ("rnr_retry", 6),
        ("min_rnr_timer", 14),
        ("pkey", 0x7fff),
    ];
    let settings =
        String::from_iter(settings.map(|(name, value)| format!(" WEFTLINE_MCA_btl_verbs_{name}={value}")));
    for (device, handshake) in [("mlx5", "rdmacm"), ("hfi1", "udcm")] {
        let torture = job(["rxe0", "rxe1"], "self,verbs", "torture 5 100");
        script += &format!(
            "export WEFTLINE_MCA_btl_verbs_handshake={handshake}; stand-in {device} weftline info --conformance verbs &&
             rm stand-in.log && {settings} stand-in {device} {torture} && sort -u stand-in.log || exit;"
        );
    }
    let ran = lab.sh(&(script + "weftline doctor --mca btl_verbs_pkey 0x8001"));
    ran.ok().prints("mlx5: ").prints("hfi1: ").prints("it is not in partition 0x8001");
    for line in [
        "verbs keeps every rule",
        "path: level 3, class 106, mtu 512, pause 14",
        "retries: 5 and 6, timeout 14",
    ] {
        ran.require(ran.out.matches(line).count() == 2, &format!("{line:?} for each handshake"));
    }
    for text in [
        "beyond the grant",
        "used unregistered",
        "send queue of 4",
        "completion queue of 2",
        "ibv_destroy_cq comes",
    ] {
        ran.says(text);
    }
    ran.require(ran.err.matches("BREACH").count() == 5, "no breach but those");
}

#[test]
fn verbs_closes_and_reopens_connections_on_a_device_with_four_queue_pairs() {
    let (lab, _turn) = in_vm(with_layers(mpi!("qemu-system-x86_64")));
    let torture = |handshake: &str| {
        format!(
            "weftline mpirun -np 6 --mca btl self --mca oob_tcp_if_include lo --mca pml_weftline_btl self,verbs \
             --mca pml_weftline_btl_verbs_if_include rxe0 --mca pml_weftline_btl_verbs_handshake {handshake} torture 2 40"
        )
    };
    let ran = under(&lab, "small", &[&torture("rdmacm"), &torture("udcm")]);
    ran.quiet().require(ran.out.matches("messages 40").count() == 2, "two passes");
    let connections = ran
        .out
        .lines()
        .filter_map(|line| line.strip_suffix(" connections")?.rsplit(' ').next()?.parse().ok());
    ran.require(connections.max() > Some(5_u32), "more connections than peers");
}
