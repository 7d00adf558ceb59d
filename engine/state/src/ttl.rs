//! State TTL (time to live), for keys and for rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

use crate::delta::Origin;
use crate::lists::{List, Lists};
use crate::{Column, Delta};

/// The column with the time of each entry's last write. State from before the job had a TTL lacks it, and its
/// TTL then counts from the restore.
pub(crate) const WRITTEN: &str = "$written";

/// Keeps items in the order in which they were last written, so that the expired ones are those at the front.
/// Restored items come in any order, and so wait in a heap until they are written again.
pub(crate) struct TtlTracker {
    ttl_millis: i64,
    now_millis: i64,
    /// Indexed by item.
    written: Vec<Written>,
    order: List,
    links: Lists,
    /// An entry is stale unless its item is still [`Written::Restored`] at that time.
    restored: BinaryHeap<Reverse<(i64, u32)>>,
    /// The items that have been restored since the last tick, and are not in the heap yet.
    unsorted: Vec<u32>,
    /// Those that have left the heap, until their owner removes them.
    overdue: Vec<(i64, u32)>,
}

/// When an item was last written, which also says where it is tracked.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Never,
    InOrder(i64),
    Restored(i64),
}

const UNKNOWN: i64 = i64::MAX;

impl TtlTracker {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl_millis: ttl.as_millis().try_into().unwrap_or(i64::MAX),
            now_millis: 0,
            written: Vec::new(),
            order: List::default(),
            links: Lists::default(),
            restored: BinaryHeap::new(),
            unsorted: Vec::new(),
            overdue: Vec::new(),
        }
    }

    #[inline]
    pub fn touch(&mut self, item: u32) {
        let now = Written::InOrder(self.now_millis);
        if self.written.get(item as usize) != Some(&now) {
            self.replace(item, now);
            self.links.push(&mut self.order, item);
        }
    }

    pub fn forget(&mut self, item: u32) {
        self.replace(item, Written::Never);
    }

    fn replace(&mut self, item: u32, written: Written) {
        if self.written.len() <= item as usize {
            self.written.resize(item as usize + 1, Written::Never);
        }
        if let Written::InOrder(_) = std::mem::replace(&mut self.written[item as usize], written) {
            self.links.remove(&mut self.order, item);
        }
    }

    fn millis(&self, item: u32) -> Option<i64> {
        match self.written[item as usize] {
            Written::Never => None,
            Written::InOrder(millis) | Written::Restored(millis) => Some(millis),
        }
    }

    /// Sets the current time, and returns the items that have expired.
    pub fn tick(&mut self, now_millis: i64) -> Vec<u32> {
        self.now_millis = now_millis;
        self.sort_restored();
        let limit = now_millis.saturating_sub(self.ttl_millis);
        while let Some(first) = self.restored.peek_mut().filter(|first| first.0.0 <= limit) {
            self.overdue.push(PeekMut::pop(first).0);
        }
        self.overdue.retain(|&(millis, item)| self.written[item as usize] == Written::Restored(millis));
        self.overdue.sort_unstable();
        self.overdue.dedup();
        let mut expired: Vec<_> = self.overdue.iter().map(|&(_, item)| item).collect();
        expired.extend(self.links.iter(self.order).take_while(|&item| self.millis(item) <= Some(limit)));
        expired
    }

    /// A timestamp that is unknown or in the future becomes the current time.
    fn sort_restored(&mut self) {
        for item in std::mem::take(&mut self.unsorted) {
            if let Written::Restored(millis) = &mut self.written[item as usize] {
                *millis = self.now_millis.min(*millis);
                self.restored.push(Reverse((*millis, item)));
            }
        }
    }

    pub fn column(&self, items: &[u32]) -> Column {
        let stamps: Int64Array = items.iter().map(|&item| self.millis(item)).collect();
        (WRITTEN.to_owned(), Arc::new(stamps))
    }

    /// Restores the timestamps. `items` must have one entry for each row of `delta`.
    pub fn restore(&mut self, items: &[u32], delta: &Delta) {
        let stamps =
            delta.0.column_by_name(WRITTEN).and_then(|column| column.as_primitive_opt::<Int64Type>());
        let (mut stamps, is_copy) = (stamps.into_iter().flatten(), delta.origin() == Origin::Copied);
        for &item in items {
            let millis = stamps.next().flatten().unwrap_or(UNKNOWN);
            // A key that expired and came again has two copies once the TTL is made longer. The later one counts.
            if !(is_copy && (item as usize) < self.written.len() && self.millis(item) >= Some(millis)) {
                self.replace(item, Written::Restored(millis));
                self.unsorted.push(item);
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.written[..]) + self.links.memory_bytes() + size_of_val(self.restored.as_slice())
    }
}
