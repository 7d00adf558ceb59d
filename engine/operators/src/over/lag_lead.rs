//! `LAG` and `LEAD`. Both keep a queue of `offset` rows for each partition. `LAG` stores only the earlier
//! values, while `LEAD` stores whole rows, which wait for a later one.

use std::collections::BTreeMap;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_select::concat::concat;
use arrow_select::filter::filter;
use arrow_select::zip::zip;
use freshet_core::{Batch, Field, Result};
use freshet_state::{KeyIndex, KeySlot, RowId, RowStore};

use super::LagLead;
use crate::layout::{Holds, StoredTable};
use crate::rank::{BySlot, times};

pub struct OffsetQueue {
    pub table: String,
    pub rows: RowStore,
    pub call: LagLead,
    /// The call's position among the window's calls.
    position: usize,
}

impl OffsetQueue {
    pub fn new(table: String, fields: &[Field], call: LagLead, position: usize) -> Self {
        Self { table, rows: RowStore::of_fields(fields), call, position }
    }

    pub fn stored(&self, role: &'static str, holds: impl IntoIterator<Item = Holds>) -> StoredTable {
        let table = StoredTable::of_store(role, &self.rows, holds);
        StoredTable { name: self.table.clone(), calls: vec![self.position], ..table }
    }

    /// Appends rows to their partitions' queues, and returns for each the row that it pushes out, if any.
    fn shift(
        &mut self,
        index: &KeyIndex,
        columns: &[ArrayRef],
        slots: &[KeySlot],
    ) -> Result<Vec<Option<RowId>>> {
        self.rows.insert(index, columns, slots)?;
        let mut pushed_out = vec![None; slots.len()];
        for (slot, members) in BySlot::new(slots).iter() {
            let excess = (self.rows.count(slot) as u64).saturating_sub(self.call.offset) as usize;
            for member in &members[members.len() - excess..] {
                pushed_out[member.row()] = self.rows.first(slot).inspect(|&id| self.rows.remove(id));
            }
        }
        Ok(pushed_out)
    }

    pub fn lag(&mut self, index: &KeyIndex, batch: &Batch, slots: &[KeySlot]) -> Result<ArrayRef> {
        let earlier = self.shift(index, batch.project(&[self.call.column]).columns(), slots)?;
        let values = self.rows.gather_columns(earlier.iter().copied(), [0])?.remove(0);
        self.rows.sweep()?;
        let Some(default) = self.call.default else { return Ok(values) };
        Ok(zip(&presence(&earlier), &values, batch.column(default))?)
    }
}

fn presence(ids: &[Option<RowId>]) -> BooleanArray {
    ids.iter().map(Option::is_some).collect::<Vec<_>>().into()
}

pub struct Lead {
    pub queue: OffsetQueue,
    time: Option<usize>,
    /// The number of waiting rows with each event time.
    waiting: BTreeMap<i64, usize>,
}

impl Lead {
    pub fn new(queue: OffsetQueue, time: Option<usize>) -> Self {
        Self { queue, time, waiting: BTreeMap::new() }
    }

    /// Adds rows to the queue. Returns the rows that are now complete, with the `LEAD` value appended, and
    /// their slots. The rows that still wait in the `ending` partitions are returned too, with the default
    /// value.
    pub fn pass(
        &mut self,
        index: &KeyIndex,
        batch: &Batch,
        slots: &[KeySlot],
        ending: &[KeySlot],
    ) -> Result<(Batch, Vec<KeySlot>)> {
        if let Some(time) = self.time {
            times(batch, time).iter().for_each(|&time| *self.waiting.entry(time).or_default() += 1);
        }
        let complete = self.queue.shift(index, batch.columns(), slots)?;
        let OffsetQueue { rows, call, .. } = &mut self.queue;
        let found = filter(batch.column(call.column), &presence(&complete))?;
        let unanswered: Vec<_> = ending.iter().flat_map(|&slot| rows.rows(slot)).collect();
        let defaults = unanswered.iter().map(|&id| call.default.map(|_| id));
        let defaults = rows.gather_columns(defaults, [call.default.unwrap_or(call.column)])?.remove(0);
        ending.iter().for_each(|&slot| rows.clear(slot));

        let ids: Vec<_> = complete.into_iter().flatten().chain(unanswered).collect();
        let mut columns = rows.gather(&ids)?;
        columns.push(concat(&[&found, &defaults])?);
        let (batch, slots) = (Batch::new(columns, ids.len()), ids.iter().map(|&id| rows.slot(id)).collect());
        rows.sweep()?;
        for time in self.time.map_or(&[][..], |time| times(&batch, time)) {
            match self.waiting.get_mut(time) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.waiting.remove(time),
            }
        }
        Ok((batch, slots))
    }

    pub fn earliest_time(&self) -> Option<i64> {
        self.waiting.keys().next().copied()
    }

    /// Recounts the waiting rows after the queue has been restored.
    pub fn rebuild(&mut self) {
        let (Some(time), rows) = (self.time, &self.queue.rows) else { return };
        rows.restored().iter().for_each(|&id| *self.waiting.entry(rows.int64(id, time)).or_default() += 1);
    }
}
