//! Reads one channel or shard, a batch ahead of the job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_core::connector::{Chunk, ChunkStream, Split};
use freshet_core::{BATCH_ROWS, Error, Result};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tablestore_client::Row;
use tablestore_client::proto::TunnelType;
use tablestore_client::tunnel::{Page, Position, Record};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Shared;
use super::bookmark::Bookmark;

/// A batch takes no further page once it holds this much.
const BATCH_BYTES: usize = 1 << 20;
/// The pause between reads of a quiet channel doubles from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(500));

pub type Chunks = mpsc::Sender<Chunk>;

#[derive(Clone, Copy)]
pub enum Feed<'a> {
    Channel(&'a str),
    Shard(&'a str),
}

/// Runs `work` as a task from the first poll on, so that a job which stops polling leaves no request half done and
/// no lock held.
pub async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    task.await.unwrap_or_else(|panic| Err(Error::internal(panic.to_string())))
}

/// The chunks that `read` sends, and its failure.
pub fn in_background<F>(read: impl FnOnce(Chunks) -> F) -> ChunkStream
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(1);
    let failure = stream::once(detached(read(sender))).filter_map(|outcome| async { outcome.err().map(Err) });
    stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok), failure).boxed()
}

/// Reads a job's channel from its split's position.
///
/// A channel that may have successors stays open after its last row, so that it holds event time back for them.
pub async fn consume(shared: Arc<Shared>, split: Split, chunks: Chunks) -> Result<()> {
    let bookmark = Bookmark::decode(&split.position)?;
    let directory = shared.directory().await?;
    directory.check(&split.id, &bookmark).await?;
    if bookmark.found_consumed_by.is_some() {
        shared.progress.note_partly_consumed(&shared.name());
    }
    follow(&shared, Feed::Channel(&split.id), bookmark.position(), &chunks).await?;
    let had_ended = bookmark.found_consumed_by.is_some() && bookmark.position() == Position::Finished;
    if !had_ended && directory.tunnel.tunnel_type() != TunnelType::BaseData {
        directory.handed_over(&split.id).await;
    }
    Ok(())
}

/// Reads to the feed's end, or until nobody listens.
pub async fn follow(shared: &Shared, feed: Feed<'_>, mut position: Position, chunks: &Chunks) -> Result<()> {
    let (Feed::Channel(id) | Feed::Shard(id)) = feed;
    let tunnel_id = shared.directory().await?.tunnel.id();
    let mut pause = PAUSES.0;
    while position != Position::Finished {
        let Ok(place) = chunks.reserve().await else { break };
        let asked_at = Timestamp::now();
        let Page { records, next, has_more } = gather(shared, feed, &position).await?;
        let batch = shared.decoder.decode(&records, &shared.remote).await?;
        position = next;
        if let Some(time) = if has_more { records.last().and_then(time_of) } else { Some(asked_at) } {
            shared.progress.advance(id, time);
        }
        // A chunk of no rows says that the channel has caught up.
        if !batch.is_empty() || !has_more {
            place.send(Chunk {
                batch,
                position: Bookmark::new(tunnel_id, &position).encode()?,
                share_read: None,
            });
        }
        if !has_more && position != Position::Finished {
            pause = if records.is_empty() { (pause * 2).min(PAUSES.1) } else { PAUSES.0 };
            tokio::time::sleep(pause).await;
        }
    }
    shared.progress.finish(id);
    Ok(())
}

/// Whole pages as one, since a position can be stored only between pages.
async fn gather(shared: &Shared, feed: Feed<'_>, position: &Position) -> Result<Page> {
    let began = Instant::now();
    let mut gathered = Page { records: Vec::new(), next: position.clone(), has_more: true };
    let mut bytes = 0;
    loop {
        let page = match feed {
            Feed::Channel(id) => {
                shared.remote.in_turn(shared.directory().await?.tunnel.read(id, &gathered.next)).await
            }
            Feed::Shard(_) => {
                shared.remote.in_turn(shared.remote.client().await?.read_shard(&gathered.next)).await
            }
        }?;
        bytes += page.records.iter().map(|record| record.row.len()).sum::<usize>();
        gathered.records.extend(page.records);
        (gathered.next, gathered.has_more) = (page.next, page.has_more);
        let is_full = gathered.records.len() >= BATCH_ROWS || bytes >= BATCH_BYTES;
        if is_full || !gathered.has_more || began.elapsed() >= shared.declared.source.turn {
            return Ok(gathered);
        }
    }
}

fn time_of(record: &Record) -> Option<Timestamp> {
    let sequence = Row::decode(&record.row).ok()?.sequence.filter(|sequence| sequence.time_us > 0)?;
    Timestamp::from_microsecond(sequence.time_us).ok()
}
