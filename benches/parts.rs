//! The parts of the message path, each alone on one core.
#![allow(missing_docs, reason = "criterion's macros declare public items")]

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use std::hint::black_box;
use weftline::{Config, Context};
use weftline_btl::PeerId;
use weftline_pml::matcher::{Pattern, Posted, Waiting};

/// One match and one new entry, with `depth` others waiting.
fn matcher(criterion: &mut Criterion) {
    let exact = |tag: u32| Pattern::new(0, Some(PeerId(1)), Some(tag as i32));
    for (shape, source) in [("exact", Some(PeerId(1))), ("any source", None)] {
        let wish = |tag: u32| Pattern::new(0, source, Some(tag as i32));
        for depth in [1, 100, 10_000] {
            let (mut posted, mut waiting, mut tags) =
                (Posted::default(), Waiting::default(), (0..depth).rev().cycle());
            for tag in 0..depth {
                posted.post(tag, wish(tag));
                waiting.add(tag, exact(tag));
            }
            criterion.bench_function(&format!("posted/{shape}/{depth}"), |bencher| {
                bencher.iter(|| {
                    tags.next()
                        .and_then(|tag| posted.take(black_box(exact(tag))))
                        .map(|slot| posted.post(slot, wish(slot)))
                });
            });
            criterion.bench_function(&format!("unexpected/{shape}/{depth}"), |bencher| {
                bencher.iter(|| {
                    let slot = tags.next().and_then(|tag| waiting.find(black_box(wish(tag))));
                    slot.filter(|&slot| waiting.remove(slot)).map(|slot| waiting.add(slot, exact(slot)))
                });
            });
        }
    }
}

/// One record written and read back.
fn ring(criterion: &mut Criterion) {
    let mut pass = weftline_btl::ring_bench().expect("shared memory");
    for length in [8, 256, 4096] {
        let (from, mut to) = (vec![1; length], vec![0; length]);
        criterion.benchmark_group("ring").bench_function(BenchmarkId::from_parameter(length), |bencher| {
            bencher.iter(|| pass(black_box(&from), black_box(&mut to)));
        });
    }
}

/// Registering every component and reading every source, with a file of the size that sites keep.
fn start(criterion: &mut Criterion) {
    let file = tempfile::NamedTempFile::new().expect("a file");
    let foreign: String =
        (0..40).map(|number| format!("coll_tuned_setting_{number} = {number} # why\n")).collect();
    std::fs::write(&file, foreign + "pml_unexpected_limit = 64m\n").expect("a file");
    criterion.bench_function("context", |bencher| {
        bencher.iter(|| Context::new(Config::new().tune(file.path())).expect("a context"))
    });
}

criterion_group!(benches, matcher, ring, start);
criterion_main!(benches);
