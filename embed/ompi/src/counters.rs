//! The worker's totals, for MPI_T.

use crate::state::with;

/// `index` is a place in the table of `shim/counters.c`.
#[unsafe(no_mangle)]
extern "C" fn core_counter(index: usize) -> u64 {
    let read = with(|plugin| {
        let (totals, unmatched) = (plugin.engine().hooks().totals, plugin.engine().unmatched_count() as u64);
        let (sent, received) =
            ([totals.messages_sent, totals.bytes_sent], [totals.messages_received, totals.bytes_received]);
        [sent, received, [unmatched, totals.unexpected_peak]]
            .concat()
            .into_iter()
            .chain([totals.waited_ns])
            .nth(index)
    });
    read.flatten().unwrap_or(0)
}
