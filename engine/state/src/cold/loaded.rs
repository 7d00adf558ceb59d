//! The hashes whose cold records have been loaded since the last spill, and are therefore hidden. Checkpoints store
//! them as one more table, beside the state that is in memory.

use freshet_core::Result;
use hashbrown::HashTable;

use super::file::COLD;
use crate::delta::EntryKeys;
use crate::{Changes, Delta, KeyHash};

#[derive(Default)]
pub(super) struct HashSet(HashTable<u64>);

/// A subtask's hashes may all have the same top bits, from which the table takes its control byte.
#[inline]
fn spread(hash: &u64) -> u64 {
    hash.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl HashSet {
    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        self.0.find(spread(&hash), |&found| found == hash).is_some()
    }

    #[inline]
    pub fn insert(&mut self, hash: u64) {
        self.0.entry(spread(&hash), |&found| found == hash, spread).or_insert(hash);
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.allocation_size()
    }
}

#[derive(Default)]
pub(super) struct LoadedHashes {
    all: HashSet,
    /// Those that the next checkpoint must store.
    unsaved: Vec<u64>,
}

impl LoadedHashes {
    pub fn table_of(family: &str) -> String {
        format!("$loaded {family}")
    }

    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        self.all.contains(hash)
    }

    pub fn add(&mut self, hashes: &[u64]) {
        hashes.iter().for_each(|&hash| self.all.insert(hash));
        self.unsaved.extend(hashes);
    }

    pub fn sorted(&self) -> Vec<u64> {
        let mut hashes: Vec<_> = self.all.0.iter().copied().collect();
        hashes.sort_unstable();
        hashes
    }

    pub fn take_changes(&mut self) -> Result<Changes> {
        let names =
            |hashes: &[u64]| EntryKeys::of_numbers(hashes.iter().map(|&it| (KeyHash(it).group(), it)));
        let unsaved = std::mem::take(&mut self.unsaved);
        let deltas = unsaved.chunks(Delta::MAX_ROWS).map(|hashes| Delta::upserts(names(hashes), Vec::new()));
        Ok(Changes { deltas: deltas.collect::<Result<_>>()?, entries: self.all.0.len() })
    }

    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        for (_, name) in delta.keys() {
            self.all.insert(u64::from_be_bytes(name.try_into().map_err(|_| COLD.damaged())?));
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.all.memory_bytes() + size_of_val(&self.unsaved[..])
    }
}
