//! Seeded rows of any type.

use fastrand::Rng;
use freshet_core::text::power_of_ten;
use freshet_core::{Batch, Field, TypeKind, ticks_per_second};

use crate::column::{Column, Rows, Values};
use crate::scalar::integer_range;

pub fn batch(rng: &mut Rng, columns: &[Field], count: usize) -> Batch {
    let mut rows = Rows::new(columns.iter().map(|column| &column.ty.kind));
    (0..count).for_each(|_| push_row(rng, &mut rows));
    rows.finish()
}

/// Up to `most` of the pieces, joined.
pub fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn push_row(rng: &mut Rng, rows: &mut Rows) {
    rows.columns.iter_mut().for_each(|column| push(rng, column));
    rows.count += 1;
}

fn push(rng: &mut Rng, column: &mut Column) {
    if rng.u8(..8) == 0 {
        return column.push_null();
    }
    let pieces = ["a", "twelve bytes", ",", "|", "\"", "'", "\\", "\n", "\r", " ", "#", "\u{1}", "中", "😀"];
    match (&mut column.values, &column.kind) {
        (Values::Integers(values), kind) => values.push(integer(rng, kind)),
        (Values::Floats(values), TypeKind::Float) => values.push(f32::from_bits(rng.u32(..)).into()),
        (Values::Floats(values), _) => values.push(f64::from_bits(rng.u64(..))),
        (Values::Decimals(values), &TypeKind::Decimal { precision, .. }) => {
            let limit = power_of_ten(rng.u8(..=precision));
            values.push(rng.i128(1 - limit..limit));
        }
        (Values::Decimals(values), kind) => values.push(integer(rng, kind).into()),
        (Values::Text(views), _) => views.push(&text(rng, &pieces, 12)),
        (Values::Binary(views), _) => views.push(&(0..rng.u8(..20)).map(|_| rng.u8(..)).collect::<Vec<_>>()),
        (Values::Rows(rows), _) => push_row(rng, rows),
        (Values::Lists(ends, items), kind) => {
            for key in 0..rng.u8(..4) {
                match (kind, &mut items.values) {
                    (TypeKind::Map(..), Values::Rows(entries)) => push_entry(rng, key, entries),
                    _ => push(rng, items),
                }
            }
            ends.push(items.len());
        }
    }
}

fn push_entry(rng: &mut Rng, key: u8, entries: &mut Rows) {
    let Values::Text(keys) = &mut entries.columns[0].values else { unreachable!() };
    keys.push(&format!("{}{key}", "k\"".repeat(rng.usize(..9))));
    push(rng, &mut entries.columns[1]);
    entries.count += 1;
}

fn integer(rng: &mut Rng, kind: &TypeKind) -> i64 {
    match *kind {
        TypeKind::Boolean => rng.i64(0..2),
        TypeKind::Date => rng.i64(-700_000..2_900_000),
        TypeKind::Time(_) => rng.i64(0..86_400_000),
        // From 1993 on, Shanghai's clocks skip no time.
        TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => {
            rng.i64(750_000_000..9_000_000_000) * ticks_per_second(precision)
                + rng.i64(0..ticks_per_second(precision))
        }
        _ => rng.i64(integer_range(kind).unwrap()) >> rng.u8(..64),
    }
}
