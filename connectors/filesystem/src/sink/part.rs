//! One hidden file that is being written.
//!
//! A file of lines can be cut at any checkpoint, so it simply grows. Parquet and Avro files cannot, and close at
//! each one. To compact them, the rows are encoded twice: into one large file that stays open, and into a small
//! piece for each checkpoint. The pieces are thrown away when the large file is committed, and shown in its place
//! if its writer dies first. So nothing is read back, and no row is ever visible twice.

use std::sync::atomic::{AtomicU64, Ordering};

use freshet_core::{Batch, Result};
use freshet_formats::Encoder;
use freshet_storage::{Prepared, StagedFile};

use super::FileSink;
use super::report::{PartReport, PartState};
use crate::folder::join;
use crate::part_name::PartName;

/// The rows from which the size of a file's lines is first judged.
const SAMPLE_ROWS: usize = 8;

/// Begins one subtask's files.
pub struct Opener {
    pub sink: FileSink,
    name: PartName,
    counter: AtomicU64,
}

impl Opener {
    pub fn new(sink: FileSink, name: PartName) -> Self {
        Self { sink, name, counter: AtomicU64::new(name.counter) }
    }

    fn open(&self, partition: &str) -> Result<EncodedFile> {
        let name = PartName { counter: self.counter.fetch_add(1, Ordering::Relaxed), ..self.name };
        let (folder, format) = (&self.sink.files.folder, &self.sink.files.format);
        let file = folder.store.stage(&folder.scattered(&join(partition, &name.to_string())))?;
        Ok(EncodedFile { encoder: format.encoder()?, file })
    }
}

pub struct Part {
    partition: String,
    whole: EncodedFile,
    piece: Option<EncodedFile>,
    pieces: Vec<Prepared>,
    rows: u64,
    /// How many row groups were ended early to save memory.
    pub early_row_groups: usize,
    pub opened_ms: i64,
    pub written_ms: i64,
    /// When the partition's commit delay began.
    pub since_ms: i64,
}

impl Part {
    pub fn open(opener: &Opener, partition: &str, now_ms: i64) -> Result<Self> {
        let FileSink { files, options, .. } = &opener.sink;
        let since_ms =
            options.success.as_ref().map(|success| success.since_ms(&files.partitioning, partition, now_ms));
        Ok(Self {
            since_ms: since_ms.transpose()?.unwrap_or(now_ms),
            partition: partition.to_owned(),
            whole: opener.open(partition)?,
            piece: None,
            pieces: Vec::new(),
            rows: 0,
            early_row_groups: 0,
            opened_ms: now_ms,
            written_ms: now_ms,
        })
    }

    /// Writes the first rows of `batch`, about as many as the file has room for, and says how many.
    pub async fn write(&mut self, opener: &Opener, batch: &Batch) -> Result<usize> {
        let (limit, size) = (opener.sink.options.file_bytes, self.whole.file.size());
        if opener.sink.files.format.is_appendable() {
            let row_bytes = size.checked_div(self.rows).map(|bytes| bytes.max(1));
            let room =
                row_bytes.map_or(SAMPLE_ROWS, |bytes| (limit.saturating_sub(size) / bytes + 1) as usize);
            let batch = batch.slice(0, room.min(batch.rows()));
            self.whole.write(&batch, (row_bytes.unwrap_or(0) as usize + 8) * batch.rows()).await?;
            self.rows += batch.rows() as u64;
            return Ok(batch.rows());
        }
        self.whole.write(batch, 0).await?;
        // The size of buffered rows is known only once they are out. The floor keeps the last row group large.
        if self.whole.encoder.buffered_bytes() as u64 >= limit.saturating_sub(size).max(limit / 8) {
            self.whole.flush().await?;
        }
        if opener.sink.options.compacts && !self.is_full(limit) {
            let piece = match &mut self.piece {
                Some(piece) => piece,
                none => none.insert(opener.open(&self.partition)?),
            };
            piece.write(batch, 0).await?;
        }
        Ok(batch.rows())
    }

    pub fn is_full(&self, limit_bytes: u64) -> bool {
        self.whole.file.size() >= limit_bytes || self.whole.file.is_full()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.piece.iter().chain([&self.whole]).map(|file| file.encoder.buffered_bytes()).sum()
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.early_row_groups += 1;
        for file in self.piece.iter_mut().chain([&mut self.whole]) {
            file.flush().await?;
        }
        Ok(())
    }

    /// Makes the rows so far durable, and stays open.
    pub async fn checkpoint(&mut self) -> Result<PartReport> {
        if let Some(piece) = self.piece.take() {
            self.pieces.push(piece.close().await?);
        }
        let state = if self.pieces.is_empty() {
            PartState::Growing(self.whole.file.checkpoint().await?)
        } else {
            PartState::Compacting { pieces: self.pieces.clone() }
        };
        Ok(PartReport { partition: self.partition.clone(), since_ms: self.since_ms, state })
    }

    pub async fn close(self) -> Result<PartReport> {
        if let Some(piece) = self.piece {
            piece.file.discard().await?;
        }
        let state = PartState::Closed { file: self.whole.close().await?, pieces: self.pieces };
        Ok(PartReport { partition: self.partition, since_ms: self.since_ms, state })
    }
}

struct EncodedFile {
    encoder: Box<dyn Encoder>,
    file: StagedFile,
}

impl EncodedFile {
    async fn write(&mut self, batch: &Batch, expected_bytes: usize) -> Result<()> {
        append(&mut self.file, expected_bytes, |out| self.encoder.write(batch, out)).await
    }

    async fn flush(&mut self) -> Result<()> {
        append(&mut self.file, 0, |out| self.encoder.flush(out)).await
    }

    async fn close(mut self) -> Result<Prepared> {
        append(&mut self.file, 0, |out| self.encoder.finish(out)).await?;
        self.file.close().await
    }
}

async fn append(
    file: &mut StagedFile,
    capacity: usize,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut out = Vec::with_capacity(capacity);
    encode(&mut out)?;
    if out.is_empty() { Ok(()) } else { file.append(out.into()).await }
}
