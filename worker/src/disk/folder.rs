//! A worker's folder for cold state, and the limit on its size.
//!
//! Its files have no names. The system frees them when the process ends, however it ends, so there is never anything
//! to clean up, and workers can share a folder.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use freshet_core::{ByteSize, Error, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// The default limit, as a share of the space that is free when state first spills. The rest is for checkpoints and
/// sinks that use the same disk.
const FREE_SPACE_PERCENT: u64 = 80;
/// Each holds a whole file in memory.
pub(super) const DOWNLOADS_AT_ONCE: usize = 2;

pub struct StateFolder {
    path: PathBuf,
    limit: OnceLock<ByteSize>,
    used_bytes: AtomicU64,
    /// A task needs one to run an operator that may have to wait for the checkpoint store. It takes a thread of the
    /// runtime's limited pool meanwhile, and the store's own work needs those threads too.
    pub(super) waiting_permits: Arc<Semaphore>,
    /// For downloads in the background, which must leave the cores and the network to the rows.
    pub(super) download_permits: Semaphore,
    /// The files of attempts that have just ended, by their stored names. The next attempt on this worker need not fetch
    /// them again, as with Flink's task-local recovery.
    pub(super) left_over: Mutex<HashMap<String, Arc<LocalFile>>>,
}

/// It counts against the folder's limit until it is dropped.
pub struct LocalFile {
    pub folder: Arc<StateFolder>,
    pub file: File,
    bytes: AtomicU64,
}

impl StateFolder {
    /// Nothing is created until state spills.
    pub fn new(path: PathBuf, limit: Option<ByteSize>) -> Arc<Self> {
        let limit = limit.map(OnceLock::from).unwrap_or_default();
        let waiting_permits =
            Arc::new(Semaphore::new(2 * std::thread::available_parallelism().map_or(1, usize::from)));
        let (download_permits, left_over) = (Semaphore::new(DOWNLOADS_AT_ONCE), Mutex::default());
        Arc::new(Self {
            path,
            limit,
            used_bytes: AtomicU64::new(0),
            waiting_permits,
            download_permits,
            left_over,
        })
    }

    pub fn create(self: &Arc<Self>) -> Result<LocalFile> {
        let file = std::fs::create_dir_all(&self.path).and_then(|()| tempfile::tempfile_in(&self.path));
        let file = file.map_err(|error| self.cannot_write(&error))?;
        if self.limit.get().is_none() {
            let disk = rustix::fs::fstatvfs(&file).map_err(|error| self.cannot_write(&error.into()))?;
            _ = self.limit.set(ByteSize(disk.f_bavail * disk.f_frsize / 100 * FREE_SPACE_PERCENT));
        }
        Ok(LocalFile { folder: self.clone(), file, bytes: AtomicU64::new(0) })
    }

    pub fn free_bytes(&self) -> u64 {
        self.limit().0.saturating_sub(self.used_bytes.load(Ordering::Relaxed))
    }

    fn limit(&self) -> ByteSize {
        self.limit.get().copied().unwrap_or(ByteSize(u64::MAX))
    }

    fn cannot_write(&self, error: &io::Error) -> Error {
        let path = self.path.display();
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Error::user(format!("the disk of the state folder {path} is full"))
                    .with_hint("free some space or choose another --state-dir, and then resume the job")
            }
            _ => Error::user(format!(
                "state does not fit in memory, and cannot be written to {path}: {error}"
            ))
            .with_hint(
                "resume the job with a --state-dir that can be written, or with a larger --state-memory",
            ),
        }
    }
}

impl LocalFile {
    /// Makes this new file stand for the one at `path`, if that is on the same disk, and returns whether it has. It can
    /// then only be read.
    pub fn share(&mut self, path: &Path) -> bool {
        let device = |file: &File| file.metadata().map(|metadata| metadata.dev()).ok();
        let other = File::open(path)
            .ok()
            .filter(|other| device(other).is_some() && device(other) == device(&self.file));
        other.map(|other| self.file = other).is_some()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Reserves room at the end of the file, and returns its offset.
    pub fn grow(&self, bytes: u64) -> Result<u64> {
        let StateFolder { path, used_bytes, .. } = &*self.folder;
        let (offset, limit) = (self.bytes.fetch_add(bytes, Ordering::Relaxed), self.folder.limit());
        if used_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > limit.0 {
            self.folder.left_over.lock().clear();
        }
        if used_bytes.load(Ordering::Relaxed) <= limit.0 {
            return Ok(offset);
        }
        Err(Error::user(format!("state has outgrown the limit of {limit} on the state folder {}", path.display()))
            .with_hint("resume the job with a larger --state-disk or on more workers, or let state expire with 'table.exec.state.ttl'"))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| self.folder.cannot_write(&error))
    }

    /// A failure is transient, since the job can go back to its checkpoint.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| self.damaged().within(error))
    }

    /// Starts to read a part into the page cache, and does not wait for it.
    pub fn read_ahead(&self, _offset: u64, _bytes: u64) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(
            &self.file,
            _offset,
            std::num::NonZero::new(_bytes),
            rustix::fs::Advice::WillNeed,
        );
    }

    pub fn damaged(&self) -> Error {
        Error::transient(format!("a file in the state folder {} is damaged", self.folder.path.display()))
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        self.folder.used_bytes.fetch_sub(self.bytes(), Ordering::Relaxed);
    }
}
