//! The interval join, which joins rows whose times lie within fixed bounds of each other. Flink's counterpart
//! is `TimeIntervalJoin`.
//!
//! A matching pair is emitted at once. A row is removed from state when the watermark shows that no partner
//! can arrive any more, and an outer join then emits it if it is still unmatched. This is a `LEFT JOIN` on
//! `s.time BETWEEN o.time AND o.time + 10`:
//!
//! ```text
//! input                  output
//! order     a, time 1
//! order     b, time 2
//! shipment  a, time 5    +I (a, 1, 5)
//! watermark 13           +I (b, 2, NULL)    both orders leave the state
//! ```

use freshet_core::{BATCH_ROWS, Batch, Result, RowKind, Watermark};
use freshet_state::RowId;

use super::probe::Probe;
use super::state::{JoinState, LEFT, RIGHT, Side, StoredRow};
use super::time_index::{NO_TIME, TimeIndex, times};
use super::{JoinKind, StreamJoinSpec};
use crate::stateful::{Derived, VisitTimer, derived_from};
use crate::{Operator, Stateful};

/// The tag that the probe sets on a row that has found a partner.
const MATCHED: i64 = 1;

pub struct IntervalJoin {
    sides: JoinState,
    probe: Probe,
    time_indexes: [TimeIndex; 2],
    /// For each side, the lower and upper bound of a partner's time minus the row's own time.
    reach: [(i64, i64); 2],
    kind: JoinKind,
    watermark: Watermark,
    /// The late rows of the batch that is being joined.
    late: Vec<(Side, RowId)>,
    late_rows: u64,
}

impl IntervalJoin {
    pub fn new(spec: &StreamJoinSpec, times: [usize; 2], lower_millis: i64, upper_millis: i64) -> Self {
        let reach =
            [(upper_millis.saturating_neg(), lower_millis.saturating_neg()), (lower_millis, upper_millis)];
        // As in Flink, a row is kept for a partner that comes at the watermark itself.
        let time_indexes =
            [LEFT, RIGHT].map(|side| TimeIndex::new(times[side], reach[side].1.saturating_add(1)));
        Self {
            sides: JoinState::new(spec),
            probe: Probe::new(spec),
            time_indexes,
            reach,
            kind: spec.kind,
            watermark: Watermark::START,
            late: Vec::new(),
            late_rows: 0,
        }
    }

    /// A late row that found no partner may have had one, so an outer or anti join must not give it as unmatched.
    fn count_late_rows(&mut self) {
        self.late_rows += self.late.len() as u64;
        for (side, id) in self.late.drain(..).filter(|&(side, _)| !self.kind.shows(side, true)) {
            self.sides.stores[side].set_tag(id, MATCHED);
        }
    }

    fn expire(&mut self) {
        for (side, time_index) in self.time_indexes.iter_mut().enumerate() {
            while self.probe.output.rows() < BATCH_ROWS
                && let Some(id) = time_index.pop_due(self.watermark)
            {
                if self.sides.stores[side].tag(id) == 0 {
                    self.probe.output.push_alone(RowKind::Insert, side, id, false);
                }
                self.sides.remove(side, id);
                time_index.remove(&self.sides.stores[side], id);
            }
        }
    }
}

impl Operator for IntervalJoin {
    /// As in Flink, a row behind the watermark is still joined with the rows that remain in state. Its
    /// earlier partners may already have been removed, so it is counted as late.
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        let batch = self.sides.relevant(port, batch)?;
        let key_nulls = self.sides.key_nulls(port, &batch);
        let time_index = &mut self.time_indexes[port];
        let time_of = times(batch.column(time_index.column));
        self.probe.start(&mut self.sides, port, &batch, |store, StoredRow { row, id }| {
            let time = time_of(row);
            time_index.add(store, id, time);
            let is_behind = (NO_TIME + 1..self.watermark.0).contains(&time);
            if is_behind && key_nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                self.late.push((port, id));
            }
            time != NO_TIME
        })
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let mut batch = self.probe.next(&mut self.sides, |sides, side, id, found| {
            let (time, (least, most)) = (self.time_indexes[side].time(id), self.reach[side]);
            let times = time.saturating_add(least)..=time.saturating_add(most);
            self.time_indexes[1 - side].find(
                &sides.stores[1 - side],
                sides.stores[side].slot(id),
                times,
                found,
            );
        })?;
        if batch.is_none() {
            self.count_late_rows();
            self.expire();
            batch = self.probe.output.take(&self.sides)?;
            self.sides.sweep()?;
        }
        Ok(batch)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    /// Holds the watermark behind every row that is still in state, since each may yet be emitted.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        let delay = self.reach[LEFT].1.max(self.reach[RIGHT].1).max(0).saturating_add(1);
        if input == Watermark::END { input } else { Watermark(input.0.saturating_sub(delay)) }
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for IntervalJoin {
    derived_from!(sides);

    fn rebuild(&mut self) -> Result<()> {
        self.time_indexes
            .iter_mut()
            .zip(&self.sides.stores)
            .for_each(|(time_index, store)| time_index.restore(store));
        Ok(())
    }

    fn derived_timers(&self, visit: &mut VisitTimer) {
        [LEFT, RIGHT].into_iter().for_each(|side| self.time_indexes[side].timers(&self.sides, side, visit));
    }

    fn derived_bytes(&self) -> usize {
        self.time_indexes.iter().map(TimeIndex::memory_bytes).sum()
    }
}
