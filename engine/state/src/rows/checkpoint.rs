//! Checkpointing and restoring a row store.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BinaryViewArray, Int64Array, UInt32Array, new_empty_array};
use arrow_schema::DataType;
use arrow_select::take::take;
use freshet_core::{BATCH_ROWS, Batch, Result};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::change_tracker::{ChangeTracker, StoredRowKey};
use super::{RowId, RowStore};
use crate::delta::Origin;
use crate::{Changes, Column, Delta, Key, KeyGroup, KeyIndex, KeySlot, Keys, Paged, Scope};

/// The column with each row's encoded key. It is omitted if the key is among the row's own columns.
pub(crate) const ROW_KEY: &str = "row key";
/// The column with each row's tag. It is omitted until some row has had a tag.
const TAG: &str = "tag";

/// The data that a store needs only while it is being restored.
#[derive(Default)]
pub(super) struct Restored {
    /// The rows of checkpoint files, which a later delta may replace or remove.
    by_name: HashTable<RowId>,
    /// Their encoded keys, indexed by row id.
    keys: Paged<Key>,
    /// The rows of moving deltas. Their names give only their order and key group, and they get new handles.
    moving: Vec<MovingRow>,
}

struct MovingRow {
    name: StoredRowKey,
    id: RowId,
    is_copy: bool,
    key: Key,
}

fn hash(name: StoredRowKey) -> u64 {
    xxh3_64(&name.0.to_le_bytes())
}

/// Builds the column of some rows' keys. Adjacent rows with the same key share its bytes.
pub(super) fn key_column(index: &KeyIndex, slots: &[KeySlot]) -> Result<Column> {
    let runs = || slots.chunk_by(|one, next| one == next);
    let keys = BinaryViewArray::from_iter_values(runs().map(|run| index.key(run[0])));
    let places = (0..).zip(runs()).flat_map(|(place, run)| std::iter::repeat_n(place, run.len()));
    Ok((ROW_KEY.into(), take(&keys, &UInt32Array::from(places.collect::<Vec<_>>()), None)?))
}

impl RowStore {
    /// Returns the rows in `scope`. A batch that is still intact is shared with its delta, and strings are
    /// never copied.
    pub fn take_changes(&mut self, scope: Scope, index: &KeyIndex) -> Result<Changes> {
        let (mut deltas, mut scattered) = (Vec::new(), Vec::new());
        for segment in self.segments.take_touched(scope) {
            let ids = self.segments.ids(segment).filter(|&id| self.handles[id].is_in(scope));
            let ids = ids.filter(|&id| scope.takes(true, || index.group(self.slot(id))));
            let ids: Vec<_> = ids.collect();
            if self.segments.whole(&ids).is_some() {
                deltas.push(self.save(scope, index, &ids)?);
            } else {
                scattered.extend(ids);
            }
        }
        for ids in scattered.chunks(BATCH_ROWS) {
            deltas.push(self.save(scope, index, ids)?);
        }
        self.tracker.take_changes(scope, deltas)
    }

    fn save(&mut self, scope: Scope, index: &KeyIndex, ids: &[RowId]) -> Result<Delta> {
        let slots: Vec<_> = ids.iter().map(|&id| self.slot(id)).collect();
        let name = |(&id, &slot)| ChangeTracker::save(&mut self.handles[id], index.group(slot));
        let names = StoredRowKey::all(ids.iter().zip(&slots).map(name));
        let mut columns: Vec<_> = self.names.iter().cloned().zip(self.gather(ids)?).collect();
        if self.key_columns.is_none() {
            columns.push(key_column(index, &slots)?);
        }
        if !self.tags.is_empty() {
            let tags = Int64Array::from_iter_values(ids.iter().map(|&id| self.tag(id)));
            columns.push((TAG.into(), Arc::new(tags)));
        }
        columns.extend(self.expiry.as_ref().map(|expiry| expiry.column(ids)));
        columns.extend(index.hash_column(scope, &slots));
        Delta::upserts(names, columns)
    }

    /// Applies a stored delta. The rows appear under their keys at [`Self::finish_restore`].
    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        let names = delta.keys().map(|(_, key)| StoredRowKey::parse(key)).collect::<Result<Vec<_>>>()?;
        if !delta.is_moving() {
            names.iter().for_each(|&name| self.forget(name));
        }
        if !delta.is_removals() {
            self.restore_rows(&names, delta)?;
        }
        self.segments.compact()
    }

    /// Replays a store's deltas, and passes the given columns of the remaining rows to `visit`, oldest first.
    pub fn read_stored(
        columns: Vec<(String, DataType)>,
        deltas: &[Delta],
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let (names, types) = columns.into_iter().unzip();
        let mut store = Self::named(names, types).keyed_by(&[]);
        deltas.iter().try_for_each(|delta| store.restore(delta))?;
        let ids = store.oldest_first(&store.restored.by_name);
        ids.chunks(BATCH_ROWS).try_for_each(|ids| visit(Batch::new(store.gather(ids)?, ids.len())))
    }

    fn oldest_first(&self, by_name: &HashTable<RowId>) -> Vec<RowId> {
        // Ids mostly follow arrivals, so sorting by id first leaves the costlier sort little to do.
        let mut ids: Vec<_> = by_name.iter().copied().collect();
        ids.sort_unstable();
        ids.sort_by_key(|&id| self.handles[id].name());
        ids
    }

    fn forget(&mut self, name: StoredRowKey) {
        let found = self.restored.by_name.find_entry(hash(name), |&id| self.handles[id].name() == name);
        let Ok((id, _)) = found.map(|found| found.remove()) else { return };
        self.tracker.forget(&mut self.handles[id]);
        self.segments.release(id);
        if let Some(expiry) = &mut self.expiry {
            expiry.forget(id);
        }
    }

    fn restore_rows(&mut self, names: &[StoredRowKey], delta: &Delta) -> Result<()> {
        let column = |name: &str, ty| delta.column(&(name.to_owned(), new_empty_array(ty)));
        let wanted = self.names.iter().zip(self.segments.types());
        let columns = wanted.map(|(name, ty)| column(name, ty)).collect::<Result<Vec<ArrayRef>>>()?;
        let keys = self.key_columns.is_none().then(|| column(ROW_KEY, &DataType::BinaryView)).transpose()?;
        let tags = column(TAG, &DataType::Int64).ok();

        let (ids, origin) = (self.add_values(&columns, names.len())?, delta.origin());
        for (row, (&id, &name)) in ids.iter().zip(names).enumerate() {
            self.write_tag(id, tags.as_ref().map_or(0, |tags| tags.as_primitive::<Int64Type>().value(row)));
            let key = keys.as_ref().map(|keys| Key::from(keys.as_binary_view().value(row)));
            if origin != Origin::Checkpoint {
                let (is_copy, key) = (origin == Origin::Copied, key.unwrap_or_default());
                self.restored.moving.push(MovingRow { name, id, is_copy, key });
                continue;
            }
            self.handles[id] = self.tracker.restore(name);
            self.restored.by_name.insert_unique(hash(name), id, |&id| hash(self.handles[id].name()));
            if let Some(key) = key {
                self.restored.keys.grow(id as usize + 1);
                self.restored.keys[id] = key;
            }
        }
        if let Some(expiry) = &mut self.expiry {
            expiry.restore(&ids, delta);
        }
        Ok(())
    }

    /// Links the restored rows to their keys in their original order, and adds any missing keys to `index`.
    pub fn finish_restore(&mut self, index: &mut KeyIndex) -> Result<()> {
        self.restored_ids.clear();
        self.take_restored(index, |store, ids, slots| {
            ids.iter().zip(slots).for_each(|(&id, &slot)| store.link(id, slot));
            if store.values.is_some() {
                store.index_values(ids, &store.gather(ids)?, slots);
            }
            store.restored_ids.extend(ids);
            Ok(())
        })
    }

    /// The rows that the last [`Self::finish_restore`] added, oldest first, for the owner to rebuild what it
    /// derives from them. The list is dropped when rows are next added.
    pub fn restored(&self) -> &[RowId] {
        &self.restored_ids
    }

    /// Passes the restored rows to `visit`, oldest first, with the slots of their keys.
    pub(super) fn take_restored(
        &mut self,
        index: &mut KeyIndex,
        mut visit: impl FnMut(&mut Self, &[RowId], &[KeySlot]) -> Result<()>,
    ) -> Result<()> {
        let Restored { by_name, keys, mut moving } = std::mem::take(&mut self.restored);
        let stored = self.oldest_first(&by_name);
        drop(by_name);
        for ids in stored.chunks(BATCH_ROWS) {
            let group = |store: &Self, row: usize| store.handles[ids[row]].name().group();
            let slots = self.adopt_keys(index, ids, group, |row| &keys[ids[row]])?;
            visit(self, ids, &slots)?;
        }
        moving.sort_by_key(|row| row.name);
        for rows in moving.chunks(BATCH_ROWS) {
            let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
            for row in rows {
                self.handles[row.id] = if row.is_copy { self.tracker.add_copy() } else { self.tracker.add() };
            }
            let slots =
                self.adopt_keys(index, &ids, |_, row| rows[row].name.group(), |row| &rows[row].key)?;
            visit(self, &ids, &slots)?;
        }
        Ok(())
    }

    /// Returns the slot of each row's key. `stored_key` is asked only if the rows do not contain their keys.
    fn adopt_keys<'a>(
        &mut self,
        index: &mut KeyIndex,
        ids: &[RowId],
        group: impl Fn(&Self, usize) -> KeyGroup,
        stored_key: impl Fn(usize) -> &'a Key,
    ) -> Result<Vec<KeySlot>> {
        let mut own_keys = Keys::default();
        if let Some(columns) = &self.key_columns {
            let columns = self.gather_columns(ids.iter().copied().map(Some), columns.iter().copied())?;
            own_keys.encode(&columns, ids.len());
        }
        let slot = |row| {
            let key = if self.key_columns.is_some() { own_keys.get(row) } else { stored_key(row) };
            index.adopt(key, group(self, row))
        };
        let slots = (0..ids.len()).map(slot).collect();
        self.fit_slots(index);
        Ok(slots)
    }
}
