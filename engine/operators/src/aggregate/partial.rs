//! The half of an aggregate that runs before the exchange. It is empty at every barrier, so it stores nothing.

use std::ops::Range;

use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::Slot;

use super::groups::Groups;
use crate::window::event_times;
use crate::{AggregateSpec, Operator};

/// Few enough to stay in a core's cache.
const MAX_GROUPS: usize = 4 * BATCH_ROWS;
const MAX_BYTES: usize = 8 << 20;
/// Once grouping has saved less than a quarter of the rows, this many go ungrouped before it is tried again.
const ASIDE_ROWS: usize = 32 * MAX_GROUPS;

pub struct PartialAggregate {
    groups: Groups,
    window_time: Option<usize>,
    /// When the first of the windows held closes. Its rows must leave ahead of that watermark, or they would be late.
    first_close: Watermark,
    /// The slots still to be given, while the table is being emptied.
    leaving: Range<Slot>,
    /// The rows that went in and came out since the saving was last judged.
    rows_in: usize,
    rows_out: usize,
    aside_rows: usize,
    ungrouped: Option<Batch>,
}

impl PartialAggregate {
    pub fn new(spec: &AggregateSpec) -> Result<Self> {
        Ok(Self {
            groups: Groups::new(spec)?,
            window_time: spec.window_time,
            first_close: Watermark::END,
            leaving: 0..0,
            rows_in: 0,
            rows_out: 0,
            aside_rows: 0,
            ungrouped: None,
        })
    }

    fn judge_saving(&mut self) {
        if self.rows_out >= MAX_GROUPS {
            self.aside_rows = if self.rows_out * 4 > self.rows_in * 3 { ASIDE_ROWS } else { 0 };
            (self.rows_in, self.rows_out) = (0, 0);
        }
    }
}

impl Operator for PartialAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let keys = self.groups.keys.of(&batch);
        if let Some(window_time) = self.window_time {
            let first =
                event_times(keys.column(window_time))?.iter().copied().fold(self.first_close.0, i64::min);
            self.first_close = Watermark(first);
        }
        if self.aside_rows > 0 {
            self.aside_rows = self.aside_rows.saturating_sub(batch.rows());
            let columns = [keys.columns(), &self.groups.calls.partials_of_rows(&batch)?].concat();
            self.ungrouped = Some(Batch::new(columns, batch.rows()));
            return Ok(());
        }
        self.groups.accumulate(&batch)?;
        self.rows_in += batch.rows();
        if self.groups.keys.index.len() >= MAX_GROUPS || self.groups.calls.memory_bytes() >= MAX_BYTES {
            self.flush();
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        if watermark >= self.first_close {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.leaving = 0..self.groups.keys.index.len() as Slot;
        self.first_close = Watermark::END;
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let slots: Vec<_> = self.leaving.by_ref().take(BATCH_ROWS).collect();
        if slots.is_empty() {
            return Ok(self.ungrouped.take());
        }
        let columns = [self.groups.keys.at(&slots)?, self.groups.calls.partials(&slots)?].concat();
        self.groups.calls.clear(&slots);
        self.rows_out += slots.len();
        if self.leaving.is_empty() {
            self.groups.keys.index.clear();
            self.judge_saving();
        }
        Ok(Some(Batch::new(columns, slots.len())))
    }
}
