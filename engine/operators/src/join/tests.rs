//! Joins as tables of input and output, and against the batch answer.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, Int32Array, Int64Array, ListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use fastrand::Rng;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Field, RowKind, Settings, TypeKind, Watermark};
use freshet_functions::{Builder, Builtin, Expr};

use super::JoinKind::{Anti, Full, Inner, Left, Mark, Right, Semi};
use super::{JoinInput, JoinKind, JoinSpec, StreamJoinSpec, Timing, UnnestSpec};
use crate::OperatorSpec;
use crate::testing::{Change, Harness, batch, changes, parse, table};

type Row = Vec<Option<i64>>;

const KINDS: [JoinKind; 7] = [Inner, Left, Right, Full, Semi, Anti, Mark];
const TEMPORAL: Timing = Timing::Temporal { left_time: 1, right_time: 1 };
const WINDOW: Timing = Timing::Window { left_time: 1, right_time: 1 };

fn interval(lower_millis: i64, upper_millis: i64) -> Timing {
    Timing::Interval { left_time: 1, right_time: 1, lower_millis, upper_millis }
}

/// Each input has a key, a time, and as many of a value as `width` leaves room for.
fn spec(kind: JoinKind, timing: Timing, width: usize, changelog: Changelog) -> StreamJoinSpec {
    let column = |name: &&str| Field::new(*name, TypeKind::BigInt.nullable());
    let columns = ["key", "time", "value"][..width].iter().map(column).collect();
    let keys = if timing == WINDOW { vec![0, 1] } else { vec![0] };
    let input = JoinInput { columns, changelog, keys, ttl: None };
    let extra = match kind {
        Semi | Anti => 0,
        Mark => 1,
        _ => width,
    };
    let (null_safe, output) = (vec![false; input.keys.len()], (0..width + extra).collect());
    StreamJoinSpec { kind, left: input.clone(), right: input, null_safe, condition: None, output, timing }
}

fn less(left: usize, right: usize) -> Expr {
    let columns = [left, right].map(|column| Expr::column(column, TypeKind::BigInt.nullable()));
    Builder::new(&Settings::default()).call(Builtin::LessThan, columns.into()).unwrap()
}

fn harness(spec: &StreamJoinSpec) -> Harness {
    Harness::new(OperatorSpec::Join(JoinSpec::Streams(Box::new(spec.clone()))))
}

/// The harness reads only `BIGINT`s, so marks and ordinals become those.
fn drain(join: &mut Harness) -> Vec<Change> {
    let widen = |column: &ArrayRef| -> ArrayRef {
        Arc::new(match column.data_type() {
            DataType::Boolean => column.as_boolean().iter().map(|mark| mark.map(i64::from)).collect(),
            DataType::Int32 => column.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from),
            _ => column.as_primitive::<Int64Type>().clone(),
        })
    };
    let piece = |batch: Batch| {
        assert!(batch.rows() <= 3 * BATCH_ROWS);
        changes(&[batch.with_columns(batch.columns().iter().map(widen).collect())])
    };
    join.drain().into_iter().flat_map(piece).collect()
}

fn push(join: &mut Harness, port: usize, changes: &[Change]) -> Vec<Change> {
    join.operator.push(port, batch(changes)).unwrap();
    drain(join)
}

fn advance(join: &mut Harness, millis: i64) -> Vec<Change> {
    join.operator.advance(Watermark(millis));
    drain(join)
}

/// A step is `left ROWS`, `right ROWS`, `watermark MILLIS`, `clock MILLIS` or `restart`.
fn check(spec: &StreamJoinSpec, steps: &[(&str, &str)]) -> Harness {
    let mut join = harness(spec);
    for (step, expected) in steps {
        let output = match step.split_once(' ') {
            Some(("watermark", millis)) => advance(&mut join, millis.parse().unwrap()),
            Some(("clock", millis)) => {
                join.operator.tick(millis.parse().unwrap());
                drain(&mut join)
            }
            Some((side, rows)) => push(&mut join, usize::from(side == "right"), &parse(rows)),
            None => {
                join.restart();
                Vec::new()
            }
        };
        assert_eq!(output, parse(expected), "at {step}");
    }
    join
}

#[test]
fn padding_comes_and_goes_with_the_last_match_but_not_within_an_update() {
    let steps = [
        ("left +I 1 10; +I _ 11", "+I 1 10 _ _; +I _ 11 _ _"),
        ("right +I 1 20; +I _ 21", "-D 1 10 _ _; +I 1 10 1 20"),
        ("right -U 1 20; +U 1 22", "-U 1 10 1 20; +U 1 10 1 22"),
        ("right +I 1 23; -D 1 23; -D 1 99", ""),
        ("restart", ""),
        ("right -D 1 22", "-D 1 10 1 22; +I 1 10 _ _"),
        ("left -D _ 11", "-D _ 11 _ _"),
    ];
    check(&spec(Left, Timing::Regular, 2, Changelog::Retract), &steps);
}

#[test]
fn each_input_has_its_own_ttl_and_only_what_was_given_is_retracted() {
    let mut spec = spec(Left, Timing::Regular, 2, Changelog::Retract);
    spec.right.ttl = Some(Duration::from_millis(100));
    let steps = [
        ("clock 1000", ""),
        ("right +I 1 20", ""),
        ("restart", ""),
        ("clock 1099", ""),
        ("left +I 1 10", "+I 1 10 1 20"),
        ("clock 1100", ""),
        ("left +I 1 11", "+I 1 11 _ _"),
        ("right -D 1 20", ""),
        ("right +I 1 21", "+I 1 10 1 21; -D 1 11 _ _; +I 1 11 1 21"),
    ];
    check(&spec, &steps);
}

#[test]
fn an_insert_only_semi_join_keeps_one_right_row_and_no_matched_left_one() {
    let steps =
        [("left +I 1 10", ""), ("right +I 1 20; +I 1 21; +I 1 22", "+I 1 10"), ("left +I 1 11", "+I 1 11")];
    assert_eq!(check(&spec(Semi, Timing::Regular, 2, Changelog::InsertOnly), &steps).checkpoint(), 1);
}

#[test]
fn one_row_with_many_matches_leaves_in_pieces() {
    let mut spec = spec(Inner, Timing::Regular, 1, Changelog::InsertOnly);
    spec.output.clear();
    let mut join = harness(&spec);
    (0..5).for_each(|_| drop(push(&mut join, 1, &parse(&"+I 1;".repeat(BATCH_ROWS)))));
    assert_eq!(push(&mut join, 0, &parse("+I 1")).len(), 5 * BATCH_ROWS);
}

#[test]
fn an_interval_join_pads_a_row_once_no_match_can_come() {
    let steps = [
        ("left +I 1 100; +I 2 100; +I 3 _", "+I 3 _ _ _"),
        ("watermark 105", ""),
        ("right +I 1 105; +I 1 106", "+I 1 100 1 105"),
        ("watermark 106", "+I 2 100 _ _"),
        // Its partners, if it had any, are forgotten, so it cannot be called unmatched.
        ("left +I 2 50; +I _ 50", "+I _ 50 _ _"),
    ];
    let join = check(&spec(Left, interval(-5, 0), 2, Changelog::InsertOnly), &steps);
    assert_eq!(join.operator.output_watermark(Watermark(105)), Watermark(99));
    assert_eq!(join.operator.late_rows(), 1);
}

#[test]
fn a_late_row_of_a_temporal_left_join_gets_its_version_or_is_dropped_and_counted() {
    let steps = [
        ("right +I 1 10 7; +I 1 20 8", ""),
        ("watermark 30", ""),
        ("left +I 1 25 0", "+I 1 25 0 1 20 8"),
        ("left +I 1 15 0", ""),
        ("left +I _ 15 0", "+I _ 15 0 _ _ _"),
    ];
    let join = check(&spec(Left, TEMPORAL, 3, Changelog::InsertOnly), &steps);
    assert_eq!(join.operator.late_rows(), 1);
}

#[test]
fn a_window_join_drops_late_rows() {
    let steps = [
        ("left +I 1 9; +I 2 9; +I 1 19", ""),
        ("right +I 1 9", "+I 1 9 1 9"),
        ("watermark 9", "+I 2 9 _ _"),
        ("right +I 2 9", ""),
    ];
    let mut join = check(&spec(Full, WINDOW, 2, Changelog::InsertOnly), &steps);
    assert_eq!((join.operator.late_rows(), join.checkpoint()), (1, 1));
}

#[test]
fn a_temporal_join_retracts_the_version_that_it_gave() {
    let steps = [
        ("right +I 1 10 7; -U 1 10 7; +U 1 20 8; +I 2 10 9; -D 2 15 _", ""),
        ("left +I 1 20 0; +I 1 19 0; +I 2 15 0; +I 1 12 0; -D 1 12 0", ""),
        ("watermark 19", "+I 2 15 0 _ _ _; +I 1 19 0 1 10 7"),
        ("watermark 30", "+I 1 20 0 1 20 8"),
        ("restart", ""),
        ("left -D 1 19 0", "-D 1 19 0 1 10 7"),
    ];
    check(&spec(Left, TEMPORAL, 3, Changelog::Retract), &steps);
}

fn batch_answer(spec: &StreamJoinSpec, left: &[Row], right: &[Row]) -> Vec<Row> {
    let same_key = |a: &Row, b: &Row| {
        spec.left
            .keys
            .iter()
            .zip(&spec.null_safe)
            .all(|(&key, &safe)| a[key] == b[key] && (safe || a[key].is_some()))
    };
    let matches = |a: &Row, b: &Row| {
        let in_time = match spec.timing {
            Timing::Interval { lower_millis, upper_millis, .. } => {
                (lower_millis..=upper_millis).contains(&(a[1].unwrap() - b[1].unwrap()))
            }
            TEMPORAL => {
                let versions = right.iter().filter(|version| same_key(a, version) && version[1] <= a[1]);
                versions.max_by_key(|version| version[1]).is_some_and(|version| std::ptr::eq(version, b))
            }
            _ => true,
        };
        same_key(a, b) && in_time && (spec.condition.is_none() || a[2].zip(b[2]).is_some_and(|(a, b)| a < b))
    };
    let (mut rows, nulls) = (Vec::new(), [None; 3]);
    for a in left {
        let found: Vec<_> = right.iter().filter(|b| matches(a, b)).collect();
        match (spec.kind, found.is_empty()) {
            (Semi, false) | (Anti, true) => rows.push(a.clone()),
            (Semi | Anti, _) => {}
            (Mark, none) => rows.push([&a[..], &[Some(i64::from(!none))]].concat()),
            (Left | Full, true) => rows.push([&a[..], &nulls].concat()),
            _ => rows.extend(found.into_iter().map(|b| [&a[..], b].concat())),
        }
    }
    let unmatched = |b: &&Row| matches!(spec.kind, Right | Full) && !left.iter().any(|a| matches(a, b));
    rows.extend(right.iter().filter(unmatched).map(|b| [&nulls[..], b].concat()));
    rows.sort();
    rows
}

fn random_spec(random: &mut Rng, kind: JoinKind, timing: Timing) -> StreamJoinSpec {
    let mut spec = spec(kind, timing, 3, Changelog::InsertOnly);
    if matches!(timing, Timing::Regular | TEMPORAL) && random.bool() {
        spec.left.changelog = Changelog::Retract;
    }
    if timing == Timing::Regular && random.bool() {
        spec.right.changelog = Changelog::Retract;
    }
    spec.condition = random.bool().then(|| less(2, 5));
    spec.null_safe[0] = random.bool();
    if random.u8(..4) == 0 {
        for keys in [&mut spec.left.keys, &mut spec.right.keys] {
            keys.remove(0);
        }
        spec.null_safe.remove(0);
    }
    spec
}

fn random_change(random: &mut Rng, input: &JoinInput, rows: &mut Vec<Row>, time: i64) -> Change {
    if input.changelog == Changelog::Retract && !rows.is_empty() && random.u8(..9) < 4 {
        return (RowKind::Delete, rows.swap_remove(random.usize(..rows.len())));
    }
    let mut value = || Some(random.i64(0..4)).filter(|&value| value > 0);
    rows.push(vec![value(), Some(time), value()]);
    (RowKind::Insert, rows[rows.len() - 1].clone())
}

/// Feeds random rows, none late, with random checkpoints and restarts.
fn check_at_random(seed: u64, kind: JoinKind, timing: impl Fn(&mut Rng) -> Timing) {
    let random = &mut Rng::with_seed(seed);
    let timing = timing(random);
    let spec = random_spec(random, kind, timing);
    let (mut join, mut tables, mut output, mut now) = (harness(&spec), [vec![], vec![]], Vec::new(), 0);
    for _ in 0..25 {
        let port = random.usize(..2);
        let change = |_| {
            let time = now + random.i64(1..12);
            let time = if matches!(timing, Timing::Regular | WINDOW) { time | 15 } else { time };
            random_change(random, [&spec.left, &spec.right][port], &mut tables[port], time)
        };
        let changes: Vec<_> = (0..=seed % 7).map(change).collect();
        let promised = join.operator.output_watermark(Watermark(now));
        let mut given = push(&mut join, port, &changes);
        join.disturb(random);
        if random.u8(..3) == 0 {
            now += random.i64(0..8);
        }
        given.extend(advance(&mut join, now));
        let is_late =
            |(kind, row): &Change| *kind == RowKind::Insert && row[1].is_some_and(|at| at <= promised.0);
        assert!(timing == Timing::Regular || !given.iter().any(is_late), "seed {seed}, {kind:?}");
        output.extend(given);
    }
    output.extend(advance(&mut join, i64::MAX));
    assert_eq!(table(&output), batch_answer(&spec, &tables[0], &tables[1]), "seed {seed}, {kind:?}");
}

#[test]
fn regular_joins_end_equal_to_the_batch_answer() {
    for seed in 0..40 {
        KINDS.into_iter().for_each(|kind| check_at_random(seed, kind, |_| Timing::Regular));
    }
}

#[test]
fn joins_in_time_end_equal_to_the_batch_answer() {
    for seed in 0..20 {
        for kind in KINDS {
            check_at_random(seed, kind, |random| interval(random.i64(-12..3), random.i64(-3..12)));
            check_at_random(seed, kind, |_| WINDOW);
        }
        check_at_random(seed, Inner, |_| TEMPORAL);
        check_at_random(seed + 20, Left, |_| TEMPORAL);
    }
}

#[test]
fn bounded_state_does_not_grow_with_the_input() {
    for timing in [Timing::Regular, interval(-2, 2), WINDOW, TEMPORAL] {
        let mut spec = spec(Left, timing, 2, Changelog::InsertOnly);
        [spec.left.ttl, spec.right.ttl] =
            [(timing == Timing::Regular).then_some(Duration::from_millis(3)); 2];
        let (mut join, mut sizes) = (harness(&spec), Vec::new());
        for now in 0..400 {
            let first_key = if timing == TEMPORAL { 0 } else { now * 10 };
            let rows: Vec<_> =
                (0..10).map(|key| (RowKind::Insert, vec![Some(first_key + key), Some(now)])).collect();
            join.operator.tick(now);
            (0..2).for_each(|port| drop(push(&mut join, port, &rows)));
            advance(&mut join, now);
            sizes.push(join.operator.state().unwrap().memory_bytes());
        }
        assert!(sizes.iter().max() <= sizes[..40].iter().max(), "{timing:?}");
    }
}

/// Unnests four collections of rows 1 to 4: `items[..1]`, NULL, an empty one and `items[1..]`.
fn unnest(kind: TypeKind, items: ArrayRef, change: impl Fn(&mut UnnestSpec)) -> Vec<Change> {
    let field = Arc::new(arrow_schema::Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([1, 0, 0, items.len() - 1]);
    let lists = ListArray::new(field, offsets, items, Some(vec![true, false, true, true].into()));
    let input = vec![TypeKind::BigInt.nullable(), kind.nullable()];
    let mut spec = UnnestSpec {
        input,
        collection: 1,
        kept: vec![0],
        ordinality: true,
        condition: None,
        keeps_unmatched: false,
    };
    change(&mut spec);
    let mut join = Harness::new(OperatorSpec::Join(JoinSpec::Unnest(spec)));
    join.operator.push(0, Batch::new(vec![numbers([1, 2, 3, 4]), Arc::new(lists)], 4)).unwrap();
    drain(&mut join)
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn entries(keys: ArrayRef, values: ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
    let fields = TypeKind::entry_fields(keys.data_type().clone(), values.data_type().clone());
    Arc::new(StructArray::new(fields, vec![keys, values], nulls))
}

#[test]
fn unnest_gives_each_item_of_any_collection() {
    let item = Arc::new(TypeKind::BigInt.nullable());
    let array = || TypeKind::Array(item.clone());
    assert_eq!(unnest(array(), numbers([7, 8, 9]), |_| {}), parse("+I 1 7 1; +I 4 8 1; +I 4 9 2"));

    let left = |spec: &mut UnnestSpec| (spec.keeps_unmatched, spec.condition) = (true, Some(less(0, 1)));
    assert_eq!(unnest(array(), numbers([0, 3, 9]), left), parse("+I 1 _ _; +I 2 _ _; +I 3 _ _; +I 4 9 2"));
    let long = unnest(array(), numbers([0, 9].into_iter().chain([0; 2 * BATCH_ROWS])), left);
    assert_eq!(long, parse("+I 1 _ _; +I 2 _ _; +I 3 _ _; +I 4 9 1"));

    let rows = entries(numbers([5, 6, 7]), numbers([50, 60, 70]), Some(vec![true, false, true].into()));
    assert_eq!(unnest(array(), rows, |_| {}), parse("+I 1 5 50 1; +I 4 7 70 2"));

    let counts = entries(numbers([5, 6, 7]), Arc::new(Int32Array::from(vec![1, 2, 1])), None);
    let expected = parse("+I 1 5 1; +I 4 6 1; +I 4 6 2; +I 4 7 3");
    assert_eq!(unnest(TypeKind::Multiset(item.clone()), counts, |_| {}), expected);
}
