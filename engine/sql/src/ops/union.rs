//! `UNION ALL` of inputs whose columns have the same types.

use std::rc::Rc;

use freshet_core::Result;
use freshet_functions::Expr;
use freshet_operators::{CalcSpec, OperatorSpec};

use crate::dataflow::{Lowering, Step, Stream};
use crate::logical::{Column, Columns, Digest, Facts, Graph, Need, Op, Pruning, Rel, RelId, can_move};

/// A condition is copied into the branches only if they are this few.
const COPIED_BRANCHES: usize = 16;

pub struct Union;

impl Op for Union {
    fn kind(&self) -> &'static str {
        "union"
    }

    fn digest(&self, _: &mut Digest) {}

    fn columns(&self, inputs: &[&Rel]) -> Vec<Column> {
        let column = |(index, first): (usize, &Column)| {
            let all = || inputs.iter().map(|input| &input.columns[index]);
            let time = inputs[0]
                .time(index)
                .filter(|time| inputs.iter().all(|input| input.time(index) == Some(*time)));
            Column {
                meaning: first.meaning.clone(),
                ty: first.ty.with_nullable(all().any(|column| column.ty.nullable)),
                role: if all().all(|column| column.role == first.role) { first.role } else { time },
            }
        };
        inputs[0].columns.iter().enumerate().map(column).collect()
    }

    fn facts(&self, inputs: &[&Rel]) -> Facts {
        Facts::inherited(inputs)
    }

    fn absorb(&self, graph: &mut Graph, id: RelId, conditions: &mut Vec<Expr>) -> Result<RelId> {
        let branches = graph[id].inputs.clone();
        let moves = |condition: &mut Expr| branches.len() <= COPIED_BRANCHES && can_move(condition, |_| true);
        let moved: Vec<_> = conditions.extract_if(.., moves).collect();
        let filtered =
            branches.iter().map(|&branch| graph.filter(branch, moved.clone())).collect::<Result<_>>()?;
        Ok(graph.with_inputs(id, filtered))
    }

    fn needs(&self, inputs: &[&Rel], need: &mut Need) -> Vec<Columns> {
        vec![need.columns.clone(); inputs.len()]
    }

    fn pruned(&self, _: &Pruning) -> Rc<dyn Op> {
        Rc::new(Self)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<Vec<Stream>> {
        let rel = lowering.rel();
        let streams: Vec<_> = (0..rel.inputs.len()).flat_map(|port| lowering.streams(port)).collect();
        // Streams are joined before they are shared, or unions of unions would multiply them.
        if lowering.consumers().len() == 1 {
            return Ok(streams);
        }
        let spec = OperatorSpec::Calc(CalcSpec { filter: None, projections: rel.exprs() });
        Ok(lowering.add_in_place(Step::operator("Union", spec), &streams, &[]))
    }
}
