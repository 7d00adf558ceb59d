//! An aggregate whose groups each lie in a window, and are given and forgotten when it closes.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, BooleanArray, Int64Array};
use freshet_core::{BATCH_ROWS, Batch, Error, Result, Watermark};
use freshet_state::{Delta, Slot};

use super::groups::Groups;
use crate::{Operator, Stateful};

pub struct WindowAggregate {
    groups: Groups,
    /// The position among the keys of the window's last instant.
    window_time: usize,
    /// The groups of each open window, by its last instant.
    windows: BTreeMap<i64, Vec<Slot>>,
    watermark: Watermark,
    late_rows: u64,
}

impl WindowAggregate {
    pub fn new(groups: Groups, window_time: usize) -> Self {
        Self { groups, window_time, windows: BTreeMap::new(), watermark: Watermark::START, late_rows: 0 }
    }

    fn drop_late(&mut self, batch: Batch) -> Result<Batch> {
        let times = window_times(&self.groups, &batch, self.window_time)?;
        let is_late = BooleanArray::from_unary(&times, |time| Watermark(time) <= self.watermark);
        if is_late.true_count() == 0 {
            return Ok(batch);
        }
        self.late_rows += self.groups.rows_behind(&batch.filter(&is_late)?);
        batch.filter(&BooleanArray::new(!is_late.values(), None))
    }

    /// Takes up to a batch of groups out of the windows that have closed.
    fn take_due(&mut self) -> Vec<Slot> {
        let mut due = Vec::new();
        while due.len() < BATCH_ROWS
            && let Some(mut window) = self.windows.first_entry()
            && Watermark(*window.key()) <= self.watermark
        {
            let slots = window.get_mut();
            due.extend(slots.drain(slots.len().saturating_sub(BATCH_ROWS - due.len())..));
            if slots.is_empty() {
                window.remove();
            }
        }
        due
    }
}

/// The last instant of each row's window.
pub fn window_times(groups: &Groups, batch: &Batch, window_time: usize) -> Result<Int64Array> {
    let times = groups.keys_of(batch).column(window_time).as_primitive::<Int64Type>().clone();
    if times.null_count() > 0 {
        return Err(Error::user("a row's event time is NULL, so it belongs to no window")
            .with_hint("filter such rows out before the window, or give them a time with COALESCE"));
    }
    Ok(times)
}

impl Operator for WindowAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let batch = self.drop_late(batch)?;
        let slots = self.groups.locate(&batch);
        let times = window_times(&self.groups, &batch, self.window_time)?;
        for &(row, slot) in self.groups.index().added() {
            self.windows.entry(times.value(row)).or_default().push(slot);
        }
        self.groups.accumulate(&batch, &slots)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            let due = self.take_due();
            if due.is_empty() {
                return Ok(None);
            }
            // Retractions may have emptied a group.
            let shown: Vec<_> = due.iter().copied().filter(|&slot| self.groups.exists(slot)).collect();
            let columns = [self.groups.keys(&shown)?, self.groups.values(&shown)?].concat();
            self.groups.remove(&due);
            if !shown.is_empty() {
                return Ok(Some(Batch::new(columns, shown.len())));
            }
        }
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for WindowAggregate {
    fn take_deltas(&mut self) -> Result<Vec<(String, Vec<Delta>)>> {
        self.groups.take_deltas()
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.groups.restore(table, delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        for slots in self.groups.index().slots().collect::<Vec<_>>().chunks(BATCH_ROWS) {
            let keys = self.groups.keys(slots)?;
            for (&time, &slot) in
                keys[self.window_time].as_primitive::<Int64Type>().values().iter().zip(slots)
            {
                self.windows.entry(time).or_default().push(slot);
            }
        }
        self.groups.finish_restore()
    }

    fn parts(&self) -> Vec<String> {
        self.groups.parts()
    }

    fn memory_bytes(&self) -> usize {
        self.groups.memory_bytes()
    }
}
