//! The best row of each partition of an insert-only input, like Flink's `AppendOnlyTop1Function`. A new row
//! is compared only with the partition's current winner, so nothing is sorted.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{BooleanArray, Int64Array};
use freshet_core::{BATCH_ROWS, Batch, Result, RowKind};
use freshet_state::{KeySlot, Paged, RowId};

use super::sort_key::KeyPrefix;
use super::{Output, Partitions, SortEncoder, TopNSpec};
use crate::stateful::{Derived, derived_from};
use crate::{Operator, Stateful};

pub struct AppendOnlyTop1 {
    spec: TopNSpec,
    pub partitions: Partitions,
    /// Each partition's current winner, indexed by key slot.
    winners: Paged<Option<Winner>>,
    output: Output,
}

#[derive(Clone, Copy)]
struct Winner {
    prefix: KeyPrefix,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Stored(RowId),
    /// A row of the batch that is being processed, which has not been stored yet.
    InBatch(u32),
}

impl AppendOnlyTop1 {
    pub fn new(spec: &TopNSpec) -> Self {
        let (winners, output) = Default::default();
        Self { spec: spec.clone(), partitions: spec.partitions(), winners, output }
    }

    /// Applies a batch, and returns the changes to the winners. The beaten rows can be read until the next sweep.
    pub fn update(&mut self, batch: &Batch) -> Result<(Vec<RowKind>, Vec<RowId>)> {
        let mut slots = self.partitions.locate(batch)?;
        self.winners.grow(self.partitions.index.slot_bound());
        let wins = self.find_winners(batch, &slots);
        slots = wins.values().set_indices().map(|row| slots[row]).collect();
        self.replace(&batch.filter(&wins)?, &slots)
    }

    /// As [`Partitions::remove_all`].
    pub fn remove_all(&mut self) {
        self.partitions.remove_all();
        self.winners = Paged::default();
    }

    /// Compares each row with its partition's winner, and marks the rows that are winners at the end of the
    /// batch.
    fn find_winners(&mut self, batch: &Batch, slots: &[KeySlot]) -> BooleanArray {
        let mut encoder = SortEncoder::new(batch.columns(), &self.spec.order);
        let (mut wins, has_suffixes) = (vec![false; batch.rows()], !encoder.has_only_prefixes());
        for (row, (&slot, prefix)) in slots.iter().zip(encoder.prefixes(batch.rows())).enumerate() {
            if let Some(winner) = self.winners[slot] {
                let mut order = prefix.cmp(&winner.prefix);
                if order.is_eq() && has_suffixes {
                    order = self.compare_suffixes(&mut encoder, row, winner.place);
                }
                if order.is_gt() || order.is_eq() && !self.spec.latest_first {
                    continue;
                }
                if let Place::InBatch(beaten) = winner.place {
                    wins[beaten as usize] = false;
                }
            }
            wins[row] = true;
            self.winners[slot] = Some(Winner { prefix, place: Place::InBatch(row as u32) });
        }
        wins.into()
    }

    fn compare_suffixes(&self, encoder: &mut SortEncoder, row: usize, winner: Place) -> Ordering {
        let own = encoder.sorted(row);
        match winner {
            _ if own.is_all_prefix() => Ordering::Equal,
            Place::InBatch(other) => own.cmp(&encoder.sorted(other as usize)),
            Place::Stored(id) => {
                let (columns, other) = self.partitions.rows.locate(id);
                own.cmp(&SortEncoder::new(columns, &self.spec.order).sorted(other))
            }
        }
    }

    fn settle(&mut self, slot: KeySlot, id: RowId) {
        self.winners[slot].iter_mut().for_each(|winner| winner.place = Place::Stored(id));
    }

    /// Stores the new winners in place of the old ones, and returns the changes to emit.
    fn replace(&mut self, winners: &Batch, slots: &[KeySlot]) -> Result<(Vec<RowKind>, Vec<RowId>)> {
        let Partitions { rows, index, .. } = &mut self.partitions;
        let mut changes = (Vec::with_capacity(2 * slots.len()), Vec::with_capacity(2 * slots.len()));
        for (id, &slot) in rows.insert(index, winners.columns(), slots)?.into_iter().zip(slots) {
            self.settle(slot, id);
            match self.partitions.rows.previous(id) {
                Some(beaten) => {
                    self.partitions.rows.remove(beaten);
                    changes.extend([(RowKind::UpdateBefore, beaten), (RowKind::UpdateAfter, id)]);
                }
                None => changes.extend([(RowKind::Insert, id)]),
            }
        }
        Ok(changes)
    }
}

impl Operator for AppendOnlyTop1 {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let (kinds, ids) = self.update(&batch)?;
        let mut columns = self.partitions.rows.gather(&ids)?;
        if self.spec.with_rank {
            columns.push(Arc::new(Int64Array::from_value(1, ids.len())));
        }
        let changes = Batch::new(columns, ids.len());
        let has_updates = kinds.contains(&RowKind::UpdateBefore);
        self.output.add(&if has_updates { changes.with_kinds(kinds) } else { changes });
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.partitions.rows.sweep()?;
        Ok(self.output.take())
    }

    fn tick(&mut self, now_millis: i64) {
        for slot in self.partitions.index.tick(now_millis) {
            self.winners[slot] = None;
            self.partitions.remove(slot);
        }
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for AppendOnlyTop1 {
    derived_from!(partitions);

    /// A restored partition can have many rows if the input had retractions before the job was edited. Only
    /// the best one is kept.
    fn rebuild(&mut self) -> Result<()> {
        self.winners.grow(self.partitions.index.slot_bound());
        let ids = self.partitions.rows.restored().to_vec();
        for ids in ids.chunks(BATCH_ROWS) {
            let slots: Vec<_> = ids.iter().map(|&id| self.partitions.rows.slot(id)).collect();
            for row in self.find_winners(&self.partitions.gather(ids)?, &slots).values().set_indices() {
                self.settle(slots[row], ids[row]);
            }
        }
        let rows = &mut self.partitions.rows;
        for id in ids {
            if self.winners[rows.slot(id)].is_some_and(|winner| winner.place != Place::Stored(id)) {
                rows.remove(id);
            }
        }
        rows.sweep()
    }

    fn derived_bytes(&self) -> usize {
        self.winners.memory_bytes()
    }

    fn derived_parts(&self) -> Vec<String> {
        self.spec.parts(&self.partitions)
    }
}
