//! Where rows' values lie: in the batches that brought them, until too many of their neighbours have gone.

use arrow_array::{Array, ArrayRef, new_empty_array, new_null_array};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use freshet_core::{BATCH_ROWS, Result};

use super::RowId;
use crate::footprint::{pinned_bytes, trim};

/// A slow stream brings a row or two at a time. Such segments are joined once there are [`MAX_SMALL`] of them.
const SMALL_ROWS: usize = 256;
const MAX_SMALL: usize = 32;
/// Less waste than this is not worth a copy.
const MIN_WASTE_BYTES: usize = 256 << 10;
/// Bounds the pause that one compaction makes.
const MAX_MOVED_ROWS: usize = 16 * BATCH_ROWS;
const GONE: RowId = RowId::MAX;

pub(super) struct Segments {
    types: Vec<DataType>,
    /// One with no rows is free.
    segments: Vec<Segment>,
    free: Vec<u32>,
    /// By row id.
    places: Vec<Place>,
    free_ids: Vec<RowId>,
    small: usize,
    bytes: usize,
    wasted_bytes: usize,
}

#[derive(Default)]
struct Segment {
    columns: Vec<ArrayRef>,
    ids: Vec<RowId>,
    gone: usize,
    row_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    segment: u32,
    offset: u32,
}

impl Segments {
    pub fn new(types: Vec<DataType>) -> Self {
        Self {
            types,
            segments: Vec::new(),
            free: Vec::new(),
            places: Vec::new(),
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
        self.places.resize(bound, Place::default());
        self.settle(columns, ids.clone())?;
        Ok(ids)
    }

    fn settle(&mut self, columns: &[ArrayRef], ids: Vec<RowId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let segment = self.free.pop().unwrap_or_else(|| {
            self.segments.push(Segment::default());
            self.segments.len() as u32 - 1
        });
        (0..).zip(&ids).for_each(|(offset, &id)| self.places[id as usize] = Place { segment, offset });
        let columns = trim(columns)?;
        let row_bytes = pinned_bytes(&columns).div_ceil(ids.len()) + size_of::<RowId>();
        self.bytes += row_bytes * ids.len();
        self.small += usize::from(ids.len() < SMALL_ROWS);
        self.segments[segment as usize] = Segment { columns, ids, gone: 0, row_bytes };
        Ok(())
    }

    pub fn release(&mut self, id: RowId) {
        let Place { segment: number, offset } = self.places[id as usize];
        let segment = &mut self.segments[number as usize];
        segment.ids[offset as usize] = GONE;
        segment.gone += 1;
        self.wasted_bytes += segment.row_bytes;
        self.free_ids.push(id);
        if segment.gone == segment.ids.len() {
            self.drop_segment(number);
        }
    }

    fn drop_segment(&mut self, number: u32) {
        let segment = std::mem::take(&mut self.segments[number as usize]);
        self.bytes -= segment.row_bytes * segment.ids.len();
        self.wasted_bytes -= segment.row_bytes * segment.gone;
        self.small -= usize::from(segment.ids.len() < SMALL_ROWS);
        self.free.push(number);
    }

    /// Moves the rows of the emptiest segments, once a third of the memory is wasted, and joins small segments.
    pub fn compact(&mut self) -> Result<()> {
        if self.wasted_bytes > MIN_WASTE_BYTES.max(self.bytes / 3) {
            self.rewrite(|segment| segment.gone * 4 > segment.ids.len())?;
        }
        if self.small >= MAX_SMALL {
            self.rewrite(|segment| (1..SMALL_ROWS).contains(&segment.ids.len()))?;
        }
        Ok(())
    }

    fn rewrite(&mut self, is_chosen: impl Fn(&Segment) -> bool) -> Result<()> {
        let mut chosen: Vec<_> =
            (0..).zip(&self.segments).filter(|(_, segment)| is_chosen(segment)).collect();
        chosen.sort_by_key(|(_, segment)| std::cmp::Reverse(segment.gone * 100 / segment.ids.len()));
        let (mut emptied, mut moved) = (Vec::new(), Vec::new());
        for (number, segment) in chosen {
            if moved.len() < MAX_MOVED_ROWS {
                emptied.push(number);
                moved.extend(segment.ids.iter().filter(|&&id| id != GONE));
            }
        }
        for ids in moved.chunks(BATCH_ROWS) {
            self.settle(&self.rows(ids)?, ids.to_vec())?;
        }
        emptied.into_iter().for_each(|number| self.drop_segment(number));
        Ok(())
    }

    #[inline]
    pub fn locate(&self, id: RowId) -> (&[ArrayRef], usize) {
        let Place { segment, offset } = self.places[id as usize];
        (&self.segments[segment as usize].columns, offset as usize)
    }

    pub fn are_together(&self, one: RowId, other: RowId) -> bool {
        self.places[one as usize].segment == self.places[other as usize].segment
    }

    /// The columns of the segment that holds just these rows, in this order.
    pub fn whole(&self, ids: &[RowId]) -> Option<&[ArrayRef]> {
        let segment = &self.segments[self.places[*ids.first()? as usize].segment as usize];
        (segment.ids == ids).then_some(&segment.columns)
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
        // The kernel's cost grows with its sources, so it gets only those in use. The last number stands for NULL.
        let (mut sources, mut positions) = (Vec::new(), vec![u32::MAX; self.segments.len() + 1]);
        let padding = Place { segment: self.segments.len() as u32, offset: 0 };
        let pick = |id: Option<RowId>| {
            let Place { segment, offset } = id.map_or(padding, |id| self.places[id as usize]);
            let position = &mut positions[segment as usize];
            if *position == u32::MAX {
                *position = sources.len() as u32;
                sources.push(self.segments.get(segment as usize));
            }
            (*position as usize, offset as usize)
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
        self.bytes + size_of_val(&self.places[..]) + size_of_val(&self.segments[..])
    }
}
