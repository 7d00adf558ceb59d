//! A row store's deltas. Each row is an entry of its own, under its key group and its number in the order of arrival.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, LargeBinaryArray, new_empty_array};
use freshet_core::{BATCH_ROWS, Error, Result};

use super::{RowId, RowStore};
use crate::{Column, Delta, Key, KeyGroup, KeyIndex};

/// What a row is stored under. Only a group's owner numbers its rows, so no two rows have the same name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Name(u64);

impl Name {
    const GROUP_BITS: u32 = KeyGroup::COUNT.ilog2();

    fn new(arrival: u64, group: KeyGroup) -> Self {
        Self(arrival << Self::GROUP_BITS | u64::from(group.0))
    }

    fn parse(key: &[u8]) -> Result<Self> {
        let bytes = key.try_into().map_err(|_| Error::internal("a stored row has a malformed name"))?;
        Ok(Self(u64::from_be_bytes(bytes)))
    }

    fn arrival(self) -> u64 {
        self.0 >> Self::GROUP_BITS
    }

    fn stored(self) -> (KeyGroup, [u8; 8]) {
        (KeyGroup((self.0 % KeyGroup::COUNT as u64) as u16), self.0.to_be_bytes())
    }
}

/// Which rows the next checkpoint must mention.
#[derive(Default)]
pub(super) struct Journal {
    /// By row id.
    names: Vec<Name>,
    /// By row id.
    statuses: Vec<Status>,
    /// The rows whose status says `changed`.
    changed: Vec<RowId>,
    /// Rows that are gone here but stand in a stored delta.
    removed: Vec<Name>,
    arrivals: u64,
    /// While restoring: each row and its key.
    restored: HashMap<Name, (RowId, Key)>,
}

#[derive(Clone, Copy, Default)]
struct Status {
    live: bool,
    changed: bool,
    stored: bool,
}

impl Journal {
    pub fn resize(&mut self, id_bound: usize) {
        self.names.resize(id_bound, Name::default());
        self.statuses.resize(id_bound, Status::default());
    }

    #[inline]
    pub fn add(&mut self, id: RowId, group: KeyGroup) {
        self.names[id as usize] = Name::new(self.arrivals, group);
        self.arrivals += 1;
        self.statuses[id as usize].live = true;
        self.change(id);
    }

    #[inline]
    pub fn change(&mut self, id: RowId) {
        if !std::mem::replace(&mut self.statuses[id as usize].changed, true) {
            self.changed.push(id);
        }
    }

    #[inline]
    pub fn remove(&mut self, id: RowId) {
        let status = &mut self.statuses[id as usize];
        assert!(std::mem::take(&mut status.live), "a row is removed only once");
        if std::mem::take(&mut status.stored) {
            self.removed.push(self.names[id as usize]);
        }
    }

    #[inline]
    pub fn is_live(&self, id: RowId) -> bool {
        self.statuses[id as usize].live
    }

    #[inline]
    pub fn arrival(&self, id: RowId) -> u64 {
        self.names[id as usize].arrival()
    }

    fn take_changed(&mut self) -> Vec<RowId> {
        let mut ids = std::mem::take(&mut self.changed);
        ids.retain(|&id| {
            let status = &mut self.statuses[id as usize];
            (status.changed, status.stored) = (false, status.live);
            status.live
        });
        ids
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.names[..]) + size_of_val(&self.statuses[..]) + size_of_val(&self.changed[..])
    }
}

impl RowStore {
    /// What changed since the last call. Batches that are kept whole are shared with the deltas, and no text is copied.
    pub fn take_delta(&mut self, index: &KeyIndex) -> Result<Vec<Delta>> {
        let mut deltas = Vec::new();
        for names in std::mem::take(&mut self.journal.removed).chunks(Delta::MAX_ROWS) {
            deltas.push(Delta::removals(names.iter().map(|name| name.stored()), self.stored(index, &[])?)?);
        }
        let changed = self.journal.take_changed();
        let (whole, scattered): (Vec<_>, Vec<_>) = changed
            .chunk_by(|&one, &next| self.segments.are_together(one, next))
            .partition(|ids| self.segments.whole(ids).is_some());
        for ids in whole.into_iter().chain(scattered.concat().chunks(BATCH_ROWS)) {
            let names = ids.iter().map(|&id| self.journal.names[id as usize].stored());
            deltas.push(Delta::upserts(names, self.stored(index, ids)?)?);
        }
        Ok(deltas)
    }

    fn stored(&self, index: &KeyIndex, ids: &[RowId]) -> Result<Vec<Column>> {
        let keys = LargeBinaryArray::from_iter_values(ids.iter().map(|&id| index.key(self.slot(id))));
        let mut columns = Vec::from(own_columns(keys, ids.iter().map(|&id| self.tag(id)).collect()));
        columns.extend(self.names.iter().cloned().zip(self.gather(ids)?));
        columns.extend(self.expiry.as_ref().map(|expiry| expiry.column(ids)));
        Ok(columns)
    }

    /// Applies a stored delta. The rows appear under their keys at [`Self::finish_restore`].
    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        let names = delta.keys().map(|(_, key)| Name::parse(key)).collect::<Result<Vec<_>>>()?;
        for (id, _) in names.iter().filter_map(|name| self.journal.restored.remove(name)) {
            self.segments.release(id);
            if let Some(expiry) = &mut self.expiry {
                expiry.forget(id);
            }
        }
        if !delta.is_removals() {
            self.restore_rows(&names, delta)?;
        }
        self.segments.compact()
    }

    fn restore_rows(&mut self, names: &[Name], delta: &Delta) -> Result<()> {
        let wanted = self.names.iter().cloned().zip(self.segments.types().iter().map(new_empty_array));
        let columns = wanted.map(|column| delta.column(&column)).collect::<Result<Vec<ArrayRef>>>()?;
        let [keys, tags] = own_columns(LargeBinaryArray::new_null(0), Vec::new());
        let (keys, tags) = (delta.column(&keys)?, delta.column(&tags)?);
        let (keys, tags) = (keys.as_binary::<i64>(), tags.as_primitive::<Int64Type>());

        let ids = self.segments.add(&columns, names.len())?;
        self.fit_ids();
        for (row, (&id, &name)) in ids.iter().zip(names).enumerate() {
            self.journal.restored.insert(name, (id, keys.value(row).into()));
            if self.tag(id) != tags.value(row) {
                self.write_tag(id, tags.value(row));
            }
        }
        if let Some(expiry) = &mut self.expiry {
            expiry.restore(&ids, delta);
        }
        Ok(())
    }

    /// Puts the restored rows under their keys, in their old order, and adds to `index` the keys that it lacks.
    pub fn finish_restore(&mut self, index: &mut KeyIndex) -> Result<()> {
        let mut rows: Vec<_> = std::mem::take(&mut self.journal.restored).into_iter().collect();
        rows.sort_unstable_by_key(|(name, _)| *name);
        self.journal.arrivals = rows.last().map_or(0, |(name, _)| name.arrival() + 1);
        for rows in rows.chunks(BATCH_ROWS) {
            let (ids, slots): (Vec<_>, Vec<_>) =
                rows.iter().map(|(name, (id, key))| (*id, index.adopt(key, name.stored().0))).unzip();
            self.fit_slots(index);
            for (&(name, (id, _)), &slot) in rows.iter().zip(&slots) {
                self.journal.names[id as usize] = name;
                self.journal.statuses[id as usize] = Status { live: true, changed: false, stored: true };
                self.link(id, slot);
            }
            if self.values.is_some() {
                self.index_values(&ids, &self.gather(&ids)?, &slots);
            }
        }
        Ok(())
    }
}

fn own_columns(keys: LargeBinaryArray, tags: Vec<i64>) -> [Column; 2] {
    [("row key".into(), Arc::new(keys)), ("tag".into(), Arc::new(Int64Array::from(tags)))]
}
