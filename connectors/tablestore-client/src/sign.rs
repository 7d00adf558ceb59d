//! The `x-ots-*` headers, and the signatures over them.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderValue};
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::Sha256;

pub const API_VERSION: &str = "2015-12-31";

/// Header names.
pub mod header {
    pub const ACCESS_KEY_ID: &str = "x-ots-accesskeyid";
    pub const API_VERSION: &str = "x-ots-apiversion";
    pub const CONTENT_MD5: &str = "x-ots-contentmd5";
    pub const CONTENT_TYPE: &str = "x-ots-contenttype";
    pub const DATE: &str = "x-ots-date";
    pub const INSTANCE: &str = "x-ots-instancename";
    pub const REQUEST_ID: &str = "x-ots-requestid";
    pub const SIGNATURE_V2: &str = "x-ots-signature";
    pub const SIGNATURE_V4: &str = "x-ots-signaturev4";
    pub const SIGN_DATE: &str = "x-ots-signdate";
    pub const SIGN_REGION: &str = "x-ots-signregion";
    pub const STS_TOKEN: &str = "x-ots-ststoken";
}

/// The key that signs one request and its reply.
pub struct Signer {
    pub(crate) key: String,
    is_v4: bool,
}

impl Signer {
    pub fn v2(secret: &str) -> Self {
        Self { key: secret.to_owned(), is_v4: false }
    }

    /// `date` is `yyyyMMdd`, in UTC.
    pub fn v4(secret: &str, date: &str, region: &str) -> Self {
        let key = [date, region, "ots", "aliyun_v4_request"]
            .iter()
            .fold(format!("aliyun_v4{secret}").into_bytes(), |key, part| {
                mac::<Hmac<Sha256>>(&key, part.as_bytes())
            });
        Self { key: BASE64_STANDARD.encode(key), is_v4: true }
    }

    /// The name and value of a request's signature header.
    pub fn request(&self, path: &str, headers: &HeaderMap) -> (&'static str, HeaderValue) {
        let mut text = [path.as_bytes(), b"\nPOST\n\n", &canonical(headers)].concat();
        if self.is_v4 {
            text.extend(b"ots");
            (header::SIGNATURE_V4, base64_value(&mac::<Hmac<Sha256>>(self.key.as_bytes(), &text)))
        } else {
            (header::SIGNATURE_V2, base64_value(&mac::<Hmac<Sha1>>(self.key.as_bytes(), &text)))
        }
    }

    /// The value of a reply's `Authorization` header.
    pub fn response(&self, access_key_id: &str, path: &str, headers: &HeaderMap) -> String {
        let mut text = canonical(headers);
        text.extend(path.as_bytes());
        let signature = BASE64_STANDARD.encode(mac::<Hmac<Sha1>>(self.key.as_bytes(), &text));
        format!("OTS {access_key_id}:{signature}")
    }
}

pub fn content_md5(body: &[u8]) -> HeaderValue {
    base64_value(&Md5::digest(body))
}

pub fn date(time: jiff::Timestamp) -> HeaderValue {
    HeaderValue::try_from(format!("{time:.3}")).expect("a date is ASCII")
}

/// A header's value, if it is there and is text.
pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn canonical(headers: &HeaderMap) -> Vec<u8> {
    let mut signed: Vec<_> = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes().trim_ascii()))
        .filter(|(name, _)| {
            name.starts_with("x-ots-") && ![header::SIGNATURE_V2, header::SIGNATURE_V4].contains(name)
        })
        .collect();
    signed.sort_unstable();
    let mut text = Vec::with_capacity(512);
    for part in signed.iter().flat_map(|(name, value)| [name.as_bytes(), b":", value, b"\n"]) {
        text.extend_from_slice(part);
    }
    text
}

fn mac<M: Mac + KeyInit>(key: &[u8], text: &[u8]) -> Vec<u8> {
    let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

fn base64_value(bytes: &[u8]) -> HeaderValue {
    HeaderValue::try_from(BASE64_STANDARD.encode(bytes)).expect("base64 is ASCII")
}
