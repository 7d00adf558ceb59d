//! Aggregates whose value is read after every row.
//!
//! Accumulators process a whole column at once, so they cannot produce such intermediate values by
//! themselves. The caller therefore writes each cell's updates and reads to an [`UpdateLog`]. The log is then
//! run in rounds: round n applies every cell's updates up to its n-th read, and reads all those cells
//! together.

use std::collections::BTreeSet;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;
use freshet_core::{Batch, Changelog, Field, Result, RowKind};
use freshet_state::KeySlot;

use crate::aggregate::Calls;
use crate::{AggregateCall, AggregatePhase, AggregateSpec};

/// A row is identified by any number with which the caller can fetch it.
#[derive(Default)]
pub struct UpdateLog {
    changes: Vec<Event>,
    /// In these events, `row` holds the number of the read.
    reads: Vec<Event>,
    cell: KeySlot,
    round: u32,
}

#[derive(Clone, Copy)]
struct Event {
    /// The number of earlier reads of the same cell.
    round: u32,
    cell: KeySlot,
    row: u32,
    kind: RowKind,
}

impl UpdateLog {
    /// Directs the following calls to `cell`. All updates of one cell must be logged consecutively.
    pub fn select_cell(&mut self, cell: KeySlot) {
        if self.cell != cell {
            (self.cell, self.round) = (cell, 0);
        }
    }

    pub fn add(&mut self, row: u32) {
        self.changes.push(self.event(row, RowKind::Insert));
    }

    pub fn take_back(&mut self, row: u32) {
        self.changes.push(self.event(row, RowKind::Delete));
    }

    /// Logs a read of the current cell, and returns its number. If the cell is unchanged, the last read is
    /// reused.
    pub fn read(&mut self) -> u32 {
        if self.reads.last().is_some_and(|last| last.cell == self.cell)
            && self.changes.last().is_none_or(|last| (last.cell, last.round) != (self.cell, self.round))
        {
            return self.reads.len() as u32 - 1;
        }
        self.reads.push(self.event(self.reads.len() as u32, RowKind::Insert));
        self.round += 1;
        self.reads.len() as u32 - 1
    }

    fn event(&self, row: u32, kind: RowKind) -> Event {
        Event { round: self.round, cell: self.cell, row, kind }
    }
}

pub struct RunningAggregates {
    /// The input columns that the calls read. `fetch` must return exactly these.
    pub columns: Vec<usize>,
    pub calls: Calls,
}

impl RunningAggregates {
    pub fn new(input: &[Field], mut calls: Vec<AggregateCall>, changelog: Changelog) -> Result<Self> {
        let read = calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter).copied());
        let columns = Vec::from_iter(read.collect::<BTreeSet<_>>());
        for column in calls.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter)) {
            *column = columns.partition_point(|other| other < column);
        }
        let spec = AggregateSpec {
            input: columns.iter().map(|&column| input[column].ty.clone()).collect(),
            changelog,
            keys: Vec::new(),
            calls,
            window_time: None,
            phase: AggregatePhase::OnePhase,
            ttl: None,
        };
        Ok(Self { columns, calls: Calls::new(&spec, 0)? })
    }

    /// How many rows' results may be computed at once. A list such as `ARRAY_AGG`'s is repeated for every row, so a
    /// batch of them can be thousands of times as large as the state.
    pub fn max_rows(&self) -> usize {
        const MAX_LIST_BYTES: usize = 8 << 20;
        // The lists also grow by these rows.
        const MAX_ROWS_WITH_LISTS: usize = 256;
        let rows = |bytes: usize| (MAX_LIST_BYTES / bytes.max(1)).clamp(1, MAX_ROWS_WITH_LISTS);
        self.calls.largest_lists_bytes().map_or(usize::MAX, rows)
    }

    /// Runs the log. Returns one column for each call, with one row for each read number in `wanted`.
    pub fn run(
        &mut self,
        UpdateLog { mut changes, mut reads, .. }: UpdateLog,
        wanted: &[u32],
        fetch: impl FnOnce(&[u32]) -> Result<Batch>,
    ) -> Result<Vec<ArrayRef>> {
        changes.sort_by_key(|event| event.round);
        reads.sort_by_key(|event| event.round);
        let mut rows = fetch(&changes.iter().map(|event| event.row).collect::<Vec<_>>())?;
        if changes.iter().any(|event| event.kind.is_retraction()) {
            rows = rows.with_kinds(changes.iter().map(|event| event.kind));
        }
        let rounds = self.play(&changes, &rows, &reads)?;

        let mut places = vec![0; reads.len()];
        (0..).zip(&reads).for_each(|(place, read)| places[read.row as usize] = place);
        let wanted = UInt32Array::from_iter_values(wanted.iter().map(|&read| places[read as usize]));
        let column = |call: usize| {
            let values: Vec<&dyn Array> = rounds.iter().map(|round| &*round[call]).collect();
            Ok(take(&concat(&values)?, &wanted, None)?)
        };
        (0..rounds.first().map_or(0, Vec::len)).map(column).collect()
    }

    /// Runs the rounds, and returns the values read in each. Both lists must be sorted by round, and every
    /// change must be followed by a read.
    fn play(&mut self, changes: &[Event], rows: &Batch, reads: &[Event]) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut done, mut cells) = (0, Vec::new());
        let round = |reads: &[Event]| {
            cells.clear();
            let changes = changes[done..].iter().take_while(|event| event.round == reads[0].round);
            cells.extend(changes.map(|event| event.cell));
            self.calls.accumulate(&rows.slice(done, cells.len()), &cells)?;
            done += cells.len();
            cells.clear();
            cells.extend(reads.iter().map(|read| read.cell));
            self.calls.values(&cells)
        };
        reads.chunk_by(|one, next| one.round == next.round).map(round).collect()
    }
}
