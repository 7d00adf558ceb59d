//! Reads what a tunnel would deliver, for a bare query, without moving it.
//!
//! A tunnel opens later channels only for a reader that commits. So the stored rows come from its open channels,
//! and the changes from the table's log itself, which names each shard's parents.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use freshet_core::{Batch, Result};
use futures::future::{ready, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use tablestore_client::tunnel::{ChannelStatus, ChannelType, Stage, TunnelState};

use super::Shared;
use super::directory::{EAGER_INTERVAL, LISTING_LIFE};
use super::progress::unconsumed_since;
use super::reader::{Chunks, Feed, follow, in_background};
use crate::remote::fault;

const SAMPLE_WAIT: Duration = Duration::from_secs(3);

pub async fn look(shared: Arc<Shared>, chunks: Chunks) -> Result<()> {
    let (shared, chunks) = (&*shared, &chunks);
    let directory = shared.directory().await?;
    let state = directory.state();
    if is_consumed(&state) {
        shared.progress.note_partly_consumed(&shared.name());
    }
    if state.stage != Stage::Stream {
        let stored = state.channels.iter().filter(|channel| channel.channel_type == ChannelType::BaseData);
        let read = async |id| {
            follow(shared, Feed::Channel(id), directory.tunnel.committed(id).await.map_err(fault)?, chunks)
                .await
        };
        try_join_all(stored.map(|channel| read(&channel.id)).collect::<Vec<_>>()).await?;
    }
    match shared.log().await? {
        Some(log) => follow_log(shared, log.stream_id(), unconsumed_since(&state), chunks).await,
        None => Ok(()),
    }
}

pub fn is_consumed(state: &TunnelState) -> bool {
    state.channels.iter().any(|each| each.committed_records > 0 || each.status == ChannelStatus::Terminated)
}

/// The first rows that a look gives, if any are waiting.
pub async fn first_rows(shared: Arc<Shared>) -> Result<Option<Batch>> {
    let mut chunks =
        in_background(|chunks| look(shared, chunks)).try_filter(|chunk| ready(!chunk.batch.is_empty()));
    let first = tokio::time::timeout(SAMPLE_WAIT, chunks.try_next()).await.unwrap_or(Ok(None))?;
    Ok(first.map(|chunk| chunk.batch))
}

async fn follow_log(
    shared: &Shared,
    stream_id: &str,
    since: Option<Timestamp>,
    chunks: &Chunks,
) -> Result<()> {
    let client = shared.remote.client().await?;
    let (mut started, mut finished, mut reading) = (HashSet::new(), HashSet::new(), FuturesUnordered::new());
    loop {
        let shards = client.shards(stream_id).await.map_err(fault)?;
        let unread: HashSet<_> =
            shards.iter().map(|shard| &shard.id).filter(|&id| !finished.contains(id)).collect();
        for shard in &shards {
            if !shard.parents.iter().any(|parent| unread.contains(parent)) && started.insert(shard.id.clone())
            {
                let id = shard.id.clone();
                reading.push(async move {
                    let start = client.shard_start(stream_id, &id, since).await.map_err(fault)?;
                    follow(shared, Feed::Shard(&id), start, chunks).await.map(|()| id)
                });
            }
        }
        // Children may be listed a little after their parent has ended, so the list is also asked for now and then.
        if let Ok(Some(ended)) = tokio::time::timeout(LISTING_LIFE, reading.next()).await {
            finished.insert(ended?);
        } else if reading.is_empty() {
            tokio::time::sleep(EAGER_INTERVAL).await;
        }
    }
}
