//! The files of deltas in which checkpoints store what one subtask has in memory: adding to them and merging them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_core::{Error, Result};
use freshet_job::{Folder, off_thread};
use freshet_proto::internal::{StoredFile, TableFile};
use freshet_state::file::FileContents;
use freshet_state::{Changes, Compaction, Delta, KeyGroup};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Context;
use super::compaction::{Size, files_to_compact};

/// Each is held whole, so these bound the memory that checkpoints take.
const READS_AT_ONCE: usize = 4;
const WRITES_AT_ONCE: usize = 2;

#[derive(Clone)]
pub struct KeyedStateFiles {
    pub groups: Range<KeyGroup>,
    tables: Arc<Mutex<BTreeMap<String, Table>>>,
}

#[derive(Default)]
struct Table {
    /// Oldest first.
    files: Vec<DeltaFile>,
    merge: Option<RunningCompaction>,
    /// What the files took when all were last merged.
    rewritten_bytes: u64,
}

/// A stored file, as far as it is this subtask's.
#[derive(Clone)]
pub struct DeltaFile {
    pub stored: StoredFile,
    pub groups: Range<KeyGroup>,
    pub entries: usize,
}

/// Files being made that will stand in for some neighbours.
struct RunningCompaction {
    replaces: Range<usize>,
    files: AbortOnDropHandle<Result<Vec<DeltaFile>>>,
}

impl KeyedStateFiles {
    /// `restored` are the files that the state was read from, oldest first, each with its table.
    pub fn new(groups: Range<KeyGroup>, restored: Vec<(String, DeltaFile)>) -> Self {
        let mut tables = BTreeMap::<_, Table>::new();
        restored.into_iter().for_each(|(name, file)| tables.entry(name).or_default().files.push(file));
        Self { groups, tables: Arc::new(Mutex::new(tables)) }
    }

    /// Stores what changed, and gives every file that the state now consists of. With `begins_anew`, that is none of
    /// the earlier ones.
    pub async fn append(
        &self,
        changes: Vec<(String, Changes)>,
        begins_anew: bool,
        context: &Context,
    ) -> Result<Vec<TableFile>> {
        let mut tables = self.tables.lock().await;
        // A restored table may be of no use since the job was changed.
        tables.retain(|name, _| !begins_anew && changes.iter().any(|(wanted, _)| wanted == name));
        for (name, Changes { deltas, entries }) in changes {
            // A restore looks for a key group only in the files of the subtask that owned it.
            if !deltas.iter().all(|delta| delta.is_within(&self.groups)) {
                return Err(Error::internal(format!("the state table '{name}' has keys of another subtask")));
            }
            let table = tables.entry(name).or_default();
            table.files.extend(write(FileContents::split(deltas), &self.groups, context).await?);
            table.finish_compaction().await?;
            if table.merge.is_none() {
                table.start_compaction(entries, &self.groups, context);
            }
        }
        let named = |table: &String, DeltaFile { stored, groups, .. }: &DeltaFile| TableFile {
            table: table.clone(),
            file: Some(stored.clone()),
            first_group: groups.start.0.into(),
            end_group: groups.end.0.into(),
        };
        Ok(tables.iter().flat_map(|(name, table)| table.files.iter().map(|file| named(name, file))).collect())
    }
}

impl Table {
    fn start_compaction(&mut self, live_entries: usize, groups: &Range<KeyGroup>, context: &Context) {
        let size = |file: &DeltaFile| Size { bytes: file.stored.bytes, entries: file.entries };
        let sizes: Vec<_> = self.files.iter().map(size).collect();
        self.merge = files_to_compact(&sizes, live_entries, self.rewritten_bytes).map(|replaces| {
            let inputs = self.files[replaces.clone()].to_vec();
            let files = merge(inputs, replaces.start == 0, groups.clone(), context.clone());
            RunningCompaction { replaces, files: AbortOnDropHandle::new(tokio::spawn(files.boxed())) }
        });
    }

    async fn finish_compaction(&mut self) -> Result<()> {
        if let Some(RunningCompaction { replaces, files }) =
            self.merge.take_if(|merge| merge.files.is_finished())
        {
            let files = files.await.map_err(|error| Error::internal(error.to_string()))??;
            if replaces.start == 0 {
                self.rewritten_bytes = files.iter().map(|file| file.stored.bytes).sum();
            }
            self.files.splice(replaces, files);
        }
        Ok(())
    }
}

async fn merge(
    mut inputs: Vec<DeltaFile>,
    begins_history: bool,
    groups: Range<KeyGroup>,
    context: Context,
) -> Result<Vec<DeltaFile>> {
    inputs.reverse();
    let (mut merge, mut files) = (Compaction::new(begins_history), Vec::new());
    let mut loaded = DeltaFile::load(context.folder.clone(), inputs);
    while let Some(deltas) = loaded.try_next().await? {
        let pieces;
        (pieces, merge) = off_thread(move || Ok((merge.add(deltas)?, merge))).await?;
        files.extend(write(pieces, &groups, &context).await?);
    }
    files.extend(write(off_thread(move || merge.finish()).await?, &groups, &context).await?);
    Ok(files)
}

impl DeltaFile {
    /// Each file's deltas, in order.
    pub fn load(folder: Folder, files: Vec<Self>) -> BoxStream<'static, Result<Vec<Delta>>> {
        stream::iter(files).map(move |file| file.read(folder.clone())).buffered(READS_AT_ONCE).boxed()
    }

    async fn read(self, folder: Folder) -> Result<Vec<Delta>> {
        folder.read_deltas(&self.stored.path, self.groups).await
    }
}

async fn write(
    pieces: impl IntoIterator<Item = FileContents>,
    groups: &Range<KeyGroup>,
    context: &Context,
) -> Result<Vec<DeltaFile>> {
    let write = async |piece: FileContents| {
        let entries = piece.rows();
        let content = off_thread(move || piece.write()).await?;
        Ok(DeltaFile {
            stored: context.folder.write_state(context.attempt, content).await?,
            groups: groups.clone(),
            entries,
        })
    };
    stream::iter(pieces).map(write).buffered(WRITES_AT_ONCE).try_collect().await
}
