//! Conversions as tables of input and output, and against a plain model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::BooleanArray;
use freshet_core::{BATCH_ROWS, Field, RowKind, TypeKind};

use super::{ChangelogSpec, CompleteRetractionsSpec, KeyedRows};
use crate::OperatorSpec;
use crate::testing::{Change, Harness, batch, changes, parse, table};

fn rows(names: &[&str]) -> KeyedRows {
    let columns = names.iter().map(|&name| Field::new(name, TypeKind::BigInt.nullable())).collect();
    KeyedRows { columns, keys: vec![0], ttl: None }
}

/// Restarts after each step.
fn check(spec: ChangelogSpec, steps: &[(&str, &str)]) {
    let mut harness = Harness::new(OperatorSpec::Changelog(spec));
    for (input, expected) in steps {
        assert_eq!(harness.feed(input), parse(expected), "at {input}");
        if harness.operator.state().is_some() {
            harness.restart();
        }
    }
}

#[test]
fn upserts_become_whole_retractions() {
    let steps = [
        ("+U 1 10; +I 2 20; -D 3 _", "+I 1 10; +I 2 20"),
        ("+I 1 10", ""),
        ("+I 1 11; -U 1 _; +U 1 12", "-U 1 10; +U 1 12"),
        ("-D 2 _; -D 2 _", "-D 2 20"),
    ];
    check(ChangelogSpec::Normalize(rows(&["key", "value"])), &steps);
}

fn completion(ttl: Option<std::time::Duration>) -> Harness {
    let rows = KeyedRows { ttl, ..rows(&["key", "value"]) };
    let spec = CompleteRetractionsSpec { rows, kept: vec![0, 1], by_key: 3, complete: 4, width: 3 };
    Harness::new(OperatorSpec::Changelog(ChangelogSpec::CompleteRetractions(spec)))
}

/// Each row is a key, a value, metadata, whether the change goes by key, and whether it is complete.
fn marked(input: &str) -> freshet_core::Batch {
    let input = parse(input);
    let mark = |at: usize| {
        Arc::new(BooleanArray::from_iter(input.iter().map(|(_, row)| row[at].map(|mark| mark == 1)))) as _
    };
    let values = batch(&input);
    values.with_columns([&values.columns()[..3], &[mark(3), mark(4)]].concat())
}

fn check_completion(harness: &mut Harness, steps: &[(&str, &str)]) {
    for (input, expected) in steps {
        assert_eq!(changes(&harness.push(marked(input))), parse(expected), "at {input}");
        harness.restart();
    }
}

#[test]
fn retractions_by_key_are_completed() {
    let steps = [
        ("+I 1 10 100 1 1; +I 2 20 101 0 1; +I _ _ 102 _ _", "+I 1 10 100; +I 2 20 101; +I _ _ 102"),
        // With no stored row: stand-ins, what looks complete, and what is.
        ("-D 3 0 103 1 _; -D 3 7 103 0 _; -U 3 0 103 0 1", "-D 3 7 103; -U 3 0 103"),
        (
            "+I 1 11 104 1 0; -D 1 _ 105 1 _; +I 1 12 106 1 1",
            "-U 1 10 104; +U 1 11 104; -D 1 11 105; +I 1 12 106",
        ),
        // A column's default in place of the value, and that delete sent again.
        ("-D 1 7 107 0 _", "-D 1 12 107"),
        ("-D 1 7 108 0 _", ""),
        // A database's complete retraction that differs from its row.
        ("+I 4 40 109 1 1; -D 4 41 110 0 1", "+I 4 40 109; -D 4 40 110"),
        ("+I 2 21 111 0 1; -D 2 _ 112 1 _", "+I 2 21 111; -D 2 20 112; -D 2 21 112"),
    ];
    check_completion(&mut completion(None), &steps);
}

#[test]
fn a_changelog_whose_changes_overtake_each_other_is_unchanged() {
    let steps = [
        ("+I 1 _ 0 0 1; +I 1 5 0 0 1", "+I 1 _ 0; +I 1 5 0"),
        ("-D 1 _ 0 1 _", "-D 1 _ 0"),
        ("-D 1 6 0 0 1; +I 1 6 0 0 1; -D 1 5 0 0 1", "-D 1 6 0; +I 1 6 0; -D 1 5 0"),
    ];
    check_completion(&mut completion(None), &steps);
}

#[test]
fn a_completion_that_joins_late_believes_a_feed_until_it_proves_key_only() {
    for key_only in ["+I 5 50 0 1 0", "-D 5 _ 0 1 0", "+I 6 60 0 1 1; -D 6 0 0 1 _; -D 5 0 0 1 _"] {
        let mut harness = completion(None);
        harness.operator.state().unwrap().join_late();
        harness.restart();
        check_completion(&mut harness, &[("-D 1 0 0 1 _", "-D 1 0 0"), ("-D 2 _ 0 1 _", "-D 2 _ 0")]);
        let error = harness.operator.push(0, marked(key_only)).unwrap_err();
        assert!(error.hint().unwrap().contains("--fresh"), "{error}");
    }
}

#[test]
fn an_expired_row_is_retracted_unless_its_feed_is_key_only() {
    for (is_complete, expected) in [(1, "-D 1 0 0"), (0, "")] {
        let mut harness = completion(Some(std::time::Duration::from_secs(1)));
        harness.operator.tick(0);
        harness.push(marked(&format!("+I 1 0 0 1 {is_complete}")));
        harness.operator.tick(60_000);
        harness.drain();
        harness.restart();
        check_completion(&mut harness, &[("-D 1 0 0 1 _", expected)]);
    }
}

#[test]
fn a_retraction_that_is_overtaken_does_not_delete_the_key() {
    let steps = [
        ("+I 1 10", "+I 1 10"),
        ("+U 1 11", "+U 1 11"),
        ("-U 1 10", ""),
        ("+I 1 12", "+U 1 12"),
        ("-D 1 12", "+U 1 11"),
        ("-U 1 11", "-D 1 11"),
    ];
    check(ChangelogSpec::UpsertMaterialize(rows(&["key", "value"])), &steps);
}

#[test]
fn an_update_with_no_second_half_is_a_delete() {
    check(ChangelogSpec::Upserts { keys: vec![0] }, &[("-U 1 10; +U 1 11; -U 2 20", "+U 1 11; -D 2 20")]);
}

#[test]
fn a_retraction_recalls_the_values_first_given() {
    let spec = ChangelogSpec::NonDeterministicUpdate {
        rows: rows(&["key", "value", "now"]),
        stable: vec![0, 1],
        origin: None,
    };
    let steps = [
        ("+I 1 10 100; +I 1 11 101; +I 1 11 102", "+I 1 10 100; +I 1 11 101; +I 1 11 102"),
        ("-U 1 11 103; +U 1 12 104; -D 1 12 105; -D 2 0 106", "-U 1 11 101; +U 1 12 104; -D 1 12 104"),
    ];
    check(spec, &steps);
}

#[test]
fn a_retraction_recalls_all_that_a_lookup_first_found() {
    let spec = ChangelogSpec::NonDeterministicUpdate {
        rows: rows(&["key", "origin", "found"]),
        stable: vec![0],
        origin: Some(1),
    };
    let steps = [
        ("+I 1 1 10; +I 1 1 11; +I 1 2 12", "+I 1 1 10; +I 1 1 11; +I 1 2 12"),
        ("-D 1 3 _", "-D 1 1 10; -D 1 1 11"),
        ("+I 1 4 13; -D 1 5 14; -D 1 5 15", "+I 1 4 13; -D 1 2 12"),
    ];
    check(spec, &steps);
}

#[test]
fn rows_are_repeated_in_pieces() {
    check(ChangelogSpec::Repeat, &[("+I 7 2; +I 8 0; +I 9 -1; -U 6 1", "+I 7; +I 7; -U 6")]);
    let mut harness = Harness::new(OperatorSpec::Changelog(ChangelogSpec::Repeat));
    let pieces = harness.push(batch(&parse(&format!("+I 7 {}", BATCH_ROWS + 1))));
    assert_eq!(pieces.iter().map(|piece| piece.rows()).collect::<Vec<_>>(), [BATCH_ROWS, 1]);
}

#[test]
fn an_expired_key_is_new_again() {
    let rows = KeyedRows { ttl: Some(Duration::from_millis(10)), ..rows(&["key"]) };
    let mut harness = Harness::new(OperatorSpec::Changelog(ChangelogSpec::Normalize(rows)));
    for (now, expected) in [(0, "+I 1"), (9, "-U 1; +U 1"), (18, "-U 1; +U 1"), (28, "+I 1")] {
        harness.operator.tick(now);
        harness.drain();
        assert_eq!(harness.feed("+U 1"), parse(expected));
    }
}

/// The table that a sink with the first column as its key ends with.
fn upserted(changes: &[Change]) -> Vec<Vec<Option<i64>>> {
    let last: BTreeMap<_, _> = changes.iter().map(|change| (change.1[0], change)).collect();
    last.into_values().filter(|(kind, _)| !kind.is_retraction()).map(|(_, row)| row.clone()).collect()
}

#[test]
fn random_changes_end_as_the_model_does() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut harnesses = [ChangelogSpec::Normalize, ChangelogSpec::UpsertMaterialize]
            .map(|spec| (Harness::new(OperatorSpec::Changelog(spec(rows(&["key", "value"])))), Vec::new()));
        let (mut input, mut present) = (Vec::new(), Vec::<Change>::new());
        for _ in 0..40 {
            let start = input.len();
            for _ in 0..=seed % 8 {
                let row = vec![Some(random.i64(0..5)), Some(random.i64(0..3))];
                match present.iter().position(|(_, held)| *held == row).filter(|_| random.u8(..4) > 0) {
                    Some(oldest) => input.push((RowKind::Delete, present.remove(oldest).1)),
                    None => [&mut input, &mut present]
                        .into_iter()
                        .for_each(|rows| rows.push((RowKind::Insert, row.clone()))),
                }
            }
            for (harness, output) in &mut harnesses {
                output.extend(changes(&harness.push(batch(&input[start..]))));
                harness.disturb(&mut random);
            }
            assert_eq!(table(&harnesses[0].1), upserted(&input), "seed {seed}");
            assert_eq!(upserted(&harnesses[1].1), upserted(&present), "seed {seed}");
        }
    }
}
