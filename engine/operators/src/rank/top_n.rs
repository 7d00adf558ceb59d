//! The general Top-N operator, which covers Flink's `AppendOnlyTopNFunction`, `RetractableTopNFunction` and
//! window rank. It emits the net change to each partition's top once per batch. A window Top-N instead emits
//! the whole top when the window closes.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::Int64Array;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result, RowKind, Watermark};
use freshet_state::{KeySlot, Timers};

use super::temporal_sort::drop_late;
use super::top_n_buffer::RankedRow;
use super::{LastRank, RankFunction, TopNChange, TopNSpec, TopNState};
use crate::stateful::{Derived, VisitTimer, derived_from};
use crate::{Operator, Stateful};

pub struct TopN {
    spec: TopNSpec,
    ranked: TopNState,
    output: VecDeque<(RowKind, RankedRow)>,
    windows: Timers,
    watermark: Watermark,
    late_rows: u64,
}

impl TopN {
    pub fn new(spec: &TopNSpec) -> Self {
        Self {
            spec: spec.clone(),
            ranked: TopNState::new(spec),
            output: VecDeque::new(),
            windows: Timers::default(),
            watermark: Watermark::START,
            late_rows: 0,
        }
    }

    fn update(&mut self, batch: &Batch) -> Result<()> {
        let TopNSpec { first, last, function, changelog, with_rank, .. } = self.spec;
        let has_one_place = function == RankFunction::RowNumber && last == LastRank::Constant(first);
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        let mut give = |gone: &mut Vec<RankedRow>, come: &mut Vec<RankedRow>, is_update: bool| {
            let (before, after) = if is_update {
                (RowKind::UpdateBefore, RowKind::UpdateAfter)
            } else {
                (RowKind::Delete, RowKind::Insert)
            };
            self.output.extend(gone.drain(..).map(|row| (before, row)));
            self.output.extend(come.drain(..).map(|row| (after, row)));
        };
        self.ranked.update(batch, |_, change| {
            compare(change, first, with_rank, &mut gone, &mut come);
            // An update can move a row to another partition, and its retraction must be emitted before its
            // insertion. So if the input has updates, the changes of all partitions are emitted together.
            if changelog == Changelog::InsertOnly {
                let is_update = has_one_place && !gone.is_empty();
                give(&mut gone, &mut come, is_update);
            }
        })?;
        give(&mut gone, &mut come, false);
        Ok(())
    }

    fn watch_window(&mut self, slot: KeySlot, window_time: usize) {
        let rows = &self.ranked.partitions.rows;
        if let Some(id) = rows.first(slot) {
            self.windows.set(slot, rows.int64(id, window_time));
        } else {
            self.windows.cancel(slot);
        }
    }

    fn close_windows(&mut self) {
        while self.output.len() < BATCH_ROWS
            && let Some((_, slot)) = self.windows.pop_due(self.watermark)
        {
            let shown = self.ranked.top(slot).filter(|row| row.rank >= self.spec.first);
            self.output.extend(shown.map(|row| (RowKind::Insert, row)));
            self.ranked.remove(slot);
        }
    }
}

/// Appends the rows that leave the output to `gone`, and those that enter it to `come`.
fn compare(
    change: &TopNChange,
    first: u64,
    with_rank: bool,
    gone: &mut Vec<RankedRow>,
    come: &mut Vec<RankedRow>,
) {
    for (before, after) in change.pairs() {
        let [before, after] = [before, after].map(|row| row.filter(|row| row.rank >= first));
        if before != after && (with_rank || before.is_none() || after.is_none()) {
            gone.extend(before);
            come.extend(after);
        }
    }
}

impl Operator for TopN {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let Some(window_time) = self.spec.window_time else { return self.update(&batch) };
        let batch = drop_late(batch, window_time, self.watermark, &mut self.late_rows)?;
        let mut changed = Vec::new();
        self.ranked.update(&batch, |slot, _| changed.push(slot))?;
        changed.into_iter().for_each(|slot| self.watch_window(slot, window_time));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if self.output.is_empty() {
            self.ranked.partitions.rows.sweep()?;
            self.close_windows();
        }
        let piece: Vec<_> = self.output.drain(..BATCH_ROWS.min(self.output.len())).collect();
        if piece.is_empty() {
            return Ok(None);
        }
        let ids: Vec<_> = piece.iter().map(|(_, row)| row.id).collect();
        let mut columns = self.ranked.partitions.rows.gather(&ids)?;
        if self.spec.with_rank {
            columns
                .push(Arc::new(Int64Array::from_iter_values(piece.iter().map(|(_, row)| row.rank as i64))));
        }
        let (batch, kinds) = (Batch::new(columns, ids.len()), piece.iter().map(|&(kind, _)| kind));
        Ok(Some(if kinds.clone().all(|kind| kind == RowKind::Insert) {
            batch
        } else {
            batch.with_kinds(kinds)
        }))
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn tick(&mut self, now_millis: i64) {
        self.ranked.tick(now_millis);
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for TopN {
    derived_from!(ranked);

    fn rebuild(&mut self) -> Result<()> {
        if let Some(window_time) = self.spec.window_time {
            for slot in self.ranked.partitions.restored_slots() {
                self.watch_window(slot, window_time);
            }
        }
        Ok(())
    }

    fn derived_timers(&self, visit: &mut VisitTimer) {
        self.windows.iter().for_each(|(slot, time)| visit(self.ranked.partitions.index.key(slot), time));
    }

    fn derived_bytes(&self) -> usize {
        self.windows.memory_bytes()
    }
}
