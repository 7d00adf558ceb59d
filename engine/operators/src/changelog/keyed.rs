//! The state of an operator that stores the rows of its single input by key.

use std::collections::VecDeque;

use freshet_core::{BATCH_ROWS, Batch, Result, RowKind};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, Keys, RowId, RowStore, Scope};

use super::KeyedRows;
use crate::Stateful;
use crate::layout::StoredTable;

pub struct KeyedStore {
    pub index: KeyIndex,
    pub store: RowStore,
    keys: Keys,
    key_columns: Vec<usize>,
    /// The keys that may have lost their last row since the last sweep.
    touched: Vec<KeySlot>,
}

impl KeyedStore {
    pub const TABLE: &str = "rows";

    pub fn new(rows: &KeyedRows) -> Self {
        Self {
            index: KeyIndex::default(),
            store: RowStore::of_fields(&rows.columns).keyed_by(&rows.keys).with_ttl(rows.ttl),
            keys: Keys::default(),
            key_columns: rows.keys.clone(),
            touched: Vec::new(),
        }
    }

    #[must_use]
    pub fn with_retractions(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { store: self.store.with_retractions(columns), ..self }
    }

    /// The slot of each row's key.
    pub fn locate(&mut self, batch: &Batch) -> Vec<KeySlot> {
        self.keys.encode(batch.project(&self.key_columns).columns(), batch.rows());
        let slots = self.index.update(&self.keys);
        self.touched.extend(&slots);
        slots
    }

    pub fn changes(&self, changes: &[(RowKind, RowId)]) -> Result<Batch> {
        let (kinds, ids): (Vec<_>, Vec<_>) = changes.iter().copied().unzip();
        Ok(Batch::new(self.store.gather(&ids)?, ids.len()).with_kinds(kinds))
    }

    /// Removes the rows whose TTL has expired, and returns whether there were any.
    pub fn tick(&mut self, now_millis: i64) -> bool {
        let expired = self.store.tick(now_millis);
        for &id in &expired {
            self.touched.push(self.store.slot(id));
            self.store.remove(id);
        }
        !expired.is_empty()
    }

    /// Frees the removed rows, and the keys that have none left.
    pub fn sweep(&mut self) -> Result<()> {
        for slot in self.touched.drain(..) {
            if self.store.count(slot) == 0 && self.index.contains(slot) {
                self.index.remove(slot);
            }
        }
        self.store.sweep()
    }
}

impl Stateful for KeyedStore {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        Ok(vec![(Self::TABLE.to_owned(), self.store.take_changes(scope, &self.index)?)])
    }

    fn restore(&mut self, _table: &str, delta: &Delta) -> Result<()> {
        self.store.restore(delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.store.finish_restore(&mut self.index)
    }

    fn parts(&self) -> Vec<String> {
        self.store.names().to_vec()
    }

    fn layout(&self) -> Vec<StoredTable> {
        vec![StoredTable::of_rows(Self::TABLE, &self.store)]
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes() + self.store.memory_bytes()
    }
}

/// Takes about one batch of changes from a queue, without separating a `-U` from its `+U`.
pub fn next_piece<T>(changes: &mut VecDeque<T>, kind: impl Fn(&T) -> RowKind) -> Vec<T> {
    let splits_update = changes.get(BATCH_ROWS - 1).map(kind) == Some(RowKind::UpdateBefore);
    changes.drain(..changes.len().min(BATCH_ROWS + usize::from(splits_update))).collect()
}
