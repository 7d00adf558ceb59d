//! The gRPC services that a leader answers: users' calls, and workers' sessions.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use freshet_core::{Error, Result, RunId};
use freshet_proto::internal::control_server::Control;
use freshet_proto::internal::{Directive, Report};
use freshet_proto::status_from;
use freshet_proto::transport::Transport;
use freshet_proto::v1::cluster_server::{Cluster, ClusterServer};
use freshet_proto::v1::*;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::leader::Leader;

/// Above the largest script that the planner takes.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Service(pub watch::Receiver<Option<Arc<Leader>>>, pub Transport);

impl Service {
    pub fn leads(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// The public API, as this coordinator alone would answer it.
    pub fn public(&self) -> Router {
        Routes::new(ClusterServer::new(self.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
            .into_axum_router()
    }

    fn leader(&self) -> Result<Arc<Leader>, Status> {
        self.0.borrow().clone().ok_or_else(|| Status::unavailable("this coordinator does not lead"))
    }

    fn job(&self, id_or_name: &str) -> Result<(Arc<Leader>, RunId), Status> {
        let leader = self.leader()?;
        let run = leader.find(id_or_name).map_err(|error| status_from(Code::NotFound, &error))?;
        Ok((leader, run))
    }
}

fn status(error: &Error) -> Status {
    // An error that has a place in the script is the script's fault. Any other is one of timing or of state.
    status_from(if error.span().is_some() { Code::InvalidArgument } else { Code::FailedPrecondition }, error)
}

fn reply<T>(result: Result<T>) -> Reply<T> {
    result.map(Response::new).map_err(|error| status(&error))
}

#[tonic::async_trait]
impl Cluster for Service {
    type WatchJobStream = BoxStream<'static, Result<Job, Status>>;
    type QueryStream = BoxStream<'static, Result<QueryResponse, Status>>;

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Job> {
        reply(self.leader()?.submit(request.into_inner()).await)
    }

    async fn query(&self, request: Request<QueryRequest>) -> Reply<Self::QueryStream> {
        let parts =
            self.leader()?.query(request.into_inner().script.unwrap_or_default(), self.1.clone()).await;
        let response =
            |part: Result<_>| Ok(QueryResponse { part: Some(part.map_err(|error| status(&error))?) });
        reply(parts.map(|parts| parts.map(response).boxed()))
    }

    async fn list_jobs(&self, _: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        reply(self.leader()?.jobs().await.map(|jobs| ListJobsResponse { jobs }))
    }

    async fn get_job(&self, request: Request<JobRequest>) -> Reply<Job> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.view_when(run, |_| true).await)
    }

    async fn watch_job(&self, request: Request<JobRequest>) -> Reply<Self::WatchJobStream> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        let views = stream::try_unfold((leader, None), move |(leader, last): (_, Option<Job>)| async move {
            let Some(job) = next_view(&leader, run, last).await.map_err(|error| status(&error))? else {
                return Ok(None);
            };
            Ok(Some((job.clone(), (leader, Some(job)))))
        });
        Ok(Response::new(views.boxed()))
    }

    async fn get_history(&self, request: Request<JobRequest>) -> Reply<History> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.history(run))
    }

    async fn cancel(&self, request: Request<JobRequest>) -> Reply<Job> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.cancel(run).await)
    }

    async fn savepoint(&self, request: Request<SavepointRequest>) -> Reply<SavepointResponse> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.savepoint(run, request.into_inner()).await.map(|path| SavepointResponse { path }))
    }

    async fn rescale(&self, request: Request<RescaleRequest>) -> Reply<Job> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.rescale(run, request.get_ref().parallelism).await)
    }

    async fn upgrade(&self, request: Request<ChangeRequest>) -> Reply<ChangeResponse> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.upgrade(run, request.into_inner()).await)
    }

    async fn resume(&self, request: Request<ChangeRequest>) -> Reply<ChangeResponse> {
        let (leader, run) = self.job(&request.get_ref().job)?;
        reply(leader.resume(run, request.into_inner()).await)
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        Ok(Response::new(ListWorkersResponse { workers: self.leader()?.workers() }))
    }
}

/// The view to send after `last`, or `None` if that was the end.
async fn next_view(leader: &Leader, run: RunId, last: Option<Job>) -> Result<Option<Job>> {
    let outline = |job: &Job| {
        (job.state, job.settled, job.changing, job.attempts, job.checkpoint.as_ref().map(|last| last.id))
    };
    if let Some(last) = last {
        if last.settled {
            return Ok(None);
        }
        if let Ok(changed) =
            timeout(WATCH_INTERVAL, leader.view_when(run, |job| outline(job) != outline(&last))).await
        {
            return changed.map(Some);
        }
    }
    leader.view_when(run, |_| true).await.map(Some)
}

#[tonic::async_trait]
impl Control for Service {
    type SessionStream = BoxStream<'static, Result<Directive, Status>>;

    async fn session(&self, request: Request<Streaming<Report>>) -> Reply<Self::SessionStream> {
        let reports = request.into_inner().scan((), |(), report| std::future::ready(report.ok()));
        Ok(Response::new(self.leader()?.attach(reports).map(Ok).boxed()))
    }
}
