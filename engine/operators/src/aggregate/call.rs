//! One aggregate call and its accumulator.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use freshet_core::{Changelog, Result, TypeKind};
use freshet_state::{Column, KeySlot};

use super::accumulator::BEST;
use super::{Accumulator, Rows};
use crate::layout::{Holds, StoredColumn};
use crate::{AggregateCall, AggregateSpec};

pub struct Call {
    pub spec: AggregateCall,
    pub input: CallInput,
    pub accumulator: Box<dyn Accumulator>,
    /// The name of the accumulator's own table, if it has one that is stored.
    pub table: Option<String>,
    operand_types: String,
    result: TypeKind,
    /// The accumulator's stored columns for a cell that has not seen any row.
    empty: Vec<(&'static str, ArrayRef)>,
}

/// The input that the call's accumulator receives.
#[derive(Clone, Copy, PartialEq)]
pub enum CallInput {
    Rows,
    /// It receives a value only when that appears in, or disappears from, a table of distinct values.
    Distinct,
    /// Like `Distinct`, but the accumulator is as large as that table, so it is rebuilt from it instead of
    /// being checkpointed. This applies to `MIN` and `MAX` over retractions.
    Derived,
}

/// What a cell's columns are for.
#[derive(Clone, Copy)]
pub enum Form {
    /// To be merged into another cell.
    Partial,
    /// For a checkpoint.
    Stored,
}

impl Call {
    /// Whether the call has columns in this form. If not, it is rebuilt from its table of distinct values.
    pub fn has_columns(&self, form: Form) -> bool {
        match form {
            Form::Partial => self.input == CallInput::Rows,
            Form::Stored => self.input != CallInput::Derived,
        }
    }

    pub fn new(spec: &AggregateCall, aggregate: &AggregateSpec) -> Result<Self> {
        let input = match (spec.function.ignores_repeats(), aggregate.changelog) {
            (true, Changelog::InsertOnly) => CallInput::Rows,
            (true, _) => CallInput::Derived,
            (false, changelog) if spec.distinct || spec.function.implies_distinct(changelog) => {
                CallInput::Distinct
            }
            (false, _) => CallInput::Rows,
        };
        let types: Vec<_> =
            spec.argument_types(&aggregate.input).iter().map(|ty| ty.arrow().to_string()).collect();
        let result = spec.result_type(&aggregate.input)?.kind;
        let mut accumulator = spec.accumulator(&aggregate.input, aggregate.changelog)?;
        accumulator.resize(1);
        let empty = accumulator.partials(&[0])?;
        accumulator.resize(0);
        let has_table = input != CallInput::Derived && accumulator.own_table().is_some();
        let table = has_table.then(|| format!("long lists of {}", spec.meaning));
        Ok(Self {
            spec: spec.clone(),
            input,
            accumulator,
            table,
            operand_types: types.join(", "),
            result,
            empty,
        })
    }

    /// Describes the columns of [`Self::columns`], for the call at position `call`.
    pub fn stored_columns(&self, call: usize) -> impl Iterator<Item = StoredColumn> {
        self.empty.iter().map(move |(part, empty)| {
            let kind = match (*part, empty.data_type()) {
                (BEST, _) => Some(self.result.clone()),
                (_, &DataType::Decimal128(precision, scale)) => {
                    Some(TypeKind::Decimal { precision, scale: scale.cast_unsigned() })
                }
                _ => None,
            };
            StoredColumn {
                name: self.name_of(part),
                holds: Holds::Partial { call, part, kind, empty: empty.clone() },
            }
        })
    }

    fn name_of(&self, part: &str) -> String {
        format!("{} ({part})", self.spec.meaning)
    }

    /// Identifies the call's state. Any call with the same text can restore it.
    pub fn part(&self) -> String {
        let form = if self.input == CallInput::Rows { "result" } else { "values" };
        format!("{} ({form} of {})", self.spec.meaning, self.operand_types)
    }

    pub fn update(&mut self, rows: &Rows, operands: &[ArrayRef]) -> Result<()> {
        self.accumulator.update(rows, operands).map_err(|error| error.within(&self.spec.meaning))
    }

    pub fn values(&self, cells: &[KeySlot]) -> Result<ArrayRef> {
        self.accumulator.values(cells).map_err(|error| error.within(&self.spec.meaning))
    }

    pub fn columns(&self, form: Form, cells: &[KeySlot]) -> Result<impl Iterator<Item = Column>> {
        let columns = match form {
            Form::Partial => self.accumulator.partials(cells)?,
            Form::Stored => self.accumulator.stored(cells)?,
        };
        Ok(columns.into_iter().map(|(part, column)| (self.name_of(part), column)))
    }

    /// Merges the call's own columns, which it takes off the front of `columns`.
    pub fn merge(&mut self, form: Form, cells: &[KeySlot], columns: &mut &[ArrayRef]) -> Result<()> {
        let own;
        (own, *columns) = columns.split_at(self.empty.len());
        let merged = match form {
            Form::Partial => self.accumulator.merge(cells, own),
            Form::Stored => self.accumulator.load(cells, own),
        };
        merged.map_err(|error| error.within(&self.spec.meaning))
    }
}
