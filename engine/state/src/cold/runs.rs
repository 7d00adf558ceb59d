//! A list of runs, which merges them in the background so that a lookup has few to ask.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Weak};

use freshet_core::{Error, Result};

use super::Disk;
use super::entries::{Shapes, for_each_entry};
use super::record::{Record, UNSTAMPED, write_entry};
use super::run::{Run, RunWriter};
use super::scan::Scan;
use crate::KeyGroup;

/// Runs are merged this many at a time, or more.
const WIDTH: usize = 8;

pub(super) struct Runs {
    pub disk: Arc<dyn Disk>,
    pub groups: Range<KeyGroup>,
    pub shapes: Shapes,
    /// Oldest first.
    pub list: Vec<Run>,
    /// About how much of them has been loaded since they were last all merged, and so is no longer needed.
    pub obsolete_bytes: u64,
    merge: Option<RunningMerge>,
    /// Each run's [`Run::bytes`]. These three are kept up to date, since they are needed after every batch.
    sizes: Vec<u64>,
    pub disk_bytes: u64,
    pub memory_bytes: usize,
}

struct RunningMerge {
    replaces: Range<usize>,
    obsolete_bytes: u64,
    outcome: Receiver<Result<Merged>>,
    /// The merge gives up once this is dropped.
    _is_wanted: Arc<()>,
}

struct Merged {
    run: Option<Run>,
    has_dropped_expired: bool,
}

/// What a merge needs, on its own thread.
struct Merge {
    disk: Arc<dyn Disk>,
    groups: Range<KeyGroup>,
    shapes: Shapes,
    inputs: Vec<Run>,
    /// Whether there are no older runs, so that tombstones have nothing to hide.
    begins_history: bool,
    hidden: Vec<u64>,
    expired_through: Option<i64>,
    is_wanted: Weak<()>,
}

impl Runs {
    pub fn new(disk: Arc<dyn Disk>, groups: Range<KeyGroup>) -> Self {
        let (shapes, list, sizes) = Default::default();
        Self {
            disk,
            groups,
            shapes,
            list,
            obsolete_bytes: 0,
            merge: None,
            sizes,
            disk_bytes: 0,
            memory_bytes: 0,
        }
    }

    /// Changes the list. While [`Self::is_merging`], runs may only be added at the end.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Vec<Run>) -> T) -> T {
        let outcome = change(&mut self.list);
        let files = || self.list.iter().flat_map(|run| &run.files);
        self.disk_bytes = files().map(|file| file.bytes()).sum();
        self.memory_bytes = files().map(|file| file.memory_bytes()).sum();
        self.sizes = self.list.iter().map(Run::bytes).collect();
        outcome
    }

    pub fn is_merging(&self) -> bool {
        self.merge.is_some()
    }

    pub fn take_all(&mut self) -> Vec<Run> {
        (self.merge, self.obsolete_bytes) = (None, 0);
        self.change(std::mem::take)
    }

    /// Finishes and starts merges, and drops what was last written at or before `expired_through`. Returns whether it
    /// has dropped any such records. `hidden` gives the sorted hashes that a merge of all runs can leave out.
    pub fn maintain(
        &mut self,
        expired_through: Option<i64>,
        hidden: impl FnOnce() -> Vec<u64>,
    ) -> Result<bool> {
        let mut has_dropped_expired = self.finish_merge()?;
        if self.is_merging() || self.list.is_empty() {
            return Ok(has_dropped_expired);
        }
        // Only the oldest runs can go, because the others' records may hide older ones.
        let is_expired =
            |run: &&Run| expired_through.is_some_and(|through| run.last_written_millis() <= through);
        let expired = self.list.iter().take_while(is_expired).count();
        if expired > 0 {
            let bytes: u64 = self.sizes[..expired].iter().sum();
            self.obsolete_bytes = self.obsolete_bytes.saturating_sub(bytes);
            self.change(|list| drop(list.drain(..expired)));
            has_dropped_expired = true;
        }
        if let Some(replaces) = runs_to_merge(&self.sizes, self.obsolete_bytes, || self.disk.free_bytes()) {
            let hidden = if replaces.start == 0 { hidden() } else { Vec::new() };
            self.start_merge(replaces, expired_through, hidden);
        }
        Ok(has_dropped_expired)
    }

    fn start_merge(&mut self, replaces: Range<usize>, expired_through: Option<i64>, hidden: Vec<u64>) {
        let ((sender, outcome), is_wanted) = (mpsc::channel(), Arc::new(()));
        let merge = Merge {
            disk: self.disk.clone(),
            groups: self.groups.clone(),
            shapes: self.shapes.clone(),
            inputs: self.list[replaces.clone()].to_vec(),
            begins_history: replaces.start == 0,
            hidden,
            expired_through,
            is_wanted: Arc::downgrade(&is_wanted),
        };
        let obsolete_bytes = if merge.begins_history { self.obsolete_bytes } else { 0 };
        self.disk.run_in_background(Box::new(move || _ = sender.send(merge.run())));
        self.merge = Some(RunningMerge { replaces, obsolete_bytes, outcome, _is_wanted: is_wanted });
    }

    fn finish_merge(&mut self) -> Result<bool> {
        let Some(merge) = &self.merge else { return Ok(false) };
        let Merged { run, has_dropped_expired } = match merge.outcome.try_recv() {
            Ok(merged) => merged?,
            Err(TryRecvError::Empty) => return Ok(false),
            Err(TryRecvError::Disconnected) => return Err(Error::internal("a merge of cold state was lost")),
        };
        let RunningMerge { replaces, obsolete_bytes, .. } = self.merge.take().expect("it was running");
        self.obsolete_bytes -= obsolete_bytes;
        self.change(|list| drop(list.splice(replaces, run)));
        Ok(has_dropped_expired)
    }
}

/// All runs are merged once half of them is obsolete. Otherwise the newest are, from the first that is at most half as
/// large as those after it. A record is then rewritten only when its run triples in size.
///
/// The inputs stay until the output is complete, so a merge is put off if that would take over half the free space.
fn runs_to_merge(sizes: &[u64], obsolete_bytes: u64, free_bytes: impl Fn() -> u64) -> Option<Range<usize>> {
    let from = |run: usize| sizes[run..].iter().sum::<u64>();
    let fits = |bytes: u64| bytes <= free_bytes() / 2;
    if !sizes.is_empty() && obsolete_bytes > from(0) / 2 && fits(from(0).saturating_sub(obsolete_bytes)) {
        return Some(0..sizes.len());
    }
    let is_due = |&run: &usize| sizes[run] <= from(run + 1) / 2 && fits(from(run));
    Some((0..=sizes.len().checked_sub(WIDTH)?).find(is_due)?..sizes.len())
}

impl Merge {
    fn run(self) -> Result<Merged> {
        let (mut scan, mut writer) =
            (Scan::new(self.inputs.clone())?, RunWriter::new(&*self.disk, &self.shapes));
        let (mut has_dropped_expired, mut renumbered) = (false, Vec::new());
        let mut hidden = self.hidden.iter().peekable();
        while let Some(hash) = scan.peek() {
            if self.is_wanted.strong_count() == 0 {
                return Err(Error::internal("the merge is no longer wanted"));
            }
            while hidden.next_if(|&&other| other < hash).is_some() {}
            let is_hidden = hidden.peek() == Some(&&hash);
            scan.take(hash, |record, file| {
                if is_hidden {
                    return Ok(());
                }
                let mut record = Record { replaces: record.replaces && !self.begins_history, ..record };
                if is_expired(record.written_millis, self.expired_through) {
                    has_dropped_expired |= !record.entries.is_empty();
                    record = Record { entries: &[], written_millis: UNSTAMPED, ..record };
                }
                if !file.shape_numbers.iter().copied().eq(0..file.shape_numbers.len()) {
                    renumbered.clear();
                    for_each_entry(&record, file, |shape, entry| write_entry(shape, entry, &mut renumbered))?;
                    record.entries = &renumbered;
                }
                if record.replaces || !record.entries.is_empty() { writer.add(&record) } else { Ok(()) }
            })?;
        }
        let run = Run::of(writer.finish()?, &self.groups);
        let [old, new] = [&self.inputs[..], run.as_slice()].map(|runs| {
            runs.iter().flat_map(|run| &run.files).map(|file| &*file.content).collect::<Vec<_>>()
        });
        self.disk.prepare_to_replace(&old, &new)?;
        Ok(Merged { run, has_dropped_expired })
    }
}

#[inline]
pub(super) fn is_expired(written_millis: i64, expired_through: Option<i64>) -> bool {
    written_millis != UNSTAMPED && Some(written_millis) <= expired_through
}

#[test]
fn a_thousand_spills_leave_few_runs_and_are_seldom_rewritten() {
    let (mut sizes, mut most_runs, mut rewritten) = (Vec::new(), 0, 0);
    for _ in 0..1000 {
        sizes.push(100);
        most_runs = most_runs.max(sizes.len());
        if let Some(merged) = runs_to_merge(&sizes, 0, || u64::MAX) {
            let size = sizes.drain(merged).sum();
            rewritten += size;
            sizes.push(size);
        }
    }
    assert!(most_runs < 20 && rewritten < 5 * 100 * 1000, "{most_runs} runs, {rewritten} bytes rewritten");
}
