//! Names each node by what it means, so that an edited or rescaled job finds its state.

use std::collections::{BTreeSet, HashMap};

use crate::logical::{Digest, Graph, Op, State};

/// A name for each node of the graph: its kind, its table or keys, and the same of the stateful nodes that
/// feed it. Filters, projections and aggregate calls are left out, unless only they tell two nodes apart.
pub fn state_names(graph: &Graph) -> Vec<String> {
    let live = graph.live();
    let mut meanings = vec![0; graph.len()];
    let mut origins = vec![BTreeSet::new(); graph.len()];
    let mut uses = HashMap::new();
    for &(id, rel) in &live {
        let fed_by: BTreeSet<u128> = rel.inputs.iter().flat_map(|&input| &origins[input]).copied().collect();
        let mut digest = Digest::of(rel.op.kind());
        match &rel.op {
            Op::Scan(scan) => digest.text(&scan.table.name),
            Op::Sink(table) => digest.text(&table.name),
            Op::Aggregate(aggregate) => {
                aggregate.key_meanings.iter().for_each(|key| digest.text(key));
                fed_by.iter().for_each(|&origin| digest.number(origin));
            }
            Op::Values(..) | Op::Calc(_) | Op::Union => digest.number(rel.digest),
        }
        meanings[id] = digest.finish();
        *uses.entry(meanings[id]).or_insert(0) += 1;
        origins[id] = if rel.facts.state == State::None { fed_by } else { [meanings[id]].into() };
    }
    let mut names = vec![String::new(); graph.len()];
    for (id, rel) in live {
        let distinction = if uses[&meanings[id]] > 1 { rel.digest } else { 0 };
        names[id] = format!("{}-{:016x}", rel.op.kind(), (meanings[id] ^ distinction) as u64);
    }
    names
}
