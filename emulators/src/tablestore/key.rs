//! Keys as bytes that sort as the service sorts keys.

use tablestore_client::proto::{PrimaryKeySchema, PrimaryKeyType};
use tablestore_client::{Cell, Error, Result, Value, code};

pub(super) type SortKey = Vec<u8>;

/// Fails unless the cells are the table's key columns, in order.
pub(super) fn sort_key(schema: &[PrimaryKeySchema], key: &[Cell]) -> Result<SortKey> {
    if schema.len() != key.len() || !schema.iter().zip(key).all(|(column, cell)| fits(column, cell)) {
        let columns: Vec<_> = schema
            .iter()
            .map(|column| format!("{} {}", column.name, column.r#type().as_str_name()))
            .collect();
        return Err(Error::service(
            400,
            code::INVALID_PK,
            format!("The table's key is ({}).", columns.join(", ")),
        ));
    }
    let mut out = Vec::with_capacity(key.iter().map(Cell::data_size).sum::<usize>() + 2 * key.len());
    for value in key.iter().filter_map(|cell| cell.value) {
        match value {
            Value::InfMin => out.push(0),
            Value::Integer(number) => out.extend([1].into_iter().chain((number ^ i64::MIN).to_be_bytes())),
            Value::String(text) => append_terminated(text.as_bytes(), &mut out),
            Value::Binary(bytes) => append_terminated(bytes, &mut out),
            _ => out.push(2),
        }
    }
    Ok(out)
}

/// Where a key falls among the partitions. As in the service, its first column alone decides.
pub(super) fn partition_hash(key: &[Cell]) -> u32 {
    let hash = |bytes: &[u8]| xxhash_rust::xxh3::xxh3_64(bytes) as u32;
    match key[0].value {
        Some(Value::Integer(number)) => hash(&number.to_le_bytes()),
        Some(Value::String(text)) => hash(text.as_bytes()),
        Some(Value::Binary(bytes)) => hash(bytes),
        _ => unreachable!("a stored key holds only values"),
    }
}

fn fits(column: &PrimaryKeySchema, cell: &Cell) -> bool {
    column.name == cell.name
        && match cell.value {
            Some(Value::Integer(_)) => column.r#type() == PrimaryKeyType::Integer,
            Some(Value::String(_)) => column.r#type() == PrimaryKeyType::String,
            Some(Value::Binary(_)) => column.r#type() == PrimaryKeyType::Binary,
            Some(Value::InfMin | Value::InfMax) => true,
            _ => false,
        }
}

/// Zeros are escaped, so that a value sorts before any longer one that it begins.
fn append_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(1);
    for &byte in bytes {
        out.push(byte);
        if byte == 0 {
            out.push(0xFF);
        }
    }
    out.extend([0, 0]);
}
