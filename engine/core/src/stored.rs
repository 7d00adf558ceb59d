//! The compact form in which connectors keep positions and prepared commits: a version byte, then postcard.
//!
//! Postcard stores no names, so any change to a stored type's fields or variants needs a new version.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn encode(version: u8, value: &impl Serialize) -> Result<Bytes> {
    let encoded = postcard::to_extend(value, vec![version]);
    encoded
        .map(Bytes::from)
        .map_err(|error| Error::internal(format!("cannot store a connector's state: {error}")))
}

pub fn decode<T: DeserializeOwned>(version: u8, bytes: &[u8]) -> Result<T> {
    let refuse = |why: String| {
        Error::user(format!("a connector's stored state {why}"))
            .with_hint("use the Freshet that wrote it, or start the job anew with --fresh")
    };
    match bytes {
        [found, content @ ..] if *found == version => {
            postcard::from_bytes(content).map_err(|error| refuse(format!("is damaged: {error}")))
        }
        [found, ..] => Err(refuse(format!("has version {found}, but this build reads version {version}"))),
        [] => Err(refuse("is empty".to_owned())),
    }
}
