//! For each key of a table, its distinct values and how often each is present.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{ArrayRef, Int64Array, UInt32Array};
use freshet_core::{Error, Result};

use crate::encoding::Encoder;
use crate::{Column, Delta, KeyIndex, Keys, Slot};

/// Each value is an entry of its own, keyed by its owner's key and then itself. So a checkpoint stores only the
/// values that changed, however many the owner has.
#[derive(Default)]
pub struct Multiset {
    index: KeyIndex,
    entries: Vec<Entry>,
    /// By the owner's slot: its entries.
    members: Vec<Vec<Slot>>,
    keys: Keys,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Below zero if a value was taken back that was never added.
    count: i64,
    owner_key_length: u32,
    /// The owner's slot, and the place among its members.
    membership: Option<(Slot, u32)>,
}

/// A row that made its value appear (+1) or disappear (-1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    pub row: u32,
    pub weight: i8,
}

impl Multiset {
    /// Applies `changes`, each a row of `values`, its owner in `owners` and a weight of +1 or -1.
    pub fn update(
        &mut self,
        owners: &KeyIndex,
        values: &[ArrayRef],
        changes: &[(u32, Slot, i8)],
    ) -> Vec<Transition> {
        let encoder = Encoder::new(values);
        self.keys.clear();
        for &(row, owner, _) in changes {
            self.keys.push(owners.group(owner), |key| {
                key.extend_from_slice(owners.key(owner));
                encoder.append(row as usize, key);
            });
        }
        let slots = self.index.update(&self.keys);
        self.resize(owners);

        let mut transitions = Vec::new();
        for (&slot, &(row, owner, weight)) in slots.iter().zip(changes) {
            if self.entries[slot as usize].membership.is_none() {
                self.join(slot, owner, owners.key(owner).len());
            }
            let count = &mut self.entries[slot as usize].count;
            let was_present = *count > 0;
            *count += i64::from(weight);
            if was_present != (*count > 0) {
                transitions.push(Transition { row, weight });
            }
        }
        // Only now, as a later row of the batch may have had the same slot.
        slots.into_iter().for_each(|slot| self.remove_if_spent(slot));
        transitions
    }

    fn resize(&mut self, owners: &KeyIndex) {
        self.entries.resize(self.index.slot_bound(), Entry::default());
        self.members.resize_with(owners.slot_bound(), Vec::new);
    }

    fn join(&mut self, slot: Slot, owner: Slot, owner_key_length: usize) {
        let (entry, members) = (&mut self.entries[slot as usize], &mut self.members[owner as usize]);
        entry.owner_key_length = owner_key_length as u32;
        entry.membership = Some((owner, members.len() as u32));
        members.push(slot);
    }

    fn remove_if_spent(&mut self, slot: Slot) {
        let Entry { count: 0, membership: Some((owner, place)), .. } = self.entries[slot as usize] else {
            return;
        };
        let members = &mut self.members[owner as usize];
        members.swap_remove(place as usize);
        if let Some(&moved) = members.get(place as usize) {
            self.entries[moved as usize].membership = Some((owner, place));
        }
        self.entries[slot as usize] = Entry::default();
        self.index.remove(slot);
    }

    /// Forgets all of an owner's values.
    pub fn clear(&mut self, owner: Slot) {
        for slot in self.members.get_mut(owner as usize).map(std::mem::take).unwrap_or_default() {
            self.entries[slot as usize] = Entry::default();
            self.index.remove(slot);
        }
    }

    /// Every value that is present, encoded, with its owner.
    pub fn present(&self) -> impl Iterator<Item = (Slot, &[u8])> {
        (0..).zip(&self.entries).filter(|(_, entry)| entry.count > 0).filter_map(|(slot, entry)| {
            Some((entry.membership?.0, &self.index.key(slot)[entry.owner_key_length as usize..]))
        })
    }

    pub fn memory_bytes(&self) -> usize {
        let per_entry = size_of::<Entry>() + size_of::<Slot>();
        self.index.memory_bytes() + self.entries.len() * per_entry + size_of_val(&self.members[..])
    }

    pub fn take_delta(&mut self) -> Result<Vec<Delta>> {
        self.index.take_delta(|slots| Ok(columns(&self.entries, slots).into()))
    }

    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        let slots = self.index.restore(delta);
        self.entries.resize(self.index.slot_bound(), Entry::default());
        if delta.is_removals() {
            slots.into_iter().for_each(|slot| self.entries[slot as usize] = Entry::default());
            return Ok(());
        }
        let [counts, lengths] = columns(&[], &[]);
        let (counts, lengths) = (delta.column(&counts)?, delta.column(&lengths)?);
        let (counts, lengths) = (counts.as_primitive::<Int64Type>(), lengths.as_primitive::<UInt32Type>());
        for (row, slot) in slots.into_iter().enumerate() {
            self.entries[slot as usize] =
                Entry { count: counts.value(row), owner_key_length: lengths.value(row), membership: None };
        }
        Ok(())
    }

    /// Ties the restored values to their owners, once those are restored too.
    pub fn finish_restore(&mut self, owners: &KeyIndex) -> Result<()> {
        self.resize(owners);
        for slot in self.index.slots().collect::<Vec<_>>() {
            let length = self.entries[slot as usize].owner_key_length as usize;
            let owner = owners.find(&self.index.key(slot)[..length]);
            self.join(slot, owner.ok_or_else(|| Error::internal("a stored value has no key"))?, length);
        }
        Ok(())
    }
}

fn columns(entries: &[Entry], slots: &[Slot]) -> [Column; 2] {
    let entries = || slots.iter().map(|&slot| &entries[slot as usize]);
    [
        ("count".into(), Arc::new(Int64Array::from_iter_values(entries().map(|entry| entry.count)))),
        (
            "key length".into(),
            Arc::new(UInt32Array::from_iter_values(entries().map(|entry| entry.owner_key_length))),
        ),
    ]
}
