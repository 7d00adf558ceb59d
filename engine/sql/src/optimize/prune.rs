//! Drops the columns, calls and watermarks that no sink needs.

use freshet_core::Result;

use super::rewrite;
use crate::logical::{Columns, Graph, Need, Pruning, Rel, RelId};

/// Completes `needs`, in which those of the last of `nodes` are given. Says what each node reads of its inputs.
pub fn needs(graph: &Graph, nodes: &[(RelId, &Rel)], needs: &mut [Need]) -> Vec<Vec<Columns>> {
    let mut reads = vec![Vec::new(); graph.len()];
    for &(id, rel) in nodes.iter().rev() {
        reads[id] = rel.op.needs(&graph.inputs(id), &mut needs[id]);
        for (&input, columns) in rel.inputs.iter().zip(&reads[id]) {
            needs[input].columns.extend(columns);
            needs[input].watermarks |= needs[id].watermarks;
        }
    }
    reads
}

pub fn prune(old: &Graph) -> Result<Graph> {
    let mut needed = vec![Need::default(); old.len()];
    let reads = needs(old, &old.live(), &mut needed);
    let listed = |columns: &Columns| columns.iter().copied().collect::<Vec<_>>();
    rewrite(old, |new, id, mut inputs| {
        let pruning = Pruning {
            kept: listed(&needed[id].columns),
            read: reads[id].iter().map(listed).collect(),
            width: old[id].inputs.first().map_or(0, |&input| old[input].width()),
            watermarks: needed[id].watermarks,
        };
        // An input may give more, for its own sake or for its other consumers.
        for ((input, &before), read) in inputs.iter_mut().zip(&old[id].inputs).zip(&pruning.read) {
            let given = listed(&needed[before].columns);
            *input = new.select(*input, read.iter().map(|&column| Pruning::position(&given, column)));
        }
        let op = old[id].op.pruned(&pruning);
        Ok(if op.is_idle() { inputs[0] } else { new.add_op(op, inputs) })
    })
}
