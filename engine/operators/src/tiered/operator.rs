//! The operator that runs another one over its hot and its cold state.

use std::collections::VecDeque;

use freshet_core::connector::Matches;
use freshet_core::{Batch, Result, RowKind, Subtask, Watermark};
use freshet_state::cold::{Family, RunToOpen, StoredRun, TableDeltas};
use freshet_state::{Changes, Delta, KeyHash, Keys, Scope};

use super::cold_state::{ColdState, move_into, state_of, unknown_family};
use super::ending::{Ending, Step};
use super::keying::Keying;
use super::large_key::LargeKey;
use super::limits::{Limits, MIN_WORKING_BYTES, spill_slices};
use super::scratch::{Event, Scratch};
use super::{Host, MemoryBudget, Usage};
use crate::changelog::ChangelogSpec;
use crate::{Operator, OperatorSpec, Request, Stateful};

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
    large_key: Option<LargeKey>,
    input: VecDeque<(usize, Batch)>,
    /// Whether the input has ended, and `ending` has yet to begin.
    must_end: bool,
    ending: Option<Ending>,
    /// Cold keys whose timers are due, in lists that are each loaded at once. The last list is next.
    due: Vec<Vec<KeyHash>>,

    /// Whether `hot` has been given any rows or state since the last spill.
    has_new_state: bool,
    /// The most that one load has added to it.
    largest_load_bytes: usize,
    has_spilled_since_snapshot: bool,
    /// What the last spill left in memory.
    unkeyed_state: TableDeltas,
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
            large_key: None,
            input: VecDeque::new(),
            must_end: false,
            ending: None,
            due: Vec::new(),
            has_new_state: false,
            largest_load_bytes: 0,
            has_spilled_since_snapshot: false,
            unkeyed_state: TableDeltas::new(),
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
        self.has_new_state = true;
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
        let mut staying = Ok(TableDeltas::new());
        cold.disk.clone().run_blocking(bytes, &mut || {
            full.take().into_iter().for_each(|full| staying = cold.spill(full, spill_slices(bytes)))
        });
        self.unkeyed_state = staying?;
        move_into(&mut *self.hot, self.unkeyed_state.clone())?;
        self.hot.tick(self.now_millis);
        if self.watermark > Watermark::START {
            self.hot.advance(self.watermark);
        }
        (self.has_new_state, self.largest_load_bytes, self.has_spilled_since_snapshot) = (false, 0, true);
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
        let is_worth_spilling = self.has_new_state
            && (needed_bytes < MIN_WORKING_BYTES || hot_bytes > needed_bytes + needed_bytes / 2);
        let freed_bytes = hot_bytes + cold.loaded_bytes();
        Usage {
            memory_bytes: freed_bytes + cold.index_bytes(),
            spillable_bytes: if is_worth_spilling { freed_bytes } else { 0 },
            pinned_bytes: needed_bytes.min(hot_bytes).saturating_sub(2 * self.limits().piece_bytes())
                + cold.index_bytes(),
            disk_bytes: cold.disk_bytes(),
            loaded_keys: cold.loaded_keys,
            disk_reads: cold.disk_reads,
        }
    }

    fn limits(&self) -> Limits {
        Limits { budget_bytes: self.budget.limit_bytes(), operators: self.budget.operators() }
    }

    fn cold(&mut self) -> &mut ColdState {
        self.cold.as_mut().expect("the operator has cold state")
    }

    /// Loads the keys of the next batch. If they are too many for that, the batch is halved instead.
    fn load_input(&mut self, port: usize, batch: Batch) -> Result<()> {
        let (middle, limits) = (self.middle_of(&batch), self.limits());
        let max_bytes = if middle.is_some() { limits.piece_bytes() } else { limits.key_bytes() };
        let cold = self.cold();
        let (hashes, families) = (cold.hashes_of(port, &batch), cold.keying.ports[port].loads.clone());
        let state = match (
            cold.load(&hashes, &families, max_bytes)?,
            middle,
            cold.keying.ports[port].joins_pieces_of,
        ) {
            (Some(state), ..) => state,
            (None, Some(middle), _) => {
                self.input.push_front((port, batch.slice(middle, batch.rows() - middle)));
                self.input.push_front((port, batch.slice(0, middle)));
                return Ok(());
            }
            (None, None, Some(other)) => {
                self.spill()?;
                let large_key = LargeKey::new(self.cold(), port, other, batch.clone(), limits)?;
                self.large_key.insert(large_key).own_side.clone()
            }
            (None, None, None) => return Err(limits.key_too_large()),
        };
        let before = self.hot_state().memory_bytes();
        self.move_to_hot(state)?;
        self.largest_load_bytes =
            self.hot_state().memory_bytes().saturating_sub(before).max(self.largest_load_bytes);
        self.ready = Some((port, batch));
        self.maintain()
    }

    /// Where a batch can be cut, if anywhere. An update stays whole, and so do the rows that one change was expanded to.
    fn middle_of(&self, batch: &Batch) -> Option<usize> {
        let mut origins = Keys::default();
        if let OperatorSpec::Changelog(ChangelogSpec::NonDeterministicUpdate {
            origin: Some(origin), ..
        }) = self.spec
        {
            origins.encode(&batch.columns()[origin..=origin], batch.rows());
        }
        let can_cut = |&row: &usize| {
            batch.kind(row - 1) != RowKind::UpdateBefore
                && (origins.is_empty() || origins.get(row - 1) != origins.get(row))
        };
        let middle = batch.rows().div_ceil(2);
        (middle..batch.rows()).chain((1..middle).rev()).find(can_cut)
    }

    /// The tick removes what has expired while it was cold, so the operator's output must be pulled afterwards.
    fn move_to_hot(&mut self, state: TableDeltas) -> Result<()> {
        if !state.is_empty() {
            move_into(&mut *self.hot, state)?;
            self.has_new_state = true;
            self.hot.tick(self.now_millis);
        }
        Ok(())
    }

    fn scratch(&self, state: TableDeltas, event: Event) -> Result<Scratch> {
        Scratch::new(&self.spec, self.subtask, state, self.now_millis, event)
    }

    /// Returns `None` when the scratch operator has no more output, and is gone.
    fn pull_scratch(&mut self) -> Result<Option<Batch>> {
        let batch = self.scratch.as_mut().map_or(Ok(None), Scratch::pull)?;
        if let Some(scratch) = self.scratch.take_if(|_| batch.is_none()) {
            self.earlier_late_rows += scratch.late_rows();
            let mut state = scratch.into_state()?;
            if let Some(large_key) = &self.large_key {
                state.retain(|(table, _)| Some(table.as_str()) == large_key.changed_table);
            }
            self.move_to_hot(state)?;
        }
        Ok(batch)
    }

    /// Takes the next step of the work that involves cold keys, and returns `None` if there is none. The batch is often
    /// empty, which lets the task yield.
    fn step(&mut self) -> Result<Option<Batch>> {
        let limits = self.limits();
        if let Some(large_key) = &mut self.large_key {
            match large_key.next_piece(limits)? {
                Some((state, event)) => self.scratch = Some(self.scratch(state, event)?),
                None => self.large_key = None,
            }
        } else if let Some((port, batch)) = self.input.pop_front() {
            self.load_input(port, batch)?;
        } else if std::mem::take(&mut self.must_end) {
            // A key may be partly in memory and partly on disk, so all of it goes to disk first.
            self.spill()?;
            self.ending = Some(Ending::new(self.cold())?);
        } else if let Some(mut ending) = self.ending.take() {
            let finish = |state| self.scratch(state, Event::Watermark(Watermark::END));
            match ending.step(limits, finish)? {
                Step::Finish(state) => (self.scratch, self.ending) = (Some(finish(state)?), Some(ending)),
                Step::Emit(batch) => {
                    self.ending = Some(ending);
                    return Ok(Some(batch));
                }
                Step::Done => {}
            }
        } else if let Some(hashes) = self.take_due()? {
            self.load_due(hashes)?;
        } else {
            return Ok(None);
        }
        Ok(Some(Batch::new(Vec::new(), 0)))
    }

    fn load_due(&mut self, mut hashes: Vec<KeyHash>) -> Result<()> {
        let limits = self.limits();
        let max_bytes = if hashes.len() > 1 { limits.piece_bytes() } else { limits.key_bytes() };
        match self.cold().load_due(&hashes, max_bytes)? {
            Some(state) if state.is_empty() => {}
            Some(state) => self.scratch = Some(self.scratch(state, Event::Watermark(self.watermark))?),
            None if hashes.len() > 1 => self.due.extend([hashes.split_off(hashes.len() / 2), hashes]),
            None => return Err(limits.key_too_large()),
        }
        Ok(())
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
        match &mut self.cold {
            Some(cold) if self.due.is_empty() => cold.take_due(self.watermark, self.now_millis),
            _ => Ok(self.due.pop()),
        }
    }
}

impl Operator for TieredOperator {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.has_new_state = true;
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
                self.has_new_state = true;
                self.hot.push(port, batch)?;
            } else if !self.spill_if_asked()? {
                return self.step();
            }
        }
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
        match &self.cold {
            Some(cold) if watermark == Watermark::END && cold.keying.needs_all_at_end && !cold.is_empty() => {
                self.must_end = true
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
