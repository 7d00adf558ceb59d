//! The window join, like Flink's `WindowJoinOperator`. Matching pairs are emitted at once. When the watermark
//! closes a window, an outer join emits its unmatched rows, and all of its rows are removed.

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBuffer;
use freshet_core::{BATCH_ROWS, Batch, Result, RowKind, Watermark};
use freshet_state::Timers;

use super::StreamJoinSpec;
use super::probe::{Probe, same_key};
use super::state::{JoinState, LEFT, RIGHT};
use super::time_index::{NO_TIME, times};
use crate::stateful::{Derived, VisitTimer, derived_from};
use crate::{Operator, Stateful};

pub struct WindowJoin {
    sides: JoinState,
    probe: Probe,
    /// For each side, the position of the column that holds the window's last instant.
    time_columns: [usize; 2],
    /// One timer for each key slot. The key includes the window's bounds, so it belongs to exactly one
    /// window.
    timers: Timers,
    watermark: Watermark,
    late_rows: u64,
}

impl WindowJoin {
    pub fn new(spec: &StreamJoinSpec, time_columns: [usize; 2]) -> Self {
        Self {
            sides: JoinState::new(spec),
            probe: Probe::new(spec),
            time_columns,
            timers: Timers::default(),
            watermark: Watermark::START,
            late_rows: 0,
        }
    }

    fn drop_late(&mut self, port: usize, batch: &Batch) -> Result<Batch> {
        let (time_of, closed) =
            (times(batch.column(self.time_columns[port])), NO_TIME + 1..=self.watermark.0);
        let in_time = BooleanBuffer::collect_bool(batch.rows(), |row| !closed.contains(&time_of(row)));
        self.late_rows += (batch.rows() - in_time.count_set_bits()) as u64;
        batch.filter(&BooleanArray::new(in_time, None))
    }

    fn close(&mut self) {
        while let Some((time, slot)) = self.timers.pop_due(self.watermark) {
            for side in [LEFT, RIGHT] {
                while let Some(id) = self.sides.stores[side].first(slot) {
                    if self.probe.output.rows() == BATCH_ROWS {
                        return self.timers.set(slot, time);
                    }
                    if self.sides.stores[side].tag(id) == 0 {
                        self.probe.output.push_alone(RowKind::Insert, side, id, false);
                    }
                    self.sides.remove(side, id);
                }
            }
        }
    }
}

impl Operator for WindowJoin {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        let batch = self.drop_late(port, &batch)?;
        let batch = self.sides.relevant(port, batch)?;
        let time_of = times(batch.column(self.time_columns[port]));
        self.probe.start(&mut self.sides, port, &batch, |store, stored| {
            self.timers.set(store.slot(stored.id), time_of(stored.row));
            true
        })
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let mut batch = self.probe.next(&mut self.sides, same_key)?;
        if batch.is_none() {
            self.close();
            batch = self.probe.output.take(&self.sides)?;
            self.sides.sweep()?;
        }
        Ok(batch)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for WindowJoin {
    derived_from!(sides);

    fn rebuild(&mut self) -> Result<()> {
        for (store, &column) in self.sides.stores.iter().zip(&self.time_columns) {
            store.restored().iter().for_each(|&id| self.timers.set(store.slot(id), store.int64(id, column)));
        }
        Ok(())
    }

    fn derived_timers(&self, visit: &mut VisitTimer) {
        self.timers.iter().for_each(|(slot, time)| visit(self.sides.key(slot), time));
    }

    fn derived_bytes(&self) -> usize {
        self.timers.memory_bytes()
    }
}
