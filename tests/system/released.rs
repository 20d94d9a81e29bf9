//! What a release promised: its interfaces, its examples, and the files that it wrote. `tests/released` has them.

use crate::lab::{Lab, ROOT};
use serde_json::Value;
use std::collections::BTreeMap;
use weftline_selection::{Distance, FabricMap};

#[allow(warnings, clippy::all)]
#[rustfmt::skip]
#[path = "../released/api.rs"]
mod api;

fn released(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/tests/released/{name}")).unwrap()
}

/// A lab whose folder has the stored files.
fn with_stored_files(lab: Lab) -> Lab {
    lab.sh(&format!("cp -r {ROOT}/tests/released/stored/. .")).quiet();
    lab
}

/// Later releases may add fields, but must keep these.
#[track_caller]
fn assert_holds(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                assert_holds(&now[name], value);
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len());
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn the_c_symbols_constants_and_layouts_are_unchanged() {
    let lab = lab!("cc");
    let (prefix, source) = (lab.prefix.display(), format!("{ROOT}/tests/released/abi.c"));
    let build = format!("cc -Wall -Wextra -Werror -I {prefix}/include {source} -L {prefix}/lib -lweftline");
    lab.sh(&format!("{build} && readelf -d a.out")).quiet().prints("[libweftline.so.0]");
}

/// Other tests build and run these. Before changing one, keep a copy of it under test.
#[test]
fn the_example_transports_and_programs_are_the_released_ones() {
    lab!().sh(&format!("cd {ROOT} && sha256sum --check tests/released/examples.sha256")).quiet();
}

#[test]
fn every_command_keeps_its_flags() {
    let (lab, flags, mut helps) = (lab!(), released("flags.txt"), BTreeMap::new());
    for (command, flag) in flags.lines().map(|line| line.split_once(' ').unwrap()) {
        let help = helps.entry(command).or_insert_with(|| lab.sh(&format!("weftline {command} --help")));
        help.quiet().prints(&format!(" {flag} "));
    }
    lab.sh("weftline --version && weftline params -mca btl sm btl_sm").quiet().prints("btl_sm_latency");
}

#[test]
fn every_parameter_keeps_its_name_and_type() {
    let listed = lab!().sh("weftline params --json").json();
    for line in released("parameters.txt").lines() {
        let (name, kind) = line.split_once(' ').unwrap();
        let parameter = listed.as_array().unwrap().iter().find(|parameter| parameter["name"] == name);
        assert_eq!(parameter.and_then(|parameter| parameter["type"].as_str()), Some(kind), "{name}");
    }
}

#[test]
fn stored_counts_and_traces_give_the_same_report_and_timeline() {
    let lab = with_stored_files(lab!());
    for (script, then) in [
        ("weftline report job --json", "stored/report.json"),
        ("weftline report job --trace now && cat now", "stored/timeline.json"),
    ] {
        assert_holds(&lab.sh(script).quiet().json(), &serde_json::from_str(&released(then)).unwrap());
    }
}

#[test]
fn a_stored_parameter_file_sets_each_of_its_values() {
    let (lab, file) = (with_stored_files(lab!()), released("stored/tuned.conf"));
    let ran = lab.sh("weftline params --changed --tune tuned.conf");
    let settings: Vec<_> = file.lines().filter(|line| line.contains(" = ")).collect();
    assert_eq!(settings.len(), 6);
    for setting in settings {
        ran.quiet().prints(setting);
    }
}

#[test]
fn a_stored_fabric_map_gives_the_same_distances() {
    let map = FabricMap::parse(&released("stored/fabric.map")).unwrap();
    // The only way between the two hosts takes every link.
    assert_eq!(map.distance(0x10_0001, 0x10_0003), Some(Distance { switches: 5, narrowest_mbps: 8000 }));
    with_stored_files(lab!()).sh("weftline explain --mca selection_fabric_map fabric.map").quiet();
}
