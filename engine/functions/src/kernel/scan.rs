//! Finds a byte that may be frequent in a short string, where a call to `memchr` for each would cost most.

use wide::u8x16;

const LANE_BYTES: usize = 16;
const BLOCK_BYTES: usize = 64;

/// Every position of `needle`, in order.
#[inline(always)]
pub(crate) fn positions(needle: u8, text: &[u8]) -> impl Iterator<Item = usize> {
    let (mut block, mut found) = (0, in_block(needle, text, 0));
    std::iter::from_fn(move || {
        while found == 0 {
            block += BLOCK_BYTES;
            if block >= text.len() {
                return None;
            }
            found = in_block(needle, text, block);
        }
        let position = block + found.trailing_zeros() as usize;
        found &= found - 1;
        Some(position)
    })
}

/// A bit for each match in the block that begins at `start`.
#[inline(always)]
fn in_block(needle: u8, text: &[u8], start: usize) -> u64 {
    let Some(last_lane) = text.len().checked_sub(LANE_BYTES) else {
        return text.iter().rev().fold(0, |found, &byte| found << 1 | u64::from(byte == needle));
    };
    // A lane that would pass the end is moved back, and its bits for earlier bytes are shifted away.
    (0..BLOCK_BYTES).step_by(LANE_BYTES).fold(0, |found, offset| {
        let from = (start + offset).min(last_lane);
        let lane = u8x16::from_array(text[from..].first_chunk().copied().unwrap_or_default());
        let bits = u64::from(lane.simd_eq(u8x16::splat(needle)).to_bitmask());
        found | bits >> (start + offset - from).min(LANE_BYTES) << offset
    })
}

#[test]
fn it_agrees_with_memchr() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..300 {
        let text: Vec<_> = (0..length).map(|_| random.u8(..=length as u8 % 9)).collect();
        assert!(positions(0, &text).eq(memchr::memchr_iter(0, &text)), "{text:?}");
    }
}
