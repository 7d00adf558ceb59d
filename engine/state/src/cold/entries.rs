//! The entries in cold records. An entry is one row of a delta: its key if the table is one of keys, and then its
//! values in the key [`encoding`]. Its [`Shape`] says which table and columns those are.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::new_null_array;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use freshet_core::{BATCH_ROWS, Result, unless_it_panics};

use super::file::{COLD, ColdFile};
use super::record::{Record, take_entry, take_sized};
use crate::delta::{COPIED, EntryKeys, Origin, hash_column};
use crate::rows::StoredRowKey;
use crate::{Column, Delta, KeyHash, encoding};

/// An Arrow schema of the values, with the name and the kind of the table as its metadata. A table can have
/// several shapes, since its columns may change when a job is edited.
#[derive(Clone, PartialEq)]
pub(super) struct Shape(Schema);

const TABLE: &str = "table";
/// Present if the entries are rows of a row store.
const ROWS: &str = "rows";

impl Shape {
    pub fn new(table: &str, names_rows: bool, values: &[Column]) -> Self {
        let fields = values.iter().map(|(name, column)| Field::new(name, column.data_type().clone(), true));
        let metadata = [(TABLE, table)].into_iter().chain(names_rows.then_some((ROWS, "")));
        let metadata: HashMap<_, _> =
            metadata.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self(Schema::new(fields.collect::<Vec<_>>()).with_metadata(metadata))
    }
}

/// The shapes that a family's files use, by number.
#[derive(Clone, Default)]
pub(super) struct Shapes(Vec<Shape>);

impl Shapes {
    pub fn add(&mut self, shape: Shape) -> usize {
        self.0.iter().position(|known| *known == shape).unwrap_or_else(|| {
            self.0.push(shape);
            self.0.len() - 1
        })
    }

    pub fn add_stored(&mut self, stored: &[u8]) -> Result<usize> {
        let schema = unless_it_panics(|| Some(StreamReader::try_new(stored, None).ok()?.schema())).flatten();
        let schema = schema.filter(|schema| schema.metadata().contains_key(TABLE));
        Ok(self.add(Shape((*schema.ok_or_else(|| COLD.damaged())?).clone())))
    }

    /// Each shape as an Arrow IPC stream without batches.
    pub fn to_stored(&self) -> Result<Vec<Vec<u8>>> {
        self.0.iter().map(|shape| Ok(StreamWriter::try_new(Vec::new(), &shape.0)?.into_inner()?)).collect()
    }
}

/// Calls `visit` with each entry of a record of `file`, and the number that its family has for the entry's shape.
#[inline]
pub(super) fn for_each_entry(
    record: &Record,
    file: &ColdFile,
    mut visit: impl FnMut(usize, &[u8]),
) -> Result<()> {
    let mut rest = record.entries;
    while !rest.is_empty() {
        let (shape, entry) = take_entry(&mut rest)?;
        visit(*file.shape_numbers.get(shape).ok_or_else(|| COLD.damaged())?, entry);
    }
    Ok(())
}

/// Gathers entries, and decodes them into deltas.
#[derive(Default)]
pub(super) struct Collector {
    bytes: Vec<u8>,
    /// Indexed by shape number.
    by_shape: Vec<Vec<Collected>>,
    /// The arrival number of the next entry. It is all that a row's order among the rows of its key rests on.
    pub next_arrival: u64,
}

struct Collected {
    hash: KeyHash,
    arrival: u64,
    bytes: Range<usize>,
}

impl Collector {
    pub fn add(&mut self, record: &Record, file: &ColdFile) -> Result<()> {
        for_each_entry(record, file, |shape, entry| {
            if self.by_shape.len() <= shape {
                self.by_shape.resize_with(shape + 1, Vec::new);
            }
            let bytes = self.bytes.len()..self.bytes.len() + entry.len();
            self.bytes.extend_from_slice(entry);
            self.by_shape[shape].push(Collected {
                hash: KeyHash(record.hash),
                arrival: self.next_arrival,
                bytes,
            });
            self.next_arrival += 1;
        })
    }

    /// About what the entries will take in memory, where each also needs its place in an index.
    pub fn memory_bytes(&self) -> usize {
        const INDEX_BYTES_PER_ENTRY: usize = 48;
        self.bytes.len() + self.by_shape.iter().map(Vec::len).sum::<usize>() * INDEX_BYTES_PER_ENTRY
    }

    pub fn into_deltas(self, shapes: &Shapes, origin: Origin) -> Result<Vec<(String, Delta)>> {
        let mut deltas = Vec::new();
        for (Shape(schema), entries) in shapes.0.iter().zip(&self.by_shape) {
            for entries in entries.chunks(BATCH_ROWS) {
                deltas.push((schema.metadata()[TABLE].clone(), self.decode(schema, entries, origin)?));
            }
        }
        Ok(deltas)
    }

    fn decode(&self, schema: &Schema, entries: &[Collected], origin: Origin) -> Result<Delta> {
        let mut rests: Vec<_> = entries.iter().map(|entry| &self.bytes[entry.bytes.clone()]).collect();
        let names = if schema.metadata().contains_key(ROWS) {
            StoredRowKey::all(
                entries.iter().map(|entry| StoredRowKey::new(entry.arrival, entry.hash.group())),
            )
        } else {
            let keys = rests.iter_mut().map(take_sized).collect::<Result<Vec<_>>>()?;
            EntryKeys::of_keys(entries.iter().map(|entry| entry.hash.group()).zip(keys))
        };
        let types: Vec<_> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let values =
            schema.fields().iter().map(|field| field.name().clone()).zip(encoding::decode(&types, rests)?);
        let marker = match origin {
            Origin::Checkpoint => None,
            Origin::Moved => Some(hash_column(entries.iter().map(|entry| entry.hash))),
            Origin::Copied => Some((COPIED.to_owned(), new_null_array(&DataType::Null, entries.len()))),
        };
        Delta::upserts(names, values.chain(marker).collect())
    }
}
