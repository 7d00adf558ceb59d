//! Drops the columns, aggregate calls and watermarks that no sink needs.

use std::collections::BTreeSet;

use freshet_functions::Expr;
use freshet_operators::AggregateCall;

use crate::logical::{Aggregate, Calc, Graph, Op, Rel, RelId, Scan};

/// What all of a node's consumers need of it.
#[derive(Clone, Default)]
struct Need {
    columns: BTreeSet<usize>,
    watermarks: bool,
}

/// A node's successor in the new graph.
#[derive(Clone, Default)]
struct Pruned {
    id: RelId,
    /// The old positions of its columns, in order.
    kept: Vec<usize>,
}

pub fn prune(graph: &Graph) -> Graph {
    let live = graph.live();
    let mut needs = vec![Need::default(); graph.len()];
    for &(id, rel) in live.iter().rev() {
        let of_inputs = settle(graph, rel, &mut needs[id]);
        for &input in &rel.inputs {
            needs[input].columns.extend(&of_inputs.columns);
            needs[input].watermarks |= of_inputs.watermarks;
        }
    }
    let mut new = Graph::default();
    let mut pruned = vec![Pruned::default(); graph.len()];
    for (id, rel) in live {
        let kept: Vec<_> = needs[id].columns.iter().copied().collect();
        let inputs: Vec<_> = rel.inputs.iter().map(|&input| &pruned[input]).collect();
        pruned[id] = Pruned { id: rebuild(&mut new, rel, &kept, needs[id].watermarks, &inputs), kept };
    }
    new
}

/// Adds to `need` the columns that the node gives regardless, and says what it then needs of its inputs.
fn settle(graph: &Graph, rel: &Rel, need: &mut Need) -> Need {
    let mut watermarks = need.watermarks;
    if let Op::Scan(scan) = &rel.op
        && need.watermarks
    {
        need.columns.extend(scan.watermark.iter().flat_map(Expr::columns));
    }
    let columns = match &rel.op {
        Op::Scan(_) | Op::Values(..) => BTreeSet::new(),
        Op::Calc(calc) => {
            let outputs = need.columns.iter().map(|&index| &calc.outputs[index].expr);
            outputs.chain(&calc.filter).flat_map(Expr::columns).collect()
        }
        Op::Union => need.columns.clone(),
        Op::Aggregate(aggregate) => {
            watermarks |= aggregate.window_time.is_some();
            need.columns.extend(0..aggregate.keys.len());
            let calls = need
                .columns
                .range(aggregate.keys.len()..)
                .map(|index| &aggregate.calls[index - aggregate.keys.len()].0);
            calls
                .flat_map(|call| call.arguments.iter().chain(&call.filter))
                .chain(&aggregate.keys)
                .copied()
                .collect()
        }
        Op::Sink(table) => {
            watermarks |= table.sink.needs_watermarks();
            (0..graph[rel.inputs[0]].columns.len()).collect()
        }
    };
    Need { columns, watermarks }
}

fn rebuild(new: &mut Graph, rel: &Rel, kept: &[usize], watermarks: bool, inputs: &[&Pruned]) -> RelId {
    let moved = |old| position(&inputs[0].kept, old);
    let mut input_ids: Vec<_> = inputs.iter().map(|input| input.id).collect();
    let op = match &rel.op {
        Op::Scan(scan) => Op::Scan(Scan {
            table: scan.table.clone(),
            columns: pick(&scan.columns, kept),
            watermark: scan
                .watermark
                .as_ref()
                .filter(|_| watermarks)
                .map(|millis| millis.remap(|old| position(kept, old))),
        }),
        Op::Values(rows, fields) => {
            Op::Values(rows.iter().map(|row| pick(row, kept)).collect(), pick(fields, kept))
        }
        Op::Calc(calc) => {
            let calc = Calc { filter: calc.filter.clone(), outputs: pick(&calc.outputs, kept) }
                .map(|expr| expr.remap(moved));
            return new.calc(input_ids[0], calc.filter, calc.outputs);
        }
        Op::Union => {
            // A shared input may have kept more columns, for its other consumers.
            for (id, input) in input_ids.iter_mut().zip(inputs) {
                let outputs = kept.iter().map(|&old| new[*id].pass(position(&input.kept, old))).collect();
                *id = new.calc(*id, None, outputs);
            }
            Op::Union
        }
        Op::Aggregate(aggregate) => {
            let keys = aggregate.keys.len();
            let calls = kept[keys..].iter().map(|index| &aggregate.calls[index - keys]).map(|(call, ty)| {
                let arguments = call.arguments.iter().copied().map(moved).collect();
                (AggregateCall { arguments, filter: call.filter.map(moved), ..call.clone() }, ty.clone())
            });
            let keys = aggregate.keys.iter().copied().map(moved).collect();
            Op::Aggregate(Aggregate { keys, calls: calls.collect(), ..aggregate.clone() })
        }
        Op::Sink(_) => rel.op.clone(),
    };
    new.add(op, input_ids)
}

fn pick<T: Clone>(items: &[T], kept: &[usize]) -> Vec<T> {
    kept.iter().map(|&index| items[index].clone()).collect()
}

fn position(kept: &[usize], old: usize) -> usize {
    kept.binary_search(&old).expect("a column that is read is kept")
}
