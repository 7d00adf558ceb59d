//! The state of a window aggregate, which is a sorted list of panes for each key.
//!
//! A pane is a slice or an open session. It covers a span of time that overlaps no other pane of its key, and
//! owns a cell, which is the index of its accumulators in [`Calls`]. A checkpoint copies the panes that have
//! changed into a row store, under their keys.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Batch, Result};
use freshet_state::{Changes, CountedTree, Delta, KeySlot, RowId, RowStore, Scope, Weighted};

use super::trigger::WindowTrigger;
use crate::AggregateSpec;
use crate::aggregate::{Calls, GroupKeys};
use crate::layout::{StoredColumn, StoredTable};

const TABLE: &str = "panes";
/// The stored columns that precede the accumulators. `passed` is the watermark when the pane was written.
const BOUNDS: [&str; 4] = ["start", "end", "label", "passed"];

#[derive(Clone)]
pub struct Pane {
    pub span: Range<i64>,
    pub cell: KeySlot,
}

impl Weighted for Pane {}

/// A window that has closed and is about to be emitted.
pub struct Closed {
    pub key: KeySlot,
    pub cell: KeySlot,
    pub window: Range<i64>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    key: KeySlot,
    /// The original start of the pane. A pane can grow but always contains this time, so it identifies the
    /// cell in a checkpoint.
    label: i64,
    /// The pane's copy in the row store, or `None` if the pane has changed since it was copied.
    saved: Option<RowId>,
}

pub struct Panes {
    pub keys: GroupKeys,
    pub calls: Calls,
    /// Each key's panes in time order, indexed by key slot.
    pub by_key: Vec<CountedTree<Pane>>,
    cells: Vec<Cell>,
    free_cells: Vec<KeySlot>,
    /// Cells that are no longer in use. They keep their contents until [`Self::sweep`].
    released: Vec<KeySlot>,
    store: RowStore,
}

impl Panes {
    pub fn new(spec: &AggregateSpec) -> Result<Self> {
        let calls = Calls::new(spec, spec.keys.len() + 1)?;
        let stored = calls.stored(&[])?.into_iter().map(|(name, column)| (name, column.data_type().clone()));
        Ok(Self {
            keys: GroupKeys::new(spec),
            store: RowStore::new(BOUNDS.map(|name| (name.into(), DataType::Int64)).into_iter().chain(stored)),
            calls,
            by_key: Vec::new(),
            cells: Vec::new(),
            free_cells: Vec::new(),
            released: Vec::new(),
        })
    }

    /// The slot of each row's key.
    pub fn locate(&mut self, batch: &Batch) -> Result<Vec<KeySlot>> {
        let keys = self.keys.locate(batch)?;
        self.by_key.resize_with(self.keys.index.slot_bound(), CountedTree::default);
        Ok(keys)
    }

    /// Returns the position of the key's first pane that ends after `time`.
    #[inline]
    pub fn seek(&self, key: KeySlot, time: i64) -> usize {
        let panes = &self.by_key[key as usize];
        match panes.last() {
            Some(last) if last.span.start <= time => panes.len() - usize::from(time < last.span.end),
            _ => panes.partition_point(|pane| pane.span.end <= time),
        }
    }

    /// Adds a pane at position `place` in the key's list, and returns its cell.
    pub fn insert(&mut self, key: KeySlot, place: usize, span: Range<i64>) -> KeySlot {
        let cell = self.new_cell(Cell { key, label: span.start, saved: None });
        self.by_key[key as usize].insert(place, Pane { span, cell });
        cell
    }

    /// Allocates an empty cell that is valid until the next sweep.
    pub fn scratch_cell(&mut self) -> KeySlot {
        let cell = self.new_cell(Cell::default());
        self.released.push(cell);
        cell
    }

    fn new_cell(&mut self, contents: Cell) -> KeySlot {
        let cell = self.free_cells.pop().unwrap_or_else(|| {
            self.cells.push(contents);
            self.cells.len() as KeySlot - 1
        });
        self.cells[cell as usize] = contents;
        cell
    }

    /// Makes the next checkpoint store the cell's pane.
    #[inline]
    pub fn touch(&mut self, cell: KeySlot) {
        if let Some(saved) = self.cells[cell as usize].saved.take() {
            self.store.remove(saved);
        }
    }

    /// Removes some of a key's panes. Their cells remain readable until the next sweep.
    pub fn remove(&mut self, key: KeySlot, places: Range<usize>) {
        let panes = &mut self.by_key[key as usize];
        for Pane { cell, .. } in places.clone().filter_map(|_| panes.remove(places.start)) {
            self.cells[cell as usize].saved.take().into_iter().for_each(|saved| self.store.remove(saved));
            self.released.push(cell);
        }
    }

    pub fn accumulate(&mut self, batch: &Batch, cells: &[KeySlot]) -> Result<()> {
        cells.iter().for_each(|&cell| self.touch(cell));
        self.calls.resize(self.cells.len());
        self.calls.accumulate(batch, cells)
    }

    /// Merges each cell of `from` into the cell at the same position in `into`.
    pub fn copy(&mut self, from: &[KeySlot], into: &[KeySlot]) -> Result<()> {
        into.iter().for_each(|&cell| self.touch(cell));
        self.calls.resize(self.cells.len());
        self.calls.copy(from, into)
    }

    /// Builds the result rows of closed windows, except for those whose rows have all been retracted.
    pub fn results(&self, mut closed: Vec<Closed>, trigger: &WindowTrigger) -> Result<Batch> {
        closed.retain(|closed| self.calls.has_rows(closed.cell));
        let (keys, cells): (Vec<_>, Vec<_>) = closed.iter().map(|closed| (closed.key, closed.cell)).unzip();
        let windows = trigger.clock.columns(closed.into_iter().map(|closed| closed.window));
        Ok(Batch::new([self.keys.at(&keys)?, self.calls.values(&cells)?, windows].concat(), keys.len()))
    }

    /// Frees the released cells, and removes those of `keys` that have no pane left.
    pub fn sweep(&mut self, keys: impl Iterator<Item = KeySlot>) -> Result<()> {
        for key in keys {
            if self.by_key[key as usize].is_empty() && self.keys.index.contains(key) {
                self.keys.index.remove(key);
            }
        }
        self.calls.clear(&self.released);
        self.free_cells.append(&mut self.released);
        self.store.sweep()
    }

    pub fn take_changes(&mut self, scope: Scope, trigger: &WindowTrigger) -> Result<Vec<(String, Changes)>> {
        let is_unsaved = |pane: &&Pane| self.cells[pane.cell as usize].saved.is_none();
        let unsaved: Vec<_> = self.by_key.iter().flat_map(CountedTree::iter).filter(is_unsaved).collect();
        for panes in unsaved.chunks(BATCH_ROWS) {
            let cell = |pane: &Pane| self.cells[pane.cell as usize];
            let column = |value: &dyn Fn(&Pane) -> i64| -> ArrayRef {
                Arc::new(Int64Array::from_iter_values(panes.iter().map(|pane| value(pane))))
            };
            let mut columns = vec![
                column(&|pane| pane.span.start),
                column(&|pane| pane.span.end),
                column(&|pane| cell(pane).label),
                column(&|_| trigger.passed()),
            ];
            let (keys, cells): (Vec<_>, Vec<_>) =
                panes.iter().map(|pane| (cell(pane).key, pane.cell)).unzip();
            columns.extend(self.calls.stored(&cells)?.into_iter().map(|(_, column)| column));
            let ids = self.store.insert(&self.keys.index, &columns, &keys)?;
            cells.into_iter().zip(ids).for_each(|(cell, id)| self.cells[cell as usize].saved = Some(id));
        }
        self.store.sweep()?;
        let home = |cell: KeySlot| (self.cells[cell as usize].key, self.cells[cell as usize].label);
        let mut tables = self.calls.take_changes(scope, &self.keys.index, &home)?;
        tables.push((TABLE.to_owned(), self.store.take_changes(scope, &self.keys.index)?));
        Ok(tables)
    }

    pub fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == TABLE { self.store.restore(delta) } else { self.calls.restore(table, delta) }
    }

    /// Rebuilds the restored panes. Returns their keys, each with a time up to which all of its windows had been
    /// emitted.
    pub fn finish_restore(&mut self) -> Result<Vec<(KeySlot, i64)>> {
        self.store.finish_restore(&mut self.keys.index)?;
        self.by_key.resize_with(self.keys.index.slot_bound(), CountedTree::default);
        let (restored, mut given) = (self.store.restored().to_vec(), Vec::new());
        for ids in restored.chunks(BATCH_ROWS) {
            let columns = self.store.gather(ids)?;
            let [starts, ends, labels, passed] =
                [0, 1, 2, 3].map(|column| columns[column].as_primitive::<Int64Type>().values());
            let mut cells = Vec::new();
            for (row, &id) in ids.iter().enumerate() {
                let key = self.store.slot(id);
                cells.push(self.new_cell(Cell { key, label: labels[row], saved: Some(id) }));
                let panes = &mut self.by_key[key as usize];
                let place = panes.partition_point(|pane| pane.span.start <= starts[row]);
                panes.insert(place, Pane { span: starts[row]..ends[row], cell: cells[row] });
                given.push((key, passed[row]));
            }
            self.calls.resize(self.cells.len());
            self.calls.load(&cells, &columns[BOUNDS.len()..])?;
        }
        self.calls.finish_restore(&mut self.keys.index, &|(key, label)| {
            let panes = &self.by_key[key as usize];
            panes[panes.partition_point(|pane| pane.span.end <= label)].cell
        })?;
        given.sort_unstable_by_key(|&(key, passed)| (key, Reverse(passed)));
        given.dedup_by_key(|&mut (key, _)| key);
        Ok(given)
    }

    pub fn layout(&self) -> Vec<StoredTable> {
        // The store's columns end with those of the calls.
        let (names, calls) = (self.store.names(), self.calls.stored_columns());
        let columns =
            StoredColumn::all(&names[names.len() - calls.len()..], calls.into_iter().map(|each| each.holds));
        [StoredTable { columns, ..StoredTable::plain(TABLE) }]
            .into_iter()
            .chain(self.calls.value_tables())
            .collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.keys.index.memory_bytes()
            + self.calls.memory_bytes()
            + self.store.memory_bytes()
            + size_of_val(&self.by_key[..])
            + self.cells.len() * (size_of::<Cell>() + 2 * size_of::<Pane>())
    }
}

/// Implements the methods of `Stateful` that only delegate to the fields `panes` and `trigger`.
macro_rules! keeps_panes {
    () => {
        fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
            self.panes.take_changes(scope, &self.trigger)
        }

        fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
            self.panes.restore(table, delta)
        }

        fn timers(&self, visit: &mut crate::stateful::VisitTimer) {
            self.trigger.timers().for_each(|(key, time)| visit(self.panes.keys.index.key(key), time));
        }

        fn parts(&self) -> Vec<String> {
            self.panes.calls.parts()
        }

        fn layout(&self) -> Vec<crate::layout::StoredTable> {
            self.panes.layout()
        }

        fn memory_bytes(&self) -> usize {
            self.panes.memory_bytes() + self.trigger.memory_bytes()
        }
    };
}
pub(super) use keeps_panes;
