//! Timers for keys or rows, like Flink's `InternalTimerService`.

use std::collections::BTreeMap;

use freshet_core::Watermark;
use smallvec::SmallVec;

use crate::KeySlot;

/// Holds at most one timer for each key slot or row id. Timers are not checkpointed: an operator sets them
/// again from its restored state. Postponing a timer costs only a write to a vector.
#[derive(Default)]
pub struct Timers {
    slots: Vec<Timer>,
    queue: Queue,
}

/// Many timers usually fire at the same instant, so they are grouped in a bucket for each instant instead of
/// a heap.
#[derive(Default)]
struct Queue {
    buckets: BTreeMap<i64, Bucket>,
    entries: usize,
}

#[derive(Default)]
struct Bucket {
    slots: SmallVec<[KeySlot; 4]>,
    taken: usize,
}

impl Queue {
    #[inline]
    fn push(&mut self, millis: i64, slot: KeySlot) {
        self.entries += 1;
        match self.buckets.last_entry() {
            Some(last) if *last.key() == millis => last.into_mut().slots.push(slot),
            _ => self.buckets.entry(millis).or_default().slots.push(slot),
        }
    }

    #[inline]
    fn pop_through(&mut self, last_millis: i64) -> Option<(i64, KeySlot)> {
        let mut first = self.buckets.first_entry().filter(|first| *first.key() <= last_millis)?;
        let (millis, bucket) = (*first.key(), first.get_mut());
        let slot = bucket.slots[bucket.taken];
        bucket.taken += 1;
        if bucket.taken == bucket.slots.len() {
            first.remove();
        }
        self.entries -= 1;
        Some((millis, slot))
    }
}

#[derive(Clone, Copy, Default)]
struct Timer {
    wanted: Option<i64>,
    /// The time of the slot's valid entry in the queue. Any other entry for the slot is stale. It is never
    /// later than `wanted`.
    queued: Option<i64>,
}

impl Timers {
    /// Sets the slot's timer, replacing any that it has.
    #[inline]
    pub fn set(&mut self, slot: KeySlot, millis: i64) {
        if self.slots.len() <= slot as usize {
            self.slots.resize(slot as usize + 1, Timer::default());
        }
        let timer = &mut self.slots[slot as usize];
        timer.wanted = Some(millis);
        if timer.queued.is_none_or(|queued| millis < queued) {
            timer.queued = Some(millis);
            self.queue.push(millis, slot);
            if self.queue.entries > 2 * self.slots.len() {
                self.drop_superseded();
            }
        }
    }

    fn drop_superseded(&mut self) {
        self.queue = Queue::default();
        for (slot, timer) in (0..).zip(&self.slots) {
            timer.queued.into_iter().for_each(|millis| self.queue.push(millis, slot));
        }
    }

    /// Sets the slot's timer, unless it has an earlier one.
    #[inline]
    pub fn set_if_earlier(&mut self, slot: KeySlot, millis: i64) {
        if self.get(slot).is_none_or(|wanted| millis < wanted) {
            self.set(slot, millis);
        }
    }

    #[inline]
    pub fn get(&self, slot: KeySlot) -> Option<i64> {
        self.slots.get(slot as usize)?.wanted
    }

    /// Every slot that has a timer, with its time.
    pub fn iter(&self) -> impl Iterator<Item = (KeySlot, i64)> {
        (0..).zip(&self.slots).filter_map(|(slot, timer)| Some((slot, timer.wanted?)))
    }

    pub fn cancel(&mut self, slot: KeySlot) {
        if let Some(timer) = self.slots.get_mut(slot as usize) {
            timer.wanted = None;
        }
    }

    /// Takes the earliest timer at or before `watermark`.
    #[inline]
    pub fn pop_due(&mut self, watermark: Watermark) -> Option<(i64, KeySlot)> {
        while let Some((millis, slot)) = self.queue.pop_through(watermark.0) {
            if self.slots[slot as usize].queued != Some(millis) {
                continue;
            }
            match std::mem::take(&mut self.slots[slot as usize]).wanted {
                Some(wanted) if wanted == millis => return Some((millis, slot)),
                Some(later) => self.set(slot, later),
                None => {}
            }
        }
        None
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
            + self.queue.entries * size_of::<KeySlot>()
            + self.queue.buckets.len() * 2 * size_of::<Bucket>()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_slot_fires_once_at_its_last_setting() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut timers, mut model) = (Timers::default(), BTreeMap::new());
        for now in 0..2000 {
            for _ in 0..8 {
                let (slot, millis) = (random.u32(..20), now + random.i64(0..50));
                timers.set(slot, millis);
                model.insert(slot, millis);
            }
            let cancelled = random.u32(..20);
            timers.cancel(cancelled);
            model.remove(&cancelled);

            let mut due: Vec<_> =
                model.extract_if(.., |_, at| *at <= now).map(|(slot, at)| (at, slot)).collect();
            due.sort_unstable();
            let mut fired: Vec<_> = std::iter::from_fn(|| timers.pop_due(Watermark(now))).collect();
            assert!(fired.is_sorted_by_key(|&(millis, _)| millis));
            fired.sort_unstable();
            assert_eq!(fired, due);
            assert!(timers.queue.entries <= 40);
        }
    }
}
