//! `MATCH_RECOGNIZE` on rows that arrive in order.

use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::{KeySlot, RowId, Timers};

use super::condition::{Condition, RowOutcomes, truths};
use super::run::{PartialMatch, Position};
use super::search::Search;
use super::terms::{MatchContext, PartitionRun, TermExprs, Terms};
use super::{PatternSpec, Term};
use crate::Operator;
use crate::rank::{BySlot, Member, Output, Partitions, times};
use crate::stateful::{Derived, VisitTimer, derived_from};

/// The tag of a row that is kept only for `PREV`.
const PASSED: i64 = 1;

/// Only rows are checkpointed. Each partition's rows start with its oldest partial match, so replaying them
/// after a restore rebuilds the same partial matches, and finds no match that was already emitted.
pub struct PatternMatcher {
    spec: PatternSpec,
    conditions: Vec<Condition>,
    measures: TermExprs,
    terms: Terms,
    /// The largest offset of any `PREV`.
    rows_back: u64,
    partitions: Partitions,
    /// Each partition's search, indexed by key slot.
    searches: Vec<Search>,
    deadlines: Timers,
    watermark: Watermark,
    /// The input has just ended, and the pattern has no `WITHIN` whose deadline would drop the partial
    /// matches.
    must_finish: bool,
    /// The partitions whose TTL has passed.
    expired: Vec<KeySlot>,
    found: Vec<PartitionRun>,
    output: Output,
}

/// A run as it would be if the current row were assigned to one of its possible next variables.
struct Candidate {
    at: PartitionRun,
    /// Identifies the run that the candidate extends. Candidates with the same parent are adjacent, in
    /// pattern order.
    parent: usize,
    holds: bool,
}

impl PatternMatcher {
    pub fn new(spec: &PatternSpec) -> Result<Self> {
        let back = |term: &Term| if let Term::Value { back, .. } = term { *back } else { 0 };
        Ok(Self {
            spec: spec.clone(),
            conditions: (0..spec.steps.len()).map(|step| Condition::new(spec, step)).collect(),
            measures: TermExprs::new(&spec.measures),
            terms: Terms::new(spec)?,
            rows_back: spec.terms.iter().map(back).max().unwrap_or(0).into(),
            partitions: Partitions::new("open rows", &spec.input, &spec.partition, spec.ttl),
            searches: Vec::new(),
            deadlines: Timers::default(),
            watermark: Watermark::START,
            must_finish: false,
            expired: Vec::new(),
            found: Vec::new(),
            output: Output::default(),
        })
    }

    /// Processes stored rows in rounds. Each round takes the next row of every partition.
    fn search(&mut self, batch: &Batch, ids: &[RowId], slots: &[KeySlot]) -> Result<()> {
        self.searches.resize_with(self.partitions.index.slot_bound(), Search::default);
        let row_outcomes: Vec<_> =
            self.conditions.iter().map(|condition| condition.test_rows(batch)).collect();
        let (by_slot, times) = (BySlot::new(slots), times(batch, self.spec.order.time));
        let mut rests: Vec<_> = by_slot.iter().map(|(_, members)| members).collect();
        let mut candidates = Vec::new();
        while !rests.is_empty() {
            for member in rests.iter().map(|rest| rest[0]) {
                self.propose(member, ids[member.row()], times[member.row()], &row_outcomes, &mut candidates)?;
            }
            self.test(&mut candidates, &row_outcomes)?;
            self.choose(&mut candidates)?;
            for member in rests.iter_mut().filter_map(|rest| rest.split_off_first()) {
                let (slot, time) = (member.slot(), times[member.row()]);
                self.searches[slot as usize]
                    .release(&self.spec, |run| self.found.push(PartitionRun { slot, run, time }))?;
            }
            rests.retain(|rest| !rest.is_empty());
        }
        self.settle(by_slot.iter().map(|(slot, _)| slot))
    }

    fn expire(&mut self, slot: KeySlot, now: i64) -> Result<()> {
        self.searches[slot as usize]
            .expire(now, &self.spec, |run, time| self.found.push(PartitionRun { slot, run, time }))
    }

    /// Ends a partition's search at the end of input, for a pattern without `WITHIN`. A match that has been
    /// waiting gets the time of the partition's last row.
    fn finish(&mut self, slot: KeySlot) -> Result<()> {
        let search = &mut self.searches[slot as usize];
        let Some(last) = search.last_row() else { return Ok(()) };
        let time = self.partitions.rows.int64(last, self.spec.order.time);
        search.finish(&self.spec, |run| self.found.push(PartitionRun { slot, run, time }))
    }

    /// Extends each of a partition's runs, and a new empty run, with the next row, in every way that may be
    /// possible.
    fn propose(
        &mut self,
        member: Member,
        id: RowId,
        time: i64,
        row_outcomes: &[RowOutcomes],
        candidates: &mut Vec<Candidate>,
    ) -> Result<()> {
        let slot = member.slot();
        self.expire(slot, time)?;
        let search = &mut self.searches[slot as usize];
        let position = search.add_row(id);
        let new = (self.partitions.rows.tag(id) != PASSED).then(|| PartialMatch::new(position, time));
        for run in search.partial.drain(..).chain(new) {
            let parent = candidates.len();
            let steps = run
                .next_steps(&self.spec.steps)
                .filter(|&step| row_outcomes[step].possible.value(member.row()));
            let at = |step| PartitionRun { slot, run: run.with_row(step), time };
            candidates.extend(steps.map(|step| Candidate { at: at(step), parent, holds: true }));
        }
        Ok(())
    }

    /// Evaluates the candidates' conditions. Later variables are tested first, because they need an earlier
    /// variable's aggregates without the current row, and testing the earlier variable adds that row to them.
    fn test(&mut self, candidates: &mut [Candidate], row_outcomes: &[RowOutcomes]) -> Result<()> {
        let context =
            MatchContext { spec: &self.spec, rows: &self.partitions.rows, searches: &self.searches };
        for step in (0..row_outcomes.len()).rev().filter(|&step| !row_outcomes[step].is_final) {
            let is_asked = |candidate: &Candidate| candidate.at.run.step() == step;
            let runs: Vec<_> = candidates.iter().filter(|each| is_asked(each)).map(|each| &each.at).collect();
            if !runs.is_empty() {
                let outcome = self.terms.evaluate(&self.conditions[step].whole, &runs, context);
                let outcome = outcome
                    .map_err(|error| error.within(format!("DEFINE {}", self.spec.steps[step].name)))?;
                let asked = candidates.iter_mut().filter(|each| is_asked(each));
                asked.zip(&truths(&outcome[0])).for_each(|(candidate, holds)| candidate.holds = holds);
            }
        }
        Ok(())
    }

    /// Keeps the candidates whose conditions hold as the new runs. A greedy variable is preferred to the
    /// variables after it, and those are preferred to a reluctant one.
    fn choose(&mut self, candidates: &mut Vec<Candidate>) -> Result<()> {
        let mut keep = |at: PartitionRun| self.searches[at.slot as usize].keep(at.run, &self.spec);
        let (mut reluctant, mut family, mut is_taken) = (Vec::new(), None, false);
        for Candidate { at, parent, .. } in candidates.drain(..).filter(|candidate| candidate.holds) {
            if family.replace(parent) != Some(parent) {
                reluctant.drain(..).rev().try_for_each(&mut keep)?;
                is_taken = false;
            }
            let step = &self.spec.steps[at.run.step()];
            let is_allowed = !is_taken && !at.run.is_overfull(&self.spec.steps);
            is_taken |= step.is_possessive();
            match (is_allowed, step.greedy) {
                (true, true) => keep(at)?,
                (true, false) => reluctant.push(at),
                (false, _) => {}
            }
        }
        reluctant.into_iter().rev().try_for_each(keep)
    }

    /// Emits the matches that have been found, and then frees what these partitions no longer need.
    fn settle(&mut self, slots: impl Iterator<Item = KeySlot>) -> Result<()> {
        let context =
            MatchContext { spec: &self.spec, rows: &self.partitions.rows, searches: &self.searches };
        for found in std::mem::take(&mut self.found).chunks(BATCH_ROWS) {
            let firsts = found.iter().map(|at| context.searches[at.slot as usize].row(at.run.start));
            let mut columns = context.rows.gather_columns(firsts, self.spec.partition.iter().copied())?;
            let measures = self.terms.evaluate(&self.measures, &found.iter().collect::<Vec<_>>(), context);
            columns.extend(measures.map_err(|error| error.within("MEASURES"))?);
            self.output.add(&Batch::new(columns, found.len()));
        }
        slots.for_each(|slot| self.tidy(slot));
        Ok(())
    }

    fn tidy(&mut self, slot: KeySlot) {
        let (search, rows) = (&mut self.searches[slot as usize], &mut self.partitions.rows);
        let open = search.first_open();
        let needed = open.saturating_sub(self.rows_back);
        search.forget(needed).for_each(|id| rows.remove(id));
        (needed..open).filter_map(|position| search.row(position)).for_each(|id| rows.set_tag(id, PASSED));
        self.terms.forget(slot, open);
        match search.deadline(&self.spec) {
            Some(deadline) => self.deadlines.set(slot, deadline),
            None => self.deadlines.cancel(slot),
        }
        if rows.count(slot) == 0 {
            self.remove(slot);
        }
    }

    fn remove(&mut self, slot: KeySlot) {
        self.searches[slot as usize] = Search::default();
        self.deadlines.cancel(slot);
        self.partitions.remove(slot);
        self.terms.forget(slot, Position::MAX);
    }
}

impl Operator for PatternMatcher {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let slots = self.partitions.locate(&batch)?;
        let ids = self.partitions.rows.insert(&self.partitions.index, batch.columns(), &slots)?;
        self.search(&batch, &ids, &slots)
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        std::mem::take(&mut self.expired).into_iter().for_each(|slot| self.remove(slot));
        let due = std::iter::from_fn(|| self.deadlines.pop_due(self.watermark));
        let mut slots: Vec<_> = due.map(|(_, slot)| slot).collect();
        slots.iter().try_for_each(|&slot| self.expire(slot, self.watermark.0))?;
        if std::mem::take(&mut self.must_finish) {
            slots = self.partitions.index.slots().collect();
            slots.iter().try_for_each(|&slot| self.finish(slot))?;
        }
        self.settle(slots.into_iter())?;
        self.partitions.rows.sweep()?;
        Ok(self.output.take())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
        self.must_finish = watermark == Watermark::END && self.spec.within_millis.is_none();
    }

    fn tick(&mut self, now_millis: i64) {
        self.expired = self.partitions.index.tick(now_millis);
    }
}

impl Derived for PatternMatcher {
    derived_from!(partitions);

    fn rebuild(&mut self) -> Result<()> {
        self.searches.resize_with(self.partitions.index.slot_bound(), Search::default);
        let rows = &self.partitions.rows;
        let restored = self.partitions.restored_slots().into_iter();
        let (slots, ids): (Vec<_>, Vec<_>) =
            restored.flat_map(|slot| rows.rows(slot).map(move |id| (slot, id))).unzip();
        for (slots, ids) in slots.chunks(BATCH_ROWS).zip(ids.chunks(BATCH_ROWS)) {
            self.search(&self.partitions.gather(ids)?, ids, slots)?;
        }
        Ok(())
    }

    fn derived_timers(&self, visit: &mut VisitTimer) {
        self.deadlines.iter().for_each(|(slot, time)| visit(self.partitions.index.key(slot), time));
    }

    fn derived_bytes(&self) -> usize {
        size_of_val(&self.searches[..])
            + self.searches.iter().map(Search::heap_bytes).sum::<usize>()
            + self.terms.memory_bytes()
            + self.deadlines.memory_bytes()
    }
}
