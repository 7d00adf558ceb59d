//! The stored rows of a join's two inputs. Both share one key index, so that a row's key is looked up only
//! once.

use arrow_array::BooleanArray;
use arrow_buffer::NullBuffer;
use freshet_core::{Batch, Changelog, Result};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, RowId, RowStore, Scope};

use super::{JoinInput, JoinKind, StreamJoinSpec, Timing};
use crate::Stateful;
use crate::layout::{Holds, StoredTable};
use crate::locate::Locator;

/// The left input or the right, numbered as its port.
pub type Side = usize;
pub const LEFT: Side = 0;
pub const RIGHT: Side = 1;

pub const TABLES: [&str; 2] = ["left", "right"];

pub struct JoinState {
    pub stores: [RowStore; 2],
    index: KeyIndex,
    locator: Locator,
    key_columns: [Vec<usize>; 2],
    null_safe: Vec<bool>,
    kind: JoinKind,
    /// The keys that may have lost their last row since the last sweep.
    drained: Vec<KeySlot>,
}

/// A change that has been applied to a store.
#[derive(Clone, Copy)]
pub struct StoredRow {
    /// The change's position in its batch.
    pub row: usize,
    pub id: RowId,
}

impl JoinState {
    pub fn new(spec: &StreamJoinSpec) -> Self {
        let store = |input: &JoinInput| {
            let store = RowStore::of_fields(&input.columns).keyed_by(&input.keys).with_ttl(input.ttl);
            let keeps_all = spec.timing == Timing::Regular && spec.kind.gives_pairs() && input.ttl.is_none();
            match input.changelog {
                Changelog::InsertOnly if keeps_all => store.append_only(),
                Changelog::InsertOnly => store,
                _ => store.with_retractions(0..input.columns.len()),
            }
        };
        Self {
            stores: [&spec.left, &spec.right].map(store),
            index: KeyIndex::default(),
            locator: Locator::default(),
            key_columns: [spec.left.keys.clone(), spec.right.keys.clone()],
            null_safe: spec.null_safe.clone(),
            kind: spec.kind,
            drained: Vec::new(),
        }
    }

    /// Marks as null the rows that cannot match anything because their key contains a NULL.
    pub fn key_nulls(&self, side: Side, batch: &Batch) -> Option<NullBuffer> {
        let strict = self.key_columns[side].iter().zip(&self.null_safe).filter(|(_, is_safe)| !**is_safe);
        let nulls = strict.filter_map(|(&column, _)| batch.column(column).logical_nulls());
        nulls
            .filter(|nulls| nulls.null_count() > 0)
            .reduce(|all, nulls| NullBuffer::new(all.inner() & nulls.inner()))
    }

    /// Removes the rows that cannot affect the result: those with a NULL key, unless unmatched rows are
    /// emitted.
    pub fn relevant(&self, side: Side, batch: Batch) -> Result<Batch> {
        match self.key_nulls(side, &batch) {
            Some(nulls) if !self.kind.shows(side, false) => {
                batch.filter(&BooleanArray::new(nulls.into_inner(), None))
            }
            _ => Ok(batch),
        }
    }

    /// Applies a batch to its side's store, and calls `after` immediately after each change. A retraction
    /// that finds no stored row is skipped.
    pub fn apply(
        &mut self,
        side: Side,
        batch: &Batch,
        mut after: impl FnMut(&mut RowStore, StoredRow),
    ) -> Result<()> {
        let slots = self.locator.locate(&mut self.index, &batch.project(&self.key_columns[side]))?;
        self.stores[side]
            .apply_with(&self.index, batch, &slots, |store, row, id| after(store, StoredRow { row, id }))?;
        if batch.has_kinds() {
            self.drained.extend(slots);
        }
        Ok(())
    }

    /// Returns the slot of each row's key, where that is known, and stores nothing.
    pub fn find(&mut self, side: Side, batch: &Batch) -> Result<Vec<Option<KeySlot>>> {
        self.locator.find(&self.index, &batch.project(&self.key_columns[side]))
    }

    /// The encoded key of a slot.
    pub fn key(&self, slot: KeySlot) -> &[u8] {
        self.index.key(slot)
    }

    pub fn remove_all(&mut self) {
        self.stores.iter_mut().for_each(RowStore::remove_all);
        self.index = KeyIndex::default();
    }

    pub fn remove(&mut self, side: Side, id: RowId) {
        self.drained.push(self.stores[side].slot(id));
        self.stores[side].remove(id);
    }

    /// Frees the removed rows, and the keys that have no rows left. No pending output may still refer to
    /// them.
    pub fn sweep(&mut self) -> Result<()> {
        for slot in self.drained.drain(..) {
            if self.stores.iter().all(|store| store.count(slot) == 0) && self.index.contains(slot) {
                self.index.remove(slot);
            }
        }
        self.stores.iter_mut().try_for_each(RowStore::sweep)
    }
}

impl Stateful for JoinState {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let tables = TABLES.iter().zip(&mut self.stores);
        tables
            .map(|(&table, store)| Ok((table.to_owned(), store.take_changes(scope, &self.index)?)))
            .collect()
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.stores[Side::from(table == TABLES[RIGHT])].restore(delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.stores.iter_mut().try_for_each(|store| store.finish_restore(&mut self.index))
    }

    /// Which rows are kept, and what their tags mean, depends on the kind of join.
    fn parts(&self) -> Vec<String> {
        let tables = TABLES.iter().zip(&self.stores);
        tables
            .flat_map(|(table, store)| {
                store.names().iter().map(move |part| format!("{table} {part} ({:?} join)", self.kind))
            })
            .collect()
    }

    fn layout(&self) -> Vec<StoredTable> {
        let side = |port: Side| {
            let first = port * self.stores[LEFT].names().len();
            let table = StoredTable::of_store(TABLES[port], &self.stores[port], (first..).map(Holds::Input));
            StoredTable { role: "side", port, ..table }
        };
        vec![side(LEFT), side(RIGHT)]
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes() + self.stores.iter().map(RowStore::memory_bytes).sum::<usize>()
    }
}
