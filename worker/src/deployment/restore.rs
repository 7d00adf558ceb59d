//! Brings a task to life from a checkpoint. A first start is a restore too: the coordinator supplies the splits.

use std::sync::Arc;

use freshet_core::{Batch, Error, Result, Subtask, Watermark};
use freshet_job::{keyed_states, read_difference, read_positions, states_of};
use freshet_operators::tiered::{Host, TieredOperator};
use freshet_proto::internal::{Barrier, KeyedState, SubtaskState};
use freshet_sql::{Dataflow, Node, NodeKind};
use tokio::sync::mpsc;

use super::keyed_restore;
use super::stored_time::{restored_watermark, shares_inputs};
use crate::exchange::{EnumeratorLink, Inbox, Outbox};
use crate::metrics::Meter;
use crate::task::{
    self, AlignedReader, Chain, Context, Prefix, ReaderLinks, SourceReader, Stage, StageBudget, StageKind,
    Target, TaskInput, Uncommitted, Writer,
};

/// A task that is wired but has done no I/O yet.
pub struct TaskDescriptor {
    pub dataflow: Arc<Dataflow>,
    pub subtask: Subtask,
    pub stages: Vec<StageDescriptor>,
    pub states: Arc<Vec<SubtaskState>>,
}

pub struct StageDescriptor {
    pub node: usize,
    pub targets: Vec<Target>,
    pub meter: Meter,
    pub uncommitted: Uncommitted,
}

pub enum InputDescriptor {
    Source(mpsc::UnboundedReceiver<Barrier>, Option<AlignedReader>, Option<EnumeratorLink>),
    Inbox(Inbox),
}

impl TaskDescriptor {
    pub async fn run(self, feed: InputDescriptor, outboxes: Vec<Outbox>, context: Context) -> Result<()> {
        let mut stages = Vec::new();
        for stage in &self.stages {
            let node = &self.dataflow.nodes[stage.node];
            stages.push(self.stage(node, stage, &context).await.map_err(|error| error.within(&node.label))?);
        }
        let head = self.head(feed, &context).await.map_err(|error| error.within(&stages[0].label))?;
        let nodes: Vec<_> = self.stages.iter().map(|stage| stage.node).collect();
        let prefix = Prefix::of_chain(&self.dataflow, &nodes)?;
        drop(self);
        task::run(head, Chain::new(stages, prefix, outboxes), context).await
    }

    async fn head(&self, feed: InputDescriptor, context: &Context) -> Result<TaskInput> {
        let node = &self.dataflow.nodes[self.stages[0].node];
        let (barriers, alignment, enumerator, source) = match (feed, &node.kind) {
            (InputDescriptor::Inbox(inbox), _) => return Ok(TaskInput::Inbox(inbox)),
            (InputDescriptor::Source(barriers, alignment, enumerator), NodeKind::Source(source)) => {
                (barriers, alignment, enumerator, source)
            }
            (InputDescriptor::Source(..), _) => return Err(Error::internal("it has no input")),
        };
        let stored = read_positions(states_of(&self.states, &node.name).collect(), &context.folder).await?;
        let StageDescriptor { meter, uncommitted, .. } = &self.stages[0];
        let rows_per_second = source.rows_per_second;
        let has_difference = |node: &Node| {
            matches!(node.kind, NodeKind::Sink(_)) && !keyed_states(&self.states, &node.name).is_empty()
        };
        let waits_for_commit = self.dataflow.nodes.iter().any(has_difference);
        let (meter, uncommitted) = (meter.clone(), uncommitted.clone());
        let links = ReaderLinks {
            barriers,
            enumerator,
            alignment,
            rows_per_second,
            waits_for_commit,
            meter,
            uncommitted,
        };
        Ok(TaskInput::Source(Box::new(SourceReader::open(node, source, stored, self.subtask, links).await?)))
    }

    /// After a checkpoint of 0.1.0, which may lack an operator: whether all that follows a node keeps its state, and so has had rows from before the checkpoint.
    fn is_under_way_after(&self, node: usize) -> Result<bool> {
        let mut reached = vec![node];
        for (position, next) in self.dataflow.nodes.iter().enumerate() {
            if let NodeKind::Operator(spec) = &next.kind
                && next.inputs.iter().any(|input| reached.contains(&input.from))
            {
                reached.push(position);
                if keyed_states(&self.states, &next.name).is_empty()
                    && spec.build(self.subtask)?.state().is_some()
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// This subtask's share of the changes that take a sink from the result before an edit to the result after it.
    ///
    /// Subtask 0 writes them all, except that a bucket is only ever written by its own subtask. Later changes to the same
    /// rows cannot overtake them, because the sources wait until they are committed.
    async fn own_difference(
        &self,
        node: &Node,
        keyed: &[&KeyedState],
        context: &Context,
    ) -> Result<Vec<Batch>> {
        let (Subtask { index, count }, assigner) = (self.subtask, node.kind.bucket_assigner());
        if assigner.is_none() && index > 0 {
            return Ok(Vec::new());
        }
        let mut difference = read_difference(node, keyed, &context.folder).await?;
        if let Some(assigner) = assigner {
            for changes in &mut difference {
                let is_own = assigner.subtasks(changes, count)?.into_iter().map(|owner| Some(owner == index));
                *changes = changes.filter(&is_own.collect())?;
            }
            difference.retain(|changes| !changes.is_empty());
        }
        Ok(difference)
    }

    async fn stage(&self, node: &Node, blueprint: &StageDescriptor, context: &Context) -> Result<Stage> {
        let keyed = keyed_states(&self.states, &node.name);
        let kind = match &node.kind {
            NodeKind::Sink(sink) => {
                let uncommitted = blueprint.uncommitted.clone();
                let mut writer = Writer::open(
                    sink.clone(),
                    self.subtask,
                    node.label.clone(),
                    uncommitted,
                    context.clone(),
                )
                .await?;
                for changes in self.own_difference(node, &keyed, context).await? {
                    blueprint.meter.counts().rows_in += changes.rows() as u64;
                    writer.write_difference(changes).await?;
                }
                StageKind::Sink(Box::new(writer))
            }
            NodeKind::Operator(spec) => {
                let mut operator = spec.build(self.subtask)?;
                match operator.state() {
                    Some(state) => {
                        if context.restored.0 > 0
                            && keyed.is_empty()
                            && self.is_under_way_after(blueprint.node)?
                        {
                            state.join_late();
                        }
                        let claim = Arc::new(context.memory.claim(&node.label));
                        let budget = StageBudget { claim: claim.clone(), meter: blueprint.meter.clone() };
                        let host = Host { disk: context.disk.clone(), budget: Box::new(budget) };
                        let now_millis = jiff::Timestamp::now().as_millisecond();
                        let mut tiered = TieredOperator::new(operator, spec, self.subtask, host, now_millis);
                        let files =
                            keyed_restore::restore(&mut tiered, &keyed, self.subtask, &claim, context)
                                .await?;
                        StageKind::Keyed { operator: Box::new(tiered), files, disk: context.disk.clone() }
                    }
                    None => StageKind::Stateless(operator),
                }
            }
            NodeKind::Source(_) => StageKind::Source,
        };
        let late_rows = keyed.iter().map(|state| state.late_rows).sum();
        Ok(Stage {
            name: node.name.clone(),
            label: node.label.clone(),
            kind,
            targets: blueprint.targets.clone(),
            meter: blueprint.meter.clone(),
            offered: restored_watermark(node, &keyed, self.subtask),
            shares_inputs: shares_inputs(node),
            watermark: Watermark::START,
            restored_late_rows: if self.subtask.index == 0 { late_rows } else { 0 },
        })
    }
}
