//! Runs a job within the test's process, so that it can use connectors that the binary does not have.

use freshet_client::{Transport, v1};
use freshet_coordinator::{Embedded, RunOptions};
use freshet_core::ByteSize;
use freshet_core::connector::Connectors;
use freshet_worker::{StateFolder, Worker, WorkerConfig};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{PATIENCE, Workspace};

/// Takes a checkpoint every 20 ms. The job must finish, or run until it is cancelled once `enough` has ended.
pub async fn run_in_process(sql: &str, connectors: Connectors, enough: impl Future<Output = ()>) {
    let workspace = Workspace::new();
    let settings = [
        ("execution.checkpointing.dir", workspace.at("")),
        ("execution.checkpointing.interval", "20ms".into()),
    ];
    let settings = settings.map(|(key, value)| (key.to_owned(), value)).into();
    let script = v1::Script { sql: sql.to_owned(), settings, time_zone: "UTC".into(), ..Default::default() };
    let job = Embedded::start(script, RunOptions::default(), connectors.clone()).await.unwrap().unwrap();
    let worker = Worker::new(WorkerConfig {
        address: String::new(),
        slots: u32::MAX,
        state_memory: ByteSize(1 << 30),
        state_folder: StateFolder::new(std::env::temp_dir(), None),
        connectors,
        transport: Transport::default(),
        compute: Handle::current(),
    });
    let (reports, reported) = mpsc::unbounded_channel();
    let directives = job.attach(UnboundedReceiverStream::new(reported)).map(Ok);
    tokio::spawn(async move { worker.attend(reports, directives).await });
    let ended = tokio::time::timeout(PATIENCE, job.finish(enough)).await.expect("the job is stuck").unwrap();
    assert_ne!(ended.state(), v1::JobState::Failed, "{}", ended.error);
}
