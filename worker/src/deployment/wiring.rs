//! Turns a dataflow into this worker's tasks, and joins them by channels to each other and to other workers'.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_core::{Error, Result, Subtask};
use freshet_operators::OperatorSpec;
use freshet_proto::internal::{Barrier, Deploy, Placement};
use freshet_proto::transport::Connection;
use freshet_sql::{Dataflow, Input, Node, NodeKind, Plan, Route};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::restore::{Blueprint, Feed, StageBlueprint};
use crate::Worker;
use crate::exchange::{Channel, Destination, Inbox, InboxSender, Outbox};
use crate::metrics::{Figures, Meter};
use crate::task::{Context, Pace, Target, Uncommitted};

/// The ends of the tasks that their deployment holds.
pub struct Wired {
    pub task_count: usize,
    pub sources: Vec<mpsc::UnboundedSender<Barrier>>,
    pub uncommitted: Vec<Uncommitted>,
    pub figures: Figures,
}

pub fn start(
    worker: &Worker,
    plan: Plan,
    deploy: Deploy,
    context: Context,
    tasks: &mut JoinSet<Result<()>>,
) -> Result<Wired> {
    let dataflow = plan.statements.into_iter().nth(deploy.statement as usize);
    let dataflow = Arc::new(dataflow.ok_or_else(|| Error::internal("the script has no such statement"))?);
    let figures = Figures { dataflow: dataflow.clone(), meters: vec![Vec::new(); dataflow.nodes.len()] };
    let mut wiring = Wiring {
        worker,
        dataflow: &dataflow,
        placements: &deploy.placements,
        context: &context,
        inboxes: HashMap::new(),
        connections: HashMap::new(),
        wired: Wired { task_count: 0, sources: Vec::new(), uncommitted: Vec::new(), figures },
        tasks,
    };

    // Every inbox must be there before any channel is led to it.
    let mut heads = Vec::new();
    for chain in dataflow.chains() {
        let count = dataflow.nodes[chain[0]].parallelism;
        for index in (0..count).filter(|&index| deploy.placements[index].worker == worker.id) {
            heads.push((wiring.feed(chain[0], index), chain.clone(), Subtask { index, count }));
        }
    }
    let mut blueprints = Vec::new();
    let states = Arc::new(deploy.states);
    for (feed, chain, subtask) in heads {
        let (stages, outboxes) = wiring.chain(&chain, subtask.index)?;
        blueprints.push((
            Blueprint { dataflow: dataflow.clone(), subtask, stages, states: states.clone() },
            feed,
            outboxes,
        ));
    }
    let mut wired = wiring.wired;
    let mut paces = paces(&wired.figures);
    wired.task_count = blueprints.len();
    for (blueprint, mut feed, outboxes) in blueprints {
        if let Feed::Source(_, pace) = &mut feed {
            *pace = paces[blueprint.stages[0].node].pop();
        }
        tasks.spawn(blueprint.run(feed, outboxes, context.clone()));
    }
    for (node, _) in dataflow.nodes.iter().zip(&wired.figures.meters).filter(|(_, meters)| !meters.is_empty())
    {
        let label = node.label.clone();
        tasks.spawn(serve(node, context.clone()).map_err(|error| error.within(label)));
    }
    Ok(wired)
}

/// What a node's connector does beside its subtasks.
fn serve(node: &Node, context: Context) -> BoxFuture<'static, Result<()>> {
    match &node.kind {
        NodeKind::Sink(sink) => {
            let sink = sink.clone();
            async move { context.guard(&*sink, sink.serve()).await }.boxed()
        }
        NodeKind::Operator(OperatorSpec::Lookup(join)) => {
            let (table, claim) = (join.table.clone(), context.memory.claim(&node.label));
            async move {
                table.serve(&|bytes| claim.set(bytes)).await?;
                // A cache that is never reloaded still holds its memory.
                std::future::pending().await
            }
            .boxed()
        }
        _ => async { Ok(()) }.boxed(),
    }
}

/// By node: a pace for each of its readers here, if it has event time. Sources whose rows meet are one group.
fn paces(Figures { dataflow, meters }: &Figures) -> Vec<Vec<Pace>> {
    let mut groups: Vec<_> = (0..meters.len()).collect();
    for (position, node) in dataflow.nodes.iter().enumerate() {
        let joined: Vec<_> = node.inputs.iter().map(|input| groups[input.from]).collect();
        groups.iter_mut().filter(|group| joined.contains(group)).for_each(|group| *group = position);
    }
    let readers = |node: usize| match &dataflow.nodes[node].kind {
        NodeKind::Source(source) if source.watermark.is_some() => meters[node].len(),
        _ => 0,
    };
    let mut by_group = HashMap::new();
    let take_own = |node: usize| {
        let paces = by_group.entry(groups[node]).or_insert_with(|| {
            let members = || (0..groups.len()).filter(|&other| groups[other] == groups[node]);
            Pace::group(
                members().map(readers).sum(),
                members().flat_map(|member| meters[member].clone()).collect(),
            )
        });
        paces.split_off(paces.len() - readers(node))
    };
    (0..groups.len()).map(take_own).collect()
}

struct Wiring<'a> {
    worker: &'a Worker,
    dataflow: &'a Dataflow,
    placements: &'a [Placement],
    context: &'a Context,
    inboxes: HashMap<Destination, InboxSender>,
    connections: HashMap<&'a str, Connection>,
    wired: Wired,
    tasks: &'a mut JoinSet<Result<()>>,
}

impl Wiring<'_> {
    /// How many channels one of a node's inputs has, at each of its subtasks.
    fn width(&self, input: &Input) -> usize {
        if input.route == Route::Forward { 1 } else { self.dataflow.nodes[input.from].parallelism }
    }

    fn feed(&mut self, node: usize, subtask: usize) -> Feed {
        let inputs = &self.dataflow.nodes[node].inputs;
        if inputs.is_empty() {
            let (sender, barriers) = mpsc::unbounded_channel();
            self.wired.sources.push(sender);
            return Feed::Source(barriers, None);
        }
        let ports: Vec<_> = inputs.iter().flat_map(|input| vec![input.port; self.width(input)]).collect();
        let destination = Destination { attempt: self.context.attempt, node, subtask };
        let (channels, (sender, inbox)) = (ports.len(), Inbox::new(ports));
        self.worker.exchange.register(destination, sender.clone(), channels);
        self.inboxes.insert(destination, sender);
        Feed::Inbox(inbox)
    }

    fn chain(&mut self, chain: &[usize], subtask: usize) -> Result<(Vec<StageBlueprint>, Vec<Outbox>)> {
        let (mut stages, mut outboxes) = (Vec::new(), Vec::new());
        for &node in chain {
            let mut targets = Vec::new();
            for (to, next) in self.dataflow.nodes.iter().enumerate() {
                for position in (0..next.inputs.len()).filter(|&position| next.inputs[position].from == node)
                {
                    targets.push(match chain.iter().position(|&member| member == to) {
                        Some(stage) => Target::Stage(stage),
                        None => {
                            outboxes.push(self.outbox(subtask, to, position)?);
                            Target::Outbox(outboxes.len() - 1)
                        }
                    });
                }
            }
            let uncommitted = Uncommitted::new(self.dataflow.nodes[node].label.clone(), self.context.clone());
            let meter = Meter::default();
            self.wired.uncommitted.push(uncommitted.clone());
            self.wired.figures.meters[node].push(meter.clone());
            stages.push(StageBlueprint { node, targets, meter, uncommitted });
        }
        Ok((stages, outboxes))
    }

    /// The outbox by which subtask `from` feeds the input of `node` at `position`.
    fn outbox(&mut self, from: usize, node: usize, position: usize) -> Result<Outbox> {
        let next = &self.dataflow.nodes[node];
        let channels = next.inputs.iter().map(|input| self.width(input)).sum();
        let first: usize = next.inputs[..position].iter().map(|input| self.width(input)).sum();
        let route = next.inputs[position].route.clone();
        let (receivers, channel) = match route {
            Route::Forward => (from..from + 1, first),
            _ => (0..next.parallelism, first + from),
        };
        let attempt = self.context.attempt;
        let open = |subtask| self.channel(Destination { attempt, node, subtask }, channel, channels);
        Ok(Outbox::new(route, from, receivers.map(open).collect::<Result<_>>()?))
    }

    fn channel(&mut self, to: Destination, channel: usize, channels: usize) -> Result<Channel> {
        if let Some(inbox) = self.inboxes.get(&to) {
            return Ok(Channel::local(inbox.clone(), channel, channels));
        }
        let address = self.placements[to.subtask].address.as_str();
        if !self.connections.contains_key(address) {
            self.connections.insert(address, self.worker.exchange.connect(address)?);
        }
        let line = (address, self.connections[address].clone());
        let (sender, broken) = self.worker.exchange.open(line, to, (channel, channels));
        self.tasks.spawn(broken.map(Err));
        Ok(sender)
    }
}
