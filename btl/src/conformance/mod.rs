//! The rules that every transport must keep, as tests that any component can run.
//!
//! ```
//! weftline_btl::conformance::run("self", &[]);
//! ```

mod bench;
mod pair;
mod rules;

#[cfg(test)]
pub(crate) use bench::{Event, Record, Worker, bench};

use pair::Pair;

/// Parameter names with their values.
pub type Parameters<'a> = &'a [(&'a str, &'a str)];

/// Checks every rule on the first module of `component`, between workers in this process.
///
/// # Panics
/// If a rule is broken. The name of each rule goes to standard error before it is checked, and so does the
/// reason for any that is skipped.
pub fn run(component: &str, parameters: Parameters<'_>) {
    run_between(component, parameters, parameters);
}

/// The same between two ends with their own parameters, which can put them on different rails.
pub fn run_between(component: &str, sender: Parameters<'_>, receiver: Parameters<'_>) {
    let [sender, receiver] = [sender, receiver].map(|parameters| bench::bench(component, parameters));
    for skipped in run_on(component, [&|| sender.rail(), &|| receiver.rail()]) {
        eprintln!("{component}: {skipped}");
    }
}

/// The same on modules from elsewhere, such as ones that hooks have wrapped. Gives a line for each rule skipped.
#[doc(hidden)]
pub fn run_on(component: &str, sources: [bench::Source<'_>; 2]) -> Vec<String> {
    let mut skipped = Vec::new();
    macro_rules! check {
        ($($rule:ident),* $(,)?) => {$(
            eprintln!("{component}: {}", stringify!($rule));
            if let Err(reason) = rules::$rule(Pair::new(sources)) {
                skipped.push(format!("skipped {}: {reason}", stringify!($rule)));
            }
        )*};
    }
    check! {
        frames_of_every_size_arrive_whole,
        a_full_rail_refuses_and_keeps_order,
        posted_pieces_arrive_and_finish,
        a_sent_frame_needs_no_further_call,
        ends_that_dial_each_other_lose_nothing,
        several_senders_are_told_apart,
        a_sleeper_is_woken,
        registered_memory_is_reached_only_while_offered,
        packed_frames_keep_their_order_among_others,
        exposed_memory_is_read_without_a_frame,
        the_last_frames_come_before_the_end,
        a_peer_that_is_gone_is_reported,
        a_quiesced_peer_is_heard_no_more,
    }
    skipped
}
