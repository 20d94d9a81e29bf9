//! Weftline as a provider of libfabric's: called directly, and under MPICH.

use crate::lab::{Lab, ROOT, Ran};
use crate::network::on_two_hosts;

const REPORT: &str = "weftline report weftline-perf";
const TWO: &str = "weftline mpirun -hosts 127.0.0.1 -n 2";
const FOUR: &str = "weftline mpirun -hosts 127.0.0.1 -n 4";
const FOUR_ON_TWO_HOSTS: &str = "weftline mpirun -launcher ssh -launcher-exec ./ssh -hosts a:2,b:2 -n 4";

/// Gives the prefix of MPICH 5, or ends the test as skipped.
macro_rules! mpich {
    () => {
        match std::env::var("WEFTLINE_TEST_MPICH") {
            Ok(prefix) => prefix,
            Err(_) => return crate::lab::skip("it needs the MPICH 5 that `cargo xtask test` fetches"),
        }
    };
}

/// Builds one of `tests/mpi` as `./program`, and runs a script with that MPICH first on its `PATH`.
fn run(lab: &Lab, mpich: &str, program: &str, script: &str) -> Ran {
    lab.write("ssh", "#!/bin/sh\nshift\nexec on \"$@\"");
    lab.sh(&format!(
        "export PATH={mpich}/bin:$PATH; chmod +x ssh
         MPICH_CC=cc mpicc -O1 -pthread {ROOT}/tests/mpi/{program}.c -lm -Wl,-rpath,{mpich}/lib -o program || exit
         {script}"
    ))
}

#[test]
fn one_build_keeps_the_contract_in_libfabric_1_and_2() {
    let lab = lab!("cc");
    for libraries in [String::new(), format!("{}/lib", second_release!())] {
        let script = format!(
            "cc -Wall -Wextra -Werror {ROOT}/tests/data/provider.c -lfabric -o program &&
             LD_LIBRARY_PATH={libraries} FI_PROVIDER_PATH={}/lib/libfabric FI_PROVIDER=weftline FI_LOG_LEVEL=info ./program",
            lab.prefix.display()
        );
        lab.sh(&script)
            .ok()
            .prints(if libraries.is_empty() { "libfabric 1 ok" } else { "libfabric 2 ok" })
            .says("weftline declines, because its endpoints are all FI_EP_RDM");
    }
}

#[test]
fn the_stress_programs_pass_under_mpich() {
    let (lab, mpich) = (lab!("cc"), mpich!());
    for (program, arguments, last) in [
        ("semantics", "", "send_then_finalize ok"),
        ("threads", "3", "seconds"),
        ("windows", "", "tickets"),
        ("collectives", "", "calls"),
    ] {
        for transport in ["sm", "tcp"] {
            let settings = format!("WEFTLINE_MCA_hook=perf WEFTLINE_MCA_btl=self,{transport}");
            let script = format!("{settings} {TWO} ./program {arguments} && {REPORT}");
            run(&lab, &mpich, program, &script).ok().prints(last).prints(&format!("1       0  {transport}"));
        }
    }
}

#[test]
fn an_mpich_job_on_two_hosts_outlives_a_rail() {
    let busy = "until (($(cat /sys/class/net/rail?/statistics/tx_bytes | paste -sd+) > 100000)); do sleep 0.02; done";
    let script = format!(
        "({busy}; mischief down rail0) &
         WEFTLINE_MCA_hook=perf WEFTLINE_MCA_btl_tcp_if_include=rail0,rail1 {FOUR_ON_TWO_HOSTS} ./program 8 && {REPORT}"
    );
    let ran = run(&on_two_hosts(lab!("cc")), &mpich!(), "crowd", &script);
    ran.ok()
        .prints("waiting_cpu_ms")
        .says("lost the path tcp/rail0")
        .prints("3       2  sm")
        .prints("0       2  tcp");
}

#[test]
fn mpich_keeps_its_own_shared_memory_unless_the_user_asks_for_more() {
    let script = format!(
        "{FOUR_ON_TWO_HOSTS} ./program || exit
         show='echo $FI_PROVIDER, ${{MPIR_CVAR_NOLOCAL-unset}}'
         {TWO} sh -c \"$show\" ./program && WEFTLINE_MCA_hook=perf {TWO} sh -c \"$show\" ./program"
    );
    let ran = run(&on_two_hosts(lab!("cc")), &mpich!(), "collectives", &script);
    ran.ok().prints("calls").prints("weftline, unset\nweftline, 1");
}

#[test]
fn inspect_names_the_cause_of_an_mpich_jobs_hang() {
    let (lab, mpich) = (lab!("cc"), mpich!());
    for (case, finding) in [
        ("tag", "finding: rank 1 waits for tag 8 from rank 0, which has sent tag 7"),
        ("cycle", "finding: ranks 1-3 wait for each other in a cycle"),
        ("absent", "finding: rank 2 has not entered a collective on communicator 0"),
    ] {
        let script = format!(
            ": >out; MPIR_CVAR_NOLOCAL=1 {FOUR} ./program {case} >out 2>&1 & until grep -q running out; do sleep 0.05; done
             sleep 0.5; weftline inspect"
        );
        run(&lab, &mpich, "hangs", &script).ok().prints(finding);
    }
}

#[test]
fn the_report_of_an_mpich_job_names_the_rank_that_the_others_waited_for() {
    let script = format!("WEFTLINE_MCA_hook=perf {FOUR} ./program uneven && {REPORT}");
    run(&lab!("cc"), &mpich!(), "hangs", &script).ok().prints("rank 2 kept the others waiting for ");
}

#[test]
fn an_mpich_without_libfabric_is_refused_with_the_way_out() {
    let lab = lab!("mpiexec.mpich", "mpicc.mpich");
    let setup = format!(
        "mkdir -p bin; ln -sf $(command -v mpiexec.mpich) bin/mpirun; export PATH=$PWD/bin:$PATH
         mpicc.mpich {ROOT}/tests/mpi/away.c -o program"
    );
    lab.sh(&format!("{setup}; {TWO} ./program")).exits(1).says("--with-device=ch4:ofi");
    lab.sh(&format!("{setup}; weftline doctor")).prints("libfabric provider: this MPICH cannot use Weftline");
}
