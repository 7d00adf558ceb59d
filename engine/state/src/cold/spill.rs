//! Turns a family's whole state into sorted records. Only references to the entries are sorted, and each entry is encoded
//! straight from its delta, so that a spill needs little memory beside the state.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, LargeBinaryArray};
use freshet_core::{Error, Result};

use super::TableDeltas;
use super::entries::{Shape, Shapes};
use super::record::{NEVER_EXPIRES, Record, UNSTAMPED, write_entry, write_sized};
use super::run::RunWriter;
use crate::delta::HASH;
use crate::encoding::Encoder;
use crate::rows::StoredRowKey;
use crate::ttl::WRITTEN;
use crate::{Delta, KeyGroup, KeyHash};

/// A key with more entries than this gets further records, so that none has to be read whole.
const RECORD_BYTES: usize = 32 << 10;
const PREFETCH_ENTRIES: usize = 64;

pub(super) struct SortedState {
    sources: Vec<Source>,
    entries: Vec<Entry>,
}

/// What is needed of one delta.
struct Source {
    shape: usize,
    /// Absent if its entries are rows.
    keys: Option<LargeBinaryArray>,
    values: Vec<ArrayRef>,
    stamps: Option<Int64Array>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    hash: u64,
    arrival: u64,
    source: u32,
    row: u32,
}

impl SortedState {
    /// An entry's time is `now_millis` at the latest.
    pub fn new(
        state: TableDeltas,
        groups: &Range<KeyGroup>,
        shapes: &mut Shapes,
        now_millis: i64,
    ) -> Result<Self> {
        // The entries are first dealt out by key group, which leaves pieces that are sorted within the processor's cache.
        let mut next_of_group = group_starts(&state, groups)?;
        let (mut entries, mut sources) = (vec![Entry::default(); next_of_group[KeyGroup::COUNT]], Vec::new());
        for (source, (table, delta)) in (0..).zip(state) {
            let names_rows = delta.names_rows();
            for (row, ((_, name), &hash)) in (0..).zip(delta.keys().zip(hashes_of(&delta))) {
                let arrival = if names_rows { StoredRowKey::parse(name)?.arrival() } else { 0 };
                let next = &mut next_of_group[usize::from(KeyHash(hash).group().0)];
                entries[*next] = Entry { hash, arrival, source, row };
                *next += 1;
            }
            sources.push(Source::new(&table, &delta, shapes, now_millis));
        }
        for of_group in
            entries.chunk_by_mut(|one, next| KeyHash(one.hash).group() == KeyHash(next.hash).group())
        {
            of_group.sort_unstable_by_key(|entry| u128::from(entry.hash) << 64 | u128::from(entry.arrival));
        }
        Ok(Self { sources, entries })
    }

    /// `replaced` are the hashes whose older records must be hidden, and `timed` those whose keys have a timer. Both
    /// are sorted.
    pub fn write(&self, writer: &mut RunWriter, replaced: &[u64], timed: &[u64]) -> Result<()> {
        let (mut replaced, mut timed) =
            (replaced.iter().copied().peekable(), timed.iter().copied().peekable());
        let encoders: Vec<_> = self.sources.iter().map(|source| Encoder::new(&source.values)).collect();
        let (mut encoded, mut entries, mut written) = (Vec::new(), Vec::new(), 0);
        for of_key in self.entries.chunk_by(|one, next| one.hash == next.hash) {
            let hash = of_key[0].hash;
            while let Some(removed) = replaced.next_if(|&other| other < hash) {
                writer.add(&Record::tombstone(removed))?;
            }
            while timed.next_if(|&other| other < hash).is_some() {}
            let written_millis =
                if timed.peek() == Some(&hash) { NEVER_EXPIRES } else { self.last_written(of_key) };
            let mut replaces = replaced.next_if_eq(&hash).is_some();
            for (position, &Entry { source, row, .. }) in of_key.iter().enumerate() {
                if written % PREFETCH_ENTRIES == 0 {
                    self.prefetch(&encoders, written);
                }
                written += 1;
                let (encoder, source) = (&encoders[source as usize], &self.sources[source as usize]);
                encoded.clear();
                source.keys.iter().for_each(|keys| write_sized(keys.value(row as usize), &mut encoded));
                encoder.append(row as usize, &mut encoded);
                write_entry(source.shape, &encoded, &mut entries);
                if entries.len() >= RECORD_BYTES || position + 1 == of_key.len() {
                    writer.add(&Record { hash, replaces, written_millis, entries: &entries })?;
                    replaces = false;
                    entries.clear();
                }
            }
        }
        replaced.try_for_each(|removed| writer.add(&Record::tombstone(removed)))
    }

    fn last_written(&self, entries: &[Entry]) -> i64 {
        let stamp = |entry: &Entry| {
            Some(self.sources[entry.source as usize].stamps.as_ref()?.value(entry.row as usize))
        };
        entries.iter().filter_map(stamp).max().unwrap_or(UNSTAMPED)
    }

    /// Loads the memory that the next entries will need. The loop does so little that the processor can overlap its
    /// cache misses.
    fn prefetch(&self, encoders: &[Encoder], first: usize) {
        let mut sum = 0;
        for &Entry { source, row, .. } in self.entries[first..].iter().take(PREFETCH_ENTRIES) {
            let key =
                self.sources[source as usize].keys.as_ref().and_then(|keys| keys.value(row as usize).last());
            sum ^= key.copied().unwrap_or(0) ^ encoders[source as usize].touch(row as usize);
        }
        std::hint::black_box(sum);
    }
}

/// Where each key group's entries begin once all are sorted, followed by their total.
fn group_starts(state: &TableDeltas, groups: &Range<KeyGroup>) -> Result<Vec<usize>> {
    let mut starts = vec![0; KeyGroup::COUNT + 1];
    for (table, delta) in state {
        for group in hashes_of(delta).iter().map(|&hash| KeyHash(hash).group()) {
            if !groups.contains(&group) {
                return Err(Error::internal(format!(
                    "the state table '{table}' has keys of another subtask"
                )));
            }
            starts[usize::from(group.0) + 1] += 1;
        }
    }
    (0..KeyGroup::COUNT).for_each(|group| starts[group + 1] += starts[group]);
    Ok(starts)
}

impl Source {
    fn new(table: &str, delta: &Delta, shapes: &mut Shapes, now_millis: i64) -> Self {
        let (mut values, mut stamps) = (delta.values(), None);
        values.retain(|(name, _)| name != HASH);
        for (_, column) in values.iter_mut().filter(|(name, _)| name == WRITTEN) {
            let known = column.as_primitive::<Int64Type>().iter();
            let clamped = known.map(|millis| millis.unwrap_or(now_millis).min(now_millis));
            *column = Arc::new(stamps.insert(Int64Array::from_iter_values(clamped)).clone());
        }
        let shape = shapes.add(Shape::new(table, delta.names_rows(), &values));
        let values = values.into_iter().map(|(_, column)| column).collect();
        Self { shape, keys: delta.encoded_keys().cloned(), values, stamps }
    }
}

fn hashes_of(delta: &Delta) -> &[u64] {
    delta.hashes().expect("only moving deltas are spilled")
}
