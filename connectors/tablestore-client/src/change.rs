//! Writes and keys, checked and encoded once so that they can be queued, batched and resent.

use bytes::{Bytes, BytesMut};

use crate::limits::{self, Footprint};
use crate::{CellOp, Operation, Result, Row, Value};

/// An unconditional put, update or delete of one row.
#[derive(Clone, Debug)]
pub struct Change {
    pub(crate) operation: Operation,
    pub(crate) row: Bytes,
    key_end: usize,
    data_size: usize,
    column_count: usize,
    pub(crate) has_auto_key: bool,
    increments: bool,
    pub(crate) may_repeat: bool,
}

impl Change {
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Lets it be sent again after an unknown outcome, although that may apply it twice.
    #[must_use]
    pub fn at_least_once(self) -> Self {
        Self { may_repeat: true, ..self }
    }

    /// The row, for [`Row::decode`].
    pub fn row(&self) -> &Bytes {
        &self.row
    }

    /// Bytes that are equal for changes to the same row; `None` if the service is to choose the key.
    pub fn key(&self) -> Option<&[u8]> {
        (!self.has_auto_key).then(|| self.given_key())
    }

    /// The key as it was given, with the placeholder of an auto-increment column.
    pub fn given_key(&self) -> &[u8] {
        &self.row[..self.key_end]
    }

    /// See [`Row::data_size`].
    pub fn data_size(&self) -> usize {
        self.data_size
    }

    /// Whether applying it twice does the same as applying it once.
    pub fn is_idempotent(&self) -> bool {
        !self.has_auto_key && !self.increments
    }
}

/// The whole key of one row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(crate) Bytes);

/// Makes changes and keys. It packs many into each allocation, which lives as long as any of them does.
#[derive(Debug, Default)]
pub struct Encoder {
    scratch: Vec<u8>,
    block: BytesMut,
}

impl Encoder {
    const BLOCK_BYTES: usize = 32 << 10;

    /// Fails, naming the column, if the service would refuse the row whatever the table.
    pub fn change(&mut self, operation: Operation, row: &Row) -> Result<Change> {
        let data_size = limits::check_change(operation, row)?;
        let (bytes, key_end) = self.encode(row, operation == Operation::Delete);
        Ok(Change {
            operation,
            row: bytes,
            key_end,
            data_size,
            column_count: row.columns.len(),
            has_auto_key: row.key.iter().any(|cell| cell.value == Some(Value::AutoIncrement)),
            may_repeat: false,
            increments: row.columns.iter().any(|cell| cell.op == Some(CellOp::Increment)),
        })
    }

    /// The key of a row that has no other columns.
    pub fn key(&mut self, row: &Row) -> Result<Key> {
        limits::check_key(&row.key, &[])?;
        crate::require!(row.columns.is_empty(), "a key to read holds no attribute columns");
        Ok(Key(self.encode(row, false).0))
    }

    fn encode(&mut self, row: &Row, delete_marker: bool) -> (Bytes, usize) {
        self.scratch.clear();
        let key_end = row.append_marked(delete_marker, &mut self.scratch);
        if self.block.capacity() < self.scratch.len() {
            self.block = BytesMut::with_capacity(self.scratch.len().max(Self::BLOCK_BYTES));
        }
        self.block.extend_from_slice(&self.scratch);
        (self.block.split().freeze(), key_end)
    }
}

/// How many of the leading changes go in one request: at most `max_rows`, within the service's limits on
/// rows and bytes, and stopping short of a repeated key. It is 0 only if there are none.
pub fn changes_that_fit<'a>(changes: impl IntoIterator<Item = &'a Change>, max_rows: usize) -> usize {
    let footprints = changes.into_iter().map(|change| Footprint {
        // The service may count the versions that it assigns.
        data_bytes: change.data_size + 8 * change.column_count,
        body_bytes: change.row.len() + 24,
        key: change.key(),
    });
    limits::rows_that_fit(footprints, max_rows)
}
