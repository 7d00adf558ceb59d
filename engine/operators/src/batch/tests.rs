//! The batch operators on inputs of several batches, with restarts, against nested loops.

use fastrand::Rng;
use freshet_core::{Changelog, Field, RowKind, Settings, TypeKind};
use freshet_functions::{Builder, Builtin, Expr};

use super::{BatchOverSpec, BatchSpec, FrameBound, WindowCall, WindowFrame};
use crate::join::{JoinInput, JoinKind, StreamJoinSpec, Timing};
use crate::rank::{RankFunction, SortKey};
use crate::testing::{Change, Harness, batch, changes, parse, table};
use crate::{AggregateCall, AggregateFunction, AggregatePhase, AggregateSpec, OperatorSpec};

type Row = Vec<Option<i64>>;

const END: i64 = i64::MAX;

fn fields(count: usize) -> Vec<Field> {
    (0..count).map(|column| Field::new(column.to_string(), TypeKind::BigInt.nullable())).collect()
}

fn inserts(rows: &[Row]) -> Vec<Change> {
    rows.iter().map(|row| (RowKind::Insert, row.clone())).collect()
}

fn call(function: AggregateFunction, column: usize) -> AggregateCall {
    AggregateCall {
        meaning: function.name().to_owned(),
        function,
        arguments: vec![column],
        distinct: false,
        filter: None,
    }
}

#[test]
fn an_aggregate_without_keys_has_one_row_however_often_it_is_restored() {
    for (input, result) in [("", "+I 0 _"), ("+I 2; +I 3", "+I 2 5")] {
        let mut harness = Harness::new(OperatorSpec::Batch(BatchSpec::Aggregate(AggregateSpec {
            input: vec![TypeKind::BigInt.nullable()],
            changelog: Changelog::InsertOnly,
            keys: Vec::new(),
            calls: vec![call(AggregateFunction::Count, 0), call(AggregateFunction::Sum, 0)],
            window_time: None,
            phase: AggregatePhase::OnePhase,
            ttl: None,
        })));
        assert!(input.is_empty() || harness.feed(input).is_empty());
        harness.restart();
        assert_eq!(harness.advance(END), parse(result));
        harness.restart();
        assert_eq!(harness.advance(END), []);
    }
}

/// Rows have a key and a value, and match if the keys are equal and, `with_condition`, the left value is less. With
/// `bounds`, the left value minus the right must also lie between them.
fn join(kind: JoinKind, with_condition: bool, bounds: Option<(i64, i64)>) -> OperatorSpec {
    let input =
        || JoinInput { columns: fields(2), changelog: Changelog::InsertOnly, keys: vec![0], ttl: None };
    let values = [1, 3].map(|column| Expr::column(column, TypeKind::BigInt.nullable())).into();
    let condition =
        Builder::new(&Settings::default()).call(Builtin::LessThan, values).ok().filter(|_| with_condition);
    let output = (0..if kind.gives_pairs() { 4 } else { 2 }).collect();
    let interval = |(lower_millis, upper_millis)| Timing::Interval {
        left_time: 1,
        right_time: 1,
        lower_millis,
        upper_millis,
    };
    let timing = bounds.map_or(Timing::Regular, interval);
    let spec = StreamJoinSpec {
        kind,
        left: input(),
        right: input(),
        null_safe: vec![false],
        condition,
        output,
        timing,
    };
    OperatorSpec::Batch(BatchSpec::Join(spec.into()))
}

fn nested_loops(
    kind: JoinKind,
    with_condition: bool,
    bounds: Option<(i64, i64)>,
    inputs: &[Vec<Row>; 2],
) -> Vec<Row> {
    let matches = |left: &Row, right: &Row| {
        let difference = left[1].zip(right[1]).map(|(left, right)| left - right);
        left[0].is_some()
            && left[0] == right[0]
            && (!with_condition || difference.is_some_and(i64::is_negative))
            && bounds.is_none_or(|(lower, upper)| difference.is_some_and(|it| (lower..=upper).contains(&it)))
    };
    let (mut result, padding) = (Vec::new(), vec![None; if kind.gives_pairs() { 2 } else { 0 }]);
    for left in &inputs[0] {
        let partners: Vec<_> = inputs[1].iter().filter(|right| matches(left, right)).collect();
        result
            .extend(partners.iter().filter(|_| kind.gives_pairs()).map(|right| [&left[..], right].concat()));
        result.extend(kind.shows(0, !partners.is_empty()).then(|| [&left[..], &padding].concat()));
    }
    let is_alone = |right: &&Row| kind.shows(1, inputs[0].iter().any(|left| matches(left, right)));
    result.extend(inputs[1].iter().filter(is_alone).map(|right| [&padding[..], right].concat()));
    result.sort();
    result
}

#[test]
fn a_join_gives_the_same_rows_whichever_input_ends_first_before_and_after_a_restore() {
    use JoinKind::{Anti, Full, Inner, Left, Right, Semi};
    for seed in 0..192 {
        let mut random = Rng::with_seed(seed);
        let (kind, with_condition) =
            ([Inner, Left, Right, Full, Semi, Anti][seed as usize % 6], random.bool());
        let bounds = *random.choice(&[None, None, Some((-2, 1)), Some((-5, -5))]).unwrap();
        // With few keys, one batch has more pairs than fit in one piece of the result.
        let keys = *random.choice(&[3, 200]).unwrap();
        let inputs = [(); 2].map(|()| {
            let count = random.usize(..300);
            Vec::from_iter((0..count).map(|_| {
                vec![
                    Some(random.i64(0..keys)).filter(|&key| key > 0),
                    Some(random.i64(0..9)).filter(|&value| value > 0),
                ]
            }))
        });
        let (mut harness, mut output) = (Harness::new(join(kind, with_condition, bounds)), Vec::new());
        let mut pieces = inputs.each_ref().map(|rows| rows.chunks(random.usize(20..200)));
        let mut has_ended = [false; 2];
        while has_ended != [true; 2] {
            let port = random.usize(..2);
            match pieces[port].next() {
                Some(rows) => harness.operator.push(port, batch(&inserts(rows))).unwrap(),
                None => {
                    has_ended[port] = true;
                    harness.operator.end_input(port);
                }
            }
            output.extend(harness.drain());
            harness.set_spilling(random.u8(..8) == 0);
            if random.u8(..4) == 0 {
                harness.restart();
                has_ended = [false; 2];
            }
        }
        // A join that has spilled waits for the final watermark.
        assert_eq!(
            table(&[changes(&output), harness.advance(END)].concat()),
            nested_loops(kind, with_condition, bounds, &inputs),
            "seed {seed}"
        );
        harness.restart();
        assert_eq!(harness.advance(END), [], "seed {seed}");
    }
}

#[test]
fn frames_run_on_across_the_pieces_of_a_long_partition() {
    let mut random = Rng::with_seed(1);
    // A partition, a unique sort key and a value. The first partition fills more than one batch.
    let mut rows: Vec<Row> =
        (0..6000).map(|n| vec![Some((n / 100 - 44).max(0)), Some(n), Some(random.i64(0..99))]).collect();
    let sorted = rows.clone();
    random.shuffle(&mut rows);
    for (first, last) in [(-2, 1), (-5, -3), (2, 4)] {
        let mut harness = Harness::new(OperatorSpec::Batch(BatchSpec::Over(BatchOverSpec {
            input: fields(3),
            changelog: Changelog::InsertOnly,
            partition: vec![0],
            order: vec![SortKey { column: 1, descending: false, nulls_first: true }],
            latest_first: false,
            frame: WindowFrame { start: FrameBound::Rows(first), end: FrameBound::Rows(last) },
            calls: vec![
                WindowCall::Aggregate(call(AggregateFunction::Max, 2)),
                WindowCall::Rank(RankFunction::RowNumber),
            ],
        })));
        for (piece, spills) in rows.chunks(2500).zip([true, false].into_iter().cycle()) {
            harness.set_spilling(spills);
            assert!(harness.push(batch(&inserts(piece))).is_empty());
            harness.restart();
        }
        let mut expected = Vec::new();
        for partition in sorted.chunk_by(|one, next| one[0] == next[0]) {
            for (index, row) in (0..).zip(partition) {
                let frame = (index + first..=index + last)
                    .filter_map(|at| partition.get(usize::try_from(at).ok()?)?[2]);
                expected.push([&row[..], &[frame.max(), Some(index + 1)]].concat());
            }
        }
        assert_eq!(table(&harness.advance(END)), expected, "{first} to {last}");
        harness.restart();
        assert_eq!(harness.advance(END), []);
    }
}
