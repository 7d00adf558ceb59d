//! Changes to a table of keyed state, as a checkpoint stores them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt16Type, UInt64Type};
use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, LargeBinaryArray, RecordBatch, UInt16Array, UInt64Array,
};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::DataType;
use arrow_select::filter::filter_record_batch;
use freshet_core::{Error, Result};

use crate::footprint::used_bytes;
use crate::{KeyGroup, KeyHash, trim};

/// A stored column. A restore finds it by its name, which should therefore describe its meaning.
pub type Column = (String, ArrayRef);

/// Which entries of a table are taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those that have changed since the last checkpoint.
    Changed,
    /// All those of the key groups from `first` up to `end`, so that they can move to the cold tier or to another
    /// instance of the operator. Their deltas are [moving](Delta::is_moving). The table cannot be checkpointed afterwards.
    Groups { first: KeyGroup, end: KeyGroup },
}

impl Scope {
    pub const ALL: Self = Self::Groups { first: KeyGroup(0), end: KeyGroup(KeyGroup::COUNT as u16) };

    /// Whether it takes an entry. `group` is asked only if that matters.
    #[inline]
    pub fn takes(self, is_changed: bool, group: impl FnOnce() -> KeyGroup) -> bool {
        match self {
            Self::Changed => is_changed,
            Self::Groups { first, end } => (first..end).contains(&group()),
        }
    }
}

/// The changes to one table since the last checkpoint.
#[derive(Clone)]
pub struct Changes {
    /// Removals come first, since a key may have been removed and added again.
    pub deltas: Vec<Delta>,
    /// The number of keys that the table has now. Any further entries in its files are obsolete.
    pub entries: usize,
}

/// Either some keys with their latest values, or some keys that have been removed, but never both.
#[derive(Clone, Debug)]
pub struct Delta(pub(crate) RecordBatch);

/// The keys of a delta's entries, with their key groups.
pub(crate) struct EntryKeys {
    groups: Vec<u16>,
    keys: ArrayRef,
}

const GROUP: usize = 0;
const KEY: usize = 1;
const REMOVED: usize = 2;
/// The last column of a moving delta, with the [`KeyHash`] of each entry's key.
pub(crate) const HASH: &str = "$hash";
/// It takes the place of that column in a delta of copies.
pub(crate) const COPIED: &str = "$copied";

/// Where a delta comes from, which says how the table that restores it must treat its entries.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// They are in the table's checkpoint files.
    Checkpoint,
    /// They have left the cold tier, or another instance of the operator, and so count as new.
    Moved,
    /// They stay in the cold tier, and never change. They are left out of checkpoints and of spills.
    Copied,
}

pub(crate) fn hash_column(hashes: impl Iterator<Item = KeyHash>) -> Column {
    (HASH.to_owned(), Arc::new(UInt64Array::from_iter_values(hashes.map(|hash| hash.0))))
}

impl EntryKeys {
    pub fn of_keys(keys: impl Iterator<Item = (KeyGroup, impl AsRef<[u8]>)>) -> Self {
        let (groups, keys): (Vec<u16>, Vec<_>) = keys.map(|(group, key)| (group.0, key)).unzip();
        Self { groups, keys: Arc::new(LargeBinaryArray::from_iter_values(keys)) }
    }

    /// The keys are the numbers' big-endian bytes.
    pub fn of_numbers(numbers: impl Iterator<Item = (KeyGroup, u64)>) -> Self {
        let (groups, keys): (Vec<u16>, Vec<_>) = numbers.map(|(group, key)| (group.0, key.to_be())).unzip();
        let keys = FixedSizeBinaryArray::new(size_of::<u64>() as i32, Buffer::from_vec(keys), None);
        Self { groups, keys: Arc::new(keys) }
    }
}

impl Changes {
    /// About the memory that the deltas hold beside their table's. Those of a row store mostly share its arrays.
    pub fn copied_bytes(&self) -> usize {
        self.deltas.iter().filter(|delta| !delta.names_rows()).map(Delta::bytes).sum()
    }

    /// Stores the same values under each of `groups`. This is for facts about a subtask's whole state, which
    /// every subtask can then find after a rescale. Each column must have one value for each group.
    pub fn of_groups(scope: Scope, groups: Range<KeyGroup>, mut values: Vec<Column>) -> Result<Self> {
        let groups = groups.start.0..groups.end.0;
        if scope != Scope::Changed {
            values.push(hash_column(groups.clone().map(|group| KeyHash::first_of(KeyGroup(group)))));
        }
        let names = EntryKeys::of_numbers(groups.clone().map(|group| (KeyGroup(group), group.into())));
        Ok(Self { deltas: vec![Delta::upserts(names, values)?], entries: groups.len() })
    }
}

impl Delta {
    pub(crate) const MAX_ROWS: usize = 1 << 14;

    pub(crate) fn upserts(names: EntryKeys, values: Vec<Column>) -> Result<Self> {
        Self::new(BooleanBuffer::new_unset(names.groups.len()), names, values)
    }

    pub(crate) fn removals(names: EntryKeys) -> Result<Self> {
        Self::new(BooleanBuffer::new_set(names.groups.len()), names, Vec::new())
    }

    fn new(
        removed: BooleanBuffer,
        EntryKeys { groups, keys }: EntryKeys,
        values: Vec<Column>,
    ) -> Result<Self> {
        let fixed: [Column; 3] = [
            ("$key_group".into(), Arc::new(UInt16Array::from(groups))),
            ("$key".into(), keys),
            ("$removed".into(), Arc::new(BooleanArray::new(removed, None))),
        ];
        let columns = fixed.into_iter().chain(values).map(|(name, column)| (name, column, true));
        Ok(Self(RecordBatch::try_from_iter_with_nullable(columns)?))
    }

    /// Returns `None` unless the batch begins with the columns that every delta has.
    pub(crate) fn from_stored(batch: RecordBatch) -> Option<Self> {
        let [group, key, removed] = batch.columns().first_chunk()?.each_ref().map(|own| own.data_type());
        let has_key = matches!(key, DataType::LargeBinary | DataType::FixedSizeBinary(8));
        (*group == DataType::UInt16 && has_key && *removed == DataType::Boolean).then_some(Self(batch))
    }

    pub fn rows(&self) -> usize {
        self.0.num_rows()
    }

    /// The approximate size of the delta in a file.
    pub(crate) fn bytes(&self) -> usize {
        self.0.columns().iter().map(used_bytes).sum()
    }

    pub fn is_within(&self, groups: &Range<KeyGroup>) -> bool {
        let own = self.0.column(GROUP).as_primitive::<UInt16Type>().values();
        own.iter().all(|&group| groups.contains(&KeyGroup(group)))
    }

    /// Whether its entries, or copies of them, are on their way between memory and the cold tier, and so are not in the checkpoint files of
    /// the table that restores them.
    pub fn is_moving(&self) -> bool {
        self.origin() != Origin::Checkpoint
    }

    pub(crate) fn origin(&self) -> Origin {
        match self.0.schema_ref().fields().last().map(|field| field.name().as_str()) {
            Some(HASH) => Origin::Moved,
            Some(COPIED) => Origin::Copied,
            _ => Origin::Checkpoint,
        }
    }

    /// The hash of each entry's key, if the delta is moving.
    pub(crate) fn hashes(&self) -> Option<&[u64]> {
        Some(self.0.column_by_name(HASH)?.as_primitive::<UInt64Type>().values())
    }

    /// The entries of one key hash. The delta must have been moved out of the cold tier.
    pub fn with_hash(&self, KeyHash(hash): KeyHash) -> Result<Self> {
        self.filter(&self.hashes().unwrap_or_default().iter().map(|&own| Some(own == hash)).collect())
    }

    /// Whether the delta lists removed keys. Such a delta has no value columns.
    pub fn is_removals(&self) -> bool {
        self.0.column(REMOVED).as_boolean().iter().next() == Some(Some(true))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = (KeyGroup, &[u8])> {
        let groups = self.0.column(GROUP).as_primitive::<UInt16Type>().values();
        let keys = self.0.column(KEY);
        let key = |row| match keys.as_fixed_size_binary_opt() {
            Some(numbers) => numbers.value(row),
            None => keys.as_binary::<i64>().value(row),
        };
        groups.iter().enumerate().map(move |(row, &group)| (KeyGroup(group), key(row)))
    }

    /// Whether its entries are rows of a [`RowStore`](crate::RowStore), and not keys of a [`KeyIndex`](crate::KeyIndex).
    pub(crate) fn names_rows(&self) -> bool {
        self.0.column(KEY).as_fixed_size_binary_opt().is_some()
    }

    /// The keys of a [`KeyIndex`](crate::KeyIndex), unless its entries are rows.
    pub(crate) fn encoded_keys(&self) -> Option<&LargeBinaryArray> {
        self.0.column(KEY).as_binary_opt()
    }

    pub(crate) fn names(&self) -> EntryKeys {
        let groups = self.0.column(GROUP).as_primitive::<UInt16Type>().values().to_vec();
        EntryKeys { groups, keys: self.0.column(KEY).clone() }
    }

    /// All the stored values.
    pub fn values(&self) -> Vec<Column> {
        let columns = self.0.schema_ref().fields().iter().zip(self.0.columns()).skip(REMOVED + 1);
        columns.map(|(field, column)| (field.name().clone(), column.clone())).collect()
    }

    /// Returns the stored column that has the same name and type as the given one.
    pub fn column(&self, (name, like): &Column) -> Result<ArrayRef> {
        let stored = self.0.column_by_name(name).filter(|stored| stored.data_type() == like.data_type());
        stored.cloned().ok_or_else(|| {
            Error::user(format!("the checkpoint has no state for {name}"))
                .with_hint("undo the change to the job, or start it anew with --fresh")
        })
    }

    /// Returns the delta without the string data of other rows in its buffers, since buffers are written to
    /// files whole.
    pub(crate) fn trimmed(&self) -> Result<Self> {
        let columns = self.0.columns().chunks(1).map(trim).collect::<Result<Vec<_>>>()?;
        Ok(Self(RecordBatch::try_new(self.0.schema(), columns.concat())?))
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        Ok(Self(filter_record_batch(&self.0, keep)?))
    }

    pub(crate) fn within(&self, groups: &Range<KeyGroup>) -> Result<Self> {
        self.filter(&self.keys().map(|(group, _)| Some(groups.contains(&group))).collect())
    }
}
