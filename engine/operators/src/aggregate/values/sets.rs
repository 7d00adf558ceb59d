//! A hash table of values for each cell.
//!
//! Rows change only those tables. A checkpoint then copies the entries that changed into a row store, so a value
//! that comes and goes between two checkpoints never pays for being stored.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Result};
use freshet_state::{KeyIndex, RowId, RowStore, Slot};
use hashbrown::HashTable;

use super::value::{Value, tallied};
use super::{Home, Marked, Stored, Tally, Values};

const UNSAVED: RowId = RowId::MAX;

struct Entry<V> {
    value: V,
    tally: i64,
    /// Its copy in the store, while that is up to date.
    saved: RowId,
    /// How many values the cell had when this one came.
    order: u32,
}

struct Set<V> {
    entries: HashTable<Entry<V>>,
    has_unsaved: bool,
}

pub struct Sets<V> {
    types: Vec<DataType>,
    tally: Tally,
    sets: Vec<Set<V>>,
    store: RowStore,
    bytes: usize,
}

impl<V: Value> Sets<V> {
    pub fn new(types: Vec<DataType>, tally: Tally) -> Self {
        let values = types.iter().enumerate().map(|(place, ty)| (format!("value {place}"), ty.clone()));
        let store = RowStore::new(values.chain(["tally", "cell"].map(|name| (name.into(), DataType::Int64))));
        Self { types, tally, sets: Vec::new(), store, bytes: 0 }
    }

    /// Gives the change.
    #[inline]
    fn mark(&mut self, cell: Slot, value: &V::Borrowed, mark: i64) -> i64 {
        let (set, hash) = (&mut self.sets[cell as usize], V::hash(value));
        let Ok(mut held) = set.entries.find_entry(hash, |entry| entry.value.borrow() == value) else {
            self.insert(cell, value, mark, UNSAVED);
            return if self.tally == Tally::Readers { mark } else { (mark > 0).into() };
        };
        let entry = held.get_mut();
        let (tally, change) = match self.tally {
            Tally::Readers if mark & !entry.tally == 0 => return 0,
            Tally::Readers => (entry.tally | mark, mark & !entry.tally),
            Tally::Copies => {
                (entry.tally + mark, i64::from(entry.tally + mark > 0) - i64::from(entry.tally > 0))
            }
        };
        if entry.saved != UNSAVED {
            self.store.remove(entry.saved);
        }
        (entry.tally, entry.saved, set.has_unsaved) = (tally, UNSAVED, true);
        if tally == 0 {
            self.bytes -= held.remove().0.value.outside_bytes();
        }
        change
    }

    fn insert(&mut self, cell: Slot, value: &V::Borrowed, tally: i64, saved: RowId) {
        let set = &mut self.sets[cell as usize];
        let entry = Entry { value: V::own(value), tally, saved, order: set.entries.len() as u32 };
        self.bytes += entry.value.outside_bytes();
        self.bytes -= set.entries.allocation_size();
        set.entries.insert_unique(V::hash(value), entry, |entry| V::hash(entry.value.borrow()));
        self.bytes += set.entries.allocation_size();
        set.has_unsaved |= saved == UNSAVED;
    }
}

impl<V: Value> Values for Sets<V> {
    fn resize(&mut self, bound: usize) {
        self.sets.resize_with(bound, || Set { entries: HashTable::new(), has_unsaved: false });
    }

    fn clear(&mut self, cells: &[Slot]) {
        for &cell in cells {
            let entries = std::mem::take(&mut self.sets[cell as usize].entries);
            self.bytes -= entries.allocation_size();
            for entry in entries {
                self.bytes -= entry.value.outside_bytes();
                if entry.saved != UNSAVED {
                    self.store.remove(entry.saved);
                }
            }
        }
    }

    fn add(&mut self, &Marked { cells, values, marks }: &Marked) -> (Vec<u32>, Vec<i64>) {
        let mut changes = (Vec::with_capacity(marks.len()), Vec::with_capacity(marks.len()));
        V::read(values, (0..marks.len()).filter(|&row| marks[row] != 0), |row, value| {
            let change = self.mark(cells[row], value, marks[row]);
            if change != 0 {
                changes.0.push(row as u32);
                changes.1.push(change);
            }
        });
        changes
    }

    fn gather(&self, cells: &[Slot], in_order: bool) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (mut ends, mut entries) = (Vec::with_capacity(cells.len()), Vec::<&Entry<V>>::new());
        for &cell in cells {
            let start = entries.len();
            entries.extend(&self.sets[cell as usize].entries);
            if in_order {
                entries[start..].sort_unstable_by_key(|entry| entry.order);
            }
            ends.push(entries.len());
        }
        Ok((ends, tallied(&self.types, entries.iter().map(|entry| (&entry.value, entry.tally)))?))
    }

    fn memory_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.sets[..]) + self.store.memory_bytes()
    }

    fn stored(&mut self) -> Option<&mut dyn Stored> {
        Some(self)
    }
}

impl<V: Value> Stored for Sets<V> {
    fn save(&mut self, index: &KeyIndex, home: &dyn Fn(Slot) -> Home) -> Result<()> {
        self.store.sweep()?;
        let mut unsaved = Vec::new();
        for (cell, set) in (0..).zip(&mut self.sets) {
            if std::mem::take(&mut set.has_unsaved) {
                let start = unsaved.len();
                unsaved.extend(
                    set.entries.iter_mut().filter(|entry| entry.saved == UNSAVED).map(|entry| (cell, entry)),
                );
                unsaved[start..].sort_unstable_by_key(|(_, entry)| entry.order);
            }
        }
        for entries in unsaved.chunks_mut(BATCH_ROWS) {
            let (keys, labels): (Vec<_>, Vec<_>) = entries.iter().map(|&(cell, _)| home(cell)).unzip();
            let mut columns =
                tallied(&self.types, entries.iter().map(|(_, entry)| (&entry.value, entry.tally)))?;
            columns.push(Arc::new(Int64Array::from(labels)));
            let ids = self.store.insert(index, &columns, &keys)?;
            entries.iter_mut().zip(ids).for_each(|((_, entry), id)| entry.saved = id);
        }
        Ok(())
    }

    fn load(
        &mut self,
        cell: &dyn Fn(Home) -> Slot,
        visit: &mut dyn FnMut(&Marked) -> Result<()>,
    ) -> Result<()> {
        let mut ids: Vec<_> = self.store.ids().collect();
        ids.sort_unstable_by_key(|&id| self.store.arrival(id));
        for ids in ids.chunks(BATCH_ROWS) {
            let columns = self.store.gather(ids)?;
            let (values, rest) = columns.split_at(self.types.len());
            let [marks, labels] = [0, 1].map(|column| rest[column].as_primitive::<Int64Type>().values());
            let cells: Vec<_> =
                ids.iter().zip(labels).map(|(&id, &label)| cell((self.store.slot(id), label))).collect();
            V::read(values, 0..ids.len(), |row, value| self.insert(cells[row], value, marks[row], ids[row]));
            visit(&Marked { cells: &cells, values, marks })?;
        }
        Ok(())
    }

    fn store(&mut self) -> &mut RowStore {
        &mut self.store
    }
}
