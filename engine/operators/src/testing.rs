//! Rows as small text tables, and an operator under test that can be checkpointed and restored.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use freshet_core::{Batch, RowKind, Subtask, Watermark};
use freshet_state::cold::{MemoryDisk, StoredRun};
use freshet_state::testing::{MemoryFiles, reopen};

use crate::tiered::{Host, KeyedSnapshot, MemoryBudget, TieredOperator, Usage};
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

/// An operator as a worker runs it: tiered if it has state.
pub enum Tested {
    Stateless(Box<dyn Operator>),
    Tiered(Box<TieredOperator>),
}

impl Deref for Tested {
    type Target = dyn Operator;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Stateless(operator) => &**operator,
            Self::Tiered(operator) => &**operator,
        }
    }
}

impl DerefMut for Tested {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Stateless(operator) => &mut **operator,
            Self::Tiered(operator) => &mut **operator,
        }
    }
}

/// A budget of no memory, which asks for a spill whenever it is switched on.
#[derive(Clone, Default)]
pub struct NoMemory(pub Arc<AtomicBool>);

impl MemoryBudget for NoMemory {
    fn limit_bytes(&self) -> usize {
        0
    }

    fn operators(&self) -> usize {
        1
    }

    fn report(&self, _usage: Usage) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Harness {
    pub spec: OperatorSpec,
    pub operator: Tested,
    budget: NoMemory,
    files: BTreeMap<String, MemoryFiles>,
    runs: Vec<(&'static str, StoredRun)>,
}

fn build(spec: &OperatorSpec, budget: &NoMemory) -> Tested {
    let mut operator = spec.build(Subtask::ONLY).unwrap();
    if operator.state().is_none() {
        return Tested::Stateless(operator);
    }
    let host = Host { disk: Arc::new(MemoryDisk), budget: Box::new(budget.clone()) };
    Tested::Tiered(Box::new(TieredOperator::new(operator, spec, Subtask::ONLY, host, 0)))
}

impl Harness {
    pub fn new(spec: OperatorSpec) -> Self {
        let budget = NoMemory::default();
        Self { operator: build(&spec, &budget), spec, budget, files: BTreeMap::new(), runs: Vec::new() }
    }

    pub fn tiered(&mut self) -> &mut TieredOperator {
        let Tested::Tiered(operator) = &mut self.operator else { panic!("the operator has no state") };
        operator
    }

    /// While this is on, all state goes to disk after each step.
    pub fn set_spilling(&mut self, is_on: bool) {
        self.budget.0.store(is_on, Ordering::Relaxed);
    }

    pub fn drain(&mut self) -> Vec<Batch> {
        std::iter::from_fn(|| self.operator.pull().unwrap()).filter(|batch| !batch.is_empty()).collect()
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

    /// Perhaps takes a checkpoint, merges its files, restarts, or begins or ceases to spill.
    pub fn disturb(&mut self, random: &mut fastrand::Rng) {
        match random.u8(..10) {
            0..3 => _ = self.checkpoint(),
            3 => self.merge_files(random.usize(..3)),
            4 => self.restart(),
            5 | 6 => self.set_spilling(random.bool()),
            _ => {}
        }
    }

    /// Stores what changed, and gives the number of rows stored.
    pub fn checkpoint(&mut self) -> usize {
        let KeyedSnapshot { changes, begins_anew, runs } = self.tiered().snapshot().unwrap();
        self.files.retain(|table, _| !begins_anew && changes.iter().any(|(kept, _)| kept == table));
        self.runs = runs;
        let append = |(table, changes)| self.files.entry(table).or_default().append(changes).unwrap();
        changes.into_iter().map(append).sum()
    }

    /// Merges each table's files from the one at `first` on.
    pub fn merge_files(&mut self, first: usize) {
        self.files.values_mut().for_each(|files| files.merge(first).unwrap());
    }

    /// Takes a checkpoint, and goes on with a new operator restored from the files.
    pub fn restart(&mut self) {
        self.checkpoint();
        self.operator = build(&self.spec, &self.budget);
        let Tested::Tiered(operator) = &mut self.operator else { return };
        for (family, run) in &self.runs {
            operator.open_run(family, reopen(run, Subtask::ONLY).unwrap()).unwrap();
        }
        for (table, files) in &self.files {
            files
                .read(Subtask::ONLY)
                .unwrap()
                .iter()
                .for_each(|delta| operator.restore(table, delta).unwrap());
        }
        operator.finish_restore().unwrap();
    }
}
