//! Ranks' answers to `weftline inspect`, and the diagnosis that it draws from them.
#![no_main]

use weftline::raw::inspect::{Answer, JobStatus, describe, diagnose};

libfuzzer_sys::fuzz_target!(|answers: Vec<&[u8]>| {
    let mut job = JobStatus { size: answers.len() as u32, ..JobStatus::default() };
    for status in answers.into_iter().filter_map(Answer::status_in) {
        job.steady.insert(status.rank);
        job.ranks.insert(status.rank, status);
    }
    assert!(describe(&job, &diagnose(&job)).starts_with("job"));
});
