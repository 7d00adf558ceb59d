//! Turns a family's whole state into sorted records.
//!
//! The entries are first encoded into one bucket for each key group, which frees the deltas one by one. A bucket is
//! small enough to be sorted and copied within the processor's cache.

use std::ops::Range;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use freshet_core::{Error, Result};

use super::Moving;
use super::entries::{Shape, Shapes};
use super::record::{KEPT, Record, UNSTAMPED, take_entry, write_entry, write_sized};
use super::run::RunWriter;
use crate::delta::HASH;
use crate::encoding::Encoder;
use crate::rows::StoredRowKey;
use crate::ttl::WRITTEN;
use crate::{Delta, KeyGroup, KeyHash};

/// A key with more entries than this gets further records, so that none has to be read whole.
const RECORD_BYTES: usize = 32 << 10;

pub(super) struct Buckets(Vec<Bucket>);

#[derive(Default)]
struct Bucket {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

struct Entry {
    hash: u64,
    arrival: u64,
    written_millis: i64,
    start: usize,
}

impl Buckets {
    /// An entry's time is `now_millis` at the latest.
    pub fn new(
        state: Moving,
        groups: &Range<KeyGroup>,
        shapes: &mut Shapes,
        now_millis: i64,
    ) -> Result<Self> {
        let mut buckets = Self::with_room_for(&state, groups)?;
        for (table, delta) in state {
            buckets.add(&table, &delta, shapes, now_millis)?;
        }
        Ok(buckets)
    }

    fn with_room_for(state: &Moving, groups: &Range<KeyGroup>) -> Result<Self> {
        let mut sizes = vec![(0, 0); KeyGroup::COUNT];
        for (table, delta) in state {
            let entry_bytes = delta.bytes() / delta.rows().max(1);
            for group in hashes_of(delta).iter().map(|&hash| KeyHash(hash).group()) {
                if !groups.contains(&group) {
                    return Err(Error::internal(format!(
                        "the state table '{table}' has keys of another subtask"
                    )));
                }
                let (entries, bytes) = &mut sizes[usize::from(group.0)];
                (*entries, *bytes) = (*entries + 1, *bytes + entry_bytes);
            }
        }
        let bucket = |(entries, bytes)| Bucket {
            bytes: Vec::with_capacity(bytes),
            entries: Vec::with_capacity(entries),
        };
        Ok(Self(sizes.into_iter().map(bucket).collect()))
    }

    fn add(&mut self, table: &str, delta: &Delta, shapes: &mut Shapes, now_millis: i64) -> Result<()> {
        let mut values = delta.values();
        values.retain(|(name, _)| name != HASH);
        let mut stamps = None;
        for (_, column) in values.iter_mut().filter(|(name, _)| name == WRITTEN) {
            let known = column.as_primitive::<Int64Type>().iter();
            let clamped = known.map(|millis| millis.unwrap_or(now_millis).min(now_millis));
            *column = std::sync::Arc::new(stamps.insert(Int64Array::from_iter_values(clamped)).clone());
        }
        let names_rows = delta.names_rows();
        let shape = shapes.add(Shape::new(table, names_rows, &values));
        let columns: Vec<_> = values.into_iter().map(|(_, column)| column).collect();
        let (encoder, mut encoded) = (Encoder::new(&columns), Vec::new());
        for (row, ((_, name), &hash)) in delta.keys().zip(hashes_of(delta)).enumerate() {
            encoded.clear();
            let arrival = if names_rows {
                StoredRowKey::parse(name)?.arrival()
            } else {
                write_sized(name, &mut encoded);
                0
            };
            encoder.append(row, &mut encoded);
            let written_millis = stamps.as_ref().map_or(UNSTAMPED, |stamps| stamps.value(row));
            let bucket = &mut self.0[usize::from(KeyHash(hash).group().0)];
            bucket.entries.push(Entry { hash, arrival, written_millis, start: bucket.bytes.len() });
            write_entry(shape, &encoded, &mut bucket.bytes);
        }
        Ok(())
    }

    /// `replaced` are the hashes whose older records must be hidden, and `timed` those whose keys have a timer. Both
    /// are sorted.
    pub fn write(self, writer: &mut RunWriter, replaced: &[u64], timed: &[u64]) -> Result<()> {
        let (mut replaced, mut timed) =
            (replaced.iter().copied().peekable(), timed.iter().copied().peekable());
        let mut gathered = Vec::new();
        for Bucket { bytes, mut entries } in self.0 {
            entries.sort_unstable_by_key(|entry| u128::from(entry.hash) << 64 | u128::from(entry.arrival));
            for of_key in entries.chunk_by(|one, next| one.hash == next.hash) {
                let hash = of_key[0].hash;
                while let Some(removed) = replaced.next_if(|&other| other < hash) {
                    writer.add(&Record::tombstone(removed))?;
                }
                while timed.next_if(|&other| other < hash).is_some() {}
                let last_written =
                    of_key.iter().fold(UNSTAMPED, |last, entry| last.max(entry.written_millis));
                let written_millis = if timed.peek() == Some(&hash) { KEPT } else { last_written };
                let mut replaces = replaced.next_if_eq(&hash).is_some();
                for (position, entry) in of_key.iter().enumerate() {
                    let mut rest = &bytes[entry.start..];
                    take_entry(&mut rest)?;
                    let mut entries = &bytes[entry.start..bytes.len() - rest.len()];
                    if of_key.len() > 1 {
                        gathered.extend_from_slice(entries);
                        entries = &gathered;
                    }
                    if entries.len() >= RECORD_BYTES || position + 1 == of_key.len() {
                        writer.add(&Record { hash, replaces, written_millis, entries })?;
                        replaces = false;
                        gathered.clear();
                    }
                }
            }
        }
        replaced.try_for_each(|removed| writer.add(&Record::tombstone(removed)))
    }
}

fn hashes_of(delta: &Delta) -> &[u64] {
    delta.hashes().expect("only moving deltas are spilled")
}
