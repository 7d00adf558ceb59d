//! Restores one subtask's keyed state from the states of all earlier subtasks. What was in memory is read into memory,
//! and what was on disk is fetched as it is needed.

use std::ops::Range;
use std::sync::Arc;

use freshet_core::{Result, Subtask};
use freshet_job::Folder;
use freshet_operators::tiered::TieredOperator;
use freshet_proto::internal::{KeyedState, TableFile};
use freshet_state::KeyGroup;
use futures::TryStreamExt;

use crate::budget::Claim;
use crate::task::{Context, DeltaFile, KeyedStateFiles, TaskEvent};

/// Into how many slices the key groups are cut when their state does not fit in memory.
const SLICES: u16 = 4;

/// Returns the files that the subtask's checkpoints go on from.
pub async fn restore(
    operator: &mut TieredOperator,
    stored: &[&KeyedState],
    subtask: Subtask,
    claim: &Claim,
    context: &Context,
) -> Result<KeyedStateFiles> {
    let (groups, mut cold_files) = (KeyGroup::owned_by(subtask), Vec::new());
    for run in stored.iter().flat_map(|state| &state.cold_runs).collect::<Vec<_>>() {
        let opened = context.disk.open_run(run, &groups).await?;
        if !opened.files.is_empty() {
            cold_files.extend(opened.files.iter().map(|file| Arc::downgrade(&file.content)));
            operator.open_run(&run.family, opened)?;
        }
    }
    let files = restore_deltas(operator, stored, &groups, claim, &context.folder).await?;
    if files.is_none() {
        restore_in_slices(operator, stored, &groups, claim, &context.folder).await?;
    }
    if !cold_files.is_empty() {
        _ = context.events.send(TaskEvent::Spawn(context.disk.clone().download(cold_files)));
    }
    Ok(KeyedStateFiles::new(groups, files.unwrap_or_default()))
}

/// After a scale-in or with a smaller budget, what was in memory may no longer fit there. The key groups are then
/// restored and spilled a few at a time.
async fn restore_in_slices(
    operator: &mut TieredOperator,
    stored: &[&KeyedState],
    groups: &Range<KeyGroup>,
    claim: &Claim,
    folder: &Folder,
) -> Result<()> {
    let mut slices = KeyGroup::slices(groups, SLICES);
    while let Some(slice) = slices.pop() {
        match restore_deltas(operator, stored, &slice, claim, folder).await? {
            Some(_) => operator.spill()?,
            None => slices.extend(KeyGroup::slices(&slice, SLICES)),
        }
    }
    Ok(())
}

/// Returns the files that it has read, each with its table. If their state proves too large and the groups can be
/// divided, it restores nothing and returns `None`.
async fn restore_deltas(
    operator: &mut TieredOperator,
    stored: &[&KeyedState],
    groups: &Range<KeyGroup>,
    claim: &Claim,
    folder: &Folder,
) -> Result<Option<Vec<(String, DeltaFile)>>> {
    let own = |named: &TableFile| {
        let groups = KeyGroup::common(groups, &KeyGroup::stored_range(named.first_group, named.end_group));
        let file = DeltaFile { stored: named.file.clone()?, groups, entries: 0 };
        (!file.groups.is_empty()).then(|| (named.table.clone(), file))
    };
    let mut files: Vec<_> = stored.iter().flat_map(|stored| &stored.files).filter_map(own).collect();
    let mut loaded = DeltaFile::load(folder.clone(), files.iter().map(|(_, file)| file.clone()).collect());
    for (table, file) in &mut files {
        for delta in loaded.try_next().await?.unwrap_or_default() {
            operator.restore(table, &delta)?;
            file.entries += delta.rows();
            claim.set(operator.usage());
            if claim.is_overdrawn() && groups.end.0 - groups.start.0 > 1 {
                return operator.abandon_restore().map(|()| None);
            }
            tokio::task::yield_now().await;
        }
    }
    operator.finish_restore()?;
    Ok(Some(files))
}
