//! Both of libfabric's transports, on its real providers.

use crate::lab::{Lab, as_rank};
use crate::network::{FOUR, on_two_hosts};
use crate::verbs::in_vm;
use weftline::{Error, Rank, Tag};

pub const BYTES: &str = "--mca pml_weftline_btl self,ofi";
pub const TAGS: &str = "--mca pml_weftline_btl self --mca pml_weftline_mtl ofi";

fn conformance(provider: &str, transports: &[&str]) -> String {
    let run = |transport| {
        format!("weftline info --conformance {transport} --mca common_ofi_provider_include {provider}")
    };
    transports.iter().map(run).collect::<Vec<_>>().join(" && ")
}

fn stress(lab: &Lab, launcher: &str, pair: &str) {
    lab.build("torture").sh(&format!("{launcher} torture 4 1500")).quiet().prints("messages 1500");
    lab.build("threads").sh(&format!("{launcher} threads 10")).quiet().prints("seconds");
    lab.build("semantics").sh(&format!("{pair} semantics")).quiet().prints("send_then_finalize ok");
}

#[test]
fn both_conform_on_tcp_and_bytes_on_shm() {
    let lab = lab!();
    lab.sh(&conformance("tcp", &["ofi", "mtl/ofi"]))
        .ok()
        .prints("ofi keeps every rule\nmtl/ofi keeps every rule");
    lab.sh(&conformance("shm", &["ofi"])).ok().prints("ofi keeps every rule");
}

#[test]
fn the_same_build_conforms_on_libfabric_2() {
    let (lab, prefix) = (lab!(), second_release!());
    for provider in ["tcp", "shm"] {
        let script =
            format!("export LD_LIBRARY_PATH={prefix}/lib; {}", conformance(provider, &["ofi", "mtl/ofi"]));
        lab.sh(&script).ok().prints("ofi keeps every rule\nmtl/ofi keeps every rule");
    }
}

#[test]
fn both_conform_on_verbs() {
    let script = format!(
        "export FI_UNIVERSE_SIZE=16 WEFTLINE_MCA_btl_verbs_if_include=rxe0; weftline info --mca btl ofi; {}",
        conformance("verbs", &["ofi", "mtl/ofi"])
    );
    in_vm(lab!("qemu-system-x86_64"))
        .0
        .sh(&script)
        .ok()
        .prints("verbs:rxe0")
        .prints("ofi keeps every rule\nmtl/ofi keeps every rule");
}

#[test]
fn mpi_programs_pass_over_each_alone() {
    for settings in
        [BYTES.into(), TAGS.into(), format!("{BYTES} --mca pml_weftline_common_ofi_provider_include tcp")]
    {
        stress(
            &mpi!(),
            &format!("weftline mpirun -np 3 {settings}"),
            &format!("weftline mpirun -np 2 {settings}"),
        );
    }
}

#[test]
fn local_peers_use_memory_while_remote_ones_are_matched_by_the_provider() {
    let (lab, settings) = (on_two_hosts(mpi!()), "--mca pml_weftline_btl self,sm --mca pml_weftline_mtl ofi");
    stress(&lab, &format!("{FOUR} {settings}"), &format!("weftline mpirun --host a,b {settings}"));
    let ran = lab.sh(&format!(
        "{FOUR} {settings} --mca btl_tcp_if_include rail1 --mca pml_weftline_explain 1 torture 1 10"
    ));
    ran.quiet().prints("every size: sm").prints("every size: mtl/ofi/tcp:rail1");
    ran.require(!ran.out.contains("rail0"), "no interface that the policy leaves out");
}

#[test]
fn any_mix_of_components_carries_a_job_on_two_hosts() {
    let lab = on_two_hosts(mpi!());
    for btl in ["^verbs", "^sm", "^tcp", "sm,tcp,ofi"] {
        let settings = format!("--mca pml_weftline_btl {btl} --mca pml_weftline_mtl ofi");
        lab.build("torture").sh(&format!("{FOUR} {settings} torture 1 200")).quiet().prints("messages 200");
    }
}

#[test]
fn a_native_transport_beats_libfabrics_and_one_host_does_not_load_it() {
    let lab = lab!();
    lab.sh("weftline explain --mca btl tcp,ofi --mca mtl ofi --mca common_ofi_provider_include tcp")
        .quiet()
        .prints("every size: tcp/lo")
        .prints("ofi/tcp:lo")
        .prints("is below the 100 of tcp/lo");
    lab.sh("FI_PROVIDER=shm weftline explain --mca btl ofi").quiet().prints("every size: ofi/shm:shm");
    lab.sh("LD_DEBUG=files weftline explain 2>log >/dev/null && grep -c libc.so log && ! grep libfabric log")
        .ok();
}

#[test]
fn a_missing_library_or_provider_is_named_beside_what_is_there() {
    let lab = lab!();
    lab.sh("weftline explain --mca btl ofi --mca common_ofi_provider_include efa")
        .says("there is no provider \"efa\"")
        .says("has: ")
        .says("shm")
        .prints("unreachable");
    lab.sh("mount --bind /dev/null $(realpath /usr/lib/*/libfabric.so.1) && weftline explain --mca mtl ofi")
        .says("libfabric.so.1")
        .says("install libfabric")
        .prints("every size: sm");
}

#[test]
fn a_tag_past_the_providers_bits_and_a_death_are_errors() {
    as_rank(|world| {
        world.barrier()?;
        if world.rank() == Rank(1) {
            world.recv::<u8>(&mut [], Rank(0), Tag(0))?;
            std::process::exit(0);
        }
        assert!(matches!(world.send(&[0_u8], Rank(1), Tag::MAX), Err(Error::OutOfBounds { .. })));
        assert!(matches!(world.recv(&mut [0_u8], Rank(1), Tag::MAX), Err(Error::OutOfBounds { .. })));
        world.send::<u8>(&[], Rank(1), Tag(0))?;
        let error = world.recv(&mut [0_u8], Rank(1), Tag(0)).unwrap_err();
        assert!(matches!(error, Error::PeerLost { rank: Rank(1), .. }), "{error}");
        Ok(())
    });
    lab!().ranks("weftline run -n 2 --mca btl self --mca mtl ofi @RANK").quiet();
}

#[test]
fn every_tag_of_open_mpis_own_works_behind_the_provider() {
    for lab in each_series!() {
        lab.build("internal").sh(&format!("weftline mpirun -np 3 {TAGS} internal")).quiet().prints("ok");
    }
}

#[test]
fn requests_beyond_the_providers_queue_wait_in_weftline() {
    let ran = mpi!().build("outstanding").sh(&format!("weftline mpirun -np 2 {TAGS} outstanding"));
    // In the provider's own buffers, the messages would take over 1,500.
    assert!(ran.quiet().figure("growth_mib") < 500.0, "{ran:?}");
}
