//! The `freshet` binary: it parses arguments, and wires the crates together.

mod args;
mod health;
mod inputs;
mod memory;
mod nodes;
mod run;
mod sql;

use std::io::IsTerminal;

use clap::Parser;
use freshet_builtin::screen::{self, AboveProgress};
use freshet_builtin::{Blackhole, Datagen, Print, Terminal};
use freshet_client::v1::{SavepointRequest, SubmitRequest};
use freshet_client::{Progress, commands};
use freshet_core::connector::Connectors;
use freshet_core::{Error, Result};
use freshet_filesystem::Filesystem;
use freshet_kafka::{Kafka, UpsertKafka};
use freshet_tablestore::Tablestore;
use tracing_subscriber::EnvFilter;

use crate::args::Command;

/// Plans and expressions are walked by recursion, to the depth that the planner's limits allow.
const STACK_BYTES: usize = 16 << 20;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A new connector is one crate and one line here.
fn connectors() -> Connectors {
    Connectors::default()
        .with(Filesystem)
        .with(Tablestore)
        .with(Kafka)
        .with(UpsertKafka)
        .with(Datagen)
        .with(Print)
        .with(Blackhole)
        .with(Terminal)
}

fn main() {
    let command = Command::parse();
    let level = if matches!(command, Command::Coordinator(_) | Command::Worker(_)) {
        "warn,freshet=info"
    } else {
        "error,freshet=warn"
    };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("FRESHET_LOG").unwrap_or_else(|_| level.into()))
        .with_writer(|| AboveProgress(std::io::stderr()))
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();

    let outcome = runtime("network").and_then(|runtime| {
        // On one of the runtime's threads, for its stack.
        runtime
            .block_on(runtime.spawn(dispatch(command)))
            .unwrap_or_else(|panic| Err(Error::internal(panic.to_string())))
    });
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    std::process::exit(outcome.is_err().into());
}

/// A runtime that lasts as long as the process, so that exit never waits for a blocked thread or for memory to be freed.
fn runtime(name: &str) -> Result<&'static tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name(name)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build();
    Ok(Box::leak(Box::new(runtime.map_err(|error| Error::user(format!("cannot start threads: {error}")))?)))
}

fn progress() -> Progress {
    Progress::start(screen::keep_at_bottom)
}

async fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Run { job, start, memory, dashboard } => {
            run::run(job.read()?, start, memory, dashboard).await
        }
        Command::Explain { job } => run::explain(job.read()?).await,
        Command::Sql(args) => sql::shell(args).await,
        Command::Coordinator(args) => nodes::coordinator(args).await,
        Command::Worker(args) => nodes::worker(args).await,
        Command::Health { address, security } => health::check(&address, &security.transport()?).await,
        Command::Submit { job, start, wait, cluster } => {
            let (from, fresh, drop_state) =
                (start.from.map(inputs::absolute).unwrap_or_default(), start.fresh, start.drop_state);
            let request = SubmitRequest {
                script: Some(job.read()?),
                from,
                fresh,
                drop_state,
                ..SubmitRequest::default()
            };
            commands::submit(&cluster.client()?, request, wait.then(progress)).await
        }
        Command::Jobs { json, cluster } => commands::jobs(&cluster.client()?, json).await,
        Command::Workers { json, cluster } => commands::workers(&cluster.client()?, json).await,
        Command::Status { job, json, cluster } => commands::status(&cluster.client()?, &job, json).await,
        Command::Cancel { job, cluster } => commands::cancel(&cluster.client()?, &job).await,
        Command::Savepoint(args) => savepoint(args, false).await,
        Command::Stop(args) => savepoint(args, true).await,
        Command::Rescale { job, parallelism, cluster } => {
            commands::rescale(&cluster.client()?, &job, parallelism).await
        }
        Command::Upgrade { job, file, change, cluster } => {
            commands::upgrade(&cluster.client()?, change.request(job, Some(&file))?).await
        }
        Command::Resume { job, file, change, wait, cluster } => {
            commands::resume(&cluster.client()?, change.request(job, file.as_deref())?, wait.then(progress))
                .await
        }
    }
}

async fn savepoint(
    args::SavepointArgs { job, folder, cluster }: args::SavepointArgs,
    stop: bool,
) -> Result<()> {
    let folder = folder.map(inputs::absolute).unwrap_or_default();
    commands::savepoint(
        &cluster.client()?,
        SavepointRequest { job, folder, stop, ..SavepointRequest::default() },
    )
    .await
}
