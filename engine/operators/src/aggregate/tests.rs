use std::collections::{BTreeMap, BTreeSet};

use freshet_core::{Changelog, RowKind, TypeKind, Watermark};

use crate::AggregateFunction::{self, Avg, Count, Max, Min, Sum};
use crate::testing::{Change, Harness, batch, changes, parse, table};
use crate::{AggregateCall, AggregateSpec, OperatorSpec, Phase};

fn call(function: AggregateFunction, distinct: bool) -> AggregateCall {
    AggregateCall {
        meaning: format!("{function:?} {distinct}"),
        function,
        arguments: vec![1],
        distinct,
        filter: None,
    }
}

/// Aggregates the second column by the first.
fn spec(changelog: Changelog, calls: Vec<AggregateCall>) -> AggregateSpec {
    let input = vec![TypeKind::BigInt.nullable(); 2];
    AggregateSpec { input, changelog, keys: vec![0], calls, window_time: None, phase: Phase::Whole, ttl: None }
}

fn harness(spec: AggregateSpec) -> Harness {
    Harness::new(OperatorSpec::Aggregate(spec))
}

#[test]
fn only_the_net_change_of_a_batch_is_given() {
    let mut max = harness(spec(Changelog::Retract, vec![call(Max, false)]));
    for (input, output) in [
        ("+I 1 10; +I 1 30; +I 2 _", "+I 1 30; +I 2 _"),
        ("+I 1 20; +I 3 5; -D 3 5", ""),
        ("-U 1 30; +U 1 15", "-U 1 30; +U 1 20"),
        ("-D 9 1; -D 2 _", "-D 2 _"),
    ] {
        assert_eq!(max.feed(input), parse(output), "after {input}");
    }
}

#[test]
fn a_sum_that_does_not_fit_is_an_error_but_its_average_is_not() {
    let input = format!("+I 1 {0}; +I 1 {0}", i64::MAX);
    let mut sum = harness(spec(Changelog::InsertOnly, vec![call(Sum, false)]));
    let error = sum.operator.push(0, batch(&parse(&input))).unwrap_err();
    assert_eq!(error.message(), "Sum false: the result does not fit BIGINT");

    let mut average = harness(spec(Changelog::InsertOnly, vec![call(Avg, false)]));
    assert_eq!(average.feed(&input), parse(&format!("+I 1 {}", i64::MAX)));
}

#[test]
fn a_checkpoint_stores_only_what_changed() {
    let mut distinct = harness(spec(Changelog::Retract, vec![call(Count, true)]));
    distinct.feed("+I 1 1; +I 1 2; +I 1 3; +I 2 1");
    assert_eq!(distinct.checkpoint(), 2 + 4);
    assert_eq!(distinct.checkpoint(), 0);
    distinct.feed("+I 1 4; +I 3 1; -D 3 1");
    assert_eq!(distinct.checkpoint(), 1 + 1);
}

#[test]
fn a_window_is_given_once_when_the_watermark_reaches_it() {
    let mut sum = harness(AggregateSpec {
        window_time: Some(0),
        ..spec(Changelog::InsertOnly, vec![call(Sum, false)])
    });
    assert_eq!(sum.feed("+I 9 1; +I 19 2; +I 9 3"), []);
    assert_eq!(sum.advance(8), []);
    assert_eq!(sum.advance(9), parse("+I 9 4"));
    assert_eq!(sum.feed("+I 9 100; +I 19 5"), []);
    assert_eq!(sum.operator.late_rows(), 1);
    sum.restart();
    assert_eq!(sum.advance(i64::MAX), parse("+I 19 7"));
}

#[test]
fn partial_results_leave_before_the_watermark_that_closes_their_window() {
    let whole = AggregateSpec { window_time: Some(0), ..spec(Changelog::InsertOnly, vec![call(Avg, false)]) };
    let mut partial = harness(AggregateSpec { phase: Phase::Partial, ..whole.clone() });
    let mut last = harness(AggregateSpec { phase: Phase::Final, ..whole });
    partial.feed("+I 9 1; +I 9 5; +I 19 2");
    assert_eq!(partial.advance(8), []);
    partial.operator.advance(Watermark(9));
    let partials = partial.drain();
    last.push(partials[0].clone());
    assert_eq!(last.advance(9), parse("+I 9 3"));

    last.push(partials[0].clone());
    assert_eq!(last.operator.late_rows(), 2, "late rows are counted as the query's, not as partial ones");
}

fn batch_answer(input: &[Change]) -> Vec<Vec<Option<i64>>> {
    let mut groups: BTreeMap<_, Vec<i64>> = BTreeMap::new();
    for row in table(input) {
        groups.entry(row[0]).or_default().extend(row[1]);
    }
    let answer = |(key, values): (Option<i64>, Vec<i64>)| {
        let sum = values.iter().copied().reduce(|a, b| a + b);
        let distinct: BTreeSet<_> = values.iter().copied().collect();
        let (count, min, max) = (values.len() as i64, distinct.first().copied(), distinct.last().copied());
        let distinct_sum = distinct.iter().copied().reduce(|a, b| a + b);
        vec![
            key,
            Some(count),
            sum,
            sum.map(|sum| sum / count),
            min,
            max,
            Some(distinct.len() as i64),
            distinct_sum,
        ]
    };
    groups.into_iter().map(answer).collect()
}

#[test]
fn random_changes_and_restarts_end_at_the_batch_answer() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let changelog = if seed % 3 == 0 { Changelog::InsertOnly } else { Changelog::Retract };
        let plain = [Count, Sum, Avg, Min, Max].map(|function| call(function, false));
        let mut aggregate =
            harness(spec(changelog, [&plain[..], &[call(Count, true), call(Sum, true)]].concat()));
        let (mut held, mut input, mut output) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..40 {
            let start = input.len();
            for _ in 0..random.usize(1..8) {
                if changelog == Changelog::Retract && !held.is_empty() && random.bool() {
                    input.push((RowKind::Delete, held.swap_remove(random.usize(..held.len()))));
                } else {
                    held.push(
                        [0..5, -4..5].map(|range| (random.u8(..8) > 0).then(|| random.i64(range))).to_vec(),
                    );
                    input.push((RowKind::Insert, held[held.len() - 1].clone()));
                }
            }
            output.extend(changes(&aggregate.push(batch(&input[start..]))));
            match random.u8(..8) {
                0..3 => _ = aggregate.checkpoint(),
                3 => aggregate.restart(),
                4 => aggregate.merge_files(random.usize(..3)),
                _ => {}
            }
            assert_eq!(table(&output), batch_answer(&input), "seed {seed}");
        }
    }
}
