//! Rows as caches hold them: the join's keys, then its other columns, each a tag and a value with no padding.
//!
//! Values delimit themselves, so a row has a key exactly when it starts with that key's packed form.

use freshet_core::connector::{LookupRequest, Matches};
use freshet_core::{Batch, Error, Field, Result};
use serde::{Deserialize, Serialize};
use tablestore_client::proto::TableMeta;
use tablestore_client::{Row, Value};

use crate::columns::{Column, Values, row_name};

#[derive(Serialize, Deserialize)]
enum Packed<'a> {
    Null,
    Integer(i64),
    Double(f64),
    Boolean(bool),
    String(&'a str),
    Binary(&'a [u8]),
}

pub struct Packing {
    /// The keys first.
    pub columns: Vec<Column>,
    key_count: usize,
    /// For each column that the join reads, its position in `columns`.
    outputs: Vec<usize>,
}

impl Packing {
    pub fn new(fields: &[Field], request: &LookupRequest) -> Result<Self> {
        let mut positions = request.keys.clone();
        let mut place = |column: usize| {
            positions.iter().position(|&known| known == column).unwrap_or_else(|| {
                positions.push(column);
                positions.len() - 1
            })
        };
        let outputs = request.columns.iter().map(|&column| place(column)).collect();
        let columns = positions.iter().map(|&column| Column::new(&fields[column])).collect::<Result<_>>()?;
        Ok(Self { columns, key_count: request.keys.len(), outputs })
    }

    pub fn keys(&self) -> &[Column] {
        &self.columns[..self.key_count]
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub fn check_against(&self, table: &TableMeta) -> Result<()> {
        self.columns.iter().try_for_each(|column| column.check_against(table))
    }

    /// Adds a row of the table to `out`, and gives the length of its key.
    pub fn pack_row(&self, row: &Row, out: &mut Vec<u8>) -> Result<usize> {
        let (start, mut key_bytes) = (out.len(), 0);
        for (at, column) in self.columns.iter().enumerate() {
            pack(
                column.fit_whole(row.get(&column.name)).map_err(|error| error.within(row_name(&row.key)))?,
                out,
            )?;
            if at < self.key_count {
                key_bytes = out.len() - start;
            }
        }
        Ok(key_bytes)
    }

    pub fn key_values<'a>(&self, keys: &'a Batch) -> Vec<Values<'a>> {
        self.keys().iter().zip(keys.columns()).map(|(column, array)| column.values(array)).collect()
    }

    pub fn pack_keys(&self, keys: &Batch) -> Result<Vec<Vec<u8>>> {
        let columns = self.key_values(keys);
        let pack_key = |row| {
            let mut key = Vec::new();
            columns.iter().try_for_each(|values| pack(values(row), &mut key)).map(|()| key)
        };
        (0..keys.rows()).map(pack_key).collect()
    }

    /// Takes each row found with its key's position. Bytes may follow a row.
    pub fn matches<'a>(&self, found: impl Iterator<Item = (usize, &'a [u8])>) -> Result<Matches> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (key, mut rest) in found {
            keys.push(key as u32);
            for _ in &self.columns {
                values.push(unpack(&mut rest)?);
            }
        }
        let array =
            |&at: &usize| self.columns[at].array(values.chunks(self.columns.len()).map(|row| row[at]));
        Ok(Matches { rows: Batch::new(self.outputs.iter().map(array).collect(), keys.len()), keys })
    }
}

fn pack(value: Option<Value>, out: &mut Vec<u8>) -> Result<()> {
    let packed = match value {
        Some(Value::Integer(number)) => Packed::Integer(number),
        Some(Value::Double(number)) => Packed::Double(number),
        Some(Value::Boolean(flag)) => Packed::Boolean(flag),
        Some(Value::String(text)) => Packed::String(text),
        Some(Value::Binary(bytes)) => Packed::Binary(bytes),
        Some(Value::InfMin | Value::InfMax | Value::AutoIncrement) | None => Packed::Null,
    };
    *out = postcard::to_extend(&packed, std::mem::take(out)).map_err(broken)?;
    Ok(())
}

fn unpack<'a>(bytes: &mut &'a [u8]) -> Result<Option<Value<'a>>> {
    let packed;
    (packed, *bytes) = postcard::take_from_bytes(bytes).map_err(broken)?;
    Ok(match packed {
        Packed::Null => None,
        Packed::Integer(number) => Some(Value::Integer(number)),
        Packed::Double(number) => Some(Value::Double(number)),
        Packed::Boolean(flag) => Some(Value::Boolean(flag)),
        Packed::String(text) => Some(Value::String(text)),
        Packed::Binary(bytes) => Some(Value::Binary(bytes)),
    })
}

fn broken(error: postcard::Error) -> Error {
    Error::internal(format!("a cached row is damaged: {error}"))
}
