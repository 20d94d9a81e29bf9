//! The traces of a job's ranks, as one timeline.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::HashMap;
use std::path::Path;
use weftline::raw::formats::{Kind, Slice, Timeline};

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Name(serde_json::Value),
    Slice(Slice),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Merged {
    dropped: u64,
    trace_events: Vec<Entry>,
}

pub fn merge(folder: &Path) -> Result<Merged> {
    let (mut merged, mut slices) = (Merged { dropped: 0, trace_events: Vec::new() }, Vec::new());
    super::files::read(
        folder,
        Kind("trace"),
        |timeline: &Timeline<Vec<Slice>>| &timeline.origin,
        |Timeline { origin, dropped, trace_events }| {
            let name = format!("rank {} on {}", origin.rank, origin.host);
            merged.trace_events.push(Entry::Name(json!({ "name": "process_name", "ph": "M", "pid": u64::from(origin.rank) + 1, "args": { "name": name } })));
            merged.dropped = merged.dropped.saturating_add(dropped);
            slices.extend(trace_events);
        },
    )?;
    if merged.dropped > 0 {
        eprintln!(
            "weftline: warning: the ranks dropped their last {} events; raise hook_trace_events",
            merged.dropped
        );
    }
    // Hosts' clocks differ, and a viewer drops an arrow that points back in time.
    let sent: HashMap<_, _> =
        slices.iter().filter(|slice| slice.flow_out).map(|slice| (slice.bind_id.clone(), slice.ts)).collect();
    for slice in slices.iter_mut().filter(|slice| slice.flow_in) {
        slice.ts = sent.get(&slice.bind_id).map_or(slice.ts, |sent| slice.ts.max(sent.next_up()));
    }
    slices.sort_by(|a, b| a.ts.total_cmp(&b.ts).then(b.dur.total_cmp(&a.dur)));
    merged.trace_events.extend(slices.into_iter().map(Entry::Slice));
    Ok(merged)
}
