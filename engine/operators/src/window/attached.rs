//! An aggregate over rows that already carry their window, because one of the grouping keys is the window's
//! last instant. A group is emitted and removed when the watermark reaches that instant. Flink calls this the
//! window-attached strategy.

use arrow_buffer::BooleanBuffer;
use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};

use super::local_time::LocalTime;
use super::trigger::WindowTrigger;
use crate::aggregate::Groups;
use crate::event_time::event_times;
use crate::stateful::{Derived, VisitTimer, derived_from};
use crate::{AggregateSpec, Operator, Stateful};

pub struct AttachedWindowAggregate {
    groups: Groups,
    /// The position among the keys of the window's last instant.
    window_time: usize,
    trigger: WindowTrigger,
}

impl AttachedWindowAggregate {
    pub fn new(spec: &AggregateSpec, window_time: usize) -> Result<Self> {
        Ok(Self {
            groups: Groups::new(spec)?,
            window_time,
            trigger: WindowTrigger::new(LocalTime::default()),
        })
    }
}

impl Operator for AttachedWindowAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let keys = self.groups.keys.of(&batch);
        let (times, passed) = (event_times(keys.column(self.window_time))?, self.trigger.passed());
        let is_late = BooleanBuffer::collect_bool(times.len(), |row| times[row] <= passed);
        if is_late.count_set_bits() > 0 {
            let timely =
                self.trigger.drop_late(&batch, is_late, |late| self.groups.calls.rows_behind(late))?;
            return self.push(0, timely);
        }
        let slots = self.groups.accumulate(&batch)?;
        slots.into_iter().zip(times).for_each(|(slot, &time)| self.trigger.schedule(slot, time));
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.trigger.advance(watermark);
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.trigger
            .pull(|_, due| self.groups.take(&due.into_iter().map(|(slot, _)| slot).collect::<Vec<_>>()))
    }

    fn late_rows(&self) -> u64 {
        self.trigger.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for AttachedWindowAggregate {
    derived_from!(groups);

    fn rebuild(&mut self) -> Result<()> {
        for slots in self.groups.keys.index.take_restored().chunks(BATCH_ROWS) {
            let keys = self.groups.keys.at(slots)?;
            let times = event_times(&keys[self.window_time])?;
            slots.iter().zip(times).for_each(|(&slot, &time)| self.trigger.schedule(slot, time));
        }
        Ok(())
    }

    fn derived_timers(&self, visit: &mut VisitTimer) {
        self.trigger.timers().for_each(|(slot, time)| visit(self.groups.keys.index.key(slot), time));
    }

    fn derived_bytes(&self) -> usize {
        self.trigger.memory_bytes()
    }
}
