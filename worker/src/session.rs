//! A worker's line to the leading coordinator. Its tasks run on while there is none.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use freshet_core::{Blame, Error, Result};
use freshet_proto::error_from;
use freshet_proto::internal::control_client::ControlClient;
use freshet_proto::internal::{Directive, Report, report};
use freshet_proto::transport::{Connection, MAX_MESSAGE_BYTES};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::Worker;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// Well under the time that a new leader gives workers to find it.
const LEADER_SILENCE: Duration = Duration::from_secs(3);
const GREETING_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Worker {
    /// Works for whichever of the coordinators leads. Returns only if they refuse it.
    pub async fn join(self: &Arc<Self>, coordinators: &[String]) -> Result<()> {
        let connections: Vec<_> =
            coordinators.iter().map(|at| self.config.transport.connect(at)).collect::<Result<_>>()?;
        let mut complained_at = None;
        for (address, connection) in coordinators.iter().zip(&connections).cycle() {
            let error = self.try_session(address, connection.clone()).await;
            if error.blame() == Blame::User {
                return Err(error.within(format_args!("coordinator {address}")));
            }
            if complained_at.is_none_or(|at: Instant| at.elapsed() > Duration::from_secs(10)) {
                tracing::info!("looking for the leading coordinator; {address}: {}", error.message());
                complained_at = Some(Instant::now());
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    async fn try_session(self: &Arc<Self>, address: &str, connection: Connection) -> Error {
        let (reports, outgoing) = mpsc::unbounded_channel();
        let mut client = ControlClient::new(connection).max_decoding_message_size(MAX_MESSAGE_BYTES);
        match timeout(GREETING_TIMEOUT, client.session(UnboundedReceiverStream::new(outgoing))).await {
            Err(_) => Error::transient("no answer"),
            Ok(Err(status)) => error_from(&status),
            Ok(Ok(directives)) => {
                tracing::info!("joined the coordinator at {address}");
                self.attend(reports, directives.into_inner().map_err(|status| error_from(&status))).await
            }
        }
    }

    /// Reports and obeys until the session breaks, and says why it did.
    pub async fn attend(
        self: &Arc<Self>,
        reports: mpsc::UnboundedSender<Report>,
        directives: impl Stream<Item = Result<Directive>>,
    ) -> Error {
        let (mut directives, mut unsent) = (pin!(directives), self.unsent_reports.lock().await);
        let mut beats = interval(HEARTBEAT_INTERVAL);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut heard_at = Instant::now();
        let send = |report| _ = reports.send(Report { report: Some(report) });
        send(report::Report::Heartbeat(self.heartbeat()));
        loop {
            tokio::select! {
                biased;
                directive = directives.next() => match directive {
                    Some(Ok(Directive { directive })) => {
                        heard_at = Instant::now();
                        directive.into_iter().for_each(|directive| self.obey(directive));
                    }
                    Some(Err(error)) => return error,
                    None => return Error::transient("it ended the session"),
                },
                Some(report) = unsent.recv() => send(report),
                () = self.changed.notified() => send(report::Report::Heartbeat(self.heartbeat())),
                _ = beats.tick() => {
                    // A coordinator in this process can be silent only if the whole process was stopped.
                    if heard_at.elapsed() > LEADER_SILENCE && !self.config.address.is_empty() {
                        return Error::transient("it fell silent");
                    }
                    send(report::Report::Heartbeat(self.heartbeat()));
                }
            }
        }
    }
}
