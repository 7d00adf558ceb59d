//! Finds the partitions that a scan can skip.

use freshet_core::Result;
use freshet_functions::{Builder, Expr};

use super::merge::can_move;
use crate::logical::{Op, Rel, Scan, joined_by};

/// A condition on the partition columns, in their declared order, that every row wanted by any consumer meets.
pub fn partition_filter(scan: &Scan, consumers: &[&Rel], builder: &Builder) -> Result<Option<Expr>> {
    let partition =
        |index: usize| scan.table.partition_by.iter().position(|&column| column == scan.columns[index]);
    let mut wanted = Vec::new();
    for consumer in consumers {
        let Op::Calc(calc) = &consumer.op else { return Ok(None) };
        let conditions = calc.filter.iter().flat_map(Expr::conjuncts).flat_map(unguarded);
        let usable = conditions.filter(|condition| can_move(condition, |index| partition(index).is_some()));
        let Some(condition) = joined_by(builder, "AND", usable.cloned().collect())? else { return Ok(None) };
        wanted.push(condition.remap(|index| partition(index).expect("only partition columns are used")));
    }
    joined_by(builder, "OR", wanted)
}

/// The conditions inside the `IS TRUE` that merging puts round an earlier filter.
fn unguarded(condition: &Expr) -> Vec<&Expr> {
    match condition.as_call() {
        Some(("IS TRUE", [inner])) => inner.conjuncts().iter().flat_map(unguarded).collect(),
        _ => vec![condition],
    }
}
