//! The result of a bare query, as whoever shows it must know it.

use arrow_schema::SortOptions;

use super::{TableDefinition, Write};

/// An updating result cannot come in the order of its `ORDER BY`. So each sort key follows the columns, as
/// [`Write::metadata`] under one of these names.
const SORT_KEYS: [(&str, SortOptions); 4] = [
    ("ASC NULLS FIRST", SortOptions { descending: false, nulls_first: true }),
    ("ASC NULLS LAST", SortOptions { descending: false, nulls_first: false }),
    ("DESC NULLS FIRST", SortOptions { descending: true, nulls_first: true }),
    ("DESC NULLS LAST", SortOptions { descending: true, nulls_first: false }),
];

#[derive(Clone)]
pub struct Shown {
    pub table: TableDefinition,
    pub write: Write,
    /// The result is whole once it has this many rows, though its input may go on.
    pub limit: Option<u64>,
}

impl Write {
    pub fn add_sort_key(&mut self, descending: bool, nulls_first: bool) {
        let wanted = SortOptions { descending, nulls_first };
        self.metadata.extend(SORT_KEYS.iter().filter(|(_, order)| *order == wanted).map(|(name, _)| name));
    }

    pub fn sort_keys(&self) -> Vec<SortOptions> {
        let order = |key: &&str| SORT_KEYS.iter().find(|(name, _)| name == key).map(|(_, order)| *order);
        self.metadata.iter().filter_map(order).collect()
    }
}
