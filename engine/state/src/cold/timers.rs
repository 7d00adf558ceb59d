//! The timers of cold keys. They are kept in runs too, but each record has a time in place of its hash, and holds the
//! hashes of the keys that are due then.
//!
//! A timer is never removed. If its key has been loaded or spilled again since, it only brings back a key that
//! had no need to come.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use freshet_core::Result;

use super::entries::Shapes;
use super::record::{Record, UNSTAMPED};
use super::run::{Run, RunWriter};
use super::runs::Runs;
use super::scan::Scan;
use super::{Disk, RunToOpen, StoredRun};
use crate::{KeyGroup, KeyHash};

const KEYS_PER_RECORD: usize = 256;
const NO_TIMES: RangeInclusive<u64> = RangeInclusive::new(1, 0);

pub struct ColdTimers {
    /// Only the timers that have not been taken are visible in them.
    runs: Runs,
    /// The timers that are due and have not been returned yet.
    due: Option<Scan>,
    has_spent_files: bool,
}

fn sortable(millis: i64) -> u64 {
    (millis ^ i64::MIN).cast_unsigned()
}

impl ColdTimers {
    pub fn new(disk: Arc<dyn Disk>, groups: Range<KeyGroup>) -> Self {
        Self { runs: Runs::new(disk, groups), due: None, has_spent_files: false }
    }

    pub fn add(&mut self, mut timers: Vec<(i64, KeyHash)>) -> Result<()> {
        timers.sort_unstable();
        let no_shapes = Shapes::default();
        let mut writer = RunWriter::new(&*self.runs.disk, &no_shapes);
        for timers in timers.chunk_by(|one, next| one.0 == next.0).flat_map(|all| all.chunks(KEYS_PER_RECORD))
        {
            let entries = &Vec::from_iter(timers.iter().flat_map(|(_, hash)| hash.0.to_le_bytes()));
            let hash = sortable(timers[0].0);
            writer.add(&Record { hash, replaces: false, written_millis: UNSTAMPED, entries })?;
        }
        let run = Run::of(writer.finish()?, &self.runs.groups);
        self.runs.change(|list| list.extend(run));
        Ok(())
    }

    /// Takes about `count` of the keys whose timers are at or before `millis`. It must be called until it returns none
    /// before the next [`Self::stored_runs`].
    pub fn take_due(&mut self, millis: i64, count: usize) -> Result<Vec<KeyHash>> {
        let mut hashes = Vec::new();
        while hashes.len() < count && (self.due.is_some() || self.start_taking(sortable(millis))?) {
            let Some((time, due)) = self.due.as_mut().and_then(|due| Some((due.peek()?, due))) else {
                self.due = None;
                continue;
            };
            due.take(time, |record, _| {
                let all = record.entries.as_chunks().0.iter().map(|&hash| KeyHash(u64::from_le_bytes(hash)));
                hashes.extend(all.filter(|hash| self.runs.groups.contains(&hash.group())));
                Ok(())
            })?;
        }
        Ok(hashes)
    }

    /// Moves the timers through `last` from the runs to `due`, and returns whether there may be any.
    fn start_taking(&mut self, last: u64) -> Result<bool> {
        let is_due = |run: &Run| {
            let first = run.files.first().filter(|_| !run.visible.is_empty());
            first.is_some_and(|file| *run.visible.start().max(file.hashes().start()) <= last)
        };
        if !self.runs.list.iter().any(is_due) {
            return Ok(false);
        }
        let due = self.runs.list.iter().filter(|run| is_due(run));
        self.due =
            Some(Scan::new(due.map(|run| Run { visible: *run.visible.start()..=last, ..run.clone() }))?);
        let rest = last.checked_add(1).map_or(NO_TIMES, |next| next..=u64::MAX);
        self.runs.change(|list| {
            list.iter_mut().filter(|run| is_due(run)).for_each(|run| run.visible = rest.clone())
        });
        self.has_spent_files = true;
        Ok(true)
    }

    /// Finishes and starts merges, and drops the files whose timers have all been taken.
    pub fn maintain(&mut self) -> Result<()> {
        self.runs.maintain(None, Vec::new)?;
        // A running merge may still have to fetch them, so they must stay in the checkpoints until it is done.
        if !self.runs.is_merging() && std::mem::take(&mut self.has_spent_files) {
            self.runs.change(|list| {
                for Run { files, visible, .. } in list.iter_mut() {
                    files.retain(|file| visible.contains(file.hashes().end()));
                }
                list.retain(|run| !run.files.is_empty());
            });
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.due = None;
        self.runs.take_all();
    }

    pub fn stored_runs(&self) -> Vec<StoredRun> {
        self.runs.list.iter().map(|run| run.to_stored(|_| run.groups.clone())).collect()
    }

    pub fn open(&mut self, stored: RunToOpen) -> Result<()> {
        let run = Run::open(stored, 0..=u64::MAX, &mut self.runs.shapes)?;
        self.runs.change(|list| list.push(run));
        Ok(())
    }

    pub fn disk_bytes(&self) -> u64 {
        self.runs.disk_bytes
    }

    pub fn index_bytes(&self) -> usize {
        self.runs.memory_bytes
    }
}
