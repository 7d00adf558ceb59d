//! Reading a Parquet file from the pieces of it that the caller fetches.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{RecordBatch, new_null_array};
use bytes::{Buf, Bytes};
use freshet_core::connector::{RowFilter, ScanColumn};
use freshet_core::{Batch, Error, Field, Result, unless_it_panics};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;

use super::claims::{check_footer, check_page};
use super::conform::Conformer;
use super::inflate::Inflater;
use super::schema::disguise_int96;
use super::sieve::{Sieve, possible_row_groups};
use super::{Parquet, damaged};
use crate::Decoded;
use crate::decoder::MAX_RECORD_BYTES;
use crate::lines::physical;
use crate::units::position_of;

const MAGIC: &[u8] = b"PAR1";
/// The footer's length and the magic.
const TRAILER_BYTES: u64 = 8;
/// Rows so long that a batch of them would take more than this come in smaller batches.
const BATCH_BYTES: u64 = 32 << 20;

pub enum Footer {
    /// Call again with this many of the file's last bytes.
    Longer(u64),
    Read(ParquetFile),
}

/// A file whose columns have been matched with a projection.
pub struct ParquetFile {
    columns: Arc<Columns>,
    row_groups: Vec<RowGroup>,
    missing_columns: Vec<String>,
    sieve: Option<Sieve>,
}

/// How to decode some of a file's columns.
pub(super) struct Columns {
    pub metadata: ArrowReaderMetadata,
    projection: ProjectionMask,
    /// The position in the file's schema of each column that is decoded.
    pub roots: Vec<usize>,
    /// Each column to give, with its position among those decoded.
    pub given: Vec<(Field, Option<usize>)>,
    pub conformer: Conformer,
    batch_rows: usize,
}

#[derive(Clone, Debug)]
pub struct RowGroup {
    pub rows: u64,
    /// The stored size of all its columns.
    pub bytes: u64,
    /// What the projection needs of the file, ascending, with neighbours joined.
    pub ranges: Vec<Range<u64>>,
    /// False if its statistics show that the filter refuses every row.
    pub may_be_wanted: bool,
}

impl Parquet {
    /// Reads the footer from `tail`, the last bytes of the file; 64 KiB mostly suffice. Fails if a column's type
    /// cannot be widened to the table's. The filter's positions are in `columns`.
    pub fn open(
        &self,
        tail: &[u8],
        file_bytes: u64,
        columns: &[ScanColumn],
        filter: Option<&RowFilter>,
    ) -> Result<Footer> {
        if (tail.len() as u64) < TRAILER_BYTES.min(file_bytes) {
            return Ok(Footer::Longer(TRAILER_BYTES.min(file_bytes)));
        }
        let Some((body, length)) = tail.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk) else {
            let error = Error::user("the file does not end as Parquet does");
            return Err(error.with_hint("check that it is whole, unencrypted, and in this format"));
        };
        let length = u64::from(u32::from_le_bytes(*length));
        match (body.len() as u64).checked_sub(length) {
            _ if length + TRAILER_BYTES > file_bytes => Err(damaged("its footer is longer than the file")),
            _ if length > MAX_RECORD_BYTES as u64 => {
                let message =
                    format!("the Parquet file's footer is longer than {} MiB", MAX_RECORD_BYTES >> 20);
                Err(Error::user(message).with_hint("write it again with fewer row groups"))
            }
            None => Ok(Footer::Longer(length + TRAILER_BYTES)),
            Some(start) => {
                let footer = &body[start as usize..];
                check_footer(footer)?;
                let has_ranges = filter.is_some_and(|filter| filter.ranges.is_some());
                let metadata = guarded(|| decode_footer(footer, has_ranges))?;
                self.file(&metadata, file_bytes, columns, filter).map(Footer::Read)
            }
        }
    }

    fn file(
        &self,
        metadata: &ArrowReaderMetadata,
        file_bytes: u64,
        wanted: &[ScanColumn],
        filter: Option<&RowFilter>,
    ) -> Result<ParquetFile> {
        let columns = self.match_columns(metadata, wanted)?;
        let row_groups = metadata
            .metadata()
            .row_groups()
            .iter()
            .map(|group| row_group(group, &columns.projection, file_bytes));
        let row_groups =
            row_groups.collect::<Option<_>>().ok_or_else(|| damaged("a row group lies outside the file"))?;
        let missing = columns.given.iter().filter(|(_, position)| position.is_none());
        let missing_columns = missing.map(|(column, _)| column.name.clone()).collect();
        let mut file = ParquetFile { columns, row_groups, missing_columns, sieve: None };
        let Some(filter) = filter else { return Ok(file) };

        let tested =
            self.match_columns(metadata, &Vec::from_iter(filter.columns.iter().map(|&at| wanted[at])))?;
        if let Some(ranges) = &filter.ranges {
            for (group, is_possible) in file.row_groups.iter_mut().zip(possible_row_groups(&tested, ranges)?)
            {
                group.may_be_wanted = is_possible;
            }
        }
        let spares_columns = (1..file.columns.roots.len()).contains(&tested.roots.len());
        file.sieve = spares_columns.then(|| Sieve::new(tested, filter.rows.clone()));
        Ok(file)
    }

    fn match_columns(&self, metadata: &ArrowReaderMetadata, columns: &[ScanColumn]) -> Result<Arc<Columns>> {
        let names = metadata.schema().fields().iter().map(|field| field.name().as_str());
        let wanted = physical(columns).map(|position| &self.0.columns[position]);
        let found: Vec<_> = wanted
            .map(|column| (column, position_of(&column.name, &self.0.columns, names.clone())))
            .collect();
        let mut roots: Vec<_> = found.iter().filter_map(|(_, root)| *root).collect();
        roots.sort_unstable();
        roots.dedup();
        // A group with no leaves has no Arrow field, so the two schemas' positions may differ.
        let stored = metadata.parquet_schema().root_schema().get_fields().iter().enumerate();
        let is_wanted = |name: &str| roots.iter().any(|&root| metadata.schema().field(root).name() == name);
        let stored = stored.filter(|(_, field)| is_wanted(field.name())).map(|(position, _)| position);
        let projection = ProjectionMask::roots(metadata.parquet_schema(), stored);
        let columns = Columns {
            given: found
                .iter()
                .map(|&(column, root)| {
                    (column.clone(), root.and_then(|root| roots.binary_search(&root).ok()))
                })
                .collect(),
            conformer: Conformer {
                zone: self.0.zone.clone(),
                is_from_flink: metadata.parquet_schema().name() == "flink_schema",
                wants_exact_values: self.0.wants_exact_values,
            },
            batch_rows: self.0.batch_rows,
            projection,
            metadata: metadata.clone(),
            roots,
        };
        let decoded = metadata.schema().project(&columns.roots)?;
        columns.conform(&guarded(|| Ok::<_, Error>(RecordBatch::new_empty(Arc::new(decoded))))?)?;
        Ok(Arc::new(columns))
    }
}

fn decode_footer(footer: &[u8], with_statistics: bool) -> Result<ArrowReaderMetadata, ParquetError> {
    let schema = disguise_int96(&ParquetMetaDataReader::decode_schema(footer)?.root_schema_ptr())?;
    let options = ParquetMetaDataOptions::new()
        .with_schema(Arc::new(SchemaDescriptor::new(schema)))
        .with_column_stats_policy(if with_statistics {
            ParquetStatisticsPolicy::KeepAll
        } else {
            ParquetStatisticsPolicy::SkipAll
        });
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    for_arrow(metadata)
}

fn for_arrow(metadata: ParquetMetaData) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    ArrowReaderMetadata::try_new(Arc::new(metadata), options)
}

fn row_group(group: &RowGroupMetaData, projection: &ProjectionMask, file_bytes: u64) -> Option<RowGroup> {
    let (mut needed, mut bytes) = (Vec::new(), 0_u64);
    for (leaf, chunk) in group.columns().iter().enumerate() {
        let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
        let end =
            Some(start + u64::try_from(chunk.compressed_size()).ok()?).filter(|&end| end <= file_bytes)?;
        bytes += end - start;
        if projection.leaf_included(leaf) && start < end {
            needed.push(start..end);
        }
    }
    needed.sort_by_key(|range| range.start);
    needed.dedup_by(|next, joined| {
        let touches = next.start <= joined.end;
        joined.end = if touches { joined.end.max(next.end) } else { joined.end };
        touches
    });
    Some(RowGroup { rows: group.num_rows().try_into().ok()?, bytes, ranges: needed, may_be_wanted: true })
}

impl ParquetFile {
    /// All its columns, and whether Flink wrote it.
    pub(super) fn stored_schema(&self) -> (&arrow_schema::Schema, bool) {
        (self.columns.metadata.schema(), self.columns.conformer.is_from_flink)
    }

    pub fn row_groups(&self) -> &[RowGroup] {
        &self.row_groups
    }

    /// The wanted columns that the file lacks, which read as NULL.
    pub fn missing_columns(&self) -> &[String] {
        &self.missing_columns
    }

    /// The rows of a row group, but for the first `skip_rows` and perhaps for those that the filter refuses. `fetched`
    /// holds the bytes of each of its ranges. A batch's `end` counts rows of the group.
    pub fn read(
        &self,
        row_group: usize,
        skip_rows: u64,
        fetched: Vec<Bytes>,
    ) -> Result<impl Iterator<Item = Result<Decoded>> + Send + use<>> {
        let group = &self.row_groups[row_group];
        let pieces = Pieces {
            fetched: group.ranges.iter().map(|range| range.start).zip(fetched).collect(),
            ..Pieces::default()
        };
        let rest = skip_rows.min(group.rows) as usize..group.rows as usize;
        let few = self.sieve.as_ref().map(|sieve| sieve.few_rows(row_group, rest.clone(), &pieces));
        self.columns.decode(row_group, few.transpose()?.flatten().unwrap_or_else(|| vec![rest]), pieces)
    }
}

impl Columns {
    fn batch_rows_in(&self, row_group: usize) -> usize {
        let group = self.metadata.metadata().row_group(row_group);
        let chunks =
            group.columns().iter().enumerate().filter(|(leaf, _)| self.projection.leaf_included(*leaf));
        let bytes =
            chunks.map(|(_, chunk)| chunk.uncompressed_size().unsigned_abs()).fold(0, u64::saturating_add);
        let row_bytes = bytes / group.num_rows().unsigned_abs().max(1);
        ((BATCH_BYTES / row_bytes.max(1)) as usize).clamp(1, self.batch_rows)
    }

    /// `wanted` is in ascending order.
    pub fn decode(
        self: &Arc<Self>,
        row_group: usize,
        wanted: Vec<Range<usize>>,
        mut pieces: Pieces,
    ) -> Result<impl Iterator<Item = Result<Decoded>> + Send + use<>> {
        let (columns, rows) =
            (self.clone(), self.metadata.metadata().row_group(row_group).num_rows() as usize);
        let refusal = pieces.refusal.clone();
        let mut rows_left: usize = wanted.iter().map(Range::len).sum();
        let mut reader = guarded(|| {
            let (mut metadata, mut position) = (self.metadata.clone(), row_group);
            if let Some((inflater, group)) = Inflater::take_over(metadata.metadata().row_group(row_group))? {
                let file = metadata.metadata().file_metadata().clone();
                (metadata, position) = (for_arrow(ParquetMetaData::new(file, vec![group]))?, 0);
                pieces.inflater = Some(Arc::new(inflater));
            }
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pieces, metadata);
            if rows_left < rows {
                builder = builder
                    .with_row_selection(RowSelection::from_consecutive_ranges(wanted.iter().cloned(), rows));
            }
            builder
                .with_row_groups(vec![position])
                .with_projection(self.projection.clone())
                .with_batch_size(self.batch_rows_in(row_group))
                .build()
        })?;
        let mut numbers = wanted.into_iter().flatten();
        Ok(std::iter::from_fn(move || {
            // Taken, so that nothing follows an error.
            let expected = Some(std::mem::take(&mut rows_left)).filter(|&rows| rows > 0)?;
            let decoded = guarded(|| reader.next().transpose());
            Some(decoded.map_err(|error| refusal.get().cloned().unwrap_or(error)).and_then(|decoded| {
                let numbered =
                    decoded.and_then(|batch| Some((numbers.nth(batch.num_rows().checked_sub(1)?)?, batch)));
                let (last, decoded) =
                    numbered.ok_or_else(|| damaged("a row group's pages do not hold its number of rows"))?;
                let batch = columns.conform(&decoded)?;
                rows_left = expected - batch.rows();
                Ok(Decoded { batch, end: last as u64 + 1 })
            }))
        }))
    }

    fn conform(&self, decoded: &RecordBatch) -> Result<Batch> {
        let column = |(column, position): &(Field, Option<usize>)| match *position {
            Some(position) => self
                .conformer
                .conform(decoded.column(position), decoded.schema_ref().field(position), &column.ty.kind)
                .map_err(|error| error.within(format_args!("column `{}`", column.name))),
            None => Ok(new_null_array(&column.ty.arrow(), decoded.num_rows())),
        };
        Ok(Batch::new(self.given.iter().map(column).collect::<Result<_>>()?, decoded.num_rows()))
    }
}

pub(super) fn guarded<T, E: std::fmt::Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unless_it_panics(decode).ok_or_else(|| damaged("it contradicts itself"))?.map_err(damaged)
}

#[derive(Clone, Default)]
pub(super) struct Pieces {
    /// Each with its offset in the file, ascending.
    fetched: Vec<(u64, Bytes)>,
    /// Why a page was withheld. The crate keeps only the text of an error.
    refusal: Arc<OnceLock<Error>>,
    inflater: Option<Arc<Inflater>>,
}

impl Pieces {
    fn from(&self, offset: u64, least_bytes: usize) -> Result<Bytes, ParquetError> {
        let before = &self.fetched[..self.fetched.partition_point(|(start, _)| *start <= offset)];
        let piece = before.last().map(|(start, bytes)| ((offset - start) as usize, bytes));
        let piece = piece.filter(|(skipped, bytes)| skipped.saturating_add(least_bytes) <= bytes.len());
        piece
            .map(|(skipped, bytes)| bytes.slice(skipped..))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Pieces {
    fn len(&self) -> u64 {
        self.fetched.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

/// A page's header, checked when it is first read. The crate also opens one at a page's body, and then reads nothing.
pub(super) struct Header {
    rest: bytes::buf::Reader<Bytes>,
    /// Taken by the check.
    refusal: Option<Arc<OnceLock<Error>>>,
    offset: u64,
    inflater: Option<Arc<Inflater>>,
}

impl io::Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(refusal) = self.refusal.take() {
            let page = check_page(self.rest.get_ref())
                .map_err(|error| io::Error::other(refusal.get_or_init(|| error).to_string()))?;
            if let Some(inflater) = &self.inflater {
                inflater.note(self.offset, page);
            }
        }
        self.rest.read(buffer)
    }
}

impl ChunkReader for Pieces {
    type T = Header;

    /// The crate reads pages' headers in this way, and nothing else.
    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        let (refusal, inflater) = (Some(self.refusal.clone()), self.inflater.clone());
        Ok(Header { rest: self.from(start, 0)?.reader(), refusal, offset: start, inflater })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let stored = self.from(start, length)?.slice(..length);
        let Some(inflater) = &self.inflater else { return Ok(stored) };
        let refuse = |error| ParquetError::General(self.refusal.get_or_init(|| error).to_string());
        inflater.body(start, stored).map_err(refuse)
    }
}

#[test]
fn bytes_are_judged_as_a_header_only_if_they_are_read_as_one() {
    // A dictionary of 50 values in no bytes.
    let pieces = Pieces { fetched: vec![(0, Bytes::from_static(b"\x7c\x15\x64\0\0"))], ..Pieces::default() };
    let mut header = pieces.get_read(0).unwrap();
    assert!(pieces.refusal.get().is_none());
    assert!(
        io::Read::read(&mut header, &mut [0]).unwrap_err().to_string().contains("more values than bytes")
    );
}
