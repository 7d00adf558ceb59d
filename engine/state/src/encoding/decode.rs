//! Decodes the key encoding back into columns.

use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::types::{
    Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    UInt16Type,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, ListArray, NullArray, PrimitiveArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};
use freshet_core::{Error, Result};

use super::{END_OF_BYTES, ESCAPED_ZERO, NULL, PRESENT, Sortable};
use crate::file::STATE;

/// Decodes `rows`, each of which an [`Encoder`](super::Encoder) produced from columns of these `types`.
pub fn decode<'a>(types: &[DataType], rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
    let mut rests: Vec<_> = rows.into_iter().collect();
    types.iter().map(|ty| next_column(ty, &mut rests)).collect()
}

/// Takes one value from the front of each row.
fn next_column(ty: &DataType, rests: &mut [&[u8]]) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(rests.len());
    for rest in rests {
        values.push(take_value(ty, rest)?);
    }
    Ok(match ty {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => {
            Arc::new(values.iter().map(|value| value.map(|v| v[0] == 1)).collect::<BooleanArray>())
        }
        DataType::Int8 => numbers::<Int8Type, _>(ty, &values),
        DataType::Int16 => numbers::<Int16Type, _>(ty, &values),
        DataType::Int32 => numbers::<Int32Type, _>(ty, &values),
        DataType::Int64 => numbers::<Int64Type, _>(ty, &values),
        DataType::Decimal128(..) => numbers::<Decimal128Type, _>(ty, &values),
        DataType::Decimal256(..) => numbers::<Decimal256Type, _>(ty, &values),
        DataType::UInt16 => numbers::<UInt16Type, _>(ty, &values),
        DataType::Float32 => numbers::<Float32Type, _>(ty, &values),
        DataType::Float64 => numbers::<Float64Type, _>(ty, &values),
        DataType::Utf8View => Arc::new(bytes(&values).to_string_view()?),
        DataType::BinaryView => Arc::new(bytes(&values)),
        DataType::List(item) => lists(item, &values)?,
        DataType::Struct(fields) => structs(fields, &values)?,
        other => unreachable!("no SQL type or accumulator is held as {other}"),
    })
}

/// Takes the first value off `rest`, and returns its bytes without the leading NULL marker. An exhausted row
/// reads as NULL, which is the right value for the fields of a NULL struct.
fn take_value<'a>(ty: &DataType, rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    if rest.split_off_first().is_none_or(|&mark| mark == NULL) {
        return Ok(None);
    }
    let whole = *rest;
    match ty {
        DataType::Utf8View | DataType::BinaryView => {
            let end = memchr::memchr_iter(0, whole).find(|&zero| whole[zero..].starts_with(&END_OF_BYTES));
            *rest = &whole[end.ok_or_else(damaged)? + END_OF_BYTES.len()..];
        }
        DataType::List(item) => {
            while rest.split_off_first() == Some(&PRESENT) {
                take_value(item.data_type(), rest)?;
            }
        }
        DataType::Struct(fields) => {
            fields.iter().try_for_each(|field| take_value(field.data_type(), rest).map(drop))?
        }
        fixed => *rest = whole.get(fixed.primitive_width().unwrap_or(1)..).ok_or_else(damaged)?,
    }
    Ok(Some(&whole[..whole.len() - rest.len()]))
}

#[cold]
fn damaged() -> Error {
    STATE.damaged()
}

fn numbers<T, const N: usize>(ty: &DataType, values: &[Option<&[u8]>]) -> ArrayRef
where
    T: ArrowPrimitiveType<Native: Sortable<N>>,
{
    let number =
        |value: &Option<&[u8]>| value.and_then(|v| v.first_chunk().copied()).map(T::Native::from_sortable);
    Arc::new(values.iter().map(number).collect::<PrimitiveArray<T>>().with_data_type(ty.clone()))
}

fn bytes(values: &[Option<&[u8]>]) -> BinaryViewArray {
    let mut builder = BinaryViewBuilder::with_capacity(values.len());
    let mut plain = Vec::new();
    for value in values {
        builder.append_option(value.map(|value| {
            let mut rest = &value[..value.len() - END_OF_BYTES.len()];
            plain.clear();
            while let Some(zero) = memchr::memchr(0, rest) {
                plain.extend_from_slice(&rest[..=zero]);
                rest = &rest[zero + ESCAPED_ZERO.len()..];
            }
            plain.extend_from_slice(rest);
            &plain
        }));
    }
    builder.finish()
}

fn lists(item: &FieldRef, values: &[Option<&[u8]>]) -> Result<ArrayRef> {
    let mut items = Vec::new();
    let offsets = OffsetBuffer::from_lengths(values.iter().map(|value| {
        let (mut rest, before) = (value.unwrap_or_default(), items.len());
        while rest.split_off_first() == Some(&PRESENT) {
            items.push(rest);
            // This cannot fail, because the whole list has already been parsed once.
            _ = take_value(item.data_type(), &mut rest);
        }
        items.len() - before
    }));
    let items = next_column(item.data_type(), &mut items)?;
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, Some(presence(values)))?))
}

fn structs(fields: &Fields, values: &[Option<&[u8]>]) -> Result<ArrayRef> {
    let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
    let children = decode(&types, values.iter().map(|value| value.unwrap_or_default()))?;
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        children,
        Some(presence(values)),
        values.len(),
    )?))
}

fn presence(values: &[Option<&[u8]>]) -> NullBuffer {
    values.iter().map(Option::is_some).collect()
}
