//! A file written in two phases: first made durable but hidden, then committed.

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// A file that nobody sees until it is committed. It holds no descriptor, and no more memory than the
/// process's budget allows. Dropping it leaves whatever was prepared in place.
///
/// After an error, or after a call that was dropped half-way, it must not be used again.
pub struct StagedFile {
    path: String,
    url: String,
    size: u64,
    staging: Box<dyn Staging>,
}

/// Plain data, with no secret and none of the file's bytes, from which any process can commit a staged file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    pub(crate) path: String,
    pub(crate) size: u64,
    pub(crate) is_open: bool,
    pub(crate) hiding: Hiding,
}

/// Where the bytes wait. A variant is stored by its position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hiding {
    /// Under a hidden name beside the final one.
    HiddenName,
    /// In an uncompleted multipart upload. The finished object carries the token in its metadata.
    Upload { id: String, token: String, parts: Vec<Part> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub number: u32,
    pub etag: String,
}

/// A backend's side of a [`StagedFile`].
#[async_trait]
pub(crate) trait Staging: Send + Sync {
    async fn append(&mut self, bytes: Bytes) -> Result<()>;
    /// Makes every byte so far durable. Nothing that follows may change those bytes.
    async fn persist(&mut self) -> Result<Hiding>;
    async fn discard(&mut self) -> Result<()>;
    fn is_full(&self) -> bool {
        false
    }
}

impl StagedFile {
    pub(crate) fn new(path: &str, url: String, staging: Box<dyn Staging>) -> Self {
        Self { path: path.to_owned(), url, size: 0, staging }
    }

    /// The final path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the file nears the store's limit of 10,000 parts, and should be closed. A checkpoint uses one.
    pub fn is_full(&self) -> bool {
        self.staging.is_full()
    }

    /// Waits only while the process has too many bytes on their way to stores.
    pub async fn append(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.staging.append(bytes).await.map_err(|error| error.within(&self.url))
    }

    /// Makes the bytes so far durable, and keeps the file open. Committing the result makes a file of exactly
    /// those bytes and ends this one, so that is for a restore alone.
    ///
    /// It costs a request or a sync if there are new bytes, so checkpoint many files concurrently.
    pub async fn checkpoint(&mut self) -> Result<Prepared> {
        self.prepare(true).await
    }

    /// Makes the whole file durable, though still hidden.
    pub async fn close(mut self) -> Result<Prepared> {
        self.prepare(false).await
    }

    /// Removes what was staged. No checkpoint that may yet be restored may name the file.
    pub async fn discard(mut self) -> Result<()> {
        self.staging.discard().await.map_err(|error| error.within(&self.url))
    }

    async fn prepare(&mut self, is_open: bool) -> Result<Prepared> {
        let hiding = self.staging.persist().await.map_err(|error| error.within(&self.url))?;
        Ok(Prepared { path: self.path.clone(), size: self.size, is_open, hiding })
    }
}

impl Prepared {
    /// The final path.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether this came from [`StagedFile::checkpoint`], so that its writer may have gone on.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether a file of this size under the final name holds what was prepared. An open file may have grown and
    /// been committed after the savepoint that is now restored.
    pub(crate) fn fits(&self, size: u64) -> bool {
        size == self.size || (self.is_open && size > self.size)
    }

    pub(crate) fn lost(&self, cause: &str) -> Error {
        Error::user(format!("its {} checkpointed bytes cannot be committed: {cause}", self.size)).with_hint(
            "unless the file was committed and then moved, its rows are lost: start from an earlier savepoint, \
             or anew with --fresh. Rules that clean up unfinished uploads must outlast the longest outage",
        )
    }

    pub(crate) fn name_taken() -> Error {
        Error::user("cannot commit, because a different file already has this name")
            .with_hint("move that file away, then resume the job")
    }

    pub(crate) fn other_store() -> Error {
        Error::user("the file was staged on another kind of store")
            .with_hint("restore with the storage settings that the checkpoint was taken with")
    }
}

#[test]
fn a_released_upload_is_read() {
    let hiding = Hiding::Upload {
        id: "i".into(),
        token: "t".into(),
        parts: vec![Part { number: 2, etag: "e".into() }],
    };
    let stored = freshet_core::stored::decode(1, b"\x01\x01p\x09\x00\x01\x01i\x01t\x01\x02\x01e");
    assert_eq!(Some(Prepared { path: "p".into(), size: 9, is_open: false, hiding }), stored.ok());
}
