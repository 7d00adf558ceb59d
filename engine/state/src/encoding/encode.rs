//! From columns to bytes.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, StringViewArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{END_OF_BYTES, ESCAPED_ZERO, NULL, PRESENT, Sortable};

/// Columns whose types have been looked at once, ready to encode any of their rows.
pub struct Encoder<'a>(Vec<Column<'a>>);

struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(&'a BooleanArray),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Int128(&'a [i128]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    List(&'a [i32], Encoder<'a>),
    Struct(Encoder<'a>),
}

impl<'a> Encoder<'a> {
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self(columns.iter().map(Column::new).collect())
    }

    pub fn append(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            column.append(row, out);
        }
    }
}

impl<'a> Column<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => Values::Int8(array.as_primitive::<Int8Type>().values()),
            DataType::Int16 => Values::Int16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(..) => Values::Int128(array.as_primitive::<Decimal128Type>().values()),
            DataType::Float32 => Values::Float32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Values::Float64(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8View => Values::Text(array.as_string_view()),
            DataType::BinaryView => Values::Bytes(array.as_binary_view()),
            DataType::List(_) => {
                let list = array.as_list();
                Values::List(list.value_offsets(), Encoder::new(std::slice::from_ref(list.values())))
            }
            DataType::Struct(_) => Values::Struct(Encoder::new(array.as_struct().columns())),
            other => unreachable!("no SQL type is held as {other}"),
        };
        Self { nulls: array.nulls(), values }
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
            Values::Int8(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Int16(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Int32(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Int64(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Int128(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Float32(values) => out.extend_from_slice(&values[row].to_sortable()),
            Values::Float64(values) => out.extend_from_slice(&values[row].to_sortable()),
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
