//! Checks V4 signatures. It shares no code with Freshet's signer, so the two test each other.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::fmt::strtime;
use jiff::{SignedDuration, Timestamp};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::call::{Call, encode};
use super::reply::{Outcome, Refusal};

const ALGORITHM: &str = "OSS4-HMAC-SHA256";
const MAX_SKEW: SignedDuration = SignedDuration::from_mins(15);
const MALFORMED: Refusal = Refusal(400, "InvalidArgument", "The V4 signature's headers are incomplete.");

pub(super) struct Key {
    pub secret: String,
    pub token: Option<String>,
}

pub(super) fn check(call: &Call, keys: &HashMap<String, Key>, region: Option<&str>) -> Outcome<()> {
    let fields = call.header("authorization").and_then(|header| header.strip_prefix(ALGORITHM));
    let fields = fields.ok_or(Refusal(403, "AccessDenied", "Only requests signed with V4 are accepted."))?;
    let fields: HashMap<_, _> = fields.split(',').filter_map(|field| field.trim().split_once('=')).collect();
    let (id, scope) = fields.get("Credential").and_then(|text| text.split_once('/')).ok_or(MALFORMED)?;
    let key = keys.get(id).filter(|key| key.token.as_deref() == call.header("x-oss-security-token"));
    let key = key.ok_or(Refusal(403, "InvalidAccessKeyId", "There is no such access key."))?;
    let time = call.header("x-oss-date").ok_or(MALFORMED)?;
    check_scope(scope, time, region)?;

    let request = canonical_request(call, fields.get("AdditionalHeaders").unwrap_or(&""))?;
    let text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
    let secret = format!("aliyun_v4{}", key.secret).into_bytes();
    let signature = scope.split('/').chain([text.as_str()]).fold(secret, |key, step| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        mac.chain_update(step).finalize().into_bytes().to_vec()
    });
    if fields.get("Signature") != Some(&hex::encode(signature).as_str()) {
        return Err(Refusal(403, "SignatureDoesNotMatch", "The signature is not the one we calculated."));
    }
    match call.header("content-md5") {
        Some(digest) if digest != BASE64_STANDARD.encode(Md5::digest(&call.body)) => {
            Err(Refusal(400, "InvalidDigest", "Content-MD5 does not match the body."))
        }
        _ => Ok(()),
    }
}

fn check_scope(scope: &str, time: &str, region: Option<&str>) -> Outcome<()> {
    let [day, signed_region, "oss", "aliyun_v4_request"] = scope.split('/').collect::<Vec<_>>()[..] else {
        return Err(MALFORMED);
    };
    let signed_at = strtime::parse("%Y%m%dT%H%M%SZ%z", format!("{time}+0000")).and_then(|t| t.to_timestamp());
    let signed_at = signed_at.ok().filter(|_| time.get(..8) == Some(day)).ok_or(MALFORMED)?;
    if region.is_some_and(|region| region != signed_region) {
        return Err(Refusal(400, "InvalidArgument", "Invalid signing region in Authorization header."));
    }
    if Timestamp::now().duration_since(signed_at).abs() > MAX_SKEW {
        return Err(Refusal(403, "RequestTimeTooSkewed", "The request's time is too far from ours."));
    }
    Ok(())
}

fn canonical_request(call: &Call, additional: &str) -> Outcome<String> {
    let payload = call.header("x-oss-content-sha256").filter(|hash| *hash == "UNSIGNED-PAYLOAD");
    let path = encode(&format!("/{}/{}", call.bucket, call.key)).replace("%2F", "/");
    let query: BTreeMap<_, _> =
        call.query.iter().map(|(name, value)| (encode(name), encode(value))).collect();
    let query =
        query.into_iter().map(|(name, value)| if value.is_empty() { name } else { name + "=" + &value });
    let query = query.collect::<Vec<_>>().join("&");
    let is_signed = |name: &&str| {
        name.starts_with("x-oss-")
            || ["content-type", "content-md5"].into_iter().chain(additional.split(';')).any(|n| n == *name)
    };
    let names = call.headers.keys().map(|name| name.as_str()).filter(is_signed);
    let headers: BTreeMap<_, _> = names.map(|name| (name, call.header(name).unwrap_or_default())).collect();
    let headers: String = headers.iter().map(|(name, value)| format!("{name}:{}\n", value.trim())).collect();
    Ok(format!("{}\n{path}\n{query}\n{headers}\n{additional}\n{}", call.method, payload.ok_or(MALFORMED)?))
}
