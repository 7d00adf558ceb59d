//! Checkpoints the rows that an operator has received but not yet processed, in order.

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Batch, Result, RowKind, Subtask};

use crate::encoding::{self, Encoder};
use crate::file::STATE;
use crate::{Changes, Column, Delta, KeyGroup, KeyIndex, KeySlot, Keys, Scope};

/// Such rows seldom wait for long, so each checkpoint replaces all of them. They have no key, so they are all
/// stored under one of the subtask's key groups, and a restore gives them to that group's owner.
pub struct InFlightRows {
    types: Vec<DataType>,
    group: KeyGroup,
    /// Its keys consist of the key group and a row's position in the order.
    index: KeyIndex,
    /// Each row's kind and encoded values, indexed by key slot. It is used only during a restore.
    restored: Vec<Vec<u8>>,
}

impl InFlightRows {
    pub fn new(types: Vec<DataType>, subtask: Subtask) -> Self {
        Self {
            types,
            group: KeyGroup::owned_by(subtask).start,
            index: KeyIndex::default(),
            restored: Vec::new(),
        }
    }

    /// Returns the changes that replace the previously stored rows with these.
    pub fn replace<'a>(&mut self, batches: impl Iterator<Item = &'a Batch>) -> Result<Changes> {
        self.index.slots().collect::<Vec<_>>().into_iter().for_each(|slot| self.index.remove(slot));
        let mut rows = Vec::new();
        for batch in batches {
            let encoder = Encoder::new(batch.columns());
            for row in 0..batch.rows() {
                let mut bytes = vec![batch.kind(row) as u8];
                encoder.append(row, &mut bytes);
                rows.push(bytes);
            }
        }
        let mut keys = Keys::default();
        for place in 0..rows.len() as u64 {
            keys.push(self.group, |key| {
                key.extend(self.group.0.to_be_bytes().into_iter().chain(place.to_be_bytes()))
            });
        }
        let slots = self.index.update(&keys);
        let mut by_slot = vec![&[][..]; self.index.slot_bound()];
        slots.iter().zip(&rows).for_each(|(&slot, row)| by_slot[slot as usize] = row);
        self.index.take_changes(Scope::Changed, |slots| {
            Ok(vec![column(slots.iter().map(|&slot| by_slot[slot as usize]))])
        })
    }

    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        let slots = self.index.restore(delta);
        if delta.is_removals() {
            return Ok(());
        }
        self.restored.resize(self.index.slot_bound(), Vec::new());
        let rows = delta.column(&column([]))?;
        for (slot, row) in slots.into_iter().zip(rows.as_binary::<i64>()) {
            let row = row.filter(|row| !row.is_empty()).ok_or_else(|| STATE.damaged())?;
            self.restored[slot as usize] = row.to_vec();
        }
        Ok(())
    }

    pub fn take_restored(&mut self) -> Result<Vec<Batch>> {
        let (rows, mut slots) = (std::mem::take(&mut self.restored), self.index.slots().collect::<Vec<_>>());
        slots.sort_by_key(|&slot| self.index.key(slot));
        let batch = |slots: &[KeySlot]| {
            let rows = || slots.iter().map(|&slot| &rows[slot as usize]);
            let batch = Batch::new(encoding::decode(&self.types, rows().map(|row| &row[1..]))?, slots.len());
            let has_kinds = rows().any(|row| row[0] != RowKind::Insert as u8);
            Ok(if has_kinds {
                batch.with_kinds(rows().map(|row| RowKind::from_number(row[0])))
            } else {
                batch
            })
        };
        slots.chunks(BATCH_ROWS).map(batch).collect()
    }
}

fn column<'a>(rows: impl IntoIterator<Item = &'a [u8]>) -> Column {
    ("row".to_owned(), Arc::new(rows.into_iter().map(Some).collect::<LargeBinaryArray>()))
}
