//! The `freshet` binary: it parses arguments, and wires the crates together.

mod args;
mod connectors;
mod health;
mod inputs;
mod logs;
mod nodes;
mod pairs;
mod run;
mod sql;
mod state;
mod usage;

use clap::CommandFactory;
use freshet_builtin::screen;
use freshet_client::v1::{SavepointRequest, SubmitRequest};
use freshet_client::{Progress, SAID, commands};
use freshet_core::{Error, Result};

use crate::args::{Arguments, Command};
use crate::connectors::connectors;

/// Plans and expressions are traversed recursively, so the stack must fit the deepest that the planner's
/// limits allow.
const STACK_BYTES: usize = 16 << 20;
/// All subtasks store their state at the same time, and each blocking thread keeps several MiB of heap to
/// itself, so their number is limited.
const BLOCKING_THREADS_PER_CORE: usize = 8;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let Arguments { command, log_format } = usage::parse_or_exit();
    let level = if matches!(command, Command::Coordinator(_) | Command::Worker(_)) {
        "warn,freshet=info"
    } else {
        "error,freshet=warn"
    };
    logs::start(log_format, level);

    let outcome = runtime("network").and_then(|runtime| {
        // The command is spawned, so that it runs on one of the runtime's threads, which have the larger
        // stack.
        runtime
            .block_on(runtime.spawn(dispatch(command)))
            .unwrap_or_else(|panic| Err(Error::internal(panic.to_string())))
    });
    if let Err(error) = &outcome {
        tracing::error!(target: SAID, "error: {error}");
    }
    std::process::exit(outcome.is_err().into());
}

/// A runtime that lasts as long as the process, so that exit never waits for a blocked thread or for memory to be freed.
fn runtime(name: &str) -> Result<&'static tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name(name)
        .max_blocking_threads(BLOCKING_THREADS_PER_CORE * cores)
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
        Command::Run { job, start, state, dashboard } => run::run(job.read()?, start, state, dashboard).await,
        Command::Explain { job, deep, write } => run::explain(job.read()?, deep, write).await,
        Command::Sql(args) => sql::shell(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "freshet", &mut script);
            commands::print(&String::from_utf8_lossy(&script))
        }
        Command::Coordinator(args) => nodes::coordinator(args).await,
        Command::Worker(args) => nodes::worker(args).await,
        Command::Health { address, security } => {
            health::check(&address, &security.transport()?.without_token()).await
        }
        Command::Submit { job, start, wait, cluster } => {
            let (from, fresh, drop_state) =
                (start.from.map(inputs::absolute).unwrap_or_default(), start.fresh, start.drop_state);
            let request = SubmitRequest {
                script: Some(job.read()?),
                from,
                fresh,
                drop_state,
                rewind: start.rewind,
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
            commands::upgrade(&cluster.client()?, change.request(job, file.as_deref())?, change.json).await
        }
        Command::Resume { job, file, change, wait, cluster } => {
            commands::resume(
                &cluster.client()?,
                change.request(job, file.as_deref())?,
                change.json,
                wait.then(progress),
            )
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
