//! What `weftline mpirun` does with the user's options and variables.

use crate::network::on_two_hosts;

#[test]
fn variables_and_tune_files_reach_every_host() {
    for lab in each_series!().map(on_two_hosts) {
        lab.build("torture").write("tuned", "btl_tcp_eager_limit = 3k\n");
        // As over ssh, the other host gets a fresh environment.
        lab.write("fresh", "#!/bin/sh\nunset WEFTLINE_MCA_btl_base_verbose\nexec on \"$@\"");
        let agent =
            "chmod +x fresh; export OMPI_MCA_plm_rsh_agent=$PWD/fresh PRTE_MCA_plm_ssh_agent=$PWD/fresh;";
        let job = "WEFTLINE_MCA_btl_base_verbose=1 weftline mpirun --host a,b --map-by node --tune tuned torture 1 10";
        let ran = lab.sh(&format!("{agent} {job}"));
        for rank in ["[a:0]", "[b:1]"] {
            ran.ok().says(&format!("{rank} read btl_tcp_eager_limit = 3k source=\"tuned:1\""));
        }
        ran.require(!ran.err.contains("warning"), "no warning");
    }
}

#[test]
fn the_users_choice_of_pml_holds_and_a_job_without_weftline_says_so() {
    for lab in each_series!() {
        lab.build("torture").write("stock", "--mca pml ob1\n");
        for (variable, options, uses_weftline) in [
            ("", "--mca pml ^ucx", true),
            ("OMPI_MCA_pml=^ucx,cm", "", true),
            ("OMPI_MCA_pml=ob1", "--mca pml ob1,weftline", true),
            ("OMPI_MCA_pml=ob1", "", false),
            ("", "--mca pml ^ucx,weftline", false),
            ("", "--tune stock", false),
        ] {
            let ran = lab.sh(&format!(
                "{variable} WEFTLINE_MCA_explain=1 weftline mpirun -np 1 {options} torture 1 1"
            ));
            ran.ok().require(ran.out.contains("every size: self") == uses_weftline, "the user's choice");
            ran.require(
                ran.err.contains("does not use Weftline") != uses_weftline,
                "a word if it is left out",
            );
        }
    }
}

#[test]
fn a_setting_that_misses_weftline_gets_a_hint() {
    let lab = mpi!();
    let run = |before: &str, options: &str| {
        lab.build("torture").sh(&format!("{before} weftline mpirun -np 1 {options}"))
    };
    run("", "--mca hook perf torture 1 1").says("did you mean --mca pml_weftline_hook?");
    run("", "--mca btl_tcp_if_inclde x torture 1 1").ok().says("did you mean --mca btl_tcp_if_include?");
    run("OMPI_MCA_pml_unexpected_limit=1m", "torture 1 1")
        .ok()
        .says("mean OMPI_MCA_pml_weftline_pml_unexpected_limit?");
    run("", "--mca btl self,vader --mca coll ^han --mca btl_tcp_if_include lo true --mca hook perf").quiet();
}

#[test]
fn its_help_is_its_own_and_a_programs_is_the_programs() {
    let lab = mpi!();
    lab.sh("weftline mpirun --help").quiet().prints("Usage: weftline mpirun").prints("pml_weftline_NAME");
    lab.sh("weftline mpirun -host localhost -np 1 ls --help").quiet().prints("Usage: ls");
}
