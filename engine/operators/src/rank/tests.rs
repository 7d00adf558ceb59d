//! Ranking by table, and against sorting everything. Also the helpers that `OVER` and patterns are tested with.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::StringViewArray;
use fastrand::Rng;
use freshet_core::{Batch, Changelog, Field, RowKind, TypeKind};

use super::*;
use crate::OperatorSpec;
use crate::testing::{Change, Harness, batch, changes, parse, table};

pub type Row = Vec<Option<i64>>;

pub const FUNCTIONS: [RankFunction; 3] =
    [RankFunction::RowNumber, RankFunction::Rank, RankFunction::DenseRank];

pub fn fields(names: &str) -> Vec<Field> {
    names.split(' ').map(|name| Field::new(name, TypeKind::BigInt.nullable())).collect()
}

pub fn descending(column: usize) -> SortKey {
    SortKey { column, descending: true, nulls_first: false }
}

pub fn random_key(rng: &mut Rng, column: usize) -> SortKey {
    SortKey { column, descending: rng.bool(), nulls_first: rng.bool() }
}

pub fn random_value(rng: &mut Rng) -> Option<i64> {
    Some(rng.i64(-2..4)).filter(|&value| value < 3)
}

pub fn compare(keys: &[SortKey], one: &Row, other: &Row) -> Ordering {
    let place = |key: &SortKey, row: &Row| {
        let value = row[key.column];
        (value.is_none() != key.nulls_first, value.map(|value| if key.descending { -value } else { value }))
    };
    keys.iter().map(|key| place(key, one)).cmp(keys.iter().map(|key| place(key, other)))
}

/// The rows by their first column, each partition in order.
pub fn partitions(rows: &[Row], keys: &[SortKey]) -> Vec<Vec<Row>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| partitions.entry(row[0]).or_default().push(row.clone()));
    partitions.values_mut().for_each(|rows| rows.sort_by(|one, other| compare(keys, one, other)));
    partitions.into_values().collect()
}

pub fn rank_of(function: RankFunction, keys: &[SortKey], sorted: &[Row], place: usize) -> i64 {
    let peers = sorted[..=place].chunk_by(|one, next| compare(keys, one, next).is_eq());
    (match function {
        RankFunction::RowNumber => place + 1,
        RankFunction::Rank => place + 2 - peers.last().unwrap().len(),
        RankFunction::DenseRank => peers.count(),
    }) as i64
}

/// Changes to three columns, which keep `live` in the order of arrival.
pub fn random_changes(rng: &mut Rng, live: &mut Vec<Row>, changelog: Changelog) -> Vec<Change> {
    let rows = rng.usize(1..12);
    let change = |_| {
        if changelog == Changelog::Retract && !live.is_empty() && rng.u8(..5) < 2 {
            let row = live[rng.usize(..live.len())].clone();
            live.remove(live.iter().position(|oldest| *oldest == row).unwrap());
            return (RowKind::Delete, row);
        }
        live.push(vec![Some(rng.i64(..).rem_euclid(3)), random_value(rng), random_value(rng)]);
        (RowKind::Insert, live[live.len() - 1].clone())
    };
    (0..rows).map(change).collect()
}

/// Feeds rows of a key, a time and a value, somewhat out of order, to the end of input. Gives them and the output.
pub fn run_timed(harness: &mut Harness, rng: &mut Rng) -> (Vec<Row>, Vec<Change>) {
    let (mut rows, mut output) = (Vec::new(), Vec::new());
    for watermark in (0..40).step_by(3) {
        let count = rng.usize(1..8);
        let row = |_| vec![Some(rng.i64(0..3)), Some(watermark + rng.i64(1..7)), random_value(rng)];
        let inserts: Vec<_> = (0..count).map(row).map(|row| (RowKind::Insert, row)).collect();
        output.extend(harness.advance(watermark));
        harness.disturb(rng);
        output.extend(changes(&harness.push(batch(&inserts))));
        harness.disturb(rng);
        rows.extend(inserts.into_iter().map(|(_, row)| row));
    }
    output.extend(harness.advance(i64::MAX));
    (rows, output)
}

pub fn tick(harness: &mut Harness, now_millis: i64) -> Vec<Change> {
    harness.operator.tick(now_millis);
    changes(&harness.drain())
}

fn top(last: u64) -> TopNSpec {
    TopNSpec {
        input: fields("key a b"),
        changelog: Changelog::InsertOnly,
        partition: vec![0],
        order: vec![descending(1)],
        latest_first: false,
        function: RankFunction::RowNumber,
        first: 1,
        last: LastRank::Constant(last),
        with_rank: false,
        window_time: None,
        ttl: None,
    }
}

fn harness(spec: RankSpec) -> Harness {
    Harness::new(OperatorSpec::Rank(spec))
}

#[test]
fn each_batch_gives_its_net_change() {
    let cases = [
        (top(1), "+I 1 5 0; +I 1 6 0", "+I 1 6 0", "+I 1 6 1; +I 1 7 0; +I 1 8 0", "-U 1 6 0; +U 1 8 0"),
        (TopNSpec { latest_first: true, ..top(1) }, "+I 1 6 0", "+I 1 6 0", "+I 1 6 1", "-U 1 6 0; +U 1 6 1"),
        (top(2), "+I 1 5 0; +I 1 6 0", "+I 1 6 0; +I 1 5 0", "+I 1 7 0", "-D 1 5 0; +I 1 7 0"),
        (
            TopNSpec { with_rank: true, ..top(2) },
            "+I 1 5 0",
            "+I 1 5 0 1",
            "+I 1 7 0",
            "-D 1 5 0 1; +I 1 7 0 1; +I 1 5 0 2",
        ),
        (
            TopNSpec { order: vec![], first: 2, ..top(3) },
            "+I 1 5 0; +I 1 6 0",
            "+I 1 6 0",
            "+I 1 7 0; +I 1 8 0",
            "+I 1 7 0",
        ),
        (
            TopNSpec { last: LastRank::Column(2), ..top(0) },
            "+I 1 5 2",
            "+I 1 5 2",
            "+I 1 4 1; +I 1 3 9",
            "+I 1 4 1",
        ),
        (
            TopNSpec { changelog: Changelog::Retract, ..top(1) },
            "+I 1 5 0; +I 2 6 0; +I 2 4 0",
            "+I 1 5 0; +I 2 6 0",
            "-U 2 6 0; +U 1 6 0; -D 3 9 9",
            "-D 1 5 0; -D 2 6 0; +I 1 6 0; +I 2 4 0",
        ),
    ];
    for (spec, first, first_output, second, second_output) in cases {
        let mut harness = harness(RankSpec::TopN(spec));
        assert_eq!(harness.feed(first), parse(first_output));
        harness.restart();
        assert_eq!(harness.feed(second), parse(second_output));
    }
}

#[test]
fn inserts_that_miss_the_top_are_not_stored() {
    let mut harness = harness(RankSpec::TopN(top(2)));
    harness.feed("+I 1 5 0; +I 1 6 0; +I 1 7 0; +I 1 6 1");
    assert_eq!(harness.checkpoint(), 2);
    harness.feed("+I 1 6 2; +I 1 _ 0");
    assert_eq!(harness.checkpoint(), 0);
}

#[test]
fn a_top_whose_input_no_longer_retracts_keeps_only_its_leader() {
    let mut harness = harness(RankSpec::TopN(TopNSpec { changelog: Changelog::Retract, ..top(1) }));
    harness.feed("+I 1 5 0; +I 1 9 0; +I 1 9 1; +I 1 1 0");
    harness.spec = OperatorSpec::Rank(RankSpec::TopN(top(1)));
    harness.restart();
    assert_eq!(harness.feed("+I 1 7 0"), []);
    assert_eq!(harness.feed("+I 1 10 0"), parse("-U 1 9 0; +U 1 10 0"));
}

#[test]
fn long_text_is_compared_to_its_end() {
    let input = vec![Field::new("text", TypeKind::STRING.nullable())];
    let mut harness =
        harness(RankSpec::TopN(TopNSpec { input, partition: vec![], order: vec![descending(0)], ..top(3) }));
    let texts = |ends: &[&str]| {
        let texts = StringViewArray::from_iter_values(ends.iter().map(|end| "x".repeat(20) + end));
        Batch::new(vec![Arc::new(texts)], ends.len())
    };
    assert_eq!(harness.push(texts(&["a", "", "b", "a\0", "ab"])), [texts(&["b", "ab", "a\0"])]);
}

#[test]
fn a_window_is_given_once_when_it_closes() {
    let mut harness = harness(RankSpec::TopN(TopNSpec { window_time: Some(0), with_rank: true, ..top(2) }));
    assert_eq!(harness.feed("+I 9 1 0; +I 9 3 0; +I 19 1 0; +I 9 2 0"), []);
    harness.restart();
    assert_eq!(harness.advance(9), parse("+I 9 3 0 1; +I 9 2 0 2"));
    assert_eq!(harness.feed("+I 9 7 0"), []);
    assert_eq!(harness.operator.late_rows(), 1);
    harness.restart();
    assert_eq!(harness.advance(99), parse("+I 19 1 0 1"));
}

#[test]
fn a_ttl_forgets_keys_across_a_restart() {
    let ttl = Some(Duration::from_secs(10));
    let first = DeduplicateSpec { input: fields("key a b"), keys: vec![0], time: None, ttl };
    for spec in [RankSpec::Deduplicate(first), RankSpec::TopN(TopNSpec { ttl, ..top(1) })] {
        let mut harness = harness(spec);
        tick(&mut harness, 0);
        assert_eq!(harness.feed("+I 1 5 0; +I 1 4 0"), parse("+I 1 5 0"));
        harness.restart();
        tick(&mut harness, 1000);
        assert_eq!(harness.feed("+I 1 3 0; +I 2 3 0"), parse("+I 2 3 0"));
        tick(&mut harness, 60_000);
        assert_eq!(harness.feed("+I 1 2 0"), parse("+I 1 2 0"));
    }
}

#[test]
fn random_changes_end_as_a_sort_would() {
    for seed in 0..360 {
        let rng = &mut Rng::with_seed(seed);
        let mut spec = TopNSpec {
            order: (1..rng.usize(1..4)).map(|column| random_key(rng, column)).collect(),
            latest_first: rng.bool(),
            with_rank: rng.bool(),
            ..top(1)
        };
        if seed % 3 > 0 {
            spec.changelog = rng.choice([Changelog::InsertOnly, Changelog::Retract]).unwrap();
            spec.function = rng.choice(FUNCTIONS).unwrap();
            spec.first = rng.u64(1..3);
            spec.last = LastRank::Constant(rng.choice([0, 1, 2, 4, u64::MAX]).unwrap());
        }
        // With so many rows and so few values, the partitions become crowded with ties.
        let rounds = if seed < 300 { 1 } else { 15 };
        if rounds > 1 {
            spec.order.truncate(1);
            spec.function = rng.choice([RankFunction::Rank, RankFunction::DenseRank]).unwrap();
            spec.last = LastRank::Constant(rng.choice([1, 2, 4, 30]).unwrap());
        }
        let (first, LastRank::Constant(last)) = (spec.first, spec.last) else { unreachable!() };
        let (mut harness, mut live, mut output) =
            (harness(RankSpec::TopN(spec.clone())), Vec::new(), Vec::new());
        for _ in 0..10 {
            let input: Vec<_> =
                (0..rounds).flat_map(|_| random_changes(rng, &mut live, spec.changelog)).collect();
            output.extend(changes(&harness.push(batch(&input))));
            harness.disturb(rng);
            let by_arrival: Vec<_> =
                if spec.latest_first { live.iter().rev().cloned().collect() } else { live.clone() };
            let mut expected = Vec::new();
            for sorted in partitions(&by_arrival, &spec.order) {
                for (place, row) in sorted.iter().enumerate() {
                    let rank = rank_of(spec.function, &spec.order, &sorted, place);
                    if (first..=last).contains(&(rank as u64)) {
                        expected.push(
                            row.iter().copied().chain(spec.with_rank.then_some(Some(rank))).collect::<Row>(),
                        );
                    }
                }
            }
            expected.sort();
            assert_eq!(table(&output), expected, "seed {seed}");
        }
        let is_insert_only = output.iter().all(|(kind, _)| *kind == RowKind::Insert);
        assert!(is_insert_only || spec.output_changelog() == Changelog::Retract, "seed {seed}");
    }
}

#[test]
fn rows_come_out_by_event_time() {
    for seed in 0..30 {
        let (rng, input) = (&mut Rng::with_seed(seed), fields("key time value"));
        let keys = [SortKey { descending: false, ..descending(1) }, random_key(rng, 2)];
        let order = TimeOrder { time: 1, then: keys[1..].to_vec() };
        let (mut rows, output) =
            run_timed(&mut harness(RankSpec::TemporalSort { input: input.clone(), order }), rng);
        rows.sort_by(|one, other| compare(&keys, one, other));
        assert_eq!(output.into_iter().map(|(_, row)| row).collect::<Vec<_>>(), rows, "seed {seed}");

        let first = DeduplicateSpec { input, keys: vec![0], time: Some(1), ttl: None };
        let (rows, output) = run_timed(&mut harness(RankSpec::Deduplicate(first)), rng);
        let firsts: Vec<_> = partitions(&rows, &keys[..1]).iter().map(|rows| rows[0].clone()).collect();
        assert_eq!(table(&output), firsts, "seed {seed}");
    }
}

#[test]
fn a_late_row_is_counted_and_a_null_time_refused() {
    let order = TimeOrder { time: 0, then: Vec::new() };
    let mut harness = harness(RankSpec::TemporalSort { input: fields("time"), order });
    harness.advance(5);
    harness.feed("+I 7; +I 5; +I 6");
    assert_eq!((harness.advance(6), harness.operator.late_rows()), (parse("+I 6"), 1));
    assert!(harness.operator.push(0, batch(&parse("+I _"))).unwrap_err().message().contains("time is NULL"));
}
