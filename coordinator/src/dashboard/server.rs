//! Serves HTTP/1.1, which every scraper speaks, over TLS if the node has it.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

/// For a handshake or a request's head. A stranger cannot hold a connection for longer by saying nothing.
const PATIENCE: Duration = Duration::from_secs(10);
/// The rest wait to be accepted, so the dashboard cannot take the file descriptors that Raft and workers need.
const MAX_CONNECTIONS: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let Ok((stream, _)) = accepted else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (tls, routes) = (tls.clone(), routes.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return converse(stream, routes).await };
            if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                converse(stream, routes).await;
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let service = service_fn(|request| routes.clone().oneshot(request));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    // How a client leaves is its own affair.
    _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
