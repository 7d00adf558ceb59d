//! The sorted rows of all partitions of a Top-N, updated one batch at a time.

use std::collections::BTreeMap;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result};
use freshet_state::{KeySlot, Paged, RowId, RowStore};

use super::partitions::Member;
use super::peer_groups::{PeerGroups, RankChange};
use super::sort_key::KeyPrefix;
use super::top_n_buffer::{Entry, RankRange, RankedRow, TopNBuffer};
use super::{BySlot, LastRank, Partitions, RankFunction, SortEncoder, SortKey, TopNSpec};
use crate::stateful::{Derived, derived_from};

/// A partition is crowded once ties have given its top this many more rows than ranks.
const MAX_TIED_ROWS: u64 = 32;

/// A partition's top before and after a batch. Both lists start at the same position, at or above the first
/// change.
#[derive(Clone, Default)]
pub struct TopNChange {
    /// That position.
    pub start: usize,
    pub before: Vec<RankedRow>,
    pub after: Vec<RankedRow>,
    /// The rows of `before` that were retracted, in order.
    retracted: Vec<RowId>,
    /// A partition of [`PeerGroups`] lists its changes here instead. It always has a last rank.
    listed: Vec<RankChange>,
}

impl TopNChange {
    /// Pairs each row's rank before the change with its rank after it. `None` means that the row was not in
    /// the top.
    pub fn pairs(&self) -> impl Iterator<Item = RankChange> {
        let [mut before, mut after] = [&self.before, &self.after].map(|rows| rows.iter().copied().peekable());
        let mut retracted = self.retracted.iter().peekable();
        // A row that was pushed out ranks below all rows that remain, so it is reached last.
        std::iter::from_fn(move || match (before.peek(), after.peek()) {
            (None, None) => None,
            (Some(old), _) if retracted.next_if_eq(&&old.id).is_some() => Some((before.next(), None)),
            (Some(old), Some(new)) if old.id != new.id => Some((None, after.next())),
            _ => Some((before.next(), after.next())),
        })
        .chain(self.listed.iter().copied())
    }
}

/// A row that has been removed can still be read until the owner calls `sweep` on the row store.
pub struct TopNState {
    spec: TopNSpec,
    pub partitions: Partitions,
    /// Each partition's buffer, indexed by key slot.
    buffers: Paged<TopNBuffer>,
    /// The partitions whose rows have moved out of their buffers.
    crowded: BTreeMap<KeySlot, PeerGroups>,
    entry_bytes: usize,
    /// This and `change` are scratch space, kept to reuse their allocations.
    entries: Vec<Entry>,
    change: TopNChange,
}

impl TopNState {
    pub fn new(spec: &TopNSpec) -> Self {
        let mut partitions = spec.partitions();
        if spec.changelog != Changelog::InsertOnly {
            partitions.rows = partitions.rows.with_retractions(0..spec.input.len());
        }
        Self {
            spec: spec.clone(),
            partitions,
            buffers: Paged::default(),
            crowded: BTreeMap::new(),
            entry_bytes: 0,
            entries: Vec::new(),
            change: TopNChange::default(),
        }
    }

    /// Applies a batch, and calls `changed` once for each partition whose top may have changed.
    pub fn update(&mut self, batch: &Batch, mut changed: impl FnMut(KeySlot, &TopNChange)) -> Result<()> {
        let slots = self.partitions.locate(batch)?;
        self.buffers.grow(self.partitions.index.slot_bound());
        let by_slot = BySlot::new(&slots);
        let rank_ranges: Vec<_> =
            by_slot.iter().map(|(slot, members)| self.rank_range(slot, Some((batch, members[0])))).collect();
        let mut encoder = SortEncoder::new(batch.columns(), &self.spec.order);
        let ids = if self.spec.changelog == Changelog::InsertOnly {
            let may_enter = self.prefilter(&encoder.prefixes(batch.rows()), &by_slot, &rank_ranges);
            self.insert(batch, &slots, may_enter)?
        } else {
            self.partitions.rows.apply(&self.partitions.index, batch, &slots)?
        };
        for ((slot, members), rank_range) in by_slot.iter().zip(rank_ranges) {
            let rows = members.iter().filter_map(|member| Some((member.row(), ids[member.row()]?)));
            if self.rerank(slot, rank_range, batch, &mut encoder, rows) {
                changed(slot, &self.change);
            }
            if self.partitions.rows.count(slot) == 0 {
                self.remove(slot);
            }
        }
        Ok(())
    }

    /// Returns a partition's rank range. A limit that comes from a column is stored in the tag of each row. A
    /// new partition has no rows yet, and takes the limit from `first`, its first row in the batch.
    fn rank_range(&self, slot: KeySlot, first: Option<(&Batch, Member)>) -> RankRange {
        let last = match self.spec.last {
            LastRank::Unbounded => u64::MAX,
            LastRank::Constant(last) => last,
            LastRank::Column(column) => {
                let rows = &self.partitions.rows;
                let given = || {
                    let (batch, member) = first?;
                    batch.column(column).as_primitive::<Int64Type>().iter().nth(member.row())?
                };
                rows.first(slot).map(|id| rows.tag(id)).or_else(given).unwrap_or(0).max(0).unsigned_abs()
            }
        };
        RankRange { function: self.spec.function, last }
    }

    /// Marks the inserts that could reach the top, judging only by the prefixes of their sort keys.
    fn prefilter(
        &self,
        all_prefixes: &[KeyPrefix],
        by_slot: &BySlot,
        rank_ranges: &[RankRange],
    ) -> Vec<bool> {
        let ties_lose = self.spec.function == RankFunction::RowNumber && !self.spec.latest_first;
        let (mut may_enter, mut prefixes) = (vec![false; all_prefixes.len()], Vec::new());
        for ((slot, members), &rank_range) in
            by_slot.iter().zip(rank_ranges).filter(|(_, rank_range)| rank_range.last > 0)
        {
            let crowded = self.crowded.get(&slot);
            let threshold =
                crowded.map_or_else(|| self.buffers[slot].threshold(rank_range), |groups| groups.threshold);
            if threshold.is_none() && members.len() as u64 <= rank_range.last {
                members.iter().for_each(|member| may_enter[member.row()] = true);
                continue;
            }
            prefixes.clear();
            prefixes.extend(members.iter().map(|member| (all_prefixes[member.row()], member.row())));
            if let Some((bar, is_whole)) = threshold {
                prefixes.retain(|&(prefix, _)| prefix < bar || (prefix == bar && !(is_whole && ties_lose)));
            }
            if prefixes.len() as u64 > rank_range.last && rank_range.function != RankFunction::DenseRank {
                let (bar, _) = *prefixes.select_nth_unstable(rank_range.last as usize - 1).1;
                prefixes.retain(|&(prefix, _)| prefix <= bar);
            }
            prefixes.iter().for_each(|&(_, row)| may_enter[row] = true);
        }
        may_enter
    }

    /// Stores the rows that are `wanted`, and returns their ids by position in the batch.
    fn insert(&mut self, batch: &Batch, slots: &[KeySlot], wanted: Vec<bool>) -> Result<Vec<Option<RowId>>> {
        let slots: Vec<_> =
            slots.iter().zip(&wanted).filter(|(_, wanted)| **wanted).map(|(&slot, _)| slot).collect();
        let wanted = BooleanArray::from(wanted);
        let Partitions { rows, index, .. } = &mut self.partitions;
        let mut ids = rows.insert(index, batch.filter(&wanted)?.columns(), &slots)?.into_iter();
        Ok(wanted.values().iter().map(|wanted| if wanted { ids.next() } else { None }).collect())
    }

    /// Applies one partition's changes to its buffer. Each change is a row of `batch` and the id of the
    /// stored row that it added or removed. Returns whether the top may have changed, in which case
    /// `self.change` says how.
    fn rerank(
        &mut self,
        slot: KeySlot,
        rank_range: RankRange,
        batch: &Batch,
        encoder: &mut SortEncoder,
        changes: impl Iterator<Item = (usize, RowId)>,
    ) -> bool {
        if self.buffers[slot].top_len() as u64 > rank_range.last.saturating_add(MAX_TIED_ROWS) {
            self.group_peers(slot, rank_range);
        }
        self.change.listed.clear();
        if self.crowded.contains_key(&slot) {
            self.rerank_groups(slot, rank_range, batch, encoder, changes);
            return true;
        }
        let (rows, buffer) = (&mut self.partitions.rows, &mut self.buffers[slot]);
        let mut start = usize::MAX;
        for (row, id) in changes {
            let tie_break = self.spec.tie_break(rows, id);
            // A suffix may be as long as its row, so for insert-only input it is read only to break a tie.
            let prefix_only =
                (self.spec.changelog == Changelog::InsertOnly).then(|| encoder.prefix_only(row));
            let key = prefix_only.filter(|key| !(key.lacks_suffix() && buffer.has_suffixes(key.prefix)));
            let entry = Entry { key: key.unwrap_or_else(|| encoder.sorted(row)), tie_break, id };
            if batch.kind(row).is_retraction() {
                self.entry_bytes -= entry.memory_bytes();
                if !buffer.remove_below(&entry) {
                    start = start.min(buffer.first_affected(rank_range, &entry));
                }
                continue;
            }
            self.entry_bytes += entry.memory_bytes();
            self.spec.remember_limit(rows, id, rank_range);
            if let Some(entry) = buffer.add_below(entry) {
                start = start.min(buffer.first_affected(rank_range, &entry));
                self.entries.push(entry);
            }
        }
        if start == usize::MAX {
            return false;
        }
        self.change.start = start;
        self.change.before.clear();
        self.change.before.extend(buffer.ranked_rows(rank_range, start));
        buffer.open(start, &mut self.entries);
        self.change.retracted.clear();
        if batch.has_kinds() {
            self.change
                .retracted
                .extend(self.change.before.iter().map(|row| row.id).filter(|&id| !rows.contains(id)));
            self.entries.retain(|entry| rows.contains(entry.id));
        }
        self.entry_bytes += read_tied_suffixes(&mut self.entries, rows, &self.spec.order);
        buffer.refill(rank_range, &mut self.entries);
        for entry in self.entries.drain(..) {
            if self.spec.changelog == Changelog::InsertOnly {
                self.entry_bytes -= entry.memory_bytes();
                rows.remove(entry.id);
            } else {
                buffer.keep_below(entry);
            }
        }
        self.change.after.clear();
        self.change.after.extend(buffer.ranked_rows(rank_range, start));
        true
    }

    fn group_peers(&mut self, slot: KeySlot, rank_range: RankRange) {
        let mut entries: Vec<_> = std::mem::take(&mut self.buffers[slot]).into_entries().collect();
        for entry in &mut entries {
            self.entry_bytes -= entry.memory_bytes();
            let (columns, row) = self.partitions.rows.locate(entry.id);
            if entry.key.lacks_suffix() {
                entry.key = SortEncoder::new(columns, &self.spec.order).sorted(row);
            }
        }
        let groups = self.crowded.entry(slot).or_default();
        groups.add(entries, rank_range, |_, _| false, &mut Vec::new());
        self.entry_bytes += groups.memory_bytes();
    }

    /// As [`Self::rerank`], for a crowded partition.
    fn rerank_groups(
        &mut self,
        slot: KeySlot,
        rank_range: RankRange,
        batch: &Batch,
        encoder: &mut SortEncoder,
        changes: impl Iterator<Item = (usize, RowId)>,
    ) {
        let (rows, groups) = (&mut self.partitions.rows, self.crowded.entry(slot).or_default());
        self.entry_bytes -= groups.memory_bytes();
        let (mut added, mut listed) = (Vec::new(), Vec::new());
        for (row, id) in changes {
            let entry = Entry { key: encoder.sorted(row), tie_break: self.spec.tie_break(rows, id), id };
            if batch.kind(row).is_retraction() {
                listed.extend(groups.remove(&entry).map(|gone| (Some(gone), None)));
            } else if rows.contains(id) {
                self.spec.remember_limit(rows, id, rank_range);
                added.push(entry);
            }
        }
        let is_shown = |rank: Option<u64>| rank >= Some(self.spec.first);
        groups.add(
            added,
            rank_range,
            |old, new| self.spec.with_rank || is_shown(old) != is_shown(new),
            &mut listed,
        );
        if self.spec.changelog == Changelog::InsertOnly {
            groups.trim(|id| rows.remove(id));
        }
        self.entry_bytes += groups.memory_bytes();
        self.change = TopNChange { listed, ..TopNChange::default() };
    }

    pub fn top(&self, slot: KeySlot) -> impl Iterator<Item = RankedRow> {
        self.top_from(slot, 0).chain(self.crowded.get(&slot).into_iter().flat_map(PeerGroups::top))
    }

    /// For a Top-N with no last rank. `start` must not divide peers.
    pub fn top_from(&self, slot: KeySlot, start: usize) -> impl Iterator<Item = RankedRow> {
        self.buffers[slot].ranked_rows(self.rank_range(slot, None), start)
    }

    /// The position of the first row that has the same rank as the one at `position`.
    pub fn first_peer(&self, slot: KeySlot, position: usize) -> usize {
        self.buffers[slot].first_peer(self.spec.function, position)
    }

    pub fn remove(&mut self, slot: KeySlot) {
        let buffer = std::mem::take(&mut self.buffers[slot]);
        self.entry_bytes -= buffer.into_entries().map(|entry| entry.memory_bytes()).sum::<usize>();
        self.entry_bytes -= self.crowded.remove(&slot).map_or(0, |groups| groups.memory_bytes());
        self.partitions.remove(slot);
    }

    /// Its [`parts`](crate::Stateful::parts) if it ranked by `function`.
    pub fn parts_with(&self, function: RankFunction) -> Vec<String> {
        TopNSpec { function, ..self.spec.clone() }.parts(&self.partitions)
    }

    /// As [`Partitions::remove_all`].
    pub fn remove_all(&mut self) {
        self.partitions.remove_all();
        (self.buffers, self.crowded, self.entry_bytes) = Default::default();
    }

    /// Removes the partitions whose TTL has expired, and returns their slots.
    pub fn tick(&mut self, now_millis: i64) -> Vec<KeySlot> {
        let expired = self.partitions.index.tick(now_millis);
        expired.iter().for_each(|&slot| self.remove(slot));
        expired
    }
}

impl TopNSpec {
    fn tie_break(&self, rows: &RowStore, id: RowId) -> u64 {
        if self.latest_first { !rows.arrival(id) } else { rows.arrival(id) }
    }

    fn remember_limit(&self, rows: &mut RowStore, id: RowId, rank_range: RankRange) {
        if matches!(self.last, LastRank::Column(_)) && rows.contains(id) {
            rows.set_tag(id, rank_range.last.cast_signed());
        }
    }
}

/// Reads the suffixes of the entries that share a prefix with another, and returns the bytes that they
/// occupy.
fn read_tied_suffixes(entries: &mut [Entry], rows: &RowStore, order: &[SortKey]) -> usize {
    if !entries.iter().any(|entry| entry.key.lacks_suffix()) {
        return 0;
    }
    entries.sort();
    let ties =
        entries.chunk_by_mut(|one, next| one.key.prefix == next.key.prefix).filter(|tied| tied.len() > 1);
    let read = |entry: &mut Entry| {
        let (columns, row) = rows.locate(entry.id);
        entry.key = SortEncoder::new(columns, order).sorted(row);
        entry.key.heap_bytes()
    };
    ties.flatten().filter(|entry| entry.key.lacks_suffix()).map(read).sum()
}

impl Derived for TopNState {
    derived_from!(partitions);

    fn rebuild(&mut self) -> Result<()> {
        self.buffers.grow(self.partitions.index.slot_bound());
        let restored = self.partitions.rows.restored().to_vec();
        for ids in restored.chunks(BATCH_ROWS) {
            let batch = self.partitions.gather(ids)?;
            let mut encoder = SortEncoder::new(batch.columns(), &self.spec.order);
            let slots: Vec<_> = ids.iter().map(|&id| self.partitions.rows.slot(id)).collect();
            for (slot, members) in BySlot::new(&slots).iter() {
                let rows = members.iter().map(|member| (member.row(), ids[member.row()]));
                self.rerank(slot, self.rank_range(slot, None), &batch, &mut encoder, rows);
            }
        }
        self.partitions.rows.sweep()
    }

    fn derived_bytes(&self) -> usize {
        self.buffers.memory_bytes() + self.entry_bytes
    }

    fn derived_parts(&self) -> Vec<String> {
        self.spec.parts(&self.partitions)
    }
}
