//! Tracks which rows a checkpoint must store or remove. Each row is a separate entry in a checkpoint,
//! identified by its key group and its arrival number.

use freshet_core::{Error, Result};

use crate::delta::EntryKeys;
use crate::{Changes, Delta, KeyGroup, Scope};

/// A row's identity in checkpoints, with flags that say whether it is live, changed and stored. The row's
/// owner keeps it next to the row.
#[derive(Clone, Copy, Default)]
pub struct RowHandle(u64);

/// A row's arrival number, followed by its key group. Only a group's owner numbers its rows, so this is
/// unique.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StoredRowKey(pub u64);

const LIVE: u64 = 1;
const CHANGED: u64 = 2;
const STORED: u64 = 4;
const FLAG_BITS: u32 = 3;
const GROUP_BITS: u32 = KeyGroup::COUNT.ilog2();

impl RowHandle {
    fn new(name: StoredRowKey, flags: u64) -> Self {
        Self(name.0 << FLAG_BITS | flags)
    }

    /// The key group in it is zero until the row is first saved.
    #[inline]
    pub(super) fn name(self) -> StoredRowKey {
        StoredRowKey(self.0 >> FLAG_BITS)
    }

    /// The row's arrival number. Of two rows with the same key, the later has the greater number, even after
    /// a restore.
    #[inline]
    pub fn arrival(self) -> u64 {
        self.name().arrival()
    }

    #[inline]
    pub(super) fn is_live(self) -> bool {
        self.0 & LIVE != 0
    }

    /// Whether the next checkpoint must store the row.
    #[inline]
    pub fn is_changed(self) -> bool {
        self.0 & (LIVE | CHANGED) == LIVE | CHANGED
    }

    /// Whether the scope takes the row, provided that it takes its key group.
    #[inline]
    pub fn is_in(self, scope: Scope) -> bool {
        self.is_changed() || scope != Scope::Changed && self.0 & (LIVE | STORED) == LIVE | STORED
    }

    #[inline]
    pub fn change(&mut self) {
        self.0 |= CHANGED;
    }
}

impl StoredRowKey {
    pub fn new(arrival: u64, group: KeyGroup) -> Self {
        Self(arrival << GROUP_BITS | u64::from(group.0))
    }

    pub fn parse(key: &[u8]) -> Result<Self> {
        let name =
            key.try_into().map(u64::from_be_bytes).ok().filter(|name| name.leading_zeros() > FLAG_BITS);
        name.map(Self).ok_or_else(|| Error::internal("a stored row has a malformed name"))
    }

    pub fn arrival(self) -> u64 {
        self.0 >> GROUP_BITS
    }

    pub fn group(self) -> KeyGroup {
        KeyGroup((self.0 % KeyGroup::COUNT as u64) as u16)
    }

    pub fn all(names: impl Iterator<Item = Self>) -> EntryKeys {
        EntryKeys::of_numbers(names.map(|name| (name.group(), name.0)))
    }
}

#[derive(Default)]
pub(super) struct ChangeTracker {
    /// Rows that have been removed but are still in a stored delta, so the next checkpoint must record their
    /// removal.
    removed: Vec<StoredRowKey>,
    arrivals: u64,
    rows: usize,
}

impl ChangeTracker {
    #[inline]
    pub fn add(&mut self) -> RowHandle {
        let handle = RowHandle::new(StoredRowKey(self.arrivals << GROUP_BITS), LIVE | CHANGED);
        self.arrivals += 1;
        self.rows += 1;
        handle
    }

    /// For a copy of a cold row, which is neither changed nor stored and so is in no scope.
    pub fn add_copy(&mut self) -> RowHandle {
        RowHandle(self.add().0 & !CHANGED)
    }

    #[inline]
    pub fn remove(&mut self, handle: &mut RowHandle) {
        assert!(handle.is_live(), "a row is removed only once");
        handle.0 &= !LIVE;
        self.rows -= 1;
        if handle.0 & STORED != 0 {
            self.removed.push(handle.name());
        }
    }

    /// Marks a row as stored, and returns its key in the delta.
    #[inline]
    pub fn save(handle: &mut RowHandle, group: KeyGroup) -> StoredRowKey {
        *handle = RowHandle::new(StoredRowKey(handle.name().0 | u64::from(group.0)), LIVE | STORED);
        handle.name()
    }

    /// Returns the removals since the last call, followed by `upserts`.
    pub fn take_changes(&mut self, scope: Scope, upserts: Vec<Delta>) -> Result<Changes> {
        let removed = if scope != Scope::Changed { Vec::new() } else { std::mem::take(&mut self.removed) };
        let removals = |names: &[StoredRowKey]| Delta::removals(StoredRowKey::all(names.iter().copied()));
        let deltas = removed.chunks(Delta::MAX_ROWS).map(removals).chain(upserts.into_iter().map(Ok));
        Ok(Changes { deltas: deltas.collect::<Result<_>>()?, entries: self.rows })
    }

    pub fn restore(&mut self, name: StoredRowKey) -> RowHandle {
        let handle = RowHandle::new(name, LIVE | STORED);
        self.arrivals = self.arrivals.max(handle.arrival() + 1);
        self.rows += 1;
        handle
    }

    /// Undoes [`Self::restore`], for a row that a later delta replaces or removes.
    pub fn forget(&mut self, handle: &mut RowHandle) {
        *handle = RowHandle::default();
        self.rows -= 1;
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.removed[..])
    }
}
