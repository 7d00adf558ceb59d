//! Reads a checkpoint's cold state as if it had all been in memory, for an edit that has to rewrite it.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_core::{Result, Subtask};

use super::loaded::LoadedHashes;
use super::{Family, FamilySpec, MemoryDisk, RunToOpen};
use crate::rows::StoredRowKey;
use crate::{Delta, KeyGroup};

/// `tables` are those of the same checkpoint, and gain the runs' entries. `runs` are by family, without the timers.
pub fn read_whole(
    tables: &mut BTreeMap<String, Vec<Delta>>,
    runs: BTreeMap<String, Vec<RunToOpen>>,
) -> Result<()> {
    for (name, runs) in runs {
        let spec = FamilySpec { name: "", ttl: None, is_append_only: false };
        let mut family = Family::new(spec, Arc::new(MemoryDisk), KeyGroup::owned_by(Subtask::ONLY), 0);
        runs.into_iter().try_for_each(|run| family.open(run))?;
        for delta in tables.remove(&LoadedHashes::table_of(&name)).unwrap_or_default() {
            family.restore(&LoadedHashes::table_of(""), &delta)?;
        }
        let mut drain = family.drain()?;
        drain.collector.next_arrival = first_free_arrival(tables);
        while let Some(hash) = drain.peek() {
            drain.read(hash)?;
        }
        for (table, delta) in drain.into_stored_deltas()? {
            tables.entry(table).or_default().push(delta);
        }
    }
    Ok(())
}

/// Cold rows have no names of their own, and must not be given those of other rows.
fn first_free_arrival(tables: &BTreeMap<String, Vec<Delta>>) -> u64 {
    let of_rows = tables.iter().filter(|(table, _)| !table.starts_with(&LoadedHashes::table_of("")));
    let names =
        of_rows.flat_map(|(_, deltas)| deltas).filter(|delta| delta.names_rows()).flat_map(Delta::keys);
    names
        .filter_map(|(_, name)| StoredRowKey::parse(name).ok())
        .map(|name| name.arrival() + 1)
        .max()
        .unwrap_or(0)
}
