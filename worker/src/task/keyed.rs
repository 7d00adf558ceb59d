//! The files that hold one subtask's keyed state: restoring from them, adding to them and merging them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_core::{Error, Result, Subtask};
use freshet_job::Folder;
use freshet_operators::Stateful;
use freshet_proto::internal::{KeyedState, StoredFile, TableFile};
use freshet_state::{Delta, KeyGroup, file};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Context;

/// Files are merged once there are this many of about one size. So a change is rewritten only a few times,
/// however large the table.
const MERGE_WIDTH: usize = 6;
const READS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct KeyedFiles {
    groups: Range<KeyGroup>,
    tables: Arc<Mutex<BTreeMap<String, Table>>>,
}

#[derive(Default)]
struct Table {
    /// Oldest first.
    files: Vec<TableFile>,
    merge: Option<Merge>,
}

/// A file being made that will stand in for some neighbours.
struct Merge {
    replaces: Range<usize>,
    file: AbortOnDropHandle<Result<Option<StoredFile>>>,
}

impl KeyedFiles {
    /// Loads this subtask's key groups from the states of all earlier subtasks, and takes over their files.
    pub async fn restore(
        state: &mut dyn Stateful,
        stored: &[&KeyedState],
        subtask: Subtask,
        folder: &Folder,
    ) -> Result<Self> {
        let groups = KeyGroup::owned_by(subtask);
        let own = |file: &TableFile| {
            let first_group = file.first_group.max(groups.start.0.into());
            let end_group = file.end_group.min(groups.end.0.into());
            (first_group < end_group).then(|| TableFile { first_group, end_group, ..file.clone() })
        };
        let files: Vec<_> = stored.iter().flat_map(|stored| &stored.files).filter_map(own).collect();

        let mut tables = BTreeMap::<_, Table>::new();
        let mut loaded = stream::iter(files).map(|file| load(folder.clone(), file)).buffered(READS_AT_ONCE);
        while let Some((file, deltas)) = loaded.try_next().await? {
            for delta in &deltas {
                state.restore(&file.table, delta)?;
                tokio::task::yield_now().await;
            }
            tables.entry(file.table.clone()).or_default().files.push(file);
        }
        state.finish_restore()?;
        Ok(Self { groups, tables: Arc::new(Mutex::new(tables)) })
    }

    /// Stores what changed, and gives every file that the state now consists of.
    pub async fn append(
        &self,
        changes: Vec<(String, Vec<Delta>)>,
        context: &Context,
    ) -> Result<Vec<TableFile>> {
        let mut tables = self.tables.lock().await;
        // A restored table may be of no use since the job was changed.
        tables.retain(|name, _| changes.iter().any(|(wanted, _)| wanted == name));
        for (name, deltas) in changes {
            let (first_group, end_group) = (self.groups.start.0.into(), self.groups.end.0.into());
            let entry = |file| TableFile { table: name.clone(), file: Some(file), first_group, end_group };
            let table = tables.entry(name.clone()).or_default();
            table.files.extend(write(deltas, context).await?.map(entry));

            if let Some(Merge { replaces, file }) = table.merge.take_if(|merge| merge.file.is_finished()) {
                let merged = file.await.map_err(|error| Error::internal(error.to_string()))??;
                table.files.splice(replaces, merged.map(entry));
            }
            if table.merge.is_none() {
                table.merge = start_merge(&table.files, context);
            }
        }
        Ok(tables.values().flat_map(|table| table.files.clone()).collect())
    }
}

fn start_merge(files: &[TableFile], context: &Context) -> Option<Merge> {
    let sizes: Vec<_> = files.iter().map(|entry| entry.file.as_ref().map_or(0, |file| file.bytes)).collect();
    let replaces = worth_merging(&sizes)?;
    let (inputs, begins_history, context) =
        (files[replaces.clone()].to_vec(), replaces.start == 0, context.clone());
    let merge = async move {
        let loads =
            stream::iter(inputs).map(|file| load(context.folder.clone(), file)).buffered(READS_AT_ONCE);
        let deltas = loads.map_ok(|(_, deltas)| deltas).try_concat().await?;
        write(off_thread(move || file::merge(&deltas, begins_history)).await?, &context).await
    };
    Some(Merge { replaces, file: AbortOnDropHandle::new(tokio::spawn(merge.boxed())) })
}

/// The longest run of newest files whose oldest is no larger than the rest together, if it is long enough.
fn worth_merging(sizes: &[u64]) -> Option<Range<usize>> {
    let last_start = sizes.len().checked_sub(MERGE_WIDTH)?;
    (0..=last_start)
        .find(|&start| sizes[start] <= sizes[start + 1..].iter().sum())
        .map(|start| start..sizes.len())
}

async fn load(folder: Folder, entry: TableFile) -> Result<(TableFile, Vec<Delta>)> {
    let groups = KeyGroup(entry.first_group as u16)..KeyGroup(entry.end_group as u16);
    let path = entry.file.clone().unwrap_or_default().path;
    let bytes = folder.read(&path, |bytes| Ok(bytes.clone())).await?;
    let deltas = off_thread(move || file::read(&bytes, &groups)).await;
    Ok((entry, deltas.map_err(|error| error.within(format_args!("{}/{path}", folder.url())))?))
}

async fn write(deltas: Vec<Delta>, context: &Context) -> Result<Option<StoredFile>> {
    match off_thread(move || file::write(&deltas)).await? {
        Some(content) => context.folder.write_state(context.attempt, content).await.map(Some),
        None => Ok(None),
    }
}

/// For work that may take far longer than a task's time slice.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_stay_few_and_changes_are_seldom_rewritten() {
        let (mut sizes, mut rewritten) = (vec![1_000_000], 0);
        for _ in 0..10_000 {
            sizes.push(10);
            if let Some(run) = worth_merging(&sizes) {
                let merged = sizes.drain(run).sum();
                sizes.push(merged);
                rewritten += merged;
            }
            assert!(sizes.len() < 25, "{sizes:?}");
        }
        assert!(rewritten < 10 * 10 * 10_000, "{rewritten} bytes");
    }
}
