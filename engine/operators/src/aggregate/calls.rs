//! The state of all of an aggregate's calls, indexed by cell. A cell is a group, or one pane of a group's
//! windows.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use freshet_core::{BATCH_ROWS, Batch, Result};
use freshet_state::{Changes, Column, Delta, KeyIndex, KeySlot, Scope};

use super::accumulator::{Accumulator, Count, Rows};
use super::call::{Call, CallInput, Form};
use super::distinct::DistinctView;
use super::values::{CellKey, StoredValues};
use crate::layout::{LONG_LISTS, StoredColumn, StoredTable};
use crate::{AggregatePhase, AggregateSpec};

pub struct Calls {
    /// The position of the first partial result in the input, if the input comes from a local phase.
    partials_start: Option<usize>,
    /// The number of rows in each cell.
    sizes: Count,
    calls: Vec<Call>,
    tables: Vec<DistinctView>,
}

impl Calls {
    /// In the global phase, each input row has `key_count` columns before its partial results.
    pub fn new(spec: &AggregateSpec, key_count: usize) -> Result<Self> {
        let calls = spec.calls.iter().map(|call| Call::new(call, spec)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            partials_start: (spec.phase == AggregatePhase::Global).then_some(key_count),
            sizes: Count::default(),
            tables: DistinctView::tables(spec, &calls),
            calls,
        })
    }

    pub fn has_rows(&self, cell: KeySlot) -> bool {
        self.sizes.get(cell) > 0
    }

    /// The number of original rows that a batch represents. A pre-aggregated row may represent many.
    pub fn rows_behind(&self, batch: &Batch) -> u64 {
        let Some(sizes) = self.partials_start else { return batch.rows() as u64 };
        batch.column(sizes).as_primitive::<Int64Type>().values().iter().sum::<i64>().unsigned_abs()
    }

    /// Cells past the bound must have been cleared.
    pub fn resize(&mut self, bound: usize) {
        self.sizes.resize(bound);
        self.calls.iter_mut().for_each(|call| call.accumulator.resize(bound));
        self.tables.iter_mut().for_each(|table| table.values.resize(bound));
    }

    pub fn clear(&mut self, cells: &[KeySlot]) {
        self.sizes.clear(cells);
        self.calls.iter_mut().for_each(|call| call.accumulator.clear(cells));
        self.tables.iter_mut().for_each(|table| table.values.clear(cells));
    }

    pub fn accumulate(&mut self, batch: &Batch, cells: &[KeySlot]) -> Result<()> {
        if let Some(start) = self.partials_start {
            return self.merge(cells, &batch.columns()[start..]);
        }
        let weights = batch.has_kinds().then(|| self.weigh(batch, cells));
        let counted = weights.as_ref().map(|weights| weights.iter().map(|&weight| weight != 0).collect());
        let rows = Rows { slots: cells, weights: weights.as_deref(), counted };
        self.update_plain_calls(batch, &rows)?;
        self.tables.iter_mut().try_for_each(|table| table.update(&mut self.calls, batch, &rows))
    }

    fn update_plain_calls(&mut self, batch: &Batch, all: &Rows) -> Result<()> {
        if all.weights.is_none() {
            self.sizes.update(all, &[])?;
        }
        for call in self.calls.iter_mut().filter(|call| call.input == CallInput::Rows) {
            let counted =
                call.spec.counted(batch).into_iter().chain(all.counted.clone()).reduce(|a, b| &a & &b);
            call.update(&Rows { counted, ..*all }, batch.project(&call.spec.arguments).columns())?;
        }
        Ok(())
    }

    /// Updates each cell's row count, and returns each row's weight: +1, -1, or 0 if it is ignored. As in
    /// Flink, a retraction from an empty cell is ignored, because a changelog may start after the row that it
    /// retracts.
    fn weigh(&mut self, batch: &Batch, cells: &[KeySlot]) -> Vec<i8> {
        let weigh = |(row, &cell): (usize, &KeySlot)| {
            let weight = if batch.kind(row).is_retraction() { -i8::from(self.has_rows(cell)) } else { 1 };
            self.sizes.add(cell, weight.into());
            weight
        };
        cells.iter().enumerate().map(weigh).collect()
    }

    pub fn values(&self, cells: &[KeySlot]) -> Result<Vec<ArrayRef>> {
        self.calls.iter().map(|call| call.values(cells)).collect()
    }

    /// Present if any result lists all of its group's values: about the size of the largest row of results so far.
    pub fn largest_lists_bytes(&self) -> Option<usize> {
        self.calls
            .iter()
            .filter_map(|call| call.accumulator.largest_list_bytes())
            .reduce(|sum, bytes| sum + bytes)
    }

    /// Returns the complete contents of the cells, to be merged into another cell or by another subtask.
    pub fn partials(&self, cells: &[KeySlot]) -> Result<Vec<ArrayRef>> {
        self.partials_with(cells, |table| table.lists(cells))
    }

    /// Returns a partial result for each single row. No cell may be in use.
    pub fn partials_of_rows(&mut self, batch: &Batch) -> Result<Vec<ArrayRef>> {
        let cells: Vec<_> = (0..batch.rows() as KeySlot).collect();
        self.resize(cells.len());
        self.update_plain_calls(batch, &Rows::inserts(&cells))?;
        let partials = self.partials_with(&cells, |table| table.lists_of_rows(&self.calls, batch));
        self.clear(&cells);
        partials
    }

    fn partials_with(
        &self,
        cells: &[KeySlot],
        lists: impl Fn(&DistinctView) -> Result<Vec<ArrayRef>>,
    ) -> Result<Vec<ArrayRef>> {
        let own = self.columns(cells, Form::Partial)?;
        let mut columns: Vec<_> = own.into_iter().map(|(_, column)| column).collect();
        for table in &self.tables {
            columns.extend(lists(table)?);
        }
        Ok(columns)
    }

    /// Merges columns that [`Self::partials`] returned.
    pub fn merge(&mut self, cells: &[KeySlot], mut partials: &[ArrayRef]) -> Result<()> {
        self.merge_columns(cells, &mut partials, Form::Partial)?;
        self.tables.iter_mut().try_for_each(|table| table.merge(&mut self.calls, cells, &mut partials))
    }

    /// Merges each cell of `from` into the cell at the same position in `into`, in order. No cell may be in
    /// both.
    pub fn copy(&mut self, from: &[KeySlot], into: &[KeySlot]) -> Result<()> {
        let mut pieces = from.chunks(BATCH_ROWS).zip(into.chunks(BATCH_ROWS));
        pieces.try_for_each(|(from, into)| self.merge(into, &self.partials(from)?))
    }

    fn columns(&self, cells: &[KeySlot], form: Form) -> Result<Vec<Column>> {
        let mut columns = vec![("rows".to_owned(), self.sizes.values(cells)?)];
        for call in self.calls.iter().filter(|call| call.has_columns(form)) {
            columns.extend(call.columns(form, cells)?);
        }
        Ok(columns)
    }

    fn merge_columns(&mut self, cells: &[KeySlot], columns: &mut &[ArrayRef], form: Form) -> Result<()> {
        self.sizes.merge(cells, columns)?;
        *columns = &columns[1..];
        self.calls
            .iter_mut()
            .filter(|call| call.has_columns(form))
            .try_for_each(|call| call.merge(form, cells, columns))
    }

    /// What a checkpoint stores for the cells, besides the tables of distinct values.
    pub fn stored(&self, cells: &[KeySlot]) -> Result<Vec<Column>> {
        self.columns(cells, Form::Stored)
    }

    /// Describes the calls' columns in [`Self::stored`].
    pub fn stored_columns(&self) -> Vec<StoredColumn> {
        let stored = self.calls.iter().enumerate().filter(|(_, call)| call.has_columns(Form::Stored));
        stored.flat_map(|(position, call)| call.stored_columns(position)).collect()
    }

    /// Describes the tables of distinct values and of long lists.
    pub fn value_tables(&self) -> Vec<StoredTable> {
        let mut tables: Vec<_> = self.tables.iter().filter_map(DistinctView::layout).collect();
        for (position, call) in self.calls.iter().enumerate() {
            let Some(name) = call.table.clone() else { continue };
            match tables.iter_mut().find(|table| table.name == name) {
                Some(shared) => shared.calls.push(position),
                None => {
                    tables.push(StoredTable { name, calls: vec![position], ..StoredTable::plain(LONG_LISTS) })
                }
            }
        }
        tables
    }

    /// Fills empty cells from columns that [`Self::stored`] returned.
    pub fn load(&mut self, cells: &[KeySlot], mut stored: &[ArrayRef]) -> Result<()> {
        self.merge_columns(cells, &mut stored, Form::Stored)
    }

    /// The entries in `scope` of [`Self::value_tables`].
    pub fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
    ) -> Result<Vec<(String, Changes)>> {
        let mut tables = Vec::<(String, Changes)>::new();
        for (name, stored) in self.stored_tables() {
            // Calls that are written alike have the same state, and all restore the first one's table.
            if tables.iter().all(|(taken, _)| taken != name) {
                tables.push((name.to_owned(), stored.take_changes(scope, index, cell_key)?));
            }
        }
        Ok(tables)
    }

    fn stored_tables(&mut self) -> impl Iterator<Item = (&str, &mut dyn StoredValues)> {
        let distinct =
            self.tables.iter_mut().filter_map(|table| Some((&*table.name, table.values.stored()?)));
        let lists =
            self.calls.iter_mut().filter_map(|call| call.table.as_deref().zip(call.accumulator.own_table()));
        distinct.chain(lists)
    }

    /// Ignores the table of a call that the job no longer makes.
    pub fn restore(&mut self, name: &str, delta: &Delta) -> Result<()> {
        let mut tables = self.stored_tables().filter(|(table, _)| *table == name);
        tables.try_for_each(|(_, stored)| stored.restore(delta))
    }

    pub fn finish_restore(&mut self, index: &mut KeyIndex, cell: &dyn Fn(CellKey) -> KeySlot) -> Result<()> {
        for lists in self.calls.iter_mut().filter_map(|call| call.accumulator.own_table()) {
            lists.finish_restore(index, cell, &mut |_| Ok(()))?;
        }
        self.tables.iter_mut().try_for_each(|table| table.finish_restore(&mut self.calls, index, cell))
    }

    pub fn parts(&self) -> Vec<String> {
        self.calls.iter().map(Call::part).chain(self.tables.iter().map(|table| table.name.clone())).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.sizes.memory_bytes()
            + self.calls.iter().map(|call| call.accumulator.memory_bytes()).sum::<usize>()
            + self.tables.iter().map(|table| table.values.memory_bytes()).sum::<usize>()
    }
}
