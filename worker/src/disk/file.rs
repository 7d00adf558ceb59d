//! A cold file: its local bytes, and its copy in the checkpoint folder.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use freshet_core::Result;
use freshet_job::off_thread;
use freshet_proto::internal::StoredFile;
use freshet_state::cold::{COLD, DiskFile};
use parking_lot::Mutex;

use super::attempt::CheckpointStore;
use super::folder::{LocalFile, StateFolder};

/// The unit in which a file is fetched on demand.
const CHUNK_BYTES: u64 = 4 << 10;

pub struct CachedFile {
    pub local: Arc<LocalFile>,
    store: CheckpointStore,
    /// Of all that has been appended. It keeps a file that was damaged here from getting into a checkpoint.
    checksum: Mutex<crc32fast::Hasher>,
    stored: OnceLock<StoredFile>,
    /// Whether the local file and the stored one are the same file.
    is_shared: AtomicBool,
    /// Whether a checkpoint has named the stored copy. Deleting it is then up to the coordinator.
    is_in_manifest: AtomicBool,
    /// For each chunk, whether it has yet to be fetched. It is empty once the local file is complete.
    missing: Mutex<Vec<bool>>,
}

impl CachedFile {
    pub fn new(local: Arc<LocalFile>, store: CheckpointStore) -> Self {
        let (checksum, stored, is_shared, is_in_manifest, missing) = Default::default();
        Self { local, store, checksum, stored, is_shared, is_in_manifest, missing }
    }

    /// A file of a checkpoint. Nothing of it is fetched yet.
    pub fn of_stored(folder: &Arc<StateFolder>, store: CheckpointStore, stored: StoredFile) -> Result<Self> {
        let left_over = folder.left_over.lock().get(&stored.path).cloned();
        let file = match left_over {
            Some(local) => Self::new(local, store),
            None => {
                let mut local = folder.create()?;
                local.grow(stored.bytes)?;
                let is_shared = store.folder.local_path(&stored).is_some_and(|path| local.share(&path));
                let file = Self::new(Arc::new(local), store);
                file.is_shared.store(is_shared, Ordering::Relaxed);
                if !is_shared {
                    *file.missing.lock() = vec![true; stored.bytes.div_ceil(CHUNK_BYTES) as usize];
                }
                file
            }
        };
        file.is_in_manifest.store(true, Ordering::Relaxed);
        _ = file.stored.set(stored);
        Ok(file)
    }

    pub fn of(file: &dyn DiskFile) -> &Self {
        (file as &dyn Any).downcast_ref().expect("a worker's cold files all come from its disk")
    }

    pub fn is_stored(&self) -> bool {
        self.stored.get().is_some()
    }

    /// Returns the stored copy for a checkpoint to name, and uploads it if there is none.
    pub async fn store(file: Arc<dyn DiskFile>) -> Result<StoredFile> {
        let own = Self::of(&*file);
        if !own.is_stored() {
            let reading = file.clone();
            own.upload(off_thread(move || Self::of(&*reading).link_or_read()).await?).await?;
        }
        own.is_in_manifest.store(true, Ordering::Relaxed);
        Ok(own.stored.get().expect("it has been uploaded").clone())
    }

    /// Stores the file by a hard link if it can, and otherwise returns what [`Self::upload`] must store. This blocks.
    pub fn link_or_read(&self) -> Result<Option<Vec<u8>>> {
        let CheckpointStore { folder, attempt, .. } = &self.store;
        if let Some(stored) = folder.link_state(*attempt, &self.local.file, self.local.bytes())? {
            self.is_shared.store(true, Ordering::Relaxed);
            _ = self.stored.set(stored);
            return Ok(None);
        }
        let mut content = vec![0; self.local.bytes() as usize];
        self.local.read(0, &mut content)?;
        let is_intact = crc32fast::hash(&content) == self.checksum.lock().clone().finalize();
        if is_intact { Ok(Some(content)) } else { Err(self.local.damaged()) }
    }

    pub async fn upload(&self, content: Option<Vec<u8>>) -> Result<()> {
        if let Some(content) = content {
            _ = self.stored.set(self.store.folder.write_state(self.store.attempt, content).await?);
        }
        Ok(())
    }

    /// The whole chunks that cover `span`, if any of them has yet to be fetched.
    pub fn missing_around(&self, span: &Range<u64>) -> Option<Range<u64>> {
        let chunks = span.start / CHUNK_BYTES..span.end.div_ceil(CHUNK_BYTES);
        let is_missing = self.missing.lock().get(chunks.start as usize..chunks.end as usize)?.contains(&true);
        is_missing.then(|| chunks.start * CHUNK_BYTES..(chunks.end * CHUNK_BYTES).min(self.local.bytes()))
    }

    /// Fetches all that is missing.
    pub async fn complete(&self) -> Result<()> {
        let whole = 0..self.local.bytes();
        if self.missing_around(&whole).is_some() { self.fetch(whole).await } else { Ok(()) }
    }

    /// Copies a part of the stored file to the local one. Two fetches may overlap, since they write the same bytes.
    pub async fn fetch(&self, span: Range<u64>) -> Result<()> {
        let stored = self.stored.get().ok_or_else(|| self.local.damaged())?;
        self.local.write(span.start, &self.store.folder.read_range(stored, span.clone()).await?)?;
        let mut missing = self.missing.lock();
        let end = if span.end == stored.bytes { missing.len() } else { (span.end / CHUNK_BYTES) as usize };
        if let Some(chunks) = missing.get_mut(span.start.div_ceil(CHUNK_BYTES) as usize..end) {
            chunks.fill(false);
        }
        if span == (0..stored.bytes) {
            *missing = Vec::new();
        }
        Ok(())
    }
}

impl DiskFile for CachedFile {
    fn append(&self, bytes: &[u8]) -> Result<()> {
        self.checksum.lock().update(bytes);
        self.local.write(self.local.grow(bytes.len() as u64)?, bytes)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let span = offset..offset + buffer.len() as u64;
        if let Some(chunks) = self.missing_around(&span) {
            self.store.wait_for(self.fetch(chunks))?;
        }
        self.local
            .read(offset, buffer)
            .or_else(|_| self.mend().and_then(|()| self.local.read(offset, buffer)))
    }

    fn mend(&self) -> Result<()> {
        let Some(stored) = self.stored.get() else { return Err(self.local.damaged()) };
        if self.is_shared.load(Ordering::Relaxed) {
            return Err(COLD.damaged().within(format_args!("{}/{}", self.store.folder.url(), stored.path)));
        }
        tracing::warn!("{}, and is fetched again from the checkpoint", self.local.damaged().message());
        // Damage seldom keeps to one block, so all of the file is replaced.
        self.store.wait_for(self.fetch(0..self.local.bytes()))
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        let is_own_copy = !*self.is_shared.get_mut() && !self.missing.get_mut().contains(&true);
        match self.stored.take() {
            Some(stored) if !*self.is_in_manifest.get_mut() => self.store.delete_later(stored),
            Some(stored) if is_own_copy => self.store.leave_for_next_attempt(stored.path, self.local.clone()),
            _ => {}
        }
    }
}
