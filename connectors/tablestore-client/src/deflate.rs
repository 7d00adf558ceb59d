//! Compressed bodies. The protocol calls them `deflate`, and means the zlib container.

use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use http::{HeaderMap, HeaderValue};

use crate::sign::header_text;
use crate::{Error, Result};

pub const DEFLATE: HeaderValue = HeaderValue::from_static("deflate");

/// The pair of headers that mark a compressed body.
pub struct Marking {
    pub type_header: &'static str,
    size_header: &'static str,
}

pub const REQUEST: Marking =
    Marking { type_header: "x-ots-request-compress-type", size_header: "x-ots-request-compress-size" };
/// On a request, this one's type header asks for a compressed reply.
pub const RESPONSE: Marking =
    Marking { type_header: "x-ots-response-compress-type", size_header: "x-ots-response-compress-size" };

impl Marking {
    /// Compresses a body and marks it so, unless it is empty.
    pub fn compress(&self, body: Bytes, headers: &mut HeaderMap) -> Bytes {
        if body.is_empty() {
            return body;
        }
        headers.insert(self.type_header, DEFLATE);
        headers.insert(self.size_header, body.len().into());
        let mut packed = Vec::new();
        ZlibEncoder::new(&body[..], Compression::fast())
            .read_to_end(&mut packed)
            .expect("memory is readable");
        packed.into()
    }

    /// Inflates a body if it is marked as compressed, to at most `max_bytes`.
    pub fn expand(&self, body: Bytes, headers: &HeaderMap, max_bytes: usize) -> Result<Bytes> {
        let Some(kind) = headers.get(self.type_header) else { return Ok(body) };
        let size = header_text(headers, self.size_header).and_then(|size| size.parse::<usize>().ok());
        let Some(size) = size.filter(|&size| kind == DEFLATE && size <= max_bytes) else {
            return Err(Error::malformed(format!(
                "a compressed body must be deflate, of a stated size up to {max_bytes} bytes"
            )));
        };
        let mut plain = Vec::new();
        ZlibDecoder::new(&body[..])
            .take(size as u64 + 1)
            .read_to_end(&mut plain)
            .map_err(Error::malformed)?;
        if plain.len() != size {
            return Err(Error::malformed(format!("the body does not inflate to the {size} bytes stated")));
        }
        Ok(plain.into())
    }
}
