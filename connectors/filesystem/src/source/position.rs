//! A split of a file, and how far it has been read.

use std::ops::Range;

use bytes::Bytes;
use freshet_core::connector::Split;
use freshet_core::{Result, stored};
use freshet_storage::FileInfo;
use serde::{Deserialize, Serialize};

use super::given::Given;
use crate::files::Files;

const VERSION: u8 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    pub file: FileInfo,
    /// Cut with no regard for records. Each format moves both ends to a boundary by one rule, so ranges that
    /// meet share out the records exactly.
    pub range: Range<u64>,
    /// Where the next record starts, once one has been read: a byte of the text, or a row of a Parquet file.
    pub next: Option<u64>,
    /// It reaches past `next` while a chunk is under way, since the engine may take a checkpoint within one.
    pub given: Given,
}

impl Position {
    pub fn is_whole_file(&self) -> bool {
        self.range == (0..self.file.size)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        stored::decode(VERSION, bytes)
    }

    pub fn encode(&self) -> Result<Bytes> {
        stored::encode(VERSION, self)
    }

    pub fn into_split(self, files: &Files) -> Result<Split> {
        let Range { start, end } = self.range;
        let mut id = self.file.path.clone();
        if id.is_empty() {
            id = files.folder.store.url("");
        }
        if !self.is_whole_file() {
            // No path holds two slashes in a row, so no file can have this id.
            id += &format!(" // bytes {start} to {end}");
        }
        Ok(Split { id, position: self.encode()?, size: Some(end - start) })
    }
}
