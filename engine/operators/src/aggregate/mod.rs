//! `GROUP BY`.
//!
//! Each function has a definition in [`library`] and an [`accumulator`]. [`calls`] holds an aggregate's accumulators
//! and its tables of [`distinct`] values, and [`groups`] puts keys in front of them. Two operators are built on that,
//! and the windows' are too:
//!
//! - [`updating`] retracts and restates a group's row whenever it changes;
//! - [`partial`] runs before the exchange, so that one row for each group crosses it rather than all.

pub(crate) mod accumulator;
mod call;
mod calls;
mod distinct;
mod function;
mod groups;
mod library;
mod partial;
mod spec;
#[cfg(test)]
pub(crate) mod tests;
mod updating;
mod values;

use freshet_core::Result;
pub use function::AggregateFunction;
pub use spec::{AggregateCall, AggregateSpec, Phase};

pub(crate) use self::accumulator::{Accumulator, Rows};
pub(crate) use self::calls::Calls;
pub(crate) use self::groups::{GroupKeys, Groups};
pub(crate) use self::partial::PartialAggregate;
use crate::Operator;

pub(crate) fn build(spec: &AggregateSpec) -> Result<Box<dyn Operator>> {
    Ok(match spec.phase {
        Phase::Partial => Box::new(PartialAggregate::new(spec)?),
        _ => Box::new(updating::UpdatingAggregate::new(spec)?),
    })
}
