//! Ranks, calls and times as findings and listings name them.

use crate::status::Call;
use std::collections::BTreeSet;

/// Of anything that a line lists.
pub const MOST_LISTED: usize = 4;

pub fn list(items: impl IntoIterator<Item = String>, separator: &str, most: usize) -> String {
    let mut items = items.into_iter();
    let text = items.by_ref().take(most).collect::<Vec<_>>().join(separator);
    if items.next().is_some() { text + separator + "..." } else { text }
}

/// Such as `rank 2` or `ranks 0-1,3`.
pub fn name_ranks(ranks: &[u32]) -> String {
    let sorted = Vec::from_iter(BTreeSet::from_iter(ranks.iter().copied()));
    let runs = sorted.chunk_by(|a, b| b - a == 1).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if sorted.len() == 1 { "" } else { "s" }, list(runs, ",", 4 * MOST_LISTED))
}

pub fn seconds(milliseconds: u64) -> String {
    format!("{}.{} s", milliseconds / 1000, milliseconds % 1000 / 100)
}

/// The ranks of one collective call give the same.
pub fn call_name(call: &Call) -> String {
    match call {
        Call::Messages => "a point-to-point call".into(),
        Call::Collective { name, context, number: Some(number) } => {
            format!("the {name} that is call {number} on communicator {context}")
        }
        Call::Collective { name, context, number: None } => format!("a {name} on communicator {context}"),
        Call::Fence { context, number } => {
            format!("the fence or free that is call {number} on window {context}")
        }
        Call::Window => "a call on a window".into(),
    }
}
