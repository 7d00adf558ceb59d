//! The interface of the row store.

use std::collections::HashSet;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Batch, Field, Result};

use super::RowHandle;
use super::change_tracker::ChangeTracker;
use super::checkpoint::Restored;
use super::segments::Segments;
use super::values::ValueIndex;
use crate::index::CACHED_KEYS;
use crate::lists::{List, Lists};
use crate::ttl::TtlTracker;
use crate::{KeyIndex, KeySlot, Paged};

/// A small number that identifies a row while it is stored. It is reused afterwards, and is not preserved by
/// a restore.
pub type RowId = u32;

/// Stores the rows of each key, in arrival order.
///
/// The operator owns the [`KeyIndex`], which several stores may share, and removes a key once no store has
/// rows for it. The index need not be checkpointed, because each stored row contains its key.
///
/// A removed row can still be read until [`Self::sweep`], so that its retraction can be emitted. **Call
/// `sweep` once per batch**, when no output refers to removed rows. Nothing else frees memory.
pub struct RowStore {
    pub(super) names: Vec<String>,
    pub(super) key_columns: Option<Vec<usize>>,
    pub(super) segments: Segments,
    /// Each key's list of rows, indexed by key slot.
    lists: Paged<List>,
    links: Lists,
    /// Each row's key slot, indexed by row id.
    slots: Paged<KeySlot>,
    /// Each row's checkpoint handle, indexed by row id.
    pub(super) handles: Paged<RowHandle>,
    /// Each row's tag, indexed by row id. The vector grows only when a tag is set, and missing tags are 0.
    pub(super) tags: Vec<i64>,
    removed: Vec<RowId>,
    pub(super) tracker: ChangeTracker,
    pub(super) restored: Restored,
    pub(super) restored_ids: Vec<RowId>,
    pub(super) values: Option<ValueIndex>,
    pub(super) expiry: Option<TtlTracker>,
}

impl RowStore {
    /// A restore finds each column by its name, which should therefore say what it means.
    pub fn new(columns: impl IntoIterator<Item = (String, DataType)>) -> Self {
        let (mut names, types): (Vec<String>, _) = columns.into_iter().unzip();
        let mut taken = HashSet::new();
        for name in &mut names {
            name.insert_str(0, "column ");
            while !taken.insert(name.clone()) {
                name.push('\'');
            }
        }
        Self::named(names, types)
    }

    pub(super) fn named(names: Vec<String>, types: Vec<DataType>) -> Self {
        Self {
            names,
            key_columns: None,
            segments: Segments::new(types),
            lists: Paged::default(),
            links: Lists::default(),
            slots: Paged::default(),
            handles: Paged::default(),
            tags: Vec::new(),
            removed: Vec::new(),
            tracker: ChangeTracker::default(),
            restored: Restored::default(),
            restored_ids: Vec::new(),
            values: None,
            expiry: None,
        }
    }

    pub fn of_fields(fields: &[Field]) -> Self {
        Self::new(fields.iter().map(|field| (field.name.clone(), field.ty.arrow())))
    }

    /// Declares that these columns are each row's key, so that checkpoints need not store the key separately.
    #[must_use]
    pub fn keyed_by(self, columns: &[usize]) -> Self {
        Self { key_columns: Some(columns.to_vec()), ..self }
    }

    /// Saves memory if the owner never removes a row and never calls [`Self::previous`].
    #[must_use]
    pub fn append_only(self) -> Self {
        Self { links: Lists::one_way(), ..self }
    }

    /// Lets [`Self::apply`] accept retractions. A retraction finds its row by comparing these columns, which
    /// are usually all of them.
    #[must_use]
    pub fn with_retractions(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { values: Some(ValueIndex::new(columns.into_iter().collect())), ..self }
    }

    pub fn takes_retractions(&self) -> bool {
        self.values.is_some()
    }

    /// Each row expires this long after its arrival; see [`Self::tick`]. To make a key's rows expire
    /// together, set the TTL on the index instead, and checkpoint the index too.
    #[must_use]
    pub fn with_ttl(self, ttl: Option<Duration>) -> Self {
        Self { expiry: ttl.map(TtlTracker::new), ..self }
    }

    /// Appends each row of `columns` to the rows of its slot. The arrays are shared rather than copied, so
    /// rows that are known to be unwanted should be filtered out first.
    pub fn insert(
        &mut self,
        index: &KeyIndex,
        columns: &[ArrayRef],
        slots: &[KeySlot],
    ) -> Result<Vec<RowId>> {
        let ids = self.place(index, columns, slots.len())?;
        self.prefetch(slots);
        ids.iter().zip(slots).for_each(|(&id, &slot)| self.admit(id, slot));
        self.index_values(&ids, columns, slots);
        Ok(ids)
    }

    /// Applies changes in order, and returns the row that each one added or removed. A retraction removes the
    /// oldest equal row of its slot, and yields `None` if there is none.
    pub fn apply(
        &mut self,
        index: &KeyIndex,
        batch: &Batch,
        slots: &[KeySlot],
    ) -> Result<Vec<Option<RowId>>> {
        self.apply_with(index, batch, slots, |_, _, _| {})
    }

    /// Like [`Self::apply`], but calls `after` immediately after each change that adds or removes a row, with
    /// the change's position in the batch and that row's id.
    pub fn apply_with(
        &mut self,
        index: &KeyIndex,
        batch: &Batch,
        slots: &[KeySlot],
        mut after: impl FnMut(&mut Self, usize, RowId),
    ) -> Result<Vec<Option<RowId>>> {
        let added = if batch.has_kinds() {
            let adds: Vec<_> = batch.kinds().map(|kind| !kind.is_retraction()).collect();
            batch.filter(&BooleanArray::from(adds))?
        } else {
            batch.clone()
        };
        let mut new_ids = self.place(index, added.columns(), added.rows())?.into_iter();
        self.prefetch(slots);
        let fingerprints = self.values.as_ref().map(|values| values.fingerprints(batch.columns(), slots));
        let apply = |(row, &slot): (usize, &KeySlot)| {
            let values = self.values.as_mut().zip(fingerprints.as_ref().map(|all| all[row]));
            let id = if batch.kind(row).is_retraction() {
                let (values, fingerprint) = values.expect("the store takes retractions");
                values.oldest(fingerprint).inspect(|&id| self.remove(id))?
            } else {
                let id = new_ids.next()?;
                if let Some((values, fingerprint)) = values {
                    values.add(id, fingerprint);
                }
                self.admit(id, slot);
                id
            };
            after(self, row, id);
            Some(id)
        };
        Ok(slots.iter().enumerate().map(apply).collect())
    }

    fn place(&mut self, index: &KeyIndex, columns: &[ArrayRef], rows: usize) -> Result<Vec<RowId>> {
        self.restored_ids = Vec::new();
        self.fit_slots(index);
        self.add_values(columns, rows)
    }

    pub(super) fn add_values(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<RowId>> {
        let ids = self.segments.add(columns, rows)?;
        let bound = self.id_bound();
        self.slots.grow(bound);
        self.handles.grow(bound);
        self.links.grow(bound);
        Ok(ids)
    }

    /// Loads the ends of some keys' lists. The loop is so short that the processor can overlap its cache
    /// misses.
    fn prefetch(&self, slots: &[KeySlot]) {
        if self.lists.len() > CACHED_KEYS {
            self.links.prefetch(slots.iter().map(|&slot| self.lists[slot]));
        }
    }

    pub(super) fn fit_slots(&mut self, index: &KeyIndex) {
        self.lists.grow(index.slot_bound());
    }

    #[inline]
    fn admit(&mut self, id: RowId, slot: KeySlot) {
        self.link(id, slot);
        self.handles[id] = self.tracker.add();
        if let Some(tag) = self.tags.get_mut(id as usize) {
            *tag = 0;
        }
        if let Some(expiry) = &mut self.expiry {
            expiry.touch(id);
        }
    }

    #[inline]
    pub(super) fn link(&mut self, id: RowId, slot: KeySlot) {
        self.slots[id] = slot;
        self.links.push(&mut self.lists[slot], id);
    }

    pub(super) fn index_values(&mut self, ids: &[RowId], columns: &[ArrayRef], slots: &[KeySlot]) {
        if let Some(values) = &mut self.values {
            let fingerprints = values.fingerprints(columns, slots);
            ids.iter().zip(fingerprints).for_each(|(&id, fingerprint)| values.add(id, fingerprint));
        }
    }

    /// Removes a row, which must not have been removed already.
    pub fn remove(&mut self, id: RowId) {
        self.tracker.remove(&mut self.handles[id]);
        self.links.remove(&mut self.lists[self.slots[id]], id);
        self.removed.push(id);
        if let Some(values) = &mut self.values {
            values.remove(id);
        }
        if let Some(expiry) = &mut self.expiry {
            expiry.forget(id);
        }
    }

    /// Removes all of a key's rows.
    pub fn clear(&mut self, slot: KeySlot) {
        while let Some(id) = self.first(slot) {
            self.remove(id);
        }
    }

    /// Removes and frees every row, much faster than one by one. It is for a store that gets no more input, and
    /// leaves one that takes no retractions and has no TTL.
    pub fn remove_all(&mut self) {
        if self.id_bound() == 0 {
            return;
        }
        let mut empty = Self::named(std::mem::take(&mut self.names), self.segments.types().to_vec());
        (empty.key_columns, empty.tracker) = (self.key_columns.take(), std::mem::take(&mut self.tracker));
        for id in 0..self.id_bound() as RowId {
            if self.contains(id) {
                empty.tracker.remove(&mut self.handles[id]);
            }
        }
        *self = empty;
    }

    /// Frees the rows that were removed, whose ids may now be used again.
    pub fn sweep(&mut self) -> Result<()> {
        self.removed.drain(..).for_each(|id| self.segments.release(id));
        self.segments.compact()
    }

    /// Sets the current time, and returns the rows that have expired. The caller must remove them.
    pub fn tick(&mut self, now_millis: i64) -> Vec<RowId> {
        self.expiry.as_mut().map(|expiry| expiry.tick(now_millis)).unwrap_or_default()
    }

    /// An exclusive upper bound on all row ids, and so the length that a vector indexed by row id needs.
    pub fn id_bound(&self) -> usize {
        self.segments.id_bound()
    }

    /// Whether a row has not been removed. The id must not have been swept, since it could then belong to
    /// another row.
    #[inline]
    pub fn contains(&self, id: RowId) -> bool {
        self.handles[id].is_live()
    }

    /// Every row, in no particular order.
    pub fn ids(&self) -> impl Iterator<Item = RowId> {
        (0..self.id_bound() as RowId).filter(|&id| self.contains(id))
    }

    /// Up to a batch of rows, for going through them all. `cursor` starts at 0, and is moved past these.
    pub fn next_ids(&self, cursor: &mut RowId) -> Vec<RowId> {
        let bound = self.id_bound() as RowId;
        let ids: Vec<_> = (*cursor..bound).filter(|&id| self.contains(id)).take(BATCH_ROWS).collect();
        *cursor = ids.last().map_or(bound, |last| last + 1);
        ids
    }

    #[inline]
    fn list(&self, slot: KeySlot) -> List {
        self.lists.get(slot as usize).copied().unwrap_or_default()
    }

    /// A key's rows, oldest first.
    pub fn rows(&self, slot: KeySlot) -> impl Iterator<Item = RowId> {
        self.links.iter(self.list(slot))
    }

    #[inline]
    pub fn count(&self, slot: KeySlot) -> usize {
        self.list(slot).len()
    }

    #[inline]
    pub fn first(&self, slot: KeySlot) -> Option<RowId> {
        self.list(slot).first()
    }

    #[inline]
    pub fn last(&self, slot: KeySlot) -> Option<RowId> {
        self.list(slot).last()
    }

    /// Returns the next row of the same key. For a row that has just been removed, that is the row that
    /// followed it.
    #[inline]
    pub fn next(&self, id: RowId) -> Option<RowId> {
        self.links.next(id)
    }

    #[inline]
    pub fn previous(&self, id: RowId) -> Option<RowId> {
        self.links.previous(id)
    }

    #[inline]
    pub fn slot(&self, id: RowId) -> KeySlot {
        self.slots[id]
    }

    /// The row's arrival number. Of two rows with the same key, the later has the greater number. That order
    /// survives a restore, so it can be used to break ties.
    #[inline]
    pub fn arrival(&self, id: RowId) -> u64 {
        self.handles[id].arrival()
    }

    /// A number that is stored with the row for the operator's own use, such as a join's count of matches. It
    /// starts at 0.
    #[inline]
    pub fn tag(&self, id: RowId) -> i64 {
        self.tags.get(id as usize).copied().unwrap_or_default()
    }

    /// Changing a tag makes the next checkpoint store the whole row again.
    #[inline]
    pub fn set_tag(&mut self, id: RowId, tag: i64) {
        if self.write_tag(id, tag) {
            self.handles[id].change();
            self.segments.touch(id);
        }
    }

    /// Sets a tag, and returns whether it has changed.
    #[inline]
    pub(super) fn write_tag(&mut self, id: RowId, tag: i64) -> bool {
        let is_new = self.tag(id) != tag;
        if is_new {
            self.tags.resize(self.id_bound(), 0);
            self.tags[id as usize] = tag;
        }
        is_new
    }

    /// The arrays that hold a row, and its place in them.
    #[inline]
    pub fn locate(&self, id: RowId) -> (&[ArrayRef], usize) {
        self.segments.locate(id)
    }

    /// A row's value in an `Int64` column that has no NULL, such as its time.
    #[inline]
    pub fn int64(&self, id: RowId, column: usize) -> i64 {
        let (columns, row) = self.locate(id);
        columns[column].as_primitive::<Int64Type>().value(row)
    }

    /// All columns of some rows.
    pub fn gather(&self, ids: &[RowId]) -> Result<Vec<ArrayRef>> {
        self.segments.rows(ids)
    }

    /// Returns some columns of some rows. An id of `None` yields a row of NULLs.
    pub fn gather_columns(
        &self,
        ids: impl IntoIterator<Item = Option<RowId>>,
        columns: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<ArrayRef>> {
        self.segments.gather(ids.into_iter(), columns.into_iter())
    }

    /// The names under which its columns are stored.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn memory_bytes(&self) -> usize {
        self.segments.memory_bytes()
            + self.links.memory_bytes()
            + self.tracker.memory_bytes()
            + self.lists.memory_bytes()
            + self.slots.memory_bytes()
            + self.handles.memory_bytes()
            + size_of_val(&self.tags[..])
            + self.values.as_ref().map_or(0, ValueIndex::memory_bytes)
            + self.expiry.as_ref().map_or(0, TtlTracker::memory_bytes)
    }
}
