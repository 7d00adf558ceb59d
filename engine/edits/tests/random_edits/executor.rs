//! Runs a dataflow on one thread, with its real operators, subtasks, routes and key groups.
//!
//! A round takes each node in turn through all that its inputs gave, and then through their watermark. So nothing is
//! under way between two rounds, and a checkpoint needs no barrier.

use std::collections::{BTreeMap, HashMap};

use arrow_array::BooleanArray;
use freshet_core::{Batch, Changelog, Error, Result, Subtask, Watermark};
use freshet_edits::Tables;
use freshet_operators::changelog::ChangelogSpec;
use freshet_operators::join::JoinSpec;
use freshet_operators::{AggregatePhase, AggregateSpec, Operator, OperatorSpec};
use freshet_sql::{Dataflow, Input, Node, NodeKind, Route};
use freshet_state::testing::MemoryFiles;
use freshet_state::{Changes, Keys, Scope};

use crate::input::{self, Write};
use crate::sink::SinkTable;

pub const NOW_MILLIS: i64 = 1_700_000_000_000;

/// By the names of the nodes.
#[derive(Default)]
pub struct Checkpoint {
    pub tables: BTreeMap<String, Tables>,
    pub watermarks: BTreeMap<String, Watermark>,
}

pub struct Executor<'a> {
    dataflow: &'a Dataflow,
    /// For each node, its subtasks.
    tasks: Vec<Vec<Task>>,
    /// How often each node has been given each row, by port, if it must be given no other to retract.
    ledgers: Vec<Option<Ledger>>,
    /// The sources that have no positions, so that their next round brings all the earlier ones too.
    pub new_sources: Vec<usize>,
    pub checkpoint: Checkpoint,
    pub sinks: BTreeMap<String, SinkTable>,
}

type Ledger = HashMap<(usize, Vec<u8>), usize>;

struct Task {
    operator: Option<Box<dyn Operator>>,
    watermark: Watermark,
    /// What it gave in the latest round.
    output: Vec<Batch>,
}

impl<'a> Executor<'a> {
    pub fn start(dataflow: &'a Dataflow, checkpoint: Checkpoint) -> Result<Self> {
        let ledgers = vec![None; dataflow.nodes.len()];
        let mut executor = Self {
            dataflow,
            tasks: Vec::new(),
            ledgers,
            new_sources: Vec::new(),
            checkpoint,
            sinks: BTreeMap::new(),
        };
        executor.restart()?;
        Ok(executor)
    }

    /// Builds every operator anew from the checkpoint.
    pub fn restart(&mut self) -> Result<()> {
        let restored =
            |node: &Node| restore(node, &self.checkpoint).map_err(|error| error.within(&node.label));
        self.tasks = self.dataflow.nodes.iter().map(restored).collect::<Result<_>>()?;
        Ok(())
    }

    /// From now on, fails if an operator that holds nothing yet is told to retract a row that it was never given. What
    /// the others hold cannot be told from outside, and shows in their results.
    pub fn watch_retractions(&mut self) {
        for (position, node) in self.dataflow.nodes.iter().enumerate() {
            let tables = self.checkpoint.tables.get(&node.name).into_iter().flat_map(Tables::values);
            let is_stateful =
                self.tasks[position][0].operator.as_mut().is_some_and(|it| it.state().is_some());
            if !is_stateful || tables.flatten().any(|delta| delta.rows() > 0) {
                continue;
            }
            match &node.kind {
                // These go by key, and it is their job to make do with any retraction.
                NodeKind::Operator(OperatorSpec::Changelog(
                    ChangelogSpec::Normalize(_) | ChangelogSpec::CompleteRetractions(_),
                )) => {}
                NodeKind::Operator(OperatorSpec::Aggregate(AggregateSpec {
                    phase: AggregatePhase::Global,
                    ..
                })) => node.inputs.iter().for_each(|input| self.ledgers[input.from] = Some(Ledger::new())),
                _ => self.ledgers[position] = Some(Ledger::new()),
            }
        }
    }

    pub fn run_round(&mut self, writes: &[Write], round: usize) -> Result<()> {
        self.run(writes, round, input::watermark_after(round))
    }

    /// Closes every window.
    pub fn finish(&mut self) -> Result<()> {
        self.run(&[], 0, Watermark::END)
    }

    pub fn take_checkpoint(&mut self) -> Result<()> {
        for (node, tasks) in self.dataflow.nodes.iter().zip(&mut self.tasks) {
            let watermark = tasks.iter().map(|task| task.watermark).min().unwrap();
            for state in tasks.iter_mut().filter_map(|task| task.operator.as_mut()?.state()) {
                self.checkpoint.watermarks.insert(node.name.clone(), watermark);
                let (tables, changes) = (
                    self.checkpoint.tables.entry(node.name.clone()).or_default(),
                    state.take_changes(Scope::Changed)?,
                );
                tables.retain(|name, _| changes.iter().any(|(wanted, _)| wanted == name));
                changes
                    .into_iter()
                    .for_each(|(name, changes)| tables.entry(name).or_default().extend(changes.deltas));
            }
        }
        Ok(())
    }

    fn run(&mut self, writes: &[Write], round: usize, watermark: Watermark) -> Result<()> {
        let new_sources = std::mem::take(&mut self.new_sources);
        for (position, node) in self.dataflow.nodes.iter().enumerate() {
            for subtask in subtasks(node) {
                if let (NodeKind::Source(source), Some(table)) = (&node.kind, &node.table) {
                    let task = &mut self.tasks[position][subtask.index];
                    let first = if new_sources.contains(&position) { 0 } else { round };
                    let read = |round| input::read(writes, &table.name, round, subtask, &table.columns);
                    task.output = (first..=round).map(read).collect();
                    let has_time = source.watermark.is_some() || watermark == Watermark::END;
                    task.watermark = if has_time { watermark } else { Watermark::START };
                } else {
                    self.run_task(position, subtask, round).map_err(|error| error.within(&node.label))?;
                }
            }
        }
        Ok(())
    }

    fn run_task(&mut self, position: usize, subtask: Subtask, round: usize) -> Result<()> {
        let (node, (before, own)) = (&self.dataflow.nodes[position], self.tasks.split_at_mut(position));
        let (task, mut watermark) = (&mut own[0][subtask.index], Watermark::END);
        task.output.clear();
        for Input { from, port, route } in &node.inputs {
            for (index, sender) in before[*from].iter().enumerate() {
                if *route == Route::Forward && index != subtask.index {
                    continue;
                }
                watermark = watermark.min(sender.output_watermark());
                for batch in &sender.output {
                    let Some(batch) = routed(batch, route, index, round, subtask)? else { continue };
                    if let Some(ledger) = &mut self.ledgers[position]
                        && self.dataflow.nodes[*from].changelog != Changelog::Upsert
                    {
                        note(ledger, node, *port, &batch)?;
                    }
                    match (&mut task.operator, &node.table) {
                        (Some(operator), _) => operator.push(*port, batch)?,
                        (None, Some(table)) => {
                            self.sinks.entry(table.name.clone()).or_default().write(table, &batch)?
                        }
                        (None, None) => unreachable!("a sink has a table"),
                    }
                    task.drain()?;
                }
            }
        }
        task.advance(watermark);
        task.drain()?;
        task.operator.iter_mut().for_each(|operator| operator.flush());
        task.drain()
    }
}

impl Task {
    fn advance(&mut self, watermark: Watermark) {
        if watermark > self.watermark {
            self.watermark = watermark;
            self.operator.iter_mut().for_each(|operator| operator.advance(watermark));
        }
    }

    fn drain(&mut self) -> Result<()> {
        while let Some(batch) = self.operator.as_mut().map_or(Ok(None), |operator| operator.pull())? {
            self.output.push(batch);
        }
        Ok(())
    }

    fn output_watermark(&self) -> Watermark {
        self.operator.as_ref().map_or(self.watermark, |operator| operator.output_watermark(self.watermark))
    }
}

fn subtasks(node: &Node) -> impl Iterator<Item = Subtask> {
    (0..node.parallelism).map(|index| Subtask { index, count: node.parallelism })
}

/// The tables go through files, from which each subtask reads its own key groups.
fn restore(node: &Node, checkpoint: &Checkpoint) -> Result<Vec<Task>> {
    let mut stored = Vec::new();
    for (name, deltas) in checkpoint.tables.get(&node.name).into_iter().flatten() {
        let mut files = MemoryFiles::default();
        files.append(Changes { deltas: deltas.clone(), entries: 0 })?;
        stored.push((name, files));
    }
    let task = |subtask| {
        let mut task = Task { operator: None, watermark: Watermark::START, output: Vec::new() };
        let NodeKind::Operator(spec) = &node.kind else { return Ok(task) };
        let operator = task.operator.insert(spec.build(subtask)?);
        if let Some(state) = operator.state() {
            for (name, files) in &stored {
                files.read(subtask)?.iter().try_for_each(|delta| state.restore(name, delta))?;
            }
            state.finish_restore()?;
        }
        operator.tick(NOW_MILLIS);
        task.advance(checkpoint.watermarks.get(&node.name).copied().unwrap_or(Watermark::START));
        Ok(task)
    };
    subtasks(node).map(task).collect()
}

/// Those of a sender's rows that go to the `receiver`, if any do.
fn routed(
    batch: &Batch,
    route: &Route,
    sender: usize,
    round: usize,
    receiver: Subtask,
) -> Result<Option<Batch>> {
    let is_own = |turn: usize| turn % receiver.count == receiver.index;
    let own = match route {
        Route::Forward => Some(batch.clone()),
        Route::Pinned => is_own(sender).then(|| batch.clone()),
        Route::Rebalance => is_own(sender + round).then(|| batch.clone()),
        Route::ByBucket => unreachable!("the memory connector has no buckets"),
        Route::ByKey(columns) => {
            let keys = encoded(&batch.project(columns));
            let owns = |row| Some(keys.group(row).owner(receiver.count) == receiver.index);
            Some(batch.filter(&(0..batch.rows()).map(owns).collect::<BooleanArray>())?)
        }
    };
    Ok(own.filter(|batch| !batch.is_empty()))
}

fn note(ledger: &mut Ledger, node: &Node, port: usize, batch: &Batch) -> Result<()> {
    let join_keys = match &node.kind {
        NodeKind::Operator(OperatorSpec::Join(JoinSpec::Streams(join))) => {
            &[&join.left, &join.right][port].keys[..]
        }
        _ => &[],
    };
    // A join has no need to keep a row that can match nothing, so it may have had one though it holds none.
    let can_match = |(row, _): &(usize, _)| join_keys.iter().all(|&key| batch.column(key).is_valid(*row));
    let rows = encoded(batch);
    for (row, kind) in batch.kinds().enumerate().filter(can_match) {
        let count = ledger.entry((port, rows.get(row).to_vec())).or_default();
        *count = count
            .checked_add_signed(if kind.is_retraction() { -1 } else { 1 })
            .ok_or_else(|| Error::internal("it is told to retract a row that it has never been given"))?;
    }
    Ok(())
}

fn encoded(batch: &Batch) -> Keys {
    let mut keys = Keys::default();
    keys.encode(batch.columns(), batch.rows());
    keys
}
