//! Components from outside: a Rust crate, and libraries loaded at run time.

use crate::lab::{Lab, ROOT, Ran};
use std::process::Command;

const PATH: &str = "--mca mca_component_path plugins";

/// Builds the example as `plugins/mca_btl_NAME.so`, with some of its text replaced.
fn build(lab: &Lab, name: &str, changes: &[(&str, &str)]) {
    let source = std::fs::read_to_string(format!("{ROOT}/examples/btl-unix/mca_btl_unix.c")).unwrap();
    let source = source.replace(".name = \"unix\"", &format!(".name = \"{name}\""));
    lab.write(
        &format!("plugins/{name}.c"),
        changes.iter().fold(source, |source, (old, new)| source.replace(old, new)),
    );
    let (include, strict) =
        (lab.prefix.join("include"), if changes.is_empty() { "-Wall -Wextra -Werror" } else { "-w" });
    lab.sh(&format!(
        "cc -O2 {strict} -fPIC -shared -I {} plugins/{name}.c -o plugins/mca_btl_{name}.so",
        include.display()
    ))
    .quiet();
}

#[test]
fn a_crate_outside_the_workspace_adds_a_transport_that_conforms_and_a_hook() {
    let mut cargo = Command::new("timeout");
    cargo.args([
        "900",
        env!("CARGO"),
        "test",
        "--offline",
        "--manifest-path",
        &format!("{ROOT}/examples/btl-channel/Cargo.toml"),
    ]);
    Ran::of(cargo.arg("--target-dir").arg(format!("{}/outside", env!("CARGO_TARGET_TMPDIR"))))
        .ok()
        .prints("2 passed")
        .prints("hooks_stack_in_list_order_and_events_name_the_outermost ... ok");
}

#[test]
fn a_loaded_library_has_parameters_conforms_and_carries_a_job() {
    let lab = lab!("cc");
    build(&lab, "unix", &[]);
    lab.sh(&format!("weftline info {PATH}")).quiet().prints(" 1.0 (plugins/mca_btl_unix.so)  usable: unix");
    assert_eq!(lab.sh(&format!("weftline params btl_unix_frame --json {PATH}")).json()[0]["value"], 32768);
    lab.sh(&format!("weftline info {PATH} --mca btl_unix_frame_size 1"))
        .exits(1)
        .says("a size from 256 to 64k");
    lab.sh(&format!("weftline info --conformance unix {PATH} --mca btl_unix_frame_size 1k"))
        .ok()
        .prints("unix keeps every rule");
    assert_eq!(
        lab.sh(&format!("weftline bench --json {PATH} --mca btl unix")).json()["path"][0]["component"],
        "unix"
    );
}

#[test]
fn the_conformance_suite_catches_a_transport_that_damages_frames() {
    let lab = lab!("cc");
    build(
        &lab,
        "lossy",
        &[("sizeof *header, payload, length)", "sizeof *header, payload, length - (length == 77))")],
    );
    lab.sh(&format!("weftline info --conformance lossy {PATH}"))
        .exits(1)
        .says("frames_of_every_size_arrive_whole")
        .says("lossy fails the conformance suite");
}

#[test]
fn a_loaded_library_carries_an_mpi_job() {
    let lab = mpi!();
    build(lab.build("torture"), "unix", &[]);
    lab.write(
        ".openmpi/mca-params.conf",
        "pml_weftline_mca_component_path = ~/plugins\npml_weftline_btl_unix_frame_size = 5k\n",
    );
    let ran = lab.sh("weftline mpirun -np 3 --mca pml_weftline_btl unix --mca pml_weftline_btl_base_verbose 1 torture 1 1000");
    ran.ok().prints("messages 1000").says("read btl_unix_frame_size = 5k").says("rejected sm");
}

#[test]
fn a_bad_library_is_named_and_the_rest_carries_on() {
    let lab = lab!("cc");
    build(&lab, "unix", &[]);
    build(&lab, "old", &[(".version = WEFT_BTL_VERSION", ".version = 99")]);
    build(&lab, "bare", &[("weft_btl_table", "other_name")]);
    build(&lab, "needy", &[("abort()", "missing_function()")]);
    build(&lab, "lame", &[(".send = send_frame,", "")]);
    build(&lab, "mute", &[("The most payload in one packet.", "")]);
    build(&lab, "sm", &[]);
    lab.write("plugins/mca_btl_text.so", "not a library");
    let ran = lab.sh("weftline info --json --mca mca_component_path plugins:absent");
    ran.says("mca_btl_old.so is skipped: its weft_btl_component has version 99, not 1")
        .says("mca_btl_bare.so is skipped: it has no symbol weft_btl_table");
    ran.says("missing_function")
        .says("has no send function")
        .says("btl_mute_frame_size is wrong: it has no help");
    ran.says("component sm from plugins/mca_btl_sm.so is skipped")
        .says("mca_btl_text.so is skipped")
        .says("names absent, which cannot be read");
    let listed = ran.json();
    let loaded: Vec<_> =
        listed.as_array().unwrap().iter().filter(|c| c["origin"] != "built in").map(|c| &c["name"]).collect();
    assert_eq!(loaded, ["unix"]);
}

#[test]
fn info_says_why_a_component_is_not_usable() {
    lab!()
        .sh("weftline info --mca btl ^vader")
        .quiet()
        .prints("not usable: the parameter btl leaves it out")
        .prints("usable: self");
}

#[test]
fn each_log_line_names_its_host_and_rank() {
    let ran = lab!().sh("unshare --uts bash -c 'hostname node07; weftline bench --mca btl_base_verbose 100 --mca pml_base_verbose 1'");
    ran.ok()
        .says("[node07:1] registered sm")
        .says("[node07:1] opened sm")
        .says("[node07:0] examined sm for rank 1 on node07: chosen");
    ran.require(ran.err.lines().all(|line| line.starts_with("[node07:")), "a prefix on every line");
}

#[test]
fn conformance_covers_the_endpoint_and_names_what_it_skips() {
    let conform = |component| format!("weftline info --conformance {component} --mca btl_tcp_if_include lo");
    let lab = lab!();
    let sm = lab.sh(&conform("sm"));
    sm.ok()
        .says("both_ends_see_one_segment")
        .prints("skipped active_messages_outlive_a_cut: the rail fails only");
    sm.require(!sm.out.contains("segment") && !sm.out.contains("packed"), "sm to share memory and to pack");
    let tcp = lab.sh(&conform("tcp"));
    tcp.ok().says("active_messages_outlive_a_cut").prints("skipped both_ends_see_one_segment");
    tcp.require(!tcp.out.contains("a_cut"), "tcp to be cut");
    let ofi = lab.sh(&(conform("ofi") + " --mca common_ofi_provider_include tcp"));
    ofi.ok().require(!ofi.out.contains("exposed"), "ofi to read exposed memory");
    lab.sh(&conform("self")).ok().prints("the module reaches only its own worker");
}
