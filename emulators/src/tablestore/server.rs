//! Serves HTTP: each request is opened, meets its faults, is applied, and has its reply sealed.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::ListenerExt;
use bytes::Bytes;
use http::request::Parts;
use parking_lot::{Mutex, MutexGuard};
use tablestore_client::limits::MAX_BODY_BYTES;
use tablestore_client::{Error, Result, code, deflate};
use tokio::net::TcpListener;

use super::instance::Instance;
use super::{Config, envelope, journal, routes};

/// Counts of the requests on one path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub requests: usize,
    pub compressed_requests: usize,
}

pub(super) struct Server {
    pub config: Config,
    pub traffic: Mutex<HashMap<String, Traffic>>,
    instance: Mutex<Instance>,
}

impl Server {
    pub fn new(config: Config) -> Self {
        Self { instance: Mutex::new(Instance::new(&config)), traffic: Mutex::default(), config }
    }

    /// Locks the instance and moves its clock on.
    pub fn instance(&self) -> MutexGuard<'_, Instance> {
        let mut instance = self.instance.lock();
        instance.tick(jiff::Timestamp::now().as_microsecond());
        instance
    }

    async fn answer(&self, head: &Parts, body: Bytes) -> Result<Bytes> {
        let (path, body) = (head.uri.path(), envelope::open(&self.config, head, body)?);
        {
            let mut traffic = self.traffic.lock();
            let traffic = traffic.entry(path.to_owned()).or_default();
            traffic.requests += 1;
            traffic.compressed_requests +=
                usize::from(head.headers.contains_key(deflate::REQUEST.type_header));
        }
        let delay_ms = self.instance.lock().dice.faults.delay_ms;
        if delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(delay_ms)).await;
        }
        let mut instance = self.instance();
        instance.dice.admit_request(path)?;
        instance.record(path, &body)?;
        let reply = routes::dispatch(&mut instance, path, body)?;
        instance.dice.deliver_reply()?;
        Ok(reply.into())
    }
}

pub(super) async fn run(server: Arc<Server>, listener: TcpListener) -> io::Result<()> {
    if let Some(period_ms) = server.config.repartition_ms {
        tokio::spawn(repartition(server.clone(), Duration::from_millis(period_ms)));
    }
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    axum::serve(listener, axum::Router::new().fallback(serve).with_state(server)).await
}

async fn repartition(server: Arc<Server>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        let mut instance = server.instance();
        if instance.record(journal::REPARTITION, &Bytes::new()).is_ok() {
            instance.repartition();
        }
    }
}

async fn serve(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let outcome = match to_bytes(body, MAX_BODY_BYTES).await {
        Ok(body) => server.answer(&head, body).await,
        Err(_) => Err(Error::service(413, code::REQUEST_BODY_TOO_LARGE, "The request's body is over 5 MB.")),
    };
    envelope::seal(&server.config, &head, outcome)
}
