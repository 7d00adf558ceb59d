//! Incremental checkpoints for long lists.
//!
//! A short list is stored whole, with the rest of its group, whenever the group changes. That would make the cost of a
//! long one grow with the square of its length. So a long list gets a journal in a table of its own, to which each
//! checkpoint adds only the values that have come or gone. Its group then stores an empty list.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use freshet_core::Result;
use freshet_state::{Changes, Delta, Key, KeyIndex, KeySlot, RowCheckpointer, RowHandle, Scope};

use super::collection::{Contents, as_partials};
use crate::aggregate::values::CellKey;

/// A list gets a journal once it has more entries than this.
const SHORT_ENTRIES: usize = 64;
/// The size at which a delta is closed, even in the middle of a list.
const DELTA_BYTES: usize = 1 << 20;

pub struct Journals {
    /// Indexed by cell. It reaches only as far as the last cell that has had a journal.
    by_cell: Vec<Option<Box<Journal>>>,
    checkpointer: RowCheckpointer,
    bytes: usize,
}

#[derive(Default)]
struct Journal {
    /// One for each stored piece. While there is none, the next checkpoint stores the whole list.
    pieces: Vec<RowHandle>,
    stored_entries: usize,
    /// The values and counts that have been added since the last checkpoint. A retraction has a negative count.
    unsaved: Vec<(Key, i64)>,
}

impl Journal {
    fn unsaved_bytes(&self) -> usize {
        self.unsaved.iter().map(|(value, _)| entry_bytes(value)).sum()
    }
}

fn entry_bytes(value: &Key) -> usize {
    size_of::<(Key, i64)>() + value.heap_bytes()
}

/// The pieces of one delta: for each, its cell and the end of its entries.
#[derive(Default)]
struct Pieces<'a> {
    cells: Vec<KeySlot>,
    ends: Vec<usize>,
    values: Vec<&'a [u8]>,
    counts: Vec<i64>,
}

impl Default for Journals {
    fn default() -> Self {
        let list = |item| DataType::new_list(item, true);
        let columns = [
            ("values", list(DataType::BinaryView)),
            ("counts", list(DataType::Int64)),
            ("cell", DataType::Int64),
        ];
        let checkpointer = RowCheckpointer::new(columns.map(|(name, ty)| (name.to_owned(), ty)));
        Self { by_cell: Vec::new(), checkpointer, bytes: 0 }
    }
}

impl Journals {
    pub fn has(&self, cell: KeySlot) -> bool {
        self.by_cell.get(cell as usize).is_some_and(Option::is_some)
    }

    fn open(&mut self, cell: usize) -> &mut Journal {
        if self.by_cell.len() <= cell {
            self.by_cell.resize_with(cell + 1, || None);
        }
        self.by_cell[cell].get_or_insert_default()
    }

    /// Notes a change to a list that now has `entries`. The cell's group must be stored by the next checkpoint too.
    #[inline]
    pub fn note(&mut self, cell: usize, value: &[u8], count: i64, entries: usize) {
        match self.by_cell.get_mut(cell) {
            Some(Some(journal)) if journal.pieces.is_empty() => {}
            // Once most of a journal has been cancelled by retractions, it starts again from the whole list.
            Some(Some(journal))
                if journal.stored_entries + journal.unsaved.len() > 2 * entries + SHORT_ENTRIES =>
            {
                self.clear(cell as KeySlot);
                self.open(cell);
            }
            Some(Some(journal)) => {
                let value = Key::from(value);
                self.bytes += entry_bytes(&value);
                journal.unsaved.push((value, count));
            }
            _ if entries > SHORT_ENTRIES => _ = self.open(cell),
            _ => {}
        }
    }

    pub fn clear(&mut self, cell: KeySlot) {
        if let Some(journal) = self.by_cell.get_mut(cell as usize).and_then(Option::take) {
            self.bytes -= journal.unsaved_bytes();
            journal.pieces.into_iter().for_each(|piece| self.checkpointer.remove(piece));
        }
    }

    /// `lists` are indexed by cell.
    pub fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
        lists: &[impl Contents],
    ) -> Result<Changes> {
        let journals =
            (0..).zip(&self.by_cell).filter_map(|(cell, journal)| Some((cell, journal.as_deref()?)));
        let journals = journals.filter(|&(cell, _)| scope.takes(true, || index.group(cell_key(cell).0)));
        let mut entries = journals.flat_map(|(cell, journal)| {
            let is_whole = scope != Scope::Changed || journal.pieces.is_empty();
            let whole = is_whole.then(|| lists[cell as usize].entries()).into_iter().flatten();
            let unsaved =
                journal.unsaved.iter().filter(move |_| !is_whole).map(|(value, count)| (&**value, *count));
            whole.chain(unsaved).map(move |entry| (cell, entry))
        });
        let mut stored = Vec::new();
        while let Some(Pieces { cells, ends, values, counts }) = Pieces::next(&mut entries) {
            let (keys, labels): (Vec<_>, Vec<_>) = cells.iter().map(|&cell| cell_key(cell)).unzip();
            let lengths: Vec<_> =
                ends.iter().zip([0].iter().chain(&ends)).map(|(end, start)| end - start).collect();
            let mut columns: Vec<_> =
                as_partials(ends, values, counts)?.into_iter().map(|(_, list)| list).collect();
            columns.push(Arc::new(Int64Array::from(labels)));
            let mut handles: Vec<_> = keys.iter().map(|_| self.checkpointer.add()).collect();
            self.checkpointer.save(scope, index, columns, &keys, handles.iter_mut())?;
            stored.extend(cells.into_iter().zip(handles).zip(lengths));
        }
        drop(entries);
        for ((cell, piece), entries) in stored {
            self.keep(cell, piece, entries);
        }
        self.checkpointer.take_changes(scope)
    }

    fn keep(&mut self, cell: KeySlot, piece: RowHandle, entries: usize) {
        let journal = self.open(cell as usize);
        journal.pieces.push(piece);
        journal.stored_entries += entries;
        let saved_bytes = journal.unsaved_bytes();
        journal.unsaved = Vec::new();
        self.bytes -= saved_bytes;
    }

    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        self.checkpointer.restore(delta)
    }

    /// Passes the restored pieces to `load`, oldest first, with their cells.
    pub fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(CellKey) -> KeySlot,
        mut load: impl FnMut(&[KeySlot], &[ArrayRef]),
    ) -> Result<()> {
        let mut restored = Vec::new();
        self.checkpointer.finish_restore(index, |columns, keys, handles| {
            let labels = columns[2].as_primitive::<Int64Type>().values();
            let cells: Vec<_> = keys.iter().zip(labels).map(|(&key, &label)| cell((key, label))).collect();
            load(&cells, columns);
            let lengths = columns[0].as_list::<i32>().offsets().lengths();
            restored.extend(cells.into_iter().zip(handles.iter().copied()).zip(lengths));
            Ok(())
        })?;
        for ((cell, piece), entries) in restored {
            // A piece from the cold tier is in no checkpoint file, so the next one stores its list whole.
            if piece.is_changed() {
                self.checkpointer.remove(piece);
                self.open(cell as usize);
            } else {
                self.keep(cell, piece, entries);
            }
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + size_of_val(&self.by_cell[..]) + self.checkpointer.memory_bytes()
    }
}

impl<'a> Pieces<'a> {
    fn next(entries: &mut impl Iterator<Item = (KeySlot, (&'a [u8], i64))>) -> Option<Self> {
        let (mut pieces, mut bytes) = (Self::default(), 0);
        while bytes < DELTA_BYTES
            && let Some((cell, (value, count))) = entries.next()
        {
            if pieces.cells.last() == Some(&cell) {
                pieces.ends.pop();
            } else {
                pieces.cells.push(cell);
            }
            pieces.values.push(value);
            pieces.counts.push(count);
            pieces.ends.push(pieces.values.len());
            bytes += size_of::<(Key, i64)>() + value.len();
        }
        (!pieces.cells.is_empty()).then_some(pieces)
    }
}
