//! One subtask's cold state: its families and its timers.

use std::sync::Arc;

use freshet_core::{Batch, Error, Result, Subtask};
use freshet_state::cold::{ColdTimers, Disk, Family, Moving, RunToOpen, StoredRun};
use freshet_state::{KeyGroup, KeyHash, Keys, Scope};

use super::keying::Keying;
use crate::{Operator, Stateful};

pub struct ColdState {
    pub keying: Keying,
    pub disk: Arc<dyn Disk>,
    pub families: Vec<Family>,
    pub timers: ColdTimers,
    pub loaded_keys: u64,
    pub disk_reads: u64,
    keys: Keys,
}

impl ColdState {
    pub fn new(keying: Keying, disk: Arc<dyn Disk>, subtask: Subtask, now_millis: i64) -> Self {
        let groups = KeyGroup::owned_by(subtask);
        let family = |&spec: &_| Family::new(spec, disk.clone(), groups.clone(), now_millis);
        Self {
            families: keying.families.iter().map(family).collect(),
            timers: ColdTimers::new(disk.clone(), groups),
            keying,
            disk,
            loaded_keys: 0,
            disk_reads: 0,
            keys: Keys::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.families.iter().all(Family::is_empty)
    }

    /// Whether the rows of an input may have keys that must be loaded first.
    pub fn concerns(&self, port: usize) -> bool {
        self.keying.ports[port].loads.iter().any(|&family| !self.families[family].is_empty())
    }

    pub fn hashes_of(&mut self, port: usize, batch: &Batch) -> Vec<KeyHash> {
        self.keys.encode(batch.project(&self.keying.ports[port].key_columns).columns(), batch.rows());
        (0..batch.rows()).map(|row| KeyHash::of(self.keys.get(row))).collect()
    }

    /// Loads some keys from some families. If they would take more than `max_bytes`, it loads nothing and returns `None`.
    pub fn load(
        &mut self,
        hashes: &[KeyHash],
        families: &[usize],
        max_bytes: usize,
    ) -> Result<Option<Moving>> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        for &position in families {
            let of_family = self.families[position].find(hashes, max_bytes - bytes)?;
            bytes += of_family.memory_bytes();
            if bytes > max_bytes {
                return Ok(None);
            }
            found.push((position, of_family));
        }
        self.loaded_keys += found.iter().map(|(_, found)| found.keys as u64).max().unwrap_or(0);
        let mut state = Moving::new();
        for (position, found) in found {
            self.disk_reads += found.reads as u64;
            state.extend(self.families[position].load(found)?);
        }
        Ok(Some(state))
    }

    /// As [`Self::load`], for keys whose timers are due. No row has waited for these, so they do not count as misses.
    pub fn load_due(&mut self, hashes: &[KeyHash], max_bytes: usize) -> Result<Option<Moving>> {
        let loaded_keys = self.loaded_keys;
        let state = self.load(hashes, &Vec::from_iter(0..self.families.len()), max_bytes);
        self.loaded_keys = loaded_keys;
        state
    }

    /// Writes all of an operator's state to disk, except for the tables that it returns.
    pub fn spill(&mut self, mut operator: Box<dyn Operator>) -> Result<Moving> {
        let mut timers = Vec::new();
        state_of(&mut *operator).timers(&mut |key, millis| timers.push((KeyHash::of(key), millis)));
        timers.sort_unstable();
        timers.dedup_by_key(|&mut (hash, _)| hash);
        let timed: Vec<_> = timers.iter().map(|(hash, _)| hash.0).collect();
        self.timers.add(timers.into_iter().map(|(hash, millis)| (millis, hash)).collect())?;

        let (mut by_family, mut staying) = (vec![Moving::new(); self.families.len()], Moving::new());
        for (table, delta) in take_all(operator)? {
            self.keying.family_of(&table).map_or(&mut staying, |at| &mut by_family[at]).push((table, delta));
        }
        self.families
            .iter_mut()
            .zip(by_family)
            .try_for_each(|(family, state)| family.spill(state, &timed))?;
        Ok(staying)
    }

    /// Finishes and starts merges. Returns whether any cold state has expired since the last call.
    pub fn maintain(&mut self, now_millis: i64) -> Result<bool> {
        self.timers.maintain()?;
        self.families.iter_mut().try_fold(false, |any, family| Ok(any | family.maintain(now_millis)?))
    }

    pub fn stored_runs(&self) -> Vec<(&'static str, StoredRun)> {
        let families = self.families.iter().map(|family| (family.name(), family.stored_runs()));
        let all = families.chain([(ColdTimers::NAME, self.timers.stored_runs())]);
        all.flat_map(|(name, runs)| runs.into_iter().map(move |run| (name, run))).collect()
    }

    pub fn open(&mut self, name: &str, run: RunToOpen) -> Result<()> {
        match self.families.iter_mut().find(|family| family.name() == name) {
            Some(family) => family.open(run),
            None if name == ColdTimers::NAME => self.timers.open(run),
            None => Err(unknown_family(name)),
        }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.families.iter().map(Family::disk_bytes).sum::<u64>() + self.timers.disk_bytes()
    }

    pub fn index_bytes(&self) -> usize {
        self.families.iter().map(Family::index_bytes).sum::<usize>() + self.timers.index_bytes()
    }

    pub fn loaded_bytes(&self) -> usize {
        self.families.iter().map(Family::loaded_bytes).sum()
    }
}

pub fn unknown_family(name: &str) -> Error {
    Error::user(format!(
        "the checkpoint has state on disk, called '{name}', for which the operator has no place"
    ))
    .with_hint("undo the change to the job, or start it anew with --fresh")
}

pub fn state_of(operator: &mut dyn Operator) -> &mut dyn Stateful {
    operator.state().expect("only operators with state are tiered")
}

pub fn take_all(mut operator: Box<dyn Operator>) -> Result<Moving> {
    let tables = state_of(&mut *operator).take_changes(Scope::All)?.into_iter();
    Ok(tables
        .flat_map(|(table, all)| all.deltas.into_iter().map(move |delta| (table.clone(), delta)))
        .collect())
}

pub fn move_into(operator: &mut dyn Operator, state: Moving) -> Result<()> {
    let into = state_of(operator);
    state.into_iter().try_for_each(|(table, delta)| into.restore(&table, &delta))?;
    into.finish_restore()
}
