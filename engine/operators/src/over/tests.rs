//! `OVER` by table, and against computing each row's frame anew.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use freshet_core::{Changelog, RowKind, Watermark};

use super::*;
use crate::rank::tests::{
    FUNCTIONS, Row, compare, descending, fields, partitions, random_changes, random_key, rank_of, run_timed,
    tick,
};
use crate::rank::{SortKey, TimeOrder};
use crate::testing::{Harness, batch, changes, parse, table};
use crate::{AggregateCall, AggregateFunction as Function, OperatorSpec};

/// Over the third column.
pub fn aggregate(function: Function, distinct: bool) -> AggregateCall {
    AggregateCall {
        meaning: format!("{function:?} {distinct}"),
        function,
        arguments: vec![2],
        distinct,
        filter: None,
    }
}

pub fn aggregate_of(call: &AggregateCall, rows: &[Row]) -> Option<i64> {
    let mut values: Vec<_> = rows.iter().filter_map(|row| row[2]).collect();
    if call.distinct {
        values = values.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    }
    match call.function {
        Function::Count => Some(values.len() as i64),
        Function::Sum => values.into_iter().reduce(|sum, next| sum + next),
        Function::Max => values.into_iter().max(),
        Function::FirstValue => values.first().copied(),
        other => unreachable!("{other:?} is not tested here"),
    }
}

fn window(order: OverOrder, frame: Frame, calls: Vec<OverCall>) -> OverSpec {
    OverSpec { input: fields("key time value"), partition: vec![0], order, frame, calls, ttl: None }
}

fn by_time() -> OverOrder {
    OverOrder::Time(TimeOrder { time: 1, then: Vec::new() })
}

fn random_calls(rng: &mut Rng) -> Vec<OverCall> {
    let aggregates = [
        (Function::Sum, false),
        (Function::Count, true),
        (Function::Max, false),
        (Function::FirstValue, false),
    ];
    let mut calls =
        Vec::from(aggregates.map(|(function, distinct)| OverCall::Aggregate(aggregate(function, distinct))));
    calls.extend(FUNCTIONS.map(OverCall::Rank));
    for call in [OverCall::Lag, OverCall::Lag, OverCall::Lead, OverCall::Lead] {
        calls.push(call(LagLead { column: 2, offset: rng.u64(..4), default: rng.bool().then_some(1) }));
    }
    rng.shuffle(&mut calls);
    calls.truncate(rng.usize(1..=calls.len()));
    calls
}

fn expected(spec: &OverSpec, keys: &[SortKey], rows: &[Row]) -> Vec<Row> {
    let mut expected = Vec::new();
    for rows in partitions(rows, keys) {
        for (place, row) in rows.iter().enumerate() {
            let frame = match spec.frame {
                Frame::Rows(most) => {
                    &rows[most.map_or(0, |most| place.saturating_sub(most as usize))..=place]
                }
                Frame::Range(most) => {
                    let start = rows.partition_point(|old| {
                        most.is_some_and(|most| old[1] < row[1].map(|time| time - most))
                    });
                    &rows[start..rows.partition_point(|other| compare(keys, other, row).is_le())]
                }
            };
            let neighbour = |call: &LagLead, direction: i64| {
                let other = rows.get((place as i64 + direction * call.offset as i64) as usize);
                other.map_or(call.default.and_then(|default| row[default]), |other| other[call.column])
            };
            let result = |call: &OverCall| match call {
                OverCall::Aggregate(call) => aggregate_of(call, frame),
                OverCall::Rank(function) => Some(rank_of(*function, keys, &rows, place)),
                OverCall::Lag(call) => neighbour(call, -1),
                OverCall::Lead(call) => neighbour(call, 1),
            };
            expected.push(row.iter().copied().chain(spec.calls.iter().map(result)).collect());
        }
    }
    expected.sort();
    expected
}

#[test]
fn random_windows_by_time() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let frames = [
            Frame::Rows(None),
            Frame::Range(None),
            Frame::Rows(Some(rng.u64(..5))),
            Frame::Range(Some(rng.i64(0..6))),
        ];
        let spec = window(by_time(), frames[seed as usize % 4], random_calls(rng));
        let (rows, output) = run_timed(&mut Harness::new(OperatorSpec::Over(spec.clone())), rng);
        assert_eq!(
            table(&output),
            expected(&spec, &[SortKey { descending: false, ..descending(1) }], &rows),
            "seed {seed}"
        );
    }
}

#[test]
fn random_windows_by_values() {
    for seed in 0..45 {
        let rng = &mut Rng::with_seed(seed);
        let (keys, changelog) =
            (vec![random_key(rng, 1)], rng.choice([Changelog::InsertOnly, Changelog::Retract]).unwrap());
        let frame = [Frame::Rows(None), Frame::Range(None), Frame::Rows(Some(2))][seed as usize % 3];
        let spec = window(OverOrder::Values { keys: keys.clone(), changelog }, frame, random_calls(rng));
        let (mut harness, mut live, mut output) =
            (Harness::new(OperatorSpec::Over(spec.clone())), Vec::new(), Vec::new());
        for _ in 0..8 {
            output.extend(changes(&harness.push(batch(&random_changes(rng, &mut live, changelog)))));
            harness.disturb(rng);
            assert_eq!(table(&output), expected(&spec, &keys, &live), "seed {seed}");
        }
    }
}

#[test]
fn long_partitions_by_values_are_computed_from_their_first_change() {
    for seed in 0..18 {
        let rng = &mut Rng::with_seed(seed);
        let keys = vec![SortKey { descending: false, ..descending(1) }];
        let frame = [Frame::Rows(None), Frame::Range(None), Frame::Rows(Some(2))][seed as usize % 3];
        let order = OverOrder::Values { keys: keys.clone(), changelog: Changelog::Retract };
        let spec = window(order, frame, random_calls(rng));
        let (mut harness, mut live, mut output) =
            (Harness::new(OperatorSpec::Over(spec.clone())), Vec::<Row>::new(), Vec::new());
        for step in 0..12 {
            let mut input = Vec::new();
            // The third column tells rows apart, so that it is clear which one is retracted.
            for number in 0..20 {
                let behind = if rng.u8(..40) == 0 { rng.i64(0..60) } else { rng.i64(0..6) };
                let row = vec![Some(rng.i64(0..2)), Some(step * 5 - behind), Some(step * 20 + number)];
                live.push(row.clone());
                input.push((RowKind::Insert, row));
            }
            input.push((RowKind::Delete, live.remove(live.len() - rng.usize(1..=20))));
            output.extend(changes(&harness.push(batch(&input))));
            harness.disturb(rng);
        }
        assert_eq!(table(&output), expected(&spec, &keys, &live), "seed {seed}");
    }
}

#[test]
fn processing_order_has_no_peers_and_waits_for_nothing() {
    let sum = vec![OverCall::Aggregate(aggregate(Function::Sum, false))];
    let mut harness = Harness::new(OperatorSpec::Over(window(OverOrder::Arrival, Frame::Range(None), sum)));
    assert_eq!(harness.feed("+I 1 9 1; +I 2 9 5; +I 1 9 2"), parse("+I 1 9 1 1; +I 2 9 5 5; +I 1 9 2 3"));
}

#[test]
fn only_rows_whose_results_change_are_restated() {
    let order = OverOrder::Values { keys: vec![descending(1)], changelog: Changelog::InsertOnly };
    let max = vec![OverCall::Aggregate(aggregate(Function::Max, false))];
    let mut harness = Harness::new(OperatorSpec::Over(window(order, Frame::Rows(None), max)));
    harness.feed("+I 1 9 1; +I 1 7 2; +I 1 6 8");
    assert_eq!(harness.feed("+I 1 8 5"), parse("-D 1 7 2 2; +I 1 8 5 5; +I 1 7 2 5"));
}

#[test]
fn lead_holds_the_watermark_until_the_ttl() {
    let lead = vec![OverCall::Lead(LagLead { column: 2, offset: 1, default: None })];
    let spec = OverSpec { ttl: Some(Duration::from_secs(1)), ..window(by_time(), Frame::Rows(None), lead) };
    let mut harness = Harness::new(OperatorSpec::Over(spec));
    tick(&mut harness, 0);
    harness.feed("+I 1 10 1; +I 1 20 2");
    assert_eq!(harness.advance(50), parse("+I 1 10 1 2"));
    harness.restart();
    assert_eq!(harness.operator.output_watermark(Watermark(50)), Watermark(19));
    assert_eq!(tick(&mut harness, 9000), parse("+I 1 20 2 _"));
    assert_eq!(harness.operator.output_watermark(Watermark(50)), Watermark(50));
}

#[test]
fn a_range_leaves_nothing_behind_the_watermark() {
    let sum = vec![OverCall::Aggregate(aggregate(Function::Sum, false))];
    let mut harness = Harness::new(OperatorSpec::Over(window(by_time(), Frame::Range(Some(5)), sum)));
    harness.feed("+I 1 10 1; +I 2 11 2");
    assert_eq!(harness.advance(16), parse("+I 1 10 1 1; +I 2 11 2 2"));
    assert_eq!(harness.checkpoint(), 0);
}
