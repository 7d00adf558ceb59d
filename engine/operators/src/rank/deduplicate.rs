//! Deduplication that keeps the first row of each key, like Flink's
//! `ProcTimeDeduplicateKeepFirstRowFunction`. That row is emitted at once and never changes, so only the keys
//! are stored.

use arrow_array::{BooleanArray, UInt32Array};
use freshet_core::{Batch, Result};
use freshet_state::{Changes, Delta, KeyIndex, Keys, Scope};

use super::{DeduplicateSpec, Output};
use crate::layout::StoredTable;
use crate::{Operator, Stateful};

const TABLE: &str = "seen keys";

pub struct DeduplicateKeepFirstRow {
    columns: Vec<usize>,
    keys: Keys,
    seen: KeyIndex,
    output: Output,
}

impl DeduplicateKeepFirstRow {
    pub fn new(spec: &DeduplicateSpec) -> Self {
        Self {
            columns: spec.keys.clone(),
            keys: Keys::default(),
            seen: KeyIndex::with_ttl(spec.ttl),
            output: Output::default(),
        }
    }
}

impl Operator for DeduplicateKeepFirstRow {
    fn push(&mut self, _port: usize, mut batch: Batch) -> Result<()> {
        // A duplicate must not reach `update`, which would mark its key as changed and renew its TTL.
        self.keys.encode(batch.project(&self.columns).columns(), batch.rows());
        let is_new: Vec<_> =
            (0..batch.rows()).map(|row| self.seen.find(self.keys.get(row)).is_none()).collect();
        if is_new.contains(&false) {
            batch = batch.filter(&BooleanArray::from(is_new))?;
            self.keys.encode(batch.project(&self.columns).columns(), batch.rows());
        }
        self.seen.update(&self.keys);
        let firsts = self.seen.added();
        if firsts.len() < batch.rows() {
            batch = batch.take(&UInt32Array::from_iter_values(firsts.iter().map(|&(row, _)| row as u32)))?;
        }
        self.output.add(&batch);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }

    fn tick(&mut self, now_millis: i64) {
        self.seen.tick(now_millis).into_iter().for_each(|slot| self.seen.remove(slot));
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for DeduplicateKeepFirstRow {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        Ok(vec![(TABLE.to_owned(), self.seen.take_changes(scope, |_| Ok(Vec::new()))?)])
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == TABLE {
            self.seen.restore(delta);
        }
        Ok(())
    }

    fn finish_restore(&mut self) -> Result<()> {
        Ok(())
    }

    fn layout(&self) -> Vec<StoredTable> {
        vec![StoredTable::plain(TABLE)]
    }

    fn memory_bytes(&self) -> usize {
        self.seen.memory_bytes()
    }

    fn parts(&self) -> Vec<String> {
        vec![TABLE.to_owned()]
    }
}
