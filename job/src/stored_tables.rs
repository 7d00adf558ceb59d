//! A node's keyed state read and written whole, as an edit needs it, and the difference that an edit leaves for a sink.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use freshet_core::{Attempt, Batch, Error, Result, Subtask};
use freshet_edits::Tables;
use freshet_proto::internal::{ColdRun, KeyedState, TableFile};
use freshet_sql::Node;
use freshet_state::cold::{self, FileToOpen, RunToOpen};
use freshet_state::file::{self, FileContents};
use freshet_state::{Delta, InFlightRows, KeyGroup};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::Folder;

const DIFFERENCE: &str = "difference";

impl Folder {
    /// A state file's deltas, cut down to some key groups.
    pub async fn read_deltas(&self, path: &str, groups: Range<KeyGroup>) -> Result<Vec<Delta>> {
        let bytes = self.read(path, |bytes| Ok(bytes.clone())).await?;
        let deltas = off_thread(move || file::read(&bytes, &groups)).await;
        deltas.map_err(|error| error.within(format_args!("{}/{path}", self.url())))
    }
}

pub(crate) async fn read_tables(states: &[&KeyedState], folder: &Folder) -> Result<Tables> {
    let mut tables = Tables::new();
    for named in states.iter().flat_map(|state| &state.files).collect::<Vec<_>>() {
        let Some(stored) = &named.file else { continue };
        let groups = KeyGroup::stored_range(named.first_group, named.end_group);
        let deltas = folder.read_deltas(&stored.path, groups).await?;
        tables.entry(named.table.clone()).or_default().extend(deltas);
    }
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for run in states.iter().flat_map(|state| &state.cold_runs).collect::<Vec<_>>() {
        // The names of the timers' runs begin so, and an operator derives its timers again.
        if !run.family.starts_with('$') {
            runs.entry(run.family.clone()).or_default().push(read_run(run, folder).await?);
        }
    }
    off_thread(move || cold::read_whole(&mut tables, runs).map(|()| tables)).await
}

async fn read_run(run: &ColdRun, folder: &Folder) -> Result<RunToOpen> {
    let mut files = Vec::new();
    for cold in &run.files {
        let Some(stored) = &cold.file else { continue };
        let open = |bytes: &Bytes| FileToOpen::in_memory(bytes, cold.footer_bytes);
        files.push(folder.read(&stored.path, open).await?);
    }
    Ok(RunToOpen {
        groups: KeyGroup::stored_range(run.first_group, run.end_group),
        ttl_since_millis: None,
        files,
    })
}

/// Each file serves all key groups, and each subtask takes its own from it.
pub(crate) async fn write_tables(
    tables: Tables,
    folder: &Folder,
    attempt: Attempt,
) -> Result<Vec<TableFile>> {
    let mut files = Vec::new();
    for (table, deltas) in tables {
        for piece in FileContents::split(deltas) {
            let file = Some(folder.write_state(attempt, off_thread(move || piece.write()).await?).await?);
            files.push(TableFile {
                table: table.clone(),
                file,
                first_group: 0,
                end_group: KeyGroup::COUNT as u32,
            });
        }
    }
    Ok(files)
}

/// A sink has no keyed state of its own, so the changes that it must write first travel as that.
pub(crate) fn difference_tables(sink: &Node, changes: &[Batch]) -> Result<Tables> {
    Ok([(DIFFERENCE.to_owned(), backlog_of(sink).replace(changes.iter())?.deltas)].into())
}

/// The changes that an edit has left for a sink, in order.
pub async fn read_difference(sink: &Node, states: &[&KeyedState], folder: &Folder) -> Result<Vec<Batch>> {
    let mut backlog = backlog_of(sink);
    read_tables(states, folder).await?.values().flatten().try_for_each(|delta| backlog.restore(delta))?;
    backlog.take_restored()
}

fn backlog_of(sink: &Node) -> InFlightRows {
    let columns = sink.table.iter().flat_map(|table| &table.columns);
    InFlightRows::new(columns.map(|column| column.ty.arrow()).collect(), Subtask::ONLY)
}

/// For work that may take far longer than a task's time slice.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    // A runtime of one thread is there to make the order of events repeatable.
    if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))?
}
