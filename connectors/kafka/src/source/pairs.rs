//! Matching the rows of keys with the rows of values, record by record.

use std::ops::Range;

use freshet_core::RowKind;
use freshet_formats::DecodedMessages;

use super::faults::Faults;

/// For each row to give: its record, its rows among the decoded keys and values, and its kind.
#[derive(Default)]
pub(super) struct Pairs {
    pub origins: Vec<u32>,
    pub keys: Vec<Option<u32>>,
    pub values: Vec<Option<u32>>,
    pub kinds: Vec<RowKind>,
}

impl Pairs {
    /// `upserts` gives the kind of each record, if that does not come from the value's format.
    pub fn new(
        upserts: impl Iterator<Item = Option<RowKind>>,
        keys: Option<&DecodedMessages>,
        values: &DecodedMessages,
        faults: &Faults,
    ) -> Self {
        let (mut pairs, mut key_rows, mut value_rows) = (Self::default(), 0..0, 0..0);
        for (record, upsert) in upserts.enumerate() {
            key_rows = keys.map_or(0..0, |keys| rows_of(record, &keys.origins, key_rows.end));
            value_rows = rows_of(record, &values.origins, value_rows.end);
            if faults.contains(record) {
                if faults.are_kept {
                    pairs.push(record, None, None, RowKind::Insert);
                }
                continue;
            }
            // A record without a key has NULL in the key's columns.
            for key in key_rows.clone().map(Some).chain(key_rows.is_empty().then_some(None)) {
                if upsert == Some(RowKind::Delete) {
                    pairs.push(record, key, None, RowKind::Delete);
                    continue;
                }
                for row in value_rows.clone() {
                    pairs.push(record, key, Some(row), upsert.unwrap_or(values.batch.kind(row as usize)));
                }
            }
        }
        pairs
    }

    fn push(&mut self, record: usize, key: Option<u32>, value: Option<u32>, kind: RowKind) {
        self.origins.push(record as u32);
        self.keys.push(key);
        self.values.push(value);
        self.kinds.push(kind);
    }
}

/// The rows that came of a record, which begin at `first` if there are any.
fn rows_of(record: usize, origins: &[u32], first: u32) -> Range<u32> {
    let count = origins[first as usize..].iter().take_while(|&&origin| origin as usize == record).count();
    first..first + count as u32
}
