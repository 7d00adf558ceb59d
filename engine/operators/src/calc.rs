//! Filter and projection.

use arrow_array::cast::AsArray;
use freshet_core::{Batch, Result};
use freshet_functions::{Expr, evaluate_all};

use crate::Operator;

/// Keeps the rows that pass `filter`, then computes `projections` from them.
#[derive(Clone)]
pub struct CalcSpec {
    pub filter: Option<Expr>,
    pub projections: Vec<Expr>,
}

pub struct Calc {
    spec: CalcSpec,
    output: Option<Batch>,
}

impl Calc {
    pub fn new(spec: CalcSpec) -> Self {
        Self { spec, output: None }
    }
}

impl Operator for Calc {
    fn push(&mut self, _port: usize, mut batch: Batch) -> Result<()> {
        if let Some(filter) = &self.spec.filter {
            batch = batch.filter(filter.evaluate(&batch)?.as_boolean())?;
        }
        if !batch.is_empty() {
            self.output = Some(batch.with_columns(evaluate_all(&self.spec.projections, &batch)?));
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }
}
