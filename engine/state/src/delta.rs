//! Changes to a table of keyed state, as a checkpoint stores them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt16Type;
use arrow_array::{ArrayRef, BooleanArray, LargeBinaryArray, RecordBatch, UInt16Array, new_null_array};
use arrow_schema::{FieldRef, SchemaRef};
use arrow_select::filter::filter_record_batch;
use freshet_core::{Error, Result};

use crate::expiry::WRITTEN;
use crate::{KeyGroup, trim};

/// Stored values under a name that says what they mean, by which a restore finds them.
pub type Column = (String, ArrayRef);

/// Some keys with their latest values, or some keys that are gone: never both.
#[derive(Clone, Debug)]
pub struct Delta(pub(crate) RecordBatch);

const GROUP: usize = 0;
const KEY: usize = 1;
const REMOVED: usize = 2;

impl Delta {
    pub(crate) const MAX_ROWS: usize = 1 << 16;

    pub(crate) fn upserts(
        keys: impl Iterator<Item = (KeyGroup, impl AsRef<[u8]>)>,
        values: Vec<Column>,
    ) -> Result<Self> {
        Self::new(keys, false, values)
    }

    /// `shape` is the table's columns, with no rows: every delta in a file has the same schema.
    pub(crate) fn removals(
        keys: impl ExactSizeIterator<Item = (KeyGroup, impl AsRef<[u8]>)>,
        shape: Vec<Column>,
    ) -> Result<Self> {
        let blank = |(name, column): Column| (name, new_null_array(column.data_type(), keys.len()));
        let values = shape.into_iter().map(blank).collect();
        Self::new(keys, true, values)
    }

    fn new(
        keys: impl Iterator<Item = (KeyGroup, impl AsRef<[u8]>)>,
        removed: bool,
        values: Vec<Column>,
    ) -> Result<Self> {
        let (groups, keys): (Vec<u16>, Vec<_>) = keys.map(|(group, key)| (group.0, key)).unzip();
        let removed = BooleanArray::from(vec![removed; keys.len()]);
        let fixed: [Column; 3] = [
            ("$key_group".into(), Arc::new(UInt16Array::from(groups))),
            ("$key".into(), Arc::new(LargeBinaryArray::from_iter_values(keys))),
            ("$removed".into(), Arc::new(removed)),
        ];
        let columns = fixed.into_iter().chain(values).map(|(name, column)| (name, column, true));
        Ok(Self(RecordBatch::try_from_iter_with_nullable(columns)?))
    }

    pub fn rows(&self) -> usize {
        self.0.num_rows()
    }

    pub fn is_removals(&self) -> bool {
        self.0.column(REMOVED).as_boolean().iter().next() == Some(Some(true))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = (KeyGroup, &[u8])> {
        let groups = self.0.column(GROUP).as_primitive::<UInt16Type>().values();
        let keys = self.0.column(KEY).as_binary::<i64>();
        groups.iter().enumerate().map(|(row, &group)| (KeyGroup(group), keys.value(row)))
    }

    /// The stored values that have the name and type of `wanted`.
    pub fn column(&self, (name, like): &Column) -> Result<ArrayRef> {
        let stored = self.0.column_by_name(name).filter(|stored| stored.data_type() == like.data_type());
        stored.cloned().ok_or_else(|| {
            Error::user(format!("the checkpoint has no state for {name}"))
                .with_hint("undo the change to the job, or start it anew with --fresh")
        })
    }

    /// With no text in its buffers but its own, since a file holds those whole.
    pub(crate) fn trimmed(&self) -> Result<RecordBatch> {
        let columns = self.0.columns().chunks(1).map(trim).collect::<Result<Vec<_>>>()?;
        Ok(RecordBatch::try_new(self.0.schema(), columns.concat())?)
    }

    /// With the columns of `schema`. Deltas from before a change to the job may have more, have them in another
    /// order, or lack the stamps of a TTL.
    pub(crate) fn conform(&self, schema: SchemaRef) -> Result<Self> {
        let column = |field: &FieldRef| match self.0.schema_ref().index_of(field.name()) {
            Err(_) if field.name() == WRITTEN => Ok(new_null_array(field.data_type(), self.rows())),
            found => found.map(|position| self.0.column(position).clone()),
        };
        let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
        Ok(Self(RecordBatch::try_new(schema, columns)?))
    }

    pub(crate) fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        Ok(Self(filter_record_batch(&self.0, keep)?))
    }

    pub(crate) fn within(&self, groups: &Range<KeyGroup>) -> Result<Self> {
        self.filter(&self.keys().map(|(group, _)| Some(groups.contains(&group))).collect())
    }
}
