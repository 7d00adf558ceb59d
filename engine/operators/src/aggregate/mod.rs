//! `GROUP BY`, as three operators over one table of [`groups`]:
//!
//! - [`updating`] retracts and restates a group's row whenever it changes;
//! - [`window`] gives a group's row once, when the watermark closes its window;
//! - [`partial`] runs before the exchange, so that one row for each group crosses it rather than all.

pub(crate) mod accumulator;
mod call;
mod function;
mod groups;
mod partial;
mod spec;
#[cfg(test)]
mod tests;
mod updating;
mod window;

use freshet_core::Result;
pub use function::AggregateFunction;
pub use spec::{AggregateCall, AggregateSpec, Phase};

pub(crate) use self::accumulator::{Accumulator, Rows};
use self::groups::Groups;
use crate::Operator;

pub(crate) fn build(spec: &AggregateSpec) -> Result<Box<dyn Operator>> {
    let groups = Groups::new(spec)?;
    Ok(match (spec.phase, spec.window_time) {
        (Phase::Partial, window_time) => Box::new(partial::PartialAggregate::new(groups, window_time)),
        (_, Some(window_time)) => Box::new(window::WindowAggregate::new(groups, window_time)),
        (_, None) => Box::new(updating::UpdatingAggregate::new(groups)),
    })
}
