//! The half of an aggregate that runs before the exchange. It is empty at every barrier, so it stores nothing.

use std::ops::Range;

use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::Slot;

use super::groups::Groups;
use super::window::window_times;
use crate::Operator;

/// Few enough to stay in a core's cache.
const MAX_GROUPS: usize = 2 * BATCH_ROWS;

pub struct PartialAggregate {
    groups: Groups,
    window_time: Option<usize>,
    /// When the first of the windows held closes. Its rows must leave ahead of that watermark, or they would be late.
    first_close: Watermark,
    /// The slots still to be given, while the table is being emptied.
    leaving: Range<Slot>,
}

impl PartialAggregate {
    pub fn new(groups: Groups, window_time: Option<usize>) -> Self {
        Self { groups, window_time, first_close: Watermark::END, leaving: 0..0 }
    }
}

impl Operator for PartialAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        if let Some(window_time) = self.window_time {
            let times = window_times(&self.groups, &batch, window_time)?;
            self.first_close =
                times.values().iter().map(|&time| Watermark(time)).fold(self.first_close, Ord::min);
        }
        let slots = self.groups.locate(&batch);
        self.groups.accumulate(&batch, &slots)?;
        if self.groups.index().len() >= MAX_GROUPS {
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
        self.leaving = 0..self.groups.index().len() as Slot;
        self.first_close = Watermark::END;
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let slots: Vec<_> = self.leaving.by_ref().take(BATCH_ROWS).collect();
        if slots.is_empty() {
            return Ok(None);
        }
        let batch = self.groups.partial_rows(&slots)?;
        if self.leaving.is_empty() {
            self.groups.clear();
        }
        Ok(Some(batch))
    }
}
