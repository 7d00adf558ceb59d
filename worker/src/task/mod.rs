//! A task: the actor that runs one subtask of one chain.
//!
//! It takes its input from a [`source`] or an inbox, and passes it down the [`chain`] by direct call. A stop drops
//! it wherever it is waiting, and commits and status are served beside it, so none of them queues behind data.

mod chain;
mod commit;
mod keyed;
mod sink;
mod source;
mod uploader;

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

pub use chain::{Chain, Stage, Step, Target};
pub use commit::{Pending, Uncommitted};
use freshet_core::connector::Sink;
use freshet_core::{Attempt, Batch, CheckpointId, Lease, Result};
use freshet_job::Folder;
use freshet_proto::internal::SubtaskState;
pub use keyed::KeyedFiles;
pub use sink::Writer;
pub use source::SourceReader;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::uploader::Uploader;
use crate::exchange::{Inbox, Marker};

/// The longest that rows wait for a fuller batch while input keeps coming.
const LINGER: Duration = Duration::from_millis(20);
/// How long a task keeps its thread when it has no reason to wait.
const TIME_SLICE: Duration = Duration::from_millis(1);

pub enum Input {
    Rows { port: usize, batch: Batch, credit: Option<Box<dyn Send + Sync>> },
    Marker(Marker),
}

pub enum Head {
    Source(Box<SourceReader>),
    Inbox(Inbox),
}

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

/// Runs until it fails or is dropped.
pub async fn run(mut head: Head, mut chain: Chain, context: Context) -> Result<()> {
    let (mut uploader, uploads) = Uploader::start(context.clone());
    let work = async {
        let (mut flushed_at, mut yielded_at) = (Instant::now(), Instant::now());
        loop {
            let input = {
                let mut next = pin!(head.next());
                match futures::poll!(&mut next) {
                    Poll::Ready(input) => input?,
                    // Input has paused, so nothing is gained by holding rows back.
                    Poll::Pending => {
                        chain.flush().await?;
                        next.await?
                    }
                }
            };
            match input {
                Input::Rows { port, batch, credit: _held_until_processed } => chain.push(port, batch).await?,
                Input::Marker(Marker::Barrier(barrier)) => {
                    let mut snapshots = chain.checkpoint(barrier).await?;
                    if let Head::Source(reader) = &mut head {
                        snapshots.push(reader.snapshot(barrier));
                    }
                    uploader.store(barrier, snapshots).await?;
                }
                Input::Marker(marker) => {
                    chain.mark(marker).await?;
                    if marker == Marker::End {
                        _ = context.events.send(TaskEvent::Drained);
                    }
                }
            }
            if flushed_at.elapsed() > LINGER {
                chain.flush().await?;
                flushed_at = Instant::now();
            }
            if yielded_at.elapsed() > TIME_SLICE {
                tokio::task::yield_now().await;
                yielded_at = Instant::now();
            }
        }
    };
    tokio::select! {
        result = work => result,
        error = uploads => Err(error),
    }
}

impl Head {
    async fn next(&mut self) -> Result<Input> {
        match self {
            Self::Source(reader) => reader.next().await,
            Self::Inbox(inbox) => Ok(inbox.next().await),
        }
    }
}
