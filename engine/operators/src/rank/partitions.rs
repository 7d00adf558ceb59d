//! Whole rows, stored by partition. Operators that order rows checkpoint only this, and rebuild the order on
//! restore.

use std::time::Duration;

use freshet_core::{Batch, Field, Result};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, RowId, RowStore, Scope};

use crate::Stateful;
use crate::layout::StoredTable;
use crate::locate::Locator;

const KEYS: &str = "partitions";

pub struct Partitions {
    pub index: KeyIndex,
    pub rows: RowStore,
    table: &'static str,
    columns: Vec<usize>,
    locator: Locator,
    /// Each row contains its key, so the index is checkpointed only if it has TTL timestamps to preserve.
    has_ttl: bool,
}

impl Partitions {
    pub fn new(table: &'static str, input: &[Field], columns: &[usize], ttl: Option<Duration>) -> Self {
        Self {
            index: KeyIndex::with_ttl(ttl),
            rows: RowStore::of_fields(input).keyed_by(columns),
            table,
            columns: columns.to_vec(),
            locator: Locator::default(),
            has_ttl: ttl.is_some(),
        }
    }

    /// The slot of each row's partition.
    pub fn locate(&mut self, batch: &Batch) -> Result<Vec<KeySlot>> {
        self.locator.locate(&mut self.index, &batch.project(&self.columns))
    }

    pub fn gather(&self, ids: &[RowId]) -> Result<Batch> {
        Ok(Batch::new(self.rows.gather(ids)?, ids.len()))
    }

    /// The partitions that the last restore gave rows.
    pub fn restored_slots(&self) -> Vec<KeySlot> {
        let mut slots: Vec<_> = self.rows.restored().iter().map(|&id| self.rows.slot(id)).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    pub fn remove(&mut self, slot: KeySlot) {
        self.rows.clear(slot);
        self.index.remove(slot);
    }

    /// For an operator that has no TTL and gets no more input.
    pub fn remove_all(&mut self) {
        self.rows.remove_all();
        self.index = KeyIndex::default();
    }

    pub fn remove_if_empty(&mut self, slot: KeySlot) {
        if self.rows.count(slot) == 0 {
            self.index.remove(slot);
        }
    }
}

impl Stateful for Partitions {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let mut tables = vec![(self.table.to_owned(), self.rows.take_changes(scope, &self.index)?)];
        if self.has_ttl {
            tables.push((KEYS.to_owned(), self.index.take_changes(scope, |_| Ok(Vec::new()))?));
        }
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == self.table {
            self.rows.restore(delta)?;
        } else if table == KEYS && self.has_ttl {
            self.index.restore(delta);
        }
        Ok(())
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.rows.finish_restore(&mut self.index)
    }

    fn layout(&self) -> Vec<StoredTable> {
        let stamps = self.has_ttl.then(|| StoredTable::plain(KEYS));
        [StoredTable::of_rows(self.table, &self.rows)].into_iter().chain(stamps).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes() + self.rows.memory_bytes()
    }

    fn parts(&self) -> Vec<String> {
        self.rows.names().to_vec()
    }
}

/// The rows of a batch, grouped by key slot. The rows of one slot keep their order.
pub struct BySlot(Vec<Member>);

#[derive(Clone, Copy)]
pub struct Member(u64);

impl Member {
    pub fn slot(self) -> KeySlot {
        (self.0 >> 32) as KeySlot
    }

    pub fn row(self) -> usize {
        self.0 as u32 as usize
    }
}

impl BySlot {
    pub fn new(slots: &[KeySlot]) -> Self {
        let mut members: Vec<_> =
            (0..).zip(slots).map(|(row, &slot)| Member(u64::from(slot) << 32 | row)).collect();
        members.sort_unstable_by_key(|member| member.0);
        Self(members)
    }

    pub fn iter(&self) -> impl Iterator<Item = (KeySlot, &[Member])> {
        self.0.chunk_by(|one, next| one.slot() == next.slot()).map(|members| (members[0].slot(), members))
    }
}
