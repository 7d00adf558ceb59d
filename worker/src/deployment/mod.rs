//! One attempt of one job on this worker: starts its tasks, and speaks for them to the coordinator.

mod keyed_restore;
mod lookups;
mod restore;
mod stored_time;
mod watermark_groups;
mod wiring;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use freshet_core::{Attempt, CheckpointId, Error, Result};
use freshet_job::{checkpoint_span, job_span};
use freshet_proto::internal::report::Report;
use freshet_proto::internal::{AttemptStatus, Barrier, Deploy, Stored, SubtaskState};
use futures::future::{OptionFuture, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::wiring::Wired;
use crate::Worker;
use crate::disk::AttemptDisk;
use crate::metrics::DeploymentMetrics;
use crate::task::{Context, TaskEvent, Uncommitted};

/// The worker's handle on a deployment.
pub struct Deployment {
    shared: Arc<Shared>,
    barriers: mpsc::UnboundedSender<Barrier>,
    recorded: watch::Sender<u64>,
    supervisor: JoinHandle<()>,
}

struct Shared {
    worker: Arc<Worker>,
    attempt: Attempt,
    status: Mutex<AttemptStatus>,
    figures: OnceLock<DeploymentMetrics>,
    stop: CancellationToken,
    lookups_open: CancellationToken,
}

impl Deployment {
    pub fn start(worker: Arc<Worker>, attempt: Attempt, deploy: Deploy) -> Self {
        let status = Mutex::new(AttemptStatus { attempt: Some(attempt.into()), ..AttemptStatus::default() });
        let shared = Arc::new(Shared {
            worker,
            attempt,
            status,
            figures: OnceLock::new(),
            stop: CancellationToken::new(),
            lookups_open: CancellationToken::new(),
        });
        let (barriers, triggered) = mpsc::unbounded_channel();
        let (recorded, to_commit) = watch::channel(0);

        let supervised = shared.clone();
        let supervise = async move {
            let mut tasks = JoinSet::new();
            let run = supervised.clone().supervise(deploy, &mut tasks, triggered, to_commit);
            if let Some(Err(error)) = supervised.stop.run_until_cancelled(run).await {
                supervised.update(|status| status.failure = Some((&error).into()));
            }
            supervised.worker.exchange.forget(attempt);
            tasks.shutdown().await;
        };
        let supervisor = shared.worker.config.compute.spawn(supervise.instrument(job_span(attempt)));
        Self { shared, barriers, recorded, supervisor }
    }

    /// A repeat is ignored: a task that stored its part twice would be taken for two.
    pub fn trigger(&self, barrier: Barrier) {
        let triggered = &mut self.shared.status.lock().triggered;
        if barrier.checkpoint > *triggered {
            *triggered = barrier.checkpoint;
            _ = self.barriers.send(barrier);
        }
    }

    pub fn start_reading(&self) {
        if !self.shared.lookups_open.is_cancelled() {
            self.shared.lookups_open.cancel();
            self.shared.update(|status| status.started_reading = true);
        }
    }

    pub fn commit(&self, checkpoint: u64) {
        self.recorded.send_replace(checkpoint);
    }

    /// Takes effect at once, ahead of any renewal of the lease. The future ends when every task is gone.
    pub fn stop(self) -> impl Future<Output = ()> {
        self.shared.stop.cancel();
        async { _ = self.supervisor.await }
    }

    pub fn status(&self) -> AttemptStatus {
        // Figures are read second, so those that go with the last commit are final.
        let status = self.shared.status.lock().clone();
        AttemptStatus {
            nodes: self.shared.figures.get().map(DeploymentMetrics::by_node).unwrap_or_default(),
            ..status
        }
    }
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut AttemptStatus)) {
        change(&mut self.status.lock());
        self.worker.changed.notify_one();
    }

    /// Runs until something fails.
    async fn supervise(
        self: Arc<Self>,
        deploy: Deploy,
        tasks: &mut JoinSet<Result<()>>,
        mut triggered: mpsc::UnboundedReceiver<Barrier>,
        to_commit: watch::Receiver<u64>,
    ) -> Result<()> {
        let (mut plan, folder) = self.worker.accept(&deploy.assignment.clone().unwrap_or_default()).await?;
        if !self.worker.config.address.is_empty() || self.worker.results.has_reader(self.attempt.run) {
            self.worker.results.divert(&mut plan);
        }
        let (events, mut reported) = mpsc::unbounded_channel();
        let memory = self.worker.budget.open();
        let state_folder = self.worker.config.state_folder.clone();
        let ended = self.stop.child_token();
        let _ends_with_this_future = ended.clone().drop_guard();
        let disk = Arc::new(AttemptDisk::new(state_folder, folder.clone(), self.attempt, ended));
        let context = Context {
            attempt: self.attempt,
            restored: CheckpointId(deploy.checkpoint),
            folder,
            events,
            memory: memory.clone(),
            disk,
            lease: self.worker.lease.clone(),
            stop: self.stop.clone(),
            lookups_open: self.lookups_open.clone(),
        };
        let Wired { task_count, sources, uncommitted, figures } =
            wiring::start(&self.worker, plan, deploy, context, tasks)?;
        _ = self.figures.set(figures);
        tasks.spawn(self.clone().commit_each(to_commit, uncommitted).in_current_span());

        let (mut drained, mut stored) = (0, BTreeMap::<u64, Vec<Vec<SubtaskState>>>::new());
        // When a sink wants a checkpoint, and the last one that it has seen.
        let mut wanted: Option<(Instant, u64)> = None;
        loop {
            tokio::select! {
                biased;
                Some(barrier) = triggered.recv() => sources.iter().for_each(|source| _ = source.send(barrier)),
                Some(()) = OptionFuture::from(wanted.map(|(due, _)| sleep_until(due.into()))) => {
                    self.update(|status| status.impatient_after = wanted.take().map(|(_, after)| after));
                }
                error = memory.evicted() => return Err(error),
                Some(ended) = tasks.join_next() => ended.map_err(|panic| Error::internal(panic.to_string()))??,
                Some(event) = reported.recv() => match event {
                    TaskEvent::Spawn(work) => _ = tasks.spawn(work.in_current_span()),
                    TaskEvent::LookupsOpen => self.update(|status| status.lookups_open = true),
                    TaskEvent::Drained => {
                        drained += 1;
                        self.update(|status| status.drained = drained == task_count);
                    }
                    TaskEvent::WantsCheckpoint { due, after } => {
                        wanted = Some((due, after)).into_iter().chain(wanted).min_by_key(|&(due, after)| (Reverse(after), due));
                    }
                    TaskEvent::Stored { checkpoint, states } => {
                        let parts = stored.entry(checkpoint).or_default();
                        parts.push(states);
                        if parts.len() == task_count {
                            let (attempt, states) = (Some(self.attempt.into()), parts.concat());
                            self.worker.report(Report::Stored(Stored { attempt, checkpoint, states }));
                            stored.retain(|&other, _| other > checkpoint);
                        }
                    }
                },
            }
        }
    }

    async fn commit_each(
        self: Arc<Self>,
        mut recorded: watch::Receiver<u64>,
        uncommitted: Vec<Uncommitted>,
    ) -> Result<()> {
        while recorded.changed().await.is_ok() {
            let checkpoint = *recorded.borrow_and_update();
            let commits = try_join_all(uncommitted.iter().map(|each| each.commit(CheckpointId(checkpoint))));
            commits.instrument(checkpoint_span(checkpoint)).await?;
            self.update(|status| status.committed = checkpoint);
        }
        Ok(())
    }
}
