//! A split-block Bloom filter, as in Parquet. It is stored, so its bits can never change. A lookup reads one
//! cache line, and wrongly says yes for about one absent key in 200.

use serde::{Deserialize, Serialize};

const BITS_PER_KEY: usize = 12;
/// Each picks one bit in its word of a block.
const SALTS: [u32; 8] =
    [0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31];

#[derive(Serialize, Deserialize)]
pub(super) struct Filter(Vec<[u32; 8]>);

impl Filter {
    pub fn of(hashes: &[u64]) -> Self {
        let mut filter = Self(vec![[0; 8]; (hashes.len() * BITS_PER_KEY).div_ceil(256)]);
        for &hash in hashes {
            let (block, bits) = filter.locate(hash);
            filter.0[block].iter_mut().zip(bits).for_each(|(word, bit)| *word |= bit);
        }
        filter
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        let (block, bits) = self.locate(hash);
        let lacks =
            |block: &[u32; 8]| block.iter().zip(bits).fold(0, |lacks, (word, bit)| lacks | bit & !word);
        self.0.get(block).is_some_and(|block| lacks(block) == 0)
    }

    /// The hashes of one file share their top bits, so those are mixed with the rest before they pick the bits.
    #[inline]
    fn locate(&self, hash: u64) -> (usize, [u32; 8]) {
        let block = (u64::from(hash as u32) * self.0.len() as u64) >> 32;
        let seed = (hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
        (block as usize, SALTS.map(|salt| 1 << (seed.wrapping_mul(salt) >> 27)))
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

#[test]
fn it_has_every_key_and_few_others_even_in_a_narrow_range() {
    let mut random = fastrand::Rng::with_seed(1);
    let [present, absent] = [(); 2].map(|()| Vec::from_iter((0..100_000).map(|_| random.u64(..1 << 44))));
    let filter = Filter::of(&present);
    assert!(present.iter().all(|&hash| filter.may_contain(hash)));
    assert!(absent.iter().filter(|&&hash| filter.may_contain(hash)).count() < 700);
}
