//! Why a request failed, and whose fault that is.

use std::fmt;

use freshet_core::Error;
use http::StatusCode;
use serde::Deserialize;

use crate::account::Account;
use crate::backend::{changed, not_found};

/// An error, with the service's code for callers that expect certain ones.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub code: String,
    pub error: Error,
}

/// An error reply's body. Its other fields may repeat the key's id and token, so they are never read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Refusal {
    pub code: String,
    message: String,
    request_id: String,
}

impl Failure {
    pub const NO_KEY: &str = "NoSuchKey";
    pub const NO_PART: &str = "InvalidPart";
    pub const NO_UPLOAD: &str = "NoSuchUpload";

    pub fn refused(status: StatusCode, refusal: Refusal, account: &Account) -> Self {
        let Account { service, bucket, endpoint, .. } = account;
        let Refusal { code, message, request_id } = refusal;
        let mut said = format!("{} answered {} {code}: {message}", service.name(), status.as_u16());
        if !request_id.is_empty() {
            said += &format!(" (request {request_id})");
        }
        let check_endpoint = format!("the endpoint in {}", endpoint.origin);
        let check_keys = account.keys.hint(*service);
        let is_misdirected = message.contains("region") || message.contains("endpoint");
        let error = match (status.as_u16(), code.as_str()) {
            (_, Self::NO_KEY) => not_found(),
            (412 | 416, _) => changed(),
            (_, "NoSuchBucket") => {
                Error::user(format!("there is no bucket '{bucket}' at {}", endpoint.authority))
                    .with_hint(format!("check the bucket's name in the path, and {check_endpoint}"))
            }
            (408 | 429 | 500 | 502..=504, _)
            | (_, "RequestTimeout" | "InternalError" | "SlowDown" | "OperationAborted") => {
                Error::transient(said)
            }
            (_, "RequestTimeTooSkewed") => Error::user(said).with_hint("set this machine's clock"),
            (status, _) if is_misdirected || (300..400).contains(&status) => Error::user(said)
                .with_hint(format!("check '{}' and {check_endpoint}", account.region_setting())),
            (_, "AccessDenied") => {
                Error::user(said).with_hint(format!("{check_keys}, and what that key may do"))
            }
            (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken") => Error::user(said).with_hint(check_keys),
            (_, "") => Error::user(said).with_hint(format!("check {check_endpoint}")),
            _ => Error::user(said),
        };
        Self { code, error }
    }

    pub fn broken(cause: impl fmt::Display, account: &Account) -> Self {
        let Account { endpoint, .. } = account;
        Error::transient(format!("the connection to {} failed: {cause}", endpoint.authority))
            .with_hint(format!("if this lasts, check the endpoint in {}", endpoint.origin))
            .into()
    }
}

/// Turns the failure with this code into `None`.
pub(super) fn unless<T>(code: &str, outcome: Result<T, impl Into<Failure>>) -> Result<Option<T>, Error> {
    match outcome.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(failure) if failure.code == code => Ok(None),
        Err(failure) => Err(failure.error),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// A failure of ours travels through opendal as the source of its error.
impl From<opendal::Error> for Failure {
    fn from(error: opendal::Error) -> Self {
        let ours = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Self>());
        ours.cloned().unwrap_or_else(|| match error.is_temporary() {
            true => Error::transient(error.to_string()).into(),
            false => Error::user(error.to_string()).into(),
        })
    }
}

pub(super) fn from_opendal(error: opendal::Error) -> Error {
    Failure::from(error).error
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}
