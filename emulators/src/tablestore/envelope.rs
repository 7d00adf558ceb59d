//! What surrounds a message: headers, signatures, compression and the form of an error.

use std::sync::atomic::{AtomicU64, Ordering};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use tablestore_client::limits::MAX_BODY_BYTES;
use tablestore_client::sign::{self, Signer, header, header_text};
use tablestore_client::{Error, Result, code, deflate, proto, require};

use super::Config;

const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// Alibaba's Go SDK sends this on tunnel calls.
const TUNNEL_API_VERSION: &str = "2018-04-01";

/// Authenticates a request and returns its message.
pub(super) fn open(config: &Config, head: &Parts, body: Bytes) -> Result<Bytes> {
    if head.method != Method::POST {
        return Err(Error::service(405, code::METHOD_NOT_ALLOWED, "Only POST is supported."));
    }
    let headers = &head.headers;
    let get =
        |name| header_text(headers, name).ok_or_else(|| Error::Invalid(format!("header {name} is missing")));
    require!(
        [sign::API_VERSION, TUNNEL_API_VERSION].contains(&get(header::API_VERSION)?),
        "unknown API version"
    );
    let date: Timestamp =
        get(header::DATE)?.parse().map_err(|_| Error::Invalid("x-ots-date is not a date".into()))?;
    let (signature_header, signature) = signer(config, headers).request(head.uri.path(), headers);
    for (holds, complaint) in [
        (get(header::ACCESS_KEY_ID)? == config.access_key_id, "The access key id does not exist."),
        (get(header::INSTANCE)? == config.instance, "The instance is not found."),
        (signature == get(signature_header)?, "The signature does not match the access key secret."),
        (sign::content_md5(&body) == get(header::CONTENT_MD5)?, "The body does not match x-ots-contentmd5."),
        (Timestamp::now().duration_since(date).abs() <= MAX_CLOCK_SKEW, "x-ots-date is over 15 minutes off."),
    ] {
        if !holds {
            return Err(Error::service(403, code::AUTH_FAILED, complaint));
        }
    }
    deflate::REQUEST.expand(body, headers, MAX_BODY_BYTES)
}

pub(super) fn seal(config: &Config, head: &Parts, outcome: Result<Bytes>) -> Response {
    static REQUEST_IDS: AtomicU64 = AtomicU64::new(1);
    let (status, mut body) = match outcome.map_err(to_wire) {
        Ok(body) => (StatusCode::OK, body),
        Err((status, error)) => (status, error.encode_to_vec().into()),
    };
    let mut headers = HeaderMap::new();
    headers.insert(header::DATE, sign::date(Timestamp::now()));
    headers.insert(header::REQUEST_ID, REQUEST_IDS.fetch_add(1, Ordering::Relaxed).into());
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("protocol buffer"));
    headers.insert(header::CONTENT_MD5, sign::content_md5(&body));
    if head.headers.get(deflate::RESPONSE.type_header) == Some(&deflate::DEFLATE) {
        body = deflate::RESPONSE.compress(body, &mut headers);
    }
    let signature = signer(config, &head.headers).response(&config.access_key_id, head.uri.path(), &headers);
    // The signature names the key, which only a caller who named it may see.
    if header_text(&head.headers, header::ACCESS_KEY_ID) == Some(&config.access_key_id) {
        headers.extend(HeaderValue::try_from(signature).map(|value| (http::header::AUTHORIZATION, value)));
    }
    (status, headers, body).into_response()
}

/// Whatever the shared checks and decoders refuse, the service calls an invalid parameter.
pub(super) fn to_wire(error: Error) -> (StatusCode, proto::Error) {
    let (status, code, message) = match error {
        Error::Service(error) => (error.status, error.code, error.message),
        other => (400, code::PARAMETER_INVALID.to_owned(), other.to_string()),
    };
    (
        StatusCode::from_u16(status).expect("the emulator's statuses are valid"),
        proto::Error { code, message: Some(message) },
    )
}

fn signer(config: &Config, headers: &HeaderMap) -> Signer {
    if !headers.contains_key(header::SIGNATURE_V4) {
        return Signer::v2(&config.access_key_secret);
    }
    let [date, region] =
        [header::SIGN_DATE, header::SIGN_REGION].map(|name| header_text(headers, name).unwrap_or_default());
    Signer::v4(&config.access_key_secret, date, region)
}
