//! Gives each operator its subtasks, and each edge its route.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use freshet_core::connector::{self, PartitionFilter};
use freshet_core::settings::{PARALLELISM, SOURCE_IDLE_TIMEOUT};
use freshet_core::{Changelog, Error, Result, Settings};
use freshet_functions::{Builder, Expr};
use freshet_operators::{AggregateSpec, CalcSpec, OperatorSpec, Phase};

use super::explain::{self, Details};
use super::names::state_names;
use super::values::Values;
use super::{Input, Node, NodeKind, Route, SourceNode};
use crate::errors::too_deep;
use crate::limits;
use crate::logical::{Aggregate, Calc, Graph, Op, Rel, RelId, Scan, SinkTable};
use crate::optimize::partition_filter;

/// A calculation with this many calls for each row takes longer than handing the row to another subtask.
const CALLS_WORTH_A_REBALANCE: usize = 8;

/// A node, and the logical node whose rows it gives.
#[derive(Clone, Copy)]
struct Stream {
    node: usize,
    rel: RelId,
}

struct Lowering<'a> {
    graph: &'a Graph,
    builder: Builder,
    idle_timeout: Option<std::time::Duration>,
    parallelism: usize,
    names: Vec<String>,
    consumers: Vec<Vec<RelId>>,
    /// A union has no node of its own: it is the streams of its branches.
    streams: Vec<Vec<Stream>>,
    nodes: Vec<Node>,
    details: Vec<Details>,
}

/// The nodes, and what `explain` says of each.
pub fn lower(graph: &Graph, settings: &Settings) -> Result<(Vec<Node>, Vec<Details>)> {
    let mut lowering = Lowering {
        graph,
        builder: Builder::new(settings),
        idle_timeout: Some(settings.get(&SOURCE_IDLE_TIMEOUT)).filter(|timeout| !timeout.is_zero()),
        parallelism: checked_parallelism(settings.get(&PARALLELISM).get())?,
        names: state_names(graph),
        consumers: graph.consumers(),
        streams: vec![Vec::new(); graph.len()],
        nodes: Vec::new(),
        details: Vec::new(),
    };
    for (id, rel) in graph.live() {
        if rel.height > limits::DATAFLOW_HEIGHT {
            return Err(too_deep("the plan", limits::DATAFLOW_HEIGHT));
        }
        let inputs: Vec<_> = rel.inputs.iter().flat_map(|&input| &lowering.streams[input]).copied().collect();
        // Streams are joined before they are shared, or unions of unions would multiply them.
        if changes_nothing(graph, rel) && (inputs.len() == 1 || lowering.consumers[id].len() == 1) {
            lowering.streams[id] = inputs;
            continue;
        }
        let node = match &rel.op {
            Op::Union => lowering.calc(id, &Calc { filter: None, outputs: rel.pass_all() }, &inputs),
            Op::Scan(scan) => lowering.scan(id, scan)?,
            Op::Values(rows, _) => {
                let source = SourceNode { source: Arc::new(Values(rows.clone())), watermark: None, idle_timeout: None };
                lowering.add(id, NodeKind::Source(source), 1, Vec::new())
            }
            Op::Calc(calc) => lowering.calc(id, calc, &inputs),
            Op::Aggregate(aggregate) => lowering.aggregate(id, aggregate, &inputs),
            Op::Sink(table) => lowering.sink(id, table, &inputs)?,
        };
        lowering.streams[id] = vec![Stream { node, rel: id }];
    }
    Ok((lowering.nodes, lowering.details))
}

pub fn checked_parallelism(parallelism: usize) -> Result<usize> {
    if (1..=limits::PARALLELISM).contains(&parallelism) {
        return Ok(parallelism);
    }
    Err(Error::user(format!("parallelism must be from 1 to {}, not {parallelism}", limits::PARALLELISM)))
}

impl Lowering<'_> {
    fn add(&mut self, id: RelId, kind: NodeKind, parallelism: usize, inputs: Vec<Input>) -> usize {
        let (label, details) = explain::describe(self.graph, id, &kind);
        let name = match &kind {
            NodeKind::Operator(OperatorSpec::Aggregate(AggregateSpec { phase: Phase::Partial, .. })) => {
                format!("partial-{}-{}", self.nodes.len(), self.names[id])
            }
            _ => self.names[id].clone(),
        };
        self.nodes.push(Node { name, label, kind, parallelism, inputs });
        self.details.push(details);
        self.nodes.len() - 1
    }

    fn scan(&mut self, id: RelId, scan: &Scan) -> Result<usize> {
        let consumers: Vec<&Rel> = self.consumers[id].iter().map(|&consumer| &self.graph[consumer]).collect();
        let wanted = partition_filter(scan, &consumers, &self.builder)?;
        let request = connector::Scan {
            columns: scan.columns.iter().map(|&index| scan.table.columns[index].0).collect(),
            partition_filter: wanted.clone().map(|condition| -> PartitionFilter {
                Arc::new(move |partitions| Ok(condition.evaluate(partitions)?.as_boolean().clone()))
            }),
        };
        let source = scan.table.connector.source(request)?;
        let parallelism = if source.is_ordered() { 1 } else { self.parallelism };
        let node = self.add(
            id,
            NodeKind::Source(SourceNode { source, watermark: scan.watermark.clone(), idle_timeout: self.idle_timeout }),
            parallelism,
            Vec::new(),
        );
        self.details[node].extend(wanted.map(|condition| explain::partitions(scan, &condition)));
        Ok(node)
    }

    fn calc(&mut self, id: RelId, calc: &Calc, inputs: &[Stream]) -> usize {
        let is_costly = calc.exprs().map(calls).sum::<usize>() >= CALLS_WORTH_A_REBALANCE;
        let is_lone_reader = |stream: &Stream| {
            let rel = &self.graph[stream.rel];
            matches!(&rel.op, Op::Scan(scan) if scan.table.primary_key.is_empty())
                && rel.facts.changelog == Changelog::InsertOnly
        };
        let parallelism = if is_costly && inputs.iter().all(is_lone_reader) {
            self.parallelism
        } else {
            self.widest(inputs)
        };
        let projections = calc.outputs.iter().map(|output| output.expr.clone()).collect();
        let spec = OperatorSpec::Calc(CalcSpec { filter: calc.filter.clone(), projections });
        self.add(id, NodeKind::Operator(spec), parallelism, self.connect(inputs, parallelism, &[]))
    }

    fn aggregate(&mut self, id: RelId, aggregate: &Aggregate, inputs: &[Stream]) -> usize {
        let input = &self.graph[self.graph[id].inputs[0]];
        let spec = AggregateSpec {
            input: input.columns.iter().map(|column| column.ty.clone()).collect(),
            changelog: input.facts.changelog,
            keys: aggregate.keys.clone(),
            calls: aggregate.calls.iter().map(|(call, _)| call.clone()).collect(),
            window_time: aggregate.window_time,
            phase: Phase::Whole,
            ttl: None,
        };
        let in_phase =
            |phase| NodeKind::Operator(OperatorSpec::Aggregate(AggregateSpec { phase, ..spec.clone() }));
        let parallelism = if spec.keys.is_empty() { 1 } else { self.parallelism };
        if !spec.can_split() || parallelism.max(self.widest(inputs)) == 1 {
            return self.add(
                id,
                in_phase(Phase::Whole),
                parallelism,
                self.connect(inputs, parallelism, &spec.keys),
            );
        }
        let mut partials = Vec::new();
        for stream in inputs {
            let width = self.nodes[stream.node].parallelism;
            let node = self.add(id, in_phase(Phase::Partial), width, self.connect(&[*stream], width, &[]));
            partials.push(Stream { node, rel: id });
        }
        let keys: Vec<_> = (0..spec.keys.len()).collect();
        self.add(id, in_phase(Phase::Final), parallelism, self.connect(&partials, parallelism, &keys))
    }

    fn sink(&mut self, id: RelId, table: &SinkTable, inputs: &[Stream]) -> Result<usize> {
        let parallelism = table.sink.parallelism().map_or(Ok(self.widest(inputs)), checked_parallelism)?;
        let facts = &self.graph[self.graph[id].inputs[0]].facts;
        let keeps_subtasks = inputs.iter().all(|stream| self.nodes[stream.node].parallelism == parallelism);
        let is_keyed_alike =
            facts.key.as_ref().is_some_and(|key| key.iter().all(|column| table.primary_key.contains(column)));
        // Changes to one of the table's keys must meet in one writer.
        let mut shuffle_by = table.sink.shuffle_by();
        if shuffle_by.is_empty()
            && !(keeps_subtasks && (is_keyed_alike || facts.changelog == Changelog::InsertOnly))
        {
            shuffle_by.clone_from(&table.primary_key);
        }
        Ok(self.add(
            id,
            NodeKind::Sink(table.sink.clone()),
            parallelism,
            self.connect(inputs, parallelism, &shuffle_by),
        ))
    }

    fn widest(&self, inputs: &[Stream]) -> usize {
        inputs.iter().map(|stream| self.nodes[stream.node].parallelism).max().unwrap_or(1)
    }

    /// Routes the streams to a node that needs its rows placed by `keys`, or anywhere if there are none.
    fn connect(&self, streams: &[Stream], parallelism: usize, keys: &[usize]) -> Vec<Input> {
        let route = |stream: &Stream| {
            let rel = &self.graph[stream.rel];
            match (&rel.facts.key, rel.facts.changelog) {
                _ if parallelism > 1 && !keys.is_empty() => Route::ByKey(keys.to_vec()),
                _ if self.nodes[stream.node].parallelism == parallelism => Route::Forward,
                _ if parallelism == 1 => Route::Rebalance,
                (Some(key), _) => Route::ByKey(key.clone()),
                (None, Changelog::InsertOnly) => Route::Rebalance,
                // A retraction equals the row that it takes back, so it follows it.
                (None, _) => Route::ByKey((0..rel.columns.len()).collect()),
            }
        };
        streams.iter().map(|stream| Input { from: stream.node, port: 0, route: route(stream) }).collect()
    }
}

/// True of a union, and of a projection that only marks a time attribute.
fn changes_nothing(graph: &Graph, rel: &Rel) -> bool {
    match &rel.op {
        Op::Calc(calc) => {
            calc.picks().is_some_and(|picks| picks.into_iter().eq(0..graph[rel.inputs[0]].columns.len()))
        }
        op => matches!(op, Op::Union),
    }
}

fn calls(expr: &Expr) -> usize {
    expr.as_call().map_or(0, |(_, args)| 1 + args.iter().map(calls).sum::<usize>())
}
