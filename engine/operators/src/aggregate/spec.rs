//! The planner's description of an aggregate.

use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use freshet_core::{Batch, Changelog, Result, Type};

use super::{Accumulator, AggregateFunction};

/// Groups rows by `keys`. The result has the keys, then one column for each call.
#[derive(Clone)]
pub struct AggregateSpec {
    pub input: Vec<Type>,
    pub changelog: Changelog,
    /// Positions in `input`.
    pub keys: Vec<usize>,
    pub calls: Vec<AggregateCall>,
    /// The position in `keys` of a window's last instant, in milliseconds. Each group is then emitted once,
    /// as an insert, when the watermark reaches that time. Without it, groups are updated as rows arrive.
    pub window_time: Option<usize>,
    pub phase: AggregatePhase,
    /// A group that receives no row for this long is removed, without retracting its result. Windows have no
    /// TTL.
    pub ttl: Option<Duration>,
}

/// An aggregate can be split into two phases, with the exchange between them. Their specs differ only in
/// this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregatePhase {
    OnePhase,
    /// Runs before the exchange, and has no checkpointed state. It emits the keys, followed by partial
    /// results for `Global`.
    Local,
    Global,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// A description of the call, such as `SUM(price)`, that survives an edit elsewhere in the job. It names
    /// the call's state and appears in its errors, so it must be unique within the aggregate.
    pub meaning: String,
    pub function: AggregateFunction,
    /// The input positions of the expressions that [`AggregateFunction::operands`] returned. `COUNT(*)` has
    /// none.
    pub arguments: Vec<usize>,
    pub distinct: bool,
    /// The position of a boolean column, for `FILTER (WHERE ...)`.
    pub filter: Option<usize>,
}

impl AggregateSpec {
    /// The positions of the keys in the rows that the operator gets. A local phase puts them first.
    pub(crate) fn key_columns(&self) -> Vec<usize> {
        if self.phase == AggregatePhase::Global { (0..self.keys.len()).collect() } else { self.keys.clone() }
    }

    /// Whether it can be split into [`AggregatePhase::Local`] and [`AggregatePhase::Global`].
    pub fn can_split(&self) -> bool {
        self.changelog == Changelog::InsertOnly
    }
}

impl AggregateCall {
    /// Returns the result's type, or an error if the function does not accept the arguments.
    pub fn result_type(&self, input: &[Type]) -> Result<Type> {
        self.function.result_type(&self.argument_types(input))
    }

    /// Creates the call's accumulator, which does not handle `DISTINCT` itself. It accepts retractions unless
    /// `changelog` is insert-only.
    pub(crate) fn accumulator(&self, input: &[Type], changelog: Changelog) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(&self.argument_types(input), changelog)
    }

    /// Marks the rows that pass the filter and have no NULL that the function skips. `None` means all rows.
    pub(crate) fn counted(&self, batch: &Batch) -> Option<BooleanBuffer> {
        let passing = self.filter.map(|filter| batch.column(filter).as_boolean().values().clone());
        let columns = self.arguments.iter().skip(self.function.nullable_operands()).chain(&self.filter);
        let present = columns.filter_map(|&column| Some(batch.column(column).logical_nulls()?.into_inner()));
        present.chain(passing).reduce(|both, next| &both & &next)
    }

    pub(crate) fn argument_types(&self, input: &[Type]) -> Vec<Type> {
        self.arguments.iter().map(|&position| input[position].clone()).collect()
    }
}
