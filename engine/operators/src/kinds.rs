//! Turns row kinds into a column and back, so that plain expressions can treat deletes apart.

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use freshet_core::{Batch, Result, RowKind};

use crate::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KindsSpec {
    /// Gives every row as an insert, with a last `BOOLEAN` column that is false for a retraction.
    ToColumn,
    /// Takes that column off, and gives the rows where it is false as deletes and the others as updates.
    FromColumn,
}

pub struct Kinds {
    spec: KindsSpec,
    output: Option<Batch>,
}

impl Kinds {
    pub fn new(spec: KindsSpec) -> Self {
        Self { spec, output: None }
    }
}

impl Operator for Kinds {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        self.output = Some(match self.spec {
            KindsSpec::ToColumn => {
                let exists: BooleanArray = batch.kinds().map(|kind| Some(!kind.is_retraction())).collect();
                columns.push(Arc::new(exists));
                Batch::new(columns, batch.rows())
            }
            KindsSpec::FromColumn => {
                let exists = columns.remove(columns.len() - 1);
                let kind = |exists| if exists { RowKind::UpdateAfter } else { RowKind::Delete };
                Batch::new(columns, batch.rows()).with_kinds(exists.as_boolean().values().iter().map(kind))
            }
        });
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take())
    }
}
