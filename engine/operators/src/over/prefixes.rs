//! What the rows before a position in a partition add up to, so that an `OVER` window can be computed from there on.
//!
//! A partition keeps its totals at a few marked positions, and the totals at any other are computed from the mark before
//! it. Marks are dense near the end of a partition, where most rows arrive, and sparse near its start, where a new row
//! changes so many results that the distance does not matter. They are not checkpointed.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result};
use freshet_state::KeySlot;

use super::{OverCall, OverSpec, RunningAggregates};
use crate::rank::TopNState;

pub struct Prefixes {
    /// Present if the frame begins with the partition, and some call is an aggregate.
    totals: Option<RunningAggregates>,
    /// Each long partition's marks, in order.
    marks: BTreeMap<KeySlot, Vec<Prefix>>,
    free_cells: Vec<KeySlot>,
    cell_bound: KeySlot,
}

/// A partition's first rows.
#[derive(Clone, Copy)]
pub struct Prefix {
    pub rows: usize,
    pub peer_groups: i64,
    /// The index of its accumulators.
    cell: KeySlot,
}

impl Prefix {
    /// Its cell is never written.
    pub const EMPTY: Self = Self { rows: 0, peer_groups: 0, cell: 0 };
}

impl Prefixes {
    pub fn new(spec: &OverSpec) -> Result<Self> {
        let aggregate =
            |call: &OverCall| if let OverCall::Aggregate(call) = call { Some(call.clone()) } else { None };
        let calls: Vec<_> =
            spec.calls.iter().filter_map(aggregate).filter(|_| !spec.frame.is_bounded()).collect();
        let totals =
            (!calls.is_empty()).then(|| RunningAggregates::new(&spec.input, calls, Changelog::InsertOnly));
        let mut totals = totals.transpose()?;
        totals.iter_mut().for_each(|totals| totals.calls.resize(1));
        Ok(Self { totals, marks: BTreeMap::new(), free_cells: Vec::new(), cell_bound: 1 })
    }

    /// Returns the partition's first `rows`, which must not end among peers. These must be unchanged since the last
    /// call, and the later ones may have changed. The result is valid until the next call for the partition.
    pub fn of(&mut self, ranked: &TopNState, slot: KeySlot, rows: usize) -> Result<Prefix> {
        let mut marks = self.marks.remove(&slot).unwrap_or_default();
        let outdated = marks.split_off(marks.partition_point(|mark| mark.rows <= rows));
        self.free(&outdated);
        let mut prefix = marks.last().copied().unwrap_or(Prefix::EMPTY);
        while prefix.rows < rows {
            // A long way is halved again and again, which leaves marks for the changes to come.
            let middle = ranked.first_peer(slot, prefix.rows.midpoint(rows));
            let end = if rows - prefix.rows > BATCH_ROWS && middle > prefix.rows { middle } else { rows };
            prefix = self.extend(ranked, slot, prefix, end)?;
            marks.push(prefix);
        }
        // A mark goes once its neighbours are no further apart than they are from the end.
        for at in (1..marks.len().saturating_sub(1)).rev() {
            if marks[at + 1].rows - marks[at - 1].rows <= rows - marks[at + 1].rows {
                self.free(&[marks.remove(at)]);
            }
        }
        if !marks.is_empty() {
            self.marks.insert(slot, marks);
        }
        Ok(prefix)
    }

    fn extend(&mut self, ranked: &TopNState, slot: KeySlot, from: Prefix, rows: usize) -> Result<Prefix> {
        let added: Vec<_> = ranked.top_from(slot, from.rows).take(rows - from.rows).collect();
        let peer_groups = from.peer_groups + added.chunk_by(|one, next| one.rank == next.rank).count() as i64;
        let Some(totals) = &mut self.totals else { return Ok(Prefix { rows, peer_groups, ..from }) };
        let cell = self.free_cells.pop().unwrap_or(self.cell_bound);
        self.cell_bound = self.cell_bound.max(cell + 1);
        totals.calls.resize(self.cell_bound as usize);
        totals.calls.copy(&[from.cell], &[cell])?;
        for added in added.chunks(BATCH_ROWS) {
            let ids = added.iter().map(|row| Some(row.id));
            let arguments = ranked.partitions.rows.gather_columns(ids, totals.columns.iter().copied())?;
            totals.calls.accumulate(&Batch::new(arguments, added.len()), &vec![cell; added.len()])?;
        }
        Ok(Prefix { rows, peer_groups, cell })
    }

    pub fn forget(&mut self, slot: KeySlot) {
        let marks = self.marks.remove(&slot).unwrap_or_default();
        self.free(&marks);
    }

    fn free(&mut self, marks: &[Prefix]) {
        if let Some(totals) = &mut self.totals {
            let cells: Vec<_> = marks.iter().map(|mark| mark.cell).collect();
            totals.calls.clear(&cells);
            self.free_cells.extend(cells);
        }
    }

    /// The aggregates' partial results over some prefixes.
    pub fn partials(&self, prefixes: &[Prefix]) -> Result<Option<Vec<ArrayRef>>> {
        let cells: Vec<_> = prefixes.iter().map(|prefix| prefix.cell).collect();
        self.totals.as_ref().map(|totals| totals.calls.partials(&cells)).transpose()
    }

    pub fn memory_bytes(&self) -> usize {
        let marks = self.marks.len().max(self.cell_bound as usize);
        self.totals.as_ref().map_or(0, |totals| totals.calls.memory_bytes()) + marks * 4 * size_of::<Prefix>()
    }
}
