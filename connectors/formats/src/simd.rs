//! Finding a few kinds of byte, sixteen bytes at a time, in safe portable code.

use wide::u8x16;

/// The first `N` bytes, with zeros for any that are lacking.
#[inline(always)]
pub(crate) fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[inline(never)]
    fn short<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut padded = [0; N];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }
    bytes.first_chunk().copied().unwrap_or_else(|| short(bytes))
}

#[inline(always)]
fn is_one_of<const N: usize>(bytes: u8x16, needles: [u8; N]) -> u8x16 {
    needles.iter().fold(u8x16::splat(0), |found, &needle| found | bytes.simd_eq(u8x16::splat(needle)))
}

/// A bit for each of up to 64 bytes that passes a test.
#[inline(always)]
fn passing<const N: usize>(bytes: &[u8; N], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = bytes.as_chunks().0.iter().map(|lane| u64::from(test(u8x16::from_array(*lane)).to_bitmask()));
    lanes.enumerate().fold(0, |found, (number, lane)| found | lane << (16 * number))
}

/// Like `memchr`, but inlined, which pays when the needle is near.
#[inline(always)]
pub(crate) fn find<const N: usize>(bytes: &[u8], from: usize, needles: [u8; N]) -> Option<usize> {
    find_by(bytes, from, |lane| is_one_of(lane, needles))
}

/// The next quote, backslash or control character.
#[inline(always)]
pub(crate) fn find_json_escape(bytes: &[u8], from: usize) -> Option<usize> {
    find_by(bytes, from, |lane| is_one_of(lane, *b"\"\\") | is_one_of(lane & u8x16::splat(!0x1f), [0]))
}

#[inline(always)]
fn find_by(bytes: &[u8], from: usize, test: impl Fn(u8x16) -> u8x16 + Copy) -> Option<usize> {
    let mut at = from;
    while let Some(next) = bytes[at..].first_chunk::<32>() {
        let found = passing(next, test);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += 32;
    }
    let found = match bytes.last_chunk::<32>() {
        Some(last) => passing(last, test) >> (at + 32 - bytes.len()),
        None => passing(&padded::<32>(bytes), test) >> at,
    };
    Some(at + found.trailing_zeros() as usize).filter(|&found| found < bytes.len())
}

/// The positions of chosen bytes in some text. It keeps its memory from one text to the next.
#[derive(Default)]
pub(crate) struct Index(Vec<u32>);

impl Index {
    /// Begins with `u32::MAX`, the position before the first.
    pub fn build<const N: usize>(&mut self, bytes: &[u8], needles: [u8; N]) -> &[u32] {
        let (blocks, tail) = bytes.as_chunks::<64>();
        let test = |lane| is_one_of(lane, needles);
        let mut count = 1;
        for (number, block) in blocks.iter().enumerate() {
            count = self.append(count, number * 64, passing(block, test));
        }
        count =
            self.append(count, blocks.len() * 64, passing(&padded::<64>(tail), test) & !(!0 << tail.len()));
        self.0[0] = u32::MAX;
        &self.0[..count]
    }

    /// Writes several positions whether or not there are that many, which spares a mispredicted branch a block.
    #[inline(always)]
    fn append(&mut self, count: usize, start: usize, mut found: u64) -> usize {
        if self.0.len() < count + 72 {
            self.0.resize(2 * (count + 72), 0);
        }
        let added = found.count_ones() as usize;
        for slots in self.0[count..count + 66].as_chunks_mut::<6>().0 {
            for slot in slots {
                *slot = start as u32 + found.trailing_zeros();
                found &= found.wrapping_sub(1);
            }
            if found == 0 {
                break;
            }
        }
        count + added
    }
}
