//! One partition value as text, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Decimal128Array, PrimitiveArray, StringViewArray,
};
use freshet_core::TypeKind as K;
use freshet_core::text::{self, Fraction};

/// Appends a value that is not NULL.
pub fn write(out: &mut Vec<u8>, column: &dyn Array, row: usize, kind: &K) {
    let int = || column.as_primitive::<Int32Type>().value(row);
    let long = || column.as_primitive::<Int64Type>().value(row);
    let units = || column.as_primitive::<Decimal128Type>().value(row);
    match *kind {
        K::Boolean => out.extend(if column.as_boolean().value(row) { "true" } else { "false" }.bytes()),
        K::TinyInt => text::write_integer(out, column.as_primitive::<Int8Type>().value(row).into()),
        K::SmallInt => text::write_integer(out, column.as_primitive::<Int16Type>().value(row).into()),
        K::Int | K::IntervalMonths => text::write_integer(out, int().into()),
        K::BigInt | K::IntervalMillis => text::write_integer(out, long()),
        K::Float => text::write_float(out, column.as_primitive::<Float32Type>().value(row)),
        K::Double => text::write_double(out, column.as_primitive::<Float64Type>().value(row)),
        K::Decimal { scale, .. } => text::write_decimal(out, units(), scale),
        K::Date => text::write_date(out, int()),
        K::Time(precision) => text::write_time(out, int(), precision, Fraction::Trimmed),
        K::Timestamp(precision) | K::TimestampLtz(precision) => {
            let ticks = if kind.counts_nanoseconds() { units() } else { long().into() };
            text::write_timestamp_with(out, ticks, precision, Fraction::Trimmed, b'T');
        }
        _ => out.extend(column.as_string_view().value(row).bytes()),
    }
}

/// An array of one value. Flink writes a `DATE` as its number of days, so that is read too.
pub fn parse(value: &str, kind: &K) -> Option<ArrayRef> {
    let bytes = value.as_bytes();
    let wide = |units: Option<i128>| -> Option<ArrayRef> {
        Some(Arc::new(Decimal128Array::from_value(units?, 1).with_data_type(kind.arrow())))
    };
    match *kind {
        K::Boolean => Some(Arc::new(BooleanArray::from(vec![text::parse_boolean(bytes)?]))),
        K::TinyInt => one::<Int8Type>(text::parse_integer(bytes)),
        K::SmallInt => one::<Int16Type>(text::parse_integer(bytes)),
        K::Int | K::IntervalMonths => one::<Int32Type>(text::parse_integer(bytes)),
        K::BigInt | K::IntervalMillis => one::<Int64Type>(text::parse_integer(bytes)),
        K::Float => one::<Float32Type>(text::parse_float(bytes)),
        K::Double => one::<Float64Type>(text::parse_double(bytes)),
        K::Decimal { precision, scale } => wide(text::parse_decimal(bytes, precision, scale)),
        K::Date => one::<Int32Type>(text::parse_date(bytes).or_else(|| day_number(bytes))),
        K::Time(precision) => one::<Int32Type>(text::parse_time(bytes, precision)),
        K::Timestamp(precision @ 7..) | K::TimestampLtz(precision @ 7..) => wide(timestamp(bytes, precision)),
        K::Timestamp(precision) | K::TimestampLtz(precision) => one::<Int64Type>(timestamp(bytes, precision)),
        _ => Some(Arc::new(StringViewArray::from_iter_values([value]))),
    }
}

/// Flink parts date and time with a `T`, Hive and Spark with a space.
pub fn timestamp<T: TryFrom<i128>>(text: &[u8], precision: u8) -> Option<T> {
    text::parse_timestamp_with(text, precision, b'T').or_else(|| text::parse_timestamp(text, precision))
}

/// Only years of four digits count, so that `20240102` is refused rather than read as a day in the year 57385.
fn day_number(text: &[u8]) -> Option<i32> {
    let days = text::days_from_civil(0, 1, 1)..=text::days_from_civil(9999, 12, 31);
    text::parse_integer(text).filter(|day: &i32| days.contains(&i64::from(*day)))
}

fn one<T: ArrowPrimitiveType>(value: Option<T::Native>) -> Option<ArrayRef> {
    Some(Arc::new(PrimitiveArray::<T>::from_value(value?, 1)))
}
