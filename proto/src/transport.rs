//! Connections and servers, closed by default: beyond loopback, every call needs the cluster's token.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{self, HeaderMap};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::serve::Listener;
use freshet_core::{Error, Result, Secret};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic::body::Body;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::interceptor::InterceptedService;
use tonic::service::{Interceptor, Routes};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::door::Door;

/// The largest message between nodes. Large state travels through the checkpoint folder, not in messages.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Wide enough that HTTP/2 never holds data back: the exchange has credit of its own.
const WINDOW_BYTES: u32 = 16 << 20;
/// Each frame is a system call, and with HTTP/2's usual 16 KiB a batch takes dozens.
const FRAME_BYTES: u32 = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub type Connection = InterceptedService<Line, Bearer>;
/// Carries calls to one address.
pub type Line = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;
type Dial = dyn Fn(&str) -> Line + Send + Sync;

#[derive(Clone, Default)]
pub struct Transport {
    bearer: Bearer,
    /// A certificate chain and its key, as PEM.
    identity: Option<Arc<[Vec<u8>; 2]>>,
    authority: Option<Certificate>,
    dial: Option<Arc<Dial>>,
}

impl Transport {
    /// Sends the token with each call, and demands it of each caller.
    pub fn with_token(mut self, token: &Secret) -> Result<Self> {
        let header = format!("Bearer {}", token.expose()).parse::<MetadataValue<Ascii>>().ok();
        let mut header =
            header.filter(|_| !token.expose().is_empty() && token.expose().is_ascii()).ok_or_else(|| {
                Error::user("the token must be one line of ASCII text")
                    .with_hint("`openssl rand -hex 32` makes one")
            })?;
        header.set_sensitive(true);
        self.bearer = Bearer(Some(header));
        Ok(self)
    }

    /// Serves TLS, with a certificate chain and its key as PEM.
    #[must_use]
    pub fn with_identity(self, certificate: &[u8], key: &[u8]) -> Self {
        Self { identity: Some(Arc::new([certificate.to_vec(), key.to_vec()])), ..self }
    }

    /// Connects by TLS, trusting the certificates in this PEM.
    #[must_use]
    pub fn with_authority(self, certificate: &[u8]) -> Self {
        Self { authority: Some(Certificate::from_pem(certificate)), ..self }
    }

    /// Makes its calls over another network than TCP, such as a simulated one.
    #[must_use]
    pub fn with_network(self, dial: impl Fn(&str) -> Line + Send + Sync + 'static) -> Self {
        Self { dial: Some(Arc::new(dial)), ..self }
    }

    /// A connection to `host:port` that is made when first used, and again whenever it breaks.
    pub fn connect(&self, address: &str) -> Result<Connection> {
        if address.contains('@') {
            return Err(Error::user("an address cannot hold a login")
                .with_hint("write it as host:port, and give the token by --token-file or FRESHET_TOKEN"));
        }
        let line = self.dial.as_ref().map_or_else(|| self.dial_tcp(address), |dial| Ok(dial(address)))?;
        Ok(InterceptedService::new(line, self.bearer.clone()))
    }

    fn dial_tcp(&self, address: &str) -> Result<Line> {
        let scheme = if self.authority.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{address}")).ok();
        let mut endpoint = endpoint.filter(|endpoint| endpoint.uri().port().is_some()).ok_or_else(|| {
            Error::user(format!("'{address}' is not an address")).with_hint("write it as host:port")
        })?;
        if let Some(authority) = &self.authority {
            endpoint = endpoint
                .tls_config(ClientTlsConfig::new().ca_certificate(authority.clone()))
                .map_err(bad_tls)?;
        }
        let channel = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(Duration::from_secs(2))
            .keep_alive_timeout(Duration::from_secs(8))
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .connect_lazy();
        Ok(Line::new(channel.map_err(|error| Status::from_error(error.into()))))
    }

    pub async fn listen(&self, address: SocketAddr) -> Result<TcpListener> {
        if !address.ip().is_loopback() && self.bearer.0.is_none() {
            return Err(Error::user(format!("refusing to listen on {address} without a token")).with_hint(
                "give every node and client the same secret, by --token-file or FRESHET_TOKEN; \
                 `openssl rand -hex 32` makes one",
            ));
        }
        TcpListener::bind(address).await.map_err(|error| {
            Error::user(format!("cannot listen on {address}: {error}"))
                .with_hint("choose another address or port")
        })
    }

    /// Where a browser finds what is served on `listener`.
    pub fn url_of(&self, listener: &TcpListener) -> String {
        let scheme = if self.identity.is_some() { "https" } else { "http" };
        listener.local_addr().map(|address| format!("{scheme}://{address}/")).unwrap_or_default()
    }

    /// The `authorization` header that carries the token, if there is one.
    pub fn credentials(&self) -> Option<&[u8]> {
        self.bearer.0.as_ref().map(MetadataValue::as_bytes)
    }

    /// Whether a request has the token, or needs none.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let given = headers.get("authorization").map_or(&[][..], |header| header.as_bytes());
        self.credentials().is_none_or(|expected| expected.ct_eq(given).into())
    }

    /// This node's TLS, if it has any, for a server that is not gRPC's.
    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let Some([chain, key]) = self.identity.as_deref() else { return Ok(None) };
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().map_err(bad_tls)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(bad_tls)?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        Ok(Some(Arc::new(config.map_err(bad_tls)?).into()))
    }

    /// Serves `routes` behind the token, and the standard health check before it.
    pub async fn serve(&self, listener: TcpListener, routes: Routes) -> Result<()> {
        let guarded = routes.into_axum_router().layer(middleware::from_fn_with_state(self.clone(), guard));
        let routes = Routes::from(guarded).add_service(tonic_health::server::health_reporter().1);
        let mut server = Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .http2_keepalive_interval(Some(Duration::from_secs(10)));
        if let Some([chain, key]) = self.identity.as_deref() {
            let identity = Identity::from_pem(chain, key);
            server = server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(bad_tls)?;
        }
        let incoming = futures::stream::unfold(Door::new(listener), |mut door| async {
            Some((Ok::<_, Infallible>(door.accept().await.0), door))
        });
        let served = server.add_routes(routes).serve_with_incoming(incoming).await;
        served.map_err(|error| Error::transient(format!("the server stopped: {error}")))
    }
}

fn bad_tls(error: impl std::error::Error) -> Error {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    Error::user(format!("the TLS files cannot be used: {cause}")).with_hint("give them in PEM form")
}

async fn guard(State(transport): State<Transport>, request: Request, next: Next) -> Response {
    if !transport.admits(request.headers()) {
        let message =
            "the token is missing or wrong\n  hint: give the cluster's by --token-file or FRESHET_TOKEN";
        return Status::unauthenticated(message).into_http();
    }
    next.run(request).await
}

/// Puts the token on a call.
#[derive(Clone, Default)]
pub struct Bearer(Option<MetadataValue<Ascii>>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
