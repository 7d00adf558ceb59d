//! A dataflow in words.

use freshet_core::connector::Guarantee;
use freshet_core::settings::TIME_ZONE;
use freshet_core::{Changelog, Settings};
use freshet_functions::Expr;
use freshet_operators::{AggregateSpec, OperatorSpec, Phase};

use super::{Dataflow, Input, NodeKind, Route};
use crate::logical::{Column, Graph, Op, Rel, RelId, Scan, State, meaning};

/// Lines about one node.
pub type Details = Vec<String>;

/// A node's label, and the rest of what there is to say.
pub fn describe(graph: &Graph, id: RelId, kind: &NodeKind) -> (String, Details) {
    let rel = &graph[id];
    let input = rel.inputs.first().map_or(&[][..], |&input| &graph[input].columns);
    let is_partial = matches!(
        kind,
        NodeKind::Operator(OperatorSpec::Aggregate(AggregateSpec { phase: Phase::Partial, .. }))
    );
    let mut details = Details::new();
    match kind {
        NodeKind::Source(node) => {
            let ending = if rel.facts.is_bounded { "bounded" } else { "unbounded" };
            details.push(format!("reads: {} ({ending})", node.source.describe()));
            details.extend(
                node.watermark.iter().map(|millis| format!("watermark: {}", meaning(millis, &rel.columns))),
            );
        }
        NodeKind::Sink(sink) => {
            details.push(format!("writes: {}", sink.describe()));
            details.push(format!("takes: {}", changes(&graph[rel.inputs[0]])));
            details.push(format!("guarantee: {}", guarantee(sink.guarantee())));
        }
        NodeKind::Operator(_) => {}
    }
    let label = match &rel.op {
        Op::Scan(scan) => format!("Source {}", scan.table.name),
        Op::Values(..) => "Values".to_owned(),
        Op::Union => "Union".to_owned(),
        Op::Sink(table) => format!("Sink {}", table.name),
        Op::Calc(calc) => {
            details.extend(calc.filter.iter().map(|filter| format!("where: {}", filter.display(input))));
            if calc.filter.is_some() { "Filter" } else { "Project" }.to_owned()
        }
        Op::Aggregate(aggregate) => {
            format!(
                "{} by ({})",
                if is_partial { "Pre-aggregate" } else { "Aggregate" },
                aggregate.key_meanings.join(", ")
            )
        }
    };
    if !is_partial {
        details.extend((!rel.columns.is_empty()).then(|| format!("gives: {}", listed(&rel.columns))));
        details.extend(state(rel.facts.state));
    }
    (label, details)
}

pub fn partitions(scan: &Scan, condition: &Expr) -> String {
    let fields = scan.table.partition_by.iter().map(|&index| &scan.table.columns[index].1);
    let columns: Vec<_> = fields.map(Column::from).collect();
    format!("partitions: {}", meaning(condition, &columns))
}

fn listed<'c>(columns: impl IntoIterator<Item = &'c Column>) -> String {
    columns.into_iter().map(|column| column.meaning.as_str()).collect::<Vec<_>>().join(", ")
}

fn changes(rel: &Rel) -> String {
    match (rel.facts.changelog, &rel.facts.key) {
        (Changelog::InsertOnly, _) => "inserts".to_owned(),
        (_, None) => "updates".to_owned(),
        (_, Some(key)) => format!("updates by ({})", listed(key.iter().map(|&index| &rel.columns[index]))),
    }
}

fn guarantee(guarantee: Guarantee) -> &'static str {
    match guarantee {
        Guarantee::ExactlyOnce => "exactly once",
        Guarantee::AtLeastOnce => "at least once",
        Guarantee::None => "none",
    }
}

fn state(state: State) -> Option<String> {
    match state {
        State::None => None,
        State::Bounded(what) => Some(format!("state: {what} (bounded)")),
        State::Unbounded(what) => Some(format!("state: {what} (unbounded)")),
    }
}

pub fn zone_name(settings: &Settings) -> String {
    let zone = settings.get(&TIME_ZONE);
    let offset = || zone.to_fixed_offset().map(|offset| format!("GMT{offset}")).unwrap_or_default();
    zone.iana_name().map_or_else(offset, str::to_owned)
}

/// `number` counts the script's statements that run, from 1.
pub fn explain(number: usize, dataflow: &Dataflow, details: &[Details]) -> String {
    let mut lines = vec![format!("Statement {number}, in time zone {}", zone_name(&dataflow.settings))];
    for (index, chain) in dataflow.chains().iter().enumerate() {
        lines.push(format!("\n  Chain {}, parallelism {}", index + 1, dataflow.nodes[chain[0]].parallelism));
        for (step, &position) in chain.iter().enumerate() {
            let node = &dataflow.nodes[position];
            lines.push(format!("    [{}] {}", position + 1, node.label));
            let is_implied = |input: &&Input| step > 0 && input.from == chain[step - 1];
            let inputs =
                node.inputs.iter().filter(|input| !is_implied(input)).map(|input| route(input, step > 0));
            lines.extend(
                inputs.chain(details[position].iter().cloned()).map(|line| format!("          {line}")),
            );
        }
    }
    lines.join("\n") + "\n"
}

fn route(input: &Input, is_chained: bool) -> String {
    let how = match input.route {
        _ if is_chained => "by direct call",
        Route::Forward => "forwarded",
        Route::ByKey(_) => "exchanged by key",
        Route::Rebalance => "rebalanced",
    };
    format!("from: [{}], {how}", input.from + 1)
}
