//! The table that an updating result's changes leave.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array, UInt64Array};
use arrow_ord::sort::{SortColumn, lexsort_to_indices};
use arrow_schema::SortOptions;
use arrow_select::concat::concat;
use arrow_select::take::take;
use freshet_core::connector::Write;
use freshet_core::{Batch, Result, RowKind};

/// `R` is a row as it will be shown.
pub struct Fold<R> {
    /// Of the sort keys, which are the batches' last columns.
    order: Vec<SortOptions>,
    copies: HashMap<R, Vec<Place>>,
    arrivals: u64,
    /// The arrival of a row that has just been taken back for an update. The new row stands in its place.
    vacated: Option<u64>,
}

struct Place {
    /// Each of one value.
    keys: Vec<ArrayRef>,
    arrival: u64,
}

impl<R: Eq + Hash> Fold<R> {
    pub fn new(write: &Write) -> Self {
        Self { order: write.sort_keys(), copies: HashMap::new(), arrivals: 0, vacated: None }
    }

    /// `rows` are those of the batch.
    pub fn apply(&mut self, batch: &Batch, rows: impl IntoIterator<Item = R>) -> Result<()> {
        let key_columns = &batch.columns()[batch.columns().len() - self.order.len()..];
        for (position, (row, kind)) in (0..).zip(rows.into_iter().zip(batch.kinds())) {
            let key = |column: &ArrayRef| take(column, &UInt32Array::from(vec![position]), None);
            let keys = key_columns.iter().map(key).collect::<Result<Vec<_>, _>>()?;
            let vacated = self.vacated.take().filter(|_| kind == RowKind::UpdateAfter);
            if kind.is_retraction() {
                self.vacated = self.retract(&row, &keys);
            } else {
                self.arrivals += 1;
                let arrival = vacated.unwrap_or(self.arrivals);
                self.copies.entry(row).or_default().push(Place { keys, arrival });
            }
        }
        Ok(())
    }

    /// A change log that starts midway takes back rows that it never gave, which leaves the table as it is.
    fn retract(&mut self, row: &R, keys: &[ArrayRef]) -> Option<u64> {
        let copies = self.copies.get_mut(row)?;
        let gone = copies.remove(copies.iter().rposition(|copy| copy.keys == keys)?);
        if copies.is_empty() {
            self.copies.remove(row);
        }
        Some(gone.arrival)
    }

    /// By the query's `ORDER BY`, and then as they came.
    pub fn rows(&self) -> Result<Vec<&R>> {
        let all = self.copies.iter().flat_map(|(row, copies)| copies.iter().map(move |place| (row, place)));
        let (rows, places): (Vec<_>, Vec<_>) = all.unzip();
        if rows.is_empty() {
            return Ok(rows);
        }
        let mut by = Vec::new();
        for (position, &order) in self.order.iter().enumerate() {
            let values: Vec<_> = places.iter().map(|place| &*place.keys[position]).collect();
            by.push(SortColumn { values: concat(&values)?, options: Some(order) });
        }
        let arrivals = UInt64Array::from_iter_values(places.iter().map(|place| place.arrival));
        by.push(SortColumn { values: Arc::new(arrivals), options: None });
        Ok(lexsort_to_indices(&by, None)?.values().iter().map(|&at| rows[at as usize]).collect())
    }
}
