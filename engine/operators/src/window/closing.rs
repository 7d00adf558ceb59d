//! Closes windows: knows which slots the watermark has reached, and which rows come too late.

use std::collections::BTreeMap;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBuffer;
use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::Slot;

use super::wall::WallClock;

/// Whole crowds of slots fall due at one instant, so they wait in a bucket for it rather than in a heap.
pub struct Closing {
    pub clock: WallClock,
    /// The watermark, in wall time.
    passed: i64,
    buckets: BTreeMap<i64, Vec<Slot>>,
    /// By slot: the one bucket whose entry counts.
    due: Vec<Option<i64>>,
    pub late_rows: u64,
}

impl Closing {
    pub fn new(clock: WallClock) -> Self {
        Self { clock, passed: Watermark::START.0, buckets: BTreeMap::new(), due: Vec::new(), late_rows: 0 }
    }

    pub fn advance(&mut self, watermark: Watermark) {
        self.passed = self.clock.passed(watermark);
    }

    /// A window is closed if its last instant is no later than this.
    pub fn passed(&self) -> i64 {
        self.passed
    }

    /// The rows that are not late. `rows_behind` says how many of the query's rows some others stand for.
    pub fn drop_late(
        &mut self,
        batch: &Batch,
        is_late: BooleanBuffer,
        rows_behind: impl Fn(&Batch) -> u64,
    ) -> Result<Batch> {
        let is_timely = BooleanArray::new(!&is_late, None);
        self.late_rows += rows_behind(&batch.filter(&BooleanArray::new(is_late, None))?);
        batch.filter(&is_timely)
    }

    /// Makes the slot fall due at `time`, unless it does so earlier.
    #[inline]
    pub fn schedule(&mut self, slot: Slot, time: i64) {
        if self.due.len() <= slot as usize {
            self.due.resize(slot as usize + 1, None);
        }
        if self.due[slot as usize].is_none_or(|due| time < due) {
            self.due[slot as usize] = Some(time);
            self.buckets.entry(time).or_default().push(slot);
        }
    }

    /// Takes up to a batch of the slots that are due, each with its time. The earliest come first.
    pub fn take_due(&mut self) -> Vec<(Slot, i64)> {
        let mut taken = Vec::new();
        while taken.len() < BATCH_ROWS
            && let Some(mut bucket) = self.buckets.first_entry()
            && *bucket.key() <= self.passed
        {
            let (time, slots) = (*bucket.key(), bucket.get_mut());
            let slots_left = slots.len().saturating_sub(BATCH_ROWS - taken.len());
            let counts = |&slot: &Slot| self.due[slot as usize].take_if(|due| *due == time).is_some();
            taken.extend(slots.drain(slots_left..).filter(counts).map(|slot| (slot, time)));
            if slots_left == 0 {
                bucket.remove();
            }
        }
        taken
    }

    /// The first batch with rows that `close` makes of slots that are due.
    pub fn pull(
        &mut self,
        mut close: impl FnMut(&mut Self, Vec<(Slot, i64)>) -> Result<Batch>,
    ) -> Result<Option<Batch>> {
        loop {
            let due = self.take_due();
            if due.is_empty() {
                return Ok(None);
            }
            let batch = close(self, due)?;
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.due.len() * (size_of::<Option<i64>>() + size_of::<Slot>())
    }
}
