//! Encodes the rows of columns in the key encoding.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    UInt16Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, BinaryViewArray, BooleanArray, StringViewArray,
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{END_OF_BYTES, ESCAPED_ZERO, NULL, PRESENT, Sortable};

/// Encodes any row of some columns. Their types are dispatched on once, when it is created.
pub struct Encoder<'a>(Vec<Column<'a>>);

#[derive(Clone, Copy, PartialEq)]
enum Zeros {
    Distinct,
    Equal,
}

struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(&'a BooleanArray),
    /// Most numbers are these, so they are spared the indirect call.
    Int64(Slice<'a, i64, 8>),
    Numbers(Box<dyn Numbers + 'a>),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    List(&'a [i32], Encoder<'a>),
    Struct(Encoder<'a>),
}

impl<'a> Encoder<'a> {
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self::with(columns, Zeros::Distinct)
    }

    /// For `ORDER BY`, in which `-0.0` ties with `0.0`. These bytes are only compared, and never stored.
    pub fn for_ordering(columns: &'a [ArrayRef]) -> Self {
        Self::with(columns, Zeros::Equal)
    }

    fn with(columns: &'a [ArrayRef], zeros: Zeros) -> Self {
        Self(columns.iter().map(|column| Column::new(column, zeros)).collect())
    }

    pub fn append(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            column.append(row, out);
        }
    }

    /// Reads a byte of each of a row's plain values, to bring them into the processor's cache. The result means nothing.
    #[inline]
    pub(crate) fn touch(&self, row: usize) -> u8 {
        let ends = |bytes: &[u8]| bytes.first().zip(bytes.last()).map_or(0, |(first, last)| first ^ last);
        let touch = |column: &Column| match &column.values {
            Values::Int64(numbers) => numbers.touch(row),
            Values::Numbers(numbers) => numbers.touch(row),
            Values::Text(values) => ends(values.value(row).as_bytes()),
            Values::Bytes(values) => ends(values.value(row)),
            Values::Null | Values::Boolean(_) | Values::List(..) | Values::Struct(_) => 0,
        };
        self.0.iter().fold(0, |sum, column| sum ^ touch(column))
    }

    /// Encodes all rows, one column at a time. Each row has `stride` bytes of `out`, and is written at
    /// `offset` within them. The rows must have a fixed [`Self::width`].
    pub fn write_spaced(&self, out: &mut [u8], mut offset: usize, stride: usize) {
        for column in &self.0 {
            let numbers = column.plain_numbers().expect("rows of one width");
            numbers.write_spaced(out, offset, stride);
            offset += numbers.width();
        }
    }

    /// The length of each row, if all its columns are numbers with no NULL.
    pub fn width(&self) -> Option<usize> {
        self.0.iter().map(|column| Some(column.plain_numbers()?.width())).sum()
    }
}

impl<'a> Column<'a> {
    fn new(array: &'a ArrayRef, zeros: Zeros) -> Self {
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => numbers::<Int8Type, _>(array),
            DataType::Int16 => numbers::<Int16Type, _>(array),
            DataType::Int32 => numbers::<Int32Type, _>(array),
            DataType::Int64 => {
                Values::Int64(Slice(Cow::Borrowed(array.as_primitive::<Int64Type>().values())))
            }
            DataType::Decimal128(..) => numbers::<Decimal128Type, _>(array),
            DataType::Decimal256(..) => numbers::<Decimal256Type, _>(array),
            DataType::UInt16 => numbers::<UInt16Type, _>(array),
            DataType::Float32 if zeros == Zeros::Equal => without_negative_zero::<Float32Type, _>(array),
            DataType::Float64 if zeros == Zeros::Equal => without_negative_zero::<Float64Type, _>(array),
            DataType::Float32 => numbers::<Float32Type, _>(array),
            DataType::Float64 => numbers::<Float64Type, _>(array),
            DataType::Utf8View => Values::Text(array.as_string_view()),
            DataType::BinaryView => Values::Bytes(array.as_binary_view()),
            DataType::List(_) => {
                let list = array.as_list();
                Values::List(list.value_offsets(), Encoder::with(std::slice::from_ref(list.values()), zeros))
            }
            DataType::Struct(_) => Values::Struct(Encoder::with(array.as_struct().columns(), zeros)),
            other => unreachable!("no SQL type or accumulator is held as {other}"),
        };
        Self { nulls: array.nulls(), values }
    }

    fn plain_numbers(&self) -> Option<&dyn Numbers> {
        let numbers: &dyn Numbers = match &self.values {
            Values::Int64(numbers) => numbers,
            Values::Numbers(numbers) => &**numbers,
            _ => return None,
        };
        self.nulls.is_none_or(|nulls| nulls.null_count() == 0).then_some(numbers)
    }

    #[inline]
    fn append(&self, row: usize, out: &mut Vec<u8>) {
        if matches!(self.values, Values::Null) || self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return out.push(NULL);
        }
        out.push(PRESENT);
        match &self.values {
            Values::Null => {}
            Values::Boolean(values) => out.push(values.value(row).into()),
            Values::Int64(numbers) => numbers.append(row, out),
            Values::Numbers(numbers) => numbers.append(row, out),
            Values::Text(values) => append_bytes(values.value(row).as_bytes(), out),
            Values::Bytes(values) => append_bytes(values.value(row), out),
            Values::List(offsets, items) => {
                for item in offsets[row]..offsets[row + 1] {
                    out.push(PRESENT);
                    items.append(item as usize, out);
                }
                out.push(NULL);
            }
            Values::Struct(fields) => fields.append(row, out),
        }
    }
}

trait Numbers {
    /// The encoded width of a value, including the byte that marks it as not NULL.
    fn width(&self) -> usize;

    fn append(&self, row: usize, out: &mut Vec<u8>);

    fn touch(&self, row: usize) -> u8;

    fn write_spaced(&self, out: &mut [u8], offset: usize, stride: usize);
}

struct Slice<'a, T: Clone, const N: usize>(Cow<'a, [T]>);

fn numbers<T: ArrowPrimitiveType<Native: Sortable<N>>, const N: usize>(array: &ArrayRef) -> Values<'_> {
    Values::Numbers(Box::new(Slice::<_, N>(Cow::Borrowed(&array.as_primitive::<T>().values()[..]))))
}

fn without_negative_zero<T: ArrowPrimitiveType<Native: Sortable<N>>, const N: usize>(
    array: &ArrayRef,
) -> Values<'_> {
    // Adding zero turns -0.0 into 0.0, and leaves every other number as it is.
    let numbers =
        array.as_primitive::<T>().values().iter().map(|number| number.add_wrapping(T::Native::ZERO));
    Values::Numbers(Box::new(Slice::<_, N>(numbers.collect())))
}

impl<T: Sortable<N>, const N: usize> Numbers for Slice<'_, T, N> {
    fn width(&self) -> usize {
        1 + N
    }

    #[inline]
    fn append(&self, row: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0[row].to_sortable());
    }

    #[inline]
    fn touch(&self, row: usize) -> u8 {
        self.0[row].to_sortable()[0]
    }

    fn write_spaced(&self, out: &mut [u8], offset: usize, stride: usize) {
        for (row, value) in out.chunks_exact_mut(stride).zip(&*self.0) {
            row[offset] = PRESENT;
            row[offset + 1..][..N].copy_from_slice(&value.to_sortable());
        }
    }
}

#[inline]
fn append_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(zero) = memchr::memchr(0, bytes) {
        out.extend_from_slice(&bytes[..zero]);
        out.extend_from_slice(&ESCAPED_ZERO);
        bytes = &bytes[zero + 1..];
    }
    out.extend_from_slice(bytes);
    out.extend_from_slice(&END_OF_BYTES);
}
