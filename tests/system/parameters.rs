//! Parameters as users set them.

use crate::lab::{Lab, ROOT};
use crate::network::on_two_hosts;
use serde_json::Value;

/// Each case lists one parameter with `cli` added, the variables `env`, and the files `user` and `tune`.
#[test]
fn every_case_holds() {
    for line in include_str!("../data/mca-cases.jsonl").lines() {
        let (lab, case): (_, Value) = (lab!(), serde_json::from_str(line).unwrap());
        let text = |key: &str| case[key].as_str();
        let mut script = format!("weftline params {} --json", text("param").unwrap());
        case["cli"].as_array().into_iter().flatten().for_each(|word| script += &format!(" {word}"));
        text("user").map(|file| lab.write(".weftline/mca-params.conf", file));
        if let Some(file) = text("tune") {
            lab.write("tune.conf", file);
            script += " --tune tune.conf";
        }
        let mut command = lab.command(&script);
        command.envs(
            case["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        let ran = crate::lab::Ran::of(&mut command);
        ran.require((ran.status != 0) == text("error").is_some(), line);
        ran.require(
            text("error").or(text("warning")).map_or(ran.err.is_empty(), |words| ran.err.contains(words)),
            line,
        );
        if ran.status == 0 {
            let listed = ran.json();
            let entry =
                listed.as_array().unwrap().iter().find(|entry| entry["name"] == case["param"]).unwrap();
            ran.require(case.get("value").is_none_or(|value| *value == entry["value"]), line);
            ran.require(
                text("source").is_none_or(|source| entry["source"].as_str().unwrap().contains(source)),
                line,
            );
        }
    }
}

/// The start of a script in which `./etc` is `/etc/weftline`.
fn with_etc(lab: &Lab) -> &'static str {
    lab.write("layer/weftline/.keep", "");
    "mount -n -t overlay -o lowerdir=layer:/etc overlay /etc && mount -n --bind etc /etc/weftline &&"
}

#[test]
fn each_source_hides_those_below_it() {
    let lab = lab!();
    let files = ["etc/mca-params.conf", ".weftline/mca-params.conf", "tune", "etc/mca-params-override.conf"];
    files
        .iter()
        .zip([1, 2, 3, 6])
        .for_each(|(file, value)| _ = lab.write(file, format!("pml_unexpected_limit = {value}")));
    let script = "WEFTLINE_MCA_pml_unexpected_limit=4 weftline params --changed --json --tune tune --mca pml_unexpected_limit 5";
    let ran = lab.sh(&format!("{} {script}", with_etc(&lab)));
    let listed = ran.says("is fixed by /etc/weftline/mca-params-override.conf, line 1, so its value from command line is ignored").json();
    let hidden: Vec<_> =
        listed[0]["hides"].as_array().unwrap().iter().map(|setting| &setting["text"]).collect();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["value"]), (1, &6.into()));
    assert_eq!(hidden, ["5", "4", "3", "2", "1"]);
}

#[test]
fn the_launchers_settings_keep_their_strength_in_the_ranks_and_warn_once() {
    let lab = lab!();
    lab.write("tune", "btl_sm_eager_limit = 1k\nbtl_sm_eager_limt = 2k\n");
    let ran =
        lab.sh("WEFTLINE_MCA_btl=self weftline run -n 3 -mca btl sm --tune tune weftline params --changed");
    ran.ok()
        .prints("btl = sm  [command line]")
        .prints("hides \"self\" from environment")
        .prints("btl_sm_eager_limit = 1k");
    let ran = lab.sh("weftline bench --tune tune");
    ran.ok().require(ran.err.matches("did you mean btl_sm_eager_limit").count() == 1, "one warning");
}

#[test]
fn the_reference_page_is_current() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/parameters.md")).unwrap();
    assert!(
        lab!().sh("weftline params --markdown").quiet().out == page,
        "run: weftline params --markdown > docs/parameters.md"
    );
}

#[test]
fn all_of_open_mpis_own_parameters_pass_quietly() {
    let lab = lab!("ompi_info");
    let listing = lab.sh("ompi_info --all --parsable");
    let settings =
        listing.ok().out.lines().filter_map(|line| line.split_once(":param:")?.1.split_once(":value:"));
    // In Open MPI, `mca_component_path` names its own libraries, which are of no use here.
    let file: String = settings
        .filter(|(name, value)| !value.is_empty() && !name.contains(':') && *name != "mca_component_path")
        .map(|(name, value)| format!("{name} = {value}\n"))
        .collect();
    assert!(file.lines().count() > 500);
    lab.write(".weftline/mca-params.conf", file);
    lab.sh("weftline params --changed").quiet().prints("btl_sm_eager_limit = 4k");
}

#[test]
fn open_mpi_lists_the_parameters_and_passes_them_from_each_of_its_sources() {
    let lab = mpi!();
    let path = format!("{}/lib/openmpi", lab.build("contract").prefix.display());
    let listed = lab.sh(&format!(
        "mkdir -p .openmpi && ln -s {path} .openmpi/components && ompi_info --param pml weftline --level 9"
    ));
    listed.ok().prints("pml_weftline_pml_unexpected_limit").prints("pml_weftline_btl_sm_eager_limit");

    lab.write(
        ".openmpi/mca-params.conf",
        "btl = self,vader\npml_weftline_btl_sm_eager_limit = 2k\npml_weftline_btl_sm_latancy = 1\n",
    );
    lab.write("tune", "--mca pml_weftline_btl_sm_bandwidth 77\n");
    let run = "weftline mpirun -np 2 --tune tune --mca pml_weftline_btl_base_verbose 1 contract intercomm";
    let ran = lab.sh(&format!("OMPI_MCA_pml_weftline_btl_sm_exclusivity=5 {run}"));
    ran.ok()
        .says("read btl_sm_eager_limit = 2k source=")
        .says("mca-params.conf:2")
        .says("read btl_sm_bandwidth = 77");
    ran.says("read btl_sm_exclusivity = 5")
        .says("did you mean btl_sm_latency")
        .require(!ran.err.contains("read btl ="), "Open MPI's btl to stay its own");
}

#[test]
fn a_mistake_under_open_mpi_is_printed_by_the_rank() {
    let lab = mpi!();
    let run = |setting: &str| {
        lab.build("contract")
            .sh(&format!("weftline mpirun -np 2 --mca pml_weftline_{setting} contract intercomm"))
    };
    run("pml_unexpected_limit abc").exits(1).says("weftline: pml_unexpected_limit cannot be \"abc\"");
    run("unexpected_limit 1m").exits(1).says("did you mean pml_unexpected_limit");
    run("btl self,ms").exits(1).says("there is no component \"ms\"").says("did you mean sm");
}

#[test]
fn tune_writes_a_file_that_a_job_uses_and_bench_draws() {
    let lab = lab!();
    lab.sh("weftline tune -o tuned && cat tuned")
        .quiet()
        .prints("btl_sm_eager_limit = ")
        .prints("btl_sm_latency = ")
        .prints("btl_tcp_bandwidth_lo = ");
    let written = std::fs::read_to_string(lab.folder.path().join("tuned")).unwrap();
    let changed = lab.sh("weftline params --changed --tune tuned");
    for (reason, line) in written.split("\n\n").skip(1).filter_map(|entry| entry.split_once('\n')) {
        let (name, is_left) =
            (line.trim_start_matches("# ").split(' ').next().unwrap(), line.starts_with('#'));
        assert!(reason.contains('±') && is_left == reason.contains("within the noise"), "{reason}");
        assert!(!(is_left && changed.quiet().out.contains(&format!("{name} "))), "{name}");
    }
    lab.sh("weftline bench --tune tuned --plot p.svg && cat p.svg")
        .quiet()
        .prints("<svg")
        .prints("bandwidth (GB/s)");
}

#[test]
fn an_include_and_an_exclude_list_stop_only_a_job_that_needs_them() {
    let lab = on_two_hosts(mpi!());
    let run = |options: &str, stem: &str| {
        let lists = format!("--mca {stem}_include rail0 --mca {stem}_exclude rail1");
        lab.build("torture").sh(&format!("weftline mpirun {options} {lists} torture 1 10"))
    };
    // Open MPI remarks on its own two parameters.
    let ran = run("-np 2", "btl_tcp_if");
    ran.ok().prints("messages 10").require(!ran.err.contains("weftline:"), "no word from Weftline");
    run("--host a,b", "btl_tcp_if").require_no_crash().says("are both set; keep one");
    if !std::path::Path::new("/dev/infiniband").exists() {
        run("--host a,b", "pml_weftline_btl_verbs_if").quiet().prints("messages 10");
    }
}

#[test]
fn params_and_explain_show_what_a_job_gets_from_open_mpi() {
    let lab = mpi!();
    let file = "pml_weftline_btl_sm_eager_limit = 2k\npml_weftline_btl_sm_latency = 3\nbtl_tcp_if_include = lo\nbtl = self";
    lab.build("torture").write(".openmpi/mca-params.conf", file);
    let variables =
        "export OMPI_MCA_pml_weftline_btl_sm_latency=4 OMPI_MCA_pml_weftline_btl=tcp WEFTLINE_MCA_btl=sm;";
    let listed = lab.sh(&format!("{variables} weftline params --changed --json")).quiet().json();
    let job = lab
        .sh(&format!("{variables} weftline mpirun -np 1 --mca pml_weftline_btl_base_verbose 1 torture 1 1"));
    assert_eq!(listed.as_array().unwrap().len(), 4, "{listed}");
    for read in ["btl_sm_eager_limit = 2k", "btl_sm_latency = 4", "btl_tcp_if_include = lo", "btl = tcp"] {
        job.ok().says(&format!("read {read}"));
        lab.sh(&format!("{variables} weftline params --changed")).prints(read);
    }
    lab.sh(&format!("{variables} weftline explain")).quiet().prints("every size: tcp/lo");
    lab.sh(&format!("{variables} weftline explain --without-open-mpi")).quiet().prints("every size: sm");
    lab.sh(&format!("{variables} weftline explain --mca btl sm")).quiet().prints("every size: sm");
}

#[test]
fn a_setting_that_one_host_lacks_is_reported_once() {
    let lab = on_two_hosts(mpi!());
    let job = |on_a: &str, on_b: &str| {
        let ranks = |host, value| {
            format!("--host {host}:2 -np 2 env WEFTLINE_MCA_btl_tcp_eager_limit={value} torture 1 200")
        };
        lab.build("torture").sh(&format!("weftline mpirun {} : {}", ranks("a", on_a), ranks("b", on_b)))
    };
    let ran = job("4k", "8k");
    ran.ok().says("btl_tcp_eager_limit is \"4k\" on a, but not on b\n  set in: environment");
    ran.require(ran.err.matches("warning").count() == 2, "one warning from each host");
    job("4k", "4096").quiet();
}

#[test]
fn a_setting_that_has_no_effect_is_not_dropped_in_silence() {
    let lab = lab!();
    for (setting, warning) in [
        ("hook_perf_dir=out", "hook does not name perf"),
        ("btl_tcp_bandwidth_eth9=10", "no effect, since the rails on"),
        ("btl_tcp_silence_timeout=1s", "so 2s is used"),
        ("no_such_thing=1", "is not a parameter and is ignored"),
    ] {
        lab.sh(&format!("WEFTLINE_MCA_{setting} weftline explain --mca btl tcp")).ok().says(warning);
    }
    lab.write(".weftline/mca-params.conf", "hook_perf_dir = out\nbtl_tcp_bandwidth_eth9 = 10");
    lab.sh("weftline explain --mca btl tcp --mca btl_tcp_bandwidth_lo 10").quiet();
}
