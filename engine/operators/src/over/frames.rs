//! The aggregates over each partition's current frame. A row is accumulated once when it enters the frame,
//! and retracted once when it leaves.

use arrow_array::ArrayRef;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result};
use freshet_state::{Changes, Column, Delta, KeyIndex, KeySlot, RowStore, Scope};

use super::partitioned_batch::PartitionedBatch;
use super::{Frame, OverCall, OverSpec, RunningAggregates, UpdateLog};
use crate::layout::{Holds, StoredColumn, StoredTable};

const TABLE: &str = "frames";

pub struct Frames {
    frame: Frame,
    totals: RunningAggregates,
    /// The position of each aggregate among all the window's calls.
    positions: Vec<usize>,
    /// The rows in a bounded frame, each tagged with its time. A restore rebuilds the accumulators from them.
    rows: RowStore,
}

impl Frames {
    /// Returns `None` if the window has no aggregate call.
    pub fn new(spec: &OverSpec) -> Result<Option<Self>> {
        let calls = spec.calls.iter().enumerate().filter_map(|(position, call)| match call {
            OverCall::Aggregate(call) => Some((position, call.clone())),
            _ => None,
        });
        let (positions, calls): (Vec<_>, Vec<_>) = calls.unzip();
        if calls.is_empty() {
            return Ok(None);
        }
        let changelog = if spec.frame.is_bounded() { Changelog::Retract } else { Changelog::InsertOnly };
        let totals = RunningAggregates::new(&spec.input, calls, changelog)?;
        let fields: Vec<_> = totals.columns.iter().map(|&column| spec.input[column].clone()).collect();
        Ok(Some(Self { frame: spec.frame, totals, positions, rows: RowStore::of_fields(&fields) }))
    }

    pub fn max_rows(&self) -> usize {
        self.totals.max_rows()
    }

    /// Returns one result column for each aggregate call.
    pub fn compute(&mut self, index: &KeyIndex, piece: &PartitionedBatch) -> Result<Vec<ArrayRef>> {
        self.totals.calls.resize(index.slot_bound());
        let arguments = piece.batch.project(&self.totals.columns);
        if self.frame.is_bounded() {
            self.slide(index, piece, &arguments)
        } else {
            self.grow(piece, &arguments)
        }
    }

    /// Adds the partial results of rows that an unbounded frame has not seen.
    pub fn merge(&mut self, index: &KeyIndex, slots: &[KeySlot], partials: &[ArrayRef]) -> Result<()> {
        self.totals.calls.resize(index.slot_bound());
        self.totals.calls.merge(slots, partials)
    }

    fn grow(&mut self, piece: &PartitionedBatch, arguments: &Batch) -> Result<Vec<ArrayRef>> {
        let (mut log, mut reads) = (UpdateLog::default(), vec![0; arguments.rows()]);
        for (slot, members) in piece.by_slot.iter() {
            log.select_cell(slot);
            for sharers in members.chunk_by(|_, &next| self.frame.is_range() && piece.is_peer(next)) {
                sharers.iter().for_each(|member| log.add(member.row() as u32));
                let read = log.read();
                sharers.iter().for_each(|member| reads[member.row()] = read);
            }
        }
        self.totals.run(log, &reads, |rows| arguments.take(&rows.to_vec().into()))
    }

    fn slide(
        &mut self,
        index: &KeyIndex,
        piece: &PartitionedBatch,
        arguments: &Batch,
    ) -> Result<Vec<ArrayRef>> {
        let (ids, times) = (self.rows.insert(index, arguments.columns(), &piece.slots)?, piece.times());
        let (mut log, mut reads) = (UpdateLog::default(), vec![0; arguments.rows()]);
        for (slot, members) in piece.by_slot.iter() {
            log.select_cell(slot);
            let mut held = self.rows.count(slot) - members.len();
            for sharers in members.chunk_by(|_, &next| self.frame.is_range() && piece.is_peer(next)) {
                let time = if self.frame.is_range() { times[sharers[0].row()] } else { 0 };
                while let Some(oldest) = self.rows.first(slot)
                    && held > 0
                    && !self.frame.reaches(held as u64, time.saturating_sub(self.rows.tag(oldest)))
                {
                    log.take_back(oldest);
                    self.rows.remove(oldest);
                    held -= 1;
                }
                for member in sharers {
                    log.add(ids[member.row()]);
                    self.rows.set_tag(ids[member.row()], time);
                }
                held += sharers.len();
                let read = log.read();
                sharers.iter().for_each(|member| reads[member.row()] = read);
            }
        }
        let results =
            self.totals.run(log, &reads, |ids| Ok(Batch::new(self.rows.gather(ids)?, ids.len())))?;
        self.rows.sweep()?;
        Ok(results)
    }

    /// Returns the watermark after which no row in a partition's frame can be in the frame of a future row.
    pub fn spent_at(&self, slot: KeySlot) -> Option<i64> {
        let Frame::Range(Some(millis)) = self.frame else { return None };
        Some(self.rows.tag(self.rows.last(slot)?).saturating_add(millis))
    }

    pub fn clear(&mut self, slots: &[KeySlot]) -> Result<()> {
        self.totals.calls.clear(slots);
        slots.iter().for_each(|&slot| self.rows.clear(slot));
        self.rows.sweep()
    }

    /// Returns the accumulators to store with each partition's key. A bounded frame stores its rows instead.
    pub fn partials(&self, slots: &[KeySlot]) -> Result<Vec<Column>> {
        if self.frame.is_bounded() { Ok(Vec::new()) } else { self.totals.calls.stored(slots) }
    }

    pub fn restore_partials(&mut self, index: &KeyIndex, slots: &[KeySlot], delta: &Delta) -> Result<()> {
        self.totals.calls.resize(index.slot_bound());
        self.totals.calls.clear(slots);
        if self.frame.is_bounded() || delta.is_removals() {
            return Ok(());
        }
        let stored = self.partials(&[])?.iter().map(|like| delta.column(like)).collect::<Result<Vec<_>>>()?;
        self.totals.calls.load(slots, &stored)
    }

    pub fn take_changes(&mut self, scope: Scope, index: &KeyIndex) -> Result<Vec<(String, Changes)>> {
        if self.frame.is_bounded() {
            return Ok(vec![(TABLE.to_owned(), self.rows.take_changes(scope, index)?)]);
        }
        self.totals.calls.take_changes(scope, index, &|slot| (slot, 0))
    }

    pub fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == TABLE { self.rows.restore(delta) } else { self.totals.calls.restore(table, delta) }
    }

    pub fn finish_restore(&mut self, index: &mut KeyIndex) -> Result<()> {
        self.rows.finish_restore(index)?;
        self.totals.calls.finish_restore(index, &|(slot, _)| slot)?;
        for ids in self.rows.restored().chunks(BATCH_ROWS) {
            let slots: Vec<_> = ids.iter().map(|&id| self.rows.slot(id)).collect();
            self.totals.calls.accumulate(&Batch::new(self.rows.gather(ids)?, ids.len()), &slots)?;
        }
        Ok(())
    }

    /// Describes the columns of [`Self::partials`].
    pub fn stored_columns(&self) -> Vec<StoredColumn> {
        let mut columns =
            if self.frame.is_bounded() { Vec::new() } else { self.totals.calls.stored_columns() };
        for column in &mut columns {
            if let Holds::Partial { call, .. } = &mut column.holds {
                *call = self.positions[*call];
            }
        }
        columns
    }

    /// Describes the tables of [`Self::take_changes`].
    pub fn tables(&self) -> Vec<StoredTable> {
        if self.frame.is_bounded() {
            let arguments = self.totals.columns.iter().copied().map(Holds::Input);
            return vec![StoredTable::of_store(TABLE, &self.rows, arguments)];
        }
        let mut tables = self.totals.calls.value_tables();
        tables.iter_mut().flat_map(|table| &mut table.calls).for_each(|call| *call = self.positions[*call]);
        tables
    }

    pub fn parts(&self) -> Vec<String> {
        let parts =
            if self.frame.is_bounded() { self.rows.names().to_vec() } else { self.totals.calls.parts() };
        [parts, vec![self.frame.to_string()]].concat()
    }

    pub fn memory_bytes(&self) -> usize {
        self.totals.calls.memory_bytes() + self.rows.memory_bytes()
    }
}
