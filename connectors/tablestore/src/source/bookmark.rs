//! The stored form of a position in a channel.

use bytes::Bytes;
use freshet_core::{Result, stored};
use serde::{Deserialize, Serialize};
use tablestore_client::tunnel::Position;

const VERSION: u8 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    /// A tunnel made anew under the same name has another.
    pub tunnel_id: String,
    pub token: String,
    /// Set if something had already consumed from the channel when it was found: the id of the directory that found it.
    pub found_consumed_by: Option<u64>,
}

impl Bookmark {
    pub fn new(tunnel_id: &str, position: &Position) -> Self {
        Self { tunnel_id: tunnel_id.to_owned(), token: position.as_str().to_owned(), found_consumed_by: None }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        stored::decode(VERSION, bytes)
    }

    pub fn encode(&self) -> Result<Bytes> {
        stored::encode(VERSION, self)
    }

    pub fn position(&self) -> Position {
        self.token.clone().into()
    }
}

#[test]
fn a_released_bookmark_is_read() {
    let Bookmark { tunnel_id, token, found_consumed_by } =
        Bookmark::decode(b"\x01\x01a\x01b\x01\x05").unwrap();
    assert_eq!((&*tunnel_id, &*token, found_consumed_by), ("a", "b", Some(5)));
}
