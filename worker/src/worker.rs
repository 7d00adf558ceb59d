//! The worker itself: its deployments, and what each directive does to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use freshet_core::connector::Connectors;
use freshet_core::{Attempt, ByteSize, Error, Lease, Result};
use freshet_job::Folder;
use freshet_proto::internal::directive::Directive;
use freshet_proto::internal::report::Report;
use freshet_proto::internal::results_server::ResultsServer;
use freshet_proto::internal::{self, Assignment, Checked, Heartbeat};
use freshet_proto::transport::Transport;
use freshet_sql::{NodeKind, Plan};
use futures::future::OptionFuture;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify, mpsc};
use tonic::service::Routes;

use crate::budget::Budget;
use crate::deployment::Deployment;
use crate::disk::StateFolder;
use crate::exchange::Exchange;
use crate::results::Results;

/// Shorter than the silence after which a coordinator gives a worker's tasks to others.
const LEASE: Duration = Duration::from_secs(6);

pub struct WorkerConfig {
    /// Where other workers reach this one. Empty if it shares a process with its coordinator, and there are no others.
    pub address: String,
    pub slots: u32,
    /// The memory that the state of all its jobs may take.
    pub state_memory: ByteSize,
    /// Where the rest of their state goes.
    pub state_folder: Arc<StateFolder>,
    pub connectors: Connectors,
    pub transport: Transport,
    /// The runtime for tasks.
    pub compute: Handle,
}

pub struct Worker {
    /// New with each process, so that a restarted worker is never taken for the one that held the tasks.
    pub(crate) id: String,
    pub(crate) config: WorkerConfig,
    pub(crate) exchange: Arc<Exchange>,
    pub(crate) budget: Arc<Budget>,
    pub results: Results,
    deployments: DashMap<Attempt, Deployment>,
    is_leaving: AtomicBool,
    born: Instant,
    pub(crate) lease: Lease,
    /// Asks for a heartbeat now, since a status has changed.
    pub(crate) changed: Notify,
    reports: mpsc::UnboundedSender<Report>,
    pub(crate) unsent_reports: Mutex<mpsc::UnboundedReceiver<Report>>,
}

impl Worker {
    pub fn new(config: WorkerConfig) -> Arc<Self> {
        let (reports, unsent_reports) = mpsc::unbounded_channel();
        Arc::new(Self {
            id: format!("{:016x}", fastrand::u64(..)),
            exchange: Arc::new(Exchange::new(config.transport.clone())),
            budget: Budget::new(config.state_memory),
            born: Instant::now(),
            lease: if config.address.is_empty() { Lease::default() } else { Lease::expired() },
            config,
            results: Results::default(),
            deployments: DashMap::new(),
            is_leaving: AtomicBool::new(false),
            changed: Notify::new(),
            reports,
            unsent_reports: Mutex::new(unsent_reports),
        })
    }

    /// The gRPC services by which other workers send rows here, and the coordinator fetches a query's.
    pub fn routes(&self) -> Routes {
        self.exchange.clone().routes().add_service(ResultsServer::new(self.results.clone()))
    }

    /// Asks the coordinator to move this worker's tasks at a checkpoint, and waits until it has.
    pub async fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.changed.notify_one();
        while !self.deployments.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(crate) fn heartbeat(&self) -> Heartbeat {
        Heartbeat {
            worker: self.id.clone(),
            address: self.config.address.clone(),
            slots: self.config.slots,
            leaving: self.is_leaving.load(Ordering::Relaxed),
            sent_at: self.born.elapsed().as_millis() as u64,
            attempts: self.deployments.iter().map(|deployment| deployment.status()).collect(),
        }
    }

    pub(crate) fn report(&self, report: Report) {
        // The worker holds the receiver too.
        _ = self.reports.send(report);
    }

    /// Never waits, so that a stop is not held up by a slow start.
    pub(crate) fn obey(self: &Arc<Self>, directive: Directive) {
        let find = |attempt: Option<internal::Attempt>| self.deployments.get(&attempt?.into());
        match directive {
            Directive::Heard(sent_at) => self.lease.renew(self.born + Duration::from_millis(sent_at) + LEASE),
            Directive::Check(check) => {
                let worker = self.clone();
                self.config.compute.spawn(async move {
                    let failure = worker.accept(&check.assignment.unwrap_or_default()).await.err();
                    worker.report(Report::Checked(Checked {
                        id: check.id,
                        failure: failure.as_ref().map(Into::into),
                    }));
                });
            }
            Directive::Deploy(deploy) => {
                let attempt = deploy.attempt.unwrap_or_default().into();
                self.deployments
                    .entry(attempt)
                    .or_insert_with(|| Deployment::start(self.clone(), attempt, deploy));
            }
            Directive::Trigger(trigger) => {
                find(trigger.attempt)
                    .inspect(|deployment| deployment.trigger(trigger.barrier.unwrap_or_default()));
            }
            Directive::Commit(commit) => {
                _ = find(commit.attempt).inspect(|found| found.commit(commit.checkpoint))
            }
            Directive::StartReading(attempt) => {
                _ = find(Some(attempt)).inspect(|found| found.start_reading())
            }
            Directive::Stop(attempt) => {
                let (worker, deployment) = (self.clone(), self.deployments.remove(&attempt.into()));
                let stopping = deployment.map(|(_, deployment)| deployment.stop());
                tokio::spawn(async move {
                    OptionFuture::from(stopping).await;
                    worker.report(Report::Stopped(attempt));
                });
            }
        }
    }

    /// Plans a job as the coordinator did, and makes sure that the two see the same job and the same folder, and
    /// that this node has what its tables need.
    pub(crate) async fn accept(&self, assignment: &Assignment) -> Result<(Plan, Folder)> {
        let accept = async {
            let plan = freshet_job::plan(
                &assignment.definition.clone().unwrap_or_default(),
                &self.config.connectors,
            )?;
            if plan.checksum() != assignment.fingerprint {
                return Err(Error::user("it plans the job differently from the coordinator")
                    .with_hint("give tables absolute paths, and run the same release on every node"));
            }
            let folder = Folder::open(&assignment.folder, &plan.settings)?;
            if self.config.address.is_empty() {
                return Ok((plan, folder));
            }
            if !plan.statements.iter().all(|statement| statement.is_query) {
                folder.check_marked().await?;
            }
            for node in plan.statements.iter().flat_map(|dataflow| &dataflow.nodes) {
                let checked = match &node.kind {
                    NodeKind::Source(read) => read.source.check_node().await,
                    NodeKind::Sink(sink) if let Some(checker) = sink.checker() => checker.check_node().await,
                    NodeKind::Sink(_) | NodeKind::Operator(_) => Ok(()),
                };
                checked.map_err(|error| error.within(&node.label))?;
            }
            Ok((plan, folder))
        };
        accept.await.map_err(|error| error.within(format_args!("worker {}", self.config.address)))
    }
}
