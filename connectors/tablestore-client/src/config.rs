//! A client's settings and keys.

use std::fmt;
use std::time::Duration;

use crate::RetryPolicy;

/// An access key. It never prints.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) sts_token: Option<String>,
}

impl Credentials {
    pub fn new(access_key_id: impl Into<String>, access_key_secret: impl Into<String>) -> Self {
        Self { id: access_key_id.into(), secret: access_key_secret.into(), sts_token: None }
    }

    /// Adds the token that comes with a temporary key.
    pub fn with_sts_token(self, token: impl Into<String>) -> Self {
        Self { sts_token: Some(token.into()), ..self }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Such as `https://INSTANCE.cn-hangzhou.ots.aliyuncs.com`.
    pub endpoint: String,
    pub instance: String,
    pub credentials: Credentials,
    /// With a region, requests carry V4 signatures; without, V2.
    pub region: Option<String>,
    pub connect_timeout: Duration,
    /// The longest silence while a reply is awaited.
    pub read_timeout: Duration,
    pub compress_requests: bool,
    pub compress_responses: bool,
    pub retry: RetryPolicy,
}

impl Config {
    pub fn new(endpoint: impl Into<String>, instance: impl Into<String>, credentials: Credentials) -> Self {
        Self {
            endpoint: endpoint.into(),
            instance: instance.into(),
            credentials,
            region: None,
            connect_timeout: Duration::from_secs(30),
            read_timeout: Duration::from_secs(30),
            compress_requests: false,
            compress_responses: false,
            retry: RetryPolicy::default(),
        }
    }
}
