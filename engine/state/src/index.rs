//! A hash table that assigns each key a slot, and tracks which slots the next checkpoint must store.

use std::hint::black_box;
use std::ops::Range;
use std::time::Duration;

use freshet_core::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::delta::{EntryKeys, Origin, hash_column};
use crate::keys::{are_equal, short_hash};
use crate::ttl::TtlTracker;
use crate::{Changes, Column, Delta, Key, KeyGroup, KeyHash, Keys, Paged, Scope};

/// A small number that stands for a key. An operator keeps the key's values at this index of its own vectors.
/// The slot of a removed key is reused.
pub type KeySlot = u32;

/// With more keys than this, a lookup is likely to miss the processor's cache.
pub(crate) const CACHED_KEYS: usize = 1 << 15;
const PREFETCH_ROWS: usize = 128;

#[derive(Default)]
pub struct KeyIndex {
    /// Each entry includes part of the key's hash, so that the table can grow without reading the keys.
    table: HashTable<(KeySlot, u32)>,
    keys: Paged<Key>,
    records: Vec<Record>,
    free: Vec<KeySlot>,
    /// The slots whose record says `changed`. The list is kept only from the first checkpoint on, because
    /// many indexes are never checkpointed.
    changed: Option<Vec<KeySlot>>,
    /// Keys that have been removed but are still in a stored delta, so the next checkpoint must record their
    /// removal.
    removed: Vec<(KeyGroup, Key)>,
    heap_bytes: usize,
    /// What the last `update` added.
    added: Vec<(usize, KeySlot)>,
    /// The slots that have been restored since the last `update` or `take_restored`.
    restored: Vec<KeySlot>,
    expiry: Option<TtlTracker>,
    unrouted_bytes: usize,
}

#[derive(Clone, Copy)]
struct Record {
    group: KeyGroup,
    live: bool,
    changed: bool,
    stored: bool,
    /// See [`Origin::Copied`].
    copied: bool,
}

/// Copies the hash into the top bits too, because the hash table takes its control byte from there.
#[inline]
fn spread(short_hash: u32) -> u64 {
    u64::from(short_hash) << 32 | u64::from(short_hash)
}

impl KeyIndex {
    /// Each key expires this long after its last [`Self::update`]; see [`Self::tick`]. The timestamps are
    /// checkpointed.
    pub fn with_ttl(ttl: Option<Duration>) -> Self {
        Self { expiry: ttl.map(TtlTracker::new), ..Self::default() }
    }

    /// Declares that each key ends with this many bytes by which its rows were not routed. Keys that differ only in
    /// those go to the cold tier together.
    pub fn set_unrouted_bytes(&mut self, bytes: usize) {
        self.unrouted_bytes = bytes;
    }

    /// Sets the current time, and returns the slots that have expired. The caller must remove them.
    pub fn tick(&mut self, now_millis: i64) -> Vec<KeySlot> {
        self.expiry.as_mut().map(|expiry| expiry.tick(now_millis)).unwrap_or_default()
    }

    /// Whether the slot is in use.
    #[inline]
    pub fn contains(&self, slot: KeySlot) -> bool {
        self.records[slot as usize].live
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// An exclusive upper bound on all slots, and so the length that a vector indexed by slot needs.
    pub fn slot_bound(&self) -> usize {
        self.keys.len()
    }

    pub fn slots(&self) -> impl Iterator<Item = KeySlot> {
        (0..).zip(&self.records).filter(|(_, record)| record.live).map(|(slot, _)| slot)
    }

    #[inline]
    pub fn key(&self, slot: KeySlot) -> &[u8] {
        &self.keys[slot]
    }

    #[inline]
    pub fn group(&self, slot: KeySlot) -> KeyGroup {
        self.records[slot as usize].group
    }

    pub fn memory_bytes(&self) -> usize {
        self.table.allocation_size()
            + self.keys.len() * (size_of::<Key>() + size_of::<Record>())
            + self.heap_bytes
            + size_of_val(&self.removed[..])
            + self.expiry.as_ref().map_or(0, TtlTracker::memory_bytes)
    }

    /// The part of its memory that grows with the length of the keys.
    pub fn long_key_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub fn find(&self, key: &[u8]) -> Option<KeySlot> {
        self.table.find(spread(short_hash(key)), |&(slot, _)| self.key(slot) == key).map(|&(slot, _)| slot)
    }

    pub fn find_all(&self, keys: &Keys) -> Vec<Option<KeySlot>> {
        let find = |row| {
            if row % PREFETCH_ROWS == 0 && self.len() > CACHED_KEYS {
                self.prefetch(keys, row..keys.len().min(row + PREFETCH_ROWS));
            }
            let (key, hash) = (keys.get(row), keys.short_hash(row));
            let is_key = |&(slot, found): &(KeySlot, u32)| found == hash && are_equal(&self.keys[slot], key);
            self.table.find(spread(hash), is_key).map(|&(slot, _)| slot)
        };
        (0..keys.len()).map(find).collect()
    }

    /// Returns the slot of each key, adding the keys that are new. All of them are marked for the next
    /// checkpoint.
    pub fn update(&mut self, keys: &Keys) -> Vec<KeySlot> {
        self.added.clear();
        self.restored = Vec::new();
        let update = |row| {
            if row % PREFETCH_ROWS == 0 && self.len() > CACHED_KEYS {
                self.prefetch(keys, row..keys.len().min(row + PREFETCH_ROWS));
            }
            let known = self.len();
            let slot = self.intern(keys.get(row), keys.short_hash(row), keys.group(row));
            if self.len() > known {
                self.added.push((row, slot));
            }
            self.mark_changed(slot);
            slot
        };
        let slots: Vec<_> = (0..keys.len()).map(update).collect();
        if let Some(expiry) = &mut self.expiry {
            slots.iter().for_each(|&slot| expiry.touch(slot));
        }
        slots
    }

    #[inline]
    fn mark_changed(&mut self, slot: KeySlot) {
        if !std::mem::replace(&mut self.records[slot as usize].changed, true)
            && let Some(changed) = &mut self.changed
        {
            changed.push(slot);
        }
    }

    /// Loads the memory that some lookups will need. The loops are so short that the processor can overlap
    /// their cache misses.
    fn prefetch(&self, keys: &Keys, rows: Range<usize>) {
        rows.clone().for_each(|row| _ = black_box(self.table.iter_hash(spread(keys.short_hash(row)))));
        let mut slots = [0; PREFETCH_ROWS];
        for (slot, hash) in slots.iter_mut().zip(rows.map(|row| keys.short_hash(row))) {
            *slot = self.table.iter_hash(spread(hash)).next().map_or(0, |entry| entry.0);
        }
        black_box(slots.map(|slot| (self.keys[slot].heap_bytes(), self.records[slot as usize].changed)));
    }

    /// Returns the slot of a key that another structure has restored, adding it without marking it as
    /// changed.
    pub(crate) fn adopt(&mut self, key: &[u8], group: KeyGroup) -> KeySlot {
        self.intern(key, short_hash(key), group)
    }

    /// The keys that the last [`Self::update`] added: the first row of each, and its slot.
    pub fn added(&self) -> &[(usize, KeySlot)] {
        &self.added
    }

    #[inline]
    fn intern(&mut self, key: &[u8], hash: u32, group: KeyGroup) -> KeySlot {
        let is_key = |&(slot, found): &(KeySlot, u32)| found == hash && are_equal(&self.keys[slot], key);
        let vacant = match self.table.entry(spread(hash), is_key, |&(_, hash)| spread(hash)) {
            Entry::Occupied(found) => return found.get().0,
            Entry::Vacant(vacant) => vacant,
        };
        let slot = self.free.pop().unwrap_or_else(|| {
            self.keys.grow(self.keys.len() + 1);
            self.records.push(Record { group, live: false, changed: false, stored: false, copied: false });
            (self.keys.len() - 1) as KeySlot
        });
        vacant.insert((slot, hash));
        self.keys[slot] = key.into();
        self.heap_bytes += self.keys[slot].heap_bytes();
        let record = &mut self.records[slot as usize];
        *record = Record { group, live: true, stored: false, copied: false, changed: record.changed };
        slot
    }

    /// Removes a key. The caller must clear its values before the slot is reused.
    pub fn remove(&mut self, slot: KeySlot) {
        let Record { group, stored, .. } = self.records[slot as usize];
        let key = self.release(slot);
        if stored {
            self.removed.push((group, key));
        }
    }

    fn release(&mut self, slot: KeySlot) -> Key {
        let key = std::mem::take(&mut self.keys[slot]);
        let entry = self.table.find_entry(spread(short_hash(&key)), |&(found, _)| found == slot);
        entry.expect("a slot in use is in the table").remove();
        self.heap_bytes -= key.heap_bytes();
        self.records[slot as usize].live = false;
        self.free.push(slot);
        if let Some(expiry) = &mut self.expiry {
            expiry.forget(slot);
        }
        key
    }

    /// Removes every key but keeps the allocations. It must only be used on an index that has no TTL and is
    /// never checkpointed.
    pub fn clear(&mut self) {
        self.table.clear();
        self.keys.clear();
        self.records.clear();
        self.free.clear();
        self.heap_bytes = 0;
    }

    /// Returns the entries in `scope`. `values` supplies the columns to store for the given slots.
    pub fn take_changes(
        &mut self,
        scope: Scope,
        mut values: impl FnMut(&[KeySlot]) -> Result<Vec<Column>>,
    ) -> Result<Changes> {
        let (slots, removed) = match scope {
            Scope::Changed => (self.take_changed_slots(), std::mem::take(&mut self.removed)),
            Scope::Groups { first, end } => {
                let is_taken =
                    |record: &Record| record.live && !record.copied && (first..end).contains(&record.group);
                (
                    (0..)
                        .zip(&self.records)
                        .filter(|(_, record)| is_taken(record))
                        .map(|(slot, _)| slot)
                        .collect(),
                    Vec::new(),
                )
            }
        };
        let mut deltas = Vec::new();
        for removed in removed.chunks(Delta::MAX_ROWS) {
            deltas.push(Delta::removals(EntryKeys::of_keys(
                removed.iter().map(|(group, key)| (*group, &**key)),
            ))?);
        }
        for slots in slots.chunks(Delta::MAX_ROWS) {
            let names = EntryKeys::of_keys(slots.iter().map(|&slot| (self.group(slot), self.key(slot))));
            let mut columns = values(slots)?;
            columns.extend(self.expiry.as_ref().map(|expiry| expiry.column(slots)));
            columns.extend(self.hash_column(scope, slots));
            deltas.push(Delta::upserts(names, columns)?);
        }
        Ok(Changes { deltas, entries: self.len() })
    }

    fn take_changed_slots(&mut self) -> Vec<KeySlot> {
        let mut slots = self.changed.replace(Vec::new()).unwrap_or_else(|| {
            (0..).zip(&self.records).filter(|(_, record)| record.changed).map(|(slot, _)| slot).collect()
        });
        slots.retain(|&slot| {
            let record = &mut self.records[slot as usize];
            // A slot stays marked as changed when it is freed, and may since have been given to a copy.
            (record.changed, record.stored) = (false, record.live && !record.copied);
            record.stored
        });
        slots
    }

    /// The column that makes a delta of these slots' entries a moving one, if the scope calls for that.
    pub(crate) fn hash_column(&self, scope: Scope, slots: &[KeySlot]) -> Option<Column> {
        let hash = |key: &[u8]| KeyHash::of(&key[..key.len() - self.unrouted_bytes]);
        (scope != Scope::Changed).then(|| hash_column(slots.iter().map(|&slot| hash(self.key(slot)))))
    }

    /// Applies a stored delta, and returns the slots that it touched. Unless it is a delta of removals, there
    /// is one slot for each of its rows. The caller must clear these slots' values, and then load those of
    /// the delta.
    pub fn restore(&mut self, delta: &Delta) -> Vec<KeySlot> {
        let (is_removals, origin) = (delta.is_removals(), delta.origin());
        let apply = |(group, key): (KeyGroup, &[u8])| {
            if is_removals {
                return self.find(key).inspect(|&slot| drop(self.release(slot)));
            }
            let known = self.len();
            let slot = self.intern(key, short_hash(key), group);
            match origin {
                Origin::Checkpoint => self.records[slot as usize].stored = true,
                Origin::Moved => self.mark_changed(slot),
                Origin::Copied => self.records[slot as usize].copied |= self.len() > known,
            }
            self.restored.push(slot);
            Some(slot)
        };
        let slots: Vec<_> = delta.keys().filter_map(apply).collect();
        if let Some(expiry) = self.expiry.as_mut().filter(|_| !is_removals) {
            expiry.restore(&slots, delta);
        }
        slots
    }

    /// The slots that the restore under way has filled, for the owner to rebuild what it derives from them.
    pub fn take_restored(&mut self) -> Vec<KeySlot> {
        let mut slots = std::mem::take(&mut self.restored);
        slots.sort_unstable();
        slots.dedup();
        slots.retain(|&slot| self.contains(slot));
        slots
    }
}
