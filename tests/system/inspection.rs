//! `weftline inspect`, and the diagnosis of a job that stalls.

use crate::lab::{Lab, Ran, as_rank};
use crate::libfabric::TAGS;
use crate::network::{FOUR, on_two_hosts};
use serde_json::{Value, json};
use weftline::{Rank, Tag};

const ONE_HOST: &str = "weftline mpirun -np 4";

/// Starts a job, and runs a script once that has come to its fault. The job ends with the script.
pub fn beside(lab: &Lab, job: &str, script: &str) -> Ran {
    lab.build("hangs").sh(&format!(
        ": >out; {job} >out 2>&1 & until grep -q running out; do sleep 0.05; done; sleep 0.5; {script}"
    ))
}

fn findings(report: &Value) -> Vec<(Value, Value)> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| (finding["kind"].clone(), finding["ranks"].clone()))
        .collect()
}

#[track_caller]
fn require_finding(lab: &Lab, launcher: &str, (case, kind, ranks, text): (&str, &str, &[u32], &str)) {
    let ran = beside(lab, &format!("{launcher} hangs {case}"), "weftline inspect --json");
    ran.require(findings(&ran.json()) == [(json!(kind), json!(ranks))], case).prints(text);
    ran.require(!ran.out.contains("secret") && !ran.out.contains("silent"), "every rank, and no contents");
}

const TAG: (&str, &str, &[u32], &str) =
    ("tag", "mismatch", &[1, 0], "rank 1 waits for tag 8 from rank 0, which has sent tag 7");
const CYCLE: (&str, &str, &[u32], &str) =
    ("cycle", "cycle", &[1, 2, 3], "rank 2 sends to rank 3; rank 3 sends to rank 1");
const ABSENT: (&str, &str, &[u32], &str) =
    ("absent", "absent", &[2], "rank 2 has not entered the allreduce that is call 11");

#[test]
fn each_hang_has_its_one_finding() {
    let lab = mpi!();
    for hang in [
        TAG,
        CYCLE,
        ABSENT,
        (
            "communicator",
            "mismatch",
            &[1, 0],
            "on communicator 0 from rank 0, which has sent tag 8 on communicator 3",
        ),
        ("absent_nonblocking", "absent", &[2], "rank 2 has not entered the barrier"),
        (
            "other",
            "absent",
            &[3],
            "rank 3 has entered the barrier that is call 1 on communicator 3, but ranks 0-2 the barrier",
        ),
        ("fence", "absent", &[3], "rank 3 has not entered the fence"),
    ] {
        require_finding(&lab, ONE_HOST, hang);
    }
}

#[test]
fn a_rank_that_has_finalized_is_known_to_send_no_more() {
    for lab in each_series!() {
        require_finding(&lab, ONE_HOST, ("finalized", TAG.1, TAG.2, TAG.3));
        require_finding(
            &lab,
            ONE_HOST,
            ("unsent", "absent", &[0], "rank 0 has called MPI_Finalize, while rank 1 has waited"),
        );
    }
}

#[test]
fn the_findings_cover_the_other_host_and_other_components() {
    let lab = on_two_hosts(mpi!());
    for hang in [TAG, CYCLE, ABSENT] {
        require_finding(&lab, FOUR, hang);
    }
    require_finding(&lab, &format!("{FOUR} {TAGS}"), CYCLE);
    require_finding(
        &lab,
        &format!("{FOUR} --mca coll ^weftline"),
        ("absent", "absent", &[2], "rank 2 has not entered a collective"),
    );
}

#[test]
fn a_job_that_only_waits_for_work_has_no_finding() {
    let ran = beside(
        &mpi!(),
        &format!("{ONE_HOST} hangs patient"),
        "weftline inspect >&2; weftline inspect --json",
    );
    let report =
        ran.says("no finding").says("1 unmatched: tag 7 from rank 0 on communicator 0, 33 bytes").json();
    let ranks = report["ranks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rank| format!("{} {}", rank["state"], rank["waits_for"]));
    assert_eq!(
        Vec::from_iter(ranks),
        [r#""computing" []"#, r#""waiting" [0]"#, r#""waiting" [1]"#, r#""polling" [2]"#]
    );
    let ran = beside(&mpi!(), &format!("{ONE_HOST} hangs uneven"), "weftline inspect --json; wait $!");
    assert_eq!(findings(&ran.ok().json()), []);
    beside(&mpi!(), &format!("{ONE_HOST} hangs either"), "weftline inspect").prints("no finding");
}

#[test]
fn a_rank_that_does_not_answer_is_named_and_never_blamed() {
    let stop = "kill -STOP $(weftline inspect --json | grep -m 3 process | tail -n 1 | tr -dc 0-9)";
    let ran =
        beside(&on_two_hosts(mpi!()), &format!("{FOUR} hangs cycle"), &format!("{stop}; weftline inspect"));
    ran.prints("rank 2 did not answer").prints("rank 3 on b").prints("no finding");
}

#[test]
fn another_user_sees_nothing_and_gets_no_answer() {
    let lab = mpi!("setpriv", "python3");
    lab.write(
        "ask.py",
        r#"
import socket
names = [line.split()[-1][1:] for line in open("/proc/net/unix") if "@weftline-rank-" in line]
own = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
own.bind(""), own.settimeout(1), own.sendto(b"\1\0", "\0" + names[0])
try: print("answered", len(own.recv(9999)) > 0)
except TimeoutError: print("refused")
"#,
    );
    let other = "setpriv --reuid 1234 --inh-caps +dac_override --ambient-caps +dac_override";
    let script = format!("python3 ask.py; {other} python3 ask.py; {other} weftline inspect");
    beside(&lab, &format!("{ONE_HOST} hangs cycle"), &script)
        .prints("answered True\nrefused\n")
        .says("you have no job");
    beside(&lab, &format!("{ONE_HOST} --mca pml_weftline_pml_inspect 0 hangs cycle"), "weftline inspect")
        .says("you have no job");
}

#[test]
fn a_stalled_job_prints_its_diagnosis_once_and_goes_on() {
    let ran = on_two_hosts(mpi!())
        .build("hangs")
        .sh(&format!("{FOUR} --mca pml_weftline_stall_timeout 500ms hangs late"));
    ran.ok()
        .require(ran.err.matches("the stall_timeout").count() == 1, "one diagnosis")
        .says("rank 2 has not entered the barrier");
}

#[test]
fn a_rust_program_is_diagnosed_too() {
    as_rank(|world| match world.rank() {
        Rank(0) => world.barrier(),
        _ => {
            println!("running");
            world.recv::<u8>(&mut [], Rank(0), Tag(3)).map(drop)
        }
    });
    let script = ": >out; weftline run -n 2 @RANK >out & until grep -q running out; do sleep 0.05; done; sleep 0.3; weftline inspect";
    lab!().ranks(script).prints(
        "in a cycle: rank 0 needs rank 1 in a barrier on communicator 0; rank 1 receives from rank 0",
    );
}
