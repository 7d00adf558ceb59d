//! The operator that runs another one over its hot and its cold state.

use std::collections::VecDeque;

use freshet_core::connector::Matches;
use freshet_core::{BATCH_ROWS, Batch, ByteSize, Error, Result, RowKind, Subtask, Watermark};
use freshet_state::cold::{Drain, Family, Moving, RunToOpen, StoredRun};
use freshet_state::{Changes, Delta, KeyHash, Scope};

use super::cold_state::{ColdState, move_into, state_of, take_all, unknown_family};
use super::external_sort::ExternalSort;
use super::keying::Keying;
use super::{Host, MemoryBudget, Usage};
use crate::changelog::ChangelogSpec;
use crate::{Operator, OperatorSpec, Request, Stateful};

/// However small the budget is, an operator may hold this much for the step that it is working on.
const MIN_WORKING_BYTES: usize = 4 << 20;

pub struct TieredOperator {
    spec: OperatorSpec,
    subtask: Subtask,
    budget: Box<dyn MemoryBudget>,
    hot: Box<dyn Operator>,
    /// `None` if the operator's state cannot spill, or no longer can.
    cold: Option<ColdState>,
    watermark: Watermark,
    now_millis: i64,

    // The work that is waiting, in the order in which `pull` does it.
    scratch: Option<Scratch>,
    /// A batch whose keys have been loaded.
    ready: Option<(usize, Batch)>,
    input: VecDeque<(usize, Batch)>,
    ending: Option<Ending>,
    /// Cold keys whose timers are due, in lists that are each loaded at once. The last list is next.
    due: Vec<Vec<KeyHash>>,

    /// Whether `hot` has been given anything since it was built.
    has_grown: bool,
    /// The most that one load has added to it.
    largest_load_bytes: usize,
    has_spilled_since_snapshot: bool,
    /// What the last spill left in memory.
    unkeyed_state: Moving,
    /// Those of the instances that have been dropped.
    earlier_late_rows: u64,
}

/// What a checkpoint stores for one subtask.
pub struct KeyedSnapshot {
    pub changes: Vec<(String, Changes)>,
    /// Whether all earlier changes have gone into the runs, so that their files are no longer needed.
    pub begins_anew: bool,
    /// By family, and within a family oldest first.
    pub runs: Vec<(&'static str, StoredRun)>,
}

/// An instance of the operator for some cold keys whose time has come.
struct Scratch {
    operator: Box<dyn Operator>,
    has_advanced: bool,
}

/// The input has ended, and every cold key must see that.
enum Ending {
    /// The hot state goes to disk first, since a key may be partly there already.
    Spill,
    Drain(Vec<Drain>),
    FormRuns(Drain, ExternalSort),
    Merge(ExternalSort),
}

impl TieredOperator {
    /// `operator` must have state, and be newly built from `spec`.
    pub fn new(
        operator: Box<dyn Operator>,
        spec: &OperatorSpec,
        subtask: Subtask,
        Host { disk, budget }: Host,
        now_millis: i64,
    ) -> Self {
        Self {
            spec: spec.clone(),
            subtask,
            budget,
            hot: operator,
            cold: Keying::of(spec).map(|keying| ColdState::new(keying, disk, subtask, now_millis)),
            watermark: Watermark::START,
            now_millis,
            scratch: None,
            ready: None,
            input: VecDeque::new(),
            ending: None,
            due: Vec::new(),
            has_grown: false,
            largest_load_bytes: 0,
            has_spilled_since_snapshot: false,
            unkeyed_state: Moving::new(),
            earlier_late_rows: 0,
        }
    }

    /// All output must have been pulled.
    pub fn snapshot(&mut self) -> Result<KeyedSnapshot> {
        let mut changes = self.hot_state().take_changes(Scope::Changed)?;
        for family in self.cold.iter_mut().flat_map(|cold| &mut cold.families) {
            changes.extend(family.take_changes()?);
        }
        let runs = self.cold.as_ref().map(ColdState::stored_runs).unwrap_or_default();
        Ok(KeyedSnapshot { changes, begins_anew: std::mem::take(&mut self.has_spilled_since_snapshot), runs })
    }

    /// Takes over a run of a checkpoint. This comes before any [`Self::restore`].
    pub fn open_run(&mut self, family: &str, run: RunToOpen) -> Result<()> {
        self.cold.as_mut().ok_or_else(|| unknown_family(family))?.open(family, run)
    }

    pub fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.has_grown = true;
        for family in self.cold.iter_mut().flat_map(|cold| &mut cold.families) {
            if family.restore(table, delta)? {
                return Ok(());
            }
        }
        self.hot_state().restore(table, delta)
    }

    pub fn finish_restore(&mut self) -> Result<()> {
        self.hot_state().finish_restore()
    }

    /// Drops what has been restored since the last spill, so that it can be restored again in smaller pieces.
    pub fn abandon_restore(&mut self) -> Result<()> {
        self.hot = self.spec.build(self.subtask)?;
        self.cold.iter_mut().flat_map(|cold| &mut cold.families).for_each(Family::abandon_restore);
        move_into(&mut *self.hot, self.unkeyed_state.clone())
    }

    /// Moves all state to disk. All output must have been pulled, and no restore may be unfinished.
    pub fn spill(&mut self) -> Result<()> {
        let bytes = self.hot_state().memory_bytes();
        let Some(cold) = &mut self.cold else { return Ok(()) };
        let mut full = Some(std::mem::replace(&mut self.hot, self.spec.build(self.subtask)?));
        self.earlier_late_rows += full.as_ref().map_or(0, |full| full.late_rows());
        let mut staying = Ok(Moving::new());
        cold.disk
            .clone()
            .run_blocking(bytes, &mut || full.take().into_iter().for_each(|full| staying = cold.spill(full)));
        self.unkeyed_state = staying?;
        move_into(&mut *self.hot, self.unkeyed_state.clone())?;
        self.hot.tick(self.now_millis);
        if self.watermark > Watermark::START {
            self.hot.advance(self.watermark);
        }
        (self.has_grown, self.largest_load_bytes, self.has_spilled_since_snapshot) = (false, 0, true);
        Ok(())
    }

    fn hot_state(&mut self) -> &mut dyn Stateful {
        state_of(&mut *self.hot)
    }

    pub fn usage(&mut self) -> Usage {
        let hot_bytes = self.hot_state().memory_bytes();
        let Some(cold) = &self.cold else {
            return Usage { memory_bytes: hot_bytes, pinned_bytes: hot_bytes, ..Usage::default() };
        };
        // A spill gains little if the next batch would load most of the state again.
        let needed_bytes = self.largest_load_bytes;
        let is_worth_spilling = self.has_grown
            && (needed_bytes < MIN_WORKING_BYTES || hot_bytes > needed_bytes + needed_bytes / 2);
        let freed_bytes = hot_bytes + cold.loaded_bytes();
        Usage {
            memory_bytes: freed_bytes + cold.index_bytes(),
            spillable_bytes: if is_worth_spilling { freed_bytes } else { 0 },
            pinned_bytes: needed_bytes.min(hot_bytes).saturating_sub(MIN_WORKING_BYTES) + cold.index_bytes(),
            disk_bytes: cold.disk_bytes(),
            loaded_keys: cold.loaded_keys,
            disk_reads: cold.disk_reads,
        }
    }

    /// The most state that is loaded in one step, unless the step cannot be divided.
    fn piece_bytes(&self) -> usize {
        (self.budget.limit_bytes() / 8).max(MIN_WORKING_BYTES)
    }

    fn indivisible_bytes(&self) -> usize {
        self.budget.limit_bytes().max(4 * MIN_WORKING_BYTES)
    }

    fn key_too_large(&self) -> Error {
        let limit = ByteSize(self.budget.limit_bytes() as u64);
        Error::user(format!("the state of one key has outgrown the worker's budget of {limit}"))
            .with_hint("resume the job with a larger --state-memory, or divide the rows among more keys")
    }

    /// Loads the keys of the next batch. If they are too many for that, the batch is halved instead.
    fn load_input(&mut self, port: usize, batch: Batch) -> Result<()> {
        let middle = self.middle_of(&batch);
        let max_bytes = if middle.is_some() { self.piece_bytes() } else { self.indivisible_bytes() };
        let cold = self.cold.as_mut().expect("only cold keys are loaded");
        let hashes = cold.hashes_of(port, &batch);
        match (cold.load(&hashes, Some(port), max_bytes)?, middle) {
            (Some(state), _) => {
                self.move_to_hot(state)?;
                self.maintain()?;
                self.ready = Some((port, batch));
            }
            (None, Some(middle)) => {
                self.input.push_front((port, batch.slice(middle, batch.rows() - middle)));
                self.input.push_front((port, batch.slice(0, middle)));
            }
            (None, None) => return Err(self.key_too_large()),
        }
        Ok(())
    }

    /// Where a batch can be cut, if anywhere. An update stays whole, and so do the rows that one change was expanded to.
    fn middle_of(&self, batch: &Batch) -> Option<usize> {
        if let OperatorSpec::Changelog(ChangelogSpec::NonDeterministicUpdate { origin: Some(_), .. }) =
            self.spec
        {
            return None;
        }
        (batch.rows().div_ceil(2)..batch.rows()).find(|&row| batch.kind(row - 1) != RowKind::UpdateBefore)
    }

    /// The tick removes what has expired while it was cold, so the operator's output must be pulled afterwards.
    fn move_to_hot(&mut self, state: Moving) -> Result<()> {
        if !state.is_empty() {
            let before = self.hot_state().memory_bytes();
            move_into(&mut *self.hot, state)?;
            let added = self.hot_state().memory_bytes().saturating_sub(before);
            (self.has_grown, self.largest_load_bytes) = (true, self.largest_load_bytes.max(added));
            self.hot.tick(self.now_millis);
        }
        Ok(())
    }

    fn load_due(&mut self, mut hashes: Vec<KeyHash>) -> Result<()> {
        let max_bytes = if hashes.len() > 1 { self.piece_bytes() } else { self.indivisible_bytes() };
        match self.cold.as_mut().expect("only cold keys are due").load(&hashes, None, max_bytes)? {
            Some(state) => self.start_scratch(state)?,
            None if hashes.len() > 1 => self.due.extend([hashes.split_off(hashes.len() / 2), hashes]),
            None => return Err(self.key_too_large()),
        }
        Ok(())
    }

    fn start_scratch(&mut self, state: Moving) -> Result<()> {
        if !state.is_empty() {
            self.scratch = Some(Scratch { operator: self.restored(state)?, has_advanced: false });
        }
        Ok(())
    }

    fn restored(&self, state: Moving) -> Result<Box<dyn Operator>> {
        let mut operator = self.spec.build(self.subtask)?;
        move_into(&mut *operator, state)?;
        operator.tick(self.now_millis);
        Ok(operator)
    }

    /// Returns `None` when the scratch operator has no more output, and is gone.
    fn pull_scratch(&mut self) -> Result<Option<Batch>> {
        while let Some(scratch) = &mut self.scratch {
            if let Some(batch) = scratch.operator.pull()? {
                return Ok(Some(batch));
            }
            if !std::mem::replace(&mut scratch.has_advanced, true) && self.watermark > Watermark::START {
                scratch.operator.advance(self.watermark);
            } else if let Some(Scratch { operator, .. }) = self.scratch.take() {
                self.earlier_late_rows += operator.late_rows();
                self.move_to_hot(take_all(operator)?)?;
            }
        }
        Ok(None)
    }

    /// Takes one step towards the end of the input.
    fn end_some(&mut self, ending: Ending) -> Result<Option<Batch>> {
        let mut output = None;
        self.ending = match ending {
            Ending::Spill => {
                self.spill()?;
                let cold = self.cold.as_mut().expect("only cold state needs an ending");
                cold.timers.clear();
                let mut drains =
                    cold.families.iter_mut().map(|family| family.drain()).collect::<Result<Vec<_>>>()?;
                Some(match &cold.keying.sort {
                    Some(sort) => {
                        Ending::FormRuns(drains.remove(0), ExternalSort::new(sort, cold.disk.clone()))
                    }
                    None => Ending::Drain(drains),
                })
            }
            Ending::Drain(mut drains) => {
                let state = self.read_whole_keys(&mut drains)?;
                self.start_scratch(state)?;
                drains.iter().any(|drain| drain.peek().is_some()).then_some(Ending::Drain(drains))
            }
            Ending::FormRuns(mut drain, mut sort) => {
                while let Some(hash) = drain.peek().filter(|_| drain.memory_bytes() < self.piece_bytes()) {
                    drain.read(hash)?;
                }
                let mut operator = self.restored(drain.take()?)?;
                operator.advance(Watermark::END);
                sort.add_run(|| operator.pull())?;
                Some(if drain.peek().is_some() { Ending::FormRuns(drain, sort) } else { Ending::Merge(sort) })
            }
            Ending::Merge(mut sort) => {
                output = sort.next()?;
                output.is_some().then_some(Ending::Merge(sort))
            }
        };
        Ok(output)
    }

    /// Reads the next keys from all families. A small piece is best, since it stays in the processor's cache.
    fn read_whole_keys(&self, drains: &mut [Drain]) -> Result<Moving> {
        let bytes = |drains: &[Drain]| drains.iter().map(Drain::memory_bytes).sum::<usize>();
        while let Some(hash) = drains.iter().filter_map(Drain::peek).min()
            && bytes(drains) < MIN_WORKING_BYTES
        {
            while let Some(drain) = drains.iter_mut().find(|drain| drain.peek() == Some(hash)) {
                drain.read(hash)?;
                if bytes(drains) > self.indivisible_bytes() {
                    return Err(self.key_too_large());
                }
            }
        }
        Ok(drains.iter_mut().map(Drain::take).collect::<Result<Vec<_>>>()?.concat())
    }

    fn maintain(&mut self) -> Result<()> {
        if self.cold.as_mut().map_or(Ok(false), |cold| cold.maintain(self.now_millis))? {
            self.hot_state().note_expiry();
        }
        Ok(())
    }

    /// Reports to the budget, and returns whether that has led to a spill.
    fn spill_if_asked(&mut self) -> Result<bool> {
        self.maintain()?;
        let usage = self.usage();
        let must_spill = self.budget.report(usage) && usage.spillable_bytes > 0;
        if must_spill {
            self.spill()?;
        }
        Ok(must_spill)
    }

    fn take_due(&mut self) -> Result<Option<Vec<KeyHash>>> {
        let Some(cold) = self.cold.as_mut().filter(|_| self.due.is_empty()) else {
            return Ok(self.due.pop());
        };
        let millis = cold.keying.fired_through(self.watermark, self.now_millis);
        Ok(Some(cold.timers.take_due(millis, BATCH_ROWS)?).filter(|hashes| !hashes.is_empty()))
    }
}

impl Operator for TieredOperator {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.has_grown = true;
        if self.cold.as_ref().is_some_and(|cold| cold.concerns(port)) {
            self.input.push_back((port, batch));
            return Ok(());
        }
        self.hot.push(port, batch)
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.pull_scratch()? {
                return Ok(Some(batch));
            }
            if let Some(batch) = self.hot.pull()? {
                return Ok(Some(batch));
            }
            if let Some((port, batch)) = self.ready.take() {
                self.has_grown = true;
                self.hot.push(port, batch)?;
            } else if self.spill_if_asked()? {
                continue;
            } else if let Some((port, batch)) = self.input.pop_front() {
                self.load_input(port, batch)?;
            } else {
                // An empty batch lets the task yield, since many cold keys may pass without any output.
                let mut output = None;
                if let Some(ending) = self.ending.take() {
                    output = self.end_some(ending)?;
                } else if let Some(hashes) = self.take_due()? {
                    self.load_due(hashes)?;
                } else {
                    return Ok(None);
                }
                return Ok(Some(output.unwrap_or_else(|| Batch::new(Vec::new(), 0))));
            }
        }
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
        match &self.cold {
            Some(cold) if watermark == Watermark::END && cold.keying.needs_all_at_end && !cold.is_empty() => {
                self.ending = Some(Ending::Spill)
            }
            _ => self.hot.advance(watermark),
        }
    }

    /// A batch join that learns of the end of one input needs all of that input in memory. If it has spilled, it does
    /// not learn of it, and goes on storing both inputs.
    fn end_input(&mut self, port: usize) {
        self.cold
            .take_if(|cold| cold.keying.needs_all_at_end && cold.keying.ports.len() > 1 && cold.is_empty());
        if self.cold.as_ref().is_none_or(|cold| !cold.keying.needs_all_at_end) {
            self.hot.end_input(port);
        }
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.hot.output_watermark(input)
    }

    fn tick(&mut self, now_millis: i64) {
        self.now_millis = now_millis;
        self.hot.tick(now_millis);
    }

    fn take_request(&mut self) -> Option<Request> {
        self.hot.take_request()
    }

    fn answer(&mut self, request: u64, matches: Matches) {
        self.hot.answer(request, matches);
    }

    fn is_saturated(&self) -> bool {
        self.hot.is_saturated()
    }

    fn flush(&mut self) {
        self.hot.flush();
    }

    fn late_rows(&self) -> u64 {
        self.earlier_late_rows + self.hot.late_rows()
    }

    /// Only the part that is in memory.
    fn state(&mut self) -> Option<&mut dyn Stateful> {
        self.hot.state()
    }
}
