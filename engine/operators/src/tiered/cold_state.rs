//! One subtask's cold state: its families and its timers.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::NullBuffer;
use freshet_core::{BATCH_ROWS, Batch, Error, Result, Subtask, Watermark};
use freshet_state::cold::{ColdTimers, Disk, Family, RunToOpen, Spill, StoredRun, TableDeltas};
use freshet_state::{KeyGroup, KeyHash, Keys, Scope};

use super::keying::{Keying, Port};
use crate::{Operator, Stateful};

/// The names under which a checkpoint files the timers' runs.
const TIMERS: [&str; 2] = ["$timers", "$delays"];

pub struct ColdState {
    pub keying: Keying,
    pub disk: Arc<dyn Disk>,
    pub families: Vec<Family>,
    /// Those on the operator's own clock, and its delays on processing time, in the order of [`TIMERS`].
    pub timers: [ColdTimers; 2],
    pub loaded_keys: u64,
    pub disk_reads: u64,
    groups: Range<KeyGroup>,
    keys: Keys,
}

impl ColdState {
    pub fn new(keying: Keying, disk: Arc<dyn Disk>, subtask: Subtask, now_millis: i64) -> Self {
        let groups = KeyGroup::owned_by(subtask);
        let family = |&spec: &_| Family::new(spec, disk.clone(), groups.clone(), now_millis);
        Self {
            families: keying.families.iter().map(family).collect(),
            timers: TIMERS.map(|_| ColdTimers::new(disk.clone(), groups.clone())),
            groups,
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
        let Port { key_columns, needless_if_null, .. } = &self.keying.ports[port];
        self.keys.encode(batch.project(key_columns).columns(), batch.rows());
        let nulls = needless_if_null.iter().filter_map(|&column| batch.column(column).logical_nulls());
        let nulls = nulls.reduce(|all, nulls| NullBuffer::new(all.inner() & nulls.inner()));
        let needed = (0..batch.rows()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        needed.map(|row| KeyHash::of(self.keys.get(row))).collect()
    }

    /// Loads some keys from some families. If they would take more than `max_bytes`, it loads nothing and returns `None`.
    pub fn load(
        &mut self,
        hashes: &[KeyHash],
        families: &[usize],
        max_bytes: usize,
    ) -> Result<Option<TableDeltas>> {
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
        let mut state = TableDeltas::new();
        for (position, found) in found {
            self.disk_reads += found.reads as u64;
            state.extend(self.families[position].load(found)?);
        }
        Ok(Some(state))
    }

    /// As [`Self::load`], for keys whose timers are due. No row has waited for these, so they do not count as misses.
    pub fn load_due(&mut self, hashes: &[KeyHash], max_bytes: usize) -> Result<Option<TableDeltas>> {
        let loaded_keys = self.loaded_keys;
        let state = self.load(hashes, &Vec::from_iter(0..self.families.len()), max_bytes);
        self.loaded_keys = loaded_keys;
        state
    }

    /// Writes all of an operator's state to disk, except for the tables that it returns. Taking the state copies much of it,
    /// so that is done for one of `slices` of the key groups at a time.
    pub fn spill(&mut self, mut operator: Box<dyn Operator>, slices: u16) -> Result<TableDeltas> {
        let (state, mut timed) = (state_of(&mut *operator), Vec::new());
        let mut listed = [Vec::new(), Vec::new()];
        state.timers(&mut |key, millis| listed[0].push((KeyHash::of(key), millis)));
        state.delays(&mut |key, millis| listed[1].push((KeyHash::of(key), millis)));
        for (timers, mut listed) in self.timers.iter_mut().zip(listed) {
            listed.sort_unstable();
            listed.dedup_by_key(|&mut (hash, _)| hash);
            timed.extend(listed.iter().map(|(hash, _)| hash.0));
            timers.add(listed.into_iter().map(|(hash, millis)| (millis, hash)).collect())?;
        }
        timed.sort();

        // No key may be passed over, so that one of another subtask's is noticed.
        let mut slices = KeyGroup::slices(&self.groups, slices);
        slices[0].start = KeyGroup(0);
        slices.last_mut().into_iter().for_each(|last| last.end = KeyGroup(KeyGroup::COUNT as u16));
        let (mut spills, mut staying) =
            (Vec::from_iter(self.families.iter_mut().map(Family::begin_spill)), TableDeltas::new());
        for slice in slices {
            let mut by_family = vec![TableDeltas::new(); spills.len()];
            staying.clear();
            for (table, delta) in take(&mut *operator, Scope::Groups { first: slice.start, end: slice.end })?
            {
                self.keying
                    .family_of(&table)
                    .map_or(&mut staying, |at| &mut by_family[at])
                    .push((table, delta));
            }
            spills
                .iter_mut()
                .zip(by_family)
                .try_for_each(|(spill, state)| spill.write(&slice, state, &timed))?;
        }
        spills.into_iter().for_each(Spill::finish);
        Ok(staying)
    }

    /// Takes some of the keys whose timers are due.
    pub fn take_due(&mut self, watermark: Watermark, now_millis: i64) -> Result<Option<Vec<KeyHash>>> {
        let clocks = [self.keying.fired_through(watermark, now_millis), now_millis];
        for (timers, millis) in self.timers.iter_mut().zip(clocks) {
            let hashes = timers.take_due(millis, BATCH_ROWS)?;
            if !hashes.is_empty() {
                return Ok(Some(hashes));
            }
        }
        Ok(None)
    }

    /// Finishes and starts merges. Returns whether any cold state has expired since the last call.
    pub fn maintain(&mut self, now_millis: i64) -> Result<bool> {
        self.timers.iter_mut().try_for_each(ColdTimers::maintain)?;
        self.families.iter_mut().try_fold(false, |any, family| Ok(any | family.maintain(now_millis)?))
    }

    pub fn stored_runs(&self) -> Vec<(&'static str, StoredRun)> {
        let families = self.families.iter().map(|family| (family.name(), family.stored_runs()));
        let all = families.chain(TIMERS.into_iter().zip(self.timers.iter().map(ColdTimers::stored_runs)));
        all.flat_map(|(name, runs)| runs.into_iter().map(move |run| (name, run))).collect()
    }

    pub fn open(&mut self, name: &str, run: RunToOpen) -> Result<()> {
        match self.families.iter_mut().find(|family| family.name() == name) {
            Some(family) => family.open(run),
            None => {
                let clock =
                    TIMERS.iter().position(|&timers| timers == name).ok_or_else(|| unknown_family(name))?;
                self.timers[clock].open(run)
            }
        }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.families.iter().map(Family::disk_bytes).sum::<u64>()
            + self.timers.iter().map(ColdTimers::disk_bytes).sum::<u64>()
    }

    pub fn index_bytes(&self) -> usize {
        self.families.iter().map(Family::index_bytes).sum::<usize>()
            + self.timers.iter().map(ColdTimers::index_bytes).sum::<usize>()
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

pub fn take(operator: &mut dyn Operator, scope: Scope) -> Result<TableDeltas> {
    let tables = state_of(operator).take_changes(scope)?.into_iter();
    Ok(tables
        .flat_map(|(table, all)| all.deltas.into_iter().map(move |delta| (table.clone(), delta)))
        .collect())
}

pub fn move_into(operator: &mut dyn Operator, state: TableDeltas) -> Result<()> {
    let into = state_of(operator);
    state.into_iter().try_for_each(|(table, delta)| into.restore(&table, &delta))?;
    into.finish_restore()
}
