//! `OVER` windows and `ORDER BY` in batch mode. All rows are stored. At the end, a few partitions at a time are
//! sorted, and their rows are emitted with the result of each call.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow_select::zip::zip;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result};
use freshet_state::KeySlot;

use super::blocking::Blocking;
use super::frames::FrameAggregates;
use super::sorted_rows::{Place, SortedRows};
use super::{BatchOverSpec, WindowCall};
use crate::Stateful;
use crate::rank::{Partitions, RankFunction};

pub struct Over {
    spec: BatchOverSpec,
    partitions: Partitions,
    aggregates: Option<FrameAggregates>,
    /// The first slot whose partition has not been sorted.
    next_slot: KeySlot,
    sorted: SortedRows,
    /// How many of the `sorted` rows have been emitted.
    emitted: usize,
}

impl Over {
    pub fn new(spec: &BatchOverSpec) -> Result<Self> {
        let mut partitions = Partitions::new("rows", &spec.input, &spec.partition, None);
        partitions.rows = match spec.changelog {
            Changelog::InsertOnly => partitions.rows.append_only(),
            _ => partitions.rows.with_retractions(0..spec.input.len()),
        };
        let (aggregates, sorted) = (FrameAggregates::new(spec)?, SortedRows::default());
        Ok(Self { spec: spec.clone(), partitions, aggregates, next_slot: 0, sorted, emitted: 0 })
    }

    /// Sorts as many whole partitions as it takes to fill a batch.
    fn sort_more(&mut self) -> Result<()> {
        let Partitions { index, rows, .. } = &self.partitions;
        let (mut slots, mut count) = (Vec::new(), 0);
        while count < BATCH_ROWS && (self.next_slot as usize) < index.slot_bound() {
            count += rows.count(self.next_slot);
            slots.push(self.next_slot);
            self.next_slot += 1;
        }
        (self.sorted, self.emitted) = (SortedRows::new(&self.spec, rows, &slots)?, 0);
        let Some(aggregates) = &mut self.aggregates else { return Ok(()) };
        aggregates.begin(&self.spec, rows, &self.sorted, index.slot_bound())
    }

    /// The column of a call that is no aggregate. `input` has the rows at the positions of `piece`.
    fn values(&self, call: &WindowCall, input: &[ArrayRef], piece: &Range<usize>) -> Result<ArrayRef> {
        let places = || (piece.start as u32..).zip(&self.sorted.places[piece.clone()]);
        let integers = |value: &dyn Fn(u32, &Place) -> u32| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(places().map(|(at, place)| value(at, place).into())))
        };
        let fractions = |value: fn(&Place) -> (u32, usize)| -> ArrayRef {
            let parts = places().map(|(_, place)| value(place));
            Arc::new(Float64Array::from_iter_values(parts.map(|(part, all)| f64::from(part) / all as f64)))
        };
        Ok(match *call {
            WindowCall::Rank(RankFunction::RowNumber) => {
                integers(&|at, place| at - place.partition.start + 1)
            }
            WindowCall::Rank(RankFunction::Rank) => {
                integers(&|_, place| place.peers.start - place.partition.start + 1)
            }
            WindowCall::Rank(RankFunction::DenseRank) => integers(&|_, place| place.dense_rank),
            WindowCall::Ntile(buckets) => integers(&|at, place| {
                bucket((at - place.partition.start).into(), place.partition.len() as u64, buckets) as u32
            }),
            WindowCall::PercentRank => fractions(|place| {
                (place.peers.start - place.partition.start, (place.partition.len() - 1).max(1))
            }),
            WindowCall::CumeDist => {
                fractions(|place| (place.peers.end - place.partition.start, place.partition.len()))
            }
            WindowCall::Lead { column, offset, default } => {
                let other = |((at, place), offset): ((u32, &Place), Option<i64>)| {
                    let other = u32::try_from(offset?.checked_add(at.into())?).ok()?;
                    place.partition.contains(&other).then(|| self.sorted.ids[other as usize])
                };
                let others: Vec<_> =
                    places().zip(input[offset].as_primitive::<Int64Type>()).map(other).collect();
                let values = self.partitions.rows.gather_columns(others.iter().copied(), [column])?.remove(0);
                let Some(default) = default else { return Ok(values) };
                zip(
                    &others.iter().map(|other| Some(other.is_some())).collect::<BooleanArray>(),
                    &values,
                    &input[default],
                )?
            }
            WindowCall::Aggregate(_) => unreachable!("the aggregates are computed together"),
        })
    }
}

/// `NTILE` of the row at `index`. Where the rows do not divide evenly, the first buckets get one more: 5 rows in
/// 3 buckets are numbered 1, 1, 2, 2, 3.
fn bucket(index: u64, rows: u64, buckets: u64) -> u64 {
    let (size, larger_buckets) = (rows / buckets, rows % buckets);
    match index.checked_sub(larger_buckets * (size + 1)) {
        None => index / (size + 1) + 1,
        Some(beyond) => larger_buckets + beyond / size + 1,
    }
}

impl Blocking for Over {
    fn consume(&mut self, batch: &Batch) -> Result<()> {
        let slots = self.partitions.locate(batch)?;
        self.partitions.rows.apply(&self.partitions.index, batch, &slots)?;
        if batch.has_kinds() {
            for slot in slots {
                if self.partitions.index.contains(slot) {
                    self.partitions.remove_if_empty(slot);
                }
            }
        }
        self.partitions.rows.sweep()
    }

    fn emit(&mut self) -> Result<Option<Batch>> {
        if self.emitted == self.sorted.ids.len() {
            self.sort_more()?;
        }
        let rows =
            self.aggregates.as_ref().map_or(BATCH_ROWS, |each| each.max_rows(self.emitted).min(BATCH_ROWS));
        let piece = self.emitted..self.sorted.ids.len().min(self.emitted + rows);
        if piece.is_empty() {
            self.partitions.remove_all();
            return Ok(None);
        }
        self.emitted = piece.end;
        let store = &self.partitions.rows;
        let mut columns = store.gather(&self.sorted.ids[piece.clone()])?;
        let aggregates = self.aggregates.as_mut().map(|each| each.values(store, &self.sorted, piece.clone()));
        let mut aggregates = aggregates.transpose()?.into_iter().flatten();
        for call in &self.spec.calls {
            columns.push(match call {
                WindowCall::Aggregate(_) => aggregates.next().expect("each aggregate has a column"),
                _ => self.values(call, &columns, &piece)?,
            });
        }
        Ok(Some(Batch::new(columns, piece.len())))
    }

    fn state(&mut self) -> &mut dyn Stateful {
        &mut self.partitions
    }
}
