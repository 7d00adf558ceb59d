//! Decides when windows close, like Flink's `EventTimeTrigger`. It keeps a timer for each key, and counts
//! late rows.

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBuffer;
use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::{KeySlot, Timers};

use super::local_time::LocalTime;

pub struct WindowTrigger {
    pub clock: LocalTime,
    /// The watermark, in local time.
    passed: i64,
    timers: Timers,
    pub late_rows: u64,
}

impl WindowTrigger {
    pub fn new(clock: LocalTime) -> Self {
        Self { clock, passed: Watermark::START.0, timers: Timers::default(), late_rows: 0 }
    }

    pub fn advance(&mut self, watermark: Watermark) {
        self.passed = self.clock.passed(watermark);
    }

    /// A window is closed if its last instant is no later than this.
    pub fn passed(&self) -> i64 {
        self.passed
    }

    /// Removes and counts the late rows. `rows_behind` returns how many original rows a batch represents,
    /// since a pre-aggregated row stands for several.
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

    /// Sets the key's timer to `time`, unless it is already set to an earlier time.
    #[inline]
    pub fn schedule(&mut self, slot: KeySlot, time: i64) {
        self.timers.set_if_earlier(slot, time);
    }

    pub fn timers(&self) -> impl Iterator<Item = (KeySlot, i64)> {
        self.timers.iter()
    }

    /// Takes up to one batch of the keys whose timers have fired, earliest first, each with its timer's time.
    pub fn take_due(&mut self) -> Vec<(KeySlot, i64)> {
        let due = std::iter::from_fn(|| self.timers.pop_due(Watermark(self.passed)));
        due.take(BATCH_ROWS).map(|(time, slot)| (slot, time)).collect()
    }

    /// Passes the keys that are due to `close`, until that returns a batch with rows or no key is due any
    /// more.
    pub fn pull(
        &mut self,
        mut close: impl FnMut(&mut Self, Vec<(KeySlot, i64)>) -> Result<Batch>,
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
        self.timers.memory_bytes()
    }
}
