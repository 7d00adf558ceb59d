//! Windows on small tables, and on random input against a naive answer. Rows are a key, a value and a time.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_core::{BATCH_ROWS, Changelog, RowKind, TypeKind, Watermark};
use jiff::tz::TimeZone;

use super::WindowKind::{self, Cumulate, Hop, Session, Tumble};
use super::{Firing, Unit, Window, WindowSpec, WindowWork};
use crate::AggregateFunction::{self, Count, FirstValue, LastValue};
use crate::aggregate::tests::model::{self, Row};
use crate::rank::tests::tick;
use crate::testing::{Harness, batch, changes, parse, table};
use crate::{AggregateCall, AggregatePhase, AggregateSpec, OperatorSpec};

fn window(shape: WindowKind) -> Window {
    Window { shape, unit: Unit::Millis, offset_millis: 0, zone: None }
}

fn harness(window: &Window, work: WindowWork) -> Harness {
    Harness::new(OperatorSpec::Window(WindowSpec { window: window.clone(), time: 2, work }))
}

fn assign(window: &Window, changelog: Changelog) -> Harness {
    harness(
        window,
        WindowWork::Assign { input: vec![TypeKind::BigInt.nullable(); 3], changelog, partition: vec![0] },
    )
}

fn aggregate(window: &Window, functions: &[AggregateFunction]) -> Harness {
    let call = |&function: &AggregateFunction| AggregateCall {
        meaning: function.name().into(),
        function,
        arguments: vec![1],
        distinct: false,
        filter: None,
    };
    let calls = functions.iter().map(call).collect();
    harness(window, WindowWork::Aggregate(AggregateSpec { calls, ..model::spec(Changelog::InsertOnly) }))
}

fn millis(time: &str) -> i64 {
    format!("{time}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[test]
fn a_late_row_is_counted_and_still_joins_its_open_windows() {
    let mut count = aggregate(&window(Hop { slide: 10, size: 20 }), &[Count]);
    count.feed("+I 1 0 15");
    assert_eq!(count.advance(18), []);
    assert_eq!(count.advance(19), parse("+I 1 1 0 20 19"));
    count.feed("+I 1 0 9; +I 1 0 10");
    assert_eq!(count.operator.late_rows(), 2);
    // The state alone says which windows have been given.
    count.restart();
    assert_eq!(count.advance(i64::MAX), parse("+I 1 2 10 30 29"));
}

#[test]
fn parts_of_a_window_are_joined_in_order_of_time() {
    for (shape, rows, expected) in [
        (Cumulate { step: 10, size: 20 }, "+I 1 7 15; +I 1 5 5", "+I 1 5 5 0 10 9; +I 1 5 7 0 20 19"),
        (Session { gap: 10 }, "+I 1 7 40; +I 1 6 20; +I 1 5 0 | +I 1 _ 30; +I 1 _ 10", "+I 1 5 7 0 50 49"),
    ] {
        let mut ends = aggregate(&window(shape), &[FirstValue, LastValue]);
        rows.split('|').for_each(|rows| drop(ends.feed(rows)));
        assert_eq!(ends.advance(i64::MAX), parse(expected), "{shape:?}");
    }
}

#[test]
fn a_retraction_splits_a_session() {
    let mut rows = assign(&window(Session { gap: 10 }), Changelog::Retract);
    rows.feed("+I 1 0 0; +I 1 0 8; +I 1 0 16; -D 1 0 8");
    assert_eq!(rows.advance(9), parse("+I 1 0 0 0 10 9"));
    assert_eq!(rows.advance(25), parse("+I 1 0 16 16 26 25"));
}

#[test]
fn windows_follow_the_calendar_and_the_zone() {
    let zoned =
        |size| Window { zone: Some(TimeZone::get("America/New_York").unwrap()), ..window(Tumble { size }) };
    let (day, half_hour) = (zoned(86_400_000), zoned(1_800_000));
    let quarter = Window { unit: Unit::Months, ..window(Tumble { size: 3 }) };
    let month = Window { unit: Unit::Months, ..zoned(1) };
    for (window, time, start, end, closes) in [
        (&quarter, "2024-02-29T12:00", "2024-01-01T00:00", "2024-04-01T00:00", "2024-04-01T00:00"),
        (&quarter, "1969-12-31T23:59", "1969-10-01T00:00", "1970-01-01T00:00", "1970-01-01T00:00"),
        (&month, "2025-03-01T04:00", "2025-02-01T00:00", "2025-03-01T00:00", "2025-03-01T05:00"),
        (&day, "2025-03-09T06:00", "2025-03-09T00:00", "2025-03-10T00:00", "2025-03-10T04:00"),
        (&half_hour, "2025-03-09T06:45", "2025-03-09T01:30", "2025-03-09T02:00", "2025-03-09T07:00"),
        // This hour comes twice, and its windows wait for the second time.
        (&half_hour, "2025-11-02T05:10", "2025-11-02T01:00", "2025-11-02T01:30", "2025-11-02T06:30"),
    ] {
        let (mut count, last) = (aggregate(window, &[Count]), millis(closes) - 1);
        count.feed(&format!("+I 1 0 {}", millis(time)));
        assert_eq!([count.advance(last - 3_000_000), count.advance(last - 1)], [[], []], "{time}");
        assert_eq!(
            count.advance(last),
            parse(&format!("+I 1 1 {} {} {last}", millis(start), millis(end))),
            "{time}"
        );
    }
}

#[test]
fn rows_are_expanded_in_pieces_and_keep_their_kind() {
    let mut hop = assign(&window(Hop { slide: 1, size: 5000 }), Changelog::Retract);
    let pieces = hop.push(batch(&parse("+I 1 0 7; -D 1 0 7")));
    assert_eq!(pieces.iter().map(|piece| piece.rows()).collect::<Vec<_>>(), [BATCH_ROWS, BATCH_ROWS, 1808]);
    assert_eq!(pieces[2].kind(0), RowKind::Delete);
}

#[test]
fn bad_windows_and_times_are_refused() {
    for (shape, message) in [
        (Hop { slide: 0, size: 5 }, "a window's lengths must be positive"),
        (Cumulate { step: 2, size: 5 }, "CUMULATE's size must be a multiple of its step"),
        (Session { gap: i64::MAX }, "a window must be shorter than 100,000 years"),
        (Hop { slide: 1, size: 1 << 30 }, "each row would lie in more than ten million windows"),
    ] {
        assert_eq!(window(shape).check().unwrap_err().message(), message);
    }
    for time in ["_".to_owned(), i64::MAX.to_string()] {
        let mut count = aggregate(&window(Tumble { size: 5 }), &[Count]);
        let error = count.operator.push(0, batch(&parse(&format!("+I 1 0 {time}")))).unwrap_err();
        assert!(error.message().ends_with("belongs to no window"));
    }
}

#[test]
fn closed_windows_make_room_for_new_ones() {
    for shape in [Hop { slide: 10, size: 30 }, Cumulate { step: 10, size: 20 }, Session { gap: 5 }] {
        let mut aggregate =
            harness(&window(shape), WindowWork::Aggregate(model::spec(Changelog::InsertOnly)));
        let mut memory_after = |rounds: std::ops::Range<i64>| {
            for round in rounds {
                let row =
                    |key| (RowKind::Insert, vec![Some(round / 2 * 50 + key), Some(key), Some(round * 10)]);
                aggregate.push(model::input(&(0..50).map(row).collect::<Vec<_>>()));
                aggregate.checkpoint();
                aggregate.advance(round * 10);
            }
            aggregate.operator.state().unwrap().memory_bytes()
        };
        assert!(memory_after(0..10) * 3 / 2 > memory_after(10..60), "{shape:?}");
    }
}

/// The open windows' rows, by key, start and end.
type Open = BTreeMap<(Option<i64>, i64, i64), Vec<Row>>;

fn fixed_windows(window: &Window, time: i64) -> Vec<(i64, i64)> {
    let starts =
        |every: i64| (time - 50..=time).filter(move |start| (start - window.offset_millis) % every == 0);
    let all: Vec<_> = match window.shape {
        Tumble { size } => starts(size).map(|start| (start, start + size)).collect(),
        Hop { slide, size } => starts(slide).map(|start| (start, start + size)).collect(),
        Cumulate { step, size } => {
            starts(size).flat_map(|start| (1..=size / step).map(move |n| (start, start + n * step))).collect()
        }
        Session { .. } => unreachable!(),
    };
    all.into_iter().filter(|&(_, end)| time < end).collect()
}

fn sessions(mut rows: Vec<Row>, gap: i64) -> Open {
    rows.sort_by_key(|row| (row[0], row[2]));
    let runs = rows.chunk_by(|one, next| one[0] == next[0] && next[2].unwrap() - one[2].unwrap() <= gap);
    runs.map(|run| ((run[0][0], run[0][2].unwrap(), run[run.len() - 1][2].unwrap() + gap), run.to_vec()))
        .collect()
}

/// Applies one change, and says whether it is late.
fn apply(open: &mut Open, window: &Window, kind: RowKind, row: &Row, watermark: i64) -> bool {
    let change = |rows: &mut Vec<Row>| match rows.iter().position(|held| held == row) {
        Some(place) if kind.is_retraction() => drop(rows.remove(place)),
        _ => rows.extend((!kind.is_retraction()).then(|| row.clone())),
    };
    let time = row[2].unwrap();
    let Session { gap } = window.shape else {
        let windows = fixed_windows(window, time);
        let timely: Vec<_> = windows.iter().filter(|(_, end)| end - 1 > watermark).collect();
        timely.iter().for_each(|(start, end)| change(open.entry((row[0], *start, *end)).or_default()));
        return timely.len() < windows.len();
    };
    let mut rows: Vec<_> = open.values().flatten().cloned().collect();
    let has_company = |held: &Row| {
        if kind.is_retraction() {
            held == row
        } else {
            held[0] == row[0] && (held[2].unwrap() - time).abs() <= gap
        }
    };
    let is_late = time + gap - 1 <= watermark && !rows.iter().any(has_company);
    if !is_late {
        change(&mut rows);
    }
    *open = sessions(rows, gap);
    is_late
}

fn with_window(row: &[Option<i64>], start: i64, end: i64) -> Row {
    [row, &[Some(start), Some(end), Some(end - 1)]].concat()
}

const SHAPES: [WindowKind; 6] = [
    Tumble { size: 10 },
    Hop { slide: 5, size: 20 },
    Hop { slide: 6, size: 15 },
    Hop { slide: 10, size: 4 },
    Cumulate { step: 5, size: 20 },
    Session { gap: 4 },
];

#[test]
fn random_changes_and_restarts_give_the_naive_windows() {
    for seed in 0..54 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (shape, mode) = (SHAPES[seed as usize % 6], seed / 6 % 3);
        let is_session = matches!(shape, Session { .. });
        let window =
            Window { offset_millis: if is_session { 0 } else { random.i64(-7..7) }, ..window(shape) };
        let spec = model::spec(if mode == 0 { Changelog::Retract } else { Changelog::InsertOnly });
        let in_phase =
            |phase| harness(&window, WindowWork::Aggregate(AggregateSpec { phase, ..spec.clone() }));
        let mut partial = (mode == 1 && !is_session).then(|| in_phase(AggregatePhase::Local));
        let mut last =
            in_phase(if partial.is_some() { AggregatePhase::Global } else { AggregatePhase::OnePhase });
        let mut rows = assign(&window, spec.changelog);
        let (mut open, mut held, mut watermark, mut late) = (Open::new(), Vec::new(), -30, 0);
        for step in (0..25).rev() {
            last.advance(watermark);
            rows.advance(watermark);
            late += last.operator.late_rows();
            let input =
                model::random_changes(&mut random, spec.changelog, &mut held, watermark - 12..watermark + 20);
            late +=
                input.iter().filter(|(kind, row)| apply(&mut open, &window, *kind, row, watermark)).count()
                    as u64;
            let (expanded, mut arriving) = (changes(&rows.push(batch(&input))), vec![model::input(&input)]);
            watermark = if step == 0 { i64::MAX } else { watermark + random.i64(1..9) };
            if let Some(partial) = &mut partial {
                arriving = partial.push(arriving.remove(0));
                partial.operator.flush();
                partial.operator.advance(Watermark(watermark));
                arriving.extend(partial.drain());
            }
            assert!(arriving.into_iter().all(|batch| last.push(batch).is_empty()), "seed {seed}");
            assert_eq!(last.operator.late_rows(), std::mem::take(&mut late), "seed {seed}");

            let closed: Open = open
                .extract_if(.., |(_, _, end), _| end - 1 <= watermark)
                .filter(|(_, rows)| !rows.is_empty())
                .collect();
            let mut answer: Vec<_> = closed
                .iter()
                .map(|(&(_, start, end), rows)| with_window(&model::answer(rows), start, end))
                .collect();
            answer.sort();
            assert_eq!(table(&last.advance(watermark)), answer, "seed {seed}");
            last.disturb(&mut random);
            if is_session {
                let mut answer: Vec<_> = closed
                    .iter()
                    .flat_map(|(&(_, start, end), rows)| {
                        rows.iter().map(move |row| with_window(row, start, end))
                    })
                    .collect();
                answer.sort();
                assert_eq!(table(&rows.advance(watermark)), answer, "seed {seed}");
                rows.disturb(&mut random);
            } else {
                let expand = |(kind, row): &(RowKind, Row)| -> Vec<_> {
                    fixed_windows(&window, row[2].unwrap())
                        .into_iter()
                        .map(|(start, end)| (*kind, with_window(row, start, end)))
                        .collect()
                };
                assert_eq!(expanded, input.iter().flat_map(expand).collect::<Vec<_>>(), "seed {seed}");
            }
        }
    }
}

fn firing(
    window: &Window,
    spec: AggregateSpec,
    early: Option<u64>,
    late: Option<u64>,
    lateness: u64,
) -> Harness {
    let [early_delay, late_delay] = [early, late].map(|delay| delay.map(Duration::from_millis));
    harness(
        window,
        WindowWork::Firing(
            spec,
            Firing { early_delay, late_delay, lateness: Duration::from_millis(lateness) },
        ),
    )
}

#[test]
fn a_window_keeps_its_delay_while_it_is_on_disk() {
    let mut spec = model::spec(Changelog::InsertOnly);
    spec.calls.truncate(1);
    for (early, late, watermark) in [(Some(100), None, 0), (None, Some(100), 50)] {
        let mut count = firing(&window(Tumble { size: 10 }), spec.clone(), early, late, 1_000_000);
        count.set_spilling(true);
        count.advance(watermark);
        tick(&mut count, 1000);
        assert_eq!(count.feed("+I 1 0 3"), []);
        assert_eq!((tick(&mut count, 1099), count.feed("+I 1 0 4")), (vec![], vec![]));
        assert_eq!(tick(&mut count, 1100), parse("+I 1 2 0 10 9"));
    }
}

#[test]
fn early_and_late_changes_wait_for_their_delays() {
    let mut spec = model::spec(Changelog::InsertOnly);
    spec.calls.truncate(1);
    let mut count = firing(&window(Tumble { size: 10 }), spec, Some(100), Some(50), 20);
    tick(&mut count, 1000);
    assert_eq!(count.feed("+I 1 0 1; +I 1 0 2"), []);
    assert_eq!(tick(&mut count, 1099), []);
    assert_eq!(count.feed("+I 1 0 3"), []);
    assert_eq!(tick(&mut count, 1100), parse("+I 1 3 0 10 9"));
    assert_eq!(count.feed("+I 1 0 4"), []);
    assert_eq!(count.advance(9), parse("-U 1 3 0 10 9; +U 1 4 0 10 9"));
    assert_eq!(count.feed("+I 1 0 5; +I 2 0 5"), []);
    assert_eq!(tick(&mut count, 1150), parse("-U 1 4 0 10 9; +U 1 5 0 10 9; +I 2 1 0 10 9"));
    // A change that is still waiting when the lateness ends is not lost.
    assert_eq!(count.feed("+I 2 0 6"), []);
    assert_eq!(count.advance(29), parse("-U 2 1 0 10 9; +U 2 2 0 10 9"));
    assert_eq!(
        (count.feed("+I 1 0 7"), tick(&mut count, 9000), count.operator.late_rows()),
        (vec![], vec![], 1)
    );
}

#[test]
fn random_changes_and_restarts_fire_the_naive_windows() {
    for seed in 0..96 {
        let mut random = fastrand::Rng::with_seed(seed);
        let window = Window { offset_millis: random.i64(-7..7), ..window(SHAPES[seed as usize % 4]) };
        let spec = model::spec(if random.bool() { Changelog::Retract } else { Changelog::InsertOnly });
        let [early, late] = [(); 2].map(|()| random.choice([None, Some(0), Some(25)]).unwrap());
        let lateness = if late.is_some() { random.i64(1..15) } else { 0 };
        let mut fired = firing(&window, spec.clone(), early, late, lateness as u64);
        let (mut all, mut held, mut output, mut watermark) = (Open::new(), Vec::new(), Vec::new(), -30);
        for step in 0..=25 {
            watermark = if step == 25 { i64::MAX } else { watermark + random.i64(1..9) };
            fired.operator.tick(10 * step);
            output.extend(fired.advance(watermark));
            if step < 25 {
                let input = model::random_changes(
                    &mut random,
                    spec.changelog,
                    &mut held,
                    watermark - 25..watermark + 20,
                );
                let is_late = |(kind, row): &&(RowKind, Row)| {
                    apply(&mut all, &window, *kind, row, watermark - lateness)
                };
                let late_rows = fired.operator.late_rows() + input.iter().filter(is_late).count() as u64;
                output.extend(changes(&fired.push(model::input(&input))));
                assert_eq!(fired.operator.late_rows(), late_rows, "seed {seed}");
            }
            // The windows that can have no change waiting for a delay.
            let is_current = |end: i64| match end - 1 <= watermark {
                true => late == Some(0) || end - 1 + lateness <= watermark,
                false => early == Some(0),
            };
            let current = all.iter().filter(|((_, _, end), rows)| is_current(*end) && !rows.is_empty());
            let mut answer: Vec<_> = current
                .map(|(&(_, start, end), rows)| with_window(&model::answer(rows), start, end))
                .collect();
            answer.sort();
            let (mut emitted, end) = (table(&output), |row: &Row| row[row.len() - 2].unwrap());
            assert!(early.is_some() || emitted.iter().all(|row| end(row) - 1 <= watermark), "seed {seed}");
            emitted.retain(|row| is_current(end(row)));
            assert_eq!(emitted, answer, "seed {seed}");
            fired.disturb(&mut random);
        }
        let tables = fired.operator.state().unwrap().take_changes(freshet_state::Scope::Changed).unwrap();
        assert!(tables.iter().all(|(_, changes)| changes.entries == 0), "seed {seed}: state is left");
    }
}
