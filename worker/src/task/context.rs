//! What ties a task to its deployment.

use std::sync::Arc;
use std::time::Instant;

use freshet_core::connector::Sink;
use freshet_core::{Attempt, CheckpointId, Lease};
use freshet_job::Folder;
use freshet_proto::internal::SubtaskState;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::budget::Account;

/// What a task tells its deployment.
pub enum TaskEvent {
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
    pub lease: Lease,
    pub stop: CancellationToken,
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
