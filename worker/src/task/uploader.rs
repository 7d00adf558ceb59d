//! Stores a task's snapshots in the background, in order, while the task goes on.

use std::sync::Arc;

use bytes::Bytes;
use freshet_core::{Error, Result, Watermark};
use freshet_job::checkpoint_span;
use freshet_operators::tiered::KeyedSnapshot;
use freshet_proto::internal::barrier::Kind;
use freshet_proto::internal::subtask_state::State;
use freshet_proto::internal::{Barrier, EnumeratorState, KeyedState, SinkState, SourceState, SubtaskState};
use futures::future::try_join_all;
use prost::Message;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::enumerator::{EnumeratorSnapshot, FinishedSplitFiles};
use super::{Context, KeyedStateFiles, TaskEvent};
use crate::budget::Claim;
use crate::disk::AttemptDisk;

/// One node's state at a barrier.
pub struct Snapshot {
    pub node: String,
    pub label: String,
    pub part: Part,
}

pub enum Part {
    Source(SourceState),
    Enumerator(EnumeratorSnapshot, FinishedSplitFiles),
    Keyed {
        state: KeyedSnapshot,
        files: KeyedStateFiles,
        watermark: Watermark,
        shares_inputs: bool,
        late_rows: u64,
    },
    Sink(Vec<Bytes>),
}

pub struct Uploader {
    queue: mpsc::UnboundedSender<(u64, Vec<Snapshot>)>,
    background: AbortHandle,
    /// The memory of the snapshots that have not been stored yet.
    copies: Arc<Claim>,
    context: Context,
}

impl Uploader {
    /// Also gives a future that keeps the uploads going, and ends only if one fails.
    pub fn start(context: Context) -> (Self, impl Future<Output = Error>) {
        let (queue, mut queued) = mpsc::unbounded_channel::<(u64, Vec<Snapshot>)>();
        let (shared, copies) = (context.clone(), Arc::new(context.memory.claim("a checkpoint")));
        let uploading = copies.clone();
        let upload_each = async move {
            while let Some((checkpoint, snapshots)) = queued.recv().await {
                let bytes = copied_bytes(&snapshots);
                store(checkpoint, snapshots, &shared).await?;
                uploading.release(bytes);
            }
            Ok(())
        };
        let uploads = AbortOnDropHandle::new(tokio::spawn(upload_each.in_current_span()));
        let uploader = Self { queue, background: uploads.abort_handle(), copies, context };
        let failure = async {
            match uploads.await {
                Ok(Err(error)) => error,
                Err(error) if error.is_panic() => Error::internal(error.to_string()),
                _ => std::future::pending().await,
            }
        };
        (uploader, failure)
    }

    pub async fn store(&mut self, barrier: Barrier, mut snapshots: Vec<Snapshot>) -> Result<()> {
        if barrier.kind() != Kind::Last {
            self.copies.add(copied_bytes(&snapshots));
            _ = self.queue.send((barrier.checkpoint, snapshots));
            return Ok(());
        }
        // Nothing will be read or computed again, so state still on its way is abandoned.
        self.background.abort();
        snapshots.retain(|snapshot| matches!(snapshot.part, Part::Sink(_)));
        store(barrier.checkpoint, snapshots, &self.context).await
    }
}

fn copied_bytes(snapshots: &[Snapshot]) -> usize {
    let bytes = |snapshot: &Snapshot| match &snapshot.part {
        Part::Keyed { state, .. } => state.changes.iter().map(|(_, changes)| changes.copied_bytes()).sum(),
        Part::Source(_) | Part::Enumerator(..) | Part::Sink(_) => 0,
    };
    snapshots.iter().map(bytes).sum()
}

async fn store(checkpoint: u64, snapshots: Vec<Snapshot>, context: &Context) -> Result<()> {
    let states = try_join_all(snapshots.into_iter().map(|snapshot| store_one(snapshot, context)));
    let states = states.instrument(checkpoint_span(checkpoint)).await?;
    _ = context.events.send(TaskEvent::Stored { checkpoint, states });
    Ok(())
}

async fn store_one(Snapshot { node, label, part }: Snapshot, context: &Context) -> Result<SubtaskState> {
    let blob = |content| context.folder.write_blob(context.attempt, content);
    let state = match part {
        Part::Source(source) => State::Source(blob(source.encode_to_vec().into()).await?),
        Part::Enumerator(EnumeratorSnapshot { in_flight, finished_changes, finished_count }, files) => {
            let in_flight = SourceState { splits: in_flight, ..SourceState::default() };
            State::Enumerator(EnumeratorState {
                in_flight: Some(blob(in_flight.encode_to_vec().into()).await?),
                finished: files
                    .append(finished_changes, finished_count, &context.folder, context.attempt)
                    .await?,
            })
        }
        Part::Sink(prepared) => {
            let prepared = try_join_all(prepared.into_iter().map(blob)).await?;
            State::Sink(SinkState { prepared, earlier: Vec::new() })
        }
        Part::Keyed { state, files, watermark, shares_inputs, late_rows } => {
            let table_files = files.append(state.changes, state.begins_anew, context).await?;
            let mut cold_runs = Vec::new();
            for (family, run) in state.runs {
                cold_runs.push(AttemptDisk::store_run(family, run).await?);
            }
            State::Keyed(KeyedState {
                files: table_files,
                cold_runs,
                watermark: watermark.0,
                first_group: files.groups.start.0.into(),
                end_group: files.groups.end.0.into(),
                shares_inputs,
                late_rows,
                parts: Vec::new(),
            })
        }
    };
    Ok(SubtaskState { node, label, state: Some(state) })
}
