//! Rows as small text tables, and an operator under test that can be checkpointed and restored.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use freshet_core::{Batch, RowKind, Subtask, Watermark};
use freshet_state::Scope;
use freshet_state::testing::MemoryFiles;

use crate::{Operator, OperatorSpec};

/// A change to a table of `BIGINT` columns.
pub type Change = (RowKind, Vec<Option<i64>>);

/// Reads `"+I 1 10; -D 1 _"`, where `_` is NULL.
pub fn parse(text: &str) -> Vec<Change> {
    let kinds = [RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter, RowKind::Delete];
    let change = |row: &str| {
        let mut words = row.split_whitespace();
        let symbol = words.next()?;
        let kind = kinds.into_iter().find(|kind| kind.symbol() == symbol).unwrap();
        Some((kind, words.map(|word| (word != "_").then(|| word.parse().unwrap())).collect()))
    };
    text.split(';').filter_map(change).collect()
}

pub fn batch(changes: &[Change]) -> Batch {
    let column =
        |index| Arc::new(changes.iter().map(|(_, row)| row[index]).collect::<Int64Array>()) as ArrayRef;
    let batch = Batch::new((0..changes[0].1.len()).map(column).collect(), changes.len());
    if changes.iter().all(|(kind, _)| *kind == RowKind::Insert) {
        return batch;
    }
    batch.with_kinds(changes.iter().map(|(kind, _)| *kind))
}

pub fn changes(batches: &[Batch]) -> Vec<Change> {
    let row = |batch: &Batch, row| {
        let values =
            batch.columns().iter().map(|column| column.as_primitive::<Int64Type>().iter().nth(row).unwrap());
        (batch.kind(row), values.collect())
    };
    batches.iter().flat_map(|batch| (0..batch.rows()).map(move |index| row(batch, index))).collect()
}

/// The sorted rows that are left after `changes`, none of which may take back a row that is not there.
pub fn table(changes: &[Change]) -> Vec<Vec<Option<i64>>> {
    let mut rows = Vec::new();
    for (kind, row) in changes {
        if kind.is_retraction() {
            rows.swap_remove(
                rows.iter().position(|held| held == row).expect("only a row that is there is retracted"),
            );
        } else {
            rows.push(row.clone());
        }
    }
    rows.sort();
    rows
}

pub struct Harness {
    pub spec: OperatorSpec,
    pub operator: Box<dyn Operator>,
    files: BTreeMap<String, MemoryFiles>,
}

impl Harness {
    pub fn new(spec: OperatorSpec) -> Self {
        Self { operator: spec.build(Subtask::ONLY).unwrap(), spec, files: BTreeMap::new() }
    }

    pub fn drain(&mut self) -> Vec<Batch> {
        std::iter::from_fn(|| self.operator.pull().unwrap()).collect()
    }

    pub fn push(&mut self, batch: Batch) -> Vec<Batch> {
        self.operator.push(0, batch).unwrap();
        self.drain()
    }

    pub fn feed(&mut self, text: &str) -> Vec<Change> {
        changes(&self.push(batch(&parse(text))))
    }

    pub fn advance(&mut self, millis: i64) -> Vec<Change> {
        self.operator.advance(Watermark(millis));
        changes(&self.drain())
    }

    /// Stores what changed, and gives the number of rows stored.
    pub fn checkpoint(&mut self) -> usize {
        let tables = self.operator.state().unwrap().take_changes(Scope::Changed).unwrap().into_iter();
        tables.map(|(table, changes)| self.files.entry(table).or_default().append(changes).unwrap()).sum()
    }

    /// Merges each table's files from the one at `first` on.
    pub fn merge_files(&mut self, first: usize) {
        self.files.values_mut().for_each(|files| files.merge(first).unwrap());
    }

    /// Takes a checkpoint, and goes on with a new operator restored from the files.
    pub fn restart(&mut self) {
        self.checkpoint();
        self.operator = self.spec.build(Subtask::ONLY).unwrap();
        let state = self.operator.state().unwrap();
        for (table, files) in &self.files {
            files.read(Subtask::ONLY).unwrap().iter().for_each(|delta| state.restore(table, delta).unwrap());
        }
        state.finish_restore().unwrap();
    }
}
