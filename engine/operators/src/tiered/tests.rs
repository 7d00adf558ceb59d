//! What is particular to spilling. Each operator's own random tests also run it over the cold tier.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Int64Array, StringViewArray};
use fastrand::Rng;
use freshet_core::{Batch, Changelog, Field, RowKind, TypeKind, Watermark};
use freshet_state::cold::MemoryDisk;

use super::external_sort::ExternalSort;
use crate::OperatorSpec;
use crate::batch::{BatchOverSpec, BatchSpec, FrameBound, WindowFrame};
use crate::join::{JoinInput, JoinKind, JoinSpec, StreamJoinSpec, Timing};
use crate::rank::tests::{descending, fields, tick};
use crate::rank::{DeduplicateSpec, RankSpec};
use crate::testing::{Change, Harness, changes, parse, table};

fn spilling(spec: OperatorSpec) -> Harness {
    let mut harness = Harness::new(spec);
    harness.set_spilling(true);
    harness
}

/// A join of rows with a key and a text. It gives both keys.
fn join_spec(kind: JoinKind, right: Changelog) -> Box<StreamJoinSpec> {
    let columns =
        vec![Field::new("key", TypeKind::BigInt.nullable()), Field::new("text", TypeKind::STRING.nullable())];
    let left = JoinInput { columns, changelog: Changelog::InsertOnly, keys: vec![0], ttl: None };
    let right = JoinInput { changelog: right, ..left.clone() };
    let (null_safe, output) = (vec![false], vec![0, 2]);
    Box::new(StreamJoinSpec {
        kind,
        left,
        right,
        null_safe,
        condition: None,
        output,
        timing: Timing::Regular,
    })
}

fn join() -> Harness {
    spilling(OperatorSpec::Join(JoinSpec::Streams(join_spec(JoinKind::Inner, Changelog::InsertOnly))))
}

fn rows(keys: impl Iterator<Item = i64>, text_bytes: usize) -> Batch {
    let keys = Int64Array::from_iter_values(keys);
    let (count, text) = (keys.len(), "x".repeat(text_bytes));
    Batch::new(vec![Arc::new(keys), Arc::new(StringViewArray::from_iter_values(vec![text; count]))], count)
}

fn push_right(join: &mut Harness, batch: Batch) -> usize {
    join.operator.push(1, batch).unwrap();
    join.drain().iter().map(Batch::rows).sum()
}

#[test]
fn a_join_neither_reads_its_own_side_nor_writes_again_what_it_has_read() {
    let mut join = join();
    (0..5).for_each(|_| drop(join.push(rows(0..100, 1000))));
    let before = join.tiered().usage();
    assert_eq!((before.disk_reads, before.spillable_bytes), (0, 0));
    assert_eq!(push_right(&mut join, rows(0..100, 0)), 500);
    let after = join.tiered().usage();
    assert_eq!(after.loaded_keys, 100);
    assert!(after.disk_bytes < before.disk_bytes + 10_000, "{before:?} {after:?}");
}

#[test]
fn a_batch_whose_keys_do_not_fit_together_is_taken_in_pieces() {
    let mut join = join();
    (0..30).for_each(|key| drop(join.push(rows([key; 10].into_iter(), 100_000))));
    join.operator.push(1, rows(0..30, 0)).unwrap();
    let mut matches = 0;
    while let Some(batch) = join.operator.pull().unwrap() {
        matches += batch.rows();
        assert!(join.tiered().usage().memory_bytes < 12 << 20);
    }
    assert_eq!(matches, 300);
}

/// Gives key 7 a left side of 20 MB in 200 rows, and key 8 one row.
fn push_large_key(join: &mut Harness) -> Vec<Change> {
    let batches = (0..20).map(|_| rows([7; 10].into_iter(), 100_000)).chain([rows(8..9, 1)]);
    batches.flat_map(|batch| changes(&join.push(batch))).collect()
}

fn copies(counts: &[(usize, &str)]) -> Vec<Vec<Option<i64>>> {
    table(&Vec::from_iter(counts.iter().flat_map(|&(count, row)| vec![parse(row).remove(0); count])))
}

#[test]
fn a_key_that_is_larger_than_memory_is_joined_in_pieces() {
    for kind in [JoinKind::Inner, JoinKind::Left] {
        let mut join = spilling(OperatorSpec::Join(JoinSpec::Streams(join_spec(kind, Changelog::Retract))));
        let (mut output, padded) = (push_large_key(&mut join), usize::from(kind == JoinKind::Left));
        for (kinds, keys, expected) in [
            (&[RowKind::Insert, RowKind::Insert][..], [7, 7], [(400, "+I 7 7"), (padded, "+I 8 _")]),
            (&[RowKind::UpdateBefore, RowKind::UpdateAfter], [7, 8], [(200, "+I 7 7"), (1, "+I 8 8")]),
            (&[RowKind::Delete, RowKind::Delete], [7, 7], [(200 * padded, "+I 7 _"), (1, "+I 8 8")]),
        ] {
            join.operator.push(1, rows(keys.into_iter(), 1).with_kinds(kinds.iter().copied())).unwrap();
            output.extend(changes(&join.drain()));
            assert_eq!(table(&output), copies(&expected), "{kind:?} {kinds:?}");
            join.restart();
        }
    }
}

#[test]
fn a_batch_join_divides_such_a_key_unless_the_other_side_must_know_whether_it_has_a_match() {
    for kind in [JoinKind::Inner, JoinKind::Left, JoinKind::Full] {
        let mut join = spilling(OperatorSpec::Batch(BatchSpec::Join(join_spec(kind, Changelog::InsertOnly))));
        push_large_key(&mut join);
        push_right(&mut join, rows((0..50).chain([7]).filter(|&key| key != 8), 1));
        if kind == JoinKind::Full {
            join.operator.advance(Watermark::END);
            let error =
                std::iter::from_fn(|| join.operator.pull().transpose()).find_map(Result::err).unwrap();
            assert!(error.message().starts_with("the state of one key has outgrown"), "{error}");
        } else {
            let expected = copies(&[(400, "+I 7 7"), (usize::from(kind == JoinKind::Left), "+I 8 _")]);
            assert_eq!(table(&join.advance(i64::MAX)), expected, "{kind:?}");
        }
    }
}

#[test]
fn a_key_expires_while_it_is_cold_and_being_read_does_not_renew_it() {
    let ttl = Some(Duration::from_secs(10));
    let spec = DeduplicateSpec { input: fields("key value"), keys: vec![0], time: None, ttl };
    let mut firsts = spilling(OperatorSpec::Rank(RankSpec::Deduplicate(spec)));
    for (now_millis, input, expected) in [
        (1_000, "+I 1 1", "+I 1 1"),
        (9_000, "+I 1 2; +I 2 2", "+I 2 2"),
        (11_000, "+I 1 3; +I 2 3", "+I 1 3"),
        (20_000, "+I 1 4; +I 2 4", "+I 2 4"),
    ] {
        tick(&mut firsts, now_millis);
        assert_eq!(firsts.feed(input), parse(expected), "at {now_millis}");
        firsts.restart();
    }
    tick(&mut firsts, 30_000);
    assert_eq!(firsts.tiered().usage().disk_bytes, 0);
}

/// By the first column, downwards.
fn sort(latest_first: bool) -> BatchOverSpec {
    BatchOverSpec {
        input: fields("value arrival"),
        changelog: Changelog::InsertOnly,
        partition: Vec::new(),
        order: vec![descending(0)],
        latest_first,
        frame: WindowFrame { start: FrameBound::Unbounded, end: FrameBound::Peers },
        calls: Vec::new(),
    }
}

fn pairs(rows: &[(i64, i64)]) -> Batch {
    let (values, arrivals): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    Batch::new(vec![Arc::new(Int64Array::from(values)), Arc::new(Int64Array::from(arrivals))], rows.len())
}

fn sorted(rows: &[(i64, i64)], latest_first: bool) -> Batch {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|&(value, arrival)| (-value, if latest_first { -arrival } else { arrival }));
    pairs(&rows)
}

#[test]
fn a_sort_of_several_pieces_keeps_ties_in_order() {
    for latest_first in [false, true] {
        let random = &mut Rng::with_seed(1);
        let rows: Vec<_> = (0..130_000).map(|arrival| (random.i64(0..50), arrival)).collect();
        let mut harness = spilling(OperatorSpec::Batch(BatchSpec::Over(sort(latest_first))));
        rows.chunks(30_000).for_each(|rows| assert_eq!(harness.push(pairs(rows)), []));
        harness.restart();
        assert!(harness.advance(i64::MAX) == changes(&[sorted(&rows, latest_first)]));
        harness.restart();
        assert_eq!(harness.advance(i64::MAX), []);
    }
}

#[test]
fn very_many_sorted_runs_are_merged_in_passes() {
    for (runs, latest_first) in [(1, false), (65, true), (4200, false)] {
        let (random, mut merge) =
            (&mut Rng::with_seed(2), ExternalSort::new(&sort(latest_first), Arc::new(MemoryDisk)));
        let rows: Vec<_> = (0..2 * runs).map(|arrival| (random.i64(0..9), arrival)).collect();
        for run in rows.chunks(2) {
            let mut run = Some(sorted(run, latest_first));
            merge.add_run(|| Ok(run.take())).unwrap();
        }
        let output: Vec<_> = std::iter::from_fn(|| merge.next().unwrap()).collect();
        assert!(changes(&output) == changes(&[sorted(&rows, latest_first)]), "{runs} runs");
    }
}
