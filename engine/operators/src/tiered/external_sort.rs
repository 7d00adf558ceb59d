//! Sorts more rows than fit in memory. They come as pieces that are each sorted already, wait on disk, and are then
//! merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow_array::Array;
use arrow_select::interleave::interleave;
use freshet_core::{BATCH_ROWS, Batch, Result};
use freshet_state::cold::{BatchFile, Disk};

use crate::batch::BatchOverSpec;
use crate::rank::{EncodedSortKey, SortEncoder, SortKey};

/// A merge holds a batch of this many rows from each of this many runs. More runs are merged in several passes.
const RUN_BATCH_ROWS: usize = 1024;
const MAX_MERGED_RUNS: usize = 64;

pub struct ExternalSort {
    order: Vec<SortKey>,
    latest_first: bool,
    disk: Arc<dyn Disk>,
    /// In the order in which their rows arrived, or the reverse if ties put the latest row first.
    runs: Vec<BatchFile>,
    /// The position of the first run that the current pass has not merged.
    next_run: usize,
    /// The merge under way, and where it goes unless it is the last.
    merge: Option<(Merge, Option<BatchFile>)>,
}

impl ExternalSort {
    pub fn new(spec: &BatchOverSpec, disk: Arc<dyn Disk>) -> Self {
        let (order, latest_first) = (spec.order.clone(), spec.latest_first);
        Self { order, latest_first, disk, runs: Vec::new(), next_run: 0, merge: None }
    }

    /// Adds sorted rows that arrived after all those before.
    pub fn add_run(&mut self, mut next: impl FnMut() -> Result<Option<Batch>>) -> Result<()> {
        let mut run = BatchFile::new(&*self.disk)?;
        while let Some(batch) = next()? {
            write(&batch, &mut run)?;
        }
        self.runs.insert(if self.latest_first { 0 } else { self.runs.len() }, run);
        Ok(())
    }

    /// Returns the next rows of the result. The batch is empty while earlier passes are still under way.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let (merge, into) = match &mut self.merge {
            Some(merge) => merge,
            None => {
                let is_last = self.runs.len() <= MAX_MERGED_RUNS;
                if is_last || self.next_run + 1 >= self.runs.len() {
                    self.next_run = 0;
                }
                let runs =
                    self.runs.drain(self.next_run..self.runs.len().min(self.next_run + MAX_MERGED_RUNS));
                let into = (!is_last).then(|| BatchFile::new(&*self.disk)).transpose()?;
                self.merge.insert((Merge::new(runs.collect(), &self.order)?, into))
            }
        };
        match (merge.next(&self.order)?, into.as_mut()) {
            (batch, None) => return Ok(batch),
            (Some(batch), Some(run)) => write(&batch, run)?,
            (None, Some(_)) => {
                self.runs.splice(self.next_run..self.next_run, self.merge.take().and_then(|(_, run)| run));
                self.next_run += 1;
            }
        }
        Ok(Some(Batch::new(Vec::new(), 0)))
    }
}

fn write(batch: &Batch, run: &mut BatchFile) -> Result<()> {
    let piece = |start| batch.slice(start, RUN_BATCH_ROWS.min(batch.rows() - start));
    (0..batch.rows()).step_by(RUN_BATCH_ROWS).try_for_each(|start| run.push(&piece(start)))
}

struct Merge {
    cursors: Vec<Cursor>,
    /// The next row of each run that has one: its key, and the run's position, which breaks ties.
    heads: BinaryHeap<Reverse<(EncodedSortKey, usize)>>,
}

struct Cursor {
    run: BatchFile,
    batch: Batch,
    /// The position of the row that is in `heads`, and the keys of the rows after it.
    row: usize,
    keys: std::vec::IntoIter<EncodedSortKey>,
}

impl Cursor {
    /// Reads the run's next batch, and returns the key of its first row.
    fn refill(&mut self, order: &[SortKey]) -> Result<Option<EncodedSortKey>> {
        let Some(batch) = self.run.pop()? else { return Ok(None) };
        let mut encoder = SortEncoder::new(batch.columns(), order);
        self.keys = Vec::from_iter((0..batch.rows()).map(|row| encoder.sorted(row))).into_iter();
        drop(encoder);
        (self.batch, self.row) = (batch, 0);
        Ok(self.keys.next())
    }
}

impl Merge {
    fn new(runs: Vec<BatchFile>, order: &[SortKey]) -> Result<Self> {
        let mut merge = Self { cursors: Vec::new(), heads: BinaryHeap::new() };
        for run in runs {
            let mut cursor =
                Cursor { run, batch: Batch::new(Vec::new(), 0), row: 0, keys: Default::default() };
            if let Some(key) = cursor.refill(order)? {
                merge.heads.push(Reverse((key, merge.cursors.len())));
                merge.cursors.push(cursor);
            }
        }
        Ok(merge)
    }

    fn next(&mut self, order: &[SortKey]) -> Result<Option<Batch>> {
        // The batches that the picks refer to, and for each run the position of its current one among them.
        let mut sources: Vec<_> = self.cursors.iter().map(|cursor| cursor.batch.clone()).collect();
        let (mut source_of, mut picks) = (Vec::from_iter(0..sources.len()), Vec::new());
        while picks.len() < BATCH_ROWS
            && let Some(mut head) = self.heads.peek_mut()
        {
            let run = head.0.1;
            let cursor = &mut self.cursors[run];
            picks.push((source_of[run], cursor.row));
            cursor.row += 1;
            if let Some(key) = cursor.keys.next() {
                head.0.0 = key;
            } else if let Some(key) = cursor.refill(order)? {
                head.0.0 = key;
                source_of[run] = sources.len();
                sources.push(cursor.batch.clone());
            } else {
                PeekMut::pop(head);
            }
        }
        if picks.is_empty() {
            return Ok(None);
        }
        let column = |column| {
            Ok(interleave(
                &Vec::from_iter(sources.iter().map(|batch| &**batch.column(column) as &dyn Array)),
                &picks,
            )?)
        };
        Ok(Some(Batch::new((0..sources[0].columns().len()).map(column).collect::<Result<_>>()?, picks.len())))
    }
}
