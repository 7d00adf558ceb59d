//! Reading a Parquet file from the pieces of it that the caller fetches.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{RecordBatch, new_null_array};
use bytes::{Buf, Bytes};
use freshet_core::connector::ScanColumn;
use freshet_core::{Batch, Error, Field, Result, unless_it_panics};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::SchemaDescriptor;

use super::claims::{check_footer, check_page};
use super::conform::Conformer;
use super::schema::disguise_int96;
use super::{Parquet, damaged};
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

/// A file whose columns have been matched with a projection. Cheap to clone.
#[derive(Clone)]
pub struct ParquetFile(Arc<Opened>);

struct Opened {
    metadata: ArrowReaderMetadata,
    projection: ProjectionMask,
    /// Each column to give, with its position among those decoded.
    columns: Vec<(Field, Option<usize>)>,
    conformer: Conformer,
    batch_rows: usize,
    row_groups: Vec<RowGroup>,
    missing_columns: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct RowGroup {
    pub rows: u64,
    /// The stored size of all its columns.
    pub bytes: u64,
    /// What the projection needs of the file, ascending, with neighbours joined.
    pub ranges: Vec<Range<u64>>,
    /// The size of that once it is decompressed.
    plain_bytes: u64,
}

impl Parquet {
    /// Reads the footer from `tail`, the last bytes of the file; 64 KiB mostly suffice. Fails if a column's type
    /// cannot be widened to the table's.
    pub fn open(&self, tail: &[u8], file_bytes: u64, columns: &[ScanColumn]) -> Result<Footer> {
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
                self.match_columns(guarded(|| decode_footer(footer))?, file_bytes, columns).map(Footer::Read)
            }
        }
    }

    fn match_columns(
        &self,
        metadata: ArrowReaderMetadata,
        file_bytes: u64,
        columns: &[ScanColumn],
    ) -> Result<ParquetFile> {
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
        let row_groups =
            metadata.metadata().row_groups().iter().map(|group| row_group(group, &projection, file_bytes));
        let opened = Opened {
            row_groups: row_groups
                .collect::<Option<_>>()
                .ok_or_else(|| damaged("a row group lies outside the file"))?,
            missing_columns: found
                .iter()
                .filter(|(_, root)| root.is_none())
                .map(|(column, _)| column.name.clone())
                .collect(),
            columns: found
                .iter()
                .map(|&(column, root)| {
                    (column.clone(), root.and_then(|root| roots.binary_search(&root).ok()))
                })
                .collect(),
            conformer: Conformer {
                zone: self.0.zone.clone(),
                is_from_flink: metadata.parquet_schema().name() == "flink_schema",
            },
            batch_rows: self.0.batch_rows,
            projection,
            metadata,
        };
        let decoded = opened.metadata.schema().project(&roots)?;
        opened.conform(&guarded(|| Ok::<_, Error>(RecordBatch::new_empty(Arc::new(decoded))))?)?;
        Ok(ParquetFile(Arc::new(opened)))
    }
}

fn decode_footer(footer: &[u8]) -> Result<ArrowReaderMetadata, ParquetError> {
    let schema = disguise_int96(&ParquetMetaDataReader::decode_schema(footer)?.root_schema_ptr())?;
    let options = ParquetMetaDataOptions::new()
        .with_schema(Arc::new(SchemaDescriptor::new(schema)))
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    ArrowReaderMetadata::try_new(Arc::new(metadata), options)
}

fn row_group(group: &RowGroupMetaData, projection: &ProjectionMask, file_bytes: u64) -> Option<RowGroup> {
    let (mut needed, mut bytes, mut plain_bytes) = (Vec::new(), 0_u64, 0_u64);
    for (leaf, chunk) in group.columns().iter().enumerate() {
        let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
        let end =
            Some(start + u64::try_from(chunk.compressed_size()).ok()?).filter(|&end| end <= file_bytes)?;
        bytes += end - start;
        if projection.leaf_included(leaf) && start < end {
            needed.push(start..end);
            plain_bytes = plain_bytes.saturating_add(chunk.uncompressed_size().unsigned_abs());
        }
    }
    needed.sort_by_key(|range| range.start);
    needed.dedup_by(|next, joined| {
        let touches = next.start <= joined.end;
        joined.end = if touches { joined.end.max(next.end) } else { joined.end };
        touches
    });
    Some(RowGroup { rows: group.num_rows().try_into().ok()?, bytes, ranges: needed, plain_bytes })
}

impl ParquetFile {
    /// All its columns, and whether Flink wrote it.
    pub(super) fn stored_schema(&self) -> (&arrow_schema::Schema, bool) {
        (self.0.metadata.schema(), self.0.conformer.is_from_flink)
    }

    pub fn row_groups(&self) -> &[RowGroup] {
        &self.0.row_groups
    }

    /// The wanted columns that the file lacks, which read as NULL.
    pub fn missing_columns(&self) -> &[String] {
        &self.0.missing_columns
    }

    /// The rows of a row group, but for the first `skip_rows`. `fetched` holds the bytes of each of its ranges.
    pub fn read(
        &self,
        row_group: usize,
        skip_rows: u64,
        fetched: Vec<Bytes>,
    ) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        let (file, group) = (self.0.clone(), &self.0.row_groups[row_group]);
        let refusal = Arc::new(OnceLock::new());
        let pieces = Pieces {
            fetched: group.ranges.iter().map(|range| range.start).zip(fetched).collect(),
            refusal: refusal.clone(),
        };
        let rows_that_fit = BATCH_BYTES / (group.plain_bytes / group.rows.max(1)).max(1);
        let mut reader = guarded(|| {
            let mut builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(pieces, file.metadata.clone());
            if skip_rows > 0 {
                builder = builder.with_offset(skip_rows as usize);
            }
            builder
                .with_row_groups(vec![row_group])
                .with_projection(file.projection.clone())
                .with_batch_size((rows_that_fit as usize).clamp(1, file.batch_rows))
                .build()
        })?;
        let mut rows_left = group.rows.saturating_sub(skip_rows);
        Ok(std::iter::from_fn(move || {
            // Taken, so that nothing follows an error.
            let expected = Some(std::mem::take(&mut rows_left)).filter(|&rows| rows > 0)?;
            let decoded = guarded(|| reader.next().transpose());
            Some(decoded.map_err(|error| refusal.get().cloned().unwrap_or(error)).and_then(|decoded| {
                let decoded = decoded.filter(|decoded| decoded.num_rows() as u64 <= expected);
                let batch = file.conform(
                    &decoded.ok_or_else(|| damaged("a row group's pages do not hold its number of rows"))?,
                )?;
                rows_left = expected - batch.rows() as u64;
                Ok(batch)
            }))
        }))
    }
}

impl Opened {
    fn conform(&self, decoded: &RecordBatch) -> Result<Batch> {
        let column = |(column, position): &(Field, Option<usize>)| match *position {
            Some(position) => self
                .conformer
                .conform(decoded.column(position), decoded.schema_ref().field(position), &column.ty.kind)
                .map_err(|error| error.within(format_args!("column `{}`", column.name))),
            None => Ok(new_null_array(&column.ty.arrow(), decoded.num_rows())),
        };
        Ok(Batch::new(self.columns.iter().map(column).collect::<Result<_>>()?, decoded.num_rows()))
    }
}

fn guarded<T, E: std::fmt::Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    unless_it_panics(decode).ok_or_else(|| damaged("it contradicts itself"))?.map_err(damaged)
}

struct Pieces {
    /// Each with its offset in the file, ascending.
    fetched: Vec<(u64, Bytes)>,
    /// Why a page was withheld. The crate keeps only the text of an error.
    refusal: Arc<OnceLock<Error>>,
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

impl ChunkReader for Pieces {
    type T = bytes::buf::Reader<Bytes>;

    /// The crate reads pages' headers in this way, and nothing else.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let page = self.from(start, 0)?;
        check_page(&page)
            .map_err(|error| ParquetError::General(self.refusal.get_or_init(|| error).to_string()))?;
        Ok(page.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length)?.slice(..length))
    }
}
