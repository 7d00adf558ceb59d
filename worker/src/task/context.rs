//! What ties a task to its deployment.

use std::sync::Arc;
use std::time::Instant;

use freshet_core::connector::Sink;
use freshet_core::{Attempt, CheckpointId, Lease, Result};
use freshet_job::Folder;
use freshet_proto::internal::SubtaskState;
use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::budget::Account;
use crate::disk::AttemptDisk;

/// What a task tells its deployment.
pub enum TaskEvent {
    /// Work to run beside the tasks. Its error fails the attempt.
    Spawn(BoxFuture<'static, Result<()>>),
    /// The tables of all lookup joins on this worker are ready to answer.
    LookupsOpen,
    /// Its input has ended. It stays, to take part in checkpoints.
    Drained,
    /// A sink has rows that should not wait beyond `due` for the checkpoint that follows `after`.
    WantsCheckpoint {
        due: Instant,
        after: u64,
    },
    Stored {
        checkpoint: u64,
        states: Vec<SubtaskState>,
    },
}

/// What all tasks of a deployment share.
#[derive(Clone)]
pub struct Context {
    pub attempt: Attempt,
    /// The checkpoint that the attempt started from.
    pub restored: CheckpointId,
    pub folder: Folder,
    pub events: mpsc::UnboundedSender<TaskEvent>,
    pub memory: Arc<Account>,
    pub disk: Arc<AttemptDisk>,
    pub lease: Lease,
    pub stop: CancellationToken,
    /// Cancelled once the tables of the statement's lookup joins are open on every worker, or at once if it has none.
    pub lookups_open: CancellationToken,
}

impl Context {
    /// Runs a sink's work under the lease, if it needs one. The lease may be renewed for another attempt's sake, so
    /// a stopped attempt's work must not move either.
    pub async fn guard<T>(&self, sink: &dyn Sink, work: impl Future<Output = T>) -> T {
        if !sink.needs_lease() {
            return work.await;
        }
        let unless_stopped = async {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => std::future::pending().await,
                done = work => done,
            }
        };
        self.lease.guard(unless_stopped).await
    }
}
