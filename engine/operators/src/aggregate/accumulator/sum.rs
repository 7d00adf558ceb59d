//! `SUM` and `AVG`.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, Decimal128Array, Float64Array, Int64Array, PrimitiveArray};
use arrow_buffer::i256;
use freshet_core::{Error, Result, TypeKind};
use freshet_state::Slot;

use super::{Accumulator, Cells, Rows, keeps_cells};

#[derive(Clone, Copy, PartialEq)]
pub enum Total {
    Sum,
    Average,
}

pub fn sum(input: &TypeKind, total: Total, result: TypeKind) -> Box<dyn Accumulator> {
    match input {
        TypeKind::TinyInt => ExactSum::<Int8Type>::boxed(total, result, 0),
        TypeKind::SmallInt => ExactSum::<Int16Type>::boxed(total, result, 0),
        TypeKind::Int => ExactSum::<Int32Type>::boxed(total, result, 0),
        TypeKind::BigInt => ExactSum::<Int64Type>::boxed(total, result, 0),
        TypeKind::Decimal { scale, .. } => ExactSum::<Decimal128Type>::boxed(total, result, *scale),
        _ => Box::new(FloatSum { cells: Cells::default(), total, is_single: result == TypeKind::Float }),
    }
}

/// Adds in 128 bits, so that only a result can overflow its type, not a sum on the way to an average.
struct ExactSum<T> {
    cells: Cells<ExactCell>,
    total: Total,
    result: TypeKind,
    input_scale: u8,
    input: PhantomData<fn(T)>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(8))]
struct ExactCell {
    sum: i128,
    count: i64,
}

impl ExactCell {
    /// Returns whether the sum overflowed.
    #[inline]
    fn add(&mut self, value: i128, count: i64) -> bool {
        let (sum, overflowed) = self.sum.overflowing_add(value);
        *self = Self { sum, count: self.count + count };
        overflowed
    }
}

impl<T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>> ExactSum<T> {
    fn boxed(total: Total, result: TypeKind, input_scale: u8) -> Box<dyn Accumulator> {
        Box::new(Self { cells: Cells::default(), total, result, input_scale, input: PhantomData })
    }

    fn value(&self, ExactCell { sum, count }: ExactCell) -> Option<T::Native> {
        let value = match (self.total, &self.result) {
            (Total::Sum, _) => sum,
            (Total::Average, TypeKind::Decimal { scale, .. }) => mean(sum, count, scale - self.input_scale)?,
            (Total::Average, _) => sum / i128::from(count),
        };
        T::Native::try_from(value).ok().filter(|_| value.unsigned_abs() < 10_u128.pow(38))
    }

    fn overflow(&self) -> Error {
        let wider = if self.result.is_integer() { "BIGINT or DECIMAL(38, 0)" } else { "DOUBLE" };
        Error::user(format!("the result does not fit {}", self.result))
            .with_hint(format!("CAST the argument to a wider type, such as {wider}"))
    }
}

/// `sum / count` with `extra_digits` more decimals, rounded half away from zero.
fn mean(sum: i128, count: i64, extra_digits: u8) -> Option<i128> {
    let scaled = i256::from_i128(sum) * i256::from_i128(10_i128.pow(extra_digits.into()));
    let half = i256::from_i128(i128::from(count.abs() / 2) * sum.signum());
    ((scaled + half) / i256::from(count)).to_i128()
}

impl<T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>> Accumulator for ExactSum<T> {
    keeps_cells!();

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        let (cells, values) = (&mut self.cells.0[..], &arguments[0].as_primitive::<T>().values()[..]);
        let mut overflowed = false;
        rows.for_each(|row, cell, weight| {
            let value: i128 = values[row].into();
            overflowed |= cells[cell].add(if weight < 0 { -value } else { value }, weight);
        });
        if overflowed { Err(self.overflow()) } else { Ok(()) }
    }

    fn partials(&self, slots: &[Slot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        let sums = Decimal128Array::from_iter_values(self.cells.at(slots).map(|cell| cell.sum));
        Ok(vec![
            ("sum", Arc::new(sums.with_precision_and_scale(38, self.input_scale.cast_signed())?)),
            ("count", Arc::new(Int64Array::from_iter_values(self.cells.at(slots).map(|cell| cell.count)))),
        ])
    }

    fn merge(&mut self, slots: &[Slot], partials: &[ArrayRef]) -> Result<()> {
        let (sums, counts) =
            (partials[0].as_primitive::<Decimal128Type>(), partials[1].as_primitive::<Int64Type>());
        let mut overflowed = false;
        for (row, &slot) in slots.iter().enumerate() {
            overflowed |= self.cells.0[slot as usize].add(sums.value(row), counts.value(row));
        }
        if overflowed { Err(self.overflow()) } else { Ok(()) }
    }

    fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        let mut values = PrimitiveArray::<T>::builder(slots.len()).with_data_type(self.result.arrow());
        for &cell in self.cells.at(slots) {
            let value = (cell.count != 0).then(|| self.value(cell).ok_or_else(|| self.overflow()));
            values.append_option(value.transpose()?);
        }
        Ok(Arc::new(values.finish()))
    }
}

struct FloatSum {
    cells: Cells<FloatCell>,
    total: Total,
    is_single: bool,
}

#[derive(Clone, Copy, Default)]
struct FloatCell {
    sum: f64,
    count: i64,
}

impl FloatCell {
    #[inline]
    fn add(&mut self, value: f64, count: i64) {
        self.count += count;
        // What rounding left of the values taken back must not colour the next one.
        self.sum = if self.count == 0 { 0.0 } else { self.sum + value };
    }
}

impl Accumulator for FloatSum {
    keeps_cells!();

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        let values = match arguments[0].as_primitive_opt::<Float32Type>() {
            Some(singles) => singles.unary(f64::from),
            None => arguments[0].as_primitive::<Float64Type>().clone(),
        };
        rows.for_each(|row, cell, weight| self.cells.0[cell].add(values.value(row) * weight as f64, weight));
        Ok(())
    }

    fn partials(&self, slots: &[Slot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        Ok(vec![
            ("sum", Arc::new(Float64Array::from_iter_values(self.cells.at(slots).map(|cell| cell.sum)))),
            ("count", Arc::new(Int64Array::from_iter_values(self.cells.at(slots).map(|cell| cell.count)))),
        ])
    }

    fn merge(&mut self, slots: &[Slot], partials: &[ArrayRef]) -> Result<()> {
        let (sums, counts) =
            (partials[0].as_primitive::<Float64Type>(), partials[1].as_primitive::<Int64Type>());
        for (row, &slot) in slots.iter().enumerate() {
            self.cells.0[slot as usize].add(sums.value(row), counts.value(row));
        }
        Ok(())
    }

    fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        let divisor = |count| if self.total == Total::Average { count as f64 } else { 1.0 };
        let value = |&FloatCell { sum, count }| (count != 0).then(|| sum / divisor(count));
        let values: Float64Array = self.cells.at(slots).map(value).collect();
        Ok(if self.is_single {
            Arc::new(values.unary::<_, Float32Type>(|value| value as f32))
        } else {
            Arc::new(values)
        })
    }
}
