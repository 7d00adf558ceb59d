//! One aggregate call and its accumulator.

use arrow_array::ArrayRef;
use freshet_core::{Changelog, Result};
use freshet_state::{Column, Slot};

use super::{Accumulator, Rows};
use crate::{AggregateCall, AggregateSpec};

pub struct Call {
    pub spec: AggregateCall,
    pub feed: Feed,
    pub accumulator: Box<dyn Accumulator>,
    operand_types: String,
    partial_columns: usize,
}

/// What the accumulator is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    Rows,
    /// A value when it appears or disappears in a table of distinct values.
    Distinct,
    /// The same, but it is rebuilt from that table rather than stored, since it is as large.
    Derived,
}

impl Call {
    pub fn new(spec: &AggregateCall, aggregate: &AggregateSpec) -> Result<Self> {
        let feed = match (spec.function.ignores_repeats(), aggregate.changelog) {
            (true, Changelog::InsertOnly) => Feed::Rows,
            (true, _) => Feed::Derived,
            (false, _) if spec.distinct => Feed::Distinct,
            (false, _) => Feed::Rows,
        };
        let types: Vec<_> =
            spec.argument_types(&aggregate.input).iter().map(|ty| ty.arrow().to_string()).collect();
        let accumulator = spec.accumulator(&aggregate.input, aggregate.changelog)?;
        let partial_columns = accumulator.partials(&[])?.len();
        Ok(Self { spec: spec.clone(), feed, accumulator, operand_types: types.join(", "), partial_columns })
    }

    /// What the call's state is, such that another call with the same could restore it.
    pub fn part(&self) -> String {
        let form = if self.feed == Feed::Rows { "result" } else { "values" };
        format!("{} ({form} of {})", self.spec.meaning, self.operand_types)
    }

    pub fn update(&mut self, rows: &Rows, operands: &[ArrayRef]) -> Result<()> {
        self.accumulator.update(rows, operands).map_err(|error| error.within(&self.spec.meaning))
    }

    pub fn values(&self, cells: &[Slot]) -> Result<ArrayRef> {
        self.accumulator.values(cells).map_err(|error| error.within(&self.spec.meaning))
    }

    pub fn partials(&self, cells: &[Slot]) -> Result<impl Iterator<Item = Column>> {
        let name = |(part, column)| (format!("{} ({part})", self.spec.meaning), column);
        Ok(self.accumulator.partials(cells)?.into_iter().map(name))
    }

    /// Folds in the call's own columns from the front of `partials`.
    pub fn merge(&mut self, cells: &[Slot], partials: &mut &[ArrayRef]) -> Result<()> {
        let own;
        (own, *partials) = partials.split_at(self.partial_columns);
        self.accumulator.merge(cells, own).map_err(|error| error.within(&self.spec.meaning))
    }
}
