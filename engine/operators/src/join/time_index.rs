//! An index of one side's rows by key and time, with a timer for each row.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use freshet_core::Watermark;
use freshet_state::{KeySlot, RowId, RowStore, Timers};

use super::state::{JoinState, Side};
use crate::stateful::VisitTimer;

/// Stands for a NULL time, such as an outer join's padding. The row matches nothing and expires immediately.
pub const NO_TIME: i64 = Watermark::START.0;

/// A key's rows are scanned until it has more than this many. For so few, that is faster than keeping them
/// sorted.
const MAX_UNSORTED: usize = 16;

/// Reads a column of times.
pub fn times(column: &ArrayRef) -> impl Fn(usize) -> i64 {
    let times = column.as_primitive::<Int64Type>();
    |row| if times.is_valid(row) { times.value(row) } else { NO_TIME }
}

/// The index is derived from a `RowStore` and is not checkpointed. Call [`Self::add`] immediately after the
/// store has added a row.
pub struct TimeIndex {
    pub column: usize,
    /// A row is due this long after its time.
    delay_millis: i64,
    /// Each row's time, indexed by row id.
    times: Vec<i64>,
    timers: Timers,
    /// Whether a key's rows are in `sorted`, indexed by key slot.
    is_sorted: Vec<bool>,
    /// Each entry is a row's key slot, time, arrival number and id.
    sorted: BTreeSet<(KeySlot, i64, u64, RowId)>,
}

impl TimeIndex {
    pub fn new(column: usize, delay_millis: i64) -> Self {
        Self {
            column,
            delay_millis,
            times: Vec::new(),
            timers: Timers::default(),
            is_sorted: Vec::new(),
            sorted: BTreeSet::new(),
        }
    }

    /// Adds the rows that the store has just restored.
    pub fn restore(&mut self, store: &RowStore) {
        self.times.resize(store.id_bound(), NO_TIME);
        store.restored().iter().for_each(|&id| self.times[id as usize] = store.int64(id, self.column));
        store.restored().iter().for_each(|&id| self.add(store, id, self.time(id)));
    }

    /// Lists the timers of one side's rows under their keys.
    pub fn timers(&self, sides: &JoinState, side: Side, visit: &mut VisitTimer) {
        self.timers.iter().for_each(|(id, time)| visit(sides.key(sides.stores[side].slot(id)), time));
    }

    pub fn add(&mut self, store: &RowStore, id: RowId, time: i64) {
        self.times.resize(store.id_bound(), NO_TIME);
        self.times[id as usize] = time;
        self.timers.set(id, self.due(time));
        let slot = store.slot(id);
        if self.is_sorted(slot) {
            self.sorted.insert(self.entry(store, id));
        } else if store.count(slot) > MAX_UNSORTED {
            self.is_sorted.resize(self.is_sorted.len().max(slot as usize + 1), false);
            self.is_sorted[slot as usize] = true;
            for id in store.rows(slot) {
                self.sorted.insert(self.entry(store, id));
            }
        }
    }

    /// Must be called immediately after the store has removed the row.
    pub fn remove(&mut self, store: &RowStore, id: RowId) {
        self.timers.cancel(id);
        let slot = store.slot(id);
        if self.is_sorted(slot) {
            self.sorted.remove(&self.entry(store, id));
            self.is_sorted[slot as usize] = store.count(slot) > 0;
        }
    }

    #[inline]
    pub fn time(&self, id: RowId) -> i64 {
        self.times[id as usize]
    }

    /// The watermark at which a row of this time is due.
    pub fn due(&self, time: i64) -> i64 {
        if time == NO_TIME { NO_TIME } else { time.saturating_add(self.delay_millis) }
    }

    pub fn pop_due(&mut self, watermark: Watermark) -> Option<RowId> {
        self.timers.pop_due(watermark).map(|(_, id)| id)
    }

    /// Appends to `found` the rows of a key whose time is in the range.
    pub fn find(&self, store: &RowStore, slot: KeySlot, times: RangeInclusive<i64>, found: &mut Vec<RowId>) {
        if !self.is_sorted(slot) {
            found.extend(store.rows(slot).filter(|&id| times.contains(&self.time(id))));
        } else if !times.is_empty() {
            found.extend(self.range(slot, times));
        }
    }

    /// Returns a key's latest row at or before `time`. Among rows with the same time, the last to arrive
    /// wins.
    pub fn latest(&self, store: &RowStore, slot: KeySlot, time: i64) -> Option<RowId> {
        if self.is_sorted(slot) {
            return self.range(slot, i64::MIN..=time).next_back();
        }
        store.rows(slot).filter(|&id| self.time(id) <= time).max_by_key(|&id| self.time(id))
    }

    fn range(&self, slot: KeySlot, times: RangeInclusive<i64>) -> impl DoubleEndedIterator<Item = RowId> {
        let entries = (slot, *times.start(), 0, 0)..=(slot, *times.end(), u64::MAX, RowId::MAX);
        self.sorted.range(entries).map(|entry| entry.3)
    }

    fn is_sorted(&self, slot: KeySlot) -> bool {
        self.is_sorted.get(slot as usize) == Some(&true)
    }

    fn entry(&self, store: &RowStore, id: RowId) -> (KeySlot, i64, u64, RowId) {
        (store.slot(id), self.time(id), store.arrival(id), id)
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.times[..])
            + self.timers.memory_bytes()
            + self.sorted.len() * size_of::<(KeySlot, i64, u64, RowId)>()
    }
}
