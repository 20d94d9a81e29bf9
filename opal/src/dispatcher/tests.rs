use super::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

type Letters = Dispatcher<char, &'static str>;

fn ms(time: u64) -> Duration {
    Duration::from_millis(time)
}

/// Each request's target is its first letter.
fn with(limits: Limits, requests: &[&'static str]) -> Letters {
    let mut dispatcher = Dispatcher::new(limits);
    requests.iter().for_each(|body| _ = dispatcher.submit(body.chars().next().unwrap(), *body, ms(0)));
    dispatcher
}

fn admitted(dispatcher: &mut Letters, now: u64) -> Vec<&'static str> {
    std::iter::from_fn(|| dispatcher.admit(ms(now)).map(|(_, body)| *body)).collect()
}

fn ended(dispatcher: &mut Letters) -> Vec<(&'static str, End)> {
    std::iter::from_fn(|| dispatcher.take_ended().map(|(_, body, end)| (body, end))).collect()
}

const ONE_EACH: Limits = Limits { window: 2, target_window: 1, timeout: None, retries: 0, budget: None };

#[test]
fn a_saturated_target_blocks_no_other_and_a_failed_send_frees_its_slots() {
    let mut dispatcher = with(ONE_EACH, &["a1", "a2", "a3", "b1", "c1"]);
    assert_eq!(admitted(&mut dispatcher, 0), ["a1", "b1"]);
    dispatcher.answer(Ticket(1), Answer::Transport, ms(0));
    dispatcher.answer(Ticket(4), Answer::Status(7), ms(0));
    assert_eq!(admitted(&mut dispatcher, 0), ["c1", "a2"]);
    assert_eq!(
        ended(&mut dispatcher),
        [("a1", End::Answered(Answer::Transport)), ("b1", End::Answered(Answer::Status(7)))]
    );
}

#[test]
fn without_windows_everything_passes_through() {
    assert_eq!(admitted(&mut with(Limits::default(), &["a1", "a2", "a3"]), 0), ["a1", "a2", "a3"]);
}

#[test]
fn timeouts_are_retried_first_until_the_budget_is_spent() {
    let limits = Limits { timeout: Some(ms(10)), retries: 1, budget: Some(ms(25)), ..ONE_EACH };
    let mut dispatcher = with(limits, &["a1", "a2", "a3"]);
    for (now, sent) in [(0, "a1"), (10, "a1"), (20, "a2")] {
        assert_eq!(
            (admitted(&mut dispatcher, now), dispatcher.expire(ms(now + 9))),
            (vec![sent], Some(ms(now + 10)))
        );
        dispatcher.expire(ms(now + 10));
    }
    assert_eq!(
        ended(&mut dispatcher),
        [("a1", End::Answered(Answer::Lost)), ("a2", End::Abandoned), ("a3", End::Abandoned)]
    );
    assert_eq!(dispatcher.submit('b', "b1", ms(30)), Err("b1"));
}

#[test]
fn a_new_pass_sends_nothing_old_and_marks_late_replies() {
    let mut dispatcher = with(ONE_EACH, &["a1", "b1", "b2"]);
    admitted(&mut dispatcher, 0);
    dispatcher.answer_and_ask_for_new_pass(Ticket(1), Answer::Status(1), ms(0));
    assert!(dispatcher.wants_new_pass());
    dispatcher.new_pass();
    dispatcher.answer_and_ask_for_new_pass(Ticket(2), Answer::Transport, ms(0));
    assert!(!dispatcher.wants_new_pass() && admitted(&mut dispatcher, 0).is_empty());
    assert_eq!(ended(&mut dispatcher)[1..], [("b2", End::Superseded), ("b1", End::Stale)]);
}

#[test]
fn waiting_reports_a_stall_even_with_only_requests_in_flight() {
    let mut dispatcher = with(ONE_EACH, &["a1", "a2"]);
    admitted(&mut dispatcher, 5);
    dispatcher.clear();
    assert_eq!(ended(&mut dispatcher), [("a2", End::Cleared)]);
    assert_eq!(dispatcher.activity(ms(50), ms(100)), Activity::Busy(ms(105)));
    assert_eq!(dispatcher.activity(ms(105), ms(100)), Activity::Stalled { queued: 0, in_flight: 1 });
    dispatcher.answer(Ticket(1), Answer::Done, ms(106));
    assert_eq!(dispatcher.activity(ms(500), ms(100)), Activity::Idle);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn every_request_ends_once_and_no_window_is_exceeded(
        (window, target_window, retries, budget) in (0..5_usize, 0..3_usize, 0..3_u32, prop::option::of(0..400_u64)),
        steps in prop::collection::vec((0..40_u8, any::<Index>()), 0..200),
    ) {
        let mut dispatcher = Dispatcher::new(Limits { window, target_window, timeout: Some(ms(10)), retries, budget: budget.map(ms) });
        let (mut accepted, mut flying, mut first_sent, mut now) = (Vec::new(), Vec::<(Ticket, usize, u64)>::new(), [Ticket(0); 4], 0);
        let mut seen = std::collections::HashSet::new();
        let drain = std::iter::repeat_n((39, steps.first().map(|step| step.1)), 2000);
        for (step, pick) in steps.iter().map(|&(step, pick)| (step, Some(pick))).chain(drain) {
            let pick = |count| pick.map_or(0, |pick: Index| pick.index(count));
            match step {
                0..20 => accepted.extend(dispatcher.submit(pick(4), pick(4), ms(now))),
                20..32 if !flying.is_empty() => {
                    let answer = [Answer::Done, Answer::Status(1), Answer::Transport, Answer::Lost][usize::from(step % 4)];
                    prop_assert!(dispatcher.answer(flying.remove(pick(flying.len())).0, answer, ms(now)));
                }
                32 => dispatcher.new_pass(),
                33 => dispatcher.clear(),
                _ => now += 6,
            }
            dispatcher.expire(ms(now));
            flying.retain(|&(_, _, sent)| sent + 10 > now);
            while let Some((ticket, &target)) = dispatcher.admit(ms(now)) {
                flying.push((ticket, target, now));
                prop_assert!(window == 0 || flying.len() <= window);
                prop_assert!(target_window == 0 || flying.iter().filter(|other| other.1 == target).count() <= target_window);
                prop_assert!(!seen.insert(ticket) || std::mem::replace(&mut first_sent[target], ticket) < ticket, "out of order");
            }
        }
        let mut ended: Vec<_> = std::iter::from_fn(|| dispatcher.take_ended().map(|(ticket, ..)| ticket)).collect();
        ended.sort();
        prop_assert_eq!(ended, accepted);
        prop_assert!(dispatcher.targets.is_empty());
    }
}
