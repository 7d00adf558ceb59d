//! An aggregate over `TUMBLE`, `HOP` or `CUMULATE` windows in batch mode.
//!
//! The streaming operator keeps each key's slices in a sorted list, which is cheapest while rows come roughly in
//! time order. A backfill's rows may come in any order, so their slices are first collected in a hash table.
//! At the end they are handed to the streaming operator in order, and it merges them into windows.

use freshet_core::{BATCH_ROWS, Batch, Result, TypeKind, Watermark};
use freshet_state::{KeySlot, Keys};

use super::blocking::Blocking;
use crate::aggregate::Groups;
use crate::window::{SlicingWindowAggregate, Window};
use crate::{AggregateSpec, Operator, Stateful, event_times};

/// The length of a `BIGINT` in a key.
const ENCODED_START_BYTES: usize = 1 + size_of::<i64>();

pub struct WindowAggregate {
    /// Keyed by the query's keys, and then the start of the slice.
    slices: Groups,
    key_count: usize,
    /// Scratch space for a batch's keys with their slices, and without them, as the exchange saw them.
    keys: Keys,
    routing: Keys,
    windows: SlicingWindowAggregate,
    has_handed_over: bool,
}

impl WindowAggregate {
    pub fn new(window: &Window, spec: &AggregateSpec) -> Result<Self> {
        let mut by_slice = spec.clone();
        by_slice.keys.push(spec.input.len());
        by_slice.input.push(TypeKind::BigInt.not_null());
        let mut slices = Groups::new(&by_slice)?;
        slices.keys.index.set_unrouted_bytes(ENCODED_START_BYTES);
        Ok(Self {
            slices,
            key_count: spec.keys.len(),
            keys: Keys::default(),
            routing: Keys::default(),
            windows: SlicingWindowAggregate::new(window, spec.keys.len(), spec)?,
            has_handed_over: false,
        })
    }

    fn slots_in_time_order(&self) -> Result<Vec<KeySlot>> {
        let slots: Vec<_> = self.slices.keys.index.slots().collect();
        let mut timed = Vec::with_capacity(slots.len());
        for slots in slots.chunks(BATCH_ROWS) {
            let keys = self.slices.keys.at(slots)?;
            timed.extend(event_times(&keys[self.key_count])?.iter().copied().zip(slots.iter().copied()));
        }
        timed.sort_unstable();
        Ok(timed.into_iter().map(|(_, slot)| slot).collect())
    }
}

impl Blocking for WindowAggregate {
    fn consume(&mut self, batch: &Batch) -> Result<()> {
        self.keys.encode(&batch.columns()[..=self.key_count], batch.rows());
        self.routing.encode(&batch.columns()[..self.key_count], batch.rows());
        self.keys.take_groups_of(&self.routing);
        let slots = self.slices.keys.index.update(&self.keys);
        self.slices.calls.resize(self.slices.keys.index.slot_bound());
        self.slices.calls.accumulate(batch, &slots)
    }

    fn emit(&mut self) -> Result<Option<Batch>> {
        if !std::mem::replace(&mut self.has_handed_over, true) {
            for slots in self.slots_in_time_order()?.chunks(BATCH_ROWS) {
                let columns = [self.slices.keys.at(slots)?, self.slices.calls.partials(slots)?].concat();
                self.slices.remove(slots);
                self.windows.push(0, Batch::new(columns, slots.len()))?;
            }
            self.windows.advance(Watermark::END);
        }
        self.windows.pull()
    }

    fn state(&mut self) -> &mut dyn Stateful {
        &mut self.slices
    }
}
