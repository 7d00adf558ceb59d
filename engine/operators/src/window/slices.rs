//! An aggregate over fixed windows. Each row is accumulated once, into its slice, and a window's result is
//! merged from its slices when it closes.

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBuffer;
use freshet_core::{Batch, Result, Watermark};
use freshet_state::{Changes, Delta, KeySlot, Scope};

use super::Window;
use super::local_time::LocalTime;
use super::panes::{Closed, Panes, keeps_panes};
use super::slice_assigner::SliceAssigner;
use super::trigger::WindowTrigger;
use crate::event_time::event_times;
use crate::{AggregatePhase, AggregateSpec, Operator, Stateful};

pub struct SlicingWindowAggregate {
    assigner: SliceAssigner,
    panes: Panes,
    /// Each key's timer fires when its next window closes.
    trigger: WindowTrigger,
    time: usize,
    /// Whether the input comes from the local phase. Its time column then holds the start of each slice,
    /// which is already in local time.
    takes_partials: bool,
}

impl SlicingWindowAggregate {
    pub fn new(window: &Window, time: usize, spec: &AggregateSpec) -> Result<Self> {
        let takes_partials = spec.phase == AggregatePhase::Global;
        Ok(Self {
            assigner: SliceAssigner::new(window),
            panes: Panes::new(spec)?,
            trigger: WindowTrigger::new(LocalTime(window.zone.clone())),
            time: if takes_partials { spec.keys.len() } else { time },
            takes_partials,
        })
    }

    /// Counts as late the rows of a `HOP` or `CUMULATE` whose first window has already been emitted. They are
    /// still added to their later windows.
    fn count_partly_late(&mut self, batch: &Batch, times: &[i64], first_open: i64) -> Result<()> {
        let has_missed_one: BooleanArray =
            times.iter().map(|&time| Some(self.assigner.slice(time).windows.start < first_open)).collect();
        self.trigger.late_rows += self.panes.calls.rows_behind(&batch.filter(&has_missed_one)?);
        Ok(())
    }

    fn accumulate(&mut self, batch: &Batch, times: &[i64], first_open: i64) -> Result<()> {
        let mut cells = self.panes.locate(batch)?;
        for (cell, &time) in cells.iter_mut().zip(times) {
            let (key, place) = (*cell, self.panes.seek(*cell, time));
            *cell = match self.panes.by_key[key as usize].get(place) {
                Some(pane) if pane.span.start <= time => pane.cell,
                _ => {
                    let slice = self.assigner.slice(time).clone();
                    self.trigger
                        .schedule(key, self.assigner.last_instant(slice.windows.start.max(first_open)));
                    self.panes.insert(key, place, slice.span)
                }
            };
        }
        self.panes.accumulate(batch, &cells)
    }
}

/// Sets the key's timer for the first window, from `first_open` on, that contains one of its slices.
fn schedule(
    assigner: &mut SliceAssigner,
    panes: &Panes,
    trigger: &mut WindowTrigger,
    key: KeySlot,
    first_open: i64,
) {
    if let Some(first) = panes.by_key[key as usize].first() {
        let number = assigner.slice(first.span.start).windows.start.max(first_open);
        trigger.schedule(key, assigner.last_instant(number));
    }
}

/// Emits one window of each key that is due. By the time a window closes, all slices before it have been
/// removed.
fn close(
    assigner: &mut SliceAssigner,
    panes: &mut Panes,
    trigger: &mut WindowTrigger,
    due: &[(KeySlot, i64)],
) -> Result<Batch> {
    let (mut closed, mut from, mut into) = (Vec::with_capacity(due.len()), Vec::new(), Vec::new());
    for keys in due.chunk_by(|one, next| one.1 == next.1) {
        let number = assigner.first_open(keys[0].1 - 1);
        let (window, next) = (assigner.window(number), assigner.window(number + 1));
        for &(key, _) in keys {
            let count = panes.seek(key, window.end);
            // Cumulating windows merge their slices into the first one permanently. Sliding windows will need
            // the slices separately again, so they merge them into a scratch cell.
            let is_scratch = assigner.slides && count > 1;
            let cell = if is_scratch { panes.scratch_cell() } else { panes.by_key[key as usize][0].cell };
            from.extend(
                panes.by_key[key as usize].range(usize::from(!is_scratch)..count).map(|pane| pane.cell),
            );
            into.resize(from.len(), cell);
            closed.push(Closed { key, cell, window: window.clone() });

            let ended = panes.seek(key, next.start).min(count);
            if assigner.slides || ended > 0 {
                panes.remove(key, 0..ended);
            } else {
                panes.remove(key, 1..count);
                panes.by_key[key as usize][0].span = window.clone();
            }
            // Storing any one pane again records the watermark, from which a restore knows that this window
            // has been emitted.
            if let Some(first) = panes.by_key[key as usize].first() {
                panes.touch(first.cell);
            }
            schedule(assigner, panes, trigger, key, number + 1);
        }
    }
    panes.copy(&from, &into)?;
    let results = panes.results(closed, trigger);
    panes.sweep(due.iter().map(|&(key, _)| key))?;
    results
}

impl Operator for SlicingWindowAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let column = batch.column(self.time);
        let times = if self.takes_partials {
            event_times(column)?.clone()
        } else {
            self.trigger.clock.read(column)?
        };
        let first_open = self.assigner.first_open(self.trigger.passed());
        let mut earliest_window = first_open;
        let is_wanted = BooleanBuffer::collect_bool(times.len(), |row| {
            let windows = &self.assigner.slice(times[row]).windows;
            earliest_window = earliest_window.min(windows.start);
            windows.start.max(first_open) < windows.end
        });
        if is_wanted.count_set_bits() == times.len() {
            if earliest_window < first_open {
                self.count_partly_late(&batch, &times, first_open)?;
            }
            return self.accumulate(&batch, &times, first_open);
        }
        // A row in a gap between windows is dropped, but does not count as late.
        let has_window: BooleanArray =
            times.iter().map(|&time| Some(!self.assigner.slice(time).windows.is_empty())).collect();
        let rest = if has_window.false_count() > 0 {
            batch.filter(&has_window)?
        } else {
            self.trigger.drop_late(&batch, !&is_wanted, |late| self.panes.calls.rows_behind(late))?
        };
        self.push(0, rest)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.trigger.advance(watermark);
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.trigger.pull(|trigger, due| close(&mut self.assigner, &mut self.panes, trigger, &due))
    }

    fn late_rows(&self) -> u64 {
        self.trigger.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for SlicingWindowAggregate {
    keeps_panes!();

    fn finish_restore(&mut self) -> Result<()> {
        for (key, given) in self.panes.finish_restore()? {
            let first_open = self.assigner.first_open(given);
            schedule(&mut self.assigner, &self.panes, &mut self.trigger, key, first_open);
        }
        Ok(())
    }
}
