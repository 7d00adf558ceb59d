//! A row's place in an `ORDER BY`, as bytes that compare.

use freshet_core::Batch;
use freshet_state::encoding::Encoder;

use super::SortKey;

const HEAD_BYTES: usize = 16;

/// The first bytes of a [`Sorted`], which settle most comparisons.
pub type Head = [u64; 2];

/// No encoded row begins with another, so the zeros that pad a short head change no order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sorted {
    pub head: Head,
    tail: Box<[u8]>,
}

impl Sorted {
    /// Whether a row with the same head is certain to tie.
    pub fn is_all_head(&self) -> bool {
        self.tail.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.tail.len()
    }
}

pub struct SortEncoder<'a> {
    columns: Vec<(Encoder<'a>, SortKey)>,
    bytes: Vec<u8>,
}

impl<'a> SortEncoder<'a> {
    pub fn new(batch: &'a Batch, keys: &[SortKey]) -> Self {
        let column = |key: &SortKey| (Encoder::new(std::slice::from_ref(batch.column(key.column))), *key);
        Self { columns: keys.iter().map(column).collect(), bytes: Vec::new() }
    }

    /// Reads only the columns that the head needs.
    pub fn head(&mut self, row: usize) -> Head {
        self.encode(row, HEAD_BYTES)
    }

    pub fn sorted(&mut self, row: usize) -> Sorted {
        Sorted { head: self.encode(row, usize::MAX), tail: self.bytes[HEAD_BYTES..].into() }
    }

    fn encode(&mut self, row: usize, enough_bytes: usize) -> Head {
        self.bytes.clear();
        for (encoder, key) in &self.columns {
            let start = self.bytes.len();
            if start >= enough_bytes {
                break;
            }
            encoder.append(row, &mut self.bytes);
            // The first byte is 0 for NULL, else 1.
            self.bytes[start] ^= u8::from(!key.nulls_first);
            if key.descending {
                self.bytes[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        if self.bytes.len() < HEAD_BYTES {
            self.bytes.extend_from_slice(&[0; HEAD_BYTES]);
            self.bytes.truncate(HEAD_BYTES);
        }
        let (words, _) = self.bytes.as_chunks();
        [u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1])]
    }
}
