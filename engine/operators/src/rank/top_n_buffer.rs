//! The sorted rows of one partition, like Flink's `TopNBuffer`.

use std::collections::BTreeSet;

use freshet_state::RowId;
use smallvec::SmallVec;

use super::RankFunction;
use super::sort_key::{EncodedSortKey, KeyPrefix};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: EncodedSortKey,
    pub tie_break: u64,
    pub id: RowId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RankedRow {
    pub id: RowId,
    pub rank: u64,
}

/// Defines the top, which consists of the rows whose rank is at most `last`.
#[derive(Clone, Copy)]
pub struct RankRange {
    pub function: RankFunction,
    pub last: u64,
}

impl RankRange {
    /// Computes the rank of the entry at `position` from the previous entry and its rank.
    #[inline]
    fn rank(self, position: usize, entry: &Entry, previous: Option<(&Entry, u64)>) -> u64 {
        match (self.function, previous) {
            (RankFunction::RowNumber, _) | (_, None) => position as u64 + 1,
            (_, Some((previous, rank))) if previous.key == entry.key => rank,
            (RankFunction::Rank, _) => position as u64 + 1,
            (RankFunction::DenseRank, Some((_, rank))) => rank + 1,
        }
    }
}

/// An entry's sort key may lack its suffix, but only while no other entry has the same prefix. A comparison
/// therefore never needs bytes that are missing.
#[derive(Default)]
pub struct TopNBuffer {
    top: SmallVec<[Entry; 1]>,
    /// The rows below the top, which are kept if a retraction could move them into it. The set is boxed
    /// because there may be millions of partitions that have no such rows.
    #[allow(clippy::box_collection)]
    rest: Option<Box<BTreeSet<Entry>>>,
}

impl TopNBuffer {
    /// Lists the top from position `start` on. `start` must be 0 or a result of [`Self::first_affected`].
    pub fn ranked_rows(&self, rank_range: RankRange, start: usize) -> impl Iterator<Item = RankedRow> {
        let mut previous = None;
        self.top.iter().enumerate().skip(start).map(move |(position, entry)| {
            let rank = rank_range.rank(position, entry, previous);
            previous = Some((entry, rank));
            RankedRow { id: entry.id, rank }
        })
    }

    /// Returns the position from which the top must be ranked again when `entry` is added or removed. The
    /// rows before it are unaffected, and ranks can be counted from it without looking at them.
    pub fn first_affected(&self, rank_range: RankRange, entry: &Entry) -> usize {
        match rank_range.function {
            RankFunction::DenseRank => 0,
            _ if entry.key.lacks_suffix() => self.first_from(entry.key.prefix),
            RankFunction::RowNumber => self.top.partition_point(|other| other < entry),
            RankFunction::Rank => self.top.partition_point(|other| other.key < entry.key),
        }
    }

    pub fn first_peer(&self, function: RankFunction, position: usize) -> usize {
        match self.top.get(position) {
            Some(entry) if function != RankFunction::RowNumber => {
                self.top[..position].partition_point(|other| other.key < entry.key)
            }
            _ => position,
        }
    }

    fn first_from(&self, prefix: KeyPrefix) -> usize {
        self.top.partition_point(|other| other.key.prefix < prefix)
    }

    /// Whether the top has entries with this prefix whose suffixes have been read.
    pub fn has_suffixes(&self, prefix: KeyPrefix) -> bool {
        self.top
            .get(self.first_from(prefix))
            .is_some_and(|entry| entry.key.prefix == prefix && !entry.key.lacks_suffix())
    }

    /// If the top is full, returns the prefix of its last row's key, and whether that prefix is the whole
    /// key.
    pub fn threshold(&self, rank_range: RankRange) -> Option<(KeyPrefix, bool)> {
        let taken = match rank_range.function {
            RankFunction::DenseRank => self.ranked_rows(rank_range, 0).last()?.rank,
            _ => self.top.len() as u64,
        };
        self.top
            .last()
            .filter(|_| taken >= rank_range.last)
            .map(|last| (last.key.prefix, last.key.is_all_prefix()))
    }

    /// Adds the entry if it is certain to rank below the top. Otherwise returns it to the caller.
    pub fn add_below(&mut self, entry: Entry) -> Option<Entry> {
        match &mut self.rest {
            Some(rest) if rest.first().is_some_and(|first| *first < entry) => _ = rest.insert(entry),
            _ => return Some(entry),
        }
        None
    }

    /// Removes an entry, if it is below the top.
    pub fn remove_below(&mut self, entry: &Entry) -> bool {
        self.rest.as_mut().is_some_and(|rest| rest.remove(entry))
    }

    /// Moves the top's entries from `start` on to `entries`, for [`Self::refill`] to take back.
    pub fn open(&mut self, start: usize, entries: &mut Vec<Entry>) {
        entries.extend(self.top.drain(start..));
    }

    /// Fills the top from `entries`, and then from the rows below the top. Entries that do not fit stay in
    /// `entries`.
    pub fn refill(&mut self, rank_range: RankRange, entries: &mut Vec<Entry>) {
        entries.sort();
        let mut rank = None;
        let mut fits = |position, entry: &Entry, previous: Option<&Entry>| {
            let next = rank_range.rank(position, entry, previous.zip(rank));
            rank = Some(next);
            next <= rank_range.last
        };
        let mut taken = 0;
        while taken < entries.len() && fits(self.top.len() + taken, &entries[taken], entries[..taken].last())
        {
            taken += 1;
        }
        // The capacity doubles, but never exceeds that of a full top.
        let length = self.top.len() + taken;
        if length > self.top.capacity() && length as u64 <= rank_range.last {
            self.top.grow(rank_range.last.min(length.next_power_of_two() as u64) as usize);
        }
        self.top.extend(entries.drain(..taken));
        while entries.is_empty()
            && let Some(rest) = &mut self.rest
            && rest.first().is_some_and(|first| fits(self.top.len(), first, self.top.last()))
        {
            self.top.extend(rest.pop_first());
        }
    }

    pub fn keep_below(&mut self, entry: Entry) {
        self.rest.get_or_insert_default().insert(entry);
    }

    pub fn top_len(&self) -> usize {
        self.top.len()
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.top.into_iter().chain(self.rest.into_iter().flat_map(|rest| *rest))
    }
}

impl Entry {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.key.heap_bytes()
    }
}
