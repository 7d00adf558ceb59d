//! Sends a bucket's requests: signs each try, reads the whole reply, and tries again after a passing fault.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Buf;
use freshet_core::{Blame, Error, Result};
use futures::stream;
use http::header::{CONTENT_LENGTH, RANGE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use opendal::{Buffer, ErrorKind, HttpBody, HttpTransport};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::failure::{Failure, Refusal};
use super::network::{Task, pool, root_cause};
use super::signer::Signer;
use crate::account::Account;

/// Each takes a descriptor, and thousands of files may be closed at once.
const CONCURRENT_REQUESTS: usize = 128;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// No reply can come until a body is sent, so the timeout grows by a second for each this many bytes.
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Client(Arc<Shared>);

struct Shared {
    account: Account,
    signer: OnceLock<Result<Signer>>,
    turns: Semaphore,
    /// The service has shown that the bucket exists.
    has_seen_bucket: AtomicBool,
}

/// Marks a reply whose request was sent more than once, and so may have taken effect more than once.
#[derive(Clone)]
pub(super) struct Repeated;

impl Client {
    pub fn new(account: Account) -> Self {
        Self(Arc::new(Shared {
            account,
            signer: OnceLock::new(),
            turns: Semaphore::new(CONCURRENT_REQUESTS),
            has_seen_bucket: AtomicBool::new(false),
        }))
    }

    pub fn account(&self) -> &Account {
        &self.0.account
    }

    /// Any status but success is a failure.
    pub async fn send(&self, request: Request<Buffer>) -> Result<Response<Buffer>, Failure> {
        let client = self.clone();
        Task::start(async move { client.persevere(request).await }).finish().await
    }

    async fn persevere(&self, request: Request<Buffer>) -> Result<Response<Buffer>, Failure> {
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF);
        let mut is_repeated = false;
        let mut reply = (|| self.try_once(&request))
            .retry(backoff.with_jitter().with_max_times(self.account().retries))
            .when(|failure| failure.error.blame() == Blame::Transient)
            .notify(|failure, wait| {
                is_repeated = true;
                tracing::debug!("trying again in {wait:?}: {}", failure.error.message());
            })
            .await?;
        if is_repeated {
            reply.extensions_mut().insert(Repeated);
        }
        Ok(reply)
    }

    async fn try_once(&self, request: &Request<Buffer>) -> Result<Response<Buffer>, Failure> {
        let mut reply = self.exchange(request.clone()).await?;
        let mut refusal = Refusal::default();
        if request.method() == Method::HEAD && reply.status().is_client_error() {
            if reply.status() == StatusCode::NOT_FOUND && self.0.has_seen_bucket.load(Ordering::Relaxed) {
                refusal.code = Failure::NO_KEY.into();
                return Err(Failure::refused(reply.status(), refusal, self.account()));
            }
            reply = self.explain_head(request.clone()).await?;
        }
        // Completing an upload can fail after the status was sent.
        if !reply.status().is_success() || request.method() == Method::POST {
            refusal = quick_xml::de::from_reader(reply.body().clone().reader()).unwrap_or_default();
        }
        let is_success = reply.status().is_success() && refusal.code.is_empty();
        self.0.has_seen_bucket.fetch_or(is_success || refusal.code == Failure::NO_KEY, Ordering::Relaxed);
        if is_success { Ok(reply) } else { Err(Failure::refused(reply.status(), refusal, self.account())) }
    }

    /// A refused HEAD has no body to tell a missing object from a missing bucket, so this asks again by GET.
    async fn explain_head(&self, mut request: Request<Buffer>) -> Result<Response<Buffer>, Failure> {
        *request.method_mut() = Method::GET;
        request.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
        let reply = self.exchange(request).await?;
        if reply.status().is_success() || reply.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Err(Error::transient("the object appeared between two requests").into());
        }
        Ok(reply)
    }

    async fn exchange(&self, request: Request<Buffer>) -> Result<Response<Buffer>, Failure> {
        let account = self.account();
        let _turn = self.0.turns.acquire().await;
        let (mut head, body) = request.into_parts();
        let signer = self.0.signer.get_or_init(|| Signer::new(account)).as_ref().map_err(Clone::clone)?;
        head.uri = with_bucket_slash(head.uri, account);
        signer.sign(&mut head, account).await?;
        if matches!(head.method, Method::PUT | Method::POST) {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let patience = account.timeout + Duration::from_secs((body.len() / SLOWEST_BYTES_PER_SECOND) as u64);
        let mut request = pool(&head.uri)?.request(head.method, head.uri.to_string()).headers(head.headers);
        if !body.is_empty() {
            request = request.body(reqwest::Body::wrap_stream(stream::iter(body.map(Ok::<_, Infallible>))));
        }
        let mut incoming = self.within(patience, request.send()).await?;
        let mut chunks = Vec::new();
        while let Some(chunk) = self.within(account.timeout, incoming.chunk()).await? {
            chunks.push(chunk);
        }
        Ok(Response::from(incoming).map(|_| Buffer::from(chunks)))
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        match timeout(limit, step).await {
            Ok(outcome) => outcome.map_err(|error| Failure::broken(root_cause(&error), self.account())),
            Err(_) => Err(Failure::broken(format_args!("no answer in {limit:?}"), self.account())),
        }
    }
}

/// OSS signs for a bucket as `/bucket/`, and by path opendal lists `/bucket`.
fn with_bucket_slash(uri: Uri, account: &Account) -> Uri {
    if !account.endpoint.is_path_style || uri.path().strip_prefix('/') != Some(&account.bucket) {
        return uri;
    }
    uri.to_string().replacen('?', "/?", 1).parse().unwrap_or(uri)
}

/// opendal is told not to sign, since it knows only V1 for OSS.
impl HttpTransport for Client {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let failed =
            |failure| opendal::Error::new(ErrorKind::Unexpected, "request failed").set_source(failure);
        let reply = self.send(request).await.map_err(failed)?;
        Ok(reply.map(|body| HttpBody::new(stream::iter([Ok(body)]), None)))
    }
}
