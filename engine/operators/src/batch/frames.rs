//! Aggregates over any frame of sorted rows.
//!
//! Neither bound of a frame ever moves back from one row to the next. So each row is accumulated once, when
//! the end passes it, and retracted once, when the start does, however wide the frames are. Where retracting
//! would lose digits, a [`SegmentTree`] is used instead.

use std::ops::Range;

use arrow_array::ArrayRef;
use freshet_core::{Batch, Changelog, Result};
use freshet_state::RowStore;

use super::segment_tree::SegmentTree;
use super::sorted_rows::{SortedRows, columns_of};
use super::{BatchOverSpec, FrameBound, WindowCall};
use crate::AggregateCall;
use crate::over::{RunningAggregates, UpdateLog};
use crate::rank::{SortEncoder, SortKey};

pub struct FrameAggregates {
    totals: Option<RunningAggregates>,
    tree: Option<SegmentTree>,
    /// For each aggregate call, whether the tree computes it.
    is_in_tree: Vec<bool>,
    /// By position: where each row's frame starts, and where it ends. The end is not included.
    starts: Vec<u32>,
    ends: Vec<u32>,
    /// The positions of the rows that the current partition's accumulators hold.
    held: Range<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start,
    End,
}

impl FrameAggregates {
    /// Returns `None` if the window has no aggregate call.
    pub fn new(spec: &BatchOverSpec) -> Result<Option<Self>> {
        let aggregate = |call: &WindowCall| {
            if let WindowCall::Aggregate(call) = call { Some(call.clone()) } else { None }
        };
        let calls: Vec<_> = spec.calls.iter().filter_map(aggregate).collect();
        if calls.is_empty() {
            return Ok(None);
        }
        let slides = spec.frame.start != FrameBound::Unbounded;
        let changelog = if slides { Changelog::Retract } else { Changelog::InsertOnly };
        let needs_tree = |call: &AggregateCall| slides && SegmentTree::is_needed_for(call, &spec.input);
        let is_in_tree = calls.iter().map(needs_tree).collect();
        let (in_tree, running): (Vec<_>, Vec<_>) = calls.into_iter().partition(needs_tree);
        let totals = (!running.is_empty())
            .then(|| RunningAggregates::new(&spec.input, running, changelog))
            .transpose()?;
        let tree = (!in_tree.is_empty()).then(|| SegmentTree::new(&spec.input, in_tree)).transpose()?;
        Ok(Some(Self { totals, tree, is_in_tree, starts: Vec::new(), ends: Vec::new(), held: 0..0 }))
    }

    /// Prepares for more partitions, whose key slots are below `slot_bound`.
    pub fn begin(
        &mut self,
        spec: &BatchOverSpec,
        store: &RowStore,
        rows: &SortedRows,
        slot_bound: usize,
    ) -> Result<()> {
        self.starts = edges(Edge::Start, spec.frame.start, spec, store, rows)?;
        self.ends = edges(Edge::End, spec.frame.end, spec, store, rows)?;
        self.ends.iter_mut().zip(&self.starts).for_each(|(end, &start)| *end = start.max(*end));
        self.totals.iter_mut().for_each(|totals| totals.calls.resize(slot_bound));
        let widest = self.ends.iter().zip(&self.starts).map(|(end, start)| end - start).max().unwrap_or(0);
        self.tree.iter_mut().try_for_each(|tree| tree.build(store, &rows.ids, widest))
    }

    /// The longest piece that [`Self::values`] should be asked for. A frame can take in all its rows at once, so a
    /// piece ends before the first one that does.
    pub fn max_rows(&self, first: usize) -> usize {
        let Some(rows) =
            self.totals.as_ref().map(RunningAggregates::max_rows).filter(|&rows| rows < usize::MAX)
        else {
            return usize::MAX;
        };
        let width = |position: usize| (self.ends[position] - self.starts[position]) as usize;
        let widest = self.held.len() + 2 * rows;
        (first..self.ends.len()).take(rows).take_while(|&position| width(position) <= widest).count().max(1)
    }

    /// Returns one column for each aggregate call. The pieces must be asked for in order.
    pub fn values(
        &mut self,
        store: &RowStore,
        rows: &SortedRows,
        piece: Range<usize>,
    ) -> Result<Vec<ArrayRef>> {
        let frames = piece.clone().map(|position| self.starts[position]..self.ends[position]);
        let of_tree = self.tree.as_mut().map(|tree| tree.values(frames)).transpose()?.unwrap_or_default();
        let mut columns = [self.running_values(store, rows, piece)?, of_tree].map(Vec::into_iter);
        Ok(self.is_in_tree.iter().filter_map(|&is_in_tree| columns[usize::from(is_in_tree)].next()).collect())
    }

    fn running_values(
        &mut self,
        store: &RowStore,
        rows: &SortedRows,
        piece: Range<usize>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(totals) = &mut self.totals else { return Ok(Vec::new()) };
        let (mut log, mut reads, mut finished) = (UpdateLog::default(), Vec::new(), Vec::new());
        for position in piece {
            // A partition's key slot serves as the cell of its accumulators.
            let (partition, cell) = (&rows.places[position].partition, store.slot(rows.ids[position]));
            if partition.start as usize == position {
                self.held = partition.start..partition.start;
            }
            if partition.end as usize == position + 1 {
                finished.push(cell);
            }
            let frame = self.starts[position]..self.ends[position];
            log.select_cell(cell);
            (self.held.start..frame.start.min(self.held.end))
                .for_each(|at| log.take_back(rows.ids[at as usize]));
            (self.held.end.max(frame.start)..frame.end).for_each(|at| log.add(rows.ids[at as usize]));
            self.held = frame;
            reads.push(log.read());
        }
        let columns = totals.columns.clone();
        let fetch = |ids: &[u32]| Ok(Batch::new(columns_of(store, ids, columns)?, ids.len()));
        let values = totals.run(log, &reads, fetch)?;
        totals.calls.clear(&finished);
        Ok(values)
    }
}

/// The position of one edge of each row's frame.
fn edges(
    edge: Edge,
    bound: FrameBound,
    spec: &BatchOverSpec,
    store: &RowStore,
    rows: &SortedRows,
) -> Result<Vec<u32>> {
    let of = |range: &Range<u32>| if edge == Edge::Start { range.start } else { range.end };
    let places = rows.places.iter();
    Ok(match bound {
        FrameBound::Unbounded => places.map(|place| of(&place.partition)).collect(),
        FrameBound::Peers => places.map(|place| of(&place.peers)).collect(),
        FrameBound::Rows(offset) => {
            let shifted = (i64::from(edge == Edge::End)..).map(|position| position.saturating_add(offset));
            let within = |(at, partition): (i64, &Range<u32>)| {
                at.clamp(partition.start.into(), partition.end.into()) as u32
            };
            shifted.zip(places.map(|place| &place.partition)).map(within).collect()
        }
        FrameBound::Value(column) => {
            let columns = columns_of(store, &rows.ids, [spec.order[0].column, column])?;
            let [mut keys, mut bounds] =
                [0, 1].map(|column| SortEncoder::new(&columns, &[SortKey { column, ..spec.order[0] }]));
            let (mut edges, mut at) = (Vec::with_capacity(rows.ids.len()), 0);
            for (position, place) in places.enumerate() {
                let bound = bounds.sorted(position);
                let mut is_before_edge = |at: u32| {
                    let order = keys.sorted(at as usize).cmp(&bound);
                    order.is_lt() || (edge == Edge::End && order.is_eq())
                };
                at = place.partition.start.max(at);
                while at < place.partition.end && is_before_edge(at) {
                    at += 1;
                }
                edges.push(at);
            }
            edges
        }
    })
}
