//! The records of a cold file. A record holds entries of one key hash, from any of a family's tables:
//!
//! | Bytes | Holds |
//! |---|---|
//! | 8 | The hash, little-endian |
//! | varint | The length of the entries times 4, plus 2 if a time follows, plus 1 if the record replaces older ones |
//! | 8, optional | When the key was last written, for its TTL |
//! | the rest | Entries: the number of a [`Shape`](super::entries::Shape), a length, and that many bytes |
//!
//! A key with much state has several records in a row, of which only the first can replace. One that replaces and
//! has no entries is a tombstone.

use freshet_core::Result;

use super::file::COLD;

/// The time of a record that was written while the job had no TTL.
pub(super) const UNSTAMPED: i64 = i64::MIN;
/// The time of a record that must not be dropped unread, because its key has a timer.
pub(super) const NEVER_EXPIRES: i64 = i64::MAX;

const REPLACES: u64 = 1;
const HAS_TIME: u64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub hash: u64,
    /// Whether it hides the records of its hash in older runs. Otherwise it adds to them.
    pub replaces: bool,
    pub written_millis: i64,
    pub entries: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn tombstone(hash: u64) -> Self {
        Self { hash, replaces: true, written_millis: UNSTAMPED, entries: &[] }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let has_time = self.written_millis != UNSTAMPED;
        out.extend_from_slice(&self.hash.to_le_bytes());
        let flags = u64::from(self.replaces) * REPLACES + u64::from(has_time) * HAS_TIME;
        write_varint((self.entries.len() as u64) << 2 | flags, out);
        if has_time {
            out.extend_from_slice(&self.written_millis.to_le_bytes());
        }
        out.extend_from_slice(self.entries);
    }

    /// Takes the first record off `bytes`.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self> {
        let mut take = || {
            let hash = u64::from_le_bytes(take_word(bytes)?);
            let head = take_varint(bytes)?;
            let written_millis =
                if head & HAS_TIME == 0 { UNSTAMPED } else { i64::from_le_bytes(take_word(bytes)?) };
            let entries = bytes.split_off(..(head >> 2) as usize)?;
            Some(Self { hash, replaces: head & REPLACES != 0, written_millis, entries })
        };
        take().ok_or_else(|| COLD.damaged())
    }
}

#[inline]
pub(super) fn write_entry(shape: usize, entry: &[u8], out: &mut Vec<u8>) {
    write_varint(shape as u64, out);
    write_sized(entry, out);
}

/// Takes the first entry off `bytes`, and returns the number of its shape with it.
#[inline]
pub(super) fn take_entry<'a>(bytes: &mut &'a [u8]) -> Result<(usize, &'a [u8])> {
    let shape = take_varint(bytes).ok_or_else(|| COLD.damaged())?;
    Ok((shape as usize, take_sized(bytes)?))
}

#[inline]
pub(super) fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    take_varint(bytes).and_then(|length| bytes.split_off(..length as usize)).ok_or_else(|| COLD.damaged())
}

#[inline]
fn take_word(bytes: &mut &[u8]) -> Option<[u8; 8]> {
    let word;
    (word, *bytes) = bytes.split_first_chunk()?;
    Some(*word)
}

#[inline]
fn write_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
