//! Where cold files are kept. A worker supplies its state folder, and tests supply memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use freshet_core::Result;
use parking_lot::Mutex;

use super::file::COLD;

/// Any method may block.
pub trait Disk: Send + Sync {
    fn create(&self) -> Result<Arc<dyn DiskFile>>;

    /// How much more may be written.
    fn free_bytes(&self) -> u64 {
        u64::MAX
    }

    /// Announces reads, so that those which must wait for a device or for the checkpoint store wait together.
    fn prefetch(&self, _reads: &[(&dyn DiskFile, Range<u64>)]) -> Result<()> {
        Ok(())
    }

    /// Called when a merge has written its files, and before they take the others' place. A host that
    /// checkpoints uploads them now, so that no checkpoint has to wait for that.
    fn prepare_to_replace(&self, _old: &[&dyn DiskFile], _new: &[&dyn DiskFile]) -> Result<()> {
        Ok(())
    }

    /// Runs work on so many bytes, which may take far longer than a batch, and returns when it is done.
    fn run_blocking(&self, _bytes: usize, work: &mut dyn FnMut()) {
        work();
    }

    fn run_in_background(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

/// A file that is written once, from start to end. Dropping it frees its space.
pub trait DiskFile: Any + Send + Sync {
    fn append(&self, bytes: &[u8]) -> Result<()>;

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Replaces the content from a copy elsewhere, after a part of it has failed its checksum.
    fn mend(&self) -> Result<()> {
        Err(COLD.damaged())
    }
}

pub struct MemoryDisk;

#[derive(Default)]
pub(super) struct MemoryFile(pub Mutex<Vec<u8>>);

impl Disk for MemoryDisk {
    fn create(&self) -> Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(MemoryFile::default()))
    }
}

impl DiskFile for MemoryFile {
    fn append(&self, bytes: &[u8]) -> Result<()> {
        self.0.lock().extend_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let bytes = self.0.lock();
        let part = bytes.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        part.map(|part| buffer.copy_from_slice(part)).ok_or_else(|| COLD.damaged())
    }
}
