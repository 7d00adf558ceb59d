//! Seeded round trips of random rows, and what damaged bytes do to the decoders.

use fastrand::Rng;

use crate::timeseries::{Point, Series, decode_points, encode_points};
use crate::{Cell, CellOp, Result, Row, RowReader, Sequence, Value};

const TEXTS: [&str; 6] = ["", "a", "name", "añ表😀", "u\0\0\0", "\u{9}\u{a}\u{3}\u{4}"];

fn text(rng: &mut Rng) -> &'static str {
    TEXTS[rng.usize(..TEXTS.len())]
}

/// The first five kinds are those that can be stored.
fn value(rng: &mut Rng, kinds: u8) -> Value<'static> {
    match rng.u8(..kinds) {
        0 => Value::Integer(rng.i64(..)),
        1 => Value::Double((rng.f64() - 0.5) * 1e300),
        2 => Value::Boolean(rng.bool()),
        3 => Value::String(text(rng)),
        4 => Value::Binary(text(rng).as_bytes()),
        5 => Value::InfMin,
        6 => Value::InfMax,
        _ => Value::AutoIncrement,
    }
}

fn some<T>(rng: &mut Rng, make: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..5)).map(|_| make(rng)).collect()
}

fn cell(rng: &mut Rng) -> Cell<'static> {
    let ops =
        [None, Some(CellOp::DeleteAllVersions), Some(CellOp::DeleteOneVersion), Some(CellOp::Increment)];
    Cell {
        name: text(rng),
        value: rng.bool().then(|| value(rng, 8)),
        op: ops[rng.usize(..4)],
        version_ms: rng.bool().then(|| rng.i64(..)),
    }
}

fn row(rng: &mut Rng) -> Row<'static> {
    let sequence =
        rng.bool().then(|| Sequence { epoch: rng.i32(..), time_us: rng.i64(..), row_index: rng.i32(..) });
    Row { key: some(rng, cell), columns: some(rng, cell), delete_marker: rng.bool(), sequence }
}

fn damage(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), rng.usize(..bytes.len()));
    match rng.u8(..5) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..16)),
        2 => bytes[at] ^= 1 << rng.u8(..8),
        3 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xFF),
        _ => rng.fill(&mut bytes[at..]),
    }
    bytes
}

#[test]
fn rows_round_trip_and_damage_is_an_error() {
    let (mut tried, mut refused) = (0, 0);
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, mut bytes) = (some(rng, row), vec![]);
        rows.iter().for_each(|row| row.append_to(&mut bytes));
        assert_eq!(RowReader::new(&bytes).collect::<Result<Vec<_>>>().as_ref(), Ok(&rows), "seed {seed}");
        for _ in 0..rows.len() * 5 {
            tried += 1;
            refused += RowReader::new(&damage(rng, &bytes)).filter(Result::is_err).count();
        }
    }
    // The rest hit a sequence, which no checksum covers, or cut between rows.
    assert!(refused * 10 > tried * 9, "{refused} of {tried}");
}

#[test]
fn points_round_trip_and_damage_never_panics() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let points = some(rng, |rng| {
            let series = Series::new(text(rng), text(rng), some(rng, |rng| (text(rng), text(rng))));
            Point::new(
                series,
                rng.i64(..),
                TEXTS[rng.usize(..6)..].iter().map(|&name| (name, value(rng, 5))).collect(),
            )
        });
        let mut rows = encode_points(&points);
        assert_eq!(decode_points(&rows), Ok(points), "seed {seed}");
        let intact = rows.rows_data.clone();
        for _ in 0..10 {
            rows.rows_data = damage(rng, &intact).into();
            rows.flatbuffer_crc32c = Some(crc_fast::crc32_iscsi(&rows.rows_data) as i32);
            let _ = decode_points(&rows);
        }
    }
}

#[test]
fn a_before_image_may_lack_the_key_tag() {
    let row = Row::new(vec![], vec![Cell::new("a", Value::Integer(1))]);
    let mut bytes = row.to_bytes().to_vec();
    bytes.remove(4);
    assert_eq!(Row::decode(&bytes), Ok(row));
}
