//! A batch's keys, encoded and hashed once.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::{Deref, Range, RangeInclusive};

use arrow_array::ArrayRef;
use xxhash_rust::xxh3::xxh3_64;

use crate::KeyGroup;
use crate::encoding::Encoder;

/// Reused from batch to batch, so that it allocates only while it grows.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    length: u32,
    hash: u32,
    group: KeyGroup,
}

impl Keys {
    /// Replaces the keys with those of `rows` rows of `columns`.
    pub fn encode(&mut self, columns: &[ArrayRef], rows: usize) {
        self.clear();
        let encoder = Encoder::new(columns);
        if let Some(width) = encoder.width() {
            self.bytes.resize(rows * width, 0);
            encoder.write_spaced(&mut self.bytes, 0, width);
            return self.hash((0..rows).map(|row| row * width..(row + 1) * width));
        }
        let append = |row| {
            let start = self.bytes.len();
            encoder.append(row, &mut self.bytes);
            start..self.bytes.len()
        };
        let spans: Vec<_> = (0..rows).map(append).collect();
        self.hash(spans.into_iter());
    }

    /// Hashing is a separate pass, because the processor stalls when it loads a word that it has just stored
    /// in pieces.
    fn hash(&mut self, spans: impl Iterator<Item = Range<usize>>) {
        self.entries.extend(spans.map(|span| {
            let (start, length, hash) = (span.start, span.len() as u32, xxh3_64(&self.bytes[span]));
            Entry { start, length, hash: hash as u32, group: KeyGroup::of_hash(hash) }
        }));
    }

    /// Gives each key the key group of the one at its position in `routing`. State must be filed under the group by
    /// which its rows were routed, so this is for keys that have more columns than the exchange used.
    pub fn take_groups_of(&mut self, routing: &Self) {
        self.entries.iter_mut().zip(&routing.entries).for_each(|(own, routed)| own.group = routed.group);
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    /// Adds a key with an explicit key group, instead of the one that its hash would select.
    pub(crate) fn push(&mut self, group: KeyGroup, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let key = &self.bytes[start..];
        self.entries.push(Entry { start, length: key.len() as u32, hash: short_hash(key), group });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let Entry { start, length, .. } = self.entries[row];
        &self.bytes[start..start + length as usize]
    }

    #[inline]
    pub fn group(&self, row: usize) -> KeyGroup {
        self.entries[row].group
    }

    #[inline]
    pub(crate) fn short_hash(&self, row: usize) -> u32 {
        self.entries[row].hash
    }
}

/// The hash by which the cold tier files a key. Its top bits are the key's group, so that a range of groups is
/// a range of hashes. It is stored, and can never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(pub u64);

impl KeyHash {
    const GROUP_SHIFT: u32 = u64::BITS - KeyGroup::COUNT.ilog2();

    #[inline]
    pub fn of(key: &[u8]) -> Self {
        // `KeyGroup::of_hash` reads the bits from 32 upwards.
        Self(xxh3_64(key).rotate_left(Self::GROUP_SHIFT - 32))
    }

    pub(crate) fn first_of(group: KeyGroup) -> Self {
        Self(u64::from(group.0) << Self::GROUP_SHIFT)
    }

    /// The hashes of the keys in some groups.
    pub(crate) fn all_in(groups: &Range<KeyGroup>) -> RangeInclusive<u64> {
        // Past the last group, the shift leaves zero.
        Self::first_of(groups.start).0..=Self::first_of(groups.end).0.wrapping_sub(1)
    }

    #[inline]
    pub fn group(self) -> KeyGroup {
        KeyGroup((self.0 >> Self::GROUP_SHIFT) as u16)
    }
}

/// The bits of a key's hash that place it in a table.
pub(crate) fn short_hash(key: &[u8]) -> u32 {
    xxh3_64(key) as u32
}

/// Equivalent to `==`, but avoids a call to `memcmp` for the usual lengths by comparing the first and the
/// last bytes as two words, which may overlap.
#[inline]
pub(crate) fn are_equal(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        bytes.first_chunk().zip(bytes.last_chunk())
    }
    match one.len() {
        length if length != other.len() => false,
        8..=16 => ends::<8>(one) == ends(other),
        17..=32 => ends::<16>(one) == ends(other),
        _ => one == other,
    }
}

/// One encoded key or value. Short ones are stored inline, which saves an allocation and a second cache miss.
#[derive(Clone, Debug)]
pub struct Key(Storage);

#[derive(Clone, Debug)]
enum Storage {
    Inline(u8, [u8; Key::INLINE]),
    Heap(Box<[u8]>),
}

impl Key {
    const INLINE: usize = 30;

    /// The bytes that the key holds outside itself, as the allocator rounds them.
    pub fn heap_bytes(&self) -> usize {
        if self.len() > Self::INLINE { self.len().next_multiple_of(16) } else { 0 }
    }
}

impl From<&[u8]> for Key {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() > Self::INLINE {
            return Self(Storage::Heap(bytes.into()));
        }
        let mut inline = [0; Self::INLINE];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self(Storage::Inline(bytes.len() as u8, inline))
    }
}

impl Default for Key {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Storage::Heap(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

#[test]
fn keys_that_differ_in_any_byte_are_unequal() {
    for length in 0..40 {
        let key = vec![7; length];
        assert!(are_equal(&key, &key) && !are_equal(&key, &vec![7; length + 1]));
        for place in 0..length {
            let mut other = key.clone();
            other[place] = 8;
            assert!(!are_equal(&key, &other), "byte {place} of {length}");
        }
    }
}

#[test]
fn a_hash_begins_with_the_group_of_its_key() {
    for key in (0..1000_u32).map(u32::to_le_bytes) {
        assert_eq!(KeyHash::of(&key).group(), KeyGroup::of_hash(xxh3_64(&key)));
    }
}
