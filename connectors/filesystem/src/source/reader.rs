//! Reads one split, whatever its format.

use std::sync::Arc;

use freshet_core::connector::Chunk;
use freshet_core::{Batch, Blame, Result};
use freshet_formats::{Decoded, Layout};

use super::columns::{FILE_NAME, FileColumns, Projection};
use super::feed::Feed;
use super::open_file::OpenFile;
use super::parquet::RowGroups;
use super::position::Position;
use super::{avro, lines};
use crate::table::Files;

pub struct SplitReader {
    file: OpenFile,
    position: Position,
    records: Records,
    columns: FileColumns,
}

enum Records {
    Lines(Feed),
    Avro(Feed),
    Parquet(Box<RowGroups>),
}

impl SplitReader {
    pub async fn open(files: &Files, projection: Arc<Projection>, position: &[u8]) -> Result<Self> {
        let position = Position::decode(position)?;
        let mut file = OpenFile::new(&files.folder.store, &position.file);
        file.check_unchanged().await?;
        let decoded = &projection.decoded;
        let (may_lack_name, records) = match files.format.layout() {
            Layout::Lines(format) => (
                has_named_fields(files),
                Records::Lines(lines::open(format, &file, &position, decoded).await?),
            ),
            Layout::Avro(format) => {
                let header = avro::header(format, &mut file, decoded).await?;
                (
                    lacks_name(header.missing_columns()),
                    Records::Avro(avro::open(&header, &file, &position).await?),
                )
            }
            Layout::Parquet(format) => {
                let groups = RowGroups::open(format, file.clone(), &position, decoded).await?;
                (lacks_name(groups.missing_columns()), Records::Parquet(Box::new(groups)))
            }
        };
        let columns = projection.for_file(files, &position.file, may_lack_name)?;
        Ok(Self { file, position, records, columns })
    }

    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        let next = self.decode().await;
        if !matches!(next, Ok(Some(_))) {
            // A file that changed under the reader explains a bad record, and spoils good ones.
            self.file.check_unchanged().await?;
        }
        let Some((batch, next)) = next? else { return Ok(None) };
        self.position.next = Some(next);
        Ok(Some(Chunk { batch: self.columns.complete(&batch)?, position: self.position.encode()? }))
    }

    async fn decode(&mut self) -> Result<Option<(Batch, u64)>> {
        let file = &self.file;
        let decoded = match &mut self.records {
            Records::Parquet(groups) => return groups.next().await,
            Records::Avro(feed) => feed.next().await?.map_err(|bad| {
                bad.error.within(format_args!("{}, in the block at byte {}", file.url(), bad.offset))
            })?,
            Records::Lines(feed) => match feed.next().await? {
                Ok(decoded) => decoded,
                Err(bad) => return Err(lines::locate(file, bad).await?),
            },
        };
        Ok(decoded.map(|Decoded { batch, end }| (batch, end)))
    }

    /// A peek stops anywhere, even within a compressed stream, so it cannot judge the data. It leaves the
    /// file's faults for the read to report.
    pub async fn peek(files: &Files, projection: Arc<Projection>, position: &[u8]) -> Result<Option<Batch>> {
        match first_rows(files, &projection, &Position::decode(position)?).await {
            Err(error) if error.blame() == Blame::User => Ok(None),
            outcome => outcome,
        }
    }
}

async fn first_rows(files: &Files, projection: &Projection, position: &Position) -> Result<Option<Batch>> {
    let mut file = OpenFile::new(&files.folder.store, &position.file);
    let decoded = &projection.decoded;
    let first_of = async |mut feed: Feed| Ok(feed.next().await?.ok().flatten().map(|decoded| decoded.batch));
    let (may_lack_name, batch): (_, Result<_>) = match files.format.layout() {
        Layout::Lines(format) => {
            let Some(feed) = lines::glance(format, &mut file, position, decoded).await? else {
                return Ok(None);
            };
            (has_named_fields(files), first_of(feed).await)
        }
        Layout::Avro(format) => {
            let header = avro::header(format, &mut file, decoded).await?;
            (
                lacks_name(header.missing_columns()),
                first_of(avro::glance(&header, &file, position).await?).await,
            )
        }
        Layout::Parquet(format) => {
            let groups = RowGroups::open(format, file, position, decoded).await?;
            (lacks_name(groups.missing_columns()), groups.peek().await)
        }
    };
    batch?
        .map(|batch| projection.for_file(files, &position.file, may_lack_name)?.complete(&batch))
        .transpose()
}

/// Whether a record may simply leave a field out.
fn has_named_fields(files: &Files) -> bool {
    files.format.name().ends_with("json")
}

fn lacks_name(missing_columns: &[String]) -> bool {
    missing_columns.iter().any(|column| column == FILE_NAME)
}
