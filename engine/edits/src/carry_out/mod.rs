//! Does what the judgement has decided, to tables that are all in memory.

mod convert;
mod difference;
mod replay;

use std::collections::{BTreeMap, BTreeSet};

use freshet_core::{Batch, Error, Result, Subtask};
use freshet_operators::changelog::history_from_midway;
use freshet_state::{Delta, Scope};

use self::replay::{Replay, pass_through};
use crate::Edit;
use crate::description::{Description, Step, Work};
use crate::judge::{Action, Decision, Refill};

/// A node's keyed state over all its subtasks. Each table's deltas are in the order in which they were taken.
pub type Tables = BTreeMap<String, Vec<Delta>>;

pub struct Migrated {
    /// By new node, for each stateful operator and for each source that goes on.
    pub states: BTreeMap<String, Carried>,
    /// By new sink, the changes that it must write before any others.
    pub differences: BTreeMap<String, Vec<Batch>>,
}

#[derive(Default)]
pub struct Carried {
    /// The old node whose time and positions it goes on from.
    pub from: Option<String>,
    /// Absent if that node's tables serve as they are.
    pub tables: Option<Tables>,
    /// Whether its keys are now in other key groups.
    pub has_new_keys: bool,
    /// Whether rows now reach it from a new place, so that its input has not ended even if it had before.
    pub has_new_input: bool,
}

impl Edit {
    /// The old nodes whose tables [`Self::carry_out`] reads.
    pub fn tables_needed(&self) -> BTreeSet<&str> {
        let (mut new_steps, mut old_steps) = (BTreeSet::new(), BTreeSet::new());
        for (position, (step, decision)) in self.new.steps.iter().zip(&self.decisions).enumerate().rev() {
            let (old, is_replayed) =
                (decision.fit.as_ref().map(|fit| fit.old), new_steps.contains(&position));
            match &decision.action {
                Action::Convert(conversion) => {
                    old_steps.extend(old.filter(|_| is_replayed || !conversion.changes_nothing))
                }
                Action::Rebuild(refills) => {
                    for (input, refill) in step.inputs.iter().zip(refills) {
                        match refill {
                            Refill::Upstream(feeds) => {
                                new_steps.extend(feeds.iter().map(|&at| input.feeds[at].from))
                            }
                            Refill::Own(_) => old_steps.extend(old),
                        }
                    }
                }
                Action::Tell(difference) => {
                    new_steps.extend(difference.feeds.iter().map(|&at| step.inputs[0].feeds[at].from));
                    let old_sink = difference.old.map(|old| &self.old.steps[old].inputs[0]);
                    old_steps.extend(
                        old_sink
                            .iter()
                            .flat_map(|old| difference.old_feeds.iter().map(|&at| old.feeds[at].from)),
                    );
                }
                _ if is_replayed && !step.is_stateful() => {
                    new_steps.extend(step.feeds().map(|feed| feed.from))
                }
                Action::Start | Action::Continue => {}
            }
        }
        for (position, step) in self.old.steps.iter().enumerate().rev() {
            if old_steps.contains(&position) && !step.is_stateful() {
                old_steps.extend(step.feeds().map(|feed| feed.from));
            }
        }
        let steps = self.old.steps.iter().enumerate();
        let needed =
            steps.filter(|(at, step)| old_steps.contains(at) || matches!(step.work, Work::Lookup { .. }));
        needed.map(|(_, step)| step.node.as_str()).collect()
    }

    /// `stored` has the tables of [`Self::tables_needed`], by old node. `now_millis` begins the TTL of rebuilt state.
    ///
    /// Whether a lookup has rows waiting shows only here. If they cannot go on, it fails unless it `may_drop` them.
    pub fn carry_out(
        &self,
        stored: &BTreeMap<String, Tables>,
        now_millis: i64,
        may_drop: bool,
    ) -> Result<Migrated> {
        let old_tables =
            self.old.steps.iter().map(|step| stored.get(&step.node).cloned().unwrap_or_default());
        let old = Replay { plan: &self.old, tables: old_tables.collect(), now_millis };
        let mut new = Replay { plan: &self.new, tables: Vec::new(), now_millis };
        let (mut states, mut differences) = (BTreeMap::new(), BTreeMap::new());
        let mut waiting = convert::waiting_rows(&old)?;
        for (step, decision) in self.new.steps.iter().zip(&self.decisions) {
            let within = |error: Error| error.within(&step.label);
            let carried = carry(step, decision, &old, &new, &mut waiting).map_err(within)?;
            let unchanged = || decision.fit.as_ref().map(|fit| old.tables[fit.old].clone());
            new.tables.push(
                carried.as_ref().and_then(|each| each.tables.clone().or_else(unchanged)).unwrap_or_default(),
            );
            states.extend(carried.map(|carried| (step.node.clone(), carried)));
            if let Action::Tell(told) = &decision.action {
                let changes = difference::compute(step, told, &old, &new).map_err(within)?;
                differences.extend((!changes.is_empty()).then(|| (step.node.clone(), changes)));
            }
        }
        match waiting.iter().find(|(_, rows)| !rows.is_carried && !may_drop) {
            Some((&lookup, _)) => Err(rows_are_waiting(&self.old, lookup)),
            None => Ok(Migrated { states, differences }),
        }
    }
}

fn carry(
    step: &Step,
    decision: &Decision,
    old: &Replay,
    new: &Replay,
    waiting: &mut convert::Waiting,
) -> Result<Option<Carried>> {
    let old_step = decision.fit.as_ref().map(|fit| &old.plan.steps[fit.old]);
    let from = old_step.map(|old| old.node.clone());
    let own = |tables| Some(Carried { tables: Some(tables), ..Carried::default() });
    Ok(match (&decision.action, &decision.fit, &step.work) {
        (Action::Continue, _, Work::Source { .. }) => Some(Carried { from, ..Carried::default() }),
        (Action::Continue, Some(fit), Work::Lookup { .. }) => own(convert::backlog(step, fit, old, waiting)?),
        (Action::Convert(conversion), Some(fit), _) => {
            let tables = (!conversion.changes_nothing)
                .then(|| convert::tables(step, fit, conversion, old, new))
                .transpose()?;
            Some(Carried {
                from,
                tables,
                has_new_keys: conversion.has_new_keys,
                has_new_input: decision.has_new_input,
            })
        }
        (Action::Rebuild(refills), ..) => own(rebuild(step, decision, refills, old, new)?),
        (Action::Start, _, Work::Complete) if decision.is_late => {
            let (name, changes) = history_from_midway()?;
            own([(name, changes.deltas)].into())
        }
        _ if step.is_stateful() => own(Tables::new()),
        _ => None,
    })
}

/// What the operator gives on the way is discarded: those after it learn its result from its state.
fn rebuild(
    step: &Step,
    decision: &Decision,
    refills: &[Refill],
    old: &Replay,
    new: &Replay,
) -> Result<Tables> {
    let mut operator = new.spec(step)?.build(Subtask::ONLY)?;
    operator.tick(new.now_millis);
    for (port, (input, refill)) in step.inputs.iter().zip(refills).enumerate() {
        let push = &mut |batch| pass_through(&mut *operator, port, batch, &mut |_| Ok(()));
        match (refill, &decision.fit) {
            (Refill::Upstream(feeds), _) => {
                feeds.iter().try_for_each(|&at| new.feed(&input.feeds[at], push))?
            }
            (Refill::Own(filters), Some(fit)) => {
                let (port, filters) = (&fit.ports[port], new.exprs(step, filters)?);
                let kinds = old.plan.steps[fit.old].inputs[port.old_port].kinds();
                let columns: Vec<_> = port.columns.iter().map(|old| old.first().copied()).collect();
                old.stored_input(fit.old, port.old_port, &mut |rows| {
                    push(replay::filtered(convert::rows(&rows, &kinds, &columns, &input.kinds())?, &filters)?)
                })?;
            }
            (Refill::Own(_), None) => unreachable!("only an old operator has rows of its own"),
        }
    }
    let tables =
        operator.state().map(|state| state.take_changes(Scope::Changed)).transpose()?.unwrap_or_default();
    Ok(tables.into_iter().map(|(name, changes)| (name, changes.deltas)).collect())
}

fn rows_are_waiting(old: &Description, lookup: usize) -> Error {
    Error::user(format!(
        "the checkpoint has rows that wait for {}, and the edit would lose them",
        old.steps[lookup].label
    ))
    .with_hint("resume the old SQL and edit the job while it runs, or let the rows go with --drop-state")
}
