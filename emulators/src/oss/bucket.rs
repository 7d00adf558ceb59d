//! What a bucket holds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::HeaderMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::saved;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bucket {
    pub objects: BTreeMap<String, Object>,
    /// By key and upload id.
    pub uploads: BTreeMap<(String, String), Upload>,
}

/// An object or a part. Completing and copying share the chunks, so neither moves a byte.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Object {
    pub chunks: Vec<Bytes>,
    pub size: usize,
    /// Quoted. It is unique but, unlike the service's for a plain upload, no digest: hashing would be the bottleneck.
    pub etag: String,
    pub modified: Timestamp,
    #[serde(with = "saved::headers")]
    pub metadata: HeaderMap,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Upload {
    pub parts: BTreeMap<u32, Object>,
    pub initiated: Timestamp,
    #[serde(with = "saved::headers")]
    pub metadata: HeaderMap,
}

impl Object {
    pub fn new(chunks: Vec<Bytes>, metadata: HeaderMap) -> Self {
        let size = chunks.iter().map(Bytes::len).sum();
        Self { chunks, size, etag: format!("\"{}\"", unique_id()), modified: Timestamp::now(), metadata }
    }

    pub fn slice(&self, range: Range<usize>) -> Vec<Bytes> {
        let mut end = 0;
        let overlaps = self.chunks.iter().map(|chunk| {
            let start = end;
            end += chunk.len();
            chunk.slice(range.start.clamp(start, end) - start..range.end.clamp(start, end) - start)
        });
        overlaps.filter(|chunk| !chunk.is_empty()).collect()
    }
}

pub(super) fn unique_id() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("{:016X}{:016X}", Timestamp::now().as_microsecond(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A time as XML bodies spell it. The service keeps whole seconds.
pub(super) fn xml_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S.000Z").to_string()
}
