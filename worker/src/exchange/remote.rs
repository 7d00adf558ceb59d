//! Channels between workers, one gRPC call each.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use freshet_core::{Attempt, Error, Result, Watermark};
use freshet_proto::internal::exchange_client::ExchangeClient;
use freshet_proto::internal::exchange_server::{self, ExchangeServer};
use freshet_proto::internal::{Credit, Frame, Open, frame};
use freshet_proto::transport::{Connection, MAX_MESSAGE_BYTES, Transport};
use futures::future::BoxFuture;
use futures::stream::{self, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::channel::{Channel, Marker, Message};
use super::{InboxSender, ipc};

/// How long frames wait for a receiver that is still being deployed.
const RECEIVER_PATIENCE: Duration = Duration::from_secs(30);
/// A channel mostly breaks because of a failure at its far end. This lets that one be reported first.
const BLAME_DELAY: Duration = Duration::from_millis(500);

/// A subtask that receives rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Destination {
    pub attempt: Attempt,
    pub node: usize,
    pub subtask: usize,
}

pub struct Exchange {
    transport: Transport,
    network: Handle,
    /// Only the attempts that run here have inboxes, so a stale attempt's rows are refused.
    inboxes: DashMap<Destination, (InboxSender, usize)>,
}

impl Exchange {
    /// Connections will run on the runtime that calls this.
    pub fn new(transport: Transport) -> Self {
        Self { transport, network: Handle::current(), inboxes: DashMap::new() }
    }

    pub fn routes(self: Arc<Self>) -> Routes {
        Routes::new(ExchangeServer::from_arc(self).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub fn register(&self, destination: Destination, inbox: InboxSender, channels: usize) {
        self.inboxes.insert(destination, (inbox, channels));
    }

    pub fn forget(&self, attempt: Attempt) {
        self.inboxes.retain(|destination, _| destination.attempt != attempt);
    }

    pub fn connect(&self, address: &str) -> Result<Connection> {
        let _on_network = self.network.enter();
        self.transport.connect(address)
    }

    /// Opens a channel to a subtask of another worker. The future keeps it open, and ends only if it breaks.
    pub fn open(
        &self,
        (address, connection): (&str, Connection),
        to: Destination,
        (channel, channels): (usize, usize),
    ) -> (Channel, BoxFuture<'static, Error>) {
        let (frames, outgoing) = mpsc::unbounded_channel();
        let (sender, credit) = Channel::remote(frames, channels);
        let open = Open {
            attempt: Some(to.attempt.into()),
            node: to.node as u32,
            subtask: to.subtask as u32,
            channel: channel as u32,
        };
        let call = AbortOnDropHandle::new(self.network.spawn(push(connection, open, outgoing, credit)));
        let address = address.to_owned();
        let broken = async move {
            let status = call.await.ok().and_then(Result::err);
            sleep(BLAME_DELAY).await;
            let why = status.as_ref().map_or("it was closed", Status::message);
            Error::transient(format!("the channel to worker {address} broke: {why}"))
        };
        (sender, Box::pin(broken))
    }

    async fn inbox(&self, open: &Open) -> Result<InboxSender, Status> {
        let attempt = open.attempt.unwrap_or_default().into();
        let destination = Destination { attempt, node: open.node as usize, subtask: open.subtask as usize };
        let deadline = Instant::now() + RECEIVER_PATIENCE;
        while Instant::now() < deadline {
            match self.inboxes.get(&destination).map(|entry| entry.clone()) {
                Some((inbox, channels)) if (open.channel as usize) < channels => return Ok(inbox),
                Some(_) => break,
                None => sleep(Duration::from_millis(5)).await,
            }
        }
        Err(Status::not_found("the worker does not run that task"))
    }
}

async fn push(
    connection: Connection,
    open: Open,
    outgoing: mpsc::UnboundedReceiver<frame::Frame>,
    credit: Arc<Semaphore>,
) -> Result<(), Status> {
    // Frames follow only once the receiver is there to drain them, lest they fill the connection's window.
    let (accepted, acceptance) = tokio::sync::oneshot::channel();
    let rest = stream::once(acceptance).flat_map(stream::iter).flatten();
    let frames =
        stream::iter([frame::Frame::Open(open)]).chain(rest).map(|frame| Frame { frame: Some(frame) });
    let mut grants = ExchangeClient::new(connection).push(frames).await?.into_inner();
    _ = accepted.send(UnboundedReceiverStream::new(outgoing));
    while let Some(Credit { bytes }) = grants.message().await? {
        credit.add_permits(bytes as usize);
    }
    Ok(())
}

type Grants = mpsc::UnboundedSender<Result<Credit, Status>>;

#[tonic::async_trait]
impl exchange_server::Exchange for Exchange {
    type PushStream = UnboundedReceiverStream<Result<Credit, Status>>;

    async fn push(&self, request: Request<Streaming<Frame>>) -> Result<Response<Self::PushStream>, Status> {
        let mut frames = request.into_inner();
        let Some(Frame { frame: Some(frame::Frame::Open(open)) }) = frames.message().await? else {
            return Err(Status::invalid_argument("a channel must first be opened"));
        };
        let inbox = self.inbox(&open).await?;
        let (grants, outgoing) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            // The sender hears of any fault and reports it, so that rows are never lost in silence.
            let fault = drain(frames, open.channel as usize, &inbox, &grants).await.err();
            _ = grants.send(Err(fault.unwrap_or_else(|| Status::aborted("its task has stopped"))));
        });
        Ok(Response::new(UnboundedReceiverStream::new(outgoing)))
    }
}

async fn drain(
    mut frames: Streaming<Frame>,
    channel: usize,
    inbox: &InboxSender,
    grants: &Grants,
) -> Result<(), Status> {
    while let Some(Frame { frame }) = frames.message().await? {
        let message = match frame {
            Some(frame::Frame::Rows(rows)) => {
                let batch = ipc::decode(rows.arrow).map_err(|error| Status::data_loss(error.message()))?;
                Message::Rows(batch, Box::new(Grant { grants: grants.clone(), bytes: rows.credit }))
            }
            Some(frame::Frame::Watermark(millis)) => Message::Marker(Marker::Watermark(Watermark(millis))),
            Some(frame::Frame::Idle(_)) => Message::Marker(Marker::Idle),
            Some(frame::Frame::Barrier(barrier)) => Message::Marker(Marker::Barrier(barrier)),
            Some(frame::Frame::End(_)) => Message::Marker(Marker::End),
            Some(frame::Frame::Open(_)) | None => {
                return Err(Status::invalid_argument("a frame is out of place"));
            }
        };
        if inbox.send((channel, message)).is_err() {
            break;
        }
    }
    Ok(())
}

struct Grant {
    grants: Grants,
    bytes: u32,
}

impl Drop for Grant {
    fn drop(&mut self) {
        _ = self.grants.send(Ok(Credit { bytes: self.bytes }));
    }
}
