//! Merges neighbouring calculations, and moves filters towards the sources.

use std::collections::{BTreeMap, HashSet};

use freshet_core::Result;
use freshet_functions::{Builder, Expr};

use crate::logical::{Calc, Graph, Op, RelId, joined_by};

/// Merging stops short of expressions deeper than this, which evaluation would have to recurse through.
const MERGED_DEPTH: usize = 64;

/// A calculation is copied into the branches of a union only if they are this few.
const COPIED_BRANCHES: usize = 16;

struct Merger<'a> {
    graph: Graph,
    builder: &'a Builder,
    /// Nodes with several consumers. Nothing moves into them, so that their work is still done once.
    shared: HashSet<RelId>,
}

pub fn merge(old: &Graph, builder: &Builder) -> Result<Graph> {
    let mut merger = Merger { graph: Graph::default(), builder, shared: HashSet::new() };
    let consumers = old.consumers();
    let mut successors = vec![0; old.len()];
    for (id, rel) in old.live() {
        let inputs: Vec<_> = rel.inputs.iter().map(|&input| successors[input]).collect();
        successors[id] = match &rel.op {
            Op::Calc(calc) => merger.calc(inputs[0], calc.clone())?,
            op => merger.graph.add(op.clone(), inputs),
        };
        if consumers[id].len() > 1 {
            merger.shared.insert(successors[id]);
        }
    }
    Ok(merger.graph)
}

impl Merger<'_> {
    fn calc(&mut self, mut input: RelId, mut calc: Calc) -> Result<RelId> {
        let rel = &self.graph[input];
        // Picking columns is no work, so each consumer may do it for itself.
        let is_free = matches!(&rel.op, Op::Calc(inner) if inner.picks().is_some());
        if is_free && self.shared.contains(&input) {
            self.shared.insert(rel.inputs[0]);
        }
        if is_free || !self.shared.contains(&input) {
            let below = rel.inputs.clone();
            match &rel.op {
                Op::Calc(inner) if can_merge(inner, &calc) => {
                    return self.calc(below[0], self.merged(inner, &calc)?);
                }
                Op::Calc(inner) => {
                    let passed = inner.outputs.iter().map(|output| output.expr.as_column()).collect();
                    input = self.push_filter(input, &mut calc, passed)?;
                }
                Op::Aggregate(aggregate) => {
                    let keys = aggregate.keys.iter().copied().map(Some).collect();
                    input = self.push_filter(input, &mut calc, keys)?;
                }
                Op::Union if below.len() <= COPIED_BRANCHES && calc.filter.is_some() => {
                    let branches = below
                        .into_iter()
                        .map(|branch| self.calc(branch, calc.clone()))
                        .collect::<Result<_>>()?;
                    return Ok(self.graph.add(Op::Union, branches));
                }
                _ => {}
            }
        }
        Ok(self.graph.calc(input, calc.filter, calc.outputs))
    }

    fn merged(&self, inner: &Calc, outer: &Calc) -> Result<Calc> {
        let columns: Vec<_> = inner.outputs.iter().map(|output| output.expr.clone()).collect();
        let mut merged = outer.map(|expr| expr.substitute(&columns));
        let mut first = inner.filter.clone();
        // AND goes on to its next operand after a NULL, on a row that the inner filter would have dropped.
        if merged.filter.as_ref().is_some_and(Expr::can_fail) {
            first = first.map(|filter| self.builder.call("IS TRUE", vec![filter])).transpose()?;
        }
        merged.filter = joined_by(self.builder, "AND", first.into_iter().chain(merged.filter).collect())?;
        Ok(merged)
    }

    /// Moves below `node` the conditions on columns that it passes on, and returns the node's successor.
    /// `passed` gives each such column's position in the node's input.
    fn push_filter(&mut self, node: RelId, calc: &mut Calc, passed: Vec<Option<usize>>) -> Result<RelId> {
        let source = |index: usize| passed.get(index).copied().flatten();
        let conditions = calc.filter.iter().flat_map(Expr::conjuncts).cloned();
        let (moved, left): (Vec<_>, Vec<_>) =
            conditions.partition(|each| can_move(each, |index| source(index).is_some()));
        let Some(moved) = joined_by(self.builder, "AND", moved)? else { return Ok(node) };
        calc.filter = joined_by(self.builder, "AND", left)?;
        let (op, below) = (self.graph[node].op.clone(), self.graph[node].inputs[0]);
        let filter = moved.remap(|index| source(index).expect("only conditions on passed columns move"));
        let filtered =
            self.calc(below, Calc { filter: Some(filter), outputs: self.graph[below].pass_all() })?;
        match op {
            Op::Calc(inner) => self.calc(filtered, inner),
            op => Ok(self.graph.add(op, vec![filtered])),
        }
    }
}

/// Whether a condition may be tested earlier, where only some columns are at hand.
pub fn can_move(condition: &Expr, is_at_hand: impl Fn(usize) -> bool) -> bool {
    let columns = condition.columns();
    condition.is_deterministic()
        && !condition.can_fail()
        && !columns.is_empty()
        && columns.into_iter().all(is_at_hand)
}

/// Not if a computed column would then be computed twice.
fn can_merge(inner: &Calc, outer: &Calc) -> bool {
    let mut uses = BTreeMap::new();
    outer.exprs().for_each(|expr| count_uses(expr, &mut uses));
    let computed = || {
        uses.iter()
            .map(|(&index, &count)| (&inner.outputs[index].expr, count))
            .filter(|(expr, _)| expr.as_call().is_some())
    };
    let added_depth = computed().map(|(expr, _)| expr).chain(&inner.filter).map(depth).max().unwrap_or(0);
    let outer_depth = outer.exprs().map(depth).max().unwrap_or(0);
    computed().all(|(_, count)| count == 1)
        && (added_depth.min(outer_depth) == 0 || added_depth + outer_depth <= MERGED_DEPTH)
}

fn count_uses(expr: &Expr, uses: &mut BTreeMap<usize, usize>) {
    if let Some(index) = expr.as_column() {
        *uses.entry(index).or_default() += 1;
    }
    expr.as_call().into_iter().flat_map(|(_, args)| args).for_each(|arg| count_uses(arg, uses));
}

fn depth(expr: &Expr) -> usize {
    expr.as_call().map_or(0, |(_, args)| 1 + args.iter().map(depth).max().unwrap_or(0))
}
