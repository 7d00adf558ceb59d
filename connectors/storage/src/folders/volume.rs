//! The few blocking calls that a store with folders must offer. Paths here are absolute.

use std::ops::Range;
use std::pin::Pin;

use bytes::Bytes;
use freshet_core::{Error, Result};

/// Calls that are under way. They go on even if this is dropped.
pub type Started<T> = Pin<Box<dyn Future<Output = Result<T>> + Send + Sync>>;

#[derive(Clone, Copy)]
pub enum Node {
    File { size: u64, modified_ms: i64 },
    Folder,
}

pub trait Volume: Send + Sync + 'static {
    /// Whether reads and appends only copy to and from the page cache, and so belong on the caller's thread.
    const IS_LOCAL: bool;
    type Reader: Reader;

    /// Starts some calls where they may block.
    fn start<T: Send + 'static>(calls: impl FnOnce() -> Result<T> + Send + 'static) -> Started<T> {
        let task = tokio::task::spawn_blocking(calls);
        Box::pin(async { task.await.map_err(|error| Error::internal(error.to_string()))? })
    }

    fn stat(&self, path: &str) -> Result<Option<Node>>;
    /// The names in a folder. A folder that is missing has none.
    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>>;
    fn open(&self, path: &str) -> Result<Self::Reader>;
    /// Makes a new file, and any folders above it.
    fn create(&self, path: &str, content: &[Bytes]) -> Result<()>;
    /// As [`Self::create`], for a whole file that is not likely to be read soon.
    fn create_cold(&self, path: &str, content: &[Bytes]) -> Result<()> {
        self.create(path, content)
    }
    /// Adds to a file, which must exist.
    fn append(&self, path: &str, content: &[Bytes]) -> Result<()>;
    /// Makes a file's bytes and its name durable.
    fn sync(&self, path: &str) -> Result<()>;
    /// Renames a file within its folder, durably. It may refuse if there is a file at `to`, and never loses both.
    fn rename(&self, from: &str, to: &str) -> Result<()>;
    /// Renames a file over any that is at `to`.
    fn replace(&self, from: &str, to: &str) -> Result<()> {
        self.rename(from, to)
    }
    /// Removes a file, if it is there.
    fn remove(&self, path: &str) -> Result<()>;
    /// Removes a folder with all that it holds, if it is there.
    fn remove_all(&self, folder: &str) -> Result<()>;
}

pub trait Reader: Send + Sync + 'static {
    fn size(&self) -> Result<u64>;
    /// All of `range`. It is an error if the file ends sooner.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}
