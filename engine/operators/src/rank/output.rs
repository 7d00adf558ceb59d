//! A queue of finished rows, cut into batches. Used as an operator, it passes its input through unchanged.

use std::collections::VecDeque;

use freshet_core::{BATCH_ROWS, Batch, Result};
use freshet_state::{Changes, Delta, Scope};

use crate::layout::StoredTable;
use crate::{Operator, Stateful};

#[derive(Default)]
pub struct Output(VecDeque<Batch>);

impl Output {
    pub fn add(&mut self, batch: &Batch) {
        let piece = |start| batch.slice(start, BATCH_ROWS.min(batch.rows() - start));
        self.0.extend((0..batch.rows()).step_by(BATCH_ROWS).map(piece));
    }

    pub fn take(&mut self) -> Option<Batch> {
        self.0.pop_front()
    }
}

impl Operator for Output {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        self.add(&batch);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.take())
    }
}

/// The queue is drained before every checkpoint, so there is nothing to store.
impl Stateful for Output {
    fn take_changes(&mut self, _scope: Scope) -> Result<Vec<(String, Changes)>> {
        Ok(Vec::new())
    }

    fn restore(&mut self, _table: &str, _delta: &Delta) -> Result<()> {
        Ok(())
    }

    fn finish_restore(&mut self) -> Result<()> {
        Ok(())
    }

    fn layout(&self) -> Vec<StoredTable> {
        Vec::new()
    }

    fn memory_bytes(&self) -> usize {
        0
    }
}
