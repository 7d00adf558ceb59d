//! Reads a range of a Parquet file: the row groups whose middle rows lie that far through the file's rows.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use freshet_core::connector::{RowFilter, ScanColumn};
use freshet_core::{Batch, Error, Result};
use freshet_formats::{Decoded, Footer, Parquet, ParquetFile};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use super::allowance::Allowance;
use super::columns::Projection;
use super::open_file::{GLANCE_BYTES, OpenFile};
use super::position::Position;

/// Column chunks this close are fetched together, up to the size of a request.
const GAP_BYTES: u64 = 64 << 10;
const REQUEST_BYTES: u64 = 8 << 20;
const CONCURRENT_REQUESTS: usize = 8;
/// A peek reads this much of each column chunk: a dictionary and a first page, as common writers size them.
const PEEK_CHUNK_BYTES: u64 = 2304 << 10;
/// Beyond this in all, it would be no small read.
const PEEK_BYTES: u64 = 16 << 20;

pub struct RowGroups {
    file: OpenFile,
    footer: ParquetFile,
    /// The row groups not yet begun, and the number of each one's first row.
    pending: VecDeque<(usize, u64)>,
    allowance: Allowance,
    /// A remote row group is fetched while the one before it is decoded, if the allowance has room.
    prefetch: Option<AbortOnDropHandle<Result<Fetched>>>,
    batches: Option<(Batches, OwnedSemaphorePermit)>,
    /// The first row of the group that is being decoded.
    first_row: u64,
    next_row: u64,
    /// Those of the groups that were left to read when it was opened.
    pub rows: Range<u64>,
}

type Batches = Box<dyn Iterator<Item = Result<Decoded>> + Send>;
type Fetched = (Vec<Bytes>, OwnedSemaphorePermit);

pub async fn footer(
    parquet: &Parquet,
    file: &OpenFile,
    columns: &[ScanColumn],
    filter: Option<&RowFilter>,
) -> Result<ParquetFile> {
    let (size, mut length) = (file.info.size, GLANCE_BYTES);
    loop {
        let tail = file.read(size.saturating_sub(length)..size).await?;
        match parquet.open(&tail, size, columns, filter).map_err(|error| error.within(file.url()))? {
            Footer::Read(footer) => return Ok(footer),
            Footer::Longer(longer) => length = longer,
        }
    }
}

impl RowGroups {
    pub async fn open(
        parquet: &Parquet,
        mut file: OpenFile,
        position: &Position,
        projection: &Projection,
        allowance: Allowance,
    ) -> Result<Self> {
        file.hold_if_small().await?;
        let footer = footer(parquet, &file, &projection.decoded, projection.filter.as_ref()).await?;
        let rows: Vec<_> = footer.row_groups().iter().map(|group| group.rows).collect();
        let mut pending = owned(&rows, position);
        let start = pending.front().map_or(0, |&(_, first_row)| first_row);
        let end = pending.back().map_or(0, |&(group, first_row)| first_row.saturating_add(rows[group]));
        pending.retain(|&(group, _)| footer.row_groups()[group].may_be_wanted);
        Ok(Self {
            rows: start..end,
            file,
            footer,
            pending,
            allowance,
            prefetch: None,
            batches: None,
            first_row: 0,
            next_row: position.next.unwrap_or(0),
        })
    }

    pub fn missing_columns(&self) -> &[String] {
        self.footer.missing_columns()
    }

    /// A batch, and the number of the row after it.
    pub async fn next(&mut self) -> Result<Option<(Batch, u64)>> {
        loop {
            if let Some(batch) = self.batches.as_mut().and_then(|(batches, _)| batches.next()) {
                let Decoded { batch, end } = batch.map_err(|error| self.locate(error))?;
                self.next_row = self.first_row + end;
                return Ok(Some((batch, self.next_row)));
            }
            let has_begun = self.batches.take().is_some();
            let Some((group, first_row)) = self.pending.pop_front() else { return Ok(None) };
            if has_begun && self.next_row <= self.first_row {
                // Local reads never wait, and a long stretch with no wanted row must not keep barriers out.
                tokio::task::yield_now().await;
            }
            let (chunks, room) = match self.prefetch.take() {
                Some(task) => task.await.map_err(|error| Error::internal(error.to_string()))??,
                None => self.fetch_group(group).await?,
            };
            self.start_prefetch();
            (self.first_row, self.next_row) = (first_row, self.next_row.max(first_row));
            let batches = self.footer.read(group, self.next_row - first_row, chunks);
            self.batches = Some((Box::new(batches.map_err(|error| self.locate(error))?), room));
        }
    }

    /// The next batch, if the heads of the column chunks hold it.
    pub async fn peek(self) -> Result<Option<Batch>> {
        let Some(&(group, first_row)) = self.pending.front() else { return Ok(None) };
        let head = |range: Range<u64>| range.start..range.end.min(range.start + PEEK_CHUNK_BYTES);
        let heads: Vec<_> = self.ranges(group).into_iter().map(head).collect();
        if length(&heads) > PEEK_BYTES {
            return Ok(None);
        }
        let heads = fetch(self.file, heads).await?;
        let batches = self.footer.read(group, self.next_row.saturating_sub(first_row), heads);
        Ok(batches.ok().and_then(|mut batches| batches.next()?.ok()).map(|decoded| decoded.batch))
    }

    fn ranges(&self, group: usize) -> Vec<Range<u64>> {
        self.footer.row_groups()[group].ranges.clone()
    }

    fn fetch_group(&self, group: usize) -> impl Future<Output = Result<Fetched>> + use<> {
        let (file, ranges, allowance) = (self.file.clone(), self.ranges(group), self.allowance.clone());
        async move {
            let room = allowance.take(length(&ranges)).await;
            Ok((fetch(file, ranges).await?, room))
        }
    }

    fn start_prefetch(&mut self) {
        let next = self.pending.front().filter(|_| self.file.store.local_path().is_none());
        self.prefetch = next.map(|&(group, _)| AbortOnDropHandle::new(tokio::spawn(self.fetch_group(group))));
    }

    fn locate(&self, error: Error) -> Error {
        error.within(format_args!("{}, at or after row {}", self.file.url(), self.next_row + 1))
    }
}

/// The row groups that belong to the position's range and have rows left, each with its first row.
fn owned(rows: &[u64], position: &Position) -> VecDeque<(usize, u64)> {
    let total: u128 = rows.iter().copied().map(u128::from).sum();
    let (mut owned, mut first_row) = (VecDeque::new(), 0_u64);
    for (group, &rows) in rows.iter().enumerate().filter(|(_, rows)| **rows > 0) {
        let middle = u128::from(first_row.saturating_add(rows / 2)) * u128::from(position.file.size) / total;
        let end_row = first_row.saturating_add(rows);
        if position.range.contains(&(middle as u64)) && position.next.is_none_or(|next| next < end_row) {
            owned.push_back((group, first_row));
        }
        first_row = end_row;
    }
    owned
}

fn length(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// The bytes of each range.
async fn fetch(file: OpenFile, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    let mut requests: Vec<(Range<u64>, Vec<Range<u64>>)> = Vec::new();
    for range in ranges {
        match requests.last_mut() {
            Some((span, parts))
                if (span.end..=span.end + GAP_BYTES).contains(&range.start)
                    && range.end - span.start <= REQUEST_BYTES =>
            {
                span.end = range.end;
                parts.push(range);
            }
            _ => requests.push((range.clone(), vec![range])),
        }
    }
    let file = &file;
    let fetched = stream::iter(requests).map(|(span, parts)| async move {
        let bytes = file.read(span.clone()).await?;
        let within = |offset: u64| bytes.len().min((offset - span.start) as usize);
        Ok::<_, Error>(
            parts.iter().map(|part| bytes.slice(within(part.start)..within(part.end))).collect::<Vec<_>>(),
        )
    });
    fetched.buffered(CONCURRENT_REQUESTS).try_concat().await
}
