use super::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use weftline_btl::PeerId;

/// A context, a source, a tag, and the low bits of the context and of the tag that are ignored.
type Wish = (u32, Option<u32>, Option<i32>, u32, i32);
type Fact = (u32, u32, i32);

fn wish((context, source, tag, any_context, any_tag): Wish) -> Pattern {
    match tag {
        Some(tag) => Pattern::masked(key(context, tag), key(any_context, any_tag), source.map(PeerId)),
        None => Pattern::new(context, source.map(PeerId), None),
    }
}

fn fact((context, source, tag): Fact) -> Pattern {
    Pattern::new(context, Some(PeerId(source)), Some(tag))
}

fn matches((context, source, tag, any_context, any_tag): Wish, fact: Fact) -> bool {
    let has_key = match tag {
        Some(tag) => context | any_context == fact.0 | any_context && tag | any_tag == fact.2 | any_tag,
        None => context == fact.0 && fact.2 >= 0,
    };
    has_key && source.is_none_or(|source| source == fact.1)
}

#[derive(Clone, Debug)]
enum Step {
    Receive(Wish),
    Probe(Wish),
    Arrive(Fact),
    Cancel(Index),
    Retract(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let wish = || {
        (
            0..2u32,
            prop::option::weighted(0.8, 0..3u32),
            prop::option::weighted(0.8, -1..3),
            prop_oneof![3 => Just(0_u32), 1 => Just(1)],
            prop_oneof![2 => Just(0), 1 => -1..4],
        )
    };
    prop_oneof![
        6 => wish().prop_map(Step::Receive),
        2 => wish().prop_map(Step::Probe),
        7 => (0..2u32, 0..3u32, -1..3).prop_map(Step::Arrive),
        1 => any::<Index>().prop_map(Step::Cancel),
        1 => any::<Index>().prop_map(Step::Retract),
    ]
}

fn free_slot<T>(used: &[(u32, T)]) -> u32 {
    (0..).find(|slot| used.iter().all(|(taken, _)| taken != slot)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn the_matcher_agrees_with_two_plain_lists(steps in prop::collection::vec(step(), 1..300)) {
        let (mut posted, mut waiting) = (Posted::default(), Waiting::default());
        let (mut receives, mut messages) = (Vec::<(u32, Wish)>::new(), Vec::<(u32, Fact)>::new());
        for step in steps {
            match step {
                Step::Receive(w) | Step::Probe(w) => {
                    let due = messages.iter().position(|&(_, f)| matches(w, f));
                    prop_assert_eq!(waiting.find(wish(w)), due.map(|at| messages[at].0));
                    match (step, due) {
                        (Step::Probe(_), _) => {}
                        (_, Some(at)) => prop_assert!(waiting.remove(messages.remove(at).0)),
                        (_, None) => {
                            posted.post(free_slot(&receives), wish(w));
                            receives.push((free_slot(&receives), w));
                        }
                    }
                }
                Step::Arrive(f) => {
                    let due = receives.iter().position(|&(_, w)| matches(w, f)).map(|at| receives.remove(at).0);
                    prop_assert_eq!(posted.take(fact(f)), due);
                    if due.is_none() {
                        waiting.add(free_slot(&messages), fact(f));
                        messages.push((free_slot(&messages), f));
                    }
                }
                Step::Cancel(at) if !receives.is_empty() => {
                    let (slot, w) = receives.remove(at.index(receives.len()));
                    posted.remove(slot, wish(w));
                }
                Step::Retract(at) if !messages.is_empty() => {
                    let (slot, _) = messages.remove(at.index(messages.len()));
                    prop_assert!(waiting.remove(slot) && !waiting.remove(slot));
                }
                _ => {}
            }
            prop_assert_eq!(waiting.first_on(1), messages.iter().find(|(_, f)| f.0 == 1).map(|&(slot, _)| slot));
        }
    }
}

#[test]
fn a_wildcard_receive_posted_first_wins() {
    let mut posted = Posted::default();
    posted.post(5, wish((0, None, None, 0, 0)));
    posted.post(1, wish((0, Some(2), Some(7), 0, 0)));
    assert_eq!([0; 3].map(|_| posted.take(fact((0, 2, 7)))), [Some(5), Some(1), None]);
}

#[test]
fn any_tag_skips_negative_tags() {
    let mut waiting = Waiting::default();
    waiting.add(0, fact((0, 1, -5)));
    assert_eq!(
        (waiting.find(wish((0, None, None, 0, 0))), waiting.find(wish((0, None, Some(-5), 0, 0)))),
        (None, Some(0))
    );
}
