//! The cold state of some tables that are spilled and loaded together.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use freshet_core::Result;

use super::entries::{Collector, Shapes};
use super::file::ColdFile;
use super::loaded::{HashSet, LoadedHashes};
use super::run::{Run, RunWriter, within};
use super::runs::{Runs, is_expired};
use super::scan::Scan;
use super::spill::SortedState;
use super::{Disk, RunToOpen, StoredRun, TableDeltas};
use crate::delta::Origin;
use crate::{Changes, Delta, KeyGroup, KeyHash};

const RECENT_HASHES: usize = 1 << 14;
/// Each run numbers the rows that it gives from a multiple of this, so that older runs' rows come first.
const ARRIVALS_PER_RUN: u64 = 1 << 32;

/// What an operator says about one of its families.
#[derive(Clone, Copy)]
pub struct FamilySpec {
    /// It is stored in checkpoints.
    pub name: &'static str,
    pub ttl: Option<Duration>,
    /// Whether entries are only ever added, and read until they expire. A load then leaves them where they are and gives
    /// copies, which need not be written again.
    pub is_append_only: bool,
}

pub struct Family {
    name: &'static str,
    is_append_only: bool,
    runs: Runs,
    loaded: LoadedHashes,
    /// The hashes whose records memory has copies of.
    copied: HashSet,
    /// Hashes that have been looked up since the last spill, each at the place that its low bits pick. They save a
    /// key that keeps coming from asking the filters again. It is empty until there are runs.
    recent: Vec<u64>,
    ttl_millis: Option<i64>,
    now_millis: i64,
    has_dropped_expired: bool,
}

/// The result of a lookup. It changes nothing until it is passed to [`Family::load`].
#[derive(Default)]
pub struct Found {
    asked: Vec<u64>,
    /// The hashes that may have records.
    candidates: Vec<u64>,
    collector: Collector,
    record_bytes: u64,
    has_expired: bool,
    /// The number of keys that had records, and of reads from disk.
    pub keys: usize,
    pub reads: usize,
}

impl Found {
    pub fn memory_bytes(&self) -> usize {
        self.collector.memory_bytes()
    }
}

impl Family {
    pub fn new(spec: FamilySpec, disk: Arc<dyn Disk>, groups: Range<KeyGroup>, now_millis: i64) -> Self {
        let FamilySpec { name, ttl, is_append_only } = spec;
        Self {
            name,
            is_append_only,
            copied: HashSet::default(),
            runs: Runs::new(disk, groups),
            loaded: LoadedHashes::default(),
            recent: Vec::new(),
            ttl_millis: ttl.map(|ttl| ttl.as_millis().try_into().unwrap_or(i64::MAX)),
            now_millis,
            has_dropped_expired: false,
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.list.is_empty()
    }

    fn expired_through(&self) -> Option<i64> {
        self.ttl_millis.map(|ttl| self.now_millis.saturating_sub(ttl))
    }

    /// Finishes and starts merges, and frees what has expired. Returns whether any state has expired here since the
    /// last call.
    pub fn maintain(&mut self, now_millis: i64) -> Result<bool> {
        self.now_millis = now_millis;
        let has_dropped_expired = self.runs.maintain(self.expired_through(), || self.loaded.sorted())?;
        if self.is_empty() && !self.recent.is_empty() {
            (self.loaded, self.copied, self.recent) = Default::default();
        }
        Ok(has_dropped_expired | std::mem::take(&mut self.has_dropped_expired))
    }

    /// Reads the cold state of some keys. It stops early once that would take more than `max_bytes` in memory, and
    /// the result must then be dropped.
    pub fn find(&self, hashes: &[KeyHash], max_bytes: usize) -> Result<Found> {
        let mut found = Found::default();
        if self.is_empty() {
            return Ok(found);
        }
        let is_recent = |hash: u64| self.recent.get(hash as usize % RECENT_HASHES) == Some(&hash);
        found.asked.extend(hashes.iter().map(|hash| hash.0).filter(|&hash| !is_recent(hash)));
        found.asked.sort_unstable();
        found.asked.dedup();
        let mut wanted = found.asked.clone();
        wanted.retain(|&hash| !self.copied.contains(hash) && !self.loaded.contains(hash));

        let (expired_through, mut present) = (self.expired_through(), Vec::new());
        for (age, run) in self.runs.list.iter().enumerate().rev() {
            let mut complete = Vec::new();
            found.collector.next_arrival = age as u64 * ARRIVALS_PER_RUN;
            let (candidates, reads) = run.find(&*self.runs.disk, &wanted, |record, file| {
                complete.extend(record.replaces.then_some(record.hash));
                present.push(record.hash);
                found.record_bytes += (size_of::<u64>() + record.entries.len()) as u64;
                if is_expired(run.written_millis(record), expired_through) {
                    found.has_expired |= !record.entries.is_empty();
                } else {
                    found.collector.add(record, file)?;
                }
                Ok(found.memory_bytes() <= max_bytes)
            })?;
            if found.memory_bytes() > max_bytes {
                break;
            }
            found.candidates.extend(candidates);
            found.reads += reads;
            let mut complete = complete.into_iter().peekable();
            wanted.retain(|hash| complete.next_if_eq(hash).is_none());
        }
        for hashes in [&mut found.candidates, &mut present] {
            hashes.sort_unstable();
            hashes.dedup();
        }
        found.keys = present.len();
        Ok(found)
    }

    /// Hands what was found over to memory. The caller must restore the deltas.
    pub fn load(&mut self, found: Found) -> Result<TableDeltas> {
        if self.recent.is_empty() && !found.asked.is_empty() {
            // Position n starts with n + 1, which no lookup can match, because that hash would be kept one further on.
            self.recent = (1..=RECENT_HASHES as u64).collect();
        }
        found.asked.iter().for_each(|&hash| self.recent[hash as usize % RECENT_HASHES] = hash);
        self.has_dropped_expired |= found.has_expired;
        if self.is_append_only {
            found.candidates.iter().for_each(|&hash| self.copied.insert(hash));
            return found.collector.into_deltas(&self.runs.shapes, Origin::Copied);
        }
        self.loaded.add(&found.candidates);
        self.runs.obsolete_bytes += found.record_bytes;
        found.collector.into_deltas(&self.runs.shapes, Origin::Moved)
    }

    /// Begins a new run, which must be given all that the family's tables have in memory.
    pub fn begin_spill(&mut self) -> Spill<'_> {
        (self.copied, self.recent) = Default::default();
        Spill { replaced: std::mem::take(&mut self.loaded).sorted(), files: Vec::new(), family: self }
    }

    /// Takes all cold state out of the family, to be read in order of its hashes. Memory must have no copies.
    pub fn drain(&mut self) -> Result<Drain> {
        (self.copied, self.recent) = Default::default();
        let (runs, hidden) = (self.runs.take_all(), std::mem::take(&mut self.loaded));
        self.drain_of(runs, hidden)
    }

    /// Like a load of one key that is too large to be read at once. Nothing of the family may have been loaded since the last
    /// spill. Unless the family is append-only, the caller must put all that it reads back into memory.
    pub fn drain_key(&mut self, KeyHash(hash): KeyHash) -> Result<Drain> {
        let runs = self.runs.list.iter().filter(|run| run.visible.contains(&hash));
        let runs: Vec<_> = runs.map(|run| Run { visible: hash..=hash, ..run.clone() }).collect();
        if !self.is_append_only {
            self.loaded.add(&[hash]);
            self.runs.obsolete_bytes += runs.iter().map(Run::bytes).sum::<u64>();
        }
        self.drain_of(runs, LoadedHashes::default())
    }

    fn drain_of(&self, runs: Vec<Run>, hidden: LoadedHashes) -> Result<Drain> {
        let (shapes, expired_through) = (self.runs.shapes.clone(), self.expired_through());
        Ok(Drain { scan: Scan::new(runs)?, shapes, hidden, expired_through, collector: Collector::default() })
    }

    /// The runs for a checkpoint to name.
    pub fn stored_runs(&self) -> Vec<StoredRun> {
        let groups_of = |file: &ColdFile| {
            let [first, last] = [*file.hashes().start(), *file.hashes().end()].map(|it| KeyHash(it).group());
            first..KeyGroup(last.0 + 1)
        };
        self.runs.list.iter().map(|run| run.to_stored(groups_of)).collect()
    }

    /// The changes to the table of loaded hashes, which exists while there are runs.
    pub fn take_changes(&mut self) -> Result<Option<(String, Changes)>> {
        let changes = (!self.is_empty()).then(|| self.loaded.take_changes()).transpose()?;
        Ok(changes.map(|changes| (LoadedHashes::table_of(self.name), changes)))
    }

    /// Runs with common key groups must be opened oldest first.
    pub fn open(&mut self, mut stored: RunToOpen) -> Result<()> {
        if stored.files.is_empty() {
            return Ok(());
        }
        stored.ttl_since_millis = self.ttl_millis.and(stored.ttl_since_millis.or(Some(self.now_millis)));
        let visible = KeyHash::all_in(&stored.groups);
        let run = Run::open(stored, visible, &mut self.runs.shapes)?;
        self.runs.change(|list| list.push(run));
        Ok(())
    }

    /// Restores a delta if it is of the table that [`Self::take_changes`] gave, and returns whether it was.
    pub fn restore(&mut self, table: &str, delta: &Delta) -> Result<bool> {
        let is_own = table == LoadedHashes::table_of(self.name);
        if is_own { self.loaded.restore(delta).map(|()| true) } else { Ok(false) }
    }

    /// Undoes every [`Self::restore`] since the last spill.
    pub fn abandon_restore(&mut self) {
        self.loaded = LoadedHashes::default();
    }

    pub fn disk_bytes(&self) -> u64 {
        self.runs.disk_bytes
    }

    /// The memory of the filters and block indexes, which no spill frees.
    pub fn index_bytes(&self) -> usize {
        self.runs.memory_bytes
    }

    /// The memory that the next spill frees.
    pub fn loaded_bytes(&self) -> usize {
        self.loaded.memory_bytes() + self.copied.memory_bytes()
    }
}

pub struct Spill<'a> {
    family: &'a mut Family,
    /// The sorted hashes whose older records it must hide.
    replaced: Vec<u64>,
    files: Vec<Arc<ColdFile>>,
}

impl Spill<'_> {
    /// Writes the state of the next key groups. `timed` are the sorted hashes of the keys that have timers.
    pub fn write(&mut self, slice: &Range<KeyGroup>, state: TableDeltas, timed: &[u64]) -> Result<()> {
        let Runs { disk, groups, shapes, .. } = &mut self.family.runs;
        let sorted = SortedState::new(state, groups, shapes, self.family.now_millis)?;
        let (mut writer, hashes) = (RunWriter::new(&**disk, shapes), KeyHash::all_in(slice));
        sorted.write(&mut writer, within(&self.replaced, &hashes), within(timed, &hashes))?;
        self.files.extend(writer.finish()?);
        Ok(())
    }

    pub fn finish(self) {
        let run = Run::of(self.files, &self.family.runs.groups);
        self.family.runs.change(|list| list.extend(run));
    }
}

/// Cold state in order of its hashes, on its way back to memory.
pub struct Drain {
    scan: Scan,
    shapes: Shapes,
    hidden: LoadedHashes,
    expired_through: Option<i64>,
    pub(super) collector: Collector,
}

impl Drain {
    /// The hash of the next record.
    #[inline]
    pub fn peek(&self) -> Option<KeyHash> {
        self.scan.peek().map(KeyHash)
    }

    /// Reads that record.
    pub fn read(&mut self, KeyHash(hash): KeyHash) -> Result<()> {
        self.scan.take(hash, |record, file| {
            let is_gone =
                self.hidden.contains(hash) || is_expired(record.written_millis, self.expired_through);
            if is_gone { Ok(()) } else { self.collector.add(&record, file) }
        })
    }

    /// Reads records until they would take `bytes` in memory, and returns them.
    pub fn take_piece(&mut self, bytes: usize) -> Result<TableDeltas> {
        while let Some(hash) = self.peek().filter(|_| self.memory_bytes() < bytes) {
            self.read(hash)?;
        }
        self.take()
    }

    /// About what the records that have been read will take in memory.
    pub fn memory_bytes(&self) -> usize {
        self.collector.memory_bytes()
    }

    /// Returns the records that have been read.
    pub fn take(&mut self) -> Result<TableDeltas> {
        std::mem::take(&mut self.collector).into_deltas(&self.shapes, Origin::Moved)
    }

    pub(super) fn into_stored_deltas(self) -> Result<Vec<(String, Delta)>> {
        self.collector.into_deltas(&self.shapes, Origin::Checkpoint)
    }
}
