//! Incremental checkpoints for rows that their owner stores in its own data structure.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use freshet_core::Result;

use super::change_tracker::{ChangeTracker, StoredRowKey};
use super::checkpoint::key_column;
use super::{RowHandle, RowStore};
use crate::{Changes, Delta, KeyIndex, KeySlot, Scope};

/// The owner keeps a [`RowHandle`] with each row. At a checkpoint, it saves the rows whose handles are marked
/// as changed.
pub struct RowCheckpointer {
    /// It contains rows only during a restore.
    store: RowStore,
    saved: Vec<Delta>,
}

impl RowCheckpointer {
    pub fn new(columns: impl IntoIterator<Item = (String, DataType)>) -> Self {
        Self { store: RowStore::new(columns), saved: Vec::new() }
    }

    /// The names under which its columns are stored.
    pub fn names(&self) -> &[String] {
        self.store.names()
    }

    #[inline]
    pub fn add(&mut self) -> RowHandle {
        self.store.tracker.add()
    }

    #[inline]
    pub fn remove(&mut self, mut handle: RowHandle) {
        self.store.tracker.remove(&mut handle);
    }

    /// Puts some rows into the next [`Self::take_changes`].
    pub fn save<'a>(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        columns: Vec<ArrayRef>,
        slots: &[KeySlot],
        handles: impl Iterator<Item = &'a mut RowHandle>,
    ) -> Result<()> {
        let names = handles.zip(slots).map(|(handle, &slot)| ChangeTracker::save(handle, index.group(slot)));
        let columns = self.store.names.iter().cloned().zip(columns).chain([key_column(index, slots)?]);
        self.saved.push(Delta::upserts(
            StoredRowKey::all(names),
            columns.chain(index.hash_column(scope, slots)).collect(),
        )?);
        Ok(())
    }

    pub fn take_changes(&mut self, scope: Scope) -> Result<Changes> {
        self.store.tracker.take_changes(scope, std::mem::take(&mut self.saved))
    }

    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        self.store.restore(delta)
    }

    /// Passes the restored rows to `visit`, oldest first, and adds any missing keys to `index`. The handles
    /// of rows that came from the cold tier are marked as changed.
    pub fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        mut visit: impl FnMut(&[ArrayRef], &[KeySlot], &[RowHandle]) -> Result<()>,
    ) -> Result<()> {
        self.store.take_restored(index, |store, ids, slots| {
            let handles: Vec<_> = ids.iter().map(|&id| store.handles[id]).collect();
            visit(&store.gather(ids)?, slots, &handles)?;
            ids.iter().for_each(|&id| store.segments.release(id));
            Ok(())
        })?;
        let tracker = std::mem::take(&mut self.store.tracker);
        self.store =
            RowStore::named(std::mem::take(&mut self.store.names), self.store.segments.types().into());
        self.store.tracker = tracker;
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.store.memory_bytes()
    }
}
