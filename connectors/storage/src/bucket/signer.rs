//! Signs requests with each service's V4 scheme, leaving the payload unhashed.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use freshet_core::{Blame, Error, Result};
use http::request::Parts;
use parking_lot::Mutex;
use reqsign_aliyun_oss as oss;
use reqsign_aws_v4 as aws;
use reqsign_core::{Context, HttpSend, OsEnv, ProvideCredentialChain, ProvideCredentialDyn};
use reqsign_file_read_tokio::TokioFileRead;

use super::network::pool;
use crate::account::{Account, KeySource, Service};

const KEY_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their keys. Those that expire within two minutes are fetched anew by one request, while the
/// others wait for it.
#[derive(Clone)]
pub(super) enum Signer {
    Oss(reqsign_core::Signer<oss::Credential>),
    S3(reqsign_core::Signer<aws::Credential>),
}

/// One signer for each source of temporary keys, whatever the number of tables and buckets.
static REFRESHING: LazyLock<Mutex<HashMap<(Service, KeySource), Signer>>> = LazyLock::new(Mutex::default);

impl Signer {
    pub fn new(account: &Account) -> Result<Self> {
        let Account { service, keys, bucket, region, .. } = account;
        let for_oss = || {
            oss::RequestSigner::new(bucket).with_region(region).with_signing_version(oss::SigningVersion::V4)
        };
        let for_s3 = || aws::RequestSigner::new("s3", region);
        let context = Context::new().with_env(OsEnv).with_file_read(TokioFileRead).with_http_send(Unsigned);
        let fresh = match service {
            Service::S3 => {
                s3_keys(keys).map(|keys| Self::S3(reqsign_core::Signer::new(context, keys, for_s3())))
            }
            _ => oss_keys(keys).map(|keys| Self::Oss(reqsign_core::Signer::new(context, keys, for_oss()))),
        };
        let fresh = fresh.ok_or_else(|| account.no_keys())?;
        if matches!(keys, KeySource::Fixed { .. }) {
            return Ok(fresh);
        }
        Ok(match REFRESHING.lock().entry((*service, keys.clone())).or_insert(fresh).clone() {
            Self::Oss(shared) => Self::Oss(shared.with_request_signer(for_oss())),
            Self::S3(shared) => Self::S3(shared.with_request_signer(for_s3())),
        })
    }

    pub async fn sign(&self, request: &mut Parts, account: &Account) -> Result<()> {
        let outcome = match self {
            Self::Oss(signer) => signer.sign(request, None).await,
            Self::S3(signer) => signer.sign(request, None).await,
        };
        // The error's own text may quote a reply that holds keys.
        outcome.map_err(|error| {
            let blame = if error.is_retryable() { Blame::Transient } else { Blame::User };
            Error::new(blame, format!("cannot get a usable key ({})", error.kind()))
                .with_hint(account.keys.hint(account.service))
        })
    }
}

type Provider<C> = Option<Arc<dyn ProvideCredentialDyn<Credential = C>>>;

fn oss_keys(source: &KeySource) -> Provider<oss::Credential> {
    Some(match source {
        KeySource::Fixed { id, secret, token, .. } => {
            let keys = oss::StaticCredentialProvider::new(id.expose(), secret.expose());
            Arc::new(token.iter().fold(keys, |keys, token| keys.with_security_token(token.expose())))
        }
        KeySource::Uri(uri) => Arc::new(oss::CredentialsUriCredentialProvider::new().with_uri(uri.expose())),
        KeySource::WebIdentity(_) => Arc::new(oss::AssumeRoleWithOidcCredentialProvider::new()),
        KeySource::InstanceRole(role) => {
            Arc::new(oss::EcsRamRoleCredentialProvider::new().with_role_name(role))
        }
        KeySource::Missing => return None,
    })
}

fn s3_keys(source: &KeySource) -> Provider<aws::Credential> {
    Some(match source {
        KeySource::Fixed { id, secret, token, .. } => {
            let keys = aws::StaticCredentialProvider::new(id.expose(), secret.expose());
            Arc::new(token.iter().fold(keys, |keys, token| keys.with_session_token(token.expose())))
        }
        KeySource::WebIdentity(_) => Arc::new(aws::AssumeRoleWithWebIdentityCredentialProvider::new()),
        KeySource::InstanceRole(_) => {
            let task = ProvideCredentialChain::new().push(aws::ECSCredentialProvider::new());
            Arc::new(task.push(aws::IMDSv2CredentialProvider::new()))
        }
        KeySource::Uri(_) | KeySource::Missing => return None,
    })
}

/// Carries the requests that fetch temporary keys.
#[derive(Debug)]
struct Unsigned;

impl HttpSend for Unsigned {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        let pool =
            pool(request.uri()).map_err(|error| reqsign_core::Error::config_invalid(error.to_string()))?;
        let exchange = async {
            let mut request = reqwest::Request::try_from(request)?;
            *request.timeout_mut() = Some(KEY_REQUEST_TIMEOUT);
            let reply = pool.execute(request).await?;
            let status = reply.status();
            let mut reply = http::Response::new(reply.bytes().await?);
            *reply.status_mut() = status;
            Ok(reply)
        };
        let broken = |error: reqwest::Error| reqsign_core::Error::unexpected(error.without_url().to_string());
        exchange.await.map_err(|error| broken(error).set_retryable(true))
    }
}
