//! One job's life.
//!
//! ```text
//! Waiting ──> Placed ──> Running ──> Stopping ──> Waiting, for the next attempt or statement, or to settle
//!                           ^
//! Adopting ─────────────────┘   (a new leader finds the tasks still there)
//! ```
//!
//! Events only change the job's state. [`Job::advance`] then acts on that state, and only while the job has no step
//! under way and all that it recorded is durable. So nothing is ever done on the strength of an unrecorded decision.

mod bottleneck;
mod execution;
mod history;
mod nodes;
mod requests;
mod restart;
mod view;
mod writers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_core::{Attempt, Blame, Error, Result, RunId};
use freshet_proto::internal::directive::Directive;
use freshet_proto::internal::{
    Assignment, AttemptStatus, Definitions, Deploy, Heartbeat, Placement, Progress, SubtaskState,
};
use freshet_proto::v1::JobState;
use freshet_sql::Dataflow;

use self::execution::Execution;
use self::history::History;
use self::restart::Restarts;
use self::writers::Writers;
use super::action::{Actions, Memos};
use super::workers::SILENCE;
use super::{Action, Context, Now, Order, Outcome, Step, Version, workers_of};
use crate::ledger;

/// How long a new attempt waits for the last one's tasks to be gone. It is only tidier so; it is safe either way.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Job {
    progress: Progress,
    /// The current one is last.
    versions: Vec<Arc<Version>>,
    may_revert: bool,
    phase: Phase,
    has_step: bool,
    /// The record that must be durable before the job goes on.
    last_record: u64,
    /// Why the attempt is being stopped, if not by choice. It is judged once all is quiet.
    failure: Option<Error>,
    restarts: Restarts,
    /// What each worker last said of the attempt.
    statuses: BTreeMap<String, AttemptStatus>,
    history: History,
    writers: Writers,
}

enum Phase {
    Waiting { until: Instant },
    Placed,
    Adopting { until: Instant },
    Running(Execution),
    Stopping { workers: BTreeSet<String>, until: Instant },
}

impl Job {
    pub fn new(progress: Progress, versions: Vec<Arc<Version>>, may_revert: bool, now: Now) -> Self {
        let phase = match (progress.placements.is_empty(), progress.outcome().has_ended()) {
            (true, _) => Phase::Waiting { until: now.instant },
            (false, false) => Phase::Adopting { until: now.instant + SILENCE },
            (false, true) => Phase::Stopping {
                workers: workers_of(&progress.placements),
                until: now.instant + STOP_PATIENCE,
            },
        };
        let (restarts, statuses) = (Restarts::new(progress.run), BTreeMap::new());
        Self {
            progress,
            versions,
            may_revert,
            phase,
            has_step: false,
            last_record: 0,
            failure: None,
            restarts,
            statuses,
            history: History::default(),
            writers: Writers::default(),
        }
    }

    /// Takes the job up from the last leader, which may still be at work on it, as may the workers that it chose.
    pub(super) fn inherit(&mut self, now: Now) {
        self.writers.succeed_leader(now.instant);
        self.renew_leases(now);
    }

    fn renew_leases(&mut self, now: Now) {
        self.progress
            .placements
            .iter()
            .for_each(|placement| self.writers.renew(&placement.worker, now.instant));
    }

    pub fn run(&self) -> RunId {
        RunId(self.progress.run)
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn versions(&self) -> &[Arc<Version>] {
        &self.versions
    }

    pub fn has_ended(&self) -> bool {
        self.progress.outcome().has_ended()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.progress.settled && !self.progress.can_go_on()
    }

    pub(super) fn order(&self) -> (i64, RunId) {
        (self.progress.submitted_at, self.run())
    }

    pub(super) fn placements(&self) -> &[Placement] {
        &self.progress.placements
    }

    fn attempt(&self) -> Attempt {
        Attempt { run: self.run(), number: self.progress.attempt }
    }

    pub fn version(&self) -> Result<&Arc<Version>> {
        self.versions.last().ok_or_else(|| Error::user("the job has finished"))
    }

    pub fn dataflow(&self) -> Result<&Dataflow> {
        self.version()?.dataflow(self.progress.statement)
    }

    pub(super) fn due(&self) -> Option<Instant> {
        match &self.phase {
            Phase::Waiting { until } | Phase::Adopting { until } | Phase::Stopping { until, .. } => {
                Some(*until)
            }
            Phase::Running(execution) => Some(execution.next_at),
            Phase::Placed => None,
        }
    }

    pub(super) fn advance(&mut self, context: &mut Context) {
        self.check_deadlines(context);
        while !self.has_step && self.last_record <= context.actions.durable {
            let must_wait = !self.writers.are_gone(context.now.instant)
                && self.versions.iter().any(|version| version.needs_lease());
            let went_on = match &self.phase {
                Phase::Waiting { .. } | Phase::Stopping { .. } if must_wait => Ok(false),
                Phase::Waiting { .. } if self.has_ended() => self.begin(Step::Settle, context),
                Phase::Waiting { until } => {
                    Ok(*until <= context.now.instant).and_then(|due| Ok(due && self.place(context)?))
                }
                Phase::Placed => self.begin(Step::Prepare, context),
                Phase::Adopting { .. } => Ok(self.adopt(context)),
                Phase::Running(_) => self.lead_checkpoints(context),
                Phase::Stopping { workers, .. } => Ok(workers.is_empty() && self.after_stop(context)),
            };
            match went_on {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => self.fail(error, context),
            }
        }
    }

    fn check_deadlines(&mut self, context: &mut Context) {
        match &mut self.phase {
            Phase::Stopping { workers, until } if *until <= context.now.instant => workers.clear(),
            Phase::Adopting { until } if *until <= context.now.instant => {
                self.fail(Error::transient("a worker did not come back to the new leader"), context);
            }
            _ => {}
        }
    }

    fn begin(&mut self, step: Step, context: &mut Context) -> Result<bool> {
        if self.progress.settled {
            return Ok(false);
        }
        let order = Order { step, progress: self.progress.clone(), versions: self.versions.clone() };
        context.actions.push(Action::Run(Box::new(order)));
        self.has_step = true;
        Ok(true)
    }

    fn record(&mut self, actions: &mut Actions) {
        self.last_record = actions.record(vec![ledger::write_progress(self.run(), Some(&self.progress))]);
    }

    pub(super) fn record_all(&mut self, actions: &mut Actions) {
        let versions: Vec<_> = self.versions.iter().map(|version| version.definition.clone()).collect();
        let definitions =
            (!versions.is_empty()).then_some(Definitions { versions, may_revert: self.may_revert });
        self.last_record = actions.record(vec![
            ledger::write_progress(self.run(), Some(&self.progress)),
            ledger::write_definitions(self.run(), definitions.as_ref()),
        ]);
    }

    fn place(&mut self, context: &mut Context) -> Result<bool> {
        let Some(placements) = context.workers.place(self.dataflow()?.slots()) else {
            if self.refuse_savepoint("the job is waiting for slots") {
                self.record(context.actions);
            }
            return Ok(false);
        };
        self.progress.parallelism = placements.len() as u32;
        self.progress.attempt += 1;
        self.progress.placements = placements;
        self.progress.outdated = false;
        self.phase = Phase::Placed;
        self.history.begin_attempt(context.now);
        self.statuses.clear();
        self.record(context.actions);
        Ok(true)
    }

    fn deploy(&mut self, states: Vec<SubtaskState>, memos: Memos, context: &mut Context) -> Result<()> {
        let version = self.version()?;
        let (definition, fingerprint) = (Some(version.definition.clone()), version.plan()?.fingerprint());
        let deploy = Deploy {
            attempt: Some(self.attempt().into()),
            assignment: Some(Assignment { definition, fingerprint, folder: self.progress.folder.clone() }),
            statement: self.progress.statement,
            placements: self.progress.placements.clone(),
            states,
            checkpoint: self.recorded_checkpoint(),
        };
        self.tell_workers(&Directive::Deploy(deploy), context);
        self.renew_leases(context.now);
        self.phase = Phase::Running(self.new_execution(memos, context.now)?);
        Ok(())
    }

    fn tell_workers(&self, directive: &Directive, context: &mut Context) {
        workers_of(self.placements())
            .iter()
            .for_each(|worker| context.actions.send(worker, directive.clone()));
    }

    fn adopt(&mut self, context: &mut Context) -> bool {
        let all_are_back = self.all_workers(|_| true);
        if all_are_back {
            self.phase = Phase::Running(self.adopted_execution(context.now));
        }
        all_are_back
    }

    fn all_workers(&self, test: impl Fn(&AttemptStatus) -> bool) -> bool {
        self.placements().iter().all(|placement| self.statuses.get(&placement.worker).is_some_and(&test))
    }

    /// Gives the attempt that the worker should be running for this job, if any.
    pub(super) fn heartbeat(&mut self, heartbeat: &Heartbeat, context: &mut Context) -> Option<Attempt> {
        if !self.placements().iter().any(|placement| placement.worker == heartbeat.worker) {
            return None;
        }
        let status = heartbeat.attempts.iter().find(|status| status.attempt == Some(self.attempt().into()));
        match (&self.phase, status) {
            (Phase::Running(_) | Phase::Adopting { .. }, Some(status)) => {
                self.statuses.insert(heartbeat.worker.clone(), status.clone());
                self.take_sample(context.now);
                self.writers.renew(&heartbeat.worker, context.now.instant);
                status.failure.clone().into_iter().for_each(|failure| self.fail(failure.into(), context));
                return Some(self.attempt());
            }
            // The last leader placed the attempt, but never deployed it.
            (Phase::Adopting { .. }, None) => self.stop_tasks(context),
            // The deployment is on its way, and the answer to this heartbeat follows it.
            (Phase::Running(_), None) => self.writers.renew(&heartbeat.worker, context.now.instant),
            // A new leader has told nobody to stop yet, and a worker that has no tasks will not say that it has.
            (Phase::Stopping { .. }, None) if self.last_record == 0 => {
                self.stopped(&heartbeat.worker, self.attempt())
            }
            _ => {}
        }
        None
    }

    pub(super) fn stopped(&mut self, worker: &str, attempt: Attempt) {
        if attempt == self.attempt() {
            self.writers.stopped(worker);
            self.stop_waiting_for(worker);
        }
    }

    fn stop_waiting_for(&mut self, worker: &str) {
        if let Phase::Stopping { workers, .. } = &mut self.phase {
            workers.remove(worker);
        }
    }

    pub(super) fn lose_worker(&mut self, worker: &str, error: &Error, context: &mut Context) {
        if self.placements().iter().any(|placement| placement.worker == worker) {
            self.fail(error.clone(), context);
            self.stop_waiting_for(worker);
        }
    }

    pub(super) fn step_done(&mut self, outcome: Result<Outcome>, context: &mut Context) {
        self.has_step = false;
        let taken = match (outcome, &self.phase) {
            (outcome, Phase::Waiting { .. }) => return self.settle(outcome.err(), context),
            (Ok(Outcome::StatementFinished), _) => self.finish_statement(context),
            (Ok(Outcome::Prepared { states, memos }), Phase::Placed) => self.deploy(states, memos, context),
            (outcome, Phase::Running(_)) => self.round_step_done(outcome, context),
            // The attempt is already being stopped. A checkpoint stored too late is swept up with the rest.
            (outcome, _) => outcome.map(drop),
        };
        taken.unwrap_or_else(|error| self.fail(error, context));
    }

    fn finish_statement(&mut self, context: &mut Context) -> Result<()> {
        let is_last = self.progress.statement as usize + 1 == self.version()?.plan()?.statements.len();
        self.stop_tasks(context);
        (self.progress.checkpoint, self.failure) = (None, None);
        self.progress.late_rows += self.late_rows();
        self.progress.skipped_records += self.skipped_records();
        self.statuses.clear();
        if is_last {
            self.progress.error.clear();
            self.end(JobState::Finished, context);
        } else {
            // Cleared now, so that no later leader adopts the finished tasks as the next statement's.
            context.workers.release(&std::mem::take(&mut self.progress.placements));
            self.progress.statement += 1;
            self.record(context.actions);
        }
        Ok(())
    }

    /// The first failure is the cause, and any later ones only its echoes.
    fn fail(&mut self, error: Error, context: &mut Context) {
        if !matches!(self.phase, Phase::Stopping { .. }) {
            self.failure = Some(error);
            self.stop_tasks(context);
        }
    }

    fn stop_tasks(&mut self, context: &mut Context) {
        if !matches!(self.phase, Phase::Stopping { .. }) {
            self.history.end_attempt(self.reported_nodes());
            self.tell_workers(&Directive::Stop(self.attempt().into()), context);
            let mut workers = workers_of(self.placements());
            workers.retain(|worker| context.workers.is_present(worker));
            self.phase = Phase::Stopping { workers, until: context.now.instant + STOP_PATIENCE };
        }
    }

    fn after_stop(&mut self, context: &mut Context) -> bool {
        context.workers.release(&std::mem::take(&mut self.progress.placements));
        self.phase = Phase::Waiting { until: context.now.instant };
        if let Some(error) = self.failure.take().filter(|_| !self.has_ended()) {
            self.judge(&error, context);
        }
        true
    }

    /// Decides what follows a failure: the SQL from before an upgrade, a restart, or the end.
    fn judge(&mut self, error: &Error, context: &mut Context) {
        self.progress.error = error.to_string();
        self.history.note_error(error, self.progress.attempt, context.now);
        self.refuse_savepoint(error.message());
        if self.may_revert && !self.progress.outdated {
            self.progress.error = format!("the new SQL could not start, so the old goes on: {error}");
            let failed = self.versions.len() - 1;
            self.versions.swap(failed - 1, failed);
            (self.may_revert, self.progress.reverted) = (false, true);
            return self.record_all(context.actions);
        }
        // A query that started again would show its rows twice.
        let dataflow =
            self.dataflow().ok().filter(|flow| error.blame() == Blame::Transient && !flow.is_query);
        match dataflow
            .map(|flow| flow.settings.clone())
            .and_then(|all| self.restarts.pause(&all, context.now.instant))
        {
            Some(pause) => {
                let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
                tracing::warn!(
                    "job {} restarts in {pause:.1?}: {}{hint}",
                    self.progress.name,
                    error.message()
                );
                self.progress.restarts += 1;
                self.phase = Phase::Waiting { until: context.now.instant + pause };
                self.record(context.actions);
            }
            None => self.end(JobState::Failed, context),
        }
    }

    fn end(&mut self, outcome: JobState, context: &mut Context) {
        self.progress.set_outcome(outcome);
        self.history.ended_at = Some(context.now.millis);
        self.may_revert = false;
        self.refuse_savepoint(&format!("the job is {}", outcome.word()));
        self.stop_tasks(context);
        self.record_all(context.actions);
    }

    fn settle(&mut self, error: Option<Error>, context: &mut Context) {
        if let Some(error) = error.filter(|_| self.progress.error.is_empty()) {
            self.progress.error = error.within("tidying up").to_string();
        }
        self.progress.settled = true;
        if self.progress.outcome() == JobState::Finished {
            // They hold secrets, and nothing needs them any more.
            self.versions.clear();
        }
        self.record_all(context.actions);
    }
}
