//! An aggregate over session windows, for insert-only input. Each open session is a pane, which grows and
//! merges with its neighbours as rows arrive. With a gap of 5:
//!
//! ```text
//! input      sessions afterwards
//! time 1     [1, 6)
//! time 10    [1, 6)   [10, 15)
//! time 6     [1, 15)
//! ```

use std::collections::HashMap;

use arrow_buffer::BooleanBuffer;
use freshet_core::{Batch, Result, Watermark};
use freshet_state::{Changes, Delta, KeySlot, Scope};

use super::Window;
use super::local_time::LocalTime;
use super::panes::{Closed, Pane, Panes, keeps_panes};
use super::trigger::WindowTrigger;
use crate::{AggregateSpec, Operator, Stateful};

pub struct SessionWindowAggregate {
    gap: i64,
    time: usize,
    panes: Panes,
    /// Each key's timer fires no later than the end of its first session.
    trigger: WindowTrigger,
    /// The sessions that the current batch has merged into an earlier one, each with the earlier one's cell.
    joined: Vec<(Pane, KeySlot)>,
}

const LATE: KeySlot = KeySlot::MAX;

impl SessionWindowAggregate {
    pub fn new(window: &Window, gap: i64, time: usize, spec: &AggregateSpec) -> Result<Self> {
        let trigger = WindowTrigger::new(LocalTime(window.zone.clone()));
        Ok(Self { gap, time, panes: Panes::new(spec)?, trigger, joined: Vec::new() })
    }

    /// Finds, extends or creates the session of a row, and returns its cell or [`LATE`]. As in Flink,
    /// sessions that touch are merged.
    #[inline]
    fn place(&mut self, key: KeySlot, time: i64) -> KeySlot {
        let (end, place) = (time + self.gap, self.panes.seek(key, time - 1));
        let sessions = &mut self.panes.by_key[key as usize];
        let Some(session) = sessions.get_mut(place).filter(|session| session.span.start <= end) else {
            if end - 1 <= self.trigger.passed() {
                return LATE;
            }
            self.trigger.schedule(key, end - 1);
            return self.panes.insert(key, place, time..end);
        };
        session.span = session.span.start.min(time)..session.span.end.max(end);
        let cell = session.cell;
        // No session is shorter than the gap, so a row can reach at most one further session.
        if let Some(next) = sessions.get(place + 1).filter(|next| next.span.start <= end).cloned() {
            sessions[place].span.end = next.span.end;
            self.panes.remove(key, place + 1..place + 2);
            self.joined.push((next, cell));
        }
        cell
    }

    /// Moves the accumulators of merged sessions into the surviving ones, and redirects `cells` to those.
    fn join(&mut self, cells: &mut [KeySlot]) -> Result<()> {
        let mut survivors = HashMap::new();
        for (session, into) in self.joined.iter().rev() {
            survivors.insert(session.cell, *survivors.get(into).unwrap_or(into));
        }
        cells.iter_mut().for_each(|cell| *cell = *survivors.get(cell).unwrap_or(cell));
        self.joined.sort_by_key(|(session, _)| session.span.start);
        let (from, into): (Vec<_>, Vec<_>) =
            self.joined.drain(..).map(|(session, _)| (session.cell, survivors[&session.cell])).unzip();
        self.panes.copy(&from, &into)
    }
}

fn schedule(panes: &Panes, trigger: &mut WindowTrigger, key: KeySlot) {
    if let Some(first) = panes.by_key[key as usize].first() {
        trigger.schedule(key, first.span.end - 1);
    }
}

/// Emits the first session of each key whose timer has fired, unless the session has grown since it was set.
fn close(panes: &mut Panes, trigger: &mut WindowTrigger, due: &[(KeySlot, i64)]) -> Result<Batch> {
    let mut closed = Vec::new();
    for &(key, _) in due {
        let Pane { span, cell } = panes.by_key[key as usize][0].clone();
        if span.end - 1 <= trigger.passed() {
            panes.remove(key, 0..1);
            closed.push(Closed { key, cell, window: span });
        }
        schedule(panes, trigger, key);
    }
    let results = panes.results(closed, trigger);
    panes.sweep(due.iter().map(|&(key, _)| key))?;
    results
}

impl Operator for SessionWindowAggregate {
    fn push(&mut self, _port: usize, mut batch: Batch) -> Result<()> {
        let times = self.trigger.clock.read(batch.column(self.time))?;
        let keys = self.panes.locate(&batch)?;
        let mut cells: Vec<_> = keys.iter().zip(&times).map(|(&key, &time)| self.place(key, time)).collect();
        if !self.joined.is_empty() {
            self.join(&mut cells)?;
        }
        let is_late = BooleanBuffer::collect_bool(cells.len(), |row| cells[row] == LATE);
        if is_late.count_set_bits() > 0 {
            batch = self.trigger.drop_late(&batch, is_late.clone(), |late| late.rows() as u64)?;
            cells.retain(|&cell| cell != LATE);
        }
        self.panes.accumulate(&batch, &cells)?;
        self.panes.sweep(is_late.set_indices().map(|row| keys[row]))
    }

    fn advance(&mut self, watermark: Watermark) {
        self.trigger.advance(watermark);
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.trigger.pull(|trigger, due| close(&mut self.panes, trigger, &due))
    }

    fn late_rows(&self) -> u64 {
        self.trigger.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for SessionWindowAggregate {
    keeps_panes!();

    fn finish_restore(&mut self) -> Result<()> {
        for (key, _) in self.panes.finish_restore()? {
            schedule(&self.panes, &mut self.trigger, key);
        }
        Ok(())
    }
}
