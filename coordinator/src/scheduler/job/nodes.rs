//! A dataflow's nodes as users see them, with the workers' figures put together.

use std::collections::BTreeMap;
use std::iter::Sum;

use freshet_core::Watermark;
use freshet_proto::internal::gauge::Value;
use freshet_proto::internal::{AttemptStatus, NodeMetrics};
use freshet_proto::v1::{Node, Subtask};
use freshet_sql::{Dataflow, NodeKind, Route};

/// What sources give and sinks take.
#[derive(Clone, Copy, Default)]
pub struct Throughput<T> {
    pub read: T,
    pub written: T,
}

impl<T: Sum> Throughput<T> {
    fn of(nodes: &[Node], given: fn(&Node) -> T, taken: fn(&Node) -> T) -> Self {
        let of_kind = |kind| nodes.iter().filter(move |node| node.kind == kind);
        Self { read: of_kind("source").map(given).sum(), written: of_kind("sink").map(taken).sum() }
    }
}

impl Throughput<u64> {
    pub fn rows(nodes: &[Node]) -> Self {
        Self::of(nodes, |source| source.rows_out, |sink| sink.rows_in)
    }
}

impl Throughput<f64> {
    pub fn rates(nodes: &[Node]) -> Self {
        Self::of(nodes, |source| source.rows_out_per_second, |sink| sink.rows_in_per_second)
    }
}

/// `statuses` are by worker.
pub fn view(dataflow: &Dataflow, statuses: &BTreeMap<String, AttemptStatus>) -> Vec<Node> {
    let parts =
        |position| statuses.iter().filter_map(move |(worker, all)| Some((worker, all.nodes.get(position)?)));
    let mut nodes: Vec<_> = dataflow
        .nodes
        .iter()
        .enumerate()
        .map(|(position, node)| combine(node, parts(position).collect()))
        .collect();
    for (number, chain) in (0..).zip(dataflow.chains()) {
        chain.iter().for_each(|&position| nodes[position].chain = number);
        // A node waits for as long as those that it calls work or wait. They come after it.
        for &position in chain[1..].iter().rev() {
            let Node { busy, backpressure, .. } = nodes[position];
            let caller = &mut nodes[dataflow.nodes[position].inputs[0].from];
            caller.backpressure = (caller.backpressure + busy + backpressure).min(1.0);
        }
    }
    nodes
}

/// That of the source which has most left, if all have an end.
pub fn share_done(dataflow: &Dataflow, nodes: &[Node]) -> Option<f64> {
    let mut least = 1.0_f64;
    for (planned, node) in dataflow.nodes.iter().zip(nodes) {
        let NodeKind::Source(read) = &planned.kind else { continue };
        if !read.source.is_bounded() {
            return None;
        }
        let size = total(&node.subtasks, |subtask| subtask.input_size);
        least = least.min(if size > 0.0 {
            total(&node.subtasks, |subtask| subtask.input_read) / size
        } else {
            0.0
        });
    }
    Some(least)
}

/// The node with all its figures but the backpressure from within its chain.
fn combine(node: &freshet_sql::Node, parts: Vec<(&String, &NodeMetrics)>) -> Node {
    let mut subtasks = Vec::new();
    for &(worker, part) in &parts {
        subtasks.extend(part.subtasks.iter().map(|each| Subtask { worker: worker.clone(), ..each.clone() }));
    }
    subtasks.sort_by_key(|subtask| subtask.index);
    // A reader with no split holds nothing back, so it is the slowest only if none has one.
    let slowest = subtasks.iter().min_by_key(|each| (each.slowest_split.is_empty(), each.watermark)).cloned();
    let slowest = slowest.unwrap_or_default();
    let if_real =
        |millis: Option<i64>| millis.filter(|&at| at != Watermark::START.0 && at != Watermark::END.0);
    subtasks.iter_mut().for_each(|subtask| subtask.watermark = if_real(subtask.watermark));
    let mean = |share| total::<f64>(&subtasks, share) / node.parallelism as f64;
    let route = |route: &Route| match route {
        Route::Forward => "forward",
        Route::ByKey(_) => "by key",
        Route::ByBucket => "by bucket",
        Route::Rebalance => "rebalance",
        Route::Pinned => "pinned",
    };
    let kind = match node.kind {
        NodeKind::Source(_) => "source",
        NodeKind::Operator(_) => "operator",
        NodeKind::Sink(_) => "sink",
    };
    Node {
        id: node.name.clone(),
        label: node.label.clone(),
        kind: kind.to_owned(),
        chain: 0,
        parallelism: node.parallelism as u32,
        inputs: node.inputs.iter().map(|input| input.from as u32).collect(),
        routes: node.inputs.iter().map(|input| route(&input.route).to_owned()).collect(),
        rows_in: total(&subtasks, |each| each.rows_in),
        rows_out: total(&subtasks, |each| each.rows_out),
        rows_in_per_second: total(&subtasks, |each| each.rows_in_per_second),
        rows_out_per_second: total(&subtasks, |each| each.rows_out_per_second),
        late_rows: total(&subtasks, |each| each.late_rows),
        state_bytes: total(&subtasks, |each| each.state_bytes),
        cold_state_bytes: total(&subtasks, |each| each.cold_state_bytes),
        state_misses: total(&subtasks, |each| each.state_misses),
        cold_state_reads: total(&subtasks, |each| each.cold_state_reads),
        watermark: if_real(slowest.watermark),
        slowest_split: slowest.slowest_split,
        busy: mean(|each| each.busy),
        backpressure: mean(|each| each.blocked),
        details: details(parts.iter().map(|&(_, part)| part)),
        subtasks,
    }
}

/// Not `sum`, which gives a negative zero for no floats.
fn total<T: Default + std::ops::Add<Output = T>>(subtasks: &[Subtask], figure: fn(&Subtask) -> T) -> T {
    subtasks.iter().map(figure).fold(T::default(), T::add)
}

/// Combines the connector's gauges over the workers.
fn details<'a>(parts: impl Iterator<Item = &'a NodeMetrics>) -> BTreeMap<String, String> {
    let mut combined = BTreeMap::<String, Value>::new();
    for (name, gauge) in parts.flat_map(|part| &part.gauges) {
        let value = match (combined.remove(name), gauge.value.clone()) {
            (Some(Value::Sum(a)), Some(Value::Sum(b))) => Some(Value::Sum(a + b)),
            (Some(Value::Max(a)), Some(Value::Max(b))) => Some(Value::Max(a.max(b))),
            (Some(Value::Text(a)), Some(Value::Text(b))) if a != b => Some(Value::Text(format!("{a}; {b}"))),
            (earlier, later) => earlier.or(later),
        };
        combined.extend(value.map(|value| (name.clone(), value)));
    }
    let show = |value| match value {
        Value::Sum(number) | Value::Max(number) => ((number * 100.0).round() / 100.0).to_string(),
        Value::Text(text) => text,
    };
    combined.into_iter().map(|(name, value)| (name, show(value))).collect()
}
