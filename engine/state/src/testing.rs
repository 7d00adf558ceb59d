//! Checkpoints that are kept in memory, for tests of what stores its state in them.

use freshet_core::{Result, Subtask};

use crate::cold::{FileToOpen, RunToOpen, StoredColdFile, StoredRun};
use crate::file::{self, FileContents};
use crate::{Changes, Compaction, Delta, KeyGroup};

/// A subtask's part of a run, as a restore would open it.
pub fn reopen(run: &StoredRun, subtask: Subtask) -> Result<RunToOpen> {
    let groups = KeyGroup::common(&run.groups, &KeyGroup::owned_by(subtask));
    let reopen = |file: &StoredColdFile| {
        let mut footer = vec![0; file.footer_bytes as usize];
        file.content.read(file.bytes - file.footer_bytes, &mut footer)?;
        Ok(FileToOpen { content: file.content.clone(), footer })
    };
    let own = run.files.iter().filter(|file| !KeyGroup::common(&file.groups, &groups).is_empty());
    Ok(RunToOpen {
        files: own.map(reopen).collect::<Result<_>>()?,
        groups,
        ttl_since_millis: run.ttl_since_millis,
    })
}

/// One table's state files.
#[derive(Default)]
pub struct MemoryFiles {
    /// Oldest first.
    pub files: Vec<Vec<u8>>,
}

impl MemoryFiles {
    /// Gives the number of rows stored.
    pub fn append(&mut self, changes: Changes) -> Result<usize> {
        self.write(FileContents::split(changes.deltas))
    }

    /// Merges the files from the one at `first` on.
    pub fn merge(&mut self, first: usize) -> Result<()> {
        let (mut merge, all) = (Compaction::new(first == 0), KeyGroup::owned_by(Subtask::ONLY));
        for bytes in self.files.split_off(first.min(self.files.len())).iter().rev() {
            self.write(merge.add(file::read(bytes, &all)?)?)?;
        }
        self.write(merge.finish()?).map(drop)
    }

    pub fn read(&self, subtask: Subtask) -> Result<Vec<Delta>> {
        let files = self.files.iter().map(|bytes| file::read(bytes, &KeyGroup::owned_by(subtask)));
        Ok(files.collect::<Result<Vec<_>>>()?.concat())
    }

    fn write(&mut self, pieces: impl IntoIterator<Item = FileContents>) -> Result<usize> {
        let write = |piece: FileContents| {
            self.files.push(piece.write()?);
            Ok(piece.rows())
        };
        pieces.into_iter().map(write).sum()
    }
}
