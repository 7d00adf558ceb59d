//! Compact sets of distinct values, for insert-only input whose order does not matter.
//!
//! No value is ever removed on its own, so a value needs no identity in a checkpoint, and a number takes only
//! ten bytes in memory. Each checkpoint stores lists of the values that are new in each cell.

use std::hint::black_box;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt16Type};
use arrow_array::{ArrayRef, Int64Array, UInt16Array};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Result, Type, TypeKind};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, RowCheckpointer, RowHandle, Scope};
use hashbrown::HashTable;

use super::lists::{as_lists, items, owners};
use super::value::{Value, tallied};
use super::{CellKey, DistinctValues, Readers, StoredValues, TallyUpdates};
use crate::layout::{Holds, StoredColumn, StoredTable};

/// When the sets are larger than this, a lookup is likely to miss the processor's cache.
const CACHED_BYTES: usize = 8 << 20;
/// The size of entries at which a delta is closed, even in the middle of a cell's list.
const DELTA_BYTES: usize = 1 << 20;

struct Entry<V> {
    value: V,
    readers: Readers,
}

struct Set<V> {
    entries: HashTable<Entry<V>>,
    has_unsaved: bool,
    /// `None` until the set is first checkpointed. Until then, all of `entries` is unsaved.
    saved: Option<Box<Saved<V>>>,
}

struct Saved<V> {
    /// A handle for each list that has been checkpointed.
    handles: Vec<RowHandle>,
    /// The values that have gained readers since the last checkpoint.
    changes: Vec<Entry<V>>,
}

impl<V: Value> Set<V> {
    fn new() -> Self {
        Self { entries: HashTable::new(), has_unsaved: false, saved: None }
    }

    /// Inserts a value, and returns those of `readers` that had not seen it. Any growth is added to `bytes`.
    #[inline]
    fn insert(&mut self, value: &V::Borrowed, readers: Readers, bytes: &mut usize) -> Readers {
        let hash = V::hash(value);
        if let Some(entry) = self.entries.find_mut(hash, |entry| entry.value.borrow() == value) {
            let new = readers & !entry.readers;
            entry.readers |= readers;
            return new;
        }
        let (value, table_bytes) = (V::own(value), self.entries.allocation_size());
        *bytes += value.outside_bytes();
        self.entries.insert_unique(hash, Entry { value, readers }, |entry| V::hash(entry.value.borrow()));
        *bytes += self.entries.allocation_size() - table_bytes;
        readers
    }

    fn entries_in(&self, scope: Scope) -> impl Iterator<Item = &Entry<V>> {
        let saved = self.saved.as_ref().filter(|_| scope == Scope::Changed);
        let all = saved.is_none().then_some(&self.entries);
        all.into_iter().flatten().chain(saved.into_iter().flat_map(|saved| &saved.changes))
    }

    /// Records the handle of a checkpointed list, and marks the whole set as saved.
    fn keep(&mut self, handle: RowHandle, bytes: &mut usize) {
        let saved = self.saved.get_or_insert_with(|| {
            *bytes += size_of::<Saved<V>>();
            Box::new(Saved { handles: Vec::new(), changes: Vec::new() })
        });
        *bytes -= std::mem::take(&mut saved.changes).iter().map(Entry::bytes).sum::<usize>();
        self.has_unsaved = false;
        saved.handles.push(handle);
        *bytes += size_of::<RowHandle>();
    }
}

impl<V: Value> Entry<V> {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.value.outside_bytes()
    }
}

/// Its tallies are [`Readers`](super::ValueCount::Readers).
pub struct AppendOnlySets<V> {
    types: Vec<DataType>,
    sets: Vec<Set<V>>,
    checkpointer: RowCheckpointer,
    bytes: usize,
}

/// The lists of one delta.
struct Lists<'a, V> {
    cells: Vec<KeySlot>,
    ends: Vec<usize>,
    entries: Vec<&'a Entry<V>>,
    bytes: usize,
}

impl<V: Value> AppendOnlySets<V> {
    pub fn new(types: Vec<DataType>) -> Self {
        let list = |item| DataType::new_list(item, true);
        let values =
            types.iter().enumerate().map(|(place, ty)| (format!("values {place}"), list(ty.clone())));
        let rest = [("readers".into(), list(DataType::UInt16)), ("cell".into(), DataType::Int64)];
        Self { checkpointer: RowCheckpointer::new(values.chain(rest)), types, sets: Vec::new(), bytes: 0 }
    }
}

impl<'a, V: Value> Lists<'a, V> {
    fn new() -> Self {
        Self { cells: Vec::new(), ends: Vec::new(), entries: Vec::new(), bytes: 0 }
    }

    fn push(&mut self, cell: KeySlot, entry: &'a Entry<V>) {
        self.entries.push(entry);
        self.bytes += entry.bytes();
        if self.cells.last() != Some(&cell) {
            self.cells.push(cell);
            self.ends.push(0);
        }
        self.ends.last_mut().into_iter().for_each(|end| *end = self.entries.len());
    }

    fn columns(&self, types: &[DataType], labels: Vec<i64>) -> Result<Vec<ArrayRef>> {
        let mut items = V::columns(types, self.entries.iter().map(|entry| &entry.value))?;
        items.push(Arc::new(UInt16Array::from_iter_values(self.entries.iter().map(|entry| entry.readers))));
        let mut columns = as_lists(self.ends.iter().copied(), items)?;
        columns.push(Arc::new(Int64Array::from(labels)));
        Ok(columns)
    }
}

impl<V: Value> DistinctValues for AppendOnlySets<V> {
    fn resize(&mut self, bound: usize) {
        self.sets.resize_with(bound, Set::new);
    }

    fn clear(&mut self, cells: &[KeySlot]) {
        for &cell in cells {
            let Set { entries, saved, .. } = std::mem::replace(&mut self.sets[cell as usize], Set::new());
            self.bytes -= entries.allocation_size();
            self.bytes -= entries.iter().map(|entry| entry.value.outside_bytes()).sum::<usize>();
            if let Some(saved) = saved {
                self.bytes -= size_of::<Saved<V>>() + size_of_val(&saved.handles[..]);
                self.bytes -= saved.changes.iter().map(Entry::bytes).sum::<usize>();
                saved.handles.into_iter().for_each(|handle| self.checkpointer.remove(handle));
            }
        }
    }

    fn add(&mut self, rows: &TallyUpdates) -> (Vec<u32>, Vec<i64>) {
        if self.bytes > CACHED_BYTES {
            // This prefetches the entries. The loop is so short that the processor can overlap its cache
            // misses.
            V::read(rows.values, 0..rows.cells.len(), |row, value| {
                black_box(self.sets[rows.cells[row] as usize].entries.iter_hash(V::hash(value)));
            });
        }
        rows.changes::<V>(|cell, value, mark| {
            let set = &mut self.sets[cell as usize];
            let readers = set.insert(value, mark as Readers, &mut self.bytes);
            set.has_unsaved |= readers != 0;
            if let Some(saved) = set.saved.as_mut().filter(|_| readers != 0) {
                let entry = Entry { value: V::own(value), readers };
                self.bytes += entry.bytes();
                saved.changes.push(entry);
            }
            readers.into()
        })
    }

    fn gather(&self, cells: &[KeySlot]) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (mut ends, mut entries) = (Vec::with_capacity(cells.len()), Vec::<&Entry<V>>::new());
        for &cell in cells {
            entries.extend(&self.sets[cell as usize].entries);
            ends.push(entries.len());
        }
        Ok((ends, tallied(&self.types, entries.iter().map(|entry| (&entry.value, entry.readers.into())))?))
    }

    fn memory_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.sets[..]) + self.checkpointer.memory_bytes()
    }

    fn stored(&mut self) -> Option<&mut dyn StoredValues> {
        Some(self)
    }

    fn layout(&self, operands: &[Type]) -> Option<StoredTable> {
        let lists = operands.iter().enumerate().map(|(position, ty)| Holds::Operand {
            position,
            kind: TypeKind::Array(ty.with_nullable(true).into()),
        });
        let columns = StoredColumn::all(self.checkpointer.names(), lists.chain([Holds::Readers]));
        Some(StoredTable { columns, ..StoredTable::plain("lists of values") })
    }
}

impl<V: Value> StoredValues for AppendOnlySets<V> {
    fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
    ) -> Result<Changes> {
        let changed = (0..).zip(&self.sets).filter(|&(cell, set)| {
            !set.entries.is_empty() && scope.takes(set.has_unsaved, || index.group(cell_key(cell).0))
        });
        let mut unsaved =
            changed.flat_map(|(cell, set)| set.entries_in(scope).map(move |entry| (cell, entry)));
        let mut stored = Vec::new();
        loop {
            let mut lists = Lists::new();
            while lists.bytes < DELTA_BYTES
                && lists.cells.len() < BATCH_ROWS
                && let Some((cell, entry)) = unsaved.next()
            {
                lists.push(cell, entry);
            }
            if lists.cells.is_empty() {
                break;
            }
            let (keys, labels): (Vec<_>, _) = lists.cells.iter().map(|&cell| cell_key(cell)).unzip();
            let mut handles: Vec<_> = keys.iter().map(|_| self.checkpointer.add()).collect();
            self.checkpointer.save(
                scope,
                index,
                lists.columns(&self.types, labels)?,
                &keys,
                handles.iter_mut(),
            )?;
            stored.extend(lists.cells.into_iter().zip(handles));
        }
        drop(unsaved);
        for (cell, handle) in stored {
            self.sets[cell as usize].keep(handle, &mut self.bytes);
        }
        self.checkpointer.take_changes(scope)
    }

    fn restore(&mut self, delta: &Delta) -> Result<()> {
        self.checkpointer.restore(delta)
    }

    /// With insert-only input, every call's accumulator is checkpointed, so none has to be rebuilt from the
    /// values.
    fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(CellKey) -> KeySlot,
        _visit: &mut dyn FnMut(&TallyUpdates) -> Result<()>,
    ) -> Result<()> {
        // A set that comes from the cold tier is in no checkpoint file, so the next one stores it whole.
        let mut unstored = Vec::new();
        self.checkpointer.finish_restore(index, |columns, keys, handles| {
            let (values, rest) = columns.split_at(self.types.len());
            let labels = rest[1].as_primitive::<Int64Type>().values();
            let cells: Vec<_> = keys.iter().zip(labels).map(|(&key, &label)| cell((key, label))).collect();
            let (owners, readers) = (owners(&rest[0], &cells), items(&rest[0]));
            let readers = readers.as_primitive::<UInt16Type>().values();
            V::read(&values.iter().map(items).collect::<Vec<_>>(), 0..owners.len(), |item, value| {
                self.sets[owners[item] as usize].insert(value, readers[item], &mut self.bytes);
            });
            for (&cell, &handle) in cells.iter().zip(handles) {
                if handle.is_changed() {
                    self.sets[cell as usize].has_unsaved = true;
                    unstored.push(handle);
                } else {
                    self.sets[cell as usize].keep(handle, &mut self.bytes);
                }
            }
            Ok(())
        })?;
        unstored.into_iter().for_each(|handle| self.checkpointer.remove(handle));
        Ok(())
    }
}
