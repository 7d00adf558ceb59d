//! The `run` and `explain` commands, which need no cluster.
//!
//! `run` executes one script and then exits, so it takes the place of Flink's application cluster or job cluster.

use std::sync::Arc;

use freshet_client::{SAID, Transport, commands, v1};
use freshet_coordinator::{Embedded, RunOptions};
use freshet_core::{Result, printable_lines};
use freshet_job::DeepCheck;
use freshet_sql::Plan;
use freshet_worker::{Worker, WorkerConfig};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::args::{DashboardArgs, StartArgs};
use crate::nodes::stop_signal;
use crate::state::StateArgs;
use crate::{connectors, runtime};

/// The exit status with which shells report a program that was ended by Ctrl-C.
pub const INTERRUPTED: i32 = 130;

/// Runs a job in this process, like Flink's `MiniCluster`. It uses the same coordinator and worker as a
/// cluster, connected by in-memory channels instead of gRPC.
pub async fn run(
    script: v1::Script,
    start: StartArgs,
    state: StateArgs,
    dashboard: DashboardArgs,
) -> Result<()> {
    let progress = crate::progress();
    // The port is bound before the job starts, so that a port that is in use leaves nothing half done.
    let http = match dashboard.http {
        Some(address) => {
            let transport = dashboard.transport()?;
            Some((transport.listen(address).await?, transport))
        }
        None => None,
    };
    let StartArgs { from, drop_state, rewind, fresh } = start;
    let options = RunOptions { from, drop_state, rewind, fresh };
    let Some(job) = Embedded::start(script, options, connectors()).await? else {
        tracing::info!(target: SAID, "notice: the script has no INSERT or query, so there is nothing to run");
        return Ok(());
    };
    job.view().await?.notices.iter().for_each(|notice| tracing::info!(target: SAID, "notice: {notice}"));
    job.announcement.iter().for_each(|announcement| tracing::info!(target: SAID, "{announcement}"));
    commands::tell_of_effects(&job.effects);
    job.resumed
        .iter()
        .for_each(|checkpoint| tracing::info!(target: SAID, "resuming from checkpoint {}", checkpoint.id));
    if let Some((listener, transport)) = http {
        let url = transport.url_of(&listener);
        tokio::spawn(job.dashboard(listener, &transport)?);
        tracing::info!(target: SAID, "the dashboard is at {url}");
    }

    attend(&job, own_worker(&state, runtime("compute")?.handle()));

    let interrupted = async {
        stop_signal().await;
        // A second signal exits at once. Cleaning up can hang on a store that is down, and the next run
        // cleans up anyway.
        tokio::spawn(async {
            stop_signal().await;
            std::process::exit(INTERRUPTED)
        });
    };
    let watching = job.watch(|view| progress.show(view));
    let ended = tokio::select! {
        ended = job.finish(interrupted) => ended?,
        never = watching, if progress.is_shown() => match never {},
    };
    progress.finish(&ended);
    if ended.state() == v1::JobState::Cancelled {
        commands::warn_of_dropped_rows(&ended);
        ended
            .checkpoint
            .inspect(|last| tracing::info!(target: SAID, "interrupted; the same command resumes from checkpoint {}", last.id));
        std::process::exit(INTERRUPTED);
    }
    commands::conclude(&ended)
}

pub fn own_worker(state: &StateArgs, compute: &Handle) -> Arc<Worker> {
    Worker::new(WorkerConfig {
        address: String::new(),
        slots: u32::MAX,
        state_memory: state.memory(),
        state_folder: state.folder(),
        connectors: connectors(),
        transport: Transport::default(),
        compute: compute.clone(),
    })
}

/// Connects the worker to the job's coordinator until the job ends.
pub fn attend(job: &Embedded, worker: Arc<Worker>) {
    let (reports, reported) = mpsc::unbounded_channel();
    let directives = job.attach(UnboundedReceiverStream::new(reported)).map(Ok);
    tokio::spawn(async move { worker.attend(reports, directives).await });
}

pub async fn explain(mut script: v1::Script, is_deep: bool, may_write: bool) -> Result<()> {
    freshet_job::infer(&mut script, &connectors()).await?;
    if !is_deep {
        return show_plan(&freshet_job::plan(&script.into(), &connectors())?);
    }
    let check = DeepCheck::run(&script, &connectors(), may_write).await?;
    show_plan(&check.plan)?;
    commands::print(&printable_lines(&check.plan.secrets.hide(&format!("\n{check}"))))?;
    check.verdict()
}

fn show_plan(plan: &Plan) -> Result<()> {
    plan.notices.iter().for_each(|notice| tracing::info!(target: SAID, "notice: {notice}"));
    commands::print(&printable_lines(&plan.explain()))
}
