//! One attempt's cold files: how they are made, named in checkpoints, and taken over from one.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use freshet_core::{Attempt, Error, Result};
use freshet_job::Folder;
use freshet_proto::internal::{ColdFile, ColdRun, StoredFile};
use freshet_state::KeyGroup;
use freshet_state::cold::{Disk, DiskFile, FileToOpen, RunToOpen, StoredColdFile, StoredRun};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::file::CachedFile;
use super::folder::{DOWNLOADS_AT_ONCE, LocalFile, StateFolder};

/// Each holds a whole file in memory.
const UPLOADS_AT_ONCE: usize = 2;
/// How long the files of an attempt that has ended are kept for the next one.
const LEFT_OVER_TIME: Duration = Duration::from_secs(30);
/// For footers, and for the chunks that a batch is waiting for.
const SMALL_READS_AT_ONCE: usize = 64;
/// A spill of this much takes about a second.
const LONG_SPILL_BYTES: usize = 256 << 20;

pub struct AttemptDisk {
    local: Arc<StateFolder>,
    store: CheckpointStore,
    /// The number of subtasks whose files have not all been fetched.
    downloads: AtomicUsize,
}

/// The attempt's checkpoint folder, for code that is not asynchronous.
#[derive(Clone)]
pub struct CheckpointStore {
    pub folder: Folder,
    pub attempt: Attempt,
    /// Cancelled when the attempt ends, for whatever reason.
    stop: CancellationToken,
    runtime: Handle,
}

impl CheckpointStore {
    /// A runtime of one thread is there to make the order of events repeatable, and nothing may block it.
    fn can_block(&self) -> bool {
        self.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread
    }

    pub fn wait_for(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let wait = || block_in_place(|| self.runtime.block_on(self.stop.run_until_cancelled(work)));
        let outcome = self.can_block().then(wait).flatten();
        outcome.unwrap_or_else(|| Err(Error::transient("cold state can no longer be fetched")))
    }

    /// Does nothing while the attempt runs, since a file is then dropped only when it is no longer needed.
    pub fn leave_for_next_attempt(&self, stored_name: String, file: Arc<LocalFile>) {
        if !self.stop.is_cancelled() || !self.can_block() {
            return;
        }
        let folder = file.folder.clone();
        folder.left_over.lock().insert(stored_name.clone(), file);
        self.runtime.spawn(async move {
            tokio::time::sleep(LEFT_OVER_TIME).await;
            let file = folder.left_over.lock().remove(&stored_name);
            // Freeing a large file's space takes a while.
            tokio::task::spawn_blocking(move || drop(file));
        });
    }

    /// If that fails, the file stays until the next attempt sweeps the folder.
    pub fn delete_later(&self, file: StoredFile) {
        let folder = self.folder.clone();
        self.runtime.spawn(async move { folder.delete_state(&file).await });
    }
}

impl AttemptDisk {
    pub fn new(local: Arc<StateFolder>, folder: Folder, attempt: Attempt, stop: CancellationToken) -> Self {
        let store = CheckpointStore { folder, attempt, stop, runtime: Handle::current() };
        Self { local, store, downloads: AtomicUsize::new(0) }
    }

    /// Describes a run for a manifest, and uploads those of its files that no checkpoint has yet.
    pub async fn store_run(family: &str, run: StoredRun) -> Result<ColdRun> {
        let name = async |StoredColdFile { content, footer_bytes, groups, .. }| {
            let file = Some(CachedFile::store(content).await?);
            Ok::<_, Error>(ColdFile {
                file,
                footer_bytes,
                first_group: groups.start.0.into(),
                end_group: groups.end.0.into(),
            })
        };
        Ok(ColdRun {
            family: family.to_owned(),
            first_group: run.groups.start.0.into(),
            end_group: run.groups.end.0.into(),
            ttl_since_millis: run.ttl_since_millis,
            files: stream::iter(run.files).map(name).buffered(UPLOADS_AT_ONCE).try_collect().boxed().await?,
        })
    }

    /// Opens the files of a checkpoint's run that have keys of `own_groups`. Only their footers are read now.
    pub async fn open_run(&self, run: &ColdRun, own_groups: &Range<KeyGroup>) -> Result<RunToOpen> {
        let groups = KeyGroup::common(own_groups, &KeyGroup::stored_range(run.first_group, run.end_group));
        let is_own = |cold: &ColdFile| {
            !KeyGroup::common(&groups, &KeyGroup::stored_range(cold.first_group, cold.end_group)).is_empty()
        };
        let own = run.files.iter().filter(|cold| is_own(cold));
        let opening: Vec<_> = own.map(|cold| self.open_file(cold).boxed()).collect();
        let files = stream::iter(opening).buffered(SMALL_READS_AT_ONCE).try_collect().await?;
        Ok(RunToOpen { groups, ttl_since_millis: run.ttl_since_millis, files })
    }

    async fn open_file(&self, cold: &ColdFile) -> Result<FileToOpen> {
        let stored = cold.file.clone().unwrap_or_default();
        let footer_span = stored.bytes.saturating_sub(cold.footer_bytes)..stored.bytes;
        let footer = self.store.folder.read_range(&stored, footer_span).await?.into();
        let content = CachedFile::of_stored(&self.local, self.store.clone(), stored)?;
        if !self.store.can_block() {
            content.complete().await?;
        }
        Ok(FileToOpen { content: Arc::new(content), footer })
    }

    /// Fetches the rest of some opened files, unless a merge has replaced them by then.
    pub fn download(self: Arc<Self>, files: Vec<Weak<dyn DiskFile>>) -> BoxFuture<'static, Result<()>> {
        let download = |file: Weak<dyn DiskFile>| {
            let folder = self.local.clone();
            async move {
                let _permit = folder.download_permits.acquire().await;
                let Some(file) = file.upgrade() else { return Ok(()) };
                let outcome = CachedFile::of(&*file).complete().await;
                // A file that was replaced meanwhile may have been deleted from the store.
                if Arc::strong_count(&file) == 1 { Ok(()) } else { outcome }
            }
            .boxed()
        };
        let downloads: Vec<_> = files.into_iter().map(download).collect();
        self.downloads.fetch_add(1, Ordering::Relaxed);
        let all = stream::iter(downloads).buffer_unordered(DOWNLOADS_AT_ONCE).try_collect();
        all.inspect(move |_| _ = self.downloads.fetch_sub(1, Ordering::Relaxed)).boxed()
    }

    /// A task holds this while it pulls from an operator with state.
    pub async fn permit_to_wait(&self) -> Option<OwnedSemaphorePermit> {
        if self.downloads.load(Ordering::Relaxed) == 0 {
            return None;
        }
        self.local.waiting_permits.clone().acquire_owned().await.ok()
    }
}

impl Disk for AttemptDisk {
    fn create(&self) -> Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(CachedFile::new(Arc::new(self.local.create()?), self.store.clone())))
    }

    fn free_bytes(&self) -> u64 {
        self.local.free_bytes()
    }

    fn prefetch(&self, reads: &[(&dyn DiskFile, Range<u64>)]) -> Result<()> {
        let mut fetches = Vec::new();
        for (file, span) in reads {
            let file = CachedFile::of(*file);
            match file.missing_around(span) {
                Some(chunks) => fetches.push(file.fetch(chunks)),
                None if reads.len() > 1 => file.local.read_ahead(span.start, span.end - span.start),
                None => {}
            }
        }
        if fetches.is_empty() {
            return Ok(());
        }
        self.store.wait_for(stream::iter(fetches).buffer_unordered(SMALL_READS_AT_ONCE).try_collect())
    }

    fn prepare_to_replace(&self, old: &[&dyn DiskFile], new: &[&dyn DiskFile]) -> Result<()> {
        if !self.store.can_block() || !old.iter().any(|&file| CachedFile::of(file).is_stored()) {
            return Ok(());
        }
        let mut files = new.iter().map(|&file| CachedFile::of(file));
        files.try_for_each(|file| self.store.wait_for(file.upload(file.link_or_read()?)))
    }

    /// Handing the runtime's other tasks to another thread lets them go on. The allocator keeps memory for each thread,
    /// though, so that is not worth it for a short spill.
    fn run_blocking(&self, bytes: usize, work: &mut dyn FnMut()) {
        if self.store.can_block() && bytes >= LONG_SPILL_BYTES { block_in_place(work) } else { work() }
    }

    /// A merge waits for uploads, and so must not take one of the runtime's threads from them.
    fn run_in_background(&self, work: Box<dyn FnOnce() + Send>) {
        if self.store.can_block() {
            // If no thread can be started the work is dropped, which its owner notices.
            _ = std::thread::Builder::new().name("merge".to_owned()).spawn(work);
        } else {
            work();
        }
    }
}
