//! The physical storage of a row store. Rows stay in the batches in which they arrived, called segments, and
//! are copied to a new segment only when too many of their neighbours have been removed.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use freshet_core::{BATCH_ROWS, Error, Result, pinned_bytes};

use super::RowId;
use crate::footprint::trim;
use crate::{Paged, Scope};

/// A slow stream delivers one or two rows at a time. Segments smaller than this are merged once there are
/// [`MAX_SMALL`] of them.
const SMALL_ROWS: usize = 256;
const MAX_SMALL: usize = 32;
/// Less waste than this is not worth a copy.
const MIN_WASTE_BYTES: usize = 256 << 10;
/// Bounds the pause that one compaction makes.
const MAX_MOVED_ROWS: usize = 16 * BATCH_ROWS;
/// The limit keeps every [`Place`] within 32 bits, and every row id within what a linked list can hold.
const MAX_SEGMENTS: usize = i32::MAX as usize / BATCH_ROWS;

pub(super) struct Segments {
    types: Vec<DataType>,
    /// A segment without rows is free for reuse.
    segments: Vec<Segment>,
    free: Vec<u32>,
    /// Each row's location, indexed by row id.
    places: Paged<Place>,
    free_ids: Vec<RowId>,
    small: usize,
    bytes: usize,
    wasted_bytes: usize,
}

/// At most [`BATCH_ROWS`] rows.
#[derive(Default)]
struct Segment {
    columns: Vec<ArrayRef>,
    /// The ids of the segment's original rows are those in `listed`, followed by the range `run`. While a
    /// store only grows, its ids are consecutive and `listed` is empty.
    listed: Vec<RowId>,
    run: Range<RowId>,
    gone: usize,
    row_bytes: usize,
    /// Whether it may contain rows that have changed since the last checkpoint.
    is_touched: bool,
}

impl Segment {
    fn rows(&self) -> usize {
        self.listed.len() + self.run.len()
    }

    fn ids(&self) -> impl Iterator<Item = RowId> {
        self.listed.iter().copied().chain(self.run.clone())
    }
}

/// A segment's number and an offset in it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place(u32);

impl Place {
    const NOWHERE: Self = Self::new(MAX_SEGMENTS, 0);

    const fn new(segment: usize, offset: usize) -> Self {
        Self((segment * BATCH_ROWS + offset) as u32)
    }

    #[inline]
    fn segment(self) -> usize {
        self.0 as usize / BATCH_ROWS
    }

    #[inline]
    fn offset(self) -> usize {
        self.0 as usize % BATCH_ROWS
    }
}

impl Segments {
    pub fn new(types: Vec<DataType>) -> Self {
        Self {
            types,
            segments: Vec::new(),
            free: Vec::new(),
            places: Paged::default(),
            free_ids: Vec::new(),
            small: 0,
            bytes: 0,
            wasted_bytes: 0,
        }
    }

    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    pub fn id_bound(&self) -> usize {
        self.places.len()
    }

    pub fn add(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<RowId>> {
        let mut ids = self.free_ids.split_off(self.free_ids.len().saturating_sub(rows));
        let bound = self.places.len() + rows - ids.len();
        ids.extend(self.places.len() as RowId..bound as RowId);
        self.places.grow(bound);
        for (start, ids) in (0..).step_by(BATCH_ROWS).zip(ids.chunks(BATCH_ROWS)) {
            let columns: Vec<_> = columns.iter().map(|column| column.slice(start, ids.len())).collect();
            self.settle(&columns, ids)?;
        }
        Ok(ids)
    }

    fn settle(&mut self, columns: &[ArrayRef], ids: &[RowId]) -> Result<()> {
        let number = self.free.pop().map_or(self.segments.len(), |free| free as usize);
        if number == MAX_SEGMENTS {
            return Err(Error::user("one subtask has more rows than it can keep")
                .with_hint("raise 'parallelism.default', or set 'table.exec.state.ttl'"));
        }
        if number == self.segments.len() {
            self.segments.push(Segment::default());
        }
        ids.iter().enumerate().for_each(|(offset, &id)| self.places[id] = Place::new(number, offset));
        let (listed, run) =
            ids.split_at(ids.windows(2).rposition(|pair| pair[0] + 1 != pair[1]).map_or(0, |at| at + 1));
        let columns = trim(columns)?;
        let row_bytes = (pinned_bytes(&columns) + size_of_val(listed)).div_ceil(ids.len());
        self.bytes += row_bytes * ids.len();
        self.small += usize::from(ids.len() < SMALL_ROWS);
        let (listed, run) = (listed.to_vec(), run[0]..run[0] + run.len() as RowId);
        self.segments[number] = Segment { columns, listed, run, gone: 0, row_bytes, is_touched: true };
        Ok(())
    }

    pub fn release(&mut self, id: RowId) {
        let number = std::mem::replace(&mut self.places[id], Place::NOWHERE).segment();
        let segment = &mut self.segments[number];
        segment.gone += 1;
        self.wasted_bytes += segment.row_bytes;
        self.free_ids.push(id);
        if segment.gone == segment.rows() {
            self.drop_segment(number);
        }
    }

    fn drop_segment(&mut self, number: usize) {
        let segment = std::mem::take(&mut self.segments[number]);
        self.bytes -= segment.row_bytes * segment.rows();
        self.wasted_bytes -= segment.row_bytes * segment.gone;
        self.small -= usize::from(segment.rows() < SMALL_ROWS);
        self.free.push(number as u32);
    }

    /// Rewrites the emptiest segments once a quarter of the memory is wasted, and merges small segments.
    pub fn compact(&mut self) -> Result<()> {
        if self.wasted_bytes > MIN_WASTE_BYTES.max(self.bytes / 4) {
            self.rewrite(|segment| segment.gone * 5 > segment.rows())?;
        }
        if self.small >= MAX_SMALL {
            self.rewrite(|segment| (1..SMALL_ROWS).contains(&segment.rows()))?;
        }
        Ok(())
    }

    fn rewrite(&mut self, is_chosen: impl Fn(&Segment) -> bool) -> Result<()> {
        let mut chosen: Vec<_> =
            self.segments.iter().enumerate().filter(|(_, segment)| is_chosen(segment)).collect();
        chosen.sort_by_key(|(_, segment)| std::cmp::Reverse(segment.gone * 100 / segment.rows()));
        let (mut emptied, mut moved) = (Vec::new(), Vec::new());
        for (number, _) in chosen {
            if moved.len() < MAX_MOVED_ROWS {
                emptied.push(number);
                moved.extend(self.ids(number));
            }
        }
        for ids in moved.chunks(BATCH_ROWS) {
            self.settle(&self.rows(ids)?, ids)?;
        }
        emptied.into_iter().for_each(|number| self.drop_segment(number));
        Ok(())
    }

    /// The rows that are still in a segment.
    pub fn ids(&self, segment: usize) -> impl Iterator<Item = RowId> {
        self.segments[segment].ids().filter(move |&id| self.places[id].segment() == segment)
    }

    #[inline]
    pub fn touch(&mut self, id: RowId) {
        self.segments[self.places[id].segment()].is_touched = true;
    }

    /// The segments that may have rows in `scope`. For changed rows, those are the ones that were made or
    /// touched since the last call.
    pub fn take_touched(&mut self, scope: Scope) -> Vec<usize> {
        (0..self.segments.len())
            .filter(|&number| {
                std::mem::take(&mut self.segments[number].is_touched) || scope != Scope::Changed
            })
            .collect()
    }

    #[inline]
    pub fn locate(&self, id: RowId) -> (&[ArrayRef], usize) {
        let place = self.places[id];
        (&self.segments[place.segment()].columns, place.offset())
    }

    /// Returns a segment's columns if it consists of exactly these rows, in this order.
    pub fn whole(&self, ids: &[RowId]) -> Option<&[ArrayRef]> {
        let segment = &self.segments[self.places[*ids.first()?].segment()];
        (segment.gone == 0 && segment.ids().eq(ids.iter().copied())).then_some(&segment.columns)
    }

    pub fn rows(&self, ids: &[RowId]) -> Result<Vec<ArrayRef>> {
        match self.whole(ids) {
            Some(columns) => Ok(columns.to_vec()),
            None => self.gather(ids.iter().copied().map(Some), 0..self.types.len()),
        }
    }

    pub fn gather(
        &self,
        ids: impl Iterator<Item = Option<RowId>>,
        columns: impl Iterator<Item = usize>,
    ) -> Result<Vec<ArrayRef>> {
        let mut columns = columns.peekable();
        if columns.peek().is_none() {
            return Ok(Vec::new());
        }
        // The cost of `interleave` grows with the number of source arrays, so it gets only the segments in
        // use. One extra segment number stands for NULL.
        let (mut sources, mut positions) = (Vec::new(), vec![u32::MAX; self.segments.len() + 1]);
        let padding = Place::new(self.segments.len(), 0);
        let pick = |id: Option<RowId>| {
            let place = id.map_or(padding, |id| self.places[id]);
            let position = &mut positions[place.segment()];
            if *position == u32::MAX {
                *position = sources.len() as u32;
                sources.push(self.segments.get(place.segment()));
            }
            (*position as usize, place.offset())
        };
        let picks: Vec<_> = ids.map(pick).collect();
        let gather = |column: usize| {
            if picks.is_empty() {
                return Ok(new_empty_array(&self.types[column]));
            }
            let null = new_null_array(&self.types[column], 1);
            let arrays: Vec<&dyn Array> = sources
                .iter()
                .map(|source| &**source.map_or(&null, |source| &source.columns[column]))
                .collect();
            Ok(interleave(&arrays, &picks)?)
        };
        columns.map(gather).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes + self.places.memory_bytes() + size_of_val(&self.segments[..])
    }
}
