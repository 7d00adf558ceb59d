//! The general storage for distinct values, with a hash table for each cell. It supports retractions and
//! arrival order.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Result, Type};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, RowCheckpointer, RowHandle, Scope};
use hashbrown::HashTable;

use super::value::{Value, tallied};
use super::{CellKey, DistinctValues, StoredValues, TallyUpdates, ValueCount};
use crate::layout::{Holds, StoredColumn, StoredTable};

struct Entry<V> {
    value: V,
    tally: i64,
    handle: RowHandle,
}

struct Set<V> {
    entries: HashTable<Entry<V>>,
    has_unsaved: bool,
}

impl<V: Value> Set<V> {
    /// Inserts an entry, and returns the number of bytes by which the set has grown.
    #[inline]
    fn insert(&mut self, entry: Entry<V>, hash: u64) -> usize {
        let (outside_bytes, table_bytes) = (entry.value.outside_bytes(), self.entries.allocation_size());
        self.has_unsaved |= entry.handle.is_changed();
        self.entries.insert_unique(hash, entry, |entry| V::hash(entry.value.borrow()));
        outside_bytes + self.entries.allocation_size() - table_bytes
    }
}

pub struct TalliedSets<V> {
    types: Vec<DataType>,
    tally: ValueCount,
    in_order: bool,
    sets: Vec<Set<V>>,
    checkpointer: RowCheckpointer,
    bytes: usize,
}

impl<V: Value> TalliedSets<V> {
    pub fn new(types: Vec<DataType>, tally: ValueCount, in_order: bool) -> Self {
        let values = types.iter().enumerate().map(|(place, ty)| (format!("value {place}"), ty.clone()));
        let checkpointer =
            RowCheckpointer::new(values.chain(["tally", "cell"].map(|name| (name.into(), DataType::Int64))));
        Self { types, tally, in_order, sets: Vec::new(), checkpointer, bytes: 0 }
    }

    /// Applies a mark to a value's tally, and returns the change as [`ValueCount`] defines it.
    #[inline]
    fn mark(&mut self, cell: KeySlot, value: &V::Borrowed, mark: i64) -> i64 {
        let (set, hash) = (&mut self.sets[cell as usize], V::hash(value));
        let Ok(mut held) = set.entries.find_entry(hash, |entry| entry.value.borrow() == value) else {
            let handle = self.checkpointer.add();
            self.bytes += set.insert(Entry { value: V::own(value), tally: mark, handle }, hash);
            return if self.tally == ValueCount::Readers { mark } else { (mark > 0).into() };
        };
        let entry = held.get_mut();
        let (tally, change) = match self.tally {
            ValueCount::Readers if mark & !entry.tally == 0 => return 0,
            ValueCount::Readers => (entry.tally | mark, mark & !entry.tally),
            ValueCount::Copies => {
                (entry.tally + mark, i64::from(entry.tally + mark > 0) - i64::from(entry.tally > 0))
            }
        };
        (entry.tally, set.has_unsaved) = (tally, true);
        entry.handle.change();
        if tally == 0 {
            self.checkpointer.remove(entry.handle);
            self.bytes -= held.remove().0.value.outside_bytes();
        }
        change
    }
}

impl<V: Value> DistinctValues for TalliedSets<V> {
    fn resize(&mut self, bound: usize) {
        self.sets.resize_with(bound, || Set { entries: HashTable::new(), has_unsaved: false });
    }

    fn clear(&mut self, cells: &[KeySlot]) {
        for &cell in cells {
            let entries = std::mem::take(&mut self.sets[cell as usize].entries);
            self.bytes -= entries.allocation_size();
            for entry in entries {
                self.bytes -= entry.value.outside_bytes();
                self.checkpointer.remove(entry.handle);
            }
        }
    }

    fn add(&mut self, rows: &TallyUpdates) -> (Vec<u32>, Vec<i64>) {
        rows.changes::<V>(|cell, value, mark| self.mark(cell, value, mark))
    }

    fn gather(&self, cells: &[KeySlot]) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (mut ends, mut entries) = (Vec::with_capacity(cells.len()), Vec::<&Entry<V>>::new());
        for &cell in cells {
            let start = entries.len();
            entries.extend(&self.sets[cell as usize].entries);
            if self.in_order {
                entries[start..].sort_unstable_by_key(|entry| entry.handle.arrival());
            }
            ends.push(entries.len());
        }
        Ok((ends, tallied(&self.types, entries.iter().map(|entry| (&entry.value, entry.tally)))?))
    }

    fn memory_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.sets[..]) + self.checkpointer.memory_bytes()
    }

    fn stored(&mut self) -> Option<&mut dyn StoredValues> {
        Some(self)
    }

    fn layout(&self, operands: &[Type]) -> Option<StoredTable> {
        let (role, readers) = match self.tally {
            ValueCount::Readers => ("values", Some(Holds::Readers)),
            ValueCount::Copies => ("counted values", None),
        };
        let values = operands
            .iter()
            .enumerate()
            .map(|(position, ty)| Holds::Operand { position, kind: ty.kind.clone() });
        let columns = StoredColumn::all(self.checkpointer.names(), values.chain(readers));
        Some(StoredTable { columns, ..StoredTable::plain(role) })
    }
}

impl<V: Value> StoredValues for TalliedSets<V> {
    fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
    ) -> Result<Changes> {
        let mut unsaved = (0..)
            .zip(&mut self.sets)
            .filter(|(cell, set)| {
                !set.entries.is_empty() && scope.takes(set.has_unsaved, || index.group(cell_key(*cell).0))
            })
            .flat_map(|(cell, set)| {
                set.has_unsaved = false;
                let cell_key = cell_key(cell);
                set.entries
                    .iter_mut()
                    .filter(|entry| entry.handle.is_in(scope))
                    .map(move |entry| (cell_key, entry))
            });
        loop {
            let (cell_keys, entries): (Vec<_>, Vec<_>) = unsaved.by_ref().take(BATCH_ROWS).unzip();
            if entries.is_empty() {
                return self.checkpointer.take_changes(scope);
            }
            let (keys, labels): (Vec<_>, Vec<_>) = cell_keys.into_iter().unzip();
            let mut columns = tallied(&self.types, entries.iter().map(|entry| (&entry.value, entry.tally)))?;
            columns.push(Arc::new(Int64Array::from(labels)));
            self.checkpointer.save(
                scope,
                index,
                columns,
                &keys,
                entries.into_iter().map(|entry| &mut entry.handle),
            )?;
        }
    }

    fn restore(&mut self, delta: &Delta) -> Result<()> {
        self.checkpointer.restore(delta)
    }

    fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(CellKey) -> KeySlot,
        visit: &mut dyn FnMut(&TallyUpdates) -> Result<()>,
    ) -> Result<()> {
        self.checkpointer.finish_restore(index, |columns, keys, handles| {
            let (values, rest) = columns.split_at(self.types.len());
            let [marks, labels] = [0, 1].map(|column| rest[column].as_primitive::<Int64Type>().values());
            let cells: Vec<_> = keys.iter().zip(labels).map(|(&key, &label)| cell((key, label))).collect();
            V::read(values, 0..keys.len(), |row, value| {
                let entry = Entry { value: V::own(value), tally: marks[row], handle: handles[row] };
                self.bytes += self.sets[cells[row] as usize].insert(entry, V::hash(value));
            });
            visit(&TallyUpdates { cells: &cells, values, marks })
        })
    }
}
