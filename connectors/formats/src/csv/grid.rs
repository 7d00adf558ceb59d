//! The fields of some records by row and column, and the fast way to find them.

use std::ops::Range;

use super::quotes::Quotes;
use super::{Csv, State};
use crate::simd::{Index, for_each_block};

/// The fields of some records, with one for each of the table's columns.
pub(super) trait Grid<'a> {
    fn rows(&self) -> usize;

    fn field(&self, column: usize, row: usize) -> Field<'a>;

    /// Where a field lies in the records.
    fn offset(&self, column: usize, row: usize) -> usize;
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    /// `None` where a record is short.
    pub text: Option<&'a str>,
    /// The text and all that follows it in memory, which lets parsers load whole words.
    pub onwards: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub fn within(text: &'a str, range: Range<usize>) -> Self {
        Self { onwards: &text.as_bytes()[range.start..], text: text.get(range) }
    }
}

/// Records of the right width in which nothing is escaped, so that the index of their separators is the grid.
pub(super) struct IndexedGrid<'a> {
    text: &'a str,
    /// The position before each field, and one after the last.
    separators: &'a [u32],
    width: usize,
    /// Whether any field has quotes or a carriage return to shed.
    is_wrapped: bool,
    quote: Option<u8>,
}

impl<'a> IndexedGrid<'a> {
    pub fn split(csv: &Csv, text: &'a str, index: &'a mut Index) -> Option<Self> {
        let (bytes, syntax, width) = (text.as_bytes(), &csv.syntax, csv.width);
        if width == 0 || !bytes.ends_with(b"\n") || syntax.has_rare_marks(bytes) {
            return None;
        }
        let (mut quotes, quoting) = (Quotes::new(State::RecordStart), syntax.quoting_mask());
        let (mut rows, mut wrapping, mut after_return, mut lone_returns) = (0, 0, 0, 0);
        let mut positions = index.restart();
        for_each_block(
            bytes,
            syntax.common_marks(),
            #[inline(always)]
            |start, [delimiters, newlines, returns, quote_marks]| {
                let outside = quotes.outside(quote_marks & quoting, delimiters | newlines | returns);
                positions.append(start, (delimiters | newlines) & outside);
                rows += (newlines & outside).count_ones() as usize;
                wrapping |= returns | quote_marks & quoting;
                lone_returns |= ((returns & outside) << 1 | after_return) & !newlines;
                after_return = (returns & outside) >> 63;
            },
        );
        let separators = positions.finish();
        let is_blank = |pair: &[u32]| matches!(bytes[pair[0].wrapping_add(1) as usize], b'\n' | b'\r');
        let may_be_empty = |row: &[u32]| row[width].wrapping_sub(row[0]) as usize <= width + 1;
        // With as many newlines as rows, and one at the end of each, none is inside a row.
        let is_grid = quotes.only_enclose()
            && lone_returns == 0
            && separators.len() - 1 == rows * width
            && separators.iter().step_by(width).skip(1).all(|&end| bytes[end as usize] == b'\n')
            && !(csv.skips_empty_rows && separators.windows(width + 1).step_by(width).any(may_be_empty))
            && (width > 1 || !separators.windows(2).any(is_blank));
        is_grid.then_some(Self { text, separators, width, is_wrapped: wrapping != 0, quote: syntax.quote })
    }
}

impl<'a> Grid<'a> for IndexedGrid<'a> {
    fn rows(&self) -> usize {
        (self.separators.len() - 1) / self.width
    }

    #[inline(always)]
    fn field(&self, column: usize, row: usize) -> Field<'a> {
        let pair = &self.separators[row * self.width + column..][..2];
        let (mut start, mut end) = (pair[0].wrapping_add(1) as usize, pair[1] as usize);
        if self.is_wrapped && start < end {
            let bytes = self.text.as_bytes();
            let quoted = usize::from(Some(bytes[start]) == self.quote);
            (start, end) = (start + quoted, end - quoted - usize::from(bytes[end - 1] == b'\r'));
        }
        Field::within(self.text, start..end)
    }

    fn offset(&self, column: usize, row: usize) -> usize {
        self.separators[row * self.width + column].wrapping_add(1) as usize
    }
}
