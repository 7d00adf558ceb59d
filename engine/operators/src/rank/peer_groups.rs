//! The sorted rows of a partition in whose top very many rows tie, as `RANK` and `DENSE_RANK` allow.
//!
//! A [`TopNBuffer`](super::top_n_buffer::TopNBuffer) ranks every row again from the first change on. This ranks whole
//! groups of peers, and looks at a group's rows only if its new rank shows in the result.

use std::collections::BTreeMap;

use freshet_state::RowId;

use super::RankFunction;
use super::sort_key::{EncodedSortKey, KeyPrefix};
use super::top_n_buffer::{Entry, RankRange, RankedRow};

/// A row's rank before a change and after it. `None` means that it is not in the top.
pub type RankChange = (Option<RankedRow>, Option<RankedRow>);

/// Every key in it has its suffix.
#[derive(Default)]
pub struct PeerGroups {
    groups: BTreeMap<EncodedSortKey, Group>,
    ranked_groups: usize,
    /// As [`TopNBuffer::threshold`](super::top_n_buffer::TopNBuffer::threshold).
    pub threshold: Option<(KeyPrefix, bool)>,
    rows: usize,
}

#[derive(Default)]
struct Group {
    /// By their tie breaks.
    rows: BTreeMap<u64, RowId>,
    /// `None` if it is below the top.
    rank: Option<u64>,
}

impl PeerGroups {
    /// Removes a row if it is here, and returns how it was ranked.
    pub fn remove(&mut self, entry: &Entry) -> Option<RankedRow> {
        let group = self.groups.get_mut(&entry.key)?;
        let (id, rank) = (group.rows.remove(&entry.tie_break)?, group.rank);
        self.rows -= 1;
        if group.rows.is_empty() {
            self.groups.remove(&entry.key);
            self.ranked_groups -= usize::from(rank.is_some());
        }
        Some(RankedRow { id, rank: rank? })
    }

    /// Adds rows, ranks the groups again, and lists the changes. `shows` says whether a change between two ranks
    /// shows in the result.
    pub fn add(
        &mut self,
        added: Vec<Entry>,
        range: RankRange,
        shows: impl Fn(Option<u64>, Option<u64>) -> bool,
        changes: &mut Vec<RankChange>,
    ) {
        let mut new_ids: Vec<_> = added.iter().map(|entry| entry.id).collect();
        new_ids.sort_unstable();
        for Entry { key, tie_break, id } in &added {
            self.groups.entry(key.clone()).or_default().rows.insert(*tie_break, *id);
        }
        self.rows += added.len();

        let (mut unvisited, mut next_rank) = (std::mem::take(&mut self.ranked_groups), 1);
        self.threshold = None;
        for (key, group) in &mut self.groups {
            let rank = Some(next_rank).filter(|&rank| rank <= range.last);
            if rank.is_none() && unvisited == 0 {
                break;
            }
            let old_rank = std::mem::replace(&mut group.rank, rank);
            unvisited -= usize::from(old_rank.is_some());
            self.ranked_groups += usize::from(rank.is_some());
            next_rank += if range.function == RankFunction::DenseRank { 1 } else { group.rows.len() as u64 };
            if rank.is_some() && next_rank > range.last {
                self.threshold = Some((key.prefix, key.is_all_prefix()));
            }
            if old_rank != rank && shows(old_rank, rank) {
                let old_rows = group.rows.values().filter(|id| new_ids.binary_search(id).is_err());
                changes.extend(old_rows.map(|&id| (ranked(id, old_rank), ranked(id, rank))));
            }
        }
        let entered = added.iter().filter_map(|entry| ranked(entry.id, self.groups[&entry.key].rank));
        changes.extend(entered.map(|row| (None, Some(row))));
    }

    /// Removes the rows below the top, and passes each to `removed`.
    pub fn trim(&mut self, mut removed: impl FnMut(RowId)) {
        while let Some(last) = self.groups.last_entry().filter(|last| last.get().rank.is_none()) {
            self.rows -= last.get().rows.len();
            last.remove().rows.into_values().for_each(&mut removed);
        }
    }

    pub fn top(&self) -> impl Iterator<Item = RankedRow> {
        let ranked_groups = self.groups.values().map_while(|group| Some((group, group.rank?)));
        ranked_groups.flat_map(|(group, rank)| group.rows.values().map(move |&id| RankedRow { id, rank }))
    }

    pub fn memory_bytes(&self) -> usize {
        // A tree's nodes are about half full, and its first one has room for eleven entries.
        let group_bytes = 2 * size_of::<(EncodedSortKey, Group)>() + 11 * size_of::<(u64, RowId)>();
        self.groups.len() * group_bytes + self.rows * 2 * size_of::<(u64, RowId)>()
    }
}

fn ranked(id: RowId, rank: Option<u64>) -> Option<RankedRow> {
    Some(RankedRow { id, rank: rank? })
}
