//! The scheduler in a small seeded world, where workers and leaders die, messages and steps take their time, and
//! users ask for things. The world checks the protocol's promises at each action.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;
use freshet_builtin::{Blackhole, Datagen};
use freshet_core::connector::Connectors;
use freshet_core::{Attempt, Error, RunId};
use freshet_proto::internal::barrier::Kind;
use freshet_proto::internal::directive::Directive;
use freshet_proto::internal::report::Report;
use freshet_proto::internal::{AttemptStatus, Definition, Heartbeat, Manifest, Progress, Stored, Write};
use freshet_proto::v1::{self, JobState};

use super::{Action, Job, Now, Order, Outcome, Scheduler, Step, Version};
use crate::ledger;

const RUN: RunId = RunId(7);
const SQL: &str = "SET 'execution.checkpointing.interval' = '200 ms';
                   CREATE TABLE numbers (n INT) WITH ('connector' = 'datagen', 'number-of-rows' = '9');
                   CREATE TABLE one WITH ('connector' = 'blackhole') AS SELECT n FROM numbers;
                   CREATE TABLE two WITH ('connector' = 'blackhole') AS SELECT n FROM numbers;";

struct World {
    random: fastrand::Rng,
    now: Now,
    /// By parallelism, from 1.
    versions: Vec<std::sync::Arc<Version>>,
    scheduler: Scheduler,
    ledger: BTreeMap<String, Bytes>,
    unrecorded: VecDeque<Vec<Write>>,
    recorded: u64,
    step: Option<Box<Order>>,
    workers: BTreeMap<String, Worker>,
    manifests: BTreeMap<String, Manifest>,
    deployed: BTreeSet<(Attempt, String)>,
    finished_statements: BTreeSet<u32>,
}

#[derive(Default)]
struct Worker {
    attempts: BTreeMap<Attempt, AttemptStatus>,
    directives: VecDeque<Directive>,
    reports: VecDeque<Report>,
    is_in_session: bool,
}

impl World {
    fn new(seed: u64, versions: &[std::sync::Arc<Version>]) -> Self {
        let mut world = Self {
            random: fastrand::Rng::with_seed(seed),
            now: Now { instant: Instant::now(), millis: 0 },
            versions: versions.to_vec(),
            scheduler: Scheduler::default(),
            ledger: BTreeMap::new(),
            unrecorded: VecDeque::new(),
            recorded: 0,
            step: None,
            workers: (0..3).map(|number| (format!("first-{number}"), Worker::default())).collect(),
            manifests: BTreeMap::new(),
            deployed: BTreeSet::new(),
            finished_statements: BTreeSet::new(),
        };
        let progress = Progress { run: RUN.0, ..Progress::default() };
        world.scheduler.add(Job::new(progress, vec![versions[2].clone()], false, world.now));
        world.act();
        world.record();
        world
    }

    fn durable(&self) -> Progress {
        ledger::jobs_in(&self.ledger).unwrap().remove(0).0
    }

    fn act(&mut self) {
        for action in self.scheduler.decide(self.now) {
            match action {
                Action::Record(writes) => self.unrecorded.push_back(writes),
                Action::Dismiss(worker) => self.disconnect(&worker),
                Action::Run(order) => {
                    let (durable, ordered) = (self.durable(), &order.progress);
                    assert_eq!(
                        (durable.attempt, &durable.checkpoint),
                        (ordered.attempt, &ordered.checkpoint)
                    );
                    assert!(self.step.replace(order).is_none(), "two steps at once");
                }
                Action::Send(worker, directive) => {
                    self.check(&worker, &directive);
                    let session = self.workers.get_mut(&worker).filter(|worker| worker.is_in_session);
                    session.into_iter().for_each(|worker| worker.directives.push_back((*directive).clone()));
                }
            }
        }
    }

    fn check(&mut self, worker: &str, directive: &Directive) {
        match directive {
            Directive::Deploy(deploy) => {
                let (attempt, durable) = (Attempt::from(deploy.attempt.unwrap()), self.durable());
                assert_eq!(
                    (attempt.number, deploy.checkpoint),
                    (durable.attempt, durable.checkpoint.map_or(0, |c| c.id))
                );
                assert!(
                    self.deployed.insert((attempt, worker.to_owned())),
                    "an attempt's number was used twice"
                );
                assert!(
                    !self.finished_statements.contains(&deploy.statement),
                    "a finished statement runs again"
                );
            }
            Directive::Commit(commit) => {
                assert_eq!(
                    commit.checkpoint,
                    self.durable().checkpoint.unwrap().id,
                    "a commit before its record"
                );
            }
            _ => {}
        }
    }

    fn record(&mut self) {
        let Some(writes) = self.unrecorded.pop_front() else { return };
        for Write { key, value } in writes {
            self.ledger.remove(&key);
            self.ledger.extend(value.map(|value| (key, value)));
        }
        self.recorded += 1;
        self.scheduler.recorded(self.recorded);
    }

    fn finish_step(&mut self, fails: bool) {
        let Some(order) = self.step.take() else { return };
        let recorded =
            order.progress.checkpoint.as_ref().map(|checkpoint| self.manifests[&checkpoint.path].clone());
        let outcome = match (order.step, recorded) {
            (Step::Prepare | Step::Publish { .. }, Some(Manifest { is_last: true, statement, .. })) => {
                self.finished_statements.insert(statement);
                Outcome::StatementFinished
            }
            (Step::Prepare, _) => Outcome::Prepared { states: Vec::new(), memos: BTreeMap::new() },
            (Step::Publish { .. }, _) => Outcome::Published(BTreeMap::new()),
            (Step::Store(manifest), _) => {
                let url = format!("{:?} {}", manifest.attempt, manifest.checkpoint);
                assert!(self.manifests.insert(url.clone(), manifest).is_none(), "a manifest was overwritten");
                Outcome::Stored { url }
            }
            (Step::Save | Step::Settle, _) => Outcome::Done,
        };
        self.scheduler.step_done(
            RUN,
            if fails { Err(Error::transient("the store is down")) } else { Ok(outcome) },
            self.now,
        );
    }

    fn move_worker(&mut self, may_drain: bool) {
        let id = self.random.choice(self.workers.keys()).unwrap().clone();
        let worker = self.workers.get_mut(&id).unwrap();
        if let Some(report) = worker.reports.pop_front() {
            return self.scheduler.report(&id, report, self.now);
        }
        while let Some(directive) = worker.directives.pop_front() {
            worker.obey(directive);
        }
        if may_drain {
            worker.attempts.values_mut().for_each(|status| status.drained = true);
        }
        let attempts = worker.attempts.values().cloned().collect();
        let heartbeat =
            Heartbeat { worker: id.clone(), address: id.clone(), slots: 2, attempts, ..Heartbeat::default() };
        if std::mem::replace(&mut worker.is_in_session, true) {
            worker.reports.push_back(Report::Heartbeat(heartbeat));
        } else {
            self.scheduler.report(&id, Report::Heartbeat(heartbeat), self.now);
        }
    }

    fn disconnect(&mut self, id: &str) {
        self.workers.entry(id.to_owned()).and_modify(|worker| {
            *worker = Worker { attempts: std::mem::take(&mut worker.attempts), ..Worker::default() };
        });
    }

    fn strike(&mut self) {
        let worker = self.random.choice(self.workers.keys()).unwrap().clone();
        let (version, path, stop) = (
            self.random.choice(&self.versions).unwrap().clone(),
            self.random.u64(..).to_string(),
            self.random.bool(),
        );
        match self.random.u8(..8) {
            0 => {
                self.workers.remove(&worker);
                self.workers.insert(path, Worker::default());
                self.scheduler.lose_worker(&worker, "died", self.now);
            }
            1 => {
                self.disconnect(&worker);
                self.scheduler.lose_worker(&worker, "was cut off", self.now);
            }
            2 => self.finish_step(true),
            3 => {
                _ = self.scheduler.with_job(RUN, self.now, |job, context| job.change(version, stop, context))
            }
            4 => {
                _ = self
                    .scheduler
                    .with_job(RUN, self.now, |job, context| job.order_savepoint(path, stop, context))
            }
            5 => _ = self.scheduler.with_job(RUN, self.now, Job::cancel),
            _ => self.elect(),
        }
    }

    /// A new leader, which knows only what the ledger has: some of the last one's records may have got there.
    fn elect(&mut self) {
        (0..self.random.usize(..3)).for_each(|_| self.record());
        (self.scheduler, self.unrecorded, self.recorded, self.step) = Default::default();
        self.workers.keys().cloned().collect::<Vec<_>>().iter().for_each(|worker| self.disconnect(worker));
        let (progress, definitions) = ledger::jobs_in(&self.ledger).unwrap().remove(0);
        let version =
            |definition: &Definition| self.versions[definition.parallelism.unwrap() as usize - 1].clone();
        let versions = definitions.versions.iter().map(version).collect();
        self.scheduler.load(Job::new(progress, versions, definitions.may_revert, self.now));
    }

    fn step(&mut self, has_faults: bool) {
        match self.random.u8(..100) {
            0 if has_faults => self.strike(),
            ..15 => self.record(),
            15..30 => self.finish_step(false),
            30..40 => self.now.instant += Duration::from_millis(self.random.u64(..100)),
            40 => {
                _ = self
                    .scheduler
                    .with_job(RUN, self.now, |job, context| job.resume(job.version()?.clone(), "", context))
            }
            roll => self.move_worker(roll == 41),
        }
        self.act();
    }
}

impl Worker {
    fn obey(&mut self, directive: Directive) {
        match directive {
            Directive::Deploy(deploy) => {
                let status = AttemptStatus { attempt: deploy.attempt, ..AttemptStatus::default() };
                self.attempts.insert(deploy.attempt.unwrap().into(), status);
            }
            Directive::Trigger(trigger) => {
                let (barrier, status) = (
                    trigger.barrier.unwrap(),
                    self.attempts.get_mut(&trigger.attempt.unwrap().into()).unwrap(),
                );
                assert!(barrier.checkpoint > status.triggered, "a barrier's number did not grow");
                assert!(
                    status.drained || barrier.kind() != Kind::Last,
                    "the last barrier came before the end of input"
                );
                status.triggered = barrier.checkpoint;
                let stored =
                    Stored { attempt: trigger.attempt, checkpoint: barrier.checkpoint, states: Vec::new() };
                self.reports.push_back(Report::Stored(stored));
            }
            Directive::Commit(commit) => {
                self.attempts.get_mut(&commit.attempt.unwrap().into()).unwrap().committed = commit.checkpoint
            }
            Directive::Stop(attempt) => {
                self.attempts.remove(&attempt.into());
                self.reports.push_back(Report::Stopped(attempt));
            }
            Directive::Heard(_) | Directive::Check(_) => {}
        }
    }
}

#[test]
fn whatever_befalls_it_a_job_finishes_once_and_leaves_nothing_running() {
    let connectors = Connectors::default().with(Datagen).with(Blackhole);
    let script = Some(v1::Script { sql: SQL.to_owned(), ..v1::Script::default() });
    let version = |parallelism| {
        Version::new(Definition { script: script.clone(), parallelism: Some(parallelism) }, &connectors)
    };
    let versions: Vec<_> = (1..=4).map(version).collect();
    for seed in 0..300 {
        // Shown only if the test fails.
        println!("seed {seed}");
        let mut world = World::new(seed, &versions);
        (0..1500).for_each(|_| world.step(true));
        let is_over = |world: &World| {
            let is_quiet =
                world.workers.values().all(|worker| worker.attempts.is_empty() && worker.is_in_session);
            is_quiet && world.durable().settled && world.durable().outcome() == JobState::Finished
        };
        assert!((0..100_000).any(|_| (world.step(false), is_over(&world)).1), "{:#?}", world.durable());
        assert_eq!(world.finished_statements, [0, 1].into());
        assert!(world.scheduler.workers().iter().all(|worker| worker.free_slots == worker.slots));
    }
}
